"""The indexed planes: where each comes from, and how much of each class it holds."""

import json
import os
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Ids = NDArray[np.int64]

SCHEMA = pa.schema(
    [
        ("id", pa.int64()),
        ("path", pa.binary()),  # file names need not be valid text
        ("origin", pa.string()),
        ("content", pa.string()),
        ("place", pa.string()),
        ("rows", pa.int64()),
        ("cols", pa.int64()),
        ("regions", pa.int64()),
        ("shares", pa.list_(pa.float64())),
    ]
)


class IndexedPlane(NamedTuple):
    """An image, or one plane of a stack. The planes of one file have consecutive ids."""

    id: int
    path: str  # as the manifest spells it
    origin: str  # changes with the file, and with the options that it is read with
    content: str  # likewise, but a copy keeps it
    place: dict[str, int]  # in its stack, from 0; empty for a single plane
    rows: int
    cols: int
    regions: int
    shares: list[float]  # of the pixels that hold data, in the order of the legend


class Listing(NamedTuple):
    """What the catalogue knows of one file."""

    origin: str
    content: str
    ids: range


def as_table(planes: Sequence[IndexedPlane]) -> pa.Table:
    """The planes as rows of the catalogue."""
    rows = [
        plane._asdict() | {"path": os.fsencode(plane.path), "place": json.dumps(plane.place)}
        for plane in planes
    ]
    return pa.Table.from_pylist(rows, SCHEMA)


class Catalogue:
    """Planes in order of id, held by column."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table.sort_by("id").combine_chunks()
        self.ids: Ids = self._table["id"].to_numpy()
        self.regions: Ids = self._table["regions"].to_numpy()

    def __len__(self) -> int:
        return len(self.ids)

    def planes(self, positions: Sequence[int]) -> list[IndexedPlane]:
        return [
            IndexedPlane(
                **row | {"path": os.fsdecode(row["path"]), "place": json.loads(row["place"])}
            )
            for row in self._table.take(np.array(positions, np.int64)).to_pylist()
        ]

    def positions(self, ids: Ids) -> NDArray[np.intp]:
        """-1 for an id that is not listed."""
        positions = np.searchsorted(self.ids, ids).clip(max=len(self) - 1)
        return np.where(self.ids[positions] == ids, positions, -1)

    @cached_property
    def file_numbers(self) -> Ids:
        """For each plane, the rank of its file's name, which settles ties between hits."""
        return np.asarray(pc.rank(self._table["path"], tiebreaker="dense"), np.int64)

    @cached_property
    def shares(self) -> NDArray[np.float64]:
        """Shape (plane, class)."""
        values: NDArray[np.float64] = self._table["shares"].combine_chunks().flatten().to_numpy()
        return values.reshape(len(self), len(values) // max(len(self), 1))

    @cached_property
    def pixels(self) -> Ids:
        pixels: Ids = self._table["rows"].to_numpy() * self._table["cols"].to_numpy()
        return pixels

    def files(self) -> dict[str, Listing]:
        """By path."""
        files: dict[str, Listing] = {}
        columns = (self._table[name].to_pylist() for name in ("path", "origin", "content", "id"))
        for spelt, origin, content, number in zip(*columns, strict=True):
            path = os.fsdecode(spelt)
            first = files[path].ids.start if path in files else number
            files[path] = Listing(origin, content, range(first, number + 1))
        return files
