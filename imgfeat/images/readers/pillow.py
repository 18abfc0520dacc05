"""JPEG, WebP, BMP and GIF, and animations, whose frames are a stack in time."""

import math
import struct
from functools import partial
from importlib import import_module
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageSequence

from imgfeat.images.geometry import Geometry
from imgfeat.images.readers.decode_errors import check_decoded_size
from imgfeat.images.readers.stored import StoredImage, WholePixels

_ORIENTATION = 274
_END_OF_IMAGE = b"\xff\xd9"
# The best that each coding can do. WebP has no such bound, but its sides have a low one.
_MOST_PIXELS_PER_BYTE = {"JPEG": 512, "BMP": 512, "GIF": 4096, "WEBP": math.inf}
_PLUGINS_BY_FIRST_BYTE = {b"\xff": "Jpeg", b"R": "WebP", b"B": "Bmp", b"G": "Gif", b"\x89": "Png"}


def open_file(path: Path, axes: str | None, series: int | None) -> StoredImage:
    """Describe a picture or an animation that is decoded whole, such as a JPEG or a GIF."""
    with path.open("rb") as file:
        image, scan_start = _header(file), file.tell()
        frames = getattr(image, "n_frames", 1)
    cols, rows = image.size
    if frames > 1:
        check_decoded_size(path, frames * rows * cols * 4)
        pixels = WholePixels(path.absolute(), (rows, cols, 4), _decode_frames, frames)
        geometry = Geometry((rows, cols), {"T": frames})
        return StoredImage(str(path), pixels, geometry, np.dtype(np.uint8), 4, alpha=3)
    count = len(image.getbands())
    if rows * cols > path.stat().st_size * _MOST_PIXELS_PER_BYTE[str(image.format)]:
        raise ValueError(f"the file is too small to hold {cols} x {rows} pixels")
    decode_jpeg = partial(_decode_jpeg, scan_start=scan_start, cmyk=image.mode == "CMYK")
    decode = decode_jpeg if image.format == "JPEG" else _decode_with_pillow
    clear = image.info.get("transparency")
    return StoredImage(
        str(path),
        WholePixels(path.absolute(), (rows, cols, count), decode),
        Geometry((rows, cols)),
        np.dtype(np.uint8),
        count,
        orientation=read_orientation(image.info) if "exif" in image.info else 1,
        bits=1 if image.mode == "1" else None,
        model="palette" if image.mode == "P" else "cmyk" if image.mode == "CMYK" else "plain",
        palette=_palette(image, clear) if image.mode == "P" else None,
        alpha=3 if image.mode == "RGBA" else None,
        clear_colour=(clear,) if image.mode == "L" and clear is not None else None,
    )


def read_orientation(info: dict[Any, Any]) -> int:
    """As in a viewer, a picture whose EXIF block is unreadable stays as it is stored."""
    holder = Image.Image()
    holder.info = info
    try:
        return int(holder.getexif().get(_ORIENTATION, 1))
    except (SyntaxError, ValueError, TypeError, struct.error):
        return 1


def _header(file: BinaryIO) -> Image.Image:
    # Image.open would apply Pillow's own limit on pixels, which real mosaics exceed.
    kind = _PLUGINS_BY_FIRST_BYTE[file.read(1)]
    file.seek(0)
    image: Image.Image = getattr(import_module(f"PIL.{kind}ImagePlugin"), f"{kind}ImageFile")(file)
    return image


def _palette(image: Image.Image, clear: int | None) -> NDArray[np.uint8]:
    swatch = Image.new("P", (1, 1))
    swatch.putpalette(image.palette or b"")
    palette = np.array(swatch.getpalette(), np.uint8).reshape(-1, 3)
    alpha = (np.arange(len(palette)) != clear) * np.uint8(255)
    return palette if clear is None else np.column_stack([palette, alpha])


def _decode_with_pillow(encoded: bytes) -> NDArray[Any]:
    return np.asarray(_header(BytesIO(encoded))).astype(np.uint8, copy=False)


def _decode_frames(encoded: bytes) -> NDArray[Any]:
    frames = ImageSequence.Iterator(_header(BytesIO(encoded)))
    return np.stack([np.asarray(frame.convert("RGBA")) for frame in frames])


def _decode_jpeg(encoded: bytes, scan_start: int, cmyk: bool) -> NDArray[Any]:
    """libjpeg paints what is missing grey without a word, so the end is checked here."""
    end = encoded.rfind(_END_OF_IMAGE, scan_start)
    if end < 0:
        raise ValueError("the file ends before the picture does")
    if cmyk:
        return _decode_with_pillow(encoded)
    values = imagecodecs.jpeg8_decode(encoded)
    if (values[-1, -1] == 128).all():
        # Further bytes change the picture only if the decoder had run out of them.
        end = encoded.find(_END_OF_IMAGE, scan_start)
        padded = encoded[:end] + b"\x5a" * 256 + _END_OF_IMAGE
        if not np.array_equal(values, imagecodecs.jpeg8_decode(padded)):
            raise ValueError("the data ends before the picture does")
    return values
