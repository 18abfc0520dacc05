"""Vector labels, drawn only where they are read.

Positions are (x, y) with pixel edges at whole numbers, so the first pixel's centre is (0.5, 0.5).
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from math import ceil, floor
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations.drawing import UNDRAWN, Annotation, Codes, Drawing, Mark
from imgfeat.errors import ImgfeatError
from imgfeat.limits import MOST_VERTICES
from imgfeat.windows import Window

Vertices = NDArray[np.float64]  # (point, 2), as x and y
Coverage = NDArray[np.bool_]  # (row, col)

_CROSSINGS_AT_ONCE = 2**20


class Shape(Protocol):
    @property
    def box(self) -> Window:
        """Holds every pixel that the shape covers; it may reach beyond the image."""

    def coverage(self, window: Window) -> Coverage:
        """The window lies inside ``box``. The result does not depend on where it was cut."""


def box_around(points: Vertices, margin: float = 0) -> Window:
    """The window of pixels that a shape with these vertices may cover."""
    (left, top), (right, bottom) = points.min(axis=0) - margin, points.max(axis=0) + margin
    return Window(floor(top), floor(left), floor(bottom) + 1, floor(right) + 1)


def check_vertices(source: object, count: int) -> None:
    """Refuse shapes with more vertices than the limit allows."""
    if count > MOST_VERTICES:
        raise ImgfeatError(
            f"{source} has more than {MOST_VERTICES:,} vertices for one image. "
            "Simplify the outlines, or export them as a mask."
        )


@dataclass(frozen=True, eq=False)
class Area:
    """The pixels whose centres lie inside an odd number of the rings, so holes stay empty."""

    rings: tuple[Vertices, ...]

    @property
    def box(self) -> Window:
        return box_around(np.concatenate(self.rings))

    def coverage(self, window: Window) -> Coverage:
        start = np.concatenate(self.rings)
        end = np.concatenate([np.roll(ring, -1, axis=0) for ring in self.rings])
        # Each edge runs downwards, so that two areas that share it cut it at the same pixels.
        rising = (start[:, 1] > end[:, 1])[:, None]
        start, end = np.where(rising, end, start), np.where(rising, start, end)
        first, last = np.ceil([start[:, 1] - 0.5, end[:, 1] - 0.5]).clip(window.top, window.bottom)
        spans = (last - first).astype(np.int64)
        flips = np.zeros((window.shape[0], window.shape[1] + 1), np.uint8)
        crossing = np.flatnonzero(spans)
        for edges in np.array_split(crossing, ceil(spans.sum() / _CROSSINGS_AT_ONCE) or 1):
            edge = np.repeat(edges, spans[edges])
            before = np.repeat(np.cumsum(spans[edges]) - spans[edges], spans[edges])
            rows = first[edge].astype(np.int64) + np.arange(len(edge)) - before
            (x0, y0), (x1, y1) = start[edge].T, end[edge].T
            x = x0 + (rows + 0.5 - y0) * (x1 - x0) / (y1 - y0)
            cols = np.ceil(x - 0.5).clip(window.left, window.right).astype(np.int64)
            np.bitwise_xor.at(flips, (rows - window.top, cols - window.left), np.uint8(1))
        return np.bitwise_xor.accumulate(flips, axis=1)[:, :-1].view(bool)


@dataclass(frozen=True, eq=False)
class Stroke:
    """The pixels whose centres lie within half of ``width`` of a line through the points."""

    points: Vertices
    width: float = 1

    @property
    def box(self) -> Window:
        return box_around(self.points, self.width / 2)

    def coverage(self, window: Window) -> Coverage:
        covered = np.zeros(window.shape, bool)
        for start, end in pairwise([*self.points, self.points[-1]]):
            if part := box_around(np.array([start, end]), self.width / 2).intersection(window):
                y, x = _centres(part)
                x, y, (dx, dy) = x - start[0], y - start[1], end - start
                along = ((x * dx + y * dy) / max(dx * dx + dy * dy, 1e-12)).clip(0, 1)
                # The nudge gives a line along pixel edges one row of pixels, not two.
                distance = np.hypot(x - along * dx - 1e-6, y - along * dy - 2e-6)
                covered[part.relative_to(window).slices] |= distance < self.width / 2
        return covered


@dataclass(frozen=True, eq=False)
class Dots:
    """The pixels that hold the points."""

    points: Vertices

    @property
    def box(self) -> Window:
        return box_around(self.points)

    def coverage(self, window: Window) -> Coverage:
        cols, rows = (np.floor(self.points).astype(np.int64) - (window.left, window.top)).T
        inside = (rows >= 0) & (rows < window.shape[0]) & (cols >= 0) & (cols < window.shape[1])
        covered = np.zeros(window.shape, bool)
        covered[rows[inside], cols[inside]] = True
        return covered


@dataclass(frozen=True)
class Oval:
    """The pixels whose centres lie inside the upright ellipse that fills the bounds."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def box(self) -> Window:
        return box_around(np.array([[self.left, self.top], [self.right, self.bottom]]))

    def coverage(self, window: Window) -> Coverage:
        y, x = _centres(window)
        width, height = self.right - self.left, self.bottom - self.top
        x, y = (2 * x - self.left - self.right) * height, (2 * y - self.top - self.bottom) * width
        return np.hypot(x, y) < abs(width * height)


