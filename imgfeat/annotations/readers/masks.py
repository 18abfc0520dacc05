"""Label pictures: index, palette, grey, 1-bit and RGB masks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations.drawing import IGNORED, UNDRAWN, Annotation, Codes, Drawing, Mark
from imgfeat.annotations.orientation import upright
from imgfeat.errors import ImgfeatError
from imgfeat.images import ImageFile, MaskFile, ReadOptions, open_mask
from imgfeat.legend import Colour
from imgfeat.limits import MOST_CLASSES
from imgfeat.windows import Window, tiles

_SCAN_SIDE = 2048
_COLOURED = 1 << 24  # set in the code of an RGB pixel, whose lower bytes are the colour
_MOST_VALUES = MOST_CLASSES + 2  # with 0 and 255
_MANY_VALUES = 16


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


def read(path: Path) -> list[Annotation]:
    return [Annotation(path, partial(_draw, path))]


def _draw(path: Path, image: ImageFile) -> list[Drawing]:
    mask = open_mask(path)
    if mask.sample_count * len(mask.planes) == len(image.planes) > len(mask.planes):
        # tifffile saves an axis of three or four planes as colours.
        stated = "".join(image.stack)
        axes = stated if stated == "ZT" and mask.stack else "TZ"[-len(mask.stack) - 1 :]
        mask = open_mask(path, ReadOptions(axes=axes + "YX"))
    _check_grid(mask, image)
    drawings = []
    for plane, own_plane in enumerate(_plane_order(mask, image)):
        canvas = MaskCanvas.of(mask, own_plane)
        placed = upright(Drawing(canvas, {}, plane), path, image)
        marks = mask_marks(canvas, mask.palette, lossy=path.suffix.lower() in (".jpg", ".jpeg"))
        drawings.append(replace(placed, marks=marks))
    return drawings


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


def _check_grid(mask: MaskFile, image: ImageFile) -> None:
    ours, theirs = mask.georeference, image.georeference
    if ours and theirs and mask.shape == image.shape:
        corners = np.array([(0, 0), mask.shape[::-1]])
        if not np.abs(theirs.to_pixels(ours.to_map(corners)) - corners).max() <= 1:
            raise ImgfeatError(
                f"{mask.path} lies elsewhere on the map than {image.path}. "
                "Rasterise the labels on the image's grid."
            )


def mask_marks(
    canvas: MaskCanvas, palette: NDArray[np.uint8] | None = None, *, lossy: bool | None = None
) -> dict[int, Mark]:
    """A mark for each value in the mask. ``lossy`` is None where blur is not to be looked for."""
    found = set[int]()
    for window in tiles(canvas.shape, _SCAN_SIDE):
        codes = canvas.read(window)
        values = _distinct(codes)
        found.update(values[: _MOST_VALUES + 1].tolist())
        if lossy is not None and ((lossy and len(found) > 2) or _is_blurred(codes, values)):
            raise ImgfeatError(
                f"{canvas.name} has in-between values along its edges, as JPEG, resizing or a soft "
                "brush leaves them. Export it again as PNG or TIFF, without smoothing; if it is "
                "an image, give the images first and the labels second."
            )
        if len(found) > _MOST_VALUES:
            raise ImgfeatError(
                f"{canvas.name} holds more than {MOST_CLASSES} different values. "
                "Give every object of a class the same value."
            )
    if palette is not None and np.array_equal(palette.T, [np.arange(len(palette))] * 3):
        palette = None  # a plain grey ramp says nothing that the values do not
    marks = {code: _mark(code, canvas, palette) for code in found}
    if canvas.coloured and {0, _COLOURED} <= found:  # on a transparent layer, black is paint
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
    if len(values) > _MOST_VALUES:
        return len(suspects) > len(values) / 2
    totals = np.array([np.count_nonzero(codes == value) for value in suspects])
    mostly = fringe > 0.6 * totals
    return bool(mostly.sum() >= max(2, len(values) // 4) and fringe[mostly].sum() >= 16)
