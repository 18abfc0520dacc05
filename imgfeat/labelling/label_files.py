"""The files of a painting: a palette PNG or TIFF for each image, classes.txt, and the colours."""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import numpy as np

from imgfeat.annotations.classes_file import read_classes
from imgfeat.annotations.documents import read_text
from imgfeat.annotations.drawing import Annotation
from imgfeat.annotations.pairing import ImageNames
from imgfeat.errors import ImgfeatError
from imgfeat.files.atomic import replacing
from imgfeat.images import ImageFile, open_mask, write_label_png
from imgfeat.labelling.painting import BLANK, BLOCK_SIDE, LabelPlane
from imgfeat.legend import LabelClass, Legend, default_colour
from imgfeat.windows import Window, tiles

FORMAT_VERSION = 1
CLASSES = "classes.txt"
MARKER = ".studio.json"  # holds the colours, and marks a folder as the studio's to write in
_MOST_PNG_PIXELS = 2**24  # a PNG is encoded whole after every stroke

LabelPlanes = Mapping[int, LabelPlane]  # the labelled planes of one image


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
    sheets = {at: LabelPlane.of(mask.shape, plane.read) for at, plane in enumerate(mask.planes)}
    if unknown := {n for sheet in sheets.values() for n in sheet.counts} - set(legend.numbers):
        raise ImgfeatError(
            f"{path} holds the value {min(unknown)}, which {CLASSES} does not list. Add it there."
        )
    return {at: sheet for at, sheet in sheets.items() if sheet.blocks}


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
        stored = json.loads(read_text(marker))
        is_newer = stored["version"] > FORMAT_VERSION
        colours = (
            {} if is_newer else {int(n): bytes.fromhex(c) for n, c in stored["colours"].items()}
        )
        rgb = {number: (red, green, blue) for number, (red, green, blue) in colours.items()}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ImgfeatError(f"{marker} is damaged. Delete it to work on a copy.") from None
    if is_newer:
        raise ImgfeatError(f"{folder} was written by a newer imgfeat. Upgrade imgfeat.")
    if not (folder / CLASSES).exists():
        return Legend(())
    listed = listed_legend(folder / CLASSES).classes
    return Legend(tuple(each._replace(colour=rgb.get(each.number, each.colour)) for each in listed))


def write_legend(folder: Path, legend: Legend) -> None:
    colours = {entry.number: bytes(entry.colour).hex() for entry in legend.classes}
    marker = json.dumps({"version": FORMAT_VERSION, "colours": colours})
    for name, text in (MARKER, marker), (CLASSES, _classes_text(legend)):
        with replacing(folder / name) as draft:
            draft.write_text(text, encoding="utf-8")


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
