"""imgfeat evaluate"""

from json import dumps
from pathlib import Path

from imgfeat.cli import options
from imgfeat.cli.terminal import exit_status, progress_bar, say


def evaluate(
    model: Path,
    images: Path,
    labels: Path,
    /,
    *,
    json: options.Json = False,
    html: Path | None = None,
    classes: options.Classes = None,
    background: options.Background = None,
    scale: float | None = None,
    axes: options.Axes = None,
    channels: options.Channels = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> int:
    """Score a model against labelled images, which it should not have been trained on.

    Parameters
    ----------
    model
        A model file from `imgfeat train`.
    images
        An image, or a folder of images.
    labels
        Their labels: a file or a folder, in any supported format.
    html
        Write a page with the scores and the worst images to this .html file.
    scale
        Work at this share of the width and height, as `imgfeat segment --scale` does.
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
