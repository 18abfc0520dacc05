"""Synthetic scenes, a quick linear model of them, and short ways to read what segment wrote."""

import csv
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from PIL import Image

from imgfeat.describing import Describer
from imgfeat.engine.smoothing import Smoothing
from imgfeat.images import as_raster, open_mask
from imgfeat.layers import Affine
from imgfeat.legend import LabelClass, Legend, default_colour
from imgfeat.model import Model
from imgfeat.model.novelty import FeatureStatistics
from imgfeat.windows import Window

NUMBERS = (1, 2, 5)
NAMES = ("moss", "=bark", "<b>stone</b>")
_COLOURS = np.array([(70, 140, 60), (130, 90, 60), (120, 120, 150)])


def scene(seed=0, shape=(72, 96)):
    """Noisy RGB blobs of three classes, and their labels."""
    random = np.random.default_rng(seed)
    classes = cv2.GaussianBlur(random.normal(size=(*shape, 3)), (0, 0), 6).argmax(axis=2)
    pixels = _COLOURS[classes] + random.normal(0, 12, (*shape, 3))
    return pixels.clip(0, 255).astype(np.uint8), np.array(NUMBERS, np.uint8)[classes]


@cache
def _fitted(grey):
    pixels, labels = scene(100, (160, 160))
    raster = as_raster(pixels[..., 1] if grey else pixels)
    describer = Describer.fitted([raster])
    rows = describer.run(raster, Window.whole(raster.shape), stride=2).reshape(-1, 80 * 80).T
    typical, targets = FeatureStatistics.of(rows), labels[::2, ::2].reshape(-1, 1) == NUMBERS
    standard = (rows - typical.means) / typical.deviations
    ridge = standard.T @ standard + 500 * np.eye(rows.shape[1])
    weights = (np.linalg.solve(ridge, standard.T @ targets).T / typical.deviations).astype("f4")
    encoder = Affine(weights, targets.mean(axis=0, dtype="f4") - weights @ typical.means)
    classifier = Affine(5 * np.eye(3, dtype="f4"), np.zeros(3, "f4"))
    classes = (
        LabelClass(n, name, default_colour(n)) for n, name in zip(NUMBERS, NAMES, strict=True)
    )
    smoothing = Smoothing((1,), 1.0)
    return Model(Legend(tuple(classes)), describer, (encoder,), (classifier,), smoothing, typical)


def linear_model(*, grey=False, **changes):
    return replace(_fitted(grey), **changes)


def save_scenes(folder, names, shape=(72, 96)):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(scene(seed, shape)[0]).save(folder / name)
    return folder


def stored(path):
    """The values in a label file, with the planes of a stack first."""
    file = open_mask(path)
    planes = [plane.read(Window.whole(file.shape)) for plane in file.planes]
    return np.reshape(planes, (*file.stack.values(), *planes[0].shape))


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    """The bytes of every file that a user sees."""
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return {name: (folder / name).read_bytes() for name in names if not name.startswith(".imgfeat")}
