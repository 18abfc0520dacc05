"""Scoring a model against labelled images."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations import Example, LabelledImages, labelled_arrays, load_labelled
from imgfeat.describing import TILE_SIDE
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.images import resampled, thumbnail
from imgfeat.images.label_pictures import MiniaturePart, miniature, piece_of
from imgfeat.images.raster import Raster
from imgfeat.images.thumbnails import PICTURE_SIDE
from imgfeat.legend import Labels, Legend
from imgfeat.model import Model
from imgfeat.model.job_options import as_model
from imgfeat.model.prepared import working_scale
from imgfeat.options import split_options
from imgfeat.pipelines.evaluation.report import Evaluation, IllustratedImage, ImageScore
from imgfeat.pipelines.scheduling import Execution, Progress, task
from imgfeat.pipelines.segmenting.tiling import check_tiling
from imgfeat.regions.duplicates import is_among
from imgfeat.reports.html import check_page_name, run_facts
from imgfeat.scores import confusion
from imgfeat.windows import Window, tiles

_WORST_SHOWN = 6
_BLOCK_SIDE = 2 * TILE_SIDE


class _WindowCounts(NamedTuple):
    """What one window of one image gave."""

    pairs: NDArray[np.intp]  # 256 * true + predicted, for the pairs that occur
    pixels: NDArray[np.int64]
    pieces: list[tuple[MiniaturePart, MiniaturePart]]  # true and predicted, if they are to be shown
    trained_on: bool  # told by an image's first block alone


@dataclass(frozen=True)
class _Predictor:
    model: Model
    scale: float | None

    def labels(self, raster: Raster, block: Window, boxes: list[Window]) -> Labels:
        """What `segment` gives in some boxes of a block, and 0 around them."""
        labels = np.zeros(block.shape, np.uint8)
        if boxes:
            image = self.model.prepare(raster, self.scale)
            for box in boxes:
                labels[box.slices] = image.predict(box.shift(block.top, block.left)).labels
        return labels

    def was_trained_on(self, raster: Raster) -> bool:
        raster = self.model.channels.apply(raster) if self.model.channels else raster
        working = resampled(raster, working_scale(raster, self.model.pixel_size_um, self.scale))
        return is_among(self.model.training.get("seen", ()), raster, working)


def evaluate(
    model: Model | str | PathLike[str],
    images: Any,
    labels: Any,
    *,
    classes: str | PathLike[str] | None = None,
    background: str | None = None,
    instances: str | Sequence[str] | None = None,
    html: str | PathLike[str] | None = None,
    scale: float | None = None,
    gain: float | None = None,
    favour: Mapping[str, float] | Sequence[str] | str | None = None,
    channel_axis: int = -1,
    device: str = "cpu",
    progress: Progress | None = None,
    **shared: Any,
) -> Evaluation:
    """Compare a model's maps with the labelled pixels of images, and its objects with outlines.

    Parameters
    ----------
    model
        A model or its file.
    images, labels
        Two paths, two arrays or two lists of arrays. Classes in files are matched to the model's
        by name or colour. Label arrays have the shape (row, col) and hold the model's numbers or
        those of ``classes``, or are binary; 0 is unlabelled.
    classes
        A file whose line n names label n.
    background
        The class of zero or undrawn pixels; by default as in training.
    instances
        The classes whose objects the labels outline one by one. By default these are the model's
        countable classes, if the labels tell their objects apart.
    html
        Where to write a page with the scores and the worst images.
    scale
        The fraction of the width and height to work at; by default, the model's pixel size.
    gain, favour
        As for `segment`.
    channel_axis
        Where arrays have their channels.
    device
        Where torch runs. It is passed to `load`, so a `Model` keeps its own.
    progress
        Called with the parts done and their total. Raising inside it cancels the job.
    **shared
        Fields of `ReadOptions` and `RunOptions`, such as ``channels`` and ``workers``.

    Returns
    -------
    Evaluation
        Its ``scores`` and ``object_scores`` are shares from 0 to 1. An image that cannot be read
        is among its ``failures``.
    """
    check_page_name(html)
    reading, running = split_options(shared)
    check_tiling(None, scale)
    given, model = model, as_model(model, device, gain, favour)
    reading = model.read_options(reading)
    countable = model.separation.classes if model.separation else ()
    meanings: dict[str, Any] = {
        "background": background,
        "legend": model.legend,
        "instances": instances or [c.name for c in model.legend.classes if c.number in countable],
        "detect_instances": not instances,
        "options": reading,
    }
    if isinstance(images, str | PathLike) and isinstance(labels, str | PathLike):
        labelled = load_labelled(Path(images), Path(labels), classes=classes, **meanings)
    else:
        labelled = labelled_arrays(
            images, labels, names=classes, channel_axis=channel_axis, **meanings
        )
    with Execution(**vars(running)) as execution:
        comparer = _Comparer(execution.keep(_Predictor, model, scale), execution)
        evaluation = comparer.score(labelled, model.legend, progress)
        adjusted = (f"{what}: {how}." for what, how in model.adjustments.items())
        evaluation = replace(evaluation, label_notes=(*evaluation.label_notes, *adjusted))
        if labelled.instances:
            from imgfeat.pipelines.evaluation.objects import score_objects

            scores = score_objects(model, labelled, scale, execution, progress)
            evaluation = evaluation.with_objects(scores)
        if html is not None:
            examples = {example.name: example for example in labelled.examples}
            worst = [
                comparer.illustrate(examples[s.name], s) for s in evaluation.worst(_WORST_SHOWN)
            ]
            facts = run_facts(given, model.fingerprint, images) | model.adjustments
            evaluation.write_page(Path(html), worst, facts)
    return evaluation


@dataclass(frozen=True)
class _Comparer:
    predictor: Any  # a _Predictor, or its place on the cluster
    execution: Execution

    def score(
        self, labelled: LabelledImages, learned: Legend, progress: Progress | None
    ) -> Evaluation:
        total, legend = np.zeros((256, 256), np.int64), labelled.legend
        scores, failures = [], list(labelled.failures)
        for example, blocks in self._compare_all(labelled.examples, progress, with_pictures=False):
            if isinstance(blocks, Failure):
                failures.append(blocks)
                continue
            counts = np.zeros_like(total)
            for block in blocks:
                counts.ravel()[block.pairs] += block.pixels
            if counts.any():
                total += counts
                scores.append(ImageScore.of(example.name, counts, legend, blocks[0].trained_on))
        if not scores:
            cause = failures[0].message if failures else "No pixel is labelled. Label some."
            raise ImgfeatError(f"No image could be scored. {cause}")
        unlearned = [
            c for c in legend.classes if c not in learned.classes and total[c.number].any()
        ]
        return Evaluation(
            replace(learned, classes=tuple(sorted([*learned.classes, *unlearned]))),
            total,
            tuple(scores),
            tuple(entry.name for entry in unlearned),
            len(labelled.unlabelled),
            tuple(failures),
            labelled.notes,
        )

    def illustrate(self, example: Example, score: ImageScore) -> IllustratedImage:
        ((_, blocks),) = self._compare_all([example], None, with_pictures=True)
        if isinstance(blocks, Failure):
            raise ImgfeatError(blocks.message)
        rgb, shape = thumbnail(example.raster, PICTURE_SIDE), example.raster.shape
        true, predicted = zip(*(pair for block in blocks for pair in block.pieces), strict=True)
        maps = (miniature(pieces, shape, rgb.shape) for pieces in (true, predicted))
        return IllustratedImage(score, rgb, *maps)

    def _compare_all(
        self, examples: Sequence[Example], progress: Progress | None, *, with_pictures: bool
    ) -> Iterator[tuple[Example, list[_WindowCounts] | Failure]]:
        work = [(e, window) for e in examples for window in tiles(e.raster.shape, _BLOCK_SIDE)]
        results = self.execution.stream(
            task(_compare, self.predictor, *job, with_pictures) for job in work
        )

        def with_progress() -> Iterator[tuple[Example, Any]]:
            for done, ((example, _), result) in enumerate(zip(work, results, strict=True), 1):
                if progress is not None:
                    progress(done, len(work))
                yield example, result

        for _, group in groupby(with_progress(), key=lambda pair: pair[0].name):
            (example, *_), blocks = zip(*group, strict=True)
            failure = next((block for block in blocks if isinstance(block, Failure)), None)
            yield example, failure or list(blocks)


def _compare(
    predictor: _Predictor, example: Example, block: Window, with_pictures: bool
) -> _WindowCounts | Failure:
    shape = example.raster.shape
    try:
        truth = example.labels.read(block)
        boxes = list(tiles(block.shape, TILE_SIDE) if with_pictures else _labelled_boxes(truth))
        predicted = predictor.labels(example.raster, block, boxes)
        trained_on = block[:2] == (0, 0) and predictor.was_trained_on(example.raster)
    except ImgfeatError as error:
        return Failure(example.name, str(error))
    counts = confusion(truth, predicted).ravel()
    pairs = np.flatnonzero(counts)
    pieces = (
        [(piece_of(truth, block, shape), piece_of(predicted, block, shape))]
        if with_pictures
        else []
    )
    return _WindowCounts(pairs, counts[pairs], pieces, trained_on)


def _labelled_boxes(truth: Labels) -> Iterator[Window]:
    for tile in tiles(truth.shape, TILE_SIDE):
        rows, cols = (np.flatnonzero(truth[tile.slices].any(axis)).tolist() for axis in (1, 0))
        if rows:
            top, left = tile.top, tile.left
            yield Window(top + rows[0], left + cols[0], top + rows[-1] + 1, left + cols[-1] + 1)
