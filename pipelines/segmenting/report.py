"""report.html: what a run found, what failed, and which images to label next."""

import heapq
import os
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np

from imgfeat.errors import ImgfeatError
from imgfeat.images import in_memory, open_image, open_mask, thumbnail
from imgfeat.images.source_file import SourceFile
from imgfeat.legend import Legend
from imgfeat.pipelines.folders.journal import JournalRecord
from imgfeat.pipelines.folders.outputs import FolderRun, Outcome
from imgfeat.pipelines.scheduling import Execution, task
from imgfeat.pipelines.segmenting.object_summary import ObjectFindings, size_charts
from imgfeat.pipelines.segmenting.statistics import (
    PICTURE_SIDE,
    ImageStatistics,
    picture,
    shown_plane,
)
from imgfeat.pipelines.segmenting.summary import labels_path
from imgfeat.reports.html import inline_picture, write_page
from imgfeat.windows import Window

REPORT = "report.html"
_GALLERY_IMAGES = 12
_RANKED = 4
_OBJECTS_ACROSS, _WIDEST_PART = 16, 2048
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
            counts=[list(map(sum, zip(*found.counts, strict=True)))],
            picture=None,
            objects=found.objects and ObjectFindings.from_json(found.objects),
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
    places = np.linspace(0, len(rows) - 1, min(len(rows), _GALLERY_IMAGES))
    gallery = [rows[round(place)] for place in places]
    names = {row.name for row in (*gallery, *ranked["uncertainty"], *ranked["novelty"])}
    shown = [file for file in run.files if file.name in names]
    tasks = (task(_picture, file, run.record(file.name), outcome.out, legend) for file in shown)
    counted = {row.name for row in gallery if row.found.objects}
    with_objects = [file for file in run.files if file.name in counted]
    outlines = (
        task(_outline_picture, file, run.record(file.name), outcome.out) for file in with_objects
    )
    write_page(
        outcome.out / REPORT,
        "segment_report.html",
        facts=facts,
        outcome=outcome,
        rows=rows[:_IMAGES_LISTED],
        failures=outcome.failures[:_FAILURES_LISTED],
        resampled=sum(row.found.scale != 1 for row in rows),
        classes=_class_rows(with_data, legend) if with_data else [],
        charts=size_charts((row.found.objects for row in rows if row.found.objects), legend),
        outlined=list(zip(with_objects, execution.stream(outlines), strict=True)),
        names=dict(zip(legend.numbers, legend.names, strict=True)),
        gallery=gallery,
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
        return picture(in_memory(image.planes[plane]), labels, legend)
    except ImgfeatError:  # it has been moved since, which spoils nothing but the picture
        return None


def _outline_picture(file: SourceFile, record: JournalRecord, out: Path) -> str | None:
    """The middle of an image, large enough for its outlines to be told apart."""
    from imgfeat.objects.outlines import draw_outlines

    try:
        (path,) = (path for path in record.outputs if path.startswith("instances/"))
        image = open_image(file.path, file.options)
        plane = shown_plane(image)
        middle = Window.middle(image.shape, _WIDEST_PART)
        numbers = open_mask(out / path).planes[plane].read(middle)
        areas = np.unique(numbers[numbers > 0], return_counts=True)[1]
        side = np.sqrt(np.median(areas)) * _OBJECTS_ACROSS if len(areas) else _WIDEST_PART
        part = Window.middle(image.shape, int(np.clip(side, PICTURE_SIDE, _WIDEST_PART)))
        rgb = thumbnail(image.planes[plane], PICTURE_SIDE, part)
    except ImgfeatError:
        return None
    pairs = zip(rgb.shape, part.shape, strict=False)
    nearest = np.ix_(*((2 * np.arange(small) + 1) * large // (2 * small) for small, large in pairs))
    return inline_picture(draw_outlines(rgb, numbers[part.relative_to(middle).slices][nearest]))
