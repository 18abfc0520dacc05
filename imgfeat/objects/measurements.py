"""Size and shape of objects, in an image or a volume, from sums over their pixels."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.simd.compiling import kernel
from imgfeat.objects.blocks import Integers, Slices, bands, corner, with_margin
from imgfeat.objects.components import Regions

Sums = NDArray[np.float64]  # a row for each object, all zeros until its first pixel is seen
Doubles = NDArray[np.float64]

# Where the columns of `ShapeSums` start. Coordinates count from the object's first pixel.
_SIZE, _BOUNDARY, _EULER, _ORIGIN, _LOW, _HIGH, _LINEAR, _SQUARE = 0, 1, 2, 3, 6, 9, 12, 15
_SPHERE_POINTS = 20_000


class ObjectBand(NamedTuple):
    """Object numbers in one band of a map, and in a margin around it."""

    box: Slices
    numbers: NDArray[np.uint32]
    inner: Slices  # the band within ``numbers``
    rows: NDArray[np.int32]  # by object number: its row among the sums


class ObjectSums(Protocol):
    """Adds up something for each object, a band at a time."""

    @property
    def width(self) -> int: ...

    def add(self, band: ObjectBand, sums: Sums) -> None: ...


def sum_by_object(
    objects: Regions, accumulators: Sequence[ObjectSums], *, reach: int = 0
) -> Iterator[tuple[Integers, list[Sums]]]:
    """After each band, the objects that it ends, in order, with each accumulator's sums for them.

    Only objects that the band's edge cuts are remembered. Pixels up to ``reach`` away from an
    object, in a plane, may count towards it.
    """
    margin = reach * (objects.shape[2] + 1)
    rows, begun = np.zeros(objects.count + 1, np.int32), np.intp(1)
    active, tables = np.zeros(0, np.int64), [np.zeros((0, each.width)) for each in accumulators]
    for box in bands(objects.shape):
        end = np.ravel_multi_index([span.stop - 1 for span in box], objects.shape) + 1
        new = np.arange(begun, begun := np.searchsorted(objects.first, end + margin))
        active = np.append(active, new)
        tables = [np.pad(table, ((0, len(new)), (0, 0))) for table in tables]
        rows[active] = np.arange(len(active))
        outer, inner = with_margin(box, (1, max(reach, 1), 0), objects.shape)
        band = ObjectBand(
            box, objects[(slice(outer[0].start, box[0].stop), *outer[1:])], inner, rows
        )
        for accumulator, table in zip(accumulators, tables, strict=True):
            accumulator.add(band, table)
        is_over = (objects.last[active] + margin < end) | (end == math.prod(objects.shape))
        yield active[is_over], [table[is_over] for table in tables]
        active, tables = active[~is_over], [table[~is_over] for table in tables]


class Shapes(NamedTuple):
    """A row for each object. Coordinates are (plane, row, col), and lengths are in pixels."""

    sizes: Integers
    centroids: Doubles  # the first pixel's centre is at 0.5
    starts: Integers  # of the half-open bounding box
    stops: Integers
    boundaries: Doubles  # perimeter or surface
    holes: Integers  # in an image
    covariances: Doubles  # of the pixel centres, along the last two or three axes

    @property
    def axes(self) -> Doubles:
        """The lengths of the ellipse or ellipsoid with the same second moments, longest first."""
        variances = np.linalg.eigvalsh(self.covariances).clip(0)[:, ::-1]
        return np.asarray(2 * np.sqrt((variances.shape[1] + 2) * variances))

    @property
    def orientations(self) -> Doubles:
        """Of the long axis, in degrees anticlockwise from the x axis as the image is seen."""
        yy, xy, _, xx = self.covariances.reshape(-1, 4).T
        double = np.arctan2((-2 * xy).round(9) + 0.0, (xx - yy).round(9) + 0.0)
        return np.asarray(np.degrees(double) / 2 % 180)


class ShapeSums:
    """Moments, and the crossings of each object's boundary by the lines of the pixel grid."""

    width = _SQUARE + 9

    def __init__(self, is_volume: bool, plane_step: float = 1.0) -> None:
        self._is_volume = is_volume
        self._spacing = np.array([plane_step if is_volume else 1.0, 1.0, 1.0])
        self._directions, self._weights = _crofton_weights(is_volume, self._spacing[0])

    def add(self, band: ObjectBand, sums: Sums) -> None:
        before = np.array([int(self._is_volume), 1, 1])
        padded = np.pad(band.numbers, np.column_stack([before, [0, 1, 1]]))
        steps = self._directions @ np.array(padded.strides) // padded.itemsize
        starts = corner(band.inner) + before
        stops = starts + np.array([span.stop - span.start for span in band.box])
        offsets = corner(band.box) - starts
        _add_shapes(padded, starts, stops, offsets, steps, self._weights, band.rows, sums)

    def shapes(self, sums: Sums) -> Shapes:
        origin, low, high, linear = (sums[:, at : at + 3] for at in (_ORIGIN, _LOW, _HIGH, _LINEAR))
        sizes = sums[:, _SIZE]
        means = linear / sizes[:, None]
        squares = sums[:, _SQUARE:].reshape(-1, 3, 3) / sizes[:, None, None]
        squares += np.triu(squares, 1).transpose(0, 2, 1)
        covariances = squares - means[:, :, None] * means[:, None, :]
        covariances *= np.outer(self._spacing, self._spacing)
        return Shapes(
            sizes.astype(np.int64),
            origin + means + 0.5,
            (origin + low).astype(np.int64),
            (origin + high).astype(np.int64) + 1,
            sums[:, _BOUNDARY],
            1 - sums[:, _EULER].astype(np.int64),
            covariances if self._is_volume else covariances[:, 1:, 1:],
        )


