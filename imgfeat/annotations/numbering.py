"""One legend for all the label files, and each file's way into it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations.ambiguities import NO_BACKGROUND, check_first_line, check_zero
from imgfeat.annotations.classes_file import ClassList, name_key
from imgfeat.annotations.conventions import Convention, convention_of
from imgfeat.annotations.drawing import IGNORED, UNDRAWN, Canvas, Drawing, Mark
from imgfeat.errors import ImgfeatError
from imgfeat.legend import Colour, LabelClass, Labels, Legend, default_colour
from imgfeat.limits import MOST_CLASSES
from imgfeat.windows import Window


@dataclass(frozen=True)
class NumberedLabels:
    """A canvas whose codes are translated as they are read."""

    canvas: Canvas
    numbers: Mapping[int, int]

    @property
    def shape(self) -> tuple[int, int]:
        return self.canvas.shape

    @cached_property
    def _table(self) -> tuple[NDArray[np.int64], Labels]:
        known, numbers = zip(*sorted(self.numbers.items()), strict=True)
        return np.array(known), np.array(numbers, np.uint8)

    def read(self, window: Window) -> Labels:
        codes = self.canvas.read(window)
        if codes.dtype == np.uint8:
            table = np.zeros(256, np.uint8)
            table[list(self.numbers)] = list(self.numbers.values())
            return table[codes]
        known, numbers = self._table
        places = np.searchsorted(known, codes).clip(max=len(known) - 1)
        labels: Labels = numbers[places]
        labels[known[places] != codes] = 0
        return labels


class Numbering:
    """Matches marks to classes by name, number or colour, never by order of appearance.

    The classes are those of ``legend`` if given, else of ``listed``, else those that were drawn.
    Classes that ``legend`` lacks are added to it, since leaving them out would flatter a score.
    """

    def __init__(
        self,
        source: object,
        drawings: Collection[Drawing],
        *,
        listed: ClassList | None,
        background: str | None,
        legend: Legend | None = None,
    ) -> None:
        background = (background or "").strip() or None
        marks = {mark for drawing in drawings for mark in drawing.marks.values()}
        convention = convention_of(drawings, listed, legend, background)
        self._listed, self._strays = listed, convention.strays
        self._meanings = {
            mark: _as_listed(convention.meanings.get(mark, mark), listed) for mark in marks
        }
        drawn = {mark for mark in self._meanings.values() if mark != UNDRAWN and not mark.ignored}
        usable = {mark for mark in drawn if not listed or _is_listed(mark, listed)}
        self.stated_background = _own_background(drawings, listed, convention)
        zero = background or self.stated_background
        if zero and name_key(zero) == NO_BACKGROUND:
            zero = None
        if legend is None:
            classes = _listed_classes(listed, drawn) if listed else _drawn_classes(source, drawn)
            if UNDRAWN in self._meanings.values():
                if not zero and not background:
                    check_zero(source, classes, convention)
                if listed and (zero or not background):
                    check_first_line(listed, marks, zero)
            legend = _with_background(source, classes, zero)
        else:
            legend = _extend_legend(source, legend, usable)
        self.legend = legend
        self._numbers = {mark: _number_in(legend, mark) for mark in usable}
        self.drawn_numbers = set(self._numbers.values())
        named = _number_in(legend, Mark(zero)) if zero else 0
        is_given = background or (not named and self._masks_mark_the_background())
        self._numbers[UNDRAWN] = named if is_given else legend.background or named
        if background and zero and not named:
            raise ImgfeatError(
                f"--background {zero} is none of the model's classes ({', '.join(legend.names)})."
            )

    def _masks_mark_the_background(self) -> bool:
        """Masks whose list gives the model's background a value keep 0 for the unlabelled."""
        return any(
            stored.name is None
            and mark.name
            and self._numbers.get(mark, 0) == self.legend.background
            for stored, mark in self._meanings.items()
        )

    def labels(self, source: object, drawing: Drawing, *, sparse: bool = False) -> NumberedLabels:
        """The drawing in the legend's numbers; if ``sparse``, undrawn pixels stay unlabelled."""
        numbers = {
            code: 0 if sparse and self._meanings[mark] == UNDRAWN else self._number(source, mark)
            for code, mark in drawing.marks.items()
        }
        return NumberedLabels(drawing.canvas, numbers)

    def by_name(self, source: object, drawing: Drawing) -> Drawing:
        """The drawing with its classes named, so that it can join those of another list."""
        marks = {0: IGNORED}
        for number, name, colour in self.legend.classes:
            marks[number] = Mark(name, number, None if colour == default_colour(number) else colour)
        numbers = self.labels(source, drawing).numbers
        named = {code: marks[number] for code, number in numbers.items()}
        if not self.background_number:
            named |= {c: UNDRAWN for c, m in drawing.marks.items() if self._meanings[m] == UNDRAWN}
        return replace(drawing, marks=named, background=None, is_mask=False)

    def is_blank(self, drawing: Drawing) -> bool:
        meanings = (self._meanings[mark] for mark in drawing.marks.values())
        return all(mark == UNDRAWN or mark.ignored for mark in meanings)

    def has_undrawn(self, drawing: Drawing) -> bool:
        return any(self._meanings[mark] == UNDRAWN for mark in drawing.marks.values())

    @property
    def background_number(self) -> int:
        """The class of undrawn pixels; 0 if they are unlabelled."""
        return self._numbers[UNDRAWN]

    def _number(self, source: object, stored: Mark) -> int:
        mark = self._meanings[stored]
        if stored in self._strays:
            raise ImgfeatError(
                f"{source} holds only 0 and 255, where class numbers are expected. "
                "Save it with the number of its class in place of 255."
            )
        if self._listed and not mark.ignored and mark not in self._numbers:
            raise _unlisted_error(source, mark, self._listed)
        return self._numbers.get(mark, 0)


