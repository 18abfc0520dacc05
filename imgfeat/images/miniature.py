"""Small pictures of label maps that are only ever seen a window at a time."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from imgfeat.images import overlay
from imgfeat.legend import Labels, Legend
from imgfeat.windows import Window

PICTURE_SIDE = 400
_STROKE_SHARE = 0.1


class MiniaturePart(NamedTuple):
    top: int
    left: int
    labels: Labels


def _step(shape: tuple[int, int]) -> int:
    return max(1, max(shape) // PICTURE_SIDE)


def piece_of(labels: Labels, window: Window, shape: tuple[int, int]) -> MiniaturePart:
    """A window of a map of this shape, reduced so that thin strokes stay in sight."""
    step = _step(shape)
    rows, cols = (
        np.unique(np.arange(-(start % step), length, step).clip(0))
        for start, length in zip(window[:2], window.shape, strict=True)
    )
    corner = labels[np.ix_(rows, cols)]
    anywhere = np.maximum.reduceat(np.maximum.reduceat(labels, cols, axis=1), rows, axis=0)
    return MiniaturePart(
        window.top // step, window.left // step, np.where(corner > 0, corner, anywhere)
    )


def miniature(
    pieces: Iterable[MiniaturePart], shape: tuple[int, int], size: tuple[int, ...]
) -> Labels:
    """The pieces of a map put together, at ``size`` (rows, cols)."""
    whole = np.zeros([-(-length // _step(shape)) for length in shape], np.uint8)
    for top, left, labels in pieces:
        target = whole[top : top + labels.shape[0], left : left + labels.shape[1]]
        np.copyto(target, labels, where=labels > 0)
    resized = cv2.resize(whole, (size[1], size[0]), interpolation=cv2.INTER_NEAREST_EXACT)
    return np.asarray(resized, np.uint8)


def tint_labels(rgb: NDArray[np.uint8], labels: Labels, legend: Legend) -> NDArray[np.uint8]:
    """Labels as a tint; strokes, which a tint would hide, are drawn thicker and in full colour."""
    if np.count_nonzero(labels) > _STROKE_SHARE * labels.size:
        return overlay(rgb, labels, legend)
    thick = np.where(labels > 0, labels, cv2.dilate(labels, np.ones((2, 2), np.uint8)))
    return np.where(thick[..., None] > 0, legend.palette[thick], rgb)
