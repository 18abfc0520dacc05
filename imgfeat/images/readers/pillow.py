"""JPEG, WebP, BMP and GIF. Of an animation, the first frame is the image."""

import math
import struct
from collections.abc import Callable
from functools import partial
from importlib import import_module
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from imgfeat.images.geometry import Geometry
from imgfeat.images.readers.stored import StoredImage
from imgfeat.images.readers.whole import WholePixels

_ORIENTATION = 274
_END_OF_IMAGE = b"\xff\xd9"
# The best that each coding can do. WebP has no such bound, but its sides have a low one.
_MOST_PIXELS_PER_BYTE = {"Jpeg": 512, "Bmp": 512, "Gif": 4096, "WebP": math.inf}


def open_picture(path: Path, file: BinaryIO, kind: str) -> StoredImage:
    """``kind`` is Pillow's name for the format: Jpeg, WebP, Bmp or Gif."""
    image = _header(file, kind)
    cols, rows = image.size
    count = len(image.getbands())
    decode = partial(_decode_with_pillow, kind=kind)
    if rows * cols > path.stat().st_size * _MOST_PIXELS_PER_BYTE[kind]:
        raise ValueError(f"the file is too small to hold {cols} x {rows} pixels")
    if kind == "Jpeg":
        decode = partial(_decode_jpeg, scan_start=file.tell(), cmyk=image.mode == "CMYK")
    clear = image.info.get("transparency")
    return StoredImage(
        str(path),
        WholePixels(path.absolute(), (rows, cols, count), decode),
        Geometry((rows, cols)),
        np.dtype(np.uint8),
        count,
        orientation=orientation_in(image.getexif) if "exif" in image.info else 1,
        bits=1 if image.mode == "1" else None,
        model="palette" if image.mode == "P" else "cmyk" if image.mode == "CMYK" else "plain",
        palette=_palette(image, clear) if image.mode == "P" else None,
        alpha=3 if image.mode == "RGBA" else None,
        clear_colour=(clear,) if image.mode == "L" and clear is not None else None,
    )


def orientation_in(exif: Callable[[], Image.Exif]) -> int:
    """As in a viewer, a picture whose EXIF block is unreadable stays as it is stored."""
    try:
        return int(exif().get(_ORIENTATION, 1))
    except (SyntaxError, ValueError, TypeError, struct.error):
        return 1


def _header(file: BinaryIO, kind: str) -> Image.Image:
    # Image.open would apply Pillow's own limit on pixels, which real mosaics exceed.
    file.seek(0)
    image: Image.Image = getattr(import_module(f"PIL.{kind}ImagePlugin"), f"{kind}ImageFile")(file)
    return image


def _palette(image: Image.Image, clear: int | None) -> NDArray[np.uint8]:
    swatch = Image.new("P", (1, 1))
    swatch.putpalette(image.palette or b"")
    palette = np.array(swatch.getpalette(), np.uint8).reshape(-1, 3)
    if clear is None:
        return palette
    return np.column_stack([palette, np.where(np.arange(len(palette)) == clear, 0, 255)]).astype(
        np.uint8
    )


def _decode_with_pillow(encoded: bytes, kind: str) -> NDArray[Any]:
    return np.asarray(_header(BytesIO(encoded), kind)).astype(np.uint8, copy=False)


def _decode_jpeg(encoded: bytes, scan_start: int, cmyk: bool) -> NDArray[Any]:
    """libjpeg paints what is missing grey without a word, so the end is checked here."""
    end = encoded.rfind(_END_OF_IMAGE, scan_start)
    if end < 0:
        raise ValueError("the file ends before the picture does")
    if cmyk:
        return _decode_with_pillow(encoded, "Jpeg")
    values = imagecodecs.jpeg8_decode(encoded)
    if (values[-1, -1] == 128).all():
        # Further bytes change the picture only if the decoder had run out of them.
        end = encoded.find(_END_OF_IMAGE, scan_start)
        padded = encoded[:end] + b"\x5a" * 256 + _END_OF_IMAGE
        if not np.array_equal(values, imagecodecs.jpeg8_decode(padded)):
            raise ValueError("the data ends before the picture does")
    return values
