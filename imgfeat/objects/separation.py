"""What a model knows of the things that it counts."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from imgfeat.legend import Labels, Legend

CUE_PER_LOGIT = 36


@dataclass(frozen=True)
class Countable:
    """One kind of thing that is told apart where it touches its like.

    Sizes are the radii of discs or balls, in pixels of the model's own size.

    Attributes
    ----------
    classes
        The labels that its pixels have.
    is_outlined
        Whether the model has learned the interior of each such object from outlines.
    radius
        Of a typical object.
    least_radius
        A smaller piece joins its neighbour, or is no object if it has none.
    hole_radius
        Holes up to this size are filled.
    """

    classes: tuple[int, ...]
    is_outlined: bool = False
    radius: float = 8.0
    least_radius: float = 0.0
    hole_radius: float = 0.0

    def __post_init__(self) -> None:
        radii = self.radius, self.least_radius, self.hole_radius
        if not (self.radius > 0 and all(0 <= radius < math.inf for radius in radii)):
            raise ValueError(f"{radii} are no sizes of objects")
        if not self.classes or not all(type(n) is int and 0 < n < 256 for n in self.classes):
            raise ValueError(f"{self.classes} are no class numbers")


@dataclass(frozen=True)
class Separation:
    """The countable things of a model; `imgfeat.objects.learning.learn_separation` makes one."""

    countables: tuple[Countable, ...]

    @property
    def classes(self) -> tuple[int, ...]:
        return tuple(number for each in self.countables for number in each.classes)

    @property
    def needs_interior(self) -> bool:
        return any(each.is_outlined for each in self.countables)

    def to_json(self) -> list[dict[str, Any]]:
        return [asdict(each) | {"classes": list(each.classes)} for each in self.countables]

    @classmethod
    def from_json(cls, stored: list[dict[str, Any]]) -> Self:
        """Raises ``ValueError``, ``TypeError`` or ``KeyError`` for anything else."""
        fields: Any = (each | {"classes": tuple(each["classes"])} for each in stored)
        return cls(tuple(Countable(**each) for each in fields))

    def cues(
        self, labels: Labels, uncertainty: NDArray[Any], interior: NDArray[Any] | None = None
    ) -> NDArray[np.uint8]:
        """What the watershed needs of a prediction besides its labels, in a byte for each pixel.

        That is the interior for outlined things, the log-odds of the class for other countable
        things, and 0 elsewhere. The arrays have one shape.
        """
        cues = np.zeros(labels.shape, np.uint8)
        for countable in self.countables:
            inside = is_among(labels, countable.classes)
            if not inside.any():
                continue
            if countable.is_outlined:
                assert interior is not None
                cues[inside] = np.rint(interior[inside].clip(0, 1) * 255)
            else:
                log_odds = np.log(2 / uncertainty[inside].clip(0.002, 1) - 1)
                cues[inside] = np.rint(log_odds * CUE_PER_LOGIT)
        return cues


def is_among(labels: Labels, classes: tuple[int, ...]) -> NDArray[np.bool_]:
    """Where the labels are one of a few classes; quicker than ``np.isin``."""
    return np.asarray(np.logical_or.reduce([labels == number for number in classes]))


def object_classes(legend: Legend, separation: Separation | None) -> tuple[int, ...]:
    """The classes whose regions are objects: all but the background.

    That is the model's background, or a class of that name, or the only one that is not countable.
    """
    countable = separation.classes if separation else ()
    others = [entry for entry in legend.classes if entry.number not in countable]
    if countable and len(others) == 1:
        return countable
    return countable + tuple(
        number
        for number, name, _ in others
        if number != legend.background and name.strip("_ ").casefold() != "background"
    )
