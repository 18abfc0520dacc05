"""How an image is cut into tasks, and the form that its outputs take."""

import math

from imgfeat.describing import TILE_SIDE
from imgfeat.errors import ImgfeatError
from imgfeat.images import ImageFile
from imgfeat.model.prepared import MOST_ENLARGEMENT
from imgfeat.pipelines.folders.runner import MOST_WHOLE_PIXELS
from imgfeat.windows import Window, tiles

SMALLEST_TILE = 16
_LARGEST_SIDE = 4096
_SMALLEST_SIDE = 128
_TILE_BYTES = 2**25  # of a task's results, several of which wait for each worker


def check_tiling(tile: int | None, scale: float | None) -> None:
    """Refuse a ``--tile`` or ``--scale`` that is out of range."""
    if tile is not None and tile < SMALLEST_TILE:
        raise ImgfeatError(f"--tile {tile} is too small. Give {SMALLEST_TILE} pixels or more.")
    if scale is not None and not 0 < scale <= MOST_ENLARGEMENT:
        raise ImgfeatError(
            f"--scale {scale} is out of range. Give a factor above 0 and up to "
            f"{MOST_ENLARGEMENT}, such as 0.5 for half the width and height."
        )


def task_windows(
    shape: tuple[int, int], side: int | None, scale: float, float_planes: int
) -> list[Window]:
    """Tiles of about the same work at any scale; a sliver, mostly halo, joins its neighbour."""
    wanted = min(TILE_SIDE / scale, math.sqrt(_TILE_BYTES / (1 + 4 * float_planes)))
    side = side or min(max(2 ** int(math.log2(wanted * 1.01)), _SMALLEST_SIDE), _LARGEST_SIDE)
    return list(tiles(shape, side, min_edge=side // 3))


def wants_zarr(image: ImageFile, asked: bool) -> bool:
    """Whether outputs are OME-Zarr: on request, or for a large image that lies in a folder."""
    is_large = math.prod(image.shape) * len(image.planes) > MOST_WHOLE_PIXELS
    return asked or (is_large and image.path.is_dir())


def float_ending(image: ImageFile, zarr: bool) -> str:
    """A file with a place on the map is a GeoTIFF, not an OME-TIFF."""
    return ".zarr" if wants_zarr(image, zarr) else ".tif" if image.georeference else ".ome.tif"


def fits_png(image: ImageFile) -> bool:
    """Whether a PNG loses nothing that the image's outputs should keep."""
    geometry = image.geometry
    has_more = geometry.stack or geometry.spacing or geometry.georeference
    return not has_more and math.prod(image.shape) <= MOST_WHOLE_PIXELS
