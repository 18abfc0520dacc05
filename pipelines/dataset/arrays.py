"""Images given as arrays become files, since a dataset has to hold their pixels."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations import LabelledImages
from imgfeat.errors import ImgfeatError
from imgfeat.images import ReadOptions, open_image
from imgfeat.images.planes import PlaneRaster
from imgfeat.images.raster import Raster
from imgfeat.pipelines.splitting.counting import file_of
from imgfeat.windows import Window, tiles

_TILE_SIDE = 512


def as_files(labelled: LabelledImages, folder: Path, reading: ReadOptions) -> LabelledImages:
    """The same examples, read from TIFFs that are named by their array's place in the list."""
    folder.mkdir(exist_ok=True)
    examples = []
    for position, (_, group) in enumerate(groupby(labelled.examples, key=file_of)):
        own, path = list(group), folder / f"{position:05}.tif"
        planes, stack = [own[0].raster], {}
        if isinstance(first := planes[0], PlaneRaster) and "#" in own[0].name:
            stack = first.stored.geometry.stack
            planes = list(map(first.at, range(math.prod(stack.values()))))
        write_tiled_tiff(path, first.shape, *(partial(_with_nan, p) for p in planes), stack=stack)
        written = open_image(path, reading).planes
        for example in own:
            name = path.name + "".join(example.name.partition("#")[1:])
            examples.append(replace(example, name=name, path=path, raster=written[example.plane]))
    return replace(labelled, examples=tuple(examples))


def write_tiled_tiff(
    path: Path,
    shape: tuple[int, int],
    *planes: Callable[[Window], NDArray[Any]],
    stack: Mapping[str, int] = MappingProxyType({}),
) -> None:
    """Write exactly the values that each plane gives, as (row, col) or (row, col, channel)."""
    import tifffile

    corner = np.atleast_3d(planes[0](Window(0, 0, 1, 1)))
    channels = corner.shape[2]
    tifffile.imwrite(
        path,
        (read(window) for read in planes for window in tiles(shape, _TILE_SIDE)),
        shape=(*stack.values(), *shape, *[channels] * (channels > 1)),
        metadata={"axes": "".join(stack) + "YX" + "S" * (channels > 1)} if stack else {},
        dtype=corner.dtype,
        tile=(_TILE_SIDE, _TILE_SIDE),
        photometric="rgb" if channels == 3 else "minisblack",
        planarconfig=None if channels == 1 else "contig",
        compression="zlib",
        bigtiff=len(planes) * math.prod(shape) * corner.nbytes > 2**31,
    )


def _with_nan(raster: Raster, window: Window) -> NDArray[Any]:
    pixels, valid = raster.read(window)
    if valid is not None and pixels.dtype.kind != "f":
        raise ImgfeatError(f"{raster.name} is masked. Give it as floats with NaN for no data.")
    return pixels if valid is None else np.where(valid[..., None], pixels, np.nan)
