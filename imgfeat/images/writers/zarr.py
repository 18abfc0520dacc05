"""OME-Zarr 0.5, written from a stream of tiles, with a pyramid if it is large."""

import math
import shutil
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.storage import LocalStore

from imgfeat.errors import ImgfeatError
from imgfeat.files.atomic import replacing
from imgfeat.files.own_folders import is_zarr
from imgfeat.images.geometry import AxisPlacement, plane_position
from imgfeat.images.writers.blocks import OutputImage, Tiles, blocks, ome_stack

_SIDE = 512
_COARSEST_SIDE, _COARSEST_VOXELS = 1024, 2**24  # of a level that a viewer loads at once
_AXIS_TYPES = {"T": "time", "C": "channel"}
_RGB = {"red": "FF0000", "green": "00FF00", "blue": "0000FF"}


def write_zarr(path: Path, tiles: Tiles, output: OutputImage) -> None:
    """Write tiles as an OME-Zarr, which replaces nothing but another store."""
    if path.exists() and not is_zarr(path):
        raise ImgfeatError(f"{path} exists and is no Zarr store. Move it, or write elsewhere.")
    with replacing(path) as draft:
        _fill(draft, tiles, output)
        # A folder cannot be renamed over another, and a half-deleted store would look whole.
        old = draft.with_suffix(".old")
        if path.exists():
            path.rename(old)
    shutil.rmtree(old, ignore_errors=True)


class _StoreWithoutLinks(LocalStore):
    """Zarr makes a file that must be new with a hard link, which exFAT lacks; a draft is ours."""

    async def set_if_not_exists(self, key: str, value: Any) -> None:
        if not await self.exists(key):
            await self.set(key, value)


def _fill(folder: Path, tiles: Tiles, output: OutputImage) -> None:
    geometry = output.geometry
    stack = ome_stack(geometry.stack)
    sizes = {**stack, "Y": geometry.shape[0], "X": geometry.shape[1]}
    if not output.is_numbers:
        sizes["C"] = output.sample_count
    sizes = {axis: sizes[axis] for axis in "TCZYX" if axis in sizes}
    levels = _pyramid(sizes, geometry.spacing)
    group = zarr.create_group(
        _StoreWithoutLinks(folder), zarr_format=3, attributes=_attributes(output, levels)
    )
    arrays = []
    for number, factors in enumerate(levels):
        shape = {axis: -(-size // factors[axis]) for axis, size in sizes.items()}
        array = group.create_array(
            str(number),
            shape=tuple(shape.values()),
            chunks=tuple(min(size, _SIDE) if axis in "YX" else 1 for axis, size in shape.items()),
            dtype=output.dtype,
            fill_value=np.nan if output.names else 0,
            dimension_names=[axis.lower() for axis in sizes],
        )
        arrays.append(array)
    for plane, window, values in blocks(tiles, output, (_SIDE, _SIDE)):
        key: dict[str, Any] = {**plane_position(stack, plane)}
        key.update(C=slice(None), Y=window.slices[0], X=window.slices[1])
        block = values[..., 0] if output.is_numbers else np.moveaxis(values, 2, 0)
        arrays[0][tuple(key[axis] for axis in sizes)] = block
    for (finer, coarser), (before, after) in zip(pairwise(arrays), pairwise(levels), strict=True):
        _halve(finer, coarser, [after[axis] // before[axis] for axis in sizes], output.is_numbers)


def _pyramid(sizes: dict[str, int], spacing: dict[str, float]) -> list[dict[str, int]]:
    """For each level, how many times smaller it is by axis. Depth is halved once it is as fine."""
    levels = [dict.fromkeys(sizes, 1)]
    while True:
        last = levels[-1]
        shape = [sizes.get(axis, 1) / last.get(axis, 1) for axis in "ZYX"]
        side = max(shape[1:])
        if side <= _COARSEST_SIDE and (math.prod(shape) <= _COARSEST_VOXELS or side <= 64):
            return levels
        depth, width = (spacing.get(axis, spacing.get("X", 1)) * last.get(axis, 1) for axis in "ZX")
        halved = "ZYX" if shape[0] > 1 and depth <= 1.5 * width else "YX"
        levels.append({axis: factor * (1 + (axis in halved)) for axis, factor in last.items()})


def _halve(finer: Any, coarser: Any, steps: list[int], is_numbers: bool) -> None:
    """Fill a level chunk by chunk: with every second number, or else with means."""
    spans = (range(0, size, side) for size, side in zip(coarser.shape, coarser.chunks, strict=True))
    for corner in product(*spans):
        box = [slice(at, at + side) for at, side in zip(corner, coarser.chunks, strict=True)]
        source = [
            slice(n * one.start, n * one.stop, n if is_numbers else 1)
            for one, n in zip(box, steps, strict=True)
        ]
        values = finer[tuple(source)]
        for axis in [] if is_numbers else np.flatnonzero(np.array(steps) > 1):
            firsts = np.arange(0, values.shape[axis], 2)
            pair = (values.take(at, axis, mode="clip") for at in (firsts, firsts + 1))
            values = np.add(*pair, dtype=np.float32) / 2
        coarser[tuple(box)] = np.rint(values) if values.dtype != coarser.dtype else values


def _attributes(output: OutputImage, levels: list[dict[str, int]]) -> dict[str, Any]:
    geometry, place = output.geometry, output.geometry.georeference
    placement = dict.fromkeys(levels[0], AxisPlacement(1.0, 0.0, None))
    for axis, step in geometry.spacing.items():
        placement[axis] = AxisPlacement(step, 0.0, "second" if axis == "T" else "micrometer")
    placement |= {axis: one for axis, one in geometry.placement.items() if axis != "C"}
    entries = [
        {"name": axis.lower(), "type": _AXIS_TYPES.get(axis, "space")}
        | ({"unit": placement[axis].unit} if placement[axis].unit else {})
        for axis in levels[0]
    ]
    datasets = []
    for number, factors in enumerate(levels):
        scale, shift = np.transpose([placement[axis][:2] for axis in factors])
        steps = np.array([*factors.values()])
        shift = shift + (0 if output.is_numbers else scale * (steps - 1) / 2)  # a mean lies between
        changes = [{"type": "scale", "scale": (scale * steps).tolist()}]
        changes += [{"type": "translation", "translation": shift.tolist()}] * bool(shift.any())
        datasets.append({"path": str(number), "coordinateTransformations": changes})
    ome: dict[str, Any] = {
        "version": "0.5",
        "multiscales": [{"axes": entries, "datasets": datasets}],
    }
    if output.legend:
        classes = output.legend.classes
        ome["image-label"] = {
            "colors": [{"label-value": one.number, "rgba": [*one.colour, 255]} for one in classes],
            "properties": [{"label-value": one.number, "name": one.name} for one in classes],
        }
    elif output.is_numbers:
        ome["image-label"] = {}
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
        elif place.wkt:
            attributes["proj:wkt2"] = place.wkt
    return attributes
