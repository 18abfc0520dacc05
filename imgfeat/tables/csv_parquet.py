"""The cells of a CSV or Parquet file, as named columns, without what stands around the table."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError

MOST_TABLE_BYTES = 2**29
MOST_TABLE_CELLS = 2**27

_DELIMITERS = "\t;|, "  # the first wins a tie, since a comma may also stand inside a number
_HEAD_ROWS = 200
_LONGEST_VECTOR = 8192
_BLOCK_CELLS = 2**20
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,'\u2019\xa0\u202f ]*+(?<!,)([eE][-+]?\d+)?%?")
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average|median|sd|std|min|max):?", re.I)
_MOST_SUMMARY_ROWS = 8


@dataclass(frozen=True, eq=False)
class TextTable:
    """Columns as Arrow arrays. A name is empty where the file gives none."""

    path: Path
    names: list[str]
    columns: list[Any]
    lines: NDArray[np.int64]  # where each row stands in the file, from 1
    delimiter: str | None = None  # None for Parquet
    notes: tuple[str, ...] = ()

    def place(self, row: int) -> str:
        return f"{'line' if self.delimiter else 'row'} {self.lines[row]}"

    def title(self, column: int) -> str:
        return f"column {self.names[column]!r}" if self.names[column] else f"column {column + 1}"


class _TextRow(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled_count(self) -> int:
        return len(self.cells) - self.cells.count("")


def read_cells(path: Path, headings: Sequence[str] = ()) -> TextTable:
    """``headings`` are lower-case names that mark a row as the header, even among numbers."""
    if not path.is_file():
        raise ImgfeatError(f"{path} is not a file. Give a CSV or Parquet table.")
    if path.suffix.lower() in _WORKBOOKS:
        raise ImgfeatError(f"{path} is a workbook. Save the sheet as CSV UTF-8.")
    if path.stat().st_size > MOST_TABLE_BYTES:
        raise _too_large(path)
    if path.suffix.lower() in (".parquet", ".pq"):
        return _parquet(path)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ImgfeatError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    return _read_delimited(path, text, headings)


def _too_large(path: Path) -> ImgfeatError:
    return ImgfeatError(
        f"{path} is beyond the limit of {MOST_TABLE_BYTES >> 20} MiB or {MOST_TABLE_CELLS:,} "
        "cells. Give a sample of its rows."
    )


def _parquet(path: Path) -> TextTable:
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as stream:
            file = pq.ParquetFile(stream)
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            cells = sum(g.column(n).num_values for g in groups for n in range(g.num_columns))
            if cells > MOST_TABLE_CELLS:
                raise _too_large(path)
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        cause = str(error).splitlines()[0]
        raise ImgfeatError(
            f"{path} is not a whole Parquet file ({cause}). Export it again."
        ) from None
    if not table.num_rows:
        raise ImgfeatError(f"{path} has no rows. Give a table with a row per sample.")
    names, columns = zip(
        *chain(*map(_expand_vectors, table.column_names, table.columns)), strict=True
    )
    return TextTable(path, list(names), list(columns), np.arange(1, table.num_rows + 1))


def _expand_vectors(name: str, column: Any) -> list[tuple[str, Any]]:
    """A column of equally long vectors, such as embeddings, becomes a column for each entry."""
    if isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        lengths = pc.unique(pc.list_value_length(column)).drop_null().to_pylist()
        if len(lengths) == 1 and 0 < lengths[0] <= _LONGEST_VECTOR:
            return [(f"{name}[{n}]", pc.list_element(column, n)) for n in range(lengths[0])]
    return [(name.strip(), column)]


def _read_delimited(path: Path, text: str, headings: Sequence[str]) -> TextTable:
    start = text[:_BLOCK_CELLS]
    delimiter = max(_DELIMITERS, key=lambda each: _count_numbers(start, each))
    rows = _rows(path, text, delimiter)
    head = list(islice(rows, _HEAD_ROWS))
    names, first = _header(path, head, headings)
    above = [row.line for row in head[:first] if row.cells != names]
    width = max(len(names), Counter(len(row.cells) for row in head[first:]).most_common(1)[0][0])
    header = names
    if names and _has_row_names(names, head[first:]):
        names = ["", *names]
    elif names:
        width = len(names)
    body = _Body(path, header, width)
    body.read(chain(head[first:], rows))
    skipped = sorted([*above, *body.skipped])
    listed = ", ".join(map(str, skipped[:8])) + ", ..." * (len(skipped) > 8)
    notes = [f"Skipped as titles, remarks or totals: line {listed}."] if skipped else []
    return TextTable(path, names or [""] * width, body.columns, body.lines, delimiter, tuple(notes))


def _reader(text: str, delimiter: str) -> Any:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)


def _count_numbers(text: str, delimiter: str) -> int:
    try:
        cells = chain.from_iterable(islice(_reader(text, delimiter), _HEAD_ROWS))
        return sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in cells)
    except csv.Error:
        return 0


def _rows(path: Path, text: str, delimiter: str) -> Iterator[_TextRow]:
    """The rows that are not empty."""
    reader, line = _reader(text, delimiter), 1
    try:
        for cells in reader:
            if reader.line_num > line and max(cell.count(delimiter) for cell in cells) > 1:
                raise csv.Error("a quoted cell runs on over the next rows")
            if any(cells := [cell.strip() for cell in cells]):
                yield _TextRow(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise ImgfeatError(f"{path}, line {line}: {error}. Close or remove the quote.") from None


def _header(path: Path, head: list[_TextRow], headings: Sequence[str]) -> tuple[list[str], int]:
    """The column names, if there are any, and the position of the first row of data."""
    numbers = [{n for n, cell in enumerate(row.cells) if _NUMBER.fullmatch(cell)} for row in head]
    widths = Counter(row.filled_count for row, found in zip(head, numbers, strict=True) if found)
    if not widths:
        raise ImgfeatError(
            f"{path} has no rows of numbers. Give a row per sample, a column per feature "
            "and a column of classes."
        )
    width = max(widths, key=lambda filled: (widths[filled], filled))
    is_wide = [3 * row.filled_count > 2 * width for row in head]
    counts = Counter(chain.from_iterable(numbers))
    numeric = {column for column, count in counts.items() if 2 * count >= max(counts.values())}
    fullest = [len(found & numeric) * wide for found, wide in zip(numbers, is_wide, strict=True)]
    first = next((n for n, count in enumerate(fullest) if 2 * count > len(numeric)), None)
    if first is None:
        first = fullest.index(max(fullest))
    above = [row for row in head[:first] if row.filled_count >= max(2, 2 * width / 3)]
    if above:
        return max(above, key=lambda row: (_is_named(row, headings), row.filled_count)).cells, first
    counted = [cell for cell in head[first].cells if cell] == [str(n) for n in range(width)]
    if (counted or _is_named(head[first], headings)) and first + 1 < len(head):
        return head[first].cells, first + 1  # names that are numbers, such as wavelengths
    if first and head[first - 1].filled_count > 1 and not numbers[first - 1]:
        return head[first - 1].cells, first  # too few names: bare decimal commas may be the cause
    return [], first


def _is_named(row: _TextRow, headings: Sequence[str]) -> bool:
    return any(cell.lower() in headings for cell in row.cells)


def _has_row_names(names: list[str], rows: list[_TextRow]) -> bool:
    """R leaves the column of row names out of the header."""
    is_longer = all(len(row.cells) == len(names) + 1 and row.cells[-1] for row in rows)
    return is_longer and len({row.cells[0] for row in rows}) == len(rows)


class _Body:
    """Collects the rows of data in blocks, so that a long table is never held as Python strings."""

    def __init__(self, path: Path, header: list[str], width: int) -> None:
        self._path, self._header, self._width = path, header, width
        self.skipped: list[int] = []

    def read(self, rows: Iterator[_TextRow]) -> None:
        kept = filter(self._is_data, rows)
        blocks, lines = [], []
        size = max(_BLOCK_CELLS // self._width, _HEAD_ROWS)
        block = list(islice(kept, size))
        while block:
            following = list(islice(kept, size))
            if len(following) < size:
                block, following = self._without_totals(block + following), []
            cells = zip(*map(self._pad, block), strict=True)
            blocks.append([pa.array(column, pa.string()) for column in cells])
            lines += [row.line for row in block]
            if len(lines) * self._width > MOST_TABLE_CELLS:
                raise _too_large(self._path)
            block = following
        if not lines:
            raise ImgfeatError(
                f"{self._path} has no rows with both a class and features. Add some."
            )
        self.columns = [pa.chunked_array(chunks) for chunks in zip(*blocks, strict=True)]
        self.lines = np.array(lines)

    def _is_data(self, row: _TextRow) -> bool:
        text = next(filter(None, row.cells))
        is_short = 2 * row.filled_count <= self._width or text.startswith("#")
        is_remark = is_short and not any(map(_NUMBER.fullmatch, row.cells))
        if is_remark or row.cells == self._header:
            self.skipped.append(row.line)
            return False
        return True

    def _without_totals(self, rows: list[_TextRow]) -> list[_TextRow]:
        for _ in range(min(_MOST_SUMMARY_ROWS, len(rows) - 1)):
            words = [(n, cell) for n, cell in enumerate(rows[-1].cells) if _SUMMARY.fullmatch(cell)]
            if not any(all(row.cells[n : n + 1] != [w] for row in rows[:-1]) for n, w in words):
                break
            self.skipped.append(rows.pop().line)
        return rows

    def _pad(self, row: _TextRow) -> list[str]:
        if any(row.cells[self._width :]):
            raise ImgfeatError(
                f"{self._path}, line {row.line} has {len(row.cells)} cells where the table has "
                f"{self._width} columns. Put quotes around cells that hold the separator, such as "
                "numbers with a decimal comma."
            )
        return row.cells[: self._width] + [""] * (self._width - len(row.cells))
