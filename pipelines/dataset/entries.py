"""Writing one image's files into a dataset: its masks, its samples and its picture."""

import math
import os
import shutil
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from zlib import crc32

import numpy as np
from PIL import Image

from imgfeat.annotations import Example
from imgfeat.describing import Describer
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.files.fingerprints import checksum, digest_of, stamp
from imgfeat.images import (
    Geometry,
    further_files,
    image_files,
    in_memory,
    thumbnail,
    write_label_png,
    write_label_tiles,
)
from imgfeat.images.label_pictures import MiniaturePart, miniature, piece_of, tint_labels
from imgfeat.images.raster import Raster
from imgfeat.images.thumbnails import PICTURE_SIDE
from imgfeat.legend import Labels, Legend
from imgfeat.pipelines.dataset.arrays import write_tiled_tiff
from imgfeat.pipelines.dataset.folder import link_or_copy
from imgfeat.pipelines.dataset.manifest import (
    SET_LEGEND,
    SET_NAMES,
    DatasetEntry,
    DatasetFile,
    SetName,
    Settings,
)
from imgfeat.pipelines.splitting import ImageSplit, count_roles
from imgfeat.pipelines.splitting.counting import LabelCounts
from imgfeat.pipelines.splitting.sampling import draw
from imgfeat.regions import Role
from imgfeat.windows import Window, tiles

_MOST_PNG_PIXELS = 4096**2  # larger masks are tiled TIFFs
_WRITTEN_SIDE = 1024


