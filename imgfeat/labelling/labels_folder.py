"""The folder that a painting is saved in, which ``imgfeat train`` reads as it is.

Only a folder that the studio made is ever written to. Any other labels are opened as they are,
and the first edit makes a copy of them beside the originals.
"""

from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from imgfeat.annotations import load_labelled
from imgfeat.annotations.classes_file import find_classes_file
from imgfeat.annotations.finding import find_files, roots
from imgfeat.annotations.pairing import ImageNames
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.files.atomic import replacing
from imgfeat.files.fingerprints import stamp
from imgfeat.files.locks import take_lock
from imgfeat.images import ReadOptions, find_images
from imgfeat.labelling import label_files
from imgfeat.labelling.collection import ImageCollection, PlaneId
from imgfeat.labelling.label_files import CLASSES, MARKER, LabelPlanes
from imgfeat.labelling.painting import LabelPlane, PaintedPlanes, Painting
from imgfeat.legend import Legend

_LOCK = ".studio.lock"
_AS_STORED = ReadOptions()


class SaveError(ImgfeatError):
    """The edit is sound, but could not be saved; it is worth trying again."""


def beside(path: Path, word: str) -> Path:
    """A path next to a file or folder, named after it.

    >>> beside(Path("work/cells.tif"), "labels").name, beside(Path("work/images"), "labels").name
    ('cells-labels', 'labels')
    """
    if path.name in ("", ".."):
        path = path.resolve()
    stem = path.name if path.is_dir() else path.stem
    return path.parent / (word if stem == "images" else f"{stem}-{word}")


