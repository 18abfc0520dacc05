"""From a label map to its objects, with those that touch told apart.

Each countable pixel gets a height: its distance from the class's edge, plus its learned interior
or else the class's log-odds. Basins of that relief are then merged, from the highest pass down,
unless the pass is deep enough to be the neck between two objects.
"""

import math
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.simd.compiling import kernel
from imgfeat.objects.blocks import (
    Integers,
    MapBlocks,
    Scratch,
    Slices,
    Volume,
    bands,
    lookup,
    with_margin,
)
from imgfeat.objects.components import Heights, Regions, find_basins, find_root
from imgfeat.objects.separation import CUE_PER_LOGIT, Countable, Separation, is_among

_TOP = 2**16 - 1
# How far below the lower peak a pass must lie, as a share of that peak.
_NECK_DEPTH, _OUTLINED_NECK_DEPTH = 0.03, 0.12
_CORE = 0.55  # the interior that an outlined object has to reach somewhere
_INTERIOR_RADII = 0.5  # the height of an interior of 1; alone it is unsteady in large objects
_USUAL_PAIR = 1.3  # in typical objects; larger pairs are parted more readily, smaller ones less
_MOST_SIZE_EFFECT = 3.0
_TRAINING_VOTES = 3  # the learned size counts as so many of an image's own objects
_GAUSSIAN_REACH = 3
_HOLE_RIM = 3
_OUTLINE_SIGMA = 0.8  # as a share of the heights' own


@dataclass(frozen=True)
class ObjectMaps:
    """What a model made of one image or volume.

    Attributes
    ----------
    labels, cues
        Uint8 of shape (plane, row, col); ``cues`` is from `Separation.cues`, if there is one.
    plane_step
        From one plane to the next, in pixels.
    scale
        The model's pixels to one of the map's, along a row.
    """

    labels: Volume
    cues: Volume | None = None
    plane_step: float = 1.0
    scale: float = 1.0

    @property
    def shape(self) -> tuple[int, ...]:
        return self.labels.shape

    def size_of(self, radius: float) -> float:
        """The pixels of a ball of a radius in the model's pixels, or of as much as fits."""
        radius /= self.scale
        depth = min(4 / 3 * radius / self.plane_step, self.shape[0])
        return math.pi * radius**2 * max(depth, 1)

    def radius_of(self, size: float) -> float:
        disc, ball = math.sqrt(size / math.pi), (size * self.plane_step * 0.75 / math.pi) ** (1 / 3)
        return self.scale * min(max(ball, disc / math.sqrt(self.shape[0])), disc)


def find_objects(
    maps: ObjectMaps,
    classes: tuple[int, ...],
    separation: Separation | None,
    scratch: Scratch,
    run: MapBlocks = map,
) -> Regions:
    """Number the objects of a map; the result does not depend on its blocks.

    Parameters
    ----------
    classes
        The labels whose pixels can be in objects. Those that ``separation`` does not name give
        their connected regions.
    scratch
        Holds the result's map, which can be read for as long as this is open.

    Returns
    -------
    Regions
        Their ``kinds`` are their classes; one that spans several has the commonest.
    """
    countables = separation.countables if separation else ()
    regions = find_basins(_Relief(maps, classes, countables), maps.shape, scratch, run)
    for countable in countables:
        regions = regions.merge(_object_roots(regions, maps, countable))
        if countable.is_outlined:
            regions = _with_cores(regions, maps, countable.classes[0])
    for countable in countables:
        if len(countable.classes) > 1:
            regions = _with_commonest_class(regions, maps, countable.classes)
    return regions


