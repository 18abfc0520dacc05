"""Distorted patches of the training images, as another day or microscope might record them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from imgfeat.images.augmentation import BrightnessVariation
from imgfeat.spatial.network import MARGIN

SIDE = 64
UNKNOWN_INTERIOR = 255
_ZOOM, _OBJECT_ZOOM = 0.35, 0.8  # at most, as natural logarithms; objects come in all sizes
_TILT = np.radians(10)
_UPRIGHT_SHARE = 0.25
_UNRESAMPLED_SHARES = 0.5, 1.0  # of the patches; early and late
_NOISE, _BLUR = 0.15, 0.8  # at most
_LATE_STRENGTH = 0.1
_ANYWHERE_SHARE = 1 / 3  # of the patches, where there are labels all over
_CENTRES_PER_CLASS = 2000


@dataclass(frozen=True, eq=False)
class LabelledCrop:
    """A part of a training image. Its classes are numbered from 1, with 0 for unknown."""

    planes: NDArray[np.float32]  # (row, col, plane), scaled
    labels: NDArray[np.uint8]
    pseudo_labels: NDArray[np.uint8] | None = None
    interior: NDArray[np.uint8] | None = None  # from 0 to 254, or `UNKNOWN_INTERIOR`


class Patches(NamedTuple):
    planes: NDArray[np.float32]  # (patch, row, col, plane), with a margin
    labels: NDArray[np.uint8]  # (patch, row, col), as are the others
    pseudo_labels: NDArray[np.uint8]
    interior: NDArray[np.uint8]


class PatchSampler:
    """Most patches lie around a labelled pixel, and the classes take turns.

    Parameters
    ----------
    crops
        At least one holds labels.
    common_shift
        What each plane gains when the whole image gets brighter by 1.
    upright
        Never turn or mirror a patch.
    """

    def __init__(
        self, crops: Sequence[LabelledCrop], common_shift: NDArray[Any], upright: bool
    ) -> None:
        self._crops, self._upright = crops, upright
        self._has_objects = any(crop.interior is not None for crop in crops)
        rng, self._centres = np.random.default_rng(0), []
        found: dict[int, list[tuple[NDArray[np.int64], NDArray[np.float64]]]] = {}
        covered = []
        for number, crop in enumerate(crops):
            flat = crop.labels.ravel()
            labelled = np.flatnonzero(flat)
            covered.append(flat.size if crop.pseudo_labels is not None else len(labelled))
            labelled = labelled[:: len(labelled) // (50 * _CENTRES_PER_CLASS) + 1]
            for label in np.unique(flat[labelled]).tolist():
                places = labelled[flat[labelled] == label]
                kept = rng.choice(places, min(len(places), _CENTRES_PER_CLASS), replace=False)
                centres = np.c_[np.full(len(kept), number), *np.divmod(kept, crop.labels.shape[1])]
                # Between counting pixels and counting crops, so that a small region is heard.
                weights = np.full(len(kept), len(places) ** 0.5 / len(kept))
                found.setdefault(label, []).append((centres, weights))
        for parts in found.values():
            centres, weights = map(np.concatenate, zip(*parts, strict=True))
            self._centres.append((centres, np.cumsum(weights) / weights.sum()))
        self.labels = sorted(found)
        is_covered = [
            2 * count > crop.labels.size for count, crop in zip(covered, crops, strict=True)
        ]
        self._covered = np.flatnonzero(is_covered)
        sparse = [crop.planes[::5, ::5].reshape(-1, crop.planes.shape[2]) for crop in crops]
        self._variation = BrightnessVariation.of(
            sparse, common_shift, sum(bool(crop.labels.any()) for crop in crops)
        )

    def draw(self, count: int, rng: np.random.Generator, *, is_late: bool) -> Patches:
        """``is_late`` ones are barely distorted, so that borders end up where they really are."""
        side, depth = SIDE + 2 * MARGIN, self._crops[0].planes.shape[2]
        planes = np.empty((count, side, side, depth), np.float32)
        maps = np.zeros((3, count, SIDE, SIDE), np.uint8)
        strength = _LATE_STRENGTH if is_late else 1.0
        for at in range(count):
            crop, centre = self._place(rng)
            matrix = self._orientation(rng, _UNRESAMPLED_SHARES[is_late and not self._has_objects])
            outer, inner = np.empty((2, 2, 3))
            outer[:, :2] = inner[:, :2] = matrix
            outer[:, 2], inner[:, 2] = (
                centre - matrix.sum(axis=1) * (n // 2) for n in (side, SIDE)
            )
            blur = rng.uniform(-0.7, 1) * _BLUR * strength if rng.random() < 0.6 else 0
            for first in range(0, depth, 4):  # OpenCV's warps take few channels at once
                part = _warp(crop.planes, first, outer, side)
                if blur:
                    part = cv2.addWeighted(
                        part, 1 - blur, cv2.GaussianBlur(part, (3, 3), 0), blur, 0
                    )
                planes[at, ..., first : first + 4] = part.reshape(side, side, -1)
            flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
            for out, source in zip(
                maps, (crop.labels, crop.pseudo_labels, crop.interior), strict=True
            ):
                if source is not None:
                    cv2.warpAffine(
                        source, inner, (SIDE, SIDE), out[at], flags, cv2.BORDER_REFLECT_101
                    )
        self._vary_brightness(planes, strength, rng)
        return Patches(planes, *maps)

    def _place(self, rng: np.random.Generator) -> tuple[LabelledCrop, NDArray[np.int64]]:
        """A crop, and the column and row of a patch's middle."""
        if len(self._covered) and rng.random() < _ANYWHERE_SHARE:
            crop = self._crops[self._covered[rng.integers(len(self._covered))]]
            return crop, rng.integers(crop.labels.shape[::-1])
        centres, cumulative = self._centres[rng.integers(len(self._centres))]
        number, row, col = centres[min(cumulative.searchsorted(rng.random()), len(centres) - 1)]
        return self._crops[number], rng.integers(-SIDE // 3, SIDE // 3, 2) + np.array([col, row])

    def _orientation(self, rng: np.random.Generator, unresampled: float) -> NDArray[np.float64]:
        is_upright = self._upright or rng.random() < _UPRIGHT_SHARE
        if rng.random() < unresampled:
            angle, zoom = 0.0 if is_upright else int(rng.integers(4)) * np.pi / 2, 1.0
        else:
            angle = rng.uniform(-1, 1) * (_TILT if is_upright else np.pi)
            zoom = np.exp(rng.uniform(-1, 1) * (_OBJECT_ZOOM if self._has_objects else _ZOOM))
        cos, sin = zoom * np.cos(angle), zoom * np.sin(angle)
        mirror = 1 if is_upright or rng.random() < 0.5 else -1
        return np.array([[cos * mirror, -sin], [sin * mirror, cos]])

    def _vary_brightness(
        self, planes: NDArray[np.float32], strength: float, rng: np.random.Generator
    ) -> None:
        count = len(planes)
        shifts, gains = self._variation.draw(count, rng, strength)
        rows = planes.reshape(count, planes.shape[1], -1)
        rows += np.tile(shifts.astype(np.float32), planes.shape[2])[:, None]
        rows *= gains.astype(np.float32)[:, None, None]
        start = rng.integers(rows.size)
        noise = _noise(2 * rows.size)[start : start + rows.size].reshape(rows.shape)
        rows += noise * rng.uniform(0, _NOISE * strength, (count, 1, 1)).astype(np.float32)


def _warp(planes: NDArray[np.float32], first: int, matrix: NDArray[Any], side: int) -> Any:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    if planes.shape[2] > 4:  # only what the patch covers is copied
        middle = matrix @ (side // 2, side // 2, 1)
        inside = middle.clip(0, np.array(planes.shape[1::-1]) - 1)  # the rest is mirrored
        reach = np.abs(matrix[:, :2]).sum(axis=1) * (side // 2) + np.abs(middle - inside) + 2
        (left, top), (right, bottom) = np.array([inside - reach, inside + reach], int).clip(0)
        planes = np.ascontiguousarray(planes[top:bottom, left:right, first : first + 4])
        matrix = matrix - [[0, 0, left], [0, 0, top]]
    return cv2.warpAffine(planes, matrix, (side, side), None, flags, cv2.BORDER_REFLECT_101)


@cache
def _noise(size: int) -> NDArray[np.float32]:
    """Drawn once, as fresh normal numbers would cost as much as a layer."""
    return np.random.default_rng(0).standard_normal(size, np.float32)
