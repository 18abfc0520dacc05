"""LabelMe JSON. Shapes cover the pixels that LabelMe's own export gives them."""

import base64
import io
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image, ImageDraw

from imgfeat.annotations import shapes
from imgfeat.annotations.drawing import IGNORED, Annotation, Drawing, Mark
from imgfeat.annotations.orientation import turn_upright
from imgfeat.annotations.schema import JsonRecord, Line, Name, Side, validate_document
from imgfeat.annotations.shapes import Bitmap, Coverage, Shape, Vertices, box_around, drawing_of
from imgfeat.errors import ImgfeatError
from imgfeat.images import ImageFile
from imgfeat.windows import Window

_LINE_WIDTH, _POINT_RADIUS = 10, 5
_CELL = 2048
_FARTHEST = 2**20  # Pillow walks along the whole of an outline, on the canvas or off it
_POINT_COUNTS = {"rectangle": 2, "circle": 2, "line": 2, "linestrip": 2, "mask": 2}
_AreaKind = Literal["polygon", "oriented_rectangle", "rectangle", "circle", "mask"]


class _LabelMeShape(JsonRecord):
    label: Name
    points: Line
    shape_type: Literal[_AreaKind, "line", "linestrip", "point", "points"] | None = None
    mask: str | None = None
    group_id: Any = None


class _LabelMeFile(JsonRecord):
    shapes: list[_LabelMeShape]
    imagePath: str | None = None
    imageHeight: Side | None = None
    imageWidth: Side | None = None


def read(path: Path, document: Any) -> list[Annotation] | None:
    """The shapes of a parsed LabelMe file; None for any other JSON."""
    if not isinstance(document, dict) or "shapes" not in document:
        return None
    file = validate_document(path, document, _LabelMeFile, "LabelMe JSON")
    shapes.check_vertices(path, sum(len(shape.points) for shape in file.shapes))
    marked = [(_mark(shape), _shape(path, shape)) for shape in file.shapes]
    size = (file.imageHeight, file.imageWidth) if file.imageHeight and file.imageWidth else None
    # Old versions name the JSON file itself when the image is embedded in it.
    named = file.imagePath and not file.imagePath.lower().endswith(".json")
    draw = partial(_draw, path, size, marked)
    return [Annotation(path, draw, file.imagePath if named else None, is_empty=not marked)]


def _mark(shape: _LabelMeShape) -> Mark:
    if shape.label == "__ignore__":
        return IGNORED
    if shape.shape_type in ("line", "linestrip", "point", "points"):
        return Mark(shape.label, group=0)
    is_grouped = isinstance(shape.group_id, int) and shape.group_id >= 0
    return Mark(shape.label, group=shape.group_id + 1 if is_grouped else None)


def _draw(
    path: Path, size: tuple[int, int] | None, marked: list[tuple[Mark, Shape]], image: ImageFile
) -> list[Drawing]:
    # LabelMe's exports give this name to all that is undrawn.
    background = "background" if any(m.name == "_background_" for m, _ in marked) else None
    drawing = drawing_of(path, size or image.shape, marked, background=background)
    return [turn_upright(drawing, path, image)]


def _shape(path: Path, shape: _LabelMeShape) -> Shape:
    kind, points = shape.shape_type or "polygon", shape.points
    if len(points) < _POINT_COUNTS.get(kind, 1) or np.abs(points).max() > _FARTHEST:
        raise ImgfeatError(
            f"{path} has a {kind} of {shape.label!r} whose points are missing or far off the "
            "image. Draw it again."
        )
    if kind == "mask":
        left, top = points.min(axis=0).astype(int).tolist()
        return Bitmap.of(_embedded_mask(path, shape), top, left)
    if kind == "circle":
        radius = np.hypot(*(points[1] - points[0]))
        return _PillowShape("ellipse", np.array([points[0] - radius, points[0] + radius]))
    if kind == "rectangle":
        return _PillowShape("rectangle", np.array([points.min(axis=0), points.max(axis=0)]))
    if kind in ("point", "points"):
        return _PillowShape("points", points)
    return _PillowShape("line" if kind in ("line", "linestrip") else "polygon", points)


def _embedded_mask(path: Path, shape: _LabelMeShape) -> Coverage:
    try:
        with Image.open(io.BytesIO(base64.b64decode(shape.mask or "")), formats=["PNG"]) as picture:
            return np.asarray(picture.convert("L")) > 0
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise ImgfeatError(
            f"{path} has a damaged mask of {shape.label!r}. Draw it again."
        ) from None


@dataclass(frozen=True, eq=False)
class _PillowShape:
    """A shape as Pillow draws it, which is how LabelMe does: outlines count as inside."""

    kind: str
    points: Vertices

    @property
    def box(self) -> Window:
        return box_around(self.points, _LINE_WIDTH if self.kind in ("line", "points") else 1)

    def coverage(self, window: Window) -> Coverage:
        covered = np.zeros(window.shape, bool)
        # Pillow's rounding depends on the origin, so the origins are fixed and not the window's.
        for top in range(window.top - window.top % _CELL, window.bottom, _CELL):
            for left in range(window.left - window.left % _CELL, window.right, _CELL):
                cell = Window(top, left, top + _CELL, left + _CELL)
                part = cell.intersection(window) or cell
                inner = part.relative_to(cell)
                canvas = Image.new("L", (inner.right, inner.bottom))
                self._paint(ImageDraw.Draw(canvas), left, top)
                pixels = canvas.crop((inner.left, inner.top, inner.right, inner.bottom))
                covered[part.relative_to(window).slices] = np.asarray(pixels)
        return covered

    def _paint(self, pen: ImageDraw.ImageDraw, left: int, top: int) -> None:
        def to_canvas(points: Vertices) -> list[int]:
            return list((points.astype(int) - (left, top)).ravel().tolist())

        if self.kind == "points":
            for point in self.points:
                pen.ellipse(
                    to_canvas(np.array([point - _POINT_RADIUS, point + _POINT_RADIUS])), 1, 1
                )
        elif self.kind == "line":
            pen.line(to_canvas(self.points), 1, _LINE_WIDTH)
        elif self.kind == "polygon":
            pen.polygon(to_canvas(np.concatenate([self.points, self.points[:1]])), 1, 1)
        else:
            getattr(pen, self.kind)(to_canvas(self.points), 1, 1)
