"""Read a task's images and labels."""

from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import Image


def read_image(path: Path) -> np.ndarray:
    """(row, col, channel) in OpenCV's order of colours, or (z, row, col, 1) for a volume."""
    if path.suffix == ".tif":
        with tifffile.TiffFile(path) as tiff:
            if tiff.series[0].axes == "ZYX":
                return np.expand_dims(tiff.asarray(), -1)
    pixels = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    return pixels.reshape(*pixels.shape[:2], -1)


def read_numbers(path: Path) -> np.ndarray:
    """A map of class or object numbers; of a palette PNG, its indices."""
    if path.suffix == ".tif":
        return tifffile.imread(path)
    with Image.open(path) as picture:
        return np.asarray(picture)


def pair_files(folder: Path, truths: Path) -> list[tuple[Path, Path]]:
    """Each file in ``truths``, after the picture in ``folder`` that has its name."""
    pictures = {
        path.stem.removesuffix(".ome"): path
        for path in folder.iterdir()
        if path.suffix in {".png", ".tif", ".jpg", ".jpeg", ".bmp"}
    }
    return [(pictures[truth.stem], truth) for truth in sorted(truths.iterdir())]


def read_examples(folder: Path, labels: str) -> list[tuple[np.ndarray, np.ndarray]]:
    """The images of ``folder/images``, each with its numbers from ``folder/labels``."""
    pairs = pair_files(folder / "images", folder / labels)
    return [(read_image(image), read_numbers(truth)) for image, truth in pairs]
