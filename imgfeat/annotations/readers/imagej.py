"""ImageJ ROIs, singly or as the ROI Manager's ZIP. A ROI's class is its name, else its group."""

import re
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from imgfeat.annotations import shapes
from imgfeat.annotations.documents import check_bytes, reading_binary
from imgfeat.annotations.drawing import UNNAMED, Annotation, Drawing, Mark, plane_number
from imgfeat.annotations.orientation import stored_shape, turn_upright
from imgfeat.annotations.shapes import Area, Dots, Oval, Shape, Stroke, Vertices
from imgfeat.errors import ImgfeatError
from imgfeat.images import ImageFile
from imgfeat.images.planes import origin_of
from imgfeat.windows import Window

_AUTOMATIC_NAME = re.compile(r"\d{3,}(-\d+)+")  # slice, row and column
_COPY_COUNTER = re.compile(r"(-\d+)+$")  # how the ROI Manager keeps names apart
_REMARKS = (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.ARROW, ROI_SUBTYPE.IMAGE)
_CURVE_STEPS = 16  # straight pieces for each node or corner
_LINES = (ROI_TYPE.LINE, ROI_TYPE.FREELINE, ROI_TYPE.POLYLINE, ROI_TYPE.ANGLE)


def read(path: Path) -> list[Annotation] | None:
    """The shapes of a ROI file or archive; None for an archive of other things."""
    with reading_binary(path, "ImageJ ROI file", "Save it again from ImageJ."):
        if (contents := _contents(path)) is None:
            return None
        rois = [roi for roi in map(ImagejRoi.frombytes, contents) if roi.subtype not in _REMARKS]
        lines = [_lines(roi) for roi in rois]
    shapes.check_vertices(path, sum(len(line) for parts in lines for line in parts))
    shaped = [(roi, _shape(roi, parts)) for roi, parts in zip(rois, lines, strict=True)]
    return [
        Annotation(path, partial(_draw, path, shaped)) if rois else shapes.empty_annotation(path)
    ]


def _contents(path: Path) -> list[bytes] | None:
    """None for an archive of other files."""
    check_bytes(path, path.stat().st_size)
    if path.suffix.lower() == ".roi":
        return [path.read_bytes()]
    with zipfile.ZipFile(path) as archive:
        members = [
            member
            for member in archive.infolist()
            if member.filename.lower().endswith(".roi") and "__MACOSX/" not in member.filename
        ]
        if archive.infolist() and not members:
            return None
        check_bytes(path, sum(member.file_size for member in members))
        return [archive.read(member) for member in members]


def _lines(roi: ImagejRoi) -> list[Vertices]:
    found = roi.coordinates(multi=True)
    # With sub-pixel coordinates, roifile gives one bare array even when asked for a list.
    lines = [np.asarray(line, float) for line in (found if isinstance(found, list) else [found])]
    lines = [line.reshape(-1, 2) for line in lines if line.size]
    if not lines or not all((np.abs(line) < 1e9).all() for line in lines):
        raise ValueError("a ROI has no valid points")
    if not 0 <= roi.float_stroke_width < 1e6:
        raise ValueError("a ROI has no valid width")
    if roi.options & ROI_OPTIONS.SPLINE_FIT and not roi.composite:
        return [_spline(lines[0], is_closed=roi.roitype not in _LINES)]
    if roi.roitype == ROI_TYPE.RECT and roi.rounded_rect_arc_size > 0 and not roi.composite:
        return [_round_corners(lines[0], roi.rounded_rect_arc_size)]
    return lines


