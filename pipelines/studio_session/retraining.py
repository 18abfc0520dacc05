"""Keeping a live model, and what it has to say, up to date with an editor."""

import logging
from contextlib import suppress
from threading import Thread
from typing import NamedTuple

from imgfeat.annotations.shapes import Oval
from imgfeat.labelling.collection import ImageCollection, PlaneId
from imgfeat.labelling.editing import Editor
from imgfeat.labelling.painting import Painting
from imgfeat.legend import Legend
from imgfeat.pipelines.studio_session import feedback
from imgfeat.pipelines.studio_session.notifications import ChangeCount, explain
from imgfeat.pipelines.training.live import LiveModel, LiveTrainer
from imgfeat.scores import Scores
from imgfeat.windows import Window

_QUIET_SECONDS = 0.35  # leaves the cores to the overlay, and to a stroke that follows at once
_REHEARSAL_SIDE = 64


class LiveResult(NamedTuple):
    """The live model of an edition, or why there is none."""

    edition: int = -1
    live: LiveModel | None = None
    problem: str | None = None


class Feedback(NamedTuple):
    edition: int = -1  # the edition whose feedback is complete
    dots: tuple[feedback.Dot, ...] = ()
    scores: Scores | None = None
    suggestions: tuple[feedback.Suggestion, ...] = ()


class _OutdatedError(Exception):
    pass


class Retrainer:
    """One thread retrains after each edit; another gives feedback whenever the painter pauses."""

    def __init__(self, editor: Editor, collection: ImageCollection, changes: ChangeCount) -> None:
        self.trained, self.insight = LiveResult(), Feedback()
        self._editor, self._collection, self._changes = editor, collection, changes
        self._threads = [Thread(target=run, daemon=True) for run in (self._train, self._review)]
        for thread in self._threads:
            thread.start()

    def join(self) -> None:
        """Wait for the threads, which end once the changes are closed."""
        for thread in self._threads:
            thread.join()

    def _train(self) -> None:
        trainer, sheets = LiveTrainer(self._collection), None
        if len(self._editor.edition.painting.counts) < 2:
            with suppress(Exception):  # a real stroke meets the same trouble, and reports it
                self._rehearse()
        while self._changes.wait(lambda: self._editor.edition.number != self.trained.edition):
            painting, number, *_ = self._editor.edition
            if painting.sheets == sheets:  # only a name or a colour has changed
                self.trained = self.trained._replace(edition=number)
            else:
                try:
                    self.trained = LiveResult(number, trainer.retrain(painting))
                except Exception as error:
                    self.trained = LiveResult(number, None, explain(error))
            sheets = painting.sheets
            self._changes.announce()

    def _rehearse(self) -> None:
        """Train and predict once, so that the first stroke finds libraries and kernels loaded."""
        place, side = PlaneId(next(iter(self._collection.paths))), _REHEARSAL_SIDE
        raster = self._collection.held(place)
        painting = Painting(Legend(())).with_new_class().with_new_class()
        for number, reach in enumerate((side, side // 2), 1):
            painting = painting.with_shape(place, raster.shape, Oval(0, 0, reach, reach), number)
        if live := LiveTrainer(self._collection).retrain(painting):
            window = Window(0, 0, side, side).with_margin(0, raster.shape)
            live.model.predict(raster, window, live.model.normalisation_for(raster))

    def _review(self) -> None:
        def is_due() -> bool:
            return self.insight.edition != self.trained.edition == self._editor.edition.number

        while self._changes.wait(is_due):
            trained = self.trained
            try:
                self._give_feedback(trained)
            except _OutdatedError:
                continue
            except Exception as error:
                logging.getLogger("imgfeat").warning("No held-out scores: %s", explain(error))
                self._show(Feedback(trained.edition))

    def _give_feedback(self, trained: LiveResult) -> None:
        def is_outdated() -> bool:
            return self._editor.edition.number != trained.edition

        def checkpoint() -> None:
            if is_outdated() or self._changes.is_closed:
                raise _OutdatedError

        if trained.live is None:
            self._show(Feedback(trained.edition))
            return
        self._changes.wait(is_outdated, _QUIET_SECONDS)
        checkpoint()
        self._show(self.insight._replace(dots=tuple(feedback.scatter(trained.live))))
        scores = feedback.held_out_scores(trained.live, checkpoint)
        self._show(self.insight._replace(scores=scores))
        painting = self._editor.edition.painting
        found = feedback.suggestions(trained.live.model, painting, self._collection, checkpoint)
        self._show(self.insight._replace(edition=trained.edition, suggestions=tuple(found)))

    def _show(self, insight: Feedback) -> None:
        self.insight = insight
        self._changes.announce()
