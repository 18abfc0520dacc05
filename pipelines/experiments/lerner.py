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
from imgfeat.pipelines.comparing.table_splits import (
    TableSplit,
    TrialResult,
    fitted_layers,
    held_out,
    inseparable,
    per_class,
    score_split,
)
from imgfeat.pipelines.experiments.claims import alike, average, holds, lower
from imgfeat.pipelines.experiments.harness import Experiment, Harness, with_seed
from imgfeat.pipelines.experiments.sources import table_named
from imgfeat.pipelines.scheduling import task
from imgfeat.reports import plots
from imgfeat.reports.comparison import (
    Claim,
    Grid,
    GridCells,
    Measurement,
    Plot,
    Section,
    count_noun,
)
from imgfeat.tables import FeatureTable

_ROWS_PER_CLASS = 100
_EPOCHS = 500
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


def _table(name: str, bench: Harness) -> FeatureTable:
    if name == "iris":
        iris = load_iris()
        return FeatureTable(iris.data, iris.target, (*iris.target_names,), (*iris.feature_names,))
    table, classes = table_named(name, bench.data), _DATABASES[name].classes
    if missing := [each for each in classes if each not in table.class_names]:
        raise ImgfeatError(
            f"{name}.csv has no class {missing[0]!r}. Name them {', '.join(classes)}."
        )
    table = table.of_classes(classes)
    return table[table.labels >= 0]


def _split(table: FeatureTable, test_share: float, seed: int) -> TableSplit:
    rng = np.random.default_rng(seed)
    table = table[per_class(table.labels, _ROWS_PER_CLASS, rng)]
    is_test = held_out(table.labels, inseparable(table.rows), test_share, rng)
    return TableSplit.of(table.rows, table.labels, ~is_test, is_test).standardise()


def _extractors(bench: Harness, dimensions: int) -> dict[str, Extractor]:
    steps = bench.steps(_EPOCHS)
    return {
        "PCA": PCA(dimensions),
        "Sammon": Sammon(dimensions, hidden=2, steps=bench.steps(30)),
        "AANN": extractor_named("linear-diabolo", dimensions).set_params(steps=steps),
        "MLP": extractor_named("mlp", dimensions).set_params(steps=steps),
    }


def _trial(extractor: Extractor | int, split: TableSplit, steps: int, seed: int) -> TrialResult:
    """A number stands for so many of the first columns."""
    if isinstance(extractor, int):
        layers: Layers = (Affine(np.eye(extractor, split.learn.shape[1]), np.zeros(extractor)),)
    else:
        layers = fitted_layers(with_seed(extractor, seed), split)
    return score_split(layers, split, {"perceptron": Perceptron(2, steps, random_state=seed)})


def _starts(bench: Harness) -> int:
    return bench.pick(1, 10)


def _figure_2(bench: Harness, splits: dict[int, TableSplit], counts: Sequence[int]) -> GridCells:
    """Errors by method and number of features; each split's is the mean over its starts."""
    starts, steps = _starts(bench), bench.steps(_EPOCHS)
    tasks = {
        (name, count): [
            task(_trial, method, split, steps, (seed + start) % 2**32)
            for seed, split in splits.items()
            for start in range(starts)
        ]
        for count in counts
        for name, method in (_extractors(bench, count) | {_FIRST_COLUMNS: count}).items()
    }
    cells: dict[str, dict[str, Measurement]] = {}
    for (name, count), outcomes in bench.run(tasks).items():
        by_split = np.reshape([outcome.error("perceptron") for outcome in outcomes], (-1, starts))
        cells.setdefault(name, {})[str(count)] = Measurement.of(by_split.mean(axis=1))
    return cells


def _figure_1(bench: Harness, name: str, table: FeatureTable) -> Plot:
    split, extractors = _split(table, 0.5, bench.effort.seed), _extractors(bench, 2)
    extractors["Sammon"].set_params(start="random", steps=bench.steps(100))
    fits = (
        task(fitted_layers, with_seed(each, bench.effort.seed), split)
        for each in extractors.values()
    )
    panels = {
        method: (map_rows(layers, split.test), split.test_labels)
        for method, layers in zip(extractors, bench.execution.stream(fits), strict=True)
    }
    caption = "Figure 1: a held-out half of the rows. Here Sammon's network starts at random."
    return Plot(f"{name}-figure1", caption, plots.projections(panels, table.class_names))


def _claims(cells: GridCells) -> list[Claim]:
    mean = {name: average(row.values()) for name, row in cells.items()}
    others = sorted(("PCA", "Sammon", "AANN"), key=lambda name: mean[name].mean)
    ranking = ", ".join(f"{name} {mean[name].mean:.1f}" for name in others)
    return [
        lower(
            f"The MLP does better than the best of the others, {others[0]}.",
            mean["MLP"],
            mean[others[0]],
        ),
        holds("PCA is the best of those others.", others[0] == "PCA", f"{ranking}."),
        alike("PCA and the AANN differ little.", [mean["PCA"], mean["AANN"]], 2),
        lower(
            "The MLP's features do better than as many columns.", mean["MLP"], mean[_FIRST_COLUMNS]
        ),
    ]


def _section(name: str, bench: Harness) -> Section:
    database, table = _DATABASES[name], _table(name, bench)
    splits = {seed: _split(table, 0.1, seed) for seed in bench.seeds(15, 15)}
    counts = [n for n in bench.pick((1, 2, 3, 5, 10), range(1, 11)) if n <= database.most_features]
    cells = _figure_2(bench, splits, counts)
    correct = {
        method: {
            count: Measurement.of(np.subtract(100, cell.values)) for count, cell in row.items()
        }
        for method, row in cells.items()
    }
    picture = plots.curves({"": correct}, x="features", y="correct %")
    return Section(
        name,
        database.title,
        f"{database.text} {count_noun(len(splits), 'split')}, with "
        f"{count_noun(_starts(bench), 'start')} of the networks on each. Methods are compared by "
        "their mean error over the curve.",
        [Grid("error % by features", "extractor", cells)],
        [
            _figure_1(bench, name, table),
            Plot(f"{name}-figure2", "Figure 2, with one standard deviation.", picture),
        ],
        _claims(cells),
    )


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
