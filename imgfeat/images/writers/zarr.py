"""OME-Zarr 0.5, written from a stream of tiles."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from imgfeat.errors import ImgfeatError
from imgfeat.files.atomic import replacing
from imgfeat.files.own_folders import is_zarr
from imgfeat.images.writers.blocks import OutputImage, Tiles, blocks, ome_stack

_SIDE = 512
_AXIS_TYPES = {"T": "time", "C": "channel"}
_RGB = {"red": "FF0000", "green": "00FF00", "blue": "0000FF"}


def write_zarr(path: Path, tiles: Tiles, output: OutputImage) -> None:
    if path.exists() and not is_zarr(path):
        raise ImgfeatError(f"{path} exists and is no Zarr store. Move it, or write elsewhere.")
    with replacing(path) as draft:
        _fill(draft, tiles, output)
        # A folder cannot be renamed over another, and a half-deleted store would look whole.
        old = draft.with_suffix(".old")
        if path.exists():
            path.rename(old)
    shutil.rmtree(old, ignore_errors=True)


def _fill(folder: Path, tiles: Tiles, output: OutputImage) -> None:
    geometry = output.geometry
    stack = ome_stack(geometry.stack)
    sizes = {**stack, "Y": geometry.shape[0], "X": geometry.shape[1]}
    if not output.legend:
        sizes["C"] = output.sample_count
    axes = [axis for axis in "TCZYX" if axis in sizes]
    group = zarr.create_group(folder, zarr_format=3, attributes=_attributes(output, axes))
    array = group.create_array(
        "0",
        shape=[sizes[axis] for axis in axes],
        chunks=tuple(min(sizes[axis], _SIDE) if axis in "YX" else 1 for axis in axes),
        dtype=output.dtype,
        fill_value=np.nan if output.names else 0,
        dimension_names=[axis.lower() for axis in axes],
    )
    for plane, window, values in blocks(tiles, output, _SIDE):
        place = np.unravel_index(plane, tuple(stack.values())) if stack else ()
        key: dict[str, Any] = dict(zip(stack, map(int, place), strict=True))
        key.update(C=slice(None), Y=window.slices[0], X=window.slices[1])
        block = values[..., 0] if output.legend else np.moveaxis(values, 2, 0)
        array[tuple(key[axis] for axis in axes)] = block


def _attributes(output: OutputImage, axes: list[str]) -> dict[str, Any]:
    spacing, place = output.geometry.spacing, output.geometry.georeference
    entries = [
        {"name": axis.lower(), "type": _AXIS_TYPES.get(axis, "space")}
        | ({"unit": "second" if axis == "T" else "micrometer"} if axis in spacing else {})
        for axis in axes
    ]
    scale = {"type": "scale", "scale": [spacing.get(axis, 1.0) for axis in axes]}
    level = {"path": "0", "coordinateTransformations": [scale]}
    ome: dict[str, Any] = {
        "version": "0.5",
        "multiscales": [{"axes": entries, "datasets": [level]}],
    }
    if output.legend:
        classes = output.legend.classes
        ome["image-label"] = {
            "colors": [{"label-value": one.number, "rgba": [*one.colour, 255]} for one in classes],
            "properties": [{"label-value": one.number, "name": one.name} for one in classes],
        }
    else:
        top = 1 if output.names else 255
        shown = {"window": {"min": 0, "max": top, "start": 0, "end": top}}
        colours = [(name, "FFFFFF") for name in output.names] or _RGB.items()
        ome["omero"] = {
            "channels": [{"label": name, "color": colour, **shown} for name, colour in colours]
        }
    attributes: dict[str, Any] = {"ome": ome}
    if place:
        attributes["spatial:transform"] = list(place.transform)
        if place.crs:
            attributes["proj:code"] = place.crs
    return attributes
