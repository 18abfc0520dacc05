"""How unlike the training images a part of an image is."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from imgfeat.engine.tile import Tile
from imgfeat.layers import Table
from imgfeat.windows import Window

# One probe stands for each cell of this many rows and columns, which keeps the cost near 1%.
_CELL = (128, 32)
_ON_EVERY_GRID = 16


@dataclass(frozen=True, eq=False)
class FeatureStatistics:
    """The mean and deviation of each feature over the training images."""

    means: Table
    deviations: Table

    @classmethod
    def of(cls, features: Table) -> Self:
        return cls(features.mean(axis=0), np.maximum(features.std(axis=0), 1e-3))

    def novelty(self, tile: Tile, window: Window, shape: tuple[int, int]) -> float:
        """The features' mean squared z-score, summed over the cells probed in a window."""
        rows, cols, areas = _probes(window, shape)
        scores = (tile.features_at(rows, cols) - self.means) / self.deviations
        sums = np.einsum("pf,pf->p", scores, scores) * areas
        return float(sums.sum(where=sums == sums)) / len(self.means)


@lru_cache(maxsize=256)
def _probes(window: Window, shape: tuple[int, int]) -> tuple[NDArray[np.int64], ...]:
    places, sizes = [], []
    for wanted, length, side in zip(window.slices, shape, _CELL, strict=True):
        starts = np.arange(wanted.start // side * side, wanted.stop, side)
        size = np.minimum(side, length - starts)
        middles = starts + size // 2 // _ON_EVERY_GRID * _ON_EVERY_GRID
        inside = (wanted.start <= middles) & (middles < wanted.stop)
        places.append(middles[inside])
        sizes.append(size[inside])
    rows, cols = np.meshgrid(*places, indexing="ij")
    return rows.ravel(), cols.ravel(), np.outer(*sizes).ravel()
