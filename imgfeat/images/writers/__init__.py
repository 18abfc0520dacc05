"""Writing labels, pictures and channels, whole or not at all.

The tiled writers take ``(window, array)`` pairs. The windows may have any size and must cover
each plane exactly once; the planes of a stack follow one another in C order. Given row by row,
no more than a row of tiles is ever held. A path that ends in ``.zarr`` gets OME-Zarr, and any
other a TIFF. Pass the input's ``ImageFile.geometry`` to keep its stack axes,
pixel size and georeferencing.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from imgfeat.files.atomic import replacing
from imgfeat.images.geometry import Geometry
from imgfeat.images.readers.png import encode_png
from imgfeat.images.writers.blocks import OutputImage, Tiles
from imgfeat.legend import Labels, Legend


def write_label_png(path: Path, labels: Labels, legend: Legend) -> None:
    """Write a palette PNG: the values are the label numbers, and viewers show the class colours.

    Parameters
    ----------
    path
        The file to write.
    labels
        uint8 of shape (row, col).
    legend
        Gives the colours.
    """
    with replacing(path) as draft:
        draft.write_bytes(encode_png(labels, legend.palette))


def write_png(path: Path, pixels: NDArray[np.uint8]) -> None:
    """Write a picture as PNG.

    Parameters
    ----------
    path
        The file to write.
    pixels
        uint8: grey (row, col), or RGB or RGBA (row, col, sample).
    """
    with replacing(path) as draft:
        draft.write_bytes(encode_png(pixels))


def write_label_tiles(path: Path, tiles: Tiles, geometry: Geometry, legend: Legend) -> None:
    """Write labels, compressed and with the class colours.

    Parameters
    ----------
    path
        OME-Zarr if it ends in ``.zarr``, and otherwise a TIFF.
    tiles
        Pairs of a window and uint8 of shape (row, col), which cover one plane after another.
    geometry
        The size, stack axes, spacing and georeference to write.
    legend
        Gives the colours and names.
    """
    _write(path, tiles, OutputImage(geometry, np.dtype(np.uint8), 1, legend=legend))


def write_instance_tiles(path: Path, tiles: Tiles, geometry: Geometry) -> None:
    """Write an image of object numbers, compressed.

    Parameters
    ----------
    path, geometry
        As for `write_label_tiles`.
    tiles
        Pairs of a window and uint32 of shape (row, col); 0 is no object.
    """
    _write(path, tiles, OutputImage(geometry, np.dtype(np.uint32), 1))


def write_rgb_tiles(path: Path, tiles: Tiles, geometry: Geometry) -> None:
    """Write a picture.

    Parameters
    ----------
    path, geometry
        As for `write_label_tiles`.
    tiles
        Pairs of a window and uint8 of shape (row, col, 3).
    """
    _write(path, tiles, OutputImage(geometry, np.dtype(np.uint8), 3))


def write_channel_tiles(path: Path, tiles: Tiles, geometry: Geometry, names: Sequence[str]) -> None:
    """Write named channels. A TIFF is an OME-TIFF, or, if georeferenced, a GeoTIFF of bands.

    Parameters
    ----------
    path, geometry
        As for `write_label_tiles`.
    tiles
        Pairs of a window and float32 of shape (channel, row, col); NaN is no data.
    names
        One for each channel.
    """
    channels_last = ((window, np.moveaxis(np.asarray(tile), 0, 2)) for window, tile in tiles)
    output = OutputImage(geometry, np.dtype(np.float32), len(names), tuple(names))
    _write(path, channels_last, output)


def _write(path: Path, tiles: Tiles, output: OutputImage) -> None:
    if path.suffix.lower() == ".zarr":
        from imgfeat.images.writers.zarr import write_zarr

        write_zarr(path, tiles, output)
    else:
        from imgfeat.images.writers.tiff import write_tiff

        write_tiff(path, tiles, output)
