"""Opening image files, label files and arrays."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from imgfeat import limits
from imgfeat.errors import ImgfeatError
from imgfeat.images.assembling import assemble
from imgfeat.images.axes import UNSTATED, ArrayPixels, settle_axes, unnamed_axes
from imgfeat.images.finding import locate_set
from imgfeat.images.geometry import Geometry, Georeference
from imgfeat.images.planes import PlaneRaster
from imgfeat.images.raster import Raster
from imgfeat.images.readers.block_cache import MOST_TILE_BYTES, CachedArray
from imgfeat.images.readers.headers import read_header
from imgfeat.images.readers.stored import StoredImage
from imgfeat.options import AS_STATED, ReadOptions, parse_pixel_size
from imgfeat.windows import Window


@dataclass(frozen=True)
class _OpenedFile:
    path: Path
    geometry: Geometry

    @property
    def shape(self) -> tuple[int, int]:
        return self.geometry.shape

    @property
    def stack(self) -> dict[str, int]:
        """Sizes by axis: T, Z, or I where the file does not say; empty for one plane."""
        return self.geometry.stack

    @property
    def volumes(self) -> list[range]:
        """For each volume, the numbers of its planes in order of depth; none without a Z axis."""
        return self.geometry.volumes

    @property
    def georeference(self) -> Georeference | None:
        return self.geometry.georeference


@dataclass(frozen=True)
class ImageFile(_OpenedFile):
    """An opened image.

    Attributes
    ----------
    path
        As it was given.
    geometry
        The upright size, stack axes, spacing and georeference.
    planes
        In C order over the stack.
    plane_files
        As the function `plane_files` gives them.
    """

    planes: Sequence[Raster]
    plane_files: Sequence[tuple[Path, ...]] = ()


@dataclass(frozen=True, eq=False)
class MaskPlane:
    """One plane of a label file. It pickles without pixels."""

    stored: StoredImage
    plane: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.stored.upright.shape

    def read(self, window: Window) -> NDArray[Any]:
        """Stored values, upright: (row, col), or (row, col, sample) if there are several.

        Palette indices are not expanded, one bit gives 0 and 1, and alpha is one more sample.
        """
        values = self.stored.read(self.plane, window)
        values = values[..., 0] if values.shape[2] == 1 else values
        return np.ascontiguousarray(values, self.stored.native_dtype)


@dataclass(frozen=True, eq=False)
class MaskFile(_OpenedFile):
    """An opened label image, with a ``path`` and ``geometry`` as in `ImageFile`."""

    planes: Sequence[MaskPlane]  # in C order over the stack
    dtype: np.dtype[Any]
    sample_count: int  # alpha included
    alpha: int | None  # the number of that sample
    palette: NDArray[np.uint8] | None  # (index, RGB)
    no_data: float | None

    def read(self, window: Window) -> NDArray[Any]:
        """A window of the only plane; see `MaskPlane.read`."""
        _refuse_stack(self)
        return self.planes[0].read(window)


def open_image(path: Path, options: ReadOptions = AS_STATED) -> ImageFile:
    """Read an image's description; its pixels are decoded when a plane is read.

    Parameters
    ----------
    path
        A file or Zarr store, as `find_images` gives.
    options
        The axes, channels and pixel size, and which files are one image.

    Returns
    -------
    ImageFile
        Any thread may read its planes, and they pickle without pixels.
    """
    path = Path(path)
    if not (located := locate_set(path, options)):
        return _image_file(path, read_header(path, options.axes), options)
    _, folder, files = located
    image = _image_file(path, assemble(path, folder, files, options.axes), options)
    return replace(image, plane_files=[tuple(folder / n for n in names) for names in files.names])


def _image_file(path: Path, stored: StoredImage, options: ReadOptions) -> ImageFile:
    if options.pixel_size:
        stored = _with_pixel_size(stored, options.pixel_size)
    first = PlaneRaster(stored, options.channels)
    return ImageFile(path, stored.upright, tuple(map(first.at, range(stored.geometry.plane_count))))


def _with_pixel_size(stored: StoredImage, spelling: str) -> StoredImage:
    *depth, height, width = parse_pixel_size(spelling)
    sides = (height, width) if 5 <= stored.orientation <= 8 else (width, height)
    spacing = stored.geometry.spacing | dict(zip("XY", sides, strict=True))
    if "Z" in stored.geometry.stack:
        spacing["Z"] = depth[0] if depth else spacing.get("Z", width)
    elif depth and UNSTATED in stored.geometry.stack:
        raise ImgfeatError(
            f"--pixel-size gives a depth, but {stored.name} does not say that its pages are "
            "slices. Add --axes ZYX."
        )
    return replace(stored, geometry=replace(stored.geometry, spacing=spacing, placement={}))


def as_image(image: Any, options: ReadOptions = AS_STATED) -> ImageFile:
    """Take a file, or an array of any number of axes, as an image.

    Parameters
    ----------
    image
        A path, an opened image, or a NumPy, Dask or Zarr array, in which NaN is no data.
    options
        ``axes`` names an array's axes, as in "ZYX", and ``pixel_size`` gives its spacing. Without
        ``axes``, a last axis of up to four holds colours, and any others are an unnamed stack.

    Returns
    -------
    ImageFile
        Reads an array by window, without copying it.
    """
    if isinstance(image, str | os.PathLike):
        return open_image(Path(image), options)
    if isinstance(image, ImageFile):
        return image
    image = _as_array(image)
    name, shape = f"The array of shape {image.shape}", tuple(image.shape)
    if len(shape) < 2:
        raise ImgfeatError(f"{name} is not an image. Give rows and columns.")
    axes = settle_axes(name, shape, unnamed_axes(shape), options.axes)
    # A chunk that spans planes would otherwise be computed again for each of them.
    chunks = getattr(image, "chunksize", getattr(image, "chunks", None))
    is_deep = chunks and "Z" in axes and chunks[axes.index("Z")] > 1
    if chunks and is_deep and math.prod(chunks) * image.dtype.itemsize <= MOST_TILE_BYTES:
        image = CachedArray(Path("array"), image, axes, chunks)
    return _image_file(Path("array"), _array_image(name, image, axes), options)


def _as_array(image: Any) -> Any:
    """Lazy arrays stay as they are; nested lists and the like become NumPy's."""
    return image if isinstance(getattr(image, "dtype", None), np.dtype) else np.asarray(image)


