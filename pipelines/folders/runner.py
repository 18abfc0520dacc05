"""Takes many files through one function, on every core; a file that fails stops no other."""

import errno
import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, pairwise
from statistics import median
from typing import Any, NamedTuple, TypeVar

from imgfeat.errors import Failure, ImgfeatError
from imgfeat.images import ImageFile, in_memory, open_image
from imgfeat.images.normalisation import PixelSample, sample_pixels
from imgfeat.images.source_file import SourceFile
from imgfeat.pipelines.scheduling import ClusterError, Execution, Runner, WorkerProcesses, task

MOST_WHOLE_PIXELS = 2**26  # more are neither held in memory nor written as PNG
_MOST_PIXELS_UNSPREAD = 2**21
_BATCH_FILES = 32
_BATCH_BYTES = 2**20
_BATCH_SECONDS = 0.5  # small files can hold large images, and Ctrl-C waits for a running batch
_BATCHES_PER_WORKER = 4  # at the least, so that the cores finish together
_TRIAL_FILES, _LEAST_TRIALS = 32, 8  # a folder of fewer trials' worth is left to threads
_PROCESS_START_SECONDS = 1.5  # with their imports, and some margin

File = TypeVar("File", bound=SourceFile)
FileResult = TypeVar("FileResult")
FileFunction = Callable[[ImageFile, File, Runner], Iterable[FileResult]]


class _FileRun(NamedTuple):
    file: Any
    parts: list[Any]  # none if the image is too large for a task
    waited_seconds: float  # for which the thread did not run, mostly for want of Python's lock


def process_files(
    function: FileFunction[File, FileResult],
    files: Sequence[File],
    execution: Execution,
    most_pixels: float = MOST_WHOLE_PIXELS,
) -> Generator[tuple[File, FileResult | Failure], None, None]:
    """Give all that ``function`` yields for each file, file after file, in no fixed order.

    A `Failure` ends and voids a file's parts. Small files share a task. Images of more than
    ``most_pixels`` come last and one at a time, with their tiles as the tasks, which bounds memory.
    Each file comes with its ``content``, and one that changes meanwhile fails.
    """
    if len(files) < (2 if execution.scheduler is None else execution.workers):
        most_pixels = min(most_pixels, _MOST_PIXELS_UNSPREAD)  # few files, so tiles go round
    large = []
    with closing(_run_small(function, files, execution, most_pixels)) as runs:
        for file, parts, _ in runs:
            large += [] if parts else [file]
            yield from ((file, part) for part in parts)
    for file in map(_with_content, large):
        yield from ((file, part) for part in _attempt(function, file, execution, math.inf))


def first_results(
    function: FileFunction[File, FileResult], files: Sequence[File], execution: Execution, most: int
) -> tuple[list[FileResult], list[Failure]]:
    """The first ``most`` parts, in the order of the files, and the failures on the way."""
    tasks = (task(_run_batch, function, [file], Runner(), math.inf) for file in files)
    parts: list[FileResult] = []
    failures: list[Failure] = []
    with closing(execution.stream(tasks)) as results:
        for part in chain.from_iterable(runs[0].parts for runs, _ in results):
            (failures if isinstance(part, Failure) else parts).append(part)
            if len(parts) == most:
                break
    return parts, failures


def sample_middle_plane(image: ImageFile, *_: object) -> list[PixelSample]:
    """A `FileFunction` that gives one sample of an image's pixels."""
    return [sample_pixels(in_memory(image.planes[len(image.planes) // 2]))]


def _run_small(
    function: FileFunction[File, Any],
    files: Sequence[File],
    execution: Execution,
    most_pixels: float,
) -> Generator[_FileRun, None, None]:
    """On the execution's threads or cluster, or in processes if threads wait for each other."""
    shared, workers, lost = execution.share(function), execution.workers, 0.0
    if execution.scheduler is None and workers > 1 and len(files) >= _LEAST_TRIALS * _TRIAL_FILES:
        count = max(_TRIAL_FILES, 2 * workers)
        trial, files = files[:count], files[count:]
        yield from (runs := list(_run_batches(shared, trial, execution, most_pixels)))
        lost = median(run.waited_seconds for run in runs) * len(files) / workers
    done = set()
    if lost > _PROCESS_START_SECONDS:
        # What goes wrong there is left to the threads: a filter may be known to this process only.
        with suppress(Exception), WorkerProcesses(workers, function) as processes:
            for run in _run_batches(processes.shared, files, processes, most_pixels):
                if not (run.parts and isinstance(run.parts[-1], Failure)):
                    done.add(run.file.name)
                    yield run
    left = [file for file in files if file.name not in done]
    yield from _run_batches(shared, left, execution, most_pixels)


def _run_batches(
    shared: Any, files: Sequence[File], execution: Execution, most_pixels: float
) -> Iterator[_FileRun]:
    waiting = deque(files)
    while waiting:
        tasks = (
            task(_run_batch, shared, batch, execution.inner_runner, most_pixels)
            for batch in _batches(waiting, execution.workers)
        )
        with closing(execution.stream(tasks)) as results:
            for runs, not_reached in results:
                waiting.extendleft(reversed(not_reached))
                yield from runs


def _batches(waiting: deque[File], workers: int) -> Iterator[list[File]]:
    while waiting:
        batch, most = [waiting.popleft()], len(waiting) // (workers * _BATCHES_PER_WORKER)
        while len(batch) < min(most, _BATCH_FILES) and sum(f.size for f in batch) < _BATCH_BYTES:
            batch.append(waiting.popleft())
        yield batch


def _run_batch(
    function: FileFunction[File, Any], batch: list[File], runner: Runner, most_pixels: float
) -> tuple[list[_FileRun], list[File]]:
    """Give what was done, and the files that were not reached."""
    runs, deadline = [], time.monotonic() + _BATCH_SECONDS
    for listed in batch:
        start, file = _idle_seconds(), _with_content(listed)
        parts = list(_attempt(function, file, runner, most_pixels))
        runs.append(_FileRun(file, parts, _idle_seconds() - start))
        if time.monotonic() >= deadline:
            break
    return runs, batch[len(runs) :]


def _idle_seconds() -> float:
    return time.perf_counter() - time.thread_time()


def _with_content(file: File) -> File:
    return replace(file, content=file.read_content())


def _attempt(
    function: FileFunction[File, FileResult], file: File, runner: Runner, most_pixels: float
) -> Iterator[FileResult | Failure]:
    """Nothing for an image that is too large. The last part waits until the file is checked."""
    changed = f"{file.path} changed while it was being read. Run again when it is complete."
    try:
        image = open_image(file.path, file.options)
        if math.prod(image.shape) * len(image.planes) <= most_pixels:
            for part, following in pairwise(chain(function(image, file, runner), [None])):
                assert part is not None
                is_mixed = following is None and file.has_changed()
                yield Failure(file.name, changed) if is_mixed else part
    except ClusterError:
        raise
    except (ImgfeatError, MemoryError, OSError) as error:
        yield Failure(file.name, changed if file.has_changed() else explain_error(file, error))


def explain_error(file: SourceFile, error: Exception) -> str:
    """The message for a file that failed. A full disk is raised instead, which ends the run."""
    if isinstance(error, MemoryError):
        return f"{file.path} ran out of memory. Use fewer --workers."
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):  # no file would fare better
        raise OSError("The output's disk is full. Free some space and run this again to carry on.")
    return f"{file.path} could not be done: {error}." if isinstance(error, OSError) else str(error)
