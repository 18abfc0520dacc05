"""Labels being painted, as values: an edit gives a new painting that shares all it left alone."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, product
from typing import Self

import imagecodecs
import numpy as np

from imgfeat.annotations.classes_file import name_key
from imgfeat.annotations.shapes import Shape
from imgfeat.errors import ImgfeatError
from imgfeat.labelling.collection import PlaneId
from imgfeat.legend import Colour, LabelClass, Labels, Legend, default_colour
from imgfeat.limits import MOST_CLASSES
from imgfeat.windows import Window, tiles

BLOCK_SIDE = 256
_READ_SIDE = 8 * BLOCK_SIDE

Corner = tuple[int, int]  # a block's top and left
PaintedPlanes = Mapping[PlaneId, "LabelPlane"]


def block_window(corner: Corner) -> Window:
    return Window(0, 0, BLOCK_SIDE, BLOCK_SIDE).shifted(*corner)


@dataclass(frozen=True)
class LabelBlock:
    """A square of labels, compressed as a tile of a TIFF is."""

    packed: bytes
    counts: Counter[int] = field(compare=False)  # labelled pixels by class

    @classmethod
    def of(cls, labels: Labels) -> Self:
        square = np.zeros((BLOCK_SIDE, BLOCK_SIDE), np.uint8)
        square[: labels.shape[0], : labels.shape[1]] = labels
        counts = Counter(dict(enumerate(np.bincount(square[square > 0]).tolist())))
        return cls(bytes(imagecodecs.deflate_encode(square.tobytes(), level=1)), +counts)

    @property
    def labels(self) -> Labels:
        flat = np.frombuffer(imagecodecs.deflate_decode(self.packed, out=BLOCK_SIDE**2), np.uint8)
        return flat.reshape(BLOCK_SIDE, BLOCK_SIDE)


BLANK = LabelBlock.of(np.zeros((1, 1), np.uint8))


@dataclass(frozen=True)
class LabelPlane:
    """The labels of one plane. Only blocks that hold labels take memory."""

    shape: tuple[int, int]
    blocks: Mapping[Corner, LabelBlock] = field(default_factory=dict)

    @classmethod
    def of(cls, shape: tuple[int, int], read: Callable[[Window], Labels]) -> Self:
        blocks = {}
        for piece in tiles(shape, _READ_SIDE):
            labels = read(piece)
            for part in tiles(piece.shape, BLOCK_SIDE):
                if (square := labels[part.slices]).any():
                    blocks[piece.top + part.top, piece.left + part.left] = LabelBlock.of(square)
        return cls(shape, blocks)

    @cached_property
    def counts(self) -> Counter[int]:
        return sum((block.counts for block in self.blocks.values()), Counter())

    def read(self, window: Window, step: int = 1) -> Labels:
        """The labels of a window; with a step, one for each square of that side.

        The step divides ``BLOCK_SIDE`` and the window's corner. A square that holds any label
        shows one, so thin strokes stay in sight.
        """
        shrunk, side = Window(*(-(-side // step) for side in window)), BLOCK_SIDE // step
        labels = np.zeros(shrunk.shape, np.uint8)
        for corner, block in self.blocks.items():
            whole = Window(*(edge // step for edge in block_window(corner)))
            if shared := whole.intersection(shrunk):
                pooled = block.labels.reshape(side, step, -1).max(axis=1)
                pooled = np.ascontiguousarray(pooled.T).reshape(side, step, side).max(axis=1).T
                labels[shared.relative_to(shrunk).slices] = pooled[shared.relative_to(whole).slices]
        return labels

    def with_shape(self, shape: Shape, number: int) -> "LabelPlane":
        """With a shape drawn in a class; number 0 erases."""
        box = shape.box.intersection(Window.whole(self.shape))
        if box is None:
            return self
        changed = {}
        starts = (range(s.start - s.start % BLOCK_SIDE, s.stop, BLOCK_SIDE) for s in box.slices)
        for top, left in product(*starts):
            whole = block_window((top, left))
            if (part := whole.intersection(box)) and (covered := shape.coverage(part)).any():
                labels = self.blocks.get((top, left), BLANK).labels.copy()
                labels[part.relative_to(whole).slices][covered] = number
                changed[top, left] = LabelBlock.of(labels)
        return self._with(changed)

    def without(self, number: int) -> "LabelPlane":
        held = ((at, block.labels) for at, block in self.blocks.items() if number in block.counts)
        return self._with({at: LabelBlock.of(labels * (labels != number)) for at, labels in held})

    def _with(self, changed: Mapping[Corner, LabelBlock]) -> "LabelPlane":
        blocks = {at: block for at, block in {**self.blocks, **changed}.items() if block.counts}
        return self if blocks == self.blocks else LabelPlane(self.shape, blocks)


@dataclass(frozen=True)
class Painting:
    """The classes, and the labels of every plane that has labels."""

    legend: Legend
    planes: PaintedPlanes = field(default_factory=dict)

    @cached_property
    def counts(self) -> Counter[int]:
        return sum((labels.counts for labels in self.planes.values()), Counter())

    def with_shape(
        self, place: PlaneId, size: tuple[int, int], shape: Shape, number: int
    ) -> "Painting":
        if number:
            self._class(number)
        labels = self.planes.get(place, LabelPlane(size))
        return self._with({place: labels.with_shape(shape, number)})

    def with_new_class(self) -> "Painting":
        """With one more class, whose number, name and colour are free."""
        number = next(n for n in count(1) if n not in self.legend.numbers)
        if number > MOST_CLASSES:
            raise ImgfeatError(f"There can be at most {MOST_CLASSES} classes. Remove one first.")
        names = set(map(name_key, self.legend.names))
        colours = {entry.colour for entry in self.legend.classes}
        name = next(f"Class {n}" for n in count(number) if f"class {n}" not in names)
        colour = next(default_colour(n) for n in count(number) if default_colour(n) not in colours)
        return self._with_class(LabelClass(number, name, colour))

    def with_changed_class(
        self, number: int, name: str | None, colour: Colour | None
    ) -> "Painting":
        old = self._class(number)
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

    def without_class(self, number: int) -> "Painting":
        """Without a class and its labels; the other classes keep their numbers."""
        gone = self._class(number)
        if len(self.legend.classes) == 1:
            raise ImgfeatError("The last class cannot be removed. Rename it, or add another first.")
        erased = self._with({at: labels.without(number) for at, labels in self.planes.items()})
        return replace(erased, legend=Legend(tuple(c for c in self.legend.classes if c != gone)))

    def _class(self, number: int) -> LabelClass:
        if number not in self.legend.numbers:
            raise ImgfeatError(f"Class {number} has been removed. Pick another class.")
        return self.legend.classes[self.legend.numbers.index(number)]

    def _with_class(self, entry: LabelClass) -> "Painting":
        others = [other for other in self.legend.classes if other.number != entry.number]
        return replace(self, legend=Legend(tuple(sorted([*others, entry]))))

    def _with(self, changed: PaintedPlanes) -> "Painting":
        planes = {at: labels for at, labels in {**self.planes, **changed}.items() if labels.blocks}
        return replace(self, planes=planes)
