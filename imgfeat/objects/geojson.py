"""The outlines of objects as GeoJSON, for QuPath or a GIS."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np

from imgfeat.files.atomic import replacing
from imgfeat.images import Geometry, Georeference
from imgfeat.legend import Legend
from imgfeat.objects.blocks import Scratch, SomePlanes
from imgfeat.objects.components import Regions, connected_regions
from imgfeat.objects.outlines import Rings, trace
from imgfeat.objects.table import Units

_HOLE_BYTES_IN_MEMORY = 2**24


class OutlineWriter:
    """Adds a polygon for each object of an image, or for each piece of one in a volume's plane."""

    def __init__(
        self, file: IO[bytes], holes: IO[bytes], legend: Legend, geometry: Geometry, turn: int
    ) -> None:
        self._file, self._holes, self._geometry = file, holes, geometry
        self._place = geometry.georeference or _stored_pixels(turn, *geometry.shape)
        self._classes = {entry.number: entry for entry in legend.classes}
        self._separator = b"\n"

    def add(self, objects: Regions, plane: int, position: Mapping[str, int], earlier: int) -> None:
        """Outline one plane of the objects' map.

        ``position`` is that plane's index along each axis of the image's stack, and the objects'
        numbers follow on from ``earlier``.
        """
        with Scratch(Path(self._file.name).parent) as scratch:
            pieces, numbers = objects, np.arange(objects.count + 1)
            if objects.shape[0] > 1:
                pieces = connected_regions(SomePlanes(objects, range(plane, plane + 1)), scratch)
                numbers = pieces.kinds
            areas = {"area_px": pieces.sizes}
            areas |= Units.of(self._geometry).convert("area", pieces.sizes, 2)
            # A hole closes before its object does, and there can be millions: they wait on disk.
            waiting: dict[int, list[tuple[int, int]]] = defaultdict(list)
            for rings in trace(pieces):
                for piece, is_outer, text in _ring_texts(rings, self._place):
                    if not is_outer:
                        waiting[piece].append((self._holes.seek(0, 2), self._holes.write(text)))
                        continue
                    number = int(numbers[piece])
                    sizes = {name: column[piece].item() for name, column in areas.items()}
                    start = self._feature(earlier + number, objects.kinds[number], position, sizes)
                    self._write(start + text, waiting.pop(piece, []))

    def _feature(
        self, number: int, label: int, position: Mapping[str, int], sizes: dict[str, float]
    ) -> bytes:
        """A feature's text up to its first ring."""
        _, name, colour = self._classes[label]
        properties: dict[str, Any] = {"object": number, "class": name, **position, **sizes}
        if not self._geometry.georeference:  # QuPath's keys, which also say that these are pixels
            properties["objectType"] = "annotation"
            properties["classification"] = {"name": name, "color": colour}
        polygon: dict[str, Any] = {"type": "Polygon"}
        if position:
            polygon["plane"] = _qupath_plane(position)
        feature = json.dumps({"type": "Feature", "properties": properties, "geometry": polygon})
        return feature[:-2].encode() + b', "coordinates": ['

    def _write(self, feature: bytes, holes: list[tuple[int, int]]) -> None:
        self._file.write(self._separator + feature)
        for place, length in holes:
            self._holes.seek(place)
            self._file.write(b"," + self._holes.read(length))
        self._file.write(b"]}}")
        self._separator = b",\n"


def _stored_pixels(orientation: int, rows: int, cols: int) -> Georeference | None:
    """From the upright picture to its pixels before the EXIF turn, which are what QuPath shows."""
    if orientation == 1:
        return None
    x = (-1, 0, cols) if orientation in (2, 3, 6, 7) else (1, 0, 0)
    y = (0, -1, rows) if orientation in (3, 4, 7, 8) else (0, 1, 0)
    return Georeference((*y, *x) if orientation > 4 else (*x, *y))


def _qupath_plane(position: Mapping[str, int]) -> dict[str, int]:
    """QuPath reads through Bio-Formats, which takes pages that have no name for time points."""
    page = position.get("I", 0)
    depth = position.get("Z", page if "T" in position else 0)
    return {"c": -1, "z": depth, "t": position.get("T", page)}


@contextmanager
def writing_outlines(
    target: Path, legend: Legend, geometry: Geometry, orientation: int = 1
) -> Iterator[OutlineWriter]:
    """Write a GeoJSON file for an image of this geometry and EXIF orientation."""
    collection: dict[str, Any] = {"type": "FeatureCollection"}
    if geometry.georeference and geometry.georeference.crs:
        collection["crs"] = {"type": "name", "properties": {"name": geometry.georeference.crs}}
    with (
        replacing(target) as draft,
        draft.open("wb") as file,
        SpooledTemporaryFile(_HOLE_BYTES_IN_MEMORY, dir=str(draft.parent)) as holes,
    ):
        file.write(json.dumps(collection)[:-1].encode() + b', "features": [')
        yield OutlineWriter(file, holes, legend, geometry, orientation)
        file.write(b"\n]}\n")


def _ring_texts(rings: Rings, place: Georeference | None) -> Iterator[tuple[int, bool, bytes]]:
    """For each region: its number, whether its outer ring is here, and its rings as JSON."""
    points: Any = np.column_stack([rings.cols, rings.rows])
    is_mirrored = False
    if place:
        a, b, _, d, e, _ = place.transform
        points, is_mirrored = place.to_map(points), a * e < b * d
    starts, outer = rings.starts.tolist(), rings.is_outer.tolist()
    ends = [*starts[1:], len(points)]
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
