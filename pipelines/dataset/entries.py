"""Writing one image's files into a dataset: its masks, its samples and its picture."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from imgfeat.describing import Describer
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.files.fingerprints import stamp
from imgfeat.images import further_files, in_memory, thumbnail
from imgfeat.images.miniature import PICTURE_SIDE, MiniaturePart, miniature, piece_of, tint_labels
from imgfeat.images.raster import Raster
from imgfeat.legend import Labels, Legend
from imgfeat.pipelines.dataset.folder import link_or_copy
from imgfeat.pipelines.dataset.manifest import (
    SET_NAMES,
    DatasetEntry,
    DatasetFile,
    SetName,
    Settings,
    checksum,
    digest_of,
)
from imgfeat.pipelines.dataset.masks import SET_LEGEND, StoredSplit, mask_ending, write_mask
from imgfeat.pipelines.splitting import ImageSplit, LabelCounts, RoleCounts
from imgfeat.pipelines.splitting.sampling import draw
from imgfeat.regions import Role
from imgfeat.windows import Window


@dataclass(frozen=True)
class LabelledPlane:
    """A labelled plane as it is now, and its entry in the last build."""

    census: LabelCounts
    path: Path
    sha256: str
    last: DatasetEntry | None

    @property
    def picture_digest(self) -> str:
        assert self.census.picture_digest is not None
        return self.census.picture_digest


@dataclass(frozen=True)
class EntryWriter:
    """What is the same for every image of a build."""

    target: Path
    draft: Path
    legend: Legend
    describer: Describer
    settings: Settings
    recipe: str  # a digest of the describer and the settings that shape the files

    def write(
        self, source: LabelledPlane, part: ImageSplit | StoredSplit
    ) -> DatasetEntry | Failure:
        """Make an image's files, or take them from the last build if they are current."""
        last, recipe = source.last, self._recipe(source)
        if (
            isinstance(part, StoredSplit)
            and last is not None
            and last.recipe_digest == recipe
            and all(file.is_intact(self.target) for file in last.products)
        ):
            for file in last.products:
                link_or_copy(self.target / file.path, self.draft / file.path)
            return last.model_copy(update={"image": self._image(source)})
        paths = _paths(source)
        try:
            counted = part.recount() if isinstance(part, StoredSplit) else part
            self._write_files(source, counted, [self.draft / path for path in paths])
        except ImgfeatError as error:
            for path in paths:
                (self.draft / path).unlink(missing_ok=True)
            return Failure(part.name, str(error))
        labels, split, samples, preview = (DatasetFile.of(self.draft, path) for path in paths)
        return DatasetEntry(
            name=part.name,
            image=self._image(source),
            plane=source.census.example.plane,
            shape=source.census.example.raster.shape,
            labels=labels,
            split=split,
            samples=samples,
            preview=preview,
            pixels=_by_set(counted.tally),
            picture_digest=source.picture_digest,
            footprint_digest=source.census.footprint_digest,
            recipe_digest=recipe,
        )

    def copy_image(self, source: LabelledPlane) -> None:
        copy, further = self._image(source), further_files(source.path)
        beside = (self.target / copy.path).with_name
        if copy.is_intact(self.target) and all(
            checksum(path) == checksum(beside(path.name)) for path in further
        ):
            return  # it stays, as every file does that the dataset has not outgrown
        (self.draft / copy.path).parent.mkdir(parents=True, exist_ok=True)
        if source.path.is_dir():
            shutil.copytree(source.path, self.draft / copy.path, dirs_exist_ok=True)
        else:
            for path in (source.path, *further):
                shutil.copyfile(path, (self.draft / copy.path).with_name(path.name))

    def _image(self, source: LabelledPlane) -> DatasetFile:
        if self.settings.copies:
            folder = Path(source.census.example.name).parent
            path = Path("images", folder, source.path.name)
        else:
            path = _way_to(source.path, self.target)
        return DatasetFile(path=path.as_posix(), sha256=source.sha256)

    def _recipe(self, source: LabelledPlane) -> str:
        census = source.census
        classes = [entry for entry in self.legend.classes if census.counts[entry.number]]
        further = [stamp(path) for path in further_files(source.path)]
        return digest_of([self.recipe, source.sha256, further, census.labels_digest, classes])

    def _write_files(
        self, source: LabelledPlane, part: ImageSplit | StoredSplit, paths: list[Path]
    ) -> None:
        example = source.census.example
        raster = in_memory(example.raster)
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
        self._write_samples(paths[2], raster, part, int(source.picture_digest[:8], 16))
        rgb = thumbnail(raster, PICTURE_SIDE)

        def write(path: Path, read: Callable[[Window], Labels], legend: Legend) -> Labels:
            pieces: list[MiniaturePart] = []

            def watched(window: Window) -> Labels:
                labels = read(window)
                pieces.append(piece_of(labels, window, raster.shape))
                return labels

            write_mask(path, raster.shape, watched, legend)
            return miniature(pieces, raster.shape, rgb.shape)

        classes = write(paths[0], example.labels.read, self.legend)
        sets = write(paths[1], lambda w: part.roles_in(w, example.labels.read(w)), SET_LEGEND)
        gutter = np.full((len(rgb), 4, 3), 255, np.uint8)
        panels = [
            tint_labels(rgb, classes, self.legend),
            gutter,
            tint_labels(rgb, sets, SET_LEGEND),
        ]
        Image.fromarray(np.hstack(panels)).save(paths[3], quality=80, subsampling=0)

    def _write_samples(
        self, path: Path, raster: Raster, part: ImageSplit | StoredSplit, salt: int
    ) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        quota = {key: min(pixels, self.settings.samples) for key, pixels in part.tally.items()}
        points = draw(part, 0, quota, (self.settings.seed, salt))
        points = points[points.role != Role.BUFFER]
        features = self.describer.at(raster, points.row, points.col)
        has_data = ~np.isnan(features).any(axis=1)
        points, by_feature = points[has_data], np.ascontiguousarray(features[has_data].T)
        names = dict(zip(self.legend.numbers, self.legend.names, strict=True))
        columns = {
            "image": pa.array([part.name] * len(points), pa.string()),
            "row": points.row,
            "column": points.col,
            "label": points.label,
            "class": pa.array([names[label] for label in points.label.tolist()], pa.string()),
            "split": pa.array([SET_NAMES[role] for role in points.role.tolist()], pa.string()),
            **dict(zip(self.describer.names, by_feature, strict=True)),
        }
        repeated = ["image", "class", "split"]
        with path.open("wb") as file:
            pq.write_table(
                pa.table(columns), file, use_dictionary=repeated, write_statistics=repeated
            )


def _way_to(image: Path, folder: Path) -> Path:
    """The shortest relative path, through links or past them: it best survives a move."""
    spellings = [
        parent.resolve() / image.relative_to(parent)
        for parent in image.parents
        if ".." not in image.relative_to(parent).parts
    ]
    ways = [Path(os.path.relpath(to, folder)) for to in spellings if to.drive == folder.drive]
    return min(ways, key=lambda way: way.parts.count(".."), default=image)


def _paths(source: LabelledPlane) -> list[str]:
    """Of the labels, the split, the samples and the preview."""
    example = source.census.example
    mask = example.name + mask_ending(example.raster.shape)
    # Parquet readers skip names that start with "_", as many cameras' do.
    key = digest_of(example.name)[:16]
    return [f"labels/{mask}", f"splits/{mask}", f"samples/{key}.parquet", f"previews/{key}.jpg"]


def _by_set(tally: RoleCounts) -> dict[SetName, dict[int, int]]:
    pixels: dict[SetName, dict[int, int]] = {}
    for label, role in sorted(tally, key=lambda key: key[::-1]):
        pixels.setdefault(SET_NAMES[role], {})[label] = tally[label, role]
    return pixels
