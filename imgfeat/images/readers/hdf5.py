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
from imgfeat.images.axes import ArrayPixels, axes_named, settle_axes, unnamed_axes
from imgfeat.images.readers.block_cache import CachedArray
from imgfeat.images.readers.stored import StoredImage


@contextmanager
def opened_hdf5(path: Path) -> Iterator[Any]:
    try:
        import h5py
    except ImportError:
        raise ImgfeatError(f"Reading {path} needs h5py. Install imgfeat[ilastik].") from None
    with h5py.File(path, "r", locking=False) as file:
        yield file


def axis_keys(axistags: str | bytes) -> str:
    """ilastik's description of axes, as letters such as "tzyxc"."""
    return "".join(axis["key"] for axis in json.loads(axistags)["axes"])


@dataclass(frozen=True)
class _Hdf5Array:
    """Each read opens the file for itself, so this pickles and no handle stays open."""

    path: Path
    key: str
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, box: tuple[slice, ...]) -> NDArray[Any]:
        with opened_hdf5(self.path) as file:
            return np.asarray(file[self.key][box])


def open_file(path: Path, given_axes: str | None) -> StoredImage:
    with opened_hdf5(path) as file:
        found = _only_image(path, file)
        if tags := found.attrs.get("axistags"):
            axes = axes_named(path, found.shape, axis_keys(tags))
        else:
            axes = settle_axes(str(path), found.shape, unnamed_axes(found.shape), given_axes)
        chunks = found.chunks or (1,) * found.ndim
        dataset = _Hdf5Array(path.absolute(), found.name, found.shape, chunks, found.dtype)
    return ArrayPixels(CachedArray(path, dataset, axes), axes).as_image(path)


def _only_image(path: Path, file: Any) -> Any:
    keys: list[str] = []
    file.visit(keys.append)
    images = [key for key in keys if getattr(file[key], "ndim", 0) >= 2]
    if len(images) != 1:
        raise ImgfeatError(
            f"{path} holds {len(images)} arrays that could be images, where one is needed. "
            "Save each image in a file of its own."
        )
    found = file[images[0]]
    if found.external or found.is_virtual:
        raise ImgfeatError(f"{path} keeps its pixels in other files. Save them in it.")
    return found
