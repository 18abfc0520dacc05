"""The points file: a CSV table that holds all that scoring needs, and survives a spreadsheet.

It must not tell the reader what the model predicted. So a point's predicted class is kept only in
a hash of its number and place, which also shows if a point was moved.
"""

import os
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from typing import Annotated, Literal, NamedTuple
from unicodedata import normalize

from pydantic import BaseModel, Field, NonNegativeInt

from imgfeat.errors import ImgfeatError
from imgfeat.legend import LabelClass, Legend
from imgfeat.options import ReadOptions
from imgfeat.reports.csv import safe_cell, writing_csv
from imgfeat.tables.csv_parquet import TextTable, read_cells

SKIP = "skip"  # the class cannot be told
OTHER = "other"  # it is none of the model's classes
MOST_POINTS = 20_000

_REQUIRED = ("point", "image", "x", "y", "class", "key", "design")
_SKIP_WORDS = (SKIP, "skipped", "?", "-", "unsure", "unknown")
_NEGATIVE = re.compile(r"-\d+([.,]\d+)?")
_EMPTY_WORDS = ("", "na", "n/a", "#n/a", "nan", "null", "none")


class Stratum(NamedTuple):
    """The pixels that were predicted as one class."""

    label: LabelClass
    pixels: Annotated[int, Field(ge=0, le=2**53)]
    points: NonNegativeInt  # drawn from them


class SamplingDesign(BaseModel, frozen=True):
    """How the points were drawn."""

    version: Literal[1] = 1
    strata: tuple[Stratum, ...] = Field(min_length=1)
    folder: str  # of the images, relative to the points file
    images: NonNegativeInt
    is_masked: bool
    reading: ReadOptions
    model: str  # the start of its fingerprint
    seed: int

    def as_cell(self) -> str:
        """Without any letter that a spreadsheet might take for a separator or recode."""
        return urlsafe_b64encode(self.model_dump_json().encode()).decode()


class CheckPoint(NamedTuple):
    number: int
    image: str  # relative to the images' folder
    plane: int  # among the image's planes
    x: int  # column, from 0
    y: int  # row, from 0
    predicted: int  # position among the strata
    answer: str = ""  # a class's name, OTHER or SKIP; empty until it is named

    @property
    def place(self) -> tuple[str, int, int, int]:
        return self.image, self.plane, self.x, self.y

    @property
    def key(self) -> str:
        facts = f"{self.number} {self.plane} {self.x} {self.y} {self.predicted}"
        return "k" + blake2b(facts.encode(), digest_size=5).hexdigest()


@dataclass(frozen=True)
class PointsFile:
    """A points file as it was read; ``points`` are in the order of its rows."""

    path: Path
    design: SamplingDesign
    points: tuple[CheckPoint, ...]
    table: TextTable

    @property
    def legend(self) -> Legend:
        return Legend(tuple(stratum.label for stratum in self.design.strata))

    @cached_property
    def folder(self) -> Path:
        """What each point's ``image`` is relative to."""
        return Path(os.path.normpath(self.path.resolve().parent / self.design.folder))


def write_points(
    path: Path,
    design: SamplingDesign,
    points: Sequence[CheckPoint],
    further: Sequence[Mapping[str, object]],
) -> None:
    """``further`` holds each point's cells of other columns, such as its z."""
    extra, cell = list(dict.fromkeys(name for own in further for name in own)), design.as_cell()
    rows = (
        [point.number, point.image, point.x, point.y, point.answer]
        + [own.get(name, "") for name in extra]
        + [point.key, cell]
        for point, own in zip(points, further, strict=True)
    )
    _write_rows(path, [*_REQUIRED[:5], *extra, *_REQUIRED[5:]], rows)


