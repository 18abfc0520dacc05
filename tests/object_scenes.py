"""Label maps with known objects."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy import ndimage

from imgfeat.describing import Describer
from imgfeat.engine.smoothing import Smoothing
from imgfeat.images import Geometry, as_raster
from imgfeat.layers import Affine
from imgfeat.legend import LabelClass, Legend
from imgfeat.model import Model
from imgfeat.model.novelty import FeatureStatistics
from imgfeat.objects.blocks import Scratch
from imgfeat.objects.separation import Countable, Separation
from imgfeat.objects.table import measure_objects
from imgfeat.objects.watershed import ObjectMaps, find_objects
from imgfeat.windows import Window

WHOLE = (slice(None),) * 3


def blobs(seed, sigma, shape=(1, 41, 53)):
    """Three classes and no data, in patches."""
    noise = np.random.default_rng(seed).normal(size=(4, *shape))
    scores = ndimage.gaussian_filter(noise, (0, sigma, sigma, sigma))
    scores[0] -= scores.std()
    scores[1] += scores.std()
    return scores.argmax(axis=0).astype(np.uint8)


def balls(shape, centres, radius, plane_step=1):
    """A number for each ball; where two overlap, the nearer centre has the pixel."""
    places = np.moveaxis(np.indices(shape), 0, -1) * [plane_step, 1, 1]
    distances = np.array([np.linalg.norm(places - centre, axis=-1) for centre in centres])
    return np.where(distances.min(axis=0) <= radius, distances.argmin(axis=0) + 1, 0)


def measured(labels, pixels=None, *, classes=(1, 2, 3), geometry=None, plane_step=1, **options):
    """The map of object numbers, and their whole table."""
    maps = ObjectMaps(labels.astype(np.uint8), None, plane_step)
    planes = [as_raster(plane) for plane in (maps.labels if pixels is None else pixels)]
    with Scratch() as scratch:
        objects = find_objects(maps, classes, None, scratch)
        geometry = geometry or Geometry(labels.shape[1:])
        pieces = list(measure_objects(objects, maps, geometry, planes, **options))
        table = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        order = np.argsort(table["object"])
        return objects[WHOLE], {name: column[order] for name, column in table.items()}


@cache
def _thresholding(dtype):
    """Bright is a cell: a line fitted to the features of some discs."""
    centres = np.random.default_rng(0).uniform(0, (0, 128, 128), (14, 3))
    is_cell = balls((1, 128, 128), centres, 10)[0] > 0
    raster = as_raster((is_cell * 200 + 20).astype(dtype))
    describer = Describer.fitted([raster])
    rows = describer.run(raster, Window.whole(raster.shape)).reshape(-1, 128 * 128).T
    typical = FeatureStatistics.of(rows)
    standard = (rows - typical.means) / typical.deviations
    ridge = standard.T @ standard + 100 * np.eye(rows.shape[1])
    weights = np.linalg.solve(ridge, standard.T @ is_cell.ravel()) / typical.deviations
    bias = is_cell.mean() - 0.5 - weights @ typical.means
    encoder = Affine(np.float32([weights]), np.float32([bias]))
    classifier = Affine(np.float32([[-4], [4]]), np.zeros(2, np.float32))
    legend = Legend((LabelClass(1, "background", (0, 0, 99)), LabelClass(2, "cell", (0, 99, 0))))
    return Model(legend, describer, (encoder,), (classifier,), Smoothing((), 1.0), typical)


def threshold_model(dtype=np.uint8, **changes):
    separation = Separation((Countable((2,), False, 10, 4, 2),))
    return replace(_thresholding(dtype), **{"separation": separation, **changes})
