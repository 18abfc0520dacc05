"""Takes many files through one function, on every core; a file that fails stops no other."""

import errno
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from itertools import chain
from typing import Any, TypeVar

from imgfeat.errors import Failure, ImgfeatError
from imgfeat.images import ImageFile, in_memory, open_image
from imgfeat.images.normalisation import PixelSample, sample_pixels
from imgfeat.images.source_file import SourceFile
from imgfeat.pipelines.scheduling import ClusterError, Execution, Runner, task

MOST_WHOLE_PIXELS = 2**26  # more are neither held in memory nor written as PNG
_MOST_PIXELS_UNSPREAD = 2**21
_BATCH_FILES = 32
_BATCH_BYTES = 2**20
_BATCH_SECONDS = 0.5  # small files can hold large images, and Ctrl-C waits for a running batch
_BATCHES_PER_WORKER = 4  # at the least, so that the cores finish together
# Tiny images are mostly Python's work, over which threads only fight, so their batches take turns.
_MOST_TINY_PIXELS = 2**13
_TINY_TURN = threading.Lock()

File = TypeVar("File", bound=SourceFile)
FileResult = TypeVar("FileResult")
FileFunction = Callable[[ImageFile, File, Runner], Iterable[FileResult]]


def process_files(
    function: FileFunction[File, FileResult],
    files: Sequence[File],
    execution: Execution,
    most_pixels: float = MOST_WHOLE_PIXELS,
) -> Generator[tuple[File, FileResult | Failure], None, None]:
    """Give all that ``function`` yields for each file, file after file, in no fixed order.

    A `Failure` ends and voids a file's parts. Small files share a task. Images of more than
    ``most_pixels`` come last and one at a time, with their tiles as the tasks, which bounds memory.
    """
    if len(files) < (2 if execution.scheduler is None else execution.workers):
        most_pixels = min(most_pixels, _MOST_PIXELS_UNSPREAD)  # few files, so tiles go round
    shared, waiting, large = execution.share(function), deque(files), []
    while waiting:
        tasks = (
            task(_run_batch, shared, batch, execution.inner_runner, most_pixels)
            for batch in _batches(waiting, execution.workers)
        )
        with closing(execution.stream(tasks)) as results:
            for parts, too_large, not_reached in results:
                large += too_large
                waiting.extendleft(reversed(not_reached))
                yield from parts
    for file in large:
        yield from _attempt(function, file, execution, math.inf)


def first_results(
    function: FileFunction[File, FileResult], files: Sequence[File], execution: Execution, most: int
) -> tuple[list[FileResult], list[Failure]]:
    """The first ``most`` parts, in the order of the files, and the failures on the way."""
    tasks = (task(_run_batch, function, [file], Runner(), math.inf) for file in files)
    parts: list[FileResult] = []
    failures: list[Failure] = []
    with closing(execution.stream(tasks)) as results:
        for _, part in chain.from_iterable(result[0] for result in results):
            (failures if isinstance(part, Failure) else parts).append(part)
            if len(parts) == most:
                break
    return parts, failures


def sample_middle_plane(image: ImageFile, *_: object) -> list[PixelSample]:
    return [sample_pixels(in_memory(image.planes[len(image.planes) // 2]))]


def _batches(waiting: deque[File], workers: int) -> Iterator[list[File]]:
    while waiting:
        batch, most = [waiting.popleft()], len(waiting) // (workers * _BATCHES_PER_WORKER)
        while len(batch) < min(most, _BATCH_FILES) and sum(f.size for f in batch) < _BATCH_BYTES:
            batch.append(waiting.popleft())
        yield batch


def _run_batch(
    function: FileFunction[File, Any], batch: list[File], runner: Runner, most_pixels: float
) -> tuple[list[tuple[File, Any]], list[File], list[File]]:
    """Give the parts, the images that are too large for a task, and those not reached."""
    parts: list[tuple[File, Any]] = []
    large, left = [], deque(batch)
    with _TINY_TURN if len(batch) > 1 and _is_tiny(batch[0]) else nullcontext():
        deadline = time.monotonic() + _BATCH_SECONDS
        while left and (len(left) == len(batch) or time.monotonic() < deadline):
            file = left.popleft()
            parts += (own := list(_attempt(function, file, runner, most_pixels)))
            large += [] if own else [file]
    return parts, large, list(left)


def _is_tiny(file: SourceFile) -> bool:
    if file.size > _MOST_TINY_PIXELS * 8:
        return False
    try:
        image = open_image(file.path, file.options)
    except (ImgfeatError, OSError):
        return False
    return math.prod(image.shape) * len(image.planes) <= _MOST_TINY_PIXELS


def _attempt(
    function: FileFunction[File, FileResult], file: File, runner: Runner, most_pixels: float
) -> Iterator[tuple[File, FileResult | Failure]]:
    """Nothing for an image that is too large."""
    try:
        image = open_image(file.path, file.options)
        if math.prod(image.shape) * len(image.planes) <= most_pixels:
            for part in function(image, file, runner):
                yield file, part
    except ClusterError:
        raise
    except (ImgfeatError, MemoryError, OSError) as error:
        yield file, Failure(file.name, _explain(file, error))


def _explain(file: SourceFile, error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"{file.path} ran out of memory. Use fewer --workers."
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):  # no file would fare better
        raise OSError("The output's disk is full. Free some space and run this again to carry on.")
    return f"{file.path} could not be done: {error}." if isinstance(error, OSError) else str(error)
