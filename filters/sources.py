"""Features beside the built-in families: users' filters, the row, and pretrained networks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.pyramid import Pyramid, samples

Planes = NDArray[np.float32]  # (plane, row, col)
Edges = tuple[int, int, int, int]  # top, left, bottom, right


class FilterError(LookupError):
    """A filter is not installed, or breaks its contract."""


class Filter(Protocol):
    """Features of scaled planes: intensity first, then the colour planes."""

    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def halo(self) -> int:
        """How many pixels away a pixel can still change a response."""

    def __call__(self, planes: Planes, /) -> Planes:
        """One plane of the same size for each name."""


class TileContext(Protocol):
    """What a source may know of the tile that it describes."""

    window: Edges
    image_shape: tuple[int, int]
    pyramid: Pyramid
    device: str

    def picture(self, block: Edges) -> NDArray[np.float32]:
        """Any part of the image as (row, col, RGB), from 0 to 1."""


class FeatureSource(Protocol):
    """Features that are computed for a whole tile, and then read by the fused path."""

    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def halo(self) -> int | None:
        """In samples of a pyramid level; None if the features depend on the whole image."""

    @property
    def weights(self) -> Mapping[str, str] | None:
        """The name and checksum of the pretrained weights behind the features."""

    def planes(self, tile: TileContext, level: int, grid: int) -> NDArray[np.floating[Any]]:
        """Shape (feature, row, col), at every ``2**grid``-th pixel from the tile's corner."""


def grid_shape(window: Edges, grid: int) -> tuple[int, int]:
    """The samples down and across a window, on the grid of every ``2**grid`` pixels."""
    top, left, bottom, right = window
    return samples(bottom - top, grid), samples(right - left, grid)


class _RowSource:
    """A pixel's height in its image."""

    names, halo, weights = ("row",), None, None

    def planes(self, tile: TileContext, level: int, grid: int) -> NDArray[np.floating[Any]]:
        rows, cols = grid_shape(tile.window, grid)
        heights = (tile.window[0] + (np.arange(rows) << grid) + 0.5) / tile.image_shape[0]
        return np.broadcast_to(heights[:, None], (1, rows, cols))


@dataclass(frozen=True)
class _FilterSource:
    """A user's filter, on one level of the pyramid."""

    name: str
    function: Filter
    names: tuple[str, ...]
    halo: int
    weights = None

    def planes(self, tile: TileContext, level: int, grid: int) -> Planes:
        planes, step = tile.pyramid.planes(level), 1 << (grid - level)
        responses = self.function(planes)
        if responses.shape != (len(self.names), *planes.shape[1:]):
            raise FilterError(
                f"Filter {self.name!r} gave shape {responses.shape} for planes {planes.shape}. "
                "It must give one plane of the same size for each of its names."
            )
        if not np.isfinite(responses).all():
            raise FilterError(f"Filter {self.name!r} gave NaN or infinity. It must give numbers.")
        rows, cols = grid_shape(tile.window, grid)
        beyond = np.pad(responses, ((0, 0), (0, step), (0, step)), "edge")
        return beyond[:, : rows * step : step, : cols * step : step]


BUILT_IN_SOURCES: dict[str, FeatureSource] = {"row": _RowSource()}
_registered: dict[str, FeatureSource] = {}


def register_filter(name: str, custom: Filter) -> None:
    """Make a filter available to banks.

    Parameters
    ----------
    name
        As in ``bank="default+NAME"``. Models store it, so a new formula needs a new name.
    custom
        Takes float32 planes of shape (plane, row, col), and gives (len(names), row, col).
    """
    _registered[name] = _FilterSource(name, custom, custom.names, custom.halo)


def source_named(name: str) -> FeatureSource:
    """A built-in or registered source of features, or one that an entry point names."""
    if name not in BUILT_IN_SOURCES and name not in _registered:
        from importlib.metadata import entry_points

        for entry in entry_points(group="imgfeat.filters", name=name):
            register_filter(name, entry.load())
    if source := BUILT_IN_SOURCES.get(name) or _registered.get(name):
        return source
    raise FilterError(
        f"there is no filter named {name!r}; install the package that provides it, "
        "or call imgfeat.filters.register_filter"
    )
