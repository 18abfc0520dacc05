"""One extractor on one split of a table: what ``compare`` and the experiments repeat."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeVar

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from imgfeat.classifiers import Classifier, classifier_named
from imgfeat.errors import ImgfeatError
from imgfeat.extractors.base import Classes, centre_and_scale, map_rows, subsample
from imgfeat.extractors.estimator import Extractor
from imgfeat.layers import Layers, Table
from imgfeat.pipelines.scheduling import Execution, Progress
from imgfeat.regions.buffer_zones import group_positions
from imgfeat.reports.comparison import Measurement

Key = TypeVar("Key", bound=Hashable)
RowMask = NDArray[np.bool_]

_MOST_DRAWS = 200


@dataclass(frozen=True, eq=False)
class TableSplit:
    """Classes are numbered from 0, and each occurs among the learn rows."""

    learn: Table
    learn_labels: Classes
    test: Table
    test_labels: Classes
    extra: tuple[Table, Classes] | None = None  # rows that only the extractor learns from

    @classmethod
    def of(
        cls, rows: Table, labels: Classes, learn: Classes | RowMask, test: Classes | RowMask
    ) -> Self:
        return cls(rows[learn], labels[learn], rows[test], labels[test])

    def with_unlabelled(self, rows: Table) -> Self:
        return replace(self, extra=(rows, np.full(len(rows), -1)))

    def standardise(self, reference: Table | None = None) -> Self:
        """Each column scaled to unit variance on ``reference``, by default the learn rows."""
        centre, scale = centre_and_scale(self.learn if reference is None else reference)
        extra = self.extra and ((self.extra[0] - centre) / scale, self.extra[1])
        learn, test = (self.learn - centre) / scale, (self.test - centre) / scale
        return replace(self, learn=learn, test=test, extra=extra)


class TrialResult(NamedTuple):
    layers: Layers
    by_class: dict[str, Table]  # by classifier, each class's test error in %; NaN if it has no rows

    def error(self, classifier: str = "1-nn") -> float:
        """In %, with classes weighted equally."""
        return float(np.nanmean(self.by_class[classifier]))


def errors(repeats: Sequence[TrialResult], published: object = "", by: str = "1-nn") -> Measurement:
    """The error of one classifier in each repeat, in %."""
    return Measurement.of((result.error(by) for result in repeats), published)


def trial(
    extractor: Extractor | None,
    split: TableSplit,
    classifiers: Sequence[str] = ("1-nn",),
    seed: int = 0,
) -> TrialResult:
    """Fit the extractor, then score classifiers on its features; ``None`` keeps the columns."""
    layers = () if extractor is None else fit_layers(extractor, split)
    return score_split(layers, split, {name: classifier_named(name, seed) for name in classifiers})


def fit_layers(extractor: Extractor, split: TableSplit) -> Layers:
    """Fit an extractor to a split's learn rows and any further ones, and give its layers."""
    rows, labels = split.learn, split.learn_labels
    if split.extra:
        rows, labels = np.vstack([rows, split.extra[0]]), np.append(labels, split.extra[1])
    layers: Layers = extractor.fit(rows, labels).layers()
    return layers


def score_split(
    layers: Layers, split: TableSplit, classifiers: Mapping[str, Classifier]
) -> TrialResult:
    """Fit each classifier to the extracted learn rows, and score it on the test rows."""
    learn, test = map_rows(layers, split.learn), map_rows(layers, split.test)
    counts = np.bincount(split.test_labels, minlength=split.learn_labels.max() + 1)
    by_class: dict[str, Table] = {}
    for name, classifier in classifiers.items():
        is_wrong = classifier.fit(learn, split.learn_labels).predict(test) != split.test_labels
        wrong = np.bincount(split.test_labels, is_wrong, len(counts))
        by_class[name] = 100 * wrong / np.where(counts, counts, np.nan)
    return TrialResult(layers, by_class)


def run_repeats(
    tasks: Mapping[Key, Sequence[Delayed]], execution: Execution, progress: Progress | None
) -> dict[Key, list[TrialResult]]:
    """The results of each key's tasks, in order."""
    keys = [key for key, repeats in tasks.items() for _ in repeats]
    results: dict[Key, list[TrialResult]] = {key: [] for key in tasks}
    stream = execution.stream(each for repeats in tasks.values() for each in repeats)
    for done, (key, result) in enumerate(zip(keys, stream, strict=True), 1):
        results[key].append(result)
        if progress:
            progress(done, len(keys))
    return results


def split_units(rows: Table, groups: Classes | None = None) -> Classes:
    """A number for each row, shared by equal rows and by the rows of one group.

    The numbers do not depend on the order of the rows.
    """
    whole_rows = np.ascontiguousarray(rows + 0.0)  # -0.0 becomes 0.0
    keys = whole_rows.view(f"V{whole_rows[0].nbytes}").ravel()
    equal: Classes = np.unique(keys, return_inverse=True)[1]
    if groups is None:
        return equal
    nodes = len(rows) + groups.max() + 1
    links = coo_array((np.ones(len(rows)), (equal, len(rows) + groups)), (nodes, nodes))
    joined: Classes = connected_components(links, directed=False)[1][equal]
    return joined


def hold_out(labels: Classes, units: Classes, share: float, rng: np.random.Generator) -> RowMask:
    """Choose test rows by whole units, so that every class lies on both sides.

    Parameters
    ----------
    labels, units
        Each row's class and unit, shape (row,). A unit with several classes counts for the one
        that the fewest units hold.
    share
        About how much of each class to choose, from 0 to 1.

    Returns
    -------
    True for the test rows, shape (row,).
    """
    units = np.unique(units, return_inverse=True)[1]
    sizes, counts = np.bincount(units), np.bincount(labels)
    pairs = np.unique(np.column_stack([units, labels]), axis=0)
    pairs = pairs[np.argsort(np.bincount(pairs[:, 1])[pairs[:, 1]], kind="stable")]
    strata = group_positions(pairs[np.unique(pairs[:, 0], return_index=True)[1], 1])
    for _ in range(_MOST_DRAWS):
        is_held = np.zeros(len(sizes), bool)
        for members in map(rng.permutation, strata):
            ends = sizes[members].cumsum()
            count = (ends - rng.random() * sizes[members] < share * ends[-1]).sum()
            count = np.clip(count, 1, len(members) - 1) if len(members) > 1 else count
            is_held[members[:count]] = True
        found = np.bincount(labels[is_held[units]], minlength=len(counts))
        if ((found > 0) & (found < counts)).all():
            return is_held[units]
    raise ImgfeatError(
        "No split by whole groups puts every class on both sides. Label each class in more groups."
    )


def per_class(
    labels: Classes, most: int, rng: np.random.Generator, among: RowMask | None = None
) -> Classes:
    """The numbers of at most ``most`` random rows of each class."""
    rows = np.arange(len(labels)) if among is None else np.flatnonzero(among)
    return np.concatenate(
        [subsample(rows[members], most, rng) for members in group_positions(labels[rows])]
    )
