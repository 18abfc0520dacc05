"""Labels that could mean two things, where only the user can say which."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from imgfeat.annotations.classes_file import ClassList, name_key
from imgfeat.annotations.conventions import Convention
from imgfeat.annotations.drawing import MOST_VALUES, Drawing, Mark
from imgfeat.annotations.evidence import MaskSample, is_zero, spread_evenly
from imgfeat.annotations.labelled import DrawnImage
from imgfeat.errors import ImgfeatError
from imgfeat.files.own_folders import is_studio_folder
from imgfeat.legend import LabelClass, Legend
from imgfeat.limits import MOST_CLASSES

NO_BACKGROUND = "none"
BACKGROUND_WORDS = ("background", "bg")
_COUNTER = re.compile(r"[ _#.(-]*\d+\)?$")
_MOST_SAMPLES = 4


def check_zero(source: object, classes: list[LabelClass], convention: Convention) -> None:
    """Stop where zero could as well be a class as unlabelled."""
    if not classes:
        return
    if len(classes) == 1:
        raise ImgfeatError(
            f"{source} marks a single class, {classes[0].name!r}. If all the rest is background, "
            "give --background NAME; otherwise label a second class."
        )
    if convention.ambiguity:
        raise ImgfeatError(
            f"In {source}, {convention.ambiguity} may be a class or unlabelled. "
            f"Give --background NAME, or --background {NO_BACKGROUND}."
        )


def check_first_line(listed: ClassList, marks: set[Mark], zero: str | None) -> None:
    """Stop where a list that counts from 1 looks as if it were meant to count from 0."""
    first, last = listed.entries[0], max(entry.number or 0 for entry in listed.entries)
    # Palette masks, such as the studio's, are left out: their colours show a user any such shift.
    plain = {mark.number for mark in marks if mark.number and not mark.name and not mark.colour}
    is_first = name_key(first.name or "") in (*BACKGROUND_WORDS, name_key(zero or ""))
    if first.number == 1 and is_first and max(plain - {255}, default=-1) == last - 1:
        raise ImgfeatError(
            f"{listed.source} starts with {first.name!r} and no mask holds its last label, so it "
            f"may count from 0. If so, start each line with its number, as in '0 {first.name}'; "
            f"otherwise delete its last line, or give --background {NO_BACKGROUND}."
        )


def check_not_shifted(
    source: object,
    images: Sequence[DrawnImage],
    listed: ClassList | None,
    legend: Legend | None,
    background: str | None,
) -> None:
    """Stop at full masks of 0 to n - 1 that meet n classes numbered from 1."""
    if listed and listed.is_by_position and not is_studio_folder(Path(listed.source).parent):
        classes = [(entry.number, entry.name or "") for entry in listed.entries]
    elif legend and not listed and not legend.background:
        classes = list(zip(legend.numbers, legend.names, strict=True))
    else:
        return
    (first, name), (last, _) = classes[0], classes[-1]
    if first != 1 or (background and name_key(background) != name_key(name)):
        return
    masks = [(d, image) for image in images for d in image.drawings if d.is_mask]
    values = {mark.number or 0 for drawing, _ in masks for mark in drawing.marks.values()}
    has_void, values = 255 in values, values - {255}
    if len(values) < 2 or max(values) + 1 != last:
        return
    if legend and len(values) == 2 and (legend.background == 1 or background):
        return  # these are read as black and white
    full = []
    for sample in _samples_with_zero(images):
        zeros = sample.is_undrawn.mean()
        is_full = has_void or zeros < 0.75 or sample.follows_edges()
        # Labels that are scored may lack the last class by chance, and leave a few pixels out.
        full.append(is_full and zeros > 0.05 if legend else is_full or len(values) == 2)
    if full and 2 * sum(full) >= len(full):
        names = listed.source if listed else "The model"
        raise ImgfeatError(
            f"{names} has {len(classes)} classes from 1, but the masks in {source} hold 0 to "
            f"{(last or 0) - 1}, so they may count from 0. If so, give a list of classes whose "
            f"lines start with their numbers, as in '0 {name}'; if 0 is unlabelled, give "
            f"--background {NO_BACKGROUND}."
        )


def note_on_zero(images: Sequence[DrawnImage]) -> tuple[str, ...]:
    """Labels of whole things may leave out a background, or only more of their own classes."""
    samples = [s for s in _samples_with_zero(images) if s.is_undrawn.mean() > 0.2]
    if not samples or not all(sample.contrasts()[1].all() for sample in samples):
        return ()
    return (
        "The labels end at edges in the images, but what lies outside them is unlabelled, so a "
        "model will give it one of the drawn classes. If it is a class, give --background NAME.",
    )


def _samples_with_zero(images: Sequence[DrawnImage]) -> list[MaskSample]:
    drawings = [
        (drawing, image.planes[drawing.plane])
        for image in images
        for drawing in image.drawings
        if len(drawing.marks) > 1 and any(map(is_zero, drawing.marks.values()))
    ]
    samples = (MaskSample.of(*pair) for pair in spread_evenly(drawings, _MOST_SAMPLES))
    return [sample for sample in samples if sample]


def without_counter(name: str) -> str:
    """
    >>> [without_counter(name) for name in ("Cell_12", "cell (3)", "7", "bark")]
    ['Cell', 'cell', '', 'bark']
    """
    return _COUNTER.sub("", name)


def find_object_numbers(images: Sequence[DrawnImage], legend: Legend | None) -> DrawnImage | None:
    """An image whose labels tell objects apart and not classes, if most labels do so.

    Those are masks with a value for each object, or shapes with names like cell_1 and cell_2.
    """
    suspects = []
    for image in images:
        for drawing in image.drawings:
            if drawing.is_mask and len(drawing.marks) > MOST_VALUES:
                suspects.append((image, drawing, list[int]()))
            elif len(codes := _counted_codes(drawing, image.listed, legend)) >= 3:
                suspects.append((image, drawing, codes))
    suspects.sort(key=lambda suspect: -len(suspect[1].marks))
    # The fullest masks show best what their values are; the ends of a volume hold few objects.
    tried = spread_evenly(suspects[: max(len(suspects) // 2, _MOST_SAMPLES)], _MOST_SAMPLES)
    found = []
    for image, drawing, codes in tried:
        sample = MaskSample.of(drawing, image.planes[drawing.plane], codes)
        if sample and sample.numbers_objects():
            found.append(image)
    return found[0] if found and 2 * len(found) >= len(tried) else None


def _counted_codes(drawing: Drawing, listed: ClassList | None, legend: Legend | None) -> list[int]:
    """The codes that differ only in a number, unless the list or the model knows them all."""
    by_stem: dict[str, dict[int, Mark]] = defaultdict(dict)
    for code, mark in drawing.marks.items():
        is_counted = mark.name is None or (
            mark.group != 0 and without_counter(mark.name) != mark.name
        )
        if is_counted and not mark.ignored and not is_zero(mark):
            by_stem[name_key(without_counter(mark.name or ""))][code] = mark
    marks = max(by_stem.values(), key=len, default={})
    entries = listed.entries if listed else legend.classes if legend else ()
    known = {key for e in entries for key in (e.number, name_key(e.name or ""), e.colour) if key}
    if known and all(_key(mark) & known or mark.number == 255 for mark in marks.values()):
        return []
    return list(marks)


def _key(mark: Mark) -> set[object]:
    if mark.name:
        return {name_key(mark.name), int(mark.name) if mark.name.isdecimal() else None}
    return {mark.number, mark.colour, f"value {mark.number}"}


def object_numbers_error(image: DrawnImage) -> ImgfeatError:
    """Ask whether an image's many values or names are objects or classes."""
    how = "a value" if image.drawings[0].is_mask else "a name"
    if len(image.drawings[0].marks) > MOST_VALUES:
        how = f"more than {MOST_CLASSES} values, one"
    return ImgfeatError(
        f"{image.source} has {how} for each region, so it may number its objects. If so, give "
        "--instances CLASS, with a name for their class; if they are classes, name them with "
        "--classes."
    )
