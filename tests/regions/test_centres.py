import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from imgfeat.regions import k_centres, nearest_centre


def radius(points, centres):
    return cdist(points, points[list(centres)]).min(axis=1).max()


def best_radius(points, k):
    return min(radius(points, chosen) for chosen in combinations(range(len(points)), k))


def cloud(seed, count, dimensions):
    return np.random.default_rng(seed).normal(size=(count, dimensions))


@given(st.integers(0, 999), st.integers(4, 11), st.integers(1, 5), st.integers(1, 4))
def test_radius_is_within_twice_that_of_brute_force(seed, count, dimensions, k):
    points = cloud(seed, count, dimensions)
    centres = k_centres(points, k, seed)
    assert len(set(centres)) == k
    assert radius(points, centres) <= 2 * best_radius(points, k)


def test_most_small_sets_are_solved_exactly():
    clouds = [cloud(seed, 10, 2) for seed in range(40)]
    ratios = np.array([radius(p, k_centres(p, 3)) / best_radius(p, 3) for p in clouds])
    assert np.mean(ratios < 1 + 1e-9) >= 0.7
    assert ratios.mean() < 1.05


@given(st.integers(0, 999), st.integers(1, 60), st.integers(1, 30))
def test_one_centre_is_exact(seed, count, dimensions):
    points = cloud(seed, count, dimensions)
    assert radius(points, k_centres(points, 1)) == pytest.approx(best_radius(points, 1))


def test_an_outlier_draws_the_centre_unlike_k_means():
    assert k_centres([[0]] * 50 + [[4], [10]], 1).tolist() == [50]


def test_repeated_points_give_no_repeated_centres():
    assert len(k_centres([[1, 1]] * 5 + [[2, 2]] * 5, 4)) == 2


def test_no_points_are_refused():
    with pytest.raises(ValueError, match="needs points"):
        k_centres(np.zeros((0, 2)), 3)


def test_nearest_centre_agrees_with_a_distance_matrix():
    points, centres = cloud(0, 200, 3), cloud(1, 7, 3)
    assert (nearest_centre(points, centres) == cdist(points, centres).argmin(axis=1)).all()


def test_two_million_pixels_take_memory_in_proportion():
    points = np.argwhere(np.ones((1000, 2000), bool))
    tracemalloc.start()
    centres = k_centres(points, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * len(points)
    # The best two centres halve the long side, which gives a radius of 707.
    assert cdist(points[::97], points[centres]).min(axis=1).max() < 2 * 707
