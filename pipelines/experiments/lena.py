"""Thesis 5.3.1: segmenting Lena, with Tables 2 and 3 and Figures 56 to 59."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from imgfeat.annotations import Example, LabelledImages
from imgfeat.classifiers import Mahalanobis, classifier_named
from imgfeat.describing import Describer
from imgfeat.errors import ImgfeatError
from imgfeat.extractors import PCA, Diabolo, Extractor, Fisher
from imgfeat.extractors.base import Classes, centre_and_scale, map_rows
from imgfeat.images import thumbnail
from imgfeat.layers import Layers, Table
from imgfeat.legend import Labels, Legend
from imgfeat.pipelines.comparing.trials import (
    TableSplit,
    TrialResult,
    errors,
    per_class,
    score_split,
)
from imgfeat.pipelines.experiments import photographs
from imgfeat.pipelines.experiments.harness import THESIS, Experiment, Part, with_seed
from imgfeat.pipelines.scheduling import task
from imgfeat.regions import SETS, Role
from imgfeat.regions.buffer_zones import group_positions
from imgfeat.regions.cells import RoleArray
from imgfeat.regions.thesis import thesis_split
from imgfeat.reports import plots
from imgfeat.reports.comparison import GridCells, Measurement, row_means
from imgfeat.reports.text import count_noun
from imgfeat.windows import Window

_CLASSIFIERS = ("nearest-mean", "mahalanobis", "1-nn")
_TABLE_2 = {
    "PCA, 2d": (54, 46, 49),
    "NLPCA, 2d": (43, 41, 37),
    "FLD, 2d": (26, 19, 25),
    "NLFLD, 2d": (13, 13, 19),
    "PCA, 3d": (46, 30, 31),
    "NLPCA, 3d": (38, 26, 26),
    "FLD, 3d": (18, 15, 18),
    "NLFLD, 3d": (14, 11, 12),
}
_TABLE_3 = {
    "PCA, 2d": (71, 32, 34, 44, 48),
    "NLPCA, 2d": (63, 26, 22, 48, 48),
    "FLD, 2d": (34, 11, 4, 5, 43),
    "NLFLD, 2d": (19, 11, 5, 6, 23),
}
_LEARN_PIXELS, _VALIDATION_PIXELS = 200, 20
_MOST_DRAWS = 200
_LEEWAY = 5.0  # points of error around a published figure

Results = Mapping[str, Sequence[TrialResult]]


class _LenaRegions(NamedTuple):
    roles: RoleArray  # by pixel
    learn: Classes  # the pixels that linear mappings and classifiers learn from
    seed: int


@dataclass(frozen=True, eq=False)
class _LenaPixels:
    features: Table  # (pixel, feature)
    classes: Classes  # -1 where unlabelled

    @classmethod
    def of(cls, example: Example, labels: Labels) -> Self:
        describer = Describer.fitted([example.raster], "thesis")
        planes = describer.run(example.raster, Window.whole(labels.shape))
        numbers = np.unique(labels[labels > 0])
        classes = np.where(labels > 0, np.searchsorted(numbers, labels), -1).ravel()
        return cls(np.ascontiguousarray(planes.reshape(len(planes), -1).T), classes)

    def standardise(self, regions: _LenaRegions, chosen: Classes) -> Table:
        """Standardised on the learn pixels."""
        centre, scale = centre_and_scale(self.features[regions.learn])
        return ((self.features[chosen] - centre) / scale).astype(np.float32)

    def split(self, regions: _LenaRegions) -> TableSplit:
        learn, test = regions.learn, np.flatnonzero(regions.roles == Role.TEST)
        rows = partial(self.standardise, regions)
        return TableSplit(rows(learn), self.classes[learn], rows(test), self.classes[test])

    def pool(self, regions: _LenaRegions, role: Role) -> tuple[Table, Classes]:
        """A set's pixels, repeated until the classes are equal: NLPCA draws from it blindly."""
        inside = np.flatnonzero(regions.roles == role)
        groups = group_positions(self.classes[inside])
        count = max(_LEARN_PIXELS, *map(len, groups))
        chosen = inside[np.concatenate([np.resize(members, count) for members in groups])]
        return self.standardise(regions, chosen), self.classes[chosen]


def split_regions(labels: Labels, erosions: int, seed: int) -> RoleArray:
    """The thesis's split, in which a class is clustered anew until erosion spares all its sets."""
    roles = np.zeros(labels.shape, np.uint8)
    for number in np.unique(labels[labels > 0]):
        for draw in range(_MOST_DRAWS):
            own = thesis_split(
                labels * (labels == number), erosions=erosions, seed=seed + draw * 256 + int(number)
            )
            if np.isin(SETS, own).all():
                break
        else:
            raise ImgfeatError(
                f"Class {number} vanishes under {erosions} erosions. Label more of it."
            )
        roles += own
    return roles


def _regions(pixels: _LenaPixels, labels: Labels, erosions: int, seed: int) -> _LenaRegions:
    roles, rng = split_regions(labels, erosions, seed).ravel(), np.random.default_rng(seed)
    return _LenaRegions(
        roles, per_class(pixels.classes, _LEARN_PIXELS, rng, roles == Role.LEARN), seed
    )


def _extractor(part: Part, name: str, classes: int) -> Extractor:
    method, dimensions = name.split(", ")[0], int(name[-2])
    if method in ("PCA", "FLD"):
        return PCA(dimensions) if method == "PCA" else Fisher(dimensions)
    targets, groups = ("J1", 1) if method == "NLFLD" else ("inputs", classes)
    hidden, drawn = [6 * dimensions], (_LEARN_PIXELS * groups, _VALIDATION_PIXELS * groups)
    return part.diabolo(
        dimensions, hidden, hidden, targets=targets, steps=10_000, rounds=100, round_rows=drawn
    )


