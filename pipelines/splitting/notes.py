"""Telling the user what a split holds out, and what it means for the scores."""

from collections.abc import Sequence

from imgfeat.legend import Legend
from imgfeat.pipelines.splitting import RoleCounts, Unit, totals
from imgfeat.regions import SETS

_FEW_PIXELS = 50


def describe_split(counts: Sequence[RoleCounts], unit: Unit, gap: int | None) -> str:
    """One sentence on what was held out."""
    _, validation, test = totals(counts).sum(axis=1)
    if not validation and not test:
        return "Nothing was held out, because the labels are too few to split."
    if unit == "images":
        _, validation, test = (
            sum(any(role == held for _, role in own) for own in counts) for held in SETS
        )
        return (
            f"Whole images were held out: {test} of {len(counts)} for the test "
            f"and {validation} for validation."
        )
    labelled = sum(sum(own.values()) for own in counts)
    return (
        f"{'Whole strokes' if unit == 'strokes' else 'k-centres regions'} were held out, "
        f"at least {gap} px from the other sets: {test / labelled:.0%} of the labelled pixels "
        f"for the test and {validation / labelled:.0%} for validation."
    )


def notes_on(counts: Sequence[RoleCounts], legend: Legend) -> tuple[str, ...]:
    """What each class that is too small to split does to the scores."""
    table = totals(counts)
    by_name = {name: table[:, number] for number, name, _ in legend.classes}
    notes = [_note(name, *pixels) for name, pixels in by_name.items() if pixels.any()]
    if absent := [name for name, pixels in by_name.items() if not pixels.any()]:
        notes.append(f"Never labelled, so neither learned nor scored: {', '.join(absent)}.")
    return tuple(note for note in notes if note)


def _note(name: str, learn: int, validation: int, test: int) -> str | None:
    remedy = "Label it in more places."
    if not learn:
        return f"'{name}' occurs only in held-out images, so it cannot be learned. {remedy}"
    if not test:
        return (
            f"'{name}' is too small to split: it is learned, but it has no held-out score "
            f"and the mean leaves it out. {remedy}"
        )
    if test < _FEW_PIXELS:
        return f"'{name}' has only {test} test pixels, so its score is rough. {remedy}"
    if not validation:
        return f"'{name}' has no validation pixels, so settings were chosen without it. {remedy}"
    return None
