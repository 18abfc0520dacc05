"""The image formats, and which of them a file is in."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from imgfeat.errors import ImgfeatError
from imgfeat.files.own_folders import is_zarr

ENTRY_POINTS = "imgfeat.readers"
_SIGNATURE_BYTES = 512
_PIXEL_SUFFIXES = "", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin", ".envi"


class ImageReader(NamedTuple):
    """One image format. A package adds one as an entry point in the group ``imgfeat.readers``.

    Parameters
    ----------
    name
        What messages call the format.
    suffixes
        In lower case, with spaces between, as in ``".dm3 .dm4"``. By these, files are found.
    signature
        A regular expression that the first bytes of its files match. Without one, the suffix
        decides.
    read
        Given a path, a context manager that gives a list with an `ImageArray` for each image in
        the file. It stays open while their pixels are read, by one thread at a time.
    has_series
        Whether a file can hold several images, so that it must be opened to list them.
    """

    name: str
    suffixes: str
    signature: bytes | None
    read: str | Callable[[Path], AbstractContextManager[Any]]  # text names one of this package's
    has_series: bool = False

    def has_suffix(self, name: str) -> bool:
        return name.lower().endswith(tuple(self.suffixes.split()))

    def has_signature(self, start: bytes) -> bool:
        return bool(self.signature and re.match(self.signature, start, re.DOTALL))


# These read by tile, and say more of a file than an ImageArray can: each names a module with an
# open_file(path, axes, series), and a count_series(path) if it has series.
ZARR = ImageReader("Zarr", "", None, "ome_zarr")
TIFF = ImageReader(
    "TIFF", ".tif .tiff .btf .tf2 .tf8 .svs", rb"II[*+]\0|MM\0[*+]", "tiff", has_series=True
)
OWN_READERS = (
    ImageReader("PNG", ".png", rb"\x89PNG\r\n\x1a\n", "png"),
    ImageReader("JPEG", ".jpg .jpeg .jpe .jfif", rb"\xff\xd8\xff", "pillow"),
    ImageReader("WebP, BMP, GIF", ".webp .bmp .gif", rb"RIFF|BM|GIF8", "pillow"),
    TIFF,
    ImageReader("OME companion", ".companion.ome", None, "tiff", has_series=True),
    ZARR,
)
DICOM = ImageReader("DICOM", ".dcm .dicom .ima", rb".{128}DICM", "volumes:read_dicom")
MRC = ImageReader("MRC", ".mrc .mrcs", rb".{208}MAP ", "volumes:read_mrc")
NIFTI = ImageReader(
    "NIfTI", ".nii .nii.gz", rb"\x5c\x01\0\0|\0\0\x01\x5c|.{4}n[+i]2\0", "volumes:read_nifti"
)
ENVI = ImageReader("ENVI", "", rb"ENVI\s", "envi:read_envi")
HDF5 = ImageReader("HDF5", ".h5 .hdf5", rb"\x89HDF\r\n\x1a\n", "hdf5:read_hdf5")
_LIBRARY_READERS = (
    ImageReader("CZI", ".czi", b"ZISRAWFILE", "microscopes:read_czi", has_series=True),
    ImageReader("ND2", ".nd2", rb"\xda\xce\xbe\x0a", "microscopes:read_nd2", has_series=True),
    ImageReader("LIF", ".lif", rb"\x70\0\0\0.{4}\*", "microscopes:read_lif", has_series=True),
    ImageReader("NRRD", ".nrrd .nhdr", b"NRRD000", "volumes:read_nrrd"),
    NIFTI,
    MRC,
    ENVI,
)
IMAGE_SUFFIXES = tuple(
    suffix for reader in (*OWN_READERS, HDF5) for suffix in reader.suffixes.split()
)  # of the formats that are exported to; a maker's own file may lie beside such an export


@cache
def readers() -> tuple[ImageReader, ...]:
    """In the order in which they are tried; a DICOM file may start as a TIFF does."""
    from importlib.metadata import entry_points

    added = []
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            added.append(ImageReader(*entry.load()))
        except Exception as error:
            raise ImgfeatError(
                f"The image reader {entry.value} did not load ({error}). "
                "Update or uninstall its package."
            ) from error
    return (*added, DICOM, *OWN_READERS, HDF5, *_LIBRARY_READERS)


def read_start(path: Path) -> bytes:
    """The first bytes of a file, which hold its format's signature."""
    with path.open("rb") as file:
        return file.read(_SIGNATURE_BYTES)


def envi_header(path: Path) -> Path | None:
    """The header beside a file of bare pixels."""
    for stem in path.with_suffix(""), path:
        for header in Path(f"{stem}.hdr"), Path(f"{stem}.HDR"):
            if header.is_file() and ENVI.has_signature(read_start(header)):
                return header
    return None


def pixel_file(header: Path) -> Path | None:
    """The file of pixels that an ENVI header describes, if it is there."""
    stem = header.with_suffix("")
    named = (Path(f"{stem}{spelt}") for end in _PIXEL_SUFFIXES for spelt in (end, end.upper()))
    return next(filter(Path.is_file, named), None)


def reader_for(path: Path) -> ImageReader:
    """The content decides the format, as files are often misnamed."""
    if path.is_dir():
        if not is_zarr(path):
            raise ImgfeatError(
                f"{path} is a folder and no Zarr store. Give an image in it, or --stack if its "
                "files are the numbered slices of one volume."
            )
        return ZARR
    if not (start := read_start(path)):
        raise ImgfeatError(f"{path} is empty. Export it again, as PNG or TIFF.")
    if path.suffix.lower() not in IMAGE_SUFFIXES and envi_header(path):
        return ENVI  # before the signatures, as its first pixels may look like any of them
    for reader in readers():
        if reader.has_signature(start) or (not reader.signature and reader.has_suffix(path.name)):
            return reader
    for reader in readers():  # compressed, or from before the format had a signature
        if reader not in (*OWN_READERS, HDF5) and reader.has_suffix(path.name):
            return reader
    raise ImgfeatError(
        f"{path} is in no format that imgfeat reads. Export it again, as PNG or TIFF."
    )
