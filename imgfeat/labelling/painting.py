"""Labels being painted, as values: an edit gives a new painting that shares all it left alone.

Labels that were accepted from a model are kept apart from those that a person drew. Nothing is
trained or scored on them until their plane is marked as reviewed: a model would otherwise be
taught, and tested on, its own mistakes.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from hashlib import blake2b
from itertools import count, permutations
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations.classes_file import name_key
from imgfeat.annotations.shapes import Coverage, Shape
from imgfeat.errors import ImgfeatError
from imgfeat.labelling.blocks import (
    Corner,
    LabelBlock,
    LabelPlane,
    block_parts,
    block_window,
    total,
)
from imgfeat.labelling.collection import PlaneId
from imgfeat.legend import Colour, LabelClass, Labels, Legend, default_colour
from imgfeat.limits import MOST_CLASSES
from imgfeat.windows import Window


class LabelArrays(NamedTuple):
    """A window of labels to look at or to change, with the accepted ones among the others."""

    classes: Labels
    is_accepted: Coverage
    objects: NDArray[np.uint32]  # 0 where a pixel is in no object
    is_accepted_object: Coverage  # an accepted object may hold a painted stroke

    def paint(self, where: Coverage, number: int) -> None:
        """Give pixels a class by hand. Those that had another leave their objects."""
        self.objects[where & (self.classes != number)] = 0
        self.classes[where], self.is_accepted[where] = number, False


class LabelLayers(NamedTuple):
    """The first two are what training reads; they hold the other two once those are reviewed."""

    classes: LabelPlane
    objects: LabelPlane
    accepted_classes: LabelPlane
    accepted_objects: LabelPlane


@dataclass(frozen=True)
class PlaneLabels:
    """All that is known of one plane."""

    layers: LabelLayers
    is_reviewed: bool = False

    @classmethod
    def blank(cls, shape: tuple[int, int]) -> Self:
        return cls(LabelLayers(*(LabelPlane(shape), LabelPlane(shape, np.uint32)) * 2))

    @property
    def shape(self) -> tuple[int, int]:
        return self.layers.classes.shape

    @property
    def is_blank(self) -> bool:
        return not (self.layers.classes.blocks or self.layers.accepted_classes.blocks)

    @property
    def awaits_review(self) -> bool:
        return not self.is_reviewed and any(layer.blocks for layer in self.layers[2:])

    @cached_property
    def object_numbers(self) -> set[int]:
        return {*self.layers.objects.counts, *self.layers.accepted_objects.counts}

    @cached_property
    def object_classes(self) -> set[int]:
        """The classes in which training finds objects."""
        classes, objects, *_ = self.layers
        pairs = ((classes.blocks.get(at), block) for at, block in objects.blocks.items())
        return {number for own, block in pairs if own for number in _classes_under(own, block)}

    def read(self, window: Window, step: int = 1) -> LabelArrays:
        arrays: list[NDArray[Any]] = []
        for used, accepted in self.layers[0::2], self.layers[1::2]:
            values, taken = used.read(window, step), accepted.read(window, step)
            np.copyto(values, taken, where=values == 0)
            arrays += values, (values == taken) & (taken > 0)
        return LabelArrays(*arrays)

    def read_marked(self, window: Window, step: int) -> NDArray[np.uint8]:
        """The classes, and marks: 1 where a label awaits review, plus 2 where objects part."""
        classes, is_accepted, objects, _ = self.read(window, step)
        marks = (is_accepted & (not self.is_reviewed)).astype(np.uint8)
        if self.object_numbers:
            for here, there in permutations((np.s_[1:], np.s_[:-1])):
                for own, other in (here, there), ((..., here), (..., there)):
                    is_parting = (objects[own] > objects[other]) & (classes[own] == classes[other])
                    marks[own] |= np.uint8(2) * is_parting
        return np.stack([classes, marks])

    def with_arrays(self, window: Window, arrays: LabelArrays) -> "PlaneLabels":
        classes, objects = arrays.classes, arrays.objects * (arrays.classes > 0)
        accepted = classes * arrays.is_accepted, objects * arrays.is_accepted_object
        if not self.is_reviewed:
            classes, objects = classes - accepted[0], objects - accepted[1]
        values: list[NDArray[Any]] = [classes, objects, *accepted]
        pairs = zip(self.layers, values, strict=True)
        return replace(self, layers=LabelLayers(*(old.with_values(window, v) for old, v in pairs)))

    def with_shape(
        self, shape: Shape, number: int, object_number: int = 0, is_accepted_object: bool = False
    ) -> "PlaneLabels":
        """With a shape drawn in a class, and perhaps as part of an object; class 0 erases."""
        labels, box = self, shape.box.intersection(Window.whole(self.shape))
        for _, part in block_parts(box) if box else ():
            if (covered := shape.coverage(part)).any():
                arrays = labels.read(part)
                arrays.paint(covered, number)
                if object_number:
                    arrays.objects[covered] = object_number
                    arrays.is_accepted_object[covered] = is_accepted_object
                labels = labels.with_arrays(part, arrays)
        return labels

    def with_review(self, is_reviewed: bool) -> "PlaneLabels":
        labels = replace(self, is_reviewed=is_reviewed)
        for window in self._windows({at for layer in self.layers[2:] for at in layer.blocks}):
            labels = labels.with_arrays(window, self.read(window))
        return labels

    def without(self, number: int) -> "PlaneLabels":
        labels, blocks = self, (item for layer in self.layers[::2] for item in layer.blocks.items())
        for window in self._windows({at for at, block in blocks if number in block.counts}):
            arrays = self.read(window)
            arrays.paint(arrays.classes == number, 0)
            labels = labels.with_arrays(window, arrays)
        return labels

    def without_accepted(self) -> "PlaneLabels":
        layers = self.with_review(False).layers[:2] + self.blank(self.shape).layers[2:]
        return PlaneLabels(LabelLayers(*layers))

    def differences(self, other: "PlaneLabels") -> dict[Corner, Coverage]:
        """By block, the pixels whose class or object is not that of the other labels."""
        found = {}
        for own, theirs in zip(self.layers, other.layers, strict=True):
            for at in own.blocks.keys() | theirs.blocks.keys():
                if at not in found and own.blocks.get(at) != theirs.blocks.get(at):
                    one, two = self.read(block_window(at)), other.read(block_window(at))
                    found[at] = (one.classes != two.classes) | (one.objects != two.objects)
        return found

    def _windows(self, corners: Iterable[Corner]) -> list[Window]:
        return [block_window(corner).with_margin(0, self.shape) for corner in corners]


@dataclass(frozen=True)
class Painting:
    """The classes, and the labels of every plane that has some."""

    legend: Legend
    labels: Mapping[PlaneId, PlaneLabels] = field(default_factory=dict)
    countable: frozenset[int] = frozenset()  # the classes that are made of objects

    @cached_property
    def planes(self) -> Mapping[PlaneId, LabelPlane]:
        """The class numbers that training reads."""
        used = ((place, labels.layers.classes) for place, labels in self.labels.items())
        return {place: classes for place, classes in used if classes.blocks}

    @cached_property
    def counts(self) -> Counter[int]:
        """The pixels that training reads, by class."""
        return total(classes.counts for classes in self.planes.values())

    @cached_property
    def digest(self) -> str:
        """Equal for paintings that train the same model, apart from names and colours."""
        digest = blake2b(bytes(sorted(self.countable)), digest_size=16)
        for place in sorted(self.planes):
            classes, objects, *_ = self.labels[place].layers
            digest.update(str(tuple(place)).encode() + classes.digest + objects.digest)
        return digest.hexdigest()

    def at(self, place: PlaneId, shape: tuple[int, int]) -> PlaneLabels:
        """The labels of a plane of this shape, which may be blank."""
        labels = self.labels.get(place) or PlaneLabels.blank(shape)
        if labels.shape != shape:
            raise ImgfeatError(
                "This image's labels were made for an image of another size. Put that one back, "
                "or rename this one."
            )
        return labels

    def with_labels(self, changed: Mapping[PlaneId, PlaneLabels]) -> "Painting":
        merged = {**self.labels, **changed}
        return replace(self, labels={at: each for at, each in merged.items() if not each.is_blank})

    def with_shape(
        self, place: PlaneId, size: tuple[int, int], shape: Shape, number: int
    ) -> "Painting":
        if number:
            self.class_of(number)
        return self.with_labels({place: self.at(place, size).with_shape(shape, number)})

    def with_new_class(
        self, removed: Iterable[int] = (), like: LabelClass | None = None
    ) -> "Painting":
        """With one more class, whose number, name and colour are those of ``like`` where free.

        The numbers of ``removed`` classes are not free, as a mask or a model may still hold them.
        """
        taken = {*self.legend.numbers, *removed}
        number = next(n for n in count(like.number if like else 1) if n not in taken)
        if number > MOST_CLASSES:
            raise ImgfeatError(f"There can be at most {MOST_CLASSES} classes, with removed ones.")
        names = set(map(name_key, self.legend.names))
        name = next(f"Class {n}" for n in count(number) if f"class {n}" not in names)
        colours = {entry.colour for entry in self.legend.classes}
        colour = next(default_colour(n) for n in count(number) if default_colour(n) not in colours)
        if like:
            name = name if name_key(like.name) in names else like.name
            colour = colour if like.colour in colours else like.colour
        return self._with_class(LabelClass(number, name, colour))

    def with_changed_class(
        self, number: int, name: str | None, colour: Colour | None
    ) -> "Painting":
        old = self.class_of(number)
        name = old.name if name is None else " ".join(name.split())
        if not name:
            raise ImgfeatError("A class needs a name. Type one.")
        if colour == (0, 0, 0):
            raise ImgfeatError("Black marks unlabelled pixels. Pick another colour.")
        for other in self.legend.classes:
            if other != old and name_key(other.name) == name_key(name):
                raise ImgfeatError(f"There is a class {other.name!r} already. Pick another name.")
            if other != old and other.colour == colour:
                raise ImgfeatError(f"{other.name!r} has that colour already. Pick another.")
        return self._with_class(LabelClass(number, name, colour or old.colour))

    def with_counting(self, number: int, is_countable: bool) -> "Painting":
        others = self.countable - {self.class_of(number).number}
        return replace(self, countable=others | {number} if is_countable else others)

    def without_class(self, number: int) -> "Painting":
        """Without a class and its labels; the other classes keep their numbers."""
        gone = self.class_of(number)
        if len(self.legend.classes) == 1:
            raise ImgfeatError("The last class cannot be removed. Rename it, or add another first.")
        erased = self.with_labels({at: each.without(number) for at, each in self.labels.items()})
        legend = Legend(tuple(entry for entry in self.legend.classes if entry != gone))
        return replace(erased, legend=legend, countable=self.countable - {number})

    def class_of(self, number: int) -> LabelClass:
        if number not in self.legend.numbers:
            raise ImgfeatError(f"Class {number} has been removed. Pick another class.")
        return self.legend.classes[self.legend.numbers.index(number)]

    def free_object_number(self, image: str) -> int:
        """Above every object's in the file, so that a number means one object in a volume too."""
        own = (each for place, each in self.labels.items() if place.image == image)
        return 1 + max((max(each.object_numbers, default=0) for each in own), default=0)

    def number_named(self, name: str) -> int | None:
        return next(
            (c.number for c in self.legend.classes if name_key(c.name) == name_key(name)), None
        )

    def _with_class(self, entry: LabelClass) -> "Painting":
        others = [other for other in self.legend.classes if other.number != entry.number]
        return replace(self, legend=Legend(tuple(sorted([*others, entry]))))


@lru_cache(4096)  # a stroke then costs only the blocks that it has changed
def _classes_under(classes: LabelBlock, objects: LabelBlock) -> list[int]:
    return list(np.unique(classes.labels[objects.labels > 0]).tolist())
