"""The training job, from its inputs to a finished model."""

import json
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

from dask.delayed import Delayed

from imgfeat.annotations import LabelledImages, labelled_arrays, load_labelled
from imgfeat.engine.smoothing import MOST_SIGMA
from imgfeat.errors import Failure, ImgfeatError, ImgfeatWarning
from imgfeat.extractors import CLASSIFIERS, EXTRACTORS
from imgfeat.extractors.base import require_choice
from imgfeat.extractors.neural.devices import Device
from imgfeat.files.own_folders import is_dataset
from imgfeat.images import ReadOptions, as_raster, find_images, open_image
from imgfeat.images.raster import Raster
from imgfeat.images.slabs import VolumePlane
from imgfeat.model import Model
from imgfeat.model.channel_choice import ChannelChoice
from imgfeat.model.whole_image import array_image, is_volume_array
from imgfeat.options import split_options
from imgfeat.pipelines.scheduling import Execution, Progress, task
from imgfeat.pipelines.splitting.sampling import Sample, split_and_sample
from imgfeat.pipelines.training.counting import class_numbers, with_separation
from imgfeat.pipelines.training.graph import Graph, TrainingResult
from imgfeat.pipelines.training.inputs import gather_inputs, some_of
from imgfeat.pipelines.training.recipe import Method
from imgfeat.pipelines.training.screening import screen
from imgfeat.pipelines.training.summary import record

_POINTS_PER_CLASS = 40_000
_SPLIT_REACH = 25  # of three pyramid levels; coarser ones would leave too few labels to learn from


def train(
    images: Any,
    labels: Any = None,
    *,
    classes: str | PathLike[str] | Sequence[str] | None = None,
    background: str | None = None,
    unlabelled: Any = None,
    bank: str = "default",
    extractor: str = "diabolo",
    classifier: str | None = None,
    dimensions: int | None = None,
    quick: bool = False,
    spatial: bool | None = None,
    smoothing: float | None = None,
    normalise: bool = False,
    planes: bool = False,
    separate: str | Sequence[str] = (),
    instances: str | Sequence[str] = (),
    group: str | None = None,
    trust_labels: bool = False,
    seed: int = 0,
    channel_axis: int = -1,
    device: str = "cpu",
    progress: Progress | None = None,
    on_failure: Callable[[Failure], None] | None = None,
    **shared: Any,
) -> Model:
    """Learn a model; ``model.training["report"]`` tells its choices and its held-out score.

    Parameters
    ----------
    images, labels
        Paths; or one array each, or lists of arrays, with 0 for unlabelled pixels; or a dataset
        folder or `LabelledImages` alone.
    classes
        A file whose line n names label n; for arrays, also a list of names.
    unlabelled
        More images like them: a path, an array or a list of arrays.
    spatial
        Whether to mix in a spatial stage; ``False`` is ``--no-spatial``. By default there is one,
        unless ``quick``, the thesis's bank, or another extractor or classifier is asked for.
    smoothing
        Sigma of the map's smoothing in pixels, from 0 to 64. By default it is chosen.
    planes
        Learn from the planes of volumes one by one, so that the model takes single images too.
    separate, instances
        The names of countable classes: told apart by their shape, or as the labels outline them.
    group
        "folder", or a regular expression: images that share that part of their names are held out
        together.
    trust_labels
        Keep the labels of an image even if they contradict those of the others.
    on_failure
        Called for each file that is left out. By default each gives a warning.
    **shared
        The fields of `ReadOptions` and `RunOptions`, such as ``channels`` and ``workers``.

    The other options are those of ``imgfeat train``.
    """
    require_choice("extractor", extractor, EXTRACTORS)
    require_choice("classifier", classifier or CLASSIFIERS[0], CLASSIFIERS)
    if not 0 <= seed < 2**32 or (dimensions is not None and dimensions < 1):
        raise ImgfeatError("Give a seed from 0 to 2**32 - 1, and dimensions of 1 or more.")
    options, running = split_options(shared)
    if running.scheduler is None:
        Device(device)
    if smoothing is not None and not 0 <= smoothing <= MOST_SIGMA:
        raise ImgfeatError(
            f"Give --smoothing a sigma from 0 to {MOST_SIGMA} pixels, not {smoothing}."
        )
    if spatial is None:
        is_plain = (extractor, classifier, quick) == ("diabolo", None, False)
        spatial = is_plain and not bank.startswith("thesis")
    method = Method(
        extractor,
        classifier,
        dimensions,
        quick,
        seed,
        device,
        spatial,
        smoothing,
        normalise,
        planes,
    )
    separate, instances = (
        [each] if isinstance(each, str) else each for each in (separate, instances)
    )
    labelled, sampler, options = _open_labelled(
        images, labels, classes, background, instances, group, options, channel_axis
    )
    if len(labelled.legend.classes) < 2:
        raise ImgfeatError(
            f"The labels hold a single class, {labelled.legend.names[0]!r}. Label another, or "
            "make the undrawn pixels one with --background NAME."
        )
    countable = class_numbers(labelled.legend, separate)
    extras, failures = _open_unlabelled(labelled, unlabelled, method, options, channel_axis)
    with Execution(**vars(running)) as execution:
        inputs, summaries = screen(
            labelled,
            partial(sampler, per_class=_POINTS_PER_CLASS, seed=seed, execution=execution),
            partial(
                gather_inputs, unlabelled=extras, bank=bank, method=method, execution=execution
            ),
            execution,
            trust_labels=trust_labels,
        )
        for failure in (*inputs.failures, *failures):
            (on_failure or _warn)(failure)
        counted = _ProgressTasks(progress) if progress and running.scheduler is None else task
        graph = Graph(inputs, counted, execution.workers if running.scheduler is None else 1)
        trained: TrainingResult = execution.compute(graph.build())[0]
        model = trained.model
        if countable or labelled.instances:
            learning = task(with_separation, model, inputs.sources, countable, labelled.instances)
            (model,) = execution.compute(learning)
    return replace(
        model,
        training=json.loads(json.dumps(record(trained, inputs, labelled.notes))),
        summaries=summaries,
        channels=ChannelChoice.of(labelled.examples[0].raster),
    )


