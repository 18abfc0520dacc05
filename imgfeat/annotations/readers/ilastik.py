"""The brush strokes in an ilastik pixel classification project; its pickles are never read."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from imgfeat.annotations.documents import check_bytes, reading_binary
from imgfeat.annotations.drawing import Annotation, Drawing, Mark, plane_number
from imgfeat.annotations.orientation import turn_upright
from imgfeat.annotations.shapes import Bitmap, Shape, drawing_of, empty_annotation
from imgfeat.images import ImageFile
from imgfeat.images.readers.hdf5 import PROJECT_IMAGES, axis_keys, open_hdf5
from imgfeat.images.readers.series import series_path

_Strokes = dict[tuple[int, int], list[tuple[Mark, Shape]]]
_WITH_OBJECTS = b"Object Classification (from pixel classification)"
_DATASET_IN_FILE = re.compile(r"(?<=\.h5)/.*|(?<=\.hdf5)/.*|(?<=\.n5)/.*|(?<=\.zarr)/.*")


@dataclass(frozen=True)
class _Lane:
    """One image of the project, with its strokes by time and depth."""

    image_name: str
    shape: tuple[int, int] | None
    strokes: _Strokes
    own_image: Path | None


def read(path: Path) -> list[Annotation]:
    """An annotation for each image of an ilastik project."""
    kind, remedy = "ilastik pixel classification project", "Export its labels as images."
    with reading_binary(path, kind, remedy), open_hdf5(path) as project:
        lanes = list(_lanes(path, project))
    return [_annotation(path, lane, many=len(lanes) > 1) for lane in lanes]


def _annotation(path: Path, lane: _Lane, *, many: bool) -> Annotation:
    drawn = Annotation(path, partial(_draw, path, lane), lane.image_name, one_of_many=many)
    annotation = drawn if lane.strokes else empty_annotation(path, lane.image_name, many=True)
    return replace(annotation, own_image=lane.own_image)


def _lanes(path: Path, project: Any) -> Iterator[_Lane]:
    labelling = project["PixelClassification"]
    names, colours = _whole(path, labelling["LabelNames"]), _whole(path, labelling["LabelColors"])
    marks = {
        number: Mark(name.decode(), number, (int(r) & 255, int(g) & 255, int(b) & 255), group=0)
        for number, (name, (r, g, b)) in enumerate(zip(names, colours, strict=False), 1)
    }
    has_fixed_axes = _has_fixed_axes(path, project)
    for key, blocks in labelling["LabelSets"].items():
        info = project[f"Input Data/infos/lane{int(key.removeprefix('labels')):04}/Raw Data"]
        axes = axis_keys(_whole(path, info["axistags"]))
        sizes = dict(zip(axes, _whole(path, info["shape"]), strict=True)) if "shape" in info else {}
        check_bytes(path, sum(block.nbytes for block in blocks.values()))
        strokes: _Strokes = defaultdict(list)
        for block in blocks.values():
            for plane, number, bitmap in _strokes(path, block, axes, has_fixed_axes):
                strokes[plane].append((marks[number], bitmap))
        own_image = _own_image(path, project, info)
        # For an image that the project holds, only the nickname recalls its file.
        name = _whole(path, info["nickname" if own_image and "nickname" in info else "filePath"])
        shape = (int(sizes["y"]), int(sizes["x"])) if sizes else None
        yield _Lane(_DATASET_IN_FILE.sub("", name.decode()), shape, strokes, own_image)


def _own_image(path: Path, project: Any, info: Any) -> Path | None:
    """The path under which `open_image` finds a lane's image, if the project holds it."""
    held = sorted(project.get(PROJECT_IMAGES, ()))
    for key in ("inner_path", "datasetId", "filePath"):
        name = PurePosixPath(_whole(path, info[key]).decode()).name if key in info else None
        if name in held:
            return series_path(path, held.index(name)) if len(held) > 1 else path
    return None


def _has_fixed_axes(path: Path, project: Any) -> bool:
    """Two releases saved the strokes of their pixel-plus-object workflow in a fixed order."""
    workflow, version = (
        _whole(path, project[key]) if key in project else b""
        for key in ("workflowName", "ilastikVersion")
    )
    return workflow == _WITH_OBJECTS and version in (b"1.3.3", b"1.3.3post1")


def _whole(path: Path, dataset: Any) -> Any:
    check_bytes(path, dataset.nbytes)
    if dataset.external or dataset.is_virtual:
        raise ValueError("its data lie in other files")
    return dataset[()]


def _strokes(
    path: Path, block: Any, axes: str, has_fixed_axes: bool
) -> Iterator[tuple[tuple[int, int], int, Bitmap]]:
    if "axistags" in block.attrs:
        axes = axis_keys(block.attrs["axistags"])
    elif block.ndim == 5 and (has_fixed_axes or len(axes.replace("c", "")) < 4):
        axes = "txyzc"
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
    return [turn_upright(drawing, path, image, as_stored=True) for drawing in drawings]
