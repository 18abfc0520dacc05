"""Images with labels, whatever format the labels came in."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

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


@dataclass(frozen=True)
class Example:
    """One labelled plane. It holds no pixels when it is backed by files.

    ``name`` is the image's relative path, followed in a stack by the plane: ``cells.tif#T0Z3``.
    ``plane`` is the position of ``raster`` among the planes of the file at ``path``.
    """

    name: str
    path: Path | None
    raster: Raster
    labels: LabelSource
    plane: int = 0


@dataclass(frozen=True)
class LabelledImages:
    """Examples sorted by name, the images that have no labels, and the files that were skipped."""

    legend: Legend
    examples: tuple[Example, ...]
    unlabelled: tuple[Path, ...] = ()
    failures: tuple[Failure, ...] = ()
