"""An image's samples as its file holds them, and what the file says that they mean."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from imgfeat import limits
from imgfeat.errors import ImgfeatError
from imgfeat.images.geometry import Geometry
from imgfeat.images.readers.decode_errors import check_decoded_size, decoding
from imgfeat.windows import Window

Samples = tuple[int, ...] | None  # which to read; None is all of them

# By EXIF orientation: mirror the stored rows, mirror the stored columns, then transpose.
_TURNS = {
    2: (False, True, False),
    3: (True, True, False),
    4: (True, False, False),
    5: (False, False, True),
    6: (True, False, True),
    7: (True, True, True),
    8: (False, True, True),
}


class StoredPixels(Protocol):
    def read(self, plane: int, window: Window, samples: Samples) -> NDArray[Any]:
        """Shape (row, col, sample), not yet turned upright."""


@dataclass(frozen=True, eq=False)
class StoredImage:
    """What every format's reader gives. ``geometry`` is as stored, before any turn."""

    name: str
    pixels: StoredPixels
    geometry: Geometry
    dtype: np.dtype[Any]
    sample_count: int
    by_window: bool = False  # whether a window costs less than the whole
    orientation: int = 1
    bits: int | None = None  # where the samples do not fill their type
    model: Literal["plain", "min-is-white", "cmyk", "palette"] = "plain"
    palette: NDArray[np.uint8] | None = None  # (index, RGB or RGBA)
    alpha: int | None = None  # the number of that sample
    no_data: float | None = None
    clear_colour: tuple[int, ...] | None = None
    coverage: StoredPixels | None = None  # a separate mask, zero where there is no data
    channel_names: tuple[str, ...] | None = None
    overviews: tuple[Callable[[], Any], ...] = ()  # each opens a pyramid level as ArrayPixels

    def __post_init__(self) -> None:
        rows, cols = self.geometry.shape
        if min(rows, cols, self.sample_count, self.geometry.plane_count) < 1:
            raise ImgfeatError(f"{self.name} has no pixels. Export it again.")
        if self.dtype.kind not in "buif":
            raise ImgfeatError(f"{self.name} holds {self.dtype} values. Save it as real numbers.")
        for count, limit, what in (
            (rows * cols, limits.MOST_PIXELS, "pixels in a plane"),
            (self.geometry.plane_count, limits.MOST_PLANES, "planes"),
        ):
            if count > limit:
                raise ImgfeatError(
                    f"{self.name} declares {count:,} {what}; the limit is {limit:,}. Split it."
                )
        if not self.by_window:
            check_decoded_size(self.name, rows * cols * self.pixel_bytes)

    @property
    def pixel_bytes(self) -> int:
        return self.sample_count * self.dtype.itemsize

    @property
    def upright(self) -> Geometry:
        stored = self.geometry
        if not 5 <= self.orientation <= 8:
            return stored
        swapped = {"X": "Y", "Y": "X"}
        spacing = {swapped.get(axis, axis): step for axis, step in stored.spacing.items()}
        return Geometry((stored.shape[1], stored.shape[0]), stored.stack, spacing)

    def plane_name(self, plane: int) -> str:
        stack = self.geometry.stack
        if not stack:
            return self.name
        place = zip(stack, np.unravel_index(plane, tuple(stack.values())), strict=True)
        return f"{self.name} ({', '.join(f'{axis}={at + 1}' for axis, at in place)})"

    def read(
        self,
        plane: int,
        window: Window,
        samples: Samples = None,
        source: StoredPixels | None = None,
    ) -> NDArray[Any]:
        """A window of the upright image, (row, col, sample); it may be a strided view."""
        rows, cols = self.geometry.shape
        mirror_rows, mirror_cols, transpose = _TURNS.get(self.orientation, (False, False, False))
        top, left, bottom, right = map(int, window)
        if transpose:
            top, left, bottom, right = left, top, right, bottom
        if not (0 <= top <= bottom <= rows and 0 <= left <= right <= cols):
            raise IndexError(f"{window} is not inside {self.name}, of shape {self.upright.shape}")
        if mirror_rows:
            top, bottom = rows - bottom, rows - top
        if mirror_cols:
            left, right = cols - right, cols - left
        with decoding(self.name):
            values = (source or self.pixels).read(plane, Window(top, left, bottom, right), samples)
        values = values[:: -1 if mirror_rows else 1, :: -1 if mirror_cols else 1]
        return values.swapaxes(0, 1) if transpose else values
