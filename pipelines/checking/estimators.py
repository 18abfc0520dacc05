"""Estimates from a sample that is stratified by predicted class; docs/checking.md has the method.

The estimates are those of Olofsson et al. (2014). Their intervals, of 1.96 standard errors, have no
width where a stratum shows no mistake, and so miss rare classes. Ours hold every value that a test
at 5% would not reject, as Wilson's interval does for one proportion.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Fractions = NDArray[np.float64]

LEAST_POINTS = 10  # in a stratum, if there are points enough
_ALLOCATION_POWER = 0.6  # 1 would be in proportion to area, and 0 equal for all
_CRITICAL_VALUE = 3.841459  # chi-square with one degree of freedom, at 95%
_DIVERGENCE_POWER = 0.5  # Cressie and Read (1984); 1 is Pearson's test, 0 the likelihood ratio
_HALVINGS = 24


def allocate(pixels: NDArray[Any], points: int) -> NDArray[np.int64]:
    """Share out points among strata of so many pixels. More points never take one from a stratum.

    >>> allocate(np.array([900_000, 99_000, 995, 5, 0]), 300).tolist()
    [225, 60, 10, 5, 0]
    """
    given, claims = np.zeros(len(pixels), np.int64), pixels**_ALLOCATION_POWER
    for _ in range(min(points, int(pixels.sum()))):
        has_room = given < pixels
        if (is_short := has_room & (given < LEAST_POINTS)).any():
            has_room = is_short & (given == given[is_short].min())
        given[np.argmax(has_room * claims / (given + 0.5))] += 1
    return given


@dataclass(frozen=True, eq=False)
class ErrorMatrix:
    """Named points by predicted and true class, and what follows from them.

    Each method gives (estimate, low, high) along its last axis, as fractions from 0 to 1 with a
    95% interval. The estimate is NaN where the points say nothing.

    Parameters
    ----------
    counts : array of shape (predicted, true)
        The classes are in one order on both axes; further true ones may follow.
    pixels : array of shape (predicted,)
        The size of each stratum.
    """

    counts: NDArray[Any]
    pixels: NDArray[Any]

    def shares(self) -> _Fractions:
        """Of the area, for each true class."""
        return self._with_interval(self._weights, self._rates.T)

    def accuracy(self) -> _Fractions:
        return self._with_interval(self._weights, self._rates.diagonal())

    def precisions(self) -> _Fractions:
        """For each predicted class: the user's accuracy."""
        found = self._with_interval(np.eye(len(self.pixels)), self._rates.diagonal())
        found[self.counts.sum(axis=1) == 0] = np.nan
        return found

    def recalls(self) -> _Fractions:
        """For each true class: the producer's accuracy.

        A recall r is possible if "area found - r * true area" may be zero (Fieller's method).
        """
        rates, own = self._rates.T, np.eye(*self.counts.shape).T
        found, areas = (own * rates) @ self._weights, rates @ self._weights
        ends = []
        for side in (-1, 1):
            low, high = np.zeros(len(rates)), np.ones(len(rates))
            for _ in range(_HALVINGS // 2):
                middle = (low + high) / 2
                is_above = self._bound(self._weights * (own - middle[:, None]), rates, side) > 0
                low, high = np.where(is_above, middle, low), np.where(is_above, high, middle)
            ends.append(low if side < 0 else high)
        is_seen = np.asarray(self.counts.any(axis=0))
        recalls = np.stack([found / np.where(is_seen, areas, 1), *ends], axis=-1)
        return np.where(is_seen[:, None], recalls, np.nan)

    def share_errors(self) -> _Fractions:
        """The standard error of each share: equation 10 of Olofsson et al."""
        named = self.counts.sum(axis=1, keepdims=True)
        variances = self._rates * (1 - self._rates) / np.maximum(named - 1, 1)
        return np.asarray(np.sqrt(self._weights**2 @ variances))

    def points_to_halve(self) -> NDArray[np.int64]:
        """How many more points would halve each share's interval, if they fell as these did."""
        factors = np.arange(1.25, 8.01, 0.25)
        shares = [ErrorMatrix(self.counts * f, self.pixels).shares() for f in (1, *factors)]
        now, *later = np.array(shares) @ [0, -1, 1]
        enough = np.minimum((np.array(later) > now / 2).sum(axis=0), len(factors) - 1)
        more: NDArray[np.int64] = np.rint((factors[enough] - 1) * self.counts.sum()).astype(int)
        return more

    @property
    def _weights(self) -> _Fractions:
        return np.asarray(self.pixels / self.pixels.sum())

    @property
    def _rates(self) -> _Fractions:
        """Each stratum's make-up. One without named points is taken as predicted."""
        named = self.counts.sum(axis=1, keepdims=True)
        return np.where(named > 0, self.counts / np.maximum(named, 1), np.eye(*self.counts.shape))

    def _with_interval(self, weights: _Fractions, rates: _Fractions) -> _Fractions:
        low, high = (self._bound(weights, rates, side) for side in (-1, 1))
        return np.stack([(weights * rates).sum(axis=-1), low, high], axis=-1).clip(0, 1)

    def _bound(self, weights: _Fractions, rates: _Fractions, side: int) -> _Fractions:
        """The least (-1) or most (1) that a weighted sum of the strata's rates may be.

        The likeliest rates with a given sum lie on one curve, along which a Lagrange multiplier
        runs. The bound is where their divergence from the rates that were seen becomes too large.
        """
        named = self.counts.sum(axis=1)
        points = named / np.maximum(1 - named / np.maximum(self.pixels, 1), 1e-6)  # finite strata
        weights, rates = np.broadcast_arrays(weights, rates)
        low, high = np.full(rates.shape[:-1], -10.0), np.full(rates.shape[:-1], 40.0)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            moved = _likeliest_rates(rates, points, -side * np.exp(middle)[..., None] * weights)
            is_rejected = _divergence(rates, moved) @ points > _CRITICAL_VALUE
            low, high = np.where(is_rejected, low, middle), np.where(is_rejected, middle, high)
        return np.asarray((weights * moved).sum(axis=-1))


def _likeliest_rates(seen: _Fractions, points: _Fractions, pull: _Fractions) -> _Fractions:
    """The p from 0 to 1 with ``points * (seen - p) == pull * p * (1 - p)``."""
    falling, strength = np.where(pull < 0, 1 - seen, seen), np.abs(pull)  # by symmetry
    root = np.sqrt((points - strength) ** 2 + 4 * strength * points * (1 - falling))
    fallen = 2 * points * falling / np.maximum(points + strength + root, 1e-300)
    return np.asarray(np.where(pull < 0, 1 - fallen, fallen))


def _divergence(seen: _Fractions, expected: _Fractions) -> _Fractions:
    """Cressie and Read's statistic for one point of a binomial sample."""
    power, both = _DIVERGENCE_POWER, ((seen, expected), (1 - seen, 1 - expected))
    total = sum(o * (o / np.maximum(e, 1e-30)) ** power for o, e in both)
    return np.asarray(2 * (total - 1) / (power * (power + 1)))
