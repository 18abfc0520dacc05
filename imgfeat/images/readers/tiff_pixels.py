"""Windows of a TIFF series, from only the tiles or strips that they touch."""

import math
import struct
from collections.abc import Sequence
from copy import copy
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray

from imgfeat import limits
from imgfeat.errors import ImgfeatError
from imgfeat.images.readers.block_cache import MOST_TILE_BYTES, cache_for, overlaps
from imgfeat.images.readers.decode_errors import check_decoded_size

_BOUNDED_CODINGS = 1, 5, 7, 8, 32773, 32946  # none, LZW, JPEG, PackBits and two codes for deflate
_BEST_RATIO = 4096
_PAGE_AXES = "PZYXS"  # planar samples, depth, rows, columns, interleaved samples


class Page(NamedTuple):
    """Where the tiles or strips of one page are."""

    path: Path
    offsets: Sequence[int]
    byte_counts: Sequence[int]
    jpeg_tables: bytes | None = None


class TiffArray:
    """Pages of one layout as an array, of shape ``leading`` and then that of a page.

    Each read opens the file for itself, so threads share no position and no handle stays open.
    """

    def __init__(
        self, layout: tifffile.TiffPage, pages: list[Page], leading: tuple[int, ...], fill: float
    ) -> None:
        if layout.dtype is None:
            raise ValueError("its samples are of an unknown type")
        self.shape = (*leading, *layout.shape)
        self.dtype = np.dtype(np.uint8) if layout.dtype.kind == "b" else layout.dtype
        self._pages, self._leading, self._fill = pages, leading, fill
        self.paths = {page.path for page in pages}
        self.pages_per_plane = 1
        self._is_lzw = layout.compression == tifffile.COMPRESSION.LZW
        self._bits, self._fill_order = layout.bitspersample, layout.fillorder
        plain = copy(layout)  # for what `_expand_lzw` gives
        plain.compression, plain.fillorder = tifffile.COMPRESSION.NONE, tifffile.FILLORDER.MSB2LSB
        self._decode = (plain if self._is_lzw else layout).decode
        self._jpeg_header = layout.jpegheader
        self._extent = layout.shaped
        self._axes = "P" + layout.axes[1:] if layout.axes[0] == "S" else layout.axes
        self._raw_dtype = self.dtype.newbyteorder(layout.parent.byteorder)
        self._is_tiled = layout.is_tiled
        is_bounded = layout.compression in _BOUNDED_CODINGS and layout.bitspersample >= 8
        self._best_ratio = _BEST_RATIO if is_bounded else math.inf
        self._is_raw = (
            layout.compression == layout.predictor == layout.fillorder == 1
            and layout.bitspersample == 8 * self.dtype.itemsize
            and not (layout.is_tiled or layout.is_subsampled or layout.imagedepth > 1)
        )
        rows, cols, samples = self._extent[2:]
        self._block = (
            (1, layout.tiledepth, layout.tilelength, layout.tilewidth, samples)
            if layout.is_tiled
            else (1, 1, min(layout.rowsperstrip or rows, rows), cols, samples)
        )
        self._grid = tuple(-(-n // side) for n, side in zip(self._extent, self._block, strict=True))
        self._block_bytes = math.prod(self._block) * self.dtype.itemsize
        self._suits_libtiff = (
            self._is_lzw
            and layout.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
            and layout.bitspersample == 8 * self.dtype.itemsize
            and layout.axes in ("YX", "YXS")
            and len(layout.parent.pages) == len(pages) == 1
            and all(pages[0].byte_counts)
        )
        self._check()

    def _check(self) -> None:
        if not self._is_raw:
            check_decoded_size(self._pages[0].path, self._block_bytes)
        if len(self._pages) != math.prod(self._leading):
            raise ValueError("some of its pages are missing")
        sizes = {path: path.stat().st_size for path in self.paths}
        for page in self._pages:
            if min(len(page.offsets), len(page.byte_counts)) < math.prod(self._grid):
                raise ValueError("it has too few tiles or strips for its size")
            if max(map(int.__add__, page.offsets, page.byte_counts)) > sizes[page.path]:
                raise ValueError("the file ends before the picture does")
            # Empty blocks stand for no data. Even the best codings spend some bytes on the rest.
            filled = np.count_nonzero(page.byte_counts) / len(page.byte_counts)
            declared = filled * math.prod(self._extent) * self.dtype.itemsize
            if declared > sizes[page.path] * (1 if self._is_raw else self._best_ratio):
                raise ValueError("the file is too small for the size that it declares")

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray[Any]:
        shape = [part.stop - part.start for part in key]
        check_decoded_size(self._pages[0].path, math.prod(shape) * self.dtype.itemsize)
        if self._suits_libtiff and tuple(shape) == self.shape:
            # One call for the file takes half the time of one for each small strip.
            return imagecodecs.tiff_decode(self._pages[0].path.read_bytes()).reshape(shape)
        depth = len(self._leading)
        given = dict(zip(self._axes, key[depth:], strict=True))
        box = [given.get(axis, slice(0, 1)) for axis in _PAGE_AXES]
        places = list(product(*(range(part.start, part.stop) for part in key[:depth])))
        out = np.empty([len(places), *(part.stop - part.start for part in box)], self.dtype)
        for target, place in zip(out, places, strict=True):
            number = int(np.ravel_multi_index(place, self._leading)) if place else 0
            with self._pages[number].path.open("rb", buffering=0) as file:
                if self._is_raw:
                    self._read_rows(file, self._pages[number], box, target)
                else:
                    self._read_blocks(file, number, box, target)
        return out.reshape(shape)

    def _read_rows(self, file: BinaryIO, page: Page, box: list[slice], out: NDArray[Any]) -> None:
        """Uncompressed strips, which may be as large as the image, are read only in part."""
        cols, samples = self._extent[3:]
        pixel_bytes = samples * self.dtype.itemsize
        for index, (_, _, rows, columns, wanted), in_box in overlaps(box, self._block, self._grid):
            if not page.byte_counts[index]:
                out[in_box] = self._fill
                continue
            block = np.empty((rows.stop - rows.start, out.shape[3], samples), self._raw_dtype)
            start = page.offsets[index] + (rows.start * cols + columns.start) * pixel_bytes
            for row, line in enumerate([block] if out.shape[3] == cols else block):
                file.seek(start + row * cols * pixel_bytes)
                if file.readinto(line) != line.nbytes:  # type: ignore[attr-defined]
                    raise ValueError("the file ends before the picture does")
            out[in_box] = block[..., wanted]

    def _read_blocks(
        self, file: BinaryIO, number: int, box: list[slice], out: NDArray[Any]
    ) -> None:
        page = self._pages[number]
        # Room for the full width of these rows serves the windows beside and below this one.
        block_rows = out.shape[2] // self._block[2] + 2
        band = self.pages_per_plane * self._grid[0] * block_rows * self._grid[3] * self._block_bytes
        limit = MOST_TILE_BYTES if self._is_tiled else limits.MOST_DECODED_BYTES
        is_whole = out.shape[2:4] == self._extent[2:4]
        cache = None if is_whole else cache_for(self, min(2 * band, limit))
        for index, in_block, in_box in overlaps(box, self._block, self._grid):
            if not page.byte_counts[index]:
                out[in_box] = self._fill
                continue
            decode = partial(self._decode_segment, file, page, index)
            out[in_box] = (cache.fetch((number, index), decode) if cache else decode())[in_block]

    def _decode_segment(self, file: BinaryIO, page: Page, index: int) -> NDArray[Any]:
        file.seek(page.offsets[index])
        encoded = file.read(page.byte_counts[index])
        if self._is_lzw:
            encoded = _expand_lzw(encoded, self._packed_size(index), self._fill_order)
        try:
            block = self._decode(
                encoded, index, jpegtables=page.jpeg_tables, jpegheader=self._jpeg_header
            )[0]
        except NotImplementedError as error:
            raise ImgfeatError(
                f"{page.path} is a kind of TIFF that cannot be read ({error}). Save it with LZW."
            ) from error
        return np.asarray(block)[np.newaxis]

    def _packed_size(self, index: int) -> int:
        _, depth, rows, cols, samples = self._block
        if not self._is_tiled:  # the last strip is short
            rows = min(rows, self._extent[2] - index % self._grid[2] * rows)
        pixel_bits = sum(self._bits) if isinstance(self._bits, tuple) else self._bits * samples
        return int(depth * rows * -(-cols * pixel_bits // 8))


def _expand_lzw(encoded: bytes, size: int, fill_order: int) -> bytes:
    """Have libtiff read a block as a one-row TIFF; damaged data crashes imagecodecs' decoder."""
    # Width, length, bits, compression, photometric, fill order, offset and byte count.
    tags = {256: size, 257: 1, 258: 8, 259: 5, 262: 1, 266: fill_order, 273: 8, 279: len(encoded)}
    entries = [struct.pack("<HHII", code, 4, 1, value) for code, value in tags.items()]
    header = struct.pack("<2sHI", b"II", 42, 8 + len(encoded))
    file = b"".join([header, encoded, struct.pack("<H", len(tags)), *entries, bytes(4)])
    return imagecodecs.tiff_decode(file).tobytes()
