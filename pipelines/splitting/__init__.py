"""Deciding which labelled pixels learn, validate and test. Only labels steer it, never a score."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations import Example, LabelSource
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.legend import Labels
from imgfeat.pipelines.scheduling import Execution, task
from imgfeat.regions import SETS, Role
from imgfeat.regions.allocation import share_out
from imgfeat.regions.buffer_zones import separate
from imgfeat.regions.cells import CellNumbers, Cells, LabelledPixels, RoleArray, pixels_of
from imgfeat.regions.duplicates import Turn, identify
from imgfeat.regions.strokes import split_strokes
from imgfeat.regions.thesis import thesis_roles
from imgfeat.windows import Window, tiles

SplitMethod = Literal["auto", "images", "strokes", "thesis"]
Unit = Literal["images", "strokes", "regions"]
RoleCounts = dict[tuple[int, int], int]  # pixels by (label, role); none is 0

ENOUGH_IMAGES = 5
_READ_SIDE = 4096
_MOST_KEPT_PIXELS = 2**22  # over all images; labels beyond this are read again when needed
_MOST_CELLS = 2**20  # over all images
_CELLS_PER_IMAGE = (2_000, 2**17)


@dataclass(frozen=True, eq=False)
class LabelCounts:
    """What one pass over an image's labels found."""

    example: Example
    counts: CellNumbers  # (256,) pixels by label
    footprint_digest: str  # of which pixels are labelled
    labels_digest: str  # of their labels, in that order
    picture_digest: str | None  # None where no other image could be the same
    kept: tuple[LabelledPixels, ...] | None  # the labelled pixels, if they are few


@dataclass(frozen=True, eq=False)
class ImageSplit:
    """An image whose labelled pixels each have a role."""

    example: Example
    counts: RoleCounts
    roles_of: Callable[[LabelledPixels], RoleArray]
    kept: tuple[LabelledPixels, ...] | None = None

    def roles_in(self, window: Window, labels: Labels) -> RoleArray:
        """The roles of a window whose labels are given; 0 where there is no label."""
        roles = np.zeros(labels.shape, np.uint8)
        for strip in pixels_of(labels, window):
            np.put(roles[strip.window.top - window.top :], strip.offset, self.roles_of(strip))
        return roles

    def pixels_with_roles(self) -> Iterator[tuple[LabelledPixels, RoleArray]]:
        strips = self.kept or _labelled_pixels(self.example.labels)
        return ((strip, self.roles_of(strip)) for strip in strips)


class Split(NamedTuple):
    parts: list[ImageSplit]
    unit: Unit
    gap: int | None  # the least distance between two sets in one image, in pixels


@dataclass(frozen=True)
class PreviousSplit:
    """What an earlier split has fixed."""

    counts: Sequence[RoleCounts] = ()  # of the images that are not split again
    roles: Mapping[str | None, Role] = field(default_factory=dict)  # by picture digest
    files: int = 0  # that the images lie in, the new ones included


_Scene = list[LabelCounts]  # the copies of one picture


def count_labels(example: Example, images: int, digest_picture: bool) -> LabelCounts | Failure:
    """Count the labels of one of so many images."""
    counts, footprint, labels = np.zeros(256, np.int64), hashlib.sha256(), hashlib.sha256()
    kept, most_kept = [], _MOST_KEPT_PIXELS // images
    try:
        for strip in _labelled_pixels(example.labels):
            counts += np.bincount(strip.label, minlength=256)
            footprint.update(np.array(strip.window, "<i8").tobytes() + strip.offset.tobytes())
            labels.update(strip.label.tobytes())
            if counts.sum() <= most_kept:
                kept.append(strip)
        picture = identify(example.raster).digest if digest_picture else None
    except ImgfeatError as error:
        return Failure(example.name, str(error))
    few = tuple(kept) if counts.sum() <= most_kept else None
    return LabelCounts(example, counts, footprint.hexdigest(), labels.hexdigest(), picture, few)


def count_all(examples: Sequence[Example], execution: Execution) -> list[LabelCounts | Failure]:
    alike = Counter(tuple(sorted(example.raster.shape)) for example in examples)
    tasks = (
        task(count_labels, example, len(examples), alike[tuple(sorted(example.raster.shape))] > 1)
        for example in examples
    )
    return list(execution.stream(tasks))


def split_labels(
    images: Sequence[LabelCounts],
    *,
    method: SplitMethod = "auto",
    reach: int,
    seed: int,
    execution: Execution,
    earlier: PreviousSplit = PreviousSplit(),
) -> Split:
    """Split images that have labelled pixels, into parts whose order no file name decides.

    "auto" holds out whole images if there are enough to score most classes, and else strokes.
    """
    copies: dict[object, _Scene] = defaultdict(list)
    for image in sorted(images, key=lambda c: (c.footprint_digest, c.picture_digest or "")):
        copies[image.picture_digest or image].append(image)
    scenes = list(copies.values())
    if method == "images" or (method == "auto" and len(scenes) >= ENOUGH_IMAGES):
        files, singles = _by_file(scenes), [[number] for number in range(len(scenes))]
        by_file = len(files) < len(scenes) and max(len(files), earlier.files) >= ENOUGH_IMAGES
        for groups in (files, singles) if by_file else (singles,):
            split = _by_image(scenes, groups, seed, earlier)
            if method == "images" or _scores_most_classes(split):
                return split
    return _within_images(scenes, method, reach, seed, execution, earlier)


