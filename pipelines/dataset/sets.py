"""Giving a dataset's images their sets, such that those from the last build keep theirs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from imgfeat.errors import Failure, ImgfeatError
from imgfeat.pipelines.dataset.entries import LabelledPlane
from imgfeat.pipelines.dataset.manifest import DatasetManifest, Settings
from imgfeat.pipelines.dataset.opening import stored_split
from imgfeat.pipelines.scheduling import Execution, task
from imgfeat.pipelines.splitting import PreviousSplit, Split, split_labels
from imgfeat.pipelines.splitting.counting import count_labels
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
    stored = {
        plane.example.name: stored_split(folder, plane.last, plane.example)
        for plane in planes
        if plane.last and _has_split(plane, folder)
    }
    if last and len(stored) == len(planes) and all(entry.group for entry in last.images):
        groups = {e.name: e.group or e.name for e in last.images if e.name in stored}
        return Split(list(stored.values()), last.unit, last.gap_px, groups), set(stored)
    known, was_whole = whole_image_sets(last), last and last.unit == "images"
    for plane in planes:
        if plane.last and plane.last.picture_digest in known:  # a retouched image stays
            known.setdefault(plane.picture_digest, known[plane.last.picture_digest])
    split = split_labels(
        list(execution.stream(task(_with_appearance, plane, len(planes)) for plane in planes)),
        method="images" if was_whole and settings.split == "auto" else settings.split,
        group=settings.group,
        reach=reach,
        seed=settings.seed,
        execution=execution,
        earlier=PreviousSplit(stored, {key: Role[name.upper()] for key, name in known.items()}),
    )
    parts = {part.example.name: part for part in split.parts}
    if last and not was_whole:
        gap = min(filter(None, (last.gap_px, split.gap)), default=None)
        split = split._replace(unit="regions" if split.unit == "regions" else last.unit, gap=gap)
    kept = {name for name, part in stored.items() if parts[name] is part}
    return split._replace(parts=[parts[plane.example.name] for plane in planes]), kept


def whole_image_sets(manifest: DatasetManifest | None) -> dict[str, Any]:
    """The set of every picture that the dataset holds, or has held, as a whole."""
    if manifest is None:
        return {}
    whole = (e for e in manifest.images if len(e.pixels) == 1 and "buffer" not in e.pixels)
    return {**manifest.former, **{e.picture_digest: next(iter(e.pixels)) for e in whole}}


def _with_appearance(plane: LabelledPlane, images: int) -> LabelledPlane:
    """An unchanged image is looked at again only when there are new ones to compare it with."""
    found = plane if plane.appearance else count_labels(plane.example, images, True)
    if isinstance(found, Failure):
        raise ImgfeatError(found.message)
    return replace(plane, appearance=found.appearance)


def _has_split(plane: LabelledPlane, folder: Path) -> bool:
    """Whether the last build split the same picture, with the same pixels labelled."""
    return (
        plane.last is not None
        and plane.last.picture_digest == plane.picture_digest
        and plane.last.footprint_digest == plane.footprint_digest
        and plane.last.split.is_intact(folder)
    )
