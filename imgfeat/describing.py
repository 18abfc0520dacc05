"""From an image's pixels to features, for training and prediction alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from imgfeat.engine.packed_network import PackedNetwork, pack
from imgfeat.engine.tile import Tile, read_tile
from imgfeat.errors import ImgfeatError
from imgfeat.filters.bank import Bank, bank_named
from imgfeat.images.normalisation import (
    ImageNormalisation,
    PixelSample,
    Scaling,
    learn_scaling,
    sample_pixels,
)
from imgfeat.images.raster import Raster
from imgfeat.layers import Layers
from imgfeat.windows import Window, tiles

TILE_SIDE = 1024


@dataclass(frozen=True)
class Describer:
    """A filter bank, and the scaling of the images that it reads."""

    bank: Bank
    scaling: Scaling
    device: str = "cpu"  # for pretrained features; it is not stored

    @classmethod
    def fitted(cls, rasters: Sequence[Raster], bank: str = "default") -> Self:
        return cls.from_samples([sample_pixels(raster) for raster in rasters], bank)

    @classmethod
    def from_samples(
        cls,
        pixel_samples: Sequence[PixelSample],
        bank: str = "default",
        held_out: Sequence[PixelSample] = (),
    ) -> Self:
        """As `fitted`; images that are ``held_out`` must fit, but add nothing to the statistics."""
        scaling = learn_scaling(pixel_samples, held_out)
        try:
            return cls(bank_named(bank, scaling.channels), scaling)
        except (LookupError, ValueError) as error:
            raise ImgfeatError(f"--bank {bank}: {error}.") from error

    @property
    def names(self) -> tuple[str, ...]:
        return self.bank.names

    @property
    def reach(self) -> int:
        """How many pixels away a pixel can still change a feature."""
        return self.bank.reach

    def to_json(self) -> str:
        from imgfeat.model.file import describer_to_json

        return describer_to_json(self)

    @staticmethod
    def from_json(text: str) -> "Describer":
        from imgfeat.model.file import describer_from_json

        return describer_from_json(text)

    def normalisation_for(self, raster: Raster) -> ImageNormalisation:
        """Check that an image fits, and settle its scaling once for all its tiles."""
        return self.scaling.normalisation_for(raster)

    def tile(
        self,
        raster: Raster,
        window: Window,
        normalisation: ImageNormalisation | None = None,
        *,
        spread: int = 0,
    ) -> Tile:
        """``spread`` is how far, in pixels, the caller will mix what it makes of the features."""
        normalisation = normalisation or self.normalisation_for(raster)
        return read_tile(
            self.bank,
            self.scaling,
            raster,
            window,
            normalisation,
            spread=spread,
            device=self.device,
        )

    def at(
        self,
        raster: Raster,
        rows: NDArray[np.integer],
        cols: NDArray[np.integer],
        normalisation: ImageNormalisation | None = None,
    ) -> NDArray[np.float32]:
        """Features of shape (point, feature); NaN where there is no data."""
        normalisation = normalisation or self.normalisation_for(raster)
        rows, cols = np.asarray(rows, np.int64), np.asarray(cols, np.int64)
        if ((rows < 0) | (rows >= raster.shape[0]) | (cols < 0) | (cols >= raster.shape[1])).any():
            raise ImgfeatError(f"A point lies outside {raster.name}, of shape {raster.shape}.")
        features = np.empty((len(rows), len(self.names)), np.float32)
        for group, window in nearby_groups(rows, cols):
            tile = self.tile(raster, window, normalisation)
            features[group] = tile.features_at(rows[group], cols[group])
        return features

    def run(
        self,
        raster: Raster,
        window: Window,
        normalisation: ImageNormalisation | None = None,
        *,
        layers: Layers = (),
        stride: int = 1,
    ) -> NDArray[np.float32]:
        """The features, or ``layers`` of them, at every ``stride``-th pixel from a window's corner.

        The shape is (output, row, col), with NaN where there is no data. It is quickest when the
        stride and the corner are multiples of ``2 ** bank.finest_grid``.
        """
        normalisation = normalisation or self.normalisation_for(raster)
        network = packed_network(self.bank, tuple(layers))
        places = stride | window.top | window.left | 1 << self.bank.finest_grid
        grid = (places & -places).bit_length() - 1
        shape = tuple(-(-length // stride) for length in window.shape)
        result = np.empty((network.outputs, *shape), np.float32)
        for part in tiles(shape, max(TILE_SIDE // stride, 1)):
            top, left = window.top + part.top * stride, window.left + part.left * stride
            rows, cols = ((length - 1) * stride + 1 for length in part.shape)
            wanted = Window(top, left, top + rows, left + cols)
            tile = self.tile(raster, wanted, normalisation)
            region, inside = tile.covering(wanted, grid), wanted.relative_to(tile.window)
            outputs = tile.run(network, grid, region).planes
            step, target = stride >> grid, result[:, *part.slices]
            target[...] = outputs[:, ::step, (inside.left >> grid) - region.left :: step]
            if tile.valid is not None:
                target[:, ~tile.valid[inside.slices][::stride, ::stride]] = np.nan
        return result


@lru_cache(maxsize=16)
def packed_network(bank: Bank, layers: Layers) -> PackedNetwork:
    return pack(bank, layers)


def nearby_groups(
    rows: NDArray[np.integer], cols: NDArray[np.integer]
) -> list[tuple[NDArray[np.intp], Window]]:
    """The points of each tile that holds any, with the box around them."""
    cells = (rows.astype(np.int64) // TILE_SIDE << 32) + cols // TILE_SIDE
    order = np.argsort(cells, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(cells[order])) + 1) if len(order) else []
    boxes = [
        (rows[at].min(), cols[at].min(), rows[at].max() + 1, cols[at].max() + 1) for at in groups
    ]
    return [(group, Window(*map(int, box))) for group, box in zip(groups, boxes, strict=True)]
