"""Folders of images to folders of label maps."""

from pathlib import Path

from imgfeat.errors import ImgfeatError
from imgfeat.images import ReadOptions
from imgfeat.model import Model
from imgfeat.model.file import load
from imgfeat.pipelines.folders.overwrite_checks import find_inputs
from imgfeat.pipelines.folders.runner import FolderRun, Outcome
from imgfeat.pipelines.scheduling import Execution, Progress
from imgfeat.pipelines.segmenting.job import SegmentJob
from imgfeat.pipelines.segmenting.masks import Masks
from imgfeat.pipelines.segmenting.report import REPORT, SegmentReport
from imgfeat.pipelines.segmenting.summary import PLANES, SUMMARY, write_summary
from imgfeat.pipelines.segmenting.tiling import check_tiling

__all__ = ["REPORT", "SUMMARY", "Outcome", "segment"]


def segment(
    model: Model | Path | str,
    images: Path | str,
    out: Path | str,
    *,
    overlay: bool = False,
    probabilities: bool = False,
    uncertainty: bool = False,
    objects: bool = False,
    min_area: int = 0,
    mask: Path | str | None = None,
    scale: float | None = None,
    axes: str | None = None,
    channels: str | None = None,
    zarr: bool = False,
    tile: int | None = None,
    device: str = "cpu",
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """Write a label map for each image under ``out``, with a summary and a report.

    The options are those of ``imgfeat segment``. Outputs that are current are left as they are.
    An image that cannot be done is one of the outcome's ``failures``, and stops no other.
    ``progress`` counts images, or the tiles of a single large one; raising inside it cancels
    the run, and the next run carries on from there. ``device`` is passed to `load`, so a `Model`
    keeps its own.
    """
    check_tiling(tile, scale)
    if min_area < 0:
        raise ImgfeatError(f"--min-area {min_area} is negative. Give an area in pixels.")
    reads = [] if isinstance(model, Model) else [Path(model)]
    model = model if isinstance(model, Model) else load(model, device=device)
    masks = None if mask is None else Masks.at(Path(mask))
    extras = {
        "overlays": overlay,
        "probabilities": probabilities,
        "uncertainty": uncertainty,
        "objects": objects,
    }
    products = ("labels", *(product for product, wanted in extras.items() if wanted))
    reading, out = ReadOptions(axes, channels), Path(out).absolute()
    job = SegmentJob(model, out, products, reading, masks, min_area, scale, tile, zarr)
    reads += masks.paths if masks else []
    inputs = find_inputs(Path(images), out, others=reads)
    run = FolderRun(job, inputs, progress)
    with (
        Execution(workers, scheduler) as execution,
        run.run_all(execution, files=(SUMMARY, PLANES, REPORT), reads=reads) as outcome,
    ):
        report = SegmentReport(job, outcome)
        write_summary(out, model.legend, report.watching(run.records()))
        report.write(inputs, execution)
    return outcome
