"""Finding the images in a folder, and the files of an image."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from imgfeat.errors import ImgfeatError
from imgfeat.files.fingerprints import identity
from imgfeat.files.own_folders import claims_in, is_dataset, is_index, is_studio_folder, is_zarr
from imgfeat.images.file_sets import WHOLE_FOLDER, FileSet, join_channels, stack_slices
from imgfeat.images.readers import headers, registry
from imgfeat.images.readers.registry import DICOM, ENVI, IMAGE_SUFFIXES, MRC, NIFTI
from imgfeat.images.readers.series import split_name, split_series
from imgfeat.options import AS_STATED, ReadOptions

# Found too, unless an export of the same name lies beside them: they are TIFFs under another name,
# or else get an error, which is better than being passed over without a word.
_OTHER_SUFFIXES = (
    *(".heic", ".heif", ".avif", ".jp2", ".jxl", ".pgm", ".ppm", ".dm3", ".dm4", ".emd", ".ser"),
    *(".oib", ".oif", ".oir", ".vsi", ".ims", ".zvi", ".lof", ".mha", ".mhd", ".txm", ".fits"),
    *(".exr", ".mrxs", ".lsm", ".ndpi", ".qptiff", ".scn"),
)
_BARE_PIXELS = ".img", ".bsq", ".bil", ".bip"
_MRC_AMONG_OTHERS = ".rec", ".st", ".map", ".ali"
_SIDECAR_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}


def find_images(
    root: Path,
    *,
    options: ReadOptions = AS_STATED,
    exclude: Path | None = None,
    also: tuple[str, ...] = (),
) -> list[Path]:
    """Find every image in a folder and its subfolders.

    Hidden and sidecar files are left out, as are the datasets, indexes, labels and outputs that
    imgfeat has written there. Links are followed, except those that lead back to a folder above.

    Parameters
    ----------
    root
        The folder, or one file or Zarr store.
    options
        Its ``join`` and ``stack`` say which files are one image.
    exclude
        A folder to leave out.
    also
        The suffixes, in lower case, of label files to find too. The studio's labels are then kept.

    Returns
    -------
    list of Path
        Sorted, for `open_image`. A path need not be a file: ``scan#2.lif`` is the second series
        of ``scan.lif``, ``a.tif`` may join ``a_w1.tif`` and ``a_w2.tif``, and a folder stands for
        its slices. `image_files` gives the files.
    """
    root = Path(root)
    _sets_in.cache_clear()
    if is_zarr(root):
        return headers.images_in_store(root)
    if not root.is_dir():
        if located := locate_set(root, options):
            return [located[0]]
        if not split_series(root)[0].exists():
            raise ImgfeatError(f"{root} does not exist. Check the path.")
        return headers.series_of(root)
    barred = {identity(folder) for folder in (root, exclude) if folder and folder.is_dir()}
    try:
        outputs = claims_in(root)
        found = list(_search(root, options, also, barred, outputs))
        if outputs and not found:  # a folder of outputs alone is meant as such
            found = list(_search(root, options, also, barred, set()))
    except OSError as error:
        raise ImgfeatError(
            f"{error.filename} cannot be listed: {error.strerror}. Check its permissions."
        ) from error
    if options.join and found and not any(_is_joined(path, options) for path in found):
        raise ImgfeatError(f"--join {options.join} matches no file in {root}. Correct it.")
    return found


def no_images_error(root: Path) -> ImgfeatError:
    """For a job that has found nothing to work on."""
    return ImgfeatError(f"{root} holds no images. Give PNG, JPEG, TIFF or OME-Zarr files.")


def name_images(
    root: Path,
    *,
    options: ReadOptions = AS_STATED,
    exclude: Path | None = None,
    also: tuple[str, ...] = (),
) -> dict[Path, str]:
    """Find images, and give each the name that its labels and outputs go by.

    Parameters
    ----------
    root, options, exclude, also
        As for `find_images`.

    Returns
    -------
    dict
        For each path that `find_images` gives, a relative path with forward slashes.
    """
    root = Path(root)
    found = find_images(root, options=options, exclude=exclude, also=also)
    depth = len((root.parent if is_zarr(root) or not root.is_dir() else root).parts)
    own = root.resolve().name if root.name in ("", "..") else root.name
    return {path: "/".join(path.parts[depth:]) or own for path in found}


def _search(
    folder: Path,
    options: ReadOptions,
    also: tuple[str, ...],
    barred: set[object],
    outputs: set[str],
) -> Iterator[Path]:
    files, folders = _list(folder, outputs)
    sets = _group(folder, _images_among(folder, files), options)
    others = (name for name in files if name.lower().endswith(also))
    for name in sorted({*sets, *others, *folders}):
        path = folder / name
        if name not in folders:
            yield from headers.series_of(path) if sets.get(name) is None else [path]
        elif (seen := identity(path)) not in barred:
            if is_zarr(path):
                yield from headers.images_in_store(path)
            elif not (is_dataset(path) or is_index(path) or (not also and is_studio_folder(path))):
                yield from _search(path, options, also, barred | {seen}, claims_in(path))


def _list(folder: Path, outputs: set[str]) -> tuple[list[str], set[str]]:
    """The names of the files, sorted, and of the subfolders."""
    with os.scandir(folder) as listing:
        entries = {
            entry.name: entry.is_dir()
            for entry in listing
            if not (entry.name[0] == "." or entry.name in _SIDECAR_FOLDERS or entry.name in outputs)
        }
    folders = {name for name, is_folder in entries.items() if is_folder}
    return sorted(entries.keys() - folders), folders


def _images_among(folder: Path, names: list[str]) -> list[str]:
    """The files that are images; of those that are read together, the one that stands for all."""
    exports = [name for name in names if name.lower().endswith(IMAGE_SUFFIXES)]
    stems = {split_name(name)[0].lower() for name in exports}
    found = set(exports)
    for name in set(names) - found:
        has_export = split_name(name)[0].lower() in stems
        if image := _other_image(folder / name, has_export=has_export):
            found.add(image.name)
    ome = [name for name in found if ".ome" in name.lower()]
    for name in sorted(ome, key=lambda name: (not name.lower().endswith(".ome"), name)):
        if name in found and len(found) > 1:  # a companion file comes first, and covers the rest
            companions, heads = headers.ome_files(folder / name)
            found -= {file.name for file in companions - heads if file.parent == folder}
    return sorted(found)


def _other_image(path: Path, *, has_export: bool) -> Path | None:
    """The image that a file in none of the common formats is, or is the header of."""
    name, suffix = path.name, path.suffix.lower()
    if any(reader.has_suffix(name) for reader in registry.readers()):
        return path if not has_export or _can_be_read(path) else None
    if suffix in _OTHER_SUFFIXES or (suffix in _BARE_PIXELS and not _is_half_of_nifti(path)):
        return None if has_export else path
    is_bare = not split_name(name)[1] and name.upper() != "DICOMDIR"
    if not (is_bare or suffix in (".hdr", *_MRC_AMONG_OTHERS)) or not path.is_file():
        return None
    with suppress(OSError):
        start = registry.read_start(path)
        if ENVI.has_signature(start):  # beside a GeoTIFF, it only describes that
            return registry.pixel_file(path) or (None if has_export else path)
        if any(reader.has_signature(start) for reader in (DICOM, MRC, NIFTI)):
            return path
    return None


def _is_half_of_nifti(path: Path) -> bool:
    """Such a pair is found by its header."""
    with suppress(OSError):
        return NIFTI.has_signature(registry.read_start(path.with_suffix(".hdr")))
    return False


def _can_be_read(path: Path) -> bool:
    with suppress(ImgfeatError):
        return bool(headers.read_header(headers.series_of(path)[0], None))
    return False


def _group(folder: Path, names: list[str], options: ReadOptions) -> dict[str, FileSet | None]:
    """The images of a folder by name, with their files unless they are one file."""
    if not (options.join or options.stack):
        return dict.fromkeys(names)
    sets = join_channels(names, options.join) if options.join else {}
    joined = {name for files in sets.values() for name in files.names[0]}
    sets |= {name: FileSet(((name,),)) for name in names if name not in joined}
    if options.stack:
        sets = stack_slices(sets, dict(_slice_positions(folder, sets)))
    return {name: None if files.names == ((name,),) else files for name, files in sets.items()}


def _slice_positions(folder: Path, names: Iterable[str]) -> Iterator[tuple[str, tuple[str, float]]]:
    for name in names:
        if not name.lower().endswith(IMAGE_SUFFIXES):
            with suppress(ImgfeatError):
                if position := headers.read_header(folder / name, None).slice_position:
                    yield name, position


@lru_cache(maxsize=16)
def _sets_in(
    folder: Path, changed_ns: int, options: ReadOptions
) -> tuple[dict[str, FileSet | None], dict[str, str]]:
    """A folder's images, and for each file of a single slice the name of its image."""
    sets = _group(folder, _images_among(folder, _list(folder, claims_in(folder))[0]), options)
    flat = {name: files for name, files in sets.items() if files and len(files.names) == 1}
    return sets, {file: name for name, files in flat.items() for file in files.names[0]}


