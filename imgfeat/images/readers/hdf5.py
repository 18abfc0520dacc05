"""HDF5 files that hold one image, as ilastik and its Fiji plug-in write them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.images.geometry import spacing_from
from imgfeat.images.readers.arrays import ImageArray, import_extra

PROJECT_IMAGES = "Input Data/local_data"


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    """An HDF5 file for reading, without a lock, as another program may have it open."""
    with import_extra("h5py", "ilastik", path).File(path, "r", locking=False) as file:
        yield file


def axis_keys(axistags: str | bytes) -> str:
    """ilastik's description of axes, as letters such as "tzyxc"."""
    return "".join(axis["key"] for axis in json.loads(axistags)["axes"])


@dataclass(frozen=True)
class _Hdf5Array:
    """Each read opens the file for itself, so that ilastik can save it meanwhile."""

    path: Path
    key: str
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, box: tuple[slice, ...]) -> NDArray[Any]:
        with open_hdf5(self.path) as file:
            return np.asarray(file[self.key][box])


@contextmanager
def read_hdf5(path: Path) -> Iterator[list[ImageArray]]:
    """The only array of a file; of an ilastik project, the images that it holds, by name."""
    with open_hdf5(path) as file:
        held = file.get(PROJECT_IMAGES)
        arrays = [held[key] for key in sorted(held)] if held else [_only_array(path, file)]
        images = [_describe(path, array) for array in arrays]
    yield images


def _describe(path: Path, found: Any) -> ImageArray:
    if found.external or found.is_virtual:
        raise ImgfeatError(f"{path} keeps its pixels in other files. Save them in it.")
    tags, chunks = found.attrs.get("axistags"), found.chunks or (1,) * found.ndim
    array = _Hdf5Array(path, found.name, found.shape, chunks, found.dtype)
    # Fiji's plug-in lists z, y and x.
    sides = zip("XYZ", found.attrs.get("element_size_um", [])[::-1], strict=False)
    spacing = spacing_from({axis: (f"{side:.7g}", "um") for axis, side in sides})
    return ImageArray(array, axis_keys(tags) if tags else None, spacing)


def _only_array(path: Path, file: Any) -> Any:
    keys: list[str] = []
    file.visit(keys.append)
    images = [key for key in keys if getattr(file[key], "ndim", 0) >= 2]
    if len(images) != 1:
        raise ImgfeatError(
            f"{path} holds {len(images)} arrays that could be images, where one is needed. "
            "Save each image in a file of its own."
        )
    return file[images[0]]
