"""A window of an image, read with its surroundings and made ready for the filters."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from imgfeat.engine import no_data
from imgfeat.engine.dino import DinoSource
from imgfeat.engine.fused_rows import stream
from imgfeat.engine.packed_network import PackedNetwork
from imgfeat.errors import ImgfeatError
from imgfeat.filters.bank import Bank
from imgfeat.filters.colour import plane_names
from imgfeat.filters.pyramid import Pyramid, build_pyramid, samples
from imgfeat.filters.simd.buffers import ADDRESS, COLS, PITCH, ROWS, PlaneStack, address_of
from imgfeat.filters.simd.lanes import LANES
from imgfeat.filters.simd.points import features_at
from imgfeat.filters.sources import BUILT_IN_SOURCES, Edges, FilterError, grid_shape, source_named
from imgfeat.images.normalisation import ImageNormalisation, Scaling
from imgfeat.images.raster import Raster
from imgfeat.images.slabs import read_slabs
from imgfeat.windows import Window

_COMPILED_TYPES = (np.uint8, np.uint16, np.float32)
BUILT_IN_SOURCES["dino"] = DinoSource()


@dataclass(frozen=True)
class Tile:
    """It lives in this thread's buffers, until the thread reads another."""

    bank: Bank
    window: Window  # what was read; its corner lies on the bank's coarsest grid
    valid: NDArray[np.bool_] | None
    pyramid: Pyramid
    stacks: NDArray[np.int64]
    unfused: list[NDArray[np.float32]]  # the memory that the last rows of `stacks` point into

    def features_at(
        self, rows: NDArray[np.integer], cols: NDArray[np.integer]
    ) -> NDArray[np.float32]:
        """Shape (point, feature), for places in the image; NaN where there is no data."""
        rows, cols = rows - self.window.top, cols - self.window.left
        require_points_inside(rows, cols, self.window.shape, "the tile")
        features = features_at(self.bank, self.stacks, rows, cols)
        if self.valid is not None:
            features[~self.valid[rows, cols]] = np.nan
        return features

    def covering(self, window: Window, grid: int) -> Window:
        """The samples of a grid that span a window of the image, counted from the tile's corner."""
        top, left, bottom, right = window.relative_to(self.window)
        coarsest = self.bank.coarsest_grid
        left = left >> coarsest << coarsest
        return Window(top >> grid, left >> grid, samples(bottom, grid), samples(right, grid))

    def run(self, network: PackedNetwork, grid: int, region: Window) -> PlaneStack:
        region.require_inside(grid_shape(self.window, grid), "the tile")
        if network.bank != self.bank or not 0 <= grid <= self.bank.finest_grid:
            raise ImgfeatError("This network was packed for another bank or grid.")
        out = PlaneStack.in_buffer("outputs", network.outputs, *region.shape)
        stream(self.bank, network, self.stacks, grid, region, out.layout)
        return out

    def with_margin(self, window: Window, margin: int) -> Window:
        """A window of the image, grown as far as the image allows."""
        grown = window.with_margin(margin, self.window[2:])
        grown.relative_to(self.window).require_inside(self.window.shape, "the tile")
        return grown

    def planes_at(self, grid: int, region: Window) -> NDArray[np.int64]:
        """The layout of the image's planes over a region of a grid."""
        region.require_inside(grid_shape(self.window, grid), "the tile")
        layout = self.pyramid.stacks[grid].copy()
        layout[ROWS], layout[COLS] = region.shape
        layout[ADDRESS] += region.top * layout[PITCH] + region.left
        return cast(NDArray[np.int64], layout)


def require_points_inside(
    rows: NDArray[Any], cols: NDArray[Any], shape: tuple[int, int], name: str
) -> None:
    """Refuse pixels outside the image called ``name``, before a kernel sees them."""
    if rows.ndim != 1 or rows.shape != cols.shape:
        raise ImgfeatError(f"Give two flat lists of one length, not {rows.shape}, {cols.shape}.")
    if ((rows < 0) | (rows >= shape[0]) | (cols < 0) | (cols >= shape[1])).any():
        raise ImgfeatError(f"A point lies outside {name}, of shape {shape}.")


class TilePixels(NamedTuple):
    """A model's channels around a window, in a type that kernels take, with holes filled."""

    window: Window
    values: NDArray[Any]
    valid: NDArray[np.bool_] | None
    offsets: NDArray[np.float64]  # in place of the normalisation's
    slabs: NDArray[np.float32] | None  # (row, col, slab), scaled


