"""The closed-form linear extractors: PCA, ICA and the Fisher mapping."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import validate_data

from imgfeat.errors import ImgfeatError
from imgfeat.extractors import base
from imgfeat.extractors.estimator import Extractor
from imgfeat.extractors.scatter import Scatter, fisher_directions
from imgfeat.layers import Affine, Layers, Table

_MOST_ICA_STEPS = 1000


@dataclass(eq=False, repr=False)
class PCA(Extractor):
    """The directions of largest variance (thesis 2.1.1), by scikit-learn.

    Parameters
    ----------
    dimensions
        The number of features to extract.

    Attributes
    ----------
    explained_variance_ratio_ : array of shape (dimensions,)
        Shares of the total variance, from 0 to 1.
    """

    dimensions: int = 2

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        pca = _principal(validate_data(self, X, dtype=np.float64), self.dimensions)
        self.explained_variance_ratio_ = pca.explained_variance_ratio_[: self.dimensions]
        self.layers_ = _projection(pca.components_[: self.dimensions], pca.mean_)
        return self


@dataclass(eq=False, repr=False)
class ICA(Extractor):
    """Independent components of unit variance, by scikit-learn's FastICA.

    Parameters
    ----------
    dimensions
        The number of features to extract.
    random_state
        The seed; ``None`` gives another result each time.
    """

    dimensions: int = 2
    random_state: int | None = 0

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        from sklearn.decomposition import FastICA

        rows = validate_data(self, X, dtype=np.float64)
        pca = _principal(rows, self.dimensions)
        variances = pca.explained_variance_[: self.dimensions]
        if not variances[-1] > 1e-12 * variances[0]:
            raise ImgfeatError(
                f"The table varies in fewer than {self.dimensions} directions. "
                "Ask for fewer dimensions."
            )
        whitening = pca.components_[: self.dimensions] / np.sqrt(variances)[:, None]
        seed = int(base.generator(self.random_state).integers(2**31))
        ica = FastICA(whiten=False, max_iter=_MOST_ICA_STEPS, random_state=seed)
        ica.fit((rows - pca.mean_) @ whitening.T)
        self.layers_ = _projection(ica.components_ @ whitening, pca.mean_)
        return self


@dataclass(eq=False, repr=False)
class Fisher(Extractor):
    """Fisher's linear discriminant mapping (thesis 2.2.2); rows labelled -1 are ignored.

    Features have unit variance within the classes.

    Parameters
    ----------
    dimensions
        Beyond the k - 1 discriminants of k classes come the principal directions of the rest.
    regularisation
        The share of each column's variance that is added to the within-class scatter.
    balanced
        Give the classes equal priors instead of their shares of the rows.
    """

    dimensions: int = 2
    regularisation: float = 1e-4
    balanced: bool = True

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, labels = validate_data(self, X, y, dtype=np.float64)
        base.require_columns(self.dimensions, rows.shape[1])
        base.require_at_least(0, regularisation=self.regularisation)
        self.classes_, classes = base.encode_labels(labels)
        if len(self.classes_) < 2:
            raise ImgfeatError(
                f"The Fisher mapping got {len(self.classes_)} class(es). Label at least two."
            )
        scatter = Scatter.of(rows, classes, balanced=self.balanced).regularise(self.regularisation)
        self.layers_ = _projection(fisher_directions(scatter, self.dimensions).T, scatter.centre)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _principal(rows: Table, dimensions: int) -> Any:
    from sklearn import decomposition  # slow to import, and the diabolo does without

    base.require_columns(dimensions, rows.shape[1])
    if len(rows) <= dimensions:
        raise ImgfeatError(
            f"{len(rows)} sample(s) cannot span {dimensions} dimensions. Give more rows."
        )
    # scikit-learn's covariance solver centres after squaring, which loses a small spread.
    centre = rows.mean(axis=0)
    solver = "covariance_eigh" if len(rows) > rows.shape[1] else "full"
    with np.errstate(invalid="ignore"):  # a constant table has no variance to share out
        pca = decomposition.PCA(svd_solver=solver).fit(rows - centre)
    pca.mean_ = centre
    return pca


def _projection(weights: Table, centre: Table) -> Layers:
    return (Affine(np.ascontiguousarray(weights), -weights @ centre),)
