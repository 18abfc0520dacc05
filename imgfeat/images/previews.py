"""Small pictures of any part of an image, read from the file's pyramid if it has one."""

import numpy as np

from imgfeat.images import Display, thumbnail
from imgfeat.images.display import Rgb
from imgfeat.images.planes import DerivedRaster, PlaneRaster
from imgfeat.images.raster import Patch, Raster
from imgfeat.windows import Window


def preview(
    raster: Raster, window: Window, longest_side: int, display: Display | None = None
) -> Rgb:
    """Without a ``display``, the window's own values set the contrast."""
    coarse = overview(raster, longest_side * max(raster.shape) // max(window.shape))
    cutting = _Cutting(coarse, scale_window(window, raster.shape, coarse.shape), display)
    return thumbnail(cutting, longest_side)


def overview(raster: Raster, longest_side: int) -> Raster:
    return raster.overview(longest_side) if isinstance(raster, PlaneRaster) else raster


def scale_window(window: Window, shape: tuple[int, int], other: tuple[int, int]) -> Window:
    """The window that covers the same part of the image at another resolution."""
    top, left = (at * new // old for at, new, old in zip(window[:2], other, shape, strict=True))
    bottom, right = (-(-at * n // old) for at, n, old in zip(window[2:], other, shape, strict=True))
    return Window(top, left, bottom, right)


class _Cutting(DerivedRaster):
    def __init__(self, source: Raster, view: Window, display: Display | None) -> None:
        super().__init__(source)
        self._source, self._view, self._display, self.shape = source, view, display, view.shape
        if display:
            self.dtype, self.channel_count, self.channel_names = np.dtype(np.uint8), 3, None

    def read(self, window: Window) -> Patch:
        top, left = self._view[:2]
        patch = self._source.read(window.relative_to(Window(-top, -left, 0, 0)))
        return Patch(self._display(patch)) if self._display else patch
