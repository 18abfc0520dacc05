"""Lists of classes that a spreadsheet saved, read by the headings of their columns."""

import csv
import re
import unicodedata
from itertools import islice
from pathlib import Path

from imgfeat.annotations.drawing import Mark
from imgfeat.errors import ImgfeatError

_NAME = re.compile(r"((class|label|category) ?)?names?|class|label|category|description")
_NUMBER = re.compile(r"((pixel|class|label|gr[ae]y) ?)?(id|value|number|index|code)|class|label")
_CHANNELS = (("r", "red"), ("g", "green"), ("b", "blue"))
_TOTALS = ("total", "sum")
_HEAD_ROWS = 12


def read_class_table(path: Path, text: str) -> list[Mark] | None:
    """Each row's name, and number or colour or both; None if no headings say which is which."""
    for delimiter in ",;\t":
        reader = csv.reader(
            text.splitlines(keepends=True), delimiter=delimiter, skipinitialspace=True
        )
        try:
            rows = [(reader.line_num, [" ".join(cell.split()) for cell in row]) for row in reader]
        except csv.Error:
            return None
        for at, (_, headings) in enumerate(islice(rows, _HEAD_ROWS), 1):
            if columns := _find_columns(headings, [cells for _, cells in rows[at:]]):
                body = [row for row in rows[at:] if any(row[1]) and row[1] != headings]
                while body and _is_footer(body[-1][1]):
                    body.pop()
                return [
                    _entry(path, line, dict(enumerate(cells)), *columns) for line, cells in body
                ]
    return None


def _is_footer(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    is_remark = len(filled) == 1 and _whole_number(filled[0]) is None
    return is_remark or any(cell.casefold() in _TOTALS for cell in filled)


def _find_columns(
    headings: list[str], rows: list[list[str]]
) -> tuple[int, int | None, list[int]] | None:
    """The columns of the name, of the number, and of red, green and blue."""
    keys = [heading.casefold().replace("_", " ").strip("# ") for heading in headings]

    def is_numeric(at: int) -> bool:
        cells = [row[at] for row in rows if len(row) > at and row[at]]
        return 2 * sum(_whole_number(cell) is not None for cell in cells) > len(cells)

    numbers = [at for at, key in enumerate(keys) if _NUMBER.fullmatch(key) and is_numeric(at)]
    names = [at for at, key in enumerate(keys) if _NAME.fullmatch(key) and at not in numbers]
    names.sort(key=lambda at: "name" not in keys[at])
    numbers.sort(key=lambda at: "value" not in keys[at])
    rgb = [at for spellings in _CHANNELS for at, key in enumerate(keys) if key in spellings]
    if not names or not (numbers or len(rgb) == 3):
        return None
    return names[0], numbers[0] if numbers else None, rgb if len(rgb) == 3 else []


def _whole_number(cell: str) -> int | None:
    try:
        value = float(unicodedata.normalize("NFKC", cell))
    except ValueError:
        return None
    return int(value) if value >= 0 and value.is_integer() else None


def _entry(
    path: Path, line: int, cells: dict[int, str], name: int, number: int | None, rgb: list[int]
) -> Mark:
    def read(at: int, most: int) -> int:
        value = _whole_number(cell := cells.get(at, ""))
        if value is None or value > most:
            raise ImgfeatError(
                f"{path}, line {line}: {cell[:30]!r} is no whole number up to {most}. Correct it."
            )
        return value

    colour = (read(rgb[0], 255), read(rgb[1], 255), read(rgb[2], 255)) if rgb else None
    return Mark(cells.get(name, ""), None if number is None else read(number, 65535), colour)
