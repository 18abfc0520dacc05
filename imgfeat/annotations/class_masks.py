"""A black-and-white mask for each class: crack/a.png, a_crack.png or a/crack.png."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations.classes_file import name_key
from imgfeat.annotations.drawing import SCAN_SIDE, UNDRAWN, Canvas, Codes, Drawing, Mark
from imgfeat.annotations.labelled import DrawnImage
from imgfeat.annotations.pairing import ImageNames, is_kind_word
from imgfeat.errors import ImgfeatError
from imgfeat.windows import Window, tiles

_GAP = re.compile(r"[ _.-]+")
_SET_NAME = re.compile(
    r"(train(ing)?|val(id|idation)?|test(ing)?|old|new|copy|batch|day|part|set)?[\W\d_]*", re.I
)
_SAME_OUTLINE = 0.7  # IoU, from which two masks are two opinions on one class


def find_class_masks(
    masks: Mapping[Path, str], images: ImageNames, listed: Sequence[str]
) -> dict[Path, tuple[Path, str]]:
    """The masks that stand for one class each, with their image and class.

    There are none unless some image has masks of two classes, or ``listed`` names them all.
    """
    found, taken = {}, set()
    for path, name in masks.items():
        own = images.match_name(name)
        if own.images and not own.is_loose:
            taken.update(own.images)
            continue
        for title, rest in _readings(PurePosixPath(name)):
            if len(match := images.match_name(f"{rest}.png").images) == 1 and _is_class(title):
                if not set(match[0].parts[:-1]) & {title}:
                    found[path] = match[0], title
                break
    found = {path: pair for path, pair in found.items() if pair[0] not in taken}
    by_image = defaultdict(set)
    for image, title in found.values():
        by_image[image].add(name_key(title))
    titles = set[str]().union(*by_image.values())
    is_listed = len(titles) > 1 and titles <= set(map(name_key, listed))
    return found if is_listed or any(len(own) > 1 for own in by_image.values()) else {}


def check_folders(root: Path, images: Sequence[DrawnImage]) -> None:
    """Stop at black-and-white masks in folders that could be classes, but share no image."""
    titles = set()
    for image in images:
        values = {mark.number for drawing in image.drawings for mark in drawing.marks.values()}
        if image.listed or not values <= {0, 255} or not all(d.is_mask for d in image.drawings):
            return
        own = set(PurePosixPath(image.name.casefold()).parts)
        folders = Path(image.source).parent.relative_to(root).parts
        titles.add(tuple(_without_kind(name) for name in folders if name.casefold() not in own))
    names = sorted({name for title in titles for name in title if _is_class(name)})
    if len(titles) > 1 and len(names) > 1:
        raise ImgfeatError(
            f"The folders {names[0]} and {names[1]} in {root} may hold a class each, or the same "
            "one. Give --classes a file that names the folders, or else the one class."
        )


def _is_class(title: str) -> bool:
    return not _SET_NAME.fullmatch(title)


def _readings(name: PurePosixPath) -> Iterator[tuple[str, PurePosixPath]]:
    """Each way to take a class out of a name, with the name of the image that it leaves."""
    folders, gaps = name.parts[:-1], [gap.start() for gap in _GAP.finditer(name.stem)][::-1]
    for stem in (name.stem, *(name.stem[:at] for at in gaps[:1])):
        for at, folder in reversed(list(enumerate(folders))):
            if title := _without_kind(folder):
                yield title, PurePosixPath(*folders[:at], *folders[at + 1 :], stem)
    for at in gaps[:3]:
        if title := _without_kind(name.stem[at:]):
            yield title, PurePosixPath(*folders, name.stem[:at])
    if folders and (title := _without_kind(name.stem)):
        yield title, name.parent


def _without_kind(part: str) -> str:
    """
    >>> [_without_kind(part) for part in ("crack_masks", "_seg-hard exudates", "masks")]
    ['crack', 'hard exudates', '']
    """
    words = re.split(r"([ _.-]+)", part.strip(" _.-"))
    while words and is_kind_word(words[0]):
        del words[:2]
    while words and is_kind_word(words[-1]):
        del words[-2:]
    return "".join(words)


@dataclass(frozen=True, eq=False)
class _LayerCanvas:
    """Code n where layer n, from 1, holds its white; later layers cover earlier ones."""

    layers: tuple[tuple[Canvas, int | None], ...]
    shape: tuple[int, int]

    def coverages(self, window: Window) -> list[NDArray[np.bool_]]:
        return [np.asarray(canvas.read(window) == white) for canvas, white in self.layers]

    def read(self, window: Window) -> Codes:
        codes = np.zeros(window.shape, np.uint8)
        for code, covered in enumerate(self.coverages(window), 1):
            codes[covered] = code
        return codes


def join_class_masks(masks: Sequence[tuple[Path, str, Drawing]]) -> Drawing:
    """One plane's masks as one drawing, in which a class with fewer pixels covers the others."""
    paths, titles, drawings = zip(*masks, strict=True)
    layers = [(d.canvas, _white(path, paths, d)) for path, d in zip(paths, drawings, strict=True)]
    shape = drawings[0].canvas.shape
    shared, has_gaps = np.zeros((len(masks), len(masks))), False
    for window in tiles(shape, SCAN_SIDE):
        covered = _LayerCanvas(tuple(layers), shape).coverages(window)
        shared += [[np.count_nonzero(one & other) for one in covered] for other in covered]
        has_gaps |= not np.any(covered, axis=0).all()
    areas = np.diag(shared)
    for a, b in combinations(range(len(masks)), 2):
        if shared[a, b] > _SAME_OUTLINE * (areas[a] + areas[b] - shared[a, b]):
            raise ImgfeatError(
                f"{paths[a]} and {paths[b]} mark nearly the same pixels, so they cannot be two "
                "classes. Keep one, or give its folder as the labels."
            )
    order = [n for n in np.argsort(-areas, kind="stable") if areas[n]]
    marks = {code: Mark(titles[n]) for code, n in enumerate(order, 1)}
    canvas = _LayerCanvas(tuple(layers[n] for n in order), shape)
    marks |= {0: UNDRAWN} if has_gaps else {}
    return Drawing(canvas, marks, drawings[0].plane, "background" if has_gaps else None)


def _white(path: Path, others: Sequence[Path], drawing: Drawing) -> int | None:
    drawn = [
        code
        for code, mark in drawing.marks.items()
        if not mark.ignored and (any(mark.colour) if mark.colour else mark.number != 0)
    ]
    if len(drawn) > 1:
        other = next((other for other in others if other != path), "another file")
        raise ImgfeatError(
            f"An image has labels in both {path} and {other}, and the first is not black and "
            "white. Keep one, or give each class a mask with one value on black."
        )
    return drawn[0] if drawn else None
