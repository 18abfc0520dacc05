"""Pictures with a patch of stripes to find, and what an index holds of them."""

import numpy as np
from PIL import Image
from textured import scene

from imgfeat.index.manifest import read_manifest
from imgfeat.index.store import Store

SHAPE = (128, 160)


def striped(seed, box, shape=SHAPE):
    """A scene with a kind of region in it that no model here was taught."""
    pixels = scene(seed, shape)[0]
    x, y, width, height = box
    pixels[y : y + height, x : x + width] = 40 + 170 * (np.arange(width)[:, None] // 3 % 2)
    return pixels


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def centred_in(box, outer):
    x, y = box[0] + box[2] / 2, box[1] + box[3] / 2
    return outer[0] <= x <= outer[0] + outer[2] and outer[1] <= y <= outer[1] + outer[3]


def store_of(index):
    return Store(index.path / read_manifest(index.path).generation)


def held(index):
    """The boxes and vectors of each listed plane by file name and place, in a fixed order."""
    snapshot = store_of(index).snapshot()
    listed = snapshot.catalogue
    batches = list(snapshot.batches())
    result = {}
    for plane in listed.planes(range(len(listed))):
        rows = [np.hstack([b.boxes, b.vectors])[b.planes == plane.id] for b in batches]
        rows = np.concatenate(rows)
        key = plane.path.rpartition("/")[2], *plane.place.values()
        assert key not in result
        assert len(rows) == plane.regions
        result[key] = rows[np.lexsort(rows.T[:4])]
    return result


def stored_regions(index):
    return sum(len(batch.planes) for batch in store_of(index).snapshot().batches())


def assert_same(one, other):
    assert one.keys() == other.keys()
    for key in one:
        np.testing.assert_allclose(one[key], other[key], atol=1e-4)
