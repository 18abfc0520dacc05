"""Writing small label files, and reading back what imgfeat makes of them."""

import json

import numpy as np
from PIL import Image

from imgfeat.windows import Window

SHAPE = (24, 32)


def picture(path, pixels=None, *, palette=None, **options):
    """A mask with these pixels, or else a noisy photograph."""
    if pixels is None:
        pixels = np.random.default_rng(0).integers(0, 255, (*SHAPE, 3), np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(pixels)
    if palette is not None:
        image.putpalette(np.array(palette, np.uint8).tobytes())
    image.save(path, **options)
    return path


def blank(path, shape):
    return picture(path, np.zeros(shape, np.uint8))


def bands(*values, dtype=np.uint8):
    """Upright bands of equal width, of numbers or of colours."""
    row = np.array(values, dtype)[np.arange(SHAPE[1]) * len(values) // SHAPE[1]]
    return np.repeat(row[None], SHAPE[0], axis=0)


def document(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content), encoding="utf-8")
    return path


def labelme(*shapes, shape=SHAPE, **more):
    """Each shape is (label, type, points)."""
    listed = [{"label": name, "shape_type": kind, "points": xy} for name, kind, xy in shapes]
    return {"shapes": listed, "imageHeight": shape[0], "imageWidth": shape[1], **more}


def ring(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


def feature(kind, coordinates, **properties):
    geometry = {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def collection(*features, **more):
    return {"type": "FeatureCollection", "features": list(features), **more}


def read(labelled, position=0):
    labels = labelled.examples[position].labels
    return labels.read(Window.whole(labels.shape))


def named(labelled, position=0):
    """Each pixel's class name; "" is unlabelled."""
    names = np.full(256, "", object)
    names[list(labelled.legend.numbers)] = labelled.legend.names
    return names[read(labelled, position)]


def counts(labelled, position=0):
    pixels = np.bincount(read(labelled, position).ravel(), minlength=256)
    return {c.name: int(pixels[c.number]) for c in labelled.legend.classes if pixels[c.number]}


def band_names(labelled, position=0):
    row = named(labelled, position)[0]
    return [name for at, name in enumerate(row) if at == 0 or name != row[at - 1]]
