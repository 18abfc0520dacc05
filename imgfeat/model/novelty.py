"""How unlike the training images an image is: in its features, and in its look as a whole.

Features far from their means show strange textures. They miss an image that is too dim, inverted or
in the wrong colour order, as each of its pixels is ordinary enough; the look shows those.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from imgfeat.engine.tile import Tile
from imgfeat.images.normalisation import Scaling
from imgfeat.layers import Table
from imgfeat.windows import Window

# One probe stands for each cell of this many rows and columns, which keeps the cost near 1%.
_CELL = (128, 32)
_ON_EVERY_GRID = 16
_OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0.5, 0.5, -1]])
_OPPONENT_PLANES = "intensity", "red_green", "yellow_blue"
_MOST_PLANES = 8
_FLAT = 0.05  # in deviations; less contrast than this is all the same
# Differences in mean, log contrast and skewness that are ordinary even between two like images.
_ORDINARY = np.array([[0.3], [0.2], [0.2]])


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


def look_of(scaled: Table, scaling: Scaling) -> Table:
    """Each plane's mean, log contrast and skewness, (3, plane), from (channel, pixel) values."""
    planes = _OPPONENTS @ scaled if scaling.is_rgb else scaled[:: -(-len(scaled) // _MOST_PLANES)]
    planes = planes.clip(-scaling.farthest, scaling.farthest)
    means = planes.sum(axis=1) / planes.shape[1]
    planes -= means[:, None]
    squares = planes * planes
    variances = squares.sum(axis=1) / planes.shape[1] + _FLAT**2
    skewness = (squares * planes).sum(axis=1) / planes.shape[1] / variances**1.5
    return np.array([means, np.log(variances) / 2, np.arcsinh(skewness)])


@dataclass(frozen=True, eq=False)
class Looks:
    """`look_of` each training image; NaN is not known."""

    table: Table  # (image, 3, plane)
    tolerance: float = 1.0

    @classmethod
    def from_scaling(
        cls, scaling: Scaling, names: Sequence[str], typical: FeatureStatistics
    ) -> Self:
        """For a model that stores none: the mean look, as far as its statistics tell."""
        table = np.full_like(look_of(np.zeros((len(scaling.channels), 1)), scaling), np.nan)
        table[0] = 0
        if scaling.is_rgb or len(scaling.channels) == 1:
            table[1, 0] = np.log(scaling.typical_contrast**2 + _FLAT**2) / 2
        for at, plane in enumerate(_OPPONENT_PLANES if scaling.is_rgb else ()):
            if (name := f"{plane}.mean@1") in names:
                table[0, at] = typical.means[names.index(name)]
        return cls(table[None], tolerance=1.5)

    def novelty(self, look: Table) -> float:
        """0 for a training image; 1 where the nearest differs by as much as is ordinary."""
        gaps = np.fmax(((look - self.table) * self._weights) ** 2, 0)
        return float(gaps.sum(axis=1).max(axis=1).min()) / 2

    @cached_property
    def _weights(self) -> Table:
        return np.asarray((_ORDINARY**2 + self.table.var(axis=0) / 4) ** -0.5 / self.tolerance)
