"""The scikit-learn transformer that every extractor is."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from imgfeat.extractors.base import map_rows
from imgfeat.layers import Layers, Table

FLOATS = (np.float64, np.float32)


class Extractor(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A transformer whose ``fit(X, y)`` leaves its whole mapping in ``layers_``.

    ``X`` has shape (row, column), and ``y`` shape (row,), with -1 for unlabelled rows.
    """

    layers_: Layers

    def layers(self) -> Layers:
        """The fitted mapping as plain arrays, from raw columns to extracted features."""
        check_is_fitted(self, "layers_")
        return self.layers_

    def transform(self, X: ArrayLike) -> Table:
        """Extract features.

        Parameters
        ----------
        X : array of shape (row, column)
            With the columns, and in the units, that ``fit`` got.

        Returns
        -------
        array of shape (row, dimensions)
        """
        return map_rows(self.layers(), validate_data(self, X, dtype=FLOATS, reset=False))

    @property
    def _n_features_out(self) -> int:
        return self.layers_[-1].outputs
