"""The brush strokes in an ilastik pixel classification project; its pickles are never read."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from imgfeat.annotations.documents import check_bytes, reading_binary
from imgfeat.annotations.drawing import Annotation, Drawing, Mark, plane_number
from imgfeat.annotations.orientation import upright
from imgfeat.annotations.shapes import Bitmap, Shape, drawing_of
from imgfeat.images import ImageFile
from imgfeat.images.readers.hdf5 import axis_keys, opened_hdf5

_Strokes = dict[tuple[int, int], list[tuple[Mark, Shape]]]
_DATASET_IN_FILE = re.compile(r"(?<=\.h5)/.*|(?<=\.hdf5)/.*|(?<=\.n5)/.*|(?<=\.zarr)/.*")


@dataclass(frozen=True)
class _Lane:
    """One image of the project, with its strokes by time and depth."""

    image_name: str
    shape: tuple[int, int] | None
    strokes: _Strokes


def read(path: Path) -> list[Annotation]:
    kind, remedy = "ilastik pixel classification project", "Export its labels as images."
    with reading_binary(path, kind, remedy), opened_hdf5(path) as project:
        lanes = list(_lanes(path, project))
    return [
        Annotation(path, partial(_draw, path, lane), lane.image_name, one_of_many=len(lanes) > 1)
        for lane in lanes
        if lane.strokes
    ]


def _lanes(path: Path, project: Any) -> Iterator[_Lane]:
    labelling = project["PixelClassification"]
    names, colours = _whole(path, labelling["LabelNames"]), _whole(path, labelling["LabelColors"])
    marks = {
        number: Mark(name.decode(), number, (int(red) & 255, int(green) & 255, int(blue) & 255))
        for number, (name, (red, green, blue)) in enumerate(zip(names, colours, strict=False), 1)
    }
    for key, blocks in labelling["LabelSets"].items():
        info = project[f"Input Data/infos/lane{int(key.removeprefix('labels')):04}/Raw Data"]
        axes = axis_keys(_whole(path, info["axistags"]))
        sizes = dict(zip(axes, _whole(path, info["shape"]), strict=True)) if "shape" in info else {}
        check_bytes(path, sum(block.nbytes for block in blocks.values()))
        strokes: _Strokes = defaultdict(list)
        for block in blocks.values():
            for plane, number, bitmap in _strokes(path, block, axes):
                strokes[plane].append((marks[number], bitmap))
        name = _DATASET_IN_FILE.sub("", _whole(path, info["filePath"]).decode())
        yield _Lane(name, (int(sizes["y"]), int(sizes["x"])) if sizes else None, strokes)


def _whole(path: Path, dataset: Any) -> Any:
    check_bytes(path, dataset.nbytes)
    if dataset.external or dataset.is_virtual:
        raise ValueError("its data lie in other files")
    return dataset[()]


def _strokes(
    path: Path, block: Any, image_axes: str
) -> Iterator[tuple[tuple[int, int], int, Bitmap]]:
    axes = axis_keys(block.attrs["axistags"]) if "axistags" in block.attrs else image_axes
    if len(axes) != block.ndim:  # older projects leave out the axes of length 1, or add channels
        shorter = {len(a): a for a in (re.sub("[tz]", "", axes), axes.replace("t", ""), axes + "c")}
        axes = shorter[block.ndim]
    starts = map(int, re.findall(r"(\d+):\d+", str(block.attrs["blockSlice"])))
    start = dict.fromkeys("tz", 0) | dict(zip(axes, starts, strict=True))
    missing = [axis for axis in "tzyxc" if axis not in axes]
    values = _whole(path, block).reshape(block.shape + (1,) * len(missing))
    values = values.transpose([[*axes, *missing].index(axis) for axis in "tzyxc"])[..., 0]
    for time, depth in zip(*np.nonzero(values.any(axis=(2, 3))), strict=True):
        plane = values[time, depth]
        for number in np.unique(plane[plane > 0]).tolist():
            bitmap = Bitmap.of(plane == number, start["y"], start["x"])
            yield (start["t"] + int(time), start["z"] + int(depth)), number, bitmap


def _draw(path: Path, lane: _Lane, image: ImageFile) -> list[Drawing]:
    size = lane.shape or image.shape
    drawings = (
        drawing_of(path, size, marked, plane=plane_number(path, image, *position))
        for position, marked in lane.strokes.items()
    )
    return [upright(drawing, path, image, as_stored=True) for drawing in drawings]
