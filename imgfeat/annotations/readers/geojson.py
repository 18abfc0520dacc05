"""GeoJSON: QuPath's in pixels, and that of a GIS in map coordinates or degrees."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from imgfeat.annotations import shapes
from imgfeat.annotations.drawing import UNNAMED, Annotation, Drawing, Mark, plane_number
from imgfeat.annotations.orientation import stored_shape, turn_upright
from imgfeat.annotations.pairing import ImageNames
from imgfeat.annotations.placing import MapVertices, check_in_pixels
from imgfeat.annotations.schema import Byte, JsonRecord, Line, Name, Vertex, validate_document
from imgfeat.annotations.shapes import Area, Dots, Shape, Stroke, Vertices
from imgfeat.errors import ImgfeatError
from imgfeat.images import ImageFile
from imgfeat.images.readers.series import split_name

# The attributes that may hold a feature's class, best first; letter case does not matter.
CLASS_KEYS = (
    *("classification", "class", "class_name", "classname", "label", "category", "landcover"),
    *("cover", "species", "type", "class_id", "name"),
)
_QUPATH_KEYS = {"objectType", "object_type", "isLocked"}
_NOT_A_CLASS = "Region*"  # QuPath's frame around an area of work


class _JsonGeometry(JsonRecord):
    plane: dict[str, int] = Field(default_factory=dict)


class _Point(_JsonGeometry):
    type: Literal["Point"]
    coordinates: Vertex


class _LineString(_JsonGeometry):
    type: Literal["MultiPoint", "LineString"]
    coordinates: Line


class _RingList(_JsonGeometry):
    type: Literal["MultiLineString", "Polygon"]
    coordinates: list[Line]


class _Polygons(_JsonGeometry):
    type: Literal["MultiPolygon"]
    coordinates: list[list[Line]]


_Simple = Annotated[_Point | _LineString | _RingList | _Polygons, Field(discriminator="type")]


class _GeometryCollection(_JsonGeometry):
    type: Literal["GeometryCollection"]
    geometries: list[_Simple]


class _Feature(JsonRecord):
    geometry: Annotated[_Simple | _GeometryCollection, Field(discriminator="type")] | None = None
    properties: Annotated[dict[str, Any], BeforeValidator(lambda found: found or {})] = {}  # noqa: RUF012


class _Classification(JsonRecord):
    name: Name | None = None
    names: list[Name] = Field(default_factory=list)
    color: Annotated[list[Byte], Field(min_length=3, max_length=4)] | None = None  # with opacity
    colorRGB: int | None = None


class _CrsName(JsonRecord):
    name: str


class _Crs(JsonRecord):
    properties: _CrsName


class _GeoJsonFile(JsonRecord):
    features: list[_Feature]
    crs: _Crs | None = None


@dataclass(frozen=True, eq=False)
class _FeatureShape:
    mark: Mark
    kind: str
    rings: tuple[Vertices, ...]
    plane: tuple[int, int]  # time and depth


def read(path: Path, document: Any) -> list[Annotation] | None:
    """The shapes of a parsed GeoJSON file, from QuPath or a GIS; None for any other JSON."""
    if isinstance(document, dict) and document.get("type") == "Feature":
        document = [document]
    if isinstance(document, list) and all(
        isinstance(f, dict) and "geometry" in f for f in document
    ):
        document = {"features": document}
    if not isinstance(document, dict) or "features" not in document:
        return None
    file = validate_document(path, document, _GeoJsonFile, "GeoJSON")
    qupath = any(_QUPATH_KEYS & feature.properties.keys() for feature in file.features)
    parts = list(_parts(path, file.features, qupath))
    if not parts:
        return [shapes.empty_annotation(path)]
    shapes.check_vertices(path, sum(len(ring) for part in parts for ring in part.rings))
    crs = file.crs.properties.name if file.crs else None
    layer = _FeatureLayer(path, parts, crs, in_pixels=qupath and not crs)
    return [Annotation(path, layer.draw, touches=layer.touches)]


def _parts(path: Path, features: list[_Feature], qupath: bool) -> Iterator[_FeatureShape]:
    """Features without a class are not labels, unless none has one."""
    if qupath:
        features = _without_frames(features)
    attributes = [
        {key.casefold(): value for key, value in f.properties.items() if value not in (None, "")}
        for f in features
    ]
    key = next((key for key in CLASS_KEYS if any(key in found for found in attributes)), None)
    if (
        key is None
        and not qupath
        and (others := {k for found in attributes for k in found} - {"id", "fid"})
    ):
        raise ImgfeatError(
            f"{path} has no class attribute. Rename the one that holds the classes to 'class'; "
            f"it has {', '.join(map(repr, sorted(others)[:8]))}."
        )
    for feature, found in zip(features, attributes, strict=True):
        if feature.geometry is None or (key and key not in found):
            continue
        mark = _mark(path, found[key]) if key else UNNAMED
        whole = feature.geometry
        for geometry in whole.geometries if isinstance(whole, _GeometryCollection) else [whole]:
            landmark = qupath and key != "classification" and "Point" in geometry.type
            if not landmark:
                plane = whole.plane.get("t", 0), whole.plane.get("z", 0)
                yield from (
                    _FeatureShape(mark, geometry.type, rings, plane) for rings in _rings(geometry)
                )


def _without_frames(features: list[_Feature]) -> list[_Feature]:
    """QuPath's areas of work: Region*, and unclassified annotations that cells were found in."""
    kinds = [f.properties.get("objectType", f.properties.get("object_type")) for f in features]
    has_detections = any(kind in ("cell", "detection") for kind in kinds)
    kept = []
    for feature, kind in zip(features, kinds, strict=True):
        found = feature.properties.get("classification")
        name = found.get("name") if isinstance(found, dict) else found
        if name != _NOT_A_CLASS and (found or kind != "annotation" or not has_detections):
            kept.append(feature)
    return kept


