"""Edits to a painting, each saved before it counts, with undo and redo."""

from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from threading import Lock
from typing import NamedTuple

from imgfeat.errors import ImgfeatError
from imgfeat.labelling.collection import PlaneId
from imgfeat.labelling.painting import Painting, PlaneLabels

_UNDO_DEPTH = 200
_EDITS_REMEMBERED = 1000


class ConflictError(ImgfeatError):
    """An edit came late, and would replace labels that were made after it."""


class Revision(NamedTuple):
    """The painting as it is now; ``number`` rises with every change."""

    painting: Painting
    number: int = 0
    can_undo: bool = False
    can_redo: bool = False


class _PlaneChange(NamedTuple):
    made: float  # in seconds since 1970
    before: PlaneLabels
    after: PlaneLabels


class Editor:
    """Any thread may edit. Where ``save`` raises, the edit has not happened.

    ``saved_at`` tells when the labels that each image starts with were last changed.
    """

    def __init__(
        self,
        painting: Painting,
        save: Callable[[Painting], None],
        announce: Callable[[], None],
        saved_at: Mapping[str, float] | None = None,
    ) -> None:
        self.revision = Revision(painting)
        self._save, self._announce, self._lock = save, announce, Lock()
        self._earlier: deque[Painting] = deque(maxlen=_UNDO_DEPTH)
        self._later: deque[Painting] = deque()
        self._done: deque[str] = deque(maxlen=_EDITS_REMEMBERED)
        self._changes: dict[PlaneId, list[_PlaneChange]] = defaultdict(list)
        for place, labels in painting.labels.items():
            made = (saved_at or {}).get(place.image, 0)
            self._changes[place].append(_PlaneChange(made, labels.blank(labels.shape), labels))

    def edit(
        self,
        change: Callable[[Painting], Painting],
        key: str | None = None,
        made: float | None = None,
    ) -> None:
        """Make an edit, unless it changes nothing.

        Parameters
        ----------
        change
            Gives the new painting from the present one.
        key
            An edit that is sent again with the same key is made only once.
        made
            When the user made it, in seconds since 1970. `ConflictError` is raised if it would
            change pixels that a later edit has changed.
        """
        with self._lock:
            if key in self._done:
                return
            before = self.revision.painting
            if (after := change(before)) != before:
                changes = {} if made is None else self._check_order(before, after, made)
                self._save(after)
                for place, each in changes.items():
                    self._remember(place, each)
                self._earlier.append(before)
                self._later.clear()
                self._publish(after)
            if key is not None:
                self._done.append(key)

    def reload(self, change: Callable[[Painting], Painting]) -> None:
        """Take in what has changed on disk. Undo would lose that again, so its history ends."""
        with self._lock:
            if (after := change(self.revision.painting)) != self.revision.painting:
                self._earlier.clear()
                self._later.clear()
                self._publish(after)

    def save(self) -> Painting:
        """Save the painting as it is, in case it has not been yet or its files are gone."""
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
        changed = _changed_planes(before, after)
        return next(iter(changed)) if len(changed) == 1 else None

    def _check_order(
        self, before: Painting, after: Painting, made: float
    ) -> dict[PlaneId, _PlaneChange]:
        changes = {}
        for place, shape in _changed_planes(before, after).items():
            changes[place] = own = _PlaneChange(
                made, before.at(place, shape), after.at(place, shape)
            )
            if later := [each for each in self._changes[place] if each.made > made]:
                pixels = own.after.differences(own.before)
                for each in later:
                    theirs = each.after.differences(each.before)
                    if any((pixels[at] & theirs[at]).any() for at in pixels.keys() & theirs):
                        raise ConflictError("That stroke would replace labels that are newer.")
        return changes

    def _remember(self, place: PlaneId, change: _PlaneChange) -> None:
        changes = self._changes[place]
        changes.append(change)
        if len(changes) > _UNDO_DEPTH:  # the two oldest become one
            first, second = changes[:2]
            changes[:2] = [_PlaneChange(max(first.made, second.made), first.before, second.after)]

    def _publish(self, painting: Painting) -> None:
        number = self.revision.number + 1
        self.revision = Revision(painting, number, bool(self._earlier), bool(self._later))
        self._announce()


def _changed_planes(before: Painting, after: Painting) -> dict[PlaneId, tuple[int, int]]:
    """The shape of each plane whose labels differ."""
    return {
        place: labels.shape
        for place, labels in {**before.labels, **after.labels}.items()
        if before.labels.get(place) != after.labels.get(place)
    }
