"""The files of a painting: a palette PNG or TIFF for each image, classes.txt, and the colours."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
from pydantic import BaseModel, StringConstraints, ValidationError

from imgfeat.annotations.classes_file import read_classes
from imgfeat.annotations.documents import read_text
from imgfeat.annotations.drawing import Annotation
from imgfeat.annotations.pairing import ImageNames
from imgfeat.errors import ImgfeatError
from imgfeat.files.atomic import replacing
from imgfeat.images import ImageFile, open_mask, write_label_png
from imgfeat.labelling.painting import BLANK, BLOCK_SIDE, LabelPlane
from imgfeat.legend import Colour, LabelClass, Legend, default_colour
from imgfeat.windows import Window, tiles

FORMAT_VERSION = 1
CLASSES = "classes.txt"
MARKER = ".studio.json"  # holds the colours, and marks a folder as the studio's to write in
_MOST_PNG_PIXELS = 2**24  # a PNG is encoded whole after every stroke

LabelPlanes = Mapping[int, LabelPlane]  # the labelled planes of one image


class Marker(BaseModel):
    version: int
    colours: dict[int, Annotated[str, StringConstraints(pattern="^[0-9a-fA-F]{6}$")]] = {}


def mask_name(names: ImageNames, image: ImageFile, image_name: str) -> str:
    """The relative name of a mask that training pairs with this image and no other."""
    name = PurePosixPath(image_name)
    is_small = not image.stack and math.prod(image.shape) <= _MOST_PNG_PIXELS
    suffix = ".png" if is_small else ".tif"
    for mask in name.with_suffix(suffix), name.with_name(name.name + suffix):
        if names.match(Annotation(Path(mask), lambda _: []), str(mask)).images == [image.path]:
            return str(mask)
    raise ImgfeatError(f"{image.path} has nearly the name of another image. Rename one of them.")


def read_mask(path: Path, image: ImageFile, legend: Legend) -> LabelPlanes:
    mask = open_mask(path)
    found = mask.shape, len(mask.planes), mask.sample_count, mask.dtype
    if found != (image.shape, len(image.planes), 1, np.dtype(np.uint8)):
        raise ImgfeatError(
            f"{path} is not an 8-bit label map of the size of {image.path}. Move it elsewhere."
        )
    planes = {at: LabelPlane.of(mask.shape, plane.read) for at, plane in enumerate(mask.planes)}
    if unknown := {n for labels in planes.values() for n in labels.counts} - set(legend.numbers):
        raise ImgfeatError(
            f"{path} holds the value {min(unknown)}, which {CLASSES} does not list. Add it there."
        )
    return {at: labels for at, labels in planes.items() if labels.blocks}


def write_mask(path: Path, image: ImageFile, planes: LabelPlanes, legend: Legend) -> None:
    if path.suffix == ".png":
        write_label_png(path, planes[0].read(Window.whole(image.shape)), legend)
        return
    import tifffile

    def packed_tiles() -> Iterator[bytes]:
        """Blocks are kept as the file stores them, so a huge mask is saved without encoding."""
        corners = [(window.top, window.left) for window in tiles(image.shape, BLOCK_SIDE)]
        for plane in range(len(image.planes)):
            blocks = planes[plane].blocks if plane in planes else {}
            yield from (blocks.get(corner, BLANK).packed for corner in corners)

    with replacing(path) as draft:
        tifffile.imwrite(
            draft,
            packed_tiles(),
            shape=(len(image.planes), *image.shape),
            dtype=np.uint8,
            tile=(BLOCK_SIDE, BLOCK_SIDE),
            compression="zlib",
            photometric="palette",
            colormap=legend.palette.T.astype(np.uint16) * 257,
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


def read_legend(folder: Path) -> Legend:
    marker = folder / MARKER
    try:
        stored = Marker.model_validate_json(read_text(marker))
    except ValidationError:
        raise ImgfeatError(f"{marker} is damaged. Delete it to work on a copy.") from None
    if stored.version > FORMAT_VERSION:
        raise ImgfeatError(f"{folder} was written by a newer imgfeat. Upgrade imgfeat.")
    listed = listed_legend(folder / CLASSES).classes if (folder / CLASSES).exists() else ()
    rgb = {number: colour_of(text) for number, text in stored.colours.items()}
    return Legend(tuple(each._replace(colour=rgb.get(each.number, each.colour)) for each in listed))


def write_legend(folder: Path, legend: Legend) -> None:
    colours = {entry.number: bytes(entry.colour).hex() for entry in legend.classes}
    marker = Marker(version=FORMAT_VERSION, colours=colours).model_dump_json()
    for name, text in (MARKER, marker), (CLASSES, _classes_text(legend)):
        with replacing(folder / name) as draft:
            draft.write_text(text, encoding="utf-8")


def colour_of(text: str) -> Colour:
    red, green, blue = bytes.fromhex(text.removeprefix("#"))
    return red, green, blue


def check_names(legend: Legend) -> None:
    """Refuse names that a classes file would give back as something else."""
    with TemporaryDirectory() as scratch:
        path = Path(scratch, CLASSES)
        path.write_text(_classes_text(legend), encoding="utf-8", errors="replace")
        try:
            read = listed_legend(path)
        except ImgfeatError:
            read = Legend(())
    if (read.numbers, read.names) != (legend.numbers, legend.names):
        raise ImgfeatError(f"That name has a meaning of its own in {CLASSES}. Pick another.")


def _classes_text(legend: Legend) -> str:
    names = {entry.number: " ".join(entry.name.split()) for entry in legend.classes}
    return "".join(f"{names.get(number, '')}\n" for number in range(1, max(names) + 1))
