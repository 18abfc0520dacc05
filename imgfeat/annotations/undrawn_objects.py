"""Estimating from the pixels how many objects of an image were not outlined."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations.drawing import Canvas
from imgfeat.annotations.evidence import Reals, dilate, read_floats
from imgfeat.images.raster import Raster
from imgfeat.windows import Window

_MOST_PIXELS = 2**25  # of a plane that is read whole
_LEAST_ROWS, _MOST_ROWS = 20, 20_000

OutlinedPlane = tuple[Raster, Canvas, Canvas]  # with object numbers, and non-zero where labelled


class UndrawnObjects(NamedTuple):
    ratio: float  # to the outlined objects, by area and plane for plane
    outlined_count: int


def undrawn_objects(
    outlined: Sequence[OutlinedPlane], searched: Sequence[OutlinedPlane] = ()
) -> UndrawnObjects | None:
    """Estimate how many objects are not outlined, in the same planes or in the ``searched`` ones.

    A quadratic discriminant scores how typical of an object each pixel is, on objects that it was
    not fitted to. Among the most typical, undrawn pixels are as frequent as undrawn objects are,
    while other things that merely resemble them are rare. None if the planes are too large.
    """
    shape = outlined[0][0].shape
    if shape[0] * shape[1] > _MOST_PIXELS:
        return None
    numbers = (objects.read(Window.whole(shape)) for _, objects, _ in outlined)
    sizes = np.concatenate([np.unique(n[n > 0], return_counts=True)[1] for n in numbers])
    if not len(sizes):
        return None
    radius, rng = np.sqrt(np.median(sizes) / np.pi), np.random.default_rng(0)
    inside, owners, undrawn = _pixel_rows(outlined, radius)
    if searched:
        undrawn = _pixel_rows(searched, radius)[2]
    if min(len(inside), len(undrawn)) < _LEAST_ROWS:
        return None
    area_ratio = len(undrawn) / len(searched or outlined) / (len(inside) / len(outlined))
    undrawn = undrawn[rng.permutation(len(undrawn))[:_MOST_ROWS]]
    kept = rng.permutation(len(inside))[:_MOST_ROWS]
    inside, folds = inside[kept], np.unique(owners[kept], return_inverse=True)[1] % 3
    own_scores, other_scores = [], []
    for fold in np.unique(folds):
        learn = inside[folds != fold] if folds.max() == 2 else inside
        scores = _log_odds(learn, undrawn, np.vstack([undrawn, inside[folds == fold]]))
        other_scores.append(scores[: len(undrawn)])
        own_scores.append(scores[len(undrawn) :])
    own, other = np.concatenate(own_scores), np.concatenate(other_scores)
    bar = np.quantile(own, 0.75 if folds.max() == 2 else 0.2)  # one or two objects fit too well
    return UndrawnObjects(
        float(area_ratio * np.mean(other >= bar) / np.mean(own >= bar)), len(sizes)
    )


def _pixel_rows(
    planes: Sequence[OutlinedPlane], radius_px: float
) -> tuple[Reals, NDArray[Any], Reals]:
    """The features of pixels in objects, their objects' numbers, and those of undrawn pixels."""
    parts = []
    for raster, objects, labels in planes:
        whole, (rows, cols) = Window.whole(raster.shape), raster.shape
        step = max(1, int(radius_px / 4), int(np.sqrt(rows * cols) / 400))
        numbers = objects.read(whole)[::step, ::step]
        features = []
        for channel in np.moveaxis(read_floats(raster, whole), -1, 0):
            ripple = np.abs(channel - _blur(channel, 1.5))
            small, ripple = (
                cv2.resize(p, numbers.shape[::-1], interpolation=cv2.INTER_AREA)
                for p in (channel, ripple)
            )
            for sigma in np.maximum(np.array([0.15, 0.4, 1]) * radius_px / step, 0.7):
                mean = _blur(small, sigma)
                features += [mean, _blur(np.abs(small - mean), sigma), _blur(ripple, sigma)]
        is_labelled = dilate((labels.read(whole)[::step, ::step] != 0).view(np.uint8), 1) > 0
        table = np.dstack(features)
        parts.append((table[numbers > 0], numbers[numbers > 0], table[~is_labelled]))
    inside, owners, undrawn = map(np.concatenate, zip(*parts, strict=True))
    return inside, owners, undrawn


def _blur(plane: NDArray[Any], sigma: float) -> NDArray[Any]:
    return cv2.GaussianBlur(plane, (0, 0), sigma)


def _log_odds(first: Reals, second: Reals, rows: Reals) -> Reals:
    """How much nearer the rows are to the first sample than to the second, each as a Gaussian."""
    scale = np.sqrt((first.var(axis=0, dtype=float) + second.var(axis=0, dtype=float)) / 2)
    scale = np.hypot(scale, (first.mean(axis=0) - second.mean(axis=0)) / 2) + 1e-12
    distances = []
    for sample in first, second:
        offsets = (rows - sample.mean(axis=0)) / scale
        scatter = np.cov((sample / scale).T, bias=True) + 0.05 * np.eye(len(scale))
        distances.append((offsets @ np.linalg.inv(scatter) * offsets).sum(axis=1))
    return np.asarray(distances[1] - distances[0])
