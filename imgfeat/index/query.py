"""What a query is made of, and what it gives."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from imgfeat.errors import ImgfeatError
from imgfeat.options import ReadOptions

Box = tuple[int, int, int, int]  # x, y, width, height

_NUMBERS = re.compile(r"[-+\d.,;\s()\[\]]+")
_PLACE = re.compile(r"\s*[TZI]\s*=\s*\d{1,9}\s*(,\s*[TZI]\s*=\s*\d{1,9}\s*)*", re.IGNORECASE)


@dataclass(frozen=True)
class Hit:
    path: Path  # absolute
    box: Box  # in the file's own upright pixels
    score: float
    plane: dict[str, int] = field(default_factory=dict)  # its place in a stack, from 0
    shares: dict[str, float] = field(default_factory=dict)  # of the whole plane, by class

    def as_json(self) -> dict[str, Any]:
        extras = {"plane": self.plane, "shares": self.shares}
        required = {"path": os.fspath(self.path), "box": list(self.box), "score": self.score}
        return required | {name: value for name, value in extras.items() if value}


@dataclass(frozen=True, eq=False)
class Region:
    """An image, or the part of it that lies in ``box`` and where ``mask`` is not zero.

    The image and the mask are paths or arrays. ``plane`` picks from a stack: ``{"Z": 3}``.
    """

    image: Any
    box: Box | None = None
    mask: Any = None
    plane: dict[str, int] | None = None

    @property
    def is_whole(self) -> bool:
        return self.box is None and self.mask is None


class Query(NamedTuple):
    like: list[Region]
    unlike: list[Region]
    where: str | None
    options: ReadOptions  # for reading the examples


def parse_box(text: str) -> Box:
    """X, Y, width and height, in whole pixels.

    >>> parse_box("10, 20, 32, 32")
    (10, 20, 32, 32)
    """
    try:
        x, y, width, height = (round(float(part)) for part in text.strip("()[] ").split(","))
    except (ValueError, OverflowError):
        raise ImgfeatError(
            f"{text!r} is not a box. Give X,Y,WIDTH,HEIGHT in pixels, such as 10,20,32,32."
        ) from None
    return x, y, width, height


def parse_plane(text: str) -> dict[str, int]:
    """A position by axis, from text such as ``T=2,Z=0``."""
    if not _PLACE.fullmatch(text):
        raise ImgfeatError(f"{text!r} is not a plane. Give its place from 0, such as T=2,Z=0.")
    pairs = (part.split("=") for part in text.upper().split(","))
    return {axis.strip(): int(number) for axis, number in pairs}


def plane_text(plane: dict[str, int]) -> str:
    """A position as `parse_plane` reads it."""
    return ",".join(f"{axis}={at}" for axis, at in plane.items())


def parse_region(text: str, main: Region | None) -> Region:
    """``IMAGE``, then any of ``@BOX``, ``@MASK`` and ``@PLANE``; or a box in the main image."""
    if main and _NUMBERS.fullmatch(text):
        return Region(main.image, parse_box(text), plane=main.plane)
    image, parts = _existing_start(text)
    box = mask = plane = None
    while parts:
        if _NUMBERS.fullmatch(parts[0]):
            box = parse_box(parts.pop(0))
        elif _PLACE.fullmatch(parts[0]):
            plane = parse_plane(parts.pop(0))
        else:
            mask, parts = _existing_start("@".join(parts))
    return Region(image, box, mask, plane)


def _existing_start(text: str) -> tuple[Path, list[str]]:
    """File names may hold an @ themselves."""
    parts = text.split("@")
    for count in range(len(parts), 0, -1):
        if os.path.exists(path := "@".join(parts[:count])):  # noqa: PTH110 - it never raises
            return Path(path), parts[count:]
    raise ImgfeatError(f"{parts[0]} does not exist. Give IMAGE, IMAGE@X,Y,W,H or IMAGE@MASK.")
