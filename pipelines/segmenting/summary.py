"""summary.csv, with a row for each image, and planes.csv, with one for each plane of a stack."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from imgfeat.legend import Legend
from imgfeat.pipelines.folders.journal import JournalRecord
from imgfeat.pipelines.segmenting.statistics import ImageStatistics
from imgfeat.reports.csv import length_in_unit, writing_csv

SUMMARY, PLANES = "summary.csv", "planes.csv"
_AXES = "TZI"


def write_summary(out: Path, legend: Legend, records: Iterable[JournalRecord]) -> None:
    shares = ["pixels", *(f"{name} share" for name in legend.names)]
    sizes = ["width", "height", "planes", "scale", "pixel_size", "area", "unit"]
    header = ["image", *shares, "uncertainty", "novelty", *sizes, "labels"]
    add_plane = None
    with ExitStack() as files:
        add_image = files.enter_context(writing_csv(out / SUMMARY, header))
        for record in records:
            found = ImageStatistics(*record.findings)
            counts = [sum(by_plane) for by_plane in zip(*found.counts, strict=True)]
            add_image(
                [
                    *(record.name, *_shares(counts), found.uncertainty, found.novelty),
                    *(found.shape[1], found.shape[0], len(found.counts), found.scale),
                    *(*_physical(found, sum(counts)), labels_path(record)),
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


def labels_path(record: JournalRecord) -> str:
    return next(path for path in record.outputs if path.startswith("labels/"))


def _shares(counts: Sequence[int]) -> list[float | None]:
    pixels = sum(counts)
    return [pixels, *(float(f"{count / pixels:.7g}") if pixels else None for count in counts)]


def _physical(found: ImageStatistics, pixels: int) -> tuple[float | None, float | None, str | None]:
    if not found.pixel_size_um:
        return None, None, None
    side, unit = length_in_unit(found.pixel_size_um, found.is_mapped)
    return float(f"{side:.7g}"), float(f"{pixels * side**2:.7g}"), unit
