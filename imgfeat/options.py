"""Options that the jobs share. A field here is a keyword of each job and an option of its command.

The docstrings are the commands' help, so this module imports nothing slow.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from imgfeat.errors import ImgfeatError


@dataclass(frozen=True)
class ReadOptions:
    """How image files are read.

    Parameters
    ----------
    axes
        Axis order, such as CYX or ZYX, of files that do not state one.
    channels
        Channels to use, by name or by number from 1: 1,3 or DAPI,GFP.
    """

    axes: str | None = None
    channels: str | None = None

    def __post_init__(self) -> None:
        if self.axes is not None:
            object.__setattr__(self, "axes", _parse_axes(self.axes))


@dataclass(frozen=True)
class RunOptions:
    """Where a job's tasks run.

    Parameters
    ----------
    workers
        Threads to use; by default, every core.
    scheduler
        Address of a dask.distributed scheduler to run on.
    """

    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise ImgfeatError(f"--workers must be 1 or more, not {self.workers}.")


def split_options(keywords: Mapping[str, Any]) -> tuple[ReadOptions, RunOptions]:
    """Sort a job's remaining keywords into the two groups; any other is a ``TypeError``."""
    reading = dict(keywords)
    running = {f.name: reading.pop(f.name) for f in fields(RunOptions) if f.name in reading}
    return ReadOptions(**reading), RunOptions(**running)


def _parse_axes(spelling: str) -> str:
    axes = spelling.strip().upper()
    if not ({"Y", "X"} <= set(axes) <= set("TZCSYX") and len(set(axes)) == len(axes)):
        raise ImgfeatError(
            f"--axes {spelling!r} is not an axis order. Use Y and X, and any of T, Z and C, "
            "once each: CYX or TZYX, for example."
        )
    return axes
