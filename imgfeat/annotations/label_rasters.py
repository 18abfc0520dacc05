"""Georeferenced masks that cover more, or other, ground than one image."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations.drawing import Canvas, Codes, Drawing
from imgfeat.errors import ImgfeatError
from imgfeat.images import Georeference, ImageFile, MaskFile
from imgfeat.windows import Window, tiles

_OUTSIDE = -1  # which every mask ignores
_MOST_FINER = 4  # mask pixels along an image pixel; more would be read only to be skipped
_SIDE = 512


def lies_on(mask: MaskFile, image: ImageFile) -> bool:
    """Whether both are georeferenced alike, and the mask covers a part of the image."""
    if not _share_a_crs(mask.georeference, image.georeference):
        return False
    corners = _corners(mask, image)
    if mask.shape == image.shape and _is_same_grid(corners, image):
        return True
    size = np.array(mask.shape[::-1])
    overlaps = (corners.max(axis=0) > 0.5).all() and (corners.min(axis=0) < size - 0.5).all()
    return bool(overlaps) and mask.shape != image.shape


def cut_to_image(canvas: Canvas, mask: MaskFile, image: ImageFile) -> Canvas:
    """The mask's values at the centres of the image's pixels, where both lie on a map."""
    ours, theirs = mask.georeference, image.georeference
    if not ours or not theirs:
        return canvas
    corners = _corners(mask, image)
    if mask.shape == image.shape and _is_same_grid(corners, image):
        return canvas
    steps = np.hypot(*(corners[1:3] - corners[0]).T) / image.shape[::-1]
    if not lies_on(mask, image) or steps.max() > _MOST_FINER:
        cause = "lies elsewhere on the map" if _share_a_crs(ours, theirs) else "has another CRS"
        cause = "has far smaller pixels" if lies_on(mask, image) else cause
        raise ImgfeatError(
            f"{mask.path} {cause} than {image.path}. Rasterise the labels on the image's grid."
        )
    return _MapCanvas(canvas, ours, theirs, image.shape)


def _share_a_crs(one: Georeference | None, other: Georeference | None) -> bool:
    """A world file alone states no CRS, and is taken to agree."""
    return bool(one and other and (one.epsg == other.epsg or not (one.epsg and other.epsg)))


def _corners(mask: MaskFile, image: ImageFile) -> NDArray[np.float64]:
    """The image's corners as (x, y) in the mask's pixels, row by row."""
    assert mask.georeference
    assert image.georeference
    return mask.georeference.to_pixels(image.georeference.to_map(_own_corners(image)))


def _own_corners(image: ImageFile) -> NDArray[np.intp]:
    return np.array([(x, y) for y in (0, image.shape[0]) for x in (0, image.shape[1])])


def _is_same_grid(corners: NDArray[np.float64], image: ImageFile) -> bool:
    return bool(np.abs(corners - _own_corners(image)).max() <= 1)


@dataclass(frozen=True, eq=False)
class _MapCanvas:
    canvas: Canvas
    place: Georeference
    image_place: Georeference
    shape: tuple[int, int]

    def read(self, window: Window) -> Codes:
        codes = np.full(window.shape, _OUTSIDE, np.int64)
        for part in tiles(window.shape, _SIDE):
            top, left, bottom, right = part.shifted(window.top, window.left)
            centres = (
                np.stack(np.meshgrid(np.arange(left, right), np.arange(top, bottom)), -1) + 0.5
            )
            on_mask = self.place.to_pixels(self.image_place.to_map(centres))
            cols, rows = np.moveaxis(np.floor(on_mask + 1e-6).astype(np.int64), -1, 0)
            height, width = self.canvas.shape
            inside = (rows >= 0) & (rows < height) & (cols >= 0) & (cols < width)
            if inside.any():
                rows, cols = rows[inside], cols[inside]
                box = Window(*map(int, (rows.min(), cols.min(), rows.max() + 1, cols.max() + 1)))
                codes[part.slices][inside] = self.canvas.read(box)[rows - box.top, cols - box.left]
        return codes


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


def join_sheets(drawings: list[Drawing]) -> Drawing | None:
    """Neighbouring sheets of a map as one drawing; None if one leaves the others no room."""
    gaps = [[code for code, mark in each.marks.items() if mark.ignored] for each in drawings]
    if not all(gaps) or any(drawing.plane for drawing in drawings):
        return None
    canvases = tuple(drawing.canvas for drawing in drawings)
    mosaic = _Mosaic(canvases, canvases[0].shape, tuple({code for own in gaps for code in own}))
    marks = {code: mark for drawing in drawings for code, mark in drawing.marks.items()}
    return replace(drawings[0], canvas=mosaic, marks=marks)
