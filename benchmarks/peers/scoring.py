"""Scores of label maps and of objects, in percent, pooled over a test set."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks.peers.files import pair_files, read_numbers

_VALUES = 256


def score_folder(maps: Path, truths: Path) -> dict[str, float]:
    """A folder of truths named ``objects`` holds object numbers; any other, class numbers."""
    pairs = (tuple(map(read_numbers, files)) for files in pair_files(maps, truths))
    if truths.name == "objects":
        return object_scores(pairs)
    return class_scores(sum(confusion_matrix(*pair) for pair in pairs))


def confusion_matrix(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Pixel counts, (true class, predicted class). Pixels whose truth is 0 are left out."""
    cells = np.ravel_multi_index((truth.ravel(), predicted.ravel()), (_VALUES, _VALUES))
    counts = np.bincount(cells, minlength=_VALUES**2).reshape(_VALUES, _VALUES)
    counts[0] = 0
    return counts


def class_scores(counts: np.ndarray) -> dict[str, float]:
    """Means over the classes in the truth. A share's error is relative to the true share."""
    classes = np.flatnonzero(counts.any(axis=1))
    true, predicted = counts.sum(axis=1)[classes], counts.sum(axis=0)[classes]
    right = counts[classes, classes]
    return _percent(
        miou=(right / (true + predicted - right)).mean(),
        accuracy=right.sum() / true.sum(),
        share_error=(np.abs(predicted - true) / true).mean(),
    )


def object_scores(pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> dict[str, float]:
    """F1 at an IoU above 0.5, and each image's relative error of the count, averaged."""
    matched, predicted, true = np.array([_object_counts(*pair) for pair in pairs]).T
    return _percent(
        f1=2 * matched.sum() / (predicted.sum() + true.sum()),
        count_error=(np.abs(predicted - true) / true).mean(),
    )


def _object_counts(predicted: np.ndarray, truth: np.ndarray) -> tuple[int, int, int]:
    """Matched, predicted and true objects. Above an IoU of 0.5 no object has two matches."""
    predicted, truth = predicted.ravel().astype(np.int64), truth.ravel().astype(np.int64)
    predicted_areas, true_areas = np.bincount(predicted), np.bincount(truth)
    both = (predicted > 0) & (truth > 0)
    pairs, overlaps = np.unique(predicted[both] * len(true_areas) + truth[both], return_counts=True)
    first, second = np.divmod(pairs, len(true_areas))
    unions = predicted_areas[first] + true_areas[second] - overlaps
    found = 2 * overlaps > unions, predicted_areas[1:], true_areas[1:]
    return tuple(map(np.count_nonzero, found))


def _percent(**shares: float) -> dict[str, float]:
    return {name: round(100 * float(share), 1) for name, share in shares.items()}
