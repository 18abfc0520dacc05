"""Connected regions of a label map of any size, found a band of rows at a time.

Pixels of one label are connected through their sides, not their corners.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.simd.compiling import kernel
from imgfeat.legend import Labels

BAND_ROWS_STEP = 128
_BAND_PIXELS = 2**22
Integers = NDArray[np.int64]


class LabelMap(Protocol):
    """A NumPy or Zarr array of labels, (row, col)."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, key: Any, /) -> Any: ...

    def __setitem__(self, key: Any, value: Any, /) -> None: ...


class Band(NamedTuple):
    """Whole rows of a label map, cut into parts; a region has one part or more."""

    top: int
    labels: Labels
    parts: NDArray[np.int32]  # (row, col): the part that each pixel is in
    regions: Integers  # by part: the number of its region, which is that of its first part
    areas: Integers  # by part: the pixels of its whole region
    classes: Labels  # by part


class ConnectedComponents:
    """Gives the bands of a label map from top to bottom, as often as asked.

    Only parts that meet across bands are remembered; the rest are found again on each pass.
    """

    def __init__(self, labels: LabelMap, *, band_rows: int | None = None) -> None:
        self._labels = labels
        steps = max(1, _BAND_PIXELS // (labels.shape[1] * BAND_ROWS_STEP))
        self._band_rows = band_rows or steps * BAND_ROWS_STEP
        self._only_band: Band | None = None
        if self._band_rows >= labels.shape[0]:
            self._only_band = next(self._separate_bands())
            self.part_count = len(self._only_band.regions)
        else:
            self._join_bands()

    def __iter__(self) -> Iterator[Band]:
        if self._only_band is not None:
            yield self._only_band
            return
        for band in self._separate_bands():
            first = band.regions[0]
            here = slice(*np.searchsorted(self._joined, [first, first + len(band.regions)]))
            band.regions[self._joined[here] - first] = self._joined_regions[here]
            band.areas[self._joined[here] - first] = self._joined_areas[here]
            yield band

    def _separate_bands(self) -> Iterator[Band]:
        first = 0
        for top in range(0, self._labels.shape[0], self._band_rows):
            labels = np.array(self._labels[top : top + self._band_rows], np.uint8, order="C")
            parts = np.empty(labels.shape, np.int32)
            parents = np.empty(labels.size, np.int32)
            count = _link_runs(labels, parts, parents)
            areas, classes = np.zeros(count, np.int64), np.empty(count, np.uint8)
            _number_parts(labels, parts, parents, areas, classes)
            yield Band(top, labels, parts, np.arange(first, first + count), areas, classes)
            first += count

    def _join_bands(self) -> None:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        meetings, areas = [], []
        above = None
        for band in self._separate_bands():
            if above is not None:
                same = above.labels[-1] == band.labels[0]
                upper, lower = np.unique([above.parts[-1][same], band.parts[0][same]], axis=1)
                meetings.append([above.regions[upper], band.regions[lower]])
                areas.append([above.areas[upper], band.areas[lower]])
            above = band
            self.part_count = int(band.regions[-1]) + 1
        self._joined, seen, ends = np.unique(
            np.hstack(meetings).ravel(), return_index=True, return_inverse=True
        )
        graph = coo_array(
            (np.ones(len(ends) // 2), tuple(ends.reshape(2, -1))), shape=(len(self._joined),) * 2
        )
        _, groups = connected_components(graph, directed=False)
        self._joined_regions = self._joined[np.unique(groups, return_index=True)[1]][groups]
        self._joined_areas = np.bincount(groups, np.hstack(areas).ravel()[seen])[groups]


@kernel
def _link_runs(labels: Labels, runs: NDArray[np.int32], parents: NDArray[np.int32]) -> int:
    """Number the runs along rows, leave each run's part in ``parents``, and count the parts."""
    run = -1
    for row in range(labels.shape[0]):
        for col in range(labels.shape[1]):
            label = labels[row, col]
            starts = col == 0 or labels[row, col - 1] != label
            if starts:
                run += 1
                parents[run] = run
            runs[row, col] = run
            if (
                row
                and labels[row - 1, col] == label
                and (starts or labels[row - 1, col - 1] != label)
            ):
                ours, theirs = parents[run], runs[row - 1, col]
                while parents[ours] != ours:
                    ours = parents[ours]
                while parents[theirs] != theirs:
                    parents[theirs] = parents[parents[theirs]]
                    theirs = parents[theirs]
                if theirs < ours:
                    ours, theirs = theirs, ours
                parents[theirs] = parents[run] = ours
    count = 0
    for each in range(run + 1):  # a parent comes before its children, so it has its part already
        if parents[each] == each:
            parents[each] = count
            count += 1
        else:
            parents[each] = parents[parents[each]]
    return count


@kernel
def _number_parts(
    labels: Labels,
    runs: NDArray[np.int32],
    part_of_run: NDArray[np.int32],
    areas: Integers,
    classes: Labels,
) -> None:
    for row in range(labels.shape[0]):
        start = 0
        for col in range(1, labels.shape[1] + 1):
            if col == labels.shape[1] or labels[row, col] != labels[row, start]:
                part = part_of_run[runs[row, start]]
                areas[part] += col - start
                classes[part] = labels[row, start]
                for inside in range(start, col):
                    runs[row, inside] = part
                start = col
