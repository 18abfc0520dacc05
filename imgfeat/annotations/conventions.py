"""What the values of a set of masks mean, which no single file can tell."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

from imgfeat.annotations.classes_file import ClassList, name_key
from imgfeat.annotations.drawing import IGNORED, UNDRAWN, Drawing, Mark
from imgfeat.errors import ImgfeatError
from imgfeat.legend import Colour, Legend

_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
_VOC_IGNORE = 255
_LEVEL_GAP = 32  # grey values this far apart were chosen to be seen, not to count classes


@dataclass(frozen=True)
class Convention:
    """``meanings`` restates mask values; the others stand for themselves.

    ``background`` names the class that zero is by convention. ``ambiguity`` says why zero could as
    well be a class as unlabelled. ``strays`` are values that do not belong with the others.
    """

    meanings: dict[Mark, Mark]
    background: str | None = None
    ambiguity: str | None = None
    strays: frozenset[Mark] = frozenset()


def convention_of(
    drawings: Collection[Drawing],
    listed: ClassList | None,
    legend: Legend | None,
    background: str | None,
) -> Convention:
    """Decide from all the masks together; named marks need no convention."""
    masks = {
        frozenset(mark for mark in drawing.marks.values() if mark.name is None and not mark.ignored)
        for drawing in drawings
    }
    stored = set[Mark]().union(*masks)
    coloured = {entry.colour: entry for entry in listed.entries if entry.colour} if listed else {}
    if coloured and all(_colour(mark) in (*coloured, _BLACK) for mark in stored):
        return Convention({mark: _by_labelmap(mark, coloured) for mark in stored})
    names = [e.name or "" for e in listed.entries if not e.ignored] if listed else []
    names = names or list(legend.names if legend else ())
    # Were 1 the background as well as 0, masks of 0 and 1 would mark nothing.
    is_zero_one = legend and legend.background == 1 and {m.number for m in stored} == {0, 1}
    if len(names) <= 2 and (is_zero_one or _is_binary(stored, listed)):
        zero = background or (legend.background_name if legend else None)
        if legend and not listed and not zero and "background" not in map(name_key, names):
            raise ImgfeatError(
                f"The masks are black and white, but the model has {' and '.join(names)}. "
                "Give --background NAME to say which is black."
            )
        return _binary(stored, names, zero)
    if _needs_colours(stored, listed):
        return _colours(stored, listed, legend)
    values = sorted({mark.number for mark in stored if mark.number})
    if not listed and _are_levels(values, stored, legend):
        meanings = {m: Mark(f"value {m.number}") if m.number else UNDRAWN for m in stored}
        levels = ", ".join(map(str, values[:6]))
        return Convention(meanings, ambiguity=f"the masks hold 0 and {levels}, so 0")
    return _indices(stored, masks, listed, legend)


def _colours(stored: set[Mark], listed: ClassList | None, legend: Legend | None) -> Convention:
    meanings = {mark: _by_colour(mark) for mark in stored}
    whites = [mark for mark in stored if _colour(mark) == _WHITE]
    is_class = listed or (legend and _WHITE in (entry.colour for entry in legend.classes))
    if not whites or is_class or UNDRAWN in meanings.values():
        return Convention(meanings)
    ambiguity = "the masks are painted on white, which"
    return Convention(meanings | dict.fromkeys(whites, UNDRAWN), ambiguity=ambiguity)


def _indices(
    stored: set[Mark],
    masks: set[frozenset[Mark]],
    listed: ClassList | None,
    legend: Legend | None,
) -> Convention:
    voids = frozenset(mark for mark in stored if mark.number == _VOC_IGNORE)
    meanings = dict.fromkeys(voids, IGNORED) | {m: UNDRAWN for m in stored if m.number == 0}
    if not any(mask & voids and mask - meanings.keys() for mask in masks):
        return Convention(meanings, ambiguity=_painted_zero(stored, listed), strays=voids)
    # Masks that mark the unlabelled with 255 have no need of 0 for it.
    return Convention(meanings, None if listed or legend else "background")


def _painted_zero(stored: set[Mark], listed: ClassList | None) -> str | None:
    """A palette that shows 0 in a colour, as QuPath's does in white, may mean a class by it."""
    if listed and any(entry.number == 0 for entry in listed.entries):
        return None
    colours = [
        m.colour for m in stored if m.number == 0 and m.colour and max(m.colour) >= _LEVEL_GAP
    ]
    return f"the palette shows 0 as #{bytes(min(colours)).hex()}, so 0" if colours else None


def _colour(mark: Mark) -> Colour:
    grey = mark.number or 0
    return mark.colour or (grey, grey, grey)


def _by_labelmap(mark: Mark, coloured: dict[Colour, Mark]) -> Mark:
    entry = coloured.get(_colour(mark), UNDRAWN)
    return entry if entry.number else UNDRAWN


def _by_colour(mark: Mark) -> Mark:
    return UNDRAWN if _colour(mark) == _BLACK else Mark(colour=_colour(mark))


def _is_binary(stored: set[Mark], listed: ClassList | None) -> bool:
    """Whether all that is drawn is white. Under a list, a white palette entry is just a class."""
    drawn = [mark for mark in stored if mark.number != 0]
    return bool(drawn) and all(
        mark.number in (255, 65535) or (mark.colour == _WHITE and not listed) for mark in drawn
    )


def _binary(stored: set[Mark], names: list[str], background: str | None) -> Convention:
    """Of two known names, zero has the one that says background, else the first."""
    zero_keys = ("background", name_key(background or ""))
    if len(names) == 2 and name_key(names[1]) in zero_keys:
        names = names[::-1]
    white = Mark(names[-1]) if names else Mark("object", 1)
    meanings = {mark: UNDRAWN if mark.number == 0 else white for mark in stored}
    return Convention(meanings, names[0] if len(names) == 2 else "background")


def _needs_colours(stored: set[Mark], listed: ClassList | None) -> bool:
    """True for RGB masks, and for palettes that were reordered from file to file."""
    numbers: dict[Colour, set[int]] = defaultdict(set)
    colours: dict[int, set[Colour]] = defaultdict(set)
    for mark in stored:
        if mark.number is None:
            return True
        if mark.colour:
            numbers[mark.colour].add(mark.number)
            colours[mark.number].add(mark.colour)
    moved = any(len(found) > 1 for found in numbers.values())
    if 0 in colours and colours[0] != {_BLACK} and numbers.get(_BLACK, {0}) != {0}:
        return True  # black, which is no label, is not the first colour
    # With a list of classes, a number that only changed colour is still the same class.
    return any(len(found) > 1 for found in colours.values()) and (moved or not listed)


def _are_levels(values: list[int], stored: set[Mark], legend: Legend | None) -> bool:
    if any(mark.colour for mark in stored) or not values:
        return False
    if legend:
        return any(f"value {value}" in legend.names for value in values)
    spread = all(high - low >= _LEVEL_GAP for low, high in pairwise([0, *values]))
    return spread or values[-1] > _VOC_IGNORE
