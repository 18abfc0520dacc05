"""Lists of classes: a name on each line, tables of numbers or colours, YAML and JSON."""

import csv
import json
import re
import unicodedata
from dataclasses import dataclass, field, replace
from itertools import dropwhile
from pathlib import Path
from typing import Any

from imgfeat.annotations.class_tables import read_class_table
from imgfeat.annotations.documents import read_text
from imgfeat.annotations.drawing import Mark
from imgfeat.errors import ImgfeatError
from imgfeat.legend import Legend
from imgfeat.limits import MOST_CLASSES

FILE_NAMES = ("classes.txt", "labelmap.txt", "class_names.txt", "label_names.txt")
# Names that other files might have too, so they count only among the labels or right beside them.
_NEAR_NAMES = (
    *("_classes.csv", "classes.csv", "class_names.csv", "class_dict.csv", "labelmap.csv"),
    *("label_colors.txt", "labels.txt", "classes.json", "class_names.json", "id2label.json"),
    "dataset.json",
)
_YOLO_NAMES = ("obj.names", "classes.names", "_darknet.labels", "labels.txt")
_DOCUMENTS = (".yaml", ".yml", ".json")
_VOIDS = (("void", (224, 224, 192)), ("void", (0, 0, 0)))  # in other colours, a void is a pore
_UNLABELLED_NAMES = ("unlabelled", "unlabeled")
_IGNORED_NAMES = ("__ignore__", "ignored", *_UNLABELLED_NAMES)
_ZERO_NAMES = ("_background_", "__background__", *_UNLABELLED_NAMES)
_VOID_NAMES = ("ignore", "void", *_IGNORED_NAMES)  # of the value 255
_NUMBER_FIRST = re.compile(
    r'"?(?P<number>\d{1,9})(?:\.0)?"?(?P<gap> *(?:[:=,;\t]|- )|[.)] | )\s*(?P<name>\D.*)', re.A
)
_NAME_FIRST = re.compile(r"(?P<name>.*?\S)(?P<gap> *[:=,;\t]\s*| +)(?P<number>\d{1,9})", re.A)
_HEADING = re.compile(r'"?((class|label|category)[ _]?)?names?"?|"?(class|classes|labels?)"?', re.I)
_COLOUR_LINE = re.compile(r"(.*?):\s*(\d{1,3})\s*,\s*(\d{1,3})\s*,\s*(\d{1,3})\s*(?::.*)?", re.A)
_RGB = r'"?(\d{1,3})"?[,;\s]+"?(\d{1,3})"?[,;\s]+"?(\d{1,3})"?'
_NAME_THEN_RGB = re.compile(rf'"?([^\d"].*?)"?\s*[,;\t]\s*{_RGB}[,;]*', re.A)
_RGB_THEN_NAME = re.compile(rf"{_RGB}[,;\s]+(\D.*)", re.A)


@dataclass(frozen=True)
class ClassList:
    """Named classes with their numbers; number 0, if there, is the background.

    Lists with the same classes are equal, wherever they lie.
    """

    source: str = field(compare=False)
    entries: tuple[Mark, ...]
    is_by_position: bool = False  # the list itself states no numbers


def name_key(name: str) -> str:
    """What two spellings of one name share.

    >>> name_key(" Tumor") == name_key("tumor"), name_key("_background_")
    (True, 'background')
    """
    key = unicodedata.normalize("NFC", " ".join(name.split())).casefold()
    return "background" if key in ("_background_", "__background__") else key


def find_classes_file(labels: Path, root: Path | None = None, *, yolo: bool = False) -> Path | None:
    """The list of classes that lies nearest to some labels.

    Parameters
    ----------
    labels
        A label file or a folder of them.
    root
        All the labels, if ``labels`` is a part of them. The search ends two folders above it.
    yolo
        Whether the labels are YOLO's, which has lists of its own.
    """
    start, top = (_folder_of(path) for path in (labels, root or labels))
    inside = [folder for folder in (start, *start.parents) if folder.is_relative_to(top)]
    for height, folder in enumerate([*inside, *top.parents[:2]], 1 - len(inside)):
        names = FILE_NAMES + _YOLO_NAMES * yolo + _NEAR_NAMES * (height < 2)
        own = sorted(folder.glob("*.y*ml"), key=lambda path: path.stem != "data") if yolo else []
        for path in own + [folder / spelt for name in names for spelt in (name, name.capitalize())]:
            if path.is_file() and is_classes_file(path, yolo=yolo):
                return path
        if folder.name and (beside := _list_beside(folder)).is_file():
            return beside
    return None


