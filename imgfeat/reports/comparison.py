"""Tables of repeated measurements with their plots, written as text, JSON and one page."""

import json
import os
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from imgfeat.errors import Failure, ImgfeatError
from imgfeat.files.atomic import replacing
from imgfeat.reports.csv import writing_csv
from imgfeat.reports.html import write_page
from imgfeat.reports.text import text_table

PAGE, RESULTS, SPREADSHEET = "index.html", "results.json", "results.csv"
_FORMAT = "imgfeat-results"

Verdict = Literal["reproduced", "within the spread", "not reproduced"]


@dataclass(frozen=True)
class Measurement:
    """A value for each repeat, and the published figure as it is printed."""

    values: tuple[float, ...]
    published: str = ""

    @classmethod
    def of(cls, values: Iterable[float], published: object = "") -> Self:
        return cls(tuple(map(float, values)), str(published))

    def __sub__(self, other: Self) -> Self:
        return self.of(np.subtract(self.values, other.values))

    @property
    def mean(self) -> float:
        return float(np.mean(self.values))

    @property
    def deviation(self) -> float | None:
        """The standard deviation over the repeats; one repeat has none."""
        return float(np.std(self.values, ddof=1)) if len(self.values) > 1 else None

    def __str__(self) -> str:
        """
        >>> print(Measurement.of([1, 2, 3]), Measurement.of([7]), sep="; ")
        2.0 ± 1.0; 7.0
        """
        spread = "" if self.deviation is None else f" ± {self.deviation:.1f}"
        return f"{self.mean:.1f}{spread}"


GridCells = Mapping[str, Mapping[str, Measurement]]  # by row, then by column


def average(cells: Iterable[Measurement]) -> Measurement:
    """The mean of several cells in each repeat."""
    return Measurement.of(np.mean([cell.values for cell in cells], axis=0))


def row_means(cells: GridCells) -> dict[str, Measurement]:
    """Each curve's mean over its columns, in each repeat."""
    return {name: average(row.values()) for name, row in cells.items()}


class Grid(NamedTuple):
    title: str
    corner: str  # what the rows are
    cells: GridCells

    def lines(self) -> list[list[str]]:
        """The header and the rows as text; published figures stand beside ours."""
        lines = [[self.corner], *([name] for name in self.cells)]
        for column in dict.fromkeys(column for row in self.cells.values() for column in row):
            cells = [row.get(column) for row in self.cells.values()]
            parts = [[column, *("-" if cell is None else str(cell) for cell in cells)]]
            if any(published := [cell.published if cell else "" for cell in cells]):
                parts.append(["published", *published])
            for line, *texts in zip(lines, *parts, strict=True):
                line += texts
        return lines


class Plot(NamedTuple):
    name: str  # of its file, without the ending
    caption: str
    png: bytes

    @property
    def address(self) -> str:
        return "data:image/png;base64," + b64encode(self.png).decode()


class Claim(NamedTuple):
    """A published statement, and what our figures make of it."""

    statement: str
    verdict: Verdict
    evidence: str


@dataclass
class Section:
    key: str
    title: str = ""
    text: str = ""
    grids: list[Grid] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)  # for the top level of the JSON


@dataclass(frozen=True)
class ComparisonReport:
    title: str
    notes: Sequence[str]
    sections: Sequence[Section]
    settings: Mapping[str, Any] = field(default_factory=dict)
    failures: Sequence[Failure] = ()

    def claims_with(self, verdict: Verdict) -> list[tuple[Section, Claim]]:
        return [(s, claim) for s in self.sections for claim in s.claims if claim.verdict == verdict]

    def text(self) -> str:
        """The tables and the verdicts, for a terminal."""
        blocks = []
        for section in self.sections:
            for grid in section.grids:
                blocks.append(f"{section.title}: {grid.title}\n{text_table(grid.lines())}")
            claims = (f"[{c.verdict}] {c.statement} {c.evidence}" for c in section.claims)
            blocks.append("\n".join(claims))
        return "\n\n".join(filter(None, blocks))

    def as_json(self) -> str:
        document = {
            "format": _FORMAT,
            "version": 1,
            "title": self.title,
            **{key: value for each in self.sections for key, value in each.figures.items()},
            "settings": self.settings,
            "notes": self.notes,
            "failures": [failure.message for failure in self.failures],
            "sections": {section.key: _section_record(section) for section in self.sections},
        }
        return json.dumps(document, indent=1, allow_nan=False)

    def write(self, folder: Path) -> None:
        """The results as JSON and CSV, a PNG for each plot, and a page that holds them all."""
        require_free(folder)
        with replacing(folder / RESULTS) as draft:
            draft.write_text(self.as_json(), encoding="utf-8")
        header = "section", "table", "row", "column", "mean", "sd", "repeats", "published"
        with writing_csv(folder / SPREADSHEET, header) as write:
            for key, grid in ((each.key, grid) for each in self.sections for grid in each.grids):
                for row, cells in grid.cells.items():
                    for column, cell in cells.items():
                        numbers = cell.mean, cell.deviation, len(cell.values), cell.published
                        write((key, grid.title, row, column, *numbers))
        for plot in (plot for section in self.sections for plot in section.plots):
            with replacing(folder / "plots" / f"{plot.name}.png") as draft:
                draft.write_bytes(plot.png)
        write_page(folder / PAGE, "report.html", report=self)


def require_free(folder: Path) -> None:
    """Refuse a folder in which a report would replace anything but an earlier report."""
    if not (nearest := next(filter(Path.exists, [folder, *folder.absolute().parents]))).is_dir():
        raise ImgfeatError(f"{nearest} is a file. Give -o a folder.")
    if not os.access(nearest, os.W_OK):
        raise ImgfeatError(f"{nearest} cannot be written to. Give another -o.")
    taken = [name for name in (RESULTS, SPREADSHEET, PAGE, "plots") if (folder / name).exists()]
    try:
        is_ours = json.loads((folder / RESULTS).read_bytes())["format"] == _FORMAT
    except (OSError, ValueError, KeyError, TypeError):
        is_ours = False
    if taken and not is_ours:
        raise ImgfeatError(f"{folder / taken[0]} is not from an earlier report. Give another -o.")


def _section_record(section: Section) -> dict[str, Any]:
    def record(cell: Measurement) -> dict[str, Any]:
        published = {"published": cell.published} if cell.published else {}
        return {"mean": cell.mean, "sd": cell.deviation, **published, "values": cell.values}

    return {
        "title": section.title,
        "protocol": section.text,
        "tables": {
            grid.title: {
                row: {column: record(cell) for column, cell in cells.items()}
                for row, cells in grid.cells.items()
            }
            for grid in section.grids
        },
        "claims": [claim._asdict() for claim in section.claims],
        "plots": [f"plots/{plot.name}.png" for plot in section.plots],
    }
