"""The split of van der Werf's thesis (section 5.3.1): 30, 3 and 1 k-centres regions per class."""

import cv2
import numpy as np

from imgfeat.legend import Labels
from imgfeat.regions.buffer_zones import group_positions
from imgfeat.regions.cells import CellNumbers, RoleArray
from imgfeat.regions.centres import k_centres, nearest_centre
from imgfeat.regions.roles import SETS, Role

THESIS_CENTRES = (30, 3, 1)


def thesis_split(
    labels: Labels, *, erosions: int = 2, seed: int = 0, centres: tuple[int, ...] = THESIS_CENTRES
) -> RoleArray:
    """Split a label array into learn, validation and test regions, class by class.

    Each set of each class is eroded all round, 8-connected, and what goes becomes ``BUFFER``.
    The thesis erodes twice, which leaves its 9x9 windows overlapping; four erosions part them.
    Thin or small regions may vanish.

    Parameters
    ----------
    labels : uint8 array of shape (row, col)
        Class numbers; 0 is unlabelled.
    erosions
        Pixels taken from the rim of each region.
    seed
        Chooses the centres and deals them.
    centres
        How many regions of each class learn, validate and test.

    Returns
    -------
    uint8 array of shape (row, col)
        The ``Role`` of each pixel; 0 where it is unlabelled.
    """
    labelled = labels > 0
    roles = np.zeros(labels.shape, np.uint8)
    roles[labelled] = thesis_roles(np.argwhere(labelled), labels[labelled], seed, centres)
    region = labels.astype(np.uint16) << 8 | roles
    square = np.ones((2 * erosions + 1,) * 2, np.uint8)
    roles[labelled & (cv2.erode(region, square) != cv2.dilate(region, square))] = Role.BUFFER
    return roles


def thesis_roles(
    places: CellNumbers,
    labels: Labels | CellNumbers,
    seed: int,
    centres: tuple[int, ...] = THESIS_CENTRES,
) -> RoleArray:
    """The set of each labelled place (point, 2), before erosion."""
    rng = np.random.default_rng(seed)
    dealt = np.repeat(np.array(SETS, np.uint8), centres)
    roles = np.empty(len(places), np.uint8)
    for members in group_positions(labels):
        points = places[members]
        found = points[k_centres(points, len(dealt), int(rng.integers(2**32)))]
        roles[members] = rng.permutation(dealt[: len(found)])[nearest_centre(points, found)]
    return roles
