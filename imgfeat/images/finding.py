"""Finding the images in a folder."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from imgfeat.errors import ImgfeatError
from imgfeat.files.own_folders import claims_in, is_dataset, is_index, is_zarr
from imgfeat.images.readers.georeferencing import map_files
from imgfeat.images.readers.registry import IMAGE_SUFFIXES

# Found too, unless an export of the same name lies beside them: they are TIFFs under another name,
# or else get an error, which is better than being passed over without a word.
_OTHER_SUFFIXES = (
    *(".heic", ".heif", ".avif", ".jp2", ".jxl", ".pgm", ".ppm", ".dcm", ".dm3", ".dm4", ".mrc"),
    *(".czi", ".nd2", ".lif", ".oib", ".oir", ".vsi", ".ims", ".lsm", ".ndpi", ".qptiff", ".scn"),
)
_SIDECAR_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}


def find_images(
    root: Path, *, exclude: Path | None = None, also: tuple[str, ...] = ()
) -> list[Path]:
    """Find every image in a folder and its subfolders.

    Hidden and sidecar files are left out, as are the datasets, indexes and outputs that imgfeat
    has written there. An OME-TIFF of several files gives its first. Links are followed, except
    those that lead back to a folder above them.

    Parameters
    ----------
    root
        The folder; a file or a Zarr store gives itself.
    exclude
        A folder to leave out.
    also
        The suffixes, in lower case, of other files to find.

    Returns
    -------
    list of Path
        Sorted, each under ``root``.
    """
    root = Path(root)
    if not root.exists():
        raise ImgfeatError(f"{root} does not exist. Check the path.")
    if not root.is_dir() or is_zarr(root):
        return [root]
    barred = {_identity(folder) for folder in (root, exclude) if folder and folder.is_dir()}
    suffixes = IMAGE_SUFFIXES + also
    try:
        outputs = claims_in(root)
        found = list(_search(root, suffixes, barred, outputs))
        if outputs and not found:  # a folder of outputs alone is meant as such
            found = list(_search(root, suffixes, barred, set()))
    except OSError as error:
        raise ImgfeatError(
            f"{error.filename} cannot be listed: {error.strerror}. Check its permissions."
        ) from error
    return list(_one_for_each_set(found))


def _identity(folder: Path) -> tuple[int, int]:
    status = folder.stat()
    return status.st_dev, status.st_ino


def _stem(name: str) -> str:
    return name.lower().rpartition(".")[0].removesuffix(".ome")


def _search(
    folder: Path, suffixes: tuple[str, ...], barred: set[tuple[int, int]], outputs: set[str]
) -> Iterator[Path]:
    with os.scandir(folder) as listing:
        entries = sorted((entry.name, entry.is_dir()) for entry in listing)
    stems = {_stem(name) for name, _ in entries if name.lower().endswith(IMAGE_SUFFIXES)}
    for name, is_folder in entries:
        if name.startswith(".") or name in _SIDECAR_FOLDERS or name in outputs:
            continue
        if not is_folder:
            is_other = name.lower().endswith(_OTHER_SUFFIXES) and _stem(name) not in stems
            if is_other or name.lower().endswith(suffixes):
                yield folder / name
        elif (identity := _identity(inner := folder / name)) not in barred:
            if is_zarr(inner):
                yield inner
            elif not (is_dataset(inner) or is_index(inner)):
                yield from _search(inner, suffixes, barred | {identity}, claims_in(inner))


def further_files(image: Path) -> list[Path]:
    """What an image is read from besides itself.

    Parameters
    ----------
    image
        A path that `find_images` gives.

    Returns
    -------
    list of Path
        Its world file and CRS file, and the rest of its OME-TIFF set.
    """
    return map_files(image) + _companions(image)


def _companions(path: Path) -> list[Path]:
    if ".ome.t" not in path.name.lower():
        return []
    from imgfeat.images.readers.tiff import companions

    return sorted(companions(path))


def _one_for_each_set(found: Iterable[Path]) -> Iterator[Path]:
    covered: set[Path] = set()
    for path in found:
        if not (covered and path.resolve() in covered):
            covered.update(_companions(path))
            yield path
