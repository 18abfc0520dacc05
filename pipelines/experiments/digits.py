"""Thesis 5.2: handwritten digits. Table 1 and our best recipe are here, the curves next door."""

from collections import Counter
from itertools import pairwise
from typing import Any, NamedTuple

from imgfeat.extractors import Diabolo, Fisher
from imgfeat.pipelines.experiments import digit_curves
from imgfeat.pipelines.experiments.bench import THESIS, Bench, Experiment, errors, repeated
from imgfeat.pipelines.experiments.claims import holds, lower, near
from imgfeat.pipelines.experiments.digit_data import Digits, digit_sets, splits_of
from imgfeat.pipelines.scheduling import task
from imgfeat.pipelines.trials import Outcome, trial
from imgfeat.reports import Grid, Section

_STARTS: dict[str, tuple[dict[str, Any], str]] = {
    "FLD start": ({}, "7.9 ± 0.6"),
    "little noise": ({"start_noise": 0.01}, "8.7 ± 0.8"),
    "little scaling": ({"start_spread": 0.03}, "12.8 ± 0.5"),
    "MATLAB's random start": ({"start": "nguyen-widrow"}, "16.6 ± 6"),
    "small random weights": ({"start": "random"}, ""),
}
_VALIDATION_SHARE = 30 / 150


class Recipe(NamedTuple):
    noise: float
    copies: int

    def __str__(self) -> str:
        return f"noise {self.noise}, {self.copies} copies"

    def tried(self, digits: Digits, steps: int) -> Outcome:
        network = Diabolo(5, (256,), (64,), standardise=False, input_noise=self.noise, steps=steps)
        split = digits.split(self.copies, rotation_degrees=8, noise=0)
        return trial(network.set_params(random_state=digits.seed), split)


RECIPES = tuple(Recipe(noise, copies) for copies in (0, 4) for noise in (0.6, 0.9))


def starts(bench: Bench) -> Section:
    splits = splits_of(digit_sets(bench, 5, 23))
    networks = {name: bench.diabolo(5, [75], [50], **how) for name, (how, _) in _STARTS.items()}
    results = bench.run({name: repeated(network, splits) for name, network in networks.items()})
    cells = {name: errors(results[name], published) for name, (_, published) in _STARTS.items()}
    *table, small = cells
    claims = [near("The FLD start gives 7.9%.", cells["FLD start"], 7.9 - 1.5, 7.9 + 1.5)]
    claims += [
        lower(f"'{a}' does better than '{b}'.", cells[a], cells[b]) for a, b in pairwise(table)
    ]
    statement = "The FLD start does better than small random weights (section 6.1)."
    claims.append(lower(statement, cells["FLD start"], cells[small]))
    return Section(
        "table1",
        "Table 1: the start",
        "A 32-75-5-50-32 network with J1 targets takes 5000 steps of adaptive descent. The FLD "
        "start has noise 0.5 and scaling 1.5; the next two rows have noise 0.01, or scaling 0.03. "
        "MATLAB's start is the Nguyen-Widrow rule. The last row is not in the table: uniform "
        f"weights within one over the root of a layer's inputs. {len(splits)} split(s); the "
        "thesis has 23 runs.",
        [Grid("1-NN error %", "start", {name: {"ours": cell} for name, cell in cells.items()})],
        claims=claims,
    )


def best_recipe(bench: Bench) -> Section:
    sets, steps = digit_sets(bench, 10, 10), bench.steps(1500)
    inner = [
        Digits.held_out(each.images.learn, each.images.learn_labels, _VALIDATION_SHARE, seed)
        for seed, each in sets.items()
    ]
    validated = bench.run({r: [task(r.tried, each, steps) for each in inner] for r in RECIPES})
    chosen = [min(RECIPES, key=lambda r: validated[r][n].error()) for n in range(len(sets))]
    splits = splits_of(sets)
    refits = zip(chosen, sets.values(), strict=True)
    results = bench.run(
        {
            "best recipe, 5 features": [task(recipe.tried, each, steps) for recipe, each in refits],
            "FLD, 5 features": repeated(Fisher(5), splits),
            "all 32 components": repeated(None, splits),
        }
    )
    tested = {name: {"ours": errors(outcomes)} for name, outcomes in results.items()}
    best = errors(results["best recipe, 5 features"], "7.9")
    tested["best recipe, 5 features"]["ours"] = best
    wins = Counter(chosen)
    on_validation = {
        f"{recipe} (chosen {wins[recipe]} times)": {"ours": errors(outcomes)}
        for recipe, outcomes in validated.items()
    }
    return Section(
        "best",
        "Our best recipe",
        "A 32-256-5-64-32 network of rectifiers with class-mean targets takes 1500 steps of AdamW "
        "on noisy inputs, with or without copies turned by 8 degrees and scaled by 7.5%. Within "
        "each split, a fifth of the learn rows is held out to choose the noise and the copies; "
        "the winner is trained again on all learn rows and meets the test rows once. "
        f"{len(sets)} split(s).",
        [
            Grid("1-NN error %", "mapping", tested),
            Grid("1-NN error % on validation rows", "recipe", on_validation),
        ],
        claims=[
            holds(
                "Our aim, not the thesis's: half of 7.9%.",
                best.mean <= 7.9 / 2,
                f"{best.mean:.2f}%.",
            )
        ],
        figures={"best_5d_error_percent": best.mean, "best_5d_splits": len(sets)},
    )


EXPERIMENT = Experiment(
    "Handwritten digits",
    f"Section 5.2 of {THESIS}, on the 2000 NIST digits that Dick de Ridder prepared, which are "
    "very likely the thesis's own. Images are clipped and standardised as in 5.2.1. The thesis's "
    "split is not recorded, so every repeat draws 150 learn and 50 test images per class, keeps "
    "equal images on one side, and fits 32 principal components to the learn rows. Our spread "
    "therefore includes that of the split. The thesis prints no numbers for its curves, so they "
    "are checked against what it says of them.",
    {"table1": starts, "best": best_recipe, **digit_curves.PARTS},
)
