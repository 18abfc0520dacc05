"""Places on a map. GDAL decides what a CRS and a sidecar mean; without it, little is assumed."""

import math
import os
import re
import warnings
from dataclasses import replace
from functools import lru_cache
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from imgfeat.errors import ImgfeatError
from imgfeat.images.geometry import Georeference, MapTransform, TiffTag, is_invertible
from imgfeat.images.readers.decode_errors import decoding
from imgfeat.images.readers.stored import StoredImage

_SCALE, _TIE_POINTS, _MATRIX = 33550, 33922, 34264
_KEYS, _KEY_NUMBERS, _KEY_TEXT = 34735, 34736, 34737
_TEXT, _SHORT, _DOUBLE = 2, 3, 12
_MODEL, _RASTER_TYPE, _GEOGRAPHIC_CRS, _PROJECTED_CRS, _LINEAR_UNIT = 1024, 1025, 2048, 3072, 3076
_PROJECTED, _GEOGRAPHIC, _PIXEL_IS_AREA, _PIXEL_IS_POINT, _USER_DEFINED = 1, 2, 1, 2, 32767
_DEGREES, _WEB_MERCATOR, _EARTH_RADIUS_M = 4326, 3857, 6378137
_UTM_ZONES = {*range(32601, 32661), *range(32701, 32761)}
_KNOWN_WITHOUT_GDAL = {_DEGREES, _WEB_MERCATOR, *_UTM_ZONES}
_METRES = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}
# World and polar maps, whose units are not lengths on the ground.
_STRETCHED_CODES = {_WEB_MERCATOR, 3395, 3785, 3832, 4087, 32662}
_STRETCHED_NAMES = r"(?i)(?<!transverse.)mercator|cylindrical|carr[eé]e|polar|arctic"
_TRUE_SCALE_TOLERANCE = 0.01  # national grids stay within this, and their units count as they are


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
    code = keys.get(_GEOGRAPHIC_CRS if keys.get(_MODEL) == _GEOGRAPHIC else _PROJECTED_CRS, 0)
    epsg = code if 0 < code < _USER_DEFINED else None
    place = _georeference_by_code(epsg, (a, b, c, d, e, f), shape)
    unit = keys.get(_LINEAR_UNIT)
    is_grid = keys.get(_MODEL) == _PROJECTED and epsg and epsg not in _STRETCHED_CODES
    if unit and is_grid and not re.search(_STRETCHED_NAMES, str(tags.valueof(_KEY_TEXT, ""))):
        place = replace(place, metres_per_unit=_METRES.get(unit))
    return replace(place, crs_tags=_crs_tags(tags, directory))


def _georeference_by_code(
    epsg: int | None, transform: MapTransform, shape: tuple[int, int]
) -> Georeference:
    if epsg == _WEB_MERCATOR:  # whose metres are true only at the equator
        *_, d, e, f = transform
        northing = f + (d * shape[1] + e * shape[0]) / 2
        return Georeference(transform, epsg, 1 / math.cosh(northing / _EARTH_RADIUS_M))
    return Georeference(transform, epsg, 1.0 if epsg in _UTM_ZONES else None)


def georeference_named(
    epsg: int | None, wkt: str | None, transform: MapTransform, shape: tuple[int, int]
) -> Georeference:
    """The place of an image whose CRS is given as an EPSG code or as WKT, or not at all."""
    if epsg in _KNOWN_WITHOUT_GDAL or not (epsg or wkt) or not _has_gdal():
        return _georeference_by_code(epsg, transform, shape)
    from rasterio import CRS, Env

    with Env():
        crs = CRS.from_epsg(epsg) if epsg else CRS.from_wkt(wkt)
    return georeference_with(crs, transform, shape)


def georeference_with(crs: Any, transform: MapTransform, shape: tuple[int, int]) -> Georeference:
    """``crs`` is rasterio's, or None."""
    if not crs:
        return Georeference(transform)
    epsg, tags = _identify(wkt := crs.to_wkt())
    place = Georeference(transform, epsg, None, tags, None if epsg else wkt)
    if epsg == _WEB_MERCATOR:
        return replace(_georeference_by_code(epsg, transform, shape), crs_tags=tags)
    if not crs.is_projected:
        return place
    return replace(
        place, metres_per_unit=_ground_metres(crs, place.to_map(np.divide(shape[::-1], 2)))
    )


