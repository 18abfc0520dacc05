"""A dataset's label and split masks: palette PNGs, or tiled TIFFs where they are large."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from imgfeat.annotations import LabelSource
from imgfeat.errors import ImgfeatError
from imgfeat.images import Geometry, open_mask, write_label_png, write_label_tiles
from imgfeat.legend import LabelClass, Labels, Legend
from imgfeat.pipelines.splitting import RoleCounts, tally_of
from imgfeat.regions import Role
from imgfeat.regions.cells import READ_SIDE, LabelledPixels, RoleArray, pixels_of
from imgfeat.windows import Window, tiles

SET_LEGEND = Legend(
    (
        LabelClass(Role.LEARN.value, "learn", (0, 114, 178)),
        LabelClass(Role.VALIDATION.value, "validation", (240, 228, 66)),
        LabelClass(Role.TEST.value, "test", (213, 60, 0)),
        LabelClass(Role.BUFFER.value, "buffer", (170, 170, 170)),
    )
)
_WRITTEN_SIDE = 1024


def mask_ending(shape: tuple[int, int]) -> str:
    return ".png" if shape[0] * shape[1] <= READ_SIDE**2 else ".tif"


def write_mask(
    path: Path, shape: tuple[int, int], read: Callable[[Window], Labels], legend: Legend
) -> None:
    """Write the map that ``read`` gives; it is asked for each pixel once."""
    if path.suffix == ".png":
        write_label_png(path, read(Window.whole(shape)), legend)
    else:
        pieces = ((window, read(window)) for window in tiles(shape, _WRITTEN_SIDE))
        write_label_tiles(path, pieces, Geometry(shape), legend)


@dataclass(frozen=True)
class StoredMask:
    """A stored mask, as a ``LabelSource``."""

    path: Path
    shape: tuple[int, int]

    def read(self, window: Window) -> Labels:
        mask = open_mask(self.path)
        if (mask.shape, mask.sample_count, mask.dtype) != (self.shape, 1, np.dtype(np.uint8)):
            raise ImgfeatError(
                f"{self.path} is not the mask that its manifest describes. Build the dataset again."
            )
        return np.array(mask.read(window))


@dataclass(frozen=True)
class StoredSplit:
    """Labels with the roles that a split mask gives them."""

    name: str
    labels: LabelSource
    mask: StoredMask
    tally: RoleCounts

    def recount(self) -> Self:
        """With a tally of these labels, which may be numbered otherwise than they were."""
        tally = Counter[tuple[int, int]]()
        for strip, roles in self.pixels_with_roles():
            tally.update(tally_of(strip.label, roles))
        return replace(self, tally=dict(tally))

    def roles_in(self, window: Window, labels: Labels) -> RoleArray:
        return self.mask.read(window)

    def pixels_with_roles(self) -> Iterator[tuple[LabelledPixels, RoleArray]]:
        for window in tiles(self.mask.shape, READ_SIDE):
            roles = self.mask.read(window)
            for strip in pixels_of(self.labels.read(window), window):
                yield strip, roles[strip.window.top - window.top :].ravel()[strip.offset]
