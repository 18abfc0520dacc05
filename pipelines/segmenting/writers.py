"""Places to push tiles into, so that one pass over an image can fill several files."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Queue
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.pipelines.folders.runner import MOST_WHOLE_PIXELS
from imgfeat.windows import Window

OutputTile = tuple[Window, NDArray[Any]]
TileWriter = Callable[[Iterable[OutputTile]], None]

_WAITING_TILES = 2
_BUFFER_CHUNK = (128, 1024)  # whole chunks for both tiles and the bands in which regions are found


@contextmanager
def feeding(writer: TileWriter) -> Iterator[Callable[[OutputTile], None]]:
    """Give a function that hands a tile to the writer, which draws them in a thread of its own."""
    queue: Queue[OutputTile | bool] = Queue(_WAITING_TILES)  # a bool ends it: is all well?
    errors: list[BaseException] = []

    def tiles() -> Iterator[OutputTile]:
        while not isinstance(tile := queue.get(), bool):
            yield tile
        if not tile:
            raise CancelledError  # so that the writer leaves no file

    def write(drawn: Iterator[OutputTile]) -> None:
        try:
            writer(tile for tile in drawn)
        except BaseException as error:
            errors.append(error)
        with suppress(CancelledError):
            deque(drawn, maxlen=0)  # so that whoever pushes is never left waiting

    def push(tile: OutputTile) -> None:
        if errors:
            raise errors[0]
        queue.put(tile)

    thread = threading.Thread(target=write, args=[tiles()], name="imgfeat-writer", daemon=True)
    thread.start()
    is_complete = False
    try:
        yield push
        is_complete = True
    finally:
        queue.put(is_complete)
        thread.join()
    if errors:
        raise errors[0]


def assemble(tiles: Iterable[OutputTile], shape: tuple[int, int]) -> NDArray[Any]:
    """The tiles of one plane as one array."""
    whole = None
    for window, tile in tiles:
        if whole is None:
            whole = np.empty(shape + tile.shape[2:], tile.dtype)
        whole[window.slices] = tile
    assert whole is not None
    return whole


@contextmanager
def label_buffer(shape: tuple[int, int], folder: Path) -> Iterator[Any]:
    """An array for one plane's labels: in memory, or compressed in ``folder`` if it is large."""
    if math.prod(shape) <= MOST_WHOLE_PIXELS:
        yield np.empty(shape, np.uint8)
        return
    import zarr

    # Named as a draft, so that the next run clears it away after a kill.
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", suffix=".draft", dir=folder) as scratch:
        yield zarr.create_array(scratch, shape=shape, chunks=_BUFFER_CHUNK, dtype=np.uint8)
