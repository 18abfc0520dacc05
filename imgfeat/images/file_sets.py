"""Which files of a folder are one image: its channels (``--join``) or its slices (``--stack``)."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from imgfeat.images.readers.series import split_name

WHOLE_FOLDER = ""  # the name of a volume that is the only one in its folder
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")
_SEPARATORS = " _-."
_GAPS_NAMED = 5


class FileSet(NamedTuple):
    """The names of an image's files, by slice and then by channel."""

    names: tuple[tuple[str, ...], ...]
    channel_names: tuple[str, ...] = ()
    step_um: float | None = None  # between slices that state where they lie
    fault: str | None = None  # why they cannot be read as one, and the remedy


def natural_key(name: str) -> list[str | Decimal]:
    """
    >>> sorted(["s10", "S9", "s1"], key=natural_key)
    ['s1', 'S9', 's10']
    """
    return [
        Decimal(part) if at % 2 else part for at, part in enumerate(_NUMBER.split(name.casefold()))
    ]


def _compile(pattern: str) -> re.Pattern[str]:
    """Matches a stem; the groups are what comes before, the channel's name, and what follows."""
    before, after = (re.escape(part).replace(r"\*", ".*") for part in pattern.split("{channel}"))
    lead = re.search(r"[^\W\d_]*$", before)
    assert lead is not None
    channel = rf"({lead[0]}[^\W_]+?)" + (after or r"(?![^\W_])")
    start = "(.*)" if before else "()"
    return re.compile(rf"{start}{before[: lead.start()]}{channel}(.*)", re.IGNORECASE | re.DOTALL)


def _free_name(stem: str, extension: str, kind: str, taken: Collection[str]) -> str:
    stem = stem.strip(_SEPARATORS) or kind
    while stem + extension in taken:
        stem += f"_{kind}"
    return stem + extension


def join_channels(names: Sequence[str], pattern: str) -> dict[str, FileSet]:
    """The files that match, by the name that is left when the pattern is taken out.

    >>> join_channels(["a_w2.tif", "a_w1.tif", "b.tif"], "_w{channel}")["a.tif"][:2]
    ((('a_w1.tif', 'a_w2.tif'),), ('w1', 'w2'))
    """
    matcher = _compile(pattern)
    groups: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name in names:
        stem, extension = split_name(name)
        if match := matcher.fullmatch(stem):
            groups[match[1] + match[3], extension][match[2]].append(name)
    channels = tuple(sorted({name for group in groups.values() for name in group}, key=natural_key))
    sets, taken = {}, set(names)
    for (stem, extension), group in groups.items():
        files = tuple(name for channel in channels for name in group.get(channel, ()))
        fault = None
        if missing := [channel for channel in channels if channel not in group]:
            fault = (
                f"has no file for channel {', '.join(missing)}, which other images in its folder "
                f"have. Add it beside {files[0]}, or correct --join."
            )
        elif twice := next((same for same in group.values() if len(same) > 1), None):
            fault = f"has {' and '.join(twice)} for one channel. Move one, or correct --join."
        taken.add(name := _free_name(stem, extension, "joined", taken))
        sets[name] = FileSet((files,), channels, None, fault)
    return sets


def stack_slices(
    images: Mapping[str, FileSet], depth_of: Callable[[str], float | None]
) -> dict[str, FileSet]:
    """Images whose names differ in a number, as volumes; the others stay as they are."""
    alike: dict[tuple[str, ...], list[list[str]]] = defaultdict(list)
    for name in images:
        stem, extension = split_name(name)
        parts = [*_NUMBER.split(stem), extension]
        alike[*parts[:-1:2], extension.lower()].append(parts)
    volumes: dict[tuple[str, ...], list[tuple[Decimal, str]]] = defaultdict(list)
    for spellings in (some for some in alike.values() if len(some) > 1):
        at, moving = _slice_number_place(spellings)
        for parts in spellings:
            rest = ["" if place in moving else part for place, part in enumerate(parts[:-1])]
            rest[at - 1] = re.sub(r"[ _.-]*(?<![^\W\d_])[zZ]$", "", rest[at - 1])
            volumes["".join(rest), parts[-1].lower()].append((Decimal(parts[at]), "".join(parts)))
    sets, taken = dict(images), set(images)
    for (stem, extension), slices in volumes.items():
        name = WHOLE_FOLDER if len(volumes) == 1 else _free_name(stem, extension, "stack", taken)
        taken.add(name)
        sets[name] = _volume(sorted(slices), [sets.pop(n) for _, n in sorted(slices)], depth_of)
    return sets


def _slice_number_place(spellings: list[list[str]]) -> tuple[int, set[int]]:
    """Which part of the names numbers the slices, and all the parts that change with it."""
    places = range(1, len(spellings[0]) - 1, 2)
    counts = {at: len({parts[at] for parts in spellings}) for at in places}
    varying = [at for at in places if counts[at] > 1] or list(places)
    if unique := [at for at in varying if counts[at] == len(spellings)]:
        # The others are a depth or a time of day, which take larger or uneven steps.
        numbers = {at: [Decimal(parts[at]) for parts in spellings] for at in unique}
        spans = {at: abs(max(ones) - min(ones) + 1 - len(ones)) for at, ones in numbers.items()}
        return min(unique, key=spans.__getitem__), set(varying)
    marked = [at for at in varying if re.search(r"(?i)(?<![a-z])z$|slice.?$", spellings[0][at - 1])]
    at = (marked or varying)[-1]
    return at, {at}


def _volume(
    slices: list[tuple[Decimal, str]], sets: list[FileSet], depth_of: Callable[[str], float | None]
) -> FileSet:
    places = [float(number) for number, _ in slices]
    names, step_um = [name for _, name in slices], None
    if depth_of(sets[0].names[0][0]) is not None:
        depths = [depth_of(one.names[0][0]) for one in sets]
        if None not in depths:
            order = np.argsort(np.array(depths, float), kind="stable").tolist()
            places = np.array(depths, float)[order].tolist()
            names, sets = [names[at] for at in order], [sets[at] for at in order]
            step_um = (places[-1] - places[0]) / max(len(places) - 1, 1) or None
    faults = (
        f"holds {name}, which {one.fault}"
        for name, one in zip(names, sets, strict=True)
        if one.fault
    )
    fault = next(faults, None) or _gaps(
        places, names, is_numbered=not step_um and all(map(float.is_integer, places))
    )
    return FileSet(tuple(one.names[0] for one in sets), sets[0].channel_names, step_um, fault)


def _gaps(places: list[float], names: list[str], *, is_numbered: bool) -> str | None:
    """Planes either side of a gap would be taken for neighbours, and volumes come out too small."""
    steps = np.diff(places)
    gaps = []
    for (low, high), (before, after) in zip(pairwise(places), pairwise(names), strict=True):
        if low == high:
            return f"has {before} and {after} for one slice. Move one of them elsewhere."
        if high - low > 1.2 * steps.min():
            first, last = round(low + steps.min()), round(high - steps.min())
            lost = f"slice {first}" if first >= last else f"slices {first} to {last}"
            gaps.append(f"{lost if is_numbered else 'slices'} (between {before} and {after})")
    if not gaps:
        return None
    more = f" and {len(gaps) - _GAPS_NAMED} more" * (len(gaps) > _GAPS_NAMED)
    return (
        f"lacks {', '.join(gaps[:_GAPS_NAMED])}{more}. Add what is missing, or put each "
        "unbroken run of slices in a folder of its own."
    )
