"""imgfeat segment"""

from pathlib import Path

from imgfeat.cli import options
from imgfeat.cli.terminal import exit_status, progress_bar


def segment(
    model: options.ModelFile,
    images: options.Images,
    /,
    *,
    output: options.OutputOption,
    overlay: options.Flag = False,
    probabilities: options.Flag = False,
    uncertainty: options.Flag = False,
    objects: options.Flag = False,
    min_area: int = 0,
    mask: Path | None = None,
    scale: options.Scale = None,
    axes: options.Axes = None,
    channels: options.ChannelsOption = None,
    zarr: options.Zarr = False,
    tile: options.TileOption = None,
    device: options.DeviceOption = "cpu",
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> int:
    """Turn images into label maps with a model.

    Parameters
    ----------
    overlay
        Also write each image tinted with its classes.
    probabilities
        Also write each class's probability.
    uncertainty
        Also write how close the two best classes are, from 0 to 1.
    objects
        Also measure connected regions (CSV) and outline them (GeoJSON).
    min_area
        Give regions of fewer pixels than this the class around them.
    mask
        Keep only what is not black in this picture, or lies inside these shapes.
        A folder holds a mask for each image, under its name.
    """
    from imgfeat.pipelines import segmenting

    with progress_bar("Segmenting") as progress:
        outcome = segmenting.segment(
            model,
            images,
            output,
            overlay=overlay,
            probabilities=probabilities,
            uncertainty=uncertainty,
            objects=objects,
            min_area=min_area,
            mask=mask,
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
        print(f"{outcome}. Labels: {output / 'labels'}. Report: {output / segmenting.REPORT}")
    return status
