"""The objects of a fully labelled image, as COCO's run lengths and as YOLO's polygons."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_masks
from scipy import ndimage

from imgfeat.legend import Labels
from imgfeat.regions.buffer_zones import group_positions

_PixelCorner = tuple[int, int]  # row and column of a pixel's top left corner
_EIGHT_WAYS = np.ones((3, 3))


class ImageParts(NamedTuple):
    """The objects, and the connected regions of what is no object, numbered together from 1."""

    numbers: NDArray[np.int32]  # (row, col); 0 is the background
    labels: list[int]  # of part 1, 2, ...
    objects: list[int]  # the dataset's number of each part; 0 for a region

    @classmethod
    def of(cls, labels: Labels, objects: NDArray[np.int32], background: int | None) -> "ImageParts":
        numbers, is_object = np.zeros(labels.shape, np.int32), objects > 0
        keys = objects[is_object].astype(np.int64) << 8 | labels[is_object]
        keys, numbers[is_object] = np.unique(keys, return_inverse=True)
        numbers += is_object
        classes, originals = (keys & 255).tolist(), (keys >> 8).tolist()
        for label in sorted(set(np.unique(labels[~is_object]).tolist()) - {background}):
            regions, count = ndimage.label((labels == label) & ~is_object, _EIGHT_WAYS)
            np.add(regions, len(classes), out=numbers, where=regions > 0)
            classes, originals = classes + [label] * count, originals + [0] * count
        return cls(numbers, classes, originals)


def coco_annotations(parts: ImageParts, countable: tuple[int, ...]) -> Iterator[dict[str, Any]]:
    """All are encoded in one pass. A countable class without object numbers is a crowd."""
    by_column, (height, width) = parts.numbers.ravel("F"), parts.numbers.shape
    starts = np.append(0, np.flatnonzero(np.diff(by_column)) + 1)
    runs = np.c_[starts, np.append(starts[1:], len(by_column))][by_column[starts] > 0]
    groups = group_positions(by_column[runs[:, 0]])
    for own, label, number in zip(groups, parts.labels, parts.objects, strict=True):
        counts = np.diff(runs[own].ravel(), prepend=0, append=len(by_column))
        plain = {"size": [height, width], "counts": np.trim_zeros(counts, "b").tolist()}
        packed: Any = coco_masks.frPyObjects(plain, height, width)  # type: ignore[call-overload, unused-ignore]
        yield {
            "category_id": label,
            "segmentation": packed | {"counts": packed["counts"].decode()},
            "area": int(counts[1::2].sum()),
            "bbox": coco_masks.toBbox(packed).astype(int).tolist(),
            "iscrowd": int(label in countable and not number),
        } | ({"object": number} if number else {})


def yolo_lines(parts: ImageParts, classes: list[int]) -> Iterator[str]:
    """``classes`` lists the labels in YOLO's order."""
    for number, box in enumerate(ndimage.find_objects(parts.numbers), 1):
        corners = outline(parts.numbers[box] == number) + np.array([box[0].start, box[1].start])
        places = (corners / parts.numbers.shape)[:, ::-1].ravel()
        yield f"{classes.index(parts.labels[number - 1])} " + " ".join(f"{at:.7g}" for at in places)


def outline(mask: NDArray[np.bool_]) -> NDArray[np.int64]:
    """One polygon (corner, 2) along the pixels' edges, which encloses exactly these pixels.

    YOLO has no holes and no objects in pieces, so seams without width lead to them and back.
    """
    mask = np.pad(mask, 1)
    onward: dict[_PixelCorner, list[_PixelCorner]] = defaultdict(list)
    for across, start, end in (
        ((1, 0), (0, 0), (0, 1)),
        ((0, -1), (0, 1), (1, 1)),
        ((-1, 0), (1, 1), (1, 0)),
        ((0, 1), (1, 0), (0, 0)),
    ):
        for row, col in np.argwhere(mask & ~np.roll(mask, across, (0, 1))).tolist():
            onward[row + start[0], col + start[1]].append((row + end[0], col + end[1]))
    seams = list(pairwise(pieces := _first_pixels(mask, _EIGHT_WAYS)))
    for row, col in _first_pixels(~mask, None)[1:]:  # straight up from a hole, inside the object
        above = mask[:row, col - 1 : col + 1].all(axis=1)
        seams.append(((row, col), (int(np.flatnonzero(~above)[-1]) + 1, col)))
    for one, other in seams:
        onward[one].append(other)
        onward[other].append(one)
    path, tour = [pieces[0]], list[_PixelCorner]()
    while path:  # Hierholzer's walk, which takes each edge once
        if onward[path[-1]]:
            path.append(onward[path[-1]].pop())
        elif (corner := path.pop()) not in tour[-1:]:
            tour.append(corner)
    corners = np.array(tour[:-1]) - 1
    steps = corners - np.roll(corners, 1, axis=0)
    return np.asarray(corners[(steps != np.roll(steps, -1, axis=0)).any(axis=1)])


def _first_pixels(mask: NDArray[np.bool_], neighbours: NDArray[Any] | None) -> list[_PixelCorner]:
    """Of each connected region, row by row."""
    numbers = ndimage.label(mask, neighbours)[0]
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(numbers.ravel()), prepend=0))
    return [divmod(first, mask.shape[1]) for first in firsts.tolist()]
