"""Length and branch points of thin objects, from their centre lines."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

from imgfeat.objects.blocks import Integers, MapBlocks, Slices, blocks, corner, with_margin
from imgfeat.objects.components import Regions
from imgfeat.objects.measurements import Doubles

# In pixels. Thinning reaches about as far as an object is wide.
_IMAGE_MARGIN, _VOLUME_MARGIN = 128, 32
_SPUR_RADII = 2.0  # a side branch that is shorter is a bump in the outline
_SMOOTHING_ROUNDS = 6


def measure_skeletons(
    objects: Regions, plane_step: float = 1.0, run: MapBlocks = map
) -> tuple[Doubles, Integers]:
    """By object number: the length of its centre lines in pixels, and its branch points."""
    totals = np.zeros((2, objects.count + 1))
    for numbers, amounts in run(partial(_in_block, objects, plane_step), blocks(objects.shape)):
        for total, amount in zip(totals, amounts, strict=True):
            np.add.at(total, numbers, amount)
    return totals[0], totals[1].astype(np.int64)


def _in_block(objects: Regions, plane_step: float, box: Slices) -> tuple[Integers, Doubles]:
    """For each pixel of a centre line: its object, its length, and 1 for a branch point."""
    is_volume = objects.shape[0] > 1
    margin = _VOLUME_MARGIN if is_volume else _IMAGE_MARGIN
    outer, inner = with_margin(box, (margin,) * 3, objects.shape)
    numbers, spacing = objects[outer], np.array([plane_step, 1, 1])
    kinds = objects.kinds.astype(np.uint8)[numbers]
    owners, amounts = [np.zeros(0, np.int64)], [np.zeros((2, 0))]
    for kind in np.unique(kinds[kinds > 0]):
        inside = _apart(numbers * (kinds == kind))
        points = np.argwhere(skeletonize(inside) if is_volume else skeletonize(inside[0])[None])
        if len(points):
            radii = _radii(inside, points, spacing)
            kept = ((points >= corner(inner)) & (points < [span.stop for span in inner])).all(
                axis=1
            )
            owners.append(numbers[tuple(points[kept].T)])
            amounts.append(_trace(points, radii, spacing)[:, kept])
    return np.concatenate(owners), np.hstack(amounts)


def _apart(numbers: NDArray[np.uint32]) -> NDArray[np.bool_]:
    """The objects' pixels, with a gap where the watershed parted two."""
    inside = numbers > 0
    for axis in range(3):
        number = numbers.swapaxes(0, axis)
        inside.swapaxes(0, axis)[1:] &= (number[1:] == number[:-1]) | (number[:-1] == 0)
    return inside


def _radii(inside: NDArray[np.bool_], points: Integers, spacing: Doubles) -> Doubles:
    """From each point to the object's edge."""
    around = np.argwhere(ndimage.binary_dilation(inside) & ~inside)
    if not len(around):
        return np.zeros(len(points))
    return np.asarray(KDTree(around * spacing).query(points * spacing)[0] - 0.5)


def _trace(points: Integers, radii: Doubles, spacing: Doubles) -> Doubles:
    """Rows for the length that each point adds, and for whether it stands for a branch point."""
    links = _links(points)
    is_spur = _short_segments(links, radii, ends=True)
    links = _among(links, ~is_spur)
    degrees = links.sum(axis=1)
    # Steps between pixel centres are up to 8% too long, so the lines are first pulled straight.
    places = points * spacing
    for _ in range(_SMOOTHING_ROUNDS):
        places = np.where((degrees == 2)[:, None], (places + links @ places / 2) / 2, places)
    one, other = links.nonzero()
    steps = np.linalg.norm(places[one] - places[other], axis=1)
    # Thinning draws each end back by the object's half width.
    tips = (2 - degrees).clip(0) * radii * ~is_spur
    # Where lines cross, thinning often leaves two forks with a short bridge between them.
    is_fork = (degrees > 2) | _short_segments(links, radii, ends=False)
    groups = connected_components(_among(links, is_fork), directed=False)[1]
    forks = np.flatnonzero(degrees > 2)
    branch_points = np.zeros(len(points))
    branch_points[forks[np.unique(groups[forks], return_index=True)[1]]] = 1
    return np.array([np.bincount(one, steps / 2, len(points)) + tips, branch_points])


def _links(points: Integers) -> Any:
    """Neighbouring points, but for diagonals that shorter steps already join."""
    one, other = KDTree(points).query_pairs(1.8, output_type="ndarray").T
    squares = ((points[one] - points[other]) ** 2).sum(axis=1)
    links = sparse.csr_array((len(points),) * 2, dtype=np.int64)
    for square in (1, 2, 3):
        ends = one[squares == square], other[squares == square]
        steps = sparse.csr_array((np.ones(len(ends[0]), np.int64), ends), shape=links.shape)
        steps = steps + steps.T
        links = links + steps - steps * (links @ links > 0)
    return links


def _among(links: Any, kept: NDArray[np.bool_]) -> Any:
    chosen = sparse.diags_array(kept, dtype=np.int64)
    among = chosen @ links @ chosen
    among.eliminate_zeros()
    return among


def _short_segments(links: Any, radii: Doubles, *, ends: bool) -> NDArray[np.bool_]:
    """The points of lines from a fork to an end, or to another fork, within the fork's width."""
    degrees = links.sum(axis=1)
    is_line = degrees <= 2
    count, segments = connected_components(_among(links, is_line), directed=False)
    fork_radii = np.zeros(count)
    np.maximum.at(fork_radii, segments, links @ (radii * ~is_line))
    is_short = np.bincount(segments) <= _SPUR_RADII * fork_radii
    has_end = np.bincount(segments, degrees == 1) > 0
    return np.asarray(is_line & (is_short & (has_end == ends))[segments])
