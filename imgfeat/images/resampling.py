"""An image at another resolution, the same whichever windows it is read in."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat import limits
from imgfeat.errors import ImgfeatError
from imgfeat.images.raster import DerivedRaster, Patch, Raster
from imgfeat.windows import Window, tiles

_SOURCE_SIDE = 512  # of the pieces that are read at one time


class _Taps(NamedTuple):
    """What each output pixel along one axis takes from source pixels ``low`` up to ``high``."""

    low: int
    high: int
    places: NDArray[np.uint32]  # (output, tap), counted from low
    weights: NDArray[np.float32]


def _taps(span: slice, size: int, source_size: int) -> _Taps:
    """A triangle as wide as the coarser of the two pixels, as in Pillow's bilinear filter."""
    step = source_size / size
    radius = max(step, 1.0)
    centres = (np.arange(span.start, span.stop)[:, None] + 0.5) * step - 0.5
    places = np.floor(centres - radius).astype(np.intp) + 1 + np.arange(math.ceil(2 * radius))
    weights = np.maximum(1 - np.abs(places - centres) / radius, 0)
    weights[(places < 0) | (places >= source_size)] = 0
    weights /= weights.sum(axis=1, keepdims=True)
    places = places.clip(0, source_size - 1)
    low = int(places[0, 0])
    high = int(places[-1, -1]) + 1
    return _Taps(low, high, (places - low).astype(np.uint32), weights.astype(np.float32))


def _blend(values: NDArray[Any], down: _Taps, across: _Taps) -> NDArray[Any]:
    from imgfeat.images.resampling_kernel import blend

    floats = np.array(values, np.float32, order="C")
    return blend(floats, down.places, down.weights, across.places, across.weights)


class Resampled(DerivedRaster):
    def __init__(self, source: Raster, shape: tuple[int, int]) -> None:
        super().__init__(source)
        self.source = source
        self.shape = shape
        self._scale = math.sqrt(math.prod(shape) / math.prod(source.shape))
        if source.pixel_size_um:
            self.pixel_size_um = source.pixel_size_um / self._scale

    def read(self, window: Window) -> Patch:
        values = np.empty((*window.shape, self.channel_count), self.dtype)
        valid = np.ones(window.shape, np.bool_)
        for piece in tiles(window.shape, math.ceil(_SOURCE_SIDE * min(self._scale, 1))):
            spans = piece.shift(window.top, window.left).slices
            down, across = map(_taps, spans, self.shape, self.source.shape)
            patch = self.source.read(Window(down.low, across.low, down.high, across.high))
            if patch.valid is None:
                blended = _blend(patch.values, down, across)
            else:
                # One minus the missing share is exactly one far from holes, as in the other branch.
                share = 1 - _blend(~patch.valid[..., None], down, across)
                blended = _blend(np.where(patch.valid[..., None], patch.values, 0), down, across)
                blended /= np.maximum(share, 0.5)
                valid[piece.slices] = share[..., 0] >= 0.5
            values[piece.slices] = blended if self.dtype.kind == "f" else np.rint(blended)
        return Patch(values, None if valid.all() else valid)


def resampled(raster: Raster, scale: float) -> Raster:
    """The image at another resolution, anti-aliased, and the same in any tiling.

    Parameters
    ----------
    raster
        The image. Pixels that hold no data add nothing to their neighbours.
    scale
        Below 1 shrinks.

    Returns
    -------
    Raster
        Of the same type and extent, with ``round(side * scale)`` pixels a side.
    """
    if not (scale > 0 and math.prod(raster.shape) * scale * scale <= limits.MOST_PIXELS):
        raise ImgfeatError(f"{raster.name} cannot be scaled by {scale}. Give a scale nearer to 1.")
    rows, cols = (max(round(side * scale), 1) for side in raster.shape)
    return resize(raster, (rows, cols))


def resize(raster: Raster, shape: tuple[int, int]) -> Raster:
    """The image at a shape of (rows, cols), resampled as its windows are read."""
    return raster if shape == raster.shape else Resampled(raster, shape)


def scale_window(window: Window, shape: tuple[int, int], other: tuple[int, int]) -> Window:
    """The window that covers the same part of the image at another resolution."""
    top, left = (at * new // old for at, new, old in zip(window[:2], other, shape, strict=True))
    bottom, right = (-(-at * n // old) for at, n, old in zip(window[2:], other, shape, strict=True))
    return Window(top, left, bottom, right)
