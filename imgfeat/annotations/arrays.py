"""Images and labels that are already arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations.classes_file import ClassList, class_list, read_classes
from imgfeat.annotations.drawing import Drawing, Mark, check_size
from imgfeat.annotations.examples import LabelReading
from imgfeat.annotations.labelled import DrawnImage, LabelledImages
from imgfeat.annotations.readers.masks import MaskCanvas, mask_marks
from imgfeat.errors import ImgfeatError
from imgfeat.images import ReadOptions, as_image, as_raster, open_raster
from imgfeat.images.raster import Raster
from imgfeat.legend import Legend
from imgfeat.options import AS_STATED
from imgfeat.windows import Window

_MOST_COLOURS = 4


def labelled_arrays(
    images: Any,
    labels: Any,
    *,
    names: Sequence[str] | PathLike[str] | None = None,
    background: str | None = None,
    instances: str | Sequence[str] | None = None,
    detect_instances: bool = False,
    legend: Legend | None = None,
    channel_axis: int = -1,
    options: ReadOptions = AS_STATED,
) -> LabelledImages:
    """Pair one image with its label array, or a list of images with a list of them.

    Parameters
    ----------
    images
        NumPy, Dask or Zarr arrays of the labels' shape, perhaps with channels on ``channel_axis``.
    labels
        Class numbers of shape (row, col), or (depth, row, col) for a volume. 0 is unlabelled,
        unless ``background`` names its class.
    names
        A classes file, or a list whose n-th item names label n.
    instances, detect_instances, legend
        As in `load_labelled`. With ``instances``, the labels number the objects of that class.
    options
        ``pixel_size`` gives the spacing, and ``axes`` any other order of the images' axes, such as
        TYX or CZYX. The labels have the same axes, without the channels.

    Returns
    -------
    LabelledImages
        An example for each image, named "image 0", or for each labelled plane: "image 0#Z3".
    """
    images, labels = _as_list(images), _as_list(labels)
    if len(images) != len(labels) or not images:
        raise ImgfeatError(
            f"There are {len(images)} images and {len(labels)} label arrays. Give one for each."
        )
    listed: ClassList | None
    if isinstance(names, str | PathLike):
        listed = read_classes(Path(names))
    else:
        entries = [Mark(name, number) for number, name in enumerate(names or (), 1)]
        listed = class_list("The list of names", entries, is_by_position=True) if entries else None
    drawn = []
    for position, (image, array) in enumerate(zip(images, labels, strict=True)):
        title = f"image {position:0{len(str(len(images) - 1))}}"
        source = f"The array for {title}"
        planes, stack, label_planes = _pair_planes(title, image, array, channel_axis, options)
        check_size("The array", label_planes[0].shape, title, planes[0].shape)
        drawings = []
        for plane, stored in enumerate(label_planes):
            canvas = MaskCanvas(source, stored.shape, partial(_values, stored))
            drawings.append(
                Drawing(canvas, mask_marks(canvas), plane, is_mask=True, is_exhaustive=True)
            )
        drawn.append(DrawnImage(title, None, planes, stack, source, drawings, listed))
    reading = LabelReading("The label array", background, legend, instances, detect_instances)
    if labelled := reading.examples(drawn, keep_blank=True):
        return labelled
    raise ImgfeatError("The label arrays hold only zeros. Label a few regions of each class.")


def _pair_planes(
    title: str, image: Any, labels: Any, channel_axis: int, options: ReadOptions
) -> tuple[Sequence[Raster], Mapping[str, int], Sequence[Raster]]:
    """The image's planes and stack axes, and the planes of its labels."""
    shape, is_array = list(getattr(labels, "shape", ())), hasattr(image, "ndim")
    if len(shape) == 2 and isinstance(image, str | PathLike):
        return [open_raster(Path(image), options)], {}, [as_raster(labels)]
    if len(shape) == 2 and (options == AS_STATED or not is_array):
        return [as_raster(image, channel_axis=channel_axis)], {}, [as_raster(labels)]
    axes = options.axes
    # A short last axis is more likely the colours of a picture than the columns of a volume.
    if (
        is_array
        and not axes
        and (len(shape) == 2 or (len(shape) == 3 and shape[2] > _MOST_COLOURS))
    ):
        axes = "ZYX"[-len(shape) :]
        at = channel_axis % (len(axes) + 1)
        axes = axes[:at] + "C" + axes[at:] if image.ndim > len(shape) else axes
    own_axes = (axes or "").replace("C", "").replace("S", "")
    if not is_array or len(own_axes) != len(shape) or len(axes or "") != image.ndim:
        raise ImgfeatError(
            f"The labels of {title} are not a 2-D array of class numbers, or a 3-D one for a "
            "volume. Give them the shape of the image without its channels."
        )
    opened = as_image(image, replace(options, axes=axes))
    drawn = as_image(labels, ReadOptions(axes=own_axes))
    if drawn.stack != opened.stack:
        raise ImgfeatError(
            f"The labels of {title} have the shape {labels.shape}, but the image {image.shape}. "
            "Give them as many planes, and leave those blank where nothing is labelled."
        )
    return opened.planes, opened.stack, drawn.planes


def _values(stored: Raster, window: Window) -> NDArray[Any]:
    values, valid = stored.read(window)
    return values[..., 0] if valid is None else np.where(valid, values[..., 0], np.int64(-1))


def _as_list(arrays: Any) -> list[Any]:
    return list(arrays) if isinstance(arrays, list | tuple) else [arrays]
