"""Pictures for people to look at."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from imgfeat.images.planes import PlaneRaster
from imgfeat.images.raster import Patch, Raster
from imgfeat.legend import Labels, Legend
from imgfeat.windows import Window, tiles

Rgb = NDArray[np.uint8]  # (row, col, 3)

_SOURCE_SIDE = 2048  # of the pieces that are shrunk at one time
_SURVEY_SIDE = 512
_MOST_PIXELS_READ = 2**29  # a larger image without a pyramid is only sampled
_SPOTS_A_SIDE, _SPOT_SIDE = 32, 16
_SHOWN_PERCENTILES = 0.2, 99.8
_TINT = 0.45
# Further channels are added in these colours; two alone are green and magenta.
_CHANNEL_COLOURS = (1, 0, 0), (0, 1, 0), (0, 0, 1), (0.5, 0.5, 0), (0, 0.5, 0.5), (0.5, 0, 0.5)
_FEW_CHANNEL_COLOURS = {1: [(1, 1, 1)], 2: [(0, 1, 0), (1, 0, 1)]}


@dataclass(frozen=True)
class Display:
    """Turns any window of one image into RGB with the same contrast, so tiles show no seams.

    8-bit grey and RGB are shown as they are; all else is stretched. No data is black.
    """

    ranges: tuple[tuple[float, float], ...] | None = None  # (black, white) by channel

    @classmethod
    def fitted(cls, raster: Raster) -> Self:
        if _is_plain(raster):
            return cls()
        if math.prod(raster.shape) > _MOST_PIXELS_READ:
            return cls._stretching(_spots(raster))
        return cls._stretching(_shrunk(raster, _fitted_shape(raster.shape, _SURVEY_SIDE)))

    @classmethod
    def _stretching(cls, patch: Patch) -> Self:
        values, valid = patch
        step = max(max(values.shape[:2]) // _SURVEY_SIDE, 1)
        values = values[::step, ::step, : len(_CHANNEL_COLOURS)]
        values = (
            values.reshape(-1, values.shape[2]) if valid is None else values[valid[::step, ::step]]
        )
        if not values.size:
            return cls(((0, 1),) * values.shape[1])
        # Three channels are likely to be a photograph, whose colours one range keeps true.
        axis = None if values.shape[1] == 3 else 0
        low, high = np.percentile(values, _SHOWN_PERCENTILES, axis=axis)
        high = np.where(high > low, high, np.maximum(values.max(axis=axis), low + 1e-6))
        lows, highs = (np.broadcast_to(end, values.shape[1]).tolist() for end in (low, high))
        return cls(tuple(zip(lows, highs, strict=True)))

    def __call__(self, patch: Patch) -> Rgb:
        values, valid = patch
        if valid is not None:
            values = np.where(valid[..., None], values, 0)
        if self.ranges is None:
            return values if values.shape[2] == 3 else np.concatenate([values] * 3, axis=2)
        count = len(self.ranges)
        low, high = np.array(self.ranges).T
        gain = (255 / np.maximum(high - low, 1e-30)).astype(np.float32)
        levels = ((values[..., :count] - low.astype(np.float32)) * gain).clip(0, 255)
        colours = np.array(_FEW_CHANNEL_COLOURS.get(count, _CHANNEL_COLOURS[:count]), np.float32)
        rgb: Rgb = np.rint(np.minimum(levels @ colours, 255)).astype(np.uint8)
        if valid is not None:
            rgb[~valid] = 0
        return rgb


def _is_plain(raster: Raster) -> bool:
    return raster.dtype == np.uint8 and raster.channel_count in (1, 3)


def _spots(raster: Raster) -> Patch:
    """Small squares from an even grid over the image, side by side."""
    side = min(_SPOT_SIDE, *raster.shape)
    tops, lefts = (
        np.linspace(0, n - side, _SPOTS_A_SIDE, dtype=int).tolist() for n in raster.shape
    )
    length, count = side * _SPOTS_A_SIDE, min(raster.channel_count, len(_CHANNEL_COLOURS))
    values = np.empty((length, length, count), raster.dtype)
    valid = np.ones((length, length), np.bool_)
    for place, (top, left) in zip(tiles(valid.shape, side), product(tops, lefts), strict=True):
        spot = raster.read(Window(top, left, top + side, left + side))
        values[place.slices] = spot.values[..., :count]
        valid[place.slices] = True if spot.valid is None else spot.valid
    return Patch(values, None if valid.all() else valid)


def _fitted_shape(shape: tuple[int, int], longest_side: int) -> tuple[int, int]:
    rows, cols = (max(round(side * min(longest_side / max(shape), 1)), 1) for side in shape)
    return rows, cols


def _shrunk(raster: Raster, shape: tuple[int, int]) -> Patch:
    """The channels that can be shown, averaged over areas; read piece by piece."""
    if shape == raster.shape:
        return raster.read(Window.whole(shape))
    import cv2

    rows, cols = shape
    count = min(raster.channel_count, len(_CHANNEL_COLOURS))
    dtype = np.uint8 if raster.dtype == np.uint8 else np.float32
    values, valid = np.empty((rows, cols, count), dtype), np.ones((rows, cols), np.bool_)
    steps = (raster.shape[0] / rows, raster.shape[1] / cols) * 2
    for piece in tiles((rows, cols), math.ceil(_SOURCE_SIDE / max(steps))):
        patch = raster.read(
            Window(*(round(at * step) for at, step in zip(piece, steps, strict=True)))
        )
        source, size = patch.values[..., :count], piece.shape[::-1]
        if patch.valid is not None:
            source = np.where(patch.valid[..., None], source, 0)
            holes = cv2.resize(~patch.valid * np.uint8(255), size, interpolation=cv2.INTER_AREA)
            valid[piece.slices] = holes < 128
        for first in range(0, count, 4):  # OpenCV averages at most four channels at once
            some: NDArray[Any] = source[..., first : first + 4].astype(dtype, copy=False)
            small = cv2.resize(some, size, interpolation=cv2.INTER_AREA)
            values[piece.slices][..., first : first + 4] = np.atleast_3d(small)
    return Patch(values, None if valid.all() else valid)


def thumbnail(raster: Raster, longest_side: int) -> Rgb:
    """The image as RGB, shrunk if it is larger than this and never enlarged.

    A file's pyramid is used. A huge image without one is sampled, and so comes out blurred.
    """
    shape = _fitted_shape(raster.shape, longest_side)
    if isinstance(raster, PlaneRaster):
        raster = raster.overview(longest_side)
    if math.prod(raster.shape) <= _MOST_PIXELS_READ:
        small = _shrunk(raster, shape)
        return (Display() if _is_plain(raster) else Display._stretching(small))(small)
    import cv2

    spots = _spots(raster)
    rgb = (Display() if _is_plain(raster) else Display._stretching(spots))(spots)
    means = cv2.resize(rgb, (_SPOTS_A_SIDE, _SPOTS_A_SIDE), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(means, shape[::-1]), np.uint8)


def overlay(rgb: Rgb, labels: Labels, legend: Legend) -> Rgb:
    """Tint a picture with the colours of its labels; label 0 leaves it as it is."""
    import cv2

    if rgb.shape[:2] != labels.shape:
        raise ValueError(f"labels of shape {labels.shape} do not fit a picture of {rgb.shape}")
    colours = cv2.LUT(cv2.cvtColor(labels, cv2.COLOR_GRAY2RGB), legend.palette[np.newaxis])
    tinted = cv2.addWeighted(rgb, 1 - _TINT, colours, _TINT, 0)
    return np.asarray(cv2.copyTo(rgb, (labels == 0).view(np.uint8), tinted), np.uint8)
