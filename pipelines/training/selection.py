"""How much context and smoothing the diabolo gets, and its weight beside the spatial stage.

Strokes keep to the middle of things, so held-out labels cannot show that borders and thin things
are smoothed away. Each candidate therefore also pays for the sure pixels that it overturns.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import cycle
from typing import NamedTuple

import numpy as np

from imgfeat.layers import Table
from imgfeat.legend import Labels
from imgfeat.pipelines.training.feature_tables import FeatureTables
from imgfeat.pipelines.training.fitting import Fit, Fitter, TooFewClassesError
from imgfeat.pipelines.training.image_windows import TrainingWindow
from imgfeat.pipelines.training.recipe import Recipe
from imgfeat.pipelines.training.validation import ValidationPredictions, ValidationSet

_SURE_LEAD, _FEW_PIXELS = 0.5, 30
_COST_OF_OVERTURNING = 3.0
# The more errors there are, the more context and smoothing mend on new images: each step towards
# broad is credited with this much of the squared error.
_MENDED_SHARE = 0.5
# Recipes of few levels memorise least, which counts while the labels lie in few places.
_LOCAL_BONUS, _BROAD_BONUS, _FEW_PLACES = 0.025, 0.08, 10
_SPARSE = np.s_[::3, ::3]  # an odd step, so that all phases of a grid take part
_WEIGHTS = np.linspace(0, 1, 11)
_USUAL_WEIGHTS = 0.3, 0.7  # where there are shapes to learn, and where context is all
_IMAGES_TO_HALVE_THEM = 12
_POWERS = np.geomspace(0.5, 2.0, 13)


class Trial(NamedTuple):
    """One recipe, with each smoothing that it is tried with."""

    recipes: list[Recipe]
    held_out: list[ValidationPredictions | None]
    fits: list[Fit]  # of the folds that leave two classes to learn from


@dataclass(frozen=True, eq=False)
class Trials:
    fitter: Fitter
    steps: int
    folds: Sequence[tuple[int, ValidationSet]]
    unlabelled: Sequence[TrainingWindow]

    def run(self, recipe: Recipe, tables: FeatureTables) -> Trial:
        """Cross-validate a recipe."""
        fitter, recipes, fits = self.fitter, recipe.smoothings(self.fitter.method.smoothing), []
        for fold, labels in self.folds:
            with suppress(TooFewClassesError):
                fits.append(
                    (fitter.fit(recipe, self.steps, True, tables.holding_out(fold)), labels)
                )
        held_out = [
            ValidationPredictions.concatenate(
                [at.predictions(fitter.model(each, fit)) for fit, at in fits]
            )
            for each in recipes
        ]
        return Trial(recipes, held_out, [fit for fit, _ in fits])

    def choose(self, fine: Trial, *others: Trial) -> Recipe:
        """The recipe with the best sum of three `scores`.

        A broad recipe must win with its least smoothing, or hard labels alone would elect it.
        """
        totals = {recipe: sum(parts) for recipe, *parts in self.scores(fine, *others)}
        first = {recipe: trial.recipes[0] for trial in others for recipe in trial.recipes}
        best_narrow = max(total for recipe, total in totals.items() if not recipe.is_broad)
        eligible = (r for r in totals if not r.is_broad or totals[first[r]] > best_narrow)
        return max(eligible, key=totals.__getitem__)

    def scores(self, fine: Trial, *others: Trial) -> Iterator[tuple[Recipe, float, float, float]]:
        """Each recipe's gain on held-out labels, its loss of sure pixels, and its credit."""
        if not fine.fits:
            yield fine.recipes[0], 0, 0, 0
            return
        fit, usual, standing = fine.fits[0], fine.recipes[0], fine.held_out[0]
        labels, leads = self._map(replace(usual, gaps=(1,)), fine.fits)
        # However unsure the fit is of a class, its surest tenth counts.
        least = np.full(256, _SURE_LEAD)
        for number in np.unique(labels):
            least[number] = min(float(np.quantile(leads[labels == number], 0.9)), _SURE_LEAD)
        sure = labels * (leads >= least[labels])
        sizes = np.bincount(sure, minlength=256)[1:]

        @cache
        def share_overturned(grid: int, gaps: tuple[int, ...], edge: float) -> float:
            if grid < usual.grid:
                grid, gaps = usual.grid, gaps[:-1]
            smoothed, _ = self._map(replace(usual, grid=grid, gaps=gaps, edge=edge), fine.fits)
            shares = np.bincount(sure, smoothed != sure, 256)[1:] / (sizes + _FEW_PIXELS)
            return float(shares.sum() / max(np.count_nonzero(sizes), 1))

        before = standing.merits(fit.shares_by_label) if standing else np.ones(1)
        places = standing.patch_count if standing else 0
        scarcity = _FEW_PLACES / (_FEW_PLACES + places)

        def gain_of(recipe: Recipe, found: ValidationPredictions | None) -> float:
            if not (standing and found):
                return 0.0
            gains = found.merits(fit.shares_by_label) - before
            # A gain that may be chance counts for less.
            gain = float(gains[0] ** 3 / (gains[0] ** 2 + 4 * gains[1:].var() + 1e-12))
            # Chosen wrongly, a broad recipe does by far the most harm.
            return 2 * gain if recipe.is_broad and gain < 0 else gain

        gains = {
            recipe: gain_of(recipe, found)
            for trial in (fine, *others)
            for recipe, found in zip(trial.recipes, trial.held_out, strict=True)
        }
        # Errors that go when the context is taken away are no call for more of it.
        mended_locally = max([0.0, *(gain for recipe, gain in gains.items() if recipe.is_local)])
        mended = _MENDED_SHARE * float(1 - before[0] - mended_locally) ** 2
        for trial in fine, *others:
            for step, recipe in enumerate(trial.recipes):
                cost = _COST_OF_OVERTURNING * share_overturned(
                    recipe.grid, recipe.gaps, recipe.edge
                )
                credit = 0.0
                if recipe.is_broad:
                    credit = _BROAD_BONUS * scarcity + (step + 1) * mended
                elif recipe.is_local:  # two steps the other way
                    credit = _LOCAL_BONUS * scarcity - 2 * mended
                yield recipe, gains[recipe], -cost, credit

    def _map(self, recipe: Recipe, fits: list[Fit]) -> tuple[Labels, Table]:
        """The labels of a sample of unlabelled pixels, and each one's lead over the next class.

        The fits take turns, as one alone may be poor at some class by chance.
        """
        models, labels, leads = [self.fitter.model(recipe, fit) for fit in fits], [], []
        for region, model in zip(self.unlabelled, cycle(models)):
            found = region.predict(model, uncertainty=True)
            assert found.uncertainty is not None
            labels.append(found.labels[_SPARSE].ravel())
            leads.append(1 - found.uncertainty[_SPARSE].ravel())
        return np.concatenate(labels), np.concatenate(leads)


def diabolo_weight(
    has_context: bool,
    network: ValidationPredictions | None,
    diabolo: ValidationPredictions | None,
    shares: Table,
) -> float:
    """The mean of the best weights over resampled labels; few labels leave it near the usual."""
    usual = _USUAL_WEIGHTS[has_context]
    if network is None or diabolo is None:
        return usual
    merits = np.array([network.mix(diabolo, weight).merits(shares) for weight in _WEIGHTS])
    best = np.exp((merits - merits.max(axis=0)) / 0.005)  # those within half a point share a vote
    found = float((_WEIGHTS @ best / best.sum(axis=0)).mean())
    images = len(np.unique(network.points.example))
    trust = images / (images + _IMAGES_TO_HALVE_THEM)
    return round(trust * found + (1 - trust) * usual, 2)


def calibration_power(found: ValidationPredictions | None, shares: Table) -> float:
    """Only half way to the best power, as a few strokes are a noisy sample of the images."""
    if found is None:
        return 1.0
    return round(math.sqrt(min(_POWERS, key=lambda power: found.log_loss(shares, power))), 2)
