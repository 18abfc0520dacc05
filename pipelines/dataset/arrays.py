"""Images given as arrays become files, since a dataset has to hold their pixels."""

from dataclasses import replace
from pathlib import Path
from typing import Any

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
        _write_tiff(path, example.raster)
        examples.append(replace(example, name=path.name, path=path, raster=open_raster(path)))
    return replace(labelled, examples=tuple(examples))


def _write_tiff(path: Path, raster: Raster) -> None:
    import tifffile

    def values(window: Window) -> NDArray[Any]:
        pixels, valid = raster.read(window)
        if valid is None:
            return pixels
        if pixels.dtype.kind != "f":
            raise ImgfeatError(f"{raster.name} is masked. Give it as floats with NaN for no data.")
        pixels = pixels.copy()
        pixels[~valid] = float("nan")
        return pixels

    channels = raster.channel_count
    tifffile.imwrite(
        path,
        map(values, tiles(raster.shape, _TILE_SIDE)),
        shape=raster.shape if channels == 1 else (*raster.shape, channels),
        dtype=raster.dtype,
        tile=(_TILE_SIDE, _TILE_SIDE),
        photometric="rgb" if channels == 3 else "minisblack",
        planarconfig=None if channels == 1 else "contig",
        compression="zlib",
        bigtiff=True,
    )
