"""One session of painting, training, segmenting and searching over a collection."""

import logging
import time
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from threading import Lock, Thread
from typing import Any, Literal, Self

from imgfeat.errors import Failure, ImgfeatError
from imgfeat.files.fingerprints import stamp
from imgfeat.labelling.collection import PlaneId
from imgfeat.labelling.editing import Editor
from imgfeat.labelling.labels_folder import LabelsFolder, beside
from imgfeat.labelling.painting import Painting
from imgfeat.labelling.viewing import Viewer
from imgfeat.legend import Legend
from imgfeat.model import Model
from imgfeat.objects.separation import Separation
from imgfeat.options import ReadOptions
from imgfeat.pipelines.scheduling import Execution, Progress
from imgfeat.pipelines.segmenting import SUMMARY, segment
from imgfeat.pipelines.studio_session.background_jobs import BackgroundJobs
from imgfeat.pipelines.studio_session.correcting import ShownMap, with_separation
from imgfeat.pipelines.studio_session.models import (
    ModelOrigin,
    OpenedModel,
    SavedModels,
    with_classes,
)
from imgfeat.pipelines.studio_session.notifications import ChangeCount, explain
from imgfeat.pipelines.studio_session.overlays import Overlays
from imgfeat.pipelines.studio_session.results import maps_folder
from imgfeat.pipelines.studio_session.retraining import Retrainer
from imgfeat.pipelines.studio_session.searching import CollectionSearch

Which = Literal["live", "full"]  # the model that follows the strokes; the saved one that is open

_SIZING_IMAGES = 4
_SECONDS_BETWEEN_LOOKS = 2
_IDLE_SHARE = 20  # a large folder is listed less often, so that listing takes little of the time


def object_options(painting: Painting) -> dict[str, list[str]]:
    """Training's ``instances``, the countable classes that have objects, and ``separate``."""
    options = defaultdict(list)
    for number, name, _ in painting.legend.classes:
        if number in painting.countable and painting.counts[number]:
            has_objects = any(number in each.object_classes for each in painting.labels.values())
            options["instances" if has_objects else "separate"].append(name)
    return dict(options)


