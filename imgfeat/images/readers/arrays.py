"""Formats that a library reads, and hands over as arrays."""

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.files.fingerprints import stamp
from imgfeat.images.axes import UNSTATED, ArrayPixels, axes_named, settle_axes, unnamed_axes
from imgfeat.images.geometry import Georeference
from imgfeat.images.readers.block_cache import CachedArray
from imgfeat.images.readers.registry import reader_for
from imgfeat.images.readers.series import choose_series
from imgfeat.images.readers.stored import ReopenedPixels, StoredImage

_FILES_KEPT_OPEN = 8


class ImageArray(NamedTuple):
    """One image of a file, as an `ImageReader` gives it.

    Parameters
    ----------
    array
        Anything with a ``shape`` and a ``dtype`` that takes a tuple of slices. If it has
        ``chunks``, a size for each axis, it is read by whole chunks, which are cached.
    axes
        A letter for each axis: T, Z, C, Y, X, S for colour samples, or I where the file does not
        say, which ``--axes`` then can. None if it names none.
    spacing
        Steps by axis: X, Y and Z in micrometres, T in seconds.
    channel_names
        One for each channel.
    georeference
        The place on a map.
    no_data
        The value of pixels that hold none.
    calibration
        For each channel, the gain and offset that turn stored values into measured ones.
    slice_position
        The series of a single slice, and its depth in micrometres; ``--stack`` goes by these.
    """

    array: Any
    axes: str | None
    spacing: Mapping[str, float] | None = None
    channel_names: Sequence[str] = ()
    georeference: Georeference | None = None
    no_data: float | None = None
    calibration: Sequence[tuple[float, float]] = ()
    slice_position: tuple[str, float] | None = None


class ChunkedArray:
    """An array of named axes, of which a library reads one chunk at a time.

    ``sides`` are a chunk's along the axes where it is not 1; ``read`` is given a slice by axis.
    """

    def __init__(
        self,
        sizes: Mapping[str, int],
        dtype: DTypeLike,
        sides: Mapping[str, int],
        read: Callable[[dict[str, slice]], NDArray[Any]],
    ) -> None:
        self._sizes, self._read = sizes, read
        self.shape, self.dtype = tuple(sizes.values()), np.dtype(dtype)
        self.chunks = tuple(min(sides.get(axis, 1), size) for axis, size in sizes.items())

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray[Any]:
        box = [slice(*part.indices(size)[:2]) for part, size in zip(key, self.shape, strict=True)]
        values = np.array(self._read(dict(zip(self._sizes, box, strict=True))), self.dtype)
        return values.reshape([part.stop - part.start for part in box])


def frame_arrays(
    sizes: Mapping[str, int],
    dtype: DTypeLike,
    read_frame: Callable[[dict[str, int]], NDArray[Any]],
    *,
    frame_axes: str = "YXS",
    series_axis: str = "",
) -> Iterator[ChunkedArray]:
    """An array for each place on the series axis; ``read_frame`` is given the place by axis."""
    own = {axis: size for axis, size in sizes.items() if axis != series_axis}
    sides = {axis: size for axis, size in sizes.items() if axis in frame_axes}
    for number in range(sizes.get(series_axis, 1)):

        def read(box: dict[str, slice], number: int = number) -> NDArray[Any]:
            moving = (axis for axis in sizes if axis not in sides)
            return read_frame({axis: box[axis].start if axis in box else number for axis in moving})

        yield ChunkedArray(own, dtype, sides, read)


def import_extra(module: str, extra: str, path: Path) -> Any:
    """Import an optional library, or name the extra that the file at ``path`` needs."""
    try:
        return import_module(module)
    except ImportError:
        raise ImgfeatError(
            f"Reading {path} needs {module.partition('.')[0]}. Install imgfeat[{extra}]."
        ) from None


class _OpenFile:
    """Closed once the cache and all readers have let go of it."""

    def __init__(self, path: Path) -> None:
        read = reader_for(path).read
        opened = ExitStack()
        weakref.finalize(self, opened.close)
        function = resolve_name(f"{__package__}.{read}") if isinstance(read, str) else read
        self.images: Sequence[ImageArray] = opened.enter_context(function(path))
        self.lock = Lock()


@lru_cache(_FILES_KEPT_OPEN)
def _open(path: Path, version: str) -> _OpenFile:
    return _OpenFile(path)


class _LockedArray:
    """Few libraries let threads share a file."""

    def __init__(self, file: _OpenFile, array: Any) -> None:
        self._file, self._array = file, array
        self.shape, self.dtype = tuple(array.shape), np.dtype(array.dtype)
        self.chunks = getattr(array, "chunks", None)

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray[Any]:
        with self._file.lock:
            return np.array(self._array[key])


@lru_cache(_FILES_KEPT_OPEN)
def _describe(path: Path, version: str, given: str | None, series: int | None) -> StoredImage:
    file = _open(path, version)
    image = file.images[choose_series(path, len(file.images), series)]
    array = _LockedArray(file, image.array)
    axes = axes_named(path, array.shape, image.axes or unnamed_axes(array.shape))
    if not image.axes or UNSTATED in axes:
        axes = settle_axes(str(path), array.shape, axes, given)
    is_chunked = array.chunks and all(isinstance(side, int) for side in array.chunks)
    return ArrayPixels(CachedArray(path, array, axes) if is_chunked else array, axes).as_image(
        path,
        dict(image.spacing or {}),
        image.georeference,
        channel_names=tuple(image.channel_names),
        no_data=image.no_data,
        calibration=tuple(image.calibration),
        slice_position=image.slice_position,
    )


def open_file(path: Path, axes: str | None, series: int | None) -> StoredImage:
    """Describe one image of a file whose reader gives arrays."""
    return ReopenedPixels.wrap(_describe, path, axes, series)


def count_series(path: Path) -> int:
    """How many images such a file holds."""
    return len(_open(path.absolute(), stamp(path, is_input=True)).images)
