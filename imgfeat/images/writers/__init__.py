"""Writing labels, pictures and channels, whole or not at all.

The tiled writers take ``(window, array)`` pairs. The windows may have any size and must cover
each plane exactly once; the planes of a stack follow one another in C order. Given row by row,
no more than a row of tiles is ever held. A path that ends in ``.zarr`` gets OME-Zarr, and any
other a tiled TIFF. Pass the input's ``ImageFile.geometry`` to keep its stack axes,
pixel size and georeferencing.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from imgfeat.files.atomic import replacing
from imgfeat.images.geometry import Geometry
from imgfeat.images.writers.blocks import OutputImage, Tiles
from imgfeat.images.writers.png import encode_png
from imgfeat.legend import Labels, Legend


def write_label_png(path: Path, labels: Labels, legend: Legend) -> None:
    """A palette PNG: the values are the label numbers, and viewers show the class colours."""
    with replacing(path) as draft:
        draft.write_bytes(encode_png(labels, legend.palette))


def write_png(path: Path, pixels: NDArray[np.uint8]) -> None:
    """A grey (row, col), or an RGB or RGBA (row, col, sample) picture."""
    with replacing(path) as draft:
        draft.write_bytes(encode_png(pixels))


def write_label_tiles(path: Path, tiles: Tiles, geometry: Geometry, legend: Legend) -> None:
    """Labels from uint8 (row, col) tiles, compressed and with the class colours."""
    _write(path, tiles, OutputImage(geometry, np.dtype(np.uint8), 1, legend=legend))


def write_rgb_tiles(path: Path, tiles: Tiles, geometry: Geometry) -> None:
    """A picture from uint8 (row, col, 3) tiles; a TIFF holds them as JPEG."""
    _write(path, tiles, OutputImage(geometry, np.dtype(np.uint8), 3))


def write_channel_tiles(path: Path, tiles: Tiles, geometry: Geometry, names: Sequence[str]) -> None:
    """Named channels from float32 (channel, row, col) tiles; NaN is no data.

    The TIFF is an OME-TIFF, or, if it is georeferenced, a GeoTIFF with a named band for each.
    """
    channels_last = ((window, np.moveaxis(np.asarray(tile), 0, 2)) for window, tile in tiles)
    _write(
        path, channels_last, OutputImage(geometry, np.dtype(np.float32), len(names), tuple(names))
    )


def _write(path: Path, tiles: Tiles, output: OutputImage) -> None:
    if path.suffix.lower() == ".zarr":
        from imgfeat.images.writers.zarr import write_zarr

        write_zarr(path, tiles, output)
    else:
        from imgfeat.images.writers.tiff import write_tiff

        write_tiff(path, tiles, output)
