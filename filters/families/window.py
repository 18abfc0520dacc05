"""The 9x9 window in which every built-in filter works, and the arithmetic they share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from math import isclose
from operator import add

from imgfeat.filters.simd.row import PixelRow

RADIUS = 4
SIDE = 2 * RADIUS + 1
NOISE_FLOOR = 0.01  # in standard deviations of the training images

# The window's rows, each starting at its left edge. A response is read at column 0.
WindowRows = Sequence[PixelRow]


@dataclass(frozen=True)
class Family:
    """Built-in features of one plane, written once as arithmetic on rows."""

    names: tuple[str, ...]
    respond: Callable[[WindowRows], Sequence[PixelRow]]
    smooth: bool = False  # varies slowly enough to be computed at every other pixel


def total(terms: Iterable[PixelRow]) -> PixelRow:
    """The sum of some rows, without the zero that ``sum`` would start from."""
    return reduce(add, terms)


def weighted_sum(terms: Sequence[PixelRow], taps: Sequence[float]) -> PixelRow:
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
    return total(term if tap == 1 else term * tap for term, tap in parts if abs(tap) > 1e-12)


def down(rows: WindowRows, taps: Sequence[float]) -> PixelRow:
    """Correlate down the middle of the rows."""
    return weighted_sum(rows[(len(rows) - len(taps)) // 2 :], taps)


def across(
    row: PixelRow, taps: Sequence[float], start: int | None = None, gap: int = 1
) -> PixelRow:
    """Correlate along a row from column ``start`` of the window; by default, in its middle."""
    start = (SIDE - len(taps)) // 2 if start is None else start
    return weighted_sum([row.ahead(start + column * gap) for column in range(len(taps))], taps)


def pool_columns(
    row: PixelRow, count: int, combine: Callable[[PixelRow, PixelRow], PixelRow] = add, gap: int = 1
) -> PixelRow:
    """Combine the first ``count`` columns that are ``gap`` apart, by doubling."""
    if count == 1:
        return row
    if count % 2:
        return combine(pool_columns(row, count - 1, combine, gap), row.ahead((count - 1) * gap))
    half = pool_columns(row, count // 2, combine, gap)
    return combine(half, half.ahead(count // 2 * gap))


def mean_square(rows: WindowRows, gap: int = 1) -> PixelRow:
    """Over as many columns, ``gap`` apart, as there are rows."""
    return pool_columns(total(row * row for row in rows), len(rows), gap=gap) * (1 / len(rows) ** 2)


def mean_and_variance(rows: WindowRows, gap: int = 1) -> tuple[PixelRow, PixelRow]:
    """Likewise. Columns, then their means, are taken about their middle, or bright areas cancel."""
    count = len(rows)

    def moments(terms: WindowRows) -> tuple[PixelRow, PixelRow]:
        middle = terms[count // 2]
        offsets = [term - middle for term in terms if term is not middle]
        mean = total(offsets) * (1 / count)
        return middle + mean, total(o * o for o in offsets) * (1 / count) - mean * mean

    means, within = moments(rows)
    mean, between = moments([means.ahead(column * gap) for column in range(count)])
    return mean, (pool_columns(within, count, gap=gap) * (1 / count) + between).maximum(0)


def log_energy(energy: PixelRow, gain: float = 1.0) -> PixelRow:
    """``octaves(1 + gain * energy / NOISE_FLOOR**2) / 2``: 1 more for twice the contrast."""
    return (energy * (gain / NOISE_FLOOR**2) + 1).octaves() * 0.5
