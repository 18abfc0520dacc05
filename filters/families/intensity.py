"""Four statistics of a plane: the intensity features, and the colour features of each channel."""

from functools import reduce

from imgfeat.filters.families.window import (
    SIDE,
    Family,
    WindowRows,
    across,
    down,
    log_energy,
    mean_and_variance,
    pool_columns,
)
from imgfeat.filters.simd.row import PixelRow

_BINOMIAL = (0.25, 0.5, 0.25)


def centre(rows: WindowRows) -> PixelRow:
    """The binomially weighted mean of the window."""
    return across(down(rows, _BINOMIAL), _BINOMIAL)


def _statistics(rows: WindowRows) -> list[PixelRow]:
    """The 3x3 binomial mean; the window's mean; its compressed variance; mid-range minus mean."""
    mean, variance = mean_and_variance(rows)
    highest = pool_columns(reduce(PixelRow.maximum, rows), SIDE, PixelRow.maximum)
    lowest = pool_columns(reduce(PixelRow.minimum, rows), SIDE, PixelRow.minimum)
    return [centre(rows), mean, log_energy(variance), (highest + lowest) * 0.5 - mean]


STATISTICS = Family(("centre", "mean", "contrast", "skew"), _statistics)
