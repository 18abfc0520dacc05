"""How much context and smoothing the diabolo gets, and its weight beside the spatial stage.

Strokes keep to the middle of things, so held-out labels cannot show that borders and thin things
are smoothed away. Each candidate therefore also pays for the sure pixels that it overturns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from imgfeat.layers import Table
from imgfeat.legend import Labels
from imgfeat.pipelines.training.feature_tables import FeatureTables
from imgfeat.pipelines.training.fitting import Fit, Fitter, TooFewClassesError
from imgfeat.pipelines.training.image_windows import TrainingWindow
from imgfeat.pipelines.training.recipe import Recipe
from imgfeat.pipelines.training.validation import ValidationPredictions, ValidationSet

_SURE_LEAD = 0.5
_SPARSE = np.s_[::3, ::3]  # an odd step, so that all phases of a grid take part
_WEIGHTS = np.linspace(0, 1, 11)
_USUAL_WEIGHT, _PATCHES_TO_HALVE_IT = 0.35, 30
_POWERS = np.geomspace(0.5, 2.0, 13)


class Candidate(NamedTuple):
    recipe: Recipe
    held_out: ValidationPredictions | None
    labels: Labels  # of a sample of unlabelled pixels


class Trial(NamedTuple):
    """One recipe, with each smoothing that it is tried with."""

    candidates: list[Candidate]
    sure_labels: Labels  # without smoothing; 0 where the fit is unsure


@dataclass(frozen=True, eq=False)
class Trials:
    fitter: Fitter
    steps: int
    folds: Sequence[tuple[int, ValidationSet]]
    unlabelled: Sequence[TrainingWindow]

    def run(self, recipe: Recipe, tables: FeatureTables) -> Trial | None:
        """Cross-validate a recipe; None if no fold leaves two classes to learn from."""
        fitter, recipes = self.fitter, recipe.smoothings(self.fitter.method.smoothing)
        fits = []
        for fold, held_out in self.folds:
            try:
                fits.append(
                    (fitter.fit(recipe, self.steps, True, tables.holding_out(fold)), held_out)
                )
            except TooFewClassesError:
                continue
        if not fits:
            return None
        candidates = []
        for each in recipes:
            parts = [held_out.predictions(fitter.model(each, fit)) for fit, held_out in fits]
            labels = self._labels(each, fits[0][0], lead=0)
            candidates.append(Candidate(each, ValidationPredictions.concatenate(parts), labels))
        sure = candidates[0].labels
        if not recipe.is_broad:
            sure = self._labels(replace(recipe, gaps=(1,)), fits[0][0], _SURE_LEAD)
        return Trial(candidates, sure)

    def _labels(self, recipe: Recipe, fit: Fit, lead: float) -> Labels:
        model, parts = self.fitter.model(recipe, fit), []
        for site in self.unlabelled:
            found = site.predict(model, uncertainty=lead > 0)
            sure = True if found.uncertainty is None else found.uncertainty[_SPARSE] < 1 - lead
            parts.append((found.labels[_SPARSE] * sure).ravel())
        return np.concatenate(parts)


def choose_recipe(
    fitter: Fitter, usual: Recipe, local: Trial | None, fine: Trial | None, *others: Trial | None
) -> Recipe:
    """The best sum of two scores: on held-out labels, and on the sure unlabelled pixels."""
    if local is None or fine is None:
        return usual
    sure = np.where(local.sure_labels == fine.sure_labels, fine.sure_labels, 0)
    sizes = np.bincount(sure, minlength=256)[1:]
    trials = [fine, *others] if fitter.method.spatial else [fine, local, *others]
    standing, shares = (
        fine.candidates[0].held_out,
        np.bincount(fine.candidates[0].labels, minlength=256) + 1.0,
    )

    def score(candidate: Candidate) -> float:
        overturned = np.bincount(sure, candidate.labels != sure, 256)[1:]
        cost = float(np.mean(overturned[sizes > 0] / (sizes[sizes > 0] + 30))) if sizes.any() else 0
        gain = error = 0.0
        if standing is not None and candidate.held_out is not None:
            gains = candidate.held_out.merits(shares) - standing.merits(shares)
            gain, error = float(gains[0]), float(gains[1:].std())
        # A gain that may be chance counts for less.
        return float(gain * gain**2 / (gain**2 + error**2 + 1e-12) - cost)

    return max((each for trial in trials if trial for each in trial.candidates), key=score).recipe


def diabolo_weight(
    network: ValidationPredictions | None, diabolo: ValidationPredictions | None, shares: Table
) -> float:
    """The mean of the best weights over resampled labels; few labels leave it near the usual."""
    if network is None or diabolo is None:
        return _USUAL_WEIGHT
    merits = np.array([network.mix(diabolo, weight).merits(shares) for weight in _WEIGHTS])
    best = np.exp((merits - merits.max(axis=0)) / 0.005)  # those within half a point share a vote
    found = float((_WEIGHTS @ best / best.sum(axis=0)).mean())
    trust = network.patch_count / (network.patch_count + _PATCHES_TO_HALVE_IT)
    return round(trust * found + (1 - trust) * _USUAL_WEIGHT, 2)


def calibration_power(found: ValidationPredictions | None, shares: Table) -> float:
    """Only half way to the best power, as a few strokes are a noisy sample of the images."""
    if found is None:
        return 1.0
    return round(float(min(_POWERS, key=lambda power: found.log_loss(shares, power))) ** 0.5, 2)
