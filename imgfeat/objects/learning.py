"""Learning the size of countable things from a model's own maps of its training images."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.legend import Labels
from imgfeat.objects.blocks import Scratch
from imgfeat.objects.components import Regions
from imgfeat.objects.measurements import sum_ellipticity
from imgfeat.objects.separation import Countable, Separation
from imgfeat.objects.watershed import ObjectMaps, find_objects

# As shares of a typical radius; the least is taken from the image with the smallest objects.
_LEAST_RADIUS = 0.35
_PINHOLE_RADIUS = 0.15
_CLEAR_LOSS = 0.002


class TrainingMap(NamedTuple):
    """A model's prediction for a training image or volume, or for a large part of one.

    The arrays are (row, col) or (plane, row, col), at the model's own pixel size.
    ``plane_step`` is the distance between planes in those pixels.
    """

    labels: Labels
    uncertainty: NDArray[np.float32]
    interior: NDArray[np.float32] | None = None
    plane_step: float = 1.0


def learn_separation(
    predictions: Iterable[TrainingMap],
    *,
    separate: Sequence[int] = (),
    outlined: Sequence[int] = (),
) -> Separation:
    """Find how large each countable thing is, and whether its holes belong to it.

    Parameters
    ----------
    predictions
        Only two bytes for each of their pixels are kept.
    separate
        The numbers of the classes that are split by shape and probability, each by itself.
    outlined
        Those that the predictions' ``interior`` covers. One object may span several of them.

    Returns
    -------
    Separation
    """
    countables = [Countable((int(number),)) for number in separate if number not in outlined]
    if outlined:
        countables.append(Countable(tuple(map(int, outlined)), is_outlined=True))
    start, maps = Separation(tuple(countables)), []
    for labels, uncertainty, interior, plane_step in predictions:
        arrays = labels, start.cues(labels, uncertainty, interior)
        volumes = (array.reshape(-1, *labels.shape[-2:]) for array in arrays)
        maps.append(ObjectMaps(next(volumes), next(volumes), plane_step))
    return Separation(tuple(_learn(maps, countable) for countable in countables))


def _learn(maps: list[ObjectMaps], countable: Countable) -> Countable:
    """A hole may be the pale middle of one cell, or the gap between three.

    Holes are filled unless that gives objects that are less like ellipses. A model that was
    taught outlines leaves holes in its training images only where they are real.
    """
    sized = _with_sizes(maps, countable)[0]
    best = _with_sizes(maps, replace(sized, hole_radius=_PINHOLE_RADIUS * sized.radius))
    # A ring falls into arcs until its hole is filled, so its size only shows with wide filling.
    whole = _with_sizes(maps, replace(sized, hole_radius=3 * sized.radius))[0]
    filled = _with_sizes(maps, replace(whole, hole_radius=whole.radius))
    if countable.is_outlined:
        is_harmless = _pixels(filled[1]) <= _pixels(best[1]) * (1 + _CLEAR_LOSS)
    else:
        is_harmless = _mean_ellipticity(filled[1]) > _mean_ellipticity(best[1]) - _CLEAR_LOSS
    if is_harmless:
        best = filled
    radii = ("radius", "least_radius", "hole_radius")
    rounded: dict[str, Any] = {name: round(getattr(best[0], name), 3) for name in radii}
    return replace(best[0], **rounded)


def _mean_ellipticity(found: list[Regions]) -> float:
    """Over all the objects' pixels."""
    return sum(map(sum_ellipticity, found)) / max(_pixels(found), 1)


def _pixels(found: list[Regions]) -> int:
    return sum(int(objects.sizes[1:].sum()) for objects in found)


def _with_sizes(maps: list[ObjectMaps], countable: Countable) -> tuple[Countable, list[Regions]]:
    separation = Separation((countable,))
    found = [find_objects(each, countable.classes, separation, Scratch()) for each in maps]
    pairs = [(each, objects) for each, objects in zip(maps, found, strict=True) if objects.count]
    if not pairs:
        return countable, found
    radii = np.array([each.radius_of(_typical(objects.sizes[1:])) for each, objects in pairs])
    counts = np.array([objects.count for _, objects in pairs])
    small, typical = np.quantile(radii, [0.1, 0.5], weights=counts, method="inverted_cdf").tolist()
    return replace(countable, radius=typical, least_radius=_LEAST_RADIUS * small), found


def _typical(sizes: NDArray[np.int64]) -> float:
    """A median that neither many specks nor one large clump can move far."""
    return float(np.quantile(sizes, 0.5, weights=np.sqrt(sizes), method="inverted_cdf"))
