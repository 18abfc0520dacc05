"""The tasks that read a collection: a sample to fit on, then the regions of every file."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from math import prod
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from imgfeat.describing import Describer
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.images import in_memory, open_image
from imgfeat.images.normalisation import (
    ImageNormalisation,
    PixelSample,
    Scaling,
    learn_scaling,
    sample_pixels,
)
from imgfeat.images.raster import Raster
from imgfeat.images.source_file import SourceFile
from imgfeat.index import fitting
from imgfeat.index.boxes import Boxes, layout_of, tiles_of
from imgfeat.index.descriptor import Descriptor, DescriptorInput, Vectors, prepare
from imgfeat.model import Model
from imgfeat.pipelines.scheduling import ClusterError, Execution, Runner, task
from imgfeat.windows import Window

SAMPLE_FILES = 64
_SAMPLE_REGIONS = 4096
_MOST_TASK_PIXELS = 2**26  # the regions of larger files come back tile by tile
_BATCH_FILES, _BATCH_BYTES = 32, 2**20
_LEAST_DATA = 0.5  # of a region

TaskResult = TypeVar("TaskResult")


class RegionBatch(NamedTuple):
    """Some regions of one plane; their class counts and sums add up to the plane's."""

    plane: int
    boxes: Boxes
    vectors: Vectors
    counts: NDArray[np.int64]
    sums: NDArray[np.float64]


class FileDone(NamedTuple):
    """Ends the parts of one file."""

    file: SourceFile
    content: str
    shape: tuple[int, int]
    stack: dict[str, int]


class FileFailed(NamedTuple):
    """Ends the parts of one file, and voids them."""

    file: SourceFile
    failure: Failure


Event = RegionBatch | FileDone | FileFailed


def _attempt(
    function: Callable[[SourceFile], TaskResult], file: SourceFile
) -> TaskResult | FileFailed:
    try:
        return function(file)
    except ClusterError:
        raise
    except (ImgfeatError, OSError, MemoryError) as error:
        return _failure(file, error)


def _failure(file: SourceFile, error: Exception) -> FileFailed:
    is_worded = isinstance(error, ImgfeatError)
    message = str(error) if is_worded else f"{file.path} could not be read ({error!r})."
    return FileFailed(file, Failure(str(file.path), message))


def fit(
    files: Sequence[SourceFile], model: Model | None, bank: str, device: str, execution: Execution
) -> Descriptor:
    """A descriptor for a collection, from files drawn at random."""
    order = np.random.default_rng(0).permutation(len(files))
    drawn = [files[at] for at in order]
    if model:
        scaling = model.describer.scaling
    else:
        scaling = _commonest_scaling(_first_results(_glance, drawn, execution))
    describer = replace(fitting.describer_for(scaling, bank), device=device)
    regions = _SAMPLE_REGIONS // min(len(files), SAMPLE_FILES)
    sampler = partial(_sample, describer, model, regions)
    return fitting.fit_descriptor(describer, _first_results(sampler, drawn, execution), model)


def check_any_fits(describer: Describer, files: Sequence[SourceFile], execution: Execution) -> None:
    _first_results(partial(_survey, describer), files, execution, most=1)


def _survey(describer: Describer, file: SourceFile) -> ImageNormalisation:
    return describer.normalisation_for(in_memory(_spread_planes(file, 1)[0]))


def _first_results(
    function: Callable[[SourceFile], TaskResult],
    files: Sequence[SourceFile],
    execution: Execution,
    most: int = SAMPLE_FILES,
) -> list[TaskResult]:
    results: list[TaskResult] = []
    failed: list[FileFailed] = []
    with closing(execution.stream(task(_attempt, function, file) for file in files)) as outcomes:
        for outcome in outcomes:
            if isinstance(outcome, FileFailed):
                failed.append(outcome)
            else:
                results.append(outcome)
            if len(results) == most:
                break
    if not results:
        others = f" None of the {len(failed):,} images can be used." * (len(failed) > 1)
        raise ImgfeatError(failed[0].failure.message + others)
    return results


