"""Class shares and the biases that follow from them, on scores whose truth is known."""

from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import softmax

from imgfeat.pipelines.training.class_areas import (
    bias_for_borders,
    bias_for_strokes,
    expected_shares,
)
from imgfeat.windows import Window


def test_the_shares_of_two_normal_classes_are_found():
    values = np.random.default_rng(0).normal(np.repeat([0, 4], [19_000, 1000]))
    assert_allclose(expected_shares(-0.5 * (values[:, None] - [0, 4]) ** 2, 1), [0.95, 0.05], 0.05)


def test_a_rare_class_keeps_its_strokes_however_unsure_the_model_is():
    priors, labels = np.log([0.99, 0.01]), np.repeat([1, 2], 101)

    def bias(leads):
        scores = np.c_[np.zeros(202), np.r_[np.full(101, -3), leads]] + priors
        points, numbers = SimpleNamespace(label=labels), np.array([1, 2])
        found = SimpleNamespace(points=points, numbers=numbers, probabilities=softmax(scores, 1))
        return bias_for_strokes(None, priors, SimpleNamespace(predictions=lambda _: found))

    assert_allclose(bias(np.linspace(1, 3, 101)), [0, np.log(99) - 1.2], atol=1e-6)
    assert_allclose(bias(np.linspace(5, 9, 101)), [0, 0])


def test_a_class_that_is_painted_along_its_border_loses_that_advantage():
    labels = np.repeat(np.uint8([[1, 2]] * 30), 300, axis=1)  # 1 in 75 pixels is near the border
    model = SimpleNamespace(legend=SimpleNamespace(numbers=(1, 2)))

    def bias(cols, images=80):
        cols = np.array(cols)
        points = SimpleNamespace(row=cols * 0, col=cols, label=labels[0, cols], weight=cols * 0 + 1)
        found = SimpleNamespace(labels=labels)
        region = SimpleNamespace(
            points=points, window=Window(0, 0, 30, 600), predict=lambda _: found
        )
        return bias_for_borders(model, SimpleNamespace(regions=[region] * images))

    assert_allclose(bias([10, 20, 30, 40, 500]), [0, 0])
    assert_allclose(bias([10, 20, 30, 298, 500]), [-np.log(0.27 / 0.03), 0], 0.01)
    assert bias([10, 20, 30, 298, 500], images=1)[0] > -0.05
