"""Long jobs that run beside the painting, one at a time, with progress and cancel."""

import time
from collections.abc import Callable
from threading import Lock, Thread
from typing import Literal, NamedTuple

from imgfeat.errors import Failure, ImgfeatError
from imgfeat.pipelines.scheduling import Progress
from imgfeat.pipelines.studio_session.notifications import AbandonedError, ChangeCount, explain

_SECONDS_BETWEEN_REPORTS = 0.1

Work = Callable[[Progress], tuple[str, tuple[Failure, ...]]]  # gives a summary and what it skipped


class BackgroundJob(NamedTuple):
    number: int
    kind: str
    state: Literal["running", "cancelling", "done", "failed", "cancelled"] = "running"
    done: int = 0
    total: int = 0
    message: str = ""
    failures: tuple[Failure, ...] = ()

    @property
    def is_active(self) -> bool:
        return self.state in ("running", "cancelling")


class BackgroundJobs:
    def __init__(self, changes: ChangeCount) -> None:
        self.latest: BackgroundJob | None = None
        self._changes, self._lock, self._reported = changes, Lock(), 0.0
        self._thread: Thread | None = None

    def start(self, kind: str, work: Work) -> None:
        """Start a job, unless one of that kind is running already, as after a double click."""
        with self._lock:
            if self.is_running(kind):
                return
            self.require_idle()
            self.latest = BackgroundJob(self.latest.number + 1 if self.latest else 1, kind)
            self._thread = Thread(target=self._run, args=(work,), daemon=True)
            self._thread.start()
        self._changes.announce()

    def is_running(self, kind: str) -> bool:
        job = self.latest
        return job is not None and job.kind == kind and job.state == "running"

    def require_idle(self) -> None:
        if self.latest and self.latest.is_active:
            raise ImgfeatError("Another job is running. Wait for it, or cancel it.")

    def cancel(self) -> None:
        """The job stops when it next reports progress."""
        self._update(state="cancelling")

    def close(self) -> None:
        self.cancel()
        if self._thread:
            self._thread.join()

    def _run(self, work: Work) -> None:
        try:
            message, failures = work(self._progress)
            self._update(state="done", message=message, failures=failures)
        except AbandonedError:
            self._update(state="cancelled")
        except Exception as error:
            self._update(state="failed", message=explain(error))

    def _progress(self, done: int, total: int) -> None:
        if self.latest and self.latest.state == "cancelling":
            raise AbandonedError
        if time.monotonic() > self._reported + _SECONDS_BETWEEN_REPORTS:
            self._reported = time.monotonic()
            self._update(done=done, total=total)

    def _update(self, **fields: object) -> None:
        with self._lock:
            if self.latest and self.latest.is_active:
                self.latest = self.latest._replace(**fields)  # type: ignore[arg-type]
        self._changes.announce()
