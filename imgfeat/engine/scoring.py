"""What turns a tile's features into class scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

from imgfeat.engine.packed_network import PackedNetwork, pack
from imgfeat.engine.smoothing import Smoothing
from imgfeat.engine.tile import Tile
from imgfeat.filters.bank import Bank
from imgfeat.filters.colour import RGB
from imgfeat.filters.simd.buffers import PlaneStack
from imgfeat.layers import Layers
from imgfeat.windows import Window


class ClassScores(NamedTuple):
    """Probabilities by class, in the thread's buffers, at every ``2**grid``-th pixel."""

    stack: PlaneStack
    grid: int
    region: Window  # in samples, from the tile's corner


class Scorer(Protocol):
    @property
    def spread(self) -> int:
        """How many pixels away the features can still change a pixel's scores."""

    def scores(self, tile: Tile, window: Window) -> ClassScores:
        """For a window of the image, given with a margin of `spread` where the image has one."""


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
        region = tile.covering(window, grid)
        guide_planes = 3 if self.bank.channels == RGB else tile.pyramid.plane_count
        raw = tile.run(self._network, grid, region)
        return ClassScores(
            self.smoothing(raw, tile.guide(grid, region), guide_planes), grid, region
        )

    @cached_property
    def _network(self) -> PackedNetwork:
        return pack(self.bank, self.layers, softmax=True)
