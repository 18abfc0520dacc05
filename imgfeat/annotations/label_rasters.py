"""Georeferenced masks that cover more, or other, ground than one image."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from imgfeat.annotations.drawing import Canvas, Codes, Drawing
from imgfeat.annotations.placing import reproject
from imgfeat.annotations.shapes import Vertices
from imgfeat.errors import ImgfeatError
from imgfeat.images import Georeference, ImageFile, MaskFile
from imgfeat.windows import Window, tiles

_OUTSIDE = -1  # which every mask ignores
_MOST_FINER = 4  # mask pixels along an image pixel; more would be read only to be skipped
_SIDE, _KNOTS = 512, 17  # a square is projected at so many points a side, and is flat between them


def lies_on(mask: MaskFile, image: ImageFile) -> bool:
    """Whether both are georeferenced, and the mask gives labels to a part of the image."""
    if not mask.georeference or not image.georeference:
        return False
    corners = _Projection(mask.path, image.georeference, mask.georeference)(_corners(image))
    if mask.shape == image.shape:  # then it is the mask of one chip, and no other
        return bool(np.abs(corners - _corners(image)).max() <= 1)
    size = np.array(mask.shape[::-1])
    return bool((corners.max(axis=0) > 1e-3).all() and (corners.min(axis=0) < size - 1e-3).all())


def cut_to_image(canvas: Canvas, mask: MaskFile, image: ImageFile) -> Canvas:
    """The mask's values at the centres of the image's pixels, where both lie on a map."""
    if not mask.georeference or not image.georeference:
        return canvas
    to_mask = _Projection(mask.path, image.georeference, mask.georeference)
    corners = to_mask(_corners(image))
    steps = np.hypot(*(corners[1:3] - corners[0]).T) / image.shape[::-1]
    if not lies_on(mask, image) or steps.max() > _MOST_FINER:
        cause = "has far smaller pixels" if lies_on(mask, image) else "lies elsewhere on the map"
        raise ImgfeatError(
            f"{mask.path} {cause} than {image.path}. Rasterise the labels on the image's grid."
        )
    return canvas if mask.shape == image.shape else _MapCanvas(canvas, to_mask, image.shape)


def _corners(image: ImageFile) -> Vertices:
    return np.array([(x, y) for y in (0, image.shape[0]) for x in (0, image.shape[1])], float)


@dataclass(frozen=True)
class _Projection:
    """From an image's pixels to those of the mask at ``path``."""

    path: Path
    source: Georeference
    target: Georeference

    def __call__(self, points: Vertices) -> Vertices:
        on_map, ours, theirs = self.source.to_map(points), self.source.crs, self.target.crs
        # A world file alone states no CRS, and is taken to agree.
        if ours and ours != theirs and (theirs or self.target.crs_tags):
            on_map = reproject(self.path, on_map, ours, theirs or self.path)
        return self.target.to_pixels(on_map)


@dataclass(frozen=True, eq=False)
class _MapCanvas:
    canvas: Canvas
    to_mask: _Projection
    shape: tuple[int, int]

    def read(self, window: Window) -> Codes:
        codes, (height, width) = np.full(window.shape, _OUTSIDE, np.int64), self.canvas.shape
        for square in tiles(self.shape, _SIDE):
            if not (part := square.intersection(window)):
                continue
            x, y = np.floor(self._centres(square, part) + 1e-6)
            inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
            if inside.any():
                rows, cols = y[inside].astype(np.int64), x[inside].astype(np.int64)
                box = Window(*map(int, (rows.min(), cols.min(), rows.max() + 1, cols.max() + 1)))
                found = self.canvas.read(box)[rows - box.top, cols - box.left]
                codes[part.relative_to(window).slices][inside] = found
        return codes

    def _centres(self, square: Window, part: Window) -> Vertices:
        """Where the pixels of a part of a square lie on the mask: x and y, shape (2, row, col)."""
        knots, weights = np.linspace(square[:2], square[2:], _KNOTS).T, []
        for own, pixels in zip(knots, part.slices, strict=True):
            centres = np.arange(pixels.start, pixels.stop) + 0.5
            weights.append(np.array([np.interp(centres, own, one) for one in np.eye(_KNOTS)]))
        points = self.to_mask(np.stack(np.meshgrid(knots[1], knots[0]), -1).reshape(-1, 2))
        return np.asarray(weights[0].T @ points.T.reshape(2, _KNOTS, _KNOTS) @ weights[1])


@dataclass(frozen=True, eq=False)
class _Mosaic:
    canvases: tuple[Canvas, ...]
    shape: tuple[int, int]
    gaps: tuple[int, ...]  # the codes of pixels without data

    def read(self, window: Window) -> Codes:
        codes = self.canvases[0].read(window)
        for canvas in self.canvases[1:]:
            codes = np.where(np.isin(codes, self.gaps), canvas.read(window), codes)
        return codes


def mosaic_masks(drawings: list[Drawing]) -> Drawing | None:
    """Neighbouring sheets of a map as one drawing; None if one leaves the others no room."""
    gaps = [[code for code, mark in each.marks.items() if mark.ignored] for each in drawings]
    if not all(gaps) or any(drawing.plane for drawing in drawings):
        return None
    canvases = tuple(drawing.canvas for drawing in drawings)
    mosaic = _Mosaic(canvases, canvases[0].shape, tuple({code for own in gaps for code in own}))
    marks = {code: mark for drawing in drawings for code, mark in drawing.marks.items()}
    return replace(drawings[0], canvas=mosaic, marks=marks)
