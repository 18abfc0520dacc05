"""Learning the size of countable things, once the model can map them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from imgfeat.errors import ImgfeatError
from imgfeat.images.resampling import resize
from imgfeat.images.slabs import VolumePlane
from imgfeat.legend import Legend
from imgfeat.model import Model
from imgfeat.objects.learning import TrainingMap, learn_separation
from imgfeat.pipelines.training.image_windows import TrainingImage, TrainingWindow, within
from imgfeat.windows import Window

_MOST_PIXELS, _MARGIN, _VOLUME_MARGIN = 2**23, 1024, 160


def class_numbers(legend: Legend, names: Sequence[str]) -> tuple[int, ...]:
    """The numbers of the classes that ``--separate`` names, in any letter case."""
    numbers = {entry.name.casefold(): entry.number for entry in legend.classes}
    for name in names:
        if name.casefold() not in numbers:
            raise ImgfeatError(
                f"No class is named {name!r}. Separate one of {', '.join(legend.names)}."
            )
    return tuple(dict.fromkeys(numbers[name.casefold()] for name in names))


def with_separation(
    model: Model, sources: Sequence[TrainingImage], separate: Sequence[int], outlined: Sequence[int]
) -> Model:
    """Without a spatial stage, ``outlined`` classes are told apart by their shape too."""
    if model.spatial is None:
        separate, outlined = list(dict.fromkeys([*separate, *outlined])), ()
    maps = _volume_maps(model, sources) if model.needs_volume else _plane_maps(model, sources)
    return replace(model, separation=learn_separation(maps, separate=separate, outlined=outlined))


def _plane_maps(model: Model, sources: Sequence[TrainingImage]) -> Iterator[TrainingMap]:
    for region in within([_around_labels(source, _MARGIN) for source in sources], _MOST_PIXELS):
        yield TrainingMap(*_maps_of(model, region))


def _volume_maps(model: Model, sources: Sequence[TrainingImage]) -> Iterator[TrainingMap]:
    """A block of each volume, around the middle one of its labelled planes."""
    volumes: dict[Any, list[TrainingImage]] = {}
    for source in sources:
        if source.points is not None:
            volumes.setdefault(VolumePlane.require(source.raster).volume, []).append(source)
    voxels = 0
    for members in volumes.values():
        region = _around_labels(source := members[len(members) // 2], _VOLUME_MARGIN)
        plane, shape = VolumePlane.require(source.raster), source.raster.shape
        depth = min(_MOST_PIXELS // region.area, len(plane.planes))
        first = min(max(plane.index - depth // 2, 0), len(plane.planes) - depth)
        rasters = (resize(plane.at(index), shape) for index in range(first, first + depth))
        images = (
            replace(source, raster=r, normalisation=model.normalisation_for(r)) for r in rasters
        )
        found = [_maps_of(model, replace(region, source=image)) for image in images]
        stacks: Any = (
            None if each[0] is None else np.stack(each) for each in zip(*found, strict=True)
        )
        yield TrainingMap(*stacks)._replace(plane_step=plane.step_in(shape) or 1.0)
        if (voxels := voxels + depth * region.area) >= _MOST_PIXELS:
            return


def _around_labels(source: TrainingImage, margin: int) -> TrainingWindow:
    row, col = (side // 2 for side in source.raster.shape)
    if (points := source.points) is not None:
        row, col = int(points.row[len(points) // 2]), int(points.col[len(points) // 2])
    window = Window(row, col, row + 1, col + 1).with_margin(margin, source.raster.shape)
    return TrainingWindow(source, window)


def _maps_of(model: Model, region: TrainingWindow) -> tuple[Any, Any, Any]:
    found = region.predict(model, uncertainty=True)
    return found.labels, found.uncertainty, found.interior
