"""Which files of a folder are one image: its channels (``--join``) or its slices (``--stack``)."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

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


def natural_key(name: str) -> list[str | float]:
    """
    >>> sorted(["s10", "S9", "s1"], key=natural_key)
    ['s1', 'S9', 's10']
    """
    return [
        float(part) if at % 2 else part for at, part in enumerate(_NUMBER.split(name.casefold()))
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
    images: Mapping[str, FileSet], positions: Mapping[str, tuple[str, float]]
) -> dict[str, FileSet]:
    """Volumes of the slices that state a series and depth, or whose names differ in a number."""
    series = defaultdict(list)
    for name, (key, depth_um) in positions.items():
        series[key].append((depth_um, name))
    volumes = _volumes_by_number(images.keys() - positions.keys())
    volumes |= {split_name(min(some)[1]): some for some in series.values() if len(some) > 1}
    sets, taken = dict(images), set(images)
    for (stem, extension), slices in sorted(volumes.items()):
        name = WHOLE_FOLDER if len(volumes) == 1 else _free_name(stem, extension, "stack", taken)
        taken.add(name)
        places, names = map(list, zip(*sorted(slices), strict=True))
        parts = [sets.pop(part) for part in names]
        faults = (f"holds {n}, which {images[n].fault}" for n in names if images[n].fault)
        step_um = (places[-1] - places[0]) / (len(places) - 1) if names[0] in positions else None
        is_numbered = step_um is None and all(map(float.is_integer, places))
        fault = next(faults, None) or _gaps(places, names, is_numbered=is_numbered)
        sets[name] = FileSet(
            tuple(p.names[0] for p in parts), parts[0].channel_names, step_um, fault
        )
    return sets


def _volumes_by_number(names: Collection[str]) -> dict[tuple[str, str], list[tuple[float, str]]]:
    """For the stem and extension of each volume, its slices' numbers and names."""
    alike: dict[tuple[str, ...], list[list[str]]] = defaultdict(list)
    for name in names:
        stem, extension = split_name(name)
        parts = [*_NUMBER.split(stem), extension]
        alike[*parts[:-1:2], extension.lower()].append(parts)
    volumes = defaultdict(list)
    for spellings in (some for some in alike.values() if len(some) > 1 and len(some[0]) > 2):
        at, moving = _slice_number_place(spellings)
        for parts in spellings:
            rest = ["" if place in moving else part for place, part in enumerate(parts[:-1])]
            rest[at - 1] = re.sub(r"[ _.-]*(?<![^\W\d_])[zZ]$", "", rest[at - 1])
            volumes["".join(rest), parts[-1].lower()].append((float(parts[at]), "".join(parts)))
    return volumes


def _slice_number_place(spellings: list[list[str]]) -> tuple[int, set[int]]:
    """Which part of the names numbers the slices, and all the parts that change with it."""
    places = range(1, len(spellings[0]) - 1, 2)
    counts = {at: len({parts[at] for parts in spellings}) for at in places}
    varying = [at for at in places if counts[at] > 1] or list(places)
    if unique := [at for at in varying if counts[at] == len(spellings)]:
        # The others are a depth or a time of day, which take larger or uneven steps.
        numbers = {at: [float(parts[at]) for parts in spellings] for at in unique}
        spans = {at: abs(max(ones) - min(ones) + 1 - len(ones)) for at, ones in numbers.items()}
        return min(unique, key=spans.__getitem__), set(varying)
    marked = [at for at in varying if re.search(r"(?i)(?<![a-z])z$|slice.?$", spellings[0][at - 1])]
    at = (marked or varying)[-1]
    return at, {at}


def _gaps(places: list[float], names: list[str], *, is_numbered: bool) -> str | None:
    """Planes either side of a gap would be taken for neighbours, and volumes come out too small."""
    step = min(high - low for low, high in pairwise(places))
    gaps = []
    for (low, high), (before, after) in zip(pairwise(places), pairwise(names), strict=True):
        if low == high:
            return f"has {before} and {after} for one slice. Move one of them elsewhere."
        if high - low > 1.2 * step:
            first, last = round(low + step), round(high - step)
            lost = f"slice {first}" if first >= last else f"slices {first} to {last}"
            gaps.append(f"{lost if is_numbered else 'slices'} (between {before} and {after})")
    if not gaps:
        return None
    more = f" and {len(gaps) - _GAPS_NAMED} more" * (len(gaps) > _GAPS_NAMED)
    return (
        f"lacks {', '.join(gaps[:_GAPS_NAMED])}{more}. Add what is missing, or put each "
        "unbroken run of slices in a folder of its own."
    )
