"""Opening image files, label files and arrays."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat import limits
from imgfeat.errors import ImgfeatError
from imgfeat.images.axes import ArrayPixels
from imgfeat.images.finding import is_zarr
from imgfeat.images.geometry import Geometry, Georeference
from imgfeat.images.planes import ChannelSelection, PlaneRaster
from imgfeat.images.raster import Raster
from imgfeat.images.readers.decode_errors import decoding
from imgfeat.images.readers.stored import StoredImage
from imgfeat.images.readers.world_files import placed_by_world_file
from imgfeat.images.writers import png
from imgfeat.options import ReadOptions
from imgfeat.windows import Window

_TIFF_SIGNATURES = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_PICTURE_SIGNATURES = {b"\xff\xd8\xff": "Jpeg", b"RIFF": "WebP", b"BM": "Bmp", b"GIF8": "Gif"}
_AS_STATED = ReadOptions()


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
    def georeference(self) -> Georeference | None:
        return self.geometry.georeference


@dataclass(frozen=True)
class ImageFile(_OpenedFile):
    planes: Sequence[Raster]  # in C order over the stack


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
        dtype = np.uint8 if values.dtype.kind == "b" else values.dtype.newbyteorder("=")
        return np.ascontiguousarray(values[..., 0] if values.shape[2] == 1 else values, dtype)


@dataclass(frozen=True, eq=False)
class MaskFile(_OpenedFile):
    planes: Sequence[MaskPlane]  # in C order over the stack
    dtype: np.dtype[Any]
    sample_count: int  # alpha included
    alpha: int | None  # the number of that sample
    palette: NDArray[np.uint8] | None  # (index, RGB)
    no_data: float | None
    by_window: bool  # whether a window costs less than the whole

    def read(self, window: Window) -> NDArray[Any]:
        """A window of the only plane; see `MaskPlane.read`."""
        _refuse_stack(self)
        return self.planes[0].read(window)


def _open_stored(path: Path, axes: str | None) -> StoredImage:
    stored = _open_by_content(path, axes)
    placed = None if stored.geometry.georeference else placed_by_world_file(path, stored.geometry)
    return replace(stored, geometry=placed, orientation=1) if placed else stored  # as in a GIS


def _open_by_content(path: Path, axes: str | None) -> StoredImage:
    """The content decides the format, as files are often misnamed."""
    with decoding(path):
        if path.is_dir():
            if not is_zarr(path):
                raise ImgfeatError(f"{path} is a folder and no Zarr store. Give an image in it.")
            from imgfeat.images.readers.ome_zarr import open_zarr

            return open_zarr(path, axes)
        with path.open("rb") as file:
            start = file.read(len(png.SIGNATURE))
            if start == png.SIGNATURE:
                return png.open_png(path, file)
            for signature, kind in _PICTURE_SIGNATURES.items():
                if start.startswith(signature):
                    from imgfeat.images.readers.pillow import open_picture

                    return open_picture(path, file, kind)
        if start.startswith(_TIFF_SIGNATURES):
            from imgfeat.images.readers.tiff import open_tiff

            return open_tiff(path, axes)
        if start == _HDF5_SIGNATURE:
            from imgfeat.images.readers.hdf5 import open_hdf5

            return open_hdf5(path, axes)
    cause = "is not a PNG, JPEG, TIFF, WebP, BMP, GIF or HDF5 image" if start else "is empty"
    raise ImgfeatError(f"{path} {cause}. Export it again, as PNG or TIFF.")


def open_image(path: Path, options: ReadOptions = _AS_STATED) -> ImageFile:
    """Read an image's description; its pixels are decoded when a plane is read."""
    path = Path(path)
    stored = _open_stored(path, options.axes)
    channels = ChannelSelection(stored, options.channels)
    planes = tuple(PlaneRaster(channels, at) for at in range(stored.geometry.plane_count))
    return ImageFile(path, stored.upright, planes)


def open_raster(path: Path, options: ReadOptions = _AS_STATED) -> Raster:
    """The only plane of an image."""
    image = open_image(path, options)
    _refuse_stack(image)
    return image.planes[0]


def open_mask(path: Path, options: ReadOptions = _AS_STATED) -> MaskFile:
    """Open a label image, whose values are read as they are stored; only ``axes`` applies."""
    path = Path(path)
    stored = _open_stored(path, options.axes)
    return MaskFile(
        path,
        stored.upright,
        tuple(MaskPlane(stored, at) for at in range(stored.geometry.plane_count)),
        np.dtype(np.uint8) if stored.dtype.kind == "b" else stored.dtype.newbyteorder("="),
        stored.sample_count,
        stored.alpha,
        None if stored.palette is None else stored.palette[:, :3],
        stored.no_data,
        stored.by_window,
    )


def _refuse_stack(image: _OpenedFile) -> None:
    if image.stack:
        sizes = ", ".join(f"{axis}={size}" for axis, size in image.stack.items())
        raise ImgfeatError(
            f"{image.path} is a stack ({sizes}) where one plane is needed. Save one plane of it, "
            "or give --axes CYX if its pages are channels."
        )


def as_raster(image: Any, *, channel_axis: int = -1) -> Raster:
    """A path, a Raster, or a NumPy, Dask or Zarr array of two axes, or three with channels.

    Every channel of an array is data, none is alpha; NaN marks pixels that hold none.
    """
    if isinstance(image, str | os.PathLike):
        return open_raster(Path(image))
    if hasattr(image, "channel_count") and hasattr(image, "read"):
        raster: Raster = image
        return raster
    if isinstance(image, np.ma.MaskedArray):
        coverage = ArrayPixels(~np.ma.getmaskarray(image), _array_axes(image.shape, channel_axis))
        return _array_raster(image.data, channel_axis, coverage)
    is_array = isinstance(getattr(image, "dtype", None), np.dtype)
    return _array_raster(image if is_array else np.asarray(image), channel_axis, None)


def _array_axes(shape: tuple[int, ...], channel_axis: int) -> str:
    if len(shape) not in (2, 3) or not -3 <= channel_axis < 3:
        raise ImgfeatError(
            f"An array of shape {shape} with channel_axis={channel_axis} is not an image. "
            "Give rows and columns, and at most one axis of channels."
        )
    return "YX" if len(shape) == 2 else ("CYX", "YCX", "YXC")[channel_axis]


def _array_raster(array: Any, channel_axis: int, coverage: ArrayPixels | None) -> Raster:
    pixels = ArrayPixels(array, _array_axes(array.shape, channel_axis))
    name = f"The array of shape {array.shape}"
    if pixels.sample_count > limits.MOST_CHANNELS:
        raise ImgfeatError(
            f"{name} has {pixels.sample_count:,} channels; the limit is {limits.MOST_CHANNELS}. "
            "Give the right channel_axis."
        )
    stored = StoredImage(
        name,
        pixels,
        Geometry(pixels.shape),
        array.dtype,
        pixels.sample_count,
        by_window=True,
        coverage=coverage,
    )
    return PlaneRaster(ChannelSelection(stored, None))
