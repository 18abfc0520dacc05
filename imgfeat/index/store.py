"""The two LanceDB tables of an index, and the order of writes that keeps them whole.

A plane is in the index when the catalogue lists it. Regions are written before their plane is
listed and deleted after it is dropped, and each change to the catalogue is one Lance commit.
Readers pass over regions that have no plane, and the next writer sweeps them away.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cached_property
from math import isqrt
from pathlib import Path
from typing import Any, NamedTuple

import lancedb
import numpy as np
import pyarrow as pa
from lancedb.index import BTree, IvfFlat
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.index import catalogue
from imgfeat.index.catalogue import Catalogue, Ids, IndexedPlane
from imgfeat.index.working_copy import WorkingCopy, has_hard_links

MOST_EXACT_REGIONS = 500_000
_CACHE_BYTES = 2**30
_PROBES = 10
_RETRAINING_GROWTH = 2
_MOST_UNTIDY_VERSIONS, _MOST_UNINDEXED_REGIONS = 16, 20_000
_FRAGMENT_ROWS = 2**15  # merging larger files would cost more than it saves
_PARTITIONS = "partitions_of_"  # then the number of regions that they were made for


class StoreError(ImgfeatError):
    """Lance could not read or write; a writer's tidying can do that to an older snapshot."""


class RegionRows(NamedTuple):
    planes: Ids
    boxes: NDArray[np.int32]  # (region, 4): x, y, width, height
    vectors: NDArray[np.float32]  # (region, dimension), each of length 1


class NearestRegions(NamedTuple):
    """Regions, nearest first."""

    planes: Ids
    boxes: NDArray[np.int32]
    cosines: NDArray[np.float32]


class _Places(NamedTuple):
    rows: NDArray[np.uint64]  # Lance's row ids, in order
    planes: Ids
    boxes: NDArray[np.int32]

    @classmethod
    def read(cls, query: Any) -> "_Places":
        table = query.select(["plane", "box"]).to_arrow()
        rows = table["_rowid"].to_numpy()
        order = slice(None) if (rows[1:] > rows[:-1]).all() else np.argsort(rows)
        return cls(rows[order], table["plane"].to_numpy()[order], _rows(table["box"])[order])


class Snapshot:
    """Both tables as they were at one moment."""

    def __init__(self, folder: Path, listed: Catalogue, regions: Any) -> None:
        self._folder, self._regions, self._has_searched = folder, regions, False
        self.catalogue = listed
        self.is_approximate = _partitioned_count(regions) > 0

    def nearest(
        self, direction: NDArray[np.float32], count: int, among: NDArray[np.bool_] | None = None
    ) -> NearestRegions:
        """The nearest regions of all, or of the planes that ``among`` marks in the catalogue.

        Regions of unlisted planes may come with them.
        """
        query = self._regions.search(direction, "vector").select(["_distance"]).with_row_id(True)
        query = query.limit(count).minimum_nprobes(_PROBES).maximum_nprobes(0)
        if among is not None:
            negation, marked = ("", among) if 2 * among.sum() < len(among) else ("NOT ", ~among)
            if marked.any():
                query = query.where(
                    negation + _one_of("plane", self.catalogue.ids[marked].tolist())
                )
            if self.catalogue.regions[among].sum() <= MOST_EXACT_REGIONS:
                query = query.bypass_vector_index()
        with _explain_errors(self._folder):
            found = query.to_arrow()
            rows = found["_rowid"].to_numpy()
            places = self._places(rows)
        at = np.searchsorted(places.rows, rows)
        return NearestRegions(
            places.planes[at], places.boxes[at], 1 - found["_distance"].to_numpy() / 2
        )

    def batches(self) -> Iterator[RegionRows]:
        """Every stored region."""
        for batch in self._regions.search().limit(None).to_batches(2**16):
            table = pa.table(batch)
            yield RegionRows(table["plane"].to_numpy(), _rows(table["box"]), _rows(table["vector"]))

    def _places(self, rows: NDArray[np.uint64]) -> _Places:
        """Fetching scattered rows takes longer than the search, so only the first search does."""
        if self._has_searched or not len(rows):
            return self._all_places
        self._has_searched = True
        return _Places.read(self._regions.take_row_ids(rows.tolist()).with_row_id())

    @cached_property
    def _all_places(self) -> _Places:
        return _Places.read(self._regions.search().limit(None).with_row_id(True))


