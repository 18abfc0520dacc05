"""The two LanceDB tables of an index, and the order of writes that keeps them whole.

A plane is in the index when the catalogue lists it. Regions are written before their plane is
listed and deleted after it is dropped, and each change to the catalogue is one Lance commit.
Readers pass over regions that have no plane, and the next writer sweeps them away.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from math import isqrt
from pathlib import Path
from typing import Any, NamedTuple

import lancedb
import numpy as np
import pyarrow as pa
from lancedb.index import IvfSq
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.index import catalogue
from imgfeat.index.catalogue import Catalogue, Ids, Plane

MOST_EXACT_REGIONS = 200_000
_CACHE_BYTES = 2**30
_PROBES = 16


class Regions(NamedTuple):
    planes: Ids
    boxes: NDArray[np.int32]  # (region, 4): x, y, width, height
    vectors: NDArray[np.float32]  # (region, dimension)


class Found(NamedTuple):
    """Regions, nearest first."""

    planes: Ids
    boxes: NDArray[np.int32]
    distances: NDArray[np.float32]  # squared


@dataclass(frozen=True)
class Snapshot:
    """Both tables as they were at one moment."""

    versions: tuple[int, int]
    catalogue: Catalogue
    is_approximate: bool
    _regions: Any

    def nearest(
        self, vector: NDArray[np.float32], count: int, among: NDArray[np.bool_], strays: Ids
    ) -> Found:
        """The nearest regions of the planes marked in ``among``, and of unlisted planes too."""
        query = self._regions.search(vector).select(["plane", "box", "_distance"]).limit(count)
        ids = self.catalogue.ids
        if 2 * among.sum() < len(among):
            query = query.where(_one_of("plane", ids[among].tolist()))
        elif barred := [*ids[~among].tolist(), *strays.tolist()]:
            query = query.where(f"NOT {_one_of('plane', barred)}")
        if self.catalogue.regions[among].sum() <= MOST_EXACT_REGIONS:
            query = query.bypass_vector_index()
        found = query.minimum_nprobes(_PROBES).maximum_nprobes(0).to_arrow()
        return Found(found["plane"].to_numpy(), _rows(found["box"]), found["_distance"].to_numpy())


class Store:
    """The tables in one folder. The caller makes sure that only one store writes at a time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        session = lancedb.Session(index_cache_size_bytes=_CACHE_BYTES)
        self._database = lancedb.connect(folder, session=session)

    def create(self, dimensions: int) -> None:
        empty = Regions(
            np.empty(0, np.int64), np.empty((0, 4), np.int32), np.empty((0, dimensions), np.float32)
        )
        self._database.create_table("planes", schema=catalogue.SCHEMA)
        self._database.create_table("regions", schema=_as_table(empty).schema)

    def versions(self) -> tuple[int, int]:
        return self._open("planes").version, self._open("regions").version

    def snapshot(self) -> Snapshot:
        while True:
            planes, regions = self._open("planes"), self._open("regions")
            if self._open("planes").version == planes.version:
                versions = planes.version, regions.version
                return Snapshot(versions, Catalogue(planes.to_arrow()), False, regions)

    def append(self, regions: Regions) -> None:
        self._open("regions").add(_as_table(regions))

    def commit(self, added: Sequence[Plane], dropped: Sequence[int]) -> None:
        planes = self._open("planes")
        if not dropped:
            planes.add(catalogue.as_table(added))
            return
        merge = planes.merge_insert("id").when_not_matched_insert_all()
        merge = merge.when_not_matched_by_source_delete(_one_of("id", dropped))
        merge.execute(catalogue.as_table(added))

    def sweep(self) -> None:
        """Delete the regions whose planes are not listed."""
        listed, regions = Catalogue(self._open("planes").to_arrow()), self._open("regions")
        if regions.count_rows() != listed.regions.sum():
            present = regions.search().select(["plane"]).limit(None).to_arrow()["plane"].unique()
            strays = np.setdiff1d(present.to_numpy(), listed.ids)
            regions.delete(_one_of("plane", strays.tolist()))

    def tidy(self) -> None:
        """Merge small files, free what was deleted, and keep the approximate index current."""
        self.sweep()
        regions = self._open("regions")
        for table in self._open("planes"), regions:
            table.optimize(cleanup_older_than=timedelta(0))

    def _open(self, name: str) -> Any:
        return self._database.open_table(name)


def _one_of(column: str, numbers: Iterable[int]) -> str:
    """The only SQL that the index uses: nothing but whole numbers gets into it."""
    return f"{column} IN ({','.join(f'{number:d}' for number in numbers)})"


def _as_table(regions: Regions) -> pa.Table:
    def column(rows: NDArray[Any]) -> pa.Array:
        return pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])

    return pa.table(
        {"plane": regions.planes, "box": column(regions.boxes), "vector": column(regions.vectors)}
    )


def _rows(column: pa.ChunkedArray) -> NDArray[Any]:
    values: NDArray[Any] = column.combine_chunks().flatten().to_numpy()
    return values.reshape(-1, column.type.list_size)
