import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from imgfeat.regions import SETS, Role
from imgfeat.regions.allocation import share_out


def by_set(pixels, roles):
    return np.array([pixels[roles == role].sum(axis=0) for role in SETS])


@given(st.integers(0, 10**6), st.integers(1, 30), st.integers(1, 40))
def test_every_class_is_learned_however_scattered(seed, units, classes):
    rng = np.random.default_rng(seed)
    pixels = 10 ** rng.integers(0, 7, (units, classes)) * (rng.random((units, classes)) < 0.15)
    pixels[0, 0] = 1
    learned = by_set(pixels, share_out(pixels, rng))[0]
    assert ((learned > 0) == pixels.any(axis=0)).all()


def test_a_class_in_two_units_is_learned_and_tested():
    pixels = np.full((10, 2), 100)
    pixels[2:, 1] = 0
    assert sorted(share_out(pixels, np.random.default_rng(0))[:2]) == [Role.LEARN, Role.TEST]


def test_units_that_come_one_by_one_to_many_keep_the_shares():
    rng = np.random.default_rng(0)
    settled = np.array([[600], [200], [200]]) * [100, 50]
    for pixels in rng.integers(1, 200, (200, 1, 2)):
        settled += by_set(pixels, share_out(pixels, rng, settled))
    assert settled.sum(axis=1) / settled.sum() == pytest.approx([0.6, 0.2, 0.2], abs=0.015)