def locate_set(path: Path, options: ReadOptions) -> tuple[Path, Path, FileSet] | None:
    """For an image of several files, or one of its channels: its path, their folder and names."""
    if not (options.join or options.stack) or is_zarr(path):
        return None
    folder, name = (path, WHOLE_FOLDER) if path.is_dir() else (path.parent, path.name)
    try:
        sets, owners = _sets_in(folder.absolute(), folder.stat().st_mtime_ns, options)
    except OSError:
        return None
    name = owners.get(name, name)
    return (folder / name, folder, files) if (files := sets.get(name)) else None


def _is_joined(path: Path, options: ReadOptions) -> bool:
    return bool((located := locate_set(path, options)) and located[2].channel_names)


def plane_files(image: Path, options: ReadOptions = AS_STATED) -> list[tuple[Path, ...]]:
    """The files that ``join`` and ``stack`` have made one image of.

    Parameters
    ----------
    image
        A path that `find_images` gives.
    options
        As they were given to it.

    Returns
    -------
    list of tuple of Path
        For each slice in the order of the planes, a file for each channel. Channel files that
        were not stacked give one entry, and any other image none.
    """
    if not (located := locate_set(Path(image), options)):
        return []
    return [tuple(located[1] / name for name in names) for names in located[2].names]


def image_files(image: Path, options: ReadOptions = AS_STATED) -> list[Path]:
    """All that an image is read from.

    Parameters
    ----------
    image, options
        As for `plane_files`.

    Returns
    -------
    list of Path
        The file or Zarr store, or the files of its channels and slices; then its world file and
        other sidecars, and the rest of its OME-TIFF set.
    """
    members = [file for files in plane_files(image, options) for file in files]
    members = members or [split_series(Path(image))[0]]
    return members + headers.files_beside(members[0])


def further_files(image: Path, options: ReadOptions = AS_STATED) -> list[Path]:
    """What an image is read from besides its own path.

    Parameters
    ----------
    image, options
        As for `plane_files`.

    Returns
    -------
    list of Path
        The rest of what `image_files` gives.
    """
    return [file for file in image_files(image, options) if file != image]
