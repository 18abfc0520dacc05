"""Small synthetic training sets."""

import numpy as np
from PIL import Image
from textured import scene


def stroked(seed, shape=(56, 64)):
    """A scene, with a few of its rows labelled."""
    pixels, truth = scene(seed, shape)
    return pixels, truth * (np.arange(shape[0]) % 18 == 8)[:, None].astype(np.uint8)


def save_task(folder, seeds):
    """Gives the folders of images and of labels."""
    folders = folder / "images", folder / "labels"
    for seed in seeds:
        for place, array in zip(folders, stroked(seed), strict=True):
            place.mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(place / f"{seed}.png")
    return folders


def accuracy(model, convert=lambda pixels: pixels):
    """On a scene that no test trains on."""
    pixels, truth = scene(99)
    return np.mean(model.segment(convert(pixels)) == truth)
