"""An index as its user sees it: add, sync, remove, rebuild and query.

LanceDB and the kernels take seconds to import, and adding an unchanged folder needs neither.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from imgfeat.errors import ImgfeatError
from imgfeat.files.fingerprints import checksum
from imgfeat.images import ReadOptions
from imgfeat.images.finding import locate_set
from imgfeat.images.source_file import image_exists
from imgfeat.index.locking import lock_for_writing
from imgfeat.index.manifest import IndexManifest, read_manifest
from imgfeat.index.query import Box, Hit, Query, Region
from imgfeat.index.source_files import Changes, digest, list_files
from imgfeat.options import split_options
from imgfeat.pipelines.scheduling import Execution, Progress

if TYPE_CHECKING:
    from imgfeat.model import Model
    from imgfeat.pipelines.indexing.reading import IndexReader, Info
    from imgfeat.pipelines.indexing.upkeep import Upkeep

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
        with lock_for_writing(self.path, may_create=True) as before:
            source = before.stored_path(Path(images))
            if model and not _is_own(model, before):
                from imgfeat.model.job_options import as_model

                reading = as_model(model).read_options(reading)
            manifest = before.with_source(source, reading)
            if not (files := list_files(manifest, source, self.path)):
                raise ImgfeatError(f"{images} holds no images. Give a folder of them, or a file.")
            is_same = manifest == before and bank in (None, manifest.bank)
            is_settled = is_same and manifest.settled.get(source) == digest(files)
            if is_settled and _is_own(model, manifest):
                return Changes(unchanged=len(files))
            with self._upkeep(progress, vars(running)) as upkeep:
                return upkeep.add(manifest, source, files, model, bank)

    def sync(self, *, progress: Progress | None = None, **running: Any) -> Changes:
        """Drop the files that are gone, and index what is new or changed in the added folders.

        A whole folder that is missing or empty may only be unplugged, so it is kept and reported.

        Parameters
        ----------
        progress, **running
            As for `add`; the keywords are fields of `RunOptions`.

        Returns
        -------
        Changes
        """
        with lock_for_writing(self.path) as manifest, self._upkeep(progress, running) as upkeep:
            return upkeep.sync(manifest)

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
        from imgfeat.pipelines.indexing.upkeep import remove

        with lock_for_writing(self.path) as manifest:
            return remove(self.path, manifest, paths)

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
        with lock_for_writing(self.path) as manifest, self._upkeep(progress, running) as upkeep:
            return upkeep.rebuild(manifest, model, bank)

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
    def _upkeep(self, progress: Progress | None, running: dict[str, Any]) -> Iterator[Upkeep]:
        from imgfeat.pipelines.indexing.upkeep import Upkeep

        with Execution(**running) as execution:
            yield Upkeep(self.path, self.device, execution, progress)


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
