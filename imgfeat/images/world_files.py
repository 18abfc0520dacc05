"""The small text files that place a plain picture on a map."""

import os
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from imgfeat.errors import ImgfeatError
from imgfeat.images.damage import decoding
from imgfeat.images.geometry import Affine, Geometry, is_invertible
from imgfeat.images.geotiff import georeference_in


def placed_by_world_file(image: Path, geometry: Geometry) -> Geometry | None:
    """For ``a.jpg``, what ``a.jgw``, ``a.jpgw`` or ``a.wld`` says; None if there is none."""
    suffix = image.suffix
    world_file = _beside(image, f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld")
    if world_file is None:
        return None
    place = georeference_in(_epsg(image), _transform(world_file), geometry.shape)
    return replace(geometry, spacing=place.spacing, georeference=place)


def _beside(image: Path, *endings: str) -> Path | None:
    stem = str(image).removesuffix(image.suffix)
    names = (stem + spelt for ending in endings for spelt in (ending.lower(), ending.upper()))
    found = next(filter(os.path.isfile, names), None) if image.suffix else None
    return Path(found) if found else None


def _transform(path: Path) -> Affine:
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


def _epsg(image: Path) -> int | None:
    """The CRS is spelt out in a further file, and finding its code takes the EPSG database."""
    path = _beside(image, f"{image.suffix}.aux.xml", ".prj")
    if path is None:
        return None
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
