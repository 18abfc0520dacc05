"""Sharing out images, strokes or regions between the sets, so that each set has every class."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.regions.cells import RoleArray
from imgfeat.regions.roles import SETS

_Shares = NDArray[np.float64]

_AIMS = np.array([0.6, 0.2, 0.2])[:, None]
# Below these shares a set starts to lack a class. Learning a class comes before scoring it.
_ENOUGH = np.array([0.3, 0.04, 0.04])[:, None]
_COST_OF_LACK = np.array([1000.0, 1.0, 1.3])[:, None]
_DRAWS = 128
_LEAST_GAIN = 1e-3


def share_out(
    pixels: NDArray[Any], rng: np.random.Generator, settled: NDArray[Any] | None = None
) -> RoleArray:
    """A set for each unit, near 60/20/20 of the units and of every class's pixels.

    ``pixels`` is (unit, class). ``settled`` (set, class) counts pixels that already have a set.
    Every class gets learn pixels.
    """
    earlier = np.zeros((len(SETS), pixels.shape[1])) if settled is None else settled
    totals = pixels.sum(axis=0) + earlier.sum(axis=0)
    present = totals > 0
    shares, earlier = pixels[:, present] / totals[present], earlier[:, present] / totals[present]
    count = len(shares)
    held_out = round(count * _AIMS[-1, 0])
    dealt = np.repeat([0, 1, 2], [count - 2 * held_out, held_out, held_out])
    draws = (rng.permutation(dealt) for _ in range(_DRAWS))
    sets = min(draws, key=lambda drawn: float(_cost(earlier + _members(drawn) @ shares)))
    roles: RoleArray = np.array(SETS, np.uint8)[_improved(sets, shares, earlier)]
    return roles


def _members(sets: NDArray[Any]) -> _Shares:
    members: _Shares = np.eye(len(SETS))[:, sets]
    return members


def _cost(held: _Shares) -> _Shares:
    """How far the shares (..., set, class) are from the aim."""
    lack = np.maximum(1 - held / _ENOUGH, 0)
    cost: _Shares = ((held - _AIMS) ** 2 + _COST_OF_LACK * lack).sum(axis=(-2, -1))
    return cost


def _improved(sets: NDArray[Any], shares: _Shares, earlier: _Shares) -> NDArray[Any]:
    """Move one unit at a time for as long as that clearly helps."""
    for _ in range(2 * len(sets)):
        members = _members(sets)
        held = earlier + members @ shares
        without = held - members.T[:, :, None] * shares[:, None, :]
        costs = np.array([_cost(without + to * shares[:, None]) for to in np.eye(3)[:, :, None]])
        target, unit = np.unravel_index(costs.argmin(), costs.shape)
        if costs[target, unit] > _cost(held) - _LEAST_GAIN:
            break
        sets[unit] = target
    # A class scattered over very many units gains too little from any one move.
    for number in np.flatnonzero((earlier + _members(sets) @ shares)[0] == 0):
        sets[shares[:, number].argmax()] = 0
    return sets
