"""Working through volumes that do not fit in memory."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

import cv2
import numpy as np
from numpy.typing import DTypeLike, NDArray

Slices = tuple[slice, ...]  # planes, rows and columns
Integers = NDArray[np.int64]
# Like ``map``; a job gives one that spreads the calls over its workers.
MapBlocks = Callable[[Callable[[Slices], Any], list[Slices]], Iterable[Any]]

# Blocks and bands are made of whole chunks.
_CHUNK = (1, 256, 512)
IMAGE_BLOCK = (1, 2048, 2048)
VOLUME_BLOCK = (96, 256, 512)
BAND_ROWS_STEP = 256
BAND_PIXELS = 2**22
HELD_BYTES = 2**27


class Volume(Protocol):
    """Anything that gives a NumPy array for a `Slices`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, box: Slices, /) -> Any: ...


@dataclass(frozen=True)
class SomePlanes:
    """Evenly spaced planes of a volume, read when they are asked for."""

    volume: Volume
    planes: range

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.planes), *self.volume.shape[1:])

    def __getitem__(self, box: Slices) -> Any:
        wanted = self.planes[box[0]]
        return self.volume[(slice(wanted.start, wanted.stop, wanted.step), *box[1:])]


class Scratch(ExitStack):
    """Gives working arrays: in memory while they are small, and then compressed in ``folder``."""

    def __init__(self, folder: Path | None = None) -> None:
        super().__init__()
        self.folder, self._held = folder, 0

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if self._held + size <= HELD_BYTES:
            self._held += size
            return np.zeros(shape, dtype)
        import zarr
        from zarr.codecs import BloscCodec

        if self.folder is not None:
            self.folder.mkdir(parents=True, exist_ok=True)
        # Named as a draft, so that the next run clears it away after a kill.
        store = self.enter_context(TemporaryDirectory(".draft", ".", self.folder))
        chunks, codec = tuple(map(min, _CHUNK, shape)), BloscCodec(cname="lz4", shuffle="noshuffle")
        return zarr.create_array(store, shape=shape, chunks=chunks, dtype=dtype, compressors=codec)


def blocks(shape: tuple[int, ...]) -> list[Slices]:
    """Compact boxes, for work that needs a wide margin."""
    return _grid(shape, VOLUME_BLOCK if shape[0] > 1 else IMAGE_BLOCK)


def bands(shape: tuple[int, ...]) -> list[Slices]:
    """Whole planes, or whole rows of one, which cover the pixels in their order in a file."""
    _, rows, cols = shape
    if planes := BAND_PIXELS // (rows * cols):
        return _grid(shape, (planes, rows, cols))
    return _grid(shape, (1, max(BAND_PIXELS // (cols * BAND_ROWS_STEP), 1) * BAND_ROWS_STEP, cols))


def _grid(shape: tuple[int, ...], sides: tuple[int, ...]) -> list[Slices]:
    spans = (
        [slice(start, min(start + side, length)) for start in range(0, length, side)]
        for length, side in zip(shape, sides, strict=True)
    )
    return list(product(*spans))


def with_margin(
    box: Slices, margins: Iterable[int], shape: tuple[int, ...]
) -> tuple[Slices, Slices]:
    """The box with a margin on each axis as far as ``shape`` allows, and its place within that."""
    outer = tuple(
        slice(max(span.start - margin, 0), min(span.stop + margin, length))
        for span, margin, length in zip(box, margins, shape, strict=True)
    )
    pairs = zip(box, outer, strict=True)
    return outer, tuple(slice(one.start - wide.start, one.stop - wide.start) for one, wide in pairs)


def corner(box: Slices) -> Integers:
    """The first position of a box along each axis."""
    return np.array([span.start for span in box])


def bands_with_row_above(plane: Volume) -> Iterator[NDArray[Any]]:
    """The bands of one plane as (row, col), each under the row before it, or a row of zeros."""
    above = np.zeros((1, plane.shape[2]), np.uint32)
    for box in bands(plane.shape):
        band = np.vstack([above, plane[box][0]])
        above = band[-1:].copy()
        yield band


def lookup(table: NDArray[Any], index: NDArray[Any]) -> NDArray[Any]:
    """``table[index]`` a plane at a time, as NumPy first widens the whole index to eight bytes."""
    if index.dtype == table.dtype == np.uint8:
        return np.asarray(cv2.LUT(index.reshape(-1, index.shape[2]), table)).reshape(index.shape)
    result = np.empty(index.shape, table.dtype)
    for plane, into in zip(index, result, strict=True):
        table.take(plane, out=into, mode="clip")
    return result
