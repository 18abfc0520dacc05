"""Drawing random points from a model's maps, stratified by predicted class.

Each pixel gets a random rank, and a class's sample is its pixels of lowest rank. So one pass does,
the workers change nothing, and a larger sample holds every smaller one of the same seed.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import Failure, ImgfeatError
from imgfeat.files.paths import relative_path
from imgfeat.images import open_image
from imgfeat.images.geometry import plane_position
from imgfeat.model import Model, ModelInput
from imgfeat.model.job_options import as_model
from imgfeat.options import ReadOptions, split_options
from imgfeat.pipelines.checking.estimators import allocate
from imgfeat.pipelines.checking.points import (
    MOST_POINTS,
    CheckPoint,
    PointsFile,
    SamplingDesign,
    Stratum,
    own_columns,
    read_points,
    write_points,
)
from imgfeat.pipelines.folders.overwrite_checks import find_inputs
from imgfeat.pipelines.scheduling import Execution, Progress, Runner, task
from imgfeat.pipelines.segmenting.masks import Masks, PlaneMask
from imgfeat.pipelines.segmenting.tiling import check_tiling
from imgfeat.windows import Window, tiles

_TILE_SIDE = 1024
_CANDIDATE = np.dtype(
    [("rank", "f8"), *((name, "i8") for name in ("label", "image", "plane", "x", "y"))]
)


class PointSample(NamedTuple):
    """How the drawing ended."""

    file: PointsFile
    failures: tuple[Failure, ...]  # images that could not be read, and so are not sampled


class _Candidates(NamedTuple):
    """Of a part of the images: its pixels by label, and each label's pixels of lowest rank."""

    pixels: NDArray[np.int64]
    lowest: NDArray[np.void]  # sorted by label and rank


def sample_points(
    model: Model | str | PathLike[str],
    images: str | PathLike[str],
    output: str | PathLike[str],
    *,
    points: int = 300,
    seed: int = 0,
    mask: str | PathLike[str] | None = None,
    scale: float | None = None,
    gain: float | None = None,
    favour: Mapping[str, float] | Sequence[str] | str | None = None,
    device: str = "cpu",
    progress: Progress | None = None,
    **shared: Any,
) -> PointSample:
    """Draw points for a person to name, so that `score_points` can say how good the maps are.

    Parameters
    ----------
    model, images
        A model or its path, and the image or folder whose maps are to be checked.
    output
        A CSV file. If it holds a smaller sample of the same maps and seed, its answers are kept.
    points
        How many to draw. Rare classes get more than their share of the area would give them.
    seed
        One seed, one sample.
    mask, scale, gain, favour, device
        As for `imgfeat.segment`.
    progress
        Called with (done, total) images.
    **shared
        ``axes``, ``channels``, ``workers`` and ``scheduler``, as for the command.

    Returns
    -------
    PointSample
        The file as `read_points` gives it, and the images that were left out.
    """
    output, (reading, running) = Path(output), split_options(shared)
    if output.suffix.lower() != ".csv":
        raise ImgfeatError(f"{output} is no name for a points file. End it with .csv.")
    check_tiling(None, scale)
    model = as_model(model, device, gain, favour)
    reading = model.read_options(reading)
    classes = model.legend.classes
    if not 2 * len(classes) <= points <= MOST_POINTS:
        raise ImgfeatError(f"--points is {points}. Give {2 * len(classes)} to {MOST_POINTS:,}.")
    earlier = _earlier_sample(output)
    masks = None if mask is None else Masks.at(Path(mask))
    inputs = find_inputs(Path(images), output, reading, others=masks.paths if masks else ())
    masks = masks and masks.paired_with(inputs)
    names, failures = [file.name for file in inputs], list[Failure]()
    folder = inputs[0].path.parents[names[0].count("/")]

    def readable(results: Iterable[_Candidates | Failure]) -> Iterable[_Candidates]:
        for done, result in enumerate(results, 1):
            if progress is not None:
                progress(done, len(names))
            if isinstance(result, Failure):
                failures.append(result)
            else:
                yield result

    with Execution(**vars(running)) as execution:
        sampler = execution.keep(_Sampler, model, folder, reading, masks, scale, points, seed)
        runner = execution.inner_runner
        tasks = (task(_Sampler.image, sampler, *each, runner) for each in enumerate(names))
        pixels, lowest = _merge(readable(execution.stream(tasks)), points)
    if not pixels.any():
        cause = failures[0].message if failures else "No pixel has data and lies in the mask."
        raise ImgfeatError(f"No points could be drawn from {images}. {cause}")
    pixels = pixels[list(model.legend.numbers)]
    quotas = allocate(pixels, points).tolist()
    design = SamplingDesign(
        strata=tuple(map(Stratum, classes, pixels.tolist(), quotas)),
        folder=relative_path(folder.resolve(), output.resolve().parent),
        images=len(names) - len(failures),
        is_masked=masks is not None,
        reading=reading,
        model="; ".join(
            [
                model.fingerprint[:12],
                *(f"{what.lower()} {how}" for what, how in model.adjustments.items()),
            ]
        ),
        seed=seed,
    )
    drawn = [
        CheckPoint(0, names[image], plane, x, y, predicted)
        for predicted, (entry, quota) in enumerate(zip(classes, quotas, strict=True))
        for *_, image, plane, x, y in lowest[lowest["label"] == entry.number][:quota].tolist()
    ]
    # In a random order, so that neither a row's place tells its class nor stopping early biases.
    drawn = [drawn[at] for at in np.random.default_rng(seed).permutation(len(drawn))]
    _write_sample(output, design, drawn, earlier, folder)
    return PointSample(read_points(output), tuple(failures))