def _ground_metres(crs: Any, centre: Any) -> float | None:
    """The side of a square on the ground that has the area of a unit square on the map."""
    from rasterio import Env, warp

    stated = float(crs.linear_units_factor[1])
    xs, ys = (centre + np.array([(0, 0), (1, 0), (0, 1)])).T
    try:
        with Env():
            corner, *others = np.transpose(warp.transform(crs, "EPSG:4978", xs, ys, [0, 0, 0]))
    except Exception:  # GDAL's errors share no public class; the place is not on this Earth
        return stated
    true = math.sqrt(np.linalg.norm(np.cross(*(others - corner))))
    return true if _TRUE_SCALE_TOLERANCE < abs(true / stated - 1) < math.inf else stated


@lru_cache(maxsize=32)
def _identify(wkt: str) -> tuple[int | None, tuple[TiffTag, ...]]:
    """The EPSG code, if there is one, and the GeoTIFF keys that GDAL writes for a CRS."""
    import rasterio
    import tifffile

    with rasterio.Env(), rasterio.MemoryFile() as file:
        epsg = rasterio.CRS.from_wkt(wkt).to_epsg()
        place = {"crs": f"EPSG:{epsg}" if epsg else wkt, "transform": rasterio.Affine.scale(2, -2)}
        file.open("GTiff", 1, 1, 1, dtype="uint8", **place).close()
        with tifffile.TiffFile(BytesIO(file.read())) as tiff:
            tags = tiff.pages.first.tags
            return epsg, _crs_tags(tags, list(tags.valueof(_KEYS, ())))


def _has_gdal() -> bool:
    return find_spec("rasterio") is not None


def _transform(tags: Any) -> MapTransform | None:
    if _MATRIX in tags:
        a, b, _, c, d, e, _, f = map(float, tags.valueof(_MATRIX)[:8])
        return a, b, c, d, e, f
    if _SCALE not in tags or _TIE_POINTS not in tags:
        return None
    width, height = map(float, tags.valueof(_SCALE)[:2])
    col, row, _, x, y = map(float, tags.valueof(_TIE_POINTS)[:5])
    return width, 0.0, x - col * width, 0.0, -height, y + row * height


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
    """The GeoTIFF tags that state a place on the map."""
    a, b, c, d, e, f = place.transform
    crs_tags = place.crs_tags or _keys_for(place.epsg)
    if b == d == 0 and a > 0 > e:
        grid = [(_SCALE, _DOUBLE, 3, (a, -e, 0)), (_TIE_POINTS, _DOUBLE, 6, (0, 0, 0, c, f, 0))]
        return [*grid, *crs_tags]
    matrix = (a, b, 0, c, d, e, 0, f, 0, 0, 0, 0, 0, 0, 0, 1)
    return [(_MATRIX, _DOUBLE, 16, matrix), *crs_tags]


def _keys_for(epsg: int | None) -> tuple[TiffTag, ...]:
    """A code alone does not tell degrees from metres, so without GDAL few can be written."""
    if epsg not in _KNOWN_WITHOUT_GDAL:
        return georeference_named(epsg, None, (1, 0, 0, 0, -1, 0), (1, 1)).crs_tags
    model, key = (
        (_GEOGRAPHIC, _GEOGRAPHIC_CRS) if epsg == _DEGREES else (_PROJECTED, _PROJECTED_CRS)
    )
    return ((_KEYS, _SHORT, 12, (1, 1, 0, 2, _MODEL, 0, 1, model, key, 0, 1, epsg)),)


