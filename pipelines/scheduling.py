"""Where Dask tasks run: on this machine's threads or processes, or on a cluster."""

import logging
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing import Pipe
from typing import Any, Self, cast

import cv2
from dask import threaded
from dask.base import compute
from dask.delayed import Delayed, delayed
from dask.local import get_sync
from dask.system import CPU_COUNT
from threadpoolctl import threadpool_limits

from imgfeat.errors import ImgfeatError
from imgfeat.options import RunOptions
from imgfeat.version import __version__

Progress = Callable[[int, int], None]  # (done, total); raising inside it cancels the job

_TASKS_AHEAD_PER_WORKER = 4
_CONNECT_SECONDS = 10


class ClusterError(ImgfeatError):
    """The cluster has failed, which is no fault of any one input."""


def task(function: Callable[..., Any], *arguments: Any) -> Delayed:
    """A delayed call whose arguments Dask passes on as they are, unless they are delayed too.

    Plain ``dask.delayed`` takes lists and dataclasses apart to look for tasks, which is slow.
    """
    inputs = {place: value for place, value in enumerate(arguments) if isinstance(value, Delayed)}
    fixed = [None if place in inputs else value for place, value in enumerate(arguments)]
    call = partial(_call, __version__, function, fixed, tuple(inputs))
    name = getattr(function, "__name__", "task")
    key = f"{name}-{os.urandom(16).hex()}"
    return cast(Delayed, delayed(call, name=name)(*inputs.values(), dask_key_name=key))


def _call(
    version: str,
    function: Callable[..., Any],
    fixed: list[Any],
    places: tuple[int, ...],
    *inputs: Any,
) -> Any:
    if version != __version__:
        raise ClusterError(f"A worker has imgfeat {__version__}, not {version}. Install the same.")
    given = dict(zip(places, inputs, strict=True))
    return function(*(given.get(place, value) for place, value in enumerate(fixed)))


class _SerialLibraries:
    """Holds BLAS and OpenCV to one thread for as long as any execution is open."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._restore = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._restore.enter_context(threadpool_limits(1, user_api="blas"))
                self._restore.callback(cv2.setNumThreads, cv2.getNumThreads())
                cv2.setNumThreads(1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._restore.close()


_SERIAL_LIBRARIES = _SerialLibraries()


class Runner:
    """Runs tasks one by one in the calling thread, as a task on a cluster must."""

    def keep(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The result of a call, as an argument for many tasks: on a cluster it stays there."""
        return function(*arguments)

    def share(self, value: Any) -> Any:
        """A value as an argument for many tasks, which a cluster is sent only once."""
        return self.keep(_itself, value)

    def stream(self, tasks: Iterable[Delayed]) -> Generator[Any, None, None]:
        """Give the results of independent tasks in order, drawing only a few tasks ahead."""
        yield from map(_run_here, tasks)


