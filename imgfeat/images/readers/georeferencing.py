"""Places on a map, as GeoTIFF tags and world files state them."""

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from imgfeat.errors import ImgfeatError
from imgfeat.images.geometry import Geometry, Georeference, MapTransform, TiffTag, is_invertible
from imgfeat.images.readers.decode_errors import decoding

_SCALE, _TIE_POINTS, _MATRIX = 33550, 33922, 34264
_KEYS, _KEY_NUMBERS, _KEY_TEXT = 34735, 34736, 34737
_TEXT, _SHORT, _DOUBLE = 2, 3, 12
_MODEL, _RASTER_TYPE, _GEOGRAPHIC_CRS, _PROJECTED_CRS, _LINEAR_UNIT = 1024, 1025, 2048, 3072, 3076
_PROJECTED, _GEOGRAPHIC, _PIXEL_IS_AREA, _PIXEL_IS_POINT, _USER_DEFINED = 1, 2, 1, 2, 32767
_METRES = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}
_WEB_MERCATOR, _EARTH_RADIUS_M = 3857, 6378137


def read_georeference(tags: Any, shape: tuple[int, int]) -> Georeference | None:
    """``tags`` are tifffile's. Control points alone give no transform, so no georeference."""
    transform = _transform(tags)
    if transform is None or not is_invertible(transform):
        return None
    a, b, c, d, e, f = transform
    directory = list(tags.valueof(_KEYS, ()))
    inline = [at for at in range(4, len(directory) - 3, 4) if directory[at + 1] == 0]
    places = {directory[at]: at + 3 for at in inline}
    keys = {key: directory[at] for key, at in places.items()}
    if keys.get(_RASTER_TYPE) == _PIXEL_IS_POINT:
        c, f = c - (a + b) / 2, f - (d + e) / 2
        directory[places[_RASTER_TYPE]] = _PIXEL_IS_AREA
    in_degrees = keys.get(_MODEL) == _GEOGRAPHIC
    code = keys.get(_GEOGRAPHIC_CRS if in_degrees else _PROJECTED_CRS, 0)
    epsg = code if 0 < code < _USER_DEFINED else None
    unit = 0 if in_degrees else keys.get(_LINEAR_UNIT)
    place = georeference_in(epsg, (a, b, c, d, e, f), shape, unit)
    return replace(place, crs_tags=_crs_tags(tags, directory))


def georeference_in(
    epsg: int | None, transform: MapTransform, shape: tuple[int, int], unit: int | None = None
) -> Georeference:
    """``unit`` is the GeoTIFF code of the map's unit, if the file states one."""
    if epsg == _WEB_MERCATOR:  # whose metres are true only at the equator
        *_, d, e, f = transform
        northing = f + (d * shape[1] + e * shape[0]) / 2
        return Georeference(transform, epsg, 1 / math.cosh(northing / _EARTH_RADIUS_M))
    return Georeference(transform, epsg, _metres_per_unit(unit, epsg))


def _transform(tags: Any) -> MapTransform | None:
    if _MATRIX in tags:
        a, b, _, c, d, e, _, f = map(float, tags.valueof(_MATRIX)[:8])
        return a, b, c, d, e, f
    if _SCALE not in tags or _TIE_POINTS not in tags:
        return None
    width, height = map(float, tags.valueof(_SCALE)[:2])
    col, row, _, x, y = map(float, tags.valueof(_TIE_POINTS)[:5])
    return width, 0.0, x - col * width, 0.0, -height, y + row * height


def _metres_per_unit(unit: int | None, epsg: int | None) -> float | None:
    if unit is not None or epsg is None:
        return _METRES.get(unit or 0)
    if 32601 <= epsg <= 32760:  # the UTM zones
        return 1.0
    try:  # The code alone implies the unit, which takes the EPSG database to look up.
        from rasterio import Env
        from rasterio.crs import CRS

        with Env():
            return float(CRS.from_epsg(epsg).linear_units_factor[1])
    except (ImportError, ValueError):
        return None


