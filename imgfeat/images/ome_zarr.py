"""OME-Zarr 0.4 and 0.5 at full resolution, and bare Zarr arrays."""

import math
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.images.axes import UNSTATED, ArrayPixels, settle_axes
from imgfeat.images.cache import MOST_TILE_BYTES, overlaps, shelf_for
from imgfeat.images.damage import check_decoded_size
from imgfeat.images.geometry import Geometry, Georeference, spacing_from
from imgfeat.images.stored import Stored

_LEAST_BLOCK_SIDE = 256
_AXIS_TYPES = {"channel": "C", "time": "T"}


class _CachedArray:
    """Reads whole chunks, small ones several at a time, and keeps them for the next window."""

    def __init__(self, path: Path, array: Any, axes: str) -> None:
        self.shape = array.shape
        self._path, self._array = path, array
        self._token = os.urandom(16)  # tells the cache that a pickled copy is the same array
        self._block = [
            side * -(-_LEAST_BLOCK_SIDE // side) if axis in "YX" else side
            for axis, side in zip(axes, array.chunks, strict=True)
        ]
        self._grid = [-(-size // side) for size, side in zip(self.shape, self._block, strict=True)]
        check_decoded_size(path, math.prod(self._block) * array.dtype.itemsize)

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray[Any]:
        shape = [part.stop - part.start for part in key]
        check_decoded_size(self._path, math.prod(shape) * self._array.dtype.itemsize)
        out = np.empty(shape, self._array.dtype)
        shelf = shelf_for(self._token, MOST_TILE_BYTES)
        for number, in_block, in_box in overlaps(key, self._block, self._grid):
            out[in_box] = shelf.fetch(number, partial(self._decoded, number))[in_block]
        return out

    def _decoded(self, number: int) -> NDArray[Any]:
        steps = zip(map(int, np.unravel_index(number, self._grid)), self._block, strict=True)
        return np.asarray(self._array[tuple(slice(at * n, (at + 1) * n) for at, n in steps)])


def open_zarr(path: Path, given_axes: str | None) -> Stored:
    node = zarr.open(path.absolute(), mode="r")
    if isinstance(node, zarr.Array):
        stated = "".join(map(_letter, getattr(node.metadata, "dimension_names", None) or ()))
        assumed = (
            "YXS" if node.ndim == 3 and node.shape[2] <= 4 else "YX".rjust(node.ndim, UNSTATED)
        )
        axes = stated if "X" in stated else settle_axes(str(path), node.shape, assumed, given_axes)
        return _stored(path, node, axes, {}, {})
    if "bioformats2raw.layout" in _ome(node) and "multiscales" not in _ome(node):
        return open_zarr(path / "0", given_axes)
    ome = _ome(node)
    if not ome.get("multiscales"):
        raise ImgfeatError(
            f"{path} is a Zarr group with no OME image. Give the path of one inside it."
        )
    pyramid = ome["multiscales"][0]
    level = pyramid["datasets"][0]
    entries = [
        {"name": axis} if isinstance(axis, str) else axis for axis in pyramid.get("axes", "tczyx")
    ]
    axes = "".join(
        _AXIS_TYPES.get(entry.get("type", "")) or _letter(entry["name"]) for entry in entries
    )
    scales = [
        change["scale"]
        for holder in (level, pyramid)
        for change in holder.get("coordinateTransformations", ())
        if "scale" in change
    ]
    steps = {
        axis: (math.prod(scale[at] for scale in scales), entry.get("unit"))
        for at, (axis, entry) in enumerate(zip(axes, entries, strict=True))
    }
    return _stored(path, node[level["path"]], axes, spacing_from(steps), ome | dict(node.attrs))


def _ome(group: zarr.Group) -> dict[str, Any]:
    attributes: dict[str, Any] = dict(group.attrs)
    return dict(attributes.get("ome", attributes))


def _letter(name: str | None) -> str:
    return name.upper() if name and name.upper() in set("TZCYX") else UNSTATED


def _stored(
    path: Path, array: Any, axes: str, spacing: dict[str, float], attributes: dict[str, Any]
) -> Stored:
    if len(axes) != array.ndim or not axes.count("Y") == axes.count("X") == 1:
        raise ImgfeatError(
            f"{path} has shape {array.shape} and axes {axes}. An image needs y and x."
        )
    codecs = (*array.filters, *array.compressors)
    if any(getattr(codec, "codec_id", None) == "pickle" for codec in codecs):
        raise ImgfeatError(f"{path} is pickled, so reading it could run code. Save it with Blosc.")
    pixels = ArrayPixels(_CachedArray(path, array, axes), axes)
    channels = attributes.get("omero", {}).get("channels", ())
    return Stored(
        str(path),
        pixels,
        Geometry(pixels.shape, pixels.stack, spacing, _georeference(attributes)),
        array.dtype,
        pixels.sample_count,
        by_window=True,
        channel_names=tuple(str(channel.get("label") or "") for channel in channels),
    )


def _georeference(attributes: dict[str, Any]) -> Georeference | None:
    """OME-Zarr has no map coordinates; these keys are those of the GeoZarr conventions."""
    if "spatial:transform" not in attributes:
        return None
    a, b, c, d, e, f = map(float, attributes["spatial:transform"])
    authority, _, code = attributes.get("proj:code", "").partition(":")
    return Georeference((a, b, c, d, e, f), int(code) if authority == "EPSG" else None)
