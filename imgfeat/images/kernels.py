"""The two loops of image reading that NumPy cannot do quickly."""

import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.compiling import kernel, subroutine

_LANES = 64
_SUB, _UP, _AVERAGE, _PAETH = 1, 2, 3, 4


@kernel
def unfilter(lines: NDArray[np.uint8], pixel_bytes: int) -> NDArray[np.uint8]:
    """Undo PNG's row filters; each line is its filter's number and then its bytes.

    A pixel depends on its left and upper neighbours, so a row cannot be vectorised. A diagonal
    can: each row of a band is a lane, and runs one pixel behind the lane above it.
    """
    rows, cols = len(lines), (lines.shape[1] - 1) // pixel_bytes
    out = np.empty((rows, cols * pixel_bytes), np.uint8)
    diagonals = np.zeros((cols + _LANES + 2, _LANES + 1), np.uint8)  # lane 0 is the row above
    for top in range(0, rows, _LANES):
        count = min(_LANES, rows - top)
        filters = lines[top : top + count, 0].copy()
        for byte in range(pixel_bytes):
            if top:
                _copy(out[top - 1, byte::pixel_bytes], diagonals[1:, 0], cols)
            for lane in range(count):
                _copy(
                    lines[top + lane, 1 + byte :: pixel_bytes],
                    diagonals[lane + 2 :, lane + 1],
                    cols,
                )
            for step in range(2, cols + count + 1):
                _predict(diagonals[step], diagonals[step - 1], diagonals[step - 2], filters)
            for lane in range(count):
                _copy(diagonals[lane + 2 :, lane + 1], out[top + lane, byte::pixel_bytes], cols)
    return out


@subroutine
def _copy(source: NDArray[np.uint8], target: NDArray[np.uint8], count: int) -> None:
    for at in range(count):
        target[at] = source[at]


@subroutine
def _predict(
    now: NDArray[np.uint8],
    last: NDArray[np.uint8],
    before: NDArray[np.uint8],
    filters: NDArray[np.uint8],
) -> None:
    # The casts keep the arithmetic in 16 bits; numba would widen it to 64.
    for lane in range(len(filters)):
        left, up, corner = np.int16(last[lane + 1]), np.int16(last[lane]), np.int16(before[lane])
        rise, run = np.int16(up - corner), np.int16(left - corner)
        to_left, to_up = np.int16(abs(rise)), np.int16(abs(run))
        to_corner = np.int16(abs(np.int16(rise + run)))
        guess = up if to_up <= to_corner else corner
        guess = left if to_left <= min(to_up, to_corner) else guess
        kind = filters[lane]
        guess = guess if kind == _PAETH else np.int16(0)
        guess = np.int16((left + up) >> 1) if kind == _AVERAGE else guess
        guess = up if kind == _UP else guess
        guess = left if kind == _SUB else guess
        now[lane + 1] += guess


@kernel
def blend(
    values: NDArray[np.float32],
    row_places: NDArray[np.uint32],
    row_weights: NDArray[np.float32],
    col_places: NDArray[np.uint32],
    col_weights: NDArray[np.float32],
) -> NDArray[np.float32]:
    """Weighted sums of (row, col, channel) values, down and then across; taps are (output, tap)."""
    rows, cols, count = values.shape
    lines = values.reshape(rows, cols * count)
    out = np.empty((len(row_places), len(col_places), count), np.float32)
    line = np.empty(cols * count, np.float32)
    pixels = line.reshape(cols, count)
    for row in range(len(row_places)):
        line[:] = 0
        for tap in range(row_places.shape[1]):
            source, weight = lines[row_places[row, tap]], row_weights[row, tap]
            for at in range(len(line)):
                line[at] += weight * source[at]
        for channel in range(count):
            for col in range(len(col_places)):
                total = np.float32(0)
                for tap in range(col_places.shape[1]):
                    total += col_weights[col, tap] * pixels[col_places[col, tap], channel]
                out[row, col, channel] = total
    return out
