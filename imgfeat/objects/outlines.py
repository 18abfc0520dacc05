"""The outlines of connected regions, along pixel edges, traced a band of rows at a time.

An outline is known from its corners alone: in order along a row, or down a column, a region's
corners pair up into the edges between them. Only corners of unfinished rings are kept.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.simd.compiling import kernel
from imgfeat.legend import Labels
from imgfeat.objects.components import Band, ConnectedComponents, Integers

# A corner belongs to one of the four pixels round it: 0 upper left, 1 upper right, 2 and 3 below.
_LOWER_RIGHT = 3


class Rings(NamedTuple):
    """Closed outlines in order of region, an outer one before its holes.

    Each starts at its top left corner and goes right; the last corner is not repeated.
    """

    rows: Integers  # by corner
    cols: Integers
    pinched: NDArray[np.bool_]  # by corner: the region touches itself diagonally here
    starts: Integers  # by ring: its first corner
    regions: Integers
    classes: Labels
    is_outer: NDArray[np.bool_]

    @property
    def ends(self) -> Integers:
        return np.append(self.starts[1:], len(self.rows))


class _Corners(NamedTuple):
    regions: Integers
    rows: NDArray[np.int32]
    cols: NDArray[np.int32]
    pixels: NDArray[np.uint8]
    classes: Labels
    pinched: NDArray[np.bool_]

    def at(self, index: Integers | NDArray[np.bool_]) -> "_Corners":
        return _Corners(*(column[index] for column in self))  # type: ignore[arg-type]


def trace(regions: ConnectedComponents) -> Iterator[Rings]:
    """Give rings as they close; a region's outer ring never comes in a batch before its holes."""
    unfinished: list[_Corners] = []
    above = None
    for band in regions:
        rings, corners = _link([*unfinished, *_corners(band, above)])
        unfinished, above = [corners], band
        if len(rings.starts):
            yield rings
    assert above is not None
    beyond = above._replace(
        top=above.top + len(above.labels),
        labels=np.zeros_like(above.labels[:1]),
        parts=above.parts[:1],
    )
    rings, _ = _link([*unfinished, *_corners(beyond, above)])
    if len(rings.starts):
        yield rings


def _corners(band: Band, above: Band | None) -> Iterator[_Corners]:
    """The corners on the top edge of each of the band's rows."""
    padded = np.zeros((len(band.labels) + 1, band.labels.shape[1] + 2), np.uint8)
    padded[1:, 1:-1] = band.labels
    if above is not None:
        padded[0, 1:-1] = above.labels[-1]
    a, b, c, d = padded[:-1, :-1], padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]
    bends = np.flatnonzero(((a != b) | (c != d)) & ((a != c) | (b != d)))
    rows, cols = np.divmod(bends, a.shape[1])
    classes = [pixel[rows, cols] for pixel in (a, b, c, d)]
    regions = []
    for pixel in range(4):
        row, col = rows + pixel // 2 - 1, (cols + pixel % 2 - 1).clip(0, a.shape[1] - 2)
        region = band.regions[band.parts[row, col]]
        if above is not None:
            region = np.where(row < 0, above.regions[above.parts[-1, col]], region)
        regions.append(np.where(classes[pixel] > 0, region, -1))
    for pixel, region in enumerate(regions):
        beside, across, diagonal = (regions[pixel ^ other] == region for other in (1, 2, 3))
        convex, concave = ~beside & ~across, beside & across & ~diagonal
        found = np.flatnonzero((convex | concave) & (region >= 0))
        yield _Corners(
            region[found],
            (rows[found] + band.top).astype(np.int32),
            cols[found].astype(np.int32),
            np.full(len(found), pixel, np.uint8),
            classes[pixel][found],
            diagonal[found],
        )


def _link(batches: list[_Corners]) -> tuple[Rings, _Corners]:
    """Join corners into rings, and give back those whose rings are still open."""
    corners = _Corners(*map(np.concatenate, zip(*batches, strict=True)))
    corners = corners.at(
        np.lexsort((corners.pixels % 2, corners.cols, corners.rows, corners.regions))
    )
    # Where a region touches itself diagonally, the lower pixel's corner takes the edge above.
    # That parts the rings there, as valid polygons need, and no ring touches itself.
    down = np.lexsort((corners.pixels < 2, corners.rows, corners.cols, corners.regions))
    partner, order, starts = (np.empty_like(down) for _ in range(3))
    length, count = _follow(down, corners.regions, corners.cols, partner, order, starts)
    order, starts = order[:length], starts[:count]
    first = corners.at(order[starts])
    rings = Rings(
        corners.rows[order].astype(np.int64),
        corners.cols[order].astype(np.int64),
        corners.pinched[order],
        starts,
        first.regions,
        first.classes,
        first.pixels == _LOWER_RIGHT,
    )
    is_open = np.ones(len(down), bool)
    is_open[order] = False
    return rings, corners.at(is_open)


@kernel
def _follow(
    down: Integers,
    regions: Integers,
    cols: NDArray[np.int32],
    partner: Integers,
    order: Integers,
    starts: Integers,
) -> tuple[int, int]:
    """Walk each ring. Corners 2n and 2n + 1 share a level edge; ``down`` pairs the upright ones."""
    place = 0
    while place < len(down):
        upper, lower = down[place], down[place + 1 if place + 1 < len(down) else place]
        if upper != lower and regions[upper] == regions[lower] and cols[upper] == cols[lower]:
            partner[upper], partner[lower] = lower, upper
            place += 2
        else:
            partner[upper] = -1
            place += 1
    length = count = 0
    for first in range(0, len(down), 2):
        corner, end = first, length
        while corner >= 0 and partner[corner] >= 0:
            order[end], order[end + 1] = corner, corner ^ 1
            end += 2
            following = partner[corner ^ 1]
            partner[corner] = partner[corner ^ 1] = -1
            corner = following
        if corner == first and end > length:
            starts[count] = length
            length, count = end, count + 1
    return length, count
