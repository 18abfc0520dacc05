"""Decisions that were made for the user, said once each through the logger ``imgfeat``."""

import logging
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

_LOGGER = logging.getLogger("imgfeat")
_MOST_KINDS = 20
_said: dict[Hashable, object] = {}


def say_once(kind: Hashable, message: str) -> None:
    """Log a message, unless this process has logged one of its kind."""
    if len(_said) < _MOST_KINDS and _said.setdefault(kind, claim := object()) is claim:
        _LOGGER.warning(message)


@contextmanager
def saying_to(stream: Any) -> Iterator[None]:
    """Within the block, every kind is said afresh, and is written to a stream."""
    _said.clear()
    _LOGGER.addHandler(handler := logging.StreamHandler(stream))
    try:
        yield
    finally:
        _LOGGER.removeHandler(handler)