class Store:
    """The tables in one folder. The caller makes sure that only one store writes at a time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._database = _connect(folder)

    def create(self, dimensions: int) -> None:
        empty = RegionRows(
            np.empty(0, np.int64), np.empty((0, 4), np.int32), np.empty((0, dimensions), np.float32)
        )
        with self._write_access():
            self._database.create_table("planes", schema=catalogue.SCHEMA)
            self._database.create_table("regions", schema=_as_table(empty).schema)

    def catalogue(self) -> Catalogue:
        with self._table("planes") as planes:
            return Catalogue(planes.to_arrow())

    def snapshot(self) -> Snapshot:
        while True:
            with (
                self._table("planes") as planes,
                self._table("regions") as regions,
                self._table("planes") as later,
            ):
                if later.version == planes.version:
                    return Snapshot(self._folder, Catalogue(planes.to_arrow()), regions)

    def append(self, regions: RegionRows) -> None:
        with self._write_access(), self._table("regions") as table:
            table.add(_as_table(regions))

    def commit(self, added: Sequence[IndexedPlane], dropped: Sequence[int]) -> None:
        with self._write_access(), self._table("planes") as planes:
            if not added:
                planes.delete(_one_of("id", dropped))
                return
            merge = planes.merge_insert("id").when_matched_update_all()
            merge = merge.when_not_matched_insert_all()
            if dropped:
                merge = merge.when_not_matched_by_source_delete(_one_of("id", dropped))
            merge.execute(catalogue.as_table(added))

    def sweep(self) -> Catalogue:
        """Delete the regions whose planes are not listed."""
        listed = self.catalogue()
        with self._table("regions") as regions:
            if regions.count_rows() != listed.regions.sum():
                present = regions.search().select(["plane"]).limit(None).to_arrow()["plane"]
                if len(strays := np.setdiff1d(present.unique().to_numpy(), listed.ids)):
                    with self._write_access(), self._table("regions") as table:
                        table.delete(_one_of("plane", strays.tolist()))
        return listed

    def tidy(self) -> None:
        """Where it is due: merge small files, free deleted rows, renew the approximate index."""
        self.sweep()
        with (
            self._write_access(),
            self._table("planes") as planes,
            self._table("regions") as regions,
        ):
            count, planned = regions.count_rows(), _partitioned_count(regions)
            is_large = count > MOST_EXACT_REGIONS
            if planned and not (is_large and count < _RETRAINING_GROWTH * planned):
                for index in regions.list_indices():
                    regions.drop_index(index.name)
                planned = 0
            is_behind = planned and _unindexed_count(regions) > _MOST_UNINDEXED_REGIONS
            for table in planes, regions:
                if is_behind or len(table.list_versions()) > _MOST_UNTIDY_VERSIONS:
                    table.optimize(
                        cleanup_older_than=timedelta(milliseconds=1),
                        delete_unverified=True,  # what a killed writer left
                        compaction_options={"target_rows_per_fragment": _FRAGMENT_ROWS},
                    )
            if is_large and not planned:
                regions.create_index("plane", config=BTree())
                layout = IvfFlat(
                    num_partitions=isqrt(count) // 2, sample_rate=48, max_iterations=12
                )
                regions.create_index("vector", config=layout, name=f"{_PARTITIONS}{count}")

    @cached_property
    def _working_copy(self) -> WorkingCopy | None:
        if has_hard_links(self._folder):
            return None
        copy = WorkingCopy(self._folder)
        self._database = _connect(copy.path)
        return copy

    @contextmanager
    def _write_access(self) -> Iterator[None]:
        """Every change is made inside this, so that one to a working copy reaches the index."""
        with _explain_errors(self._folder):
            copy = self._working_copy
            yield
            if copy:
                copy.copy_back()

    @contextmanager
    def _table(self, name: str) -> Iterator[Any]:
        with _explain_errors(self._folder):
            yield self._database.open_table(name)


def _connect(folder: Path) -> Any:
    return lancedb.connect(folder, session=lancedb.Session(index_cache_size_bytes=_CACHE_BYTES))


@contextmanager
def _explain_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except ImgfeatError:
        raise
    except (RuntimeError, OSError, ValueError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise StoreError(
            f"The tables in {folder} cannot be used ({cause}). Check the disk's free space and "
            "permissions; if files were lost, run `imgfeat index rebuild`."
        ) from error


def _partitioned_count(regions: Any) -> int:
    names = (index.name for index in regions.list_indices())
    return sum(int(name[len(_PARTITIONS) :]) for name in names if name.startswith(_PARTITIONS))


def _unindexed_count(regions: Any) -> int:
    statistics = (regions.index_stats(index.name) for index in regions.list_indices())
    return int(max(each.num_unindexed_rows for each in statistics))


def _one_of(column: str, numbers: Iterable[int]) -> str:
    """The only SQL that the index uses: nothing but whole numbers gets into it."""
    return f"{column} IN ({','.join(f'{number:d}' for number in numbers)})"


def _as_table(regions: RegionRows) -> pa.Table:
    def column(rows: NDArray[Any]) -> pa.Array:
        return pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])

    return pa.table(
        {"plane": regions.planes, "box": column(regions.boxes), "vector": column(regions.vectors)}
    )


def _rows(column: pa.ChunkedArray) -> NDArray[Any]:
    values: NDArray[Any] = column.combine_chunks().flatten().to_numpy()
    return values.reshape(-1, column.type.list_size)
