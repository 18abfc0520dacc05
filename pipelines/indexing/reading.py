"""One whole state of an index, and the questions that it answers."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.images import ReadOptions
from imgfeat.index.descriptor import Vectors
from imgfeat.index.descriptor_file import load_descriptor
from imgfeat.index.manifest import IndexManifest
from imgfeat.index.query import Hit, Query, Region
from imgfeat.index.query_vector import describe_region
from imgfeat.index.searching import Match, scorer, search
from imgfeat.index.source_files import is_gone
from imgfeat.index.store import Store
from imgfeat.index.where import Condition, parse_condition


@dataclass(frozen=True)
class Info:
    format: int
    images: int
    planes: int
    regions: int
    dimensions: int
    search: str  # exact or approximate
    model: str | None  # its fingerprint
    bank: str
    uses_height: bool
    shares: dict[str, float]  # over the collection, each plane counting by its size
    sources: list[str]
    bytes: int


class IndexReader:
    """Any number of threads can use one."""

    def __init__(self, folder: Path, manifest: IndexManifest, device: str = "cpu") -> None:
        self.folder, self.manifest = folder, manifest
        self.descriptor = load_descriptor(manifest, folder / manifest.generation, device)
        self.snapshot = Store(folder / manifest.generation).snapshot()
        self.names = self.descriptor.model.legend.names if self.descriptor.model else ()

    def options_for(self, image: Any, given: ReadOptions) -> ReadOptions:
        """A query image is read as the indexed ones were, unless options are given."""
        if given != ReadOptions() or not isinstance(image, str | os.PathLike):
            return given
        if len(set(self.manifest.sources.values())) > 1:
            own = self.manifest.options_for(self.manifest.stored_path(Path(image)))
            return own or self.manifest.latest_options
        return self.manifest.latest_options

    def vectors(self, regions: Sequence[Region], given: ReadOptions, *, anywhere: bool) -> Vectors:
        vectors = np.empty((len(regions), self.descriptor.dimensions), np.float32)
        for at, region in enumerate(regions):
            vector = describe_region(self.descriptor, region, self.options_for(region.image, given))
            vectors[at] = self.descriptor.at_any_height(vector) if anywhere else vector
        return vectors

    def find(self, query: Query, top: int, per_image: int = 1, anywhere: bool = False) -> list[Hit]:
        like, unlike, where, given = query
        if not len(self.snapshot.catalogue):
            raise ImgfeatError(f"{self.folder} is empty. Fill it with `imgfeat index add`.")
        condition = None if where is None else self._condition(where)
        among = self._planes_where(condition) if condition else None
        if like:
            # A whole image may be a cutting, of which nobody knows how high it lay.
            anywhere = anywhere or any(region.is_whole for region in (*like, *unlike))
            vectors = (self.vectors(each, given, anywhere=anywhere) for each in (like, unlike))
            rank = partial(search, self.snapshot, scorer(*vectors), top=top, per_image=per_image)
        else:
            rank = partial(self._by_share, condition, top=top, per_image=per_image)
        matches = rank(among=among)
        if self._are_gone([match.position for match in matches]).any():
            present = ~self._are_gone(range(len(self.snapshot.catalogue)))
            matches = rank(among=present if among is None else among & present)
        return self.hits(matches)

    def _are_gone(self, positions: Sequence[int]) -> NDArray[np.bool_]:
        names = [plane.path for plane in self.snapshot.catalogue.planes(positions)]
        gone = {name for name in set(names) if is_gone(self.manifest, name)}
        return np.array([name in gone for name in names], np.bool_)

    def hits(self, matches: Sequence[Match]) -> list[Hit]:
        planes = self.snapshot.catalogue.planes([match.position for match in matches])
        return [
            Hit(
                self.manifest.locate(plane.path),
                match.box,
                round(match.score, 6),
                plane.place,
                dict(zip(self.names, plane.shares, strict=True)),
            )
            for match, plane in zip(matches, planes, strict=True)
        ]

    def info(self) -> Info:
        listed = self.snapshot.catalogue
        areas = listed.pixels @ listed.shares if len(listed) else np.zeros(len(self.names))
        return Info(
            self.manifest.version,
            len(np.unique(listed.file_numbers)),
            len(listed),
            int(listed.regions.sum()),
            self.descriptor.dimensions,
            "approximate" if self.snapshot.is_approximate else "exact",
            self.manifest.model or None,
            self.manifest.bank,
            bool(self.descriptor.height_weight),
            dict(zip(self.names, (areas / max(areas.sum(), 1)).tolist(), strict=True)),
            [str(self.manifest.locate(name)) for name in self.manifest.roots],
            sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file()),
        )

    def _condition(self, where: str) -> Condition:
        if not self.names:
            raise ImgfeatError(
                f"{self.folder} was made with no model, so it knows no classes for --where. "
                "Run `imgfeat index rebuild` with --model."
            )
        return parse_condition(where, self.names)

    def _planes_where(self, condition: Condition) -> NDArray[np.bool_]:
        shares = self.snapshot.catalogue.shares
        return condition.holds(shares) & shares.any(axis=1)

    def _by_share(self, condition: Any, *, top: int, per_image: int, among: Any) -> list[Match]:
        listed = self.snapshot.catalogue
        scores, taken = condition.scores(listed.shares), Counter[int]()
        kept: list[int] = []
        for at in np.lexsort([listed.file_numbers, -scores]).tolist():
            if among[at] and len(kept) < top and taken[listed.file_numbers[at]] < per_image:
                taken[listed.file_numbers[at]] += 1
                kept.append(at)
        return [
            Match(at, (0, 0, plane.cols, plane.rows), float(scores[at]))
            for at, plane in zip(kept, listed.planes(kept), strict=True)
        ]
