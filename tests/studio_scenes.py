"""Small images for the studio: smooth and dark on the left, rough and bright on the right."""

import numpy as np
from PIL import Image

from imgfeat.annotations.shapes import Stroke
from imgfeat.labelling.collection import PlaneId, short_hash

SHAPE = (200, 300)
DISCS = (50, 50), (50, 84), (140, 60), (60, 200), (140, 200), (150, 250)  # row and column
TRUTH = np.repeat([[1, 2]], SHAPE[1] // 2, axis=1).repeat(SHAPE[0], axis=0)


def agreement(labels, truth=TRUTH):
    """Away from the border between the halves, of which the strokes say nothing."""
    return np.delete(labels == truth, np.s_[110:190], axis=1).mean()


def halves(seed=0):
    noise = np.random.default_rng(seed).normal(size=SHAPE)
    return np.where(TRUTH == 1, 70 + 4 * noise, 160 + 25 * noise).clip(0, 255).astype(np.uint8)


def write_images(folder, names=("a.png", "b.png")):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(halves(seed)).save(folder / name)
    return folder


def write_discs(folder):
    """Bright discs, of which the first two touch."""
    rows, cols = np.indices(SHAPE)
    discs = np.any([np.hypot(rows - y, cols - x) < 19 for y, x in DISCS], axis=0)
    folder.mkdir()
    noise = np.random.default_rng(0).normal(0, 4, SHAPE)
    Image.fromarray(np.uint8(40 + 150 * discs + noise)).save(folder / "a.png")
    return folder


def at(name, plane=0):
    return PlaneId(short_hash(name), plane)


def line(*points, width=5):
    return Stroke(np.array(points, float), width)


def with_strokes(painting, place, *strokes, shape=SHAPE):
    """Each stroke is a class number and the x of an upright line."""
    for number, x in strokes:
        painting = painting.with_shape(place, shape, line((x, 20), (x, 180)), number)
    return painting
