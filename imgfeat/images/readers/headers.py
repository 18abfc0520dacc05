"""From a path to the reader's description of its image, with all that lies beside the file."""

import re
import struct
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from imgfeat.errors import ImgfeatError
from imgfeat.images.readers import registry
from imgfeat.images.readers.decode_errors import decoding
from imgfeat.images.readers.georeferencing import apply_sidecars, map_files
from imgfeat.images.readers.series import choose_series, series_path, split_series
from imgfeat.images.readers.stored import StoredImage

_TIFFS_BY_OTHER_NAMES = ".lsm", ".ndpi", ".qptiff", ".scn"


def _module(reader: registry.ImageReader) -> Any:
    name = reader.read if reader in registry.OWN_READERS else "arrays"
    return import_module(f"{__package__}.{name}")


def read_header(path: Path, axes: str | None) -> StoredImage:
    """Describe an image with the reader for its format, without decoding its pixels."""
    file, series = split_series(path)
    with decoding(path):
        reader = registry.reader_for(file)
        if reader in registry.OWN_READERS and not reader.has_series:
            choose_series(file, 1, series)
        stored: StoredImage = _module(reader).open_file(file, axes, series)
        if series is not None:
            return replace(stored, name=str(path))
        if reader not in registry.OWN_READERS or reader is registry.ZARR:
            return stored
        sidecars = map_files(file)
        if "mask" in sidecars:
            mask = read_header(sidecars["mask"], None)
            if mask.geometry.shape != stored.geometry.shape:
                raise ImgfeatError(f"{mask.name} is not the size of {path.name}. Remove it.")
            stored = stored if stored.geometry.stack else replace(stored, coverage=mask.pixels)
        return apply_sidecars(file, stored, sidecars)


def series_of(path: Path) -> list[Path]:
    """A path for each image of a file or store; itself if it has one, or cannot be read."""
    name = path.name
    with suppress(ImgfeatError), decoding(path):
        if registry.TIFF.has_suffix(name) or name.lower().endswith(_TIFFS_BY_OTHER_NAMES):
            if _has_one_page(path):
                return [path]
        elif not any(one.has_series and one.has_suffix(name) for one in registry.readers()):
            return [path]
        reader = registry.reader_for(path)
        if reader.has_series and (count := _module(reader).count_series(path)) > 1:
            return [series_path(path, series) for series in range(count)]
    return [path]


def images_in_store(path: Path) -> list[Path]:
    """The images of a Zarr store: itself, or the series or fields inside it."""
    with suppress(ImgfeatError), decoding(path):
        inner: list[Path] = _module(registry.ZARR).images_in(path)
        return [path] if inner in ([], [path / "0"]) else inner
    return [path]


def _has_one_page(path: Path) -> bool:
    """This runs for every TIFF in a folder, where opening each with tifffile would show."""
    with path.open("rb") as file:
        start = file.read(8)
        order = "<" if start.startswith(b"II") else ">"
        version, first = struct.unpack(f"{order}2xHI", start)
        file.seek(first)
        file.seek(12 * struct.unpack(f"{order}H", file.read(2))[0], 1)
        return bool(version == 42 and file.read(4) == bytes(4))


def ome_files(path: Path) -> tuple[set[Path], set[Path]]:
    """The other files of an OME-TIFF's images, and the files in which further images start."""
    if re.search(r"\.ome(\.t[^.]+|\.btf)?$", path.name, re.IGNORECASE):
        from imgfeat.images.readers.ome_tiff import read_ome_set

        with suppress(ImgfeatError), decoding(path):
            return read_ome_set(path)[1:]
    return set(), set()


def files_beside(path: Path) -> list[Path]:
    """What a file is read with: sidecars, a header or its pixels, and the rest of an OME set."""
    found = [*map_files(path).values(), *sorted(ome_files(path)[0])]
    suffix = path.suffix.lower()
    if suffix in registry.IMAGE_SUFFIXES:
        return found
    with suppress(OSError):
        if suffix == ".nhdr":
            named = re.findall(r"^data ?file: *(.*\S)", path.read_text("latin-1"), re.MULTILINE)
            found += [path.parent / name for name in named]
        elif suffix == ".hdr":
            found += filter(None, [registry.pixel_file(path)])
        elif path.is_file():
            found += filter(None, [registry.envi_header(path)])
    return found
