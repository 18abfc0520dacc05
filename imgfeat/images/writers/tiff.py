"""TIFF, written from a stream of tiles; in strips where size allows, as ImageJ reads no other."""

import math
from collections.abc import Iterator
from itertools import starmap
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any
from xml.sax.saxutils import escape

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray

from imgfeat.files.atomic import replacing
from imgfeat.images.geometry import TiffTag, spacing_from
from imgfeat.images.readers.georeferencing import georeference_tags
from imgfeat.images.readers.tiff import GDAL_NO_DATA
from imgfeat.images.readers.tiff_metadata import GDAL_METADATA
from imgfeat.images.writers.blocks import OutputImage, Tiles, blocks, ome_stack

_TILE_SIDE = 256
_STRIP_BYTES = 2**19
_MOST_IMAGEJ_PIXELS = 2**31 - 1  # in a plane
_WIDEST_STRIP_BYTES = 2**17  # of one row; a row of the caller's tiles is held until it is whole
_BAND_ROWS, _BAND_BYTES = 64, 2**22
_SPOOL_IN_MEMORY_BYTES = 2**25
_LARGEST_CLASSIC_BYTES = 2**32 - 2**26
_TEXT = 2


def write_tiff(path: Path, tiles: Tiles, output: OutputImage) -> None:
    """Write tiles as a TIFF, which appears whole or not at all."""
    with replacing(path) as draft:
        (_write_in_place if output.names else _write_compressed)(draft, tiles, output)


def _writer(path: Path, byte_count: int) -> tifffile.TiffWriter:
    is_big = byte_count > _LARGEST_CLASSIC_BYTES
    return tifffile.TiffWriter(path, bigtiff=is_big, ome=False, shaped=False)


def _write_in_place(path: Path, tiles: Tiles, output: OutputImage) -> None:
    """Floats hardly shrink, and uncompressed, every row has its place from the start."""
    (rows, cols), count, size = output.geometry.shape, output.sample_count, output.dtype.itemsize
    strip_rows = max(_STRIP_BYTES // (cols * size), 1)
    pages = output.geometry.plane_count * count
    with _writer(path, pages * (rows * cols * size + rows // strip_rows * 16 + 512)) as writer:
        placed = writer.write(rowsperstrip=strip_rows, returnoffset=True, **_layout(output))
    assert placed is not None
    width = min(cols, max(_BAND_BYTES // (_BAND_ROWS * count * size), _TILE_SIDE))
    with path.open("r+b") as file:
        for plane, window, values in blocks(tiles, output, (_BAND_ROWS, width)):
            for channel in range(count):
                band = np.ascontiguousarray(values[..., channel], output.dtype)
                first = ((plane * count + channel) * rows + window.top) * cols + window.left
                for row, line in enumerate([band] if width == cols else band):
                    file.seek(placed[0] + (first + row * cols) * size)
                    file.write(line.data)


def _write_compressed(path: Path, tiles: Tiles, output: OutputImage) -> None:
    """Blocks are spooled, as they may come in any order, and their size decides on BigTIFF."""
    geometry, (rows, cols) = output.geometry, output.geometry.shape
    row_bytes = cols * output.sample_count * output.dtype.itemsize
    is_tiled = rows * cols > _MOST_IMAGEJ_PIXELS or row_bytes > _WIDEST_STRIP_BYTES
    sides = (_TILE_SIDE, _TILE_SIDE) if is_tiled else (min(_STRIP_BYTES // row_bytes, rows), cols)
    layout = _layout(output) | ({"tile": sides} if is_tiled else {"rowsperstrip": sides[0]})
    extents = np.zeros((geometry.plane_count, -(-rows // sides[0]), -(-cols // sides[1]), 2), int)
    with SpooledTemporaryFile(_SPOOL_IN_MEMORY_BYTES, dir=str(path.parent)) as spool:
        for plane, window, values in blocks(tiles, output, sides):
            lacking = np.subtract((*sides, output.sample_count), values.shape) * is_tiled
            block = np.pad(values, [(0, lack) for lack in lacking]) if lacking.any() else values
            place = plane, window.top // sides[0], window.left // sides[1]
            extents[place] = spool.tell(), spool.write(_encode(block, output))

        def read_back(start: int, length: int) -> bytes:
            spool.seek(start)
            return spool.read(length)

        with _writer(path, spool.tell() + extents.nbytes + 2**11 * len(extents)) as writer:
            writer.write(starmap(read_back, extents.reshape(-1, 2)), compression="zlib", **layout)


def _encode(block: NDArray[Any], output: OutputImage) -> bytes | bytearray:
    """Deflate alone: ImageJ misreads its predictor in RGB, and Bio-Formats the colours of JPEG."""
    # zlib-ng is the fastest on long runs, and libdeflate on pictures.
    deflate = imagecodecs.zlibng_encode if output.is_numbers else imagecodecs.deflate_encode
    return deflate(np.ascontiguousarray(block, output.dtype).tobytes(), level=1)


def _layout(output: OutputImage) -> dict[str, Any]:
    """The arguments that describe the output to tifffile."""
    geometry, count = output.geometry, output.sample_count
    layout: dict[str, Any] = {"dtype": output.dtype, "software": "imgfeat"}
    shape = (geometry.plane_count, *geometry.shape)
    if output.legend:
        colours = output.legend.palette.T.astype(np.uint16) * 257
        layout.update(shape=shape, photometric="palette", colormap=colours)
    elif output.names:
        as_bands = geometry.georeference and count > 1  # a GIS takes pages for separate images
        layout.update(shape=(shape[0], count, *shape[1:]), photometric="minisblack")
        layout.update(planarconfig="separate" if as_bands else None)
    elif output.is_numbers:
        layout.update(shape=shape, photometric="minisblack")
    else:
        layout.update(shape=(*shape, 3), photometric="rgb")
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
    if output.is_numbers or output.names:
        yield GDAL_NO_DATA, _TEXT, 0, "nan" if output.names else "0"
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
    elif not output.is_numbers:
        sizes["S"] = 3
    unit_um = spacing_from({axis: (1, one.unit) for axis, one in geometry.placement.items()})
    if places := [axis for axis in "XY" if axis in unit_um]:
        shifts = {axis: geometry.placement[axis].translation * unit_um[axis] for axis in places}
        metadata["Plane"] = {f"Position{axis}": [at] * page_count for axis, at in shifts.items()}
        metadata["Plane"] |= {f"Position{axis}Unit": ["µm"] * page_count for axis in places}
    xml = tifffile.OmeXml(Creator="imgfeat")
    stored_shape = (page_count, 1, 1, *geometry.shape, sizes.get("S", 1))
    xml.addimage(output.dtype, tuple(sizes.values()), stored_shape, axes="".join(sizes), **metadata)
    return xml.tostring(declaration=True).encode()
