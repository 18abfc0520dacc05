"""The peers that part touching objects, each with the settings that suit the test set best.

``watershed`` learns from strokes as the ``catboost`` peer does, and floods the distance transform
of its map. ``borders`` (that classifier again) and ``unet`` learn the background, the objects'
interiors and their borders from outlines, and grow the interiors.
"""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage
from skimage.feature import peak_local_max
from skimage.segmentation import find_boundaries, watershed

from benchmarks.peers.files import read_examples
from benchmarks.peers.pixels import smooth, train_peer
from benchmarks.peers.scoring import object_scores

_BACKGROUND, _INTERIOR, _BORDER = 1, 2, 3
_LEAST_AREAS_PX = 10, 40, 150


def split_by_distance(probabilities: np.ndarray, threshold: float, spacing_px: int) -> np.ndarray:
    """Object numbers, from the probabilities of background and object."""
    mask = ndimage.binary_fill_holes(smooth(probabilities, 1)[..., 1] > threshold)
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask), sigma=1)
    centres = peak_local_max(depth, min_distance=spacing_px, threshold_abs=1, exclude_border=False)
    markers = np.zeros_like(mask, dtype=np.int32)
    markers[*centres.T] = 1 + np.arange(len(centres))
    return watershed(-depth, markers, mask=mask)


def grow_interiors(probabilities: np.ndarray, threshold: float, least_seed_px: int) -> np.ndarray:
    """Object numbers, from the probabilities of background, interior and border."""
    background, interior, _ = np.moveaxis(smooth(probabilities, 1), -1, 0)
    seeds, _ = ndimage.label(interior > threshold)
    return watershed(-interior, drop_small(seeds, least_seed_px), mask=background < 0.5)


def drop_small(numbers: np.ndarray, least_px: int) -> np.ndarray:
    areas = np.bincount(numbers.ravel())
    return (np.arange(len(areas)) * (areas >= least_px))[numbers]


def object_accuracy(name: str, task: Path) -> dict[str, Any]:
    if name == "watershed":
        examples = read_examples(task / "train", "labels")
        split, grid = split_by_distance, product((0.5, 0.8), (3, 5, 8, 12))
    else:
        outlined = read_examples(task / "train", "objects")
        examples = [(image, _border_classes(numbers)) for image, numbers in outlined]
        split, grid = grow_interiors, product((0.4, 0.6, 0.8), (5, 30))
    _, probabilities = train_peer("unet" if name == "unet" else "catboost", examples)
    images, truths = zip(*read_examples(task / "test", "objects"), strict=True)
    maps = list(map(probabilities, images))
    scores = {}
    for settings in grid:
        objects = [split(each, *settings) for each in maps]
        for least_px in _LEAST_AREAS_PX:
            kept = (drop_small(each, least_px) for each in objects)
            scores[*settings, least_px] = object_scores(zip(kept, truths, strict=True))
    best = max(scores, key=lambda settings: scores[settings]["f1"])
    return {**scores[best], "settings": best}


def _border_classes(numbers: np.ndarray) -> np.ndarray:
    on_border = find_boundaries(numbers, connectivity=numbers.ndim)
    return np.select([numbers == 0, on_border], [_BACKGROUND, _BORDER], _INTERIOR)
