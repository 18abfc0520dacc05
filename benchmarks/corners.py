"""Every option and odd input on images that nothing was tuned to, beside the plain rate."""

import shutil
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import cv2
import dask.array
import numpy as np
import tifffile
from PIL import Image

import imgfeat
from benchmarks.measuring import Workspace, command, linked, seconds_of
from imgfeat.extractors import CLASSIFIERS, EXTRACTORS

_OPTIONS = {
    "overlay": {"overlay": True},
    "probabilities": {"probabilities": True},
    "uncertainty": {"uncertainty": True},
    "objects": {"objects": True},
    "min_area": {"min_area": 200},
    "half_scale": {"scale": 0.5},
    "zarr": {"zarr": True},
}
_THUMBNAILS, _THUMBNAIL_SIDE = 20_000, 64
_CHANNELS, _CLASSES = 40, 30


def run(workspace: Workspace) -> dict[str, float]:
    folder = workspace.scratch / "photographs"
    megapixels = _write_crops(sorted((workspace.data / "photos/holland").glob("*.jpg")), folder)
    parts = _options, _methods, _python, _other_commands, _thumbnails, _wide_inputs
    return {name: value for part in parts for name, value in part(workspace, folder, megapixels)}


def _write_crops(photographs: list[Path], folder: Path) -> float:
    """Four different crops of each; gives their megapixels."""
    folder.mkdir()
    crops = [cv2.imread(str(path))[cut:, cut:] for cut in range(4) for path in photographs]
    for number, crop in enumerate(crops):
        cv2.imwrite(str(folder / f"{number:02}.jpg"), crop)
    return sum(crop[..., 0].size for crop in crops) / 1e6


def _rate(
    workspace: Workspace, model: Any, images: Path, megapixels: float, **options: Any
) -> float:
    """Warm Mpx/s, from files to files."""
    out = workspace.scratch / "out"
    imgfeat.segment(model, min(images.iterdir()), out / "warm-up", **options)
    seconds = seconds_of(lambda: imgfeat.segment(model, images, out / "maps", **options))
    shutil.rmtree(out)
    return megapixels / seconds


def _options(workspace: Workspace, folder: Path, megapixels: float) -> Iterator[tuple[str, float]]:
    rate = partial(_rate, workspace, workspace.model("scenes"), folder, megapixels)
    yield "plain_mpx_per_s", rate()
    for name, options in _OPTIONS.items():
        yield f"{name}_mpx_per_s", rate(**options)


def _methods(workspace: Workspace, folder: Path, megapixels: float) -> Iterator[tuple[str, float]]:
    choices = {"extractor": EXTRACTORS, "classifier": CLASSIFIERS, "bank": ["thesis"]}
    for option, names in choices.items():
        for name in names:
            model = workspace.scratch / "model.imgfeat"
            arguments = *workspace.training("scenes"), "-o", model, f"--{option}", name, "--quick"
            yield f"{option}_{name}_train_quick_s", command("train", *arguments).seconds
            yield f"{option}_{name}_mpx_per_s", _rate(workspace, model, folder, megapixels)


def _python(workspace: Workspace, folder: Path, megapixels: float) -> Iterator[tuple[str, float]]:
    model = imgfeat.load(workspace.model("scenes"))
    photograph = np.asarray(Image.open(min(folder.iterdir())))
    large, small = cv2.resize(photograph, (4000, 3000)), photograph[:240, :320].copy()
    lazy = dask.array.from_array(large, chunks=(1000, 1000, 3))
    calls = {
        "segment": partial(model.segment, large),
        "probabilities": partial(model.probabilities, large),
        "embed": partial(model.embed, large),
        "segment_dask": lambda: model.segment(lazy).compute(),
    }
    for name, call in calls.items():
        yield f"array_{name}_mpx_per_s", large[..., 0].size / 1e6 / seconds_of(call, 3)
    yield "small_array_segment_ms", 1e3 * seconds_of(partial(model.segment, small), 51)


