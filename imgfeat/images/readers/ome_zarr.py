"""OME-Zarr 0.4 and 0.5 at full resolution, and bare Zarr arrays."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from imgfeat.errors import ImgfeatError
from imgfeat.files.own_folders import is_zarr
from imgfeat.images.axes import ArrayPixels, axes_named, settle_axes, unnamed_axes
from imgfeat.images.geometry import AxisPlacement, Georeference, spacing_from
from imgfeat.images.readers.block_cache import CachedArray
from imgfeat.images.readers.georeferencing import georeference_named
from imgfeat.images.readers.stored import StoredImage

_AXIS_TYPES = {"channel": "C", "time": "T"}


def images_in(path: Path) -> list[Path]:
    """The images of a store: itself, or the series of bioformats2raw, or the fields of a plate."""
    ome = _ome(zarr.open(path.absolute(), mode="r"))
    if "plate" in ome:
        wells = [_inside(path, well["path"]) for well in ome["plate"]["wells"]]
        return [field for well in wells for field in images_in(well)]
    if "well" in ome:
        return [_inside(path, field["path"]) for field in ome["well"]["images"]]
    if "bioformats2raw.layout" in ome and "multiscales" not in ome:
        listed = _ome(zarr.open(path.absolute() / "OME", mode="r")) if is_zarr(path / "OME") else {}
        numbered = sorted((one.name for one in path.iterdir() if one.name.isdecimal()), key=int)
        return [_inside(path, key) for key in listed.get("series", numbered)]
    return [path]


def _inside(store: Path, key: str) -> Path:
    if not re.fullmatch(r"[\w-][\w.-]*(/[\w-][\w.-]*)*", key):
        raise ValueError(f"it names an image at {key!r}, outside itself")
    return store / key


def _ome(node: Any) -> dict[str, Any]:
    attributes = dict(node.attrs)
    return dict(attributes.get("ome", attributes))


def open_file(path: Path, given_axes: str | None, series: int | None) -> StoredImage:
    """Describe an OME-Zarr image, or a bare Zarr array."""
    node = zarr.open(path.absolute(), mode="r")
    if isinstance(node, zarr.Array):
        stated = getattr(node.metadata, "dimension_names", None) or ()
        if {"x", "X"} & set(stated) or node.ndim < 2:
            axes = axes_named(path, node.shape, stated)
        else:
            axes = settle_axes(str(path), node.shape, unnamed_axes(node.shape), given_axes)
        return _pixels(path, node, axes).as_image(path)
    ome = _ome(node)
    if not ome.get("multiscales"):
        inner = [image for image in images_in(path) if image != path]
        if len(inner) == 1:
            return open_file(inner[0], given_axes, None)
        raise ImgfeatError(
            f"{path} holds {len(inner)} images. Name one, from {inner[0]} to {inner[-1]}."
            if inner
            else f"{path} is a Zarr group with no OME image. Give the path of one inside it."
        )
    pyramid = ome["multiscales"][0]
    level, *coarser = pyramid["datasets"]
    array: Any = node[level["path"]]
    entries = [
        {"name": axis} if isinstance(axis, str) else axis for axis in pyramid.get("axes", "tczyx")
    ]
    names = (_AXIS_TYPES.get(entry.get("type", "")) or entry["name"] for entry in entries)
    axes = axes_named(path, array.shape, names)
    scale, translation = np.ones(len(axes)), np.zeros(len(axes))
    for holder in level, pyramid:
        for change in holder.get("coordinateTransformations", ()):
            factor = change.get("scale", 1)
            scale, translation = scale * factor, translation * factor + change.get("translation", 0)
    units = (entry.get("unit") for entry in entries)
    placement = dict(
        zip(axes, map(AxisPlacement, scale.tolist(), translation.tolist(), units), strict=True)
    )
    spacing = spacing_from({axis: (one.scale, one.unit) for axis, one in placement.items()})
    says_more = translation.any() or any(
        one.scale != spacing.get(axis, 1) for axis, one in placement.items()
    )
    pixels = _pixels(path, array, axes)
    channels = ome.get("omero", {}).get("channels", ())
    return pixels.as_image(
        path,
        spacing,
        _georeference(dict(node.attrs), pixels.shape),
        placement if says_more else None,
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


def _georeference(attributes: dict[str, Any], shape: tuple[int, int]) -> Georeference | None:
    """OME-Zarr has no map coordinates; these keys are those of the GeoZarr conventions."""
    if "spatial:transform" not in attributes:
        return None
    a, b, c, d, e, f = map(float, attributes["spatial:transform"])
    authority, _, code = attributes.get("proj:code", "").partition(":")
    epsg = int(code) if authority == "EPSG" else None
    return georeference_named(epsg, attributes.get("proj:wkt2"), (a, b, c, d, e, f), shape)
