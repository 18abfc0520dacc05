"""OME-Zarr 0.4 and 0.5 at full resolution, and bare Zarr arrays."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import zarr

from imgfeat.errors import ImgfeatError
from imgfeat.images.axes import ArrayPixels, axes_named, settle_axes, unnamed_axes
from imgfeat.images.geometry import Georeference, spacing_from
from imgfeat.images.readers.block_cache import CachedArray
from imgfeat.images.readers.stored import StoredImage

_AXIS_TYPES = {"channel": "C", "time": "T"}


def open_file(path: Path, given_axes: str | None) -> StoredImage:
    node = zarr.open(path.absolute(), mode="r")
    if isinstance(node, zarr.Array):
        stated = getattr(node.metadata, "dimension_names", None) or ()
        if {"x", "X"} & set(stated) or node.ndim < 2:
            axes = axes_named(path, node.shape, stated)
        else:
            axes = settle_axes(str(path), node.shape, unnamed_axes(node.shape), given_axes)
        return _pixels(path, node, axes).as_image(path)
    attributes: dict[str, Any] = dict(node.attrs)
    ome = attributes.get("ome", attributes)
    if "bioformats2raw.layout" in ome and "multiscales" not in ome:
        return open_file(path / "0", given_axes)
    if not ome.get("multiscales"):
        raise ImgfeatError(
            f"{path} is a Zarr group with no OME image. Give the path of one inside it."
        )
    pyramid = ome["multiscales"][0]
    level, *coarser = pyramid["datasets"]
    array: Any = node[level["path"]]
    entries = [
        {"name": axis} if isinstance(axis, str) else axis for axis in pyramid.get("axes", "tczyx")
    ]
    names = (_AXIS_TYPES.get(entry.get("type", "")) or entry["name"] for entry in entries)
    axes = axes_named(path, array.shape, names)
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
    channels = ome.get("omero", {}).get("channels", ())
    return _pixels(path, array, axes).as_image(
        path,
        spacing_from(steps),
        _georeference(attributes),
        channel_names=tuple(str(channel.get("label") or "") for channel in channels),
        overviews=tuple(partial(_overview, path.absolute(), one["path"], axes) for one in coarser),
    )


def _overview(path: Path, key: str, axes: str) -> ArrayPixels:
    return _pixels(path, zarr.open_group(path, mode="r")[key], axes)


def _pixels(path: Path, array: Any, axes: str) -> ArrayPixels:
    codecs = (*array.filters, *array.compressors)
    if any(getattr(codec, "codec_id", None) == "pickle" for codec in codecs):
        raise ImgfeatError(f"{path} is pickled, so reading it could run code. Save it with Blosc.")
    return ArrayPixels(CachedArray(path, array, axes), axes)


def _georeference(attributes: dict[str, Any]) -> Georeference | None:
    """OME-Zarr has no map coordinates; these keys are those of the GeoZarr conventions."""
    if "spatial:transform" not in attributes:
        return None
    a, b, c, d, e, f = map(float, attributes["spatial:transform"])
    authority, _, code = attributes.get("proj:code", "").partition(":")
    return Georeference((a, b, c, d, e, f), int(code) if authority == "EPSG" else None)
