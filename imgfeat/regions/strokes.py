"""Holding out whole strokes, or k-centres regions of the labels that are too large to go whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from imgfeat.regions.allocation import share_out
from imgfeat.regions.buffer_zones import WINDOW, separate
from imgfeat.regions.cells import CellNumbers, Cells, RoleArray
from imgfeat.regions.centres import k_centres, nearest_centre
from imgfeat.regions.roles import Role

_JOINING_SIDE = WINDOW - 1  # strokes whose windows overlap lie in touching squares of this side
_MOST_GRID_CELLS = 2**24
_MOST_CLUSTERED = 2000
_REGIONS_PER_CLASS = (6, 5, 4, 8)  # by attempt


@dataclass(frozen=True)
class StrokeSplit:
    roles: list[RoleArray]  # of each scene's cells
    unit: Literal["strokes", "regions"]
    gap: int  # the least distance between two sets, in pixels


def split_strokes(
    scenes: Sequence[Cells],
    *,
    reach: int,
    seed: int,
    settled: NDArray[Any] | None = None,
    may_cut: bool = True,
) -> StrokeSplit:
    """Split the labels of a few images, trying again if erosion leaves a set without a class.

    ``settled`` (set, 256) counts the pixels of images that were split before. Without
    ``may_cut`` strokes stay whole, even if a set is then left without a class.
    """
    rng = np.random.default_rng(seed)
    places = np.concatenate([cells.places * cells.side for cells in scenes])
    labels = np.concatenate([cells.labels for cells in scenes])
    pixels = np.concatenate([cells.pixels for cells in scenes])
    numbers, classes = np.unique(labels, return_inverse=True)
    strokes = _join_numberings([number_strokes(cells) for cells in scenes])
    ends = np.cumsum([len(cells.keys) for cells in scenes])[:-1]
    best, best_cover = None, -1
    for regions in _REGIONS_PER_CLASS if may_cut else (1,):
        units = _cut(strokes, places, classes, pixels, regions, seed)
        table = np.bincount(
            units * len(numbers) + classes, pixels, (units.max() + 1) * len(numbers)
        )
        earlier = None if settled is None else settled[:, numbers]
        shared = share_out(table.reshape(-1, len(numbers)), rng, earlier)[units]
        roles, gap = separate(scenes, np.split(shared, ends), reach)
        role = np.concatenate(roles)
        tested, validated = (
            len(np.unique(classes[role == held])) for held in (Role.TEST, Role.VALIDATION)
        )
        if 2 * tested + validated > best_cover:
            best_cover = 2 * tested + validated
            best = StrokeSplit(roles, "regions" if units.max() > strokes.max() else "strokes", gap)
        if tested == validated == len(numbers):
            break
    assert best is not None
    return best


def number_strokes(cells: Cells) -> CellNumbers:
    """Number the connected labels from 0, whatever their class: what is close stays together."""
    places = cells.places * cells.side // max(cells.side, _JOINING_SIDE)
    places -= places.min(axis=0)
    while np.prod(places.max(axis=0) + 1) > _MOST_GRID_CELLS:
        places //= 2
    grid = np.zeros(places.max(axis=0) + 1, np.uint8)
    grid[places[:, 0], places[:, 1]] = 1
    _, components = cv2.connectedComponents(grid, connectivity=8)
    return components[places[:, 0], places[:, 1]].astype(np.int64) - 1


def _join_numberings(parts: list[CellNumbers]) -> CellNumbers:
    starts = np.cumsum([0] + [part.max() + 1 for part in parts[:-1]])
    return np.concatenate([part + start for part, start in zip(parts, starts, strict=True)])


def _cut(
    strokes: CellNumbers,
    places: CellNumbers,
    classes: CellNumbers,
    pixels: CellNumbers,
    regions: int,
    seed: int,
) -> CellNumbers:
    """Cut up the strokes of each class that has too few, around k centres of that class's pixels.

    A cut goes through the neighbouring classes too. Otherwise one class's test region would lie
    among another's learn pixels, and erosion would take it.
    """
    units = strokes.copy()
    for number in np.argsort(-np.bincount(classes, pixels), kind="stable"):
        own = classes == number
        shares = np.bincount(units[own], pixels[own]) / pixels[own].sum()
        largest = np.sort(shares)[::-1]
        if largest[0] <= 0.7 and largest[:2].sum() <= 0.9:
            continue
        for unit in np.flatnonzero(shares * regions > 1.5):
            members = np.flatnonzero(units == unit)
            points = places[members[own[members]]]
            extent = int(np.ptp(points, axis=0).max()) + 1
            k = min(round(shares[unit] * regions), (extent // WINDOW) ** 2)
            if k > 1:
                points = points[:: ceil(len(points) / _MOST_CLUSTERED)]
                region = nearest_centre(places[members], points[k_centres(points, k, seed)])
                units[members] = np.where(region == 0, unit, units.max() + region)
    return units
