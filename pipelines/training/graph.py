"""Training as one Dask graph: trials, a scored model, and two more rounds on all labels.

The scored model learns nothing from the test labels or from the pixels under them, and no choice
looks at them, so its score there is held out. The last round learns from pseudo-labels too.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from imgfeat.engine.spatial import SpatialStage
from imgfeat.filters.families.window import SIDE
from imgfeat.model import Model
from imgfeat.pipelines.training.crops import CropReader, choose_windows
from imgfeat.pipelines.training.feature_tables import (
    TURNED,
    UPRIGHT,
    FeatureRows,
    FeatureTables,
    RowSampler,
    concatenate_rows,
)
from imgfeat.pipelines.training.fitting import Fit, Fitter
from imgfeat.pipelines.training.image_windows import (
    NO_FOLD,
    TrainingWindow,
    decode_windows,
    labelled_windows,
    pool_windows,
    spread_out,
    within,
)
from imgfeat.pipelines.training.inputs import TrainingInputs
from imgfeat.pipelines.training.mixing import Mixture
from imgfeat.pipelines.training.recipe import BROAD, FINE, LOCAL, Recipe
from imgfeat.pipelines.training.selection import Trials
from imgfeat.pipelines.training.teaching import Teacher
from imgfeat.pipelines.training.validation import ValidationPredictions, ValidationSet
from imgfeat.regions import Role
from imgfeat.spatial.fitting import SpatialFit

_BATCHES = 8  # of windows, whatever the number of workers, so that the result is the same
_MOST_COPIES = 24
_IMAGES_FOR_THE_ROW = 6
_ROUNDS = 0.35, 0.65, 1.0  # shares of the spatial stage's steps
_STEPS_IN_A_TASK = 200  # so that progress shows, and a cancelled job soon stops


class TrainingResult(NamedTuple):
    model: Model
    mixture: Mixture
    held_out: ValidationPredictions | None


class Graph:
    """``task`` makes a delayed call, whose arguments may be delayed too."""

    def __init__(self, inputs: TrainingInputs, task: Callable[..., Delayed], threads: int) -> None:
        self._inputs, self._task, self._threads = inputs, task, threads
        self._fitter, self._budget = inputs.fitter, inputs.budget
        self._method = inputs.fitter.method
        self._rng = np.random.default_rng(self._method.seed)
        self._pool = pool_windows(inputs.sources, self._budget.pool_pixels, self._rng)

    def build(self) -> Delayed:
        task, fitter, steps = self._task, self._fitter, self._budget.steps
        tables = self._tables()
        recipe = self._recipe(tables)
        reader = self._inputs.crop_reader
        crops = self._crops(reader) if reader else []
        upright = task(getattr, recipe, "upright") if reader else False
        fit = task(fitter.fit, recipe, steps, True, tables)
        network, stage = self._train_network(self._new_network(reader), crops, 0, upright)

        validation = self._held_out([Role.VALIDATION], self._budget.validation_pixels)
        mixture = task(Mixture.validate, fitter, recipe, validation, fit, stage)
        test = ValidationSet(labelled_windows(self._inputs.sources, [Role.TEST]))
        held_out = task(test.predictions, task(Mixture.model, mixture, fit, stage))

        pool = task(decode_windows, within(self._pool, self._budget.area_pixels))
        pixels = self._budget.area_pixels // (4 if fitter.known_shares is None else 1)
        labelled = self._held_out(list(Role), pixels)
        fit = task(fitter.fit, recipe, steps * 2 // 3, False, tables, fit)
        network, stage = self._train_network(network, crops, 1, upright)
        if self._teaches:
            trial_steps = self._budget.trial_steps
            teacher = task(_teacher, mixture, fit, stage, labelled, pool, tables, trial_steps)
            crops = [task(reader.teach, batch, teacher) for batch in crops] if reader else []
            if self._method.extractor == "diabolo":
                fit = self._student(recipe, tables, fit, teacher)
        network, stage = self._train_network(network, crops, 2, upright)

        model = task(Mixture.with_true_areas, mixture, fit, stage, labelled, pool)
        return task(TrainingResult, task(Mixture.calibrate, mixture, model), mixture, held_out)

    @property
    def _teaches(self) -> bool:
        has_more = self._fitter.known_shares is None or self._inputs.sources[-1].points is None
        return has_more and not self._method.quick

    def _tables(self) -> Delayed:
        budget, masses, seed = self._budget, self._inputs.masses, self._method.seed
        regions = labelled_windows(self._inputs.sources)
        copies = min(budget.distorted_pixels / _area(regions), _MOST_COPIES)
        sampler = RowSampler(
            self._fitter.describer, self._inputs.variation, (UPRIGHT, TURNED), copies, (seed, 0)
        )
        rates = budget.rows / np.count_nonzero(masses) / np.maximum(masses, 1)
        plain, gap = (
            replace(sampler, copies=0, seed=(seed, 1)),
            max(self._inputs.sample.gap or 0, SIDE),
        )
        rate = budget.pool_rows / _area(self._pool)
        return self._task(
            FeatureTables,
            self._rows(RowSampler.labelled_rows, regions, sampler, rates),
            self._rows(RowSampler.unlabelled_rows, self._pool, plain, rate, gap),
        )

    def _rows(
        self, draw: Callable[..., FeatureRows], regions: Sequence[TrainingWindow], *arguments: Any
    ) -> Delayed:
        batches = _batches(list(enumerate(regions)))
        parts = (self._task(_sample_rows, draw, batch, *arguments) for batch in batches)
        return self._task(concatenate_rows, *parts)

    def _held_out(self, roles: list[Role], pixels: int, fold: int | None = None) -> Delayed:
        sources = [source for source in self._inputs.sources if fold in (None, source.fold)]
        regions = labelled_windows(sources, roles)
        shuffled = [regions[index] for index in self._rng.permutation(len(regions))]
        return self._task(ValidationSet, self._task(decode_windows, within(shuffled, pixels)))

    def _recipe(self, tables: Delayed) -> Delayed:
        task, inputs, budget = self._task, self._inputs, self._budget
        recipes = [FINE, LOCAL, BROAD]
        folds = inputs.folds
        in_folds = sum(source.fold != NO_FOLD for source in inputs.sources)
        if (
            len(folds) > 1
            and in_folds >= _IMAGES_FOR_THE_ROW
            and "row" in self._fitter.describer.names
        ):
            recipes.append(replace(BROAD, row=True))
        recipes = [recipe.for_effort(budget.effort) for recipe in recipes]
        if self._fitter.describer.bank.levels == 1:  # the thesis has features at every pixel
            recipes = [replace(recipe, grid=0) for recipe in recipes]
        if len(folds) > 1:
            roles, pixels = [Role.LEARN, Role.VALIDATION], budget.validation_pixels // 2
            held_out = [self._held_out(roles, pixels, fold) for fold in folds]
        else:
            held_out = [self._held_out([Role.VALIDATION], budget.validation_pixels)]
        untested = [region for region in self._pool if not region.source.is_tested] or self._pool
        unlabelled = task(decode_windows, spread_out(untested, budget.validation_pixels // 2))
        # Trials use the diabolo whichever extractor was asked for, as some are slow to fit.
        fitter = replace(
            self._fitter, method=replace(self._method, extractor="diabolo", classifier=None)
        )
        trials = task(_trials, fitter, budget.trial_steps, unlabelled, folds, *held_out)
        results = (task(Trials.run, trials, recipe, tables) for recipe in recipes)
        return task(Trials.choose, trials, *results)

    def _student(self, recipe: Delayed, tables: Delayed, fit: Delayed, teacher: Delayed) -> Delayed:
        """The diabolo goes on learning, from the labels and from the teacher's maps."""
        task, budget, area = self._task, self._budget, _area(self._pool)
        copies = min(budget.distorted_pixels / area / 2, _MOST_COPIES // 2)
        sampler = task(_row_sampler, self._inputs, recipe, copies)
        rates = task(_equal_rates, fit, budget.rows * 0.7 / area)
        taught = self._rows(RowSampler.taught_rows, self._pool, sampler, teacher, rates)
        return task(self._fitter.fit, recipe, budget.steps, False, tables, fit, taught)

    def _crops(self, reader: CropReader) -> list[Delayed]:
        labelled, seed = labelled_windows(self._inputs.sources), self._method.seed
        regions = choose_windows(labelled, self._pool, len(reader.projection), seed)
        return [self._task(reader.read, batch) for batch in _batches(regions)]

    def _new_network(self, reader: CropReader | None) -> Delayed | None:
        if reader is None:
            return None
        sizes = len(reader.projection), len(reader.legend.classes), bool(reader.instances)
        method = self._method
        return self._task(
            SpatialFit.start, *sizes, self._budget.spatial_steps, method.seed, method.device
        )

    def _train_network(
        self, network: Delayed | None, crops: list[Delayed], number: int, upright: Delayed | bool
    ) -> tuple[Delayed | None, Delayed | None]:
        """One of the rounds; gives the network and its `SpatialStage`."""
        task, reader = self._task, self._inputs.crop_reader
        if reader is None:
            return None, None
        sampler = task(reader.sampler, task(_join, *crops), number == 0, upright)
        start, end = (0, *_ROUNDS)[number : number + 2]
        count = round((end - start) * self._budget.spatial_steps / _STEPS_IN_A_TASK) or 1
        for until in np.linspace(start, end, count + 1)[1:].tolist():
            network = task(SpatialFit.advance, network, sampler, until, self._threads)
        return network, task(reader.stage, network, sampler)


def _area(regions: Sequence[TrainingWindow]) -> int:
    return sum(region.area for region in regions)


def _batches(items: list[Any]) -> list[list[Any]]:
    return [items[start::_BATCHES] for start in range(min(_BATCHES, len(items)))]


def _join(*lists: list[Any]) -> list[Any]:
    return [item for items in lists for item in items]


def _sample_rows(
    draw: Callable[..., FeatureRows],
    batch: Sequence[tuple[int, TrainingWindow]],
    sampler: RowSampler,
    *arguments: Any,
) -> FeatureRows:
    return concatenate_rows(
        *(draw(sampler, region, number, *arguments) for number, region in batch)
    )


def _trials(
    fitter: Fitter,
    steps: int,
    unlabelled: list[TrainingWindow],
    folds: list[int],
    *held_out: ValidationSet,
) -> Trials:
    return Trials(fitter, steps, list(zip(folds, held_out, strict=True)), unlabelled)


def _teacher(
    mixture: Mixture,
    fit: Fit,
    stage: SpatialStage | None,
    labelled: ValidationSet,
    pool: list[TrainingWindow],
    tables: FeatureTables,
    local_steps: int,
) -> Teacher:
    """In broad regions the smoothing teaches, as it mends errors that all members share."""
    if not mixture.recipe.is_broad:
        model = mixture.with_true_areas(fit, stage, labelled, pool)
        local = mixture.fitter.fit(LOCAL, local_steps, False, tables)
        return Teacher(model, mixture.fitter.model(LOCAL, local))
    model = mixture.with_true_areas(fit, None, labelled, pool)
    gaps = model.smoothing.gaps
    wider = replace(model.smoothing, gaps=(*gaps, min(2 * gaps[-1], 32)) if gaps else ())
    return Teacher(replace(model, smoothing=wider))


def _row_sampler(inputs: TrainingInputs, recipe: Recipe, copies: float) -> RowSampler:
    describer = replace(recipe, grid=0).describer(inputs.fitter.describer)
    kinds, seed = [UPRIGHT if recipe.upright else TURNED], (inputs.fitter.method.seed, 2)
    return RowSampler(describer, inputs.variation, kinds, copies, seed)


def _equal_rates(fit: Fit, rate: float) -> Any:
    """Equal numbers of every class, or the rare ones would fade from round to round."""
    rates = np.zeros(256)
    rates[fit.numbers] = rate / len(fit.numbers) / fit.shares
    return rates
