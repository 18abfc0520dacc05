"""The pixel values of the training images, and whether another image's are on their scale.

A dim or empty image keeps the camera's background level, or shows nothing but noise. An image on
another scale has its background, its bulk and its brightest things all moved by one factor.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.images.normalisation import ImageNormalisation, Scaling, sample_pixels, sample_windows
from imgfeat.images.planes import origin_of
from imgfeat.images.raster import Raster
from imgfeat.layers import Table

_QUANTILES = np.array([0.001, 0.5, 0.999])
_QUICK_PIXELS = 1000
_CLOSE_PIXELS, _MOST_CLOSE_VALUES = 2**18, 2**22
_BRIGHTER, _FAR_BRIGHTER, _DARKER, _FAR_DARKER = 3, 6, 4, 8
_DIVIDED_8_BIT = 17  # an 8-bit image with brighter things than this is merely dark
_WHITE_16_BIT = 2**16 - 1
_NOISE_CORRELATION = 0.3  # between neighbouring pixels; any picture has more
_PLANES_CONSULTED = 0.5, 0.25, 0.75, 0.125, 0.375, 0.625, 0.875


def scaled_sample(
    raster: Raster, normalisation: ImageNormalisation, count: int = _QUICK_PIXELS
) -> Table:
    """About ``count`` pixels as the model sees them, (channel, pixel), in training deviations."""
    windows = sample_windows(raster.shape, few=count == _QUICK_PIXELS)
    return scale_pixels(sample_pixels(raster, count, windows).pixels, normalisation)


def scale_pixels(pixels: Table, normalisation: ImageNormalisation) -> Table:
    """(pixel, channel) of a file to the (channel, pixel) that a model sees."""
    channels, offsets, gains = normalisation
    return np.asarray((pixels.T[list(channels)] - offsets[:, None]) * gains[:, None])


def levels_of(scaled: Table, scaling: Scaling) -> Table:
    """The lowest, middle and highest values, rare ones aside, as (level, channel), unscaled.

    Red, green and blue count as one channel, the brightest.
    """
    ordered = np.sort(scaled.max(axis=0, keepdims=True) if scaling.is_rgb else scaled)
    places = np.rint(_QUANTILES * (ordered.shape[1] - 1)).astype(np.intp)
    count = len(ordered)
    levels = ordered[:, places].T * scaling.deviations[:count] + scaling.means[:count]
    # Scaling and unscaling must leave a background of 0 at 0.
    return np.asarray(levels * (np.abs(levels) > 1e-6 * min(scaling.deviations)))


class _Range(NamedTuple):
    """Of one level over the training images."""

    least: float
    usual: float
    most: float


class _ScaleMismatch(NamedTuple):
    is_darker: bool
    is_brighter: bool
    is_clipped: bool  # most of it lies beyond what the filters tell apart


@dataclass(frozen=True, eq=False)
class IntensityScale:
    """``levels`` holds `levels_of` each training image."""

    scaling: Scaling
    levels: Table  # (image, level, channel)

    @classmethod
    def from_scaling(cls, scaling: Scaling) -> Self:
        """For a model that stores no levels, from its mean, deviation and farthest value."""
        count = 1 if scaling.is_rgb else len(scaling.channels)
        means, deviations = np.array([scaling.means[:count], scaling.deviations[:count]])
        middle = np.where(means > 0, np.maximum(means - deviations / 2, 0), means)
        reach = deviations * scaling.usual_reach
        return cls(scaling, np.array([[means - reach, middle, means + reach]]))

    def exposure(self, raster: Raster, normalisation: ImageNormalisation, sample: Table) -> float:
        """The factor that an image needs: nearly always 1. One on another scale is refused.

        ``sample`` is its `scaled_sample`. A plane of a stack passes if another plane does.
        """
        if not sample.size or not any(self._compare(levels_of(sample, self.scaling))):
            return 1.0
        count = min(_CLOSE_PIXELS, _MOST_CLOSE_VALUES // raster.channel_count)
        levels = levels_of(scaled_sample(raster, normalisation, count), self.scaling)
        mismatch, middle = self._compare(levels), self._typical[1]
        if not any(mismatch):
            return 1.0
        is_blank = _is_blank(raster, normalisation)
        is_lower = mismatch.is_darker or bool((levels[1] <= middle).all())
        if (is_blank and is_lower) or self._has_usual_plane(raster):
            return 1.0
        with np.errstate(divide="ignore", invalid="ignore"):
            gain = float(np.median(middle / levels[1]))
            widening = self.scaling.typical_contrast / sample.mean(axis=0).std()
        # Faint contrast on a bright ground, as in bright field, leaves the range of the filters
        # with a mere change of exposure. That moves the level and the contrast alike.
        is_exposure = 1 / _BRIGHTER < gain <= _DARKER * 1.1 and 0.4 < widening / gain < 2.5
        if mismatch.is_clipped and is_exposure and not is_blank:
            return gain
        raise ImgfeatError(self._refusal(raster.name, levels))

    def _refusal(self, name: str, levels: Table) -> str:
        found, usual = (np.abs(each).max(axis=0) for each in (levels, self._typical))
        at = int(np.abs(np.log((found + 1e-30) / (usual + 1e-30))).argmax())
        which = f" in {self.scaling.channels[at]}" * (len(found) > 1)
        spans = (f"{each[0, at]:.5g} to {each[2, at]:.5g}" for each in (levels, self._typical))
        return (
            "{} is on another intensity scale: its values{} run from {}, and those of this model's "
            "training images from {}. Give --gain the factor that brings it to their scale, or "
            "--gain 1 to take it as it is, or train on such images."
        ).format(name, which, *spans)

    @cached_property
    def _typical(self) -> Table:
        return np.asarray(np.median(self.levels, axis=0))

    @cached_property
    def _ranges(self) -> list[list[_Range]]:
        """Of each channel's low, middle and peak; as plain numbers, which are quicker here."""
        lows, middles = self.levels[:, 0], np.abs(self.levels[:, 1])
        tables = np.array([lows, middles, np.abs(self.levels).max(axis=1)])
        spans = np.quantile(tables, (0, 0.5, 1), axis=1).T.tolist()
        return [[_Range(*span) for span in channel] for channel in spans]

    def _compare(self, levels: Table) -> _ScaleMismatch:
        """One channel can be too bright alone, but a dark one may be a negative control."""
        scaling, darker, brighter, clipped = self.scaling, [], [], []
        for (low, middle, high), ranges, mean, deviation in zip(
            levels.T.tolist(), self._ranges, scaling.means, scaling.deviations, strict=False
        ):
            if ranges[2].most:  # or else the channel is empty in every training image
                shift, found = abs(middle - mean) / deviation, (low, abs(middle), max(high, -low))
                darker.append(_is_darker(found, ranges, scaling.depth))
                brighter.append(_is_brighter(found, ranges, shift, scaling.depth))
                clipped.append(shift > scaling.farthest)
        needed = max(len(brighter) // 8, 1)  # a spectrum has a few odd bands
        return _ScaleMismatch(
            bool(darker) and all(darker), sum(brighter) >= needed, sum(clipped) >= needed
        )

    def _has_usual_plane(self, raster: Raster) -> bool:
        """The ends of a volume are often dark, and a time series may fade."""
        plane = origin_of(raster)
        if plane is None or (count := plane.stored.geometry.plane_count) == 1:
            return False
        for number in dict.fromkeys(int(place * count) for place in _PLANES_CONSULTED):
            normalisation = self.scaling.normalisation_for(other := plane.at(number))
            sample = scaled_sample(other, normalisation)
            is_usual = sample.size and not any(self._compare(levels_of(sample, self.scaling)))
            if is_usual and not _is_blank(other, normalisation):
                return True
        return False


def _is_darker(found: tuple[float, ...], ranges: list[_Range], depth: str) -> bool:
    (low, middle, peak), (lows, middles, peaks) = found, ranges
    if depth == "8-bit" and peak > _DIVIDED_8_BIT:
        return False
    keeps_background = lows.least > 0 and low > max(lows.least / 2, depth == "8-bit")
    return (
        not keeps_background
        and peak <= peaks.usual / _FAR_DARKER
        and middle <= middles.usual / _DARKER + peak / _FAR_DARKER
        and (peak < peaks.least / 2 or middle < middles.least / 2)
    )


def _is_brighter(found: tuple[float, ...], ranges: list[_Range], shift: float, depth: str) -> bool:
    """``shift`` is the middle's distance from the training images' mean, in their deviations."""
    (low, middle, peak), (lows, middles, peaks) = found, ranges
    if middle < (_FAR_BRIGHTER if depth == "8-bit" else _BRIGHTER) * middles.most:
        return False
    if shift <= 2:
        return peak >= _FAR_BRIGHTER * peaks.most
    has_moved_background = low >= _BRIGHTER * lows.most > 0
    usual_peak = peaks.least if has_moved_background else peaks.most
    return low > peaks.most or peak >= _BRIGHTER * usual_peak or round(peak) == _WHITE_16_BIT


def _is_blank(raster: Raster, normalisation: ImageNormalisation) -> bool:
    """Whether it is flat, or noise in which no pixel resembles its neighbour."""
    parts: list[NDArray[Any]] = []
    for window in sample_windows(raster.shape):
        values, valid = raster.read(window)
        step = values.size // _CLOSE_PIXELS + 1
        rows = values[::step][..., list(normalisation.channels)].mean(axis=2, dtype=np.float64)
        pairs = np.stack([rows[:, :-1], rows[:, 1:]])
        kept = np.True_ if valid is None else valid[::step, :-1] & valid[::step, 1:]
        parts.append(pairs[:, np.broadcast_to(kept, pairs.shape[1:])])
    left, right = np.concatenate(parts, axis=1)
    return not len(left) or bool(np.var(left - right) >= 2 * (1 - _NOISE_CORRELATION) * left.var())
