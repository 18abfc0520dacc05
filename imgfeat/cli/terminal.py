"""Progress and messages on stderr, so that stdout holds results alone."""

import sys
from collections.abc import Callable, Iterable
from typing import TypeVar

from imgfeat.errors import Failure

Result = TypeVar("Result")


def say(message: str) -> None:
    """Print a message on stderr."""
    print(message, file=sys.stderr)


def exit_status(failures: Iterable[Failure], *, any_done: bool = True) -> int:
    """Print each failure on a line of its own, and give the status that they amount to."""
    failures = list(failures)
    for failure in failures:
        say(f"imgfeat: {failure.message}")
    if not any_done:
        return 2
    return 1 if failures else 0


def run_job(title: str, job: Callable[..., Result], *groups: object) -> Result:
    """Call a job with the fields of each group of options as keywords; a terminal gets a bar."""
    keywords = {name: value for group in groups for name, value in vars(group).items()}
    if not sys.stderr.isatty():
        return job(**keywords)
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True, markup=False), transient=True) as bar:
        task = bar.add_task(title, total=None)
        return job(**keywords, progress=lambda done, of: bar.update(task, completed=done, total=of))
