"""Writing a dataset in the forms that other tools train on, with its own split."""

import json
import math
import re
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from imgfeat.annotations import Example
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.files.atomic import replacing
from imgfeat.legend import Legend
from imgfeat.options import ReadOptions
from imgfeat.pipelines.dataset.arrays import write_tiled_tiff
from imgfeat.pipelines.dataset.export_shapes import ImageParts, coco_annotations, yolo_lines
from imgfeat.pipelines.dataset.opening import open_dataset
from imgfeat.pipelines.dataset.patches import (
    FOLDER_NAMES,
    IGNORE,
    SetWindow,
    check_patch_size,
    classes_from_zero,
    set_windows,
)
from imgfeat.pipelines.scheduling import Execution, Progress, task
from imgfeat.pipelines.splitting import ImageSplit, totals
from imgfeat.reports.csv import writing_csv
from imgfeat.windows import Window

ExportFormat = Literal["coco", "yolo", "masks", "patches"]

CLASSES_FILE = "classes.txt"
_USUAL_PATCH_SIZE = 256
_MOST_PNG_PIXELS = 2**26  # larger ones are tiled TIFFs
_MOST_SHAPE_PIXELS = 2**27  # coco and yolo take an image whole
_MOST_NAME_LETTERS = 60


class ExportOutcome(NamedTuple):
    """How an export ended."""

    folder: Path
    files: dict[str, int]  # images or patches, by set: train, val and test
    notes: tuple[str, ...]
    failures: tuple[Failure, ...]  # images that the format cannot hold


class _ExportedImage(NamedTuple):
    set_name: str
    file_name: str
    source: str
    window: Window
    labelled_pixels: int
    annotations: list[dict[str, Any]]


