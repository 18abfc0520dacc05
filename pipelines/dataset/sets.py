"""Giving a dataset's images their sets, such that those from the last build keep theirs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from imgfeat.pipelines.dataset.entries import LabelledPlane
from imgfeat.pipelines.dataset.manifest import DatasetManifest, Settings
from imgfeat.pipelines.dataset.masks import StoredMask, StoredSplit
from imgfeat.pipelines.scheduling import Execution
from imgfeat.pipelines.splitting import (
    ENOUGH_IMAGES,
    ImageSplit,
    LabelCounts,
    PreviousSplit,
    RoleCounts,
    SplitMethod,
    Unit,
    split_labels,
)
from imgfeat.regions import Role


@dataclass(frozen=True)
class Sets:
    parts: list[ImageSplit | StoredSplit]  # by source
    unit: Unit
    gap: int | None


def assign_sets(
    sources: Sequence[LabelledPlane],
    last: DatasetManifest | None,
    folder: Path,
    settings: Settings,
    reach: int,
    execution: Execution,
) -> Sets:
    stored = [_stored_split(source, folder) for source in sources]
    # Identical images are split together, so a newcomer takes its twins along.
    unsettled = {s.picture_digest for s, part in zip(sources, stored, strict=True) if not part}
    kept = {
        source.census: part
        for source, part in zip(sources, stored, strict=True)
        if part and source.picture_digest not in unsettled
    }
    parts: dict[LabelCounts, ImageSplit | StoredSplit] = {**kept}
    unit, gaps = (last.unit, [last.gap_px]) if last else ("strokes", [])
    if unsettled:
        split = split_labels(
            [source.census for source in sources if source.census not in kept],
            method=_method(settings, last),
            reach=reach,
            seed=settings.seed,
            execution=execution,
            earlier=_earlier(sources, last, [part.tally for part in kept.values()]),
        )
        parts.update(split.parts)
        unit = split.unit if unit == "strokes" else unit
        gaps.append(split.gap)
    gap = min(filter(None, gaps), default=None)
    return Sets([parts[source.census] for source in sources], unit, gap)


def whole_image_sets(manifest: DatasetManifest | None) -> dict[str, str]:
    """The set of every picture that the dataset holds, or has held, as a whole."""
    if manifest is None or manifest.unit != "images":
        return {}
    return {**manifest.former, **{e.picture_digest: next(iter(e.pixels)) for e in manifest.images}}


def _stored_split(source: LabelledPlane, folder: Path) -> StoredSplit | None:
    """The last split of an image, if it is the same picture with the same pixels labelled."""
    last, census = source.last, source.census
    if (
        last is None
        or last.picture_digest != census.picture_digest
        or last.footprint_digest != census.footprint_digest
        or not last.split.is_intact(folder)
    ):
        return None
    mask = StoredMask(folder / last.split.path, last.shape)
    return StoredSplit(census.example.name, census.example.labels, mask, last.tally)


def _method(settings: Settings, last: DatasetManifest | None) -> SplitMethod:
    if last is None or settings.split != "auto":
        return settings.split
    return "images" if last.unit == "images" else "strokes"


def _earlier(
    sources: Sequence[LabelledPlane], last: DatasetManifest | None, tallies: list[RoleCounts]
) -> PreviousSplit:
    known, files = whole_image_sets(last), len({source.path for source in sources})
    by_file: dict[Path, set[str]] = defaultdict(set)
    for source in sources:
        if known and source.last is not None:  # a retouched image stays where it was
            known.setdefault(source.picture_digest, known[source.last.picture_digest])
            by_file[source.path].add(known[source.picture_digest])
    for source in sources if files >= ENOUGH_IMAGES else ():
        if len(by_file[source.path]) == 1:  # a new plane joins the rest of its stack
            known.setdefault(source.picture_digest, *by_file[source.path])
    return PreviousSplit(
        tallies, {digest: Role[name.upper()] for digest, name in known.items()}, files
    )
