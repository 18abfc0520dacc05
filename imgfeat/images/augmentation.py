"""Distorted copies of an image, as another day or another microscope might have recorded it."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

_ZOOM = 0.3  # at most, as a natural logarithm
_GAIN, _SHIFT = 0.1, 0.12  # deviations, beside those that the images show between them
_UPRIGHT_RANGE = 0.5
_FEW_IMAGES = 6
_MOST_GAIN = 1.3  # as a natural logarithm
_NOISE = 0.2  # at most, in standard deviations of the training images
_TILT = np.radians(10)
_BLUR_SIGMAS = 0.3, 1.2
_SHARPENING = 0.6
_GRAIN_SIDE = 512
_MARGIN = 64  # around the points; beyond it, the canvas's own mirror stands in for the image


class BrightnessVariation(NamedTuple):
    """How brightness, colour and contrast differ between images, labelled or not.

    Copies differ as much. So where these are steady, as in calibrated CT, a model may rely on them.
    """

    shifts: NDArray[np.float64]  # (image, channel); random sums of them differ as two images do
    gain: float  # the deviation of its logarithm
    brighter: NDArray[np.float64]  # what each channel gains when the image gets brighter by 1

    @classmethod
    def of(
        cls, images: Sequence[NDArray[Any]], brighter: NDArray[np.float64], labelled: int
    ) -> Self:
        """From samples of scaled pixels, each of shape (pixel, channel).

        The more images are ``labelled``, the more of the variation they show themselves.
        """
        means = np.array([pixels.mean(axis=0) for pixels in images], np.float64)
        contrasts = np.sqrt([pixels.var(axis=0).mean() + 0.01 for pixels in images])
        share = min(_FEW_IMAGES / max(labelled, 1), 1)
        shifts = (means - means.mean(axis=0)) * (2 * share / len(images)) ** 0.5
        return cls(shifts, min((2 * share) ** 0.5 * float(np.log(contrasts).std()), 0.5), brighter)

    def draw(
        self, count: int, rng: np.random.Generator, strength: float = 1.0
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Shifts (copy, channel) and then gains (copy,); ``strength`` scales what is added."""
        shifts = rng.normal(size=(count, len(self.shifts))) @ self.shifts
        shifts += rng.normal(0, _SHIFT * strength, (count, 1)) * self.brighter
        shifts += rng.normal(0, _SHIFT * strength / 3, shifts.shape)
        gains = rng.normal(0, np.hypot(_GAIN * strength, self.gain), count)
        return shifts, np.exp(gains.clip(-_MOST_GAIN, _MOST_GAIN))


class DistortedCopy(NamedTuple):
    """To be read as ``(values - offsets) * gains * gain``."""

    values: NDArray[np.float32]  # (row, col, channel)
    rows: NDArray[np.int64]  # where the points have moved to
    cols: NDArray[np.int64]
    gain: float


def distort(
    values: NDArray[Any],
    rows: NDArray[np.integer],
    cols: NDArray[np.integer],
    deviations: NDArray[np.float64],
    variation: BrightnessVariation,
    *,
    upright: bool,
    rng: np.random.Generator,
) -> DistortedCopy:
    """Zoom, turn and mirror; then blur or sharpen, add grain, and change gain and brightness.

    An ``upright`` copy is only tilted, for classes that differ in direction. It keeps its colours,
    and its brightness and contrast vary over a fixed range.
    """
    angle = rng.uniform(-1, 1) * (_TILT if upright else np.pi)
    cos, sin = np.exp(rng.uniform(-_ZOOM, _ZOOM)) * np.array([np.cos(angle), np.sin(angle)])
    matrix = np.array([[cos, -sin], [sin, cos]]) * [1 if upright else rng.choice([-1, 1]), 1]
    height, width = values.shape[:2]
    corners = matrix @ [[0, width - 1, 0, width - 1], [0, 0, height - 1, height - 1]]
    moved = matrix @ np.array([cols, rows])
    low = np.maximum(corners.min(axis=1), moved.min(axis=1) - _MARGIN)
    high = np.minimum(corners.max(axis=1), moved.max(axis=1) + _MARGIN)
    size = (np.ceil(high - low) + 1).astype(int).tolist()
    cols, rows = np.rint(moved - low[:, None]).astype(np.int64).clip(0)

    sigma = rng.uniform(*_BLUR_SIGMAS) if rng.random() < 0.5 else 0.0
    noise = rng.uniform(0, _NOISE) if rng.random() < 0.5 else 0.0
    parts = []
    for first in range(0, values.shape[2], 3):  # OpenCV's warps take few channels at once
        part = _warp(values[..., first : first + 3], np.c_[matrix, -low], size, sigma)
        if noise:
            _add_grain(part, noise * deviations[first : first + 3], rng)
        parts.append(part)
    result = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
    shifts, gains = variation.draw(1, rng)
    if upright:
        shift, log_gain = rng.uniform(-_UPRIGHT_RANGE, _UPRIGHT_RANGE, 2)
        shifts, gains = shift * variation.brighter[None], np.exp([log_gain])
    result.reshape(len(result), -1)[:] += np.tile(np.float32(shifts[0] * deviations), size[0])
    return DistortedCopy(result, rows, cols, float(gains[0]))


def _warp(
    values: NDArray[Any], matrix: NDArray[Any], size: list[int], sigma: float
) -> NDArray[np.float32]:
    # Linear interpolation is twice as quick as cubic; sharpening makes up for its blur.
    warped = cv2.warpAffine(values, matrix, size, borderMode=cv2.BORDER_REFLECT_101)
    if sigma:
        warped = cv2.GaussianBlur(warped, (5, 5), sigma).astype(np.float32, copy=False)
    else:
        soft = cv2.GaussianBlur(warped, (3, 3), 0)
        warped = cv2.addWeighted(warped, 1 + _SHARPENING, soft, -_SHARPENING, 0, dtype=cv2.CV_32F)
    return np.asarray(warped, np.float32).reshape(size[1], size[0], -1)


def _add_grain(
    values: NDArray[np.float32], deviations: NDArray[np.float64], rng: np.random.Generator
) -> None:
    top, left = rng.integers(_GRAIN_SIDE // 2, size=2)
    side = _GRAIN_SIDE // 2
    grain = _grain()[top : top + side, left : left + side, None] * deviations.astype(np.float32)
    for row in range(0, values.shape[0], side):
        for col in range(0, values.shape[1], side):
            block = values[row : row + side, col : col + side]
            block += grain[: block.shape[0], : block.shape[1]]


@cache
def _grain() -> NDArray[np.float32]:
    """Drawn once, as fresh normal numbers would cost more than the filters."""
    return np.random.default_rng(0).standard_normal((_GRAIN_SIDE, _GRAIN_SIDE), np.float32)
