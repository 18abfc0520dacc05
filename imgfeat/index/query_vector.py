"""The vector of a region that a user has marked."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from imgfeat.describing import TILE_SIDE
from imgfeat.errors import ImgfeatError
from imgfeat.images import ReadOptions, as_raster, open_image, open_mask
from imgfeat.images.raster import Raster
from imgfeat.images.resampling import scale_window
from imgfeat.index.boxes import STEP, coverage
from imgfeat.index.descriptor import Descriptor, Vectors
from imgfeat.index.query import Region
from imgfeat.windows import Window, tiles

QueryMask = Callable[[Window], NDArray[np.bool_]]


def raster_of(image: Any, plane: dict[str, int] | None, options: ReadOptions) -> Raster:
    """The plane that a query lies in: an array, or that of a file at a position."""
    if not isinstance(image, str | os.PathLike):
        return as_raster(image)
    file = open_image(Path(image), options)
    return file.planes[_plane_number(file.path, file.stack, plane or {})]


def _plane_number(path: Path, stack: dict[str, int], plane: dict[str, int]) -> int:
    if not all(
        0 <= plane.get(axis, -(axis in stack)) < stack.get(axis, 1) for axis in stack | plane
    ):
        ranges = ",".join(f"{axis}=0..{size - 1}" for axis, size in stack.items())
        raise ImgfeatError(
            f"{path} is a stack. Choose one plane with --plane {ranges}."
            if stack
            else f"{path} has only one plane. Leave out --plane."
        )
    return int(np.ravel_multi_index([0, *(plane[axis] for axis in stack)], (1, *stack.values())))


def bounds_of(region: Region, raster: Raster) -> Window:
    """The window of a query's box, or the whole image if it has none."""
    if region.box is None:
        return Window.whole(raster.shape)
    try:
        x, y, width, height = (round(float(number)) for number in region.box)
    except (TypeError, ValueError, OverflowError):
        raise ImgfeatError(f"{region.box!r} is not a box. Give (x, y, width, height).") from None
    rows, cols = raster.shape
    if min(width, height) < 1:
        raise ImgfeatError(f"The box {x},{y},{width},{height} is empty. Give X,Y,WIDTH,HEIGHT.")
    if min(x, y) < 0 or x + width > cols or y + height > rows:
        raise ImgfeatError(
            f"The box {x},{y},{width},{height} reaches outside {raster.name}, which is {cols} "
            f"wide and {rows} high. Give X,Y,WIDTH,HEIGHT from its top left corner."
        )
    return Window(y, x, y + height, x + width)


def marks_of(region: Region, raster: Raster) -> QueryMask:
    """Whether each pixel of a window is in the region's mask."""
    if region.mask is None:
        return lambda window: np.ones(window.shape, np.bool_)
    if isinstance(region.mask, str | os.PathLike):
        name, (shape, marks) = str(region.mask), _file_marks(Path(region.mask), region.plane)
    else:
        array = region.mask if hasattr(region.mask, "shape") else np.asarray(region.mask)
        name, shape, marks = "The mask", array.shape, lambda at: np.asarray(array[at.slices]) > 0
    if tuple(shape) != raster.shape:
        raise ImgfeatError(
            f"{name} has shape {tuple(shape)}, but {raster.name} has {raster.shape}. "
            "Give a mask of the image's own size."
        )
    return marks


def _file_marks(path: Path, plane: dict[str, int] | None) -> tuple[tuple[int, int], QueryMask]:
    file = open_mask(path)
    mask = file.planes[_plane_number(path, file.stack, plane or {}) if file.stack else 0]
    floor = 127 if path.suffix.lower() in (".jpg", ".jpeg") else 0  # JPEG blurs edges
    is_paint = False
    if file.alpha is not None:  # on a transparent layer, black is paint too
        is_paint = any((mask.read(at)[..., -1] == 0).any() for at in tiles(file.shape, TILE_SIDE))

    def marks(window: Window) -> NDArray[np.bool_]:
        values = np.atleast_3d(mask.read(window))
        if file.alpha is not None:
            values = values[..., -1:] if is_paint else np.delete(values, file.alpha, axis=2)
        return np.asarray(((values > floor) & (values != file.no_data)).any(axis=2))

    return file.shape, marks


def describe_region(descriptor: Descriptor, region: Region, options: ReadOptions) -> Vectors:
    """Shape (1, dimension). Only the tiles that the region touches are read."""
    raster = raster_of(region.image, region.plane, options)
    bounds, marks = bounds_of(region, raster), marks_of(region, raster)
    plane = descriptor.prepare(raster)
    shape = plane.working.shape
    top, left, bottom, right = scale_window(bounds, raster.shape, shape)
    top, left, sums = top // STEP * STEP, left // STEP * STEP, []
    for part in tiles((bottom - top, right - left), TILE_SIDE):
        window = Window(top + part.top, left + part.left, top + part.bottom, left + part.right)
        source = scale_window(window, shape, raster.shape)
        rows, cols = np.ogrid[source.slices]
        inside = marks(source) & (bounds.top <= rows) & (rows < bounds.bottom)
        inside &= (bounds.left <= cols) & (cols < bounds.right)
        if inside.any():
            size = window.shape[::-1]
            weights = cv2.resize(inside.astype(np.float32), size, interpolation=cv2.INTER_AREA)
            samples, _ = descriptor.samples(plane, window)
            sums.append(samples.reshape(len(samples), -1) @ coverage(weights).ravel())
    if not sums:
        raise ImgfeatError(f"The mask marks no pixel of {raster.name}. Paint the region on it.")
    total = np.array(sums, np.float64).sum(axis=0)
    if not total[-1]:
        raise ImgfeatError(f"The marked part of {raster.name} holds no data. Mark another.")
    return descriptor.vectors(total[None])
