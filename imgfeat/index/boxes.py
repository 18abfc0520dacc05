"""Which regions of an image are indexed, and the means of samples over them."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

STEP = 8  # pixels between samples; each stands for the square below and to the right of it
SIDES = 32, 64, 128, 256, 512

GridSamples = NDArray[np.float32]  # (value, row, col)
Boxes = NDArray[np.int32]  # (region, 4): x, y, width, height


class BoxLayout(NamedTuple):
    """The regions of a tile. Each size has a matrix that averages rows and one for columns."""

    boxes: Boxes
    averagers: tuple[tuple[NDArray[np.float32], NDArray[np.float32]], ...]

    def means(self, samples: GridSamples) -> NDArray[np.float32]:
        """Shape (region, value)."""
        count, rows, cols = samples.shape
        means = [
            (down @ (samples.reshape(-1, cols) @ across.T).reshape(count, rows, -1)).reshape(
                count, -1
            )
            for down, across in self.averagers
        ]
        return np.concatenate(means, axis=1).T


@lru_cache(maxsize=64)
def layout_of(shape: tuple[int, int]) -> BoxLayout:
    """The smallest squares lie side by side, and the others overlap by half.

    The last region is the whole tile.
    """
    boxes, averagers = [], []
    for side in (*(side for side in SIDES if side < max(shape)), max(shape)):
        (tops, heights, down), (lefts, widths, across) = (_spans(each, side) for each in shape)
        corners = np.broadcast_arrays(lefts, tops[:, None], widths, heights[:, None])
        boxes.append(np.stack(corners, axis=2).reshape(-1, 4))
        averagers.append((down, across))
    return BoxLayout(np.concatenate(boxes).astype(np.int32), tuple(averagers))


def _spans(
    length: int, side: int
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float32]]:
    """The starts, lengths and sample weights along one axis; the last span ends at the edge."""
    last = -(-max(length - side, 0) // STEP) * STEP
    starts = np.append(np.arange(0, last, max(side // 2, SIDES[0])), last)
    stops = np.minimum(starts + side, length)
    corners = np.arange(0, length, STEP)
    shared = np.minimum(corners + STEP, stops[:, None]) - np.maximum(corners, starts[:, None])
    return starts, stops - starts, (shared.clip(0) / (stops - starts)[:, None]).astype(np.float32)


def coverage(inside: NDArray[Any]) -> NDArray[np.float32]:
    """How many marked pixels each sample stands for."""
    rows, cols = (np.arange(0, length, STEP) for length in inside.shape)
    return np.add.reduceat(np.add.reduceat(inside, rows, 0, np.float32), cols, 1)
