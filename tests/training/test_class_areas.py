"""Class shares and the biases that follow from them, on scores whose truth is known."""

from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import softmax

from imgfeat.pipelines.training.class_areas import bias_for_strokes, expected_shares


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
