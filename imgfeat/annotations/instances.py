"""Objects outlined one by one: their numbers, their classes, and what lies between them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations.ambiguities import BACKGROUND_WORDS, without_counter
from imgfeat.annotations.classes_file import ClassList, name_key
from imgfeat.annotations.drawing import IGNORED, SCAN_SIDE, UNDRAWN, Canvas, Codes, Drawing, Mark
from imgfeat.annotations.evidence import MaskSample, dilate, is_zero, spread_evenly
from imgfeat.annotations.labelled import DrawnImage, LabelSource
from imgfeat.errors import ImgfeatError
from imgfeat.legend import Labels
from imgfeat.windows import Window, tiles

RIM_PX = 3
_LARGEST = 2**31 - 1
_LINKING_IOU = 0.2
_NAMES_OF_NOTHING = ("", "object", "roi", "class", "group", "annotation", "detection")


@dataclass(frozen=True, eq=False)
class MaskNumbers:
    """A numbered mask, as 0 for no object and -1 for ignored pixels."""

    canvas: Canvas
    shape: tuple[int, int]
    blank: tuple[int, ...]
    ignored: tuple[int, ...]

    @classmethod
    def of_planes(cls, drawings: Sequence[Drawing]) -> list["MaskNumbers"]:
        marks = {code: mark for drawing in drawings for code, mark in drawing.marks.items()}
        blank = [code for code, mark in marks.items() if is_zero(mark)]
        # Objects in colours may be painted on white.
        blank = blank or [code for code, mark in marks.items() if mark.number == 255 != code]
        ignored = [code for code, mark in marks.items() if mark.ignored]
        others = sorted(marks.keys() - {*blank, *ignored, 255})
        if 255 in marks and others and others[-1] < min(2 * len(others) + 8, 240):
            ignored.append(255)  # as VOC marks the doubtful pixels round its objects
        return [cls(d.canvas, d.canvas.shape, tuple(blank), tuple(ignored)) for d in drawings]

    def read(self, window: Window) -> Codes:
        codes = self.canvas.read(window)
        numbers = ((codes.astype(np.uint64) - np.uint64(1)) % _LARGEST + 1).astype(np.int32)
        numbers[np.isin(codes, (0, *self.blank))] = 0
        numbers[np.isin(codes, self.ignored) | (codes < 0)] = -1
        return numbers


@dataclass(frozen=True, eq=False)
class _Foreground:
    """Code 1 in every object of a numbered mask, and 2 where it is ignored."""

    numbers: MaskNumbers
    shape: tuple[int, int]

    def read(self, window: Window) -> Codes:
        return (np.sign(self.numbers.read(window)) % 3).astype(np.uint8)


def with_numbered_masks(image: DrawnImage, name: str) -> DrawnImage:
    """The image with its masks read as objects, all of one class."""
    drawings = []
    for drawing, numbers in zip(image.drawings, MaskNumbers.of_planes(image.drawings), strict=True):
        has_objects = drawing.marks.keys() - {*numbers.blank, *numbers.ignored}
        marks = {0: UNDRAWN, 2: IGNORED} | ({1: Mark(name)} if has_objects else {})
        canvas = _Foreground(numbers, numbers.shape)
        drawings.append(
            replace(drawing, canvas=canvas, marks=marks, objects=numbers, is_mask=False)
        )
    return replace(image, drawings=drawings, listed=_own_entries(image.listed, name))


def _own_entries(listed: ClassList | None, name: str) -> ClassList | None:
    """What a list says of the objects and their background, which comes first in a list of two."""
    keys = [name_key(entry.name or "") for entry in listed.entries] if listed else []
    if not listed or name_key(name) not in keys:
        return None
    is_pair = len(keys) == 2 and keys[1] == name_key(name)
    entries = [
        entry
        for entry, key in zip(listed.entries, keys, strict=True)
        if is_pair or entry.number == 0 or key in (name_key(name), *BACKGROUND_WORDS)
    ]
    return ClassList(listed.source, tuple(entries))


def check_numbered(images: Sequence[DrawnImage]) -> None:
    """Refuse masks of classes, in which one value stands for many separate objects."""
    planes = [(image, d) for image in images for d in image.drawings if len(d.marks) > 1]
    samples = [MaskSample.of(d, image.planes[d.plane]) for image, d in spread_evenly(planes, 4)]
    pieces = [sample.pieces() for sample in samples if sample]
    if pieces and max(map(len, pieces)) < 20 and np.concatenate(pieces).mean() > 2:
        raise ImgfeatError(
            f"{planes[0][0].source} gives many separate regions one value, so it holds classes and "
            "not object numbers. Give --separate CLASS in place of --instances."
        )


def with_class_names(image: DrawnImage, names: Sequence[str]) -> DrawnImage:
    """The image with shapes named cell_1 or Cell 2 in the class cell, and likewise unnamed ones."""
    by_key = {name_key(name): name for name in names}
    listed = {name_key(e.name or "") for e in image.listed.entries} if image.listed else set()
    own = {mark.name for drawing in image.drawings for mark in drawing.marks.values() if mark.name}

    def rename(mark: Mark) -> Mark:
        key, stem = name_key(mark.name or ""), name_key(without_counter(mark.name or ""))
        if mark.name is None or key in by_key or key in listed:
            return mark
        if stem in by_key:
            return Mark(by_key[stem])
        # Classes 0 and 1, or groups 1 and 2, differ; objects 1 and 2 need not.
        is_unnamed = stem in _NAMES_OF_NOTHING and (len(own) == 1 or stem not in ("class", "group"))
        is_listed_number = listed and mark.name.isdecimal()
        return Mark(names[0]) if is_unnamed and len(names) == 1 and not is_listed_number else mark

    drawings = [
        replace(each, marks={code: rename(mark) for code, mark in each.marks.items()})
        for each in image.drawings
    ]
    return replace(image, drawings=_link_planes(image.stack, drawings))


def volumes_of(stack: Mapping[str, int]) -> NDArray[np.intp]:
    """The planes by volume and depth. Time is never depth."""
    planes = np.arange(np.prod(list(stack.values()), dtype=int)).reshape(tuple(stack.values()))
    depth = [at for at, axis in enumerate(stack) if axis != "T"]
    if not depth:
        return planes.reshape(-1, 1)
    return np.moveaxis(planes, depth[-1], -1).reshape(-1, planes.shape[depth[-1]])


@dataclass(frozen=True, eq=False)
class _RenumberedCanvas:
    canvas: Canvas
    shape: tuple[int, int]
    offset: int
    links: Mapping[int, int]  # the objects that take another number than their own plus the offset

    def read(self, window: Window) -> Codes:
        codes = self.canvas.read(window)
        known, places = np.unique(codes, return_inverse=True)
        numbers = [self.links.get(n, n + self.offset) if n > 0 else n for n in known.tolist()]
        return np.array(numbers, np.int64)[places].reshape(codes.shape)


def _link_planes(stack: Mapping[str, int], drawings: list[Drawing]) -> list[Drawing]:
    """Where planes are numbered each for itself, join the objects that overlap in depth."""
    by_plane = {drawing.plane: drawing for drawing in drawings if drawing.objects}
    volumes = volumes_of(stack).tolist()
    pairs = [
        (by_plane[a], by_plane[b])
        for v in volumes
        for a, b in pairwise(v)
        if {a, b} <= by_plane.keys()
    ]
    is_picture = any(isinstance(drawing.objects, MaskNumbers) for drawing in drawings)
    if len(by_plane) < 2 or (is_picture and _numbers_continue(pairs)):
        return drawings
    last = 0
    for above, plane in (pair for volume in volumes for pair in pairwise([-1, *volume])):
        if (drawing := by_plane.get(plane)) and (objects := drawing.objects):
            links = dict(_links(by_plane[above], drawing)) if above in by_plane else {}
            by_plane[plane] = replace(
                drawing, objects=_RenumberedCanvas(objects, objects.shape, last, links)
            )
            last += max(int(objects.read(w).max()) for w in tiles(objects.shape, SCAN_SIDE))
    return [by_plane.get(drawing.plane, drawing) for drawing in drawings]


def _numbers_continue(pairs: Sequence[tuple[Drawing, Drawing]]) -> bool:
    """Whether objects that lie on one another mostly have the same number."""
    same = shared = 0
    for pair in spread_evenly(pairs, 8):
        for window in tiles(pair[0].canvas.shape, SCAN_SIDE):
            above, below = (drawing.objects.read(window) for drawing in pair if drawing.objects)
            shared += int(np.sum((above > 0) & (below > 0)))
            same += int(np.sum((above > 0) & (above == below)))
    return 2 * same >= shared


def _links(above: Drawing, below: Drawing) -> Iterator[tuple[int, int]]:
    """The objects below, each with the one of its class above that it overlaps best."""
    counts = Counter[tuple[int, ...]]()
    canvases = [c for each in (above, below) for c in (each.objects, each.canvas) if c]
    for window in tiles(below.canvas.shape, SCAN_SIDE):
        codes = [canvas.read(window) for canvas in canvases]
        drawn = (codes[0] > 0) | (codes[2] > 0)
        rows, sizes = np.unique([each[drawn] for each in codes], axis=1, return_counts=True)
        counts.update(dict(zip(map(tuple, rows.T.tolist()), sizes.tolist(), strict=True)))
    upper_areas, lower_areas = Counter[int](), Counter[int]()
    for (upper, _, lower, _), size in counts.items():
        upper_areas[upper] += size
        lower_areas[lower] += size
    for (upper, upper_code, lower, lower_code), size in counts.most_common():
        is_free = upper > 0 and lower > 0 and upper in upper_areas and lower in lower_areas
        is_close = size >= _LINKING_IOU * (upper_areas[upper] + lower_areas[lower] - size)
        if is_free and is_close and above.marks[upper_code] == below.marks[lower_code]:
            del upper_areas[upper], lower_areas[lower]
            yield lower, upper


@dataclass(frozen=True, eq=False)
class ObjectNumbers:
    """A canvas's objects, as far as they are of the countable ``classes``."""

    canvas: Canvas
    labels: LabelSource
    classes: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return self.labels.shape

    def read(self, window: Window) -> NDArray[np.int32]:
        numbers = self.canvas.read(window).astype(np.int32).clip(0)
        numbers[~np.isin(self.labels.read(window), self.classes)] = 0
        return numbers


@dataclass(frozen=True, eq=False)
class RimmedLabels:
    """Labels that leave undrawn pixels unlabelled, except for a rim round each object."""

    sparse: LabelSource
    filled: LabelSource  # with the background class wherever nothing is drawn
    objects: ObjectNumbers

    @property
    def shape(self) -> tuple[int, int]:
        return self.sparse.shape

    def read(self, window: Window) -> Labels:
        wider = window.with_margin(RIM_PX, self.shape)
        is_near = dilate((self.objects.read(wider) > 0).view(np.uint8), RIM_PX)
        is_near = is_near[window.relative_to(wider).slices]
        if not is_near.any():
            return self.sparse.read(window)
        return np.where(is_near, self.filled.read(window), self.sparse.read(window))
