"""Eroding the sets where they meet, and nowhere else, so that thin strokes survive.

Distances are the larger of the row and column offsets, since filter windows are square.
"""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from imgfeat.regions.cells import CellNumbers, Cells, RoleArray
from imgfeat.regions.roles import Role

WINDOW = 9  # pixels this far apart have disjoint 9x9 windows

_TILE = 256
_COARSE_SIDE = 8


def separate(
    scenes: Sequence[Cells], roles: Sequence[RoleArray], reach: int
) -> tuple[list[RoleArray], int]:
    """The roles with a buffer between the sets, and the least distance left between two sets.

    That is at least ``WINDOW``. It grows towards disjoint windows of radius ``reach`` for as long
    as each class keeps half of its validation pixels and half of its test pixels.
    """
    widest = max(WINDOW, 2 * reach + 1)
    eroded = [_erode(cells, own) for cells, own in zip(scenes, roles, strict=True)]
    gaps = [_gaps(cells, own, widest) for cells, own in zip(scenes, eroded, strict=True)]
    role, cell_gap = np.concatenate(eroded), np.concatenate(gaps)
    label = np.concatenate([cells.labels for cells in scenes])
    held = (role == Role.VALIDATION) | (role == Role.TEST)
    groups, held_gap = (label << 8 | role)[held], cell_gap[held]
    medians = (int(np.median(held_gap[groups == group])) for group in np.unique(groups))
    gap = min(medians, default=widest)
    for own, own_gaps in zip(eroded, gaps, strict=True):
        own[own_gaps < gap] = Role.BUFFER
    return eroded, gap


def _erode(cells: Cells, roles: RoleArray) -> RoleArray:
    """Sets that touch give up half a window each, but a class keeps most of its learn pixels."""
    roles, places, labels = roles.copy(), cells.places, cells.labels

    def near(role: Role, others: list[Role], distance: int) -> NDArray[np.intp]:
        own, other = np.flatnonzero(roles == role), np.isin(roles, others)
        return own[_clearance(places[own], places[other], cells.side, distance) < distance]

    half = WINDOW // 2 + 1
    rim = near(Role.LEARN, [Role.VALIDATION, Role.TEST], half)
    learned = np.bincount(labels[roles == Role.LEARN], minlength=256)
    can_spare = 2 * np.bincount(labels[rim], minlength=256) <= learned
    roles[rim[can_spare[labels[rim]]]] = Role.BUFFER
    roles[near(Role.VALIDATION, [Role.TEST], half)] = Role.BUFFER
    roles[near(Role.VALIDATION, [Role.LEARN], WINDOW)] = Role.BUFFER
    roles[near(Role.TEST, [Role.LEARN, Role.VALIDATION], WINDOW)] = Role.BUFFER
    return roles


def _gaps(cells: Cells, roles: RoleArray, widest: int) -> CellNumbers:
    """How far each held-out cell is, at least, from the sets before its own."""
    side = max(cells.side, _COARSE_SIDE)
    places = cells.places // (side // cells.side)
    gaps: CellNumbers = np.full(len(roles), widest)
    for role in (Role.VALIDATION, Role.TEST):
        own = roles == role
        gaps[own] = _clearance(places[own], places[roles < role], side, widest)
    return gaps.clip(WINDOW)


def _clearance(places: CellNumbers, others: CellNumbers, side: int, limit: int) -> CellNumbers:
    """A lower bound, up to ``limit``, on the pixel distance from each cell to any of the others.

    ``others`` are sorted by row. Only boxes around the cells are looked at.
    """
    halo = -(-limit // side) + 1
    steps = np.full(len(places), halo)
    tile = places[:, 0] // _TILE << 32 | places[:, 1] // _TILE
    other_rows = np.ascontiguousarray(others[:, 0])
    for own in group_positions(tile):
        low, high = places[own].min(axis=0) - halo, places[own].max(axis=0) + halo + 1
        band = others[slice(*other_rows.searchsorted([low[0], high[0]]))]
        close = band[(band[:, 1] >= low[1]) & (band[:, 1] < high[1])] - low
        if len(close):
            free = np.ones(high - low, np.uint8)
            free[close[:, 0], close[:, 1]] = 0
            rows, cols = (places[own] - low).T
            steps[own] = cv2.distanceTransform(free, cv2.DIST_C, 3)[rows, cols]
    bound: CellNumbers = np.clip((steps - 1) * side + 1, 0, limit)
    return bound


def group_positions(keys: NDArray[Any]) -> list[NDArray[np.intp]]:
    """The positions of each distinct key, in order of key."""
    if not len(keys):
        return []
    order = keys.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
