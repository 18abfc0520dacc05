"""The image formats, and which of them a file is in."""

import re
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from imgfeat.errors import ImgfeatError
from imgfeat.files.own_folders import is_zarr
from imgfeat.images.readers.decode_errors import decoding
from imgfeat.images.readers.georeferencing import read_world_file
from imgfeat.images.readers.stored import StoredImage

_SIGNATURE_BYTES = 8


class ImageReader(NamedTuple):
    """One image format."""

    name: str
    suffixes: str  # in lower case, with spaces between; by these its files are found in a folder
    signature: bytes  # a regular expression that the start of its files matches
    module: str  # imported only when needed; its open_file(path, axes) gives a StoredImage


READERS = (
    ImageReader("PNG", ".png", rb"\x89PNG\r\n\x1a\n", "png"),
    ImageReader("JPEG", ".jpg .jpeg .jpe .jfif", rb"\xff\xd8\xff", "pillow"),
    ImageReader("TIFF", ".tif .tiff .btf .tf2 .tf8 .svs", rb"II[*+]\0|MM\0[*+]", "tiff"),
    ImageReader("WebP, BMP, GIF", ".webp .bmp .gif", rb"RIFF|BM|GIF8", "pillow"),
    ImageReader("HDF5", ".h5 .hdf5", rb"\x89HDF\r\n\x1a\n", "hdf5"),
)
IMAGE_SUFFIXES = tuple(suffix for reader in READERS for suffix in reader.suffixes.split())


def read_header(path: Path, axes: str | None) -> StoredImage:
    with decoding(path):
        module = import_module(f"{__package__}.{_module_for(path)}")
        stored: StoredImage = module.open_file(path, axes)
    placed = None if stored.geometry.georeference else read_world_file(path, stored.geometry)
    return replace(stored, geometry=placed, orientation=1) if placed else stored  # as in a GIS


def _module_for(path: Path) -> str:
    """The content decides the format, as files are often misnamed."""
    if path.is_dir():
        if not is_zarr(path):
            raise ImgfeatError(f"{path} is a folder and no Zarr store. Give an image in it.")
        return "ome_zarr"
    with path.open("rb") as file:
        start = file.read(_SIGNATURE_BYTES)
    for reader in READERS:
        if re.match(reader.signature, start):
            return reader.module
    cause = f"is none of {', '.join(reader.name for reader in READERS)}" if start else "is empty"
    raise ImgfeatError(f"{path} {cause}. Export it again, as PNG or TIFF.")
