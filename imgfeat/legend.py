"""What label numbers mean."""

from colorsys import hsv_to_rgb
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[np.uint8]  # (row, col); 0 is unlabelled, or no data
Colour = tuple[int, int, int]

# The Okabe-Ito colours, which stay apart for colour-blind readers, then two more.
_FIRST_COLOURS: tuple[Colour, ...] = (
    (86, 180, 233),
    (0, 158, 115),
    (230, 159, 0),
    (204, 121, 167),
    (0, 114, 178),
    (213, 94, 0),
    (240, 228, 66),
    (120, 60, 190),
    (170, 170, 170),
)
_GOLDEN_TURN = 0.618034


def default_colour(number: int) -> Colour:
    """The colour of a class whose labels came with none."""
    if number <= len(_FIRST_COLOURS):
        return _FIRST_COLOURS[number - 1]
    red, green, blue = hsv_to_rgb(number * _GOLDEN_TURN % 1, 0.9 - number % 3 * 0.2, 0.9)
    return round(red * 255), round(green * 255), round(blue * 255)


class LabelClass(NamedTuple):
    number: int
    name: str
    colour: Colour


@dataclass(frozen=True)
class Legend:
    """The classes in order of number; numbers may have gaps.

    ``background`` is the number of the class that zero or undrawn pixels belong to, if any.
    """

    classes: tuple[LabelClass, ...]
    background: int | None = None

    @property
    def numbers(self) -> tuple[int, ...]:
        return tuple(entry.number for entry in self.classes)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self.classes)

    @property
    def background_name(self) -> str | None:
        return next((name for number, name, _ in self.classes if number == self.background), None)

    @property
    def palette(self) -> NDArray[np.uint8]:
        """RGB by label number, shape (256, 3); black where there is no class."""
        palette = np.zeros((256, 3), np.uint8)
        for entry in self.classes:
            palette[entry.number] = entry.colour
        return palette
