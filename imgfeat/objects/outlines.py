"""The outlines of connected regions, along pixel edges, traced a band of rows at a time.

An outline is known from its corners alone: in order along a row, or down a column, a region's
corners pair up into the edges between them. Only corners of unfinished rings are kept.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.simd.compiling import kernel
from imgfeat.objects.blocks import Integers, Volume, bands_with_row_above

# A corner belongs to one of the four pixels round it: 0 upper left, 1 upper right, 2 and 3 below.
_LOWER_RIGHT = 3
_LINE_COLOUR = (255, 235, 0)


class Rings(NamedTuple):
    """Closed outlines in order of region, an outer one before its holes.

    Each starts at its top left corner and goes right; the last corner is not repeated.
    """

    rows: Integers  # by corner
    cols: Integers
    starts: Integers  # by ring: its first corner
    regions: Integers
    is_outer: NDArray[np.bool_]


class _Corners(NamedTuple):
    regions: Integers
    rows: NDArray[np.int32]
    cols: NDArray[np.int32]
    pixels: NDArray[np.uint8]

    def at(self, index: Integers | NDArray[np.bool_]) -> "_Corners":
        return _Corners(*(column[index] for column in self))  # type: ignore[arg-type]


def trace(plane: Volume) -> Iterator[Rings]:
    """Give rings as they close; a region's outer ring never comes in a batch before its holes.

    ``plane`` numbers regions that are each connected through the sides of their pixels.
    """
    unfinished: list[_Corners] = []
    top = 0
    for band in bands_with_row_above(plane):
        rings, corners = _link([*unfinished, _corners(band, top)])
        unfinished, top = [corners], top + len(band) - 1
        yield rings
    yield _link([*unfinished, _corners(np.pad(band[-1:], ((0, 1), (0, 0))), top)])[0]


def _corners(band: NDArray[np.uint32], top: int) -> _Corners:
    """The corners between each row and the next: by row, by column, and left pixels first."""
    padded = np.zeros((len(band), band.shape[1] + 2), np.uint32)
    padded[:, 1:-1] = band
    found = np.empty((4, padded.size // 16), np.int64)
    if (count := _find_corners(padded, found)) > found.shape[1]:
        _find_corners(padded, found := np.empty((4, count), np.int64))
    regions, rows, cols, pixels = found[:, :count]
    return _Corners(regions, np.int32(rows + top), np.int32(cols), np.uint8(pixels))  # type: ignore[arg-type]


@kernel
def _find_corners(numbers: NDArray[np.uint32], found: Integers) -> int:
    """Fill a column for each corner, as far as there is room, and count them all."""
    count = 0
    for row in range(numbers.shape[0] - 1):
        for col in range(numbers.shape[1] - 1):
            a, b = numbers[row, col], numbers[row, col + 1]
            c, d = numbers[row + 1, col], numbers[row + 1, col + 1]
            if (a == b and c == d) or (a == c and b == d):
                continue
            around = a, b, c, d
            for pixel in (0, 2, 1, 3):
                own = around[pixel]
                beside, across = around[pixel ^ 1] == own, around[pixel ^ 2] == own
                if own and beside == across and not (beside and around[pixel ^ 3] == own):
                    if count < found.shape[1]:
                        found[0, count], found[1, count] = own, row
                        found[2, count], found[3, count] = col, pixel
                    count += 1
    return count


def _link(batches: list[_Corners]) -> tuple[Rings, _Corners]:
    """Join corners into rings, and give back those whose rings are still open."""
    corners = _Corners(*map(np.concatenate, zip(*batches, strict=True)))
    corners = corners.at(np.argsort(corners.regions, kind="stable"))
    # Where a region touches itself diagonally, the lower pixel's corner takes the edge above.
    # That parts the rings there, as valid polygons need, and no ring touches itself.
    in_row_order = np.argsort(2 * corners.rows + (corners.pixels < 2), kind="stable")
    columns = corners.regions << 31 | corners.cols
    down = in_row_order[np.argsort(columns[in_row_order], kind="stable")]
    partner, order, starts = (np.empty_like(down) for _ in range(3))
    length, count = _follow(down, corners.regions, corners.cols, partner, order, starts)
    order, starts = order[:length], starts[:count]
    first = corners.at(order[starts])
    rings = Rings(
        corners.rows[order].astype(np.int64),
        corners.cols[order].astype(np.int64),
        starts,
        first.regions,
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


def draw_outlines(
    rgb: NDArray[np.uint8], numbers: NDArray[Any], inner: tuple[slice, ...] = ()
) -> NDArray[np.uint8]:
    """A picture with a line one pixel wide around and between its objects.

    ``numbers`` is (row, col); if it has a margin, ``inner`` is the picture's place in it.
    """
    is_edge = np.zeros(numbers.shape, bool)
    is_edge[1:] = numbers[1:] != numbers[:-1]
    is_edge[:, 1:] |= numbers[:, 1:] != numbers[:, :-1]
    return np.where(is_edge[inner][..., None], np.array(_LINE_COLOUR, np.uint8), rgb)
