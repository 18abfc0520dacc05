"""Deciding which labelled pixels learn, validate and test. Only labels steer it, never a score."""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import Failure, ImgfeatError
from imgfeat.legend import Labels
from imgfeat.pipelines.scheduling import Execution, task
from imgfeat.regions import SETS, Role
from imgfeat.regions.allocation import share_out
from imgfeat.regions.buffer_zones import separate
from imgfeat.regions.cells import (
    CellNumbers,
    Cells,
    LabelledPixels,
    RoleArray,
    labelled_pixels,
    pixels_of,
)
from imgfeat.regions.duplicates import Turn, likeness
from imgfeat.regions.strokes import split_strokes
from imgfeat.regions.thesis import thesis_roles
from imgfeat.windows import Window

if TYPE_CHECKING:
    from imgfeat.annotations import Example

SplitMethod = Literal["auto", "images", "strokes", "thesis"]
Unit = Literal["images", "strokes", "regions"]
RoleCounts = dict[tuple[int, int], int]  # pixels by (label, role); none is 0

ENOUGH_IMAGES = 5
_MOST_KEPT_PIXELS = 2**22  # over all images; labels beyond this are read again when needed
_MOST_CELLS = 2**20  # over all images
_CELLS_PER_IMAGE = (2_000, 2**17)
_AS_IT_LIES = Turn()


@dataclass(frozen=True, eq=False)
class LabelCounts:
    """What one pass over an image's labels found."""

    example: Example
    counts: CellNumbers  # (256,) pixels by label
    footprint_digest: str  # of which pixels are labelled
    labels_digest: str  # of their labels, in that order
    picture_digest: str | None  # None where no other image could be the same
    kept: tuple[LabelledPixels, ...] | None  # the labelled pixels, if they are few

    def strips(self) -> Iterator[LabelledPixels]:
        if self.kept is not None:
            return iter(self.kept)
        return labelled_pixels(self.example.labels.shape, self.example.labels.read)


@dataclass(frozen=True, eq=False)
class ImageSplit:
    """One image's share of a split: a single role, or a role for each of its cells."""

    census: LabelCounts
    tally: RoleCounts
    roles: RoleArray
    cells: Cells | None = None
    turn: Turn = _AS_IT_LIES  # from the image to its cells

    @property
    def name(self) -> str:
        return self.census.example.name

    def roles_of(self, strip: LabelledPixels) -> RoleArray:
        if self.cells is None:
            return np.broadcast_to(self.roles, strip.label.shape)
        return self.roles[self.cells.holding(strip, self.turn)]

    def roles_in(self, window: Window, labels: Labels) -> RoleArray:
        """The roles of a window whose labels are given; 0 where there is no label."""
        roles = np.zeros(labels.shape, np.uint8)
        for strip in pixels_of(labels, window):
            np.put(roles[strip.window.top - window.top :], strip.offset, self.roles_of(strip))
        return roles

    def pixels_with_roles(self) -> Iterator[tuple[LabelledPixels, RoleArray]]:
        return ((strip, self.roles_of(strip)) for strip in self.census.strips())


@dataclass(frozen=True)
class Split:
    parts: dict[LabelCounts, ImageSplit]
    unit: Unit
    gap: int | None  # the least distance between two sets in one image, in pixels


@dataclass(frozen=True)
class PreviousSplit:
    """What an earlier split has fixed."""

    tallies: Sequence[RoleCounts] = ()  # of the images that are not split again
    roles: Mapping[str | None, Role] = field(default_factory=dict)  # by picture digest
    files: int = 0  # that the images lie in, the new ones included


def take_census(example: Example, images: int, digest_picture: bool) -> LabelCounts | Failure:
    """Count the labels of one of so many images."""
    counts, footprint, labels = np.zeros(256, np.int64), hashlib.sha256(), hashlib.sha256()
    kept, most_kept = [], _MOST_KEPT_PIXELS // images
    try:
        for strip in labelled_pixels(example.labels.shape, example.labels.read):
            counts += np.bincount(strip.label, minlength=256)
            footprint.update(np.array(strip.window, "<i8").tobytes() + strip.offset.tobytes())
            labels.update(strip.label.tobytes())
            if counts.sum() <= most_kept:
                kept.append(strip)
        picture = likeness(example.raster).digest if digest_picture else None
    except ImgfeatError as error:
        return Failure(example.name, str(error))
    few = tuple(kept) if counts.sum() <= most_kept else None
    return LabelCounts(example, counts, footprint.hexdigest(), labels.hexdigest(), picture, few)


def censuses_of(examples: Sequence[Example], execution: Execution) -> list[LabelCounts | Failure]:
    sides = [tuple(sorted(example.raster.shape)) for example in examples]
    alike = Counter(sides)
    tasks = (
        task(take_census, example, len(examples), alike[own] > 1)
        for example, own in zip(examples, sides, strict=True)
    )
    return list(execution.stream(tasks))


