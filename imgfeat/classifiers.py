"""The papers' classifiers, as scikit-learn estimators that export plain layers.

The layers give one log-probability per class, up to a constant that softmax removes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from imgfeat.extractors import CLASSIFIERS, base
from imgfeat.extractors.base import Classes
from imgfeat.extractors.diabolo import Diabolo
from imgfeat.extractors.estimator import FLOATS
from imgfeat.extractors.scatter import Scatter
from imgfeat.extractors.targets import cluster_targets
from imgfeat.layers import Affine, Layers, Prototypes, Table

_LEAST_VOTE = 1e-3  # keeps the logarithm finite for a class without neighbours


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier that is wholly described by its layers.

    Attributes
    ----------
    classes_ : array of shape (class,)
        The labels that ``fit`` saw, sorted.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from features ``X`` of shape (row, feature) and classes ``y`` of shape (row,)."""
        rows, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        self.classes_, classes = np.unique(labels, return_inverse=True)
        self.layers_ = self._fit_layers(rows, classes)
        return self

    def layers(self) -> Layers:
        """From features to scores in the order of ``classes_``."""
        check_is_fitted(self, "layers_")
        return self.layers_

    def predict(self, X: ArrayLike) -> NDArray[np.generic]:
        """The likeliest of ``classes_`` for each row of ``X``, shape (row,)."""
        best = self._scores(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: ArrayLike) -> Table:
        """Probabilities from 0 to 1, shape (row, class), in the order of ``classes_``."""
        return np.asarray(softmax(self._scores(X), axis=1))

    def _scores(self, X: ArrayLike) -> Table:
        return base.map_rows(self.layers(), validate_data(self, X, dtype=FLOATS, reset=False))

    def _fit_layers(self, rows: Table, classes: Classes) -> Layers:
        raise NotImplementedError


class NearestMean(Classifier):
    """The class with the nearest mean (thesis 4.1).

    Probabilities are those of round normal classes with one common variance.
    """

    def _fit_layers(self, rows: Table, classes: Classes) -> Layers:
        scatter = Scatter.of(rows, classes, balanced=True).regularise(0)
        weights = (scatter.means - scatter.centre) / np.diag(scatter.within).mean()
        return (Affine(weights, -(weights * (scatter.means + scatter.centre)).sum(axis=1) / 2),)


@dataclass(eq=False, repr=False)
class Mahalanobis(Classifier):
    """The quadratic classifier of normal densities (thesis 4.2).

    Parameters
    ----------
    regularisation
        The share of each feature's variance that is added to every class's covariance.
    balanced
        Give the classes equal priors instead of their shares of the rows.
    """

    regularisation: float = 1e-4
    balanced: bool = True

    def _fit_layers(self, rows: Table, classes: Classes) -> Layers:
        base.require_at_least(0, regularisation=self.regularisation)
        scatter = Scatter.of(rows, classes, balanced=self.balanced)
        ridge = scatter.regularise(self.regularisation).within - scatter.within
        whitenings, biases = [], []
        for number, mean in enumerate(scatter.means):
            offsets = rows[classes == number] - mean
            covariance = offsets.T @ offsets / max(len(offsets) - 1, 1) + ridge
            root = linalg.cholesky(covariance, lower=True)
            whitenings.append(linalg.solve_triangular(root, np.eye(len(root)), lower=True))
            biases.append(-whitenings[-1] @ mean)
        heights = np.log(scatter.priors) + [np.log(np.diag(each)).sum() for each in whitenings]
        halved_sums = np.kron(np.eye(len(heights)), np.full(rows.shape[1], -0.5))
        return (
            Affine(np.vstack(whitenings), np.concatenate(biases), "square"),
            Affine(halved_sums, heights),
        )


@dataclass(eq=False, repr=False)
class NearestNeighbours(Classifier):
    """The vote of the nearest rows, by Euclidean distance (thesis 4.3).

    Parameters
    ----------
    neighbours
        How many rows vote.
    most_prototypes
        A longer table is condensed to so many k-means centres, shared equally among the classes
        (at least one each). The nearest centre then answers with the votes of all the rows
        nearest to it, classes weighted equally.
    random_state
        The seed of k-means.
    """

    neighbours: int = 1
    most_prototypes: int | None = None
    random_state: int | None = 0

    def _fit_layers(self, rows: Table, classes: Classes) -> Layers:
        base.require_at_least(1, neighbours=self.neighbours)
        identity = np.eye(len(self.classes_))
        if self.most_prototypes is None or len(rows) <= self.most_prototypes:
            votes = Prototypes(rows.copy(), identity[classes], min(self.neighbours, len(rows)))
        else:
            votes = self._condense(rows, classes, max(1, self.most_prototypes // len(identity)))
        return votes, Affine(identity, np.full(len(identity), _LEAST_VOTE), "log")

    def _condense(self, rows: Table, classes: Classes, per_class: int) -> Prototypes:
        from sklearn.metrics import pairwise_distances_argmin

        rng = base.generator(self.random_state)
        centres = cluster_targets(rows, classes, "k-means", per_class=per_class, rng=rng)
        votes = np.eye(len(self.classes_))[centres.owners]  # so that no cell is empty
        np.add.at(votes, (pairwise_distances_argmin(rows, centres.points), classes), 1)
        votes /= np.bincount(classes)
        return Prototypes(centres.points, votes / votes.sum(axis=1, keepdims=True))


@dataclass(eq=False, repr=False)
class Perceptron(Classifier):
    """One hidden layer of logistic units, trained by AdamW on cross-entropy.

    Parameters
    ----------
    hidden
        Units; Lerner et al. 3.3 use two.
    steps
        Minibatches to train on.
    balanced
        Give the classes equal priors instead of their shares of the rows.
    random_state
        The seed; ``None`` gives another result each time.
    """

    hidden: int = 16
    steps: int = 500
    balanced: bool = True
    random_state: int | None = 0

    def _fit_layers(self, rows: Table, classes: Classes) -> Layers:
        network = Diabolo(
            self.hidden,
            encoder=(),
            decoder=(),
            bottleneck="logistic",
            targets="none",
            cross_entropy=1.0,
            start="random",
            steps=self.steps,
            rate=0.1,
            input_noise=0.0,
            balanced=self.balanced,
            random_state=self.random_state,
        ).fit(rows, classes)
        return *network.layers(), *network.head_layers()


def classifier_named(name: str, seed: int = 0, *, most_prototypes: int | None = None) -> Classifier:
    """Make an unfitted classifier.

    Parameters
    ----------
    name
        One of ``CLASSIFIERS``.
    seed
        Its ``random_state``, if it has one.
    most_prototypes
        The most rows that the neighbour rules keep.

    Returns
    -------
    Classifier
    """
    base.require_choice("classifier", name, CLASSIFIERS)
    return {
        "nearest-mean": NearestMean(),
        "mahalanobis": Mahalanobis(),
        "1-nn": NearestNeighbours(1, most_prototypes, seed),
        "knn": NearestNeighbours(5, most_prototypes, seed),
        "perceptron": Perceptron(random_state=seed),
    }[name]
