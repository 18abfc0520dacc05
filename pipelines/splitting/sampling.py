"""Drawing points from the learn, validation and test sets."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations import LabelledImages
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.pipelines.scheduling import Execution, task
from imgfeat.pipelines.splitting import ImageSplit, RoleCounts, Split, Unit, split_labels
from imgfeat.pipelines.splitting.counting import count_all
from imgfeat.pipelines.splitting.notes import describe_split, notes_on
from imgfeat.regions.buffer_zones import group_positions


@dataclass(frozen=True, eq=False)
class Points:
    """Parallel arrays, sorted by example, row and column."""

    example: NDArray[np.int32]
    row: NDArray[np.int32]
    col: NDArray[np.int32]
    label: NDArray[np.uint8]
    role: NDArray[np.uint8]
    weight: NDArray[np.float32]  # how many labelled pixels the point stands for

    def __len__(self) -> int:
        return len(self.example)

    def __getitem__(self, chosen: Any) -> Self:
        return type(self)(*(getattr(self, column.name)[chosen] for column in fields(self)))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        points = cls(*(np.concatenate([getattr(p, c.name) for p in parts]) for c in fields(cls)))
        return points[np.lexsort((points.col, points.row, points.example))]


@dataclass(frozen=True, eq=False)
class Sample:
    points: Points
    unit: Unit
    description: str  # what was held out
    notes: tuple[str, ...]
    failures: tuple[Failure, ...]
    gap: int | None = None  # the least distance between two sets in one image, in pixels
    # By example; equal for those that must stay together in any further split, such as folds.
    groups: Mapping[int, int] = field(default_factory=dict)


def split_and_sample(
    labelled: LabelledImages,
    *,
    reach: int,
    per_class: int,
    seed: int,
    execution: Execution,
    group: str | None = None,
) -> Sample:
    """Split the labels about 60/20/20 and draw up to ``per_class`` points per class and role.

    Where an image holds more than one set, their 9x9 windows never overlap, and neither do
    windows of radius ``reach`` if the labels leave room for that. ``group`` is "folder" or a
    regular expression, and keeps together the images whose names share that part.
    """
    found = count_all(labelled.examples, execution)
    failures = labelled.failures + tuple(item for item in found if isinstance(item, Failure))
    images = [item for item in found if not isinstance(item, Failure) and item.counts.any()]
    if not images:
        raise nothing_labelled(failures)
    split = split_labels(images, group=group, reach=reach, seed=seed, execution=execution)
    return sample_of(split, labelled, failures, per_class, seed, execution)


def nothing_labelled(failures: Sequence[Failure]) -> ImgfeatError:
    """The error for labels that leave nothing to split, with the first failure as its cause."""
    if failures:
        return ImgfeatError(f"No labels could be used. {failures[0].message}")
    return ImgfeatError("No pixel is labelled. Mark some pixels of each class with 1, 2, ...")


def sample_of(
    split: Split,
    labelled: LabelledImages,
    failures: tuple[Failure, ...],
    per_class: int,
    seed: int,
    execution: Execution,
) -> Sample:
    """Draw from split images. The order of the parts, not that of the examples, seeds it."""
    if per_class < 1:
        raise ImgfeatError(f"per_class must be 1 or more, not {per_class}.")
    counts = [part.counts for part in split.parts]
    quotas = _quotas(counts, per_class, np.random.default_rng(seed))
    numbers = {example.name: number for number, example in enumerate(labelled.examples)}
    tasks = (
        task(draw, part, numbers[part.example.name], quota, (seed, rank))
        for rank, (part, quota) in enumerate(zip(split.parts, quotas, strict=True))
        if quota
    )
    points = Points.concatenate(list(execution.stream(tasks)))
    description = describe_split(split)
    notes = notes_on(counts, labelled.legend)
    firsts = {first: at for at, first in enumerate(dict.fromkeys(split.groups.values()))}
    groups = {numbers[name]: firsts[first] for name, first in split.groups.items()}
    return Sample(points, split.unit, description, notes, failures, split.gap, groups)


def draw(part: ImageSplit, example: int, quota: RoleCounts, seed: Sequence[int]) -> Points:
    """So many pixels of each label and role, at random, in one pass over the image's labels."""
    rng = np.random.default_rng(seed)
    # Positions in the pass are chosen beforehand, and counted down as strips go by.
    ahead = {key: rng.choice(part.counts[key], quota[key], replace=False) for key in sorted(quota)}
    drawn, dtypes = [], ("i4", "i4", "i4", "u1", "u1", "f4")
    for strip, roles in part.pixels_with_roles():
        for members in group_positions(strip.label.astype(np.uint16) << 8 | roles):
            if (key := (int(strip.label[members[0]]), int(roles[members[0]]))) in ahead:
                here = ahead[key] < len(members)
                rows, cols = strip.coordinates(members[ahead[key][here]])
                ahead[key] = ahead[key][~here] - len(members)
                columns = example, rows, cols, *key, part.counts[key] / quota[key]
                drawn.append(Points(*map(partial(np.full, len(rows)), columns, dtypes)))
    if any(len(left) for left in ahead.values()):
        name = part.example.name
        raise ImgfeatError(f"The labels of {name} are not as they were counted. Start again.")
    return Points.concatenate(drawn)


def _quotas(
    counts: Sequence[RoleCounts], per_class: int, rng: np.random.Generator
) -> list[RoleCounts]:
    """Equal shares for the images that hold a class; what one cannot fill goes to the others."""
    holders = defaultdict(list)
    for position in rng.permutation(len(counts)):
        for key, pixels in counts[position].items():
            holders[key].append((pixels, position))
    quotas: list[RoleCounts] = [{} for _ in counts]
    for key, images in holders.items():
        left = per_class
        for served, (pixels, position) in enumerate(
            sorted(images, key=lambda image: min(image[0], per_class))
        ):
            if share := min(pixels, left // (len(images) - served)):
                quotas[position][key] = share
                left -= share
    return quotas
