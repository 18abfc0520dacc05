"""One image, from its file to its label map and whatever else was asked for."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from imgfeat.images import (
    ImageFile,
    write_channel_tiles,
    write_label_png,
    write_label_tiles,
    write_png,
    write_rgb_tiles,
)
from imgfeat.model import Model
from imgfeat.model.prepared import working_scale
from imgfeat.options import ReadOptions
from imgfeat.pipelines.folders.naming import with_ending
from imgfeat.pipelines.folders.outputs import ImageOutputs, InputFile, TileProgress
from imgfeat.pipelines.folders.runner import MOST_WHOLE_PIXELS
from imgfeat.pipelines.scheduling import Runner, task
from imgfeat.pipelines.segmenting.masks import Masks
from imgfeat.pipelines.segmenting.statistics import StatisticsAccumulator
from imgfeat.pipelines.segmenting.tiles import (
    PlaneOptions,
    TileResult,
    add_products,
    predict_tile,
    prepare_plane,
    segment_tile,
)
from imgfeat.pipelines.segmenting.tiling import fits_png, float_ending, task_windows, wants_zarr
from imgfeat.pipelines.segmenting.writers import (
    OutputTile,
    TileWriter,
    assemble,
    feeding,
    label_buffer,
)
from imgfeat.windows import Window


@dataclass(frozen=True)
class SegmentJob:
    kind: ClassVar[str] = "segment"
    most_pixels_in_a_task: ClassVar[int] = MOST_WHOLE_PIXELS

    model: Model
    out: Path
    products: tuple[str, ...]
    reading: ReadOptions
    masks: Masks | None
    min_area: int
    scale: float | None
    tile: int | None
    zarr: bool

    def settings(self, name: str) -> str:
        return self._settings + (self.masks.stamp(name) if self.masks else "")

    @cached_property
    def _settings(self) -> str:
        return repr((self.model.fingerprint, self.reading, self.min_area, self.scale, self.zarr))

    def run(
        self, image: ImageFile, file: InputFile, runner: Runner
    ) -> Iterator[TileProgress | ImageOutputs]:
        scale = working_scale(image.planes[0], self.model.pixel_size_um, self.scale)
        options = PlaneOptions(self.model, self.products, scale, self.min_area)
        floats = len(self.model.legend.classes) if "probabilities" in self.products else 0
        windows = task_windows(image.shape, self.tile, scale, floats)
        masks = self.masks.planes(file.name, image) if self.masks else [None] * len(image.planes)
        statistics = StatisticsAccumulator(image, self.model.legend)
        planes = [
            (options, raster, mask, statistics.preview_step(number))
            for number, (raster, mask) in enumerate(zip(image.planes, masks, strict=True))
        ]
        paths, writers = self._writers(image, file.stem)
        if len(planes) == len(windows) == 1:  # most files: spared the cost of tasks and threads
            result = segment_tile(prepare_plane(*planes[0]), windows[0])
            statistics.add(0, result)
            for product, write in writers.items():
                write([(result.window, result.arrays[product])])
            yield ImageOutputs(paths, statistics.findings(scale))
            return
        passes = 2 if self.min_area > 1 and len(windows) > 1 else 1
        with ExitStack() as stack:
            feeds = {key: stack.enter_context(feeding(write)) for key, write in writers.items()}
            results = stack.enter_context(closing(self._tile_results(planes, windows, runner)))
            for done, result in enumerate(results):
                statistics.add(done // (passes * len(windows)), result)
                for product, array in result.arrays.items():
                    feeds[product]((result.window, array))
                yield TileProgress(done + 1, passes * len(windows) * len(planes))
        yield ImageOutputs(paths, statistics.findings(scale))

    def _tile_results(
        self, planes: Sequence[tuple[Any, ...]], windows: list[Window], runner: Runner
    ) -> Generator[TileResult, None, None]:
        """Plane after plane; with specks to drop, each tile's labels follow in a second result."""
        if len(windows) == 1:
            tasks = (
                task(segment_tile, task(prepare_plane, *plane), windows[0]) for plane in planes
            )
            yield from runner.stream(tasks)
            return
        kept = (runner.keep(prepare_plane, *plane) for plane in planes)
        if self.min_area <= 1:
            yield from runner.stream(
                task(segment_tile, plane, at) for plane in kept for at in windows
            )
            return
        from imgfeat.objects.small_objects import drop_specks

        for plane in kept:
            with label_buffer(windows[-1][2:], self.out / "labels") as buffer:
                with closing(
                    runner.stream(task(predict_tile, plane, at) for at in windows)
                ) as results:
                    for result in results:
                        buffer[result.window.slices] = result.arrays.pop("labels")
                        yield result._replace(counts=None)
                drop_specks(buffer, min_area_px=self.min_area)
                tasks = (task(add_products, plane, at, buffer[at.slices].copy()) for at in windows)
                yield from runner.stream(tasks)

    def _writers(self, image: ImageFile, stem: str) -> tuple[list[str], dict[str, TileWriter]]:
        """The paths within the output folder, and what writes each product's tiles there."""
        legend, geometry = self.model.legend, image.geometry
        is_zarr = wants_zarr(image, self.zarr)
        is_png = not is_zarr and fits_png(image)
        paths: list[str] = []

        def target(product: str, ending: str) -> Path:
            paths.append(f"{product}/{with_ending(stem, ending)}")
            return self.out / paths[-1]

        writers: dict[str, TileWriter] = {}
        for product in self.products:
            if product == "objects":
                files = target(product, ".csv"), target(product, ".geojson")
                writers[product] = partial(self._write_objects, *files, image)
            elif product in ("probabilities", "uncertainty"):
                path = target(product, float_ending(image, self.zarr))
                writers[product] = partial(self._write_floats, product, path, image)
            elif is_png:
                writers[product] = partial(self._write_png, target(product, ".png"), image)
            else:
                path = target(product, ".zarr" if is_zarr else ".tif")
                writers[product] = (
                    partial(write_label_tiles, path, geometry=geometry, legend=legend)
                    if product == "labels"
                    else partial(write_rgb_tiles, path, geometry=geometry)
                )
        return paths, writers

    def _write_png(self, path: Path, image: ImageFile, tiles: Iterable[OutputTile]) -> None:
        pixels = assemble(tiles, image.shape)
        if pixels.ndim == 2:
            write_label_png(path, pixels, self.model.legend)
        else:
            write_png(path, pixels)

    def _write_floats(
        self, product: str, path: Path, image: ImageFile, tiles: Iterable[OutputTile]
    ) -> None:
        names = self.model.legend.names if product == "probabilities" else (product,)
        planes = ((window, tile.reshape(-1, *window.shape)) for window, tile in tiles)
        write_channel_tiles(path, planes, image.geometry, names)

    def _write_objects(
        self, table: Path, outlines: Path, image: ImageFile, tiles: Iterable[OutputTile]
    ) -> None:
        from imgfeat.objects.writing import writing_objects

        positions = np.ndindex(*image.stack.values())
        with (
            writing_objects(table, outlines, self.model.legend, image.geometry) as objects,
            label_buffer(image.shape, table.parent) as buffer,
        ):
            for window, labels in tiles:
                buffer[window.slices] = labels
                if window[2:] == image.shape:
                    objects.add(buffer, dict(zip(image.stack, next(positions), strict=True)))