def _is_listed(mark: Mark, listed: ClassList) -> bool:
    return any(mark.name == entry.name for entry in listed.entries)


def _unlisted_error(source: object, mark: Mark, listed: ClassList) -> ImgfeatError:
    if mark.name is not None:
        what, remedy = f"class {mark.name!r}", "Add it there"
    elif mark.number is not None:
        what, remedy = f"value {mark.number}", "Its line n must name label n"
    else:
        what = f"colour {','.join(map(str, mark.colour or ()))}"
        remedy = "Write its lines as name:red,green,blue::"
    return ImgfeatError(
        f"{source} holds the {what}, which {listed.source} does not list. "
        f"{remedy}, or give another list with --classes."
    )


def _number_in(legend: Legend, mark: Mark) -> int:
    """0 if there is none. Names go first; a class that has no real name is known by its number."""
    keys = [name_key(name) for name in legend.names]
    for name in (_name(mark), f"class {mark.number}") if mark.number else (_name(mark),):
        if name_key(name) in keys:
            return legend.numbers[keys.index(name_key(name))]
    if mark.name is not None:
        return 0
    if mark.number is not None:
        return mark.number if mark.number in legend.numbers else 0
    return next((entry.number for entry in legend.classes if entry.colour == mark.colour), 0)


def _extend_legend(source: object, legend: Legend, drawn: set[Mark]) -> Legend:
    unknown = sorted((mark for mark in drawn if not _number_in(legend, mark)), key=_name)
    if unknown and len(unknown) == len(drawn):
        raise ImgfeatError(
            f"{source} has none of the model's classes ({', '.join(legend.names)}), only others "
            f"such as {_name(unknown[0])!r}. Name them alike, with --classes if need be."
        )
    classes = list(legend.classes)
    for mark in {name_key(_name(mark)): mark for mark in unknown}.values():
        # Past every mask value, so that none of those is taken for the new class.
        taken = {entry.number for entry in classes}
        is_free = 0 < (mark.number or 0) <= MOST_CLASSES and mark.number not in taken
        spare = _free_number(source, taken | {other.number or 0 for other in unknown})
        classes.append(_class(mark.number or 0 if is_free else spare, _name(mark), [mark.colour]))
    return Legend(tuple(sorted(classes)), legend.background)


def _name(mark: Mark) -> str:
    if mark.name is None and mark.number is None:
        return "#" + bytes(mark.colour or ()).hex()
    return mark.name or f"class {mark.number}"