def _spread_planes(file: SourceFile, most: int) -> list[Raster]:
    planes = open_image(file.path, file.options).planes
    count = min(most, len(planes))
    return [planes[(2 * at + 1) * len(planes) // (2 * count)] for at in range(count)]


def _glance(file: SourceFile) -> PixelSample:
    return sample_pixels(in_memory(_spread_planes(file, 1)[0]))


def _commonest_scaling(pixel_samples: Sequence[PixelSample]) -> Scaling:
    """Images of another kind than most fail later, one by one."""

    def kind(pixel_sample: PixelSample) -> tuple[Any, ...]:
        count = pixel_sample.pixels.shape[1]
        names = (
            frozenset(map(str.casefold, pixel_sample.channel_names or ())) if count > 1 else None
        )
        return pixel_sample.depth, 3 if count == 1 else count, names or None

    commonest = Counter(map(kind, pixel_samples)).most_common(1)[0][0]
    return learn_scaling(
        [pixel_sample for pixel_sample in pixel_samples if kind(pixel_sample) == commonest]
    )


def _sample(
    describer: Describer, model: Model | None, count: int, file: SourceFile
) -> fitting.RegionSample:
    rasters = _spread_planes(file, count // 64)
    seed = file.size  # the same wherever the file lies
    parts = [
        fitting.sample_regions(
            describer, prepare(raster, describer, model), count // len(rasters), seed + at
        )
        for at, raster in enumerate(rasters)
    ]
    sampled = fitting.RegionSample(*map(np.concatenate, zip(*parts, strict=True)))
    if not len(sampled.features):
        raise ImgfeatError(f"{file.path} holds too little data: it is NaN or transparent.")
    return sampled


def describe(
    descriptor: Descriptor, files: Sequence[SourceFile], execution: Execution
) -> Generator[Event, None, None]:
    """The parts of each file in turn, each time followed by its end."""
    shared = execution.share(descriptor)
    batches = _batches(files, execution.workers)
    tasks = (task(_describe_batch, shared, batch, execution.inner_runner) for batch in batches)
    with closing(execution.stream(tasks)) as results:
        for result in results:
            for event in result:
                if isinstance(event, SourceFile):
                    yield from _describe_large(descriptor, shared, event, execution)
                else:
                    yield event


def _batches(files: Sequence[SourceFile], workers: int) -> Iterator[list[SourceFile]]:
    """Small files share a task, as long as that leaves no worker idle."""
    most = min(_BATCH_FILES, len(files) // (4 * workers) + 1)
    batch, size = [], 0
    for file in files:
        batch.append(file)
        size += file.size
        if len(batch) == most or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _describe_batch(
    descriptor: Descriptor, files: list[SourceFile], runner: Runner
) -> list[Event | SourceFile]:
    """A file that is too large for one task is given back as it is."""

    def events(file: SourceFile) -> list[Event | SourceFile]:
        image = open_image(file.path, file.options)
        if prod(image.shape) * len(image.planes) > _MOST_TASK_PIXELS:
            return [file]
        content = file.content()
        parts = _describe_planes(descriptor, descriptor, image.planes, runner)
        return [*parts, FileDone(file, content, image.shape, image.stack)]

    outcomes = (_attempt(events, file) for file in files)
    return [event for each in outcomes for event in (each if isinstance(each, list) else [each])]


def _describe_large(
    descriptor: Descriptor, shared: Any, file: SourceFile, execution: Execution
) -> Iterator[Event]:
    try:
        content, image = file.content(), open_image(file.path, file.options)
        yield from _describe_planes(descriptor, shared, image.planes, execution)
        yield FileDone(file, content, image.shape, image.stack)
    except ClusterError:
        raise
    except (ImgfeatError, OSError, MemoryError) as error:
        yield _failure(file, error)


def _describe_planes(
    descriptor: Descriptor, shared: Any, planes: Sequence[Raster], runner: Runner
) -> Iterator[RegionBatch]:
    shape = descriptor.working_shape(planes[0])
    windows = tiles_of(shape)
    if len(windows) == len(planes) == 1:
        yield _describe_tile(descriptor, planes[0], 0, windows[0])
        return

    def tasks() -> Iterator[Any]:
        for number, raster in enumerate(planes):
            plane = runner.keep(Descriptor.prepare, shared, raster) if windows[1:] else raster
            yield from (task(_describe_tile, shared, plane, number, each) for each in windows)

    with closing(runner.stream(tasks())) as parts:
        for number in range(len(planes)):
            total: Any = 0
            for part in islice(parts, len(windows)):
                total = total + part.sums
                yield part
            if windows[1:] and total[-1]:
                whole = np.array([[0, 0, *planes[0].shape[::-1]]], np.int32)
                yield RegionBatch(
                    number, whole, descriptor.vectors(total[None]), part.counts * 0, total
                )


def _describe_tile(
    descriptor: Descriptor, plane: DescriptorInput | Raster, number: int, window: Window
) -> RegionBatch:
    plane = plane if isinstance(plane, DescriptorInput) else descriptor.prepare(plane)
    samples, counts = descriptor.samples(plane, window)
    layout = layout_of(window.shape)
    means = layout.means(samples)
    source, working = plane.image.source.shape, plane.image.working.shape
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
