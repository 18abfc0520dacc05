"""A user's feature table: which column is the class, and which columns are features."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.layers import Table
from imgfeat.limits import MOST_CLASSES
from imgfeat.regions import Role
from imgfeat.tables.csv_parquet import TextTable, read_cells
from imgfeat.tables.numbers import MISSING, Decimal, Numbers, numeric_columns, text_of

CategoryCodes = NDArray[np.intp]  # per row, a position in a list of names; -1 for none

_CLASS_HEADINGS = ("class", "classes", "label", "labels", "target", "category", "species")
_SPLIT_HEADINGS = ("split", "set")
_ROLES = {
    **dict.fromkeys(("learn", "train", "training"), Role.LEARN),
    **dict.fromkeys(("validation", "valid", "val"), Role.VALIDATION),
    **dict.fromkeys(("test", "testing"), Role.TEST),
}
_IDENTIFIER = re.compile(
    r"(?i:(.*[ _.-])?(id|date|timestamp)|index|#|no\.?|nr\.?|row|col|column|unnamed: 0)"
    r"|__index_level_\d+__|.*[a-z]I[Dd]"
)
_GROUP_HEADING = re.compile(
    r"(?i)(slide|image|file|site|plot|plate|well|patient|subject|animal|specimen)"
    r"[ _.-]?(id|name|number)?"
)
_LEAST_NUMBERED_ROWS = 8
_LEAST_LETTERS_OF_A_WORD = 3  # different ones; in a shorter code, such as Aa, case may matter


@dataclass(frozen=True)
class Columns:
    """How to read a table. A column is given by its name, or by its number from 1."""

    label: str | None = None
    features: Sequence[str] = ()  # by default, every column of measurements
    ignore: Sequence[str] = ()
    group: str | None = None  # rows that agree here stay on one side of a split
    unlabelled: str | None = None  # a label that means none
    decimal: Decimal | None = None
    skip_incomplete: bool = False
    exact_labels: bool = False  # every spelling is a class of its own, and so is -1


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """Finite rows and their class numbers; ``notes`` say what was left out, and why."""

    rows: Table
    labels: CategoryCodes  # -1 is unlabelled
    class_names: tuple[str, ...]
    feature_names: tuple[str, ...]
    groups: CategoryCodes | None = None
    roles: NDArray[np.uint8] | None = None  # the table's own split
    notes: tuple[str, ...] = ()

    def __getitem__(self, chosen: NDArray[np.bool_] | CategoryCodes) -> Self:
        return replace(
            self,
            rows=self.rows[chosen],
            labels=self.labels[chosen],
            groups=None if self.groups is None else self.groups[chosen],
            roles=None if self.roles is None else self.roles[chosen],
        )

    def with_notes(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def of_classes(self, names: Sequence[str]) -> Self:
        """The rows of these classes, numbered in this order, and the unlabelled rows."""
        numbers = np.array([*(names.index(n) if n in names else -2 for n in self.class_names), -1])
        labels = numbers[self.labels]
        return replace(self, labels=labels, class_names=tuple(names))[labels > -2]


_DEFAULTS = Columns()


def read_table(path: str | PathLike[str], columns: Columns = _DEFAULTS) -> FeatureTable:
    """Read a feature table, as docs/comparing.md describes it.

    Parameters
    ----------
    path
        A CSV or Parquet file with a row per sample.
    columns
        Which columns hold what, where the table does not show it.

    Returns
    -------
    FeatureTable
        ``rows`` has shape (sample, feature), and ``labels`` shape (sample,).
    """
    asked = [name.lower() for name in (columns.label, columns.group) if name and not name.isdigit()]
    source = read_cells(Path(path), (*_CLASS_HEADINGS, *asked))
    ignored = _positions(source, columns.ignore)
    group = _position(source, columns.group) if columns.group else None
    split, roles = _stored_split(source, ignored)
    free = [n for n in range(len(source.names)) if n not in (*ignored, group, split)]
    label = _position(source, columns.label) if columns.label else _class_column(source, free)
    class_names, labels, on_classes = _classes(source, label, columns)
    on_groups = []
    if group is None and roles is None:
        taken = (label, *_positions(source, columns.features))
        group = _group_column(source, [n for n in free if n not in taken], labels)
        if group is not None:
            name = source.names[group]
            on_groups = [
                f"Rows of one {name} stay on one side. To split them, --ignore that column."
            ]
    free = [n for n in free if n not in (label, group)]
    features, left_out = _features(source, free, labels, columns)
    table = FeatureTable(
        np.column_stack(list(features.values())),
        labels,
        class_names,
        tuple(source.names[position] or f"column {position + 1}" for position in features),
        groups=None if group is None else _groups(source, group),
        roles=roles,
        notes=(*source.notes, *on_classes, *on_groups, *left_out),
    )
    return _without_gaps(table, source, list(features), skip=columns.skip_incomplete)


def _position(source: TextTable, name: str) -> int:
    found = [n for n, each in enumerate(source.names) if each == name.strip()]
    found = found or [
        n for n, each in enumerate(source.names) if _match_key(each) == _match_key(name)
    ]
    if len(found) > 1:
        raise ImgfeatError(
            f"{source.path} has {len(found)} columns {name!r}. Give a number from 1."
        )
    if found:
        return found[0]
    if name.isdecimal() and 1 <= int(name) <= len(source.names):
        return int(name) - 1
    known = _list_names(source, range(len(source.names)))
    raise ImgfeatError(f"{source.path} has no column {name!r}. Choose from {known}.")


def _positions(source: TextTable, names: Sequence[str]) -> list[int]:
    """A name that is no column's may be a list with commas."""
    parts = (
        part for name in names for part in ([name] if name in source.names else name.split(","))
    )
    return [_position(source, part.strip()) for part in parts]


