"""Finding the image that a label file is named after."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from imgfeat.annotations.drawing import Annotation

_EXTENSION = re.compile(r"(\.ome)?\.[^.]+$")
_WORDS = "masks?|labels?|annotations?|seg|segmentation|gt|roiset|rois?|scribbles?|classes"
_SUFFIX = re.compile(rf"[ _.-]*(?:{_WORDS})$")
_PREFIX = re.compile(rf"^(?:{_WORDS})[ _.-]*")
_IMAGE_WORD = re.compile(r"^(?:image|img)[ _.-]*|[ _.-]*(?:image|img|raw)$")


def _folded(name: str) -> PurePosixPath:
    return PurePosixPath(unicodedata.normalize("NFC", name).casefold().replace("\\", "/"))


def _stem(name: str) -> str:
    return _EXTENSION.sub("", name)


def _bare(stem: str) -> str:
    """A label file's stem without the word that marks it as one.

    >>> [_bare(stem) for stem in ("a_mask", "edurois", "mask-7", "a")]
    ['a', 'edu', '7', 'a']
    """
    shorter = _SUFFIX.sub("", stem)
    return shorter if shorter != stem else _PREFIX.sub("", stem)


class ImageNames:
    """Images by the names that their label files may have. Names are relative posix paths."""

    def __init__(self, names: Mapping[Path, str]) -> None:
        self._names = names
        self._by_key: dict[tuple[str | None, str], list[Path]] = defaultdict(list)
        for path, name in names.items():
            folded = _folded(name)
            stem = _stem(folded.name)
            for folder in (str(folded.parent), None):
                for key in {folded.name, stem, "/" + _IMAGE_WORD.sub("", stem), "/"}:
                    self._by_key[folder, key].append(path)

    def matches(self, annotation: Annotation, label_name: str) -> list[Path]:
        """The images that fit best; more than one means that the name is ambiguous."""
        for key in self._keys(annotation, _folded(label_name)):
            if found := self._by_key.get(key):
                # a.png and A.png are two files on most disks: exact spelling decides.
                wanted = _stem(PurePosixPath(annotation.image_name or label_name).name)
                return [path for path in found if _stem(path.name) == wanted] or found
        return []

    def _keys(
        self, annotation: Annotation, label: PurePosixPath
    ) -> Iterator[tuple[str | None, str]]:
        stem = _stem(label.name)
        own = [] if annotation.one_of_many else [stem, _bare(stem), "/" + _bare(stem)]
        stated = _folded(annotation.image_name) if annotation.image_name else None
        if stated and annotation.one_of_many:
            for start in range(len(stated.parts)):
                yield str(PurePosixPath(*stated.parts[start:-1])), stated.name
        names = own + ([stated.name, _stem(stated.name)] if stated else [])
        # A file such as RoiSet.zip or labels.png names no image: it needs a folder with just one.
        names.sort(key=lambda name: name == "/")
        for folder in (str(label.parent), None):
            for name in names:
                yield folder, name

    def name(self, image: Path) -> str:
        return self._names[image]


def masks_among(files: list[Path]) -> set[Path]:
    """Of the pictures in a folder that holds images and their masks alike, the masks.

    They are named after another picture with a word such as ``_mask`` added, or are PNG files
    with the stem of a JPEG.
    """
    suffixes: dict[tuple[Path, str], set[str]] = defaultdict(set)
    stems = {path: _stem(_folded(path.name).name) for path in files}
    for path, stem in stems.items():
        if _bare(stem) == stem or not _has_word(stem):
            for key in (stem, _folded(path.name).name, _IMAGE_WORD.sub("", stem)):
                suffixes[path.parent, key].add(path.suffix.lower())
    return {
        path
        for path, stem in stems.items()
        if _has_word(stem)
        or (_bare(stem) != stem and (path.parent, _bare(stem)) in suffixes)
        or (path.suffix.lower() == ".png" and suffixes[path.parent, stem] & {".jpg", ".jpeg"})
    }


def _has_word(stem: str) -> bool:
    words = re.split(r"[ _.-]+", stem)
    return any(re.fullmatch(_WORDS, word) for word in (words[0], words[-1]))
