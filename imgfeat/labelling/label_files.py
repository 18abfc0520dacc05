"""The files of a labels folder: masks, object numbers, classes.txt, and the studio's marker."""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, StringConstraints

from imgfeat.annotations.classes_file import read_classes
from imgfeat.annotations.documents import read_text
from imgfeat.annotations.drawing import Annotation
from imgfeat.annotations.pairing import ImageNames
from imgfeat.annotations.studio_folder import (
    ACCEPTED_CLASSES_FILE,
    ACCEPTED_OBJECTS_FILE,
    OBJECTS_FILE,
)
from imgfeat.errors import ImgfeatError
from imgfeat.files.atomic import replacing
from imgfeat.files.own_folders import STUDIO_MARKER
from imgfeat.images import ImageFile, open_mask, write_label_png
from imgfeat.labelling.blocks import BLOCK_SIDE, LabelBlock, LabelPlane, NumberType, block_parts
from imgfeat.legend import Colour, LabelClass, Legend, default_colour
from imgfeat.windows import Window

FORMAT_VERSION = 2
CLASSES = "classes.txt"
# The file of each of `LabelLayers`, from the name of the mask.
LAYER_FILES = "{}", OBJECTS_FILE, ACCEPTED_CLASSES_FILE, ACCEPTED_OBJECTS_FILE
_MOST_PNG_PIXELS = 2**24  # a PNG is encoded whole after every stroke

LabelPlanes = Mapping[int, LabelPlane]  # those planes of one file that hold numbers
_ClassNumber = Annotated[int, Field(ge=1, le=255)]


class MaskRecord(BaseModel):
    image: str = ""  # the relative name of the mask's image, where it is known
    content: str = ""  # the image's content stamp, by which it is found again if it is moved
    reviewed: list[int] = []  # planes


class CopyRecord(BaseModel):
    """What has been taken from the user's own labels, and how they were read."""

    images: list[str] = []
    numbers: dict[str, int] = {}  # of the classes here, by their names there
    stamp: str = ""  # of the originals, once nothing in them is left to take
    classes: str | None = None
    background: str | None = None
    instances: list[str] = []


class Marker(BaseModel):
    """Version 1 has only the colours."""

    version: int = FORMAT_VERSION
    colours: dict[int, Annotated[str, StringConstraints(pattern="^[0-9a-fA-F]{6}$")]] = {}
    removed: list[_ClassNumber] = []
    countable: list[_ClassNumber] = []
    masks: dict[str, MaskRecord] = {}
    copied: CopyRecord | None = None


def images_of(names: ImageNames, mask: str) -> list[Path]:
    """The images that training would pair a mask of this relative name with."""
    return names.match(Annotation(Path(mask), lambda _: []), mask).images


def mask_name(names: ImageNames, image: ImageFile, image_name: str, suffix: str = "") -> str:
    """The relative name of a mask that training pairs with this image and no other."""
    name = PurePosixPath(image_name)
    is_small = not image.stack and math.prod(image.shape) <= _MOST_PNG_PIXELS
    suffix = suffix or (".png" if is_small else ".tif")
    for mask in name.with_suffix(suffix), name.with_name(name.name + suffix):
        if images_of(names, str(mask)) == [image.path]:
            return str(mask)
    raise ImgfeatError(f"{image.path} has nearly the name of another image. Rename one of them.")


def read_numbers(path: Path, dtype: NumberType) -> list[LabelPlane]:
    """The planes of a file of class numbers (uint8) or object numbers (uint32)."""
    mask = open_mask(path)
    if (mask.sample_count, mask.dtype) != (1, np.dtype(dtype)):
        bits = 8 * np.dtype(dtype).itemsize
        raise ImgfeatError(f"{path} is not a label map of {bits} bits. Move it elsewhere.")
    return [LabelPlane.of(mask.shape, plane.read, dtype) for plane in mask.planes]


def write_numbers(path: Path, planes: LabelPlanes, plane_count: int, legend: Legend) -> None:
    """Write a PNG of one plane, or a TIFF of ``plane_count``; those not given are blank."""
    first = next(iter(planes.values()))
    if path.suffix == ".png":
        write_label_png(path, first.read(Window.whole(first.shape)), legend)
        return
    import tifffile

    def packed_tiles() -> Iterator[bytes]:
        """Blocks are kept as the file stores them, so a huge mask is saved without encoding."""
        corners = [corner for corner, _ in block_parts(Window.whole(first.shape))]
        blank = LabelBlock.of(np.zeros((1, 1)), first.dtype)
        for plane in range(plane_count):
            blocks = planes[plane].blocks if plane in planes else {}
            yield from (blocks.get(corner, blank).packed for corner in corners)

    has_palette = first.dtype == np.uint8
    with replacing(path) as draft:
        tifffile.imwrite(
            draft,
            packed_tiles(),
            shape=(plane_count, *first.shape),
            dtype=first.dtype,
            tile=(BLOCK_SIDE, BLOCK_SIDE),
            compression="zlib",
            photometric="palette" if has_palette else "minisblack",
            colormap=legend.palette.T.astype(np.uint16) * 257 if has_palette else None,
            metadata=None,
        )


def listed_legend(path: Path) -> Legend:
    """The classes of a classes file, apart from a background."""
    return Legend(
        tuple(
            LabelClass(entry.number, entry.name, entry.colour or default_colour(entry.number))
            for entry in read_classes(path).entries
            if entry.number and entry.name and not entry.ignored
        )
    )


def read_marker(folder: Path) -> Marker:
    """Read and check the marker of a labels folder."""
    path = folder / STUDIO_MARKER
    try:
        stored = json.loads(read_text(path))
        if stored["version"] <= FORMAT_VERSION:
            return Marker.model_validate(stored)
    except (ValueError, LookupError, TypeError, RecursionError):
        raise ImgfeatError(f"{path} is damaged. Delete it to work on a copy.") from None
    raise ImgfeatError(f"{folder} was written by a newer imgfeat. Upgrade imgfeat.")


def read_legend(folder: Path, marker: Marker) -> Legend:
    """The classes of a labels folder, in the colours that its marker gives them."""
    listed = listed_legend(folder / CLASSES).classes if (folder / CLASSES).exists() else ()
    rgb = {number: colour_of(text) for number, text in marker.colours.items()}
    return Legend(tuple(each._replace(colour=rgb.get(each.number, each.colour)) for each in listed))


def colour_of(text: str) -> Colour:
    """Red, green and blue of text such as ``#56b4e9``."""
    red, green, blue = bytes.fromhex(text.removeprefix("#"))
    return red, green, blue


def check_names(legend: Legend) -> None:
    """Refuse names that a classes file would give back as something else."""
    with TemporaryDirectory() as scratch:
        path = Path(scratch, CLASSES)
        path.write_text(classes_text(legend), encoding="utf-8", errors="replace")
        try:
            read = listed_legend(path)
        except ImgfeatError:
            read = Legend(())
    if (read.numbers, read.names) != (legend.numbers, legend.names):
        raise ImgfeatError(f"That name has a meaning of its own in {CLASSES}. Pick another.")


def classes_text(legend: Legend) -> str:
    """A classes file whose line n names label n; a number that is not used leaves a blank line."""
    names = {entry.number: " ".join(entry.name.split()) for entry in legend.classes}
    return "".join(f"{names.get(number, '')}\n" for number in range(1, max(names, default=0) + 1))
