"""A dataset's class counts, as text and as a page with a picture of each image's split."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from imgfeat.legend import LabelClass
from imgfeat.pipelines.dataset.manifest import SET_LEGEND, SET_NAMES, DatasetManifest
from imgfeat.reports.html import write_page
from imgfeat.reports.text import text_table

PAGE = "index.html"


def class_counts(manifest: DatasetManifest) -> Iterator[tuple[LabelClass, int, list[int]]]:
    """Each class, the number of images that hold it, and its pixels by set and in the buffer."""
    counts = manifest.counts
    for label in manifest.legend.classes:
        pixels = [[own.get((label.number, role), 0) for role in SET_NAMES] for own in counts]
        yield label, sum(map(any, pixels)), [sum(column) for column in zip(*pixels, strict=True)]


def counts_table(manifest: DatasetManifest) -> str:
    """Pixels by set of each class that is labelled, for a terminal."""
    rows = [("class", "images", *SET_NAMES.values())]
    rows += [
        (label.name, *(f"{count:,}" for count in (images, *pixels)))
        for label, images, pixels in class_counts(manifest)
        if images
    ]
    return text_table(rows)


def write_dataset_page(
    folder: Path, manifest: DatasetManifest, name: str, description: str, notes: Sequence[str]
) -> None:
    """Write the page of class counts and previews into a dataset's folder."""
    groups = {"Images": manifest.images}
    if manifest.unit == "images":
        groups = {
            f"{title.capitalize()} images": tuple(e for e in manifest.images if title in e.pixels)
            for title in reversed(SET_NAMES.values())
        }
    write_page(
        folder / PAGE,
        "dataset.html",
        name=name,
        description=description,
        notes=notes,
        manifest=manifest,
        counts=class_counts(manifest),
        sets=SET_LEGEND.classes,
        groups=groups,
    )
