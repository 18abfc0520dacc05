"""Each pixel's filter responses, or a model's embedding, as images with named channels."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

from imgfeat.describing import Describer
from imgfeat.errors import ImgfeatError
from imgfeat.images import ImageFile, ReadOptions, open_image, write_channel_tiles
from imgfeat.images.normalisation import depth_of
from imgfeat.images.raster import Raster
from imgfeat.images.source_file import SourceFile
from imgfeat.layers import Layers
from imgfeat.model import Model
from imgfeat.model.job_options import as_model
from imgfeat.model.prepared import PreparedImage, working_scale
from imgfeat.options import split_options
from imgfeat.pipelines.folders.naming import with_ending
from imgfeat.pipelines.folders.outputs import (
    FolderRun,
    ImageOutputs,
    InputFile,
    Outcome,
    TileProgress,
)
from imgfeat.pipelines.folders.overwrite_checks import find_inputs
from imgfeat.pipelines.folders.runner import first_results, sample_middle_plane
from imgfeat.pipelines.scheduling import Execution, Progress, Runner, task
from imgfeat.pipelines.segmenting.tiling import check_tiling, float_ending, task_windows
from imgfeat.pipelines.segmenting.writers import OutputTile, feeding
from imgfeat.windows import Window

_SAMPLE_FILES = 16


def write_features(
    images: Path | str,
    out: Path | str,
    *,
    bank: str | None = None,
    model: Model | Path | str | None = None,
    scale: float | None = None,
    gain: float | None = None,
    zarr: bool = False,
    tile: int | None = None,
    overwrite: bool = False,
    device: str = "cpu",
    progress: Progress | None = None,
    **shared: Any,
) -> Outcome:
    """Write float32 images to ``out/features``: a bank's responses, or a model's embedding.

    Without a model, images with the same channels and bit depth share one intensity scaling,
    taken from a few of them, so that their features can be compared.

    Parameters
    ----------
    images
        An image, or a folder that is searched recursively.
    out
        The output folder. Each image has its input's size, a named channel for each feature,
        and NaN where there is no data.
    bank, model
        The filters (default, thesis or dino), or a model or its file; not both.
    scale, gain, zarr, tile, overwrite, device, progress, **shared
        As for `segment`.

    Returns
    -------
    Outcome
        Numbers of images. One that cannot be done is among the ``failures``, and stops no other.
    """
    reading, running = split_options(shared)
    check_tiling(tile, scale)
    if bank is not None and model is not None:
        raise ImgfeatError("A model has its own bank. Give --bank or --model, not both.")
    if model is not None:
        model = as_model(model, device, gain)
        reading = model.read_options(reading)
    elif gain is not None:
        raise ImgfeatError(
            "--gain brings images to a model's scale. Give --model, or leave it out."
        )
    out = Path(out).absolute()
    inputs, bank = find_inputs(Path(images), out, reading), bank or "default"
    with Execution(**vars(running)) as execution:
        describers = {} if model else _fit(inputs, bank, device, execution)
        job = _FeaturesJob(out, reading, model, bank, describers, scale, tile, zarr)
        with FolderRun(job, inputs, progress, overwrite).run_all(execution) as outcome:
            return outcome


def _kind(raster: Raster) -> str:
    return repr((raster.channel_count, depth_of(raster.dtype), sorted(raster.channel_names or ())))


def _fit(
    files: list[SourceFile], bank: str, device: str, execution: Execution
) -> dict[str, Describer]:
    """A describer for each kind of image."""
    kinds: dict[str, list[SourceFile]] = {}
    for file in files:
        with suppress(ImgfeatError):  # it is reported when its turn comes
            kinds.setdefault(_kind(open_image(file.path, file.options).planes[0]), []).append(file)
    describers = {}
    for kind, members in kinds.items():
        spread = members[:: -(-len(members) // _SAMPLE_FILES)]
        samples, _ = first_results(sample_middle_plane, spread, execution, _SAMPLE_FILES)
        if samples := [sample for sample in samples if len(sample.pixels)]:
            describers[kind] = replace(Describer.from_samples(samples, bank), device=device)
    return describers


def _describe(image: PreparedImage, window: Window, layers: Layers) -> OutputTile:
    return window, image.features(window, layers)


@dataclass(frozen=True)
class _FeaturesJob:
    kind: ClassVar[str] = "features"
    products: ClassVar[tuple[str, ...]] = ("features",)
    most_pixels_in_a_task: ClassVar[int] = 2**20

    out: Path
    reading: ReadOptions
    model: Model | None
    bank: str
    describers: dict[str, Describer]
    scale: float | None
    tile: int | None
    zarr: bool

    def settings(self, name: str) -> str:
        return self._settings

    @cached_property
    def _settings(self) -> str:
        describers = [describer.to_json() for describer in self.describers.values()]
        fingerprint = self.model and self.model.fingerprint
        return repr((fingerprint, self.bank, describers, self.reading, self.scale, self.zarr))

    def run(
        self, image: ImageFile, file: InputFile, runner: Runner
    ) -> Iterator[TileProgress | ImageOutputs]:
        describer, layers, names = self._extractor(image)
        pixel_size_um = self.model.pixel_size_um if self.model else None
        scale = working_scale(image.planes[0], pixel_size_um, self.scale)
        windows = task_windows(image.shape, self.tile, scale, len(names))
        prepare = self.model.prepare if self.model else partial(PreparedImage.of, describer)
        planes = (runner.keep(prepare, each, scale) for each in image.planes)
        tasks = (task(_describe, plane, window, layers) for plane in planes for window in windows)
        path = f"features/{with_ending(file.stem, float_ending(image, self.zarr))}"
        write = partial(write_channel_tiles, self.out / path, geometry=image.geometry, names=names)
        with feeding(write) as feed, closing(runner.stream(tasks)) as tiles:
            for done, tile in enumerate(tiles, 1):
                feed(tile)
                yield TileProgress(done, len(windows) * len(image.planes))
        yield ImageOutputs([path], None)

    def _extractor(self, image: ImageFile) -> tuple[Describer, Layers, tuple[str, ...]]:
        if self.model is not None:
            encoder = self.model.encoder
            names = tuple(f"embedding {number + 1}" for number in range(encoder[-1].outputs))
            return self.model.describer, encoder, names
        describer = self.describers.get(_kind(image.planes[0]))
        if describer is None:  # no image like it could be read, and this says why
            describer = Describer.fitted(image.planes[:1], self.bank)
        return describer, (), describer.names
