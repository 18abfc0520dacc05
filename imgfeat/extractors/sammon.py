"""Sammon's mapping as a two-layer network, so that it maps new rows too (Lerner et al. 2.3)."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist, squareform
from sklearn.utils.validation import validate_data

from imgfeat.extractors import base
from imgfeat.extractors.estimator import FLOATS, Extractor
from imgfeat.extractors.neural.backprop import DiaboloNetwork, network_inputs
from imgfeat.extractors.neural.devices import Device, one_thread
from imgfeat.extractors.neural.initialisation import random_start
from imgfeat.extractors.neural.optimisers import EarlyStopping, line_search
from imgfeat.extractors.scatter import deviations, principal_directions
from imgfeat.layers import Affine, Table


def sammon_stress(rows: ArrayLike, features: ArrayLike) -> float:
    """How badly features keep distances: equation (4) of Lerner et al.

    Parameters
    ----------
    rows : array of shape (row, column)
        Pairs of equal rows are left out.
    features : array of shape (row, feature)
        In the units of ``rows``.

    Returns
    -------
    float
        Without unit; 0 where every distance is kept.

    Examples
    --------
    >>> sammon_stress([[0.0], [2.0]], [[0.0], [1.0]])
    0.25
    """
    return _stress(pdist(rows), pdist(features))[0]


@dataclass(eq=False, repr=False)
class Sammon(Extractor):
    """A network trained by L-BFGS to keep the distances between rows, in their own units.

    Parameters
    ----------
    dimensions
        The number of features to extract.
    hidden
        Logistic units; by default twice ``dimensions``, and at least 8.
    start
        Of the hidden layer: the covariance's ``eigenvectors``, or ``random`` like the output's.
    steps
        The most steps of L-BFGS.
    most_rows
        Stress is taken over all pairs of at most so many rows.
    random_state
        The seed; ``None`` gives another result each time.

    Attributes
    ----------
    stress_ : float
        :func:`sammon_stress` of those rows.
    """

    dimensions: int = 2
    hidden: int | None = None
    start: Literal["eigenvectors", "random"] = "eigenvectors"
    steps: int = 100
    most_rows: int = 600
    random_state: int | None = 0

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        rows = validate_data(self, X, dtype=FLOATS, ensure_min_samples=2)
        hidden = max(2 * self.dimensions, 8) if self.hidden is None else self.hidden
        base.require_at_least(1, dimensions=self.dimensions, hidden=hidden)
        base.require_at_least(2, most_rows=self.most_rows)
        base.require_choice("start", self.start, ("eigenvectors", "random"))
        rng = base.generator(self.random_state)
        rows = rows[base.subsample(np.arange(len(rows)), self.most_rows, rng)]
        centre, scale = base.centre_and_scale(rows, by_column=False)
        inputs = network_inputs(rows, centre, scale)
        network = DiaboloNetwork(Device(), self._first_layers(inputs[:, :-1], hidden, rng))
        objective = partial(_network_stress, network, inputs, pdist(inputs))
        with one_thread():
            line_search(network, objective, "lbfgs", steps=self.steps, watch=EarlyStopping(network))
            self.stress_ = objective()
        first, last = network.encoder.layers()
        in_table_units = Affine(last.weights * scale[0], last.bias * scale[0])
        self.layers_ = base.on_raw_columns([first, in_table_units], centre, scale)
        return self

    def _first_layers(self, rows: Table, hidden: int, rng: np.random.Generator) -> list[Affine]:
        first, last = random_start(rows.shape[1], [(hidden, "logistic")], self.dimensions, rng)
        if self.start == "eigenvectors":
            covariance = rows.T.astype(np.float64) @ rows / len(rows)
            vectors = principal_directions(covariance)[:, :hidden]
            weights = first.weights.copy()  # units beyond the eigenvectors stay random
            weights[: vectors.shape[1]] = vectors.T / deviations(vectors, covariance)[0]
            first = replace(first, weights=weights)
        return [first, last]


def _stress(wanted: Table, found: Table) -> tuple[float, Table]:
    """The stress, and its slope along each found distance."""
    errors = found - wanted
    relative = np.divide(errors, wanted * wanted.sum(), where=wanted > 0, out=np.zeros_like(errors))
    return float(relative @ errors), 2 * relative


def _network_stress(network: DiaboloNetwork, inputs: Table, wanted: Table) -> float:
    features = network.device.get(network.encoder.forward(network.device.put(inputs).T)[:-1])
    found = pdist(features.T)
    stress, slopes = _stress(wanted, found)
    pulls = squareform(slopes / np.maximum(found, 1e-12))
    slopes = features * pulls.sum(axis=0) - features @ pulls
    network.encoder.backward(network.device.put(slopes), to_inputs=False)
    return stress