class Execution(Runner):
    """Runs delayed tasks while open: on ``workers`` threads, or on the cluster at ``scheduler``.

    A task that has tasks of its own to run is given ``execution.inner_runner`` for them.
    """

    def __init__(self, workers: int | None = None, scheduler: str | None = None) -> None:
        self._threads: int = RunOptions(workers).workers or CPU_COUNT
        self.scheduler = scheduler
        self.workers = self._threads
        self._client: Any = None
        self._resources = ExitStack()
        self._this_thread = threading.local()

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            if self.scheduler is not None:
                self._client = _connect(self.scheduler)
                resources.callback(_disconnect, self._client)
                self._count_workers()
            resources.enter_context(_SERIAL_LIBRARIES)
            self._pool = ThreadPoolExecutor(self._threads, "imgfeat", self._reset_thread)
            resources.callback(self._pool.shutdown, wait=False, cancel_futures=True)
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def inner_runner(self) -> Runner:
        """What a task runs its own tasks on; threads that are idle take a share of them."""
        return self if self._client is None else Runner()

    def compute(self, *tasks: Any) -> tuple[Any, ...]:
        """Run the tasks as one graph, so that what they share is computed once."""
        if self._client is None:
            # Given the name "threads", Dask would import all of distributed to look for a client.
            return tuple(compute(*tasks, scheduler=threaded.get, pool=self._pool))
        with self._explain_losses():
            return tuple(compute(*tasks, scheduler=self._client))

    def keep(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self._client is None:
            return function(*arguments)
        with self._explain_losses():
            return self._client.persist(task(function, *arguments))

    def stream(self, tasks: Iterable[Delayed]) -> Generator[Any, None, None]:
        running: deque[tuple[Delayed, Any]] = deque()
        abandoned = threading.Event()
        try:
            with self._explain_losses():
                for call in tasks:
                    running.append((call, self._submit(call, abandoned)))
                    while running and (running[0][1].done() or self._is_full(len(running))):
                        yield self._first_result(running)
                while running:
                    yield self._first_result(running)
        finally:
            abandoned.set()
            self._abandon([future for _, future in running])

    def _first_result(self, running: deque[tuple[Delayed, Any]]) -> Any:
        if abandoned := getattr(self._this_thread, "abandoned", None):  # called by a task
            if abandoned.is_set():
                raise CancelledError
            # A worker that only waited for tasks queued behind its own would wait for ever.
            for place in range(len(running)):
                call, future = running[place]
                if not running[0][1].done() and future.cancel():
                    done: Future[Any] = Future()
                    done.set_result(_run_here(call))
                    running[place] = call, done
        result = running[0][1].result()
        running.popleft()
        return result

    @contextmanager
    def _explain_losses(self) -> Iterator[None]:
        if self._client is None:
            yield
            return
        from distributed import KilledWorker
        from distributed.client import ClosedClientError
        from distributed.comm.core import CommClosedError

        try:
            yield
        except KilledWorker:
            raise ClusterError(
                f"Several workers at {self.scheduler} died on one task. Give them more memory."
            ) from None
        except (CancelledError, ClosedClientError, CommClosedError):
            raise ClusterError(
                f"The scheduler at {self.scheduler} was lost. Start it and run this again."
            ) from None

    def _submit(self, call: Delayed, abandoned: threading.Event) -> Any:
        if self._client is not None:
            return self._client.compute(call)
        return self._pool.submit(self._run_on_thread, abandoned, call)

    def _run_on_thread(self, abandoned: threading.Event, call: Delayed) -> Any:
        self._this_thread.abandoned = abandoned
        try:
            return _run_here(call)
        finally:
            self._reset_thread()

    def _reset_thread(self) -> None:
        self._this_thread.abandoned = threading.Event()

    def _is_full(self, in_flight: int) -> bool:
        if in_flight >= _TASKS_AHEAD_PER_WORKER * self.workers and self._client is not None:
            self._count_workers()  # a batch queue hands out workers long after the start
        return in_flight >= _TASKS_AHEAD_PER_WORKER * self.workers

    def _count_workers(self) -> None:
        self.workers = max(1, sum(self._client.nthreads().values()))

    def _abandon(self, futures: list[Any]) -> None:
        if self._client is None:
            # Started tasks are waited for, so that nothing is written after the job has ended.
            wait([future for future in futures if not future.cancel()])
        elif futures and self._client.status == "running":
            self._client.cancel(futures)


class WorkerProcesses(Execution):
    """Runs streams in processes of this machine, for tasks that are mostly Python's own work.

    They are reached through pipes, so no port is open. ``shared`` stands for the given value,
    which each is sent once. Unlike multiprocessing, loky does not run the user's script again.
    """

    def __init__(self, workers: int, value: Any) -> None:
        super().__init__(workers)
        self._value, self.shared = value, task(_shared_value)

    def __enter__(self) -> Self:
        from joblib.externals.loky import ProcessPoolExecutor

        ends = [self._resources.enter_context(end) for end in Pipe(duplex=False)]
        self._pool = pool = ProcessPoolExecutor(
            self.workers, initializer=_start_process, initargs=[self._value, ends[0]]
        )
        self._resources.callback(pool.shutdown, kill_workers=True)
        return self

    @property
    def inner_runner(self) -> Runner:
        return Runner()

    def _submit(self, call: Delayed, abandoned: threading.Event) -> Any:
        return self._pool.submit(_run_here, call)

    def _abandon(self, futures: list[Any]) -> None:
        """Closing kills the processes."""


_SHARED: list[Any] = []  # in a worker process


def _start_process(value: Any, from_parent: Any) -> None:
    def end_with_parent() -> None:
        with suppress(EOFError, OSError):  # nothing is sent, but even a kill closes the pipe
            from_parent.recv_bytes()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to deal with
    _SERIAL_LIBRARIES.__enter__()
    _SHARED.append(value)


def _shared_value() -> Any:
    return _SHARED[0]


def _itself(value: Any) -> Any:
    return value


def _run_here(call: Delayed) -> Any:
    return get_sync(dict(call.dask), call.key)


def _disconnect(client: Any) -> None:
    """Quietly: a client that has lost its scheduler logs a traceback as it gives up."""
    log = logging.getLogger("distributed.client")
    was_disabled, log.disabled = log.disabled, True
    try:
        client.close()
    finally:
        log.disabled = was_disabled


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ImgfeatError("--scheduler needs: pip install 'imgfeat[cluster]'") from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(
            f"No Dask scheduler answers at {address} ({error}). "
            "Give the address that `dask scheduler` printed, such as tcp://127.0.0.1:8786."
        ) from None
