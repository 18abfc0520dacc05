import numpy as np
import pytest
from scipy import ndimage

from imgfeat.regions import SETS, Role, thesis_split
from imgfeat.regions.thesis import thesis_roles


@pytest.fixture(scope="module")
def halves():
    labels = np.zeros((150, 260), np.uint8)
    labels[5:145, 5:130], labels[5:145, 130:255] = 1, 4
    return labels


@pytest.mark.parametrize("erosions", [2, 4])
def test_each_set_of_each_class_is_eroded_as_scipy_does(halves, erosions):
    whole = thesis_split(halves, erosions=0, seed=3)
    expected = np.where(halves > 0, Role.BUFFER, 0)
    for number in (1, 4):
        for role in SETS:
            region = (halves == number) & (whole == role)
            core = ndimage.binary_erosion(region, np.ones((3, 3)), erosions)
            assert core.any()
            expected[core] = role
    assert (thesis_split(halves, erosions=erosions, seed=3) == expected).all()


@pytest.mark.parametrize(("erosions", "distance"), [(2, 5), (4, 9)])
def test_only_four_erosions_part_the_windows(halves, erosions, distance):
    roles = thesis_split(halves, erosions=erosions)
    from_learn = ndimage.distance_transform_cdt(roles != Role.LEARN, "chessboard")
    assert from_learn[np.isin(roles, [Role.VALIDATION, Role.TEST])].min() == distance


def test_there_are_30_learn_3_validation_and_1_test_regions():
    dots = np.argwhere(np.ones((2, 17))) * 50
    assert np.bincount(thesis_roles(dots, np.ones(34, np.uint8), 0)).tolist() == [0, 30, 3, 1]


def test_each_seed_is_another_realisation(halves):
    first, again, other = (thesis_split(halves, seed=seed) for seed in (1, 1, 2))
    assert (first == again).all()
    assert ((first == Role.TEST) != (other == Role.TEST)).any()
