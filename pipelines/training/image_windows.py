"""The images of a training run, cut into the pieces that its tasks work on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from imgfeat.annotations import Example
from imgfeat.describing import nearby_groups
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.filters.families.window import SIDE
from imgfeat.images import in_memory, resampled
from imgfeat.images.normalisation import ImageNormalisation, PixelSample, Scaling, sample_pixels
from imgfeat.images.raster import Patch, Raster
from imgfeat.legend import Labels
from imgfeat.model import Model, Prediction
from imgfeat.model.prepared import working_scale
from imgfeat.pipelines.splitting.sampling import Points
from imgfeat.regions import Role
from imgfeat.regions.duplicates import identify
from imgfeat.windows import Window

NO_FOLD = -1
_POOL_SIDE = 512
_LEAST_PLACES = 16
_MOST_PIXELS_KEPT = 4096  # of each pixel_sample, while the scaling is learned from all of them


class InspectedImage(NamedTuple):
    """A first look at an image, at the resolution that the model works in."""

    raster: Raster
    pixel_sample: PixelSample
    content: int  # equal for identical images


@dataclass(frozen=True, eq=False)
class TrainingImage:
    raster: Raster
    normalisation: ImageNormalisation
    scaled_pixels: NDArray[np.float64]  # an even sample, of shape (pixel, channel)
    points: Points | None  # its labelled pixels
    example: Example | None = None  # which holds all of them, at the file's own resolution
    fold: int = NO_FOLD  # for cross-validation over whole images

    @property
    def is_tested(self) -> bool:
        return self.points is not None and bool((self.points.role == Role.TEST).all())


@dataclass(frozen=True, eq=False)
class TrainingWindow:
    """A window of an image, small enough for one task."""

    source: TrainingImage
    window: Window
    points: Points | None = None  # the labelled pixels that it is there for

    @property
    def area(self) -> int:
        return self.window.shape[0] * self.window.shape[1]

    def predict(self, model: Model, **wanted: bool) -> Prediction:
        return model.predict(self.source.raster, self.window, self.source.normalisation, **wanted)

    def clear_of_test(
        self, rows: NDArray[np.int64], cols: NDArray[np.int64], gap: int
    ) -> NDArray[np.bool_]:
        """Which pixels are ``gap`` away from test labels, and nearer to other labels."""
        points = self.source.points
        tested = None if points is None else points.role == Role.TEST
        if points is None or tested is None or not tested.any():
            return np.ones(len(rows), np.bool_)
        if tested.all():
            return np.zeros(len(rows), np.bool_)
        places, labelled = np.c_[rows, cols], np.c_[points.row, points.col]
        to_test = KDTree(labelled[tested]).query(places, p=np.inf)[0]
        to_rest = KDTree(labelled[~tested]).query(places, p=np.inf)[0]
        return np.asarray((to_test >= gap) & (to_test > to_rest))

    def agrees(
        self, rows: NDArray[np.int64], cols: NDArray[np.int64], labels: Labels
    ) -> NDArray[np.bool_]:
        """Which guessed labels are not contradicted by a label right beside them."""
        points = self.source.points
        if points is None or not len(points):
            return np.ones(len(rows), np.bool_)
        distances, nearest = KDTree(np.c_[points.row, points.col]).query(np.c_[rows, cols])
        reach = SIDE // 2 + np.sqrt(points.weight[nearest])  # sampled points lie further apart
        return np.asarray((distances > reach) | (points.label[nearest] == labels))


def inspect_image(raster: Raster, pixel_size_um: float | None) -> InspectedImage | Failure:
    """Bring an image to the model's pixel size, and take its checksum and a pixel sample."""
    try:
        number = identify(raster).number
        raster = resampled(raster, working_scale(raster, pixel_size_um))
        pixel_sample = sample_pixels(in_memory(raster))
    except ImgfeatError as error:
        return Failure(raster.name, str(error))
    pixels = pixel_sample.pixels[:: -(-len(pixel_sample.pixels) // _MOST_PIXELS_KEPT) | 1].copy()
    return InspectedImage(raster, pixel_sample._replace(pixels=pixels), number)


def source_of(
    seen: InspectedImage,
    scaling: Scaling,
    points: Points | None = None,
    example: Example | None = None,
) -> TrainingImage:
    """An inspected image with its scaling settled; one that does not fit the others is refused."""
    normalisation = replace(scaling, per_image=False).normalisation_for(seen.raster)
    scaling.select(seen.raster.name, Patch(seen.pixel_sample.pixels[None]), normalisation)
    if scaling.per_image:
        normalisation = scaling.equalise(normalisation, seen.pixel_sample)
    channels, offsets, gains = normalisation
    scaled = (seen.pixel_sample.pixels[:, channels] - offsets) * gains
    scaled = scaled.clip(-scaling.farthest, scaling.farthest)
    return TrainingImage(seen.raster, normalisation, scaled, points, example)


def decode_windows(regions: Sequence[TrainingWindow]) -> list[TrainingWindow]:
    """With their images decoded, for many models to read."""
    sources = {region.source for region in regions}
    held = {source: replace(source, raster=in_memory(source.raster)) for source in sources}
    return [replace(region, source=held[region.source]) for region in regions]


def rescaled_points(points: Points, example: Example, raster: Raster) -> Points:
    """An example's points, moved to where they lie once its image has been resampled."""
    if raster.shape == example.raster.shape:
        return points
    rows, cols = (
        ((places + 0.5) * (now / before)).astype(np.int32)
        for places, now, before in zip(
            (points.row, points.col), raster.shape, example.raster.shape, strict=True
        )
    )
    return replace(points, row=rows, col=cols)


def labelled_windows(
    sources: Sequence[TrainingImage], roles: Sequence[Role] = tuple(Role)
) -> list[TrainingWindow]:
    """The windows round the labelled points that have one of these roles."""
    regions = []
    for source in sources:
        if (points := source.points) is not None:
            points = points[np.isin(points.role, roles)]
            for group, window in nearby_groups(points.row, points.col):
                regions.append(TrainingWindow(source, window, points[group]))
    return regions


def pool_windows(
    sources: Sequence[TrainingImage], most_pixels: int, rng: np.random.Generator
) -> list[TrainingWindow]:
    """Windows to draw unlabelled pixels from, spread over the images."""
    waiting, side = [], min(_POOL_SIDE, math.isqrt(most_pixels // _LEAST_PLACES))
    for source in sources:
        down, across = (-(-length // side) for length in source.raster.shape)
        row_edges = np.linspace(0, source.raster.shape[0], down + 1).astype(int).tolist()
        col_edges = np.linspace(0, source.raster.shape[1], across + 1).astype(int).tolist()
        count = min(down * across, 4 * most_pixels // side**2)
        for turn, cell in enumerate(rng.choice(down * across, count, replace=False).tolist()):
            row, col = divmod(cell, across)
            window = Window(row_edges[row], col_edges[col], row_edges[row + 1], col_edges[col + 1])
            waiting.append((turn + rng.random(), TrainingWindow(source, window)))
    return within(
        [region for _, region in sorted(waiting, key=lambda entry: entry[0])], most_pixels
    )


def spread_out(regions: Sequence[TrainingWindow], pixels: int) -> list[TrainingWindow]:
    """About so many pixels, from the middles of many regions, as a few would be no fair sample."""
    side = math.isqrt(pixels // min(len(regions), _LEAST_PLACES))
    middles = (
        replace(region, window=Window.middle(region.window.shape, side).shift(*region.window[:2]))
        for region in regions
    )
    return within(list(middles), pixels)


def within(regions: Sequence[TrainingWindow], pixels: int) -> list[TrainingWindow]:
    """The first regions, as many as it takes to reach an area."""
    last = int(np.searchsorted(np.cumsum([region.area for region in regions]), pixels))
    return list(regions[: last + 1])
