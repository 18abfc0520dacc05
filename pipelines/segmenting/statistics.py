"""What a run remembers of each image, for the summary and the report."""

import math
from typing import Any, NamedTuple

import numpy as np

from imgfeat.images import ImageFile, as_raster, overlay, thumbnail
from imgfeat.images.label_pictures import resize_labels
from imgfeat.images.raster import Raster
from imgfeat.legend import Labels, Legend
from imgfeat.pipelines.segmenting.tiles import TileResult
from imgfeat.reports.html import inline_picture
from imgfeat.windows import Window

PICTURE_SIDE = 320
# The report reads a smaller image again if it shows it; a larger one is sampled as it goes by.
_MOST_PIXELS_READ_TWICE = 2**22


class ImageStatistics(NamedTuple):
    shape: tuple[int, int]
    stack: dict[str, int]
    pixel_size_um: float | None
    is_mapped: bool
    scale: float
    counts: list[list[int]]  # pixels of each class, by plane
    uncertainty: float | None  # the mean; None where no pixel holds data
    novelty: float | None
    picture: str | None
    plane_step_um: float | None = None
    objects: Any = None  # `ObjectFindings`, as JSON


class StatisticsAccumulator:
    """Adds up the pieces of one image."""

    def __init__(self, image: ImageFile, legend: Legend) -> None:
        self._image = image
        self._numbers = list(legend.numbers)
        self._counts = np.zeros((len(image.planes), len(legend.classes)), np.int64)
        self._uncertainty_sum = self._novelty = self._novelty_pixels = 0.0
        self._step = 0
        if math.prod(image.shape) > _MOST_PIXELS_READ_TWICE:
            self._step = max(image.shape) // (2 * PICTURE_SIDE)
            self._rgb = np.zeros((*(-(-side // self._step) for side in image.shape), 3), np.uint8)

    def preview_step(self, plane: int) -> int:
        return self._step if plane == shown_plane(self._image) else 0

    def add(self, plane: int, piece: TileResult) -> None:
        self._uncertainty_sum += piece.uncertainty_sum
        self._novelty += piece.novelty
        self._novelty_pixels += piece.novelty_pixels
        if piece.counts is not None:
            self._counts[plane] += piece.counts[self._numbers]
        if piece.preview is not None:
            self._rgb[Window(*(-(-at // self._step) for at in piece.window)).slices] = piece.preview

    def findings(self, scale: float, objects: Any = None) -> ImageStatistics:
        image, pixels = self._image, int(self._counts.sum())
        return ImageStatistics(
            image.shape,
            image.stack,
            image.geometry.pixel_size_um,
            image.georeference is not None,
            round(scale, 4),
            self._counts.tolist(),
            round(self._uncertainty_sum / pixels, 4) if pixels else None,
            round(self._novelty / self._novelty_pixels, 3) if pixels else None,
            inline_picture(thumbnail(as_raster(self._rgb), PICTURE_SIDE)) if self._step else None,
            image.geometry.spacing.get("Z") if "Z" in image.stack else None,
            objects,
        )


def shown_plane(image: ImageFile) -> int:
    """The plane that the report shows: the middle one, as the ends of a stack are often empty."""
    return len(image.planes) // 2


def picture(raster: Raster, labels: Labels, legend: Legend) -> str:
    """A small overlay, as an address for a page."""
    rgb = thumbnail(raster, PICTURE_SIDE)
    return inline_picture(overlay(rgb, resize_labels(labels, rgb.shape), legend))