def _crs_tags(tags: Any, directory: list[int]) -> tuple[TiffTag, ...]:
    found: list[TiffTag] = []
    if directory:
        found.append((_KEYS, _SHORT, len(directory), tuple(directory)))
    if _KEY_NUMBERS in tags:
        found.append((_KEY_NUMBERS, _DOUBLE, tags[_KEY_NUMBERS].count, tags.valueof(_KEY_NUMBERS)))
    if _KEY_TEXT in tags:
        text = tags.valueof(_KEY_TEXT)
        found.append((_KEY_TEXT, _TEXT, 0, text.encode() if isinstance(text, str) else text))
    return tuple(found)


def georeference_tags(place: Georeference) -> list[TiffTag]:
    a, b, c, d, e, f = place.transform
    crs_tags = place.crs_tags or _keys_for(place.epsg)
    if b == d == 0 and a > 0 > e:
        grid = [(_SCALE, _DOUBLE, 3, (a, -e, 0)), (_TIE_POINTS, _DOUBLE, 6, (0, 0, 0, c, f, 0))]
        return [*grid, *crs_tags]
    matrix = (a, b, 0, c, d, e, 0, f, 0, 0, 0, 0, 0, 0, 0, 1)
    return [(_MATRIX, _DOUBLE, 16, matrix), *crs_tags]


def _keys_for(epsg: int | None) -> tuple[TiffTag, ...]:
    if epsg is None:
        return ()
    in_degrees = epsg // 1000 == 4  # the range that GeoTIFF sets aside for geographic systems
    model, key = (_GEOGRAPHIC, _GEOGRAPHIC_CRS) if in_degrees else (_PROJECTED, _PROJECTED_CRS)
    return ((_KEYS, _SHORT, 12, (1, 1, 0, 2, _MODEL, 0, 1, model, key, 0, 1, epsg)),)


def read_world_file(image: Path, geometry: Geometry) -> Geometry | None:
    """For ``a.jpg``, what ``a.jgw``, ``a.jpgw`` or ``a.wld`` says; None if there is none."""
    if not (files := map_files(image)):
        return None
    epsg = _epsg(files[1]) if files[1:] else None
    place = georeference_in(epsg, _world_file_transform(files[0]), geometry.shape)
    return replace(geometry, spacing=place.spacing, georeference=place)


def map_files(image: Path) -> list[Path]:
    """The world file and then the file that states the CRS, as far as they are there."""
    suffix = image.suffix
    world_file = _beside(image, f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld")
    return world_file and world_file + _beside(image, f"{suffix}.aux.xml", ".prj")


def _beside(image: Path, *endings: str) -> list[Path]:
    """The first that exists, if any. This runs for every image, and pathlib is slow."""
    stem = str(image).removesuffix(image.suffix)
    names = (stem + spelt for ending in endings for spelt in (ending.lower(), ending.upper()))
    return [Path(name) for name in filter(os.path.isfile, names)][:1] if image.suffix else []


def _world_file_transform(path: Path) -> MapTransform:
    try:
        words = path.read_text(encoding="utf-8-sig").replace(",", ".").split()
        a, d, b, e, x, y = map(float, words)
        transform = a, b, x - (a + b) / 2, d, e, y - (d + e) / 2  # x and y are a pixel's centre
        if is_invertible(transform):
            return transform
    except ValueError:
        pass
    raise ImgfeatError(
        f"{path} is not a world file of six numbers, one on each line. Correct or remove it."
    )


def _epsg(path: Path) -> int | None:
    """The file spells the CRS out, and finding its code takes the EPSG database."""
    try:
        from rasterio import Env
        from rasterio.crs import CRS
    except ImportError:
        return None
    with decoding(path), Env():
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix.lower() == ".xml":
            text = ElementTree.fromstring(text).findtext("SRS", "")
        return CRS.from_wkt(text).to_epsg() if text.strip() else None
