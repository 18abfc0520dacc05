"""A plane's place in its volume, and the intensity of the slabs above and below it."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.filters.depth import Slabs, add_scaled, mirror
from imgfeat.images.normalisation import ImageNormalisation
from imgfeat.images.planes import PlaneRaster
from imgfeat.images.raster import DerivedRaster, HeldRaster, Patch, Raster
from imgfeat.images.readers.block_cache import cache_for
from imgfeat.images.resampling import Resampled, resize
from imgfeat.windows import Window

_MOST_CACHED_BYTES = 2**29
_SPARE_PLANES = 8  # threads work on several planes at once


@dataclass(frozen=True)
class VolumePlane:
    """One plane along a Z axis, as its file holds it."""

    raster: PlaneRaster
    planes: range  # the numbers of the volume's planes, in order of depth

    @classmethod
    def of(cls, raster: Raster) -> Self | None:
        """None for a single image, a frame of a time-lapse, or a page of an unnamed stack."""
        while isinstance(raster, HeldRaster | Resampled):
            raster = raster.source
        if not isinstance(raster, PlaneRaster) or raster.stored.geometry.stack.get("Z", 1) == 1:
            return None
        return cls(raster, raster.stored.geometry.volume_of(raster.plane))

    @classmethod
    def require(cls, raster: Raster) -> Self:
        if (plane := cls.of(raster)) is None:
            raise ImgfeatError(
                f"{raster.name} is not part of a volume, but this model looks at the planes above "
                "and below. Give a stack with a Z axis (--stack for a folder of slices, --axes ZYX "
                "for unnamed pages), or train a model for single images with --planes."
            )
        return plane

    @property
    def index(self) -> int:
        return self.planes.index(self.raster.plane)

    @property
    def volume(self) -> tuple[Any, ...]:
        """Equal for the planes of one volume, in any process."""
        return self.raster.unsettled.token, self.raster.choice, self.planes.start

    def at(self, index: int) -> PlaneRaster:
        return self.raster.at(self.planes[index])

    def step_in(self, shape: tuple[int, int], otherwise: float | None = None) -> float | None:
        """The distance between planes, in the pixels of a plane that is resampled to ``shape``."""
        step = self.raster.stored.geometry.plane_step_px or otherwise
        return step and step * math.sqrt(math.prod(shape) / math.prod(self.raster.shape))


class WithSlabs(DerivedRaster):
    """A plane whose slabs are given, as a distorted copy's are."""

    def __init__(self, source: Raster, slabs: NDArray[np.float32]) -> None:
        super().__init__(source)
        self._source, self.slabs = source, slabs

    def read(self, window: Window) -> Patch:
        return self._source.read(window)


def plane_step_of(raster: Raster, slabs: Slabs) -> float:
    """In the unit of the slabs' edges. Voxels of unknown size are as those of the training."""
    plane = VolumePlane.require(raster)
    return (slabs.plane_step and plane.step_in(raster.shape, slabs.plane_step)) or 1.0


def read_slabs(
    slabs: Slabs, raster: Raster, window: Window, normalisation: ImageNormalisation
) -> NDArray[np.float32]:
    """The scaled intensity as (row, col, slab), in the order of `Slabs.names`.

    The volume is mirrored at its ends. Where a neighbour has no data, the plane's own pixel stands
    in; where the plane has none, the result means nothing.
    """
    if isinstance(raster, WithSlabs):
        return raster.slabs[window.slices]
    weights = slabs.weights(plane_step_of(raster, slabs))
    means = _SlabRaster(VolumePlane.require(raster), weights, normalisation)
    return resize(means, raster.shape).read(window).values


class _SlabRaster(DerivedRaster):
    """At the file's own resolution, so that the means are resampled and not every plane."""

    def __init__(
        self, plane: VolumePlane, weights: list[dict[int, float]], normalisation: ImageNormalisation
    ) -> None:
        super().__init__(own := plane.raster)
        self._plane, self._weights, self._normalisation = plane, weights, normalisation
        self.channel_count, self.dtype = 2 * len(weights), np.dtype(np.float32)
        dtype = np.result_type(own.dtype, np.float32) if own.stored.marks_holes else own.dtype
        plane_bytes = math.prod(own.shape) * own.channel_count * dtype.itemsize
        self._wanted_bytes = plane_bytes * (2 * sum(map(len, weights)) + _SPARE_PLANES)

    def read(self, window: Window) -> Patch:
        means = np.zeros((len(self._weights), 2, *window.shape), np.float32)
        own, inside = self._channels(0, window)
        own = own[:, *inside.slices]
        # Planes are done in order, so the deepest is the one that no other thread is decoding.
        for (above, below), weights in zip(means[::-1], self._weights[::-1], strict=True):
            for distance, weight in reversed(weights.items()):
                self._add(distance, window, own, weight, below)
                self._add(-distance, window, own, weight, above)
            darker = np.minimum(above, below)
            np.maximum(above, below, out=below)
            above[:] = darker
        valid = ~np.isnan(own[0]) if _has_holes(own) else None
        return Patch(np.moveaxis(means.reshape(-1, *window.shape), 0, 2), valid)

    def _add(
        self, distance: int, window: Window, own: NDArray[Any], weight: float, total: NDArray[Any]
    ) -> None:
        values, inside = self._channels(distance, window)
        top, left = inside[:2]
        if _has_holes(part := values[:, *inside.slices]):
            values, top, left = np.where(np.isnan(part), own, part), 0, 0
        # Wide types are centred as they are, as float32 would round away small differences.
        number = np.result_type(values.dtype, np.float32).type
        channels, offsets, gains = self._normalisation
        for channel, offset, gain in zip(channels, offsets, gains, strict=True):
            share = number(weight * gain / len(channels))
            add_scaled(values[channel], top, left, number(offset), share, total)

    def _channels(self, distance: int, window: Window) -> tuple[NDArray[Any], Window]:
        """A neighbour's pixels, and the window within them. Whole planes are kept, if they fit."""
        index = mirror(self._plane.index + distance, len(self._plane.planes))
        if self._wanted_bytes > _MOST_CACHED_BYTES:
            return self._decode(index, window), Window.whole(window.shape)
        decode = partial(self._decode, index, Window.whole(self.shape))
        return cache_for(self._plane.volume, self._wanted_bytes).fetch(index, decode), window

    def _decode(self, index: int, window: Window) -> NDArray[Any]:
        """(channel, row, col), with NaN where there is no data."""
        values, valid = self._plane.at(index).read(window)
        if valid is not None:
            values = np.where(valid[..., None], values, np.float32(np.nan))
        dtype = np.float32 if values.dtype == np.float16 else values.dtype
        return np.ascontiguousarray(np.moveaxis(values, 2, 0), dtype)


def _has_holes(values: NDArray[Any]) -> bool:
    return values.dtype.kind == "f" and bool(np.isnan(values[0].min()))