def _mark(path: Path, value: Any) -> Mark:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    found = validate_document(
        path, value if isinstance(value, dict) else {"name": value}, _Classification, "GeoJSON"
    )
    colour = (found.color[0], found.color[1], found.color[2]) if found.color else None
    if found.colorRGB is not None:
        colour = (found.colorRGB >> 16 & 255, found.colorRGB >> 8 & 255, found.colorRGB & 255)
    name = found.name or ": ".join(found.names) or "object"
    # A GIS column of numbers is often typed as text.
    return Mark(name, int(name) if re.fullmatch("[0-9]{1,9}", name) else None, colour)


def _rings(geometry: _Point | _LineString | _RingList | _Polygons) -> list[tuple[Vertices, ...]]:
    """For each separate piece, its lines; only a polygon with holes has several."""
    if isinstance(geometry, _Point | _LineString):
        pieces = [[geometry.coordinates]]
    elif isinstance(geometry, _Polygons):
        pieces = geometry.coordinates
    elif geometry.type == "Polygon":
        pieces = [geometry.coordinates]
    else:
        pieces = [[line] for line in geometry.coordinates]
    kept = (tuple(line for line in piece if len(line)) for piece in pieces)
    return [piece for piece in kept if piece]


class _FeatureLayer:
    """``in_pixels`` is for QuPath's coordinates, which are a photograph's stored pixels."""

    def __init__(
        self, path: Path, parts: list[_FeatureShape], crs: str | None, *, in_pixels: bool
    ) -> None:
        self.path, self.parts, self.crs, self.in_pixels = path, parts, crs, in_pixels
        self._vertices = np.concatenate([ring for part in parts for ring in part.rings])
        self._starts = np.cumsum([0, *(sum(map(len, part.rings)) for part in parts[:-1])])
        self._on_map = MapVertices(path, self._vertices, crs)

    def _from_map(self, image: ImageFile) -> Vertices | None:
        return None if self.in_pixels else self._on_map.in_pixels(image)

    def _parts_within(self, pixels: Vertices, size: tuple[int, int]) -> list[int]:
        """Found all at once, since one layer may hold the shapes of thousands of images."""
        low, high = (end.reduceat(pixels, self._starts) for end in (np.minimum, np.maximum))
        return list(np.flatnonzero(((high >= 0) & (low < size[::-1])).all(axis=1)))

    def touches(self, image: ImageFile) -> bool:
        pixels = self._from_map(image)
        return pixels is not None and bool(self._parts_within(pixels, image.shape))

    def draw(self, image: ImageFile) -> list[Drawing]:
        size = stored_shape(image) if self.in_pixels else image.shape
        if (pixels := self._from_map(image)) is not None:
            unnamed = _class_in_file_name(self.path, image.path)
        else:
            pixels, unnamed = self._vertices, UNNAMED
            check_in_pixels(self.path, pixels, image, size, self.crs)
        marked = []
        for at in self._parts_within(pixels, size):
            part = self.parts[at]
            edges = pairwise(accumulate(map(len, part.rings), initial=self._starts[at]))
            shape = _shape(part.kind, tuple(pixels[start:end].copy() for start, end in edges))
            mark = unnamed if part.mark is UNNAMED else part.mark
            marked.append((plane_number(self.path, image, *part.plane), mark, shape))
        drawings = shapes.drawings_by_plane(self.path, size, marked)
        return [turn_upright(each, self.path, image, as_stored=self.in_pixels) for each in drawings]


def _class_in_file_name(layer: Path, image: Path) -> Mark:
    """The class of a layer that has no attributes.

    >>> layers = "water.geojson", "a_water.geojson", "a_labels.geojson"
    >>> [_class_in_file_name(Path(layer), Path("a.tif")).name for layer in layers]
    ['water', 'water', 'object']
    """
    match = ImageNames({image: image.name}).match_name(layer.name)
    if match.images and not match.is_loose:
        return UNNAMED
    stem, gap = re.escape(split_name(image.name)[0]), "[ _.-]+"
    return Mark(re.sub(f"(?i)^{stem}{gap}|{gap}{stem}$", "", layer.stem) or layer.stem)


def _shape(kind: str, rings: tuple[Vertices, ...]) -> Shape:
    if "Polygon" in kind:
        return Area(rings)
    return Stroke(rings[0]) if "Line" in kind else Dots(rings[0])
