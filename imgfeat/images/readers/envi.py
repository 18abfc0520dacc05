"""ENVI: a file of bare pixels, and a header that describes them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.images.readers.arrays import ChunkedArray, ImageArray, import_extra
from imgfeat.images.readers.georeferencing import georeference_with
from imgfeat.images.readers.registry import pixel_file

_CHUNK_SIDE = 256


@contextmanager
def read_envi(path: Path) -> Iterator[list[ImageArray]]:
    """Open an ENVI image by its header or its pixel file, through GDAL."""
    rasterio = import_extra("rasterio", "geo", path)
    if not (pixels := pixel_file(path) if path.suffix.lower() == ".hdr" else path):
        raise ImgfeatError(f"{path} describes pixels that are missing. Put their file beside it.")
    with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
        file = rasterio.open(pixels, driver="ENVI")
    # Entering the file would tie GDAL's settings to this thread, and another may close it.
    try:
        sizes, header = {"C": file.count, "Y": file.height, "X": file.width}, file.tags(ns="ENVI")
        needed = file.count * file.height * file.width * np.dtype(file.dtypes[0]).itemsize
        if header.get("file_compression") != "1" and pixels.stat().st_size < needed:
            raise ValueError("the file ends before the picture does")  # GDAL would read zeros

        def read(box: dict[str, slice]) -> NDArray[Any]:
            return np.asarray(file.read(window=tuple((box[a].start, box[a].stop) for a in "YX")))

        sides = {"C": file.count, "Y": _CHUNK_SIDE, "X": _CHUNK_SIDE}
        is_placed = not file.transform.is_identity
        place = georeference_with(file.crs, file.transform[:6], file.shape) if is_placed else None
        names = [name or "" for name in file.descriptions]
        is_numbering = names == [f"Band {band}" for band in file.indexes]
        yield [
            ImageArray(
                ChunkedArray(sizes, file.dtypes[0], sides, read),
                "CYX",
                place.spacing if place else {},
                () if is_numbering else names,
                place,
                file.nodata,
                list(zip(file.scales, file.offsets, strict=True)),
            )
        ]
    finally:
        file.close()
