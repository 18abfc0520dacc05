"""Takes a folder of images through a job: named safely, batched, resumable, on every core."""

import errno
import math
import os
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

from imgfeat import __version__
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.files.fingerprints import stamp
from imgfeat.files.own_folders import claims_in
from imgfeat.images import ImageFile, ReadOptions, open_image
from imgfeat.images.source_file import image_stamp
from imgfeat.pipelines.folders.journal import Journal, JournalRecord
from imgfeat.pipelines.folders.naming import output_stems, stem_key
from imgfeat.pipelines.folders.overwrite_checks import check_targets, remove, remove_drafts
from imgfeat.pipelines.scheduling import ClusterError, Execution, Progress, Runner, task

_MOST_PIXELS_UNSPREAD = 2**21
_BATCH_FILES = 32
_BATCH_BYTES = 2**20
_BATCH_SECONDS = 0.5  # small files can hold large images, and Ctrl-C waits for a running batch
_BATCHES_PER_WORKER = 4  # at the least, so that the cores finish together
# Tiny images are mostly Python's work, over which threads only fight, so their batches take turns.
_MOST_TINY_PIXELS = 2**13
_TINY_TURN = threading.Lock()


class InputFile(NamedTuple):
    """An input that has to be done."""

    name: str
    path: str
    stem: str
    origin: str
    size: int


class Job(Protocol):
    """What is done to each image. It pickles, and is used from many threads at once."""

    kind: ClassVar[str]  # jobs of different kinds can share an output folder

    @property
    def out(self) -> Path: ...

    @property
    def reading(self) -> ReadOptions: ...

    @property
    def products(self) -> tuple[str, ...]:
        """The folders in ``out`` that get files for each image."""

    @property
    def most_pixels_in_a_task(self) -> int:
        """Larger images are done one at a time, which bounds memory."""

    def settings(self, name: str) -> str:
        """All that the results depend on, besides the input itself."""

    def run(
        self, image: ImageFile, entry: InputFile, runner: Runner, progress: Progress | None
    ) -> tuple[list[str], Any]:
        """Write the files; give their paths within ``out``, and findings to remember."""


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
    """One job over inputs given as paths by relative name."""

    def __init__(self, job: Job, inputs: dict[str, str], progress: Progress | None) -> None:
        self._job, self._inputs, self._progress = job, inputs, progress
        self._journal = Journal(job.out, job.kind)
        self._stems = output_stems(list(inputs))
        self._stem_keys: set[str] = set()
        self._written = self._skipped = 0
        self._failures: dict[str, Failure] = {}
        self._large: list[InputFile] = []
        self._handed_back: deque[InputFile] = deque()

    @contextmanager
    def run_all(
        self, execution: Execution, *, files: Sequence[str] = (), reads: Sequence[Path] = ()
    ) -> Iterator[Outcome]:
        """Do every image, then keep the folder locked while the caller adds its own ``files``."""
        out, names = self._job.out, [*self._job.products, *files]
        # What earlier runs wrote counts too, as their stale files are removed.
        check_targets(
            out, sorted({*names, *claims_in(out, self._job.kind)}), [*self._inputs.values(), *reads]
        )
        with self._journal:
            self._journal.claim(names)
            self._report_progress()
            self._run_small(execution)
            for entry in self._large:
                self._run_large(entry, execution)
            remove_drafts(out, self._job.products)
            failures = tuple(self._failures[name] for name in sorted(self._failures))
            yield Outcome(out, self._written, self._skipped, failures)

    def records(self) -> Iterator[JournalRecord]:
        """Of the images that are done, in order of name."""
        for name in self._inputs:
            if name not in self._failures and (record := self._journal.find(name)):
                yield record

    def _run_small(self, execution: Execution) -> None:
        shared = execution.share(self._job)
        most_pixels = self._job.most_pixels_in_a_task
        if len(self._inputs) < (2 if execution.scheduler is None else execution.workers):
            most_pixels = min(most_pixels, _MOST_PIXELS_UNSPREAD)  # few files, so tiles go round
        entries = self._entries()
        while True:
            tasks = (
                task(_run_batch, shared, batch, execution.inner_runner, most_pixels)
                for batch in self._batches(entries, execution.workers)
            )
            with closing(execution.stream(tasks)) as batches:
                for results, large, left in batches:
                    self._large += large
                    self._handed_back += left
                    self._finish(results)
            if not self._handed_back:
                return

    def _entries(self) -> Iterator[InputFile]:
        for (name, path), stem in zip(self._inputs.items(), self._stems, strict=True):
            input_stamp = image_stamp(Path(path))
            facts = f"{__version__}|{path}|{input_stamp}|{self._job.settings(name)}"
            origin = blake2b(os.fsencode(facts), digest_size=12).hexdigest()
            entry = InputFile(name, path, stem, origin, int(input_stamp.partition(":")[0] or 0))
            if self._is_current(entry):
                self._skipped += 1
                self._report_progress()
            else:
                yield entry

    def _is_current(self, entry: InputFile) -> bool:
        record = self._journal.find(entry.name)
        if record is None or (record.stem, record.origin) != (entry.stem, entry.origin):
            return False
        wanted = {
            path: recorded
            for path, recorded in record.outputs.items()
            if path.partition("/")[0] in self._job.products
        }
        return {path.partition("/")[0] for path in wanted} == set(self._job.products) and all(
            stamp(f"{self._job.out}/{path}") == recorded for path, recorded in wanted.items()
        )

    def _batches(self, entries: Iterator[InputFile], workers: int) -> Iterator[list[InputFile]]:
        batch: list[InputFile] = []
        size, left = 0, len(self._inputs)
        for entry in entries:
            batch.append(entry)
            size, left = size + entry.size, left - 1
            fair_share = (left - self._skipped) // (workers * _BATCHES_PER_WORKER)
            if size >= _BATCH_BYTES or len(batch) >= min(_BATCH_FILES, fair_share):
                yield batch
                batch, size = [], 0
                while self._handed_back:
                    yield [self._handed_back.popleft()]
        if batch:
            yield batch
        while self._handed_back:
            yield [self._handed_back.popleft()]

    def _finish(self, results: list[JournalRecord | Failure]) -> None:
        records = [
            self._supersede(result) for result in results if isinstance(result, JournalRecord)
        ]
        self._journal.add(records)
        self._written += len(records)
        self._failures |= {result.name: result for result in results if isinstance(result, Failure)}
        self._report_progress()

    def _supersede(self, record: JournalRecord) -> JournalRecord:
        """Keep an earlier run's other outputs if they still hold; remove them if they do not."""
        earlier = self._journal.find(record.name)
        if earlier is None:
            return record
        others = {path: was for path, was in earlier.outputs.items() if path not in record.outputs}
        if (earlier.stem, earlier.origin) == (record.stem, record.origin):
            return record._replace(outputs=others | record.outputs)
        if earlier.stem != record.stem:
            self._stem_keys = self._stem_keys or set(map(stem_key, self._stems))
            if stem_key(earlier.stem) in self._stem_keys:
                return record  # the files now belong to another input
        for path, recorded in others.items():
            stale = self._job.out / path
            if recorded and stamp(stale) == recorded and self._journal.covers(path):
                remove(stale)
        return record

    def _report_progress(self) -> None:
        if self._progress is not None:
            self._progress(self._written + self._skipped + len(self._failures), len(self._inputs))

    def _run_large(self, entry: InputFile, execution: Execution) -> None:
        cancellations = []

        def report_tiles(done: int, total: int) -> None:
            try:
                if self._progress is not None and len(self._inputs) == 1:
                    self._progress(done, total)
                else:
                    self._report_progress()
            except Exception as reason:
                cancellations.append(reason)
                raise

        result = _attempt(self._job, entry, execution, report_tiles, math.inf)
        if cancellations:  # whatever its type, it is no failure of this image
            raise cancellations[0]
        assert result is not None
        self._finish([result])


