"""Paths as stored files spell them."""

import os
from pathlib import Path


def relative_path(path: Path, start: Path | str) -> str:
    """The way from a folder to a path, with forward slashes, so that both can move together.

    On another Windows drive there is no such way, and the path is given whole.
    """
    try:
        return Path(os.path.relpath(path, start)).as_posix()
    except ValueError:
        return path.absolute().as_posix()