class StudioSession:
    """Open it to start following edits and files. Models, maps and the index go in ``out``.

    It starts with ``model``, or else with the one that was used last. ``gain`` is for ``model``
    alone, as those that are trained here have the images' own scale. ``reading`` is what
    the user asked for, if the folder was opened with a model's channels added to that.
    """

    def __init__(
        self,
        folder: LabelsFolder,
        *,
        out: Path | None = None,
        index: Path | None = None,
        model: Path | None = None,
        gain: float | None = None,
        reading: ReadOptions | None = None,
    ) -> None:
        self.folder, self.collection = folder, folder.collection
        self._reading = reading or self.collection.options
        self.out = out or beside(self.collection.root, "results")
        self.viewer, self.changes = Viewer(self.collection), ChangeCount()
        self.jobs = BackgroundJobs(self.changes)
        self.search = CollectionSearch(self.collection, self.jobs, self.out / "index", index)
        gains = {model.resolve(): gain} if model and gain is not None else {}
        self.models = SavedModels(self.out, folder.path, folder.store.was_made, gains)
        painting = self._open_first_model(model)
        now = time.time()  # a file server's clock may run ahead
        saved_at = {image: min(when, now) for image, when in folder.saved_at().items()}
        self.editor = Editor(painting, folder.save, self.changes.announce, saved_at)
        self.versions: dict[str, str] = {}  # the stamps of the images that have been replaced
        self._stamps = dict(self.collection.stamps)
        self._looking = Lock()
        self._maps_folder = lru_cache(1)(maps_folder)  # it reads journals, which can be long
        self._live_copy = "", ""  # the live model that was saved last, and its copy's fingerprint

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            resources.callback(self.folder.close)
            self._execution = resources.enter_context(Execution())
            self.overlays = Overlays(self.collection, self._execution)
            self.retrainer = Retrainer(self.editor, self.collection, self.changes)
            watcher = Thread(target=self._watch, daemon=True)
            watcher.start()
            resources.callback(watcher.join)
            resources.callback(self.retrainer.join)
            resources.callback(self.jobs.close)
            resources.callback(self.changes.close)
            self._resources = resources.pop_all()
        if interrupted := self.models.interrupted_model():
            self._start_segmenting(interrupted)
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def painting(self) -> Painting:
        return self.editor.revision.painting

    def refresh(self) -> None:
        """Take in the images and label files that have come, gone or changed."""
        with self._looking:
            if (listing := self.folder.listing()) == self.folder.listed:
                return
            self.editor.reload(lambda painting: self.folder.refresh(painting, listing))
            now = self.collection.stamps
            replaced = {i: now[i] for i in now if self._stamps.get(i, now[i]) != now[i]}
            self._stamps |= now
            if replaced:
                self.viewer = Viewer(self.collection)
                self.overlays = Overlays(self.collection, self._execution)
                self.versions |= replaced
        self.changes.announce()

    def model(self, which: Which) -> Model:
        source = self.models.opened if which == "full" else self.retrainer.trained.live
        if source is None:
            raise ImgfeatError("There is no such model yet. Paint two classes, or train it.")
        return source.model

    def named_model(self, which: Which) -> Model:
        """With its classes' present names and colours."""
        model = self.model(which)
        return with_classes(model, self._numbers(which), self.painting.legend)

    def finished_model(self, which: Which) -> Model:
        """As it is saved: with the present names, and counting the classes that are countable."""
        painting, numbers = self.painting, self._numbers(which)
        counted = [own for own, number in numbers.items() if number in painting.countable]
        places = [place for place in painting.labels if place.image in self.collection.paths]
        places = places or [PlaneId(image) for image in self.collection.paths]
        samples = map(self.collection.raster, places[:_SIZING_IMAGES])
        return with_separation(self.named_model(which), counted, samples)

    def is_saved(self, which: Which) -> bool:
        """Whether the open model file is this model, with the classes as they are now."""
        if not (opened := self.models.opened):
            return False
        own = opened.model.separation.classes if opened.model.separation else ()
        uncounted = [n for n in opened.numbers_in(self.painting).items() if n[0] not in own]
        if any(number in self.painting.countable for _, number in uncounted):
            return False
        copy = self.version_of("live"), opened.model.fingerprint
        if which == "live" and copy != self._live_copy:
            return False
        return opened.named_after(self.painting) is opened.model

    def version_of(self, which: Which) -> str:
        """Changes whenever the model's map may."""
        if which == "live":
            return self.retrainer.trained.version
        return self.model(which).fingerprint[:12]

    def shown_map(self, place: PlaneId, seen: str) -> ShownMap:
        """The map that a page shows as ``live-`` or ``full-`` and a version."""
        which: Which = "full" if seen.startswith("full") else "live"
        model, shape = self.model(which), self.collection.raster(place).shape
        if seen != f"{which}-{self.version_of(which)}":
            raise ImgfeatError("The map has just changed. Look at it, and try again.")
        numbers = self._numbers(which)
        return ShownMap(self.overlays, model, place, shape, numbers, self.painting.countable)

    def maps_of(self, opened: OpenedModel) -> Path:
        return self._maps_folder(self.out, opened.path.stem, opened.model)

    def open_model(self, path: Path) -> None:
        """Files that open only with a choice of channels are read with the model's from now on."""
        model = self.models.load(path)
        if (options := model.read_options(self._reading)) != self.collection.options:
            self.jobs.require_idle()
            self.collection.options = options
            self.refresh()
        self.models.open(path, model, self.painting)
        self.changes.announce()

    def save_model(self, which: Which, name: str | None = None) -> Path:
        """Save under a plain name, or a free one unless it is saved already, and open it."""
        version, opened = self.version_of(which), self.models.opened
        model = self.model("full") if self.is_saved(which) else self.finished_model(which)
        if which == "full" and opened:
            path = self.models.save(model, opened.origin, opened.path.stem, name)
        else:
            origin = ModelOrigin(numbers=self._numbers(which), is_live=True)
            path = self.models.save(model, origin, "live-copy", name)
            self._live_copy = version, model.fingerprint
        self.changes.announce()
        return path

    def train(self) -> None:
        """Start what ``imgfeat train`` does, on the labels as they are on disk."""
        if len(self.painting.counts) < 2:
            raise ImgfeatError("Training needs labels of two classes. Paint another class.")
        self.jobs.start("train", self._train)

    def segment(self, which: Which) -> None:
        """Save the model if it is not saved, and start what ``imgfeat segment`` does."""
        if not self.jobs.is_running("segment"):
            self.jobs.require_idle()
            self._start_segmenting(self.save_model(which))

    def _open_first_model(self, path: Path | None) -> Painting:
        """Labels that have not been started take the model's classes."""
        painting = self.folder.painting
        if first := self.models.load_first(path):
            if (options := first[1].read_options(self._reading)) != self.collection.options:
                self.collection.options = options
                painting = self.folder.refresh(painting, self.folder.listing())
            if self.folder.is_new and not self.folder.store.was_made:
                legend, separation = first[1].legend, first[1].separation or Separation(())
                painting = Painting(Legend(legend.classes), {}, frozenset(separation.classes))
            self.models.open(*first, painting)
        return painting

    def _numbers(self, which: Which) -> dict[int, int]:
        if which == "full" and (opened := self.models.opened):
            return opened.numbers_in(self.painting)
        return {n: n for n in self.model(which).legend.numbers if n in self.painting.legend.numbers}

    def _watch(self) -> None:
        seconds: float = _SECONDS_BETWEEN_LOOKS
        results = None
        while not self.changes.wait(lambda: False, seconds) and not self.changes.is_closed:
            began = time.thread_time()
            try:
                self.refresh()
                self._maps_folder.cache_clear()
                opened = self.models.opened
                now = self.models.paths(), opened and stamp(self.maps_of(opened) / SUMMARY)
                if now != results:  # as after the command lines were run
                    self.changes.announce()
                results = now
            except Exception as error:  # a folder that is being moved, say; the next look tells
                logging.getLogger("imgfeat").info("Could not list the files: %s", explain(error))
            seconds = max(_SECONDS_BETWEEN_LOOKS, _IDLE_SHARE * (time.thread_time() - began))

    def _train(self, progress: Progress) -> tuple[str, tuple[Failure, ...]]:
        from imgfeat.pipelines.training import train

        self.refresh()
        painting = self.editor.save()
        failures: list[Failure] = []
        options: dict[str, Any] = asdict(self.collection.options) | object_options(painting)
        root, labels = self.collection.root, self.folder.path
        model = train(root, labels, progress=progress, on_failure=failures.append, **options)
        progress(1, 1)
        origin = ModelOrigin(numbers={n: n for n in model.legend.numbers}, labels=painting.digest)
        try:
            path = self.models.save(model, origin, "model")
        except (ImgfeatError, OSError) as error:
            self.models.opened = OpenedModel(self.models.free_path(), model, origin)
            raise ImgfeatError(
                f"The model is trained, but not saved: {error} Download it."
            ) from None
        return f"The full model is trained, and saved as {path}.", tuple(failures)

    def _start_segmenting(self, path: Path) -> None:
        def work(progress: Progress) -> tuple[str, tuple[Failure, ...]]:
            try:
                model = self.models.load(path)
                out = maps_folder(self.out, path.stem, model)
                root, counts = self.collection.root, model.separation is not None
                options: dict[str, Any] = asdict(self._reading)
                options["gain"] = self.models.gain_of(path)
                outcome = segment(path, root, out, objects=counts, progress=progress, **options)
            except Exception:
                if not self.changes.is_closed:  # else the next session carries on
                    self.models.note_segmenting(None)
                raise
            finally:
                self._maps_folder.cache_clear()  # before it had a journal, it seemed another's
            self.models.note_segmenting(None)
            plural = "s" * (outcome.done != 1)
            told = f"{out} holds the map{plural} of {outcome.done:,} image{plural}."
            return told, outcome.failures

        self._maps_folder.cache_clear()
        self.models.note_segmenting(path)
        self.jobs.start("segment", work)