def map_files(image: Path) -> dict[str, Path]:
    """The sidecars that change how an image is read, by kind: world, aux, prj and mask."""
    if not (suffix := image.suffix):
        return {}
    stem = str(image).removesuffix(suffix)

    def either_case(*endings: str) -> list[str]:
        return [stem + spelt for ending in endings for spelt in (ending.lower(), ending.upper())]

    names = {
        "world": either_case(f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld"),
        "aux": [f"{stem}{suffix}.aux.xml"],
        "prj": either_case(".prj"),
        "mask": [f"{stem}{suffix}.msk"],
    }
    found: dict[str, Path] = {}
    for kind, spellings in names.items():  # This runs for every image, and pathlib is slow.
        if (kind != "prj" or found) and (name := next(filter(os.path.isfile, spellings), None)):
            found[kind] = Path(name)
    return found


def apply_sidecars(path: Path, stored: StoredImage, sidecars: dict[str, Path]) -> StoredImage:
    """The image with all that its world file, ``.prj`` and ``.aux.xml`` say of it."""
    shape, place = stored.geometry.shape, stored.geometry.georeference
    if not place and "world" in sidecars:
        place = Georeference(_world_file_transform(sidecars["world"]))
    is_certain = not place or not place.crs_tags or place.epsg in _KNOWN_WITHOUT_GDAL
    if ("aux" in sidecars or not is_certain) and _has_gdal():
        stored, place = _ask_gdal(path, stored, place, sidecars.get("aux"))
    elif "aux" in sidecars:
        place = _without_gdal(stored, place, sidecars["aux"])
    if place and not place.crs_tags and "prj" in sidecars and _has_gdal():
        with decoding(sidecars["prj"]):
            wkt = sidecars["prj"].read_text(encoding="utf-8-sig").strip()
            place = georeference_named(None, wkt, place.transform, shape)
    if not place or place is stored.geometry.georeference:
        return stored
    geometry = replace(stored.geometry, spacing=place.spacing, georeference=place)
    return replace(stored, geometry=geometry, orientation=1)  # a GIS ignores the EXIF turn


def _without_gdal(
    stored: StoredImage, place: Georeference | None, sidecar: Path
) -> Georeference | None:
    """A CRS that the sidecar may overrule becomes unknown; what would be wrong is refused."""
    text = sidecar.read_text(encoding="latin-1")
    needed = "Scale|Offset" + "|NoDataValue" * (stored.no_data is None)
    if re.search(f"<({needed})[ >]", text) or (
        place and place.crs_tags and "<GeoTransform" in text
    ):
        raise ImgfeatError(
            f"{sidecar} changes the place or the values of its image, and reading it needs GDAL. "
            "Install imgfeat[geo]."
        )
    is_overruled = place and "<SRS" in text and f'"{place.epsg}"]]</SRS>' not in text
    return Georeference(place.transform) if place and is_overruled else place


def _ask_gdal(
    path: Path, stored: StoredImage, place: Georeference | None, sidecar: Path | None
) -> tuple[StoredImage, Georeference | None]:
    import rasterio

    with (
        warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning),
        rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"),
        rasterio.open(path.absolute()) as file,
    ):
        crs, transform = file.crs, None if file.transform.is_identity else file.transform[:6]
        if sidecar and file.count == stored.sample_count:
            stored = replace(
                stored,
                no_data=no_data_value(file.nodata, stored.dtype),
                calibration=tuple(zip(file.scales, file.offsets, strict=True)),
                channel_names=file.descriptions if all(file.descriptions) else stored.channel_names,
            )
    if transform and sidecar and b"<GeoTransform" in sidecar.read_bytes():
        place = Georeference(transform)
    if not place:
        return stored, None
    found = georeference_with(crs, place.transform, stored.geometry.shape)
    return stored, found if sidecar or found.epsg else replace(found, crs_tags=place.crs_tags)


def no_data_value(value: float | None, dtype: np.dtype[Any]) -> float | None:
    """The stated value, if pixels of this type can hold it."""
    if value is None:
        return None
    if dtype.kind == "f":
        largest = float(np.finfo(dtype).max)
        return float(np.clip(value, -largest, largest))
    span = np.iinfo(np.uint8 if dtype.kind == "b" else dtype)
    return int(value) if float(value).is_integer() and span.min <= value <= span.max else None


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
