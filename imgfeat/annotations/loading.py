"""From a path of images and a path of labels to examples."""

import filecmp
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from imgfeat.annotations.classes_file import find_classes_file, read_classes
from imgfeat.annotations.drawing import Annotation, Drawing
from imgfeat.annotations.finding import find_files, is_folder, roots
from imgfeat.annotations.formats import (
    FOREIGN_SUFFIXES,
    document_suffixes,
    read_annotations,
    unknown_format,
)
from imgfeat.annotations.labelled import Example, LabelledImages
from imgfeat.annotations.numbering import Numbering
from imgfeat.annotations.pairing import ImageNames, NameMatch
from imgfeat.annotations.shapes import merge_drawings
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.images import ImageFile, ReadOptions, find_images, open_image
from imgfeat.legend import Legend

_AS_STORED = ReadOptions()


def load_labelled(
    images: Path,
    labels: Path,
    *,
    classes: Path | None = None,
    background: str | None = None,
    legend: Legend | None = None,
    options: ReadOptions = _AS_STORED,
) -> LabelledImages:
    """Pair images with labels of any supported format.

    Parameters
    ----------
    images, labels
        Each a file or a folder; they may be the same folder.
    classes
        A list of class names. By default, the one that lies with the labels.
    background
        Makes zero or undrawn pixels a class of this name; "none" keeps them unlabelled.
    legend
        Read the labels in an existing model's numbering. Classes that it lacks are added to it.
    options
        How to read the images.

    Returns
    -------
    LabelledImages
        An example for each labelled plane. Files that cannot be used are its ``failures``;
        if none can, `ImgfeatError` is raised.
    """
    images, labels = roots(Path(images), Path(labels))
    classes = classes or find_classes_file(labels)
    listed = read_classes(Path(classes)) if classes else None
    loader = _Loader(images, labels, options)
    placed = loader.place_annotations()
    drawings = [drawing for entry in placed for drawing in entry.drawings]
    numbering = Numbering(labels, drawings, listed=listed, background=background, legend=legend)
    examples: list[Example] = []
    for entry in placed:
        with loader.catch_failure(entry.source):
            examples.extend(list(_examples(entry, numbering)))
    # Pure background can be scored, but there is nothing to learn from it.
    if not examples or (legend is None and all(map(numbering.is_blank, drawings))):
        raise loader.nothing_usable()
    taken = {example.path for example in examples} | loader.unreadable
    return LabelledImages(
        numbering.legend,
        tuple(sorted(examples, key=lambda example: example.name)),
        tuple(path for path in loader.image_names if path not in taken),
        tuple(loader.failures),
    )


@dataclass(frozen=True)
class _LabelledFile:
    name: str
    image: ImageFile
    source: Path
    drawings: list[Drawing]


def _examples(entry: _LabelledFile, numbering: Numbering) -> Iterator[Example]:
    image = entry.image
    for drawing in entry.drawings:
        labels = numbering.labels(entry.source, drawing)
        # A blank mask shows pure background, but a blank plane of a stack was not looked at.
        if numbering.is_blank(drawing) and (image.stack or not numbering.has_background):
            continue
        name = entry.name
        if image.stack:
            position = np.unravel_index(drawing.plane, tuple(image.stack.values()))
            name += "#" + "".join(
                f"{axis}{index:0{len(str(size - 1))}}"
                for (axis, size), index in zip(image.stack.items(), position, strict=True)
            )
        yield Example(name, image.path, image.planes[drawing.plane], labels, drawing.plane)


