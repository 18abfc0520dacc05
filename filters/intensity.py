"""Four statistics of a plane: the intensity features, and the colour features of each channel."""

from functools import reduce

from imgfeat.filters.lanes import Lanes
from imgfeat.filters.window import (
    SIDE,
    Family,
    Rows,
    across,
    box_mean,
    compressed,
    down,
    pooled,
    variance,
)

_BINOMIAL = (0.25, 0.5, 0.25)


def centre(rows: Rows) -> Lanes:
    return across(down(rows, _BINOMIAL), _BINOMIAL)


def _statistics(rows: Rows) -> list[Lanes]:
    """The 3x3 binomial mean; the window's mean; its compressed variance; mid-range minus mean."""
    mean = box_mean(rows)
    highest = pooled(reduce(Lanes.maximum, rows), SIDE, Lanes.maximum)
    lowest = pooled(reduce(Lanes.minimum, rows), SIDE, Lanes.minimum)
    return [centre(rows), mean, compressed(variance(rows)), (highest + lowest) * 0.5 - mean]


STATISTICS = Family(("centre", "mean", "contrast", "skew"), _statistics)
