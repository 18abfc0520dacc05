"""Labels for people to look at: tints over a picture, and small copies of large maps."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from imgfeat.images.thumbnails import PICTURE_SIDE, Rgb
from imgfeat.legend import Labels, Legend
from imgfeat.windows import Window

_TINT, _STROKE_SHARE = 0.45, 0.1


def resize_labels(labels: Labels, shape: tuple[int, ...]) -> Labels:
    """The nearest label to each pixel of a picture of this shape."""
    import cv2

    resized = cv2.resize(labels, (shape[1], shape[0]), interpolation=cv2.INTER_NEAREST_EXACT)
    return np.asarray(resized, np.uint8)


def overlay(rgb: Rgb, labels: Labels, legend: Legend) -> Rgb:
    """Tint a picture with the colours of its labels.

    Parameters
    ----------
    rgb
        uint8 of shape (row, col, 3).
    labels
        uint8 of shape (row, col); 0 and the background class leave a pixel as it is.
    legend
        Gives the colours.

    Returns
    -------
    ndarray
        A new picture like ``rgb``.
    """
    import cv2

    if rgb.shape[:2] != labels.shape:
        raise ValueError(f"labels of shape {labels.shape} do not fit a picture of {rgb.shape}")
    colours = cv2.LUT(cv2.cvtColor(labels, cv2.COLOR_GRAY2RGB), legend.palette[np.newaxis])
    tinted = cv2.addWeighted(rgb, 1 - _TINT, colours, _TINT, 0)
    is_bare = (labels == 0) | (labels == _background(legend))
    return np.asarray(cv2.copyTo(rgb, is_bare.view(np.uint8), tinted), np.uint8)


def _background(legend: Legend) -> int:
    """The class of undrawn pixels, or else one that was drawn and given that name."""
    named = (one.number for one in legend.classes if one.name.strip("_ ").lower() == "background")
    return legend.background or next(named, 0)


def tint_labels(rgb: Rgb, labels: Labels, legend: Legend) -> Rgb:
    """Labels as a tint; strokes, which a tint would hide, are drawn thicker and in full colour."""
    import cv2

    if np.count_nonzero(labels) > _STROKE_SHARE * labels.size:
        return overlay(rgb, labels, legend)
    thick = np.where(labels > 0, labels, cv2.dilate(labels, np.ones((2, 2), np.uint8)))
    return np.where(thick[..., None] > 0, legend.palette[thick], rgb)


class MiniaturePart(NamedTuple):
    """A window of a label map that is only ever seen a window at a time, made small."""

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
    reduced = np.where(corner > 0, corner, anywhere)
    return MiniaturePart(window.top // step, window.left // step, reduced)


def miniature(
    pieces: Iterable[MiniaturePart], shape: tuple[int, int], size: tuple[int, ...]
) -> Labels:
    """The pieces of a map put together, at ``size`` (rows, cols)."""
    whole = np.zeros([-(-length // _step(shape)) for length in shape], np.uint8)
    for top, left, labels in pieces:
        target = whole[top : top + labels.shape[0], left : left + labels.shape[1]]
        np.copyto(target, labels, where=labels > 0)
    return resize_labels(whole, size)
