"""What a label format gives: codes by window, and what each code stands for in its own file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.images import ImageFile
from imgfeat.legend import Colour
from imgfeat.limits import MOST_CLASSES
from imgfeat.windows import Window

Codes = NDArray[np.integer[Any]]  # (row, col); 0 where nothing is drawn
MOST_VALUES = MOST_CLASSES + 2  # in a mask of classes, with 0 and 255
SCAN_SIDE = 2048  # of the windows in which a whole canvas is searched


@dataclass(frozen=True)
class Mark:
    """What one code stands for: a name, a stored value or a colour, as far as the file says.

    ``number`` is the stored value of a mask, or the number that a format gives a named class.
    Shapes of one ``group`` are parts of one object; group 0 is for shapes that outline none.
    """

    name: str | None = None
    number: int | None = None
    colour: Colour | None = None
    ignored: bool = False
    group: int | None = field(default=None, compare=False)


IGNORED = Mark(ignored=True)
UNDRAWN = Mark(number=0)
UNNAMED = Mark("object")


class Canvas(Protocol):
    """Codes of one plane. It pickles, and is read from any thread."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def read(self, window: Window) -> Codes: ...


@dataclass(frozen=True)
class Drawing:
    """The labels of one plane, with a mark for every code that they hold.

    ``background`` names the class of undrawn pixels, where the format itself has one.
    ``objects`` numbers the outlined objects, where the format tells them apart. The values of a
    mask (``is_mask``) may be classes or objects. Formats that are made to hold every object of an
    image are ``is_exhaustive``.
    """

    canvas: Canvas
    marks: Mapping[int, Mark]
    plane: int = 0
    background: str | None = None
    objects: Canvas | None = None
    is_mask: bool = False
    is_exhaustive: bool = False


@dataclass(frozen=True)
class Annotation:
    """The labels of one image, before they have met it.

    ``draw`` places them on the image, or raises ImgfeatError where they do not fit.
    ``image_name`` is the image that the file itself names. ``one_of_many`` is for formats that
    hold several images' labels, where the file's own name says nothing. ``touches`` is for labels
    in map coordinates, which can go with every image that they overlap. One that ``is_empty``
    says that nothing is drawn, and needs no image. ``own_image`` is a copy of the image that the
    file itself holds.
    """

    path: Path
    draw: Callable[[ImageFile], list[Drawing]]
    image_name: str | None = None
    one_of_many: bool = False
    touches: Callable[[ImageFile], bool] | None = None
    is_empty: bool = False
    own_image: Path | None = None


def check_size(
    source: object, shape: tuple[int, ...], name: object, wanted: tuple[int, ...]
) -> None:
    """Refuse labels of ``shape`` (rows, cols) for an image of the shape ``wanted``."""
    if tuple(shape) != tuple(wanted):
        raise ImgfeatError(
            f"{source} is labelled at {shape[1]}x{shape[0]} pixels, but {name} is "
            f"{wanted[1]}x{wanted[0]}. Export the labels at the size of the image."
        )


def plane_number(source: object, image: ImageFile, time: int, depth: int) -> int:
    """Where the plane at a time and depth, counted from 0, lies among the image's planes."""
    wanted = {"T": time, "Z": depth}
    if len(image.stack) == 1 and not (time and depth):  # programs disagree on what one axis is
        wanted = dict.fromkeys(image.stack, time or depth)
    if any(not 0 <= index < image.stack.get(axis, 1) for axis, index in wanted.items()):
        raise ImgfeatError(
            f"{source} has labels at time {time} and depth {depth}, a plane that {image.path} "
            "lacks. Use the stack that they were drawn on."
        )
    number = 0
    for axis, size in image.stack.items():
        number = number * size + wanted.get(axis, 0)
    return number
