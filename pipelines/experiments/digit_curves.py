"""The curves of thesis 5.2: dimension, neurons, class size, copies, reconstruction and targets."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from dask.delayed import Delayed

from imgfeat.extractors import PCA, Diabolo, Extractor, Fisher
from imgfeat.extractors.base import map_rows
from imgfeat.pipelines.comparing.trials import errors
from imgfeat.pipelines.experiments.digit_data import digit_sets, splits_of
from imgfeat.pipelines.experiments.harness import ERROR, Part, repeat_trials, tabulate
from imgfeat.reports import plots
from imgfeat.reports.comparison import GridCells, average, row_means
from imgfeat.reports.text import count_noun

_COPIES = 4
_REPEATS = 3, 10  # usually, and with --full
_Tasks = dict[tuple[str, int], list[Delayed]]  # by curve and place on it


def _steps(part: Part) -> int:
    return part.steps(part.pick(2000, 5000))


def _describe(part: Part, title: str, text: str) -> None:
    splits = count_noun(len(part.seeds(*_REPEATS)), "split")
    part.describe(title, f"{text} {splits} and {_steps(part)} steps; the thesis allows 5000.")


def _network(
    part: Part, dimensions: int, encoder: Sequence[int], decoder: Sequence[int], **options: Any
) -> Diabolo:
    """Hidden layers are given in multiples of the bottleneck, as the thesis names them."""
    sizes = ([factor * dimensions for factor in side] for side in (encoder, decoder))
    return part.diabolo(dimensions, *sizes, steps=_steps(part), **options)


def _four_methods(part: Part, dimensions: int) -> dict[str, Extractor]:
    return {
        "PCA": PCA(dimensions),
        "FLD": Fisher(dimensions),
        "NLPCA 8-1-8": _network(part, dimensions, [8], [8], targets="inputs"),
        "NLFLD 8-1-8": _network(part, dimensions, [8], [8]),
    }


def _curve(part: Part, cells: GridCells, x: str) -> None:
    part.table(f"{ERROR} by {x}", "mapping", cells)
    part.curves(f"Error by {x}, with one standard deviation.", {"": cells}, x)


def dimension(part: Part) -> None:
    """Test error against the number of extracted features."""
    splits, tasks = splits_of(digit_sets(part, *_REPEATS)), _Tasks()
    for count in part.pick((1, 2, 3, 5, 9), tuple(range(1, 10))):
        methods = _four_methods(part, count) | {"linear diabolo": _network(part, count, [], [])}
        for layers in part.pick([], [[2], [4], [8, 8]]):
            layout = "-".join(map(str, [*layers, 1, *layers]))
            methods[f"NLPCA {layout}"] = _network(part, count, layers, layers, targets="inputs")
            methods[f"NLFLD {layout}"] = _network(part, count, layers, layers)
        tasks |= {(name, count): repeat_trials(method, splits) for name, method in methods.items()}
    cells = tabulate(part.run(tasks))
    _describe(
        part,
        "Figures 42 to 44: the number of features",
        "8-1-8 means hidden layers of eight times the bottleneck. The linear diabolo has J1 "
        "targets, which stretch the weak Fisher directions most, so even at its optimum it keeps "
        "other directions than FLD does. Methods are compared by their curve's mean.",
    )
    _curve(part, cells, "features")
    overall, nlfld = row_means(cells), cells["NLFLD 8-1-8"]
    part.claim_lower("A larger bottleneck does better (NLFLD, 9 and 2).", nlfld["9"], nlfld["2"])
    part.claim_alike(
        "A linear diabolo is much like FLD.", [overall["FLD"], overall["linear diabolo"]], 2
    )
    part.claim_lower("NLFLD does better than FLD.", overall["NLFLD 8-1-8"], overall["FLD"])
    part.claim_lower("NLPCA does better than PCA.", overall["NLPCA 8-1-8"], overall["PCA"])


def neurons(part: Part) -> None:
    """Test error against the widths of the hidden layers."""
    splits, panels, gains = splits_of(digit_sets(part, *_REPEATS)), {}, {}
    for count in 5, 2:
        tasks = _Tasks()
        for back, forth in product(part.pick((1, 4, 12), (1, 2, 4, 8, 12, 16)), repeat=2):
            network = _network(part, count, [forth], [back])
            tasks[f"{back}x to reconstruct", forth * count] = repeat_trials(network, splits)
        panels[f"{count} features"] = cells = tabulate(part.run(tasks))
        part.table(f"{ERROR} at {count} features, by neurons to extract", "neurons", cells)
        few, *_, many = row_means(cells).values()
        gains[count] = few - many
    text = "NLFLD with one hidden layer on each side; 4x is four times the bottleneck."
    _describe(part, "Figures 45 and 46: the number of neurons", text)
    part.curves("The thesis's two error surfaces, as curves.", panels, "neurons to extract")
    part.claim_lower(
        "Neurons to reconstruct gain less at 5 features than at 2.", gains[5], gains[2]
    )


def class_size(part: Part) -> None:
    """Test error against the number of learn digits in each class."""
    sets, tasks = digit_sets(part, *_REPEATS), _Tasks()
    for size in part.pick((5, 15, 50, 150), (5, 10, 15, 25, 50, 100, 150)):
        splits = splits_of(sets, size)
        for name, method in _four_methods(part, 5).items():
            tasks[name, size] = repeat_trials(method, splits)
    cells = tabulate(part.run(tasks))
    _describe(
        part,
        "Figure 47: the class size",
        "Five features. The mapping and the classifier learn from so many images per class; the "
        "32 components still come from all learn rows.",
    )
    _curve(part, cells, "images per class")
    for name, row in cells.items():
        part.claim_lower(f"Few images harm {name}.", row["150"], row["5"])


def copies(part: Part) -> None:
    """Test error with and without distorted copies of the learn digits."""
    sets, tasks, shown = digit_sets(part, *_REPEATS), {}, {}
    for size in part.pick((5, 20, 100), (5, 10, 20, 50, 100)):
        for count, ending in (0, ""), (_COPIES, " with copies"):
            splits = splits_of(sets, size, count)
            for name, method in ("FLD", Fisher(2)), ("NLFLD", _network(part, 2, [8], [8])):
                tasks[name + ending, size] = repeat_trials(method, splits)
    results, first = part.run(tasks), next(iter(splits.values()))
    for (name, _), outcomes in results.items():  # the largest size comes last
        shown[name] = map_rows(outcomes[0].layers, first.test), first.test_labels
    _describe(
        part,
        "Figures 48 to 52: distorted copies",
        f"Two features; NLFLD is 8-1-8. The mapping also learns from {_COPIES} copies of each "
        "image, turned, scaled and made noisy by 15 degrees, 7.5% and 30%, as in the thesis, "
        "which does not say how many. The classifier sees no copies.",
    )
    _curve(part, cells := tabulate(results), "original images per class")
    maps = plots.projections(shown, [str(digit) for digit in range(first.test_labels.max() + 1)])
    part.plot("The test images' features, from 100 originals per class.", maps, "-features")
    overall, gains = row_means(cells), {}
    for name in "FLD", "NLFLD":
        gains[name] = overall[name] - overall[f"{name} with copies"]
        part.claim_lower(f"Copies help {name}.", overall[f"{name} with copies"], overall[name])
    part.claim_lower("Copies gain less for FLD than for NLFLD.", gains["FLD"], gains["NLFLD"])


def reconstruction(part: Part) -> None:
    """The effect of the width of the layer that reconstructs the input."""
    splits, tasks = splits_of(digit_sets(part, *_REPEATS)), {}
    factors = part.pick((1, 4, 16), (1, 2, 4, 8, 16))
    for count in part.pick((2, 3, 5), (1, 2, 3, 5)):
        methods = {str(factor): _network(part, count, [], [factor]) for factor in factors}
        for name, method in (*methods.items(), ("FLD", Fisher(count))):
            tasks[f"{count} features", name] = repeat_trials(method, splits)
    cells = tabulate(part.run(tasks))
    panels = {
        name: {
            "linear extraction": {str(factor): row[str(factor)] for factor in factors},
            "FLD": {str(factor): row["FLD"] for factor in factors},
        }
        for name, row in cells.items()
    }
    text = "One hidden layer, after the bottleneck."
    _describe(part, "Figure 53: linear extraction with non-linear reconstruction", text)
    part.table(f"{ERROR} by neurons per feature", "bottleneck", cells)
    part.curves("Error by the size of the reconstructing layer.", panels, "neurons per feature")
    fewest, most, fisher = (average(row[c] for row in cells.values()) for c in ("1", "16", "FLD"))
    part.claim_lower("With enough neurons it does better than FLD.", most, fisher)
    part.claim_lower("With too few, FLD does better.", fisher, fewest)


def targets(part: Part) -> None:
    """Test error for each way of choosing the diabolo's targets."""
    splits = splits_of(digit_sets(part, *_REPEATS))
    kinds = "means", "J1", "J2", "J3", "k-means", "k-centres", "random"
    tasks = {k: repeat_trials(_network(part, 5, [8], [8], targets=k), splits) for k in kinds}
    results = part.run(tasks | {"none (PCA)": repeat_trials(PCA(5), splits)})
    cells = {kind: errors(outcomes) for kind, outcomes in results.items()}
    _describe(
        part,
        "Section 5.2.8: the targets",
        "Five features, 8-1-8. Clustering gives three targets per class, so the bottleneck must "
        "also keep differences within a class; the thesis does not say how many it used. J1 and J2 "
        "peak at the same targets.",
    )
    part.column(ERROR, "targets", cells)
    means, j1, j2, j3, k_means, k_centres, random_row, pca = cells.values()
    part.claim_alike("The criteria J1 to J3 make no real difference.", [j1, j2, j3], 2)
    part.claim_alike("Clustering changes little.", [means, k_means, k_centres], 2)
    part.claim_lower("A random row of the class does better than PCA.", random_row, pca)
    part.claim_lower("One target per class does better than a random row.", j1, random_row)


_CURVES = dimension, neurons, class_size, copies, reconstruction, targets
PARTS = {curve.__name__.replace("_", "-"): curve for curve in _CURVES}
