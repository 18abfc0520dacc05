"""Label pictures: index, palette, grey, 1-bit and RGB masks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations.drawing import (
    IGNORED,
    MOST_VALUES,
    SCAN_SIDE,
    UNDRAWN,
    Annotation,
    Canvas,
    Codes,
    Drawing,
    Mark,
)
from imgfeat.annotations.label_rasters import cut_to_image, lies_on
from imgfeat.annotations.orientation import turn_upright
from imgfeat.errors import ImgfeatError
from imgfeat.images import ImageFile, MaskFile, MaskPlane, ReadOptions, open_mask
from imgfeat.legend import Colour
from imgfeat.windows import Window, tiles

_COLOURED = 1 << 24  # set in the code of an RGB pixel, whose lower bytes are the colour
_MANY_VALUES = 16
_JPEG_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif")
_RIPPLE = 32  # grey levels by which JPEG may shift a flat patch


@dataclass(frozen=True, eq=False)
class MaskCanvas:
    """The stored values of a mask, with colours packed into one number each.

    ``values`` reads a window as (row, col) or (row, col, sample); alpha is the last sample.
    """

    name: str
    shape: tuple[int, int]
    values: Callable[[Window], NDArray[Any]]
    coloured: bool = False
    no_data: float | None = None
    one_bit: bool = False

    @classmethod
    def of(cls, mask: MaskFile, plane: int = 0) -> "MaskCanvas":
        channels = mask.sample_count - (mask.alpha is not None)
        if channels != 1 and (channels != 3 or mask.dtype != np.uint8):
            raise ImgfeatError(
                f"{mask.path} has {channels} channels of {mask.dtype}, so it is not a label map. "
                "Save one channel of class numbers, or 8-bit colours."
            )
        source = mask.planes[plane]
        if mask.path.suffix.lower() in _JPEG_SUFFIXES:
            _check_black_and_white(mask.path, source.read(Window.whole(mask.shape)))
            return cls(str(mask.path), mask.shape, partial(_threshold, source), one_bit=True)
        one_bit = source.stored.bits == 1 or source.stored.dtype.kind == "b"
        return cls(str(mask.path), mask.shape, source.read, channels == 3, mask.no_data, one_bit)

    def read(self, window: Window) -> Codes:
        values = self.values(window)
        if values.ndim == 2:
            return self._whole_numbers(values)
        codes = self._whole_numbers(values[..., 0])
        if self.coloured:
            codes = codes.astype(np.int32) << 16 | values[..., 1].astype(np.int32) << 8
            codes |= values[..., 2]
            codes[(codes > 0) | (values.shape[2] == 4)] |= _COLOURED
        return codes if values.shape[2] == 3 else codes * (values[..., -1] > 0)

    def _whole_numbers(self, values: NDArray[Any]) -> Codes:
        if values.dtype.kind in "iu":
            return values
        if values.dtype.kind == "b":
            return values.astype(np.uint8)
        missing = np.isnan(values) | (values == values.dtype.type(self.no_data or np.nan))
        values = np.where(missing, -1, values)
        if np.any(values != np.rint(values)) or np.any(np.abs(values) > np.float32(2**30)):
            raise ImgfeatError(
                f"{self.name} holds fractions, so it is not a label map. "
                "Save class numbers, and resize them by nearest neighbour only."
            )
        return values.astype(np.int32)


def _check_black_and_white(path: Path, pixels: NDArray[np.uint8]) -> None:
    """JPEG keeps two far levels apart, but no third one, and no colours or class numbers."""
    low, high = np.atleast_3d(pixels).min(axis=2), np.atleast_3d(pixels).max(axis=2)
    between = ((high >= _RIPPLE) & (low <= 255 - _RIPPLE)).view(np.uint8)
    patches = cv2.erode(between, np.ones((4, 4), np.uint8), borderValue=0)
    is_coloured = (high - low > 2 * _RIPPLE).any()
    if is_coloured or patches.sum() > between.sum() / 50 or 0 < high.max() < 128:
        raise _blur_error(path)


def _threshold(plane: MaskPlane, window: Window) -> NDArray[np.bool_]:
    return np.asarray(np.atleast_3d(plane.read(window)).mean(axis=2) > 127.5)


def _blur_error(name: object) -> ImgfeatError:
    return ImgfeatError(
        f"{name} has in-between values along its edges, as JPEG, resizing or a soft brush leaves "
        "them. Export it again as PNG or TIFF, without smoothing; if it is an image, give the "
        "images first and the labels second."
    )


def read(path: Path) -> list[Annotation]:
    """A picture as the labels of one image, or of all that it covers on a map."""
    opened = cache(partial(open_mask, path))
    return [Annotation(path, partial(_draw, path), touches=lambda image: lies_on(opened(), image))]


def _draw(path: Path, image: ImageFile) -> list[Drawing]:
    mask = open_mask(path)
    if mask.sample_count * len(mask.planes) == len(image.planes) > len(mask.planes):
        # tifffile saves an axis of three or four planes as colours.
        stated = "".join(image.stack)
        axes = stated if stated == "ZT" and mask.stack else "TZ"[-len(mask.stack) - 1 :]
        mask = open_mask(path, ReadOptions(axes=axes + "YX"))
    drawings = []
    for plane, own_plane in enumerate(_plane_order(mask, image)):
        stored = MaskCanvas.of(mask, own_plane)
        canvas = cut_to_image(stored, mask, image)
        unmarked = Drawing(canvas, {}, plane, is_mask=True, is_exhaustive=True)
        placed = turn_upright(unmarked, path, image)
        drawings.append(replace(placed, marks=mask_marks(stored, canvas, _palette(mask))))
    return drawings


def _palette(mask: MaskFile) -> NDArray[np.uint8] | None:
    palette = mask.planes[0].stored.palette
    # A plain grey ramp says nothing that the values do not.
    if palette is None or np.array_equal(palette.T[:3], [np.arange(len(palette))] * 3):
        return None
    if palette.shape[1] == 4 and palette[0, 3] == 0:  # the colour of a clear entry is never seen
        palette = np.vstack([np.zeros_like(palette[:1]), palette[1:]])
    return palette


def _plane_order(mask: MaskFile, image: ImageFile) -> list[int]:
    """The mask's plane for each of the image's; by the names of the axes, where they have them."""
    order = np.arange(len(mask.planes))
    if mask.stack == image.stack:  # in whichever order
        places = [list(mask.stack).index(axis) for axis in image.stack]
        order = order.reshape(tuple(mask.stack.values())).transpose(places).ravel()
    elif len(order) != len(image.planes):
        raise ImgfeatError(
            f"{mask.path} has {len(order)} plane(s) of labels, but {image.path} has "
            f"{len(image.planes)}. Save one for each plane, not each channel, and leave it blank "
            "where nothing is labelled."
        )
    return list(order.tolist())


def mask_marks(
    stored: MaskCanvas, part: Canvas | None = None, palette: NDArray[np.uint8] | None = None
) -> dict[int, Mark]:
    """A mark for each value in a mask; the search stops once there are over `MOST_VALUES`.

    Files give the ``part`` that lies on their image, and are refused if that is blurred.
    """
    found, canvas = set[int](), part or stored
    for window in tiles(canvas.shape, SCAN_SIDE):
        codes = canvas.read(window)
        values = _distinct(codes)
        found.update(values[:MOST_VALUES].tolist(), values[-1:].tolist())  # the last may be white
        if part and _is_blurred(codes, values):
            raise _blur_error(stored.name)
        if len(found) > MOST_VALUES:
            if stored.no_data and 0 < stored.no_data < 2**32:  # it may lie in a later window
                found.add(int(stored.no_data))
            break
    marks = {code: _mark(code, stored, palette) for code in found}
    if stored.coloured and {0, _COLOURED} <= found:  # on a transparent layer, black is paint
        marks[_COLOURED] = Mark("#000000")
    return marks


def colour_code(red: int, green: int, blue: int) -> int:
    """The code that a canvas gives an RGB pixel other than black."""
    return _COLOURED | red << 16 | green << 8 | blue


def _distinct(codes: Codes) -> Codes:
    """The values in order. Labels come in runs, so only the start of each run is sorted."""
    flat = codes.ravel()
    return np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[:1]))


def _mark(code: int, canvas: MaskCanvas, palette: NDArray[np.uint8] | None) -> Mark:
    if code < 0 or 0 != code == canvas.no_data:
        return IGNORED
    if palette is not None and code < len(palette):
        red, green, blue = palette[code, :3].tolist()
        return Mark(number=code, colour=(red, green, blue))
    if code == 0:
        return UNDRAWN
    if not canvas.coloured:
        return Mark(number=255 if canvas.one_bit else code)
    colour: Colour = (code >> 16 & 255, code >> 8 & 255, code & 255)
    return Mark(number=colour[0]) if len(set(colour)) == 1 else Mark(colour=colour)


def _is_blurred(codes: Codes, values: Codes) -> bool:
    """Whether several values occur mostly on the way from one neighbour's value to another's."""
    if len(values) < 4:
        return False
    between = np.zeros(codes.shape, bool)
    for view, flags in ((codes, between), (codes.T, between.T)):
        before, here, after = view[:-2], view[1:-1], view[2:]
        if len(values) > _MANY_VALUES:  # JPEG ripples go up and down
            flags[1:-1] |= (before != here) & (here != after) & (before != after)
        else:
            flags[1:-1] |= (before < here) & (here < after) | (before > here) & (here > after)
    suspects, fringe = np.unique(codes[between], return_counts=True)
    flat = codes.ravel()
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    totals = np.bincount(np.searchsorted(values, flat[starts]), np.diff(starts, append=len(flat)))
    totals = totals[np.searchsorted(values, suspects)]
    mostly = fringe > 0.6 * totals
    return bool(mostly.sum() >= max(2, len(values) // 4) and fringe[mostly].sum() >= 16)
