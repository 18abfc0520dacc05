"""One pass over each labelled image, for all that a split needs to know of it."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imgfeat.annotations import Example, LabelSource
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.images import in_memory
from imgfeat.pipelines.scheduling import Execution, task
from imgfeat.regions.cells import CellNumbers, LabelledPixels, pixels_of
from imgfeat.regions.duplicates import PictureIdentity, identify
from imgfeat.regions.near_copies import Landmarks, find_landmarks, overview_landmarks
from imgfeat.windows import tiles

_READ_SIDE = 4096
_MOST_KEPT_PIXELS = 2**22  # over all images; labels beyond this are read again when needed
_SEARCHED_SIDE, _MOST_SEARCHED_TILES, _MOST_RESIZED_TILES = 1024, 16, 64
_TALLY_STEP = 499  # one labelled pixel in so many tells which tiles have most labels
_MOST_LANDMARKS, _LANDMARKS_PER_IMAGE = 2**19, (200, 4000)


class Appearance(NamedTuple):
    """What tells exact copies of a picture, and what tells near ones."""

    identity: PictureIdentity
    landmarks: Landmarks
    overview: Landmarks | None  # None for an image too large to read whole


@dataclass(frozen=True, eq=False)
class LabelCounts:
    example: Example
    counts: CellNumbers  # (256,) pixels by label
    footprint_digest: str  # of which pixels are labelled
    labels_digest: str  # of their labels, in that order
    appearance: Appearance | None
    kept: tuple[LabelledPixels, ...] | None  # the labelled pixels, if they are few

    @property
    def digest(self) -> str:
        """Of the picture; empty if it was not looked at."""
        return self.appearance.identity.digest if self.appearance else ""


def labelled_pixels(source: LabelSource) -> Iterator[LabelledPixels]:
    """A plane's labelled pixels, strip by strip, in an order that never varies."""
    for window in tiles(source.shape, _READ_SIDE):
        yield from pixels_of(source.read(window), window)


def file_of(example: Example) -> object:
    """Equal for the planes of one file, or of one array."""
    return example.path or example.name.partition("#")[0]


def count_all(examples: Sequence[Example], execution: Execution) -> list[LabelCounts | Failure]:
    """Count every example's labels, and look at its pixels if another file could be its copy."""
    may_repeat = len(set(map(file_of, examples))) > 1
    tasks = (task(count_labels, example, len(examples), may_repeat) for example in examples)
    return list(execution.stream(tasks))


def count_labels(example: Example, images: int, with_appearance: bool) -> LabelCounts | Failure:
    """Count the labels of one of so many images."""
    counts, footprint, labels = np.zeros(256, np.int64), hashlib.sha256(), hashlib.sha256()
    kept, most_kept, by_tile = [], _MOST_KEPT_PIXELS // images, Counter[tuple[int, int]]()
    try:
        for strip in labelled_pixels(example.labels):
            counts += np.bincount(strip.label, minlength=256)
            footprint.update(np.array(strip.window, "<i8").tobytes() + strip.offset.tobytes())
            labels.update(strip.label.tobytes())
            some = np.array(strip.coordinates(np.s_[::_TALLY_STEP]))
            rows, cols = some // _SEARCHED_SIDE * _SEARCHED_SIDE
            by_tile.update(zip(rows.tolist(), cols.tolist(), strict=True))
            if counts.sum() <= most_kept:
                kept.append(strip)
        appearance = _appearance(example, images, by_tile) if with_appearance else None
    except ImgfeatError as error:
        return Failure(example.name, str(error))
    few = tuple(kept) if counts.sum() <= most_kept else None
    return LabelCounts(example, counts, footprint.hexdigest(), labels.hexdigest(), appearance, few)


def _appearance(example: Example, images: int, by_tile: Counter[tuple[int, int]]) -> Appearance:
    """A large image is searched where most of its labels are, since only those can leak."""
    raster = in_memory(example.raster)
    windows = sorted(tiles(raster.shape, _SEARCHED_SIDE), key=lambda tile: -by_tile[tile[:2]])
    most = int(np.clip(_MOST_LANDMARKS // images, *_LANDMARKS_PER_IMAGE))
    landmarks = find_landmarks(raster, windows[:_MOST_SEARCHED_TILES], most)
    overview = overview_landmarks(raster) if len(windows) <= _MOST_RESIZED_TILES else None
    return Appearance(identify(raster), landmarks, overview)
