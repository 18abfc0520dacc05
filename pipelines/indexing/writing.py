"""Bringing an index's tables in line with a list of files. The caller holds the lock."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from imgfeat.errors import Failure, ImgfeatError
from imgfeat.images.source_file import SourceFile
from imgfeat.index.catalogue import IndexedPlane, Listing
from imgfeat.index.descriptor_file import load_descriptor
from imgfeat.index.manifest import GENERATION, IndexManifest, holds
from imgfeat.index.source_files import Changes, is_gone
from imgfeat.index.store import RegionRows, Store
from imgfeat.pipelines.folders.runner import process_files
from imgfeat.pipelines.indexing import describing
from imgfeat.pipelines.indexing.describing import FileDone, RegionBatch
from imgfeat.pipelines.scheduling import Execution, Progress

COMMIT_SECONDS = 5.0  # the most work that a killed run loses
_COMMIT_REGIONS = 2**17
_MOST_TASK_PIXELS = 2**26  # the regions of larger files come back tile by tile
FEW_FILES, OUTGROWN = 16, 8


def drop_other_generations(folder: Path, manifest: IndexManifest) -> None:
    """Delete the tables of earlier or unfinished rebuilds."""
    for path in folder.iterdir():
        if GENERATION.fullmatch(path.name) and path.name != manifest.generation:
            shutil.rmtree(path, ignore_errors=True)  # Windows keeps what a reader has open


def _content(file: SourceFile) -> str:
    return file.with_options(file.read_content())


class IndexWriter:
    """Gathers regions and whole files, and commits them in large batches.

    Readers see each commit if the writer ``is_live``, and otherwise only its finished work.
    It changes only the files of ``source``, if one is given.
    """

    def __init__(
        self,
        folder: Path,
        manifest: IndexManifest,
        device: str,
        *,
        source: str = "",
        is_live: bool = True,
    ) -> None:
        # What is about to change no longer counts as settled, even if this run is killed.
        settled = {
            name: state
            for name, state in manifest.settled.items()
            if source and not (holds(name, source) or holds(source, name))
        }
        self._folder, self._is_live = folder, is_live
        self._manifest = replace(manifest, settled=settled)
        self._data, self._device = folder / manifest.generation, device
        self._publish()
        self._store = Store(self._data)
        self._catalogue = self._store.sweep()
        self.listed = self._catalogue.files()
        self._next_id = int(self._catalogue.ids.max(initial=0)) + 1
        self._regions: list[RegionRows] = []
        self._added: list[IndexedPlane] = []
        self._dropped: list[int] = []
        self._waiting, self._committed_at = 0, monotonic()
        self._file_counts: Counter[str] = Counter()
        self.failures: list[Failure] = []
        self._notes: list[str] = []
        # Of the file in hand, by plane.
        self._counts: dict[int, Any] = defaultdict(int)
        self._sizes: Counter[int] = Counter()

    def drop(self, names: Iterable[str]) -> None:
        for name in list(names):
            self._dropped += self.listed.pop(name).ids
            self._file_counts["removed"] += 1

    def update(
        self, files: Sequence[SourceFile], execution: Execution, progress: Progress | None
    ) -> None:
        """Describe the files that are new or changed."""
        changed = [file for file in files if not self._is_current(file)]
        self._file_counts["unchanged"] += len(files) - len(changed)
        due = self._follow_moves(changed, {file.name for file in files})
        done = len(files) - len(due)
        if not due:
            return
        descriptor = load_descriptor(self._manifest, self._data, self._device)
        first, held = descriptor.sample_size, self.listed.keys() | {file.name for file in due}
        if first < FEW_FILES and len(held) > OUTGROWN * first:
            self._notes.append(
                f"This index learned how regions differ from its first {first} image(s). "
                "`imgfeat index rebuild` learns from them all, and finds better matches."
            )
        describe = partial(describing.describe, descriptor)
        with closing(process_files(describe, due, execution, _MOST_TASK_PIXELS)) as parts:
            for file, part in parts:
                if isinstance(part, RegionBatch):
                    self._add_regions(part)
                else:
                    self._end_file(file, part)
                    done += 1
                is_late = monotonic() - self._committed_at > COMMIT_SECONDS
                if is_late or self._waiting >= _COMMIT_REGIONS:
                    self._commit()
                if progress:
                    progress(done, len(files))

    def check_most_were_done(self) -> None:
        if len(self.failures) > self._file_counts["added"]:
            first = self.failures[0].message
            raise ImgfeatError(f"Most images failed, so {self._folder} stays as it was. {first}")

    def finish(self, states: dict[str, str]) -> Changes:
        """``states`` are digests of the sources that are now wholly indexed, if nothing failed."""
        self._commit()
        self._store.tidy()
        settled = self._manifest.settled | ({} if self.failures else states)
        replace(self._manifest, settled=settled).save(self._folder)
        drop_other_generations(self._folder, self._manifest)
        failures = tuple(sorted(self.failures, key=lambda failure: failure.name))
        return Changes(**self._file_counts, failures=failures, notes=tuple(self._notes))

    def _is_current(self, file: SourceFile) -> bool:
        """A file that was only copied or touched keeps its regions, under its new origin."""
        listing = self.listed.get(file.name)
        if listing is None or listing.origin == file.origin:
            return listing is not None
        is_same = listing.content.startswith(f"{file.size}:") and listing.content == _content(file)
        if is_same:
            self._relist(listing, file)
        return is_same

    def _follow_moves(self, files: list[SourceFile], present: set[str]) -> list[SourceFile]:
        """A new file takes over the regions of a vanished one of its content. Give the others."""
        by_content = defaultdict(list)
        for name in self.listed.keys() - present if files else ():
            by_content[self.listed[name].content].append(name)
        sizes, due = {content.partition(":")[0] for content in by_content}, []
        for file in files:
            could_match = file.name not in self.listed and str(file.size) in sizes
            twins = by_content[_content(file)] if could_match else []
            if former := next((name for name in twins if is_gone(self._manifest, name)), None):
                twins.remove(former)
                self.listed[file.name] = self.listed.pop(former)
                self._relist(self.listed[file.name], file)
                self._file_counts.update(["added", "removed"])
            else:
                due.append(file)
        return due

    def _relist(self, listing: Listing, file: SourceFile) -> None:
        planes = self._catalogue.planes(self._catalogue.positions(np.array(listing.ids)).tolist())
        self._added += [plane._replace(path=file.name, origin=file.origin) for plane in planes]

    def _publish(self) -> None:
        if self._is_live:
            self._manifest.save(self._folder)

    def _add_regions(self, part: RegionBatch) -> None:
        ids = np.full(len(part.boxes), self._next_id + part.plane, np.int64)
        self._regions.append(RegionRows(ids, part.boxes, part.vectors))
        self._waiting += len(ids)
        self._sizes[part.plane] += len(ids)
        self._counts[part.plane] += part.counts

    def _end_file(self, file: SourceFile, end: FileDone | Failure) -> None:
        """What the index held of a file goes in any case, since the file is no longer like that."""
        earlier = self.listed.pop(file.name).ids if file.name in self.listed else ()
        self._dropped += earlier
        if isinstance(end, Failure):
            self.failures.append(Failure(str(file.path), end.message))
        else:
            self._file_counts["replaced" if earlier else "added"] += 1
            for at, position in enumerate(np.ndindex(*end.stack.values())):
                place = dict(zip(end.stack, position, strict=True))
                shares = (self._counts[at] / max(self._counts[at].sum(), 1)).tolist()
                source = file.name, file.origin, file.with_options(file.content), place
                self._added.append(
                    IndexedPlane(self._next_id + at, *source, *end.shape, self._sizes[at], shares)
                )
        self._next_id += len(self._sizes)
        self._counts.clear()
        self._sizes.clear()

    def _commit(self) -> None:
        if self._waiting:
            self._store.append(RegionRows(*map(np.concatenate, zip(*self._regions, strict=True))))
        if self._added or self._dropped:
            self._store.commit(self._added, self._dropped)
            self._publish()
        self._regions, self._added, self._dropped = [], [], []
        self._waiting, self._committed_at = 0, monotonic()
