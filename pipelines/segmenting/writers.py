"""Places to push tiles into, so that one pass over an image can fill several files."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from queue import Queue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.windows import Window

OutputTile = tuple[Window, NDArray[Any]]
TileWriter = Callable[[Iterable[OutputTile]], None]

_WAITING_TILES = 2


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
