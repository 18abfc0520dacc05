"""Small regions take the class of their surroundings."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.legend import Labels
from imgfeat.objects.blocks import Integers, Scratch, bands, bands_with_row_above, lookup
from imgfeat.objects.components import Regions, connected_regions


def drop_specks(labels: Any, *, min_area_px: int, folder: Path | None = None) -> None:
    """Relabel, in place, every region of fewer than ``min_area_px`` pixels.

    A speck takes the class with which it shares most border, counting only regions that are
    large enough; the lower number wins a tie. Specks amid specks follow, from the outside in.
    Label 0 neither changes nor spreads, so a speck that it cuts off stays as it is.
    ``labels`` has the shape (1, row, col); a large map needs working space in ``folder``.
    """
    with Scratch(folder) as scratch:
        regions = connected_regions(labels, scratch)
        classes = _final_classes(regions, min_area_px)
        for box in bands(labels.shape):
            labels[box] = lookup(classes, regions[box])


def _final_classes(regions: Regions, min_area_px: int) -> Labels:
    classes = regions.kinds.astype(np.uint8)
    is_speck = (regions.sizes < min_area_px) & (classes > 0)
    settled = classes * ~is_speck  # by region; 0 until its class is known
    postponed = []
    for band in bands_with_row_above(regions):
        contacts = _contacts(band, is_speck)
        # Nearly all specks lie within one band and touch a large region: those need not be kept.
        at_edge = np.isin(contacts[0], band[[0, -1]])
        _settle(contacts[:, ~at_edge & ~is_speck[contacts[1]]], settled)
        postponed.append(contacts[:, settled[contacts[0]] == 0])
    contacts = np.hstack(postponed)
    _settle(contacts[:, ~is_speck[contacts[1]]], settled)
    while _settle(contacts := contacts[:, settled[contacts[0]] == 0], settled):
        pass
    return np.where(settled > 0, settled, classes)


def _contacts(band: Integers, is_speck: NDArray[np.bool_]) -> Integers:
    """Rows: a speck, a region beside it, and a length of border between them."""
    sides = (band[1:, :-1], band[1:, 1:]), (band[:-1], band[1:])
    pairs = np.hstack([[one[one != other], other[one != other]] for one, other in sides])
    pairs = pairs.astype(np.int64)
    pairs = np.hstack([pairs[:, is_speck[pairs[0]]], pairs[::-1, is_speck[pairs[1]]]])
    pairs = pairs[:, np.lexsort(pairs)]
    starts = np.flatnonzero(np.diff(pairs, prepend=-1).any(axis=0))
    return np.vstack([pairs[:, starts], np.diff(starts, append=pairs.shape[1])])


def _settle(contacts: Integers, settled: Labels) -> bool:
    """Give each speck the settled class that it touches most; False if there was none."""
    specks, neighbours, lengths = contacts[:, settled[contacts[1]] > 0]
    choices, choice_of_contact = np.unique(specks * 256 + settled[neighbours], return_inverse=True)
    choices = choices[np.lexsort([-np.bincount(choice_of_contact, lengths), choices // 256])]
    specks, best = np.unique(choices // 256, return_index=True)
    settled[specks] = choices[best] % 256
    return len(specks) > 0
