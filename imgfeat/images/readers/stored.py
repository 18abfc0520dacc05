"""An image's samples as its file holds them, and what the file says that they mean."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from imgfeat import limits
from imgfeat.errors import ImgfeatError
from imgfeat.files.fingerprints import stamp
from imgfeat.images.geometry import Geometry, plane_position
from imgfeat.images.readers.block_cache import cache_for
from imgfeat.images.readers.decode_errors import check_decoded_size, decoding
from imgfeat.windows import Window

Samples = tuple[int, ...] | None  # which to read; None is all of them

# The EXIF orientations that mirror the stored rows, mirror the stored columns, and then transpose.
_EXIF_STEPS = (3, 4, 6, 7), (2, 3, 7, 8), (5, 6, 7, 8)


class StoredPixels(Protocol):
    def read(self, plane: int, window: Window, samples: Samples) -> NDArray[Any]:
        """Shape (row, col, sample), not yet turned upright."""


@dataclass(frozen=True)
class WholePixels:
    """Of a format that can only be decoded whole."""

    path: Path
    shape: tuple[int, int, int]  # of a plane
    decode: Callable[[bytes], NDArray[Any]]
    plane_count: int = 1

    def read(self, plane: int, window: Window, samples: Samples) -> NDArray[Any]:
        if window.shape == self.shape[:2] and self.plane_count == 1:
            values: NDArray[Any] = self._decode_once()[0]
        else:
            cache = cache_for((self.path, stamp(self.path, is_input=True)), 0)
            values = cache.fetch(0, self._decode_once)[plane][window.slices]
        return values if samples is None else values.take(samples, axis=2)

    def _decode_once(self) -> NDArray[Any]:
        values = self.decode(self.path.read_bytes())
        planes = np.atleast_3d(values)[np.newaxis] if self.plane_count == 1 else values
        if planes.shape != (self.plane_count, *self.shape):
            raise ImgfeatError(f"{self.path} changed while it was being read. Run again.")
        return planes


@dataclass(frozen=True)
class ReopenedPixels:
    """Pickles as a path; each process parses the file once for all the windows that it reads."""

    parse: Callable[..., "StoredImage"]  # cached; takes the path, its stamp and the arguments
    path: Path
    arguments: tuple[Any, ...]
    shape: tuple[int, int]
    is_coverage: bool = False

    @classmethod
    def wrap(
        cls, parse: Callable[..., "StoredImage"], path: Path, *arguments: Any
    ) -> "StoredImage":
        stored = parse(path.absolute(), stamp(path, is_input=True), *arguments)
        pixels = cls(parse, path.absolute(), arguments, stored.geometry.shape)
        coverage = replace(pixels, is_coverage=True) if stored.coverage else None
        return replace(stored, name=str(path), pixels=pixels, coverage=coverage)

    def read(self, plane: int, window: Window, samples: Samples) -> NDArray[Any]:
        stored = self.parse(self.path, stamp(self.path, is_input=True), *self.arguments)
        source = stored.coverage if self.is_coverage else stored.pixels
        if source is None or stored.geometry.shape != self.shape:
            raise ImgfeatError(f"{self.path} changed while it was being read. Run again.")
        return source.read(plane, window, samples)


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
    is_alpha_doubtful: bool = False  # it is tagged as alpha, but looks like a measurement
    no_data: float | None = None
    data_rows: int | None = None  # the rows below are an instrument's data bar
    calibration: tuple[tuple[float, float], ...] = ()  # gain and offset by sample
    slice_position: tuple[str, float] | None = None  # its series, and micrometres along its normal
    clear_colour: tuple[int, ...] | None = None
    coverage: StoredPixels | None = None  # a separate mask, zero where there is no data
    channel_names: tuple[str, ...] | None = None
    overviews: tuple[Callable[[], Any], ...] = ()  # each opens a pyramid level as ArrayPixels
    # Tells caches that a pickled copy is the same image.
    token: bytes = field(default_factory=lambda: os.urandom(16), init=False, repr=False)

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
            check_decoded_size(self.name, rows * cols * self.sample_count * self.dtype.itemsize)

    @property
    def native_dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8) if self.dtype.kind == "b" else self.dtype.newbyteorder("=")

    @property
    def marks_holes(self) -> bool:
        """Whether anything but NaN can say that a pixel holds no data."""
        marks = self.alpha, self.no_data, self.clear_colour, self.coverage, self.data_rows
        has_clear_entries = self.palette is not None and self.palette.shape[1] == 4
        return has_clear_entries or any(mark is not None for mark in marks)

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
        place = plane_position(stack, plane).items()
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
        mirror_rows, mirror_cols, transpose = (self.orientation in some for some in _EXIF_STEPS)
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
