"""An index as its user sees it: add, sync, remove, rebuild and query.

LanceDB and the kernels take seconds to import, and adding an unchanged folder needs neither.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from filelock import FileLock, Timeout

from imgfeat import limits
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.images import IMAGE_SUFFIXES, ReadOptions
from imgfeat.images.source_file import SourceFile
from imgfeat.index.manifest import GENERATION, MANIFEST, IndexManifest, holds, read_manifest
from imgfeat.index.query import Box, Hit, Region
from imgfeat.index.source_files import Changes, digest, list_files

if TYPE_CHECKING:
    from imgfeat.model import Model
    from imgfeat.pipelines.indexing.reading import IndexReader, Info
    from imgfeat.pipelines.indexing.writing import IndexWriter
    from imgfeat.pipelines.scheduling import Progress

_LOCK = ".writer.lock"
_READ_ATTEMPTS = 8
_USUAL_HITS = 10

Answer = TypeVar("Answer")


class Index:
    """The index in a folder, which the first `add` makes. Keep one open for quick queries.

    Any number of threads and processes can query it while one writes. ``progress`` counts files;
    raising inside it cancels a job, and the same call later carries on from about there.
    ``device`` is where torch runs, for the dino bank.
    """

    def __init__(self, path: Path | str, *, device: str = "cpu") -> None:
        self.path, self.device = Path(path).absolute(), device
        self._reader: IndexReader | None = None

    def add(
        self,
        images: Path | str,
        *,
        model: Model | Path | str | None = None,
        bank: str | None = None,
        axes: str | None = None,
        channels: str | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: Progress | None = None,
    ) -> Changes:
        """Index the new and changed images of a folder, or one file.

        ``model`` and ``bank`` are fixed by the first call; `rebuild` changes them.
        ``axes`` and ``channels`` are remembered for these images.
        """
        if not Path(images).exists():
            raise ImgfeatError(f"{images} does not exist. Check the path.")
        with self._writing(creating=True) as before:
            source = before.stored_path(Path(images))
            manifest = before.adding(source, ReadOptions(axes, channels))
            if not (files := list_files(manifest, source, self.path)):
                raise ImgfeatError(f"{images} holds no images. Give a folder of them, or a file.")
            state = digest(files)
            is_same = manifest == before and bank in (None, manifest.bank)
            if is_same and manifest.settled.get(source) == state and _is_own(model, manifest):
                return Changes(unchanged=len(files))

            from imgfeat.pipelines.indexing import writing
            from imgfeat.pipelines.scheduling import Execution

            model = writing.as_model(model)
            with Execution(workers, scheduler) as execution:
                if manifest.generation:
                    writing.check_same(self.path, manifest, model, bank)
                    if manifest != before:
                        writing.check_any_fits(self.path, manifest, files, execution)
                else:
                    manifest = writing.begin_generation(
                        self.path, manifest, files, model, bank, self.device, execution
                    )
                writer = self._writer(manifest, source)
                writer.update(files, execution, progress)
            return writer.finish({source: state})

    def sync(
        self,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: Progress | None = None,
    ) -> Changes:
        """Drop the files that are gone, and index what is new or changed in the added folders.

        A whole folder that is missing may only be unplugged, so it is kept and reported.
        """
        from imgfeat.pipelines.scheduling import Execution

        with self._writing() as manifest, Execution(workers, scheduler) as execution:
            files, missing = self._collection(manifest)
            writer = self._writer(manifest)
            absent = writer.listed.keys() - {file.name for file in files}
            writer.drop(name for name in absent if not any(holds(root, name) for root in missing))
            writer.update(files, execution, progress)
            changes = writer.finish({})
        return replace(changes, failures=(*missing.values(), *changes.failures))

    def remove(self, *paths: Path | str) -> Changes:
        """Take files or folders out until they are added again. No image is deleted."""
        with self._writing() as manifest:
            from imgfeat.index.store import Store

            listed = Store(self.path / manifest.generation).catalogue().files()
            names, failures = set(), []
            for path in paths:
                source = manifest.stored_path(Path(path))
                held = [source] if source in listed else [n for n in listed if holds(source, n)]
                if held or source in manifest.roots:
                    names.update(held)
                    manifest = manifest.removing(source)
                else:
                    message = f"{path} is not in {self.path}. See `imgfeat index info`."
                    failures.append(Failure(str(path), message))
            writer = self._writer(manifest)
            writer.drop(names)
            return replace(writer.finish({}), failures=tuple(failures))

    def rebuild(
        self,
        *,
        model: Model | Path | str | None = None,
        bank: str | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: Progress | None = None,
    ) -> Changes:
        """Describe every image afresh, with a new model or with the index's own.

        Queries get the old index until the new one is complete.
        """
        from imgfeat.pipelines.indexing import writing
        from imgfeat.pipelines.scheduling import Execution

        with self._writing() as manifest, Execution(workers, scheduler) as execution:
            files, missing = self._collection(manifest)
            if missing or not files:
                empty = f"{self.path} has no images to rebuild from. Use `imgfeat index add`."
                raise ImgfeatError(next((each.message for each in missing.values()), empty))
            bank = bank or (manifest.bank if model is None else None)
            model = writing.as_model(model) or writing.own_model(self.path, manifest)
            writing.drop_other_generations(self.path, manifest)
            manifest = writing.begin_generation(
                self.path, manifest, files, model, bank, self.device, execution
            )
            writer = writing.IndexWriter(
                self.path, replace(manifest, settled={}), self.device, is_live=False
            )
            writer.update(files, execution, progress)
            writer.check_most_were_done()
            return writer.finish({})

    def query(
        self,
        image: Any = None,
        *,
        box: Box | None = None,
        mask: Any = None,
        plane: dict[str, int] | None = None,
        like: Sequence[Any] = (),
        unlike: Sequence[Any] = (),
        where: str | None = None,
        top: int | None = None,
        per_image: int = 1,
        anywhere: bool = False,
        axes: str | None = None,
        channels: str | None = None,
    ) -> list[Hit]:
        """The images that hold the most similar regions, best first, each with its best box.

        Parameters
        ----------
        image, box, mask, plane
            The example, as in `Region`. The image need not be in the index.
        like, unlike
            More examples and counter-examples: each a `Region`, a `Hit` or a whole image.
        where
            A condition on class shares, such as ``"water > 0.2"``. Alone, it ranks by share.
        top, per_image
            The most hits in all, and in one file. By default there are 10 hits for examples, and
            every image that qualifies for ``where`` alone.
        anywhere
            Favour no height in the picture, in an index of upright photographs.
        """
        if image is None and any(part is not None for part in (box, mask, plane)):
            raise ImgfeatError("A box, mask or plane needs the image that it lies in. Give one.")
        liked = ([] if image is None else [Region(image, box, mask, plane)]) + _regions(like)
        unliked, given = _regions(unlike), ReadOptions(axes, channels)
        if not liked and (unliked or where is None):
            raise ImgfeatError("There is nothing to look for. Give an image, --like or --where.")
        if top is None:
            top = _USUAL_HITS if liked else sys.maxsize
        if min(top, per_image) < 1:
            raise ImgfeatError(f"top is {top} and per_image is {per_image}. Give 1 or more.")
        return self._read(
            lambda reader: reader.find(
                liked, unliked, where, given, top=top, per_image=per_image, anywhere=anywhere
            )
        )

    def info(self) -> Info:
        return self._read(lambda reader: reader.info())

    def write_sheet(
        self,
        target: Path | str,
        hits: Sequence[Hit],
        *,
        like: Sequence[Any] = (),
        unlike: Sequence[Any] = (),
        where: str | None = None,
        axes: str | None = None,
        channels: str | None = None,
    ) -> None:
        """Write one HTML page that shows a query and its hits, with their boxes drawn."""
        from imgfeat.index.contact_sheet import write_sheet

        reader, given = self._read(lambda reader: reader), ReadOptions(axes, channels)
        examples = _regions(like), _regions(unlike)
        write_sheet(Path(target), hits, *examples, where, given, reader.options_for)

    def _read(self, question: Callable[[IndexReader], Answer]) -> Answer:
        """A writer may tidy away the files of the state in hand; then the next state answers."""
        from imgfeat.index.store import StoreError
        from imgfeat.pipelines.indexing.reading import IndexReader

        attempts = 0
        while True:
            manifest, reader = read_manifest(self.path), self._reader
            try:
                if reader is None or reader.manifest != manifest:
                    self._reader = None  # frees its cache first
                    self._reader = reader = IndexReader(self.path, manifest, self.device)
                return question(reader)
            except (ImgfeatError, FileNotFoundError) as error:
                attempts += 1
                if attempts == _READ_ATTEMPTS or not (
                    isinstance(error, StoreError) or read_manifest(self.path) != manifest
                ):
                    raise
                self._reader = None

    @contextmanager
    def _writing(self, *, creating: bool = False) -> Iterator[IndexManifest]:
        existed = self.path.exists()
        if creating and not (self.path / MANIFEST).exists():
            self._make_folder()
        else:
            read_manifest(self.path)
        lock = FileLock(self.path / _LOCK, timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise ImgfeatError(
                f"Another run is writing to {self.path}. Wait for it to end, and try again."
            ) from None
        try:
            is_new = not (self.path / MANIFEST).exists()
            yield IndexManifest(str(self.path.resolve())) if is_new else read_manifest(self.path)
        finally:
            if not existed and not (self.path / MANIFEST).exists():
                with suppress(OSError):  # a first call that failed leaves nothing behind
                    (self.path / _LOCK).unlink()
                    self.path.rmdir()
            lock.release()

    def _make_folder(self) -> None:
        names = os.listdir(self.path) if self.path.is_dir() else []  # noqa: PTH208
        is_own = (
            name.startswith(".") or name == MANIFEST or GENERATION.fullmatch(name) for name in names
        )
        if self.path.is_file() or not all(is_own):
            raise ImgfeatError(
                f"{self.path} holds other things and no index. Name a new folder for the index "
                "first, and the images second."
            )
        self.path.mkdir(parents=True, exist_ok=True)

    def _collection(self, manifest: IndexManifest) -> tuple[list[SourceFile], dict[str, Failure]]:
        """The files of every source, and the sources that are out of reach."""
        files: dict[str, SourceFile] = {}
        missing = {}
        for source in manifest.roots:
            path = manifest.locate(source)
            if path.exists():
                files |= {file.name: file for file in list_files(manifest, source, self.path)}
            elif not (path.parent.exists() and source.lower().endswith(IMAGE_SUFFIXES)):
                message = (
                    f"{path} is missing, so its images stay in the index as they were. "
                    "Put it back, or take it out with `imgfeat index remove`."
                )
                missing[source] = Failure(str(path), message)
        return list(files.values()), missing

    def _writer(self, manifest: IndexManifest, source: str | None = None) -> IndexWriter:
        """What is about to change no longer counts as settled, even if this run is killed."""
        from imgfeat.pipelines.indexing.writing import IndexWriter

        settled = {
            name: state
            for name, state in manifest.settled.items()
            if source and not (holds(name, source) or holds(source, name))
        }
        return IndexWriter(self.path, replace(manifest, settled=settled), self.device, is_live=True)


def _is_own(model: Model | Path | str | None, manifest: IndexManifest) -> bool:
    """Whether a model is surely the index's own, found without loading it."""
    if not isinstance(model, str | os.PathLike):
        return model is None or model.fingerprint == manifest.model
    path = Path(model)
    is_readable = path.is_file() and path.stat().st_size <= limits.MOST_MODEL_BYTES
    return is_readable and sha256(path.read_bytes()).hexdigest() == manifest.model


def _regions(examples: Any) -> list[Region]:
    def region(example: Any) -> Region:
        if isinstance(example, Hit):
            return Region(example.path, example.box, plane=example.plane)
        return example if isinstance(example, Region) else Region(example)

    return list(map(region, examples if isinstance(examples, list | tuple) else [examples]))
