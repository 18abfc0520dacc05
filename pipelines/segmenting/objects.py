"""The objects of one image: gathered from its tiles, numbered, measured and written."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.images import Display, Geometry, overlay
from imgfeat.images.geometry import plane_position
from imgfeat.images.planes import in_memory, origin_of
from imgfeat.images.raster import Raster
from imgfeat.model import Model
from imgfeat.objects.blocks import Scratch, Slices, SomePlanes, bands, with_margin
from imgfeat.objects.components import Regions, spanning_kinds
from imgfeat.objects.geojson import writing_outlines
from imgfeat.objects.outlines import draw_outlines
from imgfeat.objects.separation import object_classes
from imgfeat.objects.table import Measures, Units, measure_objects
from imgfeat.objects.watershed import ObjectMaps, find_objects
from imgfeat.pipelines.scheduling import Runner, task
from imgfeat.pipelines.segmenting.object_summary import ClassObjects, ObjectFindings
from imgfeat.pipelines.segmenting.tiles import ObjectOptions
from imgfeat.pipelines.segmenting.writers import OutputTile
from imgfeat.reports.csv import safe_cell, writing_csv
from imgfeat.windows import Window, tiles

_DRAWN_SIDE = 2048


@dataclass(frozen=True)
class NumberedVolume:
    """The objects of one plane of an image, or of the planes that make up one volume."""

    planes: range
    maps: ObjectMaps
    objects: Regions
    earlier: int  # objects in the image's volumes before this one


class ImageObjects:
    """Takes the tiles of an image's maps in any order, and then finds its objects."""

    def __init__(self, model: Model, geometry: Geometry, scratch: Scratch, runner: Runner) -> None:
        self._model, self._geometry, self._scratch, self._runner = model, geometry, scratch, runner
        shape = (geometry.plane_count, *geometry.shape)
        self._maps = {"labels": scratch.zeros(shape, np.uint8)}
        if model.separation:
            self._maps["cues"] = scratch.zeros(shape, np.uint8)
        self.classes = object_classes(model.legend, model.separation)
        self.volumes: list[NumberedVolume] = []

    def add(self, plane: int, window: Window, arrays: dict[str, NDArray[Any]]) -> None:
        for name in self._maps.keys() & arrays.keys():
            self._maps[name][plane, *window.slices] = arrays[name]

    def find(self, scale: float, *, by_plane: bool = False) -> None:
        """``scale`` is the one at which the model saw the image."""
        spacing, side = self._geometry.spacing, self._geometry.pixel_size_um
        step, earlier = spacing["Z"] / side if side and "Z" in spacing else 1.0, 0
        for planes in volume_planes(self._geometry, by_plane):
            labels, *cues = (SomePlanes(array, planes) for array in self._maps.values())
            maps = ObjectMaps(labels, next(iter(cues), None), step, scale)
            separation = self._model.separation
            objects = find_objects(maps, self.classes, separation, self._scratch, self._map)
            self.volumes.append(NumberedVolume(planes, maps, objects, earlier))
            earlier += objects.count

    def write_tables(
        self, table: Path, outlines: Path, planes: Sequence[Raster], options: ObjectOptions
    ) -> ObjectFindings:
        """Write the measurements and the outlines; ``planes`` give the intensities."""
        legend, stack = self._model.legend, self._geometry.stack
        is_volume = len(self.volumes[0].planes) > 1
        axes = [axis for axis in stack if axis != "Z" or not is_volume]
        names = {entry.number: safe_cell(entry.name) for entry in legend.classes}
        lengths, write_row = np.zeros(256), None
        with ExitStack() as files:
            for volume in self.volumes:
                position = [plane_position(stack, volume.planes[0])[axis] for axis in axes]
                for piece in self._measure(volume, planes, options):
                    numbers = piece.pop("object") + volume.earlier
                    if write_row is None:
                        header = ["object", *axes, "class", *piece]
                        write_row = files.enter_context(writing_csv(table, header, is_safe=True))
                    for number, *row in zip(*map(_cells, [numbers, *piece.values()]), strict=True):
                        write_row([number, *position, names[row[0]], *row])
                    np.add.at(lengths, piece["label"], piece.get("length_px", 0))
            turn = origin.stored.orientation if (origin := origin_of(planes[0])) else 1
            writer = files.enter_context(writing_outlines(outlines, legend, self._geometry, turn))
            for plane, (volume, at) in enumerate(self._by_plane()):
                writer.add(volume.objects, at, plane_position(stack, plane), volume.earlier)
        return self._findings(lengths if options.skeleton else None)

    def number_tiles(self) -> Iterator[OutputTile]:
        """The image of object numbers."""
        for volume, at in self._by_plane():
            for _, rows, cols in bands((1, *self._geometry.shape)):
                numbers = volume.objects[slice(at, at + 1), rows, cols][0]
                np.add(numbers, volume.earlier, out=numbers, where=numbers > 0)
                yield Window(rows.start, cols.start, rows.stop, cols.stop), numbers

    def overlay_tiles(self, planes: Sequence[Raster]) -> Iterator[OutputTile]:
        """The image tinted with its classes, and with a line around each object."""
        for raster, (volume, at) in zip(map(in_memory, planes), self._by_plane(), strict=True):
            display = Display.of(raster)
            for window in tiles(raster.shape, _DRAWN_SIDE):
                box = (slice(at, at + 1), *window.slices)
                outer, inner = with_margin(box, (0, 1, 1), volume.maps.shape)
                rgb = display(raster.read(window))
                rgb = overlay(rgb, volume.maps.labels[box][0], self._model.legend)
                yield window, draw_outlines(rgb, volume.objects[outer][0], inner[1:])

    def _map(self, function: Callable[[Slices], Any], boxes: Sequence[Slices]) -> Iterable[Any]:
        if len(boxes) == 1:  # spared the cost of a task
            yield function(boxes[0])
            return
        shared = self._runner.keep(partial, function)
        with closing(self._runner.stream(task(_call, shared, box) for box in boxes)) as results:
            yield from results

    def _measure(
        self, volume: NumberedVolume, planes: Sequence[Raster], options: ObjectOptions
    ) -> Iterator[Measures]:
        return measure_objects(
            volume.objects,
            volume.maps,
            self._geometry,
            [planes[plane] for plane in volume.planes],
            ring=options.ring,
            skeleton=options.skeleton,
            run=self._map,
        )

    def _by_plane(self) -> list[tuple[NumberedVolume, int]]:
        """For each plane of the image: its volume, and its place in that."""
        places = {n: (each, at) for each in self.volumes for at, n in enumerate(each.planes)}
        return [places[plane] for plane in range(len(places))]

    def _findings(self, lengths: NDArray[np.float64] | None) -> ObjectFindings:
        first = self.volumes[0]
        is_volume = len(first.planes) > 1
        units, power = Units.of(self._geometry, is_volume=is_volume), 2 + is_volume
        size = units.side**power * first.maps.plane_step**is_volume if units.side else 1
        kinds = np.concatenate([volume.objects.kinds[1:] for volume in self.volumes])
        sizes = np.concatenate([volume.objects.sizes[1:] for volume in self.volumes]) * size
        classes = [
            ClassObjects.of(
                number,
                sizes[kinds == number],
                None if lengths is None else lengths[number] * (units.side or 1),
            )
            for number in sorted(self.classes)
        ]
        unit = f"{units.name}{power}" if units.side else "voxels" if is_volume else "px"
        return ObjectFindings(unit, classes, self._connections() if is_volume else [])

    def _connections(self) -> list[str]:
        """For each class, the axes along which it joins opposite faces, at every time point."""
        spans = [set(self._model.legend.numbers) for _ in "zyx"]
        for volume in self.volumes:
            found = spanning_kinds(volume.maps.labels, self._map)
            spans = [before & now for before, now in zip(spans, found, strict=True)]
        by_axis = list(zip("xyz", reversed(spans), strict=True))
        return [
            "".join(axis for axis, span in by_axis if number in span) or "none"
            for number in self._model.legend.numbers
        ]


def volume_planes(geometry: Geometry, by_plane: bool = False) -> list[range]:
    """The planes of each volume of a stack; without a Z axis, each plane is one."""
    if geometry.volumes and not by_plane:
        return geometry.volumes
    return [range(plane, plane + 1) for plane in range(geometry.plane_count)]


def _call(function: Callable[[Slices], Any], box: Slices) -> Any:
    return function(box)


def _cells(column: NDArray[Any]) -> list[Any]:
    """What could not be measured is left empty."""
    if column.dtype.kind == "f" and np.isnan(column.sum()):
        return [None if math.isnan(value) else value for value in column.tolist()]
    return list(column.tolist())
