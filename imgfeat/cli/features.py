"""imgfeat features"""

from pathlib import Path

from imgfeat.cli.options import Axes, Channels, Output, Scheduler, Workers
from imgfeat.cli.segment import Scale, Tile, Zarr
from imgfeat.cli.terminal import exit_status, progress_bar


def features(
    images: Path,
    /,
    *,
    output: Output,
    bank: str | None = None,
    model: Path | None = None,
    scale: Scale = None,
    axes: Axes = None,
    channels: Channels = None,
    zarr: Zarr = False,
    tile: Tile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> int:
    """Write each pixel's filter responses, or a model's embedding.

    Parameters
    ----------
    images
        An image, or a folder that is searched recursively.
    bank
        The filters: default, or thesis.
    model
        Write this model's embedding instead.
    """
    from imgfeat.pipelines.features import write_features

    with progress_bar("Describing") as progress:
        outcome = write_features(
            images,
            output,
            bank=bank,
            model=model,
            scale=scale,
            axes=axes,
            channels=channels,
            zarr=zarr,
            tile=tile,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
    status = exit_status(outcome.failures, any_done=outcome.done > 0)
    if outcome.done:
        print(f"{outcome}. Features: {output / 'features'}")
    return status
