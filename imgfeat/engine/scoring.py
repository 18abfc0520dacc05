"""What turns a tile's features into class scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from imgfeat.engine.packed_network import PackedNetwork, pack
from imgfeat.engine.smoothing import Smoothing
from imgfeat.engine.tile import Tile
from imgfeat.filters.bank import Bank
from imgfeat.filters.colour import RGB, plane_names
from imgfeat.filters.simd.buffers import PlaneStack
from imgfeat.layers import Layers
from imgfeat.windows import Window


class ClassScores(NamedTuple):
    """Probabilities by class, in the thread's buffers, at every ``2**grid``-th pixel."""

    stack: PlaneStack
    grid: int
    region: Window  # in samples, from the tile's corner
    interior: NDArray[np.float32] | None = None  # of outlined objects, in the window itself


class Scorer(Protocol):
    @property
    def spread(self) -> int:
        """The margin in pixels that a window needs, beyond the reach of the bank."""

    def scores(self, tile: Tile, window: Window) -> ClassScores:
        """For a window of the image, from a tile that was read with a margin of `spread`."""


@dataclass(frozen=True, eq=False)
class PixelScorer:
    """Layers applied to each pixel's own features, and then smoothed."""

    bank: Bank
    layers: Layers
    smoothing: Smoothing

    @property
    def spread(self) -> int:
        return (self.smoothing.reach + bool(self.bank.finest_grid)) << self.bank.finest_grid

    def scores(self, tile: Tile, window: Window) -> ClassScores:
        grid = self.bank.finest_grid
        region = tile.covering(tile.with_margin(window, self.spread), grid)
        raw = tile.run(self._network, grid, region)
        return ClassScores(
            self.smooth(self.smoothing, raw, tile, grid, region, "smoothed"), grid, region
        )

    def smooth(
        self,
        smoothing: Smoothing,
        scores: PlaneStack,
        tile: Tile,
        grid: int,
        region: Window,
        purpose: str,
    ) -> PlaneStack:
        channels = self.bank.channels
        guide_planes = 3 if channels == RGB else len(plane_names(channels))
        return smoothing(scores, tile.planes_at(grid, region), guide_planes, purpose)

    @cached_property
    def _network(self) -> PackedNetwork:
        return pack(self.bank, self.layers, softmax=True)
