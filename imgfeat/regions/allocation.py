"""Sharing out images, strokes or regions between the sets, so that each set has every class."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.regions.cells import RoleArray
from imgfeat.regions.roles import SETS

_Shares = NDArray[np.float64]
_UnitNumbers = NDArray[np.integer[Any]]

_AIMS = np.array([0.6, 0.2, 0.2])
# Below these shares a set starts to lack a class. Learning a class comes before scoring it.
_ENOUGH = np.array([0.3, 0.04, 0.04])
_COST_OF_LACK = np.array([1000.0, 1.0, 1.3])
_EACH_SET = np.arange(len(SETS))[:, None]
_DRAWS = 128
_ROUNDING = 1e-9
_LEAST_GAIN = 0.02  # per share moved; about a percentage point off the aim is left alone


def share_out(
    pixels: NDArray[Any], rng: np.random.Generator, settled: NDArray[Any] | None = None
) -> RoleArray:
    """A set for each unit, near 60/20/20 of the units and of every class's pixels.

    ``pixels`` is (unit, class). ``settled`` (set, class) counts pixels that already have a set.
    The best of some random deals is improved one move at a time.
    """
    earlier = np.zeros((len(SETS), pixels.shape[1])) if settled is None else settled
    totals = pixels.sum(axis=0) + earlier.sum(axis=0)
    present = totals > 0
    shares, earlier = pixels[:, present] / totals[present], earlier[:, present] / totals[present]
    units, classes = np.nonzero(shares)
    holdings = _Holdings(earlier, units, classes, shares[units, classes])
    held_out = round(len(shares) * _AIMS[-1])
    dealt = np.repeat([0, 1, 2], [len(shares) - 2 * held_out, held_out, held_out])
    draws = (rng.permutation(dealt) for _ in range(_DRAWS))
    sets = min(
        draws, key=lambda drawn: float(_cost(_EACH_SET, holdings.shares_by_set(drawn)).sum())
    )
    while move := holdings.best_move(sets):
        sets[move.unit] = move.target
    roles: RoleArray = np.array(SETS, np.uint8)[sets]
    return roles


class _Move(NamedTuple):
    target: int
    unit: int


class _Holdings(NamedTuple):
    """Each unit's share of each class that it holds, as parallel arrays."""

    earlier: _Shares  # (set, class)
    units: _UnitNumbers
    classes: _UnitNumbers
    shares: _Shares

    def shares_by_set(self, sets: _UnitNumbers) -> _Shares:
        """Shares by (set, class)."""
        held = self.earlier.copy()
        np.add.at(held, (sets[self.units], self.classes), self.shares)
        return held

    def best_move(self, sets: _UnitNumbers) -> _Move | None:
        """The move of one unit that helps most, if any clearly does."""
        held, own = self.shares_by_set(sets), sets[self.units]
        here, there = held[own, self.classes], held[:, self.classes]
        leaving = _cost(own, here - self.shares) - _cost(own, here) + _LEAST_GAIN * self.shares
        joining = _cost(_EACH_SET, there + self.shares) - _cost(_EACH_SET, there)
        changes = np.array([np.bincount(self.units, leaving + row, len(sets)) for row in joining])
        changes[sets, np.arange(len(sets))] = 0
        if changes.min() > -_ROUNDING:
            return None
        return _Move(*divmod(int(changes.argmin()), len(sets)))


def _cost(sets: _UnitNumbers, held: _Shares) -> _Shares:
    """How far these sets' shares of a class are from the aim."""
    lack = np.maximum(1 - held / _ENOUGH[sets], 0)
    cost: _Shares = (held - _AIMS[sets]) ** 2 + _COST_OF_LACK[sets] * lack
    return cost
