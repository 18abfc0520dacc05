"""Reading a dataset back, for training."""

from dataclasses import dataclass
from functools import cache
from os import PathLike
from pathlib import Path

import numpy as np

from imgfeat.annotations import Example, LabelledImages
from imgfeat.errors import ImgfeatError
from imgfeat.files.fingerprints import checksum
from imgfeat.images import open_image, open_mask
from imgfeat.legend import Labels
from imgfeat.pipelines.dataset.manifest import (
    DatasetEntry,
    DatasetManifest,
    read_manifest,
)
from imgfeat.pipelines.scheduling import Execution
from imgfeat.pipelines.splitting import ImageSplit, Split
from imgfeat.pipelines.splitting.sampling import Sample, sample_of
from imgfeat.regions.cells import LabelledPixels, RoleArray
from imgfeat.windows import Window


@dataclass(frozen=True)
class StoredMask:
    """A dataset's mask of classes or of roles, as a ``LabelSource``."""

    path: Path
    shape: tuple[int, int]

    def read(self, window: Window) -> Labels:
        mask = open_mask(self.path)
        if (mask.shape, mask.sample_count, mask.dtype) != (self.shape, 1, np.dtype(np.uint8)):
            raise ImgfeatError(
                f"{self.path} is not the mask that its manifest describes. Build the dataset again."
            )
        return np.array(mask.read(window))

    def at(self, strip: LabelledPixels) -> RoleArray:
        return self.read(strip.window).ravel()[strip.offset]


@dataclass(frozen=True)
class Dataset:
    folder: Path
    manifest: DatasetManifest
    labelled: LabelledImages

    def sample(self, *, per_class: int, seed: int, execution: Execution) -> Sample:
        """Points from the stored split; the seed chooses the points, never the sets."""
        entries = {entry.name: entry for entry in self.manifest.images}
        parts = [stored_split(self.folder, entries[e.name], e) for e in self.labelled.examples]
        split = Split(parts, self.manifest.unit, self.manifest.gap_px)
        return sample_of(split, self.labelled, (), per_class, seed, execution)


def stored_split(folder: Path, entry: DatasetEntry, example: Example) -> ImageSplit:
    return ImageSplit(example, entry.counts, StoredMask(folder / entry.split.path, entry.shape).at)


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
