"""Edits to a painting, each saved before it counts, with undo and redo."""

from collections import deque
from collections.abc import Callable
from threading import Lock
from typing import NamedTuple

from imgfeat.labelling.collection import PlaneId
from imgfeat.labelling.painting import Painting

_UNDO_DEPTH = 200
_EDITS_REMEMBERED = 1000


class Revision(NamedTuple):
    """The painting as it is now; ``number`` rises with every change."""

    painting: Painting
    number: int = 0
    can_undo: bool = False
    can_redo: bool = False


class Editor:
    """Any thread may edit. Where ``save`` raises, the edit has not happened."""

    def __init__(
        self, painting: Painting, save: Callable[[Painting], None], announce: Callable[[], None]
    ) -> None:
        self.revision = Revision(painting)
        self._save, self._announce, self._lock = save, announce, Lock()
        self._earlier: deque[Painting] = deque(maxlen=_UNDO_DEPTH)
        self._later: deque[Painting] = deque()
        self._done: deque[str] = deque(maxlen=_EDITS_REMEMBERED)

    def edit(self, change: Callable[[Painting], Painting], key: str | None = None) -> None:
        """An edit that is sent again with the same ``key`` is made only once."""
        with self._lock:
            if key in self._done:
                return
            before = self.revision.painting
            if (after := change(before)) != before:
                self._save(after)
                self._earlier.append(before)
                self._later.clear()
                self._publish(after)
            if key is not None:
                self._done.append(key)

    def save(self) -> Painting:
        """Save the painting as it is, which has an effect only before the first edit."""
        with self._lock:
            self._save(self.revision.painting)
            return self.revision.painting

    def undo(self) -> PlaneId | None:
        """Go back one edit; give the plane that changed, if it is a single one."""
        return self._step(self._earlier, self._later)

    def redo(self) -> PlaneId | None:
        return self._step(self._later, self._earlier)

    def _step(self, source: deque[Painting], target: deque[Painting]) -> PlaneId | None:
        with self._lock:
            if not source:
                return None
            before, after = self.revision.painting, source[-1]
            self._save(after)
            source.pop()
            target.append(before)
            self._publish(after)
        places = before.planes.keys() | after.planes.keys()
        changed = [at for at in places if before.planes.get(at) is not after.planes.get(at)]
        return changed[0] if len(changed) == 1 else None

    def _publish(self, painting: Painting) -> None:
        number = self.revision.number + 1
        self.revision = Revision(painting, number, bool(self._earlier), bool(self._later))
        self._announce()
