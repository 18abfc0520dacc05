"""Banks: which filters read which planes at which resolutions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.colour import plane_names
from imgfeat.filters.depth import Slabs
from imgfeat.filters.families.window import RADIUS
from imgfeat.filters.pyramid import MOST_SKIPPED_LEVELS
from imgfeat.filters.simd.responses import FAMILIES, READY_MADE
from imgfeat.filters.sources import BUILT_IN_SOURCES, source_named

DEFAULT_LEVELS = 5
_COARSEST_GRID = 6
WHOLE_IMAGE_GRID = 3


class BankEntry(NamedTuple):
    """A filter on one plane of one pyramid level.

    It is computed every ``2**grid`` pixels, and interpolated linearly between them.
    """

    filter: str
    plane: int = 0
    level: int = 0
    grid: int = 0

    @property
    def names(self) -> tuple[str, ...]:
        return (FAMILIES.get(self.filter) or source_named(self.filter)).names

    @property
    def halo(self) -> int | None:
        """In samples of its level; None for features that depend on the whole image."""
        return RADIUS if self.filter in FAMILIES else source_named(self.filter).halo

    @property
    def weights(self) -> Mapping[str, str] | None:
        """The name and checksum of its pretrained weights, if it has any."""
        return None if self.filter in FAMILIES else source_named(self.filter).weights

    @property
    def reach(self) -> int:
        """Filter, pyramid blur and interpolation together, in pixels."""
        return ((self.halo or 0) << self.level) + 2 * ((1 << self.level) - 1) + (1 << self.grid) - 1


@dataclass(frozen=True)
class Bank:
    channels: tuple[str, ...]
    entries: tuple[BankEntry, ...]
    slabs: Slabs | None = None  # of a bank for volumes

    def __post_init__(self) -> None:
        planes = len(self.planes)
        for entry in self.entries:
            sparsest = _COARSEST_GRID if entry.halo is None else MOST_SKIPPED_LEVELS
            if not (
                all(type(number) is int for number in entry[1:])
                and 0 <= entry.plane < (planes if entry.filter in FAMILIES else 1)
                and 0 <= entry.level <= entry.grid <= min(entry.level + sparsest, _COARSEST_GRID)
            ):
                raise ValueError(f"{entry} is out of range")
        if len(set(self.names)) < len(self.names):
            twice = next(name for name in self.names if self.names.count(name) > 1)
            raise ValueError(f"two features are named {twice!r}")
        if self.finest_grid > MOST_SKIPPED_LEVELS:
            raise ValueError(f"a bank needs a grid of {MOST_SKIPPED_LEVELS} or finer")

    @cached_property
    def planes(self) -> tuple[str, ...]:
        """The names of the pyramid's planes: the image's own, and then one for each slab."""
        return plane_names(self.channels) + (self.slabs.names if self.slabs else ())

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Such as ``intensity.gabor(0.35,45)@4``: plane, feature, the level's pixel size."""
        return tuple(
            (f"{self.planes[entry.plane]}." if entry.filter in FAMILIES else "")
            + (name if entry.halo is None else f"{name}@{1 << entry.level}")
            for entry in self.entries
            for name in entry.names
        )

    @cached_property
    def reach(self) -> int:
        return max(entry.reach for entry in self.entries)

    @cached_property
    def levels(self) -> int:
        """Of the pyramid, which also guides smoothing on the finest grid."""
        return max(self.finest_grid, *(entry.level for entry in self.entries)) + 1

    @cached_property
    def finest_grid(self) -> int:
        return min(entry.grid for entry in self.entries)

    @cached_property
    def coarsest_grid(self) -> int:
        return max(entry.grid for entry in self.entries)

    @cached_property
    def unfused_entries(self) -> tuple[BankEntry, ...]:
        return tuple(entry for entry in self.entries if entry.filter not in FAMILIES)

    @cached_property
    def owners(self) -> NDArray[np.intp]:
        """For each feature, the index of its entry."""
        return np.repeat(np.arange(len(self.entries)), [len(e.names) for e in self.entries])

    @cached_property
    def feature_grids(self) -> NDArray[np.int64]:
        return np.array([entry.grid for entry in self.entries])[self.owners]

    @cached_property
    def by_grid(self) -> NDArray[np.int64]:
        """For each grid, how many features it has and then their indices."""
        table = np.zeros((self.coarsest_grid + 1, len(self.names) + 1), np.int64)
        for grid, row in enumerate(table):
            indices = np.flatnonzero(self.feature_grids == grid)
            row[: len(indices) + 1] = len(indices), *indices
        return table

    @cached_property
    def steps(self) -> NDArray[np.int64]:
        """The table for `feature_row`; the stacks of `unfused_entries` follow the pyramid's."""
        rows = []
        for entry in self.entries:
            if entry.filter in FAMILIES:
                family = list(FAMILIES).index(entry.filter)
                source = family, entry.level, entry.plane, entry.grid - entry.level
            else:
                source = READY_MADE, self.levels + self.unfused_entries.index(entry), 0, 0
            rows.append((*source, entry.grid, len(entry.names)))
        return np.array(rows, np.int64)

    @property
    def is_pretrained(self) -> bool:
        return any(entry.weights for entry in self.entries)

    def keeping(self, wanted: Callable[[BankEntry], bool]) -> "Bank":
        return replace(self, entries=tuple(filter(wanted, self.entries)))

    def columns_in(self, other: "Bank") -> NDArray[np.intp]:
        """Where each of this bank's features stands among those of a bank that has them all."""
        places = {name: place for place, name in enumerate(other.names)}
        return np.array([places[name] for name in self.names])

    def with_min_grid(self, grid: int) -> "Bank":
        """The same features, none computed more often than every ``2**grid`` pixels.

        The fine levels' energies vary slowly and cost most, so they are thinned further.
        """

        def sparser(entry: BankEntry) -> BankEntry:
            wanted = grid
            if grid and entry.filter in FAMILIES and FAMILIES[entry.filter].smooth:
                wanted = min(max(grid + 1, entry.level + 2), MOST_SKIPPED_LEVELS)
            return entry._replace(grid=max(entry.grid, wanted))

        return replace(self, entries=tuple(map(sparser, self.entries)))


def bank_named(name: str, channels: Sequence[str], *, levels: int = DEFAULT_LEVELS) -> Bank:
    """``thesis``, ``default`` or ``dino``, then any number of ``+FILTER``.

    >>> len(bank_named("thesis", ("red", "green", "blue")).names)
    37
    """
    base, *additions = name.split("+")
    if base not in ("default", "thesis", "dino"):
        raise LookupError(f"there is no bank named {base!r}; choose default, thesis or dino")
    colours = [("statistics", plane) for plane in range(1, len(plane_names(channels)))]
    filters = [("statistics", 0), ("dct", 0), ("gabor", 0), ("wavelet", 0), *colours]
    if base == "thesis":
        levels, entries = 1, [BankEntry(*each) for each in filters]
    else:
        entries = [
            BankEntry(family, plane, level, level + FAMILIES[family].smooth)
            for level in range(levels)
            for family, plane in [*filters, ("shape", 0)]
        ]
    for addition in dict.fromkeys(additions):
        if addition in FAMILIES or addition in BUILT_IN_SOURCES:
            raise LookupError(f"{addition!r} is built in; give your own filter another name")
        entries += [BankEntry(addition, 0, level, level) for level in range(levels)]
    if base == "dino":
        entries.append(BankEntry("dino", grid=WHOLE_IMAGE_GRID))
    return Bank(tuple(channels), tuple(entries))
