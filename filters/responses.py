"""One row of a bank's features at a time, for training and prediction alike."""

import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.buffers import ADDRESS, PITCH, PLANE_PITCH
from imgfeat.filters.compiling import subroutine
from imgfeat.filters.dct import DCT
from imgfeat.filters.gabor import GABOR
from imgfeat.filters.intensity import STATISTICS
from imgfeat.filters.lanes import LANES, Floats, Int, vector_code
from imgfeat.filters.shape import SHAPE
from imgfeat.filters.wavelet import WAVELET
from imgfeat.filters.window import RADIUS, WINDOWS_PER_STEP

FAMILIES = {
    "statistics": STATISTICS,
    "dct": DCT,
    "gabor": GABOR,
    "wavelet": WAVELET,
    "shape": SHAPE,
}
READY_MADE = -1  # in place of a family's number: the stack holds the features themselves

# The columns of a bank's table of steps. A step reads plane PLANE of stack STACK at every
# 2**SKIP-th sample, and gives COUNT features on the grid whose samples are 2**GRID pixels apart.
FAMILY, STACK, PLANE, SKIP, GRID, COUNT = range(6)


@vector_code
def _respond(family: Int, centre: Floats, pitch: Int, cols: Int, out: Floats, gap: Int) -> None:
    for number, definition in enumerate(FAMILIES.values()):
        with family.equals(number):
            for col in cols.steps(WINDOWS_PER_STEP):
                left = centre + (col + -RADIUS)
                rows = [(left + pitch * row).load() for row in range(-RADIUS, RADIUS + 1)]
                for index, response in enumerate(definition.respond(rows)):
                    (out + gap * index + col).store(response)


@vector_code
def _copy(source: Floats, cols: Int, out: Floats) -> None:
    for col in cols.steps(LANES):
        (out + col).store((source + col).load())


@vector_code
def _keep_even(source: Floats, cols: Int, out: Floats) -> None:
    for col in cols.steps(LANES):
        left, right = (source + col * 2).load(), (source + col * 2 + LANES).load()
        (out + col).store(left.pick(range(0, 2 * LANES, 2), right))


def spare_floats(cols: int, skip: int) -> int:
    """The working memory that `feature_row` needs."""
    widest = max(len(family.names) for family in FAMILIES.values())
    return widest * ((cols << skip) + 5 * LANES)


@subroutine
def feature_row(
    steps: NDArray[np.int64],
    stacks: NDArray[np.int64],
    place: tuple[int, int, int, int],
    out: int,
    gap: int,
    spare: int,
) -> None:
    """Write the features of ``place`` = (grid, row, first col, cols), ``gap`` floats apart.

    Each feature's row may be overrun by up to `LANES` floats.
    """
    grid, row, col, cols = place
    for step in range(len(steps)):
        if steps[step, GRID] != grid:
            continue
        stack, skip, count = steps[step, STACK], steps[step, SKIP], steps[step, COUNT]
        pitch, plane_pitch = stacks[stack, PITCH], stacks[stack, PLANE_PITCH]
        start = stacks[stack, ADDRESS] + steps[step, PLANE] * plane_pitch
        start += (row * pitch + col) << skip
        if steps[step, FAMILY] == READY_MADE:
            for feature in range(count):
                _copy(start + feature * plane_pitch, cols, out + feature * gap)
        else:
            dense_cols = ((cols - 1) << skip) + 1
            dense = spare if skip else out
            dense_gap = (dense_cols // LANES + 3) * LANES + LANES // 2 if skip else gap
            _respond(steps[step, FAMILY], start, pitch, dense_cols, dense, dense_gap)
            for feature in range(count if skip else 0):
                source = dense + feature * dense_gap
                for left in range(skip - 1, -1, -1):
                    target = source if left else out + feature * gap
                    _keep_even(source, ((cols - 1) << left) + 1, target)
        out += count * gap
