"""Short ways to make and read whole images in tests."""

import numpy as np

from imgfeat.images import ReadOptions, open_raster
from imgfeat.windows import Window


def whole(raster):
    return raster.read(Window.whole(raster.shape))


def read(path, **options):
    return whole(open_raster(path, ReadOptions(**options)))


def noise(*shape, dtype=np.uint8, seed=0):
    return np.random.default_rng(seed).integers(1, 250, shape).astype(dtype)
