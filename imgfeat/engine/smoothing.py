"""Edge-aware smoothing and calibration of class probabilities."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.filters.simd.buffers import (
    ADDRESS,
    COLS,
    PITCH,
    PLANE_PITCH,
    ROWS,
    PlaneStack,
    address_of,
)
from imgfeat.filters.simd.compiling import kernel
from imgfeat.filters.simd.lanes import LANES, Accumulator, Floats, Int, floats_at, vector_code

_WIDEST_GAP, _MOST_GAPS = 32, 16
MOST_SIGMA = 64  # what that many gaps can reach


@dataclass(frozen=True)
class Smoothing:
    """For each gap in turn, down and then across, mix in the two samples that far away.

    Each has weight ``0.5 / (1 + edge * d**2)`` beside the sample's own 1, where d is the difference
    in colour. With no edges, gaps 1, 2, 4... amount to a bell of variance ``sum(gap**2) / 2``.
    The result is calibrated: raised to ``power``, and scaled to a sum of 1.
    """

    gaps: tuple[int, ...] = ()
    edge: float = 0.0
    power: float = 1.0

    def __post_init__(self) -> None:
        if not (
            all(type(gap) is int and 1 <= gap <= _WIDEST_GAP for gap in self.gaps)
            and len(self.gaps) <= _MOST_GAPS
            and 0 <= self.edge <= 1e6
            and 0.1 <= self.power <= 10
        ):
            raise ImgfeatError(f"{self} is out of range.")

    @classmethod
    def of_sigma(cls, sigma: float, grid: int, edge: float) -> "Smoothing":
        """The nearest to ``sigma`` pixels: doubling gaps, and what is left over."""
        gaps: list[int] = []
        while (left := 2 * (sigma / 2**grid) ** 2 - sum(gap**2 for gap in gaps)) >= 0.5:
            gaps.append(min(1 << len(gaps), round(math.sqrt(left)), _WIDEST_GAP))
        return cls(tuple(gaps), edge)

    @property
    def reach(self) -> int:
        """In samples."""
        return sum(self.gaps)

    def sigma(self, grid: int) -> float:
        """In pixels, where there are no edges and the samples are ``2**grid`` pixels apart."""
        return math.sqrt(sum(gap**2 for gap in self.gaps) / 2) * (1 << grid)

    def __call__(
        self, scores: PlaneStack, guide: NDArray[np.int64], guide_planes: int, purpose: str
    ) -> PlaneStack:
        """``guide`` lays out planes that start at the same sample; ``scores`` is used up."""
        count, rows, cols = scores.planes.shape
        other = PlaneStack.in_buffer(purpose, count, rows, cols)
        row = PlaneStack.in_buffer("smoothed_row", count, 1, cols)
        settings = np.array([self.edge, self.power], np.float32)
        gaps = np.array(self.gaps, np.int64)
        counts = count, guide_planes if self.edge else 0, address_of(settings)
        _smooth(scores.layout, other.layout, row.layout, guide, gaps, counts)
        return other if len(self.gaps) % 2 else scores


@vector_code
def _mix(
    source: Floats,
    source_pitch: Int,
    before: Int,
    after: Int,
    guide: Floats,
    guide_pitch: Int,
    guide_before: Int,
    guide_after: Int,
    guide_planes: Int,
    edge: Floats,
    gap: Int,
    cols: Int,
    count: Int,
    out: Floats,
    out_pitch: Int,
) -> None:
    """Mix one row with its neighbours at two offsets; ``gap`` is how far they lie along the row."""
    for col in cols.steps(LANES):
        place = col.spread() + range(LANES)
        # Positive where the neighbour is inside the row; outside, a sample stands in for it.
        insides = place - gap.spread() + 1, cols.spread() - gap.spread() - place
        weights = []
        for offset, inside in zip((guide_before, guide_after), insides, strict=True):
            distance = Accumulator(place.like(0))
            for plane in guide_planes.steps():
                here = guide + plane * guide_pitch + col
                step = (here + offset).load() - here.load()
                distance.now += step * step
            weights.append(inside.if_above(0, distance.now * edge.spread() * 2 + 2, 2))
        early, late = weights  # each the reciprocal of a weight, which saves two divisions
        share = place.like(1) / (early * late + early + late)
        for plane in count.steps():
            here = source + plane * source_pitch + col
            own = here.load()
            mixed = own
            for offset, inside, weight in zip((before, after), insides, (late, early), strict=True):
                mixed += inside.if_above(0, (here + offset).load() - own, 0) * (weight * share)
            (out + plane * out_pitch + col).store(mixed)


@vector_code
def _calibrate(row: Floats, plane_pitch: Int, count: Int, cols: Int, power: Floats) -> None:
    for col in cols.steps(LANES):
        whole = Accumulator(power.spread().like(0))
        for plane in count.steps():
            here = row + plane * plane_pitch + col
            here.store((here.load().maximum(1e-12).log() * power.spread()).exp())
            whole.now += here.load()
        share = whole.now.like(1) / whole.now
        for plane in count.steps():
            here = row + plane * plane_pitch + col
            here.store(here.load() * share)


@kernel
def _smooth(
    source: NDArray[np.int64],
    target: NDArray[np.int64],
    spare: NDArray[np.int64],
    guide: NDArray[np.int64],
    gaps: NDArray[np.int64],
    counts: tuple[int, int, int],
) -> None:
    count, guide_planes, edge = counts
    rows, cols, pitch, plane_pitch = source[ROWS], source[COLS], source[PITCH], source[PLANE_PITCH]
    here, there = source[ADDRESS], target[ADDRESS]
    for gap in gaps:
        for row in range(rows):
            up, down = -gap if row >= gap else 0, gap if row + gap < rows else 0
            guide_row = guide[ADDRESS] + row * guide[PITCH]
            _mix(
                here + row * pitch, plane_pitch, up * pitch, down * pitch,
                guide_row, guide[PLANE_PITCH], up * guide[PITCH], down * guide[PITCH],
                guide_planes, edge, 0, cols, count, spare[ADDRESS], spare[PLANE_PITCH],
            )  # fmt: skip
            _mix(
                spare[ADDRESS], spare[PLANE_PITCH], -gap, gap,
                guide_row, guide[PLANE_PITCH], -gap, gap,
                guide_planes, edge, gap, cols, count, there + row * pitch, plane_pitch,
            )  # fmt: skip
        here, there = there, here
    for row in range(rows if floats_at(edge)[1] != 1 else 0):
        _calibrate(here + row * pitch, plane_pitch, count, cols, edge + 1)
