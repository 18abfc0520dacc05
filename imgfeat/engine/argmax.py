"""From class probabilities on a grid to a label at every pixel."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.filters.pyramid import MOST_SKIPPED_LEVELS
from imgfeat.filters.simd.buffers import ADDRESS, PITCH, PLANE_PITCH, PlaneStack, address_of
from imgfeat.filters.simd.compiling import kernel
from imgfeat.filters.simd.lanes import (
    LANES,
    Accumulator,
    Floats,
    Int,
    Lanes,
    floats_at,
    vector_code,
)
from imgfeat.legend import Labels
from imgfeat.windows import Window


class Decision(NamedTuple):
    labels: Labels
    counts: NDArray[np.int64]  # pixels of each class
    uncertainty_sum: float
    probabilities: NDArray[np.float32]  # (class, row, col); empty unless asked for
    uncertainty: NDArray[np.float32]  # 1 minus the best class's lead; empty unless asked for


def decide(
    scores: PlaneStack,
    grid: int,
    window: Window,
    numbers: NDArray[np.float32],
    *,
    probabilities: bool,
    uncertainty: bool,
) -> Decision:
    """Interpolate ``scores`` over a window, given in pixels from their first sample."""
    count, *spanned = scores.planes.shape
    window.require_inside(tuple((side - 1 << grid) + 1 for side in spanned), "the scores")
    if count != len(numbers):
        raise ImgfeatError(f"There are scores of {count} classes, but {len(numbers)} numbers.")
    rows, cols = window.shape
    labels = np.empty((rows, cols), np.uint8)
    by_class = np.empty((count * probabilities, rows, cols), np.float32)
    uncertainties = np.empty((rows * uncertainty, cols), np.float32)
    spare = PlaneStack.in_buffer("decided_row", count + 2, 1, cols + LANES)
    lane_sums = np.zeros((count + 1, LANES), np.float32)
    counts = np.zeros(count + 1)
    addresses = address_of(numbers), address_of(lane_sums)
    _decide(
        scores.layout,
        (grid, *window),
        addresses,
        spare.layout,
        labels,
        counts,
        by_class,
        uncertainties,
    )
    return Decision(
        labels, counts[:-1].astype(np.int64), float(counts[-1]), by_class, uncertainties
    )


def interpolate(upper: Floats, lower: Floats, lower_eighths: Int, grid: int) -> Lanes:
    """32 pixels of a row that lies between two rows of a grid, starting on a sample."""
    values = upper.load()
    if not grid:
        return values
    values += (lower.load() - values) * (lower_eighths.spread() * 2.0**-MOST_SKIPPED_LEVELS)
    left = values.pick(lane >> grid for lane in range(LANES))
    right = values.pick(-(-lane >> grid) for lane in range(LANES))
    return left + (right - left) * [lane / 2**grid % 1 for lane in range(LANES)]


@vector_code
def _best_classes(
    upper: Floats,
    lower: Floats,
    plane_pitch: Int,
    lower_eighths: Int,
    grid: Int,
    skipped: Int,
    cols: Int,
    count: Int,
    numbers: Floats,
    out: Floats,
    out_pitch: Int,
    lane_sums: Floats,
) -> None:
    """Write rows of labels, uncertainty and each class's probability, and add to the sums."""
    for level in range(MOST_SKIPPED_LEVELS + 1):
        with grid.equals(level):
            for col in cols.steps(LANES):
                best, second, label = (Accumulator(col.spread().like(-1)) for _ in range(3))
                for index in count.steps():
                    offset = index * plane_pitch + (col >> level)
                    probability = interpolate(upper + offset, lower + offset, lower_eighths, level)
                    (out + (index + 2) * out_pitch + col).store(probability)
                    label.now = probability.if_above(
                        best.now, (numbers + index).spread(), label.now
                    )
                    second.now = second.now.maximum(probability.minimum(best.now))
                    best.now = best.now.maximum(probability)
                (out + col).store(label.now)
                (out + out_pitch + col).store((second.now - best.now + 1).maximum(0))
    for col in cols.steps(LANES):
        place = col.spread() + range(LANES)
        inside = (place - skipped.spread() + 1).minimum(cols.spread() - place)
        labels = inside.if_above(0, (out + col).load(), 0)
        for index in count.steps():
            lane_sum = lane_sums + index * LANES
            lane_sum.store(
                lane_sum.load() + abs(labels - (numbers + index).spread()).if_above(0, 0, 1)
            )
        lane_sum = lane_sums + count * LANES
        lane_sum.store(lane_sum.load() + inside.if_above(0, (out + out_pitch + col).load(), 0))


@kernel
def _decide(
    scores: NDArray[np.int64],
    place: tuple[int, int, int, int, int],
    addresses: tuple[int, int],
    spare: NDArray[np.int64],
    labels: Labels,
    totals: NDArray[np.float64],
    probabilities: NDArray[np.float32],
    uncertainty: NDArray[np.float32],
) -> None:
    grid, top, left, bottom, right = place
    numbers, lane_sums = addresses
    skipped, cols, pitch = left % (1 << grid), right - left, spare[PLANE_PITCH]
    for row in range(bottom - top):
        beyond = (top + row) % (1 << grid)
        upper = scores[ADDRESS] + ((top + row) >> grid) * scores[PITCH] + (left >> grid)
        _best_classes(
            upper, upper + (scores[PITCH] if beyond else 0), scores[PLANE_PITCH],
            beyond << (MOST_SKIPPED_LEVELS - grid), grid, skipped, skipped + cols,
            len(totals) - 1, numbers, spare[ADDRESS], pitch, lane_sums,
        )  # fmt: skip
        results = floats_at(spare[ADDRESS] + skipped)
        for col in range(cols):
            labels[row, col] = np.int32(results[col])
        for col in range(cols if len(uncertainty) else 0):
            uncertainty[row, col] = results[pitch + col]
        for index in range(len(probabilities)):
            for col in range(cols):
                probabilities[index, row, col] = results[(index + 2) * pitch + col]
        if row % 32 == 31 or top + row == bottom - 1:  # before float32 sums lose count
            for at in range(len(totals) * LANES):
                totals[at // LANES] += floats_at(lane_sums)[at]
                floats_at(lane_sums)[at] = 0
