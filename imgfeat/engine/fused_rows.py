"""Filters and network fused, a row at a time, so that features never leave the cache.

Each grid keeps its last two rows of first-layer sums. A finer row starts from their interpolation
and adds its own features' share; the finest goes straight on through the remaining layers.
"""

import numpy as np
from numpy.typing import NDArray

from imgfeat.engine.packed_network import (
    BIAS,
    GROUP,
    IDENTITY,
    INPUTS,
    KIND,
    OUTPUTS,
    WEIGHTS,
    PackedNetwork,
    later_layers,
    store_group,
    weighted_sums,
)
from imgfeat.filters.bank import Bank
from imgfeat.filters.simd.buffers import ADDRESS, PITCH, PLANE_PITCH, address_of, buffer, pitch_for
from imgfeat.filters.simd.compiling import kernel
from imgfeat.filters.simd.lanes import LANES, Accumulator, Floats, Int, Lanes, vector_code
from imgfeat.filters.simd.responses import feature_row
from imgfeat.windows import Window

# The columns of the table of grids.
_SUMS, _GAP, _COLS, _NEXT_ROW = range(4)


def stream(
    bank: Bank,
    network: PackedNetwork,
    stacks: NDArray[np.int64],
    finest: int,
    region: Window,
    out: NDArray[np.int64],
) -> None:
    """Write the network's outputs for ``region`` into the stack ``out``.

    ``region`` counts samples of grid ``finest``, and its left edge lies on the coarsest grid.
    """
    cols, width = region.shape[1], network.widest
    gap = pitch_for(cols + LANES)
    sizes = [
        len(bank.names) * gap,
        3 * width * LANES,
        2 * width * (gap + 3 * LANES * len(network.first)),
    ]
    features = buffer("features", sum(sizes))[0]
    block = features + sizes[0]
    memory = features, gap, block, block + sizes[1], address_of(network.numbers), width
    grids = np.empty((len(network.first), 4), np.int64)
    place = finest, *region, network.outputs
    _stream(bank.steps, stacks, network.first, network.later, grids, memory, place, out)


def upsample_row(upper: Floats, lower: Floats) -> Lanes:
    """32 samples of the row midway between two rows of half the resolution."""
    both = upper.load() + lower.load()
    left, right = (both.pick((lane + half) // 2 for lane in range(LANES)) for half in (0, 1))
    return (left + right) * 0.25


@vector_code
def _first_layer(
    features: Floats,
    feature_gap: Int,
    inputs: Int,
    weights: Floats,
    bias: Floats,
    upper: Floats,
    lower: Floats,
    coarse_gap: Int,
    kind: Int,
    outputs: Int,
    out: Floats,
    gap: Int,
) -> None:
    for first in outputs.steps(GROUP):
        starts = [Accumulator(bias.spread()) for _ in range(GROUP)]
        with coarse_gap.equals(0):
            for output, start in enumerate(starts):
                start.now = (bias + first + output).spread()
        with coarse_gap.differs(0):
            for output, start in enumerate(starts):
                offset = coarse_gap * (first + output)
                start.now = upsample_row(upper + offset, lower + offset)
        group = weights + first * inputs
        sums = weighted_sums([start.now for start in starts], features, feature_gap, inputs, group)
        store_group(sums, kind, out + first * gap, gap)


@vector_code
def _scatter(block: Floats, count: Int, out: Floats, plane_pitch: Int) -> None:
    for index in count.steps():
        (out + plane_pitch * index).store((block + index * LANES).load())


@kernel
def _stream(
    steps: NDArray[np.int64],
    stacks: NDArray[np.int64],
    first: NDArray[np.int64],
    later: NDArray[np.int64],
    grids: NDArray[np.int64],
    memory: tuple[int, int, int, int, int, int],
    place: tuple[int, int, int, int, int, int],
    out: NDArray[np.int64],
) -> None:
    features, feature_gap, block, sums, numbers, widest = memory
    finest, top, left, bottom, right, outputs = place
    coarsest, width = len(first) - 1, first[0, OUTPUTS]
    cols = right - left
    for grid in range(finest, coarsest + 1):
        grids[grid, _COLS], grids[grid, _NEXT_ROW] = cols, top >> (grid - finest)
        grids[grid, _SUMS], grids[grid, _GAP] = sums, (cols // LANES + 1) * LANES + LANES // 2
        sums += 2 * widest * grids[grid, _GAP] if grid > finest else 0
        cols = cols // 2 + 1

    grid = finest
    while grids[finest, _NEXT_ROW] < bottom:
        row = grids[grid, _NEXT_ROW]
        if grid < coarsest and grids[grid + 1, _NEXT_ROW] <= (row + 1) // 2:
            grid += 1  # the coarser row below this one comes first
            continue
        cols, gap = grids[grid, _COLS], grids[grid, _GAP]
        where = grid, row, left >> (grid - finest), cols
        feature_row(steps, stacks, where, features, feature_gap)
        coarse, coarse_gap = 0, 0
        if grid < coarsest:
            coarse, coarse_gap = grids[grid + 1, _SUMS], grids[grid + 1, _GAP]
        upper = coarse + row // 2 % 2 * widest * coarse_gap
        lower = coarse + (row + 1) // 2 % 2 * widest * coarse_gap
        kept = grids[grid, _SUMS] + row % 2 * widest * gap
        kind = first[grid, KIND] if grid == finest else IDENTITY
        weights, bias = numbers + first[grid, WEIGHTS], numbers + first[grid, BIAS]
        for col in range(0, cols, LANES):
            target, target_gap = (block, LANES) if grid == finest else (kept + col, gap)
            _first_layer(
                features + col, feature_gap, first[grid, INPUTS], weights, bias,
                upper + col // 2, lower + col // 2, coarse_gap, kind, width, target, target_gap,
            )  # fmt: skip
            if grid == finest:
                done = later_layers(kind, width, later, numbers, block, widest)
                start = out[ADDRESS] + (row - top) * out[PITCH]
                _scatter(done, outputs, start + col, out[PLANE_PITCH])
        grids[grid, _NEXT_ROW] += 1
        grid = max(grid - 1, finest)