def _write_rows(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """The user's own columns were read as text, and a negative number there must stay a number."""
    with writing_csv(path, header, is_safe=True) as write:
        for row in rows:
            write([cell if _NEGATIVE.fullmatch(str(cell)) else safe_cell(cell) for cell in row])


def read_points(path: Path) -> PointsFile:
    """Read the file that ``imgfeat check sample`` wrote, whatever program saved it last.

    Parameters
    ----------
    path
        Its rows and columns may be in any order, and it may have further columns.

    Returns
    -------
    PointsFile
        The classes, where the images are, and each point with the class that it was given.
    """
    table = read_cells(path, _REQUIRED)
    columns = {name: table.columns[at].to_pylist() for name, at in _positions(table).items()}
    if len(table.lines) > MOST_POINTS:
        raise ImgfeatError(f"{path} has over {MOST_POINTS:,} rows. Give one sample of points.")
    design = _read_design(path, columns["design"])
    answers, points = _spellings(design), dict[int, CheckPoint]()
    for row in range(len(table.lines)):
        cells = {name: str(column[row]) for name, column in columns.items()}
        try:
            point = _read_point(cells, len(design.strata), answers)
            if point.number in points:
                raise ValueError(f"point {point.number} is listed twice. Keep one of its rows.")
        except ValueError as error:
            raise ImgfeatError(f"{path}, {table.place(row)}: {error}") from None
        points[point.number] = point
    return PointsFile(path, design, tuple(points.values()), table)


def name_point(path: Path, number: int, answer: str) -> PointsFile:
    """Set one point's class, leaving the other cells as they are. The file changes whole or not.

    Parameters
    ----------
    path
        The points file.
    number
        The point's ``number``.
    answer
        The name of a class, ``OTHER`` or ``SKIP``; empty to take an answer back.

    Returns
    -------
    PointsFile
        As it is now.
    """
    file = read_points(path)
    numbers = [point.number for point in file.points]
    if number not in numbers or answer not in _spellings(file.design):
        raise ImgfeatError(f"{path} has no point {number}, or no class {answer!r}. Open it again.")
    columns = [column.to_pylist() for column in file.table.columns]
    columns[_positions(file.table)["class"]][numbers.index(number)] = answer
    _write_rows(path, file.table.names, zip(*columns, strict=True))
    return read_points(path)


def own_columns(file: PointsFile) -> dict[int, dict[str, object]]:
    """The cells of all but the required columns, by point number."""
    named = zip(file.table.names, file.table.columns, strict=True)
    cells = {name: column.to_pylist() for name, column in named if name.lower() not in _REQUIRED}
    return {
        point.number: {name: column[row] for name, column in cells.items() if name}
        for row, point in enumerate(file.points)
    }


def _positions(table: TextTable) -> dict[str, int]:
    names = [name.lower() for name in table.names]
    for name in _REQUIRED:
        if names.count(name) != 1:
            raise ImgfeatError(
                f"{table.path} has {names.count(name)} columns named {name!r}. Give the file that "
                "`imgfeat check sample` wrote, with each of its columns once."
            )
    return {name: names.index(name) for name in (*_REQUIRED, "plane") if name in names}


def _read_design(path: Path, cells: Iterable[object]) -> SamplingDesign:
    found = {str(cell) for cell in cells if cell}
    if len(found) > 1:
        raise ImgfeatError(
            f"The rows of {path} differ in their design column. Keep each sample in a file of its "
            "own; for more points, run `imgfeat check sample` again with a larger --points."
        )
    try:
        return SamplingDesign.model_validate_json(urlsafe_b64decode("".join(found)))
    except ValueError:
        raise ImgfeatError(
            f"The design column of {path} was changed, or is from a newer imgfeat. "
            "Restore it, or upgrade."
        ) from None


def _spellings(design: SamplingDesign) -> dict[str, str]:
    """What may be typed for each answer; later entries win."""
    labels = [stratum.label for stratum in design.strata]
    return (
        dict.fromkeys(_EMPTY_WORDS, "")
        | dict.fromkeys(_SKIP_WORDS, SKIP)
        | {OTHER: OTHER}
        | {f"{label.number}{end}": label.name for label in labels for end in ("", ".0")}
        | {_fold(label.name): label.name for label in labels}
        | {label.name: label.name for label in labels}
    )


def _fold(name: str) -> str:
    return " ".join(normalize("NFKC", name).casefold().rstrip(".").split())


def _unescape(cell: str) -> str:
    return cell[1:] if safe_cell(cell[1:]) == cell else cell


def _read_point(cells: Mapping[str, str], strata: int, answers: Mapping[str, str]) -> CheckPoint:
    moved = ValueError("the point, x, y or key is not what was drawn. Change only the class.")
    try:
        texts = [cells["point"], cells.get("plane") or "0", cells["x"], cells["y"]]
        number, plane, x, y = (round(float(text.replace(",", "."))) for text in texts)
    except (ValueError, OverflowError):
        raise moved from None
    typed = _unescape(cells["class"])
    if (answer := answers.get(typed, answers.get(_fold(typed)))) is None:
        choices = ", ".join(sorted(set(answers.values()) - {"", OTHER, SKIP}))
        raise ValueError(f"there is no class {typed!r}. Write {choices}, {OTHER} or {SKIP}.")
    for predicted in range(strata):
        point = CheckPoint(number, _unescape(cells["image"]), plane, x, y, predicted, answer)
        if point.key == cells["key"].lower():
            return point
    raise moved
