"""Connected regions and watershed basins of a map of any size, found a block at a time.

Pixels are connected through their sides. Where a map has heights, each pixel joins its highest
neighbour, and the earlier one wins a tie. That looks no further than one pixel, so the basins are
the same however the map is cut, which a flood in order of height cannot promise.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.simd.compiling import kernel, subroutine
from imgfeat.objects.blocks import (
    Integers,
    MapBlocks,
    Scratch,
    Slices,
    Volume,
    blocks,
    corner,
    lookup,
    with_margin,
)

Heights = NDArray[np.uint16]
# For a box: each pixel's kind, or 0; and its height, or 0 where a kind is not to be split.
ReadRelief = Callable[[Slices], tuple[NDArray[Any], Heights]]

_JOINED = 2**16  # as a saddle: the two sides are one region that a block's face cuts
_KIND, _SIZE, _PEAK, _FIRST, _LAST, _FACES = range(6)


@dataclass(frozen=True, eq=False)
class Regions:
    """A map of region numbers, which run from 1 in the order of the regions' first pixels.

    It is read like an array. The tables go by region number, and their entry 0 means nothing.

    Attributes
    ----------
    kinds, sizes, peaks
        Each region's kind, its pixels, and its greatest height.
    first, last
        Its first and last pixel, as flat indices into the map.
    faces
        Bits for the faces of the map that it touches: near and far, for each axis in turn.
    contacts
        Shape (3, pair): two regions of one kind that touch, and the highest pass between them.
        The highest passes come first.
    """

    parts: Volume  # numbered block by block
    numbers: NDArray[np.uint32]  # by part
    kinds: Integers
    sizes: Integers
    peaks: Integers
    first: Integers
    last: Integers
    faces: Integers
    contacts: Integers

    @property
    def shape(self) -> tuple[int, ...]:
        return self.parts.shape

    @property
    def count(self) -> int:
        return len(self.kinds) - 1

    def __getitem__(self, box: Slices) -> NDArray[np.uint32]:
        return lookup(self.numbers, self.parts[box])

    def merge(self, roots: Integers) -> "Regions":
        """Make each region part of its root, which is its own root; a root of 0 drops it."""
        first, last, peaks = self.first.copy(), self.last.copy(), self.peaks.copy()
        np.minimum.at(first, roots, self.first)
        np.maximum.at(last, roots, self.last)
        np.maximum.at(peaks, roots, self.peaks)
        faces = self.faces.copy()
        np.bitwise_or.at(faces, roots, self.faces)
        sizes = np.bincount(roots, self.sizes, len(roots)).astype(np.int64)
        first[0] = -1
        kept = np.flatnonzero(roots == np.arange(len(roots)))
        kept = kept[np.argsort(first[kept])]
        numbers = np.zeros(len(roots), np.uint32)
        numbers[kept] = np.arange(len(kept))
        numbers = numbers[roots]
        contacts = _highest_passes(np.vstack([numbers[self.contacts[:2]], self.contacts[2]]))
        tables = (table[kept] for table in (self.kinds, sizes, peaks, first, last, faces))
        return Regions(self.parts, numbers[self.numbers], *tables, contacts)  # type: ignore[call-arg]


class _Face(NamedTuple):
    """The pixels at one side of a block."""

    parts: NDArray[np.uint32]
    kinds: NDArray[np.uint32]
    heights: Heights
    leaves: NDArray[np.bool_]  # the highest neighbour lies beyond this side


class _BlockParts(NamedTuple):
    parts: NDArray[Any]
    table: Integers
    contacts: Integers
    faces: dict[tuple[int, int], _Face]  # by axis, and 0 for the near side or -1 for the far one


def connected_regions(kinds: Volume, scratch: Scratch, run: MapBlocks = map) -> Regions:
    """The regions of equal value in a map; 0 is in none."""
    return find_basins(partial(_level_relief, kinds), kinds.shape, scratch, run)


def spanning_kinds(kinds: Volume, run: MapBlocks = map) -> list[set[int]]:
    """For each axis, the values of a map that have a region which touches both faces across it."""
    regions = find_basins(partial(_level_relief, kinds), kinds.shape, None, run)
    spans = ((regions.faces >> 2 * axis) & 3 == 3 for axis in range(3))
    return [set(regions.kinds[span].tolist()) for span in spans]


def _level_relief(kinds: Volume, box: Slices) -> tuple[NDArray[Any], Heights]:
    values = kinds[box]
    return values, np.zeros(values.shape, np.uint16)


def find_basins(
    relief: ReadRelief, shape: tuple[int, ...], scratch: Scratch | None, run: MapBlocks = map
) -> Regions:
    """A region for each local maximum of the heights, and for each connected region without any.

    Without ``scratch`` the map of their numbers is not kept, but only the tables.
    """
    parts = scratch.zeros(shape, np.uint32) if scratch else np.zeros((0, 0, 0), np.uint32)
    boxes = blocks(shape)
    tables, contacts, count = [np.zeros((1, 6), np.int64)], [], 0
    far_faces: dict[tuple[int, ...], _Face] = {}  # by axis and the next block's corner
    for box, block in zip(boxes, run(partial(_label_block, relief, shape), boxes), strict=True):
        numbers = np.append(0, np.arange(len(block.table)) + count + 1).astype(np.uint32)
        if scratch:
            parts[box] = lookup(numbers, block.parts) if count else block.parts
        tables.append(block.table)
        contacts.append(block.contacts + np.array([[count], [count], [0]]))
        count += len(block.table)
        for (axis, side), face in block.faces.items():
            face, place = face._replace(parts=numbers[face.parts]), corner(box)
            if side:
                place[axis] = box[axis].stop
                far_faces[axis, *place] = face
            else:
                contacts.append(_contacts_across(far_faces.pop((axis, *place)), face))
    pairs, roots = np.hstack(contacts), np.arange(count + 1)
    _join(np.ascontiguousarray(pairs[:2, pairs[2] == _JOINED]), roots)
    table = np.concatenate(tables)
    tables.clear()
    return Regions(parts, np.arange(count + 1, dtype=np.uint32), *table.T, pairs).merge(roots)  # type: ignore[call-arg]


def _label_block(relief: ReadRelief, shape: tuple[int, ...], box: Slices) -> _BlockParts:
    outer, inner = with_margin(box, (1, 1, 1), shape)
    kinds, heights = relief(outer)
    kinds, heights = np.array(kinds, np.uint32), np.array(heights, np.uint16)
    sides = tuple(span.stop - span.start for span in box)
    parts, ascents = np.zeros(sides, np.int32), np.zeros(sides, np.int8)
    count = _link_pixels(kinds, heights, corner(inner), parts.reshape(-1), ascents)
    table = np.zeros((count, 6), np.int64)
    kinds, heights = kinds[inner], heights[inner]
    flat = kinds.ravel(), heights.ravel()
    _number_parts(parts.reshape(-1), *flat, table)
    for column in (_FIRST, _LAST):
        places = np.unravel_index(table[:, column], sides) + corner(box)[:, None]
        table[:, column] = np.ravel_multi_index(tuple(places), shape)
    faces, contacts, is_split = {}, [np.zeros((3, 0), np.int64)], heights.any()
    for axis in range(3):
        part, kind, height, ascent = (
            array.swapaxes(0, axis) for array in (parts, kinds, heights, ascents)
        )
        if is_split and sides[axis] > 1:
            contacts.append(_contacts_within(parts, *flat, axis))
        for side, is_cut in (0, box[axis].start > 0), (-1, box[axis].stop < shape[axis]):
            if is_cut:
                leaves = ascent[side] == (axis + 1) * (1 if side else -1)
                copies = (array[side].copy() for array in (part, kind, height))
                faces[axis, side] = _Face(*copies, leaves)  # type: ignore[call-arg]
            elif shape[axis] > 1:
                table[part[side][part[side] > 0] - 1, _FACES] |= 1 << 2 * axis - side
    narrow = parts.astype(np.min_scalar_type(count))  # several blocks wait for their turn
    return _BlockParts(narrow, table, _highest_passes(np.hstack(contacts)), faces)


def _contacts_within(
    parts: NDArray[np.int32], kinds: NDArray[np.uint32], heights: Heights, axis: int
) -> Integers:
    """``kinds`` and ``heights`` are flat, which makes picking a few pixels far quicker."""
    part, step = parts.ravel(), parts.strides[axis] // parts.itemsize
    one = np.flatnonzero((part[step:] != part[:-step]) & (kinds[step:] == kinds[:-step]))
    one = one[one // step % parts.shape[axis] < parts.shape[axis] - 1]
    saddles = np.minimum(heights[one], heights[one + step])
    return np.array([part[one], part[one + step], saddles], np.int64)


def _contacts_across(before: _Face, after: _Face) -> Integers:
    saddles = np.minimum(before.heights, after.heights).astype(np.int64)
    saddles[before.leaves | after.leaves | (saddles == 0)] = _JOINED
    meet = (before.kinds == after.kinds) & (after.kinds > 0)
    return _highest_passes(np.array([before.parts[meet], after.parts[meet], saddles[meet]]))


def _highest_passes(contacts: Integers) -> Integers:
    """One column for each pair of regions, by falling saddle and then by their numbers."""
    low, high = np.sort(contacts[:2], axis=0)
    contacts = np.array([low, high, contacts[2]], np.int64)[:, (low != high) & (low > 0)]
    contacts = contacts[:, np.lexsort([-contacts[2], contacts[1], contacts[0]])]
    contacts = contacts[:, np.diff(contacts[:2], prepend=0).any(axis=0)]
    return np.ascontiguousarray(contacts[:, np.argsort(-contacts[2], kind="stable")])


@subroutine
def find_root(parents: NDArray[Any], member: int) -> int:
    """The member that stands for a set in a union-find forest; the path to it is halved."""
    while parents[member] != member:
        parents[member] = parents[parents[member]]
        member = parents[member]
    return member


@subroutine
def _unite(parents: NDArray[Any], one: int, other: int) -> None:
    one, other = find_root(parents, one), find_root(parents, other)
    parents[one] = parents[other] = one if one < other else other


@kernel
def _join(pairs: Integers, roots: Integers) -> None:
    for pair in range(pairs.shape[1]):
        _unite(roots, pairs[0, pair], pairs[1, pair])
    for member in range(len(roots)):
        roots[member] = roots[roots[member]]


@kernel
def _link_pixels(
    kinds: NDArray[np.uint32],
    heights: Heights,
    start: Integers,
    parents: NDArray[np.int32],
    ascents: NDArray[np.int8],
) -> int:
    """Give each pixel of the block at ``start`` an earlier one of its part; count the parts.

    An ascent is the axis, from 1, along which the highest neighbour lies; negative if before.
    """
    planes, rows, cols = ascents.shape
    for pixel in range(len(parents)):
        parents[pixel] = pixel
    for plane in range(planes):
        for row in range(rows):
            z, y = plane + start[0], row + start[1]
            for col in range(cols):
                x, pixel = col + start[2], (plane * rows + row) * cols + col
                kind = kinds[z, y, x]
                if kind == 0:
                    parents[pixel] = -1
                elif heights[z, y, x] == 0:
                    goes_on = col > 0 and kinds[z, y, x - 1] == kind
                    if goes_on:
                        parents[pixel] = parents[pixel - 1]
                    if row and kinds[z, y - 1, x] == kind:  # noqa: SIM102
                        if not (goes_on and kinds[z, y - 1, x - 1] == kind):
                            _unite(parents, pixel, pixel - cols)
                    if plane and kinds[z - 1, y, x] == kind:  # noqa: SIM102
                        if not (goes_on and kinds[z - 1, y, x - 1] == kind):
                            _unite(parents, pixel, pixel - rows * cols)
                else:
                    ascent = ascents[plane, row, col] = _ascent(kinds, heights, z, y, x)
                    dz, dy, dx = _step(ascent)
                    if 0 <= plane + dz < planes and 0 <= row + dy < rows and 0 <= col + dx < cols:
                        _unite(parents, pixel, pixel + (dz * rows + dy) * cols + dx)
    count = 0
    for pixel in range(len(parents)):
        count += parents[pixel] == pixel
    return count


@subroutine
def _step(ascent: int) -> tuple[int, int, int]:
    return (
        (ascent == 1) - (ascent == -1),
        (ascent == 2) - (ascent == -2),
        (ascent == 3) - (ascent == -3),
    )


@subroutine
def _ascent(kinds: NDArray[np.uint32], heights: Heights, z: int, y: int, x: int) -> int:
    planes, rows, cols = kinds.shape
    best, highest = 0, 0
    for ascent in (-1, -2, -3, 0, 3, 2, 1):  # in the pixels' own order
        dz, dy, dx = _step(ascent)
        if 0 <= z + dz < planes and 0 <= y + dy < rows and 0 <= x + dx < cols:
            height = heights[z + dz, y + dy, x + dx]
            if height > highest and kinds[z + dz, y + dy, x + dx] == kinds[z, y, x]:
                best, highest = ascent, height
    return best


@kernel
def _number_parts(
    parents: NDArray[np.int32], kinds: NDArray[np.uint32], heights: Heights, table: Integers
) -> None:
    """Put each pixel's part, from 1, in place of its parent, and fill a row for each part."""
    count = 0
    for pixel in range(len(parents)):
        if parents[pixel] < 0:
            parents[pixel] = 0
            continue
        if parents[pixel] == pixel:
            table[count, _KIND], table[count, _FIRST] = kinds[pixel], pixel
            count += 1
            parents[pixel] = count
        else:  # its parent comes earlier, and so has its part already
            parents[pixel] = parents[parents[pixel]]
        part = parents[pixel] - 1
        table[part, _SIZE] += 1
        table[part, _LAST] = pixel
        if heights[pixel] > table[part, _PEAK]:
            table[part, _PEAK] = heights[pixel]
