"""The saved models of an output folder, and what the studio remembers of them between sessions."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import count
from os.path import lexists
from pathlib import Path
from threading import RLock
from typing import NamedTuple

from pydantic import BaseModel

from imgfeat.annotations.classes_file import name_key
from imgfeat.errors import ImgfeatError
from imgfeat.files.atomic import replacing
from imgfeat.files.paths import relative_path
from imgfeat.labelling.painting import Painting
from imgfeat.legend import LabelClass, Legend
from imgfeat.model import Model
from imgfeat.model.job_options import as_model

MODEL_SUFFIX = ".imgfeat"
_PLAIN_NAME = re.compile(r"\w[\w .+()-]{0,99}")
_RECORD_FILE = ".session.json"


class ModelOrigin(BaseModel):
    numbers: dict[int, int] = {}  # of the classes in the labels folder, by the model's own
    labels: str = ""  # the digest of the painting that it was fully trained on, if that is known
    is_live: bool = False


class SessionRecord(BaseModel):
    version: int = 1
    folder: str  # of the labels; all paths are relative to the output folder
    last: str | None = None
    segmenting: str | None = None  # the model of a Segment all that has not ended
    origins: dict[str, ModelOrigin] = {}  # by fingerprint


class OpenedModel(NamedTuple):
    path: Path
    model: Model
    origin: ModelOrigin

    def numbers_in(self, painting: Painting) -> dict[int, int]:
        """The painting's number for each class of the model that it has, even if renamed."""
        known, listed = self.origin.numbers, painting.legend.numbers
        own = self.model.legend.classes
        found = {c.number: known.get(c.number) or painting.number_named(c.name) for c in own}
        return {own: number for own, number in found.items() if number and number in listed}

    def named_after(self, painting: Painting) -> Model:
        """The model with the names and colours that its classes have now."""
        return with_classes(self.model, self.numbers_in(painting), painting.legend)


