"""Where torch computes, and on how many threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.layers import Table

_lock = threading.Lock()
_counts_found: list[int] = []  # one for each open `one_thread`, all equal to the first


class Device:
    """A torch device that has been seen to work."""

    def __init__(self, name: str = "cpu") -> None:
        self.name = name
        try:
            self.zeros(1)
        except (AssertionError, RuntimeError) as error:  # a build without CUDA asserts
            cause = str(error).splitlines()[0]
            raise ImgfeatError(f"Device {name!r} is not usable ({cause}). Use cpu.") from error

    def put(self, array: NDArray[Any]) -> torch.Tensor:
        kind = np.float32 if array.dtype.kind == "f" else array.dtype
        return torch.from_numpy(np.require(array, kind, ["C", "W"])).to(self.name)

    def get(self, tensor: torch.Tensor) -> Table:
        return tensor.cpu().numpy().astype(np.float64)

    def zeros(self, *shape: int) -> torch.Tensor:
        return torch.zeros(shape, dtype=torch.float32, device=self.name)


def keep_to_one_thread() -> None:
    """For a thread that starts and ends within another's `one_thread`."""
    torch.get_num_threads()  # a new thread's first call takes up the process's setting
    torch.set_num_threads(1)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch to the calling thread, then put its setting back.

    Tasks already fill the cores, and sums split over threads would depend on how many there are.
    """
    with _lock:
        current = torch.get_num_threads()
        _counts_found.append(_counts_found[0] if _counts_found else current)
        torch.set_num_threads(1)
    try:
        with torch.no_grad():
            yield
    finally:
        with _lock:
            torch.set_num_threads(_counts_found.pop())
