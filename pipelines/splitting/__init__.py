"""Deciding which labelled pixels learn, validate and test. Only labels steer it, never a score."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import mode
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations import Example
from imgfeat.errors import ImgfeatError
from imgfeat.legend import Labels
from imgfeat.pipelines.scheduling import Execution, task
from imgfeat.pipelines.splitting.counting import LabelCounts, labelled_pixels
from imgfeat.pipelines.splitting.grouping import (
    ImageGroup,
    Scene,
    find_groups,
    find_scenes,
    place_in_volume,
)
from imgfeat.regions import SETS, Role
from imgfeat.regions.allocation import share_out
from imgfeat.regions.buffer_zones import separate
from imgfeat.regions.cells import CellNumbers, Cells, LabelledPixels, RoleArray, pixels_of
from imgfeat.regions.duplicates import Turn
from imgfeat.regions.strokes import split_strokes
from imgfeat.regions.thesis import thesis_roles
from imgfeat.windows import Window

SplitMethod = Literal["auto", "images", "strokes", "thesis"]
Unit = Literal["images", "strokes", "regions"]
RoleCounts = dict[tuple[int, int], int]  # pixels by (label, role); none is 0

_ENOUGH_IMAGES = 5
_MOST_CELLS = 2**20  # over all images
_CELLS_PER_IMAGE = (2_000, 2**17)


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
        strips = self.kept or labelled_pixels(self.example.labels)
        return ((strip, self.roles_of(strip)) for strip in strips)


class Split(NamedTuple):
    parts: list[ImageSplit]
    unit: Unit
    gap: int | None  # the least distance between two sets in one scene, in pixels
    groups: Mapping[str, str]  # by image name, the first name among those that it was kept with


@dataclass(frozen=True)
class PreviousSplit:
    """What an earlier split has fixed."""

    parts: Mapping[str, ImageSplit] = field(default_factory=dict)  # of unchanged images, by name
    roles: Mapping[str, Role] = field(default_factory=dict)  # of whole images, by picture digest


def split_labels(
    images: Sequence[LabelCounts],
    *,
    method: SplitMethod = "auto",
    group: str | None = None,
    reach: int,
    seed: int,
    execution: Execution,
    earlier: PreviousSplit = PreviousSplit(),
) -> Split:
    """Split images that have labelled pixels, into parts whose order no file name decides.

    "auto" holds out whole groups, or else whole scenes, if those score most classes. Failing that
    it holds out strokes. What shares a ``group`` is never parted.
    """
    images = sorted(images, key=lambda c: (c.footprint_digest, c.digest, c.example.plane))
    scenes = find_scenes(images, reach, execution)
    groups = find_groups(scenes, group)
    if group is not None and method in ("strokes", "thesis"):
        raise ImgfeatError(f"--split {method} cuts through the images that --group keeps together.")
    if group is not None and len(groups) < 2:
        raise ImgfeatError(f"--group {group!r} leaves one group, so nothing could be held out.")
    if group is not None or (method == "images" and len(groups) > 1):
        return _by_group(groups, seed, earlier)
    if method == "images":
        if len(scenes) == 1 < len(images) and not earlier.roles:
            raise ImgfeatError("All images show one place, so none can be held out. Omit --split.")
        return _by_group([list(scene) for scene in scenes], seed, earlier)
    if method == "auto":
        for units in _whole_units(groups, scenes):
            split = _by_group(units, seed, earlier)
            if _scores_most_classes(split, sets=[0, 2] if len(units) == 2 else [0, 1, 2]):
                return split
    return _within_scenes(scenes, method, reach, seed, execution, earlier)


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
    """Pixels by label and role; each entry stands for one pixel, or for so many ``pixels``."""
    counts = np.bincount(labels.astype(np.int64) << 8 | roles, pixels)
    return {(int(key >> 8), int(key & 255)): int(counts[key]) for key in np.flatnonzero(counts)}


def _whole_units(groups: list[ImageGroup], scenes: list[Scene]) -> Iterator[list[ImageGroup]]:
    """The ways to hold out whole images that are worth trying, the more telling one first."""
    series = [g for g in groups if len({(image.digest, image.example.plane) for image in g}) > 1]
    # Two volumes are large enough to cut, which leaves a validation set.
    fewest = 3 if all(place_in_volume(group[0].example) for group in series) else 2
    if len(groups) >= (fewest if series else _ENOUGH_IMAGES):
        yield groups
    if len(scenes) >= max(_ENOUGH_IMAGES, len(groups) + 1):
        yield [list(scene) for scene in scenes]


def _scores_most_classes(split: Split, sets: list[int]) -> bool:
    held = totals([part.counts for part in split.parts]) > 0
    classes, covered = held.any(axis=0).sum(), held[sets].all(axis=0).sum()
    return bool(covered >= min(classes, max(2, classes / 2)))


def _by_group(groups: list[ImageGroup], seed: int, earlier: PreviousSplit) -> Split:
    """Deal the new groups. A new image joins the set of its group, and the others keep theirs."""
    parts, free = dict[LabelCounts, ImageSplit](), []
    for group in groups:
        known = [earlier.roles[image.digest] for image in group if image.digest in earlier.roles]
        kept = {image: part for image in group if (part := earlier.parts.get(image.example.name))}
        if len(kept) == len(group):
            parts |= kept
        elif len(known) >= max(len(kept), 1):
            for image in group:
                role = earlier.roles.get(image.digest) or mode(sorted(known))
                parts[image] = kept.get(image) or _as_a_whole(image, role)
        else:
            free.append(group)
    if free:
        pixels = np.array([sum(image.counts for image in group) for group in free])
        settled = totals([part.counts for part in parts.values()])
        dealt = share_out(pixels, np.random.default_rng(seed), settled)
        for group, role in zip(free, dealt.tolist(), strict=True):
            parts |= {image: _as_a_whole(image, role) for image in group}
    return _split_of(groups, parts, "strokes", None)


def _as_a_whole(image: LabelCounts, role: int) -> ImageSplit:
    counts = count_roles(np.arange(256), np.array(role), image.counts)
    return ImageSplit(image.example, counts, partial(one_role, role), image.kept)


def _within_scenes(
    scenes: list[Scene],
    method: SplitMethod,
    reach: int,
    seed: int,
    execution: Execution,
    earlier: PreviousSplit,
) -> Split:
    """The images of a scene share one grid, so a place has the same set in each of them."""
    new = [s for s in scenes if any(image.example.name not in earlier.parts for image in s)]
    if not new:
        return _by_group([list(scene) for scene in scenes], seed, earlier)
    turns = {image: turn for scene in new for image, turn in scene.items()}
    parts = {i: earlier.parts[i.example.name] for scene in scenes for i in scene if i not in turns}
    most = int(np.clip(_MOST_CELLS // len(turns), *_CELLS_PER_IMAGE))
    tasks = (task(_cells, image, most, turn) for image, turn in turns.items())
    own: dict[LabelCounts, Cells] = dict(zip(turns, execution.stream(tasks), strict=True))
    grids = [Cells.merge([own[image] for image in scene]) for scene in new]
    unit: Unit = "regions"
    if method == "thesis":
        dealt = execution.stream(task(thesis_roles, g.places, g.labels, seed) for g in grids)
        roles, gap = separate(grids, list(dealt), reach=0)
    else:
        settled = totals([part.counts for part in parts.values()])
        split = split_strokes(grids, reach=reach, seed=seed, settled=settled)
        roles, unit, gap = split.roles, split.unit, split.gap
    for scene, grid, grid_roles in zip(new, grids, roles, strict=True):
        for image, turn in scene.items():
            cells, cell_roles = own[image], grid_roles[grid.covering(own[image])]
            counts = count_roles(cells.labels, cell_roles, cells.pixels)
            roles_of = partial(_roles_of_cells, cells, turn, cell_roles)
            parts[image] = ImageSplit(image.example, counts, roles_of, image.kept)
    return _split_of([list(scene) for scene in scenes], parts, unit, gap)


def _split_of(
    groups: list[ImageGroup], parts: dict[LabelCounts, ImageSplit], unit: Unit, gap: int | None
) -> Split:
    """``unit`` is what was held out of images, if any was cut: a full mask is a single stroke."""
    names = [[image.example.name for image in group] for group in groups]
    firsts = {name: first for own in names for first in [min(own)] for name in own}
    ordered = [parts[image] for group in groups for image in group]
    sets = [{role for _, role in part.counts} for part in ordered]
    if gap is not None:  # the images of a scene may have been cut apart, each whole
        sets = [{role for image in group for _, role in parts[image].counts} for group in groups]
    is_whole = all(len(own) == 1 and Role.BUFFER not in own for own in sets)
    is_split = gap is None or any(own != sets[0] for own in sets)
    return Split(ordered, "images" if is_whole and is_split else unit, gap, firsts)


def _cells(image: LabelCounts, most: int, turn: Turn) -> Cells:
    return Cells.of(image.kept or labelled_pixels(image.example.labels), most, turn)


def one_role(role: int, strip: LabelledPixels) -> RoleArray:
    """The roles of the labelled pixels of an image that lies wholly in one set."""
    return np.broadcast_to(np.uint8(role), strip.label.shape)


def _roles_of_cells(cells: Cells, turn: Turn, roles: RoleArray, strip: LabelledPixels) -> RoleArray:
    return roles[cells.holding(strip, turn)]
