"""imgfeat segment"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from imgfeat.cli.options import Axes, Channels, Flag, Output, Scheduler, Workers
from imgfeat.cli.terminal import exit_status, progress_bar

Scale = Annotated[
    float | None,
    Parameter(help="Work at this fraction of the size. By default, match the model's pixel size."),
]
Tile = Annotated[
    int | None, Parameter(help="Side of a task's tile in pixels; results are the same.")
]
Zarr = Annotated[bool, Parameter(negative="", help="Write OME-Zarr, not PNG or TIFF.")]


def segment(
    model: Path,
    images: Path,
    /,
    *,
    output: Output,
    overlay: Flag = False,
    probabilities: Flag = False,
    uncertainty: Flag = False,
    objects: Flag = False,
    min_area: int = 0,
    mask: Path | None = None,
    scale: Scale = None,
    axes: Axes = None,
    channels: Channels = None,
    zarr: Zarr = False,
    tile: Tile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> int:
    """Turn images into label maps with a model.

    Parameters
    ----------
    model
        A file from imgfeat train.
    images
        An image, or a folder that is searched recursively.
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
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
    status = exit_status(outcome.failures, any_done=outcome.done > 0)
    if outcome.done:
        print(f"{outcome}. Labels: {output / 'labels'}. Report: {output / segmenting.REPORT}")
    return status
