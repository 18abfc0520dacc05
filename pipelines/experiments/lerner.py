"""Lerner et al., Figures 1 and 2: four extractors, scored by a small perceptron."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_iris

from imgfeat.classifiers import Perceptron
from imgfeat.errors import ImgfeatError
from imgfeat.extractors import PCA, Extractor, Sammon, extractor_named
from imgfeat.extractors.base import map_rows
from imgfeat.layers import Affine, Layers
from imgfeat.pipelines.comparing import trials
from imgfeat.pipelines.comparing.trials import TableSplit, TrialResult, fit_layers
from imgfeat.pipelines.experiments.harness import Experiment, Part, with_seed
from imgfeat.pipelines.experiments.sources import table_named
from imgfeat.pipelines.scheduling import task
from imgfeat.reports import plots
from imgfeat.reports.comparison import GridCells, Measurement, row_means
from imgfeat.reports.text import count_noun
from imgfeat.tables import FeatureTable

_ROWS_PER_CLASS = 100
_EPOCHS = 500
_STARTS = 1, 10  # of the networks on each split: usually, and with --full
_FIRST_COLUMNS = "first columns"


class _Database(NamedTuple):
    title: str
    text: str
    classes: Sequence[str]
    most_features: int


_CHROMOSOMES = ("13", "19", "23")  # 23 is taken to be X
_DATABASES = {
    "chromosome-bands": _Database(
        "Chromosome profiles",
        "A stand-in: the paper's 64 profile features are not public. These are 30 from PRTools, "
        "for chromosomes 13, 19 and, as far as the profiles show, X (23).",
        _CHROMOSOMES,
        10,
    ),
    "chromosome-blobs": _Database(
        "Chromosome geometry",
        "A stand-in: the paper's 4 geometric features are not public. These are 8 blob features "
        "from PRTools, with about 50 rows for each of the same three chromosomes.",
        _CHROMOSOMES,
        3,
    ),
    "satellite": _Database(
        "Satellite",
        "The paper's Statlog table. It does not name its three soil types; we take the three "
        "largest. Neighbouring rows share pixels, so its random splits flatter every method.",
        ("red_soil", "grey_soil", "very_damp_grey_soil"),
        10,
    ),
    "iris": _Database("Iris", "The paper's table.", ("setosa", "versicolor", "virginica"), 3),
}


def _table(name: str, part: Part) -> FeatureTable:
    if name == "iris":
        iris = load_iris()
        return FeatureTable(iris.data, iris.target, (*iris.target_names,), (*iris.feature_names,))
    table, classes = table_named(name, part.data), _DATABASES[name].classes
    if missing := [each for each in classes if each not in table.class_names]:
        raise ImgfeatError(
            f"{name}.csv has no class {missing[0]!r}. Name them {', '.join(classes)}."
        )
    table = table.of_classes(classes)
    return table[table.labels >= 0]


def _split(table: FeatureTable, test_share: float, seed: int) -> TableSplit:
    rng = np.random.default_rng(seed)
    table = table[trials.per_class(table.labels, _ROWS_PER_CLASS, rng)]
    is_test = trials.hold_out(table.labels, trials.split_units(table.rows), test_share, rng)
    return TableSplit.of(table.rows, table.labels, ~is_test, is_test).standardise()


def _extractors(part: Part, dimensions: int) -> dict[str, Extractor]:
    steps = part.steps(_EPOCHS)
    return {
        "PCA": PCA(dimensions),
        "Sammon": Sammon(dimensions, hidden=2, steps=part.steps(30)),
        "AANN": extractor_named("linear-diabolo", dimensions).set_params(steps=steps),
        "MLP": extractor_named("mlp", dimensions).set_params(steps=steps),
    }


def _trial(extractor: Extractor | int, split: TableSplit, steps: int, seed: int) -> TrialResult:
    """A number stands for so many of the first columns."""
    if isinstance(extractor, int):
        layers: Layers = (Affine(np.eye(extractor, split.learn.shape[1]), np.zeros(extractor)),)
    else:
        layers = fit_layers(with_seed(extractor, seed), split)
    return trials.score_split(
        layers, split, {"perceptron": Perceptron(2, steps, random_state=seed)}
    )


def _figure_2(part: Part, splits: dict[int, TableSplit], counts: Sequence[int]) -> GridCells:
    """Errors by method and number of features; each split's is the mean over its starts."""
    starts, steps = part.pick(*_STARTS), part.steps(_EPOCHS)
    tasks = {
        (name, count): [
            task(_trial, method, split, steps, (seed + start) % 2**32)
            for seed, split in splits.items()
            for start in range(starts)
        ]
        for count in counts
        for name, method in (_extractors(part, count) | {_FIRST_COLUMNS: count}).items()
    }
    cells: dict[str, dict[str, Measurement]] = {}
    for (name, count), outcomes in part.run(tasks).items():
        by_split = np.reshape([outcome.error("perceptron") for outcome in outcomes], (-1, starts))
        cells.setdefault(name, {})[str(count)] = Measurement.of(by_split.mean(axis=1))
    return cells


