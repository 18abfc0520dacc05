"""Kohonen's self-organising map, trained in batch form."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter
from sklearn.utils.validation import validate_data

from imgfeat.errors import ImgfeatError
from imgfeat.extractors import base
from imgfeat.extractors.estimator import FLOATS, Extractor
from imgfeat.extractors.scatter import deviations, principal_directions
from imgfeat.layers import Prototypes, Table

_USUAL_NODES, _MOST_NODES = 256, 4096
_LAST_RADIUS = 0.4  # nodes


@dataclass(eq=False, repr=False)
class SelfOrganisingMap(Extractor):
    """A row's features are the grid position of its nearest node, counted in nodes.

    The grid starts along the principal directions, and the neighbourhood shrinks at each step.

    Parameters
    ----------
    dimensions
        Of the grid.
    side
        Nodes along each dimension; by default as many as fit in 256 nodes, and at least two.
    steps, most_rows
        Passes through the rows, and the most rows in a pass.
    random_state
        The seed; ``None`` gives another result each time.
    """

    dimensions: int = 2
    side: int | None = None
    steps: int = 30
    most_rows: int = 10_000
    random_state: int | None = 0

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        rows = validate_data(self, X, dtype=FLOATS)
        shape = self._grid_shape()
        sample = base.subsample(
            np.arange(len(rows)), self.most_rows, base.generator(self.random_state)
        )
        centre = rows[sample].mean(axis=0, dtype=np.float64)
        rows = rows[sample] - centre
        positions = np.indices(shape, np.float64).reshape(len(shape), -1).T
        nodes = _along_principal_directions(rows, positions)
        for radius in np.geomspace(shape[0] / 3, _LAST_RADIUS, self.steps):
            nodes = _neighbourhood_means(rows, nodes, shape, radius)
        self.layers_ = (Prototypes(nodes + centre, positions),)
        return self

    def _grid_shape(self) -> tuple[int, ...]:
        base.require_at_least(1, dimensions=self.dimensions, most_rows=self.most_rows)
        usual = max(2, int(_USUAL_NODES ** (1 / self.dimensions) + 1e-9))
        side = usual if self.side is None else self.side
        base.require_at_least(2, side=side)
        if side**self.dimensions > _MOST_NODES:
            raise ImgfeatError(
                f"A map of {side} nodes a side in {self.dimensions} dimensions has over "
                f"{_MOST_NODES} nodes. Ask for fewer dimensions or a shorter side."
            )
        return (side,) * self.dimensions


def _along_principal_directions(rows: Table, positions: Table) -> Table:
    covariance = rows.T @ rows / len(rows)
    directions = principal_directions(covariance)[:, : positions.shape[1]]
    steps = (positions - positions.mean(axis=0)) / positions.std(axis=0)
    nodes: Table = (
        steps[:, : directions.shape[1]] @ (directions * deviations(directions, covariance)).T
    )
    return nodes


def _neighbourhood_means(rows: Table, nodes: Table, shape: tuple[int, ...], radius: float) -> Table:
    """Move each node to the mean of the rows won by it or, with less weight, by those nearby."""
    winners = (rows @ nodes.T - np.square(nodes).sum(axis=1) / 2).argmax(axis=1)
    sums = np.zeros((len(nodes), rows.shape[1] + 1))
    np.add.at(sums[:, :-1], winners, rows)
    sums[:, -1] = np.bincount(winners, minlength=len(nodes))
    sums = gaussian_filter(
        sums.reshape(*shape, -1), radius, mode="constant", axes=range(len(shape))
    ).reshape(sums.shape)
    means: Table = np.divide(sums[:, :-1], sums[:, -1:], where=sums[:, -1:] > 0, out=nodes.copy())
    return means
