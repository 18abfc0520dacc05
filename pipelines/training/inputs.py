"""What a training run has to work with, and how much work it is worth."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from imgfeat.annotations import LabelledImages
from imgfeat.describing import Describer
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.filters.bank import WHOLE_IMAGE_GRID, Bank, BankEntry, bank_named
from imgfeat.images.augmentation import BrightnessVariation
from imgfeat.images.raster import Raster
from imgfeat.images.slabs import VolumePlane
from imgfeat.layers import Table
from imgfeat.pipelines.scheduling import Execution, task
from imgfeat.pipelines.splitting.sampling import Points, Sample
from imgfeat.pipelines.training import depth
from imgfeat.pipelines.training.crops import CropReader, input_projection
from imgfeat.pipelines.training.feature_tables import importance
from imgfeat.pipelines.training.fitting import Fitter
from imgfeat.pipelines.training.image_windows import (
    NO_FOLD,
    InspectedImage,
    TrainingImage,
    inspect_image,
    rescaled_points,
    source_of,
)
from imgfeat.pipelines.training.recipe import Method
from imgfeat.regions import Role

_FOLDS = 3
_MOST_UNLABELLED_IMAGES = 120
_STROKE_PIXELS = 50_000  # labels beyond this earn more rows and steps
_MOST_EFFORT = 16
_MOST_CHANNELS_IN_FULL, _COARSE_CHANNELS = 48, 24
_SPATIAL_STEPS, _AMPLE_AREA = 1400, 2**18  # smaller images are learned in fewer steps
_MOST_FEATURE_VALUES = 100_000_000  # in one table of rows


class Budget(NamedTuple):
    rows: int  # labelled, distorted copies included
    distorted_pixels: float
    pool_pixels: int
    pool_rows: int
    validation_pixels: int  # for one look at one validation set
    area_pixels: int  # from which the class areas are estimated
    spatial_steps: int
    trial_steps: int
    steps: int
    effort: float  # 1 for a few strokes, and more for more labels


@dataclass(frozen=True, eq=False)
class TrainingInputs:
    fitter: Fitter
    sample: Sample
    sources: Sequence[TrainingImage]  # the labelled images first
    failures: tuple[Failure, ...]
    seen: list[int]  # checksums of the labelled images, by which `evaluate` knows them
    variation: BrightnessVariation
    crop_reader: CropReader | None  # if there is to be a spatial stage

    @property
    def folds(self) -> list[int]:
        """Those of cross-validation, or `NO_FOLD` alone for the one validation set."""
        return sorted({source.fold for source in self.sources} - {NO_FOLD}) or [NO_FOLD]

    @property
    def masses(self) -> Table:
        """The importance of each label's points, leaving out the test set."""
        points = _without_test(self.sample.points)
        return np.bincount(points.label, importance(points), 256).astype(np.float64)

    @property
    def budget(self) -> Budget:
        bank = self.fitter.describer.bank
        effort = np.clip(
            (_without_test(self.sample.points).weight.sum() / _STROKE_PIXELS) ** 0.5,
            1,
            _MOST_EFFORT,
        )
        work = effort * max(len(self.fitter.legend.classes) / 8, 1) ** 0.5
        area = sum(math.prod(s.raster.shape) for s in self.sources if s.points is not None)
        budget = Budget(
            rows=int(90_000 * work**0.7),
            distorted_pixels=20e6 * work**0.5,
            pool_pixels=2**23,
            pool_rows=12_000,
            validation_pixels=int(2**21 * effort**0.3),
            area_pixels=2**22,
            spatial_steps=int(_SPATIAL_STEPS * min(area / _AMPLE_AREA, 1) ** 0.5 * effort**0.5),
            trial_steps=int(250 * work**0.5),
            steps=int(600 * work),
            effort=float(effort),
        )
        if self.fitter.method.quick:
            steps = budget.spatial_steps // 4, 100, int(200 * work**0.5)
            budget = Budget(25_000, 4e6, 2**20, 3000, 2**19, 2**20, *steps, 1.0)
        # Many channels cost more for each pixel and each row, and pretrained features far more.
        affordable = min(4 / len(bank.channels), 1)
        return budget._replace(
            rows=min(budget.rows, _MOST_FEATURE_VALUES // len(bank.names)),
            distorted_pixels=budget.distorted_pixels * affordable,
            pool_pixels=int(budget.pool_pixels * (0.5 if bank.is_pretrained else affordable**0.5)),
        )


def gather_inputs(
    labelled: LabelledImages,
    sample: Sample,
    unlabelled: Sequence[Raster],
    *,
    bank: str,
    method: Method,
    execution: Execution,
) -> TrainingInputs:
    """Look at every image once, learn their scaling, and leave out those that cannot be read."""
    points = sample.points
    examples = np.unique(points.example).tolist()
    rasters = [labelled.examples[example].raster for example in examples]
    sizes = sorted(raster.pixel_size_um for raster in rasters if raster.pixel_size_um)
    pixel_size_um = sizes[len(sizes) // 2] if sizes else None
    is_flat = method.planes or bank.startswith("thesis")
    if slabs := None if is_flat else depth.slabs_for(rasters, pixel_size_um):
        others = depth.other_planes(labelled.examples)
        unlabelled = [*unlabelled, *(others[index] for index in some_of(len(others), method))]
    looks = list(
        execution.stream(task(inspect_image, r, pixel_size_um) for r in [*rasters, *unlabelled])
    )
    failures = [*sample.failures, *(look for look in looks if isinstance(look, Failure))]
    seen = {
        e: look
        for e, look in zip(examples, looks, strict=False)
        if isinstance(look, InspectedImage)
    }
    if not seen:
        raise ImgfeatError(f"No labelled image could be read. {failures[0].message}")
    untested = _without_test(points)
    learned = set(untested.example.tolist()) & set(seen) or set(seen)
    describer = Describer.from_samples(
        [look.pixel_sample for example, look in seen.items() if example in learned],
        bank,
        [look.pixel_sample for example, look in seen.items() if example not in learned],
    )
    scaling = replace(describer.scaling, per_image=method.normalise)
    describer = Describer(
        depth.with_slabs(_affordable(describer.bank), slabs), scaling, method.device
    )
    if not bank.startswith("thesis"):
        entries = (*describer.bank.entries, BankEntry("row", grid=WHOLE_IMAGE_GRID))
        describer = replace(describer, bank=replace(describer.bank, entries=entries))

    sources = []
    for example, look in seen.items():
        own = points[slice(*np.searchsorted(points.example, [example, example + 1]))]
        own = rescaled_points(own, labelled.examples[example], look.raster)
        sources.append(source_of(look, scaling, own, labelled.examples[example]))
    if sample.unit == "images":
        sources = _with_folds(sources, [sample.groups.get(e, e) for e in seen])
    contents = {look.content for look in seen.values()}
    for look in looks[len(examples) :]:
        # A held-out image must not come back in through the unlabelled folder.
        if isinstance(look, InspectedImage) and look.content not in contents:
            contents.add(look.content)
            try:
                if slabs:
                    VolumePlane.require(look.raster)
                sources.append(source_of(look, scaling))
            except ImgfeatError as error:
                failures.append(Failure(look.raster.name, str(error)))

    counts = np.bincount(untested.label, untested.weight, 256)
    area = sum(math.prod(labelled.examples[example].raster.shape) for example in learned)
    known_shares = counts / counts.sum() if 2 * counts.sum() > area else None
    fitter = Fitter(method, describer, labelled.legend, pixel_size_um, known_shares)
    scaled = [s.scaled_pixels for s in sources if not s.is_tested and len(s.scaled_pixels)]
    scaled = scaled or [source.scaled_pixels for source in sources if len(source.scaled_pixels)]
    variation = BrightnessVariation.of(scaled, np.ones(len(scaling.channels)), len(learned))
    variation = depth.with_slab_shifts(variation, slabs)
    reader = None
    if method.spatial:
        projection = input_projection(describer, np.concatenate(scaled))
        # The network reads the pyramid's planes alone, which the smallest bank gives.
        plain = Describer(replace(bank_named("thesis", scaling.channels), slabs=slabs), scaling)
        sections = depth.section_shares(labelled.examples) if slabs else {}
        reader = CropReader(plain, labelled.legend, projection, labelled.instances, sections)
    numbers = sorted(look.content for look in seen.values())
    return TrainingInputs(fitter, sample, sources, tuple(failures), numbers, variation, reader)


def _affordable(bank: Bank) -> Bank:
    """Of a spectrum, every band counts at full resolution, and only some at coarser ones.

    Neighbouring bands say much the same, and a fit's start costs the cube of the features.
    """
    if len(bank.channels) <= _MOST_CHANNELS_IN_FULL:
        return bank
    step = -(-len(bank.channels) // _COARSE_CHANNELS)
    return bank.keeping(lambda entry: entry.level == 0 or entry.plane % step == 0)


def _without_test(points: Points) -> Points:
    return points[points.role != Role.TEST]


def some_of(count: int, method: Method) -> list[int]:
    """Which of so many unlabelled images are worth opening."""
    most = _MOST_UNLABELLED_IMAGES // (8 if method.quick else 1)
    return sorted(np.random.default_rng(method.seed).permutation(count)[:most].tolist())


def _with_folds(sources: list[TrainingImage], groups: list[int]) -> list[TrainingImage]:
    """Deal the images outside the test set to folds; those of one group go together."""
    dealt: dict[int, int] = {}
    for index, (source, group) in enumerate(zip(sources, groups, strict=True)):
        if source.points is not None and (source.points.role != Role.TEST).any():
            sources[index] = replace(source, fold=dealt.setdefault(group, len(dealt) % _FOLDS))
    return sources if len(dealt) >= _FOLDS else [replace(s, fold=NO_FOLD) for s in sources]
