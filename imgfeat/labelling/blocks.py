"""Planes of class or object numbers, as values that share the blocks an edit left alone."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b
from itertools import product
from typing import Any, Self

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from imgfeat.windows import Window, tiles

BLOCK_SIDE = 256
_READ_SIDE = 8 * BLOCK_SIDE

Corner = tuple[int, int]  # a block's top and left
NumberType = type[np.uint8] | type[np.uint32]  # of classes; of objects


def block_window(corner: Corner) -> Window:
    """The pixels of the block at a corner, which may reach beyond its plane."""
    return Window(0, 0, BLOCK_SIDE, BLOCK_SIDE).shift(*corner)


def block_parts(window: Window) -> Iterator[tuple[Corner, Window]]:
    """The corner of each block that a window touches, and the part of the window in it."""
    starts = (range(s.start - s.start % BLOCK_SIDE, s.stop, BLOCK_SIDE) for s in window.slices)
    for top, left in product(*starts):
        if part := block_window((top, left)).intersection(window):
            yield (top, left), part


def total(counts: Iterable[Counter[int]]) -> Counter[int]:
    """The sum of some counts by number."""
    summed = Counter[int]()
    for part in counts:
        summed.update(part)
    return summed


@dataclass(frozen=True)
class LabelBlock:
    """A square of numbers, compressed as a tile of a TIFF is."""

    packed: bytes
    dtype: np.dtype[Any]
    counts: Counter[int] = field(compare=False)  # pixels by number, without 0

    @classmethod
    def of(cls, values: NDArray[Any], dtype: NumberType) -> Self:
        square = np.zeros((BLOCK_SIDE, BLOCK_SIDE), dtype)
        square[: values.shape[0], : values.shape[1]] = values
        numbers, pixels = np.unique(square[square > 0].astype(np.uint32), return_counts=True)
        packed = bytes(imagecodecs.deflate_encode(square.tobytes(), level=1))
        counts = Counter(dict(zip(numbers.tolist(), pixels.tolist(), strict=True)))
        return cls(packed, square.dtype, counts)

    @property
    def labels(self) -> NDArray[Any]:
        flat = imagecodecs.deflate_decode(self.packed, out=BLOCK_SIDE**2 * self.dtype.itemsize)
        return np.frombuffer(flat, self.dtype).reshape(BLOCK_SIDE, BLOCK_SIDE)


@dataclass(frozen=True)
class LabelPlane:
    """The numbers of one plane, where 0 is none. Only blocks that hold some take memory."""

    shape: tuple[int, int]
    dtype: NumberType = np.uint8
    blocks: Mapping[Corner, LabelBlock] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        shape: tuple[int, int],
        read: Callable[[Window], NDArray[Any]],
        dtype: NumberType = np.uint8,
    ) -> Self:
        blocks = {}
        for piece in tiles(shape, _READ_SIDE):
            values = read(piece)
            for corner, part in block_parts(piece):
                if (square := values[part.relative_to(piece).slices]).any():
                    blocks[corner] = LabelBlock.of(square, dtype)
        return cls(shape, dtype, blocks)

    @cached_property
    def counts(self) -> Counter[int]:
        return total(block.counts for block in self.blocks.values())

    @cached_property
    def digest(self) -> bytes:
        """Equal for planes of equal numbers, in any run."""
        parts = (b"%d,%d" % corner + self.blocks[corner].packed for corner in sorted(self.blocks))
        return blake2b(b"".join(parts), digest_size=16).digest()

    def read(self, window: Window, step: int = 1) -> NDArray[Any]:
        """The numbers of a window; with a step, one for each square of that side.

        The step divides ``BLOCK_SIDE`` and the window's corner. A square that holds any number
        shows one, so thin strokes stay in sight.
        """
        shrunk, side = Window(*(-(-side // step) for side in window)), BLOCK_SIDE // step
        values = np.zeros(shrunk.shape, self.dtype)
        corners = self.blocks if step > 1 else self.blocks.keys() & dict(block_parts(window))
        for corner in corners:
            whole = Window(*(edge // step for edge in block_window(corner)))
            if shared := whole.intersection(shrunk):
                pooled = self.blocks[corner].labels
                if step > 1:
                    pooled = np.ascontiguousarray(pooled.reshape(side, step, -1).max(axis=1).T)
                    pooled = pooled.reshape(side, step, side).max(axis=1).T
                values[shared.relative_to(shrunk).slices] = pooled[shared.relative_to(whole).slices]
        return values

    def with_values(self, window: Window, values: NDArray[Any]) -> "LabelPlane":
        """With new numbers in a window that lies inside the plane."""
        changed = {}
        for corner, part in block_parts(window):
            new = values[part.relative_to(window).slices]
            if corner in self.blocks or new.any():
                square = self.read(block_window(corner))
                old = square[part.relative_to(block_window(corner)).slices]
                if not np.array_equal(old, new):
                    old[:] = new
                    changed[corner] = LabelBlock.of(square, self.dtype)
        if not changed:
            return self
        merged = {**self.blocks, **changed}
        return replace(self, blocks={at: block for at, block in merged.items() if block.counts})
