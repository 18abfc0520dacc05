"""CSV files in which users' text stays text."""

import csv
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from imgfeat.files.atomic import replacing

_FORMULA_STARTS = ("=", "+", "-", "@")
WriteRow = Callable[[Iterable[object]], object]


def safe_cell(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run; numbers stay numbers.

    >>> [safe_cell(value) for value in ("=1+1", "moss", -2)]
    ["'=1+1", 'moss', -2]
    """
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return "'" + value
    return value


def length_in_unit(micrometres: float, is_mapped: bool) -> tuple[float, str]:
    """Tables give lengths on a map in metres, and others in micrometres."""
    return (micrometres / 1e6, "m") if is_mapped else (micrometres, "um")


@contextmanager
def writing_csv(
    target: Path, header: Iterable[str], *, is_safe: bool = False
) -> Iterator[WriteRow]:
    """Give a function that adds a row to a UTF-8 file, which appears whole or not at all.

    With ``is_safe``, the rows' text has been through `safe_cell` already.
    """
    with (
        replacing(target) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(safe_cell, header))
        yield writer.writerow if is_safe else lambda row: writer.writerow(map(safe_cell, row))
