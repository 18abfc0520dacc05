"""How training chooses its recipe, from a few robust defaults and clear gains only."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from imgfeat.engine.smoothing import Smoothing
from imgfeat.images import in_memory
from imgfeat.layers import Table
from imgfeat.pipelines.training.fitting import Fit, Fitter
from imgfeat.pipelines.training.judging import Answers
from imgfeat.pipelines.training.recipe import STROKE_NOISE, Recipe
from imgfeat.pipelines.training.sites import Site

# From broad regions to hair lines. Smoothing supplies the context of broad regions, so they get
# fewer levels, with which strokes are harder to memorise, and can afford a wider network. They
# may differ only in the direction of their texture, whereas small things lie any way round.
REGIONS = Recipe(levels=3, upright=True, width=96, grid=2, smoothing=Smoothing((1, 2, 4), 5.0))
_FINER = (
    Recipe(grid=1, smoothing=Smoothing((1, 2, 4), 16.0)),
    Recipe(grid=1, smoothing=Smoothing((1, 2), 16.0)),
    Recipe(grid=0, smoothing=Smoothing((1, 2), 16.0)),
)
_FINEST = Recipe(grid=0, smoothing=Smoothing((1,), 16.0))
_SURE_LEAD = 0.5
_MOST_OVERTURNED = 0.025
_LEAST_GAIN = 0.005
_PRIORS = 0.0, 0.75, 1.0
_POWERS = np.geomspace(0.5, 2.0, 13)

# Each is tried on its own against the defaults.
VARIANTS: dict[str, Callable[[Recipe], dict[str, Any]]] = {
    "depth": lambda base: {"levels": 5 if base.levels == 3 else 3},
    "upright": lambda base: {"upright": not base.upright},
    "row": lambda base: {"upright": True, "row": True},
    "per_image": lambda base: {"per_image": True},
    "capacity": lambda base: (
        {"noise": base.noise / 2, "width": base.width * (3 if base.grid > 1 else 2) // 2}
        if base.noise > STROKE_NOISE / 2
        else {"noise": base.noise * 2}
    ),
}
# These can fail badly on images unlike the training images, which validation cannot show.
_RISKY, _RISKY_LEAST_GAIN, _RISKY_ERRORS = ("row", "per_image"), 0.02, 1.5
_AMPLE_EFFORT = 4


def by_labels(recipe: Recipe, effort: float) -> Recipe:
    """More labels are harder to memorise, so they need less noise and can fill a larger network."""
    recipe = replace(recipe, noise=round(STROKE_NOISE / effort**0.6, 2))
    if effort < _AMPLE_EFFORT:
        return recipe
    return replace(recipe, levels=5, width=recipe.width * max(recipe.grid, 1))


def by_detail(
    fitter: Fitter, fit: Fit, fitted: Recipe, sites: Sequence[Site], thin: bool
) -> Recipe:
    """The coarsest recipe that keeps the details of which a first model is sure.

    This needs no labels. Strokes keep to the middle of things, so validation would not notice
    that thin lines and small objects are being smoothed away.
    """
    rasters = [in_memory(site.source.raster) for site in sites]

    def chances(recipe: Recipe) -> Table:
        model = fitter.model(replace(fitted, grid=recipe.grid, smoothing=recipe.smoothing), fit)
        parts = []
        for site, raster in zip(sites, rasters, strict=True):
            found = model.predict(raster, site.window, site.source.surveys[0], probabilities=True)
            assert found.probabilities is not None
            parts.append(found.probabilities[:, ::3, ::3].reshape(len(fitter.legend.classes), -1))
        return np.concatenate(parts, axis=1)

    detailed = chances(_FINEST)
    classes, ranked = detailed.argmax(axis=0), np.sort(detailed, axis=0)
    sure, sizes = ranked[-1] - ranked[-2] > _SURE_LEAD, np.bincount(classes)
    for recipe in (REGIONS, *_FINER):
        if not thin:  # the same smoothing, on features at every pixel
            gaps = (1, 2, 4, 8, 16)[: len(recipe.smoothing.gaps) + recipe.grid]
            recipe = replace(recipe, grid=0, smoothing=replace(recipe.smoothing, gaps=gaps))
        overturned = np.bincount(classes, sure & (chances(recipe).argmax(axis=0) != classes))
        if np.mean(overturned[sizes > 0] / sizes[sizes > 0]) < _MOST_OVERTURNED:
            return recipe
    return _FINEST


@dataclass(frozen=True, eq=False)
class Chooser:
    shares: Table  # by label
    wary: bool  # there is one small validation set, so every change is a risk

    def prefers(
        self, rival: Answers | None, standing: Answers | None, *, risky: bool = False
    ) -> float:
        """How far a rival's gain is beyond chance; 0 if it is not."""
        if rival is None or standing is None:
            return 0.0
        gain, error = rival.gain_over(standing, self.shares)
        risky = risky or self.wary
        bar = max(_RISKY_ERRORS * error, _RISKY_LEAST_GAIN) if risky else max(error, _LEAST_GAIN)
        return max(gain - bar, 0.0)

    def combined(
        self, base: Recipe, standing: Answers | None, rivals: dict[str, Answers | None]
    ) -> Recipe:
        """The defaults with every variant that gains, and the best weight of class shares."""
        if standing is None:
            return base
        recipe = base
        for name, answers in rivals.items():
            # The row has to earn its place beside upright copies alone, too.
            earned = name != "row" or base.upright or self.prefers(answers, rivals["upright"])
            if earned and self.prefers(answers, standing, risky=name in _RISKY):
                recipe = replace(recipe, **VARIANTS[name](base))
        shares = self.shares[standing.numbers]
        gains = {base.prior: 0.0} | {
            prior: self.prefers(
                standing.adjusted(odds=shares ** (prior - base.prior)), standing, risky=True
            )
            for prior in _PRIORS
        }
        return replace(recipe, prior=max(gains, key=lambda prior: gains[prior]))

    def calibrated(self, recipe: Recipe, answers: Answers) -> Recipe:
        """Only half way to the best power, as a few strokes are a noisy sample of the images."""
        best = min(_POWERS, key=lambda p: answers.adjusted(power=p).surprise(self.shares))
        power = round(float(best) ** 0.5, 2)
        return replace(recipe, smoothing=replace(recipe.smoothing, power=power))


def widened(recipe: Recipe) -> Recipe:
    """With twice the smoothing, where the classes are broad regions."""
    if recipe.grid < REGIONS.grid:
        return recipe
    gaps = recipe.smoothing.gaps
    return replace(recipe, smoothing=replace(recipe.smoothing, gaps=(*gaps, 2 * gaps[-1])))
