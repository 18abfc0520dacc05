"""Which coordinates a GeoJSON file is in, and the way from them to an image's pixels."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from imgfeat.annotations.shapes import Vertices, box_around
from imgfeat.errors import ImgfeatError
from imgfeat.images import Georeference, ImageFile
from imgfeat.windows import Window

_DEGREES = "EPSG:4326"
_OVERHANG = 0.05  # of the image's side, which a shape in pixels may reach beyond it


class MapVertices:
    """A layer's vertices as map coordinates, projected once for all the images of one CRS.

    A file that states no ``crs`` is in degrees, as the standard says, or else in the image's own.
    """

    def __init__(self, path: Path, vertices: Vertices, crs: str | None) -> None:
        self._vertices, self._stated = vertices, _short_name(crs) if crs else None
        could_be_degrees = (np.abs(vertices) <= (180, 90)).all()
        self._source = self._stated or (_DEGREES if could_be_degrees else None)
        self._reproject = lru_cache(4)(partial(reproject, path, vertices))

    def in_pixels(self, image: ImageFile) -> Vertices | None:
        """None unless the box around them overlaps the image on the map."""
        if image.georeference is None:
            return None
        for on_map in self._readings(image, image.georeference):
            pixels = image.georeference.to_pixels(on_map)
            if np.isfinite(pixels).all() and box_around(pixels).intersection(
                Window.whole(image.shape)
            ):
                return pixels.clip(-1e12, 1e12)
        return None

    def _readings(self, image: ImageFile, place: Georeference) -> Iterator[Vertices]:
        has_crs = place.crs or place.crs_tags  # a world file alone gives none
        if self._source and self._source != place.crs and has_crs:
            yield self._reproject(self._source, place.crs or image.path)
        if self._stated in (None, place.crs) or not has_crs:
            yield self._vertices


def check_in_pixels(
    path: Path, vertices: Vertices, image: ImageFile, shape: tuple[int, int], crs: str | None
) -> None:
    """Refuse vertices that cannot be pixels of this image, as they would be if it were resized."""
    if crs and image.georeference:
        raise ImgfeatError(
            f"{path} lies outside {image.path} on the map. Check the CRS and the image."
        )
    size = np.array(shape[::-1])
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    is_inside = (low >= -_OVERHANG * size - 1).all() and (high <= (1 + _OVERHANG) * size + 1).all()
    # Degrees would land on a single pixel, as a plot is far less than a degree across.
    if crs or (len(vertices) > 1 and (high - low < 0.5).all()):
        cause = "does not cover them" if image.georeference else "is not georeferenced"
        raise ImgfeatError(
            f"{path} is in map coordinates, but {image.path} {cause}. Use the GeoTIFF that they "
            "were drawn on."
        )
    if not is_inside:
        raise ImgfeatError(
            f"{path} reaches from x={low[0]:g}, y={low[1]:g} to x={high[0]:g}, y={high[1]:g}, but "
            f"{image.path} is {size[0]}x{size[1]} pixels. Use the image that it was drawn on, "
            "at full resolution."
        )


def _short_name(crs: str) -> str:
    """Only names are taken, as GDAL would open a path or an address.

    >>> _short_name("urn:ogc:def:crs:EPSG::32631"), _short_name("urn:ogc:def:crs:OGC:1.3:CRS84")
    ('EPSG:32631', 'EPSG:4326')
    """
    if crs.upper().endswith("CRS84"):
        return _DEGREES
    code = re.search(r"(EPSG|ESRI)\b.*?(\d+)$", crs.strip().upper(), re.A)
    return f"{code[1]}:{code[2]}" if code else "EPSG:0"


def reproject(path: Path, vertices: Vertices, source: str, target: str | Path) -> Vertices:
    """``target`` is a CRS, or the image to take it from if it has no code."""
    try:
        import rasterio
        from rasterio._err import CPLE_BaseError
        from rasterio.warp import transform
    except ImportError:
        raise ImgfeatError(
            f"{path} is in another CRS than its image, which needs rasterio. "
            "Install imgfeat[geo], or export it in the image's CRS."
        ) from None
    try:
        with rasterio.Env():
            if isinstance(target, Path):
                with rasterio.open(target.absolute(), driver="GTiff") as dataset:
                    target = dataset.crs
            return np.column_stack(transform(source, target, vertices[:, 0], vertices[:, 1]))
    except CPLE_BaseError:  # the points lie outside the area that the projection covers
        return np.full_like(vertices, np.nan)
    except (ValueError, OverflowError, rasterio.errors.RasterioError):
        raise ImgfeatError(
            f"{path} or its image is in an unknown CRS. Export both with an EPSG code."
        ) from None
