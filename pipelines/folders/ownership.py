"""Whose a file in an output folder is: this image's, another image's, or the user's."""

import os
import shutil
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from imgfeat.errors import Failure
from imgfeat.files.atomic import replacing
from imgfeat.files.fingerprints import crc_stamp, stamp
from imgfeat.files.own_folders import JOURNALS
from imgfeat.files.paths import relative_path
from imgfeat.images.source_file import SourceFile
from imgfeat.pipelines.folders.journal import JournalRecord, JournalSource


def output_stamp(path: str) -> str:
    """A stamp for a quick look, then a checksum for a copy that has lost its date."""
    return f"{stamp(path)} {crc_stamp(path)}"


def write_unless_edited(path: Path, content: bytes, overwrite: bool) -> tuple[Failure, ...]:
    """Write a small file at the top of an output folder; a copy beside the journal tells edits."""
    copy = path.parent / JOURNALS / path.name
    now, last = (each.read_bytes() if each.is_file() else b"" for each in (path, copy))
    if not overwrite and now not in (b"", last, content):
        message = (
            f"{path} is not as imgfeat wrote it, so it is kept, though it may not fit the maps. "
            "Move it elsewhere, or give --overwrite to replace it."
        )
        return (Failure(path.name, message),)
    path.unlink(missing_ok=True)  # after a kill, the old one would differ from the new copy
    for each in copy, path:
        with replacing(each) as draft:
            draft.write_bytes(content)
    return ()


class OutputFolder:
    """The files of one run's folder, by their paths within it, against what the journal says."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.drafts = f".{os.urandom(4).hex()}.draft"  # this run's, in each product's folder
        self._places = cache(self._find_places)
        self._make_folder = cache(lambda folder: Path(folder).mkdir(parents=True, exist_ok=True))

    def source_of(self, file: SourceFile) -> JournalSource:
        folder, name = os.path.split(file.path)
        real, relative = (f"{each}/{name}" for each in self._places(folder))
        return JournalSource(real, relative, file.stamp, file.content)

    def _find_places(self, folder: str) -> tuple[str, str]:
        real = Path(folder).resolve()
        return real.as_posix(), relative_path(real, self.path.resolve())

    def is_same_image(self, file: SourceFile, record: JournalRecord) -> bool:
        """In the same place, if perhaps edited; or the same content, if perhaps moved."""
        was, now = record.source, self.source_of(file)
        if was is None:  # journals of version 1 cannot tell
            return True
        return was.is_at(now) or was.content == (file.content or file.read_content())

    def current_stamp(self, path: str, recorded: str) -> str | None:
        """What to record of a file that is as it was written; None if it is changed or gone."""
        (was, _, crc), now = recorded.partition(" "), stamp(f"{self.path}/{path}")
        if now and (now == was or (crc and crc == crc_stamp(f"{self.path}/{path}"))):
            return f"{now} {crc}"
        return None

    def find_edited(self, paths: Iterable[str], *known: Mapping[str, str]) -> str | None:
        """The first that holds something, and is not as any of the ``known`` stamps say."""
        for path in paths:
            # A power cut leaves empty files, which are nobody's work.
            if stamp(f"{self.path}/{path}").partition(":")[0] not in ("", "0") and not any(
                self.current_stamp(path, stamps[path]) for stamps in known if path in stamps
            ):
                return path
        return None

    def remove(self, path: str) -> None:
        """A store is first moved among the drafts, as half of one would look edited."""
        target = self.path / path
        if target.is_dir() and not target.is_symlink():
            self._make_folder(drafts := self.path / path.partition("/")[0] / self.drafts)
            shutil.rmtree(target.rename(drafts / f".{os.urandom(4).hex()}"))
        else:
            target.unlink(missing_ok=True)

    def publish(self, draft: str, path: str) -> None:
        self._make_folder(f"{self.path}/{path}".rpartition("/")[0])
        os.replace(f"{self.path}/{draft}", f"{self.path}/{path}")  # noqa: PTH105 - pathlib is slow

    def remove_drafts(self, products: Iterable[str]) -> None:
        """This run's, and those of any that was killed."""
        for product in products:
            for draft in (self.path / product).glob(".*.draft"):
                if draft.is_dir():
                    shutil.rmtree(draft, ignore_errors=True)  # a cluster may still be writing
                else:
                    draft.unlink()
