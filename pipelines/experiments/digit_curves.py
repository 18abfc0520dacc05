"""The curves of thesis 5.2: dimension, neurons, class size, copies, reconstruction and targets."""

from collections.abc import Sequence
from typing import Any

from dask.delayed import Delayed

from imgfeat.extractors import PCA, Diabolo, Extractor, Fisher
from imgfeat.extractors.base import map_rows
from imgfeat.pipelines.experiments.claims import alike, average, difference, lower
from imgfeat.pipelines.experiments.digit_data import Digits, digit_sets, splits_of
from imgfeat.pipelines.experiments.harness import Harness, errors, repeat_trials, tabulate
from imgfeat.reports import plots
from imgfeat.reports.comparison import Grid, GridCells, Plot, Section, count_noun

_ERROR = "1-NN error %"
_COPIES = 4
_Tasks = dict[tuple[str, int], list[Delayed]]  # by curve and place on it


def _sets(bench: Harness) -> dict[int, Digits]:
    return digit_sets(bench, 3, 10)


def _steps(bench: Harness) -> int:
    return bench.steps(bench.pick(2000, 5000))


def _effort(bench: Harness, repeats: int) -> str:
    return f"{count_noun(repeats, 'split')} and {_steps(bench)} steps; the thesis allows 5000."


def _network(
    bench: Harness, dimensions: int, encoder: Sequence[int], decoder: Sequence[int], **options: Any
) -> Diabolo:
    """Hidden layers are given in multiples of the bottleneck, as the thesis names them."""
    sizes = ([factor * dimensions for factor in side] for side in (encoder, decoder))
    return bench.diabolo(dimensions, *sizes, steps=_steps(bench), **options)


def _four_methods(bench: Harness, dimensions: int) -> dict[str, Extractor]:
    return {
        "PCA": PCA(dimensions),
        "FLD": Fisher(dimensions),
        "NLPCA 8-1-8": _network(bench, dimensions, [8], [8], targets="inputs"),
        "NLFLD 8-1-8": _network(bench, dimensions, [8], [8]),
    }


def _curve(name: str, cells: GridCells, x: str, *, log_x: bool = True) -> Plot:
    picture = plots.curves({"": cells}, x=x, y=_ERROR, log_x=log_x)
    return Plot(name, f"Error by {x}, with one standard deviation.", picture)


def dimension(bench: Harness) -> Section:
    splits, tasks = splits_of(_sets(bench)), _Tasks()
    for count in bench.pick((1, 2, 3, 5, 9), tuple(range(1, 10))):
        methods = _four_methods(bench, count) | {"linear diabolo": _network(bench, count, [], [])}
        for layers in bench.pick([], [[2], [4], [8, 8]]):
            layout = "-".join(map(str, [*layers, 1, *layers]))
            methods[f"NLPCA {layout}"] = _network(bench, count, layers, layers, targets="inputs")
            methods[f"NLFLD {layout}"] = _network(bench, count, layers, layers)
        tasks |= {(name, count): repeat_trials(method, splits) for name, method in methods.items()}
    cells = tabulate(bench.run(tasks))
    overall = {name: average(row.values()) for name, row in cells.items()}
    claims = [
        lower(
            "A larger bottleneck does better (NLFLD, 9 and 2).",
            cells["NLFLD 8-1-8"]["9"],
            cells["NLFLD 8-1-8"]["2"],
        ),
        alike("A linear diabolo is much like FLD.", [overall["FLD"], overall["linear diabolo"]], 2),
        lower("NLFLD does better than FLD.", overall["NLFLD 8-1-8"], overall["FLD"]),
        lower("NLPCA does better than PCA.", overall["NLPCA 8-1-8"], overall["PCA"]),
    ]
    return Section(
        "dimension",
        "Figures 42 to 44: the number of features",
        "8-1-8 means hidden layers of eight times the bottleneck. The linear diabolo has J1 "
        "targets, which stretch the weak Fisher directions most, so even at its optimum it keeps "
        "other directions than FLD does. Methods are compared by their curve's mean. "
        f"{_effort(bench, len(splits))}",
        [Grid(f"{_ERROR} by features", "mapping", cells)],
        [_curve("dimension", cells, "features", log_x=False)],
        claims,
    )


def neurons(bench: Harness) -> Section:
    splits, factors = splits_of(_sets(bench)), bench.pick((1, 4, 12), (1, 2, 4, 8, 12, 16))
    panels, gains = {}, {}
    for count in 5, 2:
        tasks = {
            (f"{back}x to reconstruct", forth * count): repeat_trials(
                _network(bench, count, [forth], [back]), splits
            )
            for back in factors
            for forth in factors
        }
        panels[f"{count} features"] = cells = tabulate(bench.run(tasks))
        few, *_, many = (average(row.values()) for row in cells.values())
        gains[count] = difference(few, many)
    picture = plots.curves(panels, x="neurons to extract", y=_ERROR, log_x=True)
    return Section(
        "neurons",
        "Figures 45 and 46: the number of neurons",
        "NLFLD with one hidden layer on each side; 4x is four times the bottleneck. "
        f"{_effort(bench, len(splits))}",
        [
            Grid(f"{_ERROR} at {name}, by neurons to extract", "neurons", c)
            for name, c in panels.items()
        ],
        [Plot("neurons", "The thesis's two error surfaces, as curves.", picture)],
        [lower("Neurons to reconstruct gain less at 5 features than at 2.", gains[5], gains[2])],
    )


