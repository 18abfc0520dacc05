"""Changing Lance tables on a disk that has no hard links, such as exFAT or some network drives.

Lance commits by linking a file, so the tables are changed in a temporary copy and copied back.
"""

import os
import shutil
import weakref
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from imgfeat.errors import ImgfeatError
from imgfeat.files.atomic import replacing
from imgfeat.files.fingerprints import stamp


def has_hard_links(folder: Path) -> bool:
    """Whether a folder's disk can make hard links, which Lance needs to commit."""
    with TemporaryDirectory(prefix=".", dir=folder) as trial:
        Path(trial, "file").touch()
        try:
            os.link(Path(trial, "file"), Path(trial, "link"))
        except OSError:
            return False
    return True


class WorkingCopy:
    """The tables of ``home``, in a temporary folder at ``path`` that lasts as long as this."""

    def __init__(self, home: Path) -> None:
        self._home, self.path = home, Path(mkdtemp(prefix="imgfeat-index-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)
        if not has_hard_links(self.path):
            raise ImgfeatError(
                f"An index needs hard links, which neither {home.parent} nor {self.path.parent} "
                "has. Put the index on another disk, or set TMPDIR to a folder on one."
            )
        for table in home.glob("*.lance"):
            shutil.copytree(table, self.path / table.name, copy_function=shutil.copyfile)
        self._copied = self._stamps()

    def copy_back(self) -> None:
        """A version's file comes after those that it names and goes before them, as in Lance."""
        now = self._stamps()
        for name in sorted(now, key=_commit_order):
            if now[name] != self._copied.get(name):
                with replacing(self._home / name) as draft:
                    shutil.copyfile(self.path / name, draft)
        for name in sorted(self._copied.keys() - now.keys(), key=_commit_order, reverse=True):
            (self._home / name).unlink(missing_ok=True)
        self._copied = now

    def _stamps(self) -> dict[Path, str]:
        files = filter(Path.is_file, self.path.rglob("*"))
        return {path.relative_to(self.path): stamp(path) for path in files}


def _commit_order(name: Path) -> tuple[bool, bool]:
    """Data, then versions, then the hint at the latest version."""
    return "_versions" in name.parts, name.suffix != ".manifest"
