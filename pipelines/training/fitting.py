"""One fit of an extractor and a classifier, and the model that a recipe makes of it."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from imgfeat.describing import Describer
from imgfeat.errors import ImgfeatError
from imgfeat.extractors.base import UNLABELLED, centre_and_scale, on_raw_columns, subsample
from imgfeat.extractors.neural.trainer import DiaboloTrainer
from imgfeat.layers import Affine, Layers, Prototypes, Table, apply_layers, fold_layers
from imgfeat.legend import Legend
from imgfeat.model import Model
from imgfeat.model.novelty import FeatureStatistics
from imgfeat.pipelines.training.class_areas import expected_shares
from imgfeat.pipelines.training.feature_tables import (
    ORIGINAL,
    TURNED,
    UPRIGHT,
    FeatureRows,
    FeatureTables,
)
from imgfeat.pipelines.training.recipe import STROKE_NOISE, Method, Recipe
from imgfeat.regions import Role

_SECOND_LAYER = 18, 24  # behind a narrow first layer, and behind a wide one
_DECODER = 32
_NOISE_GROWTH = 1.3  # for each pyramid level: coarse features memorise strokes most easily
_BATCH = 320
_UNLABELLED_SHARE = 0.2  # of a batch; these rows learn to reproduce themselves
_ROW_NOISE = 0.3
_VALIDATION_ROWS = 2000
_CLASSIFIER_ROWS = 1500  # for each class
_MOST_PROTOTYPES, _PROTOTYPE_AXES = 256, 16
NEVER = -30.0  # the score of a class that has no labels
_LEAST_SHARE = 0.005


class TooFewClassesError(ImgfeatError):
    """There is nothing to tell apart."""


@dataclass(frozen=True, eq=False)
class Fit:
    encoder: Layers
    classifier: Layers  # with equal priors
    numbers: NDArray[np.int64]  # of the classes that it learned
    shares: Table  # of those classes in the images
    typical: FeatureStatistics
    diabolo: DiaboloTrainer | None  # to go on from

    @property
    def shares_by_label(self) -> Table:
        shares = np.full(256, _LEAST_SHARE)
        shares[self.numbers] = self.shares
        return shares


@dataclass(frozen=True, eq=False)
class Fitter:
    method: Method
    describer: Describer  # with every feature that the rows hold
    legend: Legend
    pixel_size_um: float | None
    known_shares: Table | None  # by label, where the labels cover the images

    def fit(
        self,
        recipe: Recipe,
        steps: int,
        scored: bool,
        feature_tables: FeatureTables,
        start: Fit | None = None,
        taught: FeatureRows | None = None,
    ) -> Fit:
        """A ``scored`` fit learns from the learn set alone, and stops on the validation set."""
        describer, (labelled, pool) = recipe.describer(self.describer), feature_tables
        columns = describer.bank.columns_in(self.describer.bank)

        def features(rows: FeatureRows, chosen: NDArray[np.bool_] | NDArray[np.intp]) -> Table:
            return rows.features[chosen].take(columns, axis=1)

        learn = (labelled.kinds != TURNED) | (not recipe.upright)
        learn &= (labelled.kinds != UPRIGHT) | (not recipe.is_local)
        learn &= (labelled.roles == Role.LEARN) | (not scored)
        numbers = np.unique(labelled.labels[learn]).astype(np.int64)
        if len(numbers) < 2:
            raise TooFewClassesError(
                "Fewer than two classes have labelled pixels that hold data. Label another class."
            )
        # A short fit draws only so many rows, and copying the rest would cost as much as the fit.
        most = steps * _BATCH // 2 + 1
        if (count := np.count_nonzero(learn)) > most:
            spared = np.bincount(labelled.labels[learn], minlength=256) < _CLASSIFIER_ROWS
            draws = np.random.default_rng(self.method.seed).random(len(learn))
            learn &= spared[labelled.labels] | (draws < most / count)
        free = features(pool, (pool.roles == Role.LEARN) | (not scored))
        tables, labels = [features(labelled, learn)], [labelled.labels[learn].astype(np.int64)]
        if taught is not None:
            known = np.isin(taught.labels, numbers)
            tables, labels = [*tables, taught.features[known]], [*labels, taught.labels[known]]
        rows = np.concatenate([*tables, free])
        classes = np.concatenate([*labels, np.full(len(free), UNLABELLED)])

        diabolo = None
        if self.method.extractor == "diabolo":
            held = (labelled.roles == Role.VALIDATION) & (labelled.kinds == ORIGINAL) & scored
            at = np.flatnonzero(held & np.isin(labelled.labels, numbers))
            at = at[:: len(at) // _VALIDATION_ROWS + 1]
            validation = features(labelled, at), labelled.labels[at].astype(np.int64)
            diabolo = self._diabolo(recipe, describer, steps, numbers, start)
            diabolo.train(rows, classes, validation=validation if len(at) else None)
            encoder = diabolo.layers_
        else:
            encoder = self._other_extractor(rows, classes, len(numbers))
        if diabolo and self.method.is_default:
            classifier = diabolo.head_
        else:
            classifier = self._other_classifier(encoder, rows, classes)
        everywhere = free if len(free) > 1 else rows
        shares = self._shares(encoder + classifier, everywhere, numbers, recipe.prior)
        return Fit(encoder, classifier, numbers, shares, FeatureStatistics.of(everywhere), diabolo)

    def log_priors(self, recipe: Recipe, fit: Fit) -> Table:
        """For each class of the legend; 0 for those that the fit did not learn."""
        return np.equal.outer(self.legend.numbers, fit.numbers) @ (
            recipe.prior * np.log(fit.shares)
        )

    def model(self, recipe: Recipe, fit: Fit) -> Model:
        learned = np.equal.outer(self.legend.numbers, fit.numbers)
        bias = np.where(learned.any(axis=1), self.log_priors(recipe, fit), NEVER)
        weighing = Affine(learned.astype(np.float64), bias)
        return Model(
            self.legend,
            recipe.describer(self.describer),
            fit.encoder,
            (*fit.classifier, weighing),
            recipe.smoothing,
            fit.typical,
            self.pixel_size_um,
        )

    def _diabolo(
        self,
        recipe: Recipe,
        describer: Describer,
        steps: int,
        numbers: NDArray[np.int64],
        start: Fit | None,
    ) -> DiaboloTrainer:
        entries = describer.bank.entries
        noise = np.array(
            [
                _ROW_NOISE if entry.filter == "row" else _NOISE_GROWTH ** (entry.level - 1)
                for entry in entries
            ]
        )
        centres = [name.endswith(".centre@1") for name in describer.names]
        noise = noise[describer.bank.owners] * np.where(centres, recipe.centre_noise, 1)
        strength = recipe.noise / STROKE_NOISE
        diabolo = DiaboloTrainer(
            self.method.dimensions or min(max(len(numbers), 6), 24),
            encoder=(recipe.width, max(_SECOND_LAYER[recipe.width > 48], len(numbers))),
            decoder=(_DECODER,),
            cross_entropy=1.0,
            batch_size=_BATCH,
            unlabelled_share=_UNLABELLED_SHARE,
            warm_start=True,
            device=self.method.device,
            random_state=self.method.seed,
        )
        if start and start.diabolo and np.array_equal(start.numbers, numbers):
            diabolo = deepcopy(start.diabolo)
        diabolo.steps, diabolo.input_noise = steps, (recipe.noise * noise).tolist()
        diabolo.input_blend, diabolo.weight_decay = 0.3 * strength, 0.5 * strength**2
        return diabolo

    def _other_extractor(self, rows: Table, classes: NDArray[np.int64], count: int) -> Layers:
        from imgfeat.extractors import extractor_named  # scikit-learn is slow to import

        at = self._balanced_sample(classes, np.unique(classes))
        centre, scale = centre_and_scale(rows[at])
        dimensions = self.method.dimensions or min(max(count, 3), 7)
        extractor = extractor_named(self.method.extractor, dimensions, self.method.seed)
        extractor.fit((rows[at] - centre) / scale, classes[at])
        unchanged = Affine(np.eye(len(centre)), np.zeros(len(centre)))
        layers = _with_short_prototypes(extractor.layers())
        return fold_layers([*on_raw_columns([unchanged], centre, scale), *layers])

    def _other_classifier(self, encoder: Layers, rows: Table, classes: NDArray[np.int64]) -> Layers:
        from imgfeat.classifiers import classifier_named  # scikit-learn is slow to import

        at = self._balanced_sample(classes, np.unique(classes[classes != UNLABELLED]))
        name, seed = self.method.classifier or "mahalanobis", self.method.seed
        classifier = classifier_named(name, seed, most_prototypes=_MOST_PROTOTYPES)
        return classifier.fit(apply_layers(encoder, rows[at]), classes[at]).layers()

    def _balanced_sample(
        self, classes: NDArray[np.int64], numbers: NDArray[np.int64]
    ) -> NDArray[np.intp]:
        rng = np.random.default_rng(self.method.seed)
        return np.concatenate(
            [
                subsample(np.flatnonzero(classes == number), _CLASSIFIER_ROWS, rng)
                for number in numbers
            ]
        )

    def _shares(
        self, layers: Layers, rows: Table, numbers: NDArray[np.int64], prior: float
    ) -> Table:
        """Strokes over-represent rare classes, so shares come from unlabelled pixels."""
        if self.known_shares is not None:
            return np.maximum(self.known_shares[numbers], _LEAST_SHARE)
        shares = expected_shares(apply_layers(layers, rows), prior)
        return np.maximum(shares, _LEAST_SHARE)


def _with_short_prototypes(layers: Layers) -> Layers:
    """A map's nodes lie close to a few axes, and a search along those alone is far quicker."""
    first, *rest = layers
    if not isinstance(first, Prototypes) or first.inputs <= _PROTOTYPE_AXES:
        return layers
    spread = first.points - first.points.mean(axis=0)
    axes = np.linalg.svd(spread, full_matrices=False)[2][:_PROTOTYPE_AXES]
    short = Prototypes(first.points @ axes.T, first.values, first.neighbours)
    return (Affine(axes, np.zeros(len(axes))), short, *rest)
