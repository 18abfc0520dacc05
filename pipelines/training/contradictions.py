"""Finding images whose labels contradict those of the others.

A linear discriminant from the other images orders each image's labelled pixels, for each pair of
classes. *Agreement* is the chance that it puts a pixel of each class in the right order. It does
not depend on an image being brighter or darker than the rest: 1 is full agreement, 0.5 is what
unrelated labels give, and 0 is two classes swapped.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from imgfeat.describing import Describer
from imgfeat.images import in_memory
from imgfeat.layers import Table
from imgfeat.legend import Legend
from imgfeat.pipelines.training.image_windows import TrainingImage

LEAST_IMAGES = 3
_ROWS_OF_A_CLASS, _LEAST_ROWS = 120, 15  # in one image
_LEVELS, _MOST_COLUMNS = 3, 160
_SHRINKAGE = 0.3
_MOST_WITNESSES, _MOST_SUSPECTS = 40, 5
_REVERSED, _UNRELATED, _FAIR, _CLEAR, _PERFECT = 0.22, 0.6, 0.7, 0.9, 0.96
_SLIGHT, _AMPLE_GAIN = 0.03, 0.22

Pair = tuple[int, int]


class ClassRows(NamedTuple):
    features: Table  # (row, feature)
    labels: NDArray[np.uint8]


def class_rows(describer: Describer, image: TrainingImage, labelled: TrainingImage) -> ClassRows:
    """An image's features at some pixels of each class, by its own labels or another's."""
    points, rng = labelled.points, np.random.default_rng(0)
    assert points is not None
    members = (np.flatnonzero(points.label == label) for label in np.unique(points.label))
    points = points[np.concatenate([rng.permutation(at)[:_ROWS_OF_A_CLASS] for at in members])]
    bank = describer.bank.keeping(lambda entry: entry.halo is not None and entry.level < _LEVELS)
    features = replace(describer, bank=bank).at(
        in_memory(image.raster), points.row, points.col, image.normalisation
    )
    has_data, step = np.isfinite(features[:, 0]), -(-len(bank.names) // _MOST_COLUMNS) | 1
    return ClassRows(features[has_data, ::step].astype(np.float64), points.label[has_data])


def find_contradictions(
    rows: Mapping[int, ClassRows],
    crossed_rows: Callable[[int, int], ClassRows | None],
    names: Mapping[int, str],
    legend: Legend,
) -> dict[int, str]:
    """What is wrong with the labels of each image that clearly contradicts the others.

    ``crossed_rows(image, other)`` describes an image under another's labels, if they fit its size.
    """
    rows = {image: own for image, own in rows.items() if len(own.labels)}
    if len(rows) < LEAST_IMAGES:
        return {}
    discriminants, found = _Discriminants.of(rows), {}
    agreements = {image: own for image in rows if (own := discriminants.agreements(image))}
    ranked = sorted(agreements, key=lambda image: _mean(agreements[image]))
    suspects = [image for image in ranked[:_MOST_SUSPECTS] if _mean(agreements[image]) < _PERFECT]
    for first, second in combinations(suspects, 2):
        if _are_exchanged(discriminants, first, second, crossed_rows):
            for image, other in ((first, second), (second, first)):
                found[image] = f"they fit {names[other]}, as if the two files had been exchanged"
    classes = dict(zip(legend.numbers, legend.names, strict=True))
    for image in sorted(agreements, key=lambda image: min(agreements[image].values())):
        others = [at for at in agreements if at not in (image, *found)]
        if image in found or len(others) < 2 or min(agreements[image].values()) > _UNRELATED:
            continue
        # With few images, a wrong one would spoil the discriminants of the rest.
        is_few = len(others) <= _MOST_WITNESSES
        witnesses = [
            discriminants.agreements(at, image, *found) if is_few else agreements[at]
            for at in others
        ]
        directions = discriminants.directions((image, *found))
        if pair := _swapped_pair(rows[image], directions, witnesses):
            found[image] = "{!r} and {!r} seem to be swapped".format(*map(classes.get, pair))
        elif _is_unrelated(_agreements(rows[image], directions), witnesses):
            found[image] = "they do not fit the image, and may be another's"
    return found


def _are_exchanged(
    discriminants: "_Discriminants",
    first: int,
    second: int,
    crossed_rows: Callable[[int, int], ClassRows | None],
) -> bool:
    """Whether each image agrees far better under the other's labels."""
    directions = discriminants.directions((first, second))
    for image, other in ((first, second), (second, first)):
        if (crossed := crossed_rows(image, other)) is None:
            return False
        now, then = (
            _mean(_agreements(each, directions)) for each in (discriminants.rows[image], crossed)
        )
        if not (then >= _FAIR and then - now >= max((1 - now) / 3, 1 - _PERFECT)):
            return False
    return True


