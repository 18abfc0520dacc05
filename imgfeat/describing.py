"""From an image's pixels to features, for training and prediction alike."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from imgfeat.engine.packed_network import PackedNetwork, pack
from imgfeat.engine.tile import Tile, read_tile, require_points_inside
from imgfeat.errors import ImgfeatError
from imgfeat.filters.bank import Bank, BankEntry, bank_named
from imgfeat.filters.depth import Slabs
from imgfeat.images.normalisation import (
    ImageNormalisation,
    PixelSample,
    Scaling,
    learn_scaling,
    sample_pixels,
)
from imgfeat.images.raster import Raster
from imgfeat.images.slabs import VolumePlane
from imgfeat.layers import Layers
from imgfeat.windows import Window, tiles

TILE_SIDE = 1024
DAMAGE = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)


@dataclass(frozen=True)
class Describer:
    """A filter bank, and the scaling of the images that it reads."""

    bank: Bank
    scaling: Scaling
    device: str = "cpu"  # for pretrained features; it is not stored

    @classmethod
    def fitted(cls, rasters: Sequence[Raster], bank: str = "default") -> Self:
        """A describer whose scaling gives these images mean 0 and deviation 1.

        Parameters
        ----------
        rasters
            Images with the same channels and bit depth.
        bank
            ``default``, ``thesis`` or ``dino``, then any number of ``+FILTER``.
        """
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

    def to_fields(self) -> dict[str, Any]:
        """Plain values, as models, datasets and indexes store them."""
        fields = {"filters": self.bank.entries, "scaling": asdict(self.scaling)}
        if self.bank.slabs:
            fields["slabs"] = asdict(self.bank.slabs)
        weights = [entry.weights for entry in self.bank.entries if entry.weights]
        return fields | {"weights": weights[0]} if weights else fields

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        scaling = Scaling.from_fields(fields["scaling"])
        if slabs := fields.get("slabs"):
            slabs = Slabs(**slabs | {"edges": tuple(slabs["edges"])})
        entries = tuple(BankEntry(*entry) for entry in fields["filters"])
        bank = Bank(scaling.channels, entries, slabs or None)
        if any(entry.weights not in (None, fields.get("weights")) for entry in bank.entries):
            raise ValueError("unknown weights")
        return cls(bank, scaling)

    def to_json(self) -> str:
        return json.dumps(self.to_fields())

    @classmethod
    def from_json(cls, text: str) -> Self:
        try:
            return cls.from_fields(json.loads(text))
        except DAMAGE as error:
            raise ImgfeatError(f"The stored filter bank cannot be used: {error}.") from error

    def normalisation_for(self, raster: Raster) -> ImageNormalisation:
        """Check that an image fits, and settle its scaling once for all its tiles."""
        if self.bank.slabs:
            VolumePlane.require(raster)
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
        """The features of some pixels.

        Parameters
        ----------
        raster
            The image.
        rows, cols
            The pixels' places, each of shape (point,).
        normalisation
            From `normalisation_for`, to save settling it again.

        Returns
        -------
        float32 of shape (point, feature), in the order of `names`; NaN where there is no data.
        """
        normalisation = normalisation or self.normalisation_for(raster)
        rows, cols = np.asarray(rows, np.int64), np.asarray(cols, np.int64)
        require_points_inside(rows, cols, raster.shape, raster.name)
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

        Parameters
        ----------
        raster, normalisation
            As for `at`.
        window
            In pixels, within the image.
        layers
            A fitted extractor's, applied to each pixel's features.
        stride
            In pixels. It is quickest when it and the corner are multiples of the finest grid.

        Returns
        -------
        float32 of shape (output, row, col); NaN where there is no data.
        """
        window.require_inside(raster.shape, raster.name)
        if stride < 1:
            raise ImgfeatError(f"The stride must be 1 or more, not {stride}.")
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
    """The layers as the kernels read them, packed once for all tiles."""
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
