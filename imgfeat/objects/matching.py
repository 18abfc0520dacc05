"""How well predicted objects agree with the true ones."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from imgfeat.objects.blocks import Integers

UNKNOWN = -1  # as a true number: nobody said which object is here, or whether there is one


class ObjectCounts(NamedTuple):
    """Counts of objects, which can be summed over images.

    Attributes
    ----------
    true, predicted
        The objects of each side.
    found_50, found_75
        Pairs of a true and a predicted object whose IoU is over 0.5, and over 0.75.
    splits
        True objects that hold most of each of several predicted ones.
    merges
        Predicted objects that hold most of each of several true ones.
    """

    true: int
    predicted: int
    found_50: int
    found_75: int
    splits: int
    merges: int

    @classmethod
    def total(cls, counts: Iterable[Self]) -> Self:
        return cls(*map(sum, zip(*counts, strict=True)))

    @property
    def f1_50(self) -> float | None:
        return self._f1(self.found_50)

    @property
    def f1_75(self) -> float | None:
        return self._f1(self.found_75)

    @property
    def count_error(self) -> float | None:
        """How far the predicted number is from the true one, as a share of that."""
        return abs(self.predicted / self.true - 1) if self.true else None

    def _f1(self, found: int) -> float | None:
        return 2 * found / (self.true + self.predicted) if self.true + self.predicted else None


def match_objects(pieces: Iterable[tuple[NDArray[Any], NDArray[Any]]]) -> ObjectCounts:
    """Compare two maps of object numbers.

    Parameters
    ----------
    pieces
        Pairs of true and predicted arrays that together cover one image or volume. 0 is no
        object. A predicted object that lies mostly on `UNKNOWN` is not counted.

    Returns
    -------
    ObjectCounts

    Examples
    --------
    >>> match_objects([(np.array([1, 1, 1, 2, 2, 0]), np.array([7, 7, 7, 7, 7, 0]))])
    ObjectCounts(true=2, predicted=1, found_50=1, found_75=0, splits=0, merges=1)
    """
    seen = np.hstack([_overlaps(*piece) for piece in pieces])
    pairs, index = np.unique(seen[0], return_inverse=True)
    shared = np.bincount(index, seen[1])
    true, predicted = pairs >> 32, pairs & (2**32 - 1)
    true_size, predicted_size = (_sizes(numbers, shared) for numbers in (true, predicted))
    is_inside = 2 * shared > predicted_size
    is_counted = (predicted > 0) & ~np.isin(predicted, predicted[is_inside & (true == UNKNOWN)])
    both = is_counted & (true > 0)
    ious = (shared / (true_size + predicted_size - shared))[both]
    return ObjectCounts(
        len(np.unique(true[true > 0])),
        len(np.unique(predicted[is_counted])),
        int((ious > 0.5).sum()),
        int((ious > 0.75).sum()),
        _count_repeated(true[both & is_inside]),
        _count_repeated(predicted[both & (2 * shared > true_size)]),
    )


def _overlaps(true: NDArray[Any], predicted: NDArray[Any]) -> Integers:
    either = (true > 0) | (predicted > 0)
    pairs = true[either].astype(np.int64) << 32 | predicted[either].astype(np.int64)
    return np.array(np.unique(pairs, return_counts=True))


def _sizes(numbers: Integers, pixels: NDArray[Any]) -> NDArray[Any]:
    index = np.unique(numbers, return_inverse=True)[1]
    return np.asarray(np.bincount(index, pixels)[index])


def _count_repeated(numbers: Integers) -> int:
    return int((np.unique(numbers, return_counts=True)[1] > 1).sum())