def _run_batch(
    job: Job, batch: list[InputFile], runner: Runner, most_pixels: int
) -> tuple[list[JournalRecord | Failure], list[InputFile], list[InputFile]]:
    """Give the results, the images that are too large for a task, and those not reached."""
    results, large, left = [], [], deque(batch)
    with _TINY_TURN if len(batch) > 1 and _is_tiny(job, batch[0]) else nullcontext():
        deadline = time.monotonic() + _BATCH_SECONDS
        while left and (len(left) == len(batch) or time.monotonic() < deadline):
            entry = left.popleft()
            if result := _attempt(job, entry, runner, None, most_pixels):
                results.append(result)
            else:
                large.append(entry)
    return results, large, list(left)


def _is_tiny(job: Job, entry: InputFile) -> bool:
    if entry.size > _MOST_TINY_PIXELS * 8:
        return False
    try:
        image = open_image(Path(entry.path), job.reading)
    except (ImgfeatError, OSError):
        return False
    return math.prod(image.shape) * len(image.planes) <= _MOST_TINY_PIXELS


def _attempt(
    job: Job,
    entry: InputFile,
    runner: Runner,
    progress: Progress | None,
    most_pixels: float,
) -> JournalRecord | Failure | None:
    try:
        image = open_image(Path(entry.path), job.reading)
        if math.prod(image.shape) * len(image.planes) > most_pixels:
            return None
        paths, findings = job.run(image, entry, runner, progress)
    except ClusterError:
        raise
    except ImgfeatError as error:
        return Failure(entry.name, str(error))
    except MemoryError:
        return Failure(
            entry.name, f"{entry.path} ran out of memory. Use fewer --workers or a smaller --tile."
        )
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise OSError(
                f"The disk of {job.out} is full. Free some space and run this again to carry on."
            ) from None
        return Failure(entry.name, f"{entry.path} could not be done: {error}.")
    outputs = {path: stamp(f"{job.out}/{path}") for path in paths}
    return JournalRecord(entry.name, entry.stem, entry.origin, outputs, findings)
