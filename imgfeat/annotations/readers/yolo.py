"""YOLO polygons: a line for each object, with its class from 0 and x y pairs from 0 to 1."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from imgfeat.annotations import shapes
from imgfeat.annotations.classes_file import ClassList
from imgfeat.annotations.documents import read_text
from imgfeat.annotations.drawing import Annotation, Drawing, Mark
from imgfeat.errors import ImgfeatError
from imgfeat.images import ImageFile

_OBJECT_LINE = re.compile(r"^[ \t]*\d+(\.0*)?([ \t,;]+-?[\d.]+(e-?\d+)?){4}", re.M | re.I)
_START_BYTES = 512
_OVERHANG = 0.1  # of the image's side


def is_yolo(path: Path) -> bool:
    """Whether a text file is empty or starts with objects, and so is no note or class list."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            start = file.read(_START_BYTES).replace("\0", "")
    except OSError:
        return False
    lines = _OBJECT_LINE.finditer(start)
    return not start.strip() or any(re.search(r"\b0[.,]\d|\b[01] [01] [01] ", m[0]) for m in lines)


def read(path: Path) -> list[Annotation] | None:
    """The polygons of a YOLO file; None for any other text."""
    if not is_yolo(path):
        return None
    lines = enumerate(read_text(path).splitlines(), 1)
    outlines = [_outline(path, n, line) for n, line in lines if line.strip() and line[0] != "#"]
    shapes.check_vertices(path, sum(len(points) for _, points in outlines))
    return [
        Annotation(path, partial(_draw, path, outlines))
        if outlines
        else shapes.empty_annotation(path)
    ]


def _outline(path: Path, number: int, line: str) -> tuple[int, shapes.Vertices]:
    try:
        kind, *values = map(float, line.split())
    except ValueError:
        kind, values = -1, []
    if not (kind >= 0 and kind % 1 == 0) or len(values) < 4:
        raise ImgfeatError(
            f"{path}, line {number}: {line[:40]!r} is no YOLO polygon. Write a class number and "
            "x y pairs, with decimal points and with spaces between them."
        )
    if len(values) < 6:
        raise ImgfeatError(f"{path} has a box on line {number}. Export it with polygons only.")
    points = np.reshape(values[: len(values) // 2 * 2], (-1, 2))  # predictions end in a confidence
    if not (np.abs(points - 0.5) <= 0.5 + _OVERHANG).all():
        raise ImgfeatError(
            f"{path}, line {number} has points off the image. Give x and y from 0 to 1."
        )
    return int(kind), points


def _draw(
    path: Path, outlines: list[tuple[int, shapes.Vertices]], image: ImageFile
) -> list[Drawing]:
    if len(image.planes) > 1:
        raise ImgfeatError(f"{path} names no plane of the stack {image.path}. Export masks.")
    size = image.shape[::-1]
    marked = [(Mark(f"class {kind}"), shapes.Area((points * size,))) for kind, points in outlines]
    drawing = shapes.drawing_of(path, image.shape, shapes.largest_first(marked))
    return [replace(drawing, background="background", is_exhaustive=True)]


def name_classes(drawings: list[Drawing], listed: ClassList) -> tuple[list[Drawing], ClassList]:
    """YOLO counts from 0, so its class n becomes label n + 1, with the name that the list has."""
    shift = 0 if listed.is_by_position and listed.entries[0].number == 1 else 1
    entries = [replace(entry, number=(entry.number or 0) + shift) for entry in listed.entries]
    named = {f"class {(entry.number or 0) - 1}": entry for entry in entries}
    renamed = [
        replace(d, marks={code: named.get(m.name or "", m) for code, m in d.marks.items()})
        for d in drawings
    ]
    return renamed, ClassList(listed.source, tuple(entries))
