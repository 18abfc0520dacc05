"""One row of a bank's features at a time, for training and prediction alike."""

import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.families.dct import DCT
from imgfeat.filters.families.gabor import GABOR
from imgfeat.filters.families.intensity import STATISTICS
from imgfeat.filters.families.shape import SHAPE
from imgfeat.filters.families.wavelet import WAVELET
from imgfeat.filters.families.window import RADIUS
from imgfeat.filters.pyramid import MOST_SKIPPED_LEVELS
from imgfeat.filters.simd.buffers import ADDRESS, PITCH, PLANE_PITCH
from imgfeat.filters.simd.compiling import subroutine
from imgfeat.filters.simd.lanes import LANES, Floats, Int, vector_code
from imgfeat.filters.simd.row import PixelRow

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


def windows_per_step(skip: int) -> int:
    """The lanes that are left once each window has its nine columns."""
    return LANES - (2 * RADIUS >> skip)


@vector_code
def _respond(
    family: Int, skip: Int, centre: Floats, pitch: Int, cols: Int, out: Floats, gap: Int
) -> None:
    for number, definition in enumerate(FAMILIES.values()):
        for skipped in range(MOST_SKIPPED_LEVELS + 1):
            with family.equals(number), skip.equals(skipped):
                for col in cols.steps(windows_per_step(skipped)):
                    left = centre + (col * 2**skipped + -RADIUS)
                    rows = [
                        PixelRow.read(left + pitch * row, 2**skipped)
                        for row in range(-RADIUS, RADIUS + 1)
                    ]
                    for index, response in enumerate(definition.respond(rows)):
                        (out + gap * index + col).store(response.at(0))


@vector_code
def _copy(source: Floats, cols: Int, out: Floats) -> None:
    for col in cols.steps(LANES):
        (out + col).store((source + col).load())


@subroutine
def feature_row(
    steps: NDArray[np.int64],
    stacks: NDArray[np.int64],
    place: tuple[int, int, int, int],
    out: int,
    gap: int,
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
            _respond(steps[step, FAMILY], skip, start, pitch, cols, out, gap)
        out += count * gap
