"""What the pixels show of labels that the files leave in doubt.

Only a sample is looked at, so the cost does not dilate with the labels.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations.drawing import Canvas, Drawing, Mark
from imgfeat.errors import ImgfeatError
from imgfeat.images.raster import Raster
from imgfeat.windows import Window, tiles

Item = TypeVar("Item")
Reals = NDArray[np.floating[Any]]

_SIDE = 1024
_MOST_CHANNELS = 4
_LEAST_BORDER_PIXELS = 200
_BAND_PX = 3
_QUORUM = 0.75  # the share of regions that must agree


def spread_evenly(items: Sequence[Item], most: int) -> list[Item]:
    """At most so many of the items, from all along them."""
    return (
        [items[(2 * n + 1) * len(items) // (2 * most)] for n in range(most)]
        if len(items) > most
        else [*items]
    )


def dilate(marks: NDArray[Any], reach_px: int) -> NDArray[Any]:
    """The largest value within reach of each pixel; (row, col), of a type that OpenCV has."""
    rows, cols = np.ogrid[-reach_px : reach_px + 1, -reach_px : reach_px + 1]
    return cv2.dilate(marks, (np.hypot(rows, cols) <= reach_px + 0.25).view(np.uint8))


def read_floats(raster: Raster, window: Window) -> Reals:
    """A few channels of a window, (row, col, channel), with the median where there is no data."""
    try:
        values, valid = raster.read(window)
    except ImgfeatError:  # the job names a damaged image, and goes on with the others
        return np.zeros((*window.shape, min(raster.channel_count, _MOST_CHANNELS)), np.float32)
    channels = spread_evenly(range(values.shape[2]), _MOST_CHANNELS)
    pixels = np.nan_to_num(values[..., channels].astype(np.float32), posinf=0, neginf=0)
    if valid is not None and valid.any():
        pixels[~valid] = np.median(pixels[valid], axis=0)
    return pixels


def _moments(numbers: NDArray[Any], pixels: Reals, count: int) -> tuple[Reals, Reals]:
    """The mean and variance of each region from 1, shape (region, channel)."""
    inside = numbers > 0
    places, values = numbers[inside].astype(np.intp) - 1, pixels[inside].astype(np.float64)
    sizes = np.bincount(places, minlength=count).clip(1)[:, None]
    mean, square = (
        np.column_stack([np.bincount(places, column, count) for column in each.T]) / sizes
        for each in (values, values**2)
    )
    return mean, (square - mean**2).clip(0)


@dataclass(frozen=True, eq=False)
class MaskSample:
    """One window of a drawing: each value as a region numbered from 1, and the pixels below."""

    regions: NDArray[np.intp]
    is_undrawn: NDArray[np.bool_]
    raster: Raster
    window: Window

    @classmethod
    def of(cls, drawing: Drawing, raster: Raster, codes: Collection[int] = ()) -> Self | None:
        """The first window that holds any of the ``codes``; by default, any drawn value."""
        blank = [code for code, mark in drawing.marks.items() if is_zero(mark)]
        ignored = [code for code, mark in drawing.marks.items() if mark.ignored]
        for window in tiles(raster.shape, _SIDE):
            found = drawing.canvas.read(window)
            if 0 in blank and not found.any():
                continue
            is_undrawn = np.isin(found, blank)
            chosen = np.isin(found, list(codes)) if codes else ~np.isin(found, blank + ignored)
            if chosen.any():
                regions = np.zeros(window.shape, np.intp)
                regions[chosen] = np.unique(found[chosen], return_inverse=True)[1] + 1
                return cls(regions, is_undrawn, raster, window)
        return None

    @property
    def count(self) -> int:
        return int(self.regions.max())

    def pieces(self) -> NDArray[np.intp]:
        """In how many pieces each region lies; crumbs do not count."""
        from skimage.measure import label

        parts = label(self.regions, connectivity=2)
        owners = np.zeros(parts.max() + 1, np.intp)
        owners[parts] = self.regions
        is_large = np.bincount(parts.ravel()) >= np.bincount(self.regions.ravel())[owners] / 200
        return np.bincount(owners[is_large], minlength=self.count + 1)[1:].clip(1)

    def contrasts(self) -> tuple[Reals, NDArray[np.bool_]]:
        """For each region, its rim's values minus those just outside, and whether that is an edge.

        Strokes lie within their class, so they have none. The first has shape (region, channel).
        """
        pixels, regions = read_floats(self.raster, self.window), self.regions.astype(np.float32)
        rims = regions * dilate(self.is_undrawn.view(np.uint8), _BAND_PX)
        inner, inner_variance = _moments(rims, pixels, self.count)
        outer, outer_variance = _moments(
            dilate(regions, _BAND_PX) * self.is_undrawn, pixels, self.count
        )
        is_step = (inner - outer) ** 2 > (inner_variance + outer_variance) / 2
        low, high = np.sort([inner_variance, outer_variance], axis=0)
        return inner - outer, (is_step | (high > 4 * low)).any(axis=1)

    def follows_edges(self) -> bool:
        """Whether the labels end where the image changes, as full masks do and strokes do not."""
        return bool(self.contrasts()[1].mean() >= 0.5)

    def numbers_objects(self) -> bool:
        """Whether each value is one thing of one kind. The fewer there are, the more it takes."""
        if self.count < 3 or np.mean(self.pieces() == 1) < _QUORUM:
            return False
        if self.count >= 20 or not self.is_undrawn.any():
            return self.count >= 20
        if self.count >= 8 and np.mean(self._are_compact()) >= _QUORUM:
            return True
        contrasts, has_edge = self.contrasts()
        usual = np.median(contrasts, axis=0)
        leeway = 0.9 if self.count >= 8 else 0.4
        is_alike = np.linalg.norm(contrasts - usual, axis=1) < leeway * np.linalg.norm(usual)
        return bool(np.mean(has_edge & is_alike) >= _QUORUM)

    def _are_compact(self) -> NDArray[np.bool_]:
        """Whether a region's area is at least half that of the disc with its moment of inertia."""
        places = np.moveaxis(np.indices(self.regions.shape, np.float32), 0, -1)
        inertia = _moments(self.regions, places, self.count)[1].sum(axis=1)
        return np.asarray(np.bincount(self.regions.ravel())[1:] >= np.pi * inertia)


def is_zero(mark: Mark) -> bool:
    """Whether a stored value is 0 or black."""
    return mark.name is None and (
        mark.number == 0 or (not mark.number and mark.colour == (0, 0, 0))
    )


def edge_fit(canvas: Canvas, raster: Raster) -> float:
    """How much more the image changes across the labels' borders than a little way off them.

    About 1 for strokes and for labels in the wrong place, and more for outlines that fit.
    """
    window = Window.middle(raster.shape, 2 * _SIDE)
    codes, pixels = canvas.read(window), read_floats(raster, window)
    is_border = (codes[1:, 1:] != codes[:-1, 1:]) | (codes[1:, 1:] != codes[1:, :-1])
    across, beside = (dilate(is_border.view(np.uint8), reach) > 0 for reach in (1, 2 * _BAND_PX))
    change = sum(np.abs(np.diff(pixels, axis=at))[at != 0 :, at != 1 :] for at in (0, 1))
    if across.sum() < _LEAST_BORDER_PIXELS or not (beside := beside & ~across).any():
        return 1
    change = np.sum(change, axis=2)
    return float((change[across].mean() + 1e-9) / (change[beside].mean() + 1e-9))
