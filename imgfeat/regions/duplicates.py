"""Recognising one picture under any name, format, quarter turn or mirroring."""

import hashlib
from collections.abc import Collection
from itertools import product
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from imgfeat.images.normalisation import sample_pixels
from imgfeat.images.raster import Raster
from imgfeat.windows import Window

PixelMap = NDArray[Any]  # (3, 3): from (row, col, 1) in one picture to the same in another

_COMPARED_SIDE = 2048
_SPARSE = np.s_[::16, ::16]


class Turn(NamedTuple):
    """A way to lay down a picture of this shape: mirrored, transposed, scaled, then shifted."""

    shape: tuple[int, int] = (0, 0)
    mirrors_rows: bool = False
    mirrors_cols: bool = False
    transposes: bool = False
    shift: tuple[int, int] = (0, 0)
    scale: float = 1

    @classmethod
    def of(cls, pixel_map: NDArray[Any]) -> "Turn":
        (a, b, down), (c, d, right) = pixel_map[:2].round(9).tolist()
        return cls((1, 1), a + c < 0, b + d < 0, a == 0, (round(down), round(right)), abs(a + b))

    @property
    def matrix(self) -> PixelMap:
        """Of a turn that does not scale."""
        places = np.array(self.places(np.array([1, 0, 0]), np.array([0, 1, 0])))
        return np.vstack([places - places[:, 2:] * [1, 1, 0], [0, 0, 1.0]])

    @property
    def turned_shape(self) -> tuple[int, ...]:
        return self.shape[::-1] if self.transposes else self.shape

    def pixels(self, values: NDArray[Any]) -> NDArray[Any]:
        values = values[:: -1 if self.mirrors_rows else 1, :: -1 if self.mirrors_cols else 1]
        return values.swapaxes(0, 1) if self.transposes else values

    def places(self, rows: NDArray[Any], cols: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        rows = self.shape[0] - 1 - rows if self.mirrors_rows else rows
        cols = self.shape[1] - 1 - cols if self.mirrors_cols else cols
        rows, cols = (cols, rows) if self.transposes else (rows, cols)
        if self.scale != 1:
            rows, cols = (np.rint(places * self.scale).astype(np.int64) for places in (rows, cols))
        return rows + self.shift[0], cols + self.shift[1]


class PictureIdentity(NamedTuple):
    digest: str  # which all copies of a picture share
    turn: Turn  # after which they all lie the same way

    @property
    def number(self) -> int:
        """Short enough for a model file, and for JSON readers that hold numbers as doubles."""
        return int(self.digest[:13], 16)


def identify(raster: Raster) -> PictureIdentity:
    """What tells a picture from all others. A large image is judged by its size and its middle."""
    rows, cols = map(int, raster.shape)
    top, left = (max(0, (length - _COMPARED_SIDE) // 2) for length in (rows, cols))
    values = raster.read(Window(top, left, rows - top, cols - left)).values
    if all((part == part[..., :1]).all() for part in (values[_SPARSE], values)):
        values = values[..., :1]  # grey, saved as RGB
    turns = [Turn((rows, cols), a, b, c) for a, b, c in product((False, True), repeat=3)]
    # A sparse sample nearly always singles out one turn, which saves digesting all eight.
    samples = {t: (t.turned_shape, t.pixels(values)[_SPARSE].tobytes()) for t in turns}
    first = min(samples.values())
    return min(PictureIdentity(_digest(values, t), t) for t in turns if samples[t] == first)


def is_among(numbers: Collection[int], raster: Raster, working: Raster) -> bool:
    """Whether a model's list of its training pictures holds this one.

    ``working`` is the picture at the model's resolution, whose CRC is what 0.1.0 listed.
    """
    if any(number >> 32 for number in numbers):
        return identify(raster).number in numbers
    return crc32(sample_pixels(working).pixels.tobytes()) in numbers


def _digest(values: NDArray[Any], turn: Turn) -> str:
    return hashlib.sha256(
        repr(turn.turned_shape).encode() + turn.pixels(values).tobytes()
    ).hexdigest()
