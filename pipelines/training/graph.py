"""Training as one Dask graph: features, trials, a scored model, and the refit on all labels.

The scored model learns nothing from the test labels or from the pixels under them, and no choice
looks at them, so its score there is held out.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from imgfeat.filters.families.window import SIDE
from imgfeat.model import Model
from imgfeat.pipelines.training.feature_tables import (
    TURNED,
    UPRIGHT,
    FeatureRows,
    RowSampler,
    concatenate_rows,
)
from imgfeat.pipelines.training.fitting import Fit, Fitter, TooFewClassesError
from imgfeat.pipelines.training.image_windows import (
    NO_FOLD,
    TrainingWindow,
    labelled_sites,
    pool_sites,
    within,
)
from imgfeat.pipelines.training.initial_recipe import (
    LOCAL,
    STRUCTURES,
    by_labels,
    starting_recipe,
    with_more_smoothing,
)
from imgfeat.pipelines.training.inputs import TrainingInputs
from imgfeat.pipelines.training.recipe import Recipe
from imgfeat.pipelines.training.selection import VARIANTS, RecipeSelector
from imgfeat.pipelines.training.validation import ValidationPredictions, ValidationSet
from imgfeat.regions import Role
from imgfeat.scores import Scores

_BATCHES = 8  # of sites, whatever the number of workers, so that the result is the same
_MOST_COPIES = 24
_IMAGES_FOR_THE_ROW = 6
_DETAIL_PIXELS = 2**20
_CLEAR_LOSS = 0.01
_STUDENT_NOISE = 0.6  # of the teacher's; the taught rows already regularise


class TrainingResult(NamedTuple):
    model: Model
    recipe: Recipe
    held_out: Scores | None


class Tables(NamedTuple):
    labelled: FeatureRows
    pool: FeatureRows


class Graph:
    """``task`` makes a delayed call, whose arguments may be delayed too."""

    def __init__(self, material: TrainingInputs, task: Callable[..., Delayed]) -> None:
        self._material, self._task = material, task
        self._fitter, self._budget = material.fitter, material.budget
        self._seed = material.fitter.method.seed
        self._rng = np.random.default_rng(self._seed)
        self._pool = pool_sites(material.sources, self._budget.pool_pixels, self._rng)
        self._gap = max(material.sample.gap or 0, SIDE)

    def build(self) -> Delayed:
        task, fitter, steps = self._task, self._fitter, self._budget.steps
        tables = self._tables(Recipe())
        first, local = (
            task(_fit, fitter, recipe, self._budget.trial_steps, True, tables)
            for recipe in (STRUCTURES, LOCAL)
        )
        untested = [site for site in self._pool if not site.source.is_tested] or self._pool
        known = self._judge(self._material.sources, [Role.LEARN, Role.VALIDATION], _DETAIL_PIXELS)
        sites = within(untested, _DETAIL_PIXELS)
        recipe = task(starting_recipe, fitter, first, local, known, sites)
        recipe = task(by_labels, recipe, self._budget.effort)
        chooser = task(_chooser, first, self._material.folds == [NO_FOLD])
        if not fitter.method.quick:
            recipe, tables = self._after_trials(recipe, chooser, tables)

        scored = teacher = task(_fit, fitter, recipe, steps, True, tables)
        # The refit goes on from the weights at which validation stopped.
        final = second_teacher = task(_fit, fitter, recipe, steps * 2 // 3, False, tables, teacher)
        if self._teaches:
            scored = self._student(recipe, True, tables, teacher)
            final = self._student(recipe, False, tables, second_teacher)
        judge = self._judge(self._material.sources, [Role.VALIDATION], self._budget.judged_pixels)
        settled = task(_final_recipe, fitter, recipe, chooser, judge, teacher, scored)
        test = ValidationSet(labelled_sites(self._material.sources, [Role.TEST]))
        held_out = task(_held_out, fitter, settled, test, teacher, scored)
        return task(_finish, fitter, settled, held_out, second_teacher, final)

    @property
    def _teaches(self) -> bool:
        method = self._fitter.method
        has_more = self._fitter.known_shares is None or self._material.sources[-1].points is None
        return method.extractor == "diabolo" and not method.quick and has_more

    def _tables(self, recipe: Recipe) -> Delayed:
        budget, masses = self._budget, self._material.masses
        sites = labelled_sites(self._material.sources)
        copies = min(budget.distorted_pixels / _area(sites), _MOST_COPIES)
        describer = recipe.describer(self._fitter.describer)
        describer = replace(describer, bank=self._fitter.describer.bank)
        drawing = RowSampler(describer, (UPRIGHT, TURNED), copies, (self._seed, 0))
        rates = budget.rows / np.count_nonzero(masses) / np.maximum(masses, 1)
        plain = replace(drawing, copies=0, seed=(self._seed, 1))
        rate = budget.pool_rows / _area(self._pool)
        return self._task(
            Tables,
            self._rows(RowSampler.labelled, sites, drawing, rates),
            self._rows(RowSampler.unlabelled, self._pool, plain, rate, self._gap),
        )

    def _rows(
        self, draw: Callable[..., FeatureRows], sites: Sequence[TrainingWindow], *arguments: Any
    ) -> Delayed:
        numbered = list(enumerate(sites))
        batches = [numbered[start::_BATCHES] for start in range(min(_BATCHES, len(sites)))]
        return self._task(
            concatenate_rows,
            *(self._task(_sample_rows, draw, batch, *arguments) for batch in batches),
        )

    def _judge(self, sources: Sequence[Any], roles: list[Role], pixels: int) -> Delayed:
        sites = labelled_sites(sources, roles)
        shuffled = [sites[index] for index in self._rng.permutation(len(sites))]
        return self._task(ValidationSet.in_memory, ValidationSet(within(shuffled, pixels)))

    def _after_trials(
        self, base: Delayed, chooser: Delayed, tables: Delayed
    ) -> tuple[Delayed, Delayed]:
        """Cross-validate each variant against the defaults; gives the recipe and its tables."""
        task, material, names = self._task, self._material, self._variants()
        normalised = self._tables(Recipe(per_image=True)) if "per_image" in names else None
        # Trials use the diabolo whichever extractor was asked for, as some are slow to fit.
        method = replace(self._fitter.method, extractor="diabolo", classifier=None)
        fitter, steps = replace(self._fitter, method=method), self._budget.trial_steps
        answers: dict[str | None, list[Delayed]] = {name: [] for name in (None, *names)}
        for fold in material.folds:
            roles = [Role.VALIDATION] if fold == NO_FOLD else [Role.LEARN, Role.VALIDATION]
            sources = [source for source in material.sources if source.fold == fold]
            judge = self._judge(sources, roles, self._budget.judged_pixels)
            for name, parts in answers.items():
                rows = normalised if name == "per_image" else tables
                parts.append(task(_trial, fitter, base, name, steps, rows, fold, judge))
        pooled = [task(_pool_folds, *parts) for parts in answers.values()]
        recipe = task(_combine, chooser, base, names, *pooled)
        return recipe, task(_tables_for, recipe, tables, normalised)

    def _variants(self) -> list[str]:
        material, bank = self._material, self._fitter.describer.bank
        folded = sum(source.fold != NO_FOLD for source in material.sources)
        applies = {
            "depth": bank.levels > 1,
            "row": folded >= _IMAGES_FOR_THE_ROW and "row" in bank.names,
            "per_image": sum(source.points is not None for source in material.sources) > 1,
        }
        return [name for name in VARIANTS if applies.get(name, True)]

    def _student(self, recipe: Delayed, scored: bool, tables: Delayed, teacher: Delayed) -> Delayed:
        """Go on learning from the labels and from the teacher's own smoothed maps."""
        task, budget, area = self._task, self._budget, _area(self._pool)
        copies = min(budget.distorted_pixels / area / (4 if scored else 2), _MOST_COPIES // 2)
        drawing = task(_drawing, self._fitter, recipe, copies, (self._seed, 2))
        lesson = task(_teacher_and_rates, self._fitter, recipe, teacher, budget.rows * 0.7 / area)
        taught = self._rows(
            _pseudo_label_rows, self._pool, drawing, lesson, self._gap if scored else None
        )
        calmer = task(_with_less_noise, recipe)
        return task(_fit, self._fitter, calmer, budget.steps, scored, tables, teacher, taught)


def _area(sites: Sequence[TrainingWindow]) -> int:
    return sum(site.area for site in sites)


def _sample_rows(
    draw: Callable[..., FeatureRows],
    batch: Sequence[tuple[int, TrainingWindow]],
    drawing: RowSampler,
    *arguments: Any,
) -> FeatureRows:
    return concatenate_rows(*(draw(drawing, site, number, *arguments) for number, site in batch))


def _fit(
    fitter: Fitter,
    recipe: Recipe,
    steps: int,
    scored: bool,
    tables: Tables,
    start: Fit | None = None,
    taught: FeatureRows | None = None,
) -> Fit:
    return fitter.fit(recipe, steps, scored, *tables, start, taught)


def _chooser(fit: Fit, wary: bool) -> RecipeSelector:
    return RecipeSelector(fit.shares_by_label, wary)


def _trial(
    fitter: Fitter,
    base: Recipe,
    name: str | None,
    steps: int,
    tables: Tables,
    fold: int,
    judge: ValidationSet,
) -> ValidationPredictions | None:
    if not judge.sites:
        return None
    recipe = replace(base, **VARIANTS[name](base)) if name else base
    try:
        fit = fitter.fit(recipe, steps, True, tables.labelled.holding_out(fold), tables.pool)
    except TooFewClassesError:  # the other folds hold one class between them
        return None
    return judge.answers(fitter.model(recipe, fit))


def _pool_folds(*parts: ValidationPredictions | None) -> ValidationPredictions | None:
    given = [part for part in parts if part is not None]
    return ValidationPredictions.concatenate(given) if given else None


def _combine(
    chooser: RecipeSelector,
    base: Recipe,
    names: list[str],
    standing: ValidationPredictions | None,
    *rivals: ValidationPredictions | None,
) -> Recipe:
    return chooser.combine(base, standing, dict(zip(names, rivals, strict=True)))


def _tables_for(recipe: Recipe, plain: Tables, normalised: Tables) -> Tables:
    return normalised if recipe.per_image else plain


def _drawing(fitter: Fitter, recipe: Recipe, copies: float, seed: tuple[int, ...]) -> RowSampler:
    describer = replace(recipe, grid=0).describer(fitter.describer)
    return RowSampler(describer, [UPRIGHT if recipe.upright else TURNED], copies, seed)


def _teacher_and_rates(
    fitter: Fitter, recipe: Recipe, teacher: Fit, rate: float
) -> tuple[Model, Any]:
    """Equal numbers of every class, or the rare ones would fade from round to round."""
    rates = np.zeros(256)
    rates[teacher.numbers] = rate / len(teacher.numbers) / teacher.shares
    return fitter.model(with_more_smoothing(recipe), teacher), rates


def _pseudo_label_rows(
    drawing: RowSampler,
    site: TrainingWindow,
    number: int,
    lesson: tuple[Model, Any],
    gap: int | None,
) -> FeatureRows:
    return drawing.taught(site, number, *lesson, gap)


def _with_less_noise(recipe: Recipe) -> Recipe:
    return replace(recipe, noise=recipe.noise * _STUDENT_NOISE)


def _final_recipe(
    fitter: Fitter,
    recipe: Recipe,
    chooser: RecipeSelector,
    judge: ValidationSet,
    teacher: Fit,
    student: Fit,
) -> Recipe:
    """The last choices: whether self-training stands, the smoothing, and the calibration."""
    fit, recipe = student, replace(recipe, self_training=student is not teacher)
    answers = judge.answers(fitter.model(recipe, fit))
    if answers is None:
        return recipe
    if recipe.self_training:
        untaught = judge.answers(fitter.model(recipe, teacher))
        if untaught and chooser.prefers(untaught, answers, risky=True) > _CLEAR_LOSS:
            fit, answers, recipe = teacher, untaught, replace(recipe, self_training=False)
    if with_more_smoothing(recipe) != recipe:
        wider = judge.answers(fitter.model(with_more_smoothing(recipe), fit))
        if wider and chooser.widens(wider, answers):
            recipe, answers = with_more_smoothing(recipe), wider
    return chooser.calibrate(recipe, answers)


def _held_out(
    fitter: Fitter, recipe: Recipe, test: ValidationSet, teacher: Fit, student: Fit
) -> Scores | None:
    answers = test.answers(fitter.model(recipe, student if recipe.self_training else teacher))
    return answers.scores(fitter.legend) if answers else None


def _finish(
    fitter: Fitter, recipe: Recipe, held_out: Scores | None, teacher: Fit, student: Fit
) -> TrainingResult:
    fit = student if recipe.self_training else teacher
    return TrainingResult(fitter.model(recipe, fit), recipe, held_out)
