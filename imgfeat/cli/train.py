"""imgfeat train"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

import imgfeat
from imgfeat.cli import options
from imgfeat.cli.terminal import exit_status, run_job, say
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.extractors import CLASSIFIERS, EXTRACTORS
from imgfeat.options import ReadOptions, RunOptions


@options.flat
@dataclass(frozen=True)
class _TrainOptions:
    """What is learned, and how.

    Parameters
    ----------
    unlabelled
        More images like them.
    bank
        default, thesis or dino; add +NAME for a filter.
    dimensions
        Features to extract.
    quick
        Learn briefly, with no spatial stage or pseudo-labels.
    spatial
        Mix in the network that learns shapes. Without it, the model is the fastest.
    smoothing
        Sigma of the map's smoothing, in pixels. By default it is chosen.
    normalise
        Bring each image to the training images' brightness and contrast.
    planes
        Keep the planes of volumes apart. The model then takes single images too.
    separate
        A class of countable things, to be told apart where they touch. Repeat it for several.
    instances
        A class whose objects the labels outline one by one. Repeat it for several.
    group
        Hold out together the images of one subfolder (folder), or with one match of this pattern.
    trust_labels
        Keep the labels of an image even if they contradict those of the others.
    """

    unlabelled: Path | None = None
    bank: str = "default"
    extractor: Annotated[str, Parameter(help=", ".join(EXTRACTORS))] = "diabolo"
    classifier: Annotated[str | None, Parameter(help=", ".join(CLASSIFIERS))] = None
    dimensions: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=256))] = None
    quick: bool = False
    spatial: Annotated[bool | None, Parameter(negative="--no-spatial")] = None
    smoothing: float | None = None
    normalise: bool = False
    planes: bool = False
    separate: tuple[str, ...] = ()
    instances: tuple[str, ...] = ()
    group: str | None = None
    trust_labels: bool = False
    seed: options.Seed = 0
    device: options.DeviceOption = "cpu"


def train(
    images: Annotated[Path, Parameter(help="An image, a folder of images, or a dataset.")],
    labels: Annotated[Path | None, Parameter(help="Their labels: a file or a folder.")] = None,
    /,
    *,
    output: options.Output,
    labelling: options.LabelOptions = options.LabelOptions(),
    own: _TrainOptions = _TrainOptions(),
    reading: options.Reading = ReadOptions(),
    running: options.Running = RunOptions(),
) -> int:
    """Learn a model from images with a few labelled regions."""
    from imgfeat.model.file import check_target

    check_target(output)
    failures: list[Failure] = []
    job = partial(imgfeat.train, images, labels, on_failure=failures.append)
    try:
        model = run_job("Training", job, labelling, own, reading, running)
    except ImgfeatError:
        exit_status(failures)
        raise
    model.save(output)
    print(model.training["report"])
    say(f"Saved {output}")
    return exit_status(failures)
