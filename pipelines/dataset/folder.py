"""Replacing a dataset's folder so that a kill at any moment leaves a whole dataset or none."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from imgfeat.errors import ImgfeatError
from imgfeat.files.locks import take_lock
from imgfeat.files.own_folders import is_dataset


class StagingFolder:
    """A hidden folder beside the dataset, which holds the next one and briefly the last."""

    def __init__(self, target: Path) -> None:
        self.target = target
        self._home = target.with_name(f".{target.name}.imgfeat-build")
        self.draft, self._old = self._home / "draft", self._home / "old"
        self.scratch = self._home / "scratch"

    @contextmanager
    def open(self) -> Iterator[None]:
        """Keep other builds out, and clear up after one that was killed."""
        self._check_target()
        refusal = ImgfeatError(f"{self.target} is being built already. Wait for that.")
        with take_lock(self._home / "lock", refusal):
            try:
                self._tidy()
                self._check_target()
                self.draft.mkdir()
                yield
            finally:
                self._tidy()
                shutil.rmtree(self._home, ignore_errors=True)

    def publish(self, outdated: Collection[str]) -> None:
        """Swap the draft in. Whatever else was in the folder stays, apart from ``outdated``."""
        if self.target.exists():
            for folder, subfolders, files in os.walk(self.target):
                links = [name for name in subfolders if Path(folder, name).is_symlink()]
                for path in (Path(folder, name) for name in files + links):
                    name = path.relative_to(self.target).as_posix()
                    if name not in outdated and not os.path.lexists(self.draft / name):
                        link_or_copy(path, self.draft / name)
            self.target.rename(self._old)
        self.draft.rename(self.target)

    def _check_target(self) -> None:
        empty = self.target.is_dir() and not any(self.target.iterdir())
        if self.target.exists() and not empty and not is_dataset(self.target):
            raise ImgfeatError(
                f"{self.target} exists and is not a dataset, so it is left alone. "
                "Choose a new or empty folder."
            )
        if Path.cwd().is_relative_to(self.target):
            raise ImgfeatError(f"{self.target} is replaced whole. Run the build from outside it.")

    def _tidy(self) -> None:
        if self._old.exists() and not self.target.exists():
            self._old.rename(self.target)
        if self._old.exists():
            # Renamed first, so that a half-deleted dataset is never put back.
            shutil.rmtree(self.draft, ignore_errors=True)
            self._old.rename(self.draft)
        if self.draft.exists():
            shutil.rmtree(self.draft)


def link_or_copy(source: Path, target: Path) -> None:
    """Put a file of the last dataset into the next, without copying where links are possible."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)  # a cluster may run a task twice
    try:
        os.link(source, target, follow_symlinks=False)
    except (OSError, NotImplementedError):
        shutil.copy2(source, target, follow_symlinks=False)
