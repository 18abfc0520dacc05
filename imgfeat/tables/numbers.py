"""A table's columns as numbers, with a decimal point or a decimal comma."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.tables.csv_parquet import TextTable

Decimal = Literal["point", "comma"]
Numbers = NDArray[np.float64]  # NaN where a cell is missing or infinite

MISSING = ("", "na", "n/a", "nan", "#n/a", "null", "?", "-")
_NOT_FINITE = r"(?i)^([-+]?inf(inity)?|none|#[a-z/0]+[!?]|[\x{2013}\x{2014}.])$"
_SPELLINGS = (
    (r"^\x{2212}", "-"),
    (r"^\+", ""),
    (r"(\d)[ '\x{2019}\x{a0}\x{202f}](\d{3})", r"\1\2"),
    (r"(\d)[ '\x{2019}\x{a0}\x{202f}](\d{3})", r"\1\2"),  # matches cannot overlap
    (r"^(-?[\d.,]+)[ \x{a0}]?%$", r"\1e-2"),
    (r"(?i)^true$", "1"),
    (r"(?i)^false$", "0"),
)
_WITH_UNIT = (
    r"^(-?[$€£<>~]\s?-?\d[\d.,]*|\(\d[\d.,]*\)|-?\d[\d.,]*(\s\D{1,8}|[-$€£°]|[nµumck]?[mgs]))$"
)
_AS_GOOD_AS_INFINITE = 1e100  # well before a square overflows
_SHARE_OF_NUMBERS = 0.2  # from here on, a column's text is a slip and not its nature


def text_of(column: Any) -> Any:
    """A column as trimmed strings; nested and binary ones have no text and come out empty."""
    try:
        return pc.utf8_trim_whitespace(pc.fill_null(pc.cast(column, pa.string()), ""))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return pa.array([""] * len(column), pa.string())


def numeric_columns(
    source: TextTable, wanted: Sequence[int], decimal: Decimal | None
) -> dict[int, Numbers]:
    """Those of the wanted columns that hold numbers.

    ``1.234`` and ``1,234`` are read as the other cells of their column show, or else as those of
    the table do. Where nothing shows it, that is an error.
    """
    found: dict[int, Numbers | _Readings] = {}
    for position in wanted:
        column = source.columns[position]
        if pa.types.is_primitive(column.type) and not pa.types.is_temporal(column.type):
            if not np.isnan(values := _floats(column)).all():
                found[position] = values
        elif (readings := _Readings(source, position)).is_numeric():
            found[position] = readings
    shown = {mark for each in found.values() if isinstance(each, _Readings) for mark in each.shown}
    return {
        position: each.numbers(decimal, shown) if isinstance(each, _Readings) else each
        for position, each in found.items()
    }


def _floats(column: Any) -> Numbers:
    values = np.asarray(pc.cast(column, pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    return np.where(np.abs(values) < _AS_GOOD_AS_INFINITE, values, np.nan)


def _matches(cells: Any, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False))


def _read_with(cells: Any, mark: str, group: str) -> Numbers:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+)"
    fits = _matches(cells, rf"^-?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$")
    plain = pc.replace_substring(pc.replace_substring(cells, group, ""), mark, ".")
    return _floats(pc.if_else(fits, plain, None))


class _Readings:
    """One column of text, read both ways. Each distinct cell is read once."""

    def __init__(self, source: TextTable, position: int) -> None:
        self._source, self._position = source, position
        text = text_of(source.columns[position])
        self._cells = cells = pc.unique(text)
        self._which = pc.index_in(text, cells).to_numpy(zero_copy_only=False)
        if not _matches(cells, r"^-?[\d.,]*$").all():
            for pattern, plain in _SPELLINGS:
                cells = pc.replace_substring_regex(cells, pattern, plain)
        self._by: dict[Decimal, Numbers] = {
            "point": _read_with(cells, ".", ","),
            "comma": _read_with(cells, ",", "."),
        }
        self._fits = point, comma = [np.isfinite(values) for values in self._by.values()]
        only = (point & ~comma, comma & ~point)
        self.shown = {mark for mark, where in zip(self._by, only, strict=True) if where.any()}

    def is_numeric(self) -> bool:
        """Text among numbers, and numbers with units, are errors."""
        is_number = self._fits[0] | self._fits[1]
        is_missing = pc.is_in(pc.utf8_lower(self._cells), pa.array(MISSING))
        is_text = ~(is_number | np.asarray(is_missing) | _matches(self._cells, _NOT_FINITE))
        if not is_text.any():
            return bool(is_number.any())
        is_quantity = is_number | _matches(self._cells, _WITH_UNIT)
        filled = (is_number | is_text)[self._which].sum()
        if is_quantity[self._which].sum() < _SHARE_OF_NUMBERS * filled:
            return False
        name = self._source.names[self._position] or self._position + 1
        raise self._error(
            is_text,
            f"is not a usable number. Correct it, or leave the column out with --ignore '{name}'.",
        )

    def numbers(self, decimal: Decimal | None, shown_in_table: set[Decimal]) -> Numbers:
        point, comma = self._by.values()
        is_unsure = self._fits[0] & self._fits[1] & (point != comma)
        marks = {decimal} if decimal else self.shown or shown_in_table
        if not marks and self._source.delimiter != ";" and not _matches(self._cells, ",").any():
            marks = {"point"}
        if is_unsure.any() and len(marks) != 1:
            raise self._error(
                is_unsure,
                "may have a decimal mark or a thousands separator. "
                "Give --decimal point or --decimal comma.",
            )
        first, second = (comma, point) if marks == {"comma"} else (point, comma)
        values: Numbers = np.where(np.isnan(first), second, first)[self._which]
        return values

    def _error(self, is_wrong: NDArray[np.bool_], complaint: str) -> ImgfeatError:
        source, row = self._source, int(is_wrong[self._which].argmax())
        cell = self._cells[self._which[row]].as_py()[:40]
        return ImgfeatError(
            f"{source.path}, {source.place(row)}, {source.title(self._position)}: "
            f"{cell!r} {complaint}"
        )
