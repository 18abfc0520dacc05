"""The tasks that read a collection: a sample to fit on, then the regions of every file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.describing import TILE_SIDE, Describer
from imgfeat.errors import ImgfeatError
from imgfeat.images import ImageFile
from imgfeat.images.normalisation import PixelSample, Scaling, learn_scaling
from imgfeat.images.raster import Raster
from imgfeat.images.source_file import SourceFile
from imgfeat.index import fitting
from imgfeat.index.boxes import Boxes, layout_of
from imgfeat.index.descriptor import Descriptor, Vectors, prepare
from imgfeat.model import Model
from imgfeat.model.prepared import PreparedImage
from imgfeat.pipelines.folders.runner import (
    FileFunction,
    FileResult,
    first_results,
    sample_middle_plane,
)
from imgfeat.pipelines.scheduling import Execution, Runner, task
from imgfeat.windows import Window, tiles

_SAMPLE_FILES, _SAMPLE_REGIONS = 64, 4096
_NARROWEST_TILE = 256  # a narrower strip has too few regions of its own
_LEAST_DATA = 0.5  # of a region


class RegionBatch(NamedTuple):
    """Some regions of one plane; their class counts and sums add up to the plane's."""

    plane: int
    boxes: Boxes
    vectors: Vectors
    counts: NDArray[np.int64]
    sums: NDArray[np.float64]


class FileDone(NamedTuple):
    """Ends the regions of one file."""

    shape: tuple[int, int]
    stack: dict[str, int]


def fit(
    files: Sequence[SourceFile], model: Model | None, bank: str, device: str, execution: Execution
) -> Descriptor:
    """A descriptor for a collection, from files drawn at random."""
    drawn = [files[at] for at in np.random.default_rng(0).permutation(len(files))]
    if model:
        scaling = model.describer.scaling
    else:
        scaling = _commonest_scaling(_sample_files(sample_middle_plane, drawn, execution))
    describer = replace(fitting.describer_for(scaling, bank), device=device)
    regions = _SAMPLE_REGIONS // min(len(files), _SAMPLE_FILES)
    sampler = partial(_sample_regions, describer, model, regions)
    return fitting.fit_descriptor(describer, _sample_files(sampler, drawn, execution), model)


def check_any_fits(
    descriptor: Descriptor, files: Sequence[SourceFile], execution: Execution
) -> None:
    """A mistyped option would otherwise be remembered, and make every indexed file fail."""
    _sample_files(partial(_normalise, descriptor), files, execution, most=1)


def _sample_files(
    function: FileFunction[SourceFile, FileResult],
    files: Sequence[SourceFile],
    execution: Execution,
    most: int = _SAMPLE_FILES,
) -> list[FileResult]:
    results, failures = first_results(function, files, execution, most)
    if not results:
        others = f" None of the {len(failures):,} images can be used." * (len(failures) > 1)
        raise ImgfeatError(failures[0].message + others)
    return results


def _normalise(descriptor: Descriptor, image: ImageFile, *_: object) -> list[object]:
    return [descriptor.prepare(image.planes[len(image.planes) // 2]).normalisation]


def _commonest_scaling(samples: Sequence[PixelSample]) -> Scaling:
    """Images of another kind than most fail later, one by one."""

    def kind(sample: PixelSample) -> tuple[Any, ...]:
        count = sample.pixels.shape[1]
        names = frozenset(map(str.casefold, sample.channel_names or ())) if count > 1 else None
        return sample.depth, 3 if count == 1 else count, names or None

    commonest = Counter(map(kind, samples)).most_common(1)[0][0]
    return learn_scaling([sample for sample in samples if kind(sample) == commonest])


def _sample_regions(
    describer: Describer,
    model: Model | None,
    count: int,
    image: ImageFile,
    file: SourceFile,
    _: Runner,
) -> Iterator[fitting.RegionSample]:
    planes, parts = min(count // 64, len(image.planes)), []
    for at in range(planes):
        raster = image.planes[(2 * at + 1) * len(image.planes) // (2 * planes)]
        plane = prepare(raster, describer, model)
        seed = file.size + at  # the same wherever the file lies
        parts.append(fitting.sample_regions(describer, plane, count // planes, seed))
    sample = fitting.RegionSample(*map(np.concatenate, zip(*parts, strict=True)))
    if not len(sample.features):
        raise ImgfeatError(f"{file.path} holds too little data: it is NaN or transparent.")
    yield sample


def describe(
    descriptor: Descriptor, image: ImageFile, file: SourceFile, runner: Runner
) -> Iterator[RegionBatch | FileDone]:
    """The regions of a file, tile by tile, and then its end."""
    shape, planes = descriptor.working_shape(image.planes[0]), image.planes
    windows = list(tiles(shape, TILE_SIDE, min_edge=_NARROWEST_TILE - 1))
    if len(windows) == len(planes) == 1:
        yield _describe_tile(descriptor, planes[0], 0, windows[0])
    else:
        yield from _describe_tiles(descriptor, planes, windows, runner)
    yield FileDone(image.shape, image.stack)


def _describe_tiles(
    descriptor: Descriptor, planes: Sequence[Raster], windows: list[Window], runner: Runner
) -> Iterator[RegionBatch]:
    shared = runner.share(descriptor)
    kept = (runner.keep(Descriptor.prepare, shared, p) if windows[1:] else p for p in planes)
    tasks = (task(_describe_tile, shared, p, n, at) for n, p in enumerate(kept) for at in windows)
    with closing(runner.stream(tasks)) as parts:
        for number in range(len(planes)):
            total: Any = 0
            for part in islice(parts, len(windows)):
                total = total + part.sums
                yield part
            if windows[1:] and total[-1]:
                whole = np.array([[0, 0, *planes[0].shape[::-1]]], np.int32)
                vector = descriptor.vectors(total[None])
                yield RegionBatch(number, whole, vector, part.counts * 0, total)


def _describe_tile(
    descriptor: Descriptor, plane: PreparedImage | Raster, number: int, window: Window
) -> RegionBatch:
    plane = plane if isinstance(plane, PreparedImage) else descriptor.prepare(plane)
    samples, counts = descriptor.samples(plane, window)
    layout = layout_of(window.shape)
    means = layout.means(samples)
    source, working = plane.source.shape, plane.working.shape
    kept = means[:, -1] >= _LEAST_DATA
    kept[-1] |= window.shape == working and means[-1, -1] > 0
    boxes = layout.boxes[kept] + np.array([window.left, window.top, 0, 0], np.int32)
    if source != working:
        growth = np.divide(source, working)[::-1]
        starts = (boxes[:, :2] * growth).astype(np.int32)
        stops = np.ceil((boxes[:, :2] + boxes[:, 2:]) * growth).clip(max=source[::-1])
        boxes = np.hstack([starts, stops - starts]).astype(np.int32)
    sums = means[-1].astype(np.float64) * prod(window.shape)
    return RegionBatch(number, boxes, descriptor.vectors(means[kept]), counts, sums)
