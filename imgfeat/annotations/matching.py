"""Giving each image its label files, and naming the files that cannot be used."""

import filecmp
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from imgfeat.annotations import formats
from imgfeat.annotations.class_masks import check_folders, find_class_masks, join_class_masks
from imgfeat.annotations.classes_file import ClassList, find_classes_file, read_classes
from imgfeat.annotations.drawing import Annotation, Drawing
from imgfeat.annotations.finding import find_files, find_objects_file, is_folder
from imgfeat.annotations.formats import FOREIGN_SUFFIXES, document_suffixes, unknown_format
from imgfeat.annotations.instances import MaskNumbers
from imgfeat.annotations.label_rasters import mosaic_masks
from imgfeat.annotations.labelled import DrawnImage
from imgfeat.annotations.pairing import ImageNames, NameMatch, name_parts
from imgfeat.annotations.readers import masks, yolo
from imgfeat.annotations.shapes import merge_drawings
from imgfeat.annotations.studio_folder import studio_folder_of
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.images import ImageFile, ReadOptions, find_images, open_image, plane_files

_Target = tuple[Path, int | None]  # an image, and the plane if the labels are for one slice


@dataclass
class LabelMatcher:
    """Pairs the files and keeps the list of those that could not be used."""

    images: Path
    labels: Path
    options: ReadOptions
    classes: Path | None  # one list for all, in place of those that lie with the labels
    wants_objects: bool
    failures: list[Failure] = field(default_factory=list)
    unreadable: set[Path] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.image_names, self._label_names = find_files(self.images, self.labels, self.options)
        self._index = ImageNames(self.image_names)
        parts = {path: plane_files(path, self.options) for path in self.image_names}
        self._part_index, self._owners = name_parts(self.images, parts)
        self._open = cache(lambda path: open_image(path, self.options))
        self._read_list = cache(read_classes)
        self._find_list = cache(find_classes_file)
        if self.classes:
            self._read_list(self.classes)

    @contextmanager
    def catch_failure(self, path: Path | str) -> Iterator[None]:
        try:
            yield
        except ImgfeatError as error:
            self.failures.append(Failure(self._label_names[Path(path)], str(error)))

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

    def drawn_images(self) -> list[DrawnImage]:
        """Each image that has labels, with them."""
        # A list that cannot be read stops all, as no file's classes could be trusted.
        lists = {path: self._list_for(path) for path in self._label_names}
        of_class = self._class_masks(set(lists.values()))
        claims = self._claims(of_class)
        drawn = []
        for (path, plane), claimed in claims.items():
            annotations = self._best(path, claimed)
            source = annotations[0].path
            with self.catch_failure(source):
                if plane is not None and (path, None) in claims:
                    raise ImgfeatError(
                        f"{source} labels a slice of {path}, which has labels of its own. Keep one."
                    )
                titles = [of_class[a.path][1] for a in annotations if a.path in of_class]
                drawn.append(self._draw_image(path, plane, annotations, titles, lists[source]))
        labelled = {path for path, _ in claims}
        if is_folder(self.labels) and len(labelled) < len(self.image_names):
            self._name_foreign_files(labelled)
        if not drawn:
            raise self.nothing_usable()
        if is_folder(self.labels):
            check_folders(self.labels, drawn)
        return _join_slices(drawn) if self.wants_objects else drawn

    def _class_masks(self, lists: set[ClassList | None]) -> dict[Path, tuple[Path, str]]:
        """The masks of one class each, of whole images or else of their slices."""
        listed = [entry.name or "" for each in lists if each for entry in each.entries]
        documents = document_suffixes()
        pictures = {p: n for p, n in self._label_names.items() if p.suffix.lower() not in documents}
        others = {p: n for p, n in pictures.items() if not self._part_index.match_name(n).images}
        found = find_class_masks(others, self._index, listed)
        return found or find_class_masks(pictures, self._part_index, listed)

    def _claims(
        self, of_class: dict[Path, tuple[Path, str]]
    ) -> dict[_Target, list[tuple[bool, Annotation]]]:
        """The annotations that fit each image, and whether they fit it only loosely."""
        claims: dict[_Target, list[tuple[bool, Annotation]]] = defaultdict(list)
        for path in self._label_names:
            with self.catch_failure(path):
                for annotation in self._annotations(path):
                    with self.catch_failure(path):
                        known = of_class.get(path)
                        match = NameMatch([known[0]]) if known else self._match(annotation)
                        for found in match.images:
                            target = self._owners.get(found, (found, None))
                            claims[target].append((match.is_loose, annotation))
        return claims

    def _draw_image(
        self,
        path: Path,
        plane: int | None,
        annotations: Sequence[Annotation],
        titles: Sequence[str],
        listed: ClassList | None,
    ) -> DrawnImage:
        image, source = self._open_labelled(path), annotations[0].path
        if plane is None:
            drawings = self._draw(image, annotations, titles)
        elif len(image.plane_files) == len(image.planes):
            flat = replace(image.geometry, stack={})
            one = ImageFile(image.plane_files[plane][0], flat, [image.planes[plane]])
            drawings = [replace(each, plane=plane) for each in self._draw(one, annotations, titles)]
        else:
            raise ImgfeatError(
                f"{source} labels one file of {path}. Give labels for the whole of it."
            )
        if listed and _is_yolo(source):
            drawings, listed = yolo.name_classes(drawings, listed)
        name = self.image_names[path]
        return DrawnImage(name, image.path, image.planes, image.stack, source, drawings, listed)

    def _list_for(self, path: Path) -> ClassList | None:
        place = path.parent if is_folder(self.labels) else path
        found = self.classes or self._find_list(place, self.labels, yolo=_is_yolo(path))
        return self._read_list(found) if found else None

    def _name_foreign_files(self, labelled: set[Path]) -> None:
        """Those that were exported in a known format as well need no word."""
        for path in find_images(self.labels, also=FOREIGN_SUFFIXES):
            if path.suffix.lower() in FOREIGN_SUFFIXES:
                name = path.relative_to(self.labels).as_posix()
                images = self._index.match_name(name).images
                if not labelled or not labelled.issuperset(images):
                    self.failures.append(Failure(name, str(unknown_format(path))))

    def _best(self, image: Path, claimed: list[tuple[bool, Annotation]]) -> list[Annotation]:
        """A file of the image's own name and subfolder goes first; the others are then named."""
        if len(claimed) > 1:  # LabelMe's folders often hold a copy of each image
            claimed = [claim for claim in claimed if not _is_copy(claim[1].path, image)] or claimed
        # Empty files, and the boxes of a detector, often lie beside the labels that are meant.
        claimed = [claim for claim in claimed if not claim[1].is_empty] or claimed[:1]
        claimed = [claim for claim in claimed if not _is_yolo(claim[1].path)] or claimed
        best = [annotation for is_loose, annotation in claimed if not is_loose]
        for is_loose, other in claimed:
            if is_loose and best:
                message = f"{other.path} was left out, as {best[0].path} labels {image}. Move it."
                self.failures.append(Failure(self._label_names[other.path], message))
        return best or [annotation for _, annotation in claimed]

    def _annotations(self, path: Path) -> list[Annotation]:
        annotations = formats.read_annotations(path)
        if annotations is None and (
            not is_folder(self.labels) or self.labels.resolve() != self.images.resolve()
        ):
            raise unknown_format(path)
        return annotations or []

    def _match(self, annotation: Annotation) -> NameMatch:
        name = self._label_names[annotation.path]
        match = self._index.match(annotation, name)
        if not match.images and len((part := self._part_index.match(annotation, name)).images) == 1:
            return part
        found = match.images
        if len(found) != 1 and (own := annotation.own_image):
            self.image_names[own] = Path(name).with_name(own.name).as_posix()
            return NameMatch([own])
        only = next(iter(self.image_names)) if len(self.image_names) == 1 else None
        is_one_image = only and (only == self.images or not is_folder(self.images))
        if not found and is_one_image and not is_folder(self.labels) and not annotation.one_of_many:
            return NameMatch(list(self.image_names))
        if len(found) != 1 and annotation.is_empty:
            return NameMatch([])
        if len(found) != 1 and annotation.touches:
            overlapped = [path for path in self.image_names if self._touches(annotation, path)]
            if overlapped:
                return NameMatch(overlapped)
        if len(found) > 1:
            raise ImgfeatError(
                f"{annotation.path} fits both {found[0]} and {found[1]}. Name it after one, as "
                f"{self.image_names[found[0]]}{annotation.path.suffix}, or give just that image."
            )
        if not found and (is_folder(self.images) or not only):
            wanted = f" {annotation.image_name!r}" if annotation.image_name else " of its name"
            raise ImgfeatError(
                f"{annotation.path} has no image{wanted} in {self.images}. Add the image, or "
                "name the two alike, as in a.tif and a_mask.png."
            )
        return match

    def _touches(self, annotation: Annotation, path: Path) -> bool:
        try:
            image = self._open(path)
        except ImgfeatError:
            return False
        return bool(image.georeference and annotation.touches and annotation.touches(image))

    def _open_labelled(self, path: Path) -> ImageFile:
        try:
            return self._open(path)
        except ImgfeatError:
            self.unreadable.add(path)
            raise

    def _draw(
        self, image: ImageFile, annotations: Sequence[Annotation], titles: Sequence[str]
    ) -> list[Drawing]:
        """``titles`` are the classes of those masks that stand for one each."""
        first, *others = annotations
        if len(titles) == len(annotations):
            paths = [annotation.path for annotation in annotations]
            planes = zip(*(annotation.draw(image) for annotation in annotations), strict=True)
            return [
                join_class_masks(list(zip(paths, titles, plane, strict=True))) for plane in planes
            ]
        if not others:
            return self._with_objects_file(first.path, image, first.draw(image))
        if all(layer.touches and layer.touches(image) for layer in annotations):
            drawings = [drawing for annotation in annotations for drawing in annotation.draw(image)]
            if not any(drawing.is_mask for drawing in drawings):
                return merge_drawings(self.labels, drawings)
            if all(drawing.is_mask for drawing in drawings) and (joined := mosaic_masks(drawings)):
                return [joined]
        raise ImgfeatError(
            f"{image.path} has labels in both {first.path} and {others[0].path}. "
            "Keep one, or give that file as the labels."
        )

    def _with_objects_file(
        self, path: Path, image: ImageFile, drawings: list[Drawing]
    ) -> list[Drawing]:
        """A mask holds classes, whatever is asked, if its object numbers are kept apart from it."""
        if not self.wants_objects or not any(drawing.is_mask for drawing in drawings):
            return drawings
        if studio_folder_of(path):
            drawings = [replace(d, is_mask=False, is_exhaustive=False) for d in drawings]
        if file := find_objects_file(path):
            numbers = MaskNumbers.of_planes(masks.read(file)[0].draw(image))
            return [replace(d, objects=numbers[d.plane], is_mask=False) for d in drawings]
        return drawings


def _join_slices(drawn: Sequence[DrawnImage]) -> list[DrawnImage]:
    """The labelled slices of a volume as one, since objects run through them."""
    groups = defaultdict(list)
    for image in drawn:
        groups[image.path, image.listed, any(d.is_mask for d in image.drawings)].append(image)
    return [
        replace(group[0], drawings=[drawing for image in group for drawing in image.drawings])
        for group in groups.values()
    ]


def _is_yolo(path: Path) -> bool:
    return path.suffix.lower() == ".txt"


def _is_copy(label_file: Path, image: Path) -> bool:
    is_alike = label_file.name == image.name and label_file.is_file() and image.is_file()
    return is_alike and filecmp.cmp(label_file, image, shallow=False)