def export_dataset(
    dataset: str | PathLike[str],
    output: str | PathLike[str],
    *,
    format: ExportFormat,
    size: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> ExportOutcome:
    """Write a dataset's images and labels for other tools, in the sets train, val and test.

    Parameters
    ----------
    dataset
        A folder from `build_dataset`.
    output
        A new or empty folder, which is filled whole or not at all.
    format
        "masks" and "patches" mark what is not labelled. "coco" and "yolo" cannot, so they take
        only images that are fully labelled and lie in one set.
    size
        The side of a patch, in pixels; by default 256.
    workers, scheduler, progress
        As for `build_dataset`.

    Returns
    -------
    ExportOutcome
        The number of files in each set, and the images that were refused.
    """
    if format not in get_args(ExportFormat):
        raise ImgfeatError(f"There is no format {format!r}. Give coco, yolo, masks or patches.")
    if size is not None and format != "patches":
        raise ImgfeatError("--size is the side of a patch. Give it with --format patches.")
    check_patch_size(size := _USUAL_PATCH_SIZE if size is None and format == "patches" else size)
    target = Path(output).resolve()
    if target == Path.cwd() or (target.exists() and (target.is_file() or any(target.iterdir()))):
        raise ImgfeatError(f"{output} is in use, so it is left alone. Choose a new folder.")
    opened = open_dataset(dataset)
    parts, manifest = opened.split.parts, opened.manifest
    written, failures = list[_ExportedImage](), []
    with replacing(target) as draft, Execution(workers, scheduler) as execution:
        is_as_stored = manifest.settings.reading == ReadOptions()
        writer = _Exporter(draft, format, size, manifest.legend, manifest.instances, is_as_stored)
        stems = _stems([part.example for part in parts])
        tasks = (task(writer.write_image, *each) for each in zip(parts, stems, strict=True))
        for done, result in enumerate(execution.stream(tasks), 1):
            if isinstance(result, Failure):
                failures.append(result)
            else:
                written += result
            if progress is not None:
                progress(done, len(parts))
        if not written:
            causes = [failure.message for failure in failures] or ["Give a smaller --size."]
            raise ImgfeatError("\n".join(["Nothing could be exported.", *causes]))
        writer.write_lists(written)
    files = Counter(image.set_name for image in written)
    notes = [f"The {name} set is empty." for name in FOLDER_NAMES.values() if not files[name]]
    lost = 1 - sum(i.labelled_pixels for i in written) / totals(manifest.counts).sum()
    if size and lost and not failures:
        notes.append(
            f"{lost:.0%} of the labelled pixels fit no patch that stays within their set. "
            "A smaller --size keeps more."
        )
    by_set = {name: files[name] for name in FOLDER_NAMES.values()}
    return ExportOutcome(target, by_set, tuple(notes), tuple(failures))


@dataclass(frozen=True)
class _Exporter:
    folder: Path
    format: ExportFormat
    size: int | None
    legend: Legend
    countable: tuple[int, ...]
    is_as_stored: bool  # whether the files' channels and axes were read as they are

    @property
    def drawn_classes(self) -> dict[int, str]:
        """Those that coco and yolo name; what they do not draw is the background."""
        return {n: name for n, name, _ in self.legend.classes if n != self.legend.background}

    def write_image(self, part: ImageSplit, stem: str) -> list[_ExportedImage] | Failure:
        if self.format in ("coco", "yolo") and (fault := _why_not_as_shapes(part, self.format)):
            return Failure(part.example.name, f"{part.example.name} {fault}")
        return [self._write(view, stem) for view in set_windows(part, self.size)]

    def _write(self, view: SetWindow, stem: str) -> _ExportedImage:
        example, set_name, shape = view.part.example, FOLDER_NAMES[view.role], view.window.shape
        stem += f"_y{view.window.top}_x{view.window.left}" if self.size else ""

        def path(kind: str, ending: str = "") -> Path:
            (self.folder / set_name / kind).mkdir(parents=True, exist_ok=True)
            return self.folder / set_name / kind / (stem + ending)

        if example.path and self.is_as_stored and not self.size and _is_plain(example):
            image = Path(shutil.copyfile(example.path, path("images", example.path.suffix.lower())))
        else:
            image = _write_values(path("images"), shape, view.pixels)
        annotations = []
        if self.format in ("masks", "patches"):
            _write_values(path("masks"), shape, partial(view.mask, self.legend))
            if example.objects:
                write_tiled_tiff(path("instances", ".tif"), shape, view.objects)
        else:
            labels, objects = view.labels(view.whole), view.objects(view.whole)
            parts = ImageParts.of(labels, objects, self.legend.background)
            if self.format == "coco":
                annotations = list(coco_annotations(parts, self.countable))
            else:
                lines = yolo_lines(parts, list(self.drawn_classes))
                path("labels", ".txt").write_text("".join(f"{line}\n" for line in lines))
        labelled = int(np.count_nonzero(view.labels(view.whole))) if self.size else 0
        return _ExportedImage(
            set_name, image.name, example.name, view.window, labelled, annotations
        )

    def write_lists(self, images: Sequence[_ExportedImage]) -> None:
        with writing_csv(self.folder / "sources.csv", ["file", "image", "top", "left"]) as write:
            for set_name, file_name, source, window, *_ in images:
                write([f"{set_name}/images/{file_name}", source, window.top, window.left])
        sets = {name: [i for i in images if i.set_name == name] for name in FOLDER_NAMES.values()}
        if self.format == "coco":
            texts = {f"{name}.json": json.dumps(self._coco(own)) for name, own in sets.items()}
        elif self.format == "yolo":
            lines = [f"{name}: {name}/images" for name, own in sets.items() if own] + ["names:"]
            names = (json.dumps(name, ensure_ascii=False) for name in self.drawn_classes.values())
            lines += [f"  {at}: {name}" for at, name in enumerate(names)]
            texts = {"data.yaml": "\n".join(lines)}
        else:
            lines = [f"{at}: {c.name}" for at, c in enumerate(classes_from_zero(self.legend))]
            texts = {CLASSES_FILE: "\n".join([*lines, f"{IGNORE}: ignore"])}
        for name, text in texts.items():
            (self.folder / name).write_text(text + "\n", encoding="utf-8")

    def _coco(self, images: Sequence[_ExportedImage]) -> dict[str, Any]:
        found = ((at, each) for at, image in enumerate(images, 1) for each in image.annotations)
        return {
            "info": {"description": "Exported by imgfeat"},
            "licenses": [],
            "categories": [{"id": n, "name": name} for n, name in self.drawn_classes.items()],
            "images": [
                {"id": at, "file_name": i.file_name, "height": i.window[2], "width": i.window[3]}
                for at, i in enumerate(images, 1)
            ],
            "annotations": [{"id": n, "image_id": at, **a} for n, (at, a) in enumerate(found, 1)],
        }


def _why_not_as_shapes(part: ImageSplit, format: str) -> str | None:
    area, labelled = math.prod(part.example.raster.shape), sum(part.counts.values())
    remedy = f"and {format} cannot mark pixels to ignore. Export masks or patches"
    if labelled < area:
        return (
            f"has {area - labelled:,} unlabelled pixels, {remedy}; or, if those are background, "
            "build the dataset with --background."
        )
    if len({role for _, role in part.counts}) > 1:
        return f"is cut into several sets, {remedy}; or build the dataset with --split images."
    return f"is too large for {format}. Export patches." if area > _MOST_SHAPE_PIXELS else None


def _stems(examples: Sequence[Example]) -> list[str]:
    """Names for one flat folder, which differ on any file system."""
    uses, stems = Counter[str](), []
    for example in examples:
        plain = re.sub(r"\.\w+(?=(#[^.]*)?$)", "", example.name)
        stem = re.sub(r"[^\w .+-]", "_", plain)[-_MOST_NAME_LETTERS:].lstrip(".") or "image"
        uses[key := stem.casefold()] += 1
        stems.append(stem if uses[key] == 1 else f"{stem}({uses[key]})")  # no stem has brackets
    return stems


def _is_plain(example: Example) -> bool:
    """Whether any tool reads the file to the same pixels, so that it can be copied as it is."""
    path, raster = example.path, example.raster
    if not (path and path.suffix.lower() in (".png", ".jpg", ".jpeg") and path.is_file()):
        return False
    if raster.dtype != np.uint8 or math.prod(raster.shape) > _MOST_PNG_PIXELS:
        return False
    with Image.open(path) as image:
        is_upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        is_still = image.format in ("PNG", "JPEG") and not getattr(image, "is_animated", False)
        return is_upright and is_still and image.mode in ("L", "RGB")


def _write_values(
    stem: Path, shape: tuple[int, int], read: Callable[[Window], NDArray[Any]]
) -> Path:
    """As a PNG where that holds the values exactly, and otherwise as a TIFF."""
    corner = np.atleast_3d(read(Window(0, 0, 1, 1)))
    fits_png = (corner.dtype.name, corner.shape[2]) in (("uint8", 1), ("uint8", 3), ("uint16", 1))
    if fits_png and math.prod(shape) <= _MOST_PNG_PIXELS:
        values = read(Window.whole(shape)).reshape(shape if corner.size == 1 else (*shape, 3))
        Image.fromarray(values).save(path := Path(f"{stem}.png"), compress_level=3)
    else:
        write_tiled_tiff(path := Path(f"{stem}.tif"), shape, read)
    return path
