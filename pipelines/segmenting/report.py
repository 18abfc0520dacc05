"""report.html: what a run found, what failed, and which images to label next."""

import heapq
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np

from imgfeat.errors import ImgfeatError
from imgfeat.images import open_image, open_mask
from imgfeat.pipelines.folders.journal import JournalRecord
from imgfeat.pipelines.folders.runner import Outcome
from imgfeat.pipelines.scheduling import Execution, task
from imgfeat.pipelines.segmenting.job import SegmentJob
from imgfeat.pipelines.segmenting.statistics import ImageStatistics, picture, shown_plane
from imgfeat.pipelines.segmenting.summary import labels_path
from imgfeat.reports.html import write_page
from imgfeat.windows import Window

REPORT = "report.html"
_ON_THE_SHEET = 12
_RANKED = 4
_FAILURES_LISTED = 100


class _Shown(NamedTuple):
    name: str
    labels: str
    found: ImageStatistics

    @property
    def link(self) -> str:
        return quote(os.fsencode(self.labels))


class SegmentReport:
    """Watches the records go by and keeps only the few that it will show."""

    def __init__(self, job: SegmentJob, outcome: Outcome) -> None:
        self._job, self._outcome = job, outcome
        places = np.linspace(0, outcome.done - 1, min(outcome.done, _ON_THE_SHEET))
        self._sheet_places = set(places.round().astype(int).tolist())
        self._sheet: list[_Shown] = []
        self._ranked: dict[str, list[tuple[float, int, _Shown]]] = {
            "uncertainty": [],
            "novelty": [],
        }
        self._counts = [0] * len(job.model.legend.classes)
        self._lowest, self._highest = [math.inf] * len(self._counts), [0.0] * len(self._counts)
        self._resampled = 0

    def watching(self, records: Iterable[JournalRecord]) -> Iterator[JournalRecord]:
        for place, record in enumerate(records):
            found = ImageStatistics(*record.findings)
            shown = _Shown(record.name, labels_path(record), found)
            if place in self._sheet_places:
                self._sheet.append(shown)
            self._resampled += found.scale != 1
            if found.uncertainty is not None:
                self._count([sum(by_plane) for by_plane in zip(*found.counts, strict=True)])
                for measure, heap in self._ranked.items():
                    push = heapq.heappush if len(heap) < _RANKED else heapq.heappushpop
                    push(heap, (getattr(found, measure), -place, shown))
            yield record

    def _count(self, counts: list[int]) -> None:
        pixels = sum(counts)
        for index, count in enumerate(counts):
            self._counts[index] += count
            self._lowest[index] = min(self._lowest[index], count / pixels)
            self._highest[index] = max(self._highest[index], count / pixels)

    def write(self, inputs: Mapping[str, str], execution: Execution) -> None:
        ranked = {
            measure: [shown for *_, shown in sorted(heap, reverse=True)]
            for measure, heap in self._ranked.items()
        }
        everything = [*self._sheet, *ranked["uncertainty"], *ranked["novelty"]]
        pictures = {shown.name: shown.found.picture for shown in everything}
        wanted = {shown.name: shown.labels for shown in everything if not shown.found.picture}
        job = execution.share(self._job)
        tasks = (task(_picture, job, inputs[name], labels) for name, labels in wanted.items())
        pictures.update(zip(wanted, execution.stream(tasks), strict=True))
        pixels, classes = sum(self._counts), self._job.model.legend.classes
        shares = [count / max(pixels, 1) for count in self._counts]
        rows = zip(classes, shares, self._lowest, self._highest, strict=True)
        write_page(
            self._job.out / REPORT,
            "segment_report.html",
            outcome=self._outcome,
            failures=self._outcome.failures[:_FAILURES_LISTED],
            resampled=self._resampled,
            classes=list(rows) if pixels else [],
            sheet=self._sheet,
            ranked=ranked,
            pictures=pictures,
        )


def _picture(job: SegmentJob, path: str, labels: str) -> str | None:
    try:
        image = open_image(Path(path), job.reading)
        plane = shown_plane(image)
        stored = open_mask(job.out / labels).planes[plane].read(Window.whole(image.shape))
        return picture(image.planes[plane], stored, job.model.legend)
    except ImgfeatError:  # it has been moved since, which spoils nothing but the picture
        return None
