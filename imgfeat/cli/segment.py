"""imgfeat segment"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from imgfeat.cli import options
from imgfeat.cli.terminal import exit_status, run_job
from imgfeat.options import ReadOptions, RunOptions


@options.flat
@dataclass(frozen=True)
class _SegmentOptions:
    """What is written besides the labels, and for which pixels.

    Parameters
    ----------
    overlay
        Also write each image tinted with its classes.
    probabilities
        Also write each class's probability.
    uncertainty
        Also write how close the two best classes are, from 0 to 1.
    objects
        Also count, measure and outline the objects, and write an image of their numbers.
    ring
        Measure objects, and a ring of this many pixels around each.
    skeleton
        Measure objects, and the length, width and branch points of their centre lines.
    planes
        Find objects in each plane of a volume, not in 3-D. For a map by plane, train with it.
    min_area
        Give regions of fewer pixels than this the class around them.
    mask
        Keep only what is not black in this picture, or lies inside these shapes.
        A folder holds a mask for each image, under its name.
    """

    overlay: bool = False
    probabilities: bool = False
    uncertainty: bool = False
    objects: bool = False
    ring: int = 0
    skeleton: bool = False
    planes: bool = False
    min_area: int = 0
    mask: Path | None = None


def segment(
    model: options.ModelFile,
    images: options.Images,
    /,
    *,
    output: options.Output,
    own: _SegmentOptions = _SegmentOptions(),
    favour: options.Favour = (),
    maps: options.MapOptions = options.MapOptions(),
    reading: options.Reading = ReadOptions(),
    running: options.Running = RunOptions(),
) -> int:
    """Turn images into label maps with a model."""
    from imgfeat.pipelines import segmenting

    job = partial(segmenting.segment, model, images, output, favour=favour)
    outcome = run_job("Segmenting", job, own, maps, reading, running)
    status = exit_status(outcome.failures, any_done=outcome.done > 0)
    if outcome.done:
        print(f"{outcome}. Labels: {output / 'labels'}. Report: {output / segmenting.REPORT}")
        if favour:
            print(f"Favoured: {', '.join(favour)}")
        if own.objects or own.ring or own.skeleton:
            print(f"Objects: {output / segmenting.OBJECTS}")
    return status
