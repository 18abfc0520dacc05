"""Which images are too alike, or too closely related, to lie on two sides of a split.

A *scene* is the images that show one place: copies, crops, frames, and planes near each other.
They have common coordinates, so they can be cut along the same lines. A *group* is the scenes that
share a file or a ``--group``.
"""

import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from imgfeat.annotations import Example
from imgfeat.errors import ImgfeatError
from imgfeat.images.geometry import plane_position
from imgfeat.images.planes import PlaneRaster
from imgfeat.pipelines.scheduling import Execution, task
from imgfeat.pipelines.splitting.counting import LabelCounts, file_of
from imgfeat.regions.buffer_zones import WINDOW
from imgfeat.regions.duplicates import PixelMap, Turn
from imgfeat.regions.near_copies import Alignment, as_resized, is_near_copy, propose_alignments

Scene = dict[LabelCounts, Turn]  # from each image to the common coordinates
ImageGroup = list[LabelCounts]

_SPARE = 8  # for rounding; as wide as the squares that join strokes, so that it changes no split
_SAME_PLACE = np.eye(3)


def find_scenes(images: Sequence[LabelCounts], reach: int, execution: Execution) -> list[Scene]:
    """In the order of the images."""
    links = [*_exact_copies(images), *_neighbouring_planes(images, reach)]
    scenes, files = _connect(len(images), links), [file_of(image.example) for image in images]
    searched = list({image.digest: at for at, image in enumerate(images) if image.digest}.values())
    sources = set(searched)
    while True:
        scene_of = {at: number for number, scene in enumerate(scenes) for at in scene}
        proposals = {
            (frozenset((a, b)), Turn.of(to_target).scale == 1): Alignment(a, b, to_target)
            for a, b, to_target in _likely_copies(images, searched, sources)
            if scene_of[a] != scene_of[b] and files[a] != files[b]
        }
        verdicts = execution.stream(
            task(is_near_copy, images[a].example.raster, images[b].example.raster, to_target)
            for a, b, to_target in proposals.values()
        )
        found = [link for link, holds in zip(proposals.values(), verdicts, strict=True) if holds]
        if not found:
            return [_lay_out(scene, images) for scene in scenes]
        links += found
        scenes = _connect(len(images), links)
        # Many like frames crowd each other out of the search, so one of each scene tries again.
        searched = [
            max(s, key=lambda at: math.prod(images[at].example.raster.shape)) for s in scenes
        ]
        sources = {at for at, scene in zip(searched, scenes, strict=True) if len(scene) > 1}


def find_groups(scenes: Sequence[Scene], pattern: str | None) -> list[ImageGroup]:
    """The scenes that share a file, or what ``pattern`` picks out of their names."""
    key_of = _group_key(pattern, [image.example.name for scene in scenes for image in scene])
    firsts, links = dict[object, int](), []
    for number, scene in enumerate(scenes):
        for image in scene:
            for key in ("file", file_of(image.example)), ("group", key_of(image.example.name)):
                links.append(Alignment(number, firsts.setdefault(key, number), _SAME_PLACE))
    joined = _connect(len(scenes), links)
    return [[image for number in sorted(group) for image in scenes[number]] for group in joined]


def place_in_volume(example: Example) -> tuple[int, float] | None:
    """A plane's place along z, and the step between planes in pixels; None outside a volume."""
    raster = example.raster
    if not isinstance(raster, PlaneRaster) or "Z" not in (geometry := raster.stored.geometry).stack:
        return None
    step, pixel = geometry.spacing.get("Z"), geometry.pixel_size_um
    z = plane_position(geometry.stack, example.plane)["Z"]
    return z, step / pixel if step and pixel else 1.0


def _group_key(pattern: str | None, names: list[str]) -> Callable[[str], object]:
    if pattern is None:
        return lambda name: name
    if pattern.lower() in ("folder", "subfolder"):
        shared = posixpath.commonpath([posixpath.dirname(name) for name in names])
        if all(posixpath.dirname(name) == shared for name in names):
            raise ImgfeatError(
                "--group folder needs several subfolders, but all images lie in one."
            )
        return lambda name: name[len(shared) :].lstrip("/").partition("/")[0]
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise ImgfeatError(f"--group {pattern!r} is no regular expression: {error}.") from None

    def key(name: str) -> object:
        if (match := expression.search(name)) is None:
            raise ImgfeatError(
                f"--group {pattern!r} does not match {name}. Give folder, or a regular expression "
                "for the part that related names share, such as 'patient[0-9]+'."
            )
        return match.groups() or match[0]

    return key


def _exact_copies(images: Sequence[LabelCounts]) -> Iterator[Alignment]:
    firsts: dict[str, tuple[int, PixelMap]] = {}
    for at, image in enumerate(images):
        if image.appearance:
            own = image.appearance.identity.turn.matrix
            first, theirs = firsts.setdefault(image.digest, (at, own))
            yield Alignment(at, first, np.linalg.inv(theirs) @ own)


def _likely_copies(
    images: Sequence[LabelCounts], among: list[int], sources: set[int]
) -> Iterator[Alignment]:
    looks = {at: look for at in among if (look := images[at].appearance)}
    overviews = {at: look.overview for at, look in looks.items() if look.overview}
    for a, b, to_target in propose_alignments(overviews, sources):
        resized = as_resized(images[a].example.raster, images[b].example.raster, to_target)
        if resized is not None:
            yield Alignment(a, b, resized)
    yield from propose_alignments({at: look.landmarks for at, look in looks.items()}, sources)


def _neighbouring_planes(images: Sequence[LabelCounts], reach: int) -> Iterator[Alignment]:
    """All frames of a file, and those of a volume's planes that are within a reach along z."""
    by_file = defaultdict(list)
    for at, image in enumerate(images):
        by_file[file_of(image.example)].append((*(place_in_volume(image.example) or (0, 1.0)), at))
    for planes in by_file.values():
        for (z, step, at), (next_z, _, next_at) in pairwise(sorted(planes)):
            if next_z - z <= max(reach / step, WINDOW - 1):
                yield Alignment(at, next_at, _SAME_PLACE)


def _connect(count: int, links: Iterable[Alignment]) -> list[dict[int, PixelMap]]:
    """The connected sets of items, each item with its map onto the first of its set."""
    neighbours = defaultdict(list)
    for source, target, to_target in links:
        if source != target:
            neighbours[target].append((source, to_target))
            neighbours[source].append((target, np.linalg.inv(to_target)))
    components, seen = [], set[int]()
    for first in (item for item in range(count) if item not in seen):
        maps, waiting = {first: _SAME_PLACE}, [first]
        for item in waiting:
            for other, to_item in neighbours[item]:
                if other not in maps:
                    maps[other] = maps[item] @ to_item
                    waiting.append(other)
        components.append(maps)
        seen.update(maps)
    return components


def _lay_out(maps: dict[int, PixelMap], images: Sequence[LabelCounts]) -> Scene:
    """In the coarsest pixels, so that a gap is as wide in every image; none lies below zero."""
    shrink = 1 / max(Turn.of(own).scale for own in maps.values())
    maps = {at: np.diag([shrink, shrink, 1]) @ own for at, own in maps.items()}
    corners = [
        own @ corner
        for at, own in maps.items()
        for corner in ((0, 0, 1), (*np.subtract(images[at].example.raster.shape, 1), 1))
    ]
    shift = _SAME_PLACE.copy()
    shift[:2, 2] = _SPARE - np.min(corners, axis=0)[:2]
    return {images[at]: Turn.of(shift @ maps[at]) for at in sorted(maps)}