def _figure_1(part: Part, table: FeatureTable) -> None:
    split, extractors = _split(table, 0.5, part.effort.seed), _extractors(part, 2)
    extractors["Sammon"].set_params(start="random", steps=part.steps(100))
    fits = (task(fit_layers, with_seed(e, part.effort.seed), split) for e in extractors.values())
    panels = {
        method: (map_rows(layers, split.test), split.test_labels)
        for method, layers in zip(extractors, part.execution.stream(fits), strict=True)
    }
    caption = "Figure 1: a held-out half of the rows. Here Sammon's network starts at random."
    part.plot(caption, plots.projections(panels, table.class_names), "-figure1")


def _claims(part: Part, mean: dict[str, Measurement]) -> None:
    best, *_ = others = sorted(("PCA", "Sammon", "AANN"), key=lambda name: mean[name].mean)
    ranking, mlp = ", ".join(f"{name} {mean[name].mean:.1f}" for name in others), mean["MLP"]
    part.claim_lower(f"The MLP does better than the best of the others, {best}.", mlp, mean[best])
    part.claim("PCA is the best of those others.", best == "PCA", f"{ranking}.")
    part.claim_alike("PCA and the AANN differ little.", [mean["PCA"], mean["AANN"]], 2)
    part.claim_lower(
        "The MLP's features do better than as many columns.", mlp, mean[_FIRST_COLUMNS]
    )


def _section(name: str, part: Part) -> None:
    database, table = _DATABASES[name], _table(name, part)
    splits = {seed: _split(table, 0.1, seed) for seed in part.seeds(15, 15)}
    counts = [n for n in part.pick((1, 2, 3, 5, 10), range(1, 11)) if n <= database.most_features]
    cells = _figure_2(part, splits, counts)
    part.describe(
        database.title,
        f"{database.text} {count_noun(len(splits), 'split')}, with "
        f"{count_noun(part.pick(*_STARTS), 'start')} of the networks on each. Methods are compared "
        "by their mean error over the curve.",
    )
    part.table("error % by features", "extractor", cells)
    _figure_1(part, table)
    correct = {
        method: {n: Measurement.of(np.subtract(100, cell.values)) for n, cell in row.items()}
        for method, row in cells.items()
    }
    picture = plots.curves({"": correct}, x="features", y="correct %")
    part.plot("Figure 2, with one standard deviation.", picture, "-figure2")
    _claims(part, row_means(cells))


EXPERIMENT = Experiment(
    "Four extractors compared",
    "Figures 1 and 2 of B. Lerner, H. Guterman, M. Aladjem and I. Dinstein, A comparative study of "
    "neural network based feature extraction paradigms (1999). It prints no numbers, and finds the "
    "MLP extractor usually best and PCA usually second. Each split draws up to 100 rows of three "
    "classes and tests on a tenth. As in the paper, the classifier and Sammon's network have two "
    "hidden units. Unlike it, we standardise the columns, and train with 500 steps of AdamW, and "
    "Sammon's network with 30 of L-BFGS, in place of as many epochs of back-propagation. Its fifth "
    "table, from the Research Assessment Exercise, was not found.",
    {name: partial(_section, name) for name in _DATABASES},
)
