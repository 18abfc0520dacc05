"""imgfeat evaluate"""

from json import dumps
from pathlib import Path

from imgfeat.cli import options
from imgfeat.cli.terminal import exit_status, progress_bar, say


def evaluate(
    model: options.ModelFile,
    images: options.Images,
    labels: options.LabelsArgument,
    /,
    *,
    json: options.Json = False,
    html: Path | None = None,
    classes: options.ClassesOption = None,
    background: options.Background = None,
    scale: options.Scale = None,
    axes: options.Axes = None,
    channels: options.ChannelsOption = None,
    device: options.DeviceOption = "cpu",
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> int:
    """Score a model against labelled images, which it should not have been trained on.

    Parameters
    ----------
    html
        Write a page with the scores and the worst images to this .html file.
    """
    from imgfeat.pipelines import evaluation

    with progress_bar("Scoring") as progress:
        result = evaluation.evaluate(
            model,
            images,
            labels,
            classes=classes,
            background=background,
            html=html,
            scale=scale,
            axes=axes,
            channels=channels,
            device=device,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
    print(dumps(result.as_json(), indent=1) if json else result.text())
    if json and result.warning:
        say(result.warning)
    if html is not None:
        say(f"Wrote {html}")
    return exit_status(result.failures)