def _list_beside(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.classes.txt")


def _folder_of(path: Path) -> Path:
    path = path.resolve() if ".." in path.parts else path.absolute()
    return path if path.is_dir() else path.parent


def is_classes_file(path: Path, *, yolo: bool = False) -> bool:
    """Whether a file has the name of a list, and where that leaves doubt, its form too."""
    name, suffix = path.name.lower(), path.suffix.lower()
    if name not in FILE_NAMES + _NEAR_NAMES + _YOLO_NAMES and suffix not in _DOCUMENTS[:2]:
        return False
    if suffix not in _DOCUMENTS and (yolo or name != "labels.txt"):
        return True
    try:
        listed = read_classes(path)
    except ImgfeatError:
        return path.stem == "data"
    return suffix in _DOCUMENTS or not listed.is_by_position or listed.entries[0].number == 0


def read_classes(path: Path) -> ClassList:
    """Read a list of classes. Line n names label n, unless the lines state numbers or colours."""
    text = read_text(path)
    if path.suffix.lower() in _DOCUMENTS:
        return _read_document(path, text)
    if (entries := read_class_table(path, text)) is not None:
        if entries and entries[0].colour:
            return class_list(str(path), _coloured_entries(entries))
        rows = [(entry.number or 0, entry.name or "") for entry in entries]
        return class_list(str(path), _numbered_entries(rows))
    lines = [line.strip() for line in text.splitlines()]
    filled = [line for line in lines if line.strip(",;") and not line.startswith("# ")]
    is_quoted = all(line.endswith('"') for line in filled)  # as `classes_beside` writes them
    if not is_quoted and any(_COLOUR_LINE.fullmatch(line) or "::" in line for line in lines):
        return class_list(str(path), _labelmap_entries(path, lines))
    if table := _colour_table(filled):
        return class_list(str(path), _labelmap_entries(path, table))
    if stated := _stated_numbers(filled):
        return class_list(str(path), _numbered_entries(stated))
    _check_plain_names(path, lines)
    return _by_position(path, lines)


def classes_beside(folder: Path, legend: Legend) -> tuple[Path, bytes]:
    """The path and content of a list that names the classes of this folder of maps alone."""
    quoted = (" ".join(name.split()).replace('"', '""') for name in legend.names)
    lines = map('{},"{}"\n'.format, legend.numbers, quoted)
    return _list_beside(folder), "".join(lines).encode(errors="replace")


def _read_document(path: Path, text: str) -> ClassList:
    """YAML or JSON: a list of names, or a mapping of names from or to numbers."""
    import yaml

    try:
        is_json = path.suffix.lower() == ".json"
        found: Any = (
            json.loads(text, parse_int=str) if is_json else yaml.load(text, yaml.BaseLoader)
        )
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split())[:200]
        raise ImgfeatError(f"{path} cannot be parsed ({cause}). Correct it.") from None
    if isinstance(found, dict):
        keys = [key for key in ("names", "classes", "labels", "id2label") if key in found]
        found = found[keys[0]] if keys else found
    if isinstance(found, list) and all(isinstance(name, str) for name in found):
        return _by_position(path, [" ".join(name.split()) for name in found])
    if isinstance(found, dict) and all(isinstance(name, str) for name in found.values()):
        for pairs in (list(found.items()), [(b, a) for a, b in found.items()]):
            if all(re.fullmatch(r"\d{1,9}", number) for number, _ in pairs):
                rows = [(int(number), " ".join(name.split())) for number, name in pairs]
                return class_list(str(path), _numbered_entries(rows))
    raise ImgfeatError(f"{path} lists no classes. Write them as names: [first, second].")


def _colour_table(lines: list[str]) -> list[str]:
    """Rows of a name and red, green and blue, under any header, as the lines of a labelmap."""
    for form, order in (_NAME_THEN_RGB, (1, 2, 3, 4)), (_RGB_THEN_NAME, (4, 1, 2, 3)):
        body = list(dropwhile(lambda match: not match, map(form.fullmatch, lines)))
        if body and all(body):
            return ["{}:{},{},{}".format(*match.group(*order)) for match in body if match]
    return []


def _by_position(path: Path, names: list[str]) -> ClassList:
    if names[:1] == ["__ignore__"]:  # LabelMe gives it the number -1
        names = names[1:]
    first = 0 if names and names[0].casefold() in _ZERO_NAMES else 1
    rows = [(number, name) for number, name in enumerate(names, first) if name]
    return class_list(str(path), _numbered_entries(rows), is_by_position=True)


def _check_plain_names(path: Path, lines: list[str]) -> None:
    """Refuse a line that looks like no name, as it would shift the names after it."""
    if aside := next((line for line in lines if line.startswith("# ") or line[-1:] == ":"), None):
        raise ImgfeatError(
            f"{path} has the comment {aside[:60]!r}, but line n must name label n. Delete it."
        )
    if lines and _HEADING.fullmatch(lines[0]):
        raise ImgfeatError(
            f"{path} starts with the heading {lines[0]!r}, but line n must name label n. Delete "
            "it, or if it is a class, start each line with its number."
        )
    numbered = [line for line in lines if _is_marked_off(_NUMBER_FIRST.fullmatch(line))]
    if len(numbered) > 1:
        raise ImgfeatError(
            f"{path} numbers some lines, such as {numbered[0][:60]!r}, but not all. "
            "Write each as number: name."
        )


