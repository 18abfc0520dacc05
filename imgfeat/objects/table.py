"""The measurements of objects as named columns, in pixels and in physical units."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.images import Geometry
from imgfeat.images.raster import Raster
from imgfeat.objects.blocks import MapBlocks
from imgfeat.objects.components import Regions
from imgfeat.objects.intensities import IntensitySums, RingSums
from imgfeat.objects.measurements import Doubles, Shapes, ShapeSums, sum_by_object
from imgfeat.objects.watershed import ObjectMaps
from imgfeat.reports.csv import length_in_unit

Measures = dict[str, NDArray[Any]]

_DECIMALS, _DIGITS = 4, 7


@dataclass(frozen=True)
class Units:
    """A pixel's side in ``name``, if it is known."""

    side: float | None
    name: str

    @classmethod
    def of(cls, geometry: Geometry, *, is_volume: bool = False) -> "Units":
        if not geometry.pixel_size_um or (is_volume and "Z" not in geometry.spacing):
            return cls(None, "px")
        return cls(*length_in_unit(geometry.pixel_size_um, geometry.georeference is not None))

    def convert(self, name: str, pixels: NDArray[Any], power: int = 1) -> Measures:
        if self.side is None:
            return {}
        unit = f"{self.name}{power}" if power > 1 else self.name
        return {f"{name}_{unit}": significant(pixels * self.side**power)}


def significant(values: NDArray[Any]) -> Doubles:
    """Rounded to seven digits, but never within the whole part."""
    with np.errstate(divide="ignore"):
        decimals = np.nan_to_num(_DIGITS - 1 - np.floor(np.log10(abs(values)))).clip(0, 22)
    return np.asarray(np.rint(values * 10**decimals) / 10**decimals)


def measure_objects(
    objects: Regions,
    maps: ObjectMaps,
    geometry: Geometry,
    planes: Sequence[Raster],
    *,
    ring: int = 0,
    skeleton: bool = False,
    run: MapBlocks = map,
) -> Iterator[Measures]:
    """Give the table in pieces, at least one: the objects that end in each band of the map.

    Parameters
    ----------
    objects
        Found in ``maps``.
    planes
        The image's, one for each plane of the maps.
    ring
        The width in pixels of a ring around each object, whose values are measured too.
    skeleton
        Whether to add length, width and branch points.
    """
    is_volume = maps.shape[0] > 1
    units, step = Units.of(geometry, is_volume=is_volume), maps.plane_step if is_volume else 1.0
    shape_sums, inside = ShapeSums(is_volume, step), IntensitySums(planes)
    rings = [RingSums(planes, maps.labels, objects.kinds, ring)] if ring else []
    if skeleton:
        from imgfeat.objects.skeletons import measure_skeletons

        lengths, branch_points = measure_skeletons(objects, step, run)
    for numbers, sums in sum_by_object(objects, [shape_sums, inside, *rings], reach=ring):
        shapes = shape_sums.shapes(sums[0])
        columns: Measures = {"object": numbers, "label": objects.kinds[numbers]}
        columns |= _shape_columns(shapes, maps, units)
        if geometry.georeference:
            centres = geometry.georeference.to_map(shapes.centroids[:, :0:-1])
            columns["map_x"], columns["map_y"] = centres.T
        if skeleton:
            length = lengths[numbers]
            across = shapes.sizes * step / np.where(length > 0, length, np.nan)
            width = np.sqrt(across * 4 / np.pi) if is_volume else across
            for name, pixels in ("length", length), ("mean_width", width):
                columns |= {f"{name}_px": pixels.round(_DECIMALS)} | units.convert(name, pixels)
            columns["branch_points"] = branch_points[numbers]
        for channel, statistic, values in inside.statistics(sums[1]):
            columns[f"{channel}_{statistic}"] = _tidy(statistic, values, planes[0])
        for around in rings:
            columns["ring_px"] = around.counts(sums[2])
            for channel, statistic, values in around.statistics(sums[2]):
                columns[f"{channel}_ring_{statistic}"] = _tidy(statistic, values, planes[0])
        yield columns


def _tidy(statistic: str, values: Doubles, raster: Raster) -> Doubles:
    """Doubles keep every digit of a value that the file itself holds."""
    is_exact = statistic in ("min", "max") and raster.dtype.itemsize == 8
    return values if is_exact else significant(values)


def _shape_columns(shapes: Shapes, maps: ObjectMaps, units: Units) -> Measures:
    is_volume = maps.shape[0] > 1
    count = 2 + is_volume  # of axes
    size, boundary = ("volume", "surface") if is_volume else ("area", "perimeter")
    axes = ("major", "middle", "minor") if is_volume else ("major", "minor")
    extents = shapes.stops - shapes.starts
    lengths = {f"{name}_axis": along for name, along in zip(axes, shapes.axes.T, strict=True)}
    content = shapes.sizes * (maps.plane_step if is_volume else 1)
    at_edge = ((shapes.starts == 0) | (shapes.stops == maps.shape))[:, -count:].any(axis=1)

    def by_axis(names: Sequence[str], values: NDArray[Any]) -> Measures:
        return dict(zip(names[:count], values.T[::-1], strict=False))

    columns = {
        f"{size}_px": shapes.sizes,
        **by_axis(("centroid_x", "centroid_y", "centroid_z"), shapes.centroids),
        **by_axis(("left", "top", "front"), shapes.starts),
        **by_axis(("width", "height", "depth"), extents),
        f"{boundary}_px": shapes.boundaries,
        **{f"{name}_px": length for name, length in lengths.items()},
    }
    if is_volume:
        columns["sphericity"] = np.minimum(
            np.cbrt(36 * math.pi * content**2) / shapes.boundaries, 1
        )
    else:
        columns["orientation_deg"] = shapes.orientations
        columns["circularity"] = np.minimum(4 * math.pi * content / shapes.boundaries**2, 1)
        columns["holes"] = shapes.holes
    columns["touches_edge"] = at_edge.astype(int)
    columns = {name: column.round(_DECIMALS) for name, column in columns.items()}
    columns |= units.convert(size, content, count)
    columns |= units.convert(boundary, shapes.boundaries, count - 1)
    for name, length in lengths.items():
        columns |= units.convert(name, length)
    return columns
