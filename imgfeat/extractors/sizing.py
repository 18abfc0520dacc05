"""How wide a bottleneck should be (thesis 5.3.2), and which columns it needs (thesis 6.2)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_array

from imgfeat.errors import ImgfeatError
from imgfeat.extractors.base import require_at_least, subsample
from imgfeat.layers import Affine, Layer, Table

_MOST_ROWS = 5000
_MOST_PATCHES = 200
_LOCAL_VARIANCE_KEPT = 0.95


class IntrinsicDimension(NamedTuple):
    """Two estimates of how many dimensions the rows really fill."""

    by_distances: float
    by_local_pca: float

    @property
    def bottleneck(self) -> int:
        """Their rounded average, as the thesis takes it."""
        return max(1, round((self.by_distances + self.by_local_pca) / 2))


def intrinsic_dimension(
    rows: ArrayLike, *, neighbours: int = 20, seed: int = 0
) -> IntrinsicDimension:
    """Estimate how many dimensions the rows fill, from each row's nearest neighbours.

    Parameters
    ----------
    rows : array of shape (row, column)
        Columns should be on comparable scales.
    neighbours
        The size of a neighbourhood, in rows.
    seed
        Chooses the rows of a long table.

    Returns
    -------
    IntrinsicDimension
        The maximum-likelihood estimate from how the distances to the neighbours grow, and the mean
        number of principal components that hold 95% of a neighbourhood's variance.
    """
    require_at_least(2, neighbours=neighbours)
    rng = np.random.default_rng(seed)
    table = check_array(rows)
    table = np.unique(table[subsample(np.arange(len(table)), _MOST_ROWS, rng)], axis=0)
    if len(table) <= neighbours:
        raise ImgfeatError(
            f"{len(table)} distinct row(s) cannot have {neighbours} neighbours each. "
            "Give more rows or fewer neighbours."
        )
    search = NearestNeighbors(n_neighbors=neighbours, algorithm="ball_tree").fit(table)
    distances, nearest = search.kneighbors()
    growth = np.log(distances[:, -1:] / distances[:, :-1]).mean()
    patches = table[nearest[subsample(np.arange(len(table)), _MOST_PATCHES, rng)]]
    variances = np.linalg.svdvals(patches - patches.mean(axis=1, keepdims=True)) ** 2
    kept = variances.cumsum(axis=1) / variances.sum(axis=1, keepdims=True)
    return IntrinsicDimension(
        float(min(1 / max(growth, 1e-12), table.shape[1])),
        float((kept < _LOCAL_VARIANCE_KEPT).sum(axis=1).mean() + 1),
    )


def feature_importances(layers: Sequence[Layer], rows: ArrayLike) -> Table:
    """Each column's share of the absolute weight on all paths to the extracted features.

    Parameters
    ----------
    layers
        Of a fitted extractor.
    rows : array of shape (row, column)
        They give the columns' standard deviations, so that units do not matter.

    Returns
    -------
    array of shape (column,)
        Shares that add up to 1.
    """
    paths = np.ones(layers[-1].outputs)
    for layer in reversed(layers):
        if not isinstance(layer, Affine):
            raise ImgfeatError("Prototypes have no weights to rank by. Use another extractor.")
        paths = paths @ np.abs(layer.weights)
    paths = paths * check_array(rows).std(axis=0)
    shares: Table = paths / (paths.sum() or 1)
    return shares


def ranked_features(layers: Sequence[Layer], rows: ArrayLike) -> NDArray[np.intp]:
    """Rank the columns by :func:`feature_importances`.

    Parameters
    ----------
    layers
        Of a fitted extractor.
    rows : array of shape (row, column)
        They give the columns' standard deviations, so that units do not matter.

    Returns
    -------
    integer array of shape (column,)
        Column numbers, the most important first.
    """
    return np.argsort(-feature_importances(layers, rows), kind="stable")
