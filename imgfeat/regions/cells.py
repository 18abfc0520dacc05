"""Labelled pixels as short lists, so that splitting costs by the labels and not by the image."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.legend import Labels
from imgfeat.regions.duplicates import Turn
from imgfeat.windows import Window

CellNumbers = NDArray[np.int64]
RoleArray = NDArray[np.uint8]

_STRIP_PIXELS = 2**20
_LABEL_BITS, _COL_BITS = 8, 28


class LabelledPixels(NamedTuple):
    """The labelled pixels of a window, row by row."""

    window: Window
    offset: NDArray[np.int32]  # into the flattened window
    label: NDArray[np.uint8]

    def coordinates(self, chosen: Any = slice(None)) -> tuple[CellNumbers, CellNumbers]:
        rows, cols = np.divmod(self.offset[chosen].astype(np.int64), self.window.shape[1])
        return rows + self.window.top, cols + self.window.left


def pixels_of(labels: Labels, window: Window) -> Iterator[LabelledPixels]:
    """The labelled pixels of a window, in strips that bound the memory of those who use them."""
    height = max(1, _STRIP_PIXELS // window.shape[1])
    for start in range(0, len(labels), height):
        strip = labels[start : start + height]
        flat = strip.ravel()
        offset = np.flatnonzero(flat != 0).astype(np.int32)
        if len(offset):
            top = window.top + start
            yield LabelledPixels(
                window._replace(top=top, bottom=top + len(strip)), offset, flat[offset]
            )


@dataclass(frozen=True, eq=False)
class Cells:
    """The squares of a grid in which each class occurs. They are single pixels if those are few."""

    side: int
    keys: CellNumbers  # row, column and label packed together; sorted
    pixels: CellNumbers  # how many in each

    @classmethod
    def of(cls, strips: Iterable[LabelledPixels], most: int, turn: Turn) -> "Cells":
        """The finest grid, by doubling, that has at most ``most`` cells of the turned image."""
        cells = cls(1, np.zeros(0, np.int64), np.zeros(0, np.int64))
        for strip in strips:
            rows, cols = turn.places(*strip.coordinates())
            keys = _pack(rows // cells.side, cols // cells.side, strip.label)
            cells = cls.merge([cells, cls(cells.side, *np.unique(keys, return_counts=True))])
            while len(cells.keys) > most:
                cells = cls.merge([cells], side=2 * cells.side)
        return cells

    @classmethod
    def merge(cls, parts: list["Cells"], side: int = 1) -> "Cells":
        """All of the parts on one grid, which is at least as coarse as ``side``."""
        side = max(side, *(part.side for part in parts))
        every_key = np.concatenate([part._keys_at(side) for part in parts])
        keys, slot = np.unique(every_key, return_inverse=True)
        pixels = np.bincount(slot, np.concatenate([part.pixels for part in parts]))
        return cls(side, keys, pixels.astype(np.int64))

    @property
    def labels(self) -> CellNumbers:
        return self.keys & (1 << _LABEL_BITS) - 1

    @property
    def places(self) -> CellNumbers:
        """Row and column in the grid, shape (cell, 2)."""
        return np.stack(np.divmod(self.keys >> _LABEL_BITS, 1 << _COL_BITS), axis=1)

    def holding(self, strip: LabelledPixels, turn: Turn) -> NDArray[np.intp]:
        """The cell that each pixel lies in."""
        rows, cols = turn.places(*strip.coordinates())
        return self.keys.searchsorted(_pack(rows // self.side, cols // self.side, strip.label))

    def covering(self, finer: "Cells") -> NDArray[np.intp]:
        """The cell that each cell of a part lies in."""
        return self.keys.searchsorted(finer._keys_at(self.side))

    def _keys_at(self, side: int) -> CellNumbers:
        if side == self.side:
            return self.keys
        rows, cols = (self.places // (side // self.side)).T
        return _pack(rows, cols, self.labels)


def _pack(rows: CellNumbers, cols: CellNumbers, labels: NDArray[Any]) -> CellNumbers:
    keys: CellNumbers = (rows << _COL_BITS | cols) << _LABEL_BITS | labels
    return keys
