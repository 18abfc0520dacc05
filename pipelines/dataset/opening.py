"""Reading a dataset back, for training."""

from dataclasses import dataclass
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations import Example, LabelledImages
from imgfeat.errors import ImgfeatError
from imgfeat.files.fingerprints import checksum
from imgfeat.images import open_image, open_mask
from imgfeat.pipelines.dataset.manifest import (
    DatasetEntry,
    DatasetManifest,
    image_checksum,
    read_manifest,
)
from imgfeat.pipelines.scheduling import Execution
from imgfeat.pipelines.splitting import ImageSplit, Split
from imgfeat.pipelines.splitting.sampling import Sample, sample_of
from imgfeat.regions.cells import LabelledPixels, RoleArray
from imgfeat.windows import Window


@dataclass(frozen=True)
class StoredMask:
    """A dataset's mask of classes, of roles or of object numbers, read by window."""

    path: Path
    shape: tuple[int, int]
    dtype: str = "uint8"

    def read(self, window: Window) -> NDArray[Any]:
        mask = open_mask(self.path)
        if (mask.shape, mask.sample_count, mask.dtype.name) != (self.shape, 1, self.dtype):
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

    @property
    def split(self) -> Split:
        wanted = {example.name for example in self.labelled.examples}
        entries = {entry.name: entry for entry in self.manifest.images if entry.name in wanted}
        parts = [stored_split(self.folder, entries[e.name], e) for e in self.labelled.examples]
        # Version 1 stored no groups, but its files show which whole planes belong together.
        by_file = self.manifest.unit == "images"
        groups = {n: e.group or (e.image.path if by_file else n) for n, e in entries.items()}
        return Split(parts, self.manifest.unit, self.manifest.gap_px, groups)

    def sample(self, *, per_class: int, seed: int, execution: Execution) -> Sample:
        """Points from the stored split; the seed chooses the points, never the sets."""
        return sample_of(self.split, self.labelled, (), per_class, seed, execution)


def stored_split(folder: Path, entry: DatasetEntry, example: Example) -> ImageSplit:
    """An image's sets as its mask in the dataset fixes them."""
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
        file = entry.objects
        objects = StoredMask(folder / file.path, entry.shape, "int32") if file else None
        plane = entry.name, image.path, image.planes[entry.plane], labels, entry.plane
        return Example(*plane, objects=objects, partly_outlined=entry.partly_outlined)

    examples = tuple(map(example, sorted(manifest.images, key=lambda entry: entry.name)))
    labelled = LabelledImages(manifest.legend, examples, instances=manifest.instances)
    return Dataset(folder, manifest, labelled)


def _check_files(folder: Path, manifest: DatasetManifest) -> None:
    images = {entry.image: None for entry in manifest.images}
    masks = (file for e in manifest.images for file in (e.labels, e.split, e.objects) if file)
    sums = {file: image_checksum(folder / file.path, manifest.settings.reading) for file in images}
    sums |= {file: checksum(folder / file.path) for file in masks}
    faults = [(file.path, found) for file, found in sums.items() if found != file.sha256]
    if faults:
        (name, found), *others = faults
        fault = "has changed since the dataset was built" if found else "is missing or unreadable"
        more = f" ({len(others)} more files are missing or changed)" if others else ""
        remedy = "Restore it" if found else "Move the dataset and its images together"
        raise ImgfeatError(
            f"{name!r} of {folder} {fault}{more}. {remedy}, or run `imgfeat dataset build` again."
        )