def class_size(bench: Harness) -> Section:
    sets, tasks = _sets(bench), _Tasks()
    for size in bench.pick((5, 15, 50, 150), (5, 10, 15, 25, 50, 100, 150)):
        splits = splits_of(sets, size)
        tasks |= {
            (name, size): repeat_trials(m, splits) for name, m in _four_methods(bench, 5).items()
        }
    cells = tabulate(bench.run(tasks))
    return Section(
        "class-size",
        "Figure 47: the class size",
        "Five features. The mapping and the classifier learn from so many images per class; the "
        f"32 components still come from all learn rows. {_effort(bench, len(sets))}",
        [Grid(f"{_ERROR} by images per class", "mapping", cells)],
        [_curve("class-size", cells, "images per class")],
        [lower(f"Few images harm {name}.", row["150"], row["5"]) for name, row in cells.items()],
    )


def copies(bench: Harness) -> Section:
    sets, tasks, shown = _sets(bench), {}, {}
    for size in bench.pick((5, 20, 100), (5, 10, 20, 50, 100)):
        for count, ending in (0, ""), (_COPIES, " with copies"):
            splits = splits_of(sets, size, count)
            for name, method in ("FLD", Fisher(2)), ("NLFLD", _network(bench, 2, [8], [8])):
                tasks[name + ending, size] = repeat_trials(method, splits)
    results, first = bench.run(tasks), next(iter(splits.values()))
    for (name, _), outcomes in results.items():  # the largest size comes last
        shown[name] = map_rows(outcomes[0].layers, first.test), first.test_labels
    cells = tabulate(results)
    overall = {name: average(row.values()) for name, row in cells.items()}
    gains = {
        name: difference(overall[name], overall[f"{name} with copies"]) for name in ("FLD", "NLFLD")
    }
    maps = plots.projections(shown, [str(digit) for digit in range(first.test_labels.max() + 1)])
    return Section(
        "copies",
        "Figures 48 to 52: distorted copies",
        f"Two features; NLFLD is 8-1-8. The mapping also learns from {_COPIES} copies of each "
        "image, turned, scaled and made noisy by 15 degrees, 7.5% and 30%, as in the thesis, "
        f"which does not say how many. The classifier sees no copies. {_effort(bench, len(sets))}",
        [Grid(f"{_ERROR} by original images per class", "mapping", cells)],
        [
            _curve("copies", cells, "original images per class"),
            Plot(
                "copies-features", "The test images' features, from 100 originals per class.", maps
            ),
        ],
        [
            *(lower(f"Copies help {n}.", overall[f"{n} with copies"], overall[n]) for n in gains),
            lower("Copies gain less for FLD than for NLFLD.", gains["FLD"], gains["NLFLD"]),
        ],
    )


def reconstruction(bench: Harness) -> Section:
    splits = splits_of(_sets(bench))
    counts, factors = bench.pick((2, 3, 5), (1, 2, 3, 5)), bench.pick((1, 4, 16), (1, 2, 4, 8, 16))
    tasks = {
        (f"{count} features", str(factor)): repeat_trials(
            _network(bench, count, [], [factor]), splits
        )
        for count in counts
        for factor in factors
    }
    tasks |= {
        (f"{count} features", "FLD"): repeat_trials(Fisher(count), splits) for count in counts
    }
    cells = tabulate(bench.run(tasks))
    panels = {
        name: {
            "linear extraction": {str(factor): row[str(factor)] for factor in factors},
            "FLD": {str(factor): row["FLD"] for factor in factors},
        }
        for name, row in cells.items()
    }
    fewest, most, fisher = (average(row[c] for row in cells.values()) for c in ("1", "16", "FLD"))
    picture = plots.curves(panels, x="neurons per feature", y=_ERROR, log_x=True)
    return Section(
        "reconstruction",
        "Figure 53: linear extraction with non-linear reconstruction",
        f"One hidden layer, after the bottleneck. {_effort(bench, len(splits))}",
        [Grid(f"{_ERROR} by neurons per feature", "bottleneck", cells)],
        [Plot("reconstruction", "Error by the size of the reconstructing layer.", picture)],
        [
            lower("With enough neurons it does better than FLD.", most, fisher),
            lower("With too few, FLD does better.", fisher, fewest),
        ],
    )


def targets(bench: Harness) -> Section:
    splits = splits_of(_sets(bench))
    kinds = "means", "J1", "J2", "J3", "k-means", "k-centres", "random"
    tasks = {
        kind: repeat_trials(_network(bench, 5, [8], [8], targets=kind), splits) for kind in kinds
    }
    results = bench.run(tasks | {"none (PCA)": repeat_trials(PCA(5), splits)})
    cells = {kind: errors(outcomes) for kind, outcomes in results.items()}
    return Section(
        "targets",
        "Section 5.2.8: the targets",
        "Five features, 8-1-8. Clustering gives three targets per class, so the bottleneck must "
        "also keep differences within a class; the thesis does not say how many it used. J1 and J2 "
        f"peak at the same targets. {_effort(bench, len(splits))}",
        [Grid(_ERROR, "targets", {kind: {"ours": cell} for kind, cell in cells.items()})],
        claims=[
            alike(
                "The criteria J1 to J3 make no real difference.",
                map(cells.__getitem__, kinds[1:4]),
                2,
            ),
            alike("Clustering changes little.", [cells[k] for k in ("means", *kinds[4:6])], 2),
            lower(
                "A random row of the class does better than PCA.",
                cells["random"],
                cells["none (PCA)"],
            ),
            lower(
                "One target per class does better than a random row.", cells["J1"], cells["random"]
            ),
        ],
    )


PARTS = {
    "dimension": dimension,
    "neurons": neurons,
    "class-size": class_size,
    "copies": copies,
    "reconstruction": reconstruction,
    "targets": targets,
}
