"""The outcome of an evaluation, as text, JSON and a page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import Failure
from imgfeat.images import overlay
from imgfeat.images.label_pictures import tint_labels
from imgfeat.legend import LabelClass, Labels, Legend
from imgfeat.objects.matching import ObjectCounts
from imgfeat.reports.html import inline_picture, write_page
from imgfeat.reports.text import text_table
from imgfeat.scores import Confusion, Scores, percent

_QUANTILES = {"min": 0, "lower_quartile": 0.25, "median": 0.5, "upper_quartile": 0.75, "max": 1}
_RESAMPLINGS = 1000
_IMAGES_FOR_INTERVAL = 5
_WORST_LISTED = 3
_VERDICTS = Legend((LabelClass(1, "right", (235, 235, 235)), LabelClass(2, "wrong", (255, 0, 60))))


class ImageScore(NamedTuple):
    name: str
    pixels: int  # that are labelled
    miou: float
    accuracy: float
    by_class: NDArray[np.int64]  # hits, true pixels and predicted pixels: shape (3, class)
    trained_on: bool

    @classmethod
    def of(cls, name: str, counts: Confusion, legend: Legend, trained_on: bool) -> Self:
        scores = Scores.of(counts, legend)
        by_label = np.array([np.diag(counts), counts.sum(axis=1), counts.sum(axis=0)])
        by_class = by_label[:, list(legend.numbers)]
        return cls(name, int(counts.sum()), scores.miou, scores.accuracy, by_class, trained_on)


class IllustratedImage(NamedTuple):
    """An image to show, with its maps at the size of its thumbnail."""

    score: ImageScore
    rgb: NDArray[np.uint8]
    true: Labels
    predicted: Labels


class ObjectScores(NamedTuple):
    """Shares from 0 to 1, or None where there is nothing to divide by."""

    f1_50: float | None  # of the pooled counts, for an IoU over 0.5
    f1_75: float | None
    count_error: float | None  # the mean over the images that have objects
    counts: ObjectCounts


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Shares run from 0 to 1 here, and are percentages in the text, the JSON and the page."""

    legend: Legend
    confusion: Confusion  # pooled over the images
    images: tuple[ImageScore, ...]
    unlearned: tuple[str, ...]  # classes of the labels that the model lacks
    unlabelled: int  # images that had no usable labels
    failures: tuple[Failure, ...]
    label_notes: tuple[str, ...] = ()  # what was decided in reading the labels
    objects: Mapping[str, ObjectCounts] = field(default_factory=dict)  # by image or volume

    def with_objects(self, results: Mapping[str, ObjectCounts | Failure]) -> Self:
        failures = {one.message: one for one in results.values() if isinstance(one, Failure)}
        failures |= {one.message: one for one in self.failures}
        objects = {name: one for name, one in results.items() if isinstance(one, ObjectCounts)}
        return replace(self, objects=objects, failures=tuple(failures.values()))

    @cached_property
    def object_scores(self) -> ObjectScores | None:
        if not self.objects:
            return None
        total = ObjectCounts.total(self.objects.values())
        errors = [one.count_error for one in self.objects.values() if one.count_error is not None]
        mean_error = float(np.mean(errors)) if errors else None
        return ObjectScores(total.f1_50, total.f1_75, mean_error, total)

    def object_text(self) -> str:
        if (scores := self.object_scores) is None:
            return ""
        true, predicted, *_, splits, merges = scores.counts
        return (
            f"Objects: F1 {percent(scores.f1_50)}% at IoU 0.5 and {percent(scores.f1_75)}% at "
            f"0.75, count error {percent(scores.count_error)}%\n"
            f"{true:,} true, {predicted:,} predicted; splits {splits:,}, merges {merges:,}"
        )

    @cached_property
    def scores(self) -> Scores:
        return Scores.of(self.confusion, self.legend)

    @cached_property
    def miou_interval(self) -> tuple[float, float] | None:
        """A 95% bootstrap interval over the images, if there are enough of them."""
        if len(self.images) < _IMAGES_FOR_INTERVAL:
            return None
        by_class = np.array([image.by_class for image in self.images])
        rng = np.random.default_rng(0)
        means = []
        for _ in range(_RESAMPLINGS):
            hits, true, predicted = rng.choice(by_class, len(by_class)).sum(axis=0)
            means.append(np.mean(hits[true > 0] / (true + predicted - hits)[true > 0]))
        low, high = np.quantile(means, [0.025, 0.975]).tolist()
        return low, high

    @property
    def spread(self) -> dict[str, dict[str, float]]:
        """Quantiles of the images' own scores."""
        return {
            measure: {
                name: float(np.quantile([getattr(image, measure) for image in self.images], at))
                for name, at in _QUANTILES.items()
            }
            for measure in ("miou", "accuracy")
        }

    @property
    def trained_on(self) -> int:
        """How many of the images are among the model's labelled training images."""
        return sum(image.trained_on for image in self.images)

    @property
    def warning(self) -> str | None:
        if not self.trained_on:
            return None
        which = f"{self.trained_on} of these {len(self.images)} images"
        return (
            f"The model was trained on {'this image' if len(self.images) == 1 else which}, so "
            "these scores flatter it. For a true score, evaluate on other images."
        )

    def worst(self, count: int) -> list[ImageScore]:
        return sorted(self.images, key=lambda image: (image.miou, image.accuracy))[:count]

    def matrix(self) -> tuple[list[str], list[list[int]]]:
        """The names of the predicted classes, and a row of pixel counts for each true class."""
        numbers, names = list(self.legend.numbers), list(self.legend.names)
        if self.confusion[:, 0].any():
            return [*names, "(no data)"], self.confusion[np.ix_(numbers, [*numbers, 0])].tolist()
        return names, self.confusion[np.ix_(numbers, numbers)].tolist()

    def text(self) -> str:
        names, rows = self.matrix()
        matrix = [["true \\ predicted", *names]]
        for name, row in zip(self.legend.names, rows, strict=True):
            matrix.append([name, *(f"{pixels:,}" for pixels in row)])
        parts = [text_table(matrix), self.scores.table()]
        if len(self.images) > 1:
            spread = [
                [f"over {len(self.images)} images", *(n.replace("_", " ") for n in _QUANTILES)]
            ]
            for title, quantiles in zip(
                ("mIoU %", "accuracy %"), self.spread.values(), strict=True
            ):
                spread.append([title, *map(percent, quantiles.values())])
            worst = (f"{one.name} ({percent(one.miou)}%)" for one in self.worst(_WORST_LISTED))
            parts.append(f"{text_table(spread)}\nWorst: {', '.join(worst)}")
        parts += filter(None, [self.object_text()])
        return "\n".join(["\n\n".join(parts), *self.notes(), *filter(None, [self.warning])])

    def notes(self) -> list[str]:
        notes = list(self.label_notes)
        if self.miou_interval:
            low, high = map(percent, self.miou_interval)
            notes.append(f"The 95% interval of the mIoU, by resampling images, is {low}-{high}%.")
        if absent := [entry.name for entry in self.scores.classes if not entry.pixels]:
            notes.append(f"Not in these labels, so left out of the means: {', '.join(absent)}.")
        if self.unlearned:
            notes.append(f"Unknown to the model, so scored as missed: {', '.join(self.unlearned)}.")
        if self.unlabelled:
            notes.append(f"Images without usable labels, and so not scored: {self.unlabelled}.")
        return notes

    def as_json(self) -> dict[str, Any]:
        names, rows = self.matrix()
        measures = ("iou", "precision", "recall")
        return {
            "version": 1,
            **_percentages(self.scores, ("miou", "accuracy", "balanced_error")),
            "miou_interval": self.miou_interval and [_percentage(x) for x in self.miou_interval],
            "classes": [c._asdict() | _percentages(c, measures) for c in self.scores.classes],
            "confusion": {"true": self.legend.names, "predicted": names, "pixels": rows},
            "spread": {
                measure: {name: _percentage(share) for name, share in quantiles.items()}
                for measure, quantiles in self.spread.items()
            },
            "images": [
                {"name": one.name, "pixels": one.pixels, "trained_on": one.trained_on}
                | _percentages(one, ("miou", "accuracy"))
                for one in self.worst(len(self.images))
            ],
            "objects": self._objects_as_json(),
            "trained_on_images": self.trained_on,
            "unlabelled_images": self.unlabelled,
            "failures": [{"name": one.name, "message": one.message} for one in self.failures],
        }

    def _objects_as_json(self) -> dict[str, Any] | None:
        if (scores := self.object_scores) is None:
            return None
        shares = ("f1_50", "f1_75", "count_error")
        images = [
            {"name": name, **_percentages(one, shares), **one._asdict()}
            for name, one in self.objects.items()
        ]
        return {**_percentages(scores, shares), **scores.counts._asdict(), "images": images}

    def write_page(
        self, target: Path, worst: Sequence[IllustratedImage], facts: dict[str, object]
    ) -> None:
        pictures = []
        for score, rgb, true, predicted in worst:
            verdicts = (true > 0) * (1 + (true != predicted)).astype(np.uint8)
            grey = np.dstack([rgb.mean(axis=2).astype(np.uint8)] * 3)
            panels = {
                "Image": rgb,
                "Labels": tint_labels(grey, true, self.legend),
                "Prediction": overlay(grey, predicted, self.legend),
                "Mistakes, in red": tint_labels(grey, verdicts, _VERDICTS),
            }
            pictures.append((score, {name: inline_picture(p) for name, p in panels.items()}))
        write_page(
            target,
            "evaluation.html",
            facts=facts,
            evaluation=self,
            pictures=pictures,
            percent=percent,
        )


def _percentage(share: float | None) -> float | None:
    return None if share is None else round(100 * share, 4)


def _percentages(scores: object, names: Sequence[str]) -> dict[str, float | None]:
    return {name: _percentage(getattr(scores, name)) for name in names}
