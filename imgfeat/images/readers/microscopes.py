"""The files of Zeiss (CZI), Nikon (ND2) and Leica (LIF) microscopes."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from imgfeat.images.geometry import spacing_from
from imgfeat.images.readers.arrays import ChunkedArray, ImageArray, frame_arrays, import_extra

_EXTRA = "microscopy"
_CZI_CHUNK = {"Y": 1024, "X": 1024, "S": 3}
_LIF_WAVELENGTHS = str.maketrans("λΛ", "CC")  # sweeps of emission and of excitation


@contextmanager
def read_czi(path: Path) -> Iterator[list[ImageArray]]:
    """Each scene is an image, with its tiles put together."""
    with import_extra("pylibCZIrw.czi", _EXTRA, path).open_czi(str(path)) as file:
        metadata = ElementTree.fromstring(file.raw_metadata)
        distances = metadata.iterfind("*/Scaling/Items/Distance")
        spacing = spacing_from(
            {one.attrib["Id"]: (one.findtext("Value"), "m") for one in distances}
        )
        channels = metadata.iterfind("*/Information/Image/Dimensions/Channels/Channel")
        names = [channel.get("Name", "") for channel in channels]
        extent = file.total_bounding_box_no_pyramid
        sizes = {axis: end for axis, (_, end) in extent.items() if axis not in "YX" and end > 1}
        scenes = file.scenes_bounding_rectangle_no_pyramid
        scenes = scenes or {None: file.total_bounding_rectangle_no_pyramid}
        pixels = [
            file.read((*next(iter(scenes.values()))[:2], 1, 1), {"C": channel})
            for channel in range(sizes.get("C", 1))
        ]

        def read(scene: int | None, box: dict[str, slice]) -> NDArray[Any]:
            rows, cols, corner = box["Y"], box["X"], scenes[scene]
            left, top = corner.x + cols.start, corner.y + rows.start
            part = left, top, cols.stop - cols.start, rows.stop - rows.start
            place = {axis: box[axis].start for axis in sizes}
            return np.asarray(file.read(part, place, scene))[..., ::-1]  # from blue, green, red

        yield [
            ImageArray(
                ChunkedArray(
                    sizes | {"Y": rectangle.h, "X": rectangle.w, "S": pixels[0].shape[2]},
                    np.result_type(*pixels),
                    _CZI_CHUNK,
                    partial(read, scene),
                ),
                "".join(sizes) + "YXS",
                spacing,
                names,
            )
            for scene, rectangle in sorted(scenes.items())
        ]


@contextmanager
def read_nd2(path: Path) -> Iterator[list[ImageArray]]:
    """Each stage position is an image."""
    with import_extra("nd2", _EXTRA, path).ND2File(path) as file:
        sizes, channels = dict(file.sizes), file.metadata.channels or []
        steps = {}
        if channels:
            volume = channels[0].volume
            stated = zip("XYZ", volume.axesCalibration, volume.axesCalibrated, strict=True)
            steps = {axis: (step, "um") for axis, step, known in stated if known and axis in sizes}
        for loop in file.experiment:
            if loop.type == "TimeLoop":
                steps["T"] = loop.parameters.periodMs, "ms"

        def read(place: dict[str, int]) -> NDArray[Any]:
            number = np.ravel_multi_index([*place.values(), 0], [*map(sizes.__getitem__, place), 1])
            frame = np.asarray(file.read_frame(number))
            is_bgr = "S" in sizes and not file.is_legacy
            return frame[..., ::-1] if is_bgr else frame

        arrays = frame_arrays(sizes, file.dtype, read, frame_axes="CYXS", series_axis="P")
        axes, names = "".join(sizes).replace("P", ""), [one.channel.name for one in channels]
        yield [ImageArray(array, axes, spacing_from(steps), names) for array in arrays]


@contextmanager
def read_lif(path: Path) -> Iterator[list[ImageArray]]:
    """Each series is an image, and so is each tile of a scan that was not merged."""
    with import_extra("liffile", _EXTRA, path).LifFile(path) as file:
        yield [one for image in file.images if not image.is_flim for one in _lif_arrays(image)]


def _lif_arrays(image: Any) -> list[ImageArray]:
    steps = {
        axis: (abs(places[1] - places[0]), "s" if axis == "T" else "m")
        for axis, places in image.coords.items()
        if axis in "TZYX" and len(places) > 1
    }
    # Without a calibration, the lengths count pixels and name no unit.
    units = {
        one.get("Unit") for one in image.xml_element.iterfind(".//DimensionDescription[@DimID='1']")
    }
    spacing = spacing_from(steps) if units == {"m"} else {}
    arrays = frame_arrays(
        image.sizes, image.dtype, lambda place: image.frame(**place), series_axis="M"
    )
    axes = "".join(image.sizes).replace("M", "").translate(_LIF_WAVELENGTHS)
    return [ImageArray(array, axes, spacing) for array in arrays]
