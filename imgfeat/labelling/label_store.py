"""Reading and writing a folder of the studio's own.

Masks are read whether or not their images are at hand, so that removing a class reaches all.
"""

import json
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from imgfeat.annotations.studio_folder import ACCEPTED_CLASSES_FILE
from imgfeat.errors import ImgfeatError
from imgfeat.files.atomic import replacing
from imgfeat.files.fingerprints import stamp
from imgfeat.files.locks import take_lock
from imgfeat.files.own_folders import STUDIO_MARKER, is_studio_folder
from imgfeat.images import find_images
from imgfeat.labelling import label_files
from imgfeat.labelling.blocks import LabelPlane
from imgfeat.labelling.collection import PlaneId, short_hash
from imgfeat.labelling.label_files import CLASSES, LAYER_FILES, Marker, MaskRecord
from imgfeat.labelling.painting import LabelLayers, Painting, PlaneLabels
from imgfeat.legend import Legend

_LOCK = ".studio.lock"
_BLANK = PlaneLabels.blank((1, 1)).layers


class SaveError(ImgfeatError):
    """The edit is sound, but could not be saved; it is worth trying again."""


@dataclass(frozen=True)
class MaskEntry:
    name: str  # relative to the folder
    image: str  # the relative name of its image; empty if that is not known
    content: str
    shape: tuple[int, int]
    plane_count: int


