"""One writer at a time."""

from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout


def take_lock(path: Path, refusal: Exception) -> AbstractContextManager[object]:
    """Lock the file at ``path``, or raise ``refusal`` at once if it is locked already.

    Any thread may end the lock by leaving the result's ``with`` block, and a killed process does.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(path, timeout=0, thread_local=False).acquire()
    except Timeout:
        raise refusal from None
