"""imgfeat features"""

from pathlib import Path

from imgfeat.cli import options
from imgfeat.cli.terminal import exit_status, progress_bar


def features(
    images: options.Images,
    /,
    *,
    output: options.OutputOption,
    bank: str | None = None,
    model: Path | None = None,
    scale: options.Scale = None,
    axes: options.Axes = None,
    channels: options.ChannelsOption = None,
    zarr: options.Zarr = False,
    tile: options.TileOption = None,
    device: options.DeviceOption = "cpu",
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> int:
    """Write each pixel's filter responses, or a model's embedding.

    Parameters
    ----------
    bank
        The filters: default, thesis or dino.
    model
        Write this model's embedding instead.
    """
    from imgfeat.pipelines.segmenting.features import write_features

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
            device=device,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
    status = exit_status(outcome.failures, any_done=outcome.done > 0)
    if outcome.done:
        print(f"{outcome}. Features: {output / 'features'}")
    return status
