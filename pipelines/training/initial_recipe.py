"""The recipe that training starts from: how much context, and how fine a grid.

Strokes keep to the middle of things, so validation cannot see borders, nor that thin lines and
small objects are being smoothed away. These choices therefore compare whole maps.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import morphological_gradient

from imgfeat.engine.smoothing import Smoothing
from imgfeat.legend import Labels
from imgfeat.pipelines.training.fitting import Fit, Fitter
from imgfeat.pipelines.training.image_windows import TrainingWindow
from imgfeat.pipelines.training.recipe import STROKE_NOISE, Recipe
from imgfeat.pipelines.training.validation import ValidationSet

PixelMask = NDArray[np.bool_]

# Smoothing supplies the context of broad regions, so they get fewer levels, with which strokes are
# harder to memorise, and can afford a wider network. They may differ only in the direction of
# their texture, whereas small things lie any way round.
REGIONS = Recipe(
    levels=3, upright=True, width=96, grid=2, smoothing=Smoothing((1, 2, 4), 8.0), prior=0.5
)
STRUCTURES = Recipe()
# Where nearby pixels tell the classes apart, only borders are left to get wrong. Context would
# blur them, and any favour to rare classes would fatten those.
LOCAL = Recipe(levels=2, width=36, grid=0, prior=1.0, centre_noise=0.3)

_MOST_LOCAL_ERROR = 0.025
_MOST_CHANGED_BY_CONTEXT = 0.01, 0.03
_SURE_LEAD = 0.5
_MOST_OVERTURNED = 0.025  # of the sure pixels of a class, on average
_MOST_MOVED = 0.01  # likewise, of all its pixels
_MOST_SIGMA = 0.125  # of the side of an image; a fit of so few pixels is sure of too little
_FEWEST_PIXELS = 30
_AMPLE_EFFORT = 4


def starting_recipe(
    fitter: Fitter,
    structures: Fit,
    local: Fit,
    judge: ValidationSet,
    sites: Sequence[TrainingWindow],
) -> Recipe:
    """From two short fits, judged on all labels but the test's and compared on ``sites``."""
    maps = _Maps(fitter, judge, ValidationSet(sites).in_memory().sites)
    is_thesis = fitter.describer.bank.levels == 1  # whose features are at every pixel
    if is_thesis or not _is_local(maps, structures, local):
        finer = (1, (1, 2, 4)), (1, (1, 2)), (0, (1, 2))
        candidates = [REGIONS, *(_with(STRUCTURES, *each) for each in finer)]
        candidates = [_dense(each) if is_thesis else each for each in candidates]
        most_sigma = _MOST_SIGMA * np.median([min(site.source.raster.shape) for site in sites])
        fitting = [each for each in candidates if each.smoothing.sigma(each.grid) < most_sigma]
        return _coarsest(maps, structures, STRUCTURES, fitting)
    recipe = _coarsest(maps, local, LOCAL, [LOCAL, _with(LOCAL, 0, (1, 2))])
    thinned = _with(LOCAL, 1, recipe.smoothing.gaps[:-1])
    before, after = (maps.classes(local, each) for each in (recipe, thinned))
    return thinned if _share_by_class(before, before != after) < _MOST_MOVED else recipe


def by_labels(recipe: Recipe, effort: float) -> Recipe:
    """More labels are harder to memorise, so they need less noise and can fill a larger network."""
    recipe = replace(recipe, noise=round(STROKE_NOISE / effort**0.6, 2))
    if effort < _AMPLE_EFFORT:
        return recipe
    return replace(recipe, levels=5, width=recipe.width * max(recipe.grid, 1))


def with_more_smoothing(recipe: Recipe) -> Recipe:
    """With twice the smoothing, where the classes are broad regions."""
    if recipe.grid < REGIONS.grid:
        return recipe
    gaps = recipe.smoothing.gaps
    return _with(recipe, recipe.grid, (*gaps, 2 * gaps[-1]))


def _with(recipe: Recipe, grid: int, gaps: tuple[int, ...]) -> Recipe:
    return replace(recipe, grid=grid, smoothing=replace(recipe.smoothing, gaps=gaps))