@dataclass(frozen=True, eq=False)
class Bitmap:
    """Set pixels, placed with their first at (top, left) and kept eight to a byte."""

    bits: NDArray[np.uint8]
    box: Window

    @classmethod
    def of(cls, pixels: Coverage, top: int, left: int) -> "Bitmap":
        box = Window(top, left, top + pixels.shape[0], left + pixels.shape[1])
        return cls(np.packbits(pixels, axis=1), box)

    def coverage(self, window: Window) -> Coverage:
        rows, cols = window.relative_to(self.box).slices
        return np.unpackbits(self.bits[rows], axis=1)[:, cols].view(bool)


def _centres(window: Window) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    y = np.arange(window.top, window.bottom, dtype=np.float64) + 0.5
    return y[:, None], np.arange(window.left, window.right, dtype=np.float64) + 0.5


@dataclass(frozen=True, eq=False)
class ShapeCanvas:
    """Shapes painted in order, each with its code, which is a class's or an object's."""

    shape: tuple[int, int]
    shapes: tuple[Shape, ...]
    codes: tuple[int, ...]

    @cached_property
    def _boxes(self) -> NDArray[np.int64]:
        return np.array([shape.box for shape in self.shapes], np.int64).reshape(-1, 4)

    @cached_property
    def _dtype(self) -> type[np.uint8 | np.int32]:
        return np.uint8 if max(self.codes, default=0) < 256 else np.int32

    def read(self, window: Window) -> Codes:
        canvas = np.zeros(window.shape, self._dtype)
        parts = self._boxes.clip(window[:2] * 2, window[2:] * 2)
        for index in np.flatnonzero((parts[:, :2] < parts[:, 2:]).all(axis=1)):
            part = Window(*parts[index].tolist())
            covered = self.shapes[index].coverage(part)
            canvas[part.relative_to(window).slices][covered] = self.codes[index]
        return canvas


def drawing_of(
    source: object,
    shape: tuple[int, int],
    marked: Sequence[tuple[Mark, Shape]],
    *,
    plane: int = 0,
    background: str | None = None,
) -> Drawing:
    """Make the labels of one plane from shapes.

    Parameters
    ----------
    source
        The label file.
    shape
        The plane's (rows, cols).
    marked
        Each shape with what it stands for. Later shapes cover earlier ones.
    plane
        The plane's position in its image file, from 0.
    background
        The class of undrawn pixels, where the format has one.
    """
    codes = {mark: code for code, mark in enumerate(dict.fromkeys(m for m, _ in marked), 1)}
    canvas = ShapeCanvas(shape, tuple(s for _, s in marked), tuple(codes[m] for m, _ in marked))
    marks = {0: UNDRAWN} | {code: mark for mark, code in codes.items()}
    objects = replace(canvas, codes=tuple(_object_numbers(marked)))
    return Drawing(canvas, marks, plane, background, objects)


def _object_numbers(marked: Sequence[tuple[Mark, Shape]]) -> Iterator[int]:
    numbers: dict[object, int] = {}
    for position, (mark, shape) in enumerate(marked):
        key = position if mark.group is None else (mark, mark.group)
        is_outline = mark.group != 0 and not isinstance(shape, Stroke | Dots)
        yield numbers.setdefault(key, len(numbers) + 1) if is_outline else 0


def largest_first(marked: Sequence[tuple[Mark, Shape]]) -> list[tuple[Mark, Shape]]:
    """The order for formats without one of their own, in which a shape inside another shows."""
    return sorted(marked, key=lambda pair: -np.prod(pair[1].box.shape, dtype=float))


def drawings_by_plane(
    source: object, shape: tuple[int, int], placed: Iterable[tuple[int, Mark, Shape]]
) -> list[Drawing]:
    """A drawing for each plane that has shapes, in which a smaller shape covers a larger."""
    by_plane = defaultdict(list)
    for plane, mark, figure in placed:
        by_plane[plane].append((mark, figure))
    return [drawing_of(source, shape, largest_first(v), plane=p) for p, v in by_plane.items()]


def empty_annotation(path: Path, image_name: str | None = None, many: bool = False) -> Annotation:
    """What every format gives for an image that it lists with nothing drawn."""
    return Annotation(
        path, lambda image: [drawing_of(path, image.shape, [])], image_name, many, is_empty=True
    )


def merge_drawings(source: object, drawings: Sequence[Drawing]) -> list[Drawing]:
    """Several layers of shapes as one drawing for each plane."""
    placed = []
    for drawing in drawings:
        canvas = drawing.canvas
        assert isinstance(canvas, ShapeCanvas)
        marks = (drawing.marks[code] for code in canvas.codes)
        placed += [(drawing.plane, *pair) for pair in zip(marks, canvas.shapes, strict=True)]
    return drawings_by_plane(source, drawings[0].canvas.shape, placed)
