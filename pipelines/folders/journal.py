"""What an output folder holds and what it was made from, so that a run can be taken up again.

The journal is a file of JSON lines: for each run a header, with the top-level names that imgfeat
has claimed in the folder, then a record for each finished image. A later line replaces an earlier.
"""

import json
import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, Self

from imgfeat.errors import ImgfeatError
from imgfeat.files.atomic import replacing
from imgfeat.files.locks import take_lock
from imgfeat.files.own_folders import JOURNALS, claims_in, journal_headers
from imgfeat.pipelines.folders.naming import stem_key

VERSION = 2


class JournalSource(NamedTuple):
    """An input as it was when its outputs were made."""

    path: str
    relative: str  # to the output folder, so that both can move together
    stamp: str
    content: str

    def is_at(self, other: "JournalSource") -> bool:
        return self.path == other.path or self.relative == other.relative


class JournalRecord(NamedTuple):
    name: str  # of the input, relative to the input folder
    stem: str
    settings: str  # a digest of the model and the options that change results
    outputs: dict[str, str]  # the stamp of each file, by its path within the output folder
    findings: Any  # whatever the job wants to remember, as JSON
    source: JournalSource | None = None  # version 1 had none


def model_of(folder: Path, kind: str = "segment") -> str | None:
    """The fingerprint of the model of the last run that began in an output folder, if known."""
    return next((header.get("model") for header in reversed(journal_headers(folder, kind))), None)


class Journal:
    """The open journal of an output folder, which no other run can use meanwhile."""

    def __init__(self, folder: Path, kind: str) -> None:
        self._folder, self._path = folder, folder / JOURNALS / f"{kind}.jsonl"
        self._places: dict[str, int] = {}  # records stay on disk, so memory stays flat
        self._names_by_stem: dict[str, str] = {}
        self._claimed: set[str] = set()
        self._model: str | None = None
        self._replaced = 0

    def __enter__(self) -> Self:
        busy = f"Another run is writing to {self._folder}. Wait, or choose another folder."
        with ExitStack() as resources:
            resources.enter_context(take_lock(self._path.with_suffix(".lock"), ImgfeatError(busy)))
            self._file = resources.enter_context(self._path.open("a+b"))
            self._read()
            self._claimed = claims_in(self._folder, self._path.stem)
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *problem: object) -> None:
        with self._resources:
            if not any(problem) and self._replaced > len(self._places):
                self._compact()

    def begin_run(self, claims: Iterable[str], model: str | None) -> None:
        self._claimed.update(claims)
        self._model = model
        self._append(self._header())

    def covers(self, path: str) -> bool:
        """Whether a recorded path lies in a claimed folder, as it does unless it was edited."""
        parts = Path(path).parts
        return len(parts) > 1 and parts[0] in self._claimed and ".." not in parts

    def add(self, record: JournalRecord) -> None:
        """No fsync: an output that a power cut has lost no longer has its recorded stamp."""
        self._append(record)

    def find(self, name: str) -> JournalRecord | None:
        if name not in self._places:
            return None
        self._file.seek(self._places[name])
        name, stem, settings, outputs, findings, *rest = json.loads(self._file.readline())
        source = JournalSource(*rest[0]) if rest else None
        return JournalRecord(name, stem, settings, outputs, findings, source)

    def find_by_stem(self, stem: str) -> JournalRecord | None:
        """Of the image that last wrote to a stem, which may have had another name."""
        record = self.find(self._names_by_stem.get(stem_key(stem), ""))
        return record if record and stem_key(record.stem) == stem_key(stem) else None

    def _header(self) -> dict[str, Any]:
        return {"version": VERSION, "claims": sorted(self._claimed), "model": self._model}

    def _append(self, entry: JournalRecord | dict[str, Any]) -> None:
        names = entry[:2] if isinstance(entry, JournalRecord) else ()
        self._index(self._file.seek(0, os.SEEK_END), *names)
        self._file.write(json.dumps(entry).encode() + b"\n")
        self._file.flush()

    def _index(self, place: int, name: str = "", stem: str = "") -> None:
        # Taken out first, so that compacting keeps the order of the lines.
        self._replaced += self._places.pop(name, None) is not None or not name
        if name:
            self._places[name], self._names_by_stem[stem_key(stem)] = place, name

    def _read(self) -> None:
        place = self._file.seek(0)
        line = b"\n"
        for line in self._file:
            match _parse(line):
                case {"version": int(version)} if version > VERSION:
                    raise ImgfeatError(
                        f"{self._folder} was written by a newer imgfeat (format {version}). "
                        "Upgrade, or choose another folder."
                    )
                case dict():
                    self._index(place)
                case [str(name), str(stem), str(), dict(), _, *rest]:
                    match rest:
                        case [] | [[str(), str(), str(), str()]]:
                            self._index(place, name, stem)
            place += len(line)
        if not line.endswith(b"\n"):  # a kill cut it short
            self._file.write(b"\n")

    def _compact(self) -> None:
        with replacing(self._path) as draft, draft.open("wb") as file:
            file.write(json.dumps(self._header()).encode() + b"\n")
            for place in self._places.values():
                self._file.seek(place)
                file.write(self._file.readline())
            self._file.close()  # Windows replaces no open file


def _parse(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None
