"""Scatter matrices, separability criteria and the linear mappings that follow from them.

Equation numbers are those of van der Werf's thesis.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse

from imgfeat.extractors.base import Classes, encode_labels, require_choice
from imgfeat.layers import Table

Criterion = Literal["J1", "J2", "J3"]

_LEAST_RIDGE = 1e-10  # of a column's variance: keeps a singular scatter solvable
_LEAST_EIGENVALUE = 1e-7
_WIDE = 500  # columns, from which finding only some eigenvectors is quicker


def class_means(rows: Table, classes: Classes) -> Table:
    """(class, feature) for classes 0..k-1; unlabelled rows are left out."""
    (known,) = np.nonzero(classes >= 0)
    members = sparse.csr_array(
        (np.ones(len(known), rows.dtype), (classes[known], known)),
        shape=(classes.max() + 1, len(rows)),
    )
    means: Table = (members @ rows) / np.bincount(classes[known])[:, None]
    return means


@dataclass(frozen=True, eq=False)
class Scatter:
    """Second-order statistics of labelled rows, equations (5) to (7)."""

    means: Table  # (class, feature)
    priors: Table  # (class,)
    within: Table

    @classmethod
    def of(cls, rows: Table, classes: Classes, *, balanced: bool = False) -> Self:
        """``balanced`` gives every class the same prior instead of its share of the rows."""
        means = class_means(rows, classes)
        counts = np.bincount(classes[classes >= 0])
        priors = np.full(len(counts), 1 / len(counts)) if balanced else counts / counts.sum()
        within = np.zeros((rows.shape[1],) * 2)
        for number, mean in enumerate(means):
            offsets = rows[classes == number] - mean
            within += offsets.T @ offsets * (priors[number] / counts[number])
        return cls(means, priors, within)

    @property
    def centre(self) -> Table:
        return self.priors @ self.means

    @property
    def between(self) -> Table:
        offsets = self.means - self.centre
        return (offsets.T * self.priors) @ offsets

    @property
    def mixture(self) -> Table:
        return self.within + self.between

    def regularise(self, share: float, noise_variance: Table | float = 0) -> Self:
        """As if each column had noise of ``share`` times its variance, plus ``noise_variance``."""
        variances = np.diag(self.mixture)
        ridge = max(share, _LEAST_RIDGE) * np.where(variances > 0, variances, 1) + noise_variance
        return replace(self, within=self.within + np.diag(ridge))

    def discriminants(self) -> tuple[Table, Table]:
        """Non-zero eigenvalues of (between, within), largest first, and their column vectors.

        The vectors have unit within-class variance. There are at most k - 1.
        """
        # The between scatter has rank k - 1, so one factorisation leaves a problem of that size.
        root = linalg.cholesky(self.within, lower=True)
        offsets = (self.means - self.centre).T * np.sqrt(self.priors)
        whitened = linalg.solve_triangular(root, offsets, lower=True)
        axes, lengths, _ = linalg.svd(whitened, full_matrices=False)
        count = min(len(self.means) - 1, int((lengths**2 > _LEAST_EIGENVALUE).sum()))
        vectors = linalg.solve_triangular(root, axes, lower=True, trans="T")
        return lengths[:count] ** 2, _fix_signs(vectors[:, :count])


def separability(rows: ArrayLike, labels: ArrayLike, criterion: Criterion = "J1") -> float:
    """Criterion (8), (9) or (10) of between-class against within-class scatter.

    Parameters
    ----------
    rows : array of shape (row, column)
    labels : array of shape (row,)
        Rows labelled -1 are left out.
    criterion
        J1, J2 or J3. J2 is taken in the Fisher subspace: it is zero with over k - 1 features.

    Returns
    -------
    float
        Without unit; larger where the classes lie further apart.

    Examples
    --------
    >>> round(separability([[0.0], [2.0], [4.0], [6.0]], [0, 0, 1, 1]), 6)
    4.0
    """
    require_choice("criterion", criterion, get_args(Criterion))
    scatter = Scatter.of(np.asarray(rows, np.float64), encode_labels(labels)[1]).regularise(0)
    if criterion == "J3":
        return float(np.trace(scatter.between) / np.trace(scatter.within))
    values = scatter.discriminants()[0]
    return float(values.prod() if criterion == "J2" and len(values) else values.sum())


def principal_directions(covariance: Table, count: int | None = None) -> Table:
    """Unit eigenvectors as columns, by falling variance: all, or the first ``count``."""
    size = len(covariance)
    wanted = None if count is None or size < _WIDE else (max(size - count, 0), size - 1)
    return _fix_signs(linalg.eigh(covariance, subset_by_index=wanted)[1][:, ::-1][:, :count])


def fisher_directions(scatter: Scatter, dimensions: int) -> Table:
    """(feature, dimension): the discriminants, then principal directions of what they leave.

    All have unit within-class variance, and their outputs are uncorrelated.
    """
    found = scatter.discriminants()[1][:, :dimensions]
    if found.shape[1] == dimensions:
        return found
    patterns = scatter.within @ found  # what each discriminant explains of the columns
    rest = principal_directions(scatter.within - patterns @ patterns.T, dimensions - found.shape[1])
    rest = rest - found @ (patterns.T @ rest)
    return np.hstack([found, rest / deviations(rest, scatter.within)])


def deviations(directions: Table, covariance: Table) -> Table:
    """The standard deviation along each column of ``directions``; 1 where there is none."""
    variances = np.einsum("fd,fd->d", directions, covariance @ directions)
    return np.sqrt(np.where(variances > 1e-12 * variances.max(), variances, 1))


def _fix_signs(vectors: Table) -> Table:
    """An eigenvector's sign is arbitrary: make its largest entry positive."""
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
    signed: Table = vectors * np.sign(largest)
    return signed
