"""imgfeat train"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from imgfeat.cli import options
from imgfeat.cli.terminal import exit_status, progress_bar, say
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.extractors import CLASSIFIERS, EXTRACTORS


def train(
    images: Annotated[Path, Parameter(help="An image, a folder of images, or a dataset.")],
    labels: Annotated[Path | None, Parameter(help="Their labels: a file or a folder.")] = None,
    /,
    *,
    output: options.OutputOption,
    classes: options.ClassesOption = None,
    background: options.Background = None,
    unlabelled: Annotated[Path | None, Parameter(help="More images like them.")] = None,
    bank: Annotated[
        str, Parameter(help="default, thesis or dino; add +NAME for a filter.")
    ] = "default",
    extractor: Annotated[str, Parameter(help=", ".join(EXTRACTORS))] = "diabolo",
    classifier: Annotated[str | None, Parameter(help=", ".join(CLASSIFIERS))] = None,
    dimensions: Annotated[
        int | None,
        Parameter(validator=validators.Number(gte=1, lte=256), help="Features to extract."),
    ] = None,
    quick: Annotated[options.Flag, Parameter(help="Skip the trials and pseudo-labels.")] = False,
    seed: options.Seed = 0,
    axes: options.Axes = None,
    channels: options.ChannelsOption = None,
    device: options.DeviceOption = "cpu",
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> int:
    """Learn a model from images with a few labelled regions."""
    from imgfeat.model.file import check_target

    check_target(output)
    from imgfeat.pipelines import training

    failures: list[Failure] = []
    try:
        with progress_bar("Training") as progress:
            model = training.train(
                images,
                labels,
                classes=classes,
                background=background,
                unlabelled=unlabelled,
                bank=bank,
                extractor=extractor,
                classifier=classifier,
                dimensions=dimensions,
                quick=quick,
                seed=seed,
                axes=axes,
                channels=channels,
                device=device,
                workers=workers,
                scheduler=scheduler,
                progress=progress,
                on_failure=failures.append,
            )
    except ImgfeatError:
        exit_status(failures)
        raise
    model.save(output)
    print(model.training["report"])
    say(f"Saved {output}")
    return exit_status(failures)