@dataclass(frozen=True, eq=False)
class LabelledPlane(LabelCounts):
    """A labelled plane as it is now, and its entry in the last build."""

    picture_digest: str
    path: Path
    sha256: str
    last: DatasetEntry | None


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
        self, source: LabelledPlane, part: ImageSplit, kept: bool, group: str
    ) -> DatasetEntry | Failure:
        """Make an image's files, or take the last build's if its split is kept and they are too."""
        last, recipe, example = source.last, self._recipe(source), source.example
        is_current = kept and last and last.recipe_digest == recipe
        if last and is_current and all(file.is_intact(self.target) for file in last.products):
            for file in last.products:
                link_or_copy(self.target / file.path, self.draft / file.path)
            return last.model_copy(update={"image": self._image(source), "group": group})
        paths = _paths(example)
        try:
            if kept:  # the labels may be numbered otherwise than they were
                counts = (count_roles(s.label, roles) for s, roles in part.pixels_with_roles())
                part = replace(part, counts=sum(map(Counter, counts), Counter()))
            self._write_files(source, part, {k: self.draft / path for k, path in paths.items()})
        except ImgfeatError as error:
            for path in paths.values():
                (self.draft / path).unlink(missing_ok=True)
            return Failure(example.name, str(error))
        pixels: dict[SetName, dict[int, int]] = {}
        for label, role in sorted(part.counts, key=lambda key: key[::-1]):
            pixels.setdefault(SET_NAMES[role], {})[label] = part.counts[label, role]
        return DatasetEntry(
            name=example.name,
            image=self._image(source),
            plane=example.plane,
            shape=example.raster.shape,
            pixels=pixels,
            picture_digest=source.picture_digest,
            footprint_digest=source.footprint_digest,
            recipe_digest=recipe,
            group=group,
            partly_outlined=example.partly_outlined,
            **{kind: DatasetFile.of(self.draft, path) for kind, path in paths.items()},
        )

    def copy_image(self, source: LabelledPlane) -> None:
        folder = Path(self._image(source).path).parent
        for file in image_files(source.path, self.settings.reading):
            name = folder / os.path.relpath(file, source.path.parent)
            # A copy that is current stays, as every file does that the dataset has not outgrown.
            if checksum(self.target / name) != checksum(file):
                (self.draft / name).parent.mkdir(parents=True, exist_ok=True)
                if file.is_dir():
                    shutil.copytree(file, self.draft / name, dirs_exist_ok=True)
                else:
                    shutil.copyfile(file, self.draft / name)

    def _image(self, source: LabelledPlane) -> DatasetFile:
        if self.settings.copies:
            folder = Path(source.example.name).parent
            path = Path("images", folder, source.path.name)
        else:
            path = _path_from_dataset(source.path, self.target)
        return DatasetFile(path=path.as_posix(), sha256=source.sha256)

    def _recipe(self, source: LabelledPlane) -> str:
        classes = [entry for entry in self.legend.classes if source.counts[entry.number]]
        further = [stamp(path) for path in further_files(source.path, self.settings.reading)]
        facts: list[object] = [self.recipe, source.sha256, further, source.labels_digest, classes]
        if objects := source.example.objects:
            facts += [crc32(objects.read(w).tobytes()) for w in tiles(objects.shape, _WRITTEN_SIDE)]
        return digest_of([*facts, source.example.partly_outlined])

    def _write_files(self, source: LabelledPlane, part: ImageSplit, paths: dict[str, Path]) -> None:
        example = source.example
        raster = in_memory(example.raster)
        for path in paths.values():
            path.parent.mkdir(parents=True, exist_ok=True)
        self._write_samples(paths["samples"], raster, part, int(source.picture_digest[:8], 16))
        if example.objects:
            write_tiled_tiff(paths["objects"], raster.shape, example.objects.read)
        rgb = thumbnail(raster, PICTURE_SIDE)

        def write(path: Path, read: Callable[[Window], Labels], legend: Legend) -> Labels:
            pieces: list[MiniaturePart] = []

            def read_and_note(window: Window) -> Labels:
                labels = read(window)
                pieces.append(piece_of(labels, window, raster.shape))
                return labels

            if path.suffix == ".png":
                write_label_png(path, read_and_note(Window.whole(raster.shape)), legend)
            else:
                parts = ((w, read_and_note(w)) for w in tiles(raster.shape, _WRITTEN_SIDE))
                write_label_tiles(path, parts, Geometry(raster.shape), legend)
            return miniature(pieces, raster.shape, rgb.shape)

        classes = write(paths["labels"], example.labels.read, self.legend)
        sets = write(paths["split"], lambda w: part.roles_in(w, example.labels.read(w)), SET_LEGEND)
        gutter = np.full((len(rgb), 4, 3), 255, np.uint8)
        panels = [
            tint_labels(rgb, classes, self.legend),
            gutter,
            tint_labels(rgb, sets, SET_LEGEND),
        ]
        Image.fromarray(np.hstack(panels)).save(paths["preview"], quality=80, subsampling=0)

    def _write_samples(self, path: Path, raster: Raster, part: ImageSplit, salt: int) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        quota = {key: min(pixels, self.settings.samples) for key, pixels in part.counts.items()}
        points = draw(part, 0, quota, (self.settings.seed, salt))
        points = points[points.role != Role.BUFFER]
        features = self.describer.at(raster, points.row, points.col)
        has_data = ~np.isnan(features).any(axis=1)
        points, by_feature = points[has_data], np.ascontiguousarray(features[has_data].T)
        names = dict(zip(self.legend.numbers, self.legend.names, strict=True))
        columns = {
            "image": pa.array([part.example.name] * len(points), pa.string()),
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


def _path_from_dataset(image: Path, folder: Path) -> Path:
    """The shortest relative path, through links or past them: it best survives a move."""
    spellings = [
        parent.resolve() / image.relative_to(parent)
        for parent in image.parents
        if ".." not in image.relative_to(parent).parts
    ]
    ways = [Path(os.path.relpath(to, folder)) for to in spellings if to.drive == folder.drive]
    return min(ways, key=lambda way: way.parts.count(".."), default=image)


def _paths(example: Example) -> dict[str, str]:
    """An image's files within the dataset, by their field of `DatasetEntry`."""
    mask = example.name + (
        ".png" if math.prod(example.raster.shape) <= _MOST_PNG_PIXELS else ".tif"
    )
    # Parquet readers skip names that start with "_", as many cameras' do.
    key = digest_of(example.name)[:16]
    masks = {"labels": f"labels/{mask}", "split": f"splits/{mask}"}
    paths = masks | {"samples": f"samples/{key}.parquet", "preview": f"previews/{key}.jpg"}
    return paths | ({"objects": f"instances/{example.name}.tif"} if example.objects else {})