def _match_key(text: str) -> str:
    """A key that is blind to case, spacing, letter width, unseen marks and a full stop."""
    words = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return "".join(filter(str.isprintable, words)).removesuffix(".")


def _list_names(source: TextTable, positions: Sequence[int]) -> str:
    titles = [source.title(position).removeprefix("column ") for position in positions]
    return ", ".join(titles if len(titles) <= 10 else [*titles[:6], "...", *titles[-3:]])


def _encode_column(
    source: TextTable, position: int, none: Sequence[str] = MISSING
) -> tuple[list[str], CategoryCodes]:
    """The distinct cells in natural order, and each row's place among them."""
    text = text_of(source.columns[position])
    distinct = pc.unique(text)
    cells = [_tidy(cell) for cell in distinct.to_pylist()]
    names = sorted({cell for cell in cells if not _is_among(cell, none)}, key=_natural)
    places = {name: place for place, name in enumerate(names)}
    codes = np.array([places.get(cell, -1) for cell in cells], np.intp)
    return names, codes[pc.index_in(text, distinct).to_numpy(zero_copy_only=False)]


def _is_among(cell: str, words: Sequence[str]) -> bool:
    """Letter case does not matter, but Na is sodium and not NA."""
    return cell in words or (cell.lower() in words and cell != "Na")


def _tidy(cell: str) -> str:
    """One spelling for text that looks the same, and for 3 and 3.0."""
    cell = " ".join(unicodedata.normalize("NFC", cell).split())
    return re.sub(r"^(-?\d+)[.,]00?$", r"\1", cell)


def _natural(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold()), name


def _stored_split(
    source: TextTable, ignored: Sequence[int]
) -> tuple[int | None, NDArray[np.uint8] | None]:
    for position, heading in enumerate(source.names):
        if heading.lower() in _SPLIT_HEADINGS and position not in ignored:
            names, codes = _encode_column(source, position)
            roles = np.array([*(_ROLES.get(name.lower(), 0) for name in names), 0], np.uint8)[codes]
            if Role.TEST in roles and not roles.all():
                raise ImgfeatError(
                    f"{source.path}, {source.place(int(roles.argmin()))}, {source.title(position)} "
                    f"names no set. Write train, validation or test, or give --ignore {heading}."
                )
            if Role.TEST in roles:
                return position, roles
    return None, None


