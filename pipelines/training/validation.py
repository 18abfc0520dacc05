"""How well a model does on held-out labels."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from imgfeat.images import in_memory
from imgfeat.layers import Table
from imgfeat.legend import Legend
from imgfeat.model import Model
from imgfeat.pipelines.splitting.sampling import Points
from imgfeat.pipelines.training.image_windows import TrainingWindow
from imgfeat.scores import Scores, confusion

# Probabilities are raised to this power before they are counted: near enough to hard labels to
# be fair to smoothing, and far steadier on a few strokes.
_SHARPNESS = 4
_PATCH_SIDE = 128  # points this near each other are not independent
_IMAGES_ENOUGH = 8  # from so many on, whole images are the independent units
_MOST_GROUPS = 32


@dataclass(frozen=True, eq=False)
class ValidationPredictions:
    """A model's probabilities at labelled pixels that hold data."""

    points: Points
    probabilities: Table  # (point, class)
    numbers: NDArray[np.int64]  # of the classes

    @classmethod
    def concatenate(cls, parts: Sequence["ValidationPredictions"]) -> Self:
        columns = ([getattr(part.points, c.name) for part in parts] for c in fields(Points))
        points = Points(*map(np.concatenate, columns))
        return cls(points, np.concatenate([p.probabilities for p in parts]), parts[0].numbers)

    def adjust(self, *, power: float = 1.0, odds: Table | float = 1.0) -> Self:
        chances = (self.probabilities * odds) ** power + 1e-30
        return replace(self, probabilities=chances / chances.sum(axis=1, keepdims=True))

    def scores(self, legend: Legend) -> Scores:
        predicted = self.numbers[self.probabilities.argmax(axis=1)]
        return Scores.of(confusion(self.points.label, predicted, self.points.weight), legend)

    def gain_over(self, other: "ValidationPredictions", shares: Table) -> tuple[float, float]:
        """The gain in the mean of mIoU and accuracy, and its jackknife standard error.

        Classes count as if they had these shares (by label), not their shares of the strokes.
        """
        gains = self._merits(shares) - other._merits(shares)
        return float(gains[0]), float(gains[1:].std() * np.sqrt(len(gains) - 2))

    def error(self, shares: Table) -> float:
        """The share of wrong labels, with classes weighted likewise."""
        wrong = self.probabilities.argmax(axis=1) != self._true_classes
        return float(np.average(wrong, weights=self._weights(shares)))

    def log_loss(self, shares: Table) -> float:
        """The mean negative log-probability of the truth, with classes weighted likewise."""
        chances = self.probabilities[np.arange(len(self.points)), self._true_classes]
        return float(np.average(-np.log(chances + 1e-3), weights=self._weights(shares)))

    def _merits(self, shares: Table) -> Table:
        """On all points, and then without each group in turn."""
        votes = self.adjust(power=_SHARPNESS).probabilities * self._weights(shares)[:, None]
        groups, classes = self._groups(), len(self.numbers)
        cells, size = groups * classes + self._true_classes, (groups.max() + 1) * classes
        by_group = np.stack([np.bincount(cells, column, size) for column in votes.T], axis=1)
        by_group = by_group.reshape(-1, classes, classes)
        counts = np.concatenate([by_group.sum(axis=0)[None], by_group.sum(axis=0) - by_group])
        hits, true = np.diagonal(counts, axis1=1, axis2=2), counts.sum(axis=2)
        ious = hits / (true + counts.sum(axis=1) - hits + 1e-12)
        merits: Table = ious[:, true[0] > 0].mean(axis=1) + hits.sum(axis=1) / (
            true.sum(axis=1) + 1e-12
        )
        return merits / 2

    def _groups(self) -> NDArray[np.intp]:
        keys = self.points.example.astype(np.int64)
        if len(np.unique(keys)) < _IMAGES_ENOUGH:
            keys = (
                keys << 20 | self.points.row // _PATCH_SIDE
            ) << 20 | self.points.col // _PATCH_SIDE
        return np.unique(keys, return_inverse=True)[1] % _MOST_GROUPS

    @property
    def _true_classes(self) -> NDArray[np.intp]:
        return np.searchsorted(self.numbers, self.points.label)

    def _weights(self, shares: Table) -> Table:
        labels, weights = self.points.label, self.points.weight
        scaled: Table = weights * shares[labels] / np.bincount(labels, weights)[labels]
        return scaled


@dataclass(frozen=True, eq=False)
class ValidationSet:
    sites: Sequence[TrainingWindow]

    def in_memory(self) -> Self:
        """With the pixels decoded, for judging many models."""
        sources = {site.source for site in self.sites}
        held = {source: replace(source, raster=in_memory(source.raster)) for source in sources}
        return replace(self, sites=[replace(s, source=held[s.source]) for s in self.sites])

    def answers(self, model: Model) -> ValidationPredictions | None:
        parts = []
        for site in self.sites:
            assert site.points is not None
            normalisation = site.source.normalisations[model.describer.scaling.per_image]
            found = model.predict(
                site.source.raster, site.window, normalisation, probabilities=True
            )
            assert found.probabilities is not None
            rows, cols = site.points.row - site.window.top, site.points.col - site.window.left
            valid = found.labels[rows, cols] > 0
            if valid.any():
                chances = found.probabilities[:, rows[valid], cols[valid]].T.astype(np.float64)
                parts.append(
                    ValidationPredictions(
                        site.points[valid], chances, np.array(model.legend.numbers)
                    )
                )
        return ValidationPredictions.concatenate(parts) if parts else None