class LabelsFolder:
    """Opens ``labels`` for the images, as `painting`, and saves later paintings in `path`.

    ``originals`` are the user's own labels, which are read only until they have been copied.
    ``failures`` are the label files that are not shown. Close it to let another studio in.
    """

    def __init__(
        self,
        images: Path,
        labels: Path | None = None,
        *,
        classes: Path | None = None,
        background: str | None = None,
        options: ReadOptions = _AS_STORED,
    ) -> None:
        if labels is None:
            images, inside = roots(images, images)  # narrowed if it holds images/ and labels/
            labels = beside(images, "labels") if inside == images else inside
        if labels.exists():
            images, labels = roots(images, labels)
        self.path = labels if _is_ours(labels) else beside(labels, "studio")
        if not _is_ours(self.path):
            raise ImgfeatError(f"{self.path} is in the way of a copy of {labels}. Rename it.")
        pictures = _pictures(images, self.path)
        shown, found = find_files(images, labels) if labels.exists() else (pictures, {})
        names = {path: name for path, name in pictures.items() if path in shown}
        if not names:
            raise ImgfeatError(f"{images} holds no images. Give PNG, JPEG, TIFF or OME-Zarr files.")
        self.collection = ImageCollection(images, names, options)
        # Training on the copy takes original masks among the images for images too.
        self._names = ImageNames(pictures)
        self.originals = labels if found and self.path != labels else None
        self.is_copy_due = self.originals is not None and not (self.path / MARKER).exists()
        self.failures: list[Failure] = []
        self._held = ExitStack()
        self._is_locked = False
        self._stamps: dict[str, str] = {}
        self._saved_legend = Legend(())
        self._saved: dict[str, tuple[LabelPlanes, Legend]] = {}
        if (self.path / MARKER).exists():
            self.painting = self._read_painting()
        elif self.originals:
            self.painting = self._import_labels(labels, classes, background)
        else:
            listed = classes or (find_classes_file(labels) if self.path != labels else None)
            self.painting = Painting(label_files.listed_legend(listed) if listed else Legend(()))
        while not self.painting.planes and len(self.painting.legend.classes) < 2:
            self.painting = self.painting.with_new_class()

    def close(self) -> None:
        self._held.close()

    def save(self, painting: Painting) -> None:
        """Write what differs from the files, each of which appears whole or not at all."""
        try:
            if self.is_copy_due:
                self._copy(painting)
            self._lock()
            self._write(self.path, painting)
        except OSError as error:
            raise SaveError(
                f"{self.path} cannot be written ({error.strerror or error}). "
                "Free some space or check its permissions."
            ) from error

    def _import_labels(
        self, labels: Path, classes: Path | None, background: str | None
    ) -> Painting:
        root, options = self.collection.root, self.collection.options
        found = load_labelled(root, labels, classes=classes, background=background, options=options)
        self.failures += found.failures
        planes = {}
        for example in found.examples:
            plane = LabelPlane.of(example.labels.shape, example.labels.read)
            if plane.blocks and (image := self.collection.id_of(example.path or "")):
                planes[PlaneId(image, example.plane)] = plane
        return Painting(Legend(found.legend.classes), planes)

    def _read_painting(self) -> Painting:
        legend = self._saved_legend = label_files.read_legend(self.path)
        self._lock()
        self._stamps[CLASSES] = stamp(self.path / CLASSES)
        images_by_stem = defaultdict(list)
        for image, name in self.collection.names.items():
            for stem in {name, str(Path(name).with_suffix("").as_posix())}:
                images_by_stem[stem].append(image)
        planes: dict[PlaneId, LabelPlane] = {}
        for path in find_images(self.path):
            name = path.relative_to(self.path).as_posix()
            try:
                planes |= self._reopen(name, images_by_stem[name.removesuffix(path.suffix)], legend)
            except ImgfeatError as error:
                self.failures.append(Failure(name, str(error)))
        return Painting(legend, planes)

    def _reopen(self, name: str, candidates: list[str], legend: Legend) -> PaintedPlanes:
        path = self.path / name
        for image in candidates:
            if self._mask_name(image) == name:
                before = stamp(path)
                planes = label_files.read_mask(path, self.collection.file(image), legend)
                self._saved[image], self._stamps[name] = (planes, legend), before
                return {PlaneId(image, plane): labels for plane, labels in planes.items()}
        raise ImgfeatError(
            f"{path} is not named after exactly one image in {self.collection.root}. Rename it."
        )

    def _lock(self) -> None:
        if not self._is_locked:
            busy = SaveError(f"Another studio has {self.path} open. Use or stop that one.")
            self._held.enter_context(take_lock(self.path / _LOCK, busy))
        self._is_locked = True

    def _copy(self, painting: Painting) -> None:
        try:
            with replacing(self.path) as draft:
                self._write(draft, painting)
        except BaseException:
            self._stamps, self._saved, self._saved_legend = {}, {}, Legend(())
            raise
        self.is_copy_due = False

    def _write(self, folder: Path, painting: Painting) -> None:
        legend = painting.legend
        by_image: dict[str, dict[int, LabelPlane]] = {image: {} for image in self._saved}
        for (image, plane), labels in painting.planes.items():
            by_image.setdefault(image, {})[plane] = labels
        # In this order, a kill never leaves a mask with a class that the list lacks.
        if set(self._saved_legend.numbers) <= set(legend.numbers):
            self._write_legend(folder, legend)
        for image, planes in by_image.items():
            if not self._is_saved(image, planes, legend):
                self._write_mask(folder, image, planes, legend)
        self._write_legend(folder, legend)

    def _is_saved(self, image: str, planes: LabelPlanes, legend: Legend) -> bool:
        saved, then = self._saved.get(image, ({}, legend))
        used = [number for labels in planes.values() for number in labels.counts]
        return saved == planes and (then == legend or (then.palette == legend.palette)[used].all())

    def _write_legend(self, folder: Path, legend: Legend) -> None:
        if legend != self._saved_legend:
            self._check_untouched(folder, CLASSES)
            label_files.write_legend(folder, legend)
            self._saved_legend, self._stamps[CLASSES] = legend, stamp(folder / CLASSES)

    def _write_mask(self, folder: Path, image: str, planes: LabelPlanes, legend: Legend) -> None:
        name = self._mask_name(image)
        self._check_untouched(folder, name)
        if planes:
            label_files.write_mask(folder / name, self.collection.file(image), planes, legend)
        else:
            (folder / name).unlink(missing_ok=True)
        self._saved[image], self._stamps[name] = (planes, legend), stamp(folder / name)

    def _check_untouched(self, folder: Path, name: str) -> None:
        if stamp(folder / name) not in ("", self._stamps.get(name)):
            raise SaveError(
                f"{folder / name} is not as the studio read it, and is left alone. "
                "Start the studio again to load it, or move the file elsewhere."
            )

    def _mask_name(self, image: str) -> str:
        file, name = self.collection.file(image), self.collection.names[image]
        return label_files.mask_name(self._names, file, name)


def _is_ours(folder: Path) -> bool:
    if not folder.is_dir():
        return not folder.exists()
    return (folder / MARKER).exists() or all(p.name.startswith(".") for p in folder.iterdir())


def _pictures(images: Path, ours: Path) -> dict[Path, str]:
    return {
        path: path.name if path == images else path.relative_to(images).as_posix()
        for path in find_images(images, exclude=ours)
    }
