"""The diabolo network: every variant of the thesis, and the MLP extractor, as one estimator."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, validate_data

from imgfeat.errors import ImgfeatError
from imgfeat.extractors.estimator import FLOATS, Extractor
from imgfeat.extractors.neural.trainer import DiaboloTrainer, RowsAndLabels
from imgfeat.layers import Layers, Table, apply_layers


class Diabolo(DiaboloTrainer, Extractor):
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
        learn = self._validate(X, y, reset=not self._is_warm)
        held_out = None if validation is None else self._validate(*validation, reset=False)
        return self.train(*learn, validation=held_out)

    def head_layers(self) -> Layers:
        """The head of ``cross_entropy``: from features to a log-probability for each class."""
        check_is_fitted(self, "layers_")
        if not self.head_:
            raise ImgfeatError("This diabolo has no head. Fit it with labels and cross_entropy.")
        return self.head_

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

    def _validate(self, X: ArrayLike, y: ArrayLike | None, *, reset: bool) -> RowsAndLabels:
        if y is None or not self._reads_labels:
            return validate_data(self, X, dtype=FLOATS, reset=reset), None
        rows, labels = validate_data(self, X, y, dtype=FLOATS, reset=reset)
        return rows, labels
