"""The pixels that the spatial stage learns from, and the stage that a fit of it gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from imgfeat.describing import Describer
from imgfeat.engine.spatial import SpatialStage
from imgfeat.filters.colour import plane_names
from imgfeat.layers import Convolution, Table
from imgfeat.legend import Legend
from imgfeat.model.prepared import nearest_pixels
from imgfeat.pipelines.training.fitting import NEVER
from imgfeat.pipelines.training.image_windows import TrainingWindow, within
from imgfeat.pipelines.training.teaching import Teacher
from imgfeat.regions import Role
from imgfeat.spatial.fitting import SpatialFit
from imgfeat.spatial.patches import SIDE, UNKNOWN_INTERIOR, LabelledCrop, PatchSampler
from imgfeat.windows import Window

_MOST_PLANES = 8  # the diabolo still reads every channel
_MOST_LABELLED_VALUES, _UNLABELLED_PIXELS = 2**27, 2**22


class PlacedCrop(NamedTuple):
    region: TrainingWindow
    crop: LabelledCrop  # with all its labels
    learn: NDArray[np.uint8]  # those of the learn set alone


def choose_windows(
    labelled: Sequence[TrainingWindow], pool: Sequence[TrainingWindow], planes: int, seed: int
) -> list[TrainingWindow]:
    """Labelled windows with room for patches around them, then some that show other pixels."""
    order = np.random.default_rng(seed).permutation(len(labelled))
    regions = [labelled[index] for index in order]
    regions = [
        replace(s, window=s.window.with_margin(SIDE, s.source.raster.shape)) for s in regions
    ]
    firsts = {
        int(label): region
        for region in regions
        if region.points
        for label in np.unique(region.points.label)
    }
    kept = list(
        dict.fromkeys([*firsts.values(), *within(regions, _MOST_LABELLED_VALUES // planes)])
    )
    taken = [(region.source, region.window) for region in kept]
    others = [
        region
        for region in pool
        if not any(
            source is region.source and region.window.intersection(at) for source, at in taken
        )
    ]
    return [*sorted(kept, key=regions.index), *within(others, _UNLABELLED_PIXELS)]


def input_projection(describer: Describer, pixels: Table) -> Table:
    """(input, plane): what the network reads of the pyramid's planes; ``pixels`` are scaled."""
    projection, bank = _channel_projection(describer, pixels), describer.bank
    if bank.slabs is None:
        return projection
    slabs = np.eye(len(bank.planes))[-len(bank.slabs.names) :]
    return np.vstack([projection @ np.eye(projection.shape[1], len(bank.planes)), slabs])


def _channel_projection(describer: Describer, pixels: Table) -> Table:
    count = len(describer.scaling.channels)
    if count == 1 or describer.scaling.is_rgb:
        return np.eye(count)
    directions = np.eye(count)
    if count > _MOST_PLANES:
        variances, vectors = np.linalg.eigh(np.cov(pixels.T))
        # Half whitened: faint components are heard, and noise is not shouted.
        gains = (variances[-1] * (variances + 1e-3 * variances[-1]) + 1e-12) ** -0.25
        directions = (vectors * gains).T[::-1][:_MOST_PLANES]
    return np.pad(directions, ((0, 0), (1, 0)))


