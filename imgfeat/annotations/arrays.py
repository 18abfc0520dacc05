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
from imgfeat.annotations.labelled import Example, LabelledImages
from imgfeat.annotations.numbering import Numbering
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
    legend
        Read the labels in an existing model's numbering, as `load_labelled` does.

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
    digits = len(str(len(images) - 1))
    titles = [f"image {position:0{digits}}" for position in range(len(images))]
    rasters = [as_raster(image, channel_axis=channel_axis) for image in images]
    drawings = []
    for title, raster, array in zip(titles, rasters, labels, strict=True):
        if getattr(array, "ndim", None) != 2:
            raise ImgfeatError(f"The labels of {title} are not a 2-D array of class numbers.")
        stored = as_raster(array)
        check_size("The array", stored.shape, title, raster.shape)
        canvas = MaskCanvas(f"The array for {title}", stored.shape, partial(_values, stored))
        drawings.append(Drawing(canvas, mask_marks(canvas)))
    listed: ClassList | None
    if isinstance(names, str | PathLike):
        listed = read_classes(Path(names))
    else:
        entries = [Mark(name, number) for number, name in enumerate(names or (), 1)]
        listed = class_list("The list of names", entries) if entries else None
    numbering = Numbering(
        "The label array", drawings, listed=listed, background=background, legend=legend
    )
    if not (legend and numbering.has_background) and all(map(numbering.is_blank, drawings)):
        raise ImgfeatError("The label arrays hold only zeros. Label a few regions of each class.")
    examples = (
        Example(title, None, raster, numbering.labels(f"The array for {title}", drawing))
        for title, raster, drawing in zip(titles, rasters, drawings, strict=True)
    )
    return LabelledImages(numbering.legend, tuple(examples))


def _values(stored: Raster, window: Window) -> NDArray[Any]:
    values, valid = stored.read(window)
    return values[..., 0] if valid is None else np.where(valid, values[..., 0], np.int64(-1))


def _as_list(arrays: Any) -> list[Any]:
    return list(arrays) if isinstance(arrays, list | tuple) else [arrays]
