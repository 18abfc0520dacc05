"""The 9x9 window in which every built-in filter works, and the arithmetic they share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from math import isclose
from operator import add

from imgfeat.filters.lanes import LANES, Lanes

RADIUS = 4
SIDE = 2 * RADIUS + 1
WINDOWS_PER_STEP = LANES - 2 * RADIUS
NOISE_FLOOR = 0.01  # in standard deviations of the training images

# Nine rows of pixels. Lane i of a response belongs to the window whose left edge is lane i.
Rows = Sequence[Lanes]


@dataclass(frozen=True)
class Family:
    """Built-in features of one plane, written once as vector arithmetic."""

    names: tuple[str, ...]
    respond: Callable[[Rows], Sequence[Lanes]]
    smooth: bool = False  # varies slowly enough to be computed at every other pixel


def total(terms: Iterable[Lanes]) -> Lanes:
    return reduce(add, terms)


def weighted(terms: Sequence[Lanes], taps: Sequence[float]) -> Lanes:
    """``sum(tap * term)``, with one product for each pair of equal or opposite outer taps."""
    parts = []
    for first, last in zip(range((len(taps) + 1) // 2), reversed(range(len(taps))), strict=False):
        if first == last:
            parts.append((terms[first], taps[first]))
        elif isclose(taps[first], taps[last]):
            parts.append((terms[first] + terms[last], taps[first]))
        elif isclose(taps[first], -taps[last]):
            parts.append((terms[first] - terms[last], taps[first]))
        else:
            parts += [(terms[first], taps[first]), (terms[last], taps[last])]
    return total(term * tap for term, tap in parts if abs(tap) > 1e-12)


def down(rows: Rows, taps: Sequence[float]) -> Lanes:
    """Correlate down the middle of the rows."""
    return weighted(rows[(len(rows) - len(taps)) // 2 :], taps)


def across(row: Lanes, taps: Sequence[float], start: int | None = None) -> Lanes:
    """Correlate along a row from column ``start`` of the window; by default, in its middle."""
    start = (SIDE - len(taps)) // 2 if start is None else start
    return weighted([row.ahead(start + column) for column in range(len(taps))], taps)


def pooled(row: Lanes, width: int, combine: Callable[[Lanes, Lanes], Lanes] = add) -> Lanes:
    """Combine the first ``width`` columns of the window, by doubling."""
    if width == 1:
        return row
    if width % 2:
        return combine(pooled(row, width - 1, combine), row.ahead(width - 1))
    half = pooled(row, width // 2, combine)
    return combine(half, half.ahead(width // 2))


def box_mean(rows: Rows) -> Lanes:
    """The mean of a square as wide as there are rows."""
    return pooled(total(rows), len(rows)) * (1 / len(rows) ** 2)


def mean_square(rows: Rows) -> Lanes:
    return box_mean([row * row for row in rows])


def variance(rows: Rows) -> Lanes:
    """Within columns plus between them, each about its middle, or bright areas would cancel."""
    middle = len(rows) // 2

    def moments(terms: Rows) -> tuple[Lanes, Lanes]:
        offsets = [term - terms[middle] for index, term in enumerate(terms) if index != middle]
        mean = total(offsets) * (1 / len(terms))
        return terms[middle] + mean, total(o * o for o in offsets) * (1 / len(terms)) - mean * mean

    means, within = moments(rows)
    _, between = moments([means.ahead(column) for column in range(len(rows))])
    return (pooled(within, len(rows)) * (1 / len(rows)) + between).maximum(0)


def compressed(energy: Lanes) -> Lanes:
    """``octaves(1 + energy / NOISE_FLOOR**2) / 2``: 0 when flat, 1 more for twice the contrast."""
    return (energy * NOISE_FLOOR**-2 + 1).octaves() * 0.5
