"""The windows of a split image that belong to one set, with masks as other tools expect them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.legend import LabelClass, Legend
from imgfeat.pipelines.splitting import ImageSplit
from imgfeat.regions import SETS, Role
from imgfeat.windows import Window

IGNORE = 255
FOLDER_NAMES = {Role.LEARN: "train", Role.VALIDATION: "val", Role.TEST: "test"}

_PATCH_SIDES = 8, 4096
_LEAST_STEP = 4


def classes_from_zero(legend: Legend) -> list[LabelClass]:
    """In the order of their values in a mask: the background first."""
    return sorted(legend.classes, key=lambda entry: entry.number != legend.background)


@dataclass(frozen=True)
class SetWindow:
    """A window of an image, as one set sees it. It may reach beyond the bottom and the right."""

    part: ImageSplit
    role: Role
    window: Window

    @property
    def whole(self) -> Window:
        return Window.whole(self.window.shape)

    def pixels(self, within: Window) -> NDArray[Any]:
        """(row, col, channel), in the image's own type."""
        return _pad(self.part.example.raster.read(self._in_image(within)).values, within)

    def labels(self, within: Window) -> NDArray[np.uint8]:
        """0 where a pixel is unlabelled, in the buffer, or of another set."""
        labels = self.part.example.labels.read(window := self._in_image(within))
        if any(role != self.role for _, role in self.part.counts):
            labels *= self.part.roles_in(window, labels) == self.role
        return _pad(labels, within)

    def mask(self, legend: Legend, within: Window) -> NDArray[np.uint8]:
        """The labels as `classes_from_zero`, with ``IGNORE`` in place of 0."""
        values = np.full(256, IGNORE, np.uint8)
        values[[entry.number for entry in classes_from_zero(legend)]] = range(len(legend.classes))
        return values.take(self.labels(within))

    def objects(self, within: Window) -> NDArray[np.int32]:
        """Object numbers; 0 where there is none, or no label of this set."""
        source = self.part.example.objects
        if source is None:
            return np.zeros(within.shape, np.int32)
        return np.where(self.labels(within), _pad(source.read(self._in_image(within)), within), 0)

    def _in_image(self, within: Window) -> Window:
        top, left = self.window[:2]
        window = Window(
            within.top + top, within.left + left, within.bottom + top, within.right + left
        )
        return window.with_margin(0, self.part.example.raster.shape)


def check_patch_size(size: int | None) -> None:
    """Refuse a patch side that is out of range; None stands for whole images."""
    if size is not None and not _PATCH_SIDES[0] <= size <= _PATCH_SIDES[1]:
        raise ImgfeatError(
            f"The patch size is {size}. Give {_PATCH_SIDES[0]} to {_PATCH_SIDES[1]}."
        )


def set_windows(part: ImageSplit, size: int | None) -> list[SetWindow]:
    """The whole image for each set that it has; or squares that hold labels of one set alone.

    No two squares overlap. In an image of several sets they are shifted to fit, the held-out
    ones first, as those have the least room.
    """
    shape = part.example.raster.shape
    roles = [role for role in SETS if any(own == role for _, own in part.counts)]
    if size is None:
        return [SetWindow(part, role, Window.whole(shape)) for role in roles]
    shifts = (n for n in (8, 6, 5, 4, 3, 2) if not size % n and size // n >= _LEAST_STEP)
    span = next(shifts, 1) if len(roles) > 1 else 1
    step = size // span
    pixels = np.zeros((len(Role) + 1, *(max(span, -(-side // step)) for side in shape)), np.int64)
    for strip, own_roles in part.pixels_with_roles():
        rows, cols = strip.coordinates()
        np.add.at(pixels, (own_roles, rows // step, cols // step), 1)
    held = sliding_window_view(pixels[list(SETS)], (span, span), (1, 2)).sum(axis=(3, 4))
    places = np.argwhere((held > 0) & (held == held.sum(axis=0)))
    is_taken, found = np.zeros(pixels.shape[1:], bool), []
    for at, row, col in places[np.lexsort((-held[tuple(places.T)], -places[:, 0]))].tolist():
        if not (square := is_taken[row : row + span, col : col + span]).any():
            square[:] = True
            top, left = row * step, col * step
            found.append(SetWindow(part, SETS[at], Window(top, left, top + size, left + size)))
    return sorted(found, key=lambda patch: patch.window)


def _pad(values: NDArray[Any], window: Window) -> NDArray[Any]:
    if values.shape[:2] == window.shape:
        return values
    padded = np.zeros((*window.shape, *values.shape[2:]), values.dtype)
    padded[: values.shape[0], : values.shape[1]] = values
    return padded
