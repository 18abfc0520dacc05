"""Tiled TIFF, written from a stream of tiles."""

import math
from collections.abc import Iterator
from itertools import starmap
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from xml.sax.saxutils import escape

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray

from imgfeat.files.atomic import replacing
from imgfeat.images.geometry import TiffTag
from imgfeat.images.readers.georeferencing import georeference_tags
from imgfeat.images.readers.tiff import GDAL_NO_DATA
from imgfeat.images.readers.tiff_metadata import GDAL_METADATA
from imgfeat.images.writers.blocks import OutputImage, Tiles, blocks, ome_stack

_SIDE = 256
_SPOOL_IN_MEMORY_BYTES = 2**25
_LARGEST_CLASSIC_BYTES = 2**32 - 2**26
_TEXT = 2
_JPEG_QUALITY = 92


def write_tiff(path: Path, tiles: Tiles, output: OutputImage) -> None:
    # A TIFF wants one channel after another, while tiles bring all at once: hence the spool.
    with (
        replacing(path) as draft,
        SpooledTemporaryFile(_SPOOL_IN_MEMORY_BYTES, dir=str(draft.parent)) as spool,
    ):
        extents = _spool(tiles, output, spool)
        is_big = spool.tell() + extents.nbytes > _LARGEST_CLASSIC_BYTES

        def read_back(start: int, length: int) -> bytes:
            spool.seek(start)
            return spool.read(length)

        with tifffile.TiffWriter(draft, bigtiff=is_big, ome=False, shaped=False) as writer:
            writer.write(starmap(read_back, extents), **_layout(output))


def _spool(tiles: Tiles, output: OutputImage, spool: IO[bytes]) -> NDArray[np.int64]:
    """Encode the tiles; give the start and length of each, in the order of the file."""
    geometry = output.geometry
    grid = [-(-size // _SIDE) for size in geometry.shape]
    extents = np.zeros((geometry.plane_count, len(output.names) or 1, *grid, 2), np.int64)
    for plane, window, values in blocks(tiles, output, _SIDE):
        for channel, part in enumerate(np.moveaxis(values, 2, 0) if output.names else [values]):
            encoded = _encode(part, output)
            place = plane, channel, window.top // _SIDE, window.left // _SIDE
            extents[place] = spool.tell(), spool.write(encoded)
    return extents.reshape(-1, 2)


def _tile_shape(output: OutputImage) -> tuple[int, ...]:
    """No larger than a small image needs; TIFF asks for multiples of 16."""
    return tuple(min(_SIDE, -(-size // 16) * 16) for size in output.geometry.shape)


def _encode(part: NDArray[Any], output: OutputImage) -> bytes | bytearray:
    shape = (*_tile_shape(output), *part.shape[2:])
    if part.shape != shape:
        part = np.pad(part, [(0, lack) for lack in np.subtract(shape, part.shape)], "edge")
    tile = np.ascontiguousarray(part, output.dtype)
    if output.names:  # floats hardly shrink, and take long to try
        return tile.tobytes()
    if output.legend:
        return imagecodecs.zlibng_encode(tile.tobytes(), level=1)
    # Pictures are only looked at, and deflate would take four times as long.
    return imagecodecs.jpeg8_encode(tile, level=_JPEG_QUALITY, subsampling="444")


def _layout(output: OutputImage) -> dict[str, Any]:
    """The arguments that describe the output to tifffile."""
    geometry, count = output.geometry, output.sample_count
    layout: dict[str, Any] = {
        "dtype": output.dtype,
        "tile": _tile_shape(output),
        "software": "imgfeat",
    }
    shape = (geometry.plane_count, *geometry.shape)
    if output.legend:
        colours = output.legend.palette.T.astype(np.uint16) * 257
        layout.update(shape=shape, photometric="palette", colormap=colours, compression="zlib")
    elif output.names:
        as_bands = geometry.georeference and count > 1  # a GIS takes pages for separate images
        layout.update(shape=(shape[0], count, *shape[1:]), photometric="minisblack")
        layout.update(planarconfig="separate" if as_bands else None)
    else:
        layout.update(shape=(*shape, 3), photometric="rgb", compression="jpeg", subsampling=(1, 1))
    if geometry.georeference:
        layout["extratags"] = [(*tag, True) for tag in _map_tags(output)]
        return layout
    if geometry.pixel_size_um:
        per_cm = [1e4 / geometry.spacing.get(axis, geometry.pixel_size_um) for axis in "XY"]
        if all(1e-6 < value < 2**31 for value in per_cm):
            layout.update(resolution=per_cm, resolutionunit="centimeter")
    if output.names or geometry.spacing or set(geometry.stack) & set("TZ"):
        layout["description"] = _ome_xml(output)
    return layout


def _map_tags(output: OutputImage) -> Iterator[TiffTag]:
    if place := output.geometry.georeference:
        yield from georeference_tags(place)
    if output.legend or output.names:
        yield GDAL_NO_DATA, _TEXT, 0, "0" if output.legend else "nan"
    if output.names:
        item = '<Item name="DESCRIPTION" sample="{}" role="description">{}</Item>'
        names = [escape(escape(name)) for name in output.names]  # GDAL unescapes them twice
        items = "".join(item.format(band, name) for band, name in enumerate(names))
        yield GDAL_METADATA, _TEXT, 0, f"<GDALMetadata>{items}</GDALMetadata>".encode()


def _ome_xml(output: OutputImage) -> bytes:
    geometry = output.geometry
    stack = ome_stack(geometry.stack)
    metadata: dict[str, Any] = {
        "TimeIncrement" if axis == "T" else f"PhysicalSize{axis}": step
        for axis, step in geometry.spacing.items()
    }
    sizes = {**stack, "C": len(output.names) or 1, "Y": geometry.shape[0], "X": geometry.shape[1]}
    page_count = math.prod(stack.values()) * sizes["C"]
    if output.names:
        metadata["Channel"] = {"Name": list(output.names)}
    elif not output.legend:
        sizes["S"] = 3
    xml = tifffile.OmeXml(Creator="imgfeat")
    stored_shape = (page_count, 1, 1, *geometry.shape, sizes.get("S", 1))
    xml.addimage(output.dtype, tuple(sizes.values()), stored_shape, axes="".join(sizes), **metadata)
    return xml.tostring(declaration=True).encode()
