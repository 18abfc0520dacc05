"""Upright cuts through a volume: one row or column of pixels from each of many planes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.labelling.collection import ImageCollection, PlaneId
from imgfeat.windows import Window

CUT_LENGTH, CUT_DEPTH = 512, 64  # the most pixels along a cut, and the most planes


def read_cut(
    collection: ImageCollection,
    first: PlaneId,
    depth: int,
    line: Window,
    read: Callable[[PlaneId], NDArray[Any]],
) -> NDArray[Any]:
    """Stack what ``read`` gives of a line in ``depth`` planes along Z, as (plane, pixel, ...)."""
    file, position = collection.file(first.image), collection.position(first)
    line.require_inside(file.shape, str(file.path))
    is_inside = "Z" in position and position["Z"] + depth <= file.stack["Z"]
    if not is_inside or depth > CUT_DEPTH or min(line.shape) > 1 or max(line.shape) > CUT_LENGTH:
        raise ImgfeatError(f"{file.path} has no such cut. Open a volume, and pick a point in it.")
    planes = (
        collection.plane_at(first.image, position | {"Z": position["Z"] + z}) for z in range(depth)
    )
    return np.stack([np.concatenate(read(place)) for place in planes])
