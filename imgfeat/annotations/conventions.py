"""What the values of a set of masks mean, which no single file can tell."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

from imgfeat.annotations.classes_file import ClassList
from imgfeat.annotations.drawing import IGNORED, UNDRAWN, Mark
from imgfeat.legend import Colour, Legend
from imgfeat.limits import MOST_CLASSES

_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
_VOC_IGNORE = 255
_LEVEL_GAP = 32  # grey values this far apart were chosen to be seen, not to count classes
OBJECT = Mark("object", 1)


@dataclass(frozen=True)
class Convention:
    """``meanings`` restates mask values; the others stand for themselves.

    ``background`` names the class that zero is by convention. ``doubt`` says why zero could as
    well be a class as unlabelled.
    """

    meanings: dict[Mark, Mark]
    background: str | None = None
    doubt: str | None = None


def convention_of(
    marks: Collection[Mark], listed: ClassList | None, legend: Legend | None
) -> Convention:
    """Decide from all the masks together; named marks need no convention."""
    stored = [mark for mark in marks if mark.name is None and not mark.ignored]
    coloured = {entry.colour: entry for entry in listed.entries if entry.colour} if listed else {}
    if coloured and all(_colour(mark) in (*coloured, _BLACK) for mark in stored):
        return Convention({mark: _by_labelmap(mark, coloured) for mark in stored})
    if _is_binary(stored) and not _has_more_classes(listed, legend):
        white = _binary_object(listed, legend)
        meanings = {mark: white if _is_white(mark) else UNDRAWN for mark in stored}
        return Convention(meanings, background=_binary_background(listed))
    if _needs_colours(stored, listed):
        return Convention({mark: _by_colour(mark) for mark in stored})
    values = sorted({mark.number for mark in stored if mark.number})
    if not listed and _are_levels(values, stored, legend):
        meanings = {m: Mark(f"value {m.number}") if m.number else UNDRAWN for m in stored}
        return Convention(meanings, doubt=f"the masks hold 0 and {', '.join(map(str, values[:6]))}")
    meanings = {mark: IGNORED for mark in stored if mark.number == _VOC_IGNORE}
    # Masks that mark the unlabelled with 255 have no need of 0 for it.
    background = "background" if meanings and not listed else None
    return Convention(meanings | {m: UNDRAWN for m in stored if m.number == 0}, background)


def _colour(mark: Mark) -> Colour:
    grey = mark.number or 0
    return mark.colour or (grey, grey, grey)


def _by_labelmap(mark: Mark, coloured: dict[Colour, Mark]) -> Mark:
    return coloured.get(_colour(mark), UNDRAWN)


def _by_colour(mark: Mark) -> Mark:
    return UNDRAWN if _colour(mark) == _BLACK else Mark(colour=_colour(mark))


def _is_white(mark: Mark) -> bool:
    return mark.number in (255, 65535) or (mark.number != 0 and mark.colour == _WHITE)


def _is_binary(stored: list[Mark]) -> bool:
    return any(map(_is_white, stored)) and all(_is_white(m) or m.number == 0 for m in stored)


def _has_more_classes(listed: ClassList | None, legend: Legend | None) -> bool:
    return len(legend.classes if legend else listed.entries if listed else ()) > 2


def _binary_object(listed: ClassList | None, legend: Legend | None) -> Mark:
    if listed:
        return listed.entries[-1]
    if legend and legend.background:
        return next((Mark(c.name) for c in legend.classes if c.number != legend.background), OBJECT)
    return OBJECT


def _binary_background(listed: ClassList | None) -> str | None:
    return listed.entries[0].name if listed and len(listed.entries) == 2 else "background"


def _needs_colours(stored: list[Mark], listed: ClassList | None) -> bool:
    """True for RGB masks, and for palettes that were reordered from file to file."""
    numbers: dict[Colour, set[int]] = defaultdict(set)
    colours: dict[int, set[Colour]] = defaultdict(set)
    for mark in stored:
        if mark.number is None:
            return True
        if mark.colour:
            numbers[mark.colour].add(mark.number)
            colours[mark.number].add(mark.colour)
    if any(len(found) > 1 for number, found in colours.items() if number or not listed):
        # With a list of classes, a number that only changed colour is still the same class.
        return not listed or any(len(found) > 1 for found in numbers.values())
    return False


def _are_levels(values: list[int], stored: list[Mark], legend: Legend | None) -> bool:
    if any(mark.colour for mark in stored) or not values:
        return False
    if legend:
        return any(f"value {value}" in legend.names for value in values)
    spread = all(high - low >= _LEVEL_GAP for low, high in pairwise([0, *values]))
    return spread or values[-1] > max(MOST_CLASSES, _VOC_IGNORE)
