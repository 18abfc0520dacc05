"""Scoring a model's objects against outlined ones."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations import Example, LabelledImages
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.images import Geometry
from imgfeat.images.planes import PlaneRaster
from imgfeat.images.raster import Raster
from imgfeat.model import Model
from imgfeat.model.prepared import working_scale
from imgfeat.objects.blocks import Scratch, bands
from imgfeat.objects.components import Regions
from imgfeat.objects.matching import UNKNOWN, ObjectCounts, match_objects
from imgfeat.pipelines.scheduling import Execution, Progress, Runner, task
from imgfeat.pipelines.segmenting.objects import ImageObjects, volume_planes
from imgfeat.pipelines.segmenting.tiles import PlaneOptions, predict_tile, prepare_plane
from imgfeat.pipelines.segmenting.tiling import task_windows
from imgfeat.windows import Window


class _OutlinedVolume(NamedTuple):
    """One plane, or all the planes of a volume, with the examples by their places among them."""

    name: str
    geometry: Geometry
    planes: Sequence[Raster]
    examples: dict[int, Example]


def score_objects(
    model: Model,
    labelled: LabelledImages,
    scale: float | None,
    execution: Execution,
    progress: Progress | None,
) -> dict[str, ObjectCounts | Failure]:
    """By image or volume, for those whose labels tell objects apart."""
    volumes, shared = list(_outlined_volumes(labelled.examples)), execution.share(model)
    arguments = labelled.instances, scale, execution.inner_runner
    tasks = (task(_score, shared, volume, *arguments) for volume in volumes)
    scores = {}
    with closing(execution.stream(tasks)) as results:
        for volume, result in zip(volumes, results, strict=True):
            scores[volume.name] = result
            if progress is not None:
                progress(len(scores), len(volumes))
    return scores


def _outlined_volumes(examples: Sequence[Example]) -> Iterator[_OutlinedVolume]:
    """Planes of one volume have names that differ only in their depth, like cells.tif#T0Z3."""
    by_volume = defaultdict(list)
    for example in examples:
        if example.objects:
            name = re.sub(r"(#[TI\d]*)Z\d+([TI\d]*)$", r"\1\2", example.name).removesuffix("#")
            by_volume[name].append(example)
    for name, group in by_volume.items():
        raster, by_plane = group[0].raster, {example.plane: example for example in group}
        if not isinstance(raster, PlaneRaster):
            yield _OutlinedVolume(name, Geometry(raster.shape), [raster], {0: group[0]})
            continue
        geometry = raster.stored.upright
        numbers = next(each for each in volume_planes(geometry) if raster.plane in each)
        yield _OutlinedVolume(
            name,
            replace(geometry, stack={"Z": len(numbers)}),
            list(map(raster.at, numbers)),
            {at: by_plane[number] for at, number in enumerate(numbers) if number in by_plane},
        )


def _score(
    model: Model,
    volume: _OutlinedVolume,
    classes: tuple[int, ...],
    scale: float | None,
    runner: Runner,
) -> ObjectCounts | Failure:
    try:
        scale = working_scale(volume.planes[0], model.pixel_size_um, scale)
        options = PlaneOptions(model, ("labels", "objects"), scale, 0)
        windows = task_windows(volume.geometry.shape, None, scale, 0)
        kept = (runner.keep(prepare_plane, options, raster, None, 0) for raster in volume.planes)
        tasks = (task(predict_tile, plane, window) for plane in kept for window in windows)
        with Scratch() as scratch, closing(runner.stream(tasks)) as results:
            found = ImageObjects(model, volume.geometry, scratch, runner)
            for done, result in enumerate(results):
                found.add(done // len(windows), result.window, result.arrays)
            found.find(scale)
            return match_objects(_pieces(volume.examples, found.volumes[0].objects, classes))
    except ImgfeatError as error:
        return Failure(volume.name, str(error))


def _pieces(
    examples: dict[int, Example], objects: Regions, classes: tuple[int, ...]
) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """True and predicted numbers, in the planes that have labels."""
    is_scored = np.isin(objects.kinds, classes)
    for plane, example in examples.items():
        assert example.objects is not None
        for _, rows, cols in bands((1, *objects.shape[1:])):
            window = Window(rows.start, cols.start, rows.stop, cols.stop)
            true, labels = example.objects.read(window), example.labels.read(window)
            true[(true == 0) & np.isin(labels, (0, *classes))] = UNKNOWN
            predicted = objects[slice(plane, plane + 1), rows, cols][0]
            yield true, predicted * is_scored[predicted]
