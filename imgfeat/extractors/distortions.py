"""Distorted copies of table rows that are small images (thesis 5.2.6)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import affine_transform

from imgfeat.errors import ImgfeatError
from imgfeat.extractors.base import require_at_least
from imgfeat.layers import Table


def with_distorted_copies(
    rows: ArrayLike,
    labels: ArrayLike,
    shape: tuple[int, int],
    *,
    copies: int = 1,
    rotation_degrees: float = 15.0,
    scaling: float = 0.075,
    noise: float = 0.3,
    seed: int = 0,
) -> tuple[Table, NDArray[Any]]:
    """Add copies that are turned and scaled about their middle, and have white noise.

    Beyond its edge an image takes the median of its border.

    Parameters
    ----------
    rows : array of shape (row, pixel)
    labels : array of shape (row,)
    shape
        Of the image that each row is, in C order.
    copies
        Distorted sets of all rows.
    rotation_degrees, scaling, noise
        Standard deviations of normal draws: in degrees, as a share of the size, and as a share of
        the table's own standard deviation.
    seed
        Of those draws.

    Returns
    -------
    rows, labels
        Those given, followed by the copies: ``copies + 1`` times as many.
    """
    table, labels = np.asarray(rows, np.float64), np.asarray(labels)
    require_at_least(0, copies=copies, rotation_degrees=rotation_degrees, scaling=scaling)
    if table.shape != (len(labels), shape[0] * shape[1]):
        raise ImgfeatError(
            f"A table of shape {table.shape} is not {len(labels)} images of {shape[0]} x "
            f"{shape[1]}. Give one label per row, and the shape of the images."
        )
    rng = np.random.default_rng(seed)
    images = np.tile(table, (copies + 1, 1)).reshape(-1, *shape)
    added = images[len(table) :]
    for image in added:
        angle, size = np.radians(rng.normal(0, rotation_degrees)), rng.normal(1, scaling)
        image[:] = _rotate_and_scale(image, angle, size)
    added += rng.normal(0, noise * table.std(), added.shape)
    return images.reshape(len(images), -1), np.tile(labels, copies + 1)


def _rotate_and_scale(image: Table, angle: float, size: float) -> Table:
    cos, sin = np.cos(angle), np.sin(angle)
    matrix = np.array([[cos, -sin], [sin, cos]]) / size
    middle = (np.array(image.shape) - 1) / 2
    outside = np.median(np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]]))
    moved: Table = affine_transform(
        image, matrix, middle - matrix @ middle, order=1, mode="grid-constant", cval=outside
    )
    return moved
