"""The diabolo network: every variant of the thesis, and the MLP extractor, as one estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, validate_data

from imgfeat.errors import ImgfeatError
from imgfeat.extractors import base
from imgfeat.extractors.base import FLOATS, UNLABELLED, Classes, Extractor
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
from imgfeat.extractors.neural.schedule import Optimiser, Schedule
from imgfeat.extractors.scatter import (
    Scatter,
    deviations,
    fisher_directions,
    principal_directions,
)
from imgfeat.extractors.targets import Strategy, Targets, class_targets
from imgfeat.layers import Activation, Affine, Layers, Table, apply_layers

Start = Literal["fisher", "pca", "minor", "random", "nguyen-widrow"]

_ACTIVATIONS = ("relu", "tanh", "logistic", "identity")
_UNITS_PER_DIMENSION, _LEAST_UNITS = 6, 32
_SAMPLE_ROWS = 12_000  # enough for class means and scatter matrices
_START_RIDGE = 1e-4


class _Parts(NamedTuple):
    encoder: list[Affine]
    decoder: list[Affine]
    head: list[Affine]


@dataclass(eq=False, repr=False)
class Diabolo(Schedule, Extractor):
    """A network that squeezes rows through a bottleneck; the bottleneck is the features.

    Labelled rows are trained towards a target of their class, and rows labelled -1 towards
    themselves. Without labels it is non-linear PCA. One seed gives one model, and fits may run
    side by side in threads.

    Parameters
    ----------
    dimensions
        Units in the bottleneck.
    encoder, decoder
        Sizes of the hidden layers on each side; ``()`` makes that side linear. The default is
        one layer of six times ``dimensions``, and at least 32.
    activation, bottleneck
        Activations of the hidden layers and of the bottleneck: relu, tanh, logistic or identity.
    targets, targets_per_class
        ``means``; ``J1``, ``J2`` or ``J3``; ``targets_per_class`` by ``k-means`` or
        ``k-centres``; a ``random`` row of the class; the ``inputs``; one-hot ``classes``; or
        ``none``, which leaves only the head. The last two ignore unlabelled rows.
    cross_entropy
        Weight of the cross-entropy of a linear head on the bottleneck, beside the mean square
        error at the output. See :meth:`head_layers`.
    standardise
        Give each column unit variance. ``False`` scales all by one factor, ``None`` by none.
    start, start_spread, start_noise
        Begin as the ``fisher`` mapping (``pca`` without labels), ``pca``, the ``minor``
        components, small ``random`` weights, or MATLAB's ``nguyen-widrow`` ones. The spread is the
        standard deviation at the hidden units, the noise a share of a layer's mean absolute weight.
    optimiser, steps, rate
        ``adamw`` on minibatches; or on all rows, the thesis's ``adaptive`` descent, plain
        ``momentum``, ``conjugate`` gradients or ``lbfgs``. ``steps`` covers all rounds.
    momentum
        For ``adaptive`` and ``momentum``.
    batch_size, weight_decay, input_noise, input_blend
        For ``adamw``. The noise is in standard deviations of the scaled columns, for all or for
        each. Each row is also moved up to ``input_blend`` of the way to another row.
    balanced, unlabelled_share
        Weight classes equally; the weight of unlabelled rows (``None``: their share of the rows).
    patience
        End a round after so many steps without a lower validation loss. With a validation set the
        best weights are kept in any case.
    rounds, round_rows, validation_share
        Each round draws at most ``round_rows`` (learn, validation) rows per class, and splits off
        ``validation_share`` unless ``fit`` got a set. Three rounds without gain end the training.
    warm_start
        Go on from the last fit's weights and scaling.
    device
        A torch device, such as ``cpu`` or ``cuda``.
    random_state
        The seed; ``None`` gives another model each time.

    Attributes
    ----------
    classes_, targets_
        The class names, and their target points (``None`` where rows are their own targets).
    n_iter_, validation_loss_
        Steps taken, and the loss of the kept weights (NaN without validation rows).
    """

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

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        validation: tuple[ArrayLike, ArrayLike | None] | None = None,
    ) -> Self:
        """Train the network.

        Parameters
        ----------
        X : array of shape (row, column)
        y : array of shape (row,), optional
            Class numbers or names; -1 marks an unlabelled row.
        validation : (X, y), optional
            Rows that choose which weights are kept, and are not learned from.

        Returns
        -------
        self
        """
        self._check_options()
        rng, device = base.generator(self.random_state), Device(self.device)
        warm = self.warm_start and hasattr(self, "layers_")
        if warm and self._layout() != self._fitted_layout:
            raise ImgfeatError("A warm start cannot change the network's layers. Fit afresh.")
        rows, classes = self._validate_rows(X, y, first=not warm)
        sample = _sample(classes, rng)
        if not warm:
            self.centre_, self.scale_ = self._scaling(rows)
        inputs = network_inputs(rows, self.centre_, self.scale_)
        some = inputs[sample, :-1].astype(np.float64), classes[sample]
        scatter, targets = self._statistics(*some, rng)
        parts = self._parts if warm else self._first_parts(*some, scatter, targets, rng)
        basis = self._output_basis(targets, classes)
        learn = self._examples(inputs, classes, targets, basis, device, rng)
        held_out = None
        if validation is not None:
            rows, classes = self._validate_rows(*validation, first=False, learning=False)
            if targets is not None and (learn.classes >= 0).all():  # no row learns to be itself
                rows, classes = _labelled_rows(rows, classes)
            inputs = network_inputs(rows, self.centre_, self.scale_)
            held_out = self._examples(inputs, classes, targets, basis, device, rng)
        self._train(parts, basis, learn, held_out, rng)
        self._fitted_layout: object = self._layout()
        self.targets_ = None if targets is None else self._unscale(targets.points)
        return self

    def head_layers(self) -> Layers:
        """The head of ``cross_entropy``: from features to a log-probability for each class."""
        check_is_fitted(self, "layers_")
        if not self._parts.head:
            raise ImgfeatError("This diabolo has no head. Fit it with labels and cross_entropy.")
        return tuple(self._parts.head)

    def reconstruct(self, features: ArrayLike) -> Table:
        """Run the decoder.

        Parameters
        ----------
        features : array of shape (row, dimensions)
            As ``transform`` gives them.

        Returns
        -------
        array of shape (row, column)
            In the units of ``X``; or (row, class) if the targets are ``classes``.
        """
        check_is_fitted(self, "layers_")
        if not self._parts.decoder:
            raise ImgfeatError("This diabolo has no decoder. Fit it with other targets than none.")
        return self._unscale(apply_layers(self._parts.decoder, np.asarray(features, np.float64)))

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
        base.require_choice("optimiser", self.optimiser, get_args(Optimiser))
        for name in "dimensions", "targets_per_class", "batch_size", "rounds":
            base.require_at_least(1, **{name: getattr(self, name)})
        for name in "steps", "rate", "cross_entropy", "input_blend", "start_noise", "weight_decay":
            base.require_at_least(0, **{name: getattr(self, name)})
        base.require_at_least(0, input_noise=float(np.min(self.input_noise)))
        base.require_at_least(1e-6, start_spread=self.start_spread)
        for units in (*(self.encoder or ()), *(self.decoder or ())):
            base.require_at_least(1, **{"A hidden layer's size": units})
        for name in "unlabelled_share", "validation_share", "momentum":
            if not 0 <= (share := getattr(self, name) or 0) < 1:
                raise ImgfeatError(f"{name} is {share}. Give a number from 0 to below 1.")
        if self.targets == "none" and not self.cross_entropy:
            raise ImgfeatError("Without targets there is nothing to learn. Set cross_entropy.")

    def _validate_rows(
        self, X: ArrayLike, y: ArrayLike | None, *, first: bool, learning: bool = True
    ) -> tuple[Table, Classes]:
        """Rows and class numbers. Only the ``first`` table may bring new columns and classes."""
        if y is None or (self.targets == "inputs" and not self.cross_entropy):
            rows = validate_data(self, X, dtype=FLOATS, reset=first)
            y = np.full(len(rows), UNLABELLED)
        else:
            rows, y = validate_data(self, X, y, dtype=FLOATS, reset=first)
        names, classes = base.encode_labels(y)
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

    def _examples(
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

    def _train(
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
