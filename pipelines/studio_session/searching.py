"""Searching a collection, with an index that is brought up to date when it is needed."""

from dataclasses import asdict
from pathlib import Path

from imgfeat.errors import Failure
from imgfeat.labelling.collection import ImageCollection, PlaneId
from imgfeat.pipelines.indexing import Hit, Index
from imgfeat.pipelines.scheduling import Progress
from imgfeat.pipelines.studio_session.background_jobs import BackgroundJobs

HITS = 24


class CollectionSearch:
    """An index that the user has ``given`` is searched as it stands, until images change."""

    def __init__(
        self, collection: ImageCollection, jobs: BackgroundJobs, usual: Path, given: Path | None
    ) -> None:
        self.path = given or usual
        self._collection, self._jobs, self._index = collection, jobs, Index(self.path)
        self._has_images = given is not None and given.is_dir() and any(given.iterdir())
        self._options = collection.options  # those that its images were read with
        self._indexed = collection.number if self._has_images else None
        self._is_awaited = False  # the search that waited is answered, even if images keep coming

    @property
    def hits_per_image(self) -> int:
        return -(-HITS // max(len(self._collection.paths), 1))

    @property
    def is_current(self) -> bool:
        return self._indexed == self._collection.number

    def find(self, place: PlaneId, box: tuple[int, int, int, int]) -> list[Hit] | None:
        """The regions most like a box of x, y, width and height; None while the index is built."""
        if not (self.is_current or self._is_awaited):
            self._jobs.start("index", self._update)
            return None
        self._is_awaited, collection = False, self._collection
        return self._index.query(
            collection.file(place.image).path,
            box=box,
            plane=collection.position(place) or None,
            top=HITS,
            per_image=self.hits_per_image,
            **asdict(collection.options),
        )

    def _update(self, progress: Progress) -> tuple[str, tuple[Failure, ...]]:
        number, options = self._collection.number, self._collection.options
        failures: list[Failure] = []
        if not self._has_images or options != self._options:
            failures += self._index.add(
                self._collection.root, progress=progress, **asdict(options)
            ).failures
        failures += self._index.sync(progress=progress).failures
        self._options = options
        self._has_images, self._indexed, self._is_awaited = True, number, True
        return f"The index in {self.path} is up to date.", tuple(dict.fromkeys(failures))
