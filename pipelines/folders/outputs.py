"""A job that writes files for each image: named safely, and resumable."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

from imgfeat.errors import Failure
from imgfeat.files.fingerprints import stamp
from imgfeat.files.own_folders import claims_in
from imgfeat.images import ImageFile
from imgfeat.images.source_file import SourceFile
from imgfeat.pipelines.folders.journal import Journal, JournalRecord
from imgfeat.pipelines.folders.naming import output_stems, stem_key
from imgfeat.pipelines.folders.overwrite_checks import check_targets, remove, remove_drafts
from imgfeat.pipelines.folders.runner import process_files
from imgfeat.pipelines.scheduling import Execution, Progress, Runner
from imgfeat.version import __version__


@dataclass(frozen=True, slots=True)
class InputFile(SourceFile):
    stem: str  # of its outputs, within each product's folder


class TileProgress(NamedTuple):
    done: int
    total: int


class ImageOutputs(NamedTuple):
    paths: list[str]  # within the output folder
    findings: Any  # for the journal to remember, as JSON


class Job(Protocol):
    """What is done to each image. It pickles, and is used from many threads at once."""

    kind: ClassVar[str]  # jobs of different kinds can share an output folder
    most_pixels_in_a_task: ClassVar[int]

    @property
    def out(self) -> Path: ...

    @property
    def products(self) -> tuple[str, ...]:
        """The folders in ``out`` that get files for each image."""

    def settings(self, name: str) -> str:
        """All that the results depend on, besides the input itself."""

    def run(
        self, image: ImageFile, file: InputFile, runner: Runner
    ) -> Iterator[TileProgress | ImageOutputs]:
        """Write the files, and yield them last."""


@dataclass(frozen=True)
class Outcome:
    """How a run over a folder ended."""

    out: Path
    written: int  # images done by this run
    skipped: int  # images whose outputs were already current
    failures: tuple[Failure, ...]

    @property
    def done(self) -> int:
        return self.written + self.skipped

    def __str__(self) -> str:
        parts = {"already current": self.skipped, "failed": len(self.failures)}
        others = "".join(f", {count:,} {what}" for what, count in parts.items() if count)
        return f"{self.written:,} image{'s' * (self.written != 1)} done{others}"


class FolderRun:
    """One job over some files."""

    def __init__(self, job: Job, files: Sequence[SourceFile], progress: Progress | None) -> None:
        self._job, self._progress = job, progress or (lambda done, total: None)
        self._journal = Journal(job.out, job.kind)
        stems = output_stems([file.name for file in files])
        self.files = [
            InputFile(file.name, file.path, file.options, file.stamp, stem)
            for file, stem in zip(files, stems, strict=True)
        ]
        self._failures: dict[str, Failure] = {}

    @contextmanager
    def run_all(
        self, execution: Execution, *, files: Sequence[str] = (), reads: Sequence[Path] = ()
    ) -> Iterator[Outcome]:
        """Do every image, then keep the folder locked while the caller adds its own ``files``."""
        out, names = self._job.out, [*self._job.products, *files]
        # What earlier runs wrote counts too, as their stale files are removed.
        targets = sorted({*names, *claims_in(out, self._job.kind)})
        check_targets(out, targets, [*(file.path for file in self.files), *reads])
        with self._journal:
            self._journal.claim(names)
            due = [file for file in self.files if not self._is_current(file)]
            self._run(due, execution)
            remove_drafts(out, self._job.products)
            failures = tuple(self._failures[name] for name in sorted(self._failures))
            yield Outcome(out, len(due) - len(failures), len(self.files) - len(due), failures)

    def record(self, name: str) -> JournalRecord:
        """Of an image that is done."""
        record = self._journal.find(name)
        assert record is not None
        return record

    def records(self) -> Iterator[JournalRecord]:
        """Of the images that are done, in order of name."""
        return (self.record(file.name) for file in self.files if file.name not in self._failures)

    def _run(self, due: list[InputFile], execution: Execution) -> None:
        job, total = self._job, len(self.files)
        self._progress(done := total - len(due), total)
        with closing(process_files(job.run, due, execution, job.most_pixels_in_a_task)) as parts:
            for file, part in parts:
                if isinstance(part, TileProgress):
                    self._progress(*(part if total == 1 else (done, total)))
                    continue
                if isinstance(part, Failure):
                    self._failures[file.name] = part
                else:
                    self._record(file, part)
                self._progress(done := done + 1, total)

    def _origin(self, file: InputFile) -> str:
        facts = f"{__version__}|{file.path}|{file.stamp}|{self._job.settings(file.name)}"
        return blake2b(os.fsencode(facts), digest_size=12).hexdigest()

    def _is_current(self, file: InputFile) -> bool:
        record, products = self._journal.find(file.name), self._job.products
        if record is None or (record.stem, record.origin) != (file.stem, self._origin(file)):
            return False
        wanted = [path for path in record.outputs if path.partition("/")[0] in products]
        return {path.partition("/")[0] for path in wanted} == set(products) and all(
            stamp(f"{self._job.out}/{path}") == record.outputs[path] for path in wanted
        )

    def _record(self, file: InputFile, written: ImageOutputs) -> None:
        """Keep an earlier run's other outputs if they still hold; remove them if they do not."""
        outputs = {path: stamp(f"{self._job.out}/{path}") for path in written.paths}
        origin, earlier = self._origin(file), self._journal.find(file.name)
        if earlier and (earlier.stem, earlier.origin) == (file.stem, origin):
            outputs = earlier.outputs | outputs
        elif earlier and (earlier.stem == file.stem or stem_key(earlier.stem) not in self._stems):
            for path, recorded in earlier.outputs.items():
                is_stale = path not in outputs and self._journal.covers(path)
                if is_stale and recorded and stamp(self._job.out / path) == recorded:
                    remove(self._job.out / path)
        self._journal.add(JournalRecord(file.name, file.stem, origin, outputs, written.findings))

    @cached_property
    def _stems(self) -> set[str]:
        return {stem_key(file.stem) for file in self.files}