def read_around(
    bank: Bank,
    scaling: Scaling,
    raster: Raster,
    wanted: Window,
    normalisation: ImageNormalisation,
    spread: int = 0,
) -> TilePixels:
    """Read enough to give every feature inside ``wanted`` its value in the whole image."""
    wanted.require_inside(raster.shape, raster.name)
    window = _surroundings(wanted, bank.reach, bank, raster.shape)
    patch = raster.read(window)
    if patch.valid is not None and window != Window.whole(raster.shape):
        window = _surroundings(
            wanted, no_data.REACHES_READ * (bank.reach + spread), bank, raster.shape
        )
        patch = raster.read(window)
    counts = {len(bank.channels), *map(len, normalisation)}
    if (
        patch.values.shape != (*window.shape, raster.channel_count)
        or (patch.valid is not None and patch.valid.shape != window.shape)
        or counts != {len(scaling.channels)}
        or max(normalisation.channels) >= raster.channel_count
    ):
        raise ImgfeatError(f"{raster.name} has other pixels than its shape or normalisation says.")
    values, offsets = scaling.select(raster.name, patch, normalisation), normalisation.offsets
    if values.dtype not in _COMPILED_TYPES:
        # Centred first, as float32 would round away small differences between large values.
        with np.errstate(over="ignore", invalid="ignore"):
            values, offsets = (values - offsets).astype(np.float32), offsets * 0
    slabs = read_slabs(bank.slabs, raster, window, normalisation) if bank.slabs else None
    if patch.valid is not None:
        values = no_data.fill_holes(values, patch.valid, bank.reach + spread, offsets)
        if slabs is not None:
            slabs = no_data.fill_holes(slabs, patch.valid, bank.reach + spread, np.zeros(1))
    return TilePixels(window, values, patch.valid, offsets, slabs)


def read_tile(
    bank: Bank,
    scaling: Scaling,
    raster: Raster,
    wanted: Window,
    normalisation: ImageNormalisation,
    *,
    spread: int,
    device: str,
) -> Tile:
    """Read a window with the margin that the bank needs, and build its pyramid."""
    window, values, valid, offsets, slabs = read_around(
        bank, scaling, raster, wanted, normalisation, spread
    )
    pyramid = build_pyramid(
        values,
        offsets.astype(np.float32),
        normalisation.gains.astype(np.float32),
        farthest=scaling.farthest,
        is_rgb=scaling.is_rgb,
        levels=bank.levels,
        slabs=slabs,
    )
    stacks, unfused = pyramid.stacks, []
    own = replace(pyramid, plane_count=len(plane_names(bank.channels))) if bank.slabs else pyramid
    context = _Context(window, raster.shape, own, device, scaling, raster, normalisation)
    for entry in bank.unfused_entries:
        try:
            planes = source_named(entry.filter).planes(context, entry.level, entry.grid)
        except FilterError as error:
            raise ImgfeatError(str(error)) from error
        _, rows, cols = planes.shape
        unfused.append(np.concatenate([planes.ravel(), np.zeros(LANES)], dtype=np.float32))
        stacks = np.vstack([stacks, (address_of(unfused[-1]), cols, rows * cols, rows, cols)])
    return Tile(bank, window, valid, pyramid, stacks, unfused)


def _surroundings(wanted: Window, reach: int, bank: Bank, shape: tuple[int, int]) -> Window:
    top, left, bottom, right = wanted.with_margin(reach, shape)
    grid = bank.coarsest_grid
    return Window(top >> grid << grid, left >> grid << grid, bottom, right)


@dataclass
class _Context:
    window: Edges
    image_shape: tuple[int, int]
    pyramid: Pyramid
    device: str
    scaling: Scaling
    raster: Raster
    normalisation: ImageNormalisation

    def picture(self, block: Edges) -> NDArray[np.float32]:
        """All but 8-bit pictures are shown three deviations either side of their mean."""
        scaling, patch = self.scaling, self.raster.read(Window(*block))
        values = scaling.select(self.raster.name, patch, self.normalisation)
        if scaling.depth == "8-bit" and (scaling.is_rgb or values.shape[2] == 1):
            shown = values / np.float32(255)
        else:
            scaled = (values - np.array(scaling.means)) / scaling.deviations
            scaled = scaled if scaling.is_rgb else scaled.mean(axis=2, keepdims=True)
            shown = (scaled / 6 + 0.5).clip(0, 1)
        if patch.valid is not None:
            shown[~patch.valid] = 0.5
        return np.broadcast_to(shown, (*values.shape[:2], 3)).astype(np.float32)
