"""Keeping a live model, and what it has to say, up to date with an editor."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from threading import Thread
from typing import Any, NamedTuple

from imgfeat.annotations.shapes import Oval
from imgfeat.labelling.collection import ImageCollection, PlaneId
from imgfeat.labelling.editing import Editor
from imgfeat.labelling.painting import Painting
from imgfeat.legend import Legend
from imgfeat.pipelines.studio_session.feedback import Feedback, held_out_scores, scatter, suggest
from imgfeat.pipelines.studio_session.notifications import AbandonedError, ChangeCount, explain
from imgfeat.pipelines.training.live import LiveModel, LiveTrainer
from imgfeat.windows import Window

_QUIET_SECONDS = 0.35  # leaves the cores to the overlay, and to a stroke that follows at once
_WARM_UP_SIDE = 64


class LiveResult(NamedTuple):
    """The live model of a revision, or why there is none."""

    revision: int = -1
    images: int = -1  # the collection's number
    live: LiveModel | None = None
    version: str = ""  # changes only when the model does
    problem: str | None = None
    left_out: Mapping[str, str] = {}


class Retrainer:
    """One thread retrains after each edit; another gives feedback whenever the painter pauses."""

    def __init__(self, editor: Editor, collection: ImageCollection, changes: ChangeCount) -> None:
        self.trained, self.feedback = LiveResult(), Feedback()
        self._editor, self._collection, self._changes = editor, collection, changes
        self._threads = [Thread(target=run, daemon=True) for run in (self._train, self._review)]
        for thread in self._threads:
            thread.start()

    def join(self) -> None:
        """Wait for the threads, which end once the changes are closed."""
        for thread in self._threads:
            thread.join()

    def _train(self) -> None:
        def is_due() -> bool:
            return (self._editor.revision.number, self._collection.number) != self.trained[:2]

        trainer = LiveTrainer(self._collection)
        if len(self._editor.revision.painting.counts) < 2:
            with suppress(Exception):  # a real stroke meets the same trouble, and reports it
                self._warm_up()
        while self._changes.wait(is_due):
            (painting, number, *_), images = self._editor.revision, self._collection.number
            try:
                live, problem = trainer.retrain(painting), None
            except Exception as error:
                live, problem = None, explain(error)
            version = self.trained.version
            if live is not self.trained.live:
                version = f"{number}.{images}" if number == self.trained.revision else str(number)
            self.trained = LiveResult(number, images, live, version, problem, trainer.left_out)
            self._changes.announce()

    def _warm_up(self) -> None:
        """Train and predict once, so that the first stroke finds libraries and kernels loaded."""
        place, side = PlaneId(next(iter(self._collection.paths))), _WARM_UP_SIDE
        raster = self._collection.held(place)
        painting = Painting(Legend(())).with_new_class().with_new_class()
        for number, reach in enumerate((side, side // 2), 1):
            painting = painting.with_shape(place, raster.shape, Oval(0, 0, reach, reach), number)
        if live := LiveTrainer(self._collection).retrain(painting):
            window = Window(0, 0, side, side).with_margin(0, raster.shape)
            live.model.prepare(raster).predict(window)

    def _review(self) -> None:
        def is_due() -> bool:
            return (
                self.trained is not done and self.trained.revision == self._editor.revision.number
            )

        def is_outdated() -> bool:
            return self._editor.revision.number != trained.revision

        def checkpoint() -> None:
            if is_outdated() or self._changes.is_closed:
                raise AbandonedError

        done, scored = LiveResult(), None
        while self._changes.wait(is_due):
            done = trained = self.trained
            try:
                if live := trained.live:
                    self._changes.wait(is_outdated, _QUIET_SECONDS)
                    checkpoint()
                    if live is not scored:
                        self._show(dots=scatter(live))
                        self._show(scores=held_out_scores(live, checkpoint))
                        scored = live
                    painting = self._editor.revision.painting
                    found = suggest(live.model, painting, self._collection, checkpoint)
                    self._show(revision=trained.revision, suggestions=found)
                    continue
            except AbandonedError:
                continue
            except Exception as error:
                logging.getLogger("imgfeat").warning("No held-out scores: %s", explain(error))
            self._show(**Feedback(trained.revision)._asdict())

    def _show(self, **fields: Any) -> None:
        self.feedback = self.feedback._replace(**fields)
        self._changes.announce()
