"""How threads that work in the background tell the page of news and of trouble."""

import logging
from collections.abc import Callable
from threading import Condition

from imgfeat.errors import ImgfeatError


class AbandonedError(Exception):
    """Leaves work that is no longer wanted."""


class ChangeCount:
    """Counts changes, so that any number of threads can wait for the next."""

    def __init__(self) -> None:
        self.count, self.is_closed = 0, False
        self._condition = Condition()

    def announce(self) -> None:
        with self._condition:
            self.count += 1
            self._condition.notify_all()

    def close(self) -> None:
        self.is_closed = True
        self.announce()

    def wait(self, until: Callable[[], bool], seconds: float | None = None) -> bool:
        """Whether ``until`` came true in time; once closed, nobody waits."""
        with self._condition:
            self._condition.wait_for(lambda: self.is_closed or until(), seconds)
            return not self.is_closed and until()


def explain(error: Exception) -> str:
    """A line for the page. A fault of ours is logged too, as no caller is there to see it."""
    if isinstance(error, ImgfeatError | OSError):
        return str(error)
    logging.getLogger("imgfeat").error("Unexpected failure", exc_info=error)
    return f"Unexpected {type(error).__name__}: {error}. The terminal shows the details."
