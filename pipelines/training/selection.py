"""Which changes to the starting recipe the validation labels support: clear gains only."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from imgfeat.layers import Table
from imgfeat.pipelines.training.recipe import STROKE_NOISE, Recipe
from imgfeat.pipelines.training.validation import ValidationPredictions

_LEAST_GAIN = 0.005
_FREQUENT_ERROR = 0.08
# Only higher ones are tried. Strokes would often favour a lower one, as they do not show how it
# fattens rare classes.
_PRIORS = 0.75, 1.0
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
_RISKY, _RISKY_LEAST_GAIN, _RISKY_ERRORS = ("row", "per_image", "capacity"), 0.02, 1.5


@dataclass(frozen=True, eq=False)
class RecipeSelector:
    shares: Table  # by label
    wary: bool  # there is one small validation set, so every change is a risk

    def prefers(
        self,
        rival: ValidationPredictions | None,
        standing: ValidationPredictions | None,
        *,
        risky: bool = False,
    ) -> float:
        """How far a rival's gain is beyond chance; 0 if it is not."""
        if rival is None or standing is None:
            return 0.0
        gain, error = rival.gain_over(standing, self.shares)
        risky = risky or self.wary
        bar = max(_RISKY_ERRORS * error, _RISKY_LEAST_GAIN) if risky else max(error, _LEAST_GAIN)
        return max(gain - bar, 0.0)

    def combine(
        self,
        base: Recipe,
        standing: ValidationPredictions | None,
        rivals: dict[str, ValidationPredictions | None],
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
                standing.adjust(odds=shares ** (prior - base.prior)), standing, risky=True
            )
            for prior in _PRIORS
            if prior > base.prior
        }
        return replace(recipe, prior=max(gains, key=lambda prior: gains[prior]))

    def widens(self, wider: ValidationPredictions, standing: ValidationPredictions) -> bool:
        """Whether to smooth more.

        Where even the middles of regions are often wrong, that mends more than it costs at their
        borders. Where they are nearly all right, only the cost is left.
        """
        if standing.error(self.shares) > _FREQUENT_ERROR:
            return not self.prefers(standing, wider)
        return bool(self.prefers(wider, standing))

    def calibrate(self, recipe: Recipe, answers: ValidationPredictions) -> Recipe:
        """Only half way to the best power, as a few strokes are a noisy sample of the images."""
        best = min(_POWERS, key=lambda p: answers.adjust(power=p).log_loss(self.shares))
        power = round(float(best) ** 0.5, 2)
        return replace(recipe, smoothing=replace(recipe.smoothing, power=power))
