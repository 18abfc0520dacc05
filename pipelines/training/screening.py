"""Before the fits: leaving out what would spoil the model, and noting what its images are like."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from imgfeat.annotations import LabelledImages
from imgfeat.describing import Describer
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.images import in_memory
from imgfeat.images.planes import PlaneRaster
from imgfeat.layers import Table
from imgfeat.model.image_summaries import ImageSummaries
from imgfeat.model.intensities import IntensityScale, scaled_sample
from imgfeat.pipelines.scheduling import Execution, task
from imgfeat.pipelines.splitting.sampling import Sample
from imgfeat.pipelines.training.contradictions import (
    LEAST_IMAGES,
    ClassRows,
    class_rows,
    find_contradictions,
)
from imgfeat.pipelines.training.image_windows import TrainingImage
from imgfeat.pipelines.training.inputs import TrainingInputs

_MOST_HELD_BYTES = 2**29


class ScreenedInputs(NamedTuple):
    inputs: TrainingInputs  # their failures name what was left out
    summaries: ImageSummaries | None


def screen(
    labelled: LabelledImages,
    sample: Callable[[LabelledImages], Sample],
    gather: Callable[[LabelledImages, Sample], TrainingInputs],
    execution: Execution,
    *,
    trust_labels: bool,
) -> ScreenedInputs:
    """The inputs, less contradicting labels, and less unlabelled images on another scale."""
    inputs = gather(labelled, sample(labelled))
    if execution.scheduler is None:
        inputs = replace(inputs, sources=_hold_decoded(inputs.sources, execution))
    drawn = [source for source in inputs.sources if source.example]
    describer, compares = inputs.fitter.describer, len(drawn) >= LEAST_IMAGES and not trust_labels
    samples = list(
        execution.stream(task(_sample_image, describer, each, compares) for each in drawn)
    )
    rows = {at: own for at, (_, own) in enumerate(samples) if own}
    if wrong := _contradicting(inputs, drawn, rows):
        names = {failure.name for failure in wrong}
        examples = tuple(each for each in labelled.examples if each.name not in names)
        rest = replace(labelled, examples=examples, failures=(*labelled.failures, *wrong))
        return screen(rest, sample, gather, execution, trust_labels=True)
    summaries = ImageSummaries.of([pixels for pixels, _ in samples], describer.scaling)
    if summaries is None:
        return ScreenedInputs(inputs, None)
    scale, others = (
        IntensityScale(describer.scaling, summaries.levels),
        inputs.sources[len(drawn) :],
    )
    checked = list(execution.stream(task(_on_scale, scale, each) for each in others))
    sources = [*drawn, *(each for each in checked if isinstance(each, TrainingImage))]
    failures = (*inputs.failures, *(each for each in checked if isinstance(each, Failure)))
    return ScreenedInputs(replace(inputs, sources=sources, failures=failures), summaries)


def _hold_decoded(sources: Sequence[TrainingImage], execution: Execution) -> list[TrainingImage]:
    """A PNG or JPEG can only be decoded whole, which every window of it would do again."""
    room, held = _MOST_HELD_BYTES, list(sources)
    chosen = []
    for at, source in enumerate(sources):
        raster = source.raster
        size = math.prod(raster.shape) * raster.channel_count * raster.dtype.itemsize
        if isinstance(raster, PlaneRaster) and not raster.stored.by_window and size <= room:
            room -= size
            chosen.append(at)
    rasters = execution.stream(task(in_memory, sources[at].raster) for at in chosen)
    for at, raster in zip(chosen, rasters, strict=True):
        held[at] = replace(sources[at], raster=raster)
    return held


def _sample_image(
    describer: Describer, source: TrainingImage, with_rows: bool
) -> tuple[Table, ClassRows | None]:
    """The sample is the very one that `Model.prepare` will take of this image."""
    assert source.example is not None
    is_as_stored = source.example.raster.shape == source.raster.shape
    held = in_memory(source.raster if is_as_stored else source.example.raster)
    if is_as_stored:
        source = replace(source, raster=held)
    rows = class_rows(describer, source, source) if with_rows else None
    return scaled_sample(held, source.normalisation), rows


def _contradicting(
    inputs: TrainingInputs, drawn: Sequence[TrainingImage], rows: dict[int, ClassRows]
) -> list[Failure]:
    def crossed_rows(image: int, other: int) -> ClassRows | None:
        fits = drawn[image].raster.shape == drawn[other].raster.shape
        return class_rows(inputs.fitter.describer, drawn[image], drawn[other]) if fits else None

    names = {at: source.example.name for at, source in enumerate(drawn) if source.example}
    found = find_contradictions(rows, crossed_rows, names, inputs.fitter.legend)
    return [
        Failure(
            names[at],
            f"The labels of {names[at]} contradict the other images': {cause}. They were left "
            "out. Correct them and train again, or give --trust-labels if they are right.",
        )
        for at, cause in sorted(found.items())
    ]


def _on_scale(scale: IntensityScale, source: TrainingImage) -> TrainingImage | Failure:
    """Pseudo-labels of an image on another scale would teach nonsense."""
    raster, normalisation = in_memory(source.raster), source.normalisation
    try:
        gain = scale.exposure(raster, normalisation, scaled_sample(raster, normalisation))
    except ImgfeatError:
        return Failure(
            raster.name,
            f"{raster.name} is on another intensity scale than the labelled images, and was left "
            "out. Convert it to their scale, or label some of it.",
        )
    return replace(source, normalisation=normalisation.with_gain(gain))
