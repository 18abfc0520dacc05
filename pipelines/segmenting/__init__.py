"""Folders of images to folders of label maps."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from imgfeat.annotations.classes_file import classes_beside
from imgfeat.errors import ImgfeatError
from imgfeat.files.own_folders import claims_in
from imgfeat.model import Model
from imgfeat.model.job_options import as_model
from imgfeat.options import split_options
from imgfeat.pipelines.folders.outputs import FolderRun, Outcome
from imgfeat.pipelines.folders.overwrite_checks import find_inputs
from imgfeat.pipelines.folders.ownership import write_unless_edited
from imgfeat.pipelines.scheduling import Execution, Progress
from imgfeat.pipelines.segmenting.job import SegmentJob
from imgfeat.pipelines.segmenting.masks import Masks
from imgfeat.pipelines.segmenting.object_summary import OBJECTS, write_object_table
from imgfeat.pipelines.segmenting.report import REPORT, write_report
from imgfeat.pipelines.segmenting.summary import PLANES, SUMMARY, write_summary
from imgfeat.pipelines.segmenting.tiles import ObjectOptions
from imgfeat.pipelines.segmenting.tiling import check_tiling
from imgfeat.reports.html import run_facts

__all__ = ["OBJECTS", "REPORT", "SUMMARY", "Outcome", "segment"]

_WIDEST_RING = 500


def segment(
    model: Model | Path | str,
    images: Path | str,
    out: Path | str,
    *,
    overlay: bool = False,
    probabilities: bool = False,
    uncertainty: bool = False,
    objects: bool = False,
    ring: int = 0,
    skeleton: bool = False,
    planes: bool = False,
    min_area: int = 0,
    mask: Path | str | None = None,
    scale: float | None = None,
    gain: float | None = None,
    favour: Mapping[str, float] | Sequence[str] | str | None = None,
    zarr: bool = False,
    tile: int | None = None,
    overwrite: bool = False,
    device: str = "cpu",
    progress: Progress | None = None,
    **shared: Any,
) -> Outcome:
    """Write a label map for each image under ``out``, with a summary and a report.

    Outputs that are current are left as they are.

    Parameters
    ----------
    model
        A model or its file.
    images
        An image, or a folder that is searched recursively.
    out
        The folder for the outputs, each of which has its input's relative path and size.
    overlay
        Also write each image tinted with its classes.
    probabilities, uncertainty
        Also write float32 images from 0 to 1, with a channel for each class or with one.
    objects
        Also count, measure and outline the objects, and write an image of their numbers.
    ring
        Also measure a ring of this width in pixels around each object. It implies ``objects``.
    skeleton
        Also measure the objects' centre lines. It implies ``objects``.
    planes
        Find objects in each plane of a volume, not in 3-D. For a map by plane, train with it.
    min_area
        Regions of fewer input pixels take the class around them.
    mask
        A picture or shapes that mark the pixels to keep, or a folder with one for each image.
    scale
        The fraction of the width and height to work at; by default, the model's pixel size.
    gain
        The factor that brings the images' values to the model's scale; 1 takes any as they are.
    favour
        Classes that get more of the doubtful pixels: factors by name, or names, for a factor of 2.
    zarr
        Write OME-Zarr, not PNG or TIFF.
    tile
        The side of a task's tile in pixels. It does not change the results.
    overwrite
        Replace the maps of other images of the same name, and files that have been edited.
        Without it, the first raise `ImgfeatError` and the second are among the ``failures``.
    device
        Where torch runs. It is passed to `load`, so a `Model` keeps its own.
    progress
        Called with the images done and their total, or the tiles of a single large one. Raising
        inside it cancels the run, and the next run carries on from there.
    **shared
        Fields of `ReadOptions` and `RunOptions`, such as ``channels`` and ``workers``.

    Returns
    -------
    Outcome
        Numbers of images. One that cannot be done is among the ``failures``, and stops no other.
    """
    reading, running = split_options(shared)
    check_tiling(tile, scale)
    if min_area < 0:
        raise ImgfeatError(f"--min-area {min_area} is negative. Give an area in pixels.")
    if not 0 <= ring <= _WIDEST_RING:
        raise ImgfeatError(f"--ring {ring} is out of range. Give 1 to {_WIDEST_RING} pixels.")
    objects, measuring = objects or skeleton or ring > 0, ObjectOptions(ring, skeleton, planes)
    reads = [] if isinstance(model, Model) else [Path(model)]
    given, model = model, as_model(model, device, gain, favour)
    reading = model.read_options(reading)
    if planes and model.needs_volume and not objects:
        raise ImgfeatError(
            "This model reads the planes above and below, so --planes can only keep its objects "
            "apart. Add --objects, or train with --planes."
        )
    masks = None if mask is None else Masks.at(Path(mask))
    extras = {
        "overlays": overlay,
        "probabilities": probabilities,
        "uncertainty": uncertainty,
        "objects": objects,
        "instances": objects,
    }
    products = ("labels", *(product for product, wanted in extras.items() if wanted))
    out, facts = (
        Path(out).absolute(),
        run_facts(given, model.fingerprint, images) | model.adjustments,
    )
    reads += masks.paths if masks else []
    inputs = find_inputs(Path(images), out, reading, others=reads)
    masks = masks and masks.paired_with(inputs)
    job = SegmentJob(model, out, products, reading, masks, min_area, scale, tile, zarr, measuring)
    run = FolderRun(job, inputs, progress, overwrite)
    tables = (SUMMARY, PLANES, OBJECTS) if objects else (SUMMARY, PLANES)
    with (
        Execution(**vars(running)) as execution,
        run.run_all(execution, files=(*tables, REPORT), reads=reads) as outcome,
    ):
        kept = write_unless_edited(*classes_beside(out / "labels", model.legend), overwrite)
        write_summary(out, model.legend, run.records)
        if OBJECTS in claims_in(out, job.kind):
            write_object_table(out, run.records)
        write_report(run, outcome, model.legend, facts, execution)
    return replace(outcome, failures=outcome.failures + kept)
