"""Sharing out images, strokes or regions between the sets, so that each set has every class."""

from typing import Any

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

    The best of some random deals is improved one move at a time.

    Parameters
    ----------
    pixels : array of shape (unit, class)
        The labelled pixels of each image, stroke or region.
    rng
        Draws the deals.
    settled : array of shape (set, class), optional
        Pixels that already have a set.

    Returns
    -------
    uint8 array of shape (unit,)
        Values of ``SETS``.
    """
    earlier = np.zeros((len(SETS), pixels.shape[1])) if settled is None else settled
    totals = np.maximum(pixels.sum(axis=0) + earlier.sum(axis=0), 1)
    units, classes = np.nonzero(pixels)
    shares = pixels[units, classes] / totals[classes]

    def by_set(sets: _UnitNumbers) -> _Shares:
        held: _Shares = earlier / totals
        np.add.at(held, (sets[units], classes), shares)
        return held

    held_out = round(len(pixels) * _AIMS[-1])
    dealt = np.repeat([0, 1, 2], [len(pixels) - 2 * held_out, held_out, held_out])
    draws, present = (rng.permutation(dealt) for _ in range(_DRAWS)), np.unique(classes)
    sets = min(draws, key=lambda drawn: float(_cost(_EACH_SET, by_set(drawn)[:, present]).sum()))
    while True:
        held, own = by_set(sets), sets[units]
        here, there = held[own, classes], held[:, classes]
        leaving = _cost(own, here - shares) - _cost(own, here) + _LEAST_GAIN * shares
        joining = _cost(_EACH_SET, there + shares) - _cost(_EACH_SET, there)
        changes = np.array([np.bincount(units, leaving + row, len(sets)) for row in joining])
        changes[sets, np.arange(len(sets))] = 0
        if changes.min() > -_ROUNDING:
            return np.array(SETS, np.uint8).take(sets)
        target, unit = divmod(int(changes.argmin()), len(sets))
        sets[unit] = target


def _cost(sets: _UnitNumbers, held: _Shares) -> _Shares:
    """How far these sets' shares of a class are from the aim."""
    lack = np.maximum(1 - held / _ENOUGH[sets], 0)
    cost: _Shares = (held - _AIMS[sets]) ** 2 + _COST_OF_LACK[sets] * lack
    return cost
