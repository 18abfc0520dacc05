"""A bank's features at chosen pixels, computing only the stretches of rows around them."""

import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.bank import Bank
from imgfeat.filters.simd.buffers import COLS, buffer
from imgfeat.filters.simd.compiling import kernel
from imgfeat.filters.simd.lanes import LANES, floats_at
from imgfeat.filters.simd.responses import feature_row, windows_per_step

# Stretches overlap by one sample, so that a pixel's two neighbours lie in the same one.
_STRETCH = windows_per_step(0) - 1


def features_at(
    bank: Bank, stacks: NDArray[np.int64], rows: NDArray[np.integer], cols: NDArray[np.integer]
) -> NDArray[np.float32]:
    """Shape (point, feature). ``stacks`` holds the pyramid's levels, then the unfused features."""
    features = np.zeros((len(rows), len(bank.names)), np.float32)
    order = np.argsort(rows, kind="stable")
    points = np.array([rows[order], cols[order], order], np.int64)
    held_rows = np.empty((int(stacks[0, COLS]) // _STRETCH + 1, 2), np.int64)
    store, _ = buffer("features", held_rows.size * len(bank.names) * LANES)
    _gather(bank.steps, stacks, bank.by_grid, points, held_rows, store, features)
    return features


@kernel
def _gather(
    steps: NDArray[np.int64],
    stacks: NDArray[np.int64],
    by_grid: NDArray[np.int64],
    points: NDArray[np.int64],
    held_rows: NDArray[np.int64],
    store: int,
    features: NDArray[np.float32],
) -> None:
    for grid in range(len(by_grid)):
        count, spacing = by_grid[grid, 0], 1 << grid
        last_col = (stacks[0, COLS] + spacing - 2) >> grid
        for stretch in range(len(held_rows)):
            held_rows[stretch, 0] = held_rows[stretch, 1] = -1
        for point in range(points.shape[1] if count else 0):
            y, x, index = points[0, point], points[1, point], points[2, point]
            stretch, col = (x >> grid) // _STRETCH, (x >> grid) % _STRETCH
            lower, right = np.float32(y % spacing / spacing), np.float32(x % spacing / spacing)
            next_col = 1 if right else 0
            for below in range(2 if lower else 1):
                row = (y >> grid) + below
                held = store + (stretch * 2 + row % 2) * count * LANES
                if held_rows[stretch, row % 2] != row:
                    held_rows[stretch, row % 2] = row
                    first = stretch * _STRETCH
                    place = grid, row, first, min(_STRETCH + 1, last_col + 1 - first)
                    feature_row(steps, stacks, place, held, LANES)
                share = lower if below else np.float32(1) - lower
                values = floats_at(held + col)
                for feature in range(count):
                    here, there = values[feature * LANES], values[feature * LANES + next_col]
                    column = np.uint64(by_grid[grid, feature + 1])
                    features[index, column] += share * (here + right * (there - here))