@dataclass(frozen=True)
class _Sampler:
    model: Model
    folder: Path
    reading: ReadOptions
    masks: Masks | None
    scale: float | None
    points: int
    seed: int

    def image(self, number: int, name: str, runner: Runner) -> _Candidates | Failure:
        try:
            image = open_image(self.folder / name, self.reading)
            masks = self.masks.planes(name, image) if self.masks else [None] * len(image.planes)
            planes = (runner.keep(self.model.prepare, plane, self.scale) for plane in image.planes)
            tasks = (
                task(self._tile, prepared, masks[plane], window, name, (number, plane))
                for plane, prepared in enumerate(planes)
                for window in tiles(image.shape, _TILE_SIDE)
            )
            return _merge(runner.stream(tasks), self.points)
        except ImgfeatError as error:
            return Failure(name, str(error))

    def _tile(
        self,
        plane: ModelInput,
        mask: PlaneMask | None,
        window: Window,
        name: str,
        at: tuple[int, int],
    ) -> _Candidates:
        kept = np.True_ if mask is None else mask.keeps(window)
        labels = (plane.predict(window).labels * kept if kept.any() else np.uint8(0)).ravel()
        rng = np.random.default_rng([self.seed, crc32(os.fsencode(name)), at[1], *window])
        ranks, pixels = rng.random(len(labels)), np.bincount(labels, minlength=256)
        pixels[0], chosen = 0, [np.zeros(0, np.intp)]
        for label in np.flatnonzero(pixels):
            own, count = np.flatnonzero(labels == label), min(self.points, pixels[label])
            chosen.append(own[ranks[own].argpartition(count - 1)[:count]])
        offsets = np.concatenate(chosen)
        rows, cols = np.divmod(offsets, window.shape[1])
        columns = ranks[offsets], labels[offsets], *at, cols + window.left, rows + window.top
        return _Candidates(pixels, np.rec.fromarrays(np.broadcast_arrays(*columns), _CANDIDATE))


def _merge(parts: Iterable[_Candidates], most: int) -> _Candidates:
    pixels, lowest = np.zeros(256, np.int64), np.zeros(0, _CANDIDATE)
    for part in parts:
        pixels, lowest = pixels + part.pixels, np.concatenate([lowest, part.lowest])
        lowest = lowest[np.lexsort((lowest["rank"], lowest["label"]))]
        lowest = lowest[
            np.arange(len(lowest)) - lowest["label"].searchsorted(lowest["label"]) < most
        ]
    return _Candidates(pixels, lowest)


def _earlier_sample(output: Path) -> PointsFile | None:
    try:
        return read_points(output) if output.exists() and output.stat().st_size else None
    except ImgfeatError as error:
        raise ImgfeatError(
            f"{output} exists and is left alone; choose another name. {error}"
        ) from None


def _write_sample(
    output: Path,
    design: SamplingDesign,
    drawn: list[CheckPoint],
    earlier: PointsFile | None,
    folder: Path,
) -> None:
    """Points that were in the file before come first, with their answers and their remarks."""
    places = {point.place: point for point in drawn}
    before = {point.place: point for point in earlier.points} if earlier else {}
    if any(point.answer and place not in places for place, point in before.items()):
        raise ImgfeatError(
            f"{output} holds named points that this sample lacks. To add points, keep the model, "
            "images and seed and raise --points. Otherwise choose another name."
        )
    remarks = own_columns(earlier) if earlier else {}
    names = {point.image for point in drawn}
    stacks = {name: open_image(folder / name, design.reading).stack for name in names}
    points, further = list[CheckPoint](), []
    for place in dict.fromkeys([*(place for place in before if place in places), *places]):
        point, old = places[place], before.get(place)
        points.append(point._replace(number=len(points) + 1, answer=old.answer if old else ""))
        cells = remarks[old.number] if old else {}
        if stack := stacks[point.image]:
            position = plane_position(stack, point.plane)
            cells |= {axis.lower(): at for axis, at in position.items()} | {"plane": point.plane}
        further.append(cells)
    write_points(output, design, points, further)