def _trial(extractor: Extractor, pixels: _LenaPixels, regions: _LenaRegions) -> TrialResult:
    split, extractor = pixels.split(regions), with_seed(extractor, regions.seed)
    if isinstance(extractor, Diabolo):
        validation = pixels.pool(regions, Role.VALIDATION)
        extractor.fit(*pixels.pool(regions, Role.LEARN), validation=validation)
    else:
        extractor.fit(split.learn, split.learn_labels)
    classifiers = {name: classifier_named(name) for name in _CLASSIFIERS}
    return score_split(extractor.layers(), split, classifiers)


def _table_2(results: Results) -> GridCells:
    return {
        name: {by: errors(results[name], f, by) for by, f in zip(_CLASSIFIERS, row, strict=True)}
        for name, row in _TABLE_2.items()
    }


def _table_3(results: Results, legend: Legend) -> GridCells:
    return {
        name: {
            class_name: Measurement.of(
                (each.by_class["mahalanobis"][n] for each in results[name]), row[n]
            )
            for n, class_name in enumerate(legend.names)
        }
        for name, row in _TABLE_3.items()
    }


def _claims(part: Part, table: GridCells) -> None:
    means = row_means(table)
    for size in "2d", "3d":
        for better, worse in ("NLFLD", "FLD"), ("FLD", "PCA"), ("NLPCA", "PCA"):
            pair = means[f"{better}, {size}"], means[f"{worse}, {size}"]
            part.claim_lower(f"{better} does better than {worse} at {size}.", *pair)
    gaps = [cell.mean - float(cell.published) for row in table.values() for cell in row.values()]
    close = sum(abs(gap) <= _LEEWAY for gap in gaps)
    evidence = (
        f"{close} of {len(gaps)} lie within {_LEEWAY:g} points; ours minus theirs runs from "
        f"{min(gaps):+.1f} to {max(gaps):+.1f}."
    )
    part.claim("Most errors are near those of Table 2.", 2 * close > len(gaps), evidence)


def _segment(layers: Layers, pixels: _LenaPixels, regions: _LenaRegions) -> Classes:
    features = map_rows(layers, pixels.standardise(regions, np.arange(len(pixels.classes))))
    classifier = Mahalanobis().fit(features[regions.learn], pixels.classes[regions.learn])
    return np.asarray(classifier.predict(features), np.intp)


def _maps(
    labelled: LabelledImages, pixels: _LenaPixels, regions: _LenaRegions, results: Results
) -> bytes:
    raster, legend = labelled.examples[0].raster, labelled.legend
    photo = thumbnail(raster, max(raster.shape))
    colours = legend.palette[[*legend.numbers, 0]]
    marked = colours[pixels.classes] >> (regions.roles != Role.LEARN).view(np.uint8)[:, None]
    panels = {"photograph": photo, "regions; dark is not learnt from": marked}
    for name in _TABLE_3:
        panels[name] = colours[_segment(results[name][0].layers, pixels, regions)]
    shown = {name: picture.reshape(photo.shape) for name, picture in panels.items()}
    return plots.pictures(shown, legend.names, [entry.colour for entry in legend.classes])


def _section(erosions: int, part: Part) -> None:
    labelled = photographs.lena()
    (example,), legend = labelled.examples, labelled.legend
    labels = example.labels.read(Window.whole(example.raster.shape))
    pixels = _LenaPixels.of(example, labels)
    shared = part.execution.share(pixels)
    draws = (task(_regions, shared, labels, erosions, seed) for seed in part.seeds(16, 100))
    regions = list(part.execution.stream(draws))
    extractors = {name: _extractor(part, name, len(legend.classes)) for name in _TABLE_2}
    tasks = {name: [task(_trial, e, shared, r) for r in regions] for name, e in extractors.items()}
    results = part.run(tasks)
    part.describe(
        f"With {erosions} erosions",
        f"{_EROSIONS[erosions]} {count_noun(len(regions), 'repeat')}. Methods are compared by "
        "their mean over the three classifiers.",
    )
    part.table("Table 2, error %", "mapping", table := _table_2(results))
    part.table("Table 3, Mahalanobis error % by class", "mapping", _table_3(results, legend))
    caption = "Figures 54 to 59: the first repeat, segmented by the Mahalanobis classifier."
    part.plot(caption, _maps(labelled, pixels, regions[0], results))
    _claims(part, table)


_EROSIONS = {
    2: "The thesis's protocol. It leaves learn and test pixels 5 px apart, so their 9x9 windows "
    "still overlap, although the thesis says that they do not.",
    4: "Four erosions part the windows. They also keep the test pixels further from the edges of "
    "their class, and leave few of them. The published figures are those for two erosions.",
}

EXPERIMENT = Experiment(
    "Segmenting Lena",
    f"Section 5.3.1 of {THESIS}. Our regions differ from the thesis's, which are not public: they "
    "are model-labelled, and were not redrawn for a score. Our 37 filters match the thesis's in "
    "kind and number only. Each repeat clusters every class into 30 learn regions, 3 for "
    "validation and 1 for the test, anew if erosion wipes out a set. Features are standardised on "
    "200 learn pixels per class, to which linear mappings and classifiers are fitted. Networks "
    "have hidden layers of six times the bottleneck and take up to 10,000 steps, in rounds of 200 "
    "learn and 20 validation pixels per class. NLFLD has J1 targets. A repeat tests on one small "
    "region of each class, so single repeats differ widely.",
    {f"{erosions}-erosions": partial(_section, erosions) for erosions in _EROSIONS},
)
