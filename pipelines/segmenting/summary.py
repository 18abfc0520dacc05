"""summary.csv, with a row for each image, and planes.csv, with one for each plane of a stack."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from imgfeat.legend import Legend
from imgfeat.pipelines.folders.journal import JournalRecord
from imgfeat.pipelines.segmenting.object_summary import ObjectFindings
from imgfeat.pipelines.segmenting.statistics import ImageStatistics
from imgfeat.reports.csv import length_in_unit, writing_csv

SUMMARY, PLANES = "summary.csv", "planes.csv"
_AXES = "TZI"


def write_summary(
    out: Path, legend: Legend, records: Callable[[], Iterable[JournalRecord]]
) -> None:
    """Columns for volumes and objects come last, and only if some image has them."""
    shares = ["pixels", *(f"{name} share" for name in legend.names)]
    sizes = ["width", "height", "planes", "scale", "pixel_size", "area", "unit"]
    further = {name: None for record in records() for name in _further_cells(record, legend)}
    header = ["image", *shares, "uncertainty", "novelty", *sizes, "labels", *further]
    add_plane = None
    with ExitStack() as files:
        add_image = files.enter_context(writing_csv(out / SUMMARY, header))
        for record in records():
            found = ImageStatistics(*record.findings)
            counts = [sum(by_plane) for by_plane in zip(*found.counts, strict=True)]
            add_image(
                [
                    *(record.name, *_shares(counts), found.uncertainty, found.novelty),
                    *(found.shape[1], found.shape[0], len(found.counts), found.scale),
                    *(*_physical(found, sum(counts)), labels_path(record)),
                    *map(_further_cells(record, legend).get, further),
                ]
            )
            if found.stack:
                header = ["image", *_AXES, *shares]
                add_plane = add_plane or files.enter_context(writing_csv(out / PLANES, header))
                for at, counts in zip(np.ndindex(*found.stack.values()), found.counts, strict=True):
                    position = dict(zip(found.stack, at, strict=True))
                    add_plane([record.name, *map(position.get, _AXES), *_shares(counts)])
    if add_plane is None:
        (out / PLANES).unlink(missing_ok=True)


def _further_cells(record: JournalRecord, legend: Legend) -> dict[str, Any]:
    found, cells = ImageStatistics(*record.findings), {}
    if found.pixel_size_um and found.plane_step_um:
        side, step = (
            length_in_unit(length, found.is_mapped)[0]
            for length in (found.pixel_size_um, found.plane_step_um)
        )
        time_points = len(found.counts) // found.stack["Z"]
        volumes = np.sum(found.counts, axis=0) * side**2 * step / time_points
        cells = {"plane_step": step, "volume": volumes.sum()}
        cells |= {f"{name} volume": v for name, v in zip(legend.names, volumes, strict=True)}
    if found.objects:
        cells |= ObjectFindings.from_json(found.objects).summary_cells(legend)
    return {name: float(f"{v:.7g}") if isinstance(v, float) else v for name, v in cells.items()}


def labels_path(record: JournalRecord) -> str:
    """An image's label map, relative to the output folder."""
    return next(path for path in record.outputs if path.startswith("labels/"))


def _shares(counts: Sequence[int]) -> list[float | None]:
    pixels = sum(counts)
    return [pixels, *(float(f"{count / pixels:.7g}") if pixels else None for count in counts)]


def _physical(found: ImageStatistics, pixels: int) -> tuple[float | None, float | None, str | None]:
    if not found.pixel_size_um:
        return None, None, None
    side, unit = length_in_unit(found.pixel_size_um, found.is_mapped)
    return float(f"{side:.7g}"), float(f"{pixels * side**2:.7g}"), unit
