"""Drawing points from the learn, validation and test sets."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import Failure, ImgfeatError
from imgfeat.pipelines.scheduling import Execution, task
from imgfeat.pipelines.splitting import LabelCounts, RoleCounts, Unit, censuses_of, split_labels
from imgfeat.pipelines.splitting.notes import describe_split, notes_on
from imgfeat.regions.buffer_zones import group_positions
from imgfeat.regions.cells import LabelledPixels, RoleArray

if TYPE_CHECKING:
    from imgfeat.annotations import LabelledImages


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
    def concatenate(cls, parts: Sequence[Points]) -> Self:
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


class SplitImage(Protocol):
    """An image whose labelled pixels each have a role."""

    @property
    def name(self) -> str: ...

    @property
    def tally(self) -> RoleCounts: ...

    def pixels_with_roles(self) -> Iterator[tuple[LabelledPixels, RoleArray]]: ...


def split_and_sample(
    labelled: LabelledImages, *, reach: int, per_class: int, seed: int, execution: Execution
) -> Sample:
    """Split the labels about 60/20/20 and draw up to ``per_class`` points per class and role.

    Where an image holds more than one set, their 9x9 windows never overlap, and neither do
    windows of radius ``reach`` if the labels leave room for that.
    """
    found = censuses_of(labelled.examples, execution)
    failures = labelled.failures + tuple(item for item in found if isinstance(item, Failure))
    numbers = {c: n for n, c in enumerate(found) if isinstance(c, LabelCounts) and c.counts.any()}
    if not numbers:
        raise nothing_labelled(failures)
    split = split_labels(list(numbers), reach=reach, seed=seed, execution=execution)
    parts = {numbers[census]: part for census, part in split.parts.items()}
    return sample_of(
        parts,
        labelled,
        unit=split.unit,
        gap=split.gap,
        failures=failures,
        per_class=per_class,
        seed=seed,
        execution=execution,
    )


def nothing_labelled(failures: Sequence[Failure]) -> ImgfeatError:
    if failures:
        return ImgfeatError(f"No labels could be used. {failures[0].message}")
    return ImgfeatError("No pixel is labelled. Mark some pixels of each class with 1, 2, ...")


def sample_of(
    parts: Mapping[int, SplitImage],
    labelled: LabelledImages,
    *,
    unit: Unit,
    gap: int | None,
    failures: tuple[Failure, ...],
    per_class: int,
    seed: int,
    execution: Execution,
) -> Sample:
    """Draw from split images, given by example number. Their order, not the numbers, seeds it."""
    if per_class < 1:
        raise ImgfeatError(f"per_class must be 1 or more, not {per_class}.")
    tallies = [part.tally for part in parts.values()]
    quotas = _quotas(tallies, per_class, np.random.default_rng(seed))
    tasks = (
        task(draw, part, number, quota, (seed, rank))
        for rank, ((number, part), quota) in enumerate(zip(parts.items(), quotas, strict=True))
        if quota
    )
    points = Points.concatenate(list(execution.stream(tasks)))
    notes = notes_on(tallies, labelled.legend)
    return Sample(points, unit, describe_split(tallies, unit, gap), notes, failures, gap)


def draw(part: SplitImage, example: int, quota: RoleCounts, seed: Sequence[int]) -> Points:
    """So many pixels of each label and role, at random, in one pass over the image's labels."""
    rng = np.random.default_rng(seed)
    # Positions in the pass are chosen beforehand, and counted down as strips go by.
    ahead = {key: rng.choice(part.tally[key], quota[key], replace=False) for key in sorted(quota)}
    drawn = []
    for strip, roles in part.pixels_with_roles():
        for members in group_positions(strip.label.astype(np.uint16) << 8 | roles):
            label, role = key = int(strip.label[members[0]]), int(roles[members[0]])
            if key not in ahead:
                continue
            here = ahead[key] < len(members)
            rows, cols = strip.coordinates(members[ahead[key][here]])
            ahead[key] = ahead[key][~here] - len(members)
            points = Points(
                np.full(len(rows), example, np.int32),
                rows.astype(np.int32),
                cols.astype(np.int32),
                np.full(len(rows), label, np.uint8),
                np.full(len(rows), role, np.uint8),
                np.full(len(rows), part.tally[key] / quota[key], np.float32),
            )
            drawn.append(points)
    if any(len(left) for left in ahead.values()):
        raise ImgfeatError(f"The labels of {part.name} are not as they were counted. Start again.")
    return Points.concatenate(drawn)


def _quotas(
    tallies: Sequence[RoleCounts], per_class: int, rng: np.random.Generator
) -> list[RoleCounts]:
    """Equal shares for the images that hold a class; what one cannot fill goes to the others."""
    holders = defaultdict(list)
    for position in rng.permutation(len(tallies)):
        for key, pixels in tallies[position].items():
            holders[key].append((pixels, position))
    quotas: list[RoleCounts] = [{} for _ in tallies]
    for key, images in holders.items():
        left = per_class
        for served, (pixels, position) in enumerate(
            sorted(images, key=lambda image: min(image[0], per_class))
        ):
            if share := min(pixels, left // (len(images) - served)):
                quotas[position][key] = share
                left -= share
    return quotas
