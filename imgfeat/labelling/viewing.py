"""An image of any size as tiles to look at, in chosen channels and contrast."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.images import Display, thumbnail
from imgfeat.images.planes import overview
from imgfeat.images.raster import Patch, Raster
from imgfeat.images.resampling import scale_window
from imgfeat.images.thumbnails import Rgb, channel_colours, channel_ranges
from imgfeat.labelling.collection import ImageCollection, PlaneId
from imgfeat.windows import Window, tiles

TILE_SIDE = 512
USUALLY_SHOWN_CHANNELS = 3
_TILES_KEPT = 64
_PLANES_SAMPLED = 7
_MOST_THUMBNAIL_PIXELS = 2**26
_MIDDLE_SIDE = 4096


class ChannelRange(NamedTuple):
    """A channel's name, the values that it holds, and the part of them that shows it well."""

    name: str
    lowest: float
    highest: float
    black: float
    white: float
    tint: list[int]  # RGB; it is the same whichever other channels are shown


@dataclass(frozen=True)
class DisplaySettings:
    """Which channels are shown, and the values that are black and white in each."""

    channels: tuple[int, ...]
    ranges: tuple[tuple[float, float], ...]


class Viewer:
    """Level n halves the image n times. Any thread may ask for tiles."""

    def __init__(self, collection: ImageCollection) -> None:
        self._collection = collection
        self._cached_tile = lru_cache(_TILES_KEPT)(self._make_tile)
        self._stored = lru_cache(_TILES_KEPT)(self._stored_level)

    def channels(self, image: str, plane: int | None = None) -> list[ChannelRange]:
        """For one plane, or wide enough for an even sample of all."""
        last = len(self._collection.file(image).planes) - 1
        planes = (
            np.linspace(0, last, _PLANES_SAMPLED).round().astype(int) if plane is None else [plane]
        )
        rasters = [self._collection.raster(PlaneId(image, int(at))) for at in np.unique(planes)]
        ranges = np.array([channel_ranges(raster) for raster in rasters])
        limits = np.where([True, False, True, False], ranges.min(axis=0), ranges.max(axis=0))
        count = rasters[0].channel_count
        usual = {1: ("grey",), 3: ("red", "green", "blue")}.get(count)
        names = rasters[0].channel_names or usual or [f"channel {n + 1}" for n in range(count)]
        tints = (255 * _tints(count)).astype(int).tolist()
        return [
            ChannelRange._make([name, *limits[n].tolist(), tints[n]])
            for n, name in enumerate(names)
        ]

    def thumbnail(self, place: PlaneId, longest_side: int) -> Rgb:
        """Of a huge image with no pyramid, only the middle, as a list would take minutes."""
        raster = self._collection.raster(place)
        is_huge = math.prod(overview(raster, longest_side).shape) > _MOST_THUMBNAIL_PIXELS
        window = (
            Window.middle(raster.shape, _MIDDLE_SIDE) if is_huge else Window.whole(raster.shape)
        )
        return self.crop(place, window, longest_side)

    def picture(self, place: PlaneId, display: DisplaySettings, window: Window) -> Rgb:
        """A window at full size, read without holding the rest of its plane."""
        raster = self._collection.raster(place)
        show, (values, valid) = _display(raster, display), raster.read(window)
        return show(Patch(values.take(display.channels, axis=2), valid))

    def tile(self, place: PlaneId, display: DisplaySettings, level: int, row: int, col: int) -> Rgb:
        raster = self._collection.held(place)
        if self._window(place, level, row, col) is None:
            raise ImgfeatError(f"That tile lies outside {raster.name}.")
        return _display(raster, display)(self._values(place, display.channels, level, row, col))

    def crop(self, place: PlaneId, window: Window, longest_side: int) -> Rgb:
        """A small picture of a window, in the channels and contrast that the image opens with."""
        raster = self._collection.raster(place)
        inside = window.intersection(Window.whole(raster.shape))
        if inside is None:
            raise ImgfeatError(f"That box lies outside {raster.name}.")
        return thumbnail(raster, longest_side, inside, Display.of(raster, USUALLY_SHOWN_CHANNELS))

    def _window(self, place: PlaneId, level: int, row: int, col: int) -> Window | None:
        side = TILE_SIDE << level
        whole = Window.whole(self._collection.raster(place).shape)
        return Window(0, 0, side, side).shift(row * side, col * side).intersection(whole)

    def _values(self, place: PlaneId, channels: tuple[int, ...], level: int, *at: int) -> Patch:
        # The many tiles of the fine levels are quick to make, and would crowd out the costly ones.
        count = math.prod(self._collection.raster(place).shape) / (TILE_SIDE << level) ** 2
        make = self._cached_tile if level and count <= _TILES_KEPT / 2 else self._make_tile
        return make(place, channels, level, *at)

    def _make_tile(
        self, place: PlaneId, channels: tuple[int, ...], level: int, row: int, col: int
    ) -> Patch:
        window = self._window(place, level, row, col)
        assert window is not None
        if not level:
            values, valid = self._collection.held(place).read(window)
            return Patch(values.take(channels, axis=2), valid)
        shape = -(-window.shape[0] >> level), -(-window.shape[1] >> level)
        if stored := self._stored(place, level):
            whole = self._collection.raster(place).shape
            values, valid = stored.read(scale_window(window, whole, stored.shape))
            finer = _with_holes(Patch(values.take(channels, axis=2), valid))
        else:
            finer = np.empty((2 * shape[0], 2 * shape[1], len(channels)), np.float32)
            for part in tiles(finer.shape, TILE_SIDE):
                at = 2 * row + part.top // TILE_SIDE, 2 * col + part.left // TILE_SIDE
                values = _with_holes(self._values(place, channels, level - 1, *at))
                odd = [(0, length % 2) for length in values.shape[:2]]
                finer[part.slices] = np.pad(values, [*odd, (0, 0)], "edge")
        means = np.atleast_3d(cv2.resize(finer, shape[::-1]))
        holes = np.isnan(means[..., 0])
        return Patch(means, ~holes if holes.any() else None)

    def _stored_level(self, place: PlaneId, level: int) -> Raster | None:
        """The file's own pyramid level that serves this level and no finer one."""
        raster = self._collection.raster(place)
        coarse, finer = (overview(raster, max(raster.shape) >> n) for n in (level, level - 1))
        return None if coarse.shape == finer.shape else coarse


def _tints(count: int) -> NDArray[np.float32]:
    """At full brightness, as a channel may be shown alone."""
    return np.ceil(channel_colours(count))


def _display(raster: Raster, settings: DisplaySettings) -> Display:
    if max(settings.channels) >= raster.channel_count:
        raise ImgfeatError(f"{raster.name} has only {raster.channel_count} channel(s).")
    return Display(settings.ranges, _tints(raster.channel_count)[list(settings.channels)])


def _with_holes(patch: Patch) -> NDArray[np.float32]:
    """NaN where there is no data, which then spreads to every mean that it is part of."""
    values = patch.values.astype(np.float32)
    if patch.valid is not None:
        values[~patch.valid] = np.nan
    return values