def _warn(failure: Failure) -> None:
    warnings.warn(failure.message, ImgfeatWarning, stacklevel=3)


def _open_labelled(
    images: Any,
    labels: Any,
    classes: Any,
    background: str | None,
    instances: Sequence[str],
    group: str | None,
    options: ReadOptions,
    channel_axis: int,
) -> tuple[LabelledImages, Callable[..., Sample], ReadOptions]:
    """The examples, how to draw points from them, and how further images like them are read."""
    is_path = isinstance(images, str | PathLike)
    if is_path and labels is None:
        from imgfeat.pipelines.dataset import open_dataset

        if not is_dataset(Path(images)):
            raise ImgfeatError(f"{images} is not a dataset. Give the labels after the images.")
        if classes or background or instances or group or options != ReadOptions():
            raise ImgfeatError(
                f"{images} has its classes, objects and groups fixed, and how its images are read. "
                "Leave those options out, or give them to `imgfeat dataset build`."
            )
        dataset = open_dataset(images)
        return (
            dataset.labelled,
            partial(_sample_dataset, dataset),
            dataset.manifest.settings.reading,
        )
    if isinstance(images, LabelledImages):
        labelled = images
    elif is_path and isinstance(labels, str | PathLike):
        labelled = load_labelled(
            Path(images),
            Path(labels),
            classes=classes,
            background=background,
            instances=instances or None,
            options=options,
        )
    else:
        names = Path(classes) if isinstance(classes, str | PathLike) else classes
        labelled = labelled_arrays(
            images,
            labels,
            options=options,
            names=names,
            background=background,
            instances=instances or None,
            channel_axis=channel_axis,
        )
    return labelled, partial(split_and_sample, reach=_SPLIT_REACH, group=group), options


def _sample_dataset(dataset: Any, labelled: LabelledImages, **keywords: Any) -> Sample:
    """From the stored split of those of its images that are still wanted."""
    sample: Sample = replace(dataset, labelled=labelled).sample(**keywords)
    return replace(sample, failures=labelled.failures)


def _open_unlabelled(
    labelled: LabelledImages, given: Any, method: Method, options: ReadOptions, channel_axis: int
) -> tuple[list[Raster], list[Failure]]:
    """A sample of the images without labels: those among the training images, and those given."""
    candidates: list[Any] = list(labelled.unlabelled)
    if isinstance(given, str | PathLike):
        if not (found := find_images(Path(given), options=options)):
            raise ImgfeatError(f"{given} holds no images. Give --unlabelled a folder of them.")
        candidates += found
    elif given is not None:
        candidates += given if isinstance(given, list | tuple) else [given]
    rasters, failures, has_volumes = [], [], VolumePlane.of(labelled.examples[0].raster)
    choice = ChannelChoice.of(labelled.examples[0].raster)
    for candidate in (candidates[index] for index in some_of(len(candidates), method)):
        is_path = isinstance(candidate, str | PathLike)
        if not (is_path or (has_volumes and is_volume_array(candidate, channel_axis))):
            raster = as_raster(candidate, channel_axis=channel_axis)
            rasters.append(choice.apply(raster) if choice else raster)
            continue
        try:
            if is_path:
                planes = open_image(Path(candidate), options).planes
            else:
                planes = array_image(candidate, options, channel_axis, prefer_z=True).planes
            share = max(len(some_of(len(planes), method)) // len(candidates), 1)
            rasters += [planes[index] for index in range(0, len(planes), -(-len(planes) // share))]
        except ImgfeatError as error:
            failures.append(Failure(str(candidate), str(error)))
    return rasters, failures


class _ProgressTasks:
    """Makes tasks that report progress as they finish."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._total, self._done = progress, 0, count(1)

    def __call__(self, function: Callable[..., Any], *arguments: Any) -> Delayed:
        self._total += 1
        return task(self._run, function, *arguments)

    def _run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        result = function(*arguments)
        self._progress(next(self._done), self._total)
        return result
