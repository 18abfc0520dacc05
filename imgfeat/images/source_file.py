"""An image file as it was when a job listed it, so that a later change can be told."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from imgfeat.files.fingerprints import content_stamp, stamp
from imgfeat.images import ReadOptions, further_files


def image_stamp(path: Path) -> str:
    """The stamp of an input, which starts with its size, and of all that is read with it."""
    return ":".join(stamp(file, is_input=True) for file in (path, *further_files(path)))


def image_exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 - it never raises


@dataclass(frozen=True, slots=True)
class SourceFile:
    name: str  # as the job spells it
    path: Path
    options: ReadOptions
    stamp: str
    content: str = field(default="", kw_only=True)  # `read_content`, once work on it has begun

    @property
    def size(self) -> int:
        return int(self.stamp.partition(":")[0] or 0)

    @property
    def origin(self) -> str:
        """Differs if the file would now be read differently."""
        return self.with_options(self.stamp)

    def with_options(self, stamps: str) -> str:
        return f"{stamps} {self.options.axes!a} {self.options.channels!a}"

    def read_content(self) -> str:
        """As the stamp, but the same for a copy."""
        return ":".join(map(content_stamp, (self.path, *further_files(self.path))))

    def has_changed(self) -> bool:
        """Since ``content`` was read. Backup and cloud tools change dates alone."""
        return image_stamp(self.path) != self.stamp and self.read_content() != self.content
