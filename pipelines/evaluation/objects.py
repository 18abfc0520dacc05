"""Scoring a model's objects against outlined ones."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations import Example, LabelledImages
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.images import Geometry, open_image
from imgfeat.images.raster import Raster
from imgfeat.model import Model
from imgfeat.model.prepared import working_scale
from imgfeat.objects.blocks import Scratch, bands
from imgfeat.objects.components import Regions
from imgfeat.objects.matching import UNKNOWN, ObjectCounts, match_objects
from imgfeat.options import ReadOptions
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
    reading: ReadOptions,
    scale: float | None,
    execution: Execution,
    progress: Progress | None,
) -> dict[str, ObjectCounts | Failure]:
    """By image or volume, for those whose labels tell objects apart."""
    volumes, shared = list(_outlined_volumes(labelled.examples, reading)), execution.share(model)
    arguments = labelled.instances, scale, execution.inner_runner
    tasks = (task(_score, shared, volume, *arguments) for volume in volumes)
    scores = {}
    with closing(execution.stream(tasks)) as results:
        for volume, result in zip(volumes, results, strict=True):
            scores[volume.name] = result
            if progress is not None:
                progress(len(scores), len(volumes))
    return scores


def _outlined_volumes(
    examples: Sequence[Example], reading: ReadOptions
) -> Iterator[_OutlinedVolume]:
    for path, group in groupby((e for e in examples if e.objects), lambda example: example.path):
        if path is None:
            for example in group:
                shape, planes = example.raster.shape, [example.raster]
                yield _OutlinedVolume(example.name, Geometry(shape), planes, {0: example})
            continue
        image, by_plane = open_image(path, reading), {example.plane: example for example in group}
        for numbers in volume_planes(image.geometry):
            if inside := {at: by_plane[n] for at, n in enumerate(numbers) if n in by_plane}:
                geometry = replace(image.geometry, stack={"Z": len(numbers)})
                name = inside[min(inside)].name
                if len(numbers) > 1:  # its planes are named like cells.tif#T0Z3
                    file, _, place = name.rpartition("#")
                    name = f"{file}#{re.sub(r'Z[0-9]+', '', place)}".removesuffix("#")
                yield _OutlinedVolume(name, geometry, [image.planes[n] for n in numbers], inside)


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