def _array_image(name: str, array: Any, axes: str) -> StoredImage:
    is_masked = isinstance(array, np.ma.MaskedArray)
    coverage = ArrayPixels(~np.ma.getmaskarray(array), axes) if is_masked else None
    return ArrayPixels(array.data if is_masked else array, axes).as_image(name, coverage=coverage)


def open_raster(path: Path, options: ReadOptions = AS_STATED) -> Raster:
    """Open an image of one plane; a stack is refused.

    Parameters
    ----------
    path, options
        As for `open_image`.

    Returns
    -------
    Raster
        The plane.
    """
    image = open_image(path, options)
    _refuse_stack(image)
    return image.planes[0]


def open_mask(path: Path, options: ReadOptions = AS_STATED) -> MaskFile:
    """Open a label image, whose values are read as they are stored.

    Parameters
    ----------
    path, options
        As for `open_image`; no channels are chosen.

    Returns
    -------
    MaskFile
        Its planes, palette and no-data value.
    """
    path = Path(path)
    stored = read_header(path, options.axes)
    return MaskFile(
        path,
        stored.upright,
        tuple(MaskPlane(stored, at) for at in range(stored.geometry.plane_count)),
        stored.native_dtype,
        stored.sample_count,
        stored.alpha,
        None if stored.palette is None else stored.palette[:, :3],
        stored.no_data,
    )


def _refuse_stack(image: _OpenedFile) -> None:
    if image.stack:
        sizes = ", ".join(f"{axis}={size}" for axis, size in image.stack.items())
        raise ImgfeatError(
            f"{image.path} is a stack ({sizes}) where one plane is needed. Save one plane of it, "
            "or give --axes CYX if its pages are channels."
        )


def as_raster(image: Any, *, channel_axis: int = -1) -> Raster:
    """Take a file or an array as one plane.

    Parameters
    ----------
    image
        A path, a Raster, or a NumPy, Dask or Zarr array of two axes, or three with channels.
        Every channel of an array is data, none is alpha; NaN or a mask marks pixels that hold none.
    channel_axis
        Where an array of three axes has its channels.

    Returns
    -------
    Raster
        Reads an array by window, without copying it.
    """
    if isinstance(image, str | os.PathLike):
        return open_raster(Path(image))
    if hasattr(image, "channel_count") and hasattr(image, "read"):
        return cast("Raster", image)
    array = _as_array(image)
    name = f"The array of shape {array.shape}"
    if len(array.shape) not in (2, 3) or not -3 <= channel_axis < 3:
        raise ImgfeatError(
            f"{name} with channel_axis={channel_axis} is not an image. "
            "Give rows and columns, and at most one axis of channels."
        )
    axes = "YX" if len(array.shape) == 2 else ("CYX", "YCX", "YXC")[channel_axis]
    stored = _array_image(name, array, axes)
    if stored.sample_count > limits.MOST_CHANNELS:
        raise ImgfeatError(
            f"{name} has {stored.sample_count:,} channels; the limit is {limits.MOST_CHANNELS}. "
            "Give the right channel_axis."
        )
    return PlaneRaster(stored, None)
