"""Pictures for people to look at: contrast and thumbnails."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray

from imgfeat.images.planes import in_memory, overview
from imgfeat.images.raster import Crop, Patch, Raster
from imgfeat.images.resampling import resize, scale_window
from imgfeat.windows import Window

Rgb = NDArray[np.uint8]  # (row, col, 3)

PICTURE_SIDE = 400  # of the pictures in reports
_MOST_PIXELS_READ = 2**29  # a larger image without a pyramid is only sampled
_SPOTS_A_SIDE, _SPOT_REACH = 32, 8
_SHOWN_PERCENTILES = 0.2, 99.8
# Further channels are added in these colours; two alone are green and magenta.
_CHANNEL_COLOURS = (1, 0, 0), (0, 1, 0), (0, 0, 1), (0.5, 0.5, 0), (0, 0.5, 0.5), (0.5, 0, 0.5)
_FEW_CHANNEL_COLOURS = {1: [(1, 1, 1)], 2: [(0, 1, 0), (1, 0, 1)]}
MOST_SHOWN_CHANNELS = len(_CHANNEL_COLOURS)


def is_picture(raster: Raster) -> bool:
    """Whether it is 8-bit grey or RGB, which is shown as it is."""
    return raster.dtype == np.uint8 and raster.channel_count in (1, 3)


def channel_ranges(raster: Raster) -> list[list[float]]:
    """For each channel: its lowest and highest value, and those to show as black and white."""
    from imgfeat.images.normalisation import sample_pixels

    count = raster.channel_count
    if is_picture(raster) or not len(pixels := sample_pixels(raster).pixels):
        return [[0, 255, 0, 255]] * count
    if count == 3 and not raster.channel_names:  # one range keeps a photograph's colours true
        pixels = np.tile(pixels.reshape(-1, 1), 3)
    lowest, black, white, highest = np.percentile(pixels, (0, *_SHOWN_PERCENTILES, 100), axis=0)
    highest = np.where(highest > lowest, highest, lowest + 1)
    limits = np.column_stack([lowest, highest, black, np.where(white > black, white, highest)])
    return list(limits.tolist())


def channel_colours(count: int) -> NDArray[np.float32]:
    """The colour of each of so many channels, as RGB from 0 to 1; after six they repeat."""
    colours = np.array(_FEW_CHANNEL_COLOURS.get(count, _CHANNEL_COLOURS), np.float32)
    return np.resize(colours, (count, 3))


@dataclass(frozen=True)
class Display:
    """Turns any `Patch` of one image into RGB with the same contrast, so tiles show no seams.

    Calling it gives uint8 of shape (row, col, 3), black where there is no data.

    Parameters
    ----------
    ranges
        The values shown as black and white, for each of the first channels, up to six.
        None shows 8-bit grey or RGB as it is.
    colours
        Shape (channel, 3), from 0 to 1; by default `channel_colours`.
    """

    ranges: tuple[tuple[float, float], ...] | None = None
    colours: NDArray[np.float32] | None = None

    @classmethod
    def of(cls, raster: Raster, most_channels: int = MOST_SHOWN_CHANNELS) -> Self:
        """The contrast that suits an even sample of the image's pixels."""
        shown = channel_ranges(raster)[:most_channels]
        return cls(None if is_picture(raster) else tuple((low, high) for *_, low, high in shown))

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
        colours = channel_colours(count) if self.colours is None else self.colours
        rgb: Rgb = np.rint(np.minimum(levels @ colours, 255)).astype(np.uint8)
        if valid is not None:
            rgb[~valid] = 0
        return rgb


def thumbnail(
    raster: Raster, longest_side: int, window: Window | None = None, display: Display | None = None
) -> Rgb:
    """A small picture of an image, read from the file's pyramid if it has one.

    Without one, over 2^29 pixels are only sampled, and so come out blurred.

    Parameters
    ----------
    raster
        The image.
    longest_side
        In pixels. A smaller image is not enlarged.
    window
        The part to show; by default all.
    display
        The contrast; by default that of the part shown.

    Returns
    -------
    ndarray
        uint8 of shape (row, col, 3).
    """
    window = window or Window.whole(raster.shape)
    scale = min(longest_side / max(window.shape), 1)
    rows, cols = (max(round(side * scale), 1) for side in window.shape)
    coarse = overview(raster, round(max(raster.shape) * scale))
    part = Crop(coarse, scale_window(window, raster.shape, coarse.shape), MOST_SHOWN_CHANNELS)
    if math.prod(part.shape) <= _MOST_PIXELS_READ:
        small = in_memory(resize(part, (rows, cols)))
        return (display or Display.of(small))(small.read(Window.whole(small.shape)))
    import cv2

    show = display or Display.of(part)
    centres = product(*(np.linspace(0, side, _SPOTS_A_SIDE, dtype=int) for side in part.shape))
    spots = (Window(y, x, y, x).with_margin(_SPOT_REACH, part.shape) for y, x in centres)
    means = np.array([show(part.read(spot)).mean(axis=(0, 1)) for spot in spots], np.uint8)
    return np.asarray(cv2.resize(means.reshape(_SPOTS_A_SIDE, -1, 3), (cols, rows)), np.uint8)
