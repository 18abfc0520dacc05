"""Each family against SciPy, scikit-image or PyWavelets, and the contract that all of them keep."""

from collections import Counter
from dataclasses import replace

import numpy as np
import plain_maths
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plain_maths import described, describer_of, mottled

from imgfeat.filters.bank import Bank, BankEntry
from imgfeat.filters.simd.responses import FAMILIES

every_family = pytest.mark.parametrize("family", FAMILIES)


def only(family, level=0, grid=0):
    grey = describer_of()
    return replace(grey, bank=Bank(grey.bank.channels, (BankEntry(family, 0, level, grid),)))


def feature(family, name, pixels):
    describer = only(family)
    return described(describer, pixels)[..., describer.names.index(f"intensity.{name}@1")]


@every_family
@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (30, 1), (2, 2), (3, 8), (9, 24), (21, 73)])
def test_a_family_matches_its_reference_at_any_size(family, shape):
    pixels, describer = mottled((80, 80), seed=1)[: shape[0], : shape[1]], only(family)
    expected = plain_maths.features(describer, pixels)
    assert_allclose(described(describer, pixels), expected, atol=0.01 if 1 in shape else 1e-3)


@every_family
@pytest.mark.parametrize(("level", "grid"), [(0, 0), (0, 3), (1, 1), (1, 2), (3, 3)])
def test_no_pixel_beyond_the_reach_changes_a_feature(family, level, grid):
    describer, pixels = only(family, level, grid), mottled((131, 131))
    before, farthest = described(describer, pixels), 0
    for place in range(61, 69):
        poked = pixels.copy()
        poked[place, place] ^= 128
        changed = np.argwhere((described(describer, poked) != before).any(axis=2))
        farthest = max(farthest, abs(changed - place).max())
    assert describer.reach * 0.8 <= farthest <= describer.reach


@every_family
@pytest.mark.parametrize("grey_level", [0, 77, 255])
def test_a_flat_image_has_a_level_and_nothing_else(family, grey_level):
    describer = only(family)
    level = (grey_level - describer.scaling.means[0]) / describer.scaling.deviations[0]
    expected = [level * (".centre" in name or ".mean" in name) for name in describer.names]
    found = described(describer, np.full((12, 40), grey_level, np.uint8))
    assert_allclose(found, np.broadcast_to(expected, found.shape), atol=0.05)


@every_family
def test_read_only_and_strided_input_is_read_and_left_alone(family):
    describer, pixels = only(family), mottled((40, 60))
    view = pixels[::-1, ::2].T
    view.flags.writeable = False
    assert_array_equal(described(describer, view), described(describer, view.copy()))
    assert_array_equal(pixels, mottled((40, 60)))


@pytest.mark.parametrize(("channels", "count"), [(1, 25), (3, 37)])
def test_the_thesis_bank_is_its_features_inside_nine_by_nine(channels, count):
    describer, pixels = describer_of(channels, "thesis"), mottled((21, 21), channels)
    kinds = Counter(
        name.split(".")[1].split("(")[0] if "(" in name else name.startswith("intensity.")
        for name in describer.names
    )
    assert kinds == Counter({True: 4, "dct": 9, "gabor": 8, "wavelet": 4, False: count - 25})
    assert len(set(describer.names)) == count
    poked = pixels.copy()
    poked[10, 10] ^= 128
    changed = (described(describer, poked) != described(describer, pixels)).any(axis=2)
    assert_array_equal(changed, np.pad(np.ones((9, 9), bool), 6))
    assert set(describer.names) < set(describer_of(channels).names)


@pytest.mark.parametrize("frequency", [0.125, 0.35])
@pytest.mark.parametrize("angle", [0, 45, 90, 135])
def test_a_grating_excites_the_gabor_filter_named_after_it(frequency, angle):
    rows, cols = np.indices((31, 31))
    along = cols * np.cos(np.radians(angle)) + rows * np.sin(np.radians(angle))
    grating = (128 + 100 * np.sin(2 * np.pi * frequency * along)).astype(np.uint8)
    strongest = described(only("gabor"), grating)[8:-8, 8:-8].mean(axis=(0, 1)).argmax()
    assert only("gabor").names[strongest] == f"intensity.gabor({frequency},{angle})@1"


def test_shape_features_tell_a_ridge_from_a_valley_where_energies_cannot():
    ridge = np.full((21, 21), 100, np.uint8)
    ridge[:, 10] = 155
    valley = 255 - ridge
    assert_allclose(described(only("gabor"), ridge), described(only("gabor"), valley), atol=1e-2)
    assert feature("shape", "hessian_low", ridge)[10, 10] < -0.1
    assert feature("shape", "hessian_high", valley)[10, 10] > 0.1
    assert feature("shape", "peak", ridge)[10, 10] > 0 > feature("shape", "peak", valley)[10, 10]


def test_a_ramp_has_its_slope_as_gradient():
    rows, cols = np.indices((21, 21), np.uint8)
    slope = feature("shape", "gradient", 3 * rows + 4 * cols)[4:-4, 4:-4]
    assert_allclose(slope * describer_of().scaling.deviations[0], 5, rtol=1e-4)


@pytest.mark.parametrize("counts", [1300, 4095, 20_000])
def test_a_bright_flat_area_has_no_contrast(counts):
    """As a saturated cell is, many deviations above the mean of a sparse image."""
    describer = describer_of(1, "thesis")
    sparse = replace(describer.scaling, depth="16-bit", means=(300.0,), deviations=(100.0,))
    found = described(replace(describer, scaling=sparse), np.full((9, 9), counts, np.uint16))
    assert_allclose(found[..., 2:], 0, atol=0.05)