def split_labels(
    censuses: Sequence[LabelCounts],
    *,
    method: SplitMethod = "auto",
    reach: int,
    seed: int,
    execution: Execution,
    earlier: PreviousSplit = PreviousSplit(),
) -> Split:
    """Split images that have labelled pixels.

    "auto" holds out whole images if there are enough to score most classes, and else strokes.
    """
    scenes = _scenes(censuses)
    if method == "images" or (method == "auto" and len(scenes) >= ENOUGH_IMAGES):
        files = _by_file(scenes)
        if len(files) < len(scenes) and max(len(files), earlier.files) >= ENOUGH_IMAGES:
            split = _by_image(scenes, files, seed, earlier)
            if method == "images" or _scores_most_classes(split):
                return split
        split = _by_image(scenes, [[number] for number in range(len(scenes))], seed, earlier)
        if method == "images" or _scores_most_classes(split):
            return split
    return _within_images(scenes, method, reach, seed, execution, earlier)


def totals(tallies: Sequence[RoleCounts]) -> CellNumbers:
    """Pixels by (set, label); the buffer is left out."""
    counts = np.zeros((len(Role) + 1, 256), np.int64)
    for tally in tallies:
        for (label, role), pixels in tally.items():
            counts[role, label] += pixels
    return counts[list(SETS)]


def _scenes(censuses: Sequence[LabelCounts]) -> list[list[LabelCounts]]:
    """The copies of each picture together, in an order that their file names do not decide."""
    twins: dict[object, list[LabelCounts]] = defaultdict(list)
    for census in sorted(censuses, key=lambda c: (c.footprint_digest, c.picture_digest or "")):
        twins[census.picture_digest or census].append(census)
    return list(twins.values())


def _by_file(scenes: list[list[LabelCounts]]) -> list[list[int]]:
    """The scenes that share a file, as the planes of a stack do, which are too alike to part."""
    holders: dict[object, set[int]] = defaultdict(set)
    for number, scene in enumerate(scenes):
        for census in scene:
            holders[census.example.path or census].add(number)
    groups = {number: {number} for number in range(len(scenes))}
    for numbers in holders.values():
        joined = set().union(*(groups[number] for number in numbers))
        groups |= dict.fromkeys(joined, joined)
    return [sorted(group) for group in {id(group): group for group in groups.values()}.values()]


def _scores_most_classes(split: Split) -> bool:
    held = totals([part.tally for part in split.parts.values()]) > 0
    classes, covered = held.any(axis=0).sum(), held.all(axis=0).sum()
    return bool(covered >= min(classes, max(2, classes / 2)))


def _by_image(
    scenes: list[list[LabelCounts]], groups: list[list[int]], seed: int, earlier: PreviousSplit
) -> Split:
    """Deal the groups of scenes, apart from those scenes that have a set already."""
    roles = np.array([earlier.roles.get(scene[0].picture_digest, 0) for scene in scenes], np.uint8)
    pixels = np.array([sum(census.counts for census in scene) for scene in scenes])
    settled = totals(earlier.tallies) + [pixels[roles == role].sum(axis=0) for role in SETS]
    if free := [unit for group in groups if (unit := [n for n in group if not roles[n]])]:
        by_unit = np.array([pixels[unit].sum(axis=0) for unit in free])
        dealt = share_out(by_unit, np.random.default_rng(seed), settled)
        roles[np.concatenate(free)] = dealt.repeat([len(unit) for unit in free])
    parts = {
        census: ImageSplit(census, tally_of(np.arange(256), role, census.counts), np.array(role))
        for scene, role in zip(scenes, roles, strict=True)
        for census in scene
    }
    return Split(parts, "images", None)


def _within_images(
    scenes: list[list[LabelCounts]],
    method: SplitMethod,
    reach: int,
    seed: int,
    execution: Execution,
    earlier: PreviousSplit,
) -> Split:
    members = [census for scene in scenes for census in scene]
    most = int(np.clip(_MOST_CELLS // len(members), *_CELLS_PER_IMAGE))
    tasks = (task(_cells, census, most, len(scene) > 1) for scene in scenes for census in scene)
    own = dict(zip(members, execution.stream(tasks), strict=True))
    # Copies of a picture share one grid, so a place has the same set in each of them.
    grids = [Cells.merge([own[census][0] for census in scene]) for scene in scenes]
    unit: Unit = "regions"
    if method == "thesis":
        dealt = execution.stream(task(thesis_roles, g.places, g.labels, seed) for g in grids)
        roles, gap = separate(grids, list(dealt), reach=0)
    else:
        split = split_strokes(grids, reach=reach, seed=seed, settled=totals(earlier.tallies))
        roles, unit, gap = split.roles, split.unit, split.gap
    parts = {}
    for scene, grid, grid_roles in zip(scenes, grids, roles, strict=True):
        for census in scene:
            cells, turn = own[census]
            cell_roles = grid_roles[grid.covering(cells)]
            tally = tally_of(cells.labels, cell_roles, cells.pixels)
            parts[census] = ImageSplit(census, tally, cell_roles, cells, turn)
    return Split(parts, unit, gap)


def _cells(census: LabelCounts, most: int, has_twins: bool) -> tuple[Cells, Turn]:
    turn = likeness(census.example.raster).turn if has_twins else _AS_IT_LIES
    return Cells.of(census.strips(), most, turn), turn


def tally_of(
    labels: NDArray[Any], roles: NDArray[Any], pixels: CellNumbers | None = None
) -> RoleCounts:
    counts = np.bincount(labels.astype(np.int64) << 8 | roles, pixels)
    return {(int(key >> 8), int(key & 255)): int(counts[key]) for key in np.flatnonzero(counts)}
