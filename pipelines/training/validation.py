"""How well a model does on held-out labels."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from imgfeat.layers import Table
from imgfeat.legend import Legend
from imgfeat.model import Model
from imgfeat.pipelines.splitting.sampling import Points
from imgfeat.pipelines.training.image_windows import TrainingWindow
from imgfeat.scores import Scores, confusion

# Probabilities are raised to this power before they are counted: near enough to hard labels to
# be fair to smoothing, and far steadier on a few strokes.
_SHARPNESS = 4
PATCH_SIDE = 128  # points this near each other are not independent
_IMAGES_ENOUGH = 8  # from so many on, whole images are the independent units
_MOST_GROUPS, _RESAMPLES = 64, 200


@dataclass(frozen=True, eq=False)
class ValidationPredictions:
    """A model's probabilities at labelled pixels that hold data."""

    points: Points
    probabilities: Table  # (point, class)
    numbers: NDArray[np.int64]  # of the classes

    @classmethod
    def concatenate(cls, given: Sequence["ValidationPredictions | None"]) -> Self | None:
        if not (parts := [part for part in given if part is not None]):
            return None
        columns = ([getattr(part.points, c.name) for part in parts] for c in fields(Points))
        points = Points(*map(np.concatenate, columns))
        return cls(points, np.concatenate([p.probabilities for p in parts]), parts[0].numbers)

    def mix(self, other: Self, weight: float) -> Self:
        """The weighted geometric mean with another model's predictions of the same points."""
        own, others = (np.log(each.probabilities + 1e-4) for each in (self, other))
        return replace(self, probabilities=softmax(own + weight * (others - own), axis=1))

    def scores(self, legend: Legend) -> Scores:
        predicted = self.numbers[self.probabilities.argmax(axis=1)]
        return Scores.of(confusion(self.points.label, predicted, self.points.weight), legend)

    def merits(self, shares: Table) -> Table:
        """The mean of mIoU and accuracy: on all points, and then on each resample of them.

        Classes count as if they had these shares (by label), not their shares of the strokes.
        """
        counts = self.resampled_confusions(self._power(_SHARPNESS) * self._weights(shares)[:, None])
        hits, true = np.diagonal(counts, axis1=1, axis2=2), counts.sum(axis=2)
        ious = hits / (true + counts.sum(axis=1) - hits + 1e-12)
        miou = ious.sum(axis=1) / (true > 0).sum(axis=1)
        merits: Table = (miou + hits.sum(axis=1) / true.sum(axis=1)) / 2
        return merits

    def resampled_confusions(self, votes: Table) -> Table:
        """Sums of (point, class) votes as (1 + resample, true, predicted), all points first."""
        groups, classes = self._groups % _MOST_GROUPS, len(self.numbers)
        count = int(groups.max()) + 1
        cells = groups * classes + self._true_classes
        by_group = np.stack([np.bincount(cells, each, count * classes) for each in votes.T], axis=1)
        draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
        summed = np.vstack([np.ones(count), draws]) @ by_group.reshape(count, -1)
        return np.asarray(summed.reshape(-1, classes, classes))

    def log_loss(self, shares: Table, power: float) -> float:
        """The mean negative log-probability of the truth, with classes weighted by shares."""
        of_truth = self._power(power)[np.arange(len(self.points)), self._true_classes]
        return float(np.average(-np.log(of_truth + 1e-3), weights=self._weights(shares)))

    @property
    def patch_count(self) -> int:
        """About how many independent places the points lie in."""
        return len(np.unique(self._patches))

    @property
    def places_by_class(self) -> NDArray[np.intp]:
        """As `patch_count`, for each class."""
        pairs = np.unique(np.c_[self._true_classes, self._patches], axis=0)
        return np.bincount(pairs[:, 0], minlength=len(self.numbers))

    @cached_property
    def _patches(self) -> NDArray[np.int64]:
        example, row, col = self.points.example.astype(np.int64), self.points.row, self.points.col
        return (example << 20 | row // PATCH_SIDE) << 20 | col // PATCH_SIDE

    @cached_property
    def _groups(self) -> NDArray[np.intp]:
        is_by_image = len(np.unique(self.points.example)) >= _IMAGES_ENOUGH
        return np.unique(
            self.points.example if is_by_image else self._patches, return_inverse=True
        )[1]

    @property
    def _true_classes(self) -> NDArray[np.intp]:
        return np.searchsorted(self.numbers, self.points.label)

    def _power(self, power: float) -> Table:
        raised: Table = self.probabilities**power + 1e-30
        raised /= raised.sum(axis=1, keepdims=True)
        return raised

    def _weights(self, shares: Table) -> Table:
        labels, weights = self.points.label, self.points.weight
        scaled: Table = weights * shares[labels] / np.bincount(labels, weights)[labels]
        return scaled


@dataclass(frozen=True, eq=False)
class ValidationSet:
    regions: Sequence[TrainingWindow]

    def predictions(self, model: Model) -> ValidationPredictions | None:
        parts = []
        for region in self.regions:
            found = region.predict(model, probabilities=True)
            assert region.points is not None
            assert found.probabilities is not None
            rows, cols = (
                region.points.row - region.window.top,
                region.points.col - region.window.left,
            )
            if (valid := found.labels[rows, cols] > 0).any():
                table = found.probabilities[:, rows[valid], cols[valid]].T.astype(np.float64)
                numbers = np.array(model.legend.numbers)
                parts.append(ValidationPredictions(region.points[valid], table, numbers))
        return ValidationPredictions.concatenate(parts)
