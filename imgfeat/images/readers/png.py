"""PNG by chunks, as no library gives both 16-bit colour and palette indices."""

import struct
import zlib
from collections.abc import Iterator
from io import SEEK_CUR, BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from imgfeat.images.geometry import Geometry
from imgfeat.images.readers.stored import StoredImage, WholePixels

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">IIBBBBB")  # cols, rows, bits, colour type, two zeros, interlacing
_GREY, _RGB, _PALETTE, _GREY_ALPHA, _RGBA = 0, 2, 3, 4, 6
_SAMPLES = {_GREY: 1, _RGB: 3, _PALETTE: 1, _GREY_ALPHA: 2, _RGBA: 4}
_BEST_DEFLATE_RATIO = 1032


def open_file(path: Path, axes: str | None, series: int | None) -> StoredImage:
    """Describe a PNG from its chunks."""
    file_size = path.stat().st_size
    with path.open("rb") as file:
        chunks = dict(_chunks(file, (b"IHDR", b"PLTE", b"tRNS", b"eXIf", b"acTL"), file_size))
    if int.from_bytes(chunks.get(b"acTL", b"")[:4]) > 1:
        from imgfeat.images.readers import pillow

        return pillow.open_file(path, axes, series)
    cols, rows, bits, colour, *_ = _HEADER.unpack(chunks[b"IHDR"])
    count = _SAMPLES[colour]
    clear = chunks.get(b"tRNS")
    stored = StoredImage(
        str(path),
        WholePixels(path.absolute(), (rows, cols, count), _decode),
        Geometry((rows, cols)),
        np.dtype(np.uint16 if bits == 16 else np.uint8),
        count,
        orientation=_orientation(chunks[b"eXIf"]) if b"eXIf" in chunks else 1,
        bits=bits if bits < 8 else None,
        model="palette" if colour == _PALETTE else "plain",
        palette=_palette(chunks[b"PLTE"], clear) if colour == _PALETTE else None,
        alpha=count - 1 if colour in (_GREY_ALPHA, _RGBA) else None,
        clear_colour=struct.unpack(f">{count}H", clear) if clear and colour <= _RGB else None,
    )
    if rows * cols * count * bits // 8 > file_size * _BEST_DEFLATE_RATIO:
        raise ValueError(f"{file_size} bytes cannot hold {cols} x {rows} pixels")
    return stored


def _chunks(file: BinaryIO, wanted: tuple[bytes, ...], size: int) -> Iterator[tuple[bytes, bytes]]:
    file.seek(len(_SIGNATURE))
    while True:
        start = file.read(8)
        length, kind = int.from_bytes(start[:4]), start[4:]
        if kind == b"IEND":
            return
        if len(start) < 8 or length > size:
            raise ValueError("the file ends before the picture does")
        if kind not in wanted:
            file.seek(length + 4, SEEK_CUR)
            continue
        body = file.read(length)
        if file.read(4) != _checksum(kind, body):
            raise ValueError(f"wrong checksum in {kind.decode()}")
        yield kind, body


def _checksum(kind: bytes, body: bytes | bytearray) -> bytes:
    return int(imagecodecs.deflate_crc32(body, zlib.crc32(kind))).to_bytes(4)


def _assemble(*chunks: tuple[bytes, bytes | bytearray]) -> bytes:
    parts: list[bytes | bytearray] = [_SIGNATURE]
    for kind, body in (*chunks, (b"IEND", b"")):
        parts += len(body).to_bytes(4), kind, body, _checksum(kind, body)
    return b"".join(parts)


def _orientation(block: bytes) -> int:
    from imgfeat.images.readers.pillow import read_orientation

    return read_orientation({"exif": block})


def _palette(colours: bytes, opacities: bytes | None) -> NDArray[np.uint8]:
    palette = np.frombuffer(colours, np.uint8).reshape(-1, 3)
    if not opacities:
        return palette
    alpha = np.frombuffer(opacities.ljust(len(palette), b"\xff"), np.uint8)
    return np.column_stack([palette, alpha[: len(palette)]])


def _decode(encoded: bytes) -> NDArray[Any]:
    """The stored samples: libpng is shown palette indices as grey, and no other chunk."""
    header, *parts = (
        body for _, body in _chunks(BytesIO(encoded), (b"IHDR", b"IDAT"), len(encoded))
    )
    cols, rows, bits, colour, *methods = _HEADER.unpack(header)
    packed, count = b"".join(parts), _SAMPLES[colour]
    if bits >= 8 and not any(methods):
        from imgfeat.images.readers.png_filters import decode_rows

        if (found := decode_rows(packed, rows, cols, count * bits // 8)) is not None:
            values = found if bits == 8 else found.view(">u2").astype(np.uint16)
            return values.reshape(rows, cols, count)
    header = _HEADER.pack(cols, rows, bits, _GREY if colour == _PALETTE else colour, *methods)
    values = imagecodecs.png_decode(_assemble((b"IHDR", header), (b"IDAT", packed)))
    if bits < 8:
        values >>= 8 - bits
    return values


def encode_png(pixels: NDArray[np.uint8], palette: NDArray[np.uint8] | None = None) -> bytes:
    """Encode a PNG. libpng and Pillow take several times as long.

    Parameters
    ----------
    pixels
        uint8: grey or palette indices (row, col), or RGB or RGBA (row, col, sample).
    palette
        uint8 of shape (index, 3).

    Returns
    -------
    bytes
        The file's content.
    """
    rows, cols, count = np.atleast_3d(pixels).shape
    colour = _PALETTE if palette is not None else {1: _GREY, 3: _RGB, 4: _RGBA}[count]
    lines = pixels.reshape(rows, -1)
    filtered = np.empty((rows, 1 + cols * count), np.uint8)
    filtered[:, 0] = 2  # each row is stored as its difference from the row above
    filtered[0, 1:] = lines[0]
    np.subtract(lines[1:], lines[:-1], out=filtered[1:, 1:])
    # zlib-ng is the fastest on the long runs of labels, and libdeflate packs pictures far better.
    deflate = imagecodecs.deflate_encode if palette is None else imagecodecs.zlibng_encode
    return _assemble(
        (b"IHDR", _HEADER.pack(cols, rows, 8, colour, 0, 0, 0)),
        *([] if palette is None else [(b"PLTE", palette.tobytes())]),
        (b"IDAT", deflate(filtered.tobytes(), level=1)),
    )