@dataclass
class _Loader:
    """Pairs the files and keeps the list of those that could not be used."""

    images: Path
    labels: Path
    options: ReadOptions
    failures: list[Failure] = field(default_factory=list)
    unreadable: set[Path] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.image_names, self._label_names = find_files(self.images, self.labels)
        self._index = ImageNames(self.image_names)

    @contextmanager
    def catch_failure(self, path: Path) -> Iterator[None]:
        try:
            yield
        except ImgfeatError as error:
            self.failures.append(Failure(self._label_names[path], str(error)))

    def nothing_usable(self) -> ImgfeatError:
        if self.failures:
            first, *others = self.failures
            return ImgfeatError(
                first.message + (f" ({len(others)} more failed.)" if others else "")
            )
        return ImgfeatError(
            f"{self.labels} holds no labels for {self.images}. Label a few regions in masks or "
            f"{', '.join(sorted(document_suffixes()))} files that are named after the images."
        )

    def place_annotations(self) -> list[_LabelledFile]:
        claims: dict[Path, list[tuple[bool, Annotation]]] = defaultdict(list)
        for path in self._label_names:
            with self.catch_failure(path):
                for annotation in self._annotations(path):
                    with self.catch_failure(path):
                        match = self._match(annotation)
                        for image in match.images:
                            claims[image].append((match.is_loose, annotation))
        placed = []
        for image, claimed in claims.items():
            annotations = self._best(image, claimed)
            with self.catch_failure(annotations[0].path):
                placed.append(self._place(image, annotations))
        if is_folder(self.labels) and len(claims) < len(self.image_names):
            self._name_foreign_files(labelled=set(claims))
        if not placed:
            raise self.nothing_usable()
        return placed

    def _name_foreign_files(self, labelled: set[Path]) -> None:
        """Those that were exported in a known format as well need no word."""
        for path in find_images(self.labels, also=FOREIGN_SUFFIXES):
            if path.suffix.lower() in FOREIGN_SUFFIXES:
                name = path.relative_to(self.labels).as_posix()
                images = self._index.match(Annotation(path, lambda image: []), name).images
                if not labelled or not labelled.issuperset(images):
                    self.failures.append(Failure(name, str(unknown_format(path))))

    def _best(self, image: Path, claimed: list[tuple[bool, Annotation]]) -> list[Annotation]:
        """A file of the image's own name and subfolder goes first; the others are then named."""
        if len(claimed) > 1:  # LabelMe's folders often hold a copy of each image
            claimed = [claim for claim in claimed if not _is_copy(claim[1].path, image)] or claimed
        best = [annotation for is_loose, annotation in claimed if not is_loose]
        for is_loose, other in claimed:
            if is_loose and best:
                message = f"{other.path} was left out, as {best[0].path} labels {image}. Move it."
                self.failures.append(Failure(self._label_names[other.path], message))
        return best or [annotation for _, annotation in claimed]

    def _annotations(self, path: Path) -> list[Annotation]:
        annotations = read_annotations(path)
        if annotations is None and (
            not is_folder(self.labels) or self.labels.resolve() != self.images.resolve()
        ):
            raise unknown_format(path)
        return annotations or []

    def _match(self, annotation: Annotation) -> NameMatch:
        match = self._index.match(annotation, self._label_names[annotation.path])
        found = match.images
        one_file_each = not is_folder(self.images) and not is_folder(self.labels)
        if not found and one_file_each and not annotation.one_of_many:
            return NameMatch(list(self.image_names))
        if len(found) != 1 and annotation.touches:
            overlapped = [path for path in self.image_names if self._touches(annotation, path)]
            if overlapped:
                return NameMatch(overlapped)
        if len(found) > 1:
            raise ImgfeatError(
                f"{annotation.path} fits both {found[0]} and {found[1]}. Name it after one, as "
                f"{self.image_names[found[0]]}{annotation.path.suffix}, or give just that image."
            )
        if not found and is_folder(self.images):
            wanted = f" {annotation.image_name!r}" if annotation.image_name else " of its name"
            raise ImgfeatError(
                f"{annotation.path} has no image{wanted} in {self.images}. Add the image, or "
                "name the two alike, as in a.tif and a_mask.png."
            )
        return match

    def _touches(self, annotation: Annotation, path: Path) -> bool:
        try:
            image = open_image(path, self.options)
        except ImgfeatError:
            return False
        return bool(annotation.touches and annotation.touches(image))

    def _place(self, path: Path, annotations: list[Annotation]) -> _LabelledFile:
        first, *others = annotations
        try:
            image = open_image(path, self.options)
        except ImgfeatError:
            self.unreadable.add(path)
            raise
        if others and not all(layer.touches and layer.touches(image) for layer in annotations):
            raise ImgfeatError(
                f"{path} has labels in both {first.path} and {others[0].path}. "
                "Keep one, or give that file as the labels."
            )
        drawings = [drawing for annotation in annotations for drawing in annotation.draw(image)]
        drawings = merge_drawings(self.labels, drawings) if others else drawings
        return _LabelledFile(self.image_names[path], image, first.path, drawings)


def _is_copy(label_file: Path, image: Path) -> bool:
    return label_file.name == image.name and filecmp.cmp(label_file, image, shallow=False)
