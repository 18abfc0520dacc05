"""One sitting of painting, training, segmenting and searching over a collection."""

import re
from contextlib import ExitStack
from dataclasses import asdict
from itertools import count
from os.path import lexists
from pathlib import Path
from threading import Lock
from typing import Literal, NamedTuple, Self

from imgfeat.errors import Failure, ImgfeatError
from imgfeat.labelling.collection import PlaneId
from imgfeat.labelling.editing import Editor
from imgfeat.labelling.labels_folder import LabelsFolder, beside
from imgfeat.labelling.painting import Painting
from imgfeat.labelling.viewing import Viewer
from imgfeat.model import Model
from imgfeat.model.file import to_bytes
from imgfeat.pipelines.indexing import Hit, Index
from imgfeat.pipelines.scheduling import Execution, Progress
from imgfeat.pipelines.studio_session.background_jobs import BackgroundJobs
from imgfeat.pipelines.studio_session.notifications import ChangeCount
from imgfeat.pipelines.studio_session.overlays import Overlays
from imgfeat.pipelines.studio_session.retraining import Retrainer
from imgfeat.pipelines.training.live import with_legend

Which = Literal["live", "full"]

MODEL_SUFFIX = ".imgfeat"
_PLAIN_NAME = re.compile(r"\w[\w .+()-]{0,99}")
HITS = 24


class FullModel(NamedTuple):
    """The fully trained model, and the painting that it learned from."""

    model: Model
    painting: Painting
    number: int  # rises with each training


class StudioSession:
    """Open it to start following edits. Models, maps and the index go in ``out``."""

    def __init__(
        self, folder: LabelsFolder, *, out: Path | None = None, index: Path | None = None
    ) -> None:
        self.folder, self.collection = folder, folder.collection
        self.out = out or beside(self.collection.root, "results")
        self.index_path = index or self.out / "index"
        self.hits_per_image = -(-HITS // len(self.collection.paths))
        self._reading = asdict(self.collection.options)
        self._index = Index(self.index_path)
        self.viewer, self.changes = Viewer(self.collection), ChangeCount()
        self.editor = Editor(folder.painting, folder.save, self.changes.announce)
        self.jobs = BackgroundJobs(self.changes)
        self.full: FullModel | None = None
        self.saved: Path | None = None  # the model that was saved last
        # An index that the user names is theirs: it is searched as it stands.
        self.is_indexed = index is not None and index.is_dir() and any(index.iterdir())
        self._saving = Lock()

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            resources.callback(self.folder.close)
            self.overlays = Overlays(self.collection, resources.enter_context(Execution()))
            self.retrainer = Retrainer(self.editor, self.collection, self.changes)
            resources.callback(self.retrainer.join)
            resources.callback(self.jobs.close)
            resources.callback(self.changes.close)
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def model(self, which: Which) -> Model:
        source = self.full if which == "full" else self.retrainer.trained.live
        if source is None:
            raise ImgfeatError("There is no such model yet. Paint two classes, or train it.")
        return source.model

    def named_model(self, which: Which) -> Model:
        """With its classes' present names, unless a number may since mean something else."""
        model, painting = self.model(which), self.editor.revision.painting
        if which == "full" and self.full and self.full.painting.planes != painting.planes:
            return model
        return with_legend(model, painting.legend)

    def train(self) -> None:
        """Start what ``imgfeat train`` does, on the labels as they are on disk."""
        if len(self.editor.revision.painting.counts) < 2:
            raise ImgfeatError("Training needs labels of two classes. Paint another class.")
        self.jobs.start("train", self._train)

    def save_model(self, which: Which, name: str | None = None) -> Path:
        """Save under a plain name, or the first free one. No other file is ever replaced."""
        if name is not None and not _PLAIN_NAME.fullmatch(name):
            raise ImgfeatError("Name the model with letters, digits, spaces, dots and dashes.")
        content = to_bytes(model := self.named_model(which))
        with self._saving:
            if name is None and self.saved and _holds(self.saved, content):
                return self.saved
            path = self._model_path(name) if name else self.free_model_path()
            if not path.exists():
                model.save(path)
            elif not _holds(path, content):
                raise ImgfeatError(f"{path} holds another model already. Choose another name.")
            self.saved = path
        self.changes.announce()
        return path

    def free_model_path(self) -> Path:
        """Maps that outlived their model keep its name taken too."""
        paths = (self._model_path(f"model-{n}" if n > 1 else "model") for n in count(1))
        return next(path for path in paths if not (lexists(path) or lexists(self.maps_of(path))))

    def maps_of(self, model: Path) -> Path:
        """Each model has its own folder of maps, so that none replaces another's."""
        return model.with_name(f"{model.stem}-maps")

    def segment(self, which: Which) -> None:
        """Save the model if it is not saved, and start what ``imgfeat segment`` does."""
        model = self.save_model(which)
        self.jobs.start("segment", lambda progress: self._segment(model, progress))

    def search(self, place: PlaneId, box: tuple[int, int, int, int]) -> list[Hit] | None:
        """The regions most like a box of x, y, width and height; None while the index is built."""
        if not self.is_indexed:
            job = self.jobs.latest
            if not (job and job.is_active and job.kind == "index"):
                self.jobs.start("index", self._update_index)
            return None
        return self._index.query(
            self.collection.file(place.image).path,
            box=box,
            plane=self.collection.position(place) or None,
            top=HITS,
            per_image=self.hits_per_image,
            **self._reading,
        )

    def _model_path(self, name: str) -> Path:
        return self.out / (name.removesuffix(MODEL_SUFFIX) + MODEL_SUFFIX)

    def _train(self, progress: Progress) -> tuple[str, tuple[Failure, ...]]:
        from imgfeat.pipelines.training import train

        painting = self.editor.save()
        failures: list[Failure] = []
        root, labels = self.collection.root, self.folder.path
        model = train(root, labels, progress=progress, on_failure=failures.append, **self._reading)
        progress(1, 1)
        self.full = FullModel(model, painting, self.full.number + 1 if self.full else 1)
        return "The full model is trained.", tuple(failures)

    def _segment(self, model: Path, progress: Progress) -> tuple[str, tuple[Failure, ...]]:
        from imgfeat.pipelines.segmenting import segment

        root, out = self.collection.root, self.maps_of(model)
        outcome = segment(model, root, out, progress=progress, **self._reading)
        plural = "s" * (outcome.done != 1)
        return f"{out} holds the map{plural} of {outcome.done:,} image{plural}.", outcome.failures

    def _update_index(self, progress: Progress) -> tuple[str, tuple[Failure, ...]]:
        changes = self._index.add(self.collection.root, progress=progress, **self._reading)
        self.is_indexed = True
        return f"The index in {self.index_path} is up to date.", changes.failures


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content
