"""How well predicted labels agree with the truth."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from imgfeat.legend import Legend
from imgfeat.reports.text import text_table

Confusion = NDArray[Any]  # (256, 256): counts or weights by (true label, predicted label)


def confusion(
    truth: NDArray[Any], predicted: NDArray[Any], weights: NDArray[Any] | None = None
) -> Confusion:
    """Count the pairs of labels wherever the truth is not 0.

    Parameters
    ----------
    truth, predicted
        Label numbers from 0 to 255, of one shape. A true 0 is unlabelled; a predicted 0 is a miss.
    weights
        What each pixel counts for, in the same shape. By default 1.

    Returns
    -------
    ndarray of shape (256, 256)
        Pixels, or their summed weights, by (true label, predicted label).
    """
    pairs = truth.astype(np.uint16).ravel() << 8 | predicted.astype(np.uint16).ravel()
    counts = np.bincount(pairs, None if weights is None else weights.ravel(), 256 * 256)
    counts[:256] = 0
    return counts.reshape(256, 256)


class ClassScore(NamedTuple):
    """Shares from 0 to 1; None where there is nothing to divide by."""

    number: int
    name: str
    pixels: int  # in the truth
    iou: float | None
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class Scores:
    """Shares from 0 to 1. Means are over the classes that occur in the truth.

    Attributes
    ----------
    classes
        The scores of each class.
    miou
        The mean intersection over union.
    accuracy
        The share of labelled pixels that are right.
    balanced_error
        One minus the mean recall.
    """

    classes: tuple[ClassScore, ...]
    miou: float
    accuracy: float
    balanced_error: float

    @classmethod
    def of(cls, counts: Confusion, legend: Legend) -> Self:
        """Score a confusion matrix that holds at least one labelled pixel.

        Parameters
        ----------
        counts
            From `confusion`, or a sum of such matrices.
        legend
            The classes to list.

        Returns
        -------
        Scores
            With one `ClassScore` for each class of the legend, in its order.

        Examples
        --------
        >>> from imgfeat.legend import LabelClass
        >>> legend = Legend((LabelClass(1, "a", (0, 0, 0)), LabelClass(2, "b", (9, 9, 9))))
        >>> Scores.of(confusion(np.array([1, 1, 2, 0]), np.array([1, 2, 2, 2])), legend).miou
        0.5
        """
        hits, true, predicted = np.diag(counts), counts.sum(axis=1), counts.sum(axis=0)
        union = true + predicted - hits
        present = true > 0
        if not present.any():
            raise ValueError("there is no labelled pixel to score")
        classes = tuple(
            ClassScore(
                number,
                name,
                round(float(true[number])),
                iou=_share(hits[number], union[number]) if present[number] else None,
                precision=_share(hits[number], predicted[number]),
                recall=_share(hits[number], true[number]),
            )
            for number, name, _ in legend.classes
        )
        return cls(
            classes,
            miou=float(np.mean(hits[present] / union[present])),
            accuracy=float(hits.sum() / true.sum()),
            balanced_error=float(1 - np.mean(hits[present] / true[present])),
        )

    def table(self) -> str:
        """A row for each class that is true or predicted anywhere, and a line of totals."""
        rows = [["class", "IoU %", "precision %", "recall %", "pixels"]]
        for _, name, pixels, *shares in self.classes:
            if any(share is not None for share in shares):
                rows.append([name, *map(percent, shares), f"{pixels:,}"])
        return (
            f"{text_table(rows)}\nmIoU {percent(self.miou)}%, accuracy {percent(self.accuracy)}%, "
            f"balanced error {percent(self.balanced_error)}%"
        )


def percent(share: float | None) -> str:
    """A share from 0 to 1 in percent, with one decimal; a dash for None."""
    return "-" if share is None else f"{100 * share:.1f}"


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
