"""Connected regions as a table of measurements and as GeoJSON outlines."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np

from imgfeat.files.atomic import replacing
from imgfeat.images import Geometry
from imgfeat.legend import Labels, Legend
from imgfeat.objects.components import ConnectedComponents, LabelMap
from imgfeat.objects.measurements import MOMENTS, Moments, ellipses, merge_by_region, ring_moments
from imgfeat.objects.outlines import Rings, trace
from imgfeat.reports.csv import WriteRow, length_in_unit, writing_csv

_HOLE_BYTES_IN_MEMORY = 2**24
_DECIMALS = 4


class ObjectWriter:
    """Adds the objects of each plane of one image to its two files."""

    def __init__(
        self,
        write_row: WriteRow,
        outlines: IO[bytes],
        holes: IO[bytes],
        legend: Legend,
        geometry: Geometry,
    ) -> None:
        self._write_row, self._outlines, self._holes = write_row, outlines, holes
        self._classes = {entry.number: entry for entry in legend.classes}
        self._geometry = geometry
        # A hole closes before its object does, and there can be millions: they wait on disk.
        self._waiting: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._count = 0

    def add(
        self, labels: LabelMap, position: Mapping[str, int], *, band_rows: int | None = None
    ) -> None:
        """``position`` is the plane's index along each axis of its stack."""
        unfinished = np.zeros(0, MOMENTS)
        components = ConnectedComponents(labels, band_rows=band_rows)
        for rings in (rings for rings in trace(components) if len(rings.starts)):
            regions = merge_by_region(np.concatenate([unfinished, ring_moments(rings)]))
            is_closed = np.isin(regions["region"], rings.regions[rings.is_outer])
            unfinished = regions[~is_closed]
            columns = _measure(regions[is_closed], components.classes, self._geometry)
            rows = zip(*(column.tolist() for column in columns.values()), strict=True)
            for region, is_outer, text in _ring_texts(rings, self._geometry):
                if is_outer:
                    self._write(region, text, dict(zip(columns, next(rows), strict=True)), position)
                else:
                    place = self._holes.seek(0, 2)
                    self._waiting[region].append((place, self._holes.write(text)))

    def _write(
        self, region: int, rings: bytes, measures: dict[str, Any], position: Mapping[str, int]
    ) -> None:
        self._count += 1
        entry = self._classes[measures["label"]]
        self._write_row([self._count, *position.values(), entry.name, *measures.values()])
        properties = {
            "object": self._count,
            "class": entry.name,
            **position,
            **{name: value for name, value in measures.items() if name.startswith("area")},
        }
        if not self._geometry.georeference:  # QuPath's keys, which also say that these are pixels
            properties["objectType"] = "annotation"
            properties["classification"] = {"name": entry.name, "color": entry.colour}
        polygon: dict[str, Any] = {"type": "Polygon"}
        if position:
            polygon["plane"] = {"c": -1, "z": position.get("Z", 0), "t": position.get("T", 0)}
        feature = json.dumps({"type": "Feature", "properties": properties, "geometry": polygon})
        separator = b",\n" if self._count > 1 else b"\n"
        self._outlines.write(separator + feature[:-2].encode() + b', "coordinates": [' + rings)
        for place, length in self._waiting.pop(region, ()):
            self._holes.seek(place)
            self._outlines.write(b"," + self._holes.read(length))
        self._outlines.write(b"]}}")


@contextmanager
def writing_objects(
    table: Path, outlines: Path, legend: Legend, geometry: Geometry
) -> Iterator[ObjectWriter]:
    """Write a CSV and a GeoJSON file for an image of this geometry."""
    collection: dict[str, Any] = {"type": "FeatureCollection"}
    if geometry.georeference and geometry.georeference.crs:
        collection["crs"] = {"type": "name", "properties": {"name": geometry.georeference.crs}}
    measures = _measure(np.zeros(0, MOMENTS), np.zeros(0, np.uint8), geometry)
    with (
        writing_csv(table, ["object", *geometry.stack, "class", *measures]) as write_row,
        replacing(outlines) as draft,
        draft.open("wb") as file,
        SpooledTemporaryFile(_HOLE_BYTES_IN_MEMORY, dir=str(draft.parent)) as holes,
    ):
        file.write(json.dumps(collection)[:-1].encode() + b', "features": [')
        yield ObjectWriter(write_row, file, holes, legend, geometry)
        file.write(b"\n]}\n")


def _measure(regions: Moments, classes: Labels, geometry: Geometry) -> dict[str, Any]:
    area, perimeter = regions["area"].round(), regions["perimeter"]
    major, minor, direction = ellipses(regions)
    left, top, right, bottom = (regions[side] for side in ("left", "top", "right", "bottom"))
    at_edge = (
        (left == 0) | (top == 0) | (bottom == geometry.shape[0]) | (right == geometry.shape[1])
    )
    lengths = {"perimeter": perimeter, "major_axis": major, "minor_axis": minor}
    columns = {
        "label": classes[regions["region"]],
        "area_px": area.astype(np.int64),
        "centroid_x": regions["x"],
        "centroid_y": regions["y"],
        "left": left,
        "top": top,
        "width": right - left,
        "height": bottom - top,
        **{f"{name}_px": length for name, length in lengths.items()},
        "orientation_deg": direction,
        "circularity": np.minimum(4 * math.pi * area / perimeter**2, 1),
        "holes": regions["holes"],
        "touches_edge": at_edge.astype(int),
    }
    columns = {name: column.round(_DECIMALS) for name, column in columns.items()}
    if geometry.pixel_size_um:
        side, unit = length_in_unit(geometry.pixel_size_um, geometry.georeference is not None)
        decimals = _DECIMALS + max(0, math.ceil(-2 * math.log10(side))) + 2
        columns[f"area_{unit}2"] = (area * side**2).round(decimals)
        columns |= {f"{name}_{unit}": (px * side).round(decimals) for name, px in lengths.items()}
    if geometry.georeference:
        centres = np.column_stack([regions["x"], regions["y"]])
        columns["map_x"], columns["map_y"] = geometry.georeference.to_map(centres).T
    return columns


def _ring_texts(rings: Rings, geometry: Geometry) -> Iterator[tuple[int, bool, bytes]]:
    """For each region: its number, whether its outer ring is here, and its rings as JSON."""
    points: Any = np.column_stack([rings.cols, rings.rows])
    is_mirrored = False
    if place := geometry.georeference:
        a, b, _, d, e, _ = place.transform
        points, is_mirrored = place.to_map(points), a * e < b * d
    starts, ends, outer = rings.starts.tolist(), rings.ends.tolist(), rings.is_outer.tolist()
    for region, members in groupby(range(len(starts)), rings.regions.tolist().__getitem__):
        numbers, texts = list(members), []
        for ring in numbers:
            corners = points[starts[ring] : ends[ring]]
            if outer[ring] == is_mirrored:  # GeoJSON: outer rings anticlockwise, holes not
                corners = corners[::-1]
            values = corners.ravel().tolist()
            texts.append(
                b"[" + b"[%r,%r]," * len(corners) % tuple(values) + b"[%r,%r]]" % tuple(values[:2])
            )
        yield region, outer[numbers[0]], b",".join(texts)