@dataclass(frozen=True, eq=False)
class CropReader:
    describer: Describer
    legend: Legend
    projection: Table
    instances: tuple[int, ...]
    sections: Mapping[str, Mapping[int, float]]  # from `section_shares`

    def read(self, regions: Sequence[TrainingWindow]) -> list[PlacedCrop]:
        return [self._read(region) for region in regions]

    def sampler(self, crops: Sequence[PlacedCrop], scored: bool, upright: bool) -> PatchSampler:
        """A ``scored`` one holds the learn set's labels alone, and no image of the test set."""
        chosen = [each.crop for each in crops]
        if scored:
            untested = (each for each in crops if not each.region.source.is_tested)
            chosen = [replace(each.crop, labels=each.learn) for each in untested]
        brighter, scaling = np.ones(len(self.describer.bank.planes)), self.describer.scaling
        brighter[1 : len(plane_names(scaling.channels))] = not scaling.is_rgb
        return PatchSampler(chosen, self.projection @ brighter[: self.projection.shape[1]], upright)

    def teach(self, crops: Sequence[PlacedCrop], teacher: Teacher) -> list[PlacedCrop]:
        """With pseudo-labels, wherever labels do not cover most of a crop."""
        taught = []
        for each in crops:
            if 2 * np.count_nonzero(each.crop.labels) < each.crop.labels.size:
                guessed = self._indices[teacher.pseudo_labels(each.region)]
                each = each._replace(crop=replace(each.crop, pseudo_labels=guessed))
            taught.append(each)
        return taught

    def stage(self, fit: SpatialFit, sampler: PatchSampler) -> SpatialStage:
        """The network alone, with equal class shares."""
        (first, *down), up, (context, fine, hidden, last) = fit.export(sampler)

        def on_planes(layer: Convolution) -> Convolution:
            weights = np.einsum("oirc,ip->oprc", layer.weights, self.projection)
            return replace(layer, weights=weights.astype(np.float32))

        unseen = np.setdiff1d(np.arange(fit.classes), np.array(sampler.labels) - 1)
        last.weights[unseen], last.bias[unseen] = 0, NEVER
        head = context, on_planes(fine), hidden, last
        return SpatialStage((on_planes(first), *down), up, head, diabolo_weight=0.0)

    @property
    def _indices(self) -> NDArray[np.uint8]:
        indices = np.zeros(256, np.uint8)
        indices[list(self.legend.numbers)] = range(1, len(self.legend.numbers) + 1)
        return indices

    def _read(self, region: TrainingWindow) -> PlacedCrop:
        source, window, indices = region.source, region.window, self._indices
        tile = self.describer.tile(source.raster, window, source.normalisation)
        inside = window.relative_to(tile.window).slices
        planes = tile.pyramid.planes(0)[: self.projection.shape[1], *inside]
        planes = np.tensordot(planes, self.projection.astype(np.float32), (0, 1))
        labels = learn = np.zeros(window.shape, np.uint8)
        interior = np.full(window.shape, UNKNOWN_INTERIOR, np.uint8) if self.instances else None
        if region.points is not None and source.points is not None and source.example is not None:
            example = source.example
            drawn = _read_resampled(example.labels.read, example.raster.shape, region)
            if tile.valid is not None:
                drawn[~tile.valid[inside]] = 0
            labels = learn = indices[drawn]
            if (source.points.role != Role.LEARN).any():
                points, learn = (
                    region.points[region.points.role == Role.LEARN],
                    np.zeros_like(labels),
                )
                at = points.row - window.top, points.col - window.left
                learn[at] = indices[points.label] * (labels[at] > 0)
            if example.objects is not None and self.instances:
                objects = _read_resampled(example.objects.read, example.raster.shape, region)
                interior = interior_of(objects, self.sections.get(example.name))
                unknown = (drawn == 0) | (np.isin(drawn, self.instances) & (objects == 0))
                interior[unknown] = UNKNOWN_INTERIOR
        return PlacedCrop(region, LabelledCrop(planes, labels, None, interior), learn)


def interior_of(
    objects: NDArray[np.int32], sections: Mapping[int, float] | None = None
) -> NDArray[np.uint8]:
    """Each pixel's distance from its object's edge over the object's largest, from 0 to 254.

    In a plane of a volume, it is multiplied by the object's share in ``sections``, so that it falls
    towards the object's top and bottom too.
    """
    numbers, compact = np.unique(np.append(objects, 0), return_inverse=True)
    compact = compact[:-1].reshape(objects.shape)
    interior = np.zeros(objects.shape, np.uint8)
    for number, (rows, cols) in enumerate(ndimage.find_objects(compact), 1):
        box = (
            Window(rows.start, cols.start, rows.stop, cols.stop)
            .with_margin(1, objects.shape)
            .slices
        )
        inside = compact[box] == number
        distances = ndimage.distance_transform_edt(inside)[inside] - 0.5
        peak = (UNKNOWN_INTERIOR - 1) * (sections[numbers[number]] if sections else 1)
        interior[box][inside] = np.rint(distances / distances.max() * peak)
    return interior


def _read_resampled(
    read: Callable[[Window], NDArray[Any]], shape: tuple[int, int], region: TrainingWindow
) -> NDArray[Any]:
    """Labels of an image of ``shape``, at the pixels of a window of its resampled form."""
    rows, cols = nearest_pixels(region.window, region.source.raster.shape, shape)
    stored = read(Window(int(rows[0]), int(cols[0]), int(rows[-1]) + 1, int(cols[-1]) + 1))
    return np.asarray(stored.take(rows - rows[0], axis=0).take(cols - cols[0], axis=1))
