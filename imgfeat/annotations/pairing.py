"""Finding the image that a label file is named after."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple

from imgfeat.annotations.drawing import Annotation

_EXTENSION = re.compile(r"(\.ome|\.nii(?=\.gz$))?\.[^.]+$")
_WORDS = (
    "masks?|labels?|labell?ed|labelids|lbl|annotations?|annotated|anno|scribbles?|classes|rois?"
    "|roiset|seg|segmented|(?:simple )?segmentation|gt|gtfine|ground[ _-]?truth|manual1?"
    "|cp_masks|instances?|objects"
)
_SUFFIX = re.compile(rf"(?:[ _.(-]*(?:{_WORDS})\)?){{1,2}}$")
_PREFIX = re.compile(rf"^(?:{_WORDS})(?: of )?[ _.-]*")
_SURE_WORD = re.compile(r"(^|[ _.-])(mask|label|annotation)s?$|^(mask|label|annotation)s?[ _.-]")
_ANY = "/"  # a file such as RoiSet.zip or labels.png names no image, and needs a folder of one
_IMAGE_WORD = re.compile(
    r"^(?:image|img|slice)[ _.-]*"
    r"|[ _.-]*(?:image|img|raw|rgb|sat|orig(?:inal)?|volume|leftimg8bit)$"
    r"|_(?:training|test)$"
)
_KIND_FOLDER = re.compile(rf"{_WORDS}|images?|imgs?")


def _casefold_path(name: str) -> PurePosixPath:
    return PurePosixPath(unicodedata.normalize("NFC", name).casefold().replace("\\", "/"))


def _stem(name: str) -> str:
    return _EXTENSION.sub("", name)


def _core(stem: str) -> str:
    """A label file's stem without the word that marks it as one.

    >>> [_core(stem) for stem in ("a_mask", "edurois", "mask-7", "a")]
    ['a', 'edu', '7', 'a']
    """
    shorter = _SUFFIX.sub("", stem)
    return shorter if shorter != stem else _PREFIX.sub("", stem)


def _shared_folder_name(folder: PurePosixPath) -> str:
    """What train/images and train/masks share; it is the name of no real folder."""
    return "/" + "/".join(part for part in folder.parts if not _KIND_FOLDER.fullmatch(part))


def is_kind_word(word: str) -> bool:
    """Whether a part of a name, such as ``masks``, says only what kind of file this is."""
    return bool(_KIND_FOLDER.fullmatch(word.casefold()))


class NameMatch(NamedTuple):
    """More than one image means that the name is ambiguous."""

    images: list[Path]
    is_loose: bool = False  # found in another subfolder, or only as the one image there


class ImageNames:
    """Images by the names that their label files may have. Names are relative posix paths."""

    def __init__(self, names: Mapping[Path, str]) -> None:
        self._by_key: dict[tuple[str | None, str], list[Path]] = defaultdict(list)
        for path, name in names.items():
            folded = _casefold_path(name)
            stem = _stem(folded.name)
            keys = {folded.name, folded.stem, stem, "/" + _IMAGE_WORD.sub("", stem), _ANY}
            for folder in (str(folded.parent), _shared_folder_name(folded.parent), None):
                for key in keys:
                    self._by_key[folder, key].append(path)

    def match(self, annotation: Annotation, label_name: str) -> NameMatch:
        for folder, name in self._keys(annotation, _casefold_path(label_name)):
            if found := self._by_key.get((folder, name)):
                # Among a.png, A.png and a.jpg, the stated name or the exact spelling decides.
                stated = PureWindowsPath(annotation.image_name or "").name
                stem = _stem(annotation.path.name)
                found = [path for path in found if path.name == stated] or found
                found = [path for path in found if _stem(path.name) == stem] or found
                return NameMatch(found, is_loose=folder is None or folder[0] == "/" or name == _ANY)
        return NameMatch([])

    def match_name(self, label_name: str) -> NameMatch:
        """The images that a file of this relative name would label."""
        return self.match(Annotation(Path(label_name), lambda image: []), label_name)

    def _keys(
        self, annotation: Annotation, label: PurePosixPath
    ) -> Iterator[tuple[str | None, str]]:
        stem = _stem(label.name)
        names = [] if annotation.one_of_many else [stem, _core(stem), "/" + _core(stem)]
        folder, mirrored = str(label.parent), _shared_folder_name(label.parent)
        if annotation.image_name:
            stated = _casefold_path(annotation.image_name)
            names += [stated.name, _stem(stated.name)]
            if annotation.one_of_many:
                for start in range(len(stated.parts)):
                    yield str(PurePosixPath(*stated.parts[start:-1])), stated.name
        names.sort(key=lambda name: name == _ANY)
        yield from ((folder, name) for name in names)
        yield from ((mirrored, name) for name in names if name != _ANY)
        # Where the subfolders mirror each other, day1/a.png must not label day2/a.tif.
        if mirrored == "/" or not any((own, _ANY) in self._by_key for own in (folder, mirrored)):
            yield from ((None, name) for name in names)


def name_parts(
    root: Path, parts: Mapping[Path, Sequence[tuple[Path, ...]]]
) -> tuple[ImageNames, dict[Path, tuple[Path, int | None]]]:
    """Index the files that images were put together from; ``parts`` are their `plane_files`.

    Each is also given with its image, and with its plane if it is a slice.
    """
    owners: dict[Path, tuple[Path, int | None]] = {}
    for image, slices in parts.items():
        for plane, files in enumerate(slices):
            if len(files) > 1 and len(slices) > 1:  # a slice also goes by what its channels share
                shared = os.path.commonprefix([file.name for file in files])  # noqa: RUF071
                files = (
                    *files,
                    files[0].with_name(re.sub(r"[ _.-][^ _.-]*$", "", shared) + ".all"),
                )
            owners |= dict.fromkeys(files, (image, plane if len(slices) > 1 else None))
    folder = root if root.is_dir() else root.parent
    return ImageNames(
        {path: Path(os.path.relpath(path, folder)).as_posix() for path in owners}
    ), owners


def masks_among(files: list[Path], root: Path, *, has_other_labels: bool) -> set[Path]:
    """Of the pictures in a folder that holds images and their masks alike, the masks.

    They have a word such as ``mask`` in their own name or their folder's, or are PNG files with
    the stem of a JPEG. Where there are no other labels, the stem of a TIFF will do too.
    """
    suffixes: dict[tuple[Path, str], set[str]] = defaultdict(set)
    stems = {path: _stem(_casefold_path(path.name).name) for path in files}
    for path, stem in stems.items():
        for key in (stem, _casefold_path(path.name).name, _IMAGE_WORD.sub("", stem)):
            suffixes[path.parent, key].add(path.suffix.lower())

    def pngs_beside(*kinds: str) -> set[Path]:
        pngs = (path for path in files if path.suffix.lower() == ".png")
        return {path for path in pngs if suffixes[path.parent, stems[path]].intersection(kinds)}

    masks = pngs_beside(".jpg", ".jpeg") | {
        path
        for path, stem in stems.items()
        if _SURE_WORD.search(stem)
        or any(_SURE_WORD.fullmatch(part.lower()) for part in path.relative_to(root).parts[:-1])
        or (_core(stem) != stem and (path.parent, _core(stem)) in suffixes)
    }
    return masks if masks or has_other_labels else pngs_beside(".tif", ".tiff")
