"""Recently decoded blocks, so that neighbouring windows do not decode them again."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

from numpy.typing import NDArray

_SHARED_BYTES = 2**27
_FILES_ALWAYS_KEPT = 2  # an image and its labels, however large
_MOST_FILES = 32


class Version(NamedTuple):
    """A file as it is now; a rewritten file has another version."""

    path: Path
    size: int
    changed_ns: int
    inode: int

    @classmethod
    def of(cls, path: Path) -> "Version":
        status = path.stat()
        return cls(
            path, status.st_size, status.st_ctime_ns ^ status.st_mtime_ns << 1, status.st_ino
        )


class _Slot:
    def __init__(self) -> None:
        self.lock = Lock()
        self.block: NDArray[Any] | None = None
        self.byte_count = 0


class Shelf:
    """The blocks of one file; the least recently used go first."""

    def __init__(self) -> None:
        self.byte_count = 0
        self.room = 0
        self._slots: OrderedDict[Hashable, _Slot] = OrderedDict()

    def fetch(self, key: Hashable, decode: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        """The block, decoded by one thread while others that want it wait."""
        with _lock:
            slot = self._slots.setdefault(key, _Slot())
            self._slots.move_to_end(key)
        with slot.lock:
            if slot.block is None:
                slot.block = decode()
                slot.block.flags.writeable = False
                self._account(key, slot, slot.block.nbytes)
            return slot.block

    def _account(self, key: Hashable, slot: _Slot, byte_count: int) -> None:
        with _lock:
            if self._slots.get(key) is slot:
                slot.byte_count = byte_count
                self.byte_count += byte_count
            while self.byte_count > self.room and len(self._slots) > 1:
                self.byte_count -= self._slots.popitem(last=False)[1].byte_count


_lock = Lock()
_shelves: OrderedDict[Hashable, Shelf] = OrderedDict()


def shelf_for(owner: Hashable, room: int) -> Shelf:
    """The owner's shelf, with room for at least this many bytes."""
    with _lock:
        shelf = _shelves.setdefault(owner, Shelf())
        shelf.room = max(shelf.room, room)
        _shelves.move_to_end(owner)
        while len(_shelves) > _FILES_ALWAYS_KEPT and (
            len(_shelves) > _MOST_FILES
            or sum(kept.byte_count for kept in _shelves.values()) > _SHARED_BYTES
        ):
            _shelves.popitem(last=False)
        return shelf
