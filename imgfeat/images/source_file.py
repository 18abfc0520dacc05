"""An image file as it was when a job listed it, so that a later change can be told."""

from dataclasses import dataclass
from pathlib import Path

from imgfeat.files.fingerprints import content_stamp, stamp
from imgfeat.images import ReadOptions, further_files


def image_stamp(path: Path) -> str:
    """The stamp of an input, which starts with its size, and of all that is read with it."""
    return ":".join(stamp(file, is_input=True) for file in (path, *further_files(path)))


@dataclass(frozen=True, slots=True)
class SourceFile:
    name: str  # as the job spells it
    path: Path
    options: ReadOptions
    stamp: str

    @property
    def size(self) -> int:
        return int(self.stamp.partition(":")[0] or 0)

    @property
    def origin(self) -> str:
        """Differs if the file would now be read differently."""
        return self._with_options(self.stamp)

    def content(self) -> str:
        """As `origin`, but the same for a copy."""
        files = self.path, *further_files(self.path)
        return self._with_options(":".join(map(content_stamp, files)))

    def _with_options(self, stamps: str) -> str:
        return f"{stamps} {self.options.axes!a} {self.options.channels!a}"
