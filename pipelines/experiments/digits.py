"""Thesis 5.2: handwritten digits. Table 1 and our best recipe; `digit_curves` has the rest."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from imgfeat.extractors import Diabolo, Fisher
from imgfeat.pipelines.comparing.trials import TrialResult, errors, trial
from imgfeat.pipelines.experiments import digit_curves
from imgfeat.pipelines.experiments.digit_data import Digits, digit_sets, splits_of
from imgfeat.pipelines.experiments.harness import THESIS, Experiment, Part, repeat_trials, with_seed
from imgfeat.pipelines.scheduling import task
from imgfeat.reports.comparison import Measurement
from imgfeat.reports.text import count_noun

_STARTS: dict[str, tuple[dict[str, Any], str]] = {
    "FLD start": ({}, "7.9 ± 0.6"),
    "little noise": ({"start_noise": 0.01}, "8.7 ± 0.8"),
    "little scaling": ({"start_spread": 0.03}, "12.8 ± 0.5"),
    "MATLAB's random start": ({"start": "nguyen-widrow"}, "16.6 ± 6"),
    "small random weights": ({"start": "random"}, ""),
}
_UNITS = {"scaled": False, "unscaled": None}  # as the diabolo's ``standardise``
_LEEWAY = 1.5  # points of error around a published figure
_VALIDATION_SHARE = 30 / 150
_NOISES = (0.3, 0.45, 0.6)


def _start_claims(part: Part, units: str, cells: Mapping[str, Measurement]) -> None:
    *published, small = cells
    for name in published:
        figure = float(cells[name].published.split()[0])
        statement = f"{units.title()}: '{name}' gives {figure}%."
        part.claim_near(statement, cells[name], figure - _LEEWAY, figure + _LEEWAY)
    for a, b in [*pairwise(published), (published[0], small)]:
        part.claim_lower(f"{units.title()}: '{a}' does better than '{b}'.", cells[a], cells[b])


def starts(part: Part) -> None:
    """Test error for each way of setting the first weights."""
    splits = splits_of(digit_sets(part, 5, 23))
    tasks = {
        (name, units): repeat_trials(part.diabolo(5, [75], [50], standardise=scale, **how), splits)
        for name, (how, _) in _STARTS.items()
        for units, scale in _UNITS.items()
    }
    results = part.run(tasks)
    cells = {
        name: {units: errors(results[name, units], published) for units in _UNITS}
        for name, (_, published) in _STARTS.items()
    }
    part.describe(
        "Table 1: the start",
        "A 32-75-5-50-32 network with J1 targets takes 5000 steps of adaptive descent. The FLD "
        "start has noise 0.5 and scaling 1.5; the next two rows have noise 0.01, or scaling 0.03. "
        "MATLAB's start is the Nguyen-Widrow rule. The last row is not in the table: uniform "
        "weights within one over the root of a layer's inputs. The thesis does not mention scaling "
        "its 32 components, and descent depends on their units. So they are tried both scaled by "
        "one factor to a mean variance of 1, as in the rest of this page, and unscaled. "
        f"{count_noun(len(splits), 'split')}; the thesis has 23 runs.",
    )
    part.table("1-NN error %", "start", cells)
    for units in _UNITS:
        _start_claims(part, units, {name: row[units] for name, row in cells.items()})


def _recipe_trial(digits: Digits, noise: float, steps: int) -> TrialResult:
    network = Diabolo(5, (256,), (64,), standardise=False, input_noise=noise, steps=steps)
    return trial(with_seed(network, digits.seed), digits.split(4, rotation_degrees=8, noise=0))


def best_recipe(part: Part) -> None:
    """Test error of the recipe whose input noise is chosen on validation digits."""
    sets, steps = digit_sets(part, 10, 10), part.steps(3000)
    inner = [
        Digits.of(each.images.learn, each.images.learn_labels, _VALIDATION_SHARE, seed)
        for seed, each in sets.items()
    ]
    validated = part.run(
        {noise: [task(_recipe_trial, each, noise, steps) for each in inner] for noise in _NOISES}
    )
    chosen = [min(_NOISES, key=lambda noise: validated[noise][n].error()) for n in range(len(sets))]
    splits, refits = splits_of(sets), zip(sets.values(), chosen, strict=True)
    results = part.run(
        {
            "best recipe, 5 features": [task(_recipe_trial, *refit, steps) for refit in refits],
            "FLD, 5 features": repeat_trials(Fisher(5), splits),
            "all 32 components": repeat_trials(None, splits),
        }
    )
    tested = {name: errors(outcomes) for name, outcomes in results.items()}
    tested["best recipe, 5 features"] = best = errors(results["best recipe, 5 features"], "7.9")
    on_validation = {
        f"{noise}, chosen {count_noun(chosen.count(noise), 'time')}": errors(outcomes)
        for noise, outcomes in validated.items()
    }
    part.describe(
        "Our best recipe",
        f"A 32-256-5-64-32 network of rectifiers with class-mean targets takes {steps} steps of "
        "AdamW on noisy inputs, with four copies of each image turned by 8 degrees and scaled by "
        "7.5%. Within each split, a fifth of the learn rows is held out to choose the noise; the "
        "winner is trained again on all learn rows and meets the test rows once. "
        f"{count_noun(len(sets), 'split')}.",
    )
    part.column("1-NN error %", "mapping", tested)
    part.column("1-NN error % on validation rows", "noise", on_validation)
    part.claim("Our aim, not the thesis's: half of 7.9%.", best.mean <= 3.95, f"{best.mean:.2f}%.")
    part.section.figures = {"best_5d_error_percent": best.mean, "best_5d_splits": len(sets)}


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
