"""report.html: what a run found, what failed, and which images to label next."""

import heapq
import os
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np

from imgfeat.errors import ImgfeatError
from imgfeat.images import open_image, open_mask
from imgfeat.images.source_file import SourceFile
from imgfeat.legend import Legend
from imgfeat.pipelines.folders.journal import JournalRecord
from imgfeat.pipelines.folders.outputs import FolderRun, Outcome
from imgfeat.pipelines.scheduling import Execution, task
from imgfeat.pipelines.segmenting.statistics import ImageStatistics, picture, shown_plane
from imgfeat.pipelines.segmenting.summary import labels_path
from imgfeat.reports.html import write_page
from imgfeat.windows import Window

REPORT = "report.html"
_ON_THE_SHEET = 12
_RANKED = 4
_FAILURES_LISTED, _IMAGES_LISTED = 100, 1000


class _ReportRow(NamedTuple):
    name: str
    link: str
    found: ImageStatistics

    @classmethod
    def of(cls, record: JournalRecord) -> "_ReportRow":
        """Small, as every image's is held at once."""
        found = ImageStatistics(*record.findings)
        found = found._replace(
            counts=[list(map(sum, zip(*found.counts, strict=True)))], picture=None
        )
        return cls(record.name, quote(os.fsencode(labels_path(record))), found)


def write_report(
    run: FolderRun, outcome: Outcome, legend: Legend, facts: dict[str, object], execution: Execution
) -> None:
    """``facts`` head the page, by their captions."""
    rows = list(map(_ReportRow.of, run.records()))
    with_data = [row for row in rows if row.found.uncertainty is not None]
    ranked = {
        measure: heapq.nlargest(_RANKED, with_data, attrgetter(f"found.{measure}"))
        for measure in ("uncertainty", "novelty")
    }
    places = np.linspace(0, len(rows) - 1, min(len(rows), _ON_THE_SHEET))
    sheet = [rows[round(place)] for place in places]
    names = {row.name for row in (*sheet, *ranked["uncertainty"], *ranked["novelty"])}
    shown = [file for file in run.files if file.name in names]
    tasks = (task(_picture, file, run.record(file.name), outcome.out, legend) for file in shown)
    write_page(
        outcome.out / REPORT,
        "segment_report.html",
        facts=facts,
        outcome=outcome,
        rows=rows[:_IMAGES_LISTED],
        failures=outcome.failures[:_FAILURES_LISTED],
        resampled=sum(row.found.scale != 1 for row in rows),
        classes=_class_rows(with_data, legend) if with_data else [],
        sheet=sheet,
        ranked=ranked,
        pictures=dict(zip((file.name for file in shown), execution.stream(tasks), strict=True)),
    )


def _class_rows(rows: list[_ReportRow], legend: Legend) -> list[tuple[object, ...]]:
    """Each class with its share of all pixels, and its least and greatest share of an image."""
    counts = np.array([row.found.counts[0] for row in rows])
    shares, overall = counts / counts.sum(axis=1, keepdims=True), counts.sum(axis=0) / counts.sum()
    return list(zip(legend.classes, overall, shares.min(axis=0), shares.max(axis=0), strict=True))


def _picture(file: SourceFile, record: JournalRecord, out: Path, legend: Legend) -> str | None:
    if gathered := ImageStatistics(*record.findings).picture:
        return gathered
    try:
        image = open_image(file.path, file.options)
        plane = shown_plane(image)
        labels = open_mask(out / labels_path(record)).planes[plane].read(Window.whole(image.shape))
        return picture(image.planes[plane], labels, legend)
    except ImgfeatError:  # it has been moved since, which spoils nothing but the picture
        return None
