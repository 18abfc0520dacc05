"""One image, from its file to its label map and whatever else was asked for."""

import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from imgfeat.errors import ImgfeatError
from imgfeat.images import (
    ImageFile,
    in_memory,
    open_image,
    write_channel_tiles,
    write_instance_tiles,
    write_label_png,
    write_label_tiles,
    write_png,
    write_rgb_tiles,
)
from imgfeat.images.raster import Raster
from imgfeat.model import Model
from imgfeat.model.prepared import working_scale
from imgfeat.objects.blocks import Scratch
from imgfeat.options import ReadOptions
from imgfeat.pipelines.folders.naming import with_ending
from imgfeat.pipelines.folders.outputs import ImageOutputs, InputFile, TileProgress
from imgfeat.pipelines.folders.runner import MOST_WHOLE_PIXELS
from imgfeat.pipelines.scheduling import Runner, task
from imgfeat.pipelines.segmenting.masks import Masks
from imgfeat.pipelines.segmenting.statistics import StatisticsAccumulator
from imgfeat.pipelines.segmenting.tiles import (
    ObjectOptions,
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
)
from imgfeat.windows import Window

if TYPE_CHECKING:
    from imgfeat.pipelines.segmenting.objects import ImageObjects

_MOST_HELD_PIXELS = 2**21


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
    objects: ObjectOptions

    def settings(self, name: str) -> str:
        return self._settings + (self.masks.stamp(name) if self.masks else "")

    @cached_property
    def _settings(self) -> str:
        options = self.reading, self.min_area, self.scale, self.zarr, self.objects
        return repr((self.model.fingerprint, *options))

    def run(
        self, image: ImageFile, file: InputFile, runner: Runner
    ) -> Iterator[TileProgress | ImageOutputs]:
        scale = working_scale(image.planes[0], self.model.pixel_size_um, self.scale)
        paths = self._paths(image, file.stem)
        if "objects" not in self.products:
            statistics = yield from self._write_maps(image, file, runner, scale, paths, None)
            yield ImageOutputs(list(paths.values()), statistics.findings(scale))
            return
        from imgfeat.pipelines.segmenting.objects import ImageObjects

        if len(image.planes) == 1 and math.prod(image.shape) <= _MOST_HELD_PIXELS:
            image = replace(image, planes=[in_memory(image.planes[0])])  # to be measured again
        with Scratch(self.out / "objects") as scratch:
            objects = ImageObjects(self.model, image.geometry, scratch, runner)
            statistics = yield from self._write_maps(image, file, runner, scale, paths, objects)
            objects.find(scale, by_plane=self.objects.by_plane)
            tables = self.out / paths["objects"], self.out / paths["outlines"]
            found = objects.write_tables(*tables, _all_channels(image, file), self.objects)
            self._writer("instances", paths, image)(objects.number_tiles())
            if "overlays" in paths:
                self._writer("overlays", paths, image)(objects.overlay_tiles(image.planes))
        yield ImageOutputs(list(paths.values()), statistics.findings(scale, found))

    def _write_maps(
        self,
        image: ImageFile,
        file: InputFile,
        runner: Runner,
        scale: float,
        paths: dict[str, str],
        objects: "ImageObjects | None",
    ) -> Generator[TileProgress, None, StatisticsAccumulator]:
        """All that is made tile by tile; with objects, overlays wait for their outlines."""
        products = tuple(name for name in self.products if not (objects and name == "overlays"))
        options = PlaneOptions(self.model, products, scale, self.min_area)
        floats = len(self.model.legend.classes) if "probabilities" in products else 0
        windows = task_windows(image.shape, self.tile, scale, floats)
        masks = self.masks.planes(file.name, image) if self.masks else [None] * len(image.planes)
        statistics = StatisticsAccumulator(image, self.model.legend)
        planes = [
            (options, raster, mask, statistics.preview_step(number))
            for number, (raster, mask) in enumerate(zip(image.planes, masks, strict=True))
        ]
        maps = (name for name in products if name not in ("objects", "instances"))
        writers = {name: self._writer(name, paths, image) for name in maps}

        def note(plane: int, result: TileResult) -> None:
            statistics.add(plane, result)
            if objects:
                objects.add(plane, result.window, result.arrays)

        if len(planes) == len(windows) == 1:  # most files: spared the cost of tasks and threads
            note(0, result := segment_tile(prepare_plane(*planes[0]), windows[0]))
            for product, write in writers.items():
                write([(result.window, result.arrays[product])])
            return statistics
        passes = 2 if self.min_area > 1 and len(windows) > 1 else 1
        with ExitStack() as stack:
            feeds = {key: stack.enter_context(feeding(write)) for key, write in writers.items()}
            results = stack.enter_context(closing(self._tile_results(planes, windows, runner)))
            for done, result in enumerate(results):
                note(done // (passes * len(windows)), result)
                for product in feeds.keys() & result.arrays.keys():
                    feeds[product]((result.window, result.arrays[product]))
                yield TileProgress(done + 1, passes * len(windows) * len(planes))
        return statistics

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
            with Scratch(self.out / "labels") as scratch:
                held = scratch.zeros((1, *windows[-1][2:]), np.uint8)
                with closing(
                    runner.stream(task(predict_tile, plane, at) for at in windows)
                ) as results:
                    for result in results:
                        held[0, *result.window.slices] = result.arrays.pop("labels")
                        yield result._replace(counts=None)
                drop_specks(held, min_area_px=self.min_area, folder=scratch.folder)
                tasks = (
                    task(add_products, plane, at, held[0, *at.slices].copy()) for at in windows
                )
                yield from runner.stream(tasks)

    def _paths(self, image: ImageFile, stem: str) -> dict[str, str]:
        """Within the output folder: for each product, and for the objects' outlines."""
        large = ".zarr" if wants_zarr(image, self.zarr) else ".tif"
        picture = ".png" if large == ".tif" and fits_png(image) else large
        endings = {"labels": picture, "overlays": picture, "instances": large, "objects": ".csv"}
        paths = {
            name: f"{name}/{with_ending(stem, endings.get(name, float_ending(image, self.zarr)))}"
            for name in self.products
        }
        return paths | ({"outlines": f"objects/{stem}.geojson"} if "objects" in paths else {})

    def _writer(self, product: str, paths: dict[str, str], image: ImageFile) -> TileWriter:
        path, geometry = self.out / paths[product], image.geometry
        if product in ("probabilities", "uncertainty"):
            return partial(self._write_floats, product, path, image)
        if path.suffix == ".png":
            return partial(self._write_png, path, image)
        if product == "labels":
            return partial(write_label_tiles, path, geometry=geometry, legend=self.model.legend)
        write = write_instance_tiles if product == "instances" else write_rgb_tiles
        return partial(write, path, geometry=geometry)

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


def _all_channels(image: ImageFile, file: InputFile) -> Sequence[Raster]:
    """Objects are measured in the channels that the model does not read, too."""
    if not file.options.channels:
        return image.planes
    try:
        return open_image(file.path, replace(file.options, channels="all")).planes
    except ImgfeatError:  # more than can be used at once
        return image.planes
