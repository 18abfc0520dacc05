"""Biases that give each class its true area.

Strokes over-represent rare classes, and a model that treats all classes alike fattens them.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.special import softmax

from imgfeat.layers import Table
from imgfeat.model import Model
from imgfeat.pipelines.training.image_windows import TrainingWindow
from imgfeat.pipelines.training.validation import PATCH_SIDE, ValidationSet

_PIXELS = 30_000
_LEAST_SHARE = 0.001
_SHARPNESS = 5  # counts pixels nearly as hard labels do, but smoothly
_MOST_BIAS = 3.0
_KEPT_SHARE = 0.9
_BORDER_WINDOW = np.ones((9, 9), np.uint8)
_FEW_PLACES = 8  # in fewer places, strokes may run near borders by chance
_LEAST_NEAR_SHARE = 0.02


def expected_shares(scores: Table, power: float) -> Table:
    """The EM of Saerens et al. (2002), on (pixel, class) log-probabilities for equal shares.

    Shares enter to a ``power``. At 1, a class that is hard to tell could fade away.
    """
    shares = np.ones(scores.shape[1])
    for _ in range(7):
        shares = softmax(scores + power * np.log(np.maximum(shares, _LEAST_SHARE)), axis=1).mean(0)
    return shares


def bias_from_labels(model: Model, labelled: ValidationSet) -> Table:
    """Where labels cover the images, the areas are known."""
    found = labelled.predictions(model)
    if found is None:
        return np.zeros(len(model.legend.classes))
    step = len(found.points) // _PIXELS + 1
    points, scores = found.points[::step], np.log(found.probabilities[::step] + 1e-12)
    weights = points.weight / points.weight.sum()
    return _match(scores, weights, weights @ np.equal.outer(points.label, found.numbers))


def bias_from_pixels(
    model: Model, applied: Table, power: float, regions: Sequence[TrainingWindow]
) -> Table:
    """Otherwise they are estimated from unlabelled pixels, by `expected_shares`.

    ``applied`` is the log of the class priors that the model already holds.
    """
    step = int((sum(region.area for region in regions) / _PIXELS) ** 0.5) | 1
    parts = []
    for region in regions:
        found = region.predict(model, probabilities=True)
        assert found.probabilities is not None
        parts.append(found.probabilities[:, ::step, ::step][:, found.labels[::step, ::step] > 0].T)
    scores = np.log(np.concatenate(parts) + 1e-12)
    if not len(scores):
        return np.zeros_like(applied)
    return (
        power * np.log(np.maximum(expected_shares(scores - applied, power), _LEAST_SHARE)) - applied
    )


def bias_for_borders(model: Model, labelled: ValidationSet) -> Table:
    """What to take from each class whose labels crowd along its borders, as corrections do.

    Its share of the images would otherwise count twice there, and push the borders too far.
    """
    painted, mapped = np.zeros((2, 2, 256))  # by label: away from borders, and near them
    places, numbers = np.zeros(256), list(model.legend.numbers)
    for region in labelled.regions:
        labels, points = region.predict(model).labels, region.points
        assert points is not None
        is_near = np.minimum(cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, _BORDER_WINDOW), 1)
        at = points.row - region.window.top, points.col - region.window.left
        np.add.at(painted, (is_near[at], points.label), points.weight)
        np.add.at(mapped, (is_near[::3, ::3], labels[::3, ::3]), 1)
        cells = np.c_[points.label, points.row // PATCH_SIDE, points.col // PATCH_SIDE]
        np.add.at(places, np.unique(cells[is_near[at] > 0], axis=0)[:, 0], 1)
    found, usual = (
        (counts[1] / np.maximum(counts.sum(axis=0), 1))[numbers] + _LEAST_NEAR_SHARE
        for counts in (painted, mapped)
    )
    trust = places[numbers] ** 2 / (places[numbers] ** 2 + _FEW_PLACES**2)
    return np.asarray(-trust * np.log(np.maximum(found / usual, 1)))


def bias_for_strokes(model: Model, priors: Table, labelled: ValidationSet) -> Table:
    """What each class needs back of its log-``priors``, to keep the pixels that were painted in it.

    Corrections are the hardest pixels, and leave a model unsure. A rare class would then lose to
    its own small share everywhere, even under its strokes.
    """
    bias = np.zeros(len(priors))
    if (found := labelled.predictions(model)) is None:
        return bias
    scores = np.log(found.probabilities + 1e-12)
    for index, number in enumerate(found.numbers):
        own = scores[found.points.label == number]
        if len(own := own[(own - priors).argmax(axis=1) == index]):
            shortfalls = np.delete(own, index, axis=1).max(axis=1) - own[:, index]
            bias[index] = max(float(np.quantile(shortfalls, _KEPT_SHARE)), 0)
    return bias


def _match(scores: Table, weights: Table, shares: Table) -> Table:
    """What to add to (pixel, class) log-probabilities so that the labels have these shares."""
    bias = np.zeros(len(shares))
    for _ in range(25):
        found = weights @ softmax(_SHARPNESS * (scores + bias), axis=1)
        bias += 0.6 * np.log((shares + 1e-5) / (found + 1e-5))
        bias = (bias - bias @ shares).clip(-_MOST_BIAS, _MOST_BIAS)
    return bias
