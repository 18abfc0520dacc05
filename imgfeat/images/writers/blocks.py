"""Cutting a stream of windows of any size into the blocks of a file."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.images.geometry import Geometry
from imgfeat.legend import Legend
from imgfeat.windows import Window

Tiles = Iterable[tuple[Window, NDArray[Any]]]


@dataclass(frozen=True)
class OutputImage:
    """Labels if it has a legend, channels if it has names, and otherwise RGB or object numbers."""

    geometry: Geometry
    dtype: np.dtype[Any]
    sample_count: int
    names: tuple[str, ...] = ()
    legend: Legend | None = None

    @property
    def is_numbers(self) -> bool:
        """Whether its values name classes or objects, and so must never be averaged."""
        return self.sample_count == 1 and not self.names


class OutputBlock(NamedTuple):
    plane: int
    window: Window
    values: NDArray[Any]  # (row, col, sample)


def blocks(tiles: Tiles, output: OutputImage, sides: tuple[int, int]) -> Iterator[OutputBlock]:
    """Give each block as soon as it is complete."""
    (rows, cols), (height, width) = output.geometry.shape, sides
    begun: dict[Window, tuple[NDArray[Any], int]] = {}
    finished: set[Window] = set()
    plane, block_count = 0, -(-rows // height) * -(-cols // width)
    for window, tile in tiles:
        values = np.atleast_3d(tile)
        if (
            values.shape != (*window.shape, output.sample_count)
            or window.with_margin(0, (rows, cols)) != window
        ):
            raise ValueError(f"a tile of shape {tile.shape} does not fit {window}")
        tops = range(window.top // height * height, window.bottom, height)
        for top, left in product(tops, range(window.left // width * width, window.right, width)):
            block = Window(top, left, min(top + height, rows), min(left + width, cols))
            if block in finished or plane == output.geometry.plane_count:
                raise ValueError(f"{window} covers pixels that were already written")
            shared = Window(*map(max, block[:2], window[:2]), *map(min, block[2:], window[2:]))
            part = values[shared.relative_to(window).slices]
            if shared != block:
                if block not in begun:  # in the tiles' memory order, which spares a transposition
                    shape = (*block.shape, output.sample_count)
                    begun[block] = np.empty_like(values, output.dtype, shape=shape), 0
                whole, filled = begun.pop(block)
                whole[shared.relative_to(block).slices] = part
                if filled + part.size < whole.size:
                    begun[block] = whole, filled + part.size
                    continue
                part = whole
            finished.add(block)
            yield OutputBlock(plane, block, part)
        if len(finished) == block_count:
            plane += 1
            finished.clear()
    if plane < output.geometry.plane_count:
        raise ValueError("the tiles ended before the image was covered")


def ome_stack(stack: dict[str, int]) -> dict[str, int]:
    """The stack on the only two axes that OME has; an unstated one takes whichever is free."""
    free = [axis for axis in "TZ" if axis not in stack]
    if len(stack) > 2:  # then the outer axes have to share one
        *outer, inner = stack.items()
        return {"Z" if inner[0] == "T" else "T": math.prod(size for _, size in outer)} | ome_stack(
            dict([inner])
        )
    return {axis if axis in "TZ" else free.pop(): size for axis, size in stack.items()}
