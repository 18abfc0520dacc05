"""The planes of an image at full, half, quarter... resolution, with mirrored borders.

Sample j of a level lies on sample 2j of the level before it, which is blurred by (1 4 6 4 1) / 16
first. A level has one sample more than half where that is needed to reach the last pixel.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.colour import fill_planes
from imgfeat.filters.families.window import RADIUS, across, weighted_sum
from imgfeat.filters.simd.buffers import (
    ADDRESS,
    CACHE_LINE,
    COLS,
    PITCH,
    PLANE_PITCH,
    ROWS,
    buffer,
    pitch_for,
)
from imgfeat.filters.simd.compiling import kernel, subroutine
from imgfeat.filters.simd.lanes import LANES, Floats, Int, floats_at, vector_code
from imgfeat.filters.simd.row import PixelRow

MOST_SKIPPED_LEVELS = 3
# The last sample of a sparser grid can lie beyond the last pixel, and needs its window too.
_AFTER = RADIUS + 2**MOST_SKIPPED_LEVELS
_BLUR = (1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16)


def samples(pixels: int, level: int) -> int:
    """How many samples, ``2**level`` apart, it takes to span this many pixels."""
    return -(-(pixels - 1) >> level) + 1


@dataclass(frozen=True)
class Pyramid:
    """It lives in this thread's buffer, until the thread builds another."""

    stacks: NDArray[np.int64]  # one row for each level; see `buffers.ADDRESS`
    plane_count: int
    _memory: tuple[int, NDArray[np.float32]]

    def planes(self, level: int, *, writeable: bool = False) -> NDArray[np.float32]:
        """A view of shape (plane, row, col)."""
        address, pitch, plane_pitch, rows, cols = self.stacks[level].tolist()
        start, floats = self._memory
        return np.lib.stride_tricks.as_strided(
            floats[address - start :],
            (self.plane_count, rows, cols),
            (4 * plane_pitch, 4 * pitch, 4),
            writeable=writeable,
        )


def build_pyramid(
    values: NDArray[Any],
    offsets: NDArray[np.float32],
    gains: NDArray[np.float32],
    *,
    farthest: float,
    is_rgb: bool,
    levels: int,
    slabs: NDArray[np.float32] | None = None,
) -> Pyramid:
    """``values`` is (row, col, channel), as uint8, uint16 or float32.

    ``slabs`` are further planes, as (row, col, plane), that are scaled already.
    """
    rows, cols, channels = values.shape
    own = 1 if channels == 1 else channels + 1
    plane_count = own + (0 if slabs is None else slabs.shape[2])
    layout, size = _layout(rows, cols, plane_count, levels)
    memory = buffer("pyramid", size + cols * 3 + 4 * LANES)
    stacks = layout.copy()
    stacks[:, ADDRESS] += memory[0]
    flat = np.ascontiguousarray(values).reshape(rows, -1)
    flat.flags.writeable = False  # numba would compile once more for writable arrays
    fill_planes(flat, offsets, gains, np.float32(farthest), is_rgb, stacks[0], memory[0] + size)
    pyramid = Pyramid(stacks, plane_count, memory)
    if slabs is not None:
        np.moveaxis(slabs, 2, 0).clip(-farthest, farthest, pyramid.planes(0, writeable=True)[own:])
    _fill_levels(stacks, plane_count, memory[0] + size)
    return pyramid


@lru_cache(maxsize=256)
def _layout(rows: int, cols: int, plane_count: int, levels: int) -> tuple[NDArray[np.int64], int]:
    stacks, size = [], 0
    for level in range(levels):
        height, width = samples(rows, level), samples(cols, level)
        pitch = pitch_for(CACHE_LINE + width + LANES)
        plane_pitch = pitch_for(pitch * (RADIUS + height + _AFTER))
        stacks.append((size + RADIUS * pitch + CACHE_LINE, pitch, plane_pitch, height, width))
        size += plane_pitch * plane_count
    return np.array(stacks, np.int64), size


@subroutine
def reflect_index(index: int, length: int) -> int:
    """Reflect an index into ``range(length)`` without repeating the edge."""
    while length > 1 and not 0 <= index < length:
        index = -index if index < 0 else 2 * (length - 1) - index
    return index if length > 1 else 0


@vector_code
def _blur_down(centre: Floats, pitch: Int, cols: Int, out: Floats) -> None:
    for col in cols.steps(LANES):
        rows = [PixelRow.read(centre + pitch * row + col, 1) for row in range(-2, 3)]
        (out + col).store(weighted_sum(rows, _BLUR).at(0))


@vector_code
def _blur_across_and_halve(centre: Floats, cols: Int, out: Floats) -> None:
    for col in cols.steps(LANES - 2):
        (out + col).store(across(PixelRow.read(centre + (col * 2 + -2), 2), _BLUR, start=0).at(0))


@subroutine
def _mirror_borders(address: int, pitch: int, rows: int, cols: int) -> None:
    plane = floats_at(address)
    for step in range(RADIUS + _AFTER):
        col = step - RADIUS if step < RADIUS else cols + step - RADIUS
        source = reflect_index(col, cols)
        for start in range(0, rows * pitch, pitch):
            floats_at(address + start + col)[0] = plane[start + source]
    for step in range(RADIUS + _AFTER):
        row = step - RADIUS if step < RADIUS else rows + step - RADIUS
        to = floats_at(address + row * pitch - RADIUS)
        origin = floats_at(address + reflect_index(row, rows) * pitch - RADIUS)
        for col in range(RADIUS + cols + _AFTER):
            to[col] = origin[col]


@kernel
def _fill_levels(stacks: NDArray[np.int64], plane_count: int, spare: int) -> None:
    for plane in range(plane_count):
        for level in range(len(stacks)):
            address = stacks[level, ADDRESS] + plane * stacks[level, PLANE_PITCH]
            pitch, rows, cols = stacks[level, PITCH], stacks[level, ROWS], stacks[level, COLS]
            if level:
                finer = stacks[level - 1, ADDRESS] + plane * stacks[level - 1, PLANE_PITCH]
                finer_pitch = stacks[level - 1, PITCH]
                for row in range(rows):
                    start = finer + 2 * row * finer_pitch - CACHE_LINE
                    _blur_down(start, finer_pitch, CACHE_LINE + 2 * cols + 1, spare)
                    _blur_across_and_halve(spare + CACHE_LINE, cols, address + row * pitch)
            _mirror_borders(address, pitch, rows, cols)
