"""Labels that could mean two things, where only the user can say which."""

from collections.abc import Collection

from imgfeat.annotations.classes_file import ClassList, name_key
from imgfeat.annotations.conventions import Convention
from imgfeat.annotations.drawing import Drawing, Mark
from imgfeat.errors import ImgfeatError
from imgfeat.legend import LabelClass

NO_BACKGROUND = "none"
_BACKGROUND_WORDS = ("background", "bg")
_MANY_OBJECTS = 30


def check_zero(source: object, classes: list[LabelClass], convention: Convention) -> None:
    """Stop where zero could as well be a class as unlabelled."""
    if not classes:
        return
    if len(classes) == 1:
        raise ImgfeatError(
            f"{source} marks a single class, {classes[0].name!r}. If all the rest is background, "
            "give --background NAME; otherwise label a second class."
        )
    if convention.doubt:
        raise ImgfeatError(
            f"In {source}, {convention.doubt} may be a class or unlabelled. "
            f"Give --background NAME, or --background {NO_BACKGROUND}."
        )


def check_first_line(listed: ClassList, marks: set[Mark], zero: str | None) -> None:
    """Stop where a list that counts from 1 looks as if it were meant to count from 0."""
    first, last = listed.entries[0], max(entry.number or 0 for entry in listed.entries)
    # Palette masks, such as the studio's, are left out: their colours show a user any such shift.
    plain = {mark.number for mark in marks if mark.number and not mark.name and not mark.colour}
    is_zero = name_key(first.name or "") in (*_BACKGROUND_WORDS, name_key(zero or ""))
    if first.number == 1 and is_zero and max(plain - {255}, default=-1) == last - 1:
        raise ImgfeatError(
            f"{listed.source} starts with {first.name!r} and no mask holds its last label, so it "
            f"may count from 0. If so, start each line with its number, as in '0 {first.name}'; "
            f"otherwise delete its last line, or give --background {NO_BACKGROUND}."
        )


def check_not_objects(source: object, drawings: Collection[Drawing]) -> None:
    """Stop at masks that count their objects, as those of Cellpose and StarDist do."""
    for drawing in drawings:
        values = {mark.number for mark in drawing.marks.values() if mark.name is None}
        if values >= set(range(_MANY_OBJECTS + 1)):
            raise ImgfeatError(
                f"{source} has a mask with {len(values) - 1} values, which may number its objects. "
                "Give every object of a class one value; if they are classes, name them with "
                "--classes."
            )
