"""Buffers that show any stray read or write by a kernel."""

import sys

import numpy as np
import pytest

from imgfeat.filters.simd import buffers
from imgfeat.filters.simd.lanes import LANES

FENCE, FENCE_FLOATS = np.float32(-7e20), 4096


@pytest.fixture(autouse=True)
def fenced_buffers(monkeypatch):
    """Each buffer is the least that `buffer` may give, full of NaN, between two fences."""
    original, fences = buffers.buffer, []

    def fenced(purpose, floats):
        memory = np.full(floats + 2 * FENCE_FLOATS, FENCE)
        start = FENCE_FLOATS + -buffers.address_of(memory) % buffers.CACHE_LINE
        end = start + floats + 8 * LANES
        memory[start:end] = np.nan
        fences.extend([(purpose, memory[:start]), (purpose, memory[end:])])
        return buffers.address_of(memory) + start, memory[start:end]

    for name, module in list(sys.modules.items()):
        if name.startswith("imgfeat.") and vars(module).get("buffer") is original:
            monkeypatch.setattr(module, "buffer", fenced)
    yield
    assert fences
    assert {purpose for purpose, fence in fences if (fence != FENCE).any()} == set()
