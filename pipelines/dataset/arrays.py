"""Images given as arrays become files, since a dataset has to hold their pixels."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations import LabelledImages
from imgfeat.errors import ImgfeatError
from imgfeat.images import open_raster
from imgfeat.images.raster import Raster
from imgfeat.windows import Window, tiles

_TILE_SIDE = 512


def as_files(labelled: LabelledImages, folder: Path) -> LabelledImages:
    """The same examples, read from TIFFs that are named by their place in the list."""
    folder.mkdir(exist_ok=True)
    examples = []
    for position, example in enumerate(labelled.examples):
        path = folder / f"{position:05}.tif"
        write_tiled_tiff(path, example.raster.shape, partial(_with_nan, example.raster))
        examples.append(replace(example, name=path.name, path=path, raster=open_raster(path)))
    return replace(labelled, examples=tuple(examples))


def write_tiled_tiff(
    path: Path, shape: tuple[int, int], read: Callable[[Window], NDArray[Any]]
) -> None:
    """Write exactly the values that ``read`` gives, as (row, col) or (row, col, channel)."""
    import tifffile

    corner = np.atleast_3d(read(Window(0, 0, 1, 1)))
    channels = corner.shape[2]
    tifffile.imwrite(
        path,
        map(read, tiles(shape, _TILE_SIDE)),
        shape=shape if channels == 1 else (*shape, channels),
        dtype=corner.dtype,
        tile=(_TILE_SIDE, _TILE_SIDE),
        photometric="rgb" if channels == 3 else "minisblack",
        planarconfig=None if channels == 1 else "contig",
        compression="zlib",
        bigtiff=math.prod(shape) * corner.nbytes > 2**31,
    )


def _with_nan(raster: Raster, window: Window) -> NDArray[Any]:
    pixels, valid = raster.read(window)
    if valid is not None and pixels.dtype.kind != "f":
        raise ImgfeatError(f"{raster.name} is masked. Give it as floats with NaN for no data.")
    return pixels if valid is None else np.where(valid[..., None], pixels, np.nan)