@dataclass(frozen=True)
class _Relief:
    maps: ObjectMaps
    classes: tuple[int, ...]
    countables: tuple[Countable, ...]

    def __call__(self, box: Slices) -> tuple[NDArray[Any], Heights]:
        margins = [self._margins(each) for each in self.countables]
        outer, inner = with_margin(box, np.max([(0, 0, 0), *margins], axis=0), self.maps.shape)
        labels = self.maps.labels[outer]
        plain = np.zeros(256, np.uint8)
        plain[list(self.classes)] = self.classes
        is_free = lookup(plain, labels[inner]) == 0
        plain[[number for each in self.countables for number in each.classes]] = 0
        kinds = lookup(plain, labels[inner])
        heights = np.zeros(kinds.shape, np.uint16)
        for countable in self.countables:
            assert self.maps.cues is not None
            own = is_among(labels, countable.classes)
            if not own.any():
                continue
            inside, cues = own.copy(), np.array(self.maps.cues[outer])
            for plane in np.flatnonzero(own.any(axis=(1, 2))):
                self._tidy(inside[plane], cues[plane], countable)
            height = self._heights(inside, cues, countable)[inner]
            kept = inside[inner] & (own[inner] | (is_free & (labels[inner] > 0) & (kinds == 0)))
            np.copyto(kinds, countable.classes[0], casting="unsafe", where=kept)
            np.copyto(heights, np.maximum(height, 1), where=kept)
        return kinds, heights

    def _sigma(self, countable: Countable) -> float:
        return min(max(1, countable.radius / 12) / self.maps.scale, 8)

    def _farthest(self, countable: Countable) -> int:
        """Distances stop at this, which bounds a block's margin."""
        radius = countable.radius / self.maps.scale
        is_volume = self.maps.shape[0] > 1
        return int(np.clip(2.5 * radius, 16, 48) if is_volume else np.clip(8 * radius, 64, 250))

    def _widest_hole(self, countable: Countable) -> int:
        return min(int(3 * countable.hole_radius / self.maps.scale), self._farthest(countable))

    def _margins(self, countable: Countable) -> tuple[int, ...]:
        blur = _GAUSSIAN_REACH * self._sigma(countable)
        reach = blur + self._farthest(countable)
        across = math.ceil(reach + blur) + self._widest_hole(countable) + 2 * _HOLE_RIM + 1
        return math.ceil(reach / self.maps.plane_step) + 1, across, across

    def _tidy(
        self, inside: NDArray[np.bool_], cues: NDArray[np.uint8], countable: Countable
    ) -> None:
        """Smooth one plane's ragged edges and fill its holes, in place."""
        sigma, widest = _OUTLINE_SIGMA * self._sigma(countable), self._widest_hole(countable)
        inside[:] = _blur(inside * np.uint8(255), sigma, sigma) > 127
        largest = math.pi * (countable.hole_radius / self.maps.scale) ** 2
        lines, nesting = cv2.findContours(inside.view("u1"), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
        rims = list(compress(lines, nesting[0, :, 3] >= 0)) if lines else []
        # A rim runs through the pixels around its hole, and Pick's theorem counts those within.
        rims = [rim for rim in rims if cv2.contourArea(rim) - len(rim) / 2 + 1 <= largest]
        if rims := [rim for rim in rims if max(cv2.boundingRect(rim)[2:]) <= widest + 2]:
            holes = np.zeros(inside.shape, np.uint8)
            for rim in rims:  # together, one that lies within another would be left out
                cv2.fillPoly(holes, [rim], (1,))
            holes &= ~inside
            inside |= holes > 0
            # The dip in probability goes too, or the rim around it would fall into arcs.
            near = cv2.dilate(holes, np.ones((2 * _HOLE_RIM + 1,) * 2, "u1")) > 0
            across = np.ones((widest + 2 * _HOLE_RIM | 1,) * 2, "u1")
            cues[near] = cv2.morphologyEx(cues, cv2.MORPH_CLOSE, across)[near]

    def _heights(
        self, inside: NDArray[np.bool_], cues: NDArray[np.uint8], countable: Countable
    ) -> Heights:
        farthest = self._farthest(countable)
        step = (
            countable.radius * _INTERIOR_RADII / 255 if countable.is_outlined else 1 / CUE_PER_LOGIT
        )
        by_cue = np.arange(256) * step / self.maps.scale
        unit = _TOP / (farthest + by_cue[-1])
        roots = (np.sqrt(np.arange(farthest**2 + 1)) * unit).astype(np.uint16)
        heights = lookup(roots, _squared_distances(inside, farthest, self.maps.plane_step))
        heights += lookup((by_cue * unit).astype(np.uint16), cues)
        heights *= inside
        sigma = self._sigma(countable)
        for plane in heights:
            plane[:] = _blur(plane, sigma, sigma)
        if len(heights) > 1:
            for row in heights.swapaxes(0, 1):
                row[:] = _blur(row, sigma / self.maps.plane_step, 0)
        return heights


def _blur(plane: NDArray[Any], down: float, across: float) -> NDArray[Any]:
    """OpenCV blurs whole numbers in fixed point, so a pixel's place cannot change its rounding."""
    size = [2 * round(_GAUSSIAN_REACH * sigma) + 1 for sigma in (across, down)]
    return cv2.GaussianBlur(plane, size, sigmaX=across, sigmaY=down)


def _squared_distances(inside: NDArray[np.bool_], farthest: int, plane_step: float) -> Heights:
    """To the nearest pixel that is not inside, up to ``farthest``; the edge is not outside."""
    squares = np.zeros(inside.shape, np.uint16)
    cols = inside.shape[2]
    _distances_along_rows(inside.reshape(-1, cols), farthest, squares.reshape(-1, cols))
    for axis, step in (1, 1), (0, plane_step):
        if (length := inside.shape[axis]) > 1:
            costs = np.rint((np.arange(min(farthest / step + 1, length)) * step) ** 2)
            lines = squares.reshape(math.prod(inside.shape[:axis]), length, -1)
            _spread_distances(lines.copy(), costs.astype(np.int64), lines)
    return squares


@kernel
def _distances_along_rows(inside: NDArray[np.bool_], farthest: int, squares: Heights) -> None:
    rows, cols = inside.shape
    for row in range(rows):
        start = 0
        for stop in range(cols + 1):
            if stop == cols or not inside[row, stop]:
                for col in range(start, stop):
                    before = col - start + 1 if start else farthest
                    after = stop - col if stop < cols else farthest
                    squares[row, col] = min(before, after, farthest) ** 2
                start = stop + 1


@kernel
def _spread_distances(before: Heights, costs: Integers, after: Heights) -> None:
    """Along the middle axis; ``costs`` are the squared lengths of 0, 1, 2... steps."""
    count, length, width = before.shape
    for line in range(count):
        for at in range(length):
            for col in range(width):
                best, step = int(before[line, at, col]), 1
                if best == 0:
                    continue
                while step < len(costs) and costs[step] < best:
                    if at >= step:
                        best = min(best, before[line, at - step, col] + costs[step])
                    if at + step < length:
                        best = min(best, before[line, at + step, col] + costs[step])
                    step += 1
                after[line, at, col] = best


def _object_roots(basins: Regions, maps: ObjectMaps, countable: Countable) -> Integers:
    is_own = basins.kinds == countable.classes[0]
    contacts = np.ascontiguousarray(basins.contacts[:, is_own[basins.contacts[0]]])
    least = maps.size_of(countable.least_radius)
    depth = _OUTLINED_NECK_DEPTH if countable.is_outlined else _NECK_DEPTH

    def merge(usual_pair: float) -> tuple[Integers, Integers]:
        roots, sizes = np.arange(basins.count + 1), basins.sizes.copy()
        _merge_basins(contacts, basins.peaks, depth, usual_pair, least, roots, sizes)
        return np.where(is_own & (sizes[roots] < least), 0, roots), sizes

    # Magnification and cell types vary, so an image's own objects say most about its sizes.
    roots, sizes = merge(0.0)
    found = sizes[is_own & (roots == np.arange(len(roots)))]
    typical = np.median(np.append(found, [maps.size_of(countable.radius)] * _TRAINING_VOTES))
    return merge(_USUAL_PAIR * float(typical))[0]


@kernel
def _merge_basins(
    contacts: Integers,
    peaks: Integers,
    neck_depth: float,
    usual_pair: float,
    least_size: float,
    roots: Integers,
    sizes: Integers,
) -> None:
    """Each basin's root is the highest of its object: first by necks, and then by size."""
    for by_size in (False, True):
        for pair in range(contacts.shape[1]):
            high, low = find_root(roots, contacts[0, pair]), find_root(roots, contacts[1, pair])
            if peaks[high] < peaks[low]:
                high, low = low, high
            effect = usual_pair / (sizes[high] + sizes[low]) if usual_pair else 1.0
            needed = neck_depth * min(max(effect, 1 / _MOST_SIZE_EFFECT), _MOST_SIZE_EFFECT)
            is_one = contacts[2, pair] > peaks[low] * (1 - needed)
            if high != low and (min(sizes[high], sizes[low]) < least_size if by_size else is_one):
                roots[low] = high
                sizes[high] += sizes[low]
    for basin in range(len(roots)):
        roots[basin] = find_root(roots, basin)


def _with_cores(objects: Regions, maps: ObjectMaps, kind: int) -> Regions:
    """Without a core, the model saw the class there, but nothing like a whole object."""
    assert maps.cues is not None
    is_kept = objects.kinds != kind
    for box in bands(maps.shape):
        is_kept[objects[box][maps.cues[box] >= _CORE * 255]] = True
    return objects.merge(np.arange(objects.count + 1) * is_kept)


def _with_commonest_class(objects: Regions, maps: ObjectMaps, classes: tuple[int, ...]) -> Regions:
    votes = np.zeros((len(classes), objects.count + 1), np.int64)
    for box in bands(maps.shape):
        numbers, labels = objects[box], maps.labels[box]
        for own_votes, number in zip(votes, classes, strict=True):
            np.add.at(own_votes, numbers[labels == number], 1)
    commonest = np.array(classes)[votes.argmax(axis=0)]
    return replace(objects, kinds=np.where(objects.kinds == classes[0], commonest, objects.kinds))
