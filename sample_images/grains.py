"""A generated volume that resembles a CT scan of packed grains. It is no scan of anything."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile
from numpy.typing import NDArray
from scipy import ndimage

CLASSES = "pore", "grain"
VOXEL_UM = 10.0
_RADII, _GAP = (7, 11), -1  # in voxels; neighbours press a little into each other
_TRIES = 5000
_LEVELS, _BLUR, _NOISE = (90, 150), 0.8, 30
_STROKE_SPACING = 16


class Grains(NamedTuple):
    """Arrays of shape (plane, row, col)."""

    scan: NDArray[np.uint8]
    numbers: NDArray[np.uint16]  # of the true grains; 0 is pore
    strokes: NDArray[np.uint8]  # lines across three planes, with the true classes


def generate_grains(shape: tuple[int, int, int] = (64, 128, 128), seed: int = 0) -> Grains:
    """Whole balls at random places, blurred and with noise."""
    rng, balls = np.random.default_rng(seed), np.empty((0, 4))
    numbers, places = np.zeros(shape, np.uint16), np.indices(shape, sparse=True)
    for radius in np.sort(rng.uniform(*_RADII, _TRIES))[::-1]:
        centre = rng.uniform(radius, np.subtract(shape, radius + 1))
        if (np.linalg.norm(balls[:, :3] - centre, axis=1) > balls[:, 3] + radius + _GAP).all():
            balls = np.vstack([balls, [*centre, radius]])
            squares = sum((along - at) ** 2 for along, at in zip(places, centre, strict=True))
            numbers[squares <= radius**2] = len(balls)
    clean = ndimage.gaussian_filter(np.where(numbers, *map(float, _LEVELS[::-1])), _BLUR)
    scan = np.rint(rng.normal(clean, _NOISE)).clip(0, 255).astype(np.uint8)
    strokes = np.zeros(shape, np.uint8)
    drawn = np.s_[shape[0] // 4 :: shape[0] // 4, _STROKE_SPACING // 2 :: _STROKE_SPACING]
    strokes[drawn] = 1 + (numbers[drawn] > 0)
    return Grains(scan, numbers, strokes)


def write_grains(folder: Path) -> None:
    """Write ``images/grains.tif``, ``labels/grains.tif`` and ``classes.txt``."""
    grains = generate_grains()
    metadata = {"axes": "ZYX"} | {f"PhysicalSize{axis}": VOXEL_UM for axis in "ZYX"}
    for name, voxels in ("images", grains.scan), ("labels", grains.strokes):
        (folder / name).mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(folder / name / "grains.tif", voxels, ome=True, metadata=dict(metadata))
    (folder / "classes.txt").write_text("\n".join([*CLASSES, ""]), encoding="utf-8")
