"""What training does differently when its images are planes of volumes."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from imgfeat.annotations import Example
from imgfeat.describing import TILE_SIDE
from imgfeat.filters.bank import Bank
from imgfeat.filters.depth import Slabs
from imgfeat.images import resampled
from imgfeat.images.augmentation import BrightnessVariation
from imgfeat.images.raster import Raster
from imgfeat.images.slabs import VolumePlane
from imgfeat.model.prepared import working_scale
from imgfeat.windows import tiles

_OTHER_PLANES = 12, 120  # the fewest and the most
_OTHER_PIXELS = 2**23


def slabs_for(rasters: Sequence[Raster], pixel_size_um: float | None) -> Slabs | None:
    """Those that suit the middle of the volumes' steps; None unless all are planes of volumes."""
    steps = []
    for raster in rasters:
        if (plane := VolumePlane.of(raster)) is None:
            return None
        steps.append(plane.step_in(resampled(raster, working_scale(raster, pixel_size_um)).shape))
    known = sorted(filter(None, steps))
    return Slabs.for_step(known[len(known) // 2] if known else None)


def with_slabs(bank: Bank, slabs: Slabs | None) -> Bank:
    """The slabs get the filter that colour planes get, at the same levels."""
    if slabs is None:
        return bank
    like = [entry for entry in bank.entries if entry[:2] == ("statistics", 0)]
    planes = range(len(bank.planes), len(bank.planes) + len(slabs.names))
    entries = [*bank.entries, *(entry._replace(plane=n) for entry in like for n in planes)]
    # Features of the whole image close a bank's list.
    return replace(bank, slabs=slabs, entries=tuple(sorted(entries, key=lambda e: e.halo is None)))


def with_slab_shifts(variation: BrightnessVariation, slabs: Slabs | None) -> BrightnessVariation:
    """Slabs get brighter as the intensity does, which is the mean of the channels."""
    count = len(slabs.names) if slabs else 0
    shifts = variation.shifts.mean(axis=1, keepdims=True).repeat(count, axis=1)
    brighter = np.r_[variation.brighter, np.ones(count)]
    return variation._replace(shifts=np.hstack([variation.shifts, shifts]), brighter=brighter)


def other_planes(examples: Sequence[Example]) -> list[Raster]:
    """An even sample of the planes of labelled volumes that have no labels themselves."""
    found: list[tuple[VolumePlane, int]] = []
    for members in _by_volume(examples):
        plane, labelled = members[0][1], {plane.index for _, plane in members}
        found += [(plane, index) for index in range(len(plane.planes)) if index not in labelled]
    if not found:
        return []
    fewest, most = _OTHER_PLANES
    count = min(max(_OTHER_PIXELS // math.prod(found[0][0].raster.shape), fewest), most, len(found))
    chosen = (found[(2 * number + 1) * len(found) // (2 * count)] for number in range(count))
    return [plane.at(index) for plane, index in chosen]


def section_shares(examples: Sequence[Example]) -> dict[str, dict[int, float]]:
    """By example and object: its area in that plane, over its largest area in any plane."""
    shares = {}
    for members in _by_volume(each for each in examples if each.objects):
        areas = {example.name: _areas(example) for example, _ in members}
        largest = Counter[int]()
        for own in areas.values():
            largest |= own
        for name, own in areas.items():
            shares[name] = {number: area / largest[number] for number, area in own.items()}
    return shares


def _areas(example: Example) -> Counter[int]:
    assert example.objects is not None
    areas = Counter[int]()
    for window in tiles(example.objects.shape, TILE_SIDE):
        objects = example.objects.read(window)
        numbers, counts = np.unique(objects[objects > 0], return_counts=True)
        areas.update(dict(zip(numbers.tolist(), counts.tolist(), strict=True)))
    return areas


def _by_volume(examples: Iterable[Example]) -> list[list[tuple[Example, VolumePlane]]]:
    volumes: dict[Any, list[tuple[Example, VolumePlane]]] = {}
    for example in examples:
        if plane := VolumePlane.of(example.raster):
            volumes.setdefault(plane.volume, []).append((example, plane))
    return list(volumes.values())
