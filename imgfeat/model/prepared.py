"""An image made ready once for all its windows: decoded, resampled, checked and normalised."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from imgfeat.describing import Describer
from imgfeat.errors import ImgfeatError
from imgfeat.images import in_memory, resampled
from imgfeat.images.normalisation import ImageNormalisation
from imgfeat.images.raster import Raster
from imgfeat.layers import Layers
from imgfeat.notices import say_once
from imgfeat.windows import Window

_SAME_SIZE_RATIO = 1.05  # calibrations differ by this much, and resampling would only blur
MOST_ENLARGEMENT = 8
_MOST_AUTOMATIC_FACTOR = 4.2  # 4, and room for calibrations that differ
_HELD_PIXELS = 2**21


def working_scale(raster: Raster, pixel_size_um: float | None, scale: float | None = None) -> float:
    """``scale`` if given; otherwise what brings a known pixel size to ``pixel_size_um``."""
    if scale is not None:
        return scale
    if not (raster.pixel_size_um and pixel_size_um):
        return 1.0
    ratio = raster.pixel_size_um / pixel_size_um
    if 1 / _SAME_SIZE_RATIO <= ratio <= _SAME_SIZE_RATIO:
        return 1.0
    sizes = f"{raster.name} has pixels of {raster.pixel_size_um:.4g} µm"
    if not 1 / _MOST_AUTOMATIC_FACTOR <= ratio <= _MOST_AUTOMATIC_FACTOR:
        remedy = f" To resample it all the same, give --scale {ratio:.3g}."
        raise ImgfeatError(
            f"{sizes}, too far from this model's {pixel_size_um:.4g} µm to be resampled unasked. "
            f"If its calibration is wrong, give --pixel-size, or --scale 1 when segmenting."
            + remedy
            * (ratio <= MOST_ENLARGEMENT)
        )
    say_once(
        ("resampling", f"{ratio:.2g}", pixel_size_um),
        f"{sizes}. It and any like it are resampled by {ratio:.3g}, to the model's "
        f"{pixel_size_um:.4g} µm. If that calibration is wrong, give --pixel-size.",
    )
    return ratio


def nearest_pixels(
    window: Window, shape: tuple[int, int], other: tuple[int, int]
) -> list[NDArray[Any]]:
    """For a window's rows and then its columns, the nearest in the image at the ``other`` shape."""
    return [
        (2 * np.arange(span.start, span.stop) + 1) * new // (2 * old)
        for span, old, new in zip(window.slices, shape, other, strict=True)
    ]


@dataclass(frozen=True)
class PreparedImage:
    """Windows and results are in the source's pixels, whatever the working resolution."""

    describer: Describer
    source: Raster
    working: Raster  # the same image as the describer is to see it
    normalisation: ImageNormalisation

    @classmethod
    def of(cls, describer: Describer, raster: Raster, scale: float = 1, *more: Any) -> Self:
        source = in_memory(raster)
        working = resampled(source, scale)
        if working.shape[0] * working.shape[1] <= _HELD_PIXELS:
            working = in_memory(working)
        return cls(describer, source, working, describer.normalisation_for(working), *more)

    @property
    def is_resampled(self) -> bool:
        return self.working.shape != self.source.shape

    def features(self, window: Window, layers: Layers = ()) -> NDArray[np.float32]:
        """The features, or ``layers`` of them, as (output, row, col); NaN at no data."""
        wanted = self._working_window(window)
        found = self.describer.run(self.working, wanted, self.normalisation, layers=layers)
        return self._restore(found, window, no_data=np.nan)

    def _working_window(self, window: Window) -> Window:
        """The part of the working image that a window of the source takes its results from."""
        window.require_inside(self.source.shape, self.source.name)
        if not self.is_resampled:
            return window
        rows, cols = self._nearest(window)
        return Window(int(rows[0]), int(cols[0]), int(rows[-1]) + 1, int(cols[-1]) + 1)

    def _restore(self, result: NDArray[Any], window: Window, *, no_data: float = 0) -> NDArray[Any]:
        """Results (..., row, col) of the working window, at each of the source window's pixels."""
        if not self.is_resampled:
            return result
        rows, cols = self._nearest(window)
        enlarged: NDArray[Any] = result.take(cols - cols[0], axis=-1).take(rows - rows[0], axis=-2)
        if (valid := self.source.read(window).valid) is not None:
            enlarged[..., ~valid] = no_data
        return enlarged

    def _nearest(self, window: Window) -> list[NDArray[Any]]:
        return nearest_pixels(window, self.source.shape, self.working.shape)
