"""Reading a dataset back, for training."""

from dataclasses import dataclass
from functools import cache
from os import PathLike
from pathlib import Path

from imgfeat.annotations import Example, LabelledImages
from imgfeat.errors import ImgfeatError
from imgfeat.images import open_image
from imgfeat.pipelines.dataset.manifest import (
    DatasetEntry,
    DatasetManifest,
    checksum,
    read_manifest,
)
from imgfeat.pipelines.dataset.masks import StoredMask, StoredSplit
from imgfeat.pipelines.scheduling import Execution
from imgfeat.pipelines.splitting.sampling import Sample, sample_of


@dataclass(frozen=True)
class Dataset:
    folder: Path
    manifest: DatasetManifest
    labelled: LabelledImages

    def sample(self, *, per_class: int, seed: int, execution: Execution) -> Sample:
        """Points from the stored split; the seed chooses the points, never the sets."""
        entries = {entry.name: entry for entry in self.manifest.images}
        parts = {}
        for number, example in enumerate(self.labelled.examples):
            entry = entries[example.name]
            mask = StoredMask(self.folder / entry.split.path, entry.shape)
            parts[number] = StoredSplit(entry.name, example.labels, mask, entry.tally)
        return sample_of(
            parts,
            self.labelled,
            unit=self.manifest.unit,
            gap=self.manifest.gap_px,
            failures=(),
            per_class=per_class,
            seed=seed,
            execution=execution,
        )


def open_dataset(path: str | PathLike[str]) -> Dataset:
    """Open a dataset, having checked every image and mask against its checksum."""
    folder = Path(path).resolve()
    manifest = read_manifest(folder)
    _check_files(folder, manifest)
    opened = cache(lambda file: open_image(file, manifest.settings.reading))

    def example(entry: DatasetEntry) -> Example:
        image = opened((folder / entry.image.path).resolve())
        if entry.plane >= len(image.planes) or image.shape != entry.shape:
            raise ImgfeatError(
                f"{image.path} is not as {folder} describes it. Build the dataset again."
            )
        labels = StoredMask(folder / entry.labels.path, entry.shape)
        return Example(entry.name, image.path, image.planes[entry.plane], labels, entry.plane)

    entries = sorted(manifest.images, key=lambda entry: entry.name)
    return Dataset(folder, manifest, LabelledImages(manifest.legend, tuple(map(example, entries))))


def _check_files(folder: Path, manifest: DatasetManifest) -> None:
    files = {file: None for e in manifest.images for file in (e.image, e.labels, e.split)}
    faults = [(f.path, found) for f in files if (found := checksum(folder / f.path)) != f.sha256]
    if faults:
        (name, found), *others = faults
        fault = "has changed since the dataset was built" if found else "is missing or unreadable"
        more = f" ({len(others)} more files are missing or changed)" if others else ""
        remedy = "Restore it" if found else "Move the dataset and its images together"
        raise ImgfeatError(
            f"{name!r} of {folder} {fault}{more}. {remedy}, or run `imgfeat dataset build` again."
        )