def _stated_numbers(lines: list[str]) -> list[tuple[int, str]] | None:
    """The rows of a list whose lines, under any header, state a number before or after a name.

    >>> _stated_numbers(["0 resin", "2: fibre"]), _stated_numbers(["pore = 2", "grain = 1"])
    ([(0, 'resin'), (2, 'fibre')], [(2, 'pore'), (1, 'grain')])
    >>> _stated_numbers(["10 nm gold", "20 nm silver"]), _stated_numbers(["zone 2", "type 1"])
    (None, None)
    """
    for form, latest_start in (_NUMBER_FIRST, 1), (_NAME_FIRST, 0):
        body = list(dropwhile(lambda match: not match, map(form.fullmatch, lines)))
        rows = [(int(match["number"]), _name_in(match)) for match in body if match]
        if not rows or len(rows) < len(body):
            continue
        counts_classes = min(rows)[0] <= latest_start and len({name for _, name in rows}) > 1
        if counts_classes or all(map(_is_marked_off, body)):
            return rows
    return None


def _is_marked_off(row: re.Match[str] | None) -> bool:
    """Across a mere space, a number may be part of the name."""
    return bool(row and row["gap"].strip(" "))


def _name_in(row: re.Match[str]) -> str:
    """The row of a spreadsheet may have quotes, and further columns."""
    separator = row["gap"].strip(" ")
    if separator not in (",", ";", "\t") or len(row["name"]) > csv.field_size_limit():
        return row["name"]
    return next(csv.reader([row["name"]], delimiter=separator))[0].strip()


def _numbered_entries(rows: list[tuple[int, str]]) -> list[Mark]:
    if any(number == 255 and name.casefold() not in _VOID_NAMES for number, name in rows):
        levels = sorted(rows)  # as 255 is no class number, these are shades of grey
        if len(levels) <= MOST_CLASSES and levels[-1][0] == 255:
            ranked = enumerate(levels, int(levels[0][0] > 0))
            return [Mark(name, rank, (grey, grey, grey)) for rank, (grey, name) in ranked]
    ignored = {0: _UNLABELLED_NAMES, 255: _VOID_NAMES}
    return [Mark(name, n, ignored=name.casefold() in ignored.get(n, ())) for n, name in rows]


def _labelmap_entries(path: Path, lines: list[str]) -> list[Mark]:
    rows = []
    for position, line in enumerate(lines, 1):
        match = _COLOUR_LINE.fullmatch(line)
        if not line.strip(",;") or (line.startswith("#") and not match):
            continue
        if not match or not match[1].strip() or max(map(int, match.groups()[1:])) > 255:
            raise ImgfeatError(
                f"{path}, line {position}: {line[:60]!r} is not a class and its colour. "
                "Write it as name:red,green,blue:: with values up to 255."
            )
        rows.append(Mark(match[1].strip(), colour=(int(match[2]), int(match[3]), int(match[4]))))
    return _coloured_entries(rows)


def _coloured_entries(rows: list[Mark]) -> list[Mark]:
    """Rows that state no numbers count from 0 if the first is the background."""
    keys = [(name_key(row.name or ""), row.colour) for row in rows]
    opens_with_zero = any(name == "background" or rgb == (0, 0, 0) for name, rgb in keys[:1])
    entries = []
    for at, (row, key) in enumerate(zip(rows, keys, strict=True), 0 if opens_with_zero else 1):
        ignored = key[0] in _IGNORED_NAMES or key in _VOIDS or row.number == 255
        entries.append(
            replace(row, number=at if row.number is None else row.number, ignored=ignored)
        )
    return entries


def class_list(source: str, entries: list[Mark], *, is_by_position: bool = False) -> ClassList:
    """The entries as a list, having checked that no name, number or colour occurs twice."""
    if not entries:
        raise ImgfeatError(f"{source} names no classes. Write one name on each line.")
    if any((entry.number or 0) > MOST_CLASSES and not entry.ignored for entry in entries):
        raise ImgfeatError(f"{source} has more than {MOST_CLASSES} classes. Merge some of them.")
    if len({entry.number for entry in entries}) < len(entries):
        raise ImgfeatError(f"{source} gives two classes one number. Give each its own.")
    if not all(entry.name for entry in entries):
        raise ImgfeatError(f"{source} has a class without a name. Give it one.")
    names, colours = set(), set()
    for entry in entries:
        key = name_key(entry.name or "")
        if key in names:
            raise ImgfeatError(f"{source} lists {entry.name!r} twice. Give each class one name.")
        if entry.colour and entry.colour in colours:
            raise ImgfeatError(
                f"{source} gives {entry.name!r} another class's colour. Give each its own."
            )
        names.add(key)
        colours.add(entry.colour)
    return ClassList(source, tuple(entries), is_by_position)
