"""An index as its user sees it: add, sync, remove, rebuild and query.

LanceDB and the kernels take seconds to import, and adding an unchanged folder needs neither.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from imgfeat.errors import Failure, ImgfeatError
from imgfeat.files.fingerprints import checksum
from imgfeat.files.locks import take_lock
from imgfeat.images import ReadOptions
from imgfeat.images.finding import locate_set
from imgfeat.images.source_file import SourceFile, image_exists
from imgfeat.index.manifest import GENERATION, MANIFEST, IndexManifest, holds, read_manifest
from imgfeat.index.query import Box, Hit, Query, Region
from imgfeat.index.source_files import Changes, digest, exists, is_out_of_reach, list_files
from imgfeat.options import split_options
from imgfeat.pipelines.scheduling import Execution, Progress

if TYPE_CHECKING:
    from imgfeat.model import Model
    from imgfeat.pipelines.indexing.reading import IndexReader, Info
    from imgfeat.pipelines.indexing.writing import IndexWriter

_LOCK = ".writer.lock"
_READ_ATTEMPTS = 8
_USUAL_HITS = 10

Answer = TypeVar("Answer")


class Index:
    """The index in a folder, which the first `add` makes. Keep one open for quick queries.

    Any number of threads and processes can query it while one writes.

    Parameters
    ----------
    path
        The index's own folder.
    device
        Where torch runs, for the dino bank.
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
        progress: Progress | None = None,
        **shared: Any,
    ) -> Changes:
        """Index the new and changed images of a folder, or one file.

        Parameters
        ----------
        images
            An image, or a folder that is searched recursively.
        model, bank
            A model or its file, and the filters: default, thesis or dino. The first call fixes
            both, and `rebuild` changes them.
        progress
            Called with the files done and their total. Raising inside it cancels the job, and
            the same call later carries on from about there.
        **shared
            Fields of `ReadOptions`, which are remembered for these images, and of `RunOptions`.

        Returns
        -------
        Changes
            Numbers of files. One that cannot be read is among the ``failures``.
        """
        reading, running = split_options(shared)
        if located := locate_set(Path(images), reading):
            images = located[0]  # one channel's file stands for the image
        elif not image_exists(Path(images), reading):
            raise ImgfeatError(f"{images} does not exist. Check the path.")
        with self._writing(creating=True) as before:
            source = before.stored_path(Path(images))
            if model and not _is_own(model, before):
                from imgfeat.model import as_model

                reading = as_model(model).read_options(reading)
            manifest = before.with_source(source, reading)
            if not (files := list_files(manifest, source, self.path)):
                raise ImgfeatError(f"{images} holds no images. Give a folder of them, or a file.")
            state = digest(files)
            is_same = manifest == before and bank in (None, manifest.bank)
            if is_same and manifest.settled.get(source) == state and _is_own(model, manifest):
                return Changes(unchanged=len(files))

            from imgfeat.index.descriptor_file import load_descriptor
            from imgfeat.pipelines.indexing import describing, writing

            with Execution(**vars(running)) as execution:
                if manifest.generation:
                    writing.check_same(self.path, manifest, model, bank)
                    if manifest != before:
                        own = load_descriptor(manifest, self.path / manifest.generation, "cpu")
                        describing.check_any_fits(own, files, execution)
                    manifest = self._refit_if_outgrown(manifest, execution)
                else:
                    manifest = writing.begin_generation(
                        self.path, manifest, files, model, bank, self.device, execution
                    )
                writer = self._writer(manifest, source)
                writer.update(files, execution, progress)
            return writer.finish({source: state})

    def sync(self, *, progress: Progress | None = None, **running: Any) -> Changes:
        """Drop the files that are gone, and index what is new or changed in the added folders.

        A whole folder that is missing may only be unplugged, so it is kept and reported.

        Parameters
        ----------
        progress, **running
            As for `add`; the keywords are fields of `RunOptions`.

        Returns
        -------
        Changes
        """
        with self._writing() as manifest, Execution(**running) as execution:
            files, missing = self._collection(manifest)
            writer = self._writer(self._refit_if_outgrown(manifest, execution))
            writer.update(files, execution, progress)  # first, as some may only have moved
            absent = writer.listed.keys() - {file.name for file in files}
            writer.drop(name for name in absent if not any(holds(root, name) for root in missing))
            changes = writer.finish({})
        return replace(changes, failures=(*missing.values(), *changes.failures))

    def remove(self, *paths: Path | str) -> Changes:
        """Take files or folders out until they are added again. No image is deleted.

        Parameters
        ----------
        *paths
            Images or folders. One that the index does not hold is among the ``failures``.

        Returns
        -------
        Changes
        """
        with self._writing() as manifest:
            from imgfeat.index.store import Store

            listed = Store(self.path / manifest.generation).catalogue().files()
            names, failures = set(), []
            for path in paths:
                source = manifest.stored_path(Path(path))
                held = [source] if source in listed else [n for n in listed if holds(source, n)]
                if held or source in manifest.roots:
                    names.update(held)
                    manifest = manifest.without_source(source)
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
        progress: Progress | None = None,
        **running: Any,
    ) -> Changes:
        """Describe every image afresh, with a new model or with the index's own.

        Queries get the old index until the new one is complete.

        Parameters
        ----------
        model, bank, progress, **running
            As for `add`; the keywords are fields of `RunOptions`.

        Returns
        -------
        Changes
        """
        from imgfeat.pipelines.indexing import writing

        with self._writing() as manifest, Execution(**running) as execution:
            files, missing = self._collection(manifest)
            if missing or not files:
                empty = f"{self.path} has no images to rebuild from. Use `imgfeat index add`."
                raise ImgfeatError(next((each.message for each in missing.values()), empty))
            bank = bank or (manifest.bank if model is None else None)
            model = model or writing.own_model(self.path, manifest)
            writing.drop_other_generations(self.path, manifest)
            manifest = writing.begin_generation(
                self.path, manifest, files, model, bank, self.device, execution
            )
            writer = self._writer(manifest, live=False)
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
        **reading: Any,
    ) -> list[Hit]:
        """The images that hold the most similar regions, best first, each with its best box.

        Files that have been moved or deleted since they were indexed are left out.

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
        **reading
            Fields of `ReadOptions` for the examples; by default, those of the indexed images.

        Returns
        -------
        list of Hit
            Each with a ``path``, a ``box`` (x, y, width, height) in pixels and a ``score``.
        """
        if image is None and any(part is not None for part in (box, mask, plane)):
            raise ImgfeatError("A box, mask or plane needs the image that it lies in. Give one.")
        liked = ([] if image is None else [Region(image, box, mask, plane)]) + _regions(like)
        query = Query(liked, _regions(unlike), where, ReadOptions(**reading))
        if not liked and (query.unlike or where is None):
            raise ImgfeatError("There is nothing to look for. Give an image, --like or --where.")
        if top is None:
            top = _USUAL_HITS if liked else sys.maxsize
        if min(top, per_image) < 1:
            raise ImgfeatError(f"top is {top} and per_image is {per_image}. Give 1 or more.")
        return self._read(lambda reader: reader.find(query, top, per_image, anywhere))

    def info(self) -> Info:
        """Counts, class shares from 0 to 1, size in bytes and sources."""
        return self._read(lambda reader: reader.info())

    def write_sheet(
        self,
        target: Path | str,
        hits: Sequence[Hit],
        *,
        like: Sequence[Any] = (),
        unlike: Sequence[Any] = (),
        where: str | None = None,
        **reading: Any,
    ) -> None:
        """Write one HTML page that shows a query and its hits, with their boxes drawn.

        Parameters
        ----------
        target
            The page, whose name ends in ``.html``.
        hits
            What `query` gave.
        like, unlike, where, **reading
            The query to show above them, as for `query`.
        """
        from imgfeat.index.contact_sheet import write_sheet

        query = Query(_regions(like), _regions(unlike), where, ReadOptions(**reading))
        reader = self._read(lambda reader: reader)
        write_sheet(Path(target), hits, query, self.path, reader.manifest, reader.options_for)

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
            self._check_is_free()
        else:
            read_manifest(self.path)
        busy = f"Another run is writing to {self.path}. Wait for it to end, and try again."
        with take_lock(self.path / _LOCK, ImgfeatError(busy)):
            try:
                empty = IndexManifest(str(self.path.resolve()))
                yield read_manifest(self.path) if (self.path / MANIFEST).exists() else empty
            finally:
                if not existed and not (self.path / MANIFEST).exists():
                    with suppress(OSError):  # a first call that failed leaves nothing behind
                        (self.path / _LOCK).unlink()
                        self.path.rmdir()

    def _check_is_free(self) -> None:
        names = os.listdir(self.path) if self.path.is_dir() else []  # noqa: PTH208
        is_own = (
            name.startswith(".") or name == MANIFEST or GENERATION.fullmatch(name) for name in names
        )
        if self.path.is_file() or not all(is_own):
            raise ImgfeatError(
                f"{self.path} holds other things and no index. Name a new folder for the index "
                "first, and the images second."
            )

    def _collection(self, manifest: IndexManifest) -> tuple[list[SourceFile], dict[str, Failure]]:
        """The files of every source, and the sources that are out of reach."""
        files: dict[str, SourceFile] = {}
        missing = {}
        for source in manifest.roots:
            path = manifest.locate(source)
            if exists(manifest, source):
                files |= {file.name: file for file in list_files(manifest, source, self.path)}
            elif is_out_of_reach(manifest, source):
                message = (
                    f"{path} is missing, so its images stay in the index as they were. "
                    "Put it back, or take it out with `imgfeat index remove`."
                )
                missing[source] = Failure(str(path), message)
        return list(files.values()), missing

    def _refit_if_outgrown(self, manifest: IndexManifest, execution: Execution) -> IndexManifest:
        """A descriptor learned from a few first images is replaced while that is still cheap."""
        from imgfeat.index.descriptor_file import load_descriptor
        from imgfeat.index.store import Store
        from imgfeat.pipelines.indexing import writing

        data = self.path / manifest.generation
        if (own := load_descriptor(manifest, data, self.device)).sample_size >= writing.FEW_FILES:
            return manifest
        listed, (files, missing) = Store(data).catalogue().files(), self._collection(manifest)
        is_cheap = len(listed) <= writing.OUTGROWN * writing.FEW_FILES and not missing
        if not is_cheap or len(files) <= writing.OUTGROWN * own.sample_size:
            return manifest
        with suppress(ImgfeatError):  # then the old one serves on, and the writer leaves a note
            fresh = writing.begin_generation(
                self.path, manifest, files, own.model, manifest.bank, self.device, execution
            )
            writer = self._writer(fresh, live=False)
            writer.update([file for file in files if file.name in listed], execution, None)
            if not writer.failures:
                writer.finish({})
                return read_manifest(self.path)
        return manifest

    def _writer(self, manifest: IndexManifest, source: str = "", live: bool = True) -> IndexWriter:
        """What is about to change no longer counts as settled, even if this run is killed."""
        from imgfeat.pipelines.indexing.writing import IndexWriter

        settled = {
            name: state
            for name, state in manifest.settled.items()
            if source and not (holds(name, source) or holds(source, name))
        }
        return IndexWriter(self.path, replace(manifest, settled=settled), self.device, is_live=live)


def _is_own(model: Model | Path | str | None, manifest: IndexManifest) -> bool:
    """Whether a model is surely the index's own, found without loading it."""
    if isinstance(model, str | os.PathLike):
        return bool(manifest.model) and checksum(Path(model)) == manifest.model
    return model is None or model.fingerprint == manifest.model


def _regions(examples: Any) -> list[Region]:
    def region(example: Any) -> Region:
        if isinstance(example, Hit):
            return Region(example.path, example.box, plane=example.plane)
        return example if isinstance(example, Region) else Region(example)

    return list(map(region, examples if isinstance(examples, list | tuple) else [examples]))
