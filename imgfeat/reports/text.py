"""Plain text for a terminal."""

from collections.abc import Sequence


def text_table(rows: Sequence[Sequence[str]]) -> str:
    """Align equally long rows of cells: the first column to the left, the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows
    )


def count_noun(count: int, noun: str) -> str:
    """A count with its noun, which must take an s in the plural.

    >>> count_noun(1, "split"), count_noun(10, "split")
    ('1 split', '10 splits')
    """
    return f"{count} {noun}{'' if count == 1 else 's'}"
