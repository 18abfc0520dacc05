"""The estimators against the worked example of Olofsson et al., SciPy, and simulated samples."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from imgfeat.pipelines.checking.estimators import ErrorMatrix, allocate


def test_the_worked_example_of_olofsson_2014():
    """Their tables 8 and 9: a map of ten million pixels of 0.09 ha."""
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    matrix = ErrorMatrix(counts, np.array([200_000, 150_000, 3_200_000, 6_450_000]))
    assert matrix.shares()[:, 0] * 900_000 == pytest.approx([21158, 11686, 285770, 581386], abs=1)
    errors = 1.96 * matrix.share_errors() * 900_000
    assert errors == pytest.approx([6158, 3756, 15510, 16282], abs=1)
    assert matrix.precisions()[:, 0] == pytest.approx([0.88, 0.73, 0.93, 0.96], abs=0.005)
    assert matrix.recalls()[:, 0] == pytest.approx([0.75, 0.85, 0.93, 0.96], abs=0.005)
    assert matrix.accuracy()[0] == pytest.approx(0.95, abs=0.005)


def test_a_bound_is_where_scipys_test_starts_to_reject():
    counts, weights = np.array([[40, 10], [3, 97]]), np.array([0.2, 0.8])
    for share in ErrorMatrix(counts, weights * 1e12).shares()[0, 1:]:

        def expected(first, share=share):
            rates = np.array([first, (share - weights[0] * first) / weights[1]]).clip(1e-9, 1)
            return np.c_[rates, 1 - rates] * counts.sum(axis=1, keepdims=True)

        best = optimize.minimize_scalar(
            lambda first: -(counts * np.log(expected(first))).sum(), bounds=(0.3, 0.95)
        )
        test = stats.power_divergence(counts.ravel(), expected(best.x).ravel(), 2, lambda_=0.5)
        assert test.pvalue == pytest.approx(0.05, abs=1e-3)


def test_intervals_hold_the_truth_also_for_a_rare_class_that_the_map_often_misses():
    population = np.array([[880, 30, 6], [15, 50, 2], [3, 2, 12]]) * 1000  # (predicted, true)
    pixels, true = population.sum(axis=1), population.sum(axis=0)
    right = population.diagonal()
    truth = np.r_[true / true.sum(), right / pixels, right.sum() / true.sum(), right / true]
    rng, quotas, hits, plain_hits = np.random.default_rng(0), allocate(pixels, 300), [], []
    for repeat in range(400):
        counts = np.array(list(map(rng.multivariate_hypergeometric, population, quotas)))
        matrix = ErrorMatrix(counts, pixels)
        recalls = matrix.recalls() if repeat < 60 else np.full((3, 3), np.nan)  # which are slow
        found = np.vstack([matrix.shares(), matrix.precisions(), matrix.accuracy(), recalls])
        hits.append(
            np.ma.masked_where(
                np.isnan(found[:, 0]), np.ptp(np.sign(found[:, 1:].T - truth), 0) > 0
            )
        )
        plain_hits.append(abs(found[2, 0] - truth[2]) <= 1.96 * matrix.share_errors()[2])
    coverage = np.ma.mean(np.ma.array(hits), axis=0)
    assert ((coverage[:7] >= 0.92) & (coverage[:7] <= 0.98)).all(), coverage
    assert (coverage[7:] >= 0.88).all(), coverage
    assert np.mean(plain_hits) < 0.9


def test_the_promised_points_halve_the_interval():
    counts, pixels = np.array([[200, 20], [15, 65]]), np.array([8 * 10**8, 2 * 10**8])
    factor = 1 + ErrorMatrix(counts, pixels).points_to_halve()[0] / 300
    before, after = (np.ptp(ErrorMatrix(counts * f, pixels).shares()[0]) for f in (1, factor))
    assert after / before == pytest.approx(0.49, abs=0.015)


def test_a_stratum_that_is_all_named_is_certain_and_one_that_is_not_at_all_is_open():
    census = ErrorMatrix(np.array([[6, 2], [1, 1]]), np.array([8, 2]))
    assert census.shares()[0] == pytest.approx([0.7] * 3, abs=1e-3)
    blind = ErrorMatrix(np.array([[6, 2], [0, 0]]), np.array([8, 2]))
    assert blind.shares()[0] == pytest.approx([0.6, 0.6, 0.8], abs=1e-3)
    assert np.isnan(blind.precisions()[1]).all()


@given(st.lists(st.sampled_from([0, 1, 7, 500, 10**6, 10**11]), min_size=1), st.integers(1, 200))
def test_points_fit_their_strata_and_more_take_none_away(sizes, points):
    pixels = np.array(sizes)
    quotas = allocate(pixels, points)
    assert quotas.sum() == min(points, pixels.sum())
    assert (quotas <= np.minimum(pixels, allocate(pixels, points + 13))).all()
