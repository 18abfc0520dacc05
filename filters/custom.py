"""Users' own filters, which are ordinary array functions known by name."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Planes = NDArray[np.float32]  # (plane, row, col)


class UnknownFilterError(LookupError):
    """A bank names a filter that is not installed."""


class Filter(Protocol):
    """Features of scaled planes: intensity first, then the colour planes."""

    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def halo(self) -> int:
        """How many pixels away a pixel can still change a response."""

    def __call__(self, planes: Planes, /) -> Planes:
        """One plane of the same size for each name."""


_registered: dict[str, Filter] = {}


def register_filter(name: str, custom: Filter) -> None:
    """Make a filter available to banks, as in ``bank="default+NAME"``."""
    _registered[name] = custom


def filter_named(name: str) -> Filter:
    if name not in _registered:
        from importlib.metadata import entry_points

        for entry in entry_points(group="imgfeat.filters", name=name):
            register_filter(name, entry.load())
    if name not in _registered:
        raise UnknownFilterError(
            f"there is no filter named {name!r}; install the package that provides it, "
            "or call imgfeat.filters.register_filter"
        )
    return _registered[name]
