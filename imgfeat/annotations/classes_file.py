"""Lists of classes: one name a line, or the labelmap.txt of VOC and CVAT."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from imgfeat.annotations.documents import read_text
from imgfeat.annotations.drawing import Mark
from imgfeat.errors import ImgfeatError
from imgfeat.limits import MOST_CLASSES

FILE_NAMES = ("classes.txt", "labelmap.txt", "class_names.txt", "label_names.txt")
_VOC_VOID = ("void", (224, 224, 192))  # in any other colour, a void is a pore
_UNLABELLED_NAMES = ("unlabelled", "unlabeled")
_IGNORED_NAMES = ("__ignore__", "ignored", *_UNLABELLED_NAMES)
_ZERO_NAMES = ("_background_", "__background__", *_UNLABELLED_NAMES)
_NUMBERED_LINE = re.compile(r"(\d{1,9})( *[:=,;\t]|[.)] | )\s*(\D.*)", re.A)
_COLOUR_LINE = re.compile(r"(.*?):\s*(\d{1,3})\s*,\s*(\d{1,3})\s*,\s*(\d{1,3})\s*(?::.*)?", re.A)


@dataclass(frozen=True)
class ClassList:
    """Named classes with their numbers; number 0, if there, is the background."""

    source: str
    entries: tuple[Mark, ...]


def name_key(name: str) -> str:
    """What two spellings of one name share.

    >>> name_key(" Tumor") == name_key("tumor"), name_key("_background_")
    (True, 'background')
    """
    key = unicodedata.normalize("NFC", " ".join(name.split())).casefold()
    return "background" if key in ("_background_", "__background__") else key


def find_classes_file(labels: Path) -> Path | None:
    """The list inside the labels folder, else beside it, else beside the folder that holds it."""
    labels = labels.resolve() if ".." in labels.parts else labels.absolute()
    start = labels if labels.is_dir() else labels.parent
    for folder in (start, *start.parents[:2]):
        for name in FILE_NAMES:
            if (folder / name).is_file():
                return folder / name
    return None


def read_classes(path: Path) -> ClassList:
    """Line n names label n; a labelmap or a list that opens with ``_background_`` counts from 0."""
    lines = [line.strip() for line in read_text(path).splitlines()]
    if any(_COLOUR_LINE.fullmatch(line) or "::" in line for line in lines):
        return checked_list(str(path), _labelmap_entries(path, lines))
    if lines[:1] == ["__ignore__"]:  # LabelMe gives it the number -1
        del lines[0]
    if comment := next((line for line in lines if line.startswith("# ")), None):
        raise ImgfeatError(
            f"{path} has the comment {comment[:60]!r}, but line n must name label n. Delete it."
        )
    first = 0 if lines and lines[0].casefold() in _ZERO_NAMES else 1
    rows = _self_numbered(lines) or enumerate(lines, first)
    entries = [
        Mark(name, number, ignored=number == 0 and name.casefold() in _UNLABELLED_NAMES)
        for number, name in rows
        if name
    ]
    return checked_list(str(path), entries)


def _self_numbered(lines: list[str]) -> list[tuple[int, str]] | None:
    """The rows of a list in which every line states its number.

    >>> _self_numbered(["0 resin", "2: fibre"]), _self_numbered(["10 nm gold", "20 nm gold"])
    ([(0, 'resin'), (2, 'fibre')], None)
    """
    matches = [_NUMBERED_LINE.fullmatch(line) for line in lines if line]
    rows = [(int(match[1]), match[2], match[3]) for match in matches if match]
    # After a mere space the number may be part of the name, unless the list starts at 0.
    if len(rows) < len(matches) or (rows and rows[0][0] and any(row[1] == " " for row in rows)):
        return None
    return [(number, name) for number, _, name in rows]


def _labelmap_entries(path: Path, lines: list[str]) -> list[Mark]:
    rows = []
    for position, line in enumerate(lines, 1):
        match = _COLOUR_LINE.fullmatch(line)
        if not line or (line.startswith("#") and not match):
            continue
        if not match or not match[1].strip() or max(map(int, match.groups()[1:])) > 255:
            raise ImgfeatError(
                f"{path}, line {position}: {line[:60]!r} is not a class and its colour. "
                "Write it as name:red,green,blue:: with values up to 255."
            )
        rows.append((match[1].strip(), (int(match[2]), int(match[3]), int(match[4]))))
    opens_with_zero = any(not any(rgb) or name_key(name) == "background" for name, rgb in rows[:1])
    return [
        Mark(
            name,
            number,
            colour,
            ignored=name_key(name) in _IGNORED_NAMES or (name, colour) == _VOC_VOID,
        )
        for number, (name, colour) in enumerate(rows, 0 if opens_with_zero else 1)
    ]


def checked_list(source: str, entries: list[Mark]) -> ClassList:
    if not entries:
        raise ImgfeatError(f"{source} names no classes. Write one name on each line.")
    if any((entry.number or 0) > MOST_CLASSES and not entry.ignored for entry in entries):
        raise ImgfeatError(f"{source} has more than {MOST_CLASSES} classes. Merge some of them.")
    if len({entry.number for entry in entries}) < len(entries):
        raise ImgfeatError(f"{source} gives two classes one number. Give each its own.")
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
    return ClassList(source, tuple(entries))