def _other_commands(
    workspace: Workspace, folder: Path, megapixels: float
) -> Iterator[tuple[str, float]]:
    model, out, one = workspace.model("scenes"), workspace.scratch / "other", min(folder.iterdir())
    imgfeat.segment(model, folder, out / "maps")
    labels = out / "maps/labels"
    calls = {
        "segment": ("segment", model, folder, "-o", out / "again"),
        "embedding": ("features", folder, "-o", out / "embedding", "--model", model),
        "evaluate": ("evaluate", model, folder, labels),
        "dataset": ("dataset", "build", folder, labels, "-o", out / "dataset"),
        "index": ("index", "add", out / "index", folder, "--model", model),
        "index_no_model": ("index", "add", out / "plain-index", folder),
        "query": ("index", "query", out / "index", one, "--box", "64,64,128,128"),
        "one_image_features": ("features", one, "-o", out / "features"),
    }
    yield "folder_megapixels", megapixels
    for name, arguments in calls.items():
        yield f"command_{name}_s", command(*arguments).seconds
    shutil.rmtree(out)


def _thumbnails(
    workspace: Workspace, folder: Path, megapixels: float
) -> Iterator[tuple[str, float]]:
    pictures = [cv2.imread(str(path)) for path in sorted(folder.iterdir())[:10]]
    (small := workspace.scratch / "thumbnails").mkdir()
    rng, model = np.random.default_rng(0), workspace.model("scenes")
    for number, picture in zip(range(_THUMBNAILS), cycle(pictures)):
        top, left = rng.integers(np.subtract(picture.shape[:2], _THUMBNAIL_SIDE))
        cut = picture[top : top + _THUMBNAIL_SIDE, left : left + _THUMBNAIL_SIDE]
        cv2.imwrite(str(small / f"{number}.jpg"), cut)
    segmenting = command("segment", model, small, "-o", workspace.scratch / "small-maps")
    indexing = command("index", "add", workspace.scratch / "small-index", small, "--model", model)
    yield "thumbnails_segmented_per_s", _THUMBNAILS / segmenting.seconds
    yield "thumbnails_indexed_per_s", _THUMBNAILS / indexing.seconds


def _wide_inputs(
    workspace: Workspace, folder: Path, megapixels: float
) -> Iterator[tuple[str, float]]:
    """Mosaics of made-up materials, with a stroke in each."""
    rng, side = np.random.default_rng(0), 160
    for name, channels, classes in ("many_channels", _CHANNELS, 4), ("many_classes", 3, _CLASSES):
        truth = (rng.permutation(36) % classes).reshape(6, 6).repeat(side, 0).repeat(side, 1)
        spectra = rng.uniform(1000, 3000, (classes, channels)).astype(np.float32)
        noise = rng.standard_normal((*truth.shape, channels), np.float32)
        pixels = (spectra[truth] + 200 * noise).astype(np.uint16)
        rows, cols = np.indices(truth.shape) % side
        strokes = np.uint8((truth + 1) * (abs(rows - 80) < 2) * (abs(cols - 80) < 50))
        yield f"{name}_train_s", seconds_of(partial(_train, workspace, pixels, strokes))
        tifffile.imwrite(
            path := workspace.scratch / f"{name}.ome.tif",
            np.moveaxis(pixels, 2, 0),
            photometric="minisblack",
            metadata={"axes": "CYX"},
        )
        size = linked([path], 24, workspace.scratch / name)
        model = workspace.scratch / "model.imgfeat"
        yield f"{name}_mpx_per_s", _rate(workspace, model, workspace.scratch / name, size)


def _train(workspace: Workspace, pixels: Any, strokes: Any) -> None:
    names = [f"material {number}" for number in range(strokes.max())]
    imgfeat.train(pixels, strokes, classes=names).save(workspace.scratch / "model.imgfeat")
