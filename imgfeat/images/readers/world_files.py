"""The small text files that place a plain picture on a map."""

import os
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from imgfeat.errors import ImgfeatError
from imgfeat.images.geometry import Geometry, MapTransform, is_invertible
from imgfeat.images.readers.decode_errors import decoding
from imgfeat.images.readers.geotiff import georeference_in


def placed_by_world_file(image: Path, geometry: Geometry) -> Geometry | None:
    """For ``a.jpg``, what ``a.jgw``, ``a.jpgw`` or ``a.wld`` says; None if there is none."""
    if not (files := map_files(image)):
        return None
    epsg = _epsg(files[1]) if files[1:] else None
    place = georeference_in(epsg, _transform(files[0]), geometry.shape)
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


def _transform(path: Path) -> MapTransform:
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
