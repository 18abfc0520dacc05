"""k-centres: choose members so that no point is far from its nearest one.

The problem is NP-hard. Farthest-first traversal (Gonzalez 1985) comes within twice the best
radius; moving each centre to the middle of its cluster then only lowers it. Memory is linear in
the number of points, since no distance matrix is formed.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Indices = NDArray[np.intp]
_FeatureColumns = NDArray[np.float64]  # (dimension, point)

_MOST_ROUNDS = 8
_MOST_STARTS = 8
_WORK_FOR_STARTS = 20_000  # points times centres; larger problems get one start


def k_centres(points: ArrayLike, k: int, seed: int = 0) -> Indices:
    """Choose ``k`` of the points as centres, by Euclidean distance.

    Parameters
    ----------
    points : array of shape (point, dimension)
    k
        The number of centres; there are fewer if there are fewer distinct points.
    seed
        Chooses where the search starts.

    Returns
    -------
    integer array of shape (centre,)
        Row numbers in ``points``.

    Examples
    --------
    >>> sorted(k_centres([[0], [1], [2], [10], [11], [12]], 2).tolist())
    [1, 4]
    """
    columns = _columns(points)
    count = columns.shape[1]
    if k < 1 or not count:
        raise ValueError(f"k-centres needs points and k of 1 or more, not {count} and {k}")
    starts = min(count, _MOST_STARTS, max(1, _WORK_FOR_STARTS // (count * k)))
    firsts = np.random.default_rng(seed).choice(count, starts, replace=False)
    found = (_refine_centres(columns, _farthest_first(columns, k, first)) for first in firsts)
    return min(found, key=lambda candidate: candidate[0])[1]


def nearest_centre(points: ArrayLike, centres: ArrayLike) -> Indices:
    """Find each point's nearest centre, by Euclidean distance; a tie goes to the first.

    Parameters
    ----------
    points : array of shape (point, dimension)
    centres : array of shape (centre, dimension)

    Returns
    -------
    integer array of shape (point,)
        Row numbers in ``centres``.
    """
    return _assign(_columns(points), _columns(centres))[0]


def _columns(points: ArrayLike) -> _FeatureColumns:
    return np.ascontiguousarray(np.asarray(points).T, np.float64)


def _squared_distances(columns: _FeatureColumns, point: NDArray[Any]) -> NDArray[np.float64]:
    offsets = columns - point[:, None]
    squares: NDArray[np.float64] = np.einsum("dp,dp->p", offsets, offsets)
    return squares


def _assign(
    columns: _FeatureColumns, centres: _FeatureColumns
) -> tuple[Indices, NDArray[np.float64]]:
    owner = np.zeros(columns.shape[1], np.intp)
    least = np.full(columns.shape[1], np.inf)
    for number, centre in enumerate(centres.T):
        squares = _squared_distances(columns, centre)
        owner[squares < least] = number
        np.minimum(least, squares, out=least)
    return owner, least


def _farthest_first(columns: _FeatureColumns, k: int, first: int) -> Indices:
    centres = [first]
    least = _squared_distances(columns, columns[:, first])
    while len(centres) < k and least[farthest := int(least.argmax())] > 0:
        centres.append(farthest)
        np.minimum(least, _squared_distances(columns, columns[:, farthest]), out=least)
    return np.array(centres, np.intp)


def _refine_centres(columns: _FeatureColumns, centres: Indices) -> tuple[float, Indices]:
    """The squared radius and the centres, once re-centring their clusters no longer helps."""
    owner, least = _assign(columns, columns[:, centres])
    radius = float(least.max())
    for _ in range(_MOST_ROUNDS):
        clusters = (np.flatnonzero(owner == number) for number in range(len(centres)))
        centres = np.array([members[_middle(columns[:, members])] for members in clusters])
        owner, least = _assign(columns, columns[:, centres])
        before, radius = radius, float(least.max())
        if radius >= before:
            break
    return radius, centres


def _middle(columns: _FeatureColumns) -> int:
    """The member whose farthest member is nearest.

    Distances to a few far members bound every candidate from below. The best candidate by that
    bound is the answer once its own farthest member is no farther than the bound.
    """
    bound = np.zeros(columns.shape[1])
    while True:
        candidate = int(bound.argmin())
        squares = _squared_distances(columns, columns[:, candidate])
        farthest = int(squares.argmax())
        if squares[farthest] <= bound[candidate]:
            return candidate
        np.maximum(bound, _squared_distances(columns, columns[:, farthest]), out=bound)
        bound[candidate] = max(bound[candidate], squares[farthest])