class SavedModels:
    """``opened`` is the model that was saved or opened last. No model file is ever replaced.

    ``gains`` holds the factor that a model file is read with, by its resolved path.
    """

    def __init__(
        self, out: Path, labels: Path, has_labels: bool, gains: Mapping[Path, float]
    ) -> None:
        self.out, self._gains, self._lock = out, gains, RLock()
        self.opened: OpenedModel | None = None
        self.record = SessionRecord(folder=relative_path(labels, self.out))
        self._elsewhere: set[Path] = set()
        with suppress(OSError, ValueError, RecursionError):  # it only saves the user some clicks
            stored = SessionRecord.model_validate(json.loads((out / _RECORD_FILE).read_bytes()))
            if (stored.version, stored.folder) == (self.record.version, self.record.folder):
                self.record = stored
        if not has_labels:  # new labels in an old place may number their classes otherwise
            for origin in self.record.origins.values():
                origin.numbers = {}

    def paths(self) -> list[Path]:
        """The models in the output folder and those that were opened, the newest first."""
        dated = {}
        for path in {*self.out.glob(f"[!.]*{MODEL_SUFFIX}"), *self._elsewhere}:
            with suppress(OSError):
                dated[path] = path.stat().st_mtime_ns
        return sorted(dated, key=lambda path: (-dated[path], path))

    def gain_of(self, path: Path) -> float | None:
        return self._gains.get(path.resolve())

    def load(self, path: Path) -> Model:
        return as_model(path, gain=self.gain_of(path))

    def load_first(self, given: Path | None) -> tuple[Path, Model] | None:
        """The given model, or that of the last session, or else the newest that can be read."""
        if given:
            return given, self.load(given)
        last = [self._locate(self.record.last)] if self.record.last else []
        for path in last + self.paths():
            with suppress(ImgfeatError, OSError):
                return path, self.load(path)
        return None

    def open(self, path: Path, model: Model, painting: Painting) -> None:
        if path.parent.resolve() == self.out.resolve():
            path = self.out / path.name
        origin = self.record.origins.get(model.fingerprint, ModelOrigin())
        numbers = OpenedModel(path, model, origin).numbers_in(painting) | origin.numbers
        self._remember(OpenedModel(path, model, origin.model_copy(update={"numbers": numbers})))

    def save(self, model: Model, origin: ModelOrigin, stem: str, name: str | None = None) -> Path:
        """Save and open a model: under a plain name, or else the first free one like ``stem``."""
        if name is not None and not _PLAIN_NAME.fullmatch(name):
            raise ImgfeatError("Name the model with letters, digits, spaces, dots and dashes.")
        with self._lock:
            if name is not None:
                path = self.out / (name.removesuffix(MODEL_SUFFIX) + MODEL_SUFFIX)
            elif self.opened and self._holds(self.opened.path, model):
                path = self.opened.path
            else:
                path = self.free_path(stem)
            if not path.exists():
                model.save(path)
            elif not self._holds(path, model):
                raise ImgfeatError(f"{path} holds another model already. Choose another name.")
            self._remember(OpenedModel(path, model, origin))
        return path

    def free_path(self, stem: str = "model") -> Path:
        """Maps that outlived their model keep its name taken too."""
        paths = (self.out / name for name in numbered_names(re.sub(r"-\d{1,3}$", "", stem)))
        free = (p for p in paths if not (lexists(f"{p}{MODEL_SUFFIX}") or lexists(f"{p}-maps")))
        return Path(f"{next(free)}{MODEL_SUFFIX}")

    def note_segmenting(self, model: Path | None) -> None:
        with self._lock:
            self._write(
                self.record.model_copy(
                    update={"segmenting": model and relative_path(model, self.out)}
                )
            )

    def interrupted_model(self) -> Path | None:
        """The model of a Segment all that the last session did not finish."""
        return self._locate(self.record.segmenting) if self.record.segmenting else None

    def _holds(self, path: Path, model: Model) -> bool:
        """Whether a file can be read, and is this very model."""
        with suppress(ImgfeatError, OSError):
            return self.load(path).fingerprint == model.fingerprint
        return False

    def _remember(self, opened: OpenedModel) -> None:
        with self._lock:
            self.opened = opened
            self._elsewhere.add(opened.path)
            origins = self.record.origins | {opened.model.fingerprint: opened.origin}
            now = {"last": relative_path(opened.path, self.out), "origins": origins}
            self._write(self.record.model_copy(update=now))

    def _write(self, record: SessionRecord) -> None:
        if record != self.record:
            self.record = record
            with suppress(OSError), replacing(self.out / _RECORD_FILE) as draft:
                draft.write_text(json.dumps(record.model_dump()), encoding="utf-8")

    def _locate(self, relative: str) -> Path:
        return Path(os.path.normpath(self.out / relative))


def numbered_names(name: str) -> Iterator[str]:
    """The name, and then with -2, -3 and so on."""
    return (f"{name}-{number}" if number > 1 else name for number in count(1))


def with_classes(model: Model, numbers: Mapping[int, int], legend: Legend) -> Model:
    """The model with names and colours from a legend; ``numbers`` leads from its own to those."""
    now = {entry.number: entry for entry in legend.classes}
    numbers = {own: number for own, number in numbers.items() if number in now}
    taken = {name_key(now[number].name) for number in numbers.values()}

    def current(entry: LabelClass) -> LabelClass:
        if entry.number in numbers:
            return now[numbers[entry.number]]._replace(number=entry.number)
        # Another class may have been given the name of one that the labels no longer have.
        names = (name for name in numbered_names(entry.name) if name_key(name) not in taken)
        return entry._replace(name=next(names))

    classes = tuple(map(current, model.legend.classes))
    if classes == model.legend.classes:
        return model
    return replace(model, legend=replace(model.legend, classes=classes))