def _class_column(source: TextTable, free: Sequence[int]) -> int:
    """The column named like one, or else the only column of words that repeat."""
    named = [n for n in free if source.names[n].lower() in _CLASS_HEADINGS]
    coded = {
        n: _encode_column(source, n)
        for n in named or [n for n in free if _repeats_words(source, n)]
    }
    # Names come before numbers where two columns say the same.
    found = sorted(coded, key=lambda n: not re.search(r"[^\W\d]", "".join(coded[n][0])))
    if found and all(_one_to_one(coded[found[0]][1], coded[other][1]) for other in found[1:]):
        return found[0]
    raise ImgfeatError(
        f"{source.path} does not show which column holds the classes. "
        f"Give --label with one of {_list_names(source, found or free)}."
    )


def _repeats_words(source: TextTable, position: int) -> bool:
    text = text_of(source.columns[position])
    if not 2 <= len(distinct := pc.unique(text)) <= min(len(text) // 2, MOST_CLASSES + 1):
        return False
    cells = [cell for cell in distinct.to_pylist() if not _is_among(cell, MISSING)]
    return len(cells) > 1 and 2 * sum(cell[0].isalpha() for cell in cells) > len(cells)


def _one_to_one(first: CategoryCodes | Numbers, second: CategoryCodes | Numbers) -> bool:
    values, where, inverse = np.unique(first, return_index=True, return_inverse=True)
    return len(np.unique(second)) == len(values) and bool((second[where][inverse] == second).all())


def _classes(
    source: TextTable, position: int, columns: Columns
) -> tuple[tuple[str, ...], CategoryCodes, list[str]]:
    """The class names, each row's class, and notes on how the labels were read."""
    where = f"{source.path}, {source.title(position)}"
    none = [word for word in MISSING if word != "-"]  # a dash may be the class beside +
    if columns.unlabelled is not None:
        none += [word := _tidy(columns.unlabelled), word.lower()]
    names, labels = _encode_column(source, position, none)
    notes = [f"The classes are in {source.title(position)}."]
    if not columns.exact_labels:
        if columns.unlabelled is None and _has_unlabelled_mark(names, where):
            names, labels = _encode_column(source, position, [*none, "-1"])
            notes.append("Rows labelled -1 are unlabelled.")
        usual = _usual_spellings(names, labels, where)
        notes += [f"Read {a!r} as {b!r}." for a, b in zip(names, usual, strict=True) if a != b]
        places = {name: place for place, name in enumerate(dict.fromkeys(usual))}
        names, labels = list(places), np.array([*map(places.get, usual), -1], np.intp)[labels]
    if not 2 <= len(names) <= MOST_CLASSES:
        raise ImgfeatError(
            f"{where} has {len(names)} different labels. "
            f"Give --label with a column of 2 to {MOST_CLASSES} classes."
        )
    return tuple(names), labels, notes


def _has_unlabelled_mark(names: Sequence[str], where: str) -> bool:
    """-1 means no label, as in scikit-learn, unless it is one of two classes or of a scale."""
    if set(names) == {"-1", "0", "1"}:
        raise ImgfeatError(
            f"{where} holds -1, 0 and 1. Give --unlabelled=-1 if -1 means no label, "
            "or --exact-labels if it is a class."
        )
    return len(names) > 2 and [name for name in names if name.startswith("-")] == ["-1"]


def _usual_spellings(names: Sequence[str], labels: CategoryCodes, where: str) -> list[str]:
    """For each name, the commonest of those that look like it."""
    counts, usual = np.bincount(labels[labels >= 0]), dict[str, str]()
    for name in (names[place] for place in np.argsort(-counts, kind="stable")):
        first = usual.setdefault(key := _match_key(name), name)
        is_code = len(set(filter(str.isalpha, key))) < _LEAST_LETTERS_OF_A_WORD
        if is_code and first != name and first.lower() == name.lower():
            raise ImgfeatError(
                f"{where} holds {first!r} and {name!r}. Spell them alike if they are one class, "
                "or give --exact-labels."
            )
    return [usual[_match_key(name)] for name in names]


def _group_column(source: TextTable, free: Sequence[int], labels: CategoryCodes) -> int | None:
    """The coarsest column that says where rows come from, if every class can be split along it."""
    counts = {}
    for position in (n for n in free if _GROUP_HEADING.fullmatch(source.names[n].strip())):
        names, groups = _encode_column(source, position, [""])
        if (groups >= 0).all() and 2 * len(names) <= len(groups):
            pairs = np.unique(np.c_[labels, _groups(source, position)][labels >= 0], axis=0)
            if len(pairs) and np.unique(pairs[:, 0], return_counts=True)[1].min() >= 2:
                counts[position] = len(names)
    return min(counts, key=counts.__getitem__, default=None)


def _groups(source: TextTable, position: int) -> CategoryCodes:
    """Names that look alike are one group: joining two groups never lets rows leak."""
    names, groups = _encode_column(source, position, [""])
    if (groups < 0).any():
        raise ImgfeatError(
            f"{source.path}, {source.place(int(groups.argmin()))}, {source.title(position)} "
            "is empty. Name the group in every row."
        )
    _, joined = np.unique([_match_key(name) for name in names], return_inverse=True)
    return joined.take(groups)


def _features(
    source: TextTable, free: Sequence[int], labels: CategoryCodes, columns: Columns
) -> tuple[dict[int, Numbers], list[str]]:
    """The columns of measurements, and notes on the others."""
    if columns.features:
        asked = _positions(source, columns.features)
        found = numeric_columns(source, [n for n in asked if n in free], columns.decimal)
        if wrong := [n for n in asked if n not in found]:
            raise ImgfeatError(
                f"{source.path}, {source.title(wrong[0])} has no numbers or is used otherwise. "
                "Take it out of --features."
            )
        return found, []
    identifiers = [n for n in free if _IDENTIFIER.fullmatch(source.names[n])]
    found = numeric_columns(source, [n for n in free if n not in identifiers], columns.decimal)
    words = [n for n in free if n not in (*found, *identifiers) and source.names[n]]
    identifiers += [n for n, values in found.items() if _counts_rows(values, source.names, n)]
    known = labels >= 0
    copies = [n for n, values in found.items() if _one_to_one(labels[known], values[known])]
    found = {n: values for n, values in found.items() if n not in (*identifiers, *copies)}
    reasons = {"not numbers": words, "identifiers": identifiers, "the class again": copies}
    notes = [
        f"Left out as {why}: {_list_names(source, those)}."
        for why, those in reasons.items()
        if those
    ]
    if not found:
        raise ImgfeatError(
            " ".join([f"{source.path} has no column of measurements.", *notes, "Give --features."])
        )
    return found, notes


def _counts_rows(values: Numbers, names: Sequence[str], position: int) -> bool:
    """Row numbers give the class away in a table that is sorted by class."""
    if len(values) < _LEAST_NUMBERED_ROWS or (values % 1).any():
        return False
    if position == 0 and any(names) and not names[0]:
        return True  # the index that pandas, R and ImageJ write, perhaps of a selection of rows
    return bool((np.diff(np.sort(values)) == 1).all() or (np.diff(values) == 1).mean() > 0.8)


def _without_gaps(
    table: FeatureTable, source: TextTable, columns: list[int], *, skip: bool
) -> FeatureTable:
    gaps = np.isnan(table.rows)
    is_whole = gaps.sum(axis=1) == 0
    if is_whole.all():
        return table
    row, count = int(is_whole.argmin()), int((~is_whole).sum())
    first = f"{source.place(row)}, {source.title(columns[gaps[row].argmax()])}"
    if skip and is_whole.any():
        return table[is_whole].with_notes(f"Skipped {count} incomplete row(s), first at {first}.")
    raise ImgfeatError(
        f"{source.path}, {first} has no finite number ({count} of {len(gaps)} rows have gaps). "
        "Fill them, --ignore the column, or give --skip-incomplete."
    )
