"""Images with labels, whatever format the labels came in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations.classes_file import ClassList
from imgfeat.annotations.drawing import Drawing
from imgfeat.errors import Failure
from imgfeat.images.raster import Raster
from imgfeat.legend import Labels, Legend
from imgfeat.windows import Window


class LabelSource(Protocol):
    """The labels of one plane, read by window from any thread."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def read(self, window: Window) -> Labels:
        """A fresh array in the legend's numbers; 0 is unlabelled or ignored."""


class ObjectSource(Protocol):
    """The object numbers of one plane, read by window from any thread."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def read(self, window: Window) -> NDArray[np.int32]:
        """A fresh array, 0 for no object. An object keeps its number through a volume."""


@dataclass(frozen=True)
class Example:
    """One labelled plane. It holds no pixels when it is backed by files.

    ``name`` is the image's relative path, followed in a stack by the plane: ``cells.tif#T0Z3``.
    ``plane`` is the position of ``raster`` among the planes of the file at ``path``.

    ``objects`` tells apart the objects of the countable classes; where such a class has object 0,
    only the class is known. If the plane is ``partly_outlined``, its unlabelled pixels may hold
    further objects, and only a thin rim round each object is labelled as background.
    """

    name: str
    path: Path | None
    raster: Raster
    labels: LabelSource
    plane: int = 0
    objects: ObjectSource | None = None
    partly_outlined: bool = False


@dataclass(frozen=True)
class LabelledImages:
    """Examples sorted by name, the images that have no labels, and the files that were skipped.

    ``instances`` are the numbers of the classes whose objects are outlined. ``notes`` tell the
    user what was decided for them.
    """

    legend: Legend
    examples: tuple[Example, ...]
    unlabelled: tuple[Path, ...] = ()
    failures: tuple[Failure, ...] = ()
    instances: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class DrawnImage:
    """An image with its labels as their file gives them, and the class list that they lie with.

    ``source`` is the label file, or what to call an array.
    """

    name: str
    path: Path | None
    planes: Sequence[Raster]
    stack: Mapping[str, int]
    source: Path | str
    drawings: Sequence[Drawing]
    listed: ClassList | None = None