def totals(counts: Sequence[RoleCounts]) -> CellNumbers:
    """Pixels by (set, label); the buffer is left out."""
    table = np.zeros((len(Role) + 1, 256), np.int64)
    for own in counts:
        for (label, role), pixels in own.items():
            table[role, label] += pixels
    return table[list(SETS)]


def count_roles(
    labels: NDArray[Any], roles: NDArray[Any], pixels: CellNumbers | None = None
) -> RoleCounts:
    counts = np.bincount(labels.astype(np.int64) << 8 | roles, pixels)
    return {(int(key >> 8), int(key & 255)): int(counts[key]) for key in np.flatnonzero(counts)}


def _labelled_pixels(source: LabelSource) -> Iterator[LabelledPixels]:
    for window in tiles(source.shape, _READ_SIDE):
        yield from pixels_of(source.read(window), window)


def _by_file(scenes: list[_Scene]) -> list[list[int]]:
    """The scenes that share a file, as the planes of a stack do, which are too alike to part."""
    holders: dict[object, set[int]] = defaultdict(set)
    for number, scene in enumerate(scenes):
        for image in scene:
            holders[image.example.path or image].add(number)
    groups = {number: {number} for number in range(len(scenes))}
    for numbers in holders.values():
        joined = set().union(*(groups[number] for number in numbers))
        groups |= dict.fromkeys(joined, joined)
    return [sorted(group) for group in {id(group): group for group in groups.values()}.values()]


def _scores_most_classes(split: Split) -> bool:
    held = totals([part.counts for part in split.parts]) > 0
    classes, covered = held.any(axis=0).sum(), held.all(axis=0).sum()
    return bool(covered >= min(classes, max(2, classes / 2)))


def _by_image(
    scenes: list[_Scene], groups: list[list[int]], seed: int, earlier: PreviousSplit
) -> Split:
    """Deal the groups of scenes, apart from those scenes that have a set already."""
    roles = np.array([earlier.roles.get(scene[0].picture_digest, 0) for scene in scenes], np.uint8)
    pixels = np.array([sum(image.counts for image in scene) for scene in scenes])
    settled = totals(earlier.counts) + [pixels[roles == role].sum(axis=0) for role in SETS]
    if free := [unit for group in groups if (unit := [n for n in group if not roles[n]])]:
        by_unit = np.array([pixels[unit].sum(axis=0) for unit in free])
        dealt = share_out(by_unit, np.random.default_rng(seed), settled)
        roles[np.concatenate(free)] = dealt.repeat([len(unit) for unit in free])
    parts = []
    for scene, role in zip(scenes, roles, strict=True):
        for image in scene:
            counts = count_roles(np.arange(256), role, image.counts)
            parts.append(ImageSplit(image.example, counts, partial(_one_role, role), image.kept))
    return Split(parts, "images", None)


def _within_images(
    scenes: list[_Scene],
    method: SplitMethod,
    reach: int,
    seed: int,
    execution: Execution,
    earlier: PreviousSplit,
) -> Split:
    members = [image for scene in scenes for image in scene]
    most = int(np.clip(_MOST_CELLS // len(members), *_CELLS_PER_IMAGE))
    tasks = (task(_cells, image, most, len(scene) > 1) for scene in scenes for image in scene)
    own = dict(zip(members, execution.stream(tasks), strict=True))
    # Copies of a picture share one grid, so a place has the same set in each of them.
    grids = [Cells.merge([own[image][0] for image in scene]) for scene in scenes]
    unit: Unit = "regions"
    if method == "thesis":
        dealt = execution.stream(task(thesis_roles, g.places, g.labels, seed) for g in grids)
        roles, gap = separate(grids, list(dealt), reach=0)
    else:
        split = split_strokes(grids, reach=reach, seed=seed, settled=totals(earlier.counts))
        roles, unit, gap = split.roles, split.unit, split.gap
    parts = []
    for scene, grid, grid_roles in zip(scenes, grids, roles, strict=True):
        for image in scene:
            cells, turn = own[image]
            cell_roles = grid_roles[grid.covering(cells)]
            counts = count_roles(cells.labels, cell_roles, cells.pixels)
            roles_of = partial(_roles_of_cells, cells, turn, cell_roles)
            parts.append(ImageSplit(image.example, counts, roles_of, image.kept))
    return Split(parts, unit, gap)


def _cells(image: LabelCounts, most: int, has_copies: bool) -> tuple[Cells, Turn]:
    turn = identify(image.example.raster).turn if has_copies else Turn()
    return Cells.of(image.kept or _labelled_pixels(image.example.labels), most, turn), turn


def _one_role(role: int, strip: LabelledPixels) -> RoleArray:
    return np.broadcast_to(np.uint8(role), strip.label.shape)


def _roles_of_cells(cells: Cells, turn: Turn, roles: RoleArray, strip: LabelledPixels) -> RoleArray:
    return roles[cells.holding(strip, turn)]
