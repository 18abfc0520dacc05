"""Options that the jobs share. A field here is a keyword of each job and an option of its command.

The docstrings are the commands' help, so this module imports nothing slow.
"""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from imgfeat.errors import ImgfeatError

_MICROMETRES = {"nm": 1e-3, "um": 1, "µm": 1, "μm": 1, "mm": 1e3, "cm": 1e4, "m": 1e6, "": 1}


@dataclass(frozen=True)
class ReadOptions:
    """How image files are read.

    Parameters
    ----------
    axes
        Axis order, such as CYX or ZYX, of files that do not state one.
    channels
        Channels to use, by name or by number from 1: 1,3 or DAPI,GFP.
    join
        Join one file for each channel; the part of their names that differs, as in _w{channel}.
    stack
        Take the numbered files of each folder as the slices of one volume.
    pixel_size
        Set the pixel size, in micrometres unless a unit follows: 0.5 or 4nm, or z,y,x.
    """

    axes: str | None = None
    channels: str | None = None
    join: str | None = None
    stack: bool = False
    pixel_size: str | None = None

    def __post_init__(self) -> None:
        if self.axes is not None:
            object.__setattr__(self, "axes", _parse_axes(self.axes))
        if self.join is not None and self.join.count("{channel}") != 1:
            raise ImgfeatError(
                f"--join {self.join!r} does not say where the channel is named. Write {{channel}} "
                "once, as in _w{channel} for a_w1.tif and a_w2.tif."
            )
        for name in "channels", "pixel_size":  # Python may give a number, or several
            if (given := getattr(self, name)) is not None:
                is_single = isinstance(given, str) or not isinstance(given, Iterable)
                object.__setattr__(self, name, ",".join(map(str, [given] if is_single else given)))
        if self.pixel_size is not None:
            parse_pixel_size(self.pixel_size)

    def arguments(self) -> list[str]:
        """The command line that says the same.

        >>> ReadOptions(stack=True, pixel_size=(2, 1, 1)).arguments()
        ['--stack', '--pixel-size=2,1,1']
        """
        given = ((f"--{f.name.replace('_', '-')}", getattr(self, f.name)) for f in fields(self))
        return [name if value is True else f"{name}={value}" for name, value in given if value]


AS_STATED = ReadOptions()  # files are read as they describe themselves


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


def parse_pixel_size(spelling: str) -> tuple[float, ...]:
    """Micrometres along y and x, or along z, y and x.

    >>> parse_pixel_size("2 mm"), parse_pixel_size("40, 4, 4nm")
    ((2000.0, 2000.0), (0.04, 0.004, 0.004))
    """
    match = re.fullmatch(rf"([\d\s.,e+-]+)({'|'.join(_MICROMETRES)})", spelling.strip().lower())
    try:
        sides = (
            [float(part) * _MICROMETRES[match[2]] for part in match[1].split(",")] if match else []
        )
    except ValueError:
        sides = []
    if len(sides) not in (1, 3) or not all(0 < side < math.inf for side in sides):
        raise ImgfeatError(
            f"--pixel-size {spelling!r} is not a size. Give one number, or three for z,y,x, with "
            "a decimal point, and nm, um, mm, cm or m after the last: 0.5 or 40,4,4nm."
        )
    return (*sides, *sides)[: max(len(sides), 2)]


def _parse_axes(spelling: str) -> str:
    axes = spelling.strip().upper()
    if not ({"Y", "X"} <= set(axes) <= set("TZCSYX") and len(set(axes)) == len(axes)):
        raise ImgfeatError(
            f"--axes {spelling!r} is not an axis order. Use Y and X, and any of T, Z and C, "
            "once each: CYX or TZYX, for example."
        )
    return axes
