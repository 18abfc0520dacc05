"""What a plane of a volume sees of the planes above and below it."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.simd.compiling import kernel

_USUAL_EDGES = 2.5, 5.5, 10.5  # in pixels
_MOST_SLABS, _FARTHEST = 8, 1e9
_SLIVER = 0.01  # of a plane; calibrations differ by this much
_MOST_PLANES_A_SLAB = 6  # of many thin planes, an even sample has nearly the same mean


@dataclass(frozen=True)
class Slabs:
    """Ranges of distance from a plane. Each has a mean intensity above the plane, and one below.

    The filters get the darker and the brighter of the two, so no result depends on which way up
    the volume is, and a surface shows as a gap between them.

    Attributes
    ----------
    edges
        Slab n lies between edges n and n + 1, in pixels of the model's own size.
    plane_step
        Between the training volumes' planes, in those pixels. If they did not say, it is None,
        and the edges count planes.
    """

    edges: tuple[float, ...]
    plane_step: float | None

    def __post_init__(self) -> None:
        if not (
            1 < len(self.edges) <= _MOST_SLABS + 1
            and all(near < far for near, far in pairwise((0, *self.edges, _FARTHEST)))
            and (self.plane_step is None or 0 < self.plane_step < _FARTHEST)
        ):
            raise ValueError(f"{self} is out of range")

    @classmethod
    def for_step(cls, plane_step: float | None) -> Self:
        """Slabs of whole planes, and so fewer where sections are thick.

        >>> Slabs.for_step(1).edges, Slabs.for_step(5).edges
        ((0.5, 2.5, 5.5, 10.5), (2.5, 7.5, 12.5))
        """
        step = plane_step or 1.0
        lasts = sorted({0, *(max(math.floor(edge / step), 1) for edge in _USUAL_EDGES)})
        return cls(tuple((last + 0.5) * step for last in lasts), plane_step)

    @property
    def names(self) -> tuple[str, ...]:
        numbers = range(1, len(self.edges))
        return tuple(f"{side}_slab{n}" for n in numbers for side in ("darker", "brighter"))

    def weights(self, plane_step: float) -> list[dict[int, float]]:
        """For each slab, how much of it a plane fills, by how many planes away that is.

        >>> Slabs((0.5, 2.5, 5), 1).weights(2)
        [{0: 0.25, 1: 0.75}, {1: 0.2, 2: 0.8}]
        """
        slabs = []
        for near, far in pairwise(edge / plane_step for edge in self.edges):
            first = math.floor(near + 0.5 + _SLIVER)
            last = max(math.ceil(far - 0.5 - _SLIVER), first)
            stride = (last - first) // _MOST_PLANES_A_SLAB + 1
            shares = {
                min(at + stride // 2, last): min(at + stride - 0.5, far) - max(at - 0.5, near)
                for at in range(first, last + 1, stride)
            }
            total = sum(shares.values())
            slabs.append({at: share / total if total else 1.0 for at, share in shares.items()})
        return slabs


def mirror(index: int, count: int) -> int:
    """Reflect an index into ``range(count)`` without repeating the edge."""
    index %= max(2 * count - 2, 1)
    return min(index, 2 * count - 2 - index)


@kernel
def add_scaled(
    values: NDArray[Any],
    top: int,
    left: int,
    offset: Any,
    gain: Any,
    total: NDArray[np.float32],
) -> None:
    """``total += (values - offset) * gain``, for the window of ``values`` with this corner."""
    rows, cols = total.shape
    for row in range(rows):
        line, sums = values[top + row, left : left + cols], total[row]
        for col in range(cols):
            sums[col] += (line[col] - offset) * gain
