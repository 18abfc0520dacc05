"""Fitting a diabolo to rows that are known to be sound.

`Diabolo` adds scikit-learn's interface and checks of the input. Training on images needs neither,
and scikit-learn is slow to import.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.extractors import base
from imgfeat.extractors.base import UNLABELLED, Classes
from imgfeat.extractors.neural.backprop import DiaboloNetwork, network_inputs
from imgfeat.extractors.neural.devices import Device, one_thread
from imgfeat.extractors.neural.initialisation import (
    LayerSizes,
    linear_start,
    nguyen_widrow_start,
    random_start,
    with_noise,
)
from imgfeat.extractors.neural.loss import Loss, TrainingRows
from imgfeat.extractors.neural.schedule import Schedule
from imgfeat.extractors.scatter import (
    Scatter,
    deviations,
    fisher_directions,
    principal_directions,
)
from imgfeat.extractors.targets import Strategy, Targets, class_targets
from imgfeat.layers import Activation, Affine, Layers, Table

Start = Literal["fisher", "pca", "minor", "random", "nguyen-widrow"]
RowsAndLabels = tuple[Table, NDArray[Any] | None]

_ACTIVATIONS = ("relu", "tanh", "logistic", "identity")
_UNITS_PER_DIMENSION, _LEAST_UNITS = 6, 32
_SAMPLE_ROWS = 12_000  # enough for class means and scatter matrices
_START_RIDGE = 1e-4


class _Parts(NamedTuple):
    encoder: list[Affine]
    decoder: list[Affine]
    head: list[Affine]


@dataclass(eq=False, repr=False)
class DiaboloTrainer(Schedule):
    """The options of `Diabolo`, which are described there, and the weights of the last fit."""

    dimensions: int = 2
    encoder: Sequence[int] | None = None
    decoder: Sequence[int] | None = None
    activation: Activation = "relu"
    bottleneck: Activation = "identity"
    targets: Strategy = "means"
    targets_per_class: int = 3
    cross_entropy: float = 0.0
    standardise: bool | None = True
    start: Start = "fisher"
    start_spread: float = 1.5
    start_noise: float = 0.5
    balanced: bool = True
    unlabelled_share: float | None = 0.25
    warm_start: bool = False
    device: str = "cpu"
    random_state: int | None = 0

    def train(
        self, rows: Table, labels: NDArray[Any] | None, *, validation: RowsAndLabels | None = None
    ) -> Self:
        """As `Diabolo.fit`, for finite floats. Leaves the network in ``layers_`` and ``head_``."""
        self._check_options()
        rng, device = base.generator(self.random_state), Device(self.device)
        warm = self._is_warm
        if warm and self._layout() != self._fitted_layout:
            raise ImgfeatError("A warm start cannot change the network's layers. Fit afresh.")
        rows, classes = self._number_classes(rows, labels, first=not warm)
        sample = _sample(classes, rng)
        if not warm:
            self.centre_, self.scale_ = self._scaling(rows)
        inputs = network_inputs(rows, self.centre_, self.scale_)
        some = inputs[sample, :-1].astype(np.float64), classes[sample]
        scatter, targets = self._statistics(*some, rng)
        parts = self._parts if warm else self._first_parts(*some, scatter, targets, rng)
        basis = self._output_basis(targets, classes)
        learn = self._training_rows(inputs, classes, targets, basis, device, rng)
        held_out = None
        if validation is not None:
            rows, classes = self._number_classes(*validation, first=False, learning=False)
            if targets is not None and (learn.classes >= 0).all():  # no row learns to be itself
                rows, classes = _labelled_rows(rows, classes)
            inputs = network_inputs(rows, self.centre_, self.scale_)
            held_out = self._training_rows(inputs, classes, targets, basis, device, rng)
        self._train_parts(parts, basis, learn, held_out, rng)
        self._fitted_layout: object = self._layout()
        self.targets_ = None if targets is None else self._unscale(targets.points)
        return self

    @property
    def _is_warm(self) -> bool:
        return self.warm_start and hasattr(self, "layers_")

    @property
    def _reads_labels(self) -> bool:
        return self.targets != "inputs" or bool(self.cross_entropy)

    @property
    def _classifies(self) -> bool:
        return self.targets in ("classes", "none")

    @property
    def _noise(self) -> Table:
        return np.asarray(self.input_noise if self.optimiser == "adamw" else 0.0, np.float64)

    def _scaling(self, rows: Table) -> tuple[Table, Table]:
        centre, scale = base.centre_and_scale(rows, by_column=bool(self.standardise))
        return centre, np.ones_like(scale) if self.standardise is None else scale

    def _unscale(self, outputs: Table) -> Table:
        return outputs if self._classifies else outputs * self.scale_ + self.centre_

    def _check_options(self) -> None:
        base.require_choice("activation", self.activation, _ACTIVATIONS)
        base.require_choice("bottleneck activation", self.bottleneck, _ACTIVATIONS)
        base.require_choice("target strategy", self.targets, get_args(Strategy))
        base.require_choice("start", self.start, get_args(Start))
        self._check_schedule()
        base.require_at_least(
            1, dimensions=self.dimensions, targets_per_class=self.targets_per_class
        )
        base.require_at_least(0, cross_entropy=self.cross_entropy, start_noise=self.start_noise)
        base.require_at_least(1e-6, start_spread=self.start_spread)
        for units in (*(self.encoder or ()), *(self.decoder or ())):
            base.require_at_least(1, **{"A hidden layer's size": units})
        base.require_share(unlabelled_share=self.unlabelled_share or 0)
        if self.targets == "none" and not self.cross_entropy:
            raise ImgfeatError("Without targets there is nothing to learn. Set cross_entropy.")

    def _number_classes(
        self, rows: Table, labels: NDArray[Any] | None, *, first: bool, learning: bool = True
    ) -> tuple[Table, Classes]:
        """Rows and class numbers. Only the ``first`` table may bring new classes."""
        if labels is None or not self._reads_labels:
            labels = np.full(len(rows), UNLABELLED)
        names, classes = base.encode_labels(labels)
        if first or (learning and not len(getattr(self, "classes_", ()))):
            self.classes_ = names
        elif len(unknown := names[~np.isin(names, self.classes_)]):
            raise ImgfeatError(
                f"Class {unknown[0]} is not among the rows first learnt from. "
                "Fit afresh with rows of every class."
            )
        elif len(names):
            classes = np.append(np.searchsorted(self.classes_, names), UNLABELLED)[classes]
        if self._classifies and not len(names):
            raise ImgfeatError(f"Targets {self.targets!r} need labelled rows. Give y as well.")
        if len(names) and (self._classifies or self.unlabelled_share == 0):
            return _labelled_rows(rows, classes)
        return rows, classes

    def _statistics(
        self, rows: Table, classes: Classes, rng: np.random.Generator
    ) -> tuple[Scatter | None, Targets | None]:
        if len(np.unique(classes[classes >= 0])) < len(self.classes_):
            raise ImgfeatError("A warm start needs rows of every class. Add them or fit afresh.")
        if not len(self.classes_):
            return None, None
        scatter = Scatter.of(rows, classes, balanced=self.balanced)
        scatter = scatter.regularise(_START_RIDGE, self._noise**2)
        return scatter, class_targets(
            self.targets, rows, classes, scatter, per_class=self.targets_per_class, rng=rng
        )

    def _shapes(self) -> tuple[LayerSizes, LayerSizes]:
        usual = [max(_UNITS_PER_DIMENSION * self.dimensions, _LEAST_UNITS)]
        encoder, decoder = (
            [(units, self.activation) for units in (usual if sizes is None else sizes)]
            for sizes in (self.encoder, self.decoder)
        )
        return [*encoder, (self.dimensions, self.bottleneck)], decoder

    def _layout(self) -> object:
        return self._shapes(), self.targets if self._classifies else "columns"

    def _first_parts(
        self,
        rows: Table,
        classes: Classes,
        scatter: Scatter | None,
        targets: Targets | None,
        rng: np.random.Generator,
    ) -> _Parts:
        goals = rows
        if targets is not None:
            goals = targets.points[targets.assign(rows, classes, rng)]
            if not self._classifies:
                goals[classes < 0] = rows[classes < 0]
        encoder, decoder = self._shapes()
        if self.start == "random":
            layers = random_start(rows.shape[1], [*encoder, *decoder], goals.shape[1], rng)
        elif self.start == "nguyen-widrow":
            layers = nguyen_widrow_start(rows, [*encoder, *decoder], goals.shape[1], rng)
        else:
            mapping = self._linear_mapping(rows, scatter)
            codes = np.column_stack([mapping(rows), np.ones(len(rows))])
            best = np.linalg.lstsq(codes.T @ codes, codes.T @ goals)[0].T
            back = Affine(best[:, :-1], best[:, -1])
            layers = linear_start(mapping, back, [*encoder, *decoder], spread=self.start_spread)
            layers = with_noise(layers, self.start_noise, rng)
        depth = len(encoder)
        return _Parts(layers[:depth], [] if self.targets == "none" else layers[depth:], [])

    def _linear_mapping(self, rows: Table, scatter: Scatter | None) -> Affine:
        """Step 1 of the start, scaled to unit variance under the noise of training."""
        count = min(self.dimensions, rows.shape[1])
        if self.start == "fisher" and scatter is not None:
            covariance, directions = scatter.mixture, fisher_directions(scatter, count)
        else:
            covariance = rows.T @ rows / len(rows) + self._noise**2 * np.eye(rows.shape[1])
            order = -1 if self.start == "minor" else 1
            directions = principal_directions(covariance)[:, ::order][:, :count]
        weights = (directions / deviations(directions, covariance)).T
        return Affine(weights[np.arange(self.dimensions) % count], np.zeros(self.dimensions))

    def _output_basis(self, targets: Targets | None, classes: Classes) -> Table | None:
        """Orthonormal columns that span the targets, where that is narrower than the table.

        The decoder then needs to put out only those coordinates: the same loss for less work.
        The papers' optimisers keep the papers' network.
        """
        if self.optimiser != "adamw" or targets is None or (classes < 0).any():
            return None
        count, outputs = targets.points.shape
        return np.linalg.qr(targets.points.T)[0] if 2 * count < outputs else None

    def _training_rows(
        self,
        inputs: Table,
        classes: Classes,
        targets: Targets | None,
        basis: Table | None,
        device: Device,
        rng: np.random.Generator,
    ) -> TrainingRows:
        goals, goal_of = None, classes
        if targets is not None:
            goals = device.put(targets.points if basis is None else targets.points @ basis)
            goal_of = targets.assign(inputs[:, :-1], classes, rng)
        share = self.unlabelled_share
        return TrainingRows(
            device, device.put(inputs), classes, goals, goal_of, self.balanced, share
        )

    def _train_parts(
        self,
        parts: _Parts,
        basis: Table | None,
        learn: TrainingRows,
        validation: TrainingRows | None,
        rng: np.random.Generator,
    ) -> None:
        encoder, decoder, head = parts
        if self.cross_entropy and len(self.classes_) and not head:
            head = random_start(encoder[-1].outputs, [], len(self.classes_), rng)
        outputs = decoder[-1].outputs if decoder else 1
        network = DiaboloNetwork(
            learn.device, encoder, _change_basis(decoder, basis, back=False), head
        )
        loss = Loss(network, outputs, self.cross_entropy)
        with one_thread():
            self.n_iter_, self.validation_loss_ = self._run_rounds(loss, learn, validation, rng)
        if not np.isfinite(learn.device.get(network.weights)).all():
            raise ImgfeatError(f"Training diverged at rate {self.rate}. Lower the rate.")
        decoder = _change_basis(network.decoder.layers(), basis, back=True)
        self._parts: _Parts = _Parts(network.encoder.layers(), decoder, network.head.layers())
        self.head_: Layers = tuple(self._parts.head)
        self.layers_ = base.on_raw_columns(self._parts.encoder, self.centre_, self.scale_)


def _labelled_rows(rows: Table, classes: Classes) -> tuple[Table, Classes]:
    known = classes >= 0
    if not known.any():
        raise ImgfeatError("The validation rows have no labels. Give their labels too.")
    return (rows, classes) if known.all() else (rows[known], classes[known])


def _sample(classes: Classes, rng: np.random.Generator) -> Classes:
    """Row numbers for statistics: all of a short table, and some of every class of a long one."""
    numbers, counts = np.unique(classes, return_counts=True)
    share = _SAMPLE_ROWS / len(classes)
    least = _SAMPLE_ROWS // (4 * len(numbers)) + 1
    return np.concatenate(
        [
            base.subsample(np.flatnonzero(classes == number), max(least, round(count * share)), rng)
            for number, count in zip(numbers, counts, strict=True)
        ]
    )


def _change_basis(decoder: list[Affine], basis: Table | None, *, back: bool) -> list[Affine]:
    """The decoder with its output in the coordinates of ``basis``, or ``back`` from them."""
    if basis is None or not decoder:
        return decoder
    turn = basis if back else basis.T
    return [*decoder[:-1], Affine(turn @ decoder[-1].weights, turn @ decoder[-1].bias)]