def _dense(recipe: Recipe) -> Recipe:
    """The same smoothing, on features at every pixel."""
    return _with(recipe, 0, (1, 2, 4, 8, 16)[: len(recipe.smoothing.gaps) + recipe.grid])


def _is_local(maps: "_Maps", structures: Fit, local: Fit) -> bool:
    """Whether context has next to nothing to mend, and changes only the local fit's borders."""
    if maps.fitter.describer.bank.is_pretrained:  # those features are all context
        return False
    if maps.error(local, LOCAL) > max(_MOST_LOCAL_ERROR, maps.error(structures, STRUCTURES)):
        return False
    classes, inner = maps.classes(structures, STRUCTURES), maps.inner(structures, STRUCTURES)
    differs = maps.classes(local, LOCAL) != classes
    # Broad regions have little border, so sharp borders win little there.
    most = np.clip(_overturned(maps, structures, STRUCTURES, REGIONS), *_MOST_CHANGED_BY_CONTEXT)
    return _share_by_class(classes[inner], differs[inner]) < float(most)


def _coarsest(maps: "_Maps", fit: Fit, fitted: Recipe, candidates: Sequence[Recipe]) -> Recipe:
    """The first candidate whose grid and smoothing keep the details of which a fit is sure."""
    safe = (each for each in candidates if _overturned(maps, fit, fitted, each) < _MOST_OVERTURNED)
    return next(safe, _finest(fitted))


def _overturned(maps: "_Maps", fit: Fit, fitted: Recipe, candidate: Recipe) -> float:
    """The share of a class that a candidate's grid and smoothing change, though a fit is sure."""
    classes, sure = maps.classes(fit, _finest(fitted)), maps.sure(fit, _finest(fitted))
    tried = replace(fitted, grid=candidate.grid, smoothing=candidate.smoothing)
    return _share_by_class(classes, sure & (maps.classes(fit, tried) != classes))


def _finest(recipe: Recipe) -> Recipe:
    return _with(recipe, 0, (1,))


class _Maps:
    """What fits make of some sites, as one row of pixels.

    It holds every third pixel, so that all phases of a grid take part.
    """

    def __init__(
        self, fitter: Fitter, judge: ValidationSet, sites: Sequence[TrainingWindow]
    ) -> None:
        self.fitter, self._judge, self._sites = fitter, judge, sites
        self._predictions = cache(self._predicted)

    def error(self, fit: Fit, recipe: Recipe) -> float:
        """On the judge's labels, every class counting alike."""
        answers = self._judge.answers(self.fitter.model(recipe, fit))
        return answers.error(np.ones(256)) if answers else 0.0

    def classes(self, fit: Fit, recipe: Recipe) -> Labels:
        return np.concatenate([labels.ravel() for labels, _ in self._predictions(fit, recipe)])

    def sure(self, fit: Fit, recipe: Recipe) -> PixelMask:
        return np.concatenate([sure.ravel() for _, sure in self._predictions(fit, recipe)])

    def inner(self, fit: Fit, recipe: Recipe) -> PixelMask:
        """Away from the borders between classes."""
        maps = (labels for labels, _ in self._predictions(fit, recipe))
        return np.concatenate([morphological_gradient(each, 5).ravel() == 0 for each in maps])

    def _predicted(self, fit: Fit, recipe: Recipe) -> list[tuple[Labels, PixelMask]]:
        model, parts = self.fitter.model(recipe, fit), []
        for site in self._sites:
            source = site.source
            found = model.predict(
                source.raster, site.window, source.normalisations[0], uncertainty=True
            )
            assert found.uncertainty is not None
            parts.append((found.labels[::3, ::3], found.uncertainty[::3, ::3] < 1 - _SURE_LEAD))
        return parts


def _share_by_class(classes: Labels, marked: PixelMask) -> float:
    """The mean over the classes that are large enough to tell; no-data is none."""
    sizes, counts = (np.bincount(classes, weights, 256)[1:] for weights in (None, marked))
    large = sizes >= min(_FEWEST_PIXELS, max(sizes.max(), 1))
    return float(np.mean(counts[large] / sizes[large])) if large.any() else 0.0