def _swapped_pair(
    rows: ClassRows, directions: Table, witnesses: list[dict[Pair, float]]
) -> Pair | None:
    """Two classes that the other images tell apart, and whose swap would mend this one."""
    own, labels, best, most = _agreements(rows, directions), rows.labels.astype(int), None, 0.0
    consistency = _lowest([each for witness in witnesses for each in witness.values()])
    for pair, agreement in own.items():
        theirs = [each[pair] for each in witnesses if pair in each]
        if agreement > _REVERSED or len(theirs) < 2 or _lowest(theirs) < _FAIR:
            continue
        swapped = np.where(np.isin(labels, pair), sum(pair) - labels, labels).astype(np.uint8)
        mended = _agreements(rows._replace(labels=swapped), directions)
        touched = [each for each in own if set(each) & set(pair)]
        gain = _mean({each: mended[each] - own[each] for each in touched if each != pair})
        if min(map(mended.__getitem__, touched)) < _UNRELATED or gain < -_SLIGHT:
            continue
        # In a varied collection, two classes sometimes just look like each other. That has
        # happened in other images too, and a swap then gains little against the remaining classes.
        is_unique = consistency >= _FAIR and min(theirs) >= 0.5
        if (is_unique or consistency >= _CLEAR or gain > _AMPLE_GAIN) and _mean(mended) > most:
            best, most = pair, _mean(mended)
    return best


def _is_unrelated(own: Mapping[Pair, float], witnesses: list[dict[Pair, float]]) -> bool:
    """Only where every other image is easy, as a hard one looks much the same."""
    theirs = [[each[pair] for each in witnesses if pair in each] for pair in own]
    needed = _CLEAR if _mean(own) <= 1 - _UNRELATED else _PERFECT
    return _mean(own) <= _UNRELATED and all(
        len(each) > 1 and min(each) >= needed for each in theirs
    )


def _lowest(agreements: list[float]) -> float:
    """The lowest tenth aside, which may be further wrong images."""
    return float(np.quantile(agreements, 0.1)) if agreements else 0.0


@dataclass(frozen=True, eq=False)
class _Discriminants:
    """Sums from which a discriminant can be made with any images left out."""

    rows: Mapping[int, ClassRows]
    squares: Table  # (feature, feature)
    sums: Table  # (label, feature)
    counts: Table  # (label,)

    @classmethod
    def of(cls, rows: Mapping[int, ClassRows]) -> Self:
        return cls(rows, *_moments(rows.values()))

    def directions(self, without: Collection[int]) -> Table:
        """(label, feature); NaN for the classes that the remaining images lack."""
        own = _moments([self.rows[image] for image in without])
        squares, sums, counts = self.squares - own[0], self.sums - own[1], self.counts - own[2]
        known, directions = counts >= _LEAST_ROWS, np.full_like(sums, np.nan)
        if known.any():
            means = sums / np.maximum(counts, 1)[:, None]
            within = (squares - means.T @ sums) / counts.sum()
            spread = squares.diagonal() / counts.sum() - (sums.sum(axis=0) / counts.sum()) ** 2
            within += np.diag(_SHRINKAGE * spread + 1e-6)
            directions[known] = np.linalg.solve(within, means[known].T).T
        return directions

    def agreements(self, image: int, *without: int) -> dict[Pair, float]:
        return _agreements(self.rows[image], self.directions({image, *without}))


def _moments(parts: Collection[ClassRows]) -> tuple[Table, Table, Table]:
    features, labels = map(np.concatenate, zip(*parts, strict=True))
    sums = np.zeros((256, features.shape[1]))
    for label in np.unique(labels):
        sums[label] = features[labels == label].sum(axis=0)
    return features.T @ features, sums, np.bincount(labels, minlength=256).astype(np.float64)


def _agreements(rows: ClassRows, directions: Table) -> dict[Pair, float]:
    has_enough = np.bincount(rows.labels, minlength=256) >= _LEAST_ROWS
    numbers = np.flatnonzero(has_enough & np.isfinite(directions[:, 0])).tolist()
    scores = [rows.features[rows.labels == number] @ directions[numbers].T for number in numbers]
    found = {}
    for a, b in combinations(range(len(numbers)), 2):
        first, second = (scores[at][:, a] - scores[at][:, b] for at in (a, b))
        found[numbers[a], numbers[b]] = float(np.sign(first[:, None] - second).mean() + 1) / 2
    return found


def _mean(agreements: Mapping[Pair, float]) -> float:
    return float(np.mean(list(agreements.values()))) if agreements else np.nan
