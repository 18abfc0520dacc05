"""One model from the diabolo and the spatial stage."""

from dataclasses import dataclass, replace

import numpy as np

from imgfeat.engine.smoothing import Smoothing
from imgfeat.engine.spatial import SpatialStage
from imgfeat.model import Model
from imgfeat.model.neighbours import NEIGHBOUR_WEIGHT
from imgfeat.pipelines.training.class_areas import (
    bias_for_borders,
    bias_for_strokes,
    bias_from_labels,
    bias_from_pixels,
)
from imgfeat.pipelines.training.fitting import Fit, Fitter
from imgfeat.pipelines.training.image_windows import TrainingWindow
from imgfeat.pipelines.training.recipe import FINE, Recipe
from imgfeat.pipelines.training.selection import calibration_power, diabolo_weight
from imgfeat.pipelines.training.validation import ValidationSet

_MORE_PRIOR = 1.2  # the mixture is surer than the diabolo, so shares must weigh more to move it


@dataclass(frozen=True, eq=False)
class Mixture:
    fitter: Fitter
    recipe: Recipe
    diabolo_weight: float = 1.0
    power: float = 1.0  # that calibrates the probabilities

    @classmethod
    def validate(
        cls,
        fitter: Fitter,
        recipe: Recipe,
        held_out: ValidationSet,
        fit: Fit,
        stage: SpatialStage | None,
    ) -> "Mixture":
        """With the weight and the power that held-out labels support."""
        found, weight = held_out.predictions(fitter.model(recipe, fit)), 1.0
        if stage is not None:
            alone = held_out.predictions(cls(fitter, recipe, 0).model(fit, stage))
            has_context = recipe.is_broad or fitter.describer.bank.is_pretrained
            weight = diabolo_weight(has_context, alone, found, fit.shares_by_label)
            found = alone.mix(found, weight) if alone and found else None
        return cls(fitter, recipe, weight, calibration_power(found, fit.shares_by_label))

    def model(self, fit: Fit, stage: SpatialStage | None) -> Model:
        """The geometric mean of the two, each with the fit's class priors; not calibrated."""
        model = self.fitter.model(self.recipe, fit)
        if stage is None:
            return model
        sigma, own = self.fitter.method.smoothing or 0, 1 - self.diabolo_weight
        stage = replace(
            _scale_scores(stage, len(model.legend.classes), own),
            diabolo_weight=self.diabolo_weight,
            smoothing=Smoothing.of_sigma(sigma, 0, FINE.edge),
        )
        return replace(model, spatial=stage).with_bias(
            own * self.fitter.log_priors(self.recipe, fit)
        )

    def with_true_areas(
        self,
        fit: Fit,
        stage: SpatialStage | None,
        labelled: ValidationSet,
        pool: list[TrainingWindow],
    ) -> Model:
        """`model`, biased to the class areas of labels that cover the images, or those expected."""
        model = self.model(fit, stage)
        if self.fitter.known_shares is not None:
            return model.with_bias(bias_from_labels(model, labelled))
        applied, power = self.fitter.log_priors(self.recipe, fit), self.recipe.prior * _MORE_PRIOR
        bias = bias_from_pixels(model, applied, power, pool)
        bias += bias_for_borders(model.with_bias(bias), labelled)
        if not self.recipe.is_broad:  # whose priors are mild
            bias += bias_for_strokes(model.with_bias(bias), applied + bias, labelled)
        return model.with_bias(bias)

    def calibrate(self, model: Model) -> Model:
        """The last touches. Smoothing along z waits until now, as it triples a plane's cost."""
        if model.needs_volume and self.fitter.method.smoothing != 0:
            model = replace(model, neighbour_weight=NEIGHBOUR_WEIGHT)
        if model.spatial is None:
            return replace(model, smoothing=replace(model.smoothing, power=self.power))
        stage = _scale_scores(model.spatial, len(model.legend.classes), self.power)
        return replace(
            model, spatial=replace(stage, diabolo_weight=stage.diabolo_weight * self.power)
        )


def _scale_scores(stage: SpatialStage, classes: int, factor: float) -> SpatialStage:
    *layers, last = stage.head
    factors = np.where(np.arange(last.outputs) < classes, factor, 1).astype(np.float32)
    last = replace(
        last, weights=last.weights * factors[:, None, None, None], bias=last.bias * factors
    )
    return replace(stage, head=(*layers, last))
