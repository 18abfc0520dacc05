"""One plane of an image, wherever its pixels are kept."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from imgfeat.windows import Window


class Patch(NamedTuple):
    """The pixels of a window."""

    values: NDArray[Any]  # (row, col, channel), in the image's own type; never written to
    valid: NDArray[np.bool_] | None = None  # (row, col); None when every pixel holds data


class Raster(Protocol):
    """An upright two-dimensional image that is read by window, from any thread.

    It pickles without its pixels when it is backed by a file, so workers can be sent one.
    """

    name: str  # what error messages call it
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    channel_count: int  # not counting alpha
    channel_names: tuple[str, ...] | None  # as the file gives them, if it does
    pixel_size_um: float | None

    def read(self, window: Window) -> Patch:
        """NaN, no-data and transparent pixels are not valid, and their values mean nothing."""


class DerivedRaster:
    """Describes itself as its source does."""

    def __init__(self, source: Raster) -> None:
        self.name = source.name
        self.shape = source.shape
        self.dtype = source.dtype
        self.channel_count = source.channel_count
        self.channel_names = source.channel_names
        self.pixel_size_um = source.pixel_size_um


class HeldRaster(DerivedRaster):
    """A raster whose pixels are in memory."""

    def __init__(self, source: Raster) -> None:
        super().__init__(source)
        self._whole = source.read(Window.whole(source.shape))
        self.source = source

    def read(self, window: Window) -> Patch:
        values, valid = self._whole
        valid = None if valid is None else np.ascontiguousarray(valid[window.slices])
        is_full = valid is None or valid.all()
        return Patch(np.ascontiguousarray(values[window.slices]), None if is_full else valid)


class Crop(DerivedRaster):
    """A window of a raster's first channels."""

    def __init__(self, source: Raster, window: Window, most_channels: int) -> None:
        super().__init__(source)
        self._source, self._corner, self.shape = source, window[:2], window.shape
        self.channel_count = min(source.channel_count, most_channels)

    def read(self, window: Window) -> Patch:
        values, valid = self._source.read(window.shift(*self._corner))
        return Patch(values[..., : self.channel_count], valid)
