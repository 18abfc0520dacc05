"""Telling the user what a split holds out, and what it means for the scores."""

from collections.abc import Sequence

from imgfeat.legend import Legend
from imgfeat.pipelines.splitting import RoleCounts, Split, totals
from imgfeat.pipelines.splitting.counting import file_of
from imgfeat.regions import Role
from imgfeat.reports.text import count_noun

_FEW_PIXELS = 50
_PARTED = (
    " Related ones keep different sets from an earlier build, which flatters the score: "
    "build the dataset again with --fresh."
)


def describe_split(split: Split) -> str:
    """What was held out, in a sentence or two."""
    counts = [part.counts for part in split.parts]
    groups = len({split.groups[part.example.name] for part in split.parts})
    _, validation, test = totals(counts).sum(axis=1)
    if not validation and not test:
        return "Nothing was held out, because the labels are too few to split."
    sets = [{role for _, role in own} for own in counts]
    held = zip((split.groups[part.example.name] for part in split.parts), sets, strict=True)
    are_together = len({(group, role) for group, own in held for role in own}) == groups
    if split.unit == "images" or are_together:
        is_stacked = len({file_of(part.example) for part in split.parts}) < len(counts)
        return (
            f"Whole {'planes' if is_stacked else 'images'} were held out: "
            f"{sets.count({Role.TEST})} of {len(counts)} for the test "
            f"and {sets.count({Role.VALIDATION})} for validation."
            + f" Related ones share a set, in {groups} groups."
            * (are_together and groups < len(counts))
            + _PARTED * (not are_together)
        )
    labelled = sum(sum(own.values()) for own in counts)
    whole = sets.count({Role.TEST}) + sets.count({Role.VALIDATION})
    return (
        f"{'Whole strokes' if split.unit == 'strokes' else 'k-centres regions'} were held out, "
        f"at least {split.gap} px from the other sets: {test / labelled:.0%} of the labelled "
        f"pixels for the test and {validation / labelled:.0%} for validation."
        + f" That includes {count_noun(whole, 'whole image')}." * (whole > 0)
        + " Related images share a set, or are cut along the same lines." * (groups < len(counts))
    )


def notes_on(counts: Sequence[RoleCounts], legend: Legend) -> tuple[str, ...]:
    """What each class that is too small to split does to the scores."""
    table = totals(counts)
    any_validates = bool(table[1].any())
    by_name = {name: table[:, number] for number, name, _ in legend.classes}
    notes = [
        _note(name, *own, any_validates=any_validates) for name, own in by_name.items() if own.any()
    ]
    if table[2].any() and not any_validates:
        notes.append("Nothing was left for validation. Label another, unrelated image.")
    if absent := [name for name, pixels in by_name.items() if not pixels.any()]:
        notes.append(f"Never labelled, so neither learned nor scored: {', '.join(absent)}.")
    return tuple(note for note in notes if note)


def _note(name: str, learn: int, validation: int, test: int, *, any_validates: bool) -> str | None:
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
    if any_validates and not validation:
        return f"'{name}' has no validation pixels, so settings were chosen without it. {remedy}"
    return None
