"""Working memory that each thread reuses, because fresh pages cost more than the filters do."""

import threading
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.simd.lanes import LANES

CACHE_LINE = 16  # floats
_SLACK = 24 * LANES  # the sparsest grid reads eight vectors at a time
_kept = threading.local()

# The columns of a row that says where a stack of planes lies in memory, counted in floats.
ADDRESS, PITCH, PLANE_PITCH, ROWS, COLS = range(5)


def buffer(purpose: str, floats: int) -> tuple[int, NDArray[np.float32]]:
    """Aligned memory and its address, good until this thread asks for the same purpose again."""
    held: tuple[int, NDArray[np.float32]] | None = getattr(_kept, purpose, None)
    if held is None or len(held[1]) < floats + _SLACK:
        memory = np.zeros(floats + floats // 4 + 2 * _SLACK, np.float32)
        skipped = _SLACK // 2 + -address_of(memory) % CACHE_LINE
        held = address_of(memory) + skipped, memory[skipped:]
        setattr(_kept, purpose, held)
    return held


def address_of(floats: NDArray[np.float32]) -> int:
    """Where an array starts, counted in floats, as the kernels take it."""
    return int(floats.ctypes.data) // 4


def pitch_for(floats: int) -> int:
    """An odd number of cache lines, so that successive rows do not fight over one cache set."""
    return ((floats + CACHE_LINE - 1) // CACHE_LINE | 1) * CACHE_LINE


class PlaneStack(NamedTuple):
    """Planes in one of this thread's buffers."""

    layout: NDArray[np.int64]  # see `ADDRESS`
    planes: NDArray[np.float32]  # a view of shape (plane, row, col)

    @classmethod
    def in_buffer(cls, purpose: str, count: int, rows: int, cols: int) -> Self:
        pitch = pitch_for(cols + LANES)
        plane_pitch = pitch_for(pitch * rows)
        address, floats = buffer(purpose, count * plane_pitch)
        strides = 4 * plane_pitch, 4 * pitch, 4
        planes = np.ndarray((count, rows, cols), np.float32, floats.data, strides=strides)
        return cls(np.array([address, pitch, plane_pitch, rows, cols], np.int64), planes)
