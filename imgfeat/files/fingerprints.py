"""Has this file changed? Answers, from the quickest to the surest.

Journals, indexes and datasets store these, so their spelling is part of those formats.
"""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from zlib import crc32

from imgfeat.files.own_folders import is_zarr

_MOST_CHECKED_BYTES = 2**27
_BLOCK_BYTES = 2**18  # stays in the processor's cache


def stamp(path: Path | str, *, is_input: bool = False) -> str:
    """The size and date of a file, or of all in a folder; empty if there is no such thing.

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


def content_stamp(path: Path) -> str:
    """The `crc_stamp` of an input, or its `stamp` if it is too large to read twice."""
    quick = stamp(path)
    return quick if int(quick.partition(":")[0] or 0) > _MOST_CHECKED_BYTES else crc_stamp(path)


def crc_stamp(path: Path | str) -> str:
    """The size and CRC of a file, or of all in a folder, which a copy shares; "" if unreadable."""
    size = crc = 0
    is_folder = os.path.isdir(path)  # noqa: PTH112
    try:
        for part in sorted(filter(Path.is_file, Path(path).rglob("*"))) if is_folder else [path]:
            with open(part, "rb", buffering=0) as file:  # noqa: PTH123
                while block := file.read(_BLOCK_BYTES):
                    size, crc = size + len(block), crc32(block, crc)
    except OSError:
        return ""
    return f"{size}:{crc:08x}"


def identity(path: Path) -> object:
    """Equal for two spellings of one file or folder; some network drives number none."""
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else str(path.resolve()).casefold()


def checksum(path: Path) -> str:
    """SHA-256 of a file, or of a Zarr store's names and files; "" if neither can be read there."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        if is_zarr(path):
            files = {f.relative_to(path).as_posix(): f for f in path.rglob("*") if f.is_file()}
            return digest_of([(name, checksum(files[name])) for name in sorted(files)])
    return ""


def digest_of(facts: object) -> str:
    """SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()
