"""Which images an OME description lists, and in which files their pages lie."""

import math
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import tifffile

from imgfeat.files.fingerprints import stamp
from imgfeat.images.readers.decode_errors import decoding


class OmeImage(NamedTuple):
    """One ``Image`` of a description."""

    element: ElementTree.Element  # an ``OME`` with this image alone
    files: tuple[Path, ...]  # those of its pages, in order
    opened_from: Path  # the one that the description is for
    page_count: int
    layout: str  # equal for images of one size, type and spacing


class OmeSet(NamedTuple):
    """What one file's description says."""

    images: list[OmeImage]  # those that start in the file, or else those that have pages in it
    companions: set[Path]  # the other files that these are read from
    heads: set[Path]  # the files in which other images start


def _description(path: Path) -> ElementTree.Element | None:
    if path.suffix.lower() == ".ome":
        return ElementTree.parse(path).getroot()
    with tifffile.TiffFile(path) as tiff:
        return ElementTree.fromstring(xml) if (xml := tiff.ome_metadata) else None


def read_ome_set(path: Path) -> OmeSet:
    """``path`` is a TIFF, or a companion file, which stands for all that it describes."""
    return _read_ome_set(path, stamp(path, is_input=True))


@lru_cache(maxsize=4)
def _read_ome_set(path: Path, version: str) -> OmeSet:
    root, holder = _description(path), path
    own_uuid = None if root is None else root.get("UUID")
    if root is not None and (pointer := root.find("{*}BinaryOnly")) is not None:
        holder = path.parent / pointer.get("MetadataFile", "")
        with decoding(holder):
            root = _description(holder) if holder.is_file() else None
    if root is None:
        return OmeSet([], set(), set())

    def home(pages: ElementTree.Element) -> Path:
        if (uuid := pages.find("{*}UUID")) is None:
            return holder
        return path if uuid.text == own_uuid else path.parent / uuid.get("FileName", path.name)

    homes = {
        image: tuple(dict.fromkeys(map(home, image.iterfind("{*}Pixels/{*}TiffData"))))
        for image in root.iterfind("{*}Image")
    }
    homes = {image: files for image, files in homes.items() if files}
    is_companion = path.suffix.lower() == ".ome"
    own = [image for image, files in homes.items() if is_companion or files[0] == path]
    own = own or [image for image, files in homes.items() if path in files]
    images, further_axes = [], ElementTree.Element("StructuredAnnotations")
    notes = root.iterfind("{*}StructuredAnnotations/*")
    further_axes.extend([note for note in notes if note.get("Namespace", "").endswith("modulo")])
    for image in own:
        pixels, uuid = image.find("{*}Pixels"), image.findtext("{*}Pixels/{*}TiffData/{*}UUID")
        assert pixels is not None
        uuid = uuid if is_companion else own_uuid
        alone = ElementTree.Element(root.tag, {"UUID": uuid} if uuid else {})
        alone.extend([further_axes, image])
        images.append(
            OmeImage(
                alone,
                homes[image],
                homes[image][0] if is_companion else path,
                abs(math.prod(int(pixels.get(f"Size{axis}", 1)) for axis in "TZC")),
                repr(sorted(pair for pair in pixels.items() if pair[0] != "ID")),
            )
        )
    companions = {holder, *(file for image in images for file in image.files)} - {path}
    return OmeSet(images, companions, {homes[image][0] for image in homes.keys() - own})
