"""Smoothing a volume's class probabilities with those of the planes above and below."""

import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.depth import mirror
from imgfeat.filters.simd.buffers import PlaneStack
from imgfeat.images.raster import Raster
from imgfeat.images.readers.block_cache import cache_for
from imgfeat.images.resampling import resize
from imgfeat.images.slabs import VolumePlane
from imgfeat.windows import Window

# Beside a plane's own 1. Two neighbours cannot outvote a sure plane, so thin sheets survive.
NEIGHBOUR_WEIGHT = 0.45
_NEAR_PX = 2.5  # beyond this step, the weight falls with its square
_PLANES_KEPT, _DECODED_PLANES_KEPT = 6, 40
_MOST_CACHED_BYTES = 3 * 2**28


class PlaneScores(NamedTuple):
    """Of a window. Where there is no data, the maps are 0."""

    maps: NDArray[np.float32]  # (map, row, col): each class's probability, and perhaps the interior
    novelty: float


class SmoothedScores(NamedTuple):
    probabilities: PlaneStack  # in this thread's buffers
    interior: NDArray[np.float32] | None
    valid: NDArray[np.bool_] | None
    novelty: float


def smooth_along_z(
    score: Callable[[Raster], PlaneScores],
    key: Hashable,
    raster: Raster,
    window: Window,
    classes: int,
    weight: float,
    plane_step: float,
) -> SmoothedScores:
    """The weighted mean of what ``score`` gives for a plane and its two neighbours.

    Each plane's scores are kept for the next plane, under ``key``, if they fit.
    """
    plane, area = VolumePlane.require(raster), math.prod(raster.shape)
    stored = plane.raster
    decoded = math.prod(stored.shape) * stored.channel_count * stored.dtype.itemsize
    room = _PLANES_KEPT * 4 * (classes + 1) * area + _DECODED_PLANES_KEPT * decoded

    def flat_scores(offset: int) -> NDArray[np.float32]:
        index = mirror(plane.index + offset, len(plane.planes))
        maps, novelty = score(resize(plane.at(index), raster.shape) if offset else raster)
        return np.append(maps, np.float32(novelty))

    def fetch(offset: int) -> NDArray[np.float32]:
        if room > _MOST_CACHED_BYTES:
            return flat_scores(offset)
        entry = key, raster.shape, window, mirror(plane.index + offset, len(plane.planes))
        return cache_for(plane.volume, room).fetch(entry, partial(flat_scores, offset))

    # Planes are done in order, so the deepest is the one that no other thread is working on.
    below, own, above = fetch(1), fetch(0), fetch(-1)
    total = above[:-1] + below[:-1]
    total *= np.float32(weight * min(_NEAR_PX / plane_step, 1) ** 2)
    total += own[:-1]
    total = total.reshape(-1, *window.shape)
    sums = np.maximum(total[:classes].sum(axis=0), np.float32(0.5))
    stack = PlaneStack.in_buffer("along_z", classes, *window.shape)
    np.divide(total[:classes], sums, out=stack.planes)
    valid = np.asarray(own[:-1].reshape(total.shape)[:classes].any(axis=0))
    interior = total[classes] / sums if len(total) > classes else None
    return SmoothedScores(stack, interior, None if valid.all() else valid, float(own[-1]))
