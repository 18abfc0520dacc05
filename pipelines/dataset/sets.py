"""Giving a dataset's images their sets, such that those from the last build keep theirs."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from imgfeat.pipelines.dataset.entries import LabelledPlane
from imgfeat.pipelines.dataset.manifest import DatasetManifest, Settings
from imgfeat.pipelines.dataset.opening import stored_split
from imgfeat.pipelines.scheduling import Execution
from imgfeat.pipelines.splitting import (
    ENOUGH_IMAGES,
    PreviousSplit,
    RoleCounts,
    Split,
    split_labels,
)
from imgfeat.regions import Role


def assign_sets(
    planes: Sequence[LabelledPlane],
    last: DatasetManifest | None,
    folder: Path,
    settings: Settings,
    reach: int,
    execution: Execution,
) -> tuple[Split, set[str]]:
    """A split whose parts are in the order of ``planes``, and the names of those that are kept."""
    # Copies of a picture are split together, so a new one takes the others along.
    unsettled = {plane.picture_digest for plane in planes if not _has_split(plane, folder)}
    parts = {
        plane.example.name: stored_split(folder, plane.last, plane.example)
        for plane in planes
        if plane.last and plane.picture_digest not in unsettled
    }
    kept, method = set(parts), settings.split
    unit, gaps = (last.unit, [last.gap_px]) if last else ("strokes", [])
    if last and method == "auto":
        method = "images" if unit == "images" else "strokes"
    if unsettled:
        split = split_labels(
            [plane for plane in planes if plane.picture_digest in unsettled],
            method=method,
            reach=reach,
            seed=settings.seed,
            execution=execution,
            earlier=_earlier(planes, last, [part.counts for part in parts.values()]),
        )
        parts |= {part.example.name: part for part in split.parts}
        unit = split.unit if unit == "strokes" else unit
        gaps.append(split.gap)
    gap = min(filter(None, gaps), default=None)
    return Split([parts[plane.example.name] for plane in planes], unit, gap), kept


def whole_image_sets(manifest: DatasetManifest | None) -> dict[str, Any]:
    """The set of every picture that the dataset holds, or has held, as a whole."""
    if manifest is None or manifest.unit != "images":
        return {}
    return {**manifest.former, **{e.picture_digest: next(iter(e.pixels)) for e in manifest.images}}


def _has_split(plane: LabelledPlane, folder: Path) -> bool:
    """Whether the last build split the same picture, with the same pixels labelled."""
    return (
        plane.last is not None
        and plane.last.picture_digest == plane.picture_digest
        and plane.last.footprint_digest == plane.footprint_digest
        and plane.last.split.is_intact(folder)
    )


def _earlier(
    planes: Sequence[LabelledPlane], last: DatasetManifest | None, counts: list[RoleCounts]
) -> PreviousSplit:
    known, files = whole_image_sets(last), len({plane.path for plane in planes})
    by_file: dict[Path, set[str]] = defaultdict(set)
    for plane in planes:
        if known and plane.last is not None:  # a retouched image stays where it was
            known.setdefault(plane.picture_digest, known[plane.last.picture_digest])
            by_file[plane.path].add(known[plane.picture_digest])
    for plane in planes if files >= ENOUGH_IMAGES else ():
        if len(by_file[plane.path]) == 1:  # a new plane joins the rest of its stack
            known.setdefault(plane.picture_digest, *by_file[plane.path])
    return PreviousSplit(
        counts, {digest: Role[name.upper()] for digest, name in known.items()}, files
    )