def _as_listed(mark: Mark, listed: ClassList | None) -> Mark:
    """The mark with the name and number that the list gives it."""
    if listed is None or mark.ignored or mark == UNDRAWN:
        return mark
    if mark.name is not None:
        same = [e for e in listed.entries if name_key(mark.name) == name_key(e.name or "")]
        same += [e for e in listed.entries if mark.name == str(e.number)]
    elif mark.number is not None:
        same = [entry for entry in listed.entries if mark.number == entry.number]
    else:
        same = [entry for entry in listed.entries if mark.colour == entry.colour]
    return replace(same[0], colour=same[0].colour or mark.colour) if same else mark


def _own_background(
    drawings: Collection[Drawing], listed: ClassList | None, convention: Convention
) -> str | None:
    for entry in listed.entries if listed else ():
        if not entry.ignored and (entry.number == 0 or entry.colour == (0, 0, 0)):
            return entry.name
    stated = {drawing.background for drawing in drawings if drawing.background}
    # Where YOLO polygons or a folder of masks draw the background, the rest is something else.
    if any((m.name or "").casefold() == "background" for d in drawings for m in d.marks.values()):
        stated.clear()
    return convention.background or min(stated, default=None)


def _class(number: int, name: str, colours: Collection[Colour | None]) -> LabelClass:
    # Black is how maps show pixels without data, so no class may have it.
    colour = min((c for c in colours if c and any(c)), default=default_colour(number))
    return LabelClass(number, "background" if name == "_background_" else name, colour)


def _listed_classes(listed: ClassList, drawn: set[Mark]) -> list[LabelClass]:
    return [
        _class(
            entry.number,
            entry.name,
            [entry.colour, *(mark.colour for mark in drawn if mark.name == entry.name)],
        )
        for entry in listed.entries
        if entry.number and entry.name and not entry.ignored
    ]


def _drawn_classes(source: object, drawn: set[Mark]) -> list[LabelClass]:
    """Mask values keep their numbers, and so do named classes whose files all agree on them."""
    by_value: dict[int, list[Mark]] = {}
    by_name: dict[str, list[Mark]] = {}
    for mark in drawn:
        if mark.name is None and mark.number is not None:
            by_value.setdefault(mark.number, []).append(mark)
        else:
            by_name.setdefault(name_key(_name(mark)), []).append(mark)
    if len(by_value) + len(by_name) > MOST_CLASSES or max(by_value, default=0) > MOST_CLASSES:
        raise ImgfeatError(
            f"{source} has more than {MOST_CLASSES} classes. Merge some of them, or if these are "
            "single objects, give --instances CLASS."
        )
    if by_value and by_name:
        raise ImgfeatError(
            f"{source} has both numbered masks and named classes such as {min(by_name)!r}. "
            "Give --classes, a file whose line n names label n."
        )
    classes = [_class(n, f"class {n}", [m.colour for m in group]) for n, group in by_value.items()]
    groups = [by_name[key] for key in sorted(by_name, key=_natural)]
    for number, group in zip(_own_numbers(groups) or count(1), groups, strict=False):
        classes.append(_class(number, min(map(_name, group)), [mark.colour for mark in group]))
    return classes


def _natural(key: str) -> tuple[str, int, str]:
    """Sorts "value 85" before "value 170"."""
    word = key.rstrip("0123456789") if key[:1] != "#" else key
    return word, len(key), key


def _own_numbers(groups: list[list[Mark]]) -> list[int] | None:
    stated = [{mark.number or 0 for mark in group} for group in groups]
    numbers = [max(found) for found in stated]
    agreed = all(len(found) == 1 for found in stated) and len(set(numbers)) == len(numbers)
    return numbers if agreed and all(0 < number <= MOST_CLASSES for number in numbers) else None


def _with_background(source: object, classes: list[LabelClass], name: str | None) -> Legend:
    legend = Legend(tuple(sorted(classes)))
    if name is None:
        return legend
    if number := _number_in(legend, Mark(name)):
        return replace(legend, background=number)
    number = _free_number(source, set(legend.numbers))
    return Legend(tuple(sorted([*classes, _class(number, name, [])])), number)


def _free_number(source: object, taken: set[int]) -> int:
    """The number after the highest, or else the first gap."""
    for number in (max(taken, default=0) + 1, *range(1, MOST_CLASSES + 1)):
        if number <= MOST_CLASSES and number not in taken:
            return number
    raise ImgfeatError(f"{source} has more than {MOST_CLASSES} classes. Merge some of them.")
