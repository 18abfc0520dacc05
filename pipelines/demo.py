"""The main job on the bundled samples, and on Lena and Delft where those can be had."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from imgfeat.annotations import LabelledImages, load_labelled
from imgfeat.errors import ImgfeatError
from imgfeat.images import find_images, open_image, open_mask, overlay, thumbnail, write_png
from imgfeat.images.label_pictures import resize_labels
from imgfeat.pipelines.experiments import photographs
from imgfeat.pipelines.scheduling import Progress
from imgfeat.pipelines.segmenting import SUMMARY, segment
from imgfeat.pipelines.training import train
from imgfeat.reports.html import inline_picture, write_page
from imgfeat.sample_images import COUNTABLE, FOLDER, NAMES
from imgfeat.sample_images.grains import write_grains
from imgfeat.windows import Window

PAGE = "demo.html"
MODEL = "model.imgfeat"
_PICTURE_SIDE = 640
_GENERATED = "A generated volume, not a real scan. Three of its planes have strokes."


@dataclass(frozen=True)
class Subject:
    """What to learn from, and the images to segment with the result."""

    name: str
    labelled: LabelledImages
    images: Path
    countable: tuple[str, ...] = ()
    note: str = ""


class _DemoRow(NamedTuple):
    name: str
    is_labelled: bool
    regions: str
    tinted: str
    plain: str


def samples() -> Iterator[Subject]:
    """The subjects that are bundled with imgfeat."""
    for name in NAMES:
        images = FOLDER / name / "images"
        labelled = load_labelled(images, FOLDER / name / "labels")
        yield Subject(name, labelled, images, COUNTABLE.get(name, ()))


def volumes(out: Path) -> Iterator[Subject]:
    """The generated scan, whose files are written to ``out / "inputs"``."""
    write_grains(folder := out / "inputs" / "grains")
    labelled = load_labelled(folder / "images", folder / "labels", classes=folder / "classes.txt")
    yield Subject("grains", labelled, folder / "images", ("grain",), _GENERATED)


def thesis_subjects(out: Path) -> Iterator[Subject]:
    """Lena, then Delft; raises `PhotographsUnavailable` at the first that cannot be had."""
    lena = photographs.lena()
    raster = lena.examples[0].raster
    small = out / "inputs" / lena.examples[0].name
    write_png(small, raster.read(Window.whole(raster.shape)).values)
    yield Subject("lena", lena, small)
    yield Subject("delft", photographs.delft(), photographs.fetch("delft") / "delft")


def make_maps(
    subject: Subject,
    out: Path,
    *,
    quick: bool,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Path:
    """Train, save and segment under ``out / subject.name``; gives the overlays' folder."""
    folder, countable = out / subject.name, subject.countable
    model = train(
        subject.labelled, separate=countable, quick=quick, workers=workers, progress=progress
    )
    model.save(folder / MODEL)
    outcome = segment(
        model, subject.images, folder, overlay=True, objects=bool(countable), workers=workers
    )
    if outcome.failures:
        raise ImgfeatError(outcome.failures[0].message)
    return folder / "overlays"


def counts(subject: Subject, out: Path) -> list[str]:
    """What `make_maps` counted, such as ``coin count: 24``."""
    with (out / subject.name / SUMMARY).open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    columns = (f"{name} count" for name in subject.countable)
    return [f"{column}: {sum(int(row[column]) for row in rows)}" for column in columns]


def write_gallery(subjects: list[Subject], out: Path) -> Path:
    """One page with each image's drawn regions beside its map."""
    sections = [(subject, list(_rows(subject, out)), counts(subject, out)) for subject in subjects]
    write_page(out / PAGE, "demo.html", sections=sections)
    return out / PAGE


def _rows(subject: Subject, out: Path) -> Iterator[_DemoRow]:
    """Of a volume: its middle plane, and one further on."""
    legend = subject.labelled.legend
    examples = {
        (Path(e.name.partition("#")[0]).name, e.plane): e for e in subject.labelled.examples
    }
    for path in find_images(subject.images):
        image, folder = open_image(path), out / subject.name
        name = path.stem + (".tif" if image.stack else ".png")
        mapped, tinted = open_mask(folder / "labels" / name), open_image(folder / "overlays" / name)
        for plane in dict.fromkeys([len(image.planes) // 2, len(image.planes) * 5 // 8]):
            rgb, whole = thumbnail(image.planes[plane], _PICTURE_SIDE), Window.whole(image.shape)
            example = examples.get((path.name, plane))
            strokes = example.labels.read(whole) if example else np.zeros((1, 1), np.uint8)
            drawn = overlay(rgb, resize_labels(strokes, rgb.shape), legend)
            labels = resize_labels(mapped.planes[plane].read(whole), rgb.shape)
            pictures = drawn, thumbnail(tinted.planes[plane], _PICTURE_SIDE), legend.palette[labels]
            title = path.name + f", plane {plane + 1}" * bool(image.stack)
            yield _DemoRow(title, example is not None, *map(inline_picture, pictures))
