"""Images and labels that are already arrays."""

from collections.abc import Sequence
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
from imgfeat.images import as_raster
from imgfeat.images.raster import Raster
from imgfeat.legend import Legend
from imgfeat.windows import Window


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
) -> LabelledImages:
    """Pair one image with its 2-D label array, or a list of images with a list of them.

    Parameters
    ----------
    images
        NumPy, Dask or Zarr arrays of shape (row, col), or with channels on ``channel_axis``.
    labels
        Class numbers of shape (row, col). 0 is unlabelled, unless ``background`` names its class.
    names
        A classes file, or a list whose n-th item names label n.
    instances, detect_instances, legend
        As in `load_labelled`. With ``instances``, the labels number the objects of that class.

    Returns
    -------
    LabelledImages
        An example for each image, named "image 0", "image 1" and so on.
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
        raster, source = as_raster(image, channel_axis=channel_axis), f"The array for {title}"
        if getattr(array, "ndim", None) != 2:
            raise ImgfeatError(f"The labels of {title} are not a 2-D array of class numbers.")
        stored = as_raster(array)
        check_size("The array", stored.shape, title, raster.shape)
        canvas = MaskCanvas(source, stored.shape, partial(_values, stored))
        drawing = Drawing(canvas, mask_marks(canvas), is_mask=True, is_exhaustive=True)
        drawn.append(DrawnImage(title, None, [raster], {}, source, [drawing], listed))
    reading = LabelReading("The label array", background, legend, instances, detect_instances)
    if labelled := reading.examples(drawn, keep_blank=True):
        return labelled
    raise ImgfeatError("The label arrays hold only zeros. Label a few regions of each class.")


def _values(stored: Raster, window: Window) -> NDArray[Any]:
    values, valid = stored.read(window)
    return values[..., 0] if valid is None else np.where(valid, values[..., 0], np.int64(-1))


def _as_list(arrays: Any) -> list[Any]:
    return list(arrays) if isinstance(arrays, list | tuple) else [arrays]
