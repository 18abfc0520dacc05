"""COCO JSON: polygons, run lengths, and panoptic segments with their folder of PNG files."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask
from pydantic import Field

from imgfeat.annotations import shapes
from imgfeat.annotations.classes_file import name_key
from imgfeat.annotations.drawing import IGNORED, UNDRAWN, Annotation, Drawing, Mark
from imgfeat.annotations.orientation import turn_upright
from imgfeat.annotations.readers.masks import MaskCanvas, colour_code
from imgfeat.annotations.schema import Byte, Coordinate, JsonRecord, Name, Side, validate_document
from imgfeat.annotations.shapes import Area, Coverage, Shape, drawing_of, largest_first
from imgfeat.errors import ImgfeatError
from imgfeat.images import ImageFile, open_mask
from imgfeat.limits import MOST_VERTICES
from imgfeat.windows import Window

_BACKGROUND_NAMES = ("_background_", "__background__")
_CocoBox = tuple[Coordinate, Coordinate, Coordinate, Coordinate]  # x, y, width and height


class _Category(JsonRecord):
    id: int
    name: Name
    color: Annotated[tuple[Byte, Byte, Byte] | Any, Field(union_mode="left_to_right")] = None


class _Image(JsonRecord):
    id: str
    file_name: Name
    height: Side | None = None
    width: Side | None = None


class _RunLengths(JsonRecord):
    counts: str | list[Annotated[int, Field(ge=0, lt=2**40)]] = Field(union_mode="smart")
    size: tuple[Side, Side]


class _Segment(JsonRecord):
    id: int = Field(ge=0, lt=2**24)
    category_id: int


class _Object(JsonRecord):
    image_id: str
    category_id: int | None = None
    segmentation: list[list[Coordinate]] | _RunLengths | None = None
    segments_info: list[_Segment] | None = None
    file_name: str = ""
    iscrowd: Any = None
    bbox: Annotated[_CocoBox | Any, Field(union_mode="left_to_right")] = None


class _CocoFile(JsonRecord):
    images: list[_Image]
    annotations: list[_Object]
    categories: list[_Category]


def read(path: Path, document: Any) -> list[Annotation] | None:
    """An annotation for each image of a parsed COCO file; None for any other JSON."""
    if not isinstance(document, dict) or not {"images", "annotations"} <= document.keys():
        return None
    file = validate_document(path, document, _CocoFile, "COCO JSON")
    marks = {
        kind.id: Mark(kind.name, kind.id, kind.color if isinstance(kind.color, tuple) else None)
        for kind in file.categories
    }
    objects = defaultdict(list)
    for found in file.annotations:
        objects[found.image_id].append(found)
    if unknown := objects.keys() - {image.id for image in file.images}:
        raise ImgfeatError(
            f"{path} has labels for an image id, {min(unknown)!r}, that it does not list. "
            "Export it again."
        )
    used = {found.category_id for found in file.annotations}
    has_background = any(
        kind.name in _BACKGROUND_NAMES
        or (name_key(kind.name) == "background" and kind.id not in used)
        for kind in file.categories
    )
    draw = partial(_draw, path, marks, "background" if has_background else None)
    annotations = []
    for entry in file.images:
        own = objects[entry.id]
        annotations.append(
            Annotation(path, partial(draw, entry, own), entry.file_name, True, is_empty=not own)
        )
    return annotations


def _draw(
    path: Path,
    marks: dict[int, Mark],
    background: str | None,
    entry: _Image,
    objects: list[_Object],
    image: ImageFile,
) -> list[Drawing]:
    def mark_of(category: int | None) -> Mark:
        if category is None or category not in marks:
            raise ImgfeatError(f"{path} uses category {category} but does not list it. Add it.")
        return marks[category]

    source = f"{path} ({entry.file_name})"
    if objects and (segments := objects[0].segments_info):
        name = PurePosixPath(objects[0].file_name).name
        canvas = MaskCanvas.of(open_mask(path.with_suffix("") / name))
        if not canvas.coloured:
            raise ImgfeatError(f"{canvas.name} is not an RGB picture of segments. Export it again.")
        codes = {colour_code(*s.id.to_bytes(3, "little")): mark_of(s.category_id) for s in segments}
        codes |= {0: UNDRAWN, colour_code(0, 0, 0): UNDRAWN}
        return [turn_upright(Drawing(canvas, codes, objects=canvas), source, image)]
    size = (entry.height, entry.width) if entry.height and entry.width else image.shape
    outlines = [o.segmentation for o in objects if isinstance(o.segmentation, list)]
    shapes.check_vertices(source, sum(len(part) // 2 for parts in outlines for part in parts))
    marked = [
        (replace(mark_of(found.category_id), group=0 if found.iscrowd else number), shape)
        for number, found in enumerate(objects, 1)
        for shape in _shapes(source, found, size)
    ]
    if objects and not marked:
        raise ImgfeatError(f"{source} has boxes but no outlines. Export it with segmentations.")
    # An object that has only a box is no background, though nothing says which pixels it has.
    boxes = [o.bbox for o in objects if not o.segmentation and isinstance(o.bbox, tuple)]
    unsure = [(replace(IGNORED, group=0), _rectangle(*box)) for box in boxes]
    drawing = drawing_of(source, size, [*unsure, *largest_first(marked)], background=background)
    return [turn_upright(replace(drawing, is_exhaustive=True), source, image)]


def _shapes(source: str, found: _Object, size: tuple[int, int]) -> list[Shape]:
    outline = found.segmentation
    if isinstance(outline, _RunLengths):
        counts = _counts(outline.counts) if isinstance(outline.counts, str) else outline.counts
        if outline.size != size or sum(counts) != size[0] * size[1] or min(counts) < 0:
            raise ImgfeatError(
                f"{source} has run lengths that do not fit the image. Export it again."
            )
        return [_Runs.of(counts, size[0])]
    if any(len(part) % 2 for part in outline or ()):
        raise ImgfeatError(f"{source} has a polygon with an x but no y. Export it again.")
    return [_polygon(part, size) for part in outline or () if len(part) >= 6]


def _rectangle(x: float, y: float, width: float, height: float) -> Shape:
    return Area((np.array([(0, 0), (width, 0), (width, height), (0, height)]) + np.array([x, y]),))


def _polygon(coordinates: list[float], size: tuple[int, int]) -> Shape:
    """pycocotools defines which pixels a polygon covers, as far as its 32-bit sums reach."""
    points = np.reshape(coordinates, (-1, 2))
    length = np.abs(points - np.roll(points, 1, axis=0)).sum()
    if size[0] * size[1] >= 2**31 or max(length, np.abs(points).max()) > MOST_VERTICES / 20:
        return Area((points,))
    (encoded,) = coco_mask.frPyObjects([coordinates], *size)
    return _Runs.of(_counts(encoded["counts"].decode()), size[0])


def _counts(text: str) -> list[int]:
    """Run lengths from their compressed form; pycocotools would only decode a whole image.

    A number is five bits to a character, lowest first. From the fourth on, each is stored as the
    difference from the last but one.
    """
    counts: list[int] = []
    value = shift = 0
    for character in text:
        bits = ord(character) - 48
        if not 0 <= bits < 64 or shift > 60:
            return [-1]
        value |= (bits & 31) << shift
        shift += 5
        if not bits & 32:
            value -= (1 << shift) if bits & 16 else 0
            counts.append(value + counts[-2] if len(counts) > 2 else value)
            value = shift = 0
    return counts


@dataclass(frozen=True, eq=False)
class _Runs:
    """Pixels counted down each column in turn, which switch on and off at the ``ends``."""

    ends: NDArray[np.int64]
    height: int
    box: Window

    @classmethod
    def of(cls, counts: list[int], height: int) -> "_Runs":
        ends = np.cumsum(counts, dtype=np.int64)[: len(counts) // 2 * 2]
        if not len(ends):
            return cls(ends, height, Window(0, 0, 0, 0))
        (first_col, top), (last_col, bottom) = (
            divmod(ends[::2], height),
            divmod(ends[1::2] - 1, height),
        )
        rows = (0, height) if (first_col != last_col).any() else (top.min(), bottom.max() + 1)
        box = Window(*map(int, (rows[0], first_col[0], rows[1], last_col[-1] + 1)))
        return cls(ends, height, box)

    def coverage(self, window: Window) -> Coverage:
        cols, rows = np.ogrid[window.left : window.right, window.top : window.bottom]
        switches = np.searchsorted(self.ends, cols * self.height + rows, "right")
        return np.asarray(switches.T % 2, bool)