def _spline(nodes: Vertices, *, is_closed: bool) -> Vertices:
    """The file keeps only the nodes, which ImageJ spaces by the root of their distance."""
    from scipy.interpolate import CubicSpline

    nodes = np.vstack([nodes, nodes[:1]]) if is_closed else nodes
    nodes = nodes[np.append(True, np.diff(nodes, axis=0).any(axis=1))]
    if len(nodes) < 3:
        return np.asarray(nodes)
    places = np.append(0, np.sqrt(np.hypot(*np.diff(nodes, axis=0).T)).cumsum())
    curve = CubicSpline(places, nodes, bc_type="periodic" if is_closed else "natural")
    return np.asarray(curve(np.linspace(0, places[-1], _CURVE_STEPS * len(nodes))))


def _round_corners(corners: Vertices, diameter: float) -> Vertices:
    low, high = corners.min(axis=0), corners.max(axis=0)
    radii = np.minimum(diameter, high - low) / 2
    angles = np.pi / 2 * (np.arange(4)[:, None] + np.linspace(0, 1, _CURVE_STEPS))
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    centres = np.where(directions.mean(axis=1, keepdims=True) > 0, high - radii, low + radii)
    return np.reshape(centres + radii * directions, (-1, 2))


def _shape(roi: ImagejRoi, lines: list[Vertices]) -> Shape:
    # ImageJ measures areas along pixel edges, but lines and points from pixel centres.
    if roi.roitype == ROI_TYPE.POINT:
        return Dots(lines[0] + 0.5)
    if roi.roitype in _LINES:
        return Stroke(lines[0] + 0.5, max(roi.float_stroke_width or roi.stroke_width, 1))
    if roi.roitype == ROI_TYPE.OVAL and not roi.composite:
        return Oval(roi.left, roi.top, roi.right, roi.bottom)
    return Area(tuple(lines))


def _mark(path: Path, roi: ImagejRoi) -> Mark:
    name = " ".join(roi.name.split())
    is_file_name = f"{name}.roi".casefold() == path.name.casefold()  # which is its image's
    if name and not is_file_name and not _AUTOMATIC_NAME.fullmatch(name):
        return Mark(_COPY_COUNTER.sub("", name) or name)
    return Mark(f"group {roi.group}", roi.group) if roi.group else UNNAMED


def _draw(path: Path, rois: list[tuple[ImagejRoi, Shape]], image: ImageFile) -> list[Drawing]:
    size = stored_shape(image)  # ImageJ ignores a photograph's EXIF turn
    for roi, shape in rois:
        if not shape.box.intersection(Window.whole(size)):
            raise ImgfeatError(
                f"{path} has a ROI, {roi.name!r}, outside the {size[1]}x{size[0]} "
                f"pixels of {image.path}. Use the image that it was drawn on."
            )
    placed = ((_plane(path, roi, image), _mark(path, roi), shape) for roi, shape in rois)
    drawings = shapes.drawings_by_plane(path, size, placed)
    return [turn_upright(drawing, path, image, as_stored=True) for drawing in drawings]


def _plane(path: Path, roi: ImagejRoi, image: ImageFile) -> int:
    if len(image.planes) == 1:
        return 0
    if roi.t_position or roi.z_position:
        return plane_number(path, image, max(roi.t_position - 1, 0), max(roi.z_position - 1, 0))
    # Older versions keep the slice only in the automatic name.
    named = re.fullmatch(r"(\d{4,})-\d{4,}-\d{4,}(-\d+)?", roi.name)
    position = roi.position or (int(named[1]) if named else 0)
    channels = _pages_per_plane(image)
    if not 0 < position <= len(image.planes) * channels:
        raise ImgfeatError(
            f"{path} does not place the ROI {roi.name!r} on a plane of {image.path}. "
            "Set its position in the ROI Manager."
        )
    return (position - 1) // channels


def _pages_per_plane(image: ImageFile) -> int:
    """ImageJ counts a page for each channel in the file that it had open, but one for RGB."""
    if image.plane_files or not (plane := origin_of(image.planes[0])):
        return 1
    count = plane.stored.sample_count - (plane.stored.alpha is not None)
    return 1 if count == 3 and plane.dtype == np.uint8 else count