@cache
def _crofton_weights(is_volume: bool, plane_step: float) -> tuple[Integers, Doubles]:
    """The steps to a pixel's earlier neighbours, and the boundary that an entry along each means.

    By Crofton's formula a boundary is in proportion to the lines that cross it, averaged over all
    directions. Each step stands for the directions that are nearest to it.
    """
    steps = np.array([step for step in product((-1, 0, 1), repeat=3) if step < (0, 0, 0)])
    if not is_volume:
        steps = steps[steps[:, 0] == 0]
        return steps, np.pi / len(steps) / np.linalg.norm(steps, axis=1)
    vectors = steps * [plane_step, 1, 1]
    lengths = np.linalg.norm(vectors, axis=1)
    heights = (np.arange(_SPHERE_POINTS) + 0.5) / _SPHERE_POINTS
    turns, radii = np.arange(_SPHERE_POINTS) * np.pi * (3 - 5**0.5), np.sqrt(1 - heights**2)
    spiral = np.column_stack([heights, radii * np.cos(turns), radii * np.sin(turns)])
    nearest = (abs(spiral @ vectors.T) / lengths).argmax(axis=1)
    shares = np.bincount(nearest, minlength=len(steps)) / _SPHERE_POINTS
    return steps, 4 * shares * plane_step / lengths


@kernel
def _add_shapes(
    numbers: NDArray[np.uint32],
    starts: Integers,
    stops: Integers,
    offsets: Integers,
    steps: Integers,
    weights: Doubles,
    rows: NDArray[np.int32],
    sums: Sums,
) -> None:
    flat, (_, height, width) = numbers.reshape(-1), numbers.shape
    for z in range(starts[0], stops[0]):
        for y in range(starts[1], stops[1]):
            for x in range(starts[2], stops[2]):
                pixel = (z * height + y) * width + x
                number = flat[pixel]
                if number == 0:
                    continue
                row, place = rows[number], (z + offsets[0], y + offsets[1], x + offsets[2])
                for axis in range(3):
                    if sums[row, _SIZE] == 0:
                        sums[row, _ORIGIN + axis] = place[axis]
                    along = place[axis] - sums[row, _ORIGIN + axis]
                    sums[row, _LOW + axis] = min(sums[row, _LOW + axis], along)
                    sums[row, _HIGH + axis] = max(sums[row, _HIGH + axis], along)
                    sums[row, _LINEAR + axis] += along
                    for other in range(axis + 1):
                        across = place[other] - sums[row, _ORIGIN + other]
                        sums[row, _SQUARE + 3 * other + axis] += along * across
                sums[row, _SIZE] += 1
                for direction in range(len(steps)):
                    if flat[pixel + steps[direction]] != number:
                        sums[row, _BOUNDARY] += weights[direction]
                # A pixel adds one to the Euler number, less the separate arcs that it touches.
                if flat[pixel - width] != number:
                    left = flat[pixel - 1] == number or flat[pixel - width - 1] == number
                    sums[row, _EULER] += 1 - left - (flat[pixel - width + 1] == number)


def sum_ellipticity(objects: Regions) -> float:
    """Over all pixels: their object's size over that of its ellipsoid, which none exceeds."""
    accumulator = ShapeSums(objects.shape[0] > 1)
    sums = np.concatenate([tables[0] for _, tables in sum_by_object(objects, [accumulator])])
    shapes = accumulator.shapes(sums)
    within_a_pixel: Any = np.eye(shapes.covariances.shape[1]) / 12
    axes = shapes._replace(covariances=shapes.covariances + within_a_pixel).axes
    return float(shapes.sizes @ (shapes.sizes / (axes.prod(axis=1) * np.pi / (2 * axes.shape[1]))))
