"""The files that an index is to hold, and what a run did to them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from imgfeat.errors import Failure
from imgfeat.files.fingerprints import image_stamp, stamp
from imgfeat.images import ReadOptions, find_images, further_files
from imgfeat.index.manifest import IndexManifest

_MOST_CHECKED_BYTES = 2**27


@dataclass(frozen=True)
class Changes:
    """Numbers of files."""

    added: int = 0
    replaced: int = 0
    unchanged: int = 0
    removed: int = 0
    failures: tuple[Failure, ...] = ()
    notes: tuple[str, ...] = ()


class SourceFile(NamedTuple):
    name: str  # as the manifest spells it
    path: Path
    options: ReadOptions
    stamp: str

    @property
    def origin(self) -> str:
        """Differs if the file would now be read differently."""
        return f"{self.stamp} {self.options.axes!a} {self.options.channels!a}"

    @property
    def size(self) -> int:
        return int(self.stamp.partition(":")[0] or 0)

    def content(self) -> str:
        """As `origin`, but the same for a copy."""
        checksums = map(_checksum, (self.path, *further_files(self.path)))
        return self._replace(stamp=":".join(checksums)).origin


def _checksum(path: Path) -> str:
    """It starts with the size. A large file or a Zarr store goes by its size and date."""
    if path.is_dir() or (size := path.stat().st_size) > _MOST_CHECKED_BYTES:
        return stamp(path)
    return f"{size}:{crc32(path.read_bytes()):08x}"


def list_files(manifest: IndexManifest, source: str, index: Path) -> list[SourceFile]:
    root = manifest.locate(source)
    start, files = len(os.fspath(root).rstrip(os.sep)), []
    for path in find_images(root, exclude=index):
        text = os.fspath(path)
        name = source + text[start:].replace(os.sep, "/")
        if source.endswith("../.."):  # a way up and down again has a shorter spelling
            name = Path(os.path.relpath(text, manifest.home)).as_posix()
        if options := manifest.options_for(name):
            files.append(SourceFile(name, path, options, image_stamp(path)))
    return files


def digest(files: Sequence[SourceFile]) -> str:
    return sha256(os.fsencode("\0".join(f"{f.name}\0{f.origin}" for f in files))).hexdigest()
