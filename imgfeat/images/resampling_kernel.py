"""The loop of resampling, kept apart so that numba is imported only when it is needed."""

import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.simd.compiling import kernel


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
