"""The objects of a whole run: objects.csv, and counts and sizes for the summary and the report."""

import csv
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from imgfeat.legend import LabelClass, Legend
from imgfeat.pipelines.folders.journal import JournalRecord
from imgfeat.reports.csv import safe_cell, writing_csv

OBJECTS = "objects.csv"
_BINS_PER_DOUBLING = 4


class ClassObjects(NamedTuple):
    """The objects of one class in one image. Sizes are areas or volumes."""

    label: int
    number: int
    mean: float | None
    median: float | None
    deviation: float | None
    length: float | None  # of all centre lines together
    histogram: list[list[int]]  # pairs of a bin and its objects

    @classmethod
    def of(cls, label: int, sizes: NDArray[Any], length: float | None) -> Self:
        figures = [float(f(sizes)) if len(sizes) else None for f in (np.mean, np.median, np.std)]
        bins = np.floor(np.log2(sizes) * _BINS_PER_DOUBLING).astype(int)
        histogram = np.column_stack(np.unique(bins, return_counts=True)).tolist()
        return cls(label, len(sizes), figures[0], figures[1], figures[2], length, histogram)


class ObjectFindings(NamedTuple):
    unit: str  # of the sizes
    classes: list[ClassObjects]
    connections: list[str]  # in a volume, for every class: the axes along which it spans

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        unit, classes, connections = stored
        return cls(unit, [ClassObjects(*each) for each in classes], connections)

    def summary_cells(self, legend: Legend) -> dict[str, Any]:
        names = dict(zip(legend.numbers, legend.names, strict=True))
        cells: dict[str, Any] = {}
        for each in self.classes:
            figures = {"count": each.number, "mean size": each.mean, "median size": each.median}
            figures["size std"] = each.deviation
            if each.length is not None:
                figures["length"] = each.length
            cells |= {f"{names[each.label]} {title}": value for title, value in figures.items()}
        spans = zip(legend.names, self.connections, strict=False)
        return cells | {"size_unit": self.unit} | {f"{name} connects": axes for name, axes in spans}


class SizeChart(NamedTuple):
    """The objects of one class over all images whose sizes have one unit."""

    entry: LabelClass
    unit: str
    counts: list[int]  # by image
    mean: float
    bars: list[tuple[float, float, int]]  # from, to, objects


def size_charts(findings: Iterable[ObjectFindings], legend: Legend) -> list[SizeChart]:
    """A histogram of the objects' sizes for each class and unit, over all images."""
    groups: dict[tuple[int, str], list[ClassObjects]] = defaultdict(list)
    for found in findings:
        for each in found.classes:
            groups[each.label, found.unit].append(each)
    charts, entries = [], dict(zip(legend.numbers, legend.classes, strict=True))
    for (label, unit), images in sorted(groups.items()):
        bins: Counter[int] = Counter()
        for image in images:
            bins.update({at: count for at, count in image.histogram})  # noqa: C416
        bars = [
            (2 ** (at / _BINS_PER_DOUBLING), 2 ** ((at + 1) / _BINS_PER_DOUBLING), bins[at])
            for at in range(min(bins, default=0), max(bins, default=-1) + 1)
        ]
        mean = sum(image.number * (image.mean or 0) for image in images) / max(bins.total(), 1)
        charts.append(SizeChart(entries[label], unit, [each.number for each in images], mean, bars))
    return charts


def write_object_table(out: Path, records: Callable[[], Iterable[JournalRecord]]) -> None:
    """Put the images' own tables together, with every column that any of them has."""
    columns: dict[str, None] = {}
    for _, table in _tables(out, records()):
        with _reading(table) as rows:
            columns |= dict.fromkeys(next(rows, ()))
    if not columns:
        (out / OBJECTS).unlink(missing_ok=True)
        return
    # As text, a negative number would otherwise be taken for a formula.
    with writing_csv(out / OBJECTS, ["image", "folder", *columns], is_safe=True) as write_row:
        for name, table in _tables(out, records()):
            start = [safe_cell(name), safe_cell(posixpath.dirname(name))]
            with _reading(table) as rows:
                if (header := next(rows, [])) != list(columns):
                    cells = (dict(zip(header, row, strict=False)) for row in rows)
                    rows = ([row.get(column, "") for column in columns] for row in cells)
                for row in rows:
                    write_row(start + row)


def _tables(out: Path, records: Iterable[JournalRecord]) -> Iterator[tuple[str, Path]]:
    for record in records:
        for path in record.outputs:
            if path.startswith("objects/") and path.endswith(".csv") and (out / path).exists():
                yield record.name, out / path


@contextmanager
def _reading(table: Path) -> Iterator[Iterator[list[str]]]:
    with table.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        yield csv.reader(file)
