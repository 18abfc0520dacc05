"""An image file as it was when a job listed it, so that a later change can be told."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from imgfeat.files.fingerprints import content_stamp, digest_of, stamp
from imgfeat.images import ReadOptions, image_files


def image_stamp(path: Path, options: ReadOptions) -> str:
    """The stamp of an input, which starts with its size, and of all that is read with it."""
    return _join_stamps(
        [stamp(file, is_input=True) for file in image_files(path, options)], options
    )


def _join_stamps(stamps: list[str], options: ReadOptions) -> str:
    """A volume may have thousands of files, whose stamps are too long to store."""
    if len(stamps) == 1 or not (options.join or options.stack):
        return ":".join(stamps)
    return f"{sum(int(one.partition(':')[0] or 0) for one in stamps)}:{digest_of(stamps)}"


def image_exists(path: Path, options: ReadOptions) -> bool:
    """Whether the file behind an image is there; its path may name a series or a set of files."""
    return os.path.exists(image_files(path, options)[0])  # noqa: PTH110 - it never raises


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
        further = replace(self.options, axes=None, channels=None).arguments()
        return " ".join([stamps, ascii(self.options.axes), ascii(self.options.channels), *further])

    def read_content(self) -> str:
        """As the stamp, but the same for a copy."""
        files = [self.path] if self._is_alone() else image_files(self.path, self.options)
        # A file of many series would be read through once for each.
        is_series = len(files) == 1 and files[0] != self.path
        return _join_stamps(list(map(stamp if is_series else content_stamp, files)), self.options)

    def has_changed(self) -> bool:
        """Since ``content`` was read. Backup and cloud tools change dates alone."""
        is_touched = not self._is_alone() and image_stamp(self.path, self.options) != self.stamp
        return is_touched and self.read_content() != self.content

    def _is_alone(self) -> bool:
        """Whether it is one untouched file, which spares looking for sidecars again."""
        return stamp(self.path, is_input=True) == self.stamp != ""
