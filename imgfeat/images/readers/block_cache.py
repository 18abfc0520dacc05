"""Recently decoded blocks, so that neighbouring windows do not decode them again."""

import math
import os
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.images.readers.decode_errors import check_decoded_size

MOST_TILE_BYTES = 2**28  # kept of one file
_SHARED_BYTES = 2**27
_FILES_ALWAYS_KEPT = 2  # an image and its labels, however large
_MOST_FILES = 32
_LEAST_BLOCK_SIDE = 256


def overlaps(
    box: Sequence[slice], block: Sequence[int], grid: Sequence[int]
) -> Iterator[tuple[int, tuple[slice, ...], tuple[slice, ...]]]:
    """For each block under the box: its number in the grid, and the overlap within each."""
    by_axis = []
    for axis, (part, side) in enumerate(zip(box, block, strict=True)):
        stride = math.prod(grid[axis + 1 :])
        spans = []
        for step in range(part.start // side, -(-part.stop // side)):
            origin = step * side
            low, high = max(part.start, origin), min(part.stop, origin + side)
            in_box = slice(low - part.start, high - part.start)
            spans.append((step * stride, slice(low - origin, high - origin), in_box))
        by_axis.append(spans)
    for spans_of_block in product(*by_axis):
        steps, in_block, within_box = zip(*spans_of_block, strict=True)
        yield sum(steps), in_block, within_box


class _CachedBlock:
    def __init__(self) -> None:
        self.lock = Lock()
        self.block: NDArray[Any] | None = None
        self.byte_count = 0


class BlockCache:
    """The blocks of one file; the least recently used go first."""

    def __init__(self) -> None:
        self.byte_count = 0
        self.capacity = 0
        self._slots: OrderedDict[Hashable, _CachedBlock] = OrderedDict()

    def fetch(self, key: Hashable, decode: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        """The block, decoded by one thread while others that want it wait."""
        with _lock:
            slot = self._slots.setdefault(key, _CachedBlock())
            self._slots.move_to_end(key)
        with slot.lock:
            if slot.block is None:
                slot.block = decode()
                slot.block.flags.writeable = False
                self._account(key, slot, slot.block.nbytes)
            return slot.block

    def _account(self, key: Hashable, slot: _CachedBlock, byte_count: int) -> None:
        with _lock:
            if self._slots.get(key) is slot:
                slot.byte_count = byte_count
                self.byte_count += byte_count
            while self.byte_count > self.capacity and len(self._slots) > 1:
                self.byte_count -= self._slots.popitem(last=False)[1].byte_count


_lock = Lock()
_caches: OrderedDict[Hashable, BlockCache] = OrderedDict()


def cache_for(owner: Hashable, capacity: int) -> BlockCache:
    """The owner's cache, holding at least this many bytes."""
    with _lock:
        cache = _caches.setdefault(owner, BlockCache())
        cache.capacity = max(cache.capacity, capacity)
        _caches.move_to_end(owner)
        while len(_caches) > _FILES_ALWAYS_KEPT and (
            len(_caches) > _MOST_FILES
            or sum(kept.byte_count for kept in _caches.values()) > _SHARED_BYTES
        ):
            _caches.popitem(last=False)
        return cache


class CachedArray:
    """Reads whole chunks, small ones several at a time, and keeps them for the next window."""

    def __init__(self, path: Path, array: Any, axes: str, chunks: Sequence[int] = ()) -> None:
        self.shape, self.dtype = array.shape, array.dtype
        self._path, self._array = path, array
        self._token = os.urandom(16)  # tells the cache that a pickled copy is the same array
        self._block = [
            side * -(-_LEAST_BLOCK_SIDE // side) if axis in "YX" else side
            for axis, side in zip(axes, chunks or array.chunks, strict=True)
        ]
        self._grid = [-(-size // side) for size, side in zip(self.shape, self._block, strict=True)]
        check_decoded_size(path, math.prod(self._block) * array.dtype.itemsize)

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray[Any]:
        shape = [part.stop - part.start for part in key]
        check_decoded_size(self._path, math.prod(shape) * self.dtype.itemsize)
        out = np.empty(shape, self.dtype)
        cache = cache_for(self._token, MOST_TILE_BYTES)
        for number, in_block, in_box in overlaps(key, self._block, self._grid):
            out[in_box] = cache.fetch(number, partial(self._decode, number))[in_block]
        return out

    def _decode(self, number: int) -> NDArray[Any]:
        steps = zip(map(int, np.unravel_index(number, self._grid)), self._block, strict=True)
        return np.asarray(self._array[tuple(slice(at * n, (at + 1) * n) for at, n in steps)])