class LabelStore:
    """``masks`` are by image id, and must hold every image of a painting that is saved."""

    def __init__(self, path: Path) -> None:
        self.path, self.masks = path, dict[str, MaskEntry]()
        self.was_made = is_studio_folder(path)
        self.marker = label_files.read_marker(path) if self.was_made else Marker()
        self._lock: ExitStack | None = None
        self._files: dict[str, tuple[Any, str]] = {}  # the content and stamp of each, by name
        self.legend = Legend(())
        if self.was_made:
            self._take_lock()
            stamps = stamp(path / STUDIO_MARKER), stamp(path / CLASSES)
            self.legend = label_files.read_legend(path, self.marker)
            text = label_files.classes_text(self.legend)
            self._files = {STUDIO_MARKER: (None, stamps[0]), CLASSES: (text, stamps[1])}
        # Version 1 does not list removed classes, which show as gaps between the others.
        gaps = set(range(1, max(self.legend.numbers, default=0))) - set(self.legend.numbers)
        self.removed = set(self.marker.removed)
        self.used_numbers = self.removed | gaps  # which no new class may take
        self.copied = self.marker.copied

    @property
    def is_gone(self) -> bool:
        """Whether the folder has been moved or deleted since it was last written."""
        return self.was_made and not is_studio_folder(self.path)

    def close(self) -> None:
        if self._lock:
            self._lock.close()
        self._lock = None

    def note_classes(self, legend: Legend) -> None:
        """Count these as saved, so that their numbers stay taken if the first edit removes one."""
        if not self.was_made:
            self.legend = legend

    def unread_masks(self) -> dict[str, str]:
        """The stamp of each mask that is not in ``masks``, by name."""
        if not self.was_made or self.is_gone:
            return {}
        found = {path.relative_to(self.path).as_posix() for path in find_images(self.path)}
        # An image whose labels all await review has no mask yet.
        found |= {
            n for n in self.marker.masks if (self.path / ACCEPTED_CLASSES_FILE.format(n)).exists()
        }
        known = {mask.name for mask in list(self.masks.values())}
        return {name: stamp(self.path / name) for name in sorted(found - known)}

    def read(self, name: str, painting: Painting) -> Painting:
        """The painting with one more mask's labels."""
        record, files, layers = self.marker.masks.get(name, MaskRecord()), {}, []
        for pattern, blank in zip(LAYER_FILES, _BLANK, strict=True):
            before = stamp(path := self.path / pattern.format(name))
            layers.append(label_files.read_numbers(path, blank.dtype) if before else [])
            if before:
                files[pattern.format(name)] = _content(layers[-1], painting.legend), before
        (shape, count), *others = {(layer[0].shape, len(layer)) for layer in layers if layer}
        if others:
            raise ImgfeatError(f"{self.path / name} has changed its size. Move it elsewhere.")
        values = {number for layer in layers[::2] for plane in layer for number in plane.counts}
        self.used_numbers |= values - set(painting.legend.numbers)
        if unknown := values - {*painting.legend.numbers, *self.removed}:
            raise ImgfeatError(
                f"{self.path / name} holds the value {min(unknown)}, which {CLASSES} does not "
                "list. Add it there, and start the studio again."
            )
        image = short_hash(record.image or f"/{name}")
        if image in self.masks:
            raise ImgfeatError(f"{self.path / name} is a second mask of {record.image}. Move it.")
        found = {}
        for plane in range(count):
            both = zip(layers, PlaneLabels.blank(shape).layers, strict=True)
            labels = PlaneLabels(LabelLayers(*(own[plane] if own else none for own, none in both)))
            for number in values - set(painting.legend.numbers):
                labels = labels.without(number)
            found[PlaneId(image, plane)] = labels.with_review(plane in record.reviewed)
        self.masks[image] = MaskEntry(name, record.image, record.content, shape, count)
        self._files |= files
        return painting.with_labels(found)

    def rename(self, image: str, name: str) -> None:
        """Give an image's mask, and the files that go with it, another name."""
        old = self.masks[image].name
        moves = [(pattern.format(old), pattern.format(name)) for pattern in LAYER_FILES]
        if self.was_made and not self.is_gone:
            for _, target in moves:
                if (self.path / target).exists():
                    raise ImgfeatError(f"{self.path / target} is in the way of {old}. Move it.")
            for source, target in moves:
                if source in self._files and (self.path / source).exists():
                    (self.path / target).parent.mkdir(parents=True, exist_ok=True)
                    (self.path / source).rename(self.path / target)
                    self._files[target] = self._files.pop(source)
        self.masks[image] = replace(self.masks[image], name=name)

    def save(self, painting: Painting) -> None:
        """Write what differs from the files, each of which appears whole or not at all."""
        try:
            if self.is_gone:
                self.close()
                self._files, self.was_made = {}, False
            if self.was_made or self.path.exists():
                self._take_lock()
                self._write(self.path, painting)
            else:
                self._write_new_folder(painting)
            self.was_made = True
        except OSError as error:
            raise SaveError(
                f"{self.path} cannot be written ({error.strerror or error}). "
                "Free some space or check its permissions."
            ) from error

    def _take_lock(self) -> None:
        if self._lock is None:
            busy = SaveError(f"Another studio has {self.path} open. Use or stop that one.")
            held = take_lock(self.path / _LOCK, busy)
            self._lock = ExitStack()
            self._lock.enter_context(held)

    def _write_new_folder(self, painting: Painting) -> None:
        try:
            with replacing(self.path) as draft:
                self._write(draft, painting)
        except BaseException:
            self._files = {}
            raise
        self._take_lock()

    def _write(self, folder: Path, painting: Painting) -> None:
        legend = painting.legend
        removed = {*self.removed, *self.legend.numbers} - set(legend.numbers)
        by_image: dict[str, dict[int, PlaneLabels]] = {image: {} for image in self.masks}
        for (image, plane), labels in painting.labels.items():
            by_image[image][plane] = labels
        unread = self.marker.masks.keys() - {mask.name for mask in self.masks.values()}
        records = {name: self.marker.masks[name] for name in unread if (folder / name).exists()}
        for image, planes in by_image.items():
            if planes:
                mask, reviewed = self.masks[image], [n for n in planes if planes[n].is_reviewed]
                records[mask.name] = MaskRecord(
                    image=mask.image, content=mask.content, reviewed=sorted(reviewed)
                )
        marker = Marker(
            colours={entry.number: bytes(entry.colour).hex() for entry in legend.classes},
            removed=sorted(removed),
            countable=sorted(painting.countable),
            masks=records,
            copied=self.copied,
        )
        # Escaped to ASCII, which also carries file names that are not valid Unicode.
        lists = {
            STUDIO_MARKER: json.dumps(marker.model_dump()),
            CLASSES: label_files.classes_text(legend),
        }
        # In this order, a kill never leaves a mask with a class that the list lacks.
        if set(self.legend.numbers) <= set(legend.numbers):
            self._write_texts(folder, lists)
        for image, planes in by_image.items():
            for index, pattern in enumerate(LAYER_FILES):
                layer = {plane: labels.layers[index] for plane, labels in planes.items()}
                self._write_layer(folder, pattern, self.masks[image], layer, legend)
        self._write_texts(folder, lists)
        self.legend, self.marker, self.removed = legend, marker, removed
        self.used_numbers |= removed

    def _write_texts(self, folder: Path, texts: dict[str, str]) -> None:
        for name in [name for name, text in texts.items() if self._is_due(folder, name, text)]:
            with replacing(folder / name) as draft:
                draft.write_text(texts[name], encoding="utf-8")
            self._files[name] = texts[name], stamp(folder / name)

    def _write_layer(
        self,
        folder: Path,
        pattern: str,
        mask: MaskEntry,
        layer: dict[int, LabelPlane],
        legend: Legend,
    ) -> None:
        name, content = pattern.format(mask.name), _content(layer, legend)
        if (planes := content[0]) and self._is_due(folder, name, content):
            count = max(mask.plane_count, max(planes) + 1)
            label_files.write_numbers(folder / name, planes, count, legend)
            self._files[name] = content, stamp(folder / name)
        elif not planes and name in self._files:
            self._is_due(folder, name, None)
            (folder / name).unlink(missing_ok=True)
            del self._files[name]

    def _is_due(self, folder: Path, name: str, content: Any) -> bool:
        """Whether a file has to be written. One that another program has changed never is."""
        saved, saved_stamp = self._files.get(name, (None, ""))
        if (now := stamp(folder / name)) and saved == content:
            return False
        if now not in ("", saved_stamp):
            raise SaveError(
                f"{folder / name} is not as the studio read it, and is left alone. "
                "Start the studio again to load it, or move the file elsewhere."
            )
        return True


def _content(
    layer: list[LabelPlane] | dict[int, LabelPlane], legend: Legend
) -> tuple[label_files.LabelPlanes, list[Any]]:
    """The planes of a file that hold numbers, and the colours that its palette gives them."""
    items = layer.items() if isinstance(layer, dict) else enumerate(layer)
    planes = {at: plane for at, plane in items if plane.blocks}
    classes = [plane.counts for plane in planes.values() if plane.dtype == _BLANK.classes.dtype]
    return planes, [c.colour for c in legend.classes if any(c.number in own for own in classes)]
