"""Connected regions of a label map of any size, found a band of rows at a time.

Pixels of one label are connected through their sides, not their corners.
"""

from collections.abc import Iterator
from typing import Any, Protocol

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


class ConnectedComponents:
    """Gives a label map's region numbers in bands from top to bottom, as often as asked.

    A region has a part in each band that it reaches, or several. Each band comes with the last
    row of the band before it, or a row of zeros. Pixels of label 0 have the number 0.

    Attributes
    ----------
    classes, areas
        Each region's label and pixels, by its number. Not every number has a region.
    """

    def __init__(self, labels: LabelMap, *, band_rows: int | None = None) -> None:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        self._labels = labels
        steps = max(1, _BAND_PIXELS // (labels.shape[1] * BAND_ROWS_STEP))
        self._band_rows = band_rows or steps * BAND_ROWS_STEP
        areas, classes, seams = [np.zeros(1)], [np.zeros(1, np.uint8)], []
        for parts, band_areas, band_classes in self._parts():
            areas.append(band_areas)
            classes.append(band_classes)
            seams.append(np.unique(parts[:2], axis=1))
        self.classes, pairs = np.concatenate(classes), np.hstack(seams)
        pairs = pairs[:, self.classes[pairs[0]] == self.classes[pairs[1]]]
        graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(len(self.classes),) * 2)
        _, groups = connected_components(graph, directed=False)
        self._regions = np.unique(groups, return_index=True)[1][groups] * (self.classes > 0)
        self.areas = np.bincount(self._regions, np.concatenate(areas), len(self.classes))

    def __iter__(self) -> Iterator[Integers]:
        return (self._regions[parts] for parts, _, _ in self._parts())

    def _parts(self) -> Iterator[tuple[Integers, Integers, Labels]]:
        first, above = 1, np.zeros((1, self._labels.shape[1]), np.int64)
        for top in range(0, self._labels.shape[0], self._band_rows):
            labels = np.array(self._labels[top : top + self._band_rows], np.uint8, order="C")
            runs, parents = np.empty(labels.shape, np.int32), np.empty(labels.size, np.int32)
            count = _link_runs(labels, runs, parents)
            parts, classes = parents[runs].astype(np.int64), np.empty(count, np.uint8)
            classes[parts] = labels
            yield np.vstack([above, parts + first]), np.bincount(parts.ravel()), classes
            first, above = first + count, parts[-1:] + first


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
