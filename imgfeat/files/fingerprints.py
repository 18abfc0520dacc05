"""Telling that a file has changed without reading it."""

import os
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from imgfeat.images import further_files


def image_stamp(path: Path | str) -> str:
    """The stamp of an input, which starts with its size, and of all that is read with it."""
    return ":".join(stamp(file, is_input=True) for file in (path, *further_files(Path(path))))


def stamp(path: Path | str, *, is_input: bool = False) -> str:
    """Changes whenever a file, or anything in a folder, does; empty if there is no such thing.

    Files out of one archive can share a size and a date, so an input's has the inode's date too.
    """
    try:
        status = os.stat(path)  # noqa: PTH116 - this runs for every file, and pathlib is slow
        if not S_ISDIR(status.st_mode):
            return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns * is_input}"
        count = size = times = 0
        for inner in Path(path).rglob("*"):
            if S_ISREG((status := inner.stat()).st_mode):
                count, size = count + 1, size + status.st_size
                times += status.st_mtime_ns + status.st_ctime_ns * is_input
        return f"{size}:{times}:{count}"
    except OSError:
        return ""
