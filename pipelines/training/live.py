"""Retraining after every stroke: from the last weights, on features that are computed once."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.describing import Describer
from imgfeat.engine.smoothing import Smoothing
from imgfeat.errors import ImgfeatError
from imgfeat.filters.bank import bank_named
from imgfeat.images.normalisation import depth_of, learn_scaling, sample_pixels
from imgfeat.labelling.blocks import Corner, LabelBlock, LabelPlane, block_window
from imgfeat.labelling.collection import ImageCollection, PlaneId
from imgfeat.labelling.painting import Painting
from imgfeat.layers import Table
from imgfeat.legend import Legend
from imgfeat.model import Model
from imgfeat.model.channel_choice import ChannelChoice
from imgfeat.model.image_summaries import ImageSummaries
from imgfeat.model.intensities import scaled_sample
from imgfeat.model.novelty import FeatureStatistics
from imgfeat.regions.cells import Cells, LabelledPixels, pixels_of
from imgfeat.regions.duplicates import Turn

if TYPE_CHECKING:
    from imgfeat.extractors.diabolo import Diabolo

_LEVELS = 4
_COLD_STEPS, _WARM_STEPS = 200, 60
_ROWS_PER_FIT = 4000
_MOST_NEW_ROWS = 20_000  # over the blocks that one edit changes, or that were there at the start
_ROWS_PER_CLASS_IN_A_BLOCK = 200
_MOST_CELLS_IN_A_BLOCK = 512
_MOST_SAMPLED_IMAGES = 8
# A warm start keeps the scaling of its first rows, which a few strokes estimate badly.
_GROWTH_BEFORE_A_COLD_START = 2
_SMOOTHING = Smoothing((1, 2), 1.0)

BlockId = tuple[PlaneId, Corner]
ClassPlanes = Mapping[PlaneId, LabelPlane]


class BlockRows(NamedTuple):
    """Some of the labelled pixels of one block."""

    block: LabelBlock
    cells: Cells  # where all its labels lie
    pixels: LabelledPixels
    features: NDArray[np.float32]

    @property
    def weights(self) -> NDArray[np.float64]:
        """How many of the block's labelled pixels each row stands for."""
        numbers, own, rows = np.unique(self.pixels.label, return_inverse=True, return_counts=True)
        return np.asarray((np.array([self.block.counts[n] for n in numbers.tolist()]) / rows)[own])


class LiveModel(NamedTuple):
    """A quick model, and the rows that it could learn from."""

    model: Model
    rows: Mapping[BlockId, BlockRows]


class LiveTrainer:
    """Follows one painting through its edits. It is for one thread at a time.

    ``left_out`` says, by image id, why an image's labels are not learnt from.
    """

    def __init__(self, collection: ImageCollection) -> None:
        self._collection = collection
        self._describer: Describer | None = None
        self._rows: dict[BlockId, BlockRows] = {}
        self._pixels: dict[PlaneId, Table] = {}
        self._network: Diabolo | None = None
        self._rows_at_cold_start = 0
        self._rng = np.random.default_rng(0)
        self._kinds: dict[tuple[str, str], tuple[str, tuple[int, int]]] = {}
        self._stamps: dict[str, str] = {}
        self._planes: ClassPlanes = {}
        self._latest: LiveModel | None = None
        self.left_out: dict[str, str] = {}

    def retrain(self, painting: Painting) -> LiveModel | None:
        """A model of the painting; None until two classes are painted on pixels that hold data.

        It is the last one again if nothing that it learns from has changed.
        """
        now = self._collection.stamps
        planes = self._alike(painting.planes, now)
        stale = {image for image, stamp in self._stamps.items() if now.get(image) != stamp}
        if planes != self._planes or stale:
            self._rows = {at: rows for at, rows in self._rows.items() if at[0].image not in stale}
            self._stamps, self._planes = {place.image: now[place.image] for place in planes}, {}
            self._latest = self._learn(planes, painting.legend)
            self._planes = planes
        return self._latest

    def _alike(self, planes: ClassPlanes, stamps: Mapping[str, str]) -> ClassPlanes:
        """The planes of the kind of image with most labels, as one model reads only one kind."""
        by_kind: dict[str, dict[PlaneId, LabelPlane]] = defaultdict(dict)
        for place, labels in planes.items():
            if (key := (place.image, stamps.get(place.image, ""))) not in self._kinds:
                try:
                    raster = self._collection.raster(place)
                except ImgfeatError:  # the folder names images that are away or unreadable
                    continue
                count = raster.channel_count
                channels = "" if count in (1, 3) else f" with {count} channels"
                self._kinds[key] = depth_of(raster.dtype) + channels, raster.shape
            kind, shape = self._kinds[key]
            if shape == labels.shape:
                by_kind[kind][place] = labels
        ranks = {kind: (len(_classes_in(own)) > 1, len(own)) for kind, own in by_kind.items()}
        best = max(ranks, key=ranks.__getitem__, default="")
        self.left_out = {
            place.image: f"This image is {kind}, unlike the other labelled ones ({best}). "
            "The live model leaves it out."
            for kind in by_kind.keys() - {best}
            for place in by_kind[kind]
        }
        return by_kind[best]

    def _learn(self, planes: ClassPlanes, legend: Legend) -> LiveModel | None:
        if len(_classes_in(planes)) < 2:
            self._network = None
            return None
        try:
            describer, fresh = self._describe(planes)
        except ImgfeatError:  # perhaps a new image has more channels than the first ones
            self._describer, self._rows, self._network = None, {}, None
            describer, fresh = self._describe(planes)
        newest_first = sorted(self._rows, key=lambda at: at not in fresh)
        features, labels = table_of([self._rows[at] for at in newest_first])
        if len(np.unique(labels)) < 2:
            return None
        newest = sum(len(self._rows[at].features) for at in fresh)
        chosen = balanced_choice(labels, self._rng, first=newest)
        network = self._fit(features[chosen], labels[chosen], len(labels))
        legend = Legend(tuple(c for c in legend.classes if c.number in network.classes_))
        layers, typical = network.layers(), FeatureStatistics.of(features[chosen])
        model = Model(
            legend,
            describer,
            layers,
            network.head_layers(),
            _SMOOTHING,
            typical,
            summaries=ImageSummaries.of(
                [self._pixels[at] for at in planes if at in self._pixels], describer.scaling
            ),
            channels=ChannelChoice.of(self._collection.raster(next(iter(planes)))),
        )
        return LiveModel(model, self._rows)

    def _fit(
        self, features: NDArray[np.float32], labels: NDArray[np.uint8], known_rows: int
    ) -> "Diabolo":
        network, self._network = self._network, None  # a fit that fails is not built on
        if (
            network is None
            or not np.array_equal(network.classes_, np.unique(labels))
            or known_rows > _GROWTH_BEFORE_A_COLD_START * self._rows_at_cold_start
        ):
            network, self._rows_at_cold_start = new_network(), known_rows
        else:
            network.steps = _WARM_STEPS
        network.random_state = int(self._rng.integers(2**31))
        self._network = network.fit(features, labels.astype(np.int64))
        return network

    def _describe(self, planes: ClassPlanes) -> tuple[Describer, set[BlockId]]:
        """Bring the rows up to date with the labels; give the blocks that had to be done."""
        describer = self._describer = self._describer or self._fitted_describer(planes)
        blocks = {
            (place, corner): block
            for place, labels in planes.items()
            for corner, block in labels.blocks.items()
        }
        rows = {at: known for at, known in self._rows.items() if known.block == blocks.get(at)}
        fresh = {at: block for at, block in blocks.items() if at not in rows}
        parts = sum(len(block.counts) for block in fresh.values())
        quota = min(max(_MOST_NEW_ROWS // max(parts, 1), 1), _ROWS_PER_CLASS_IN_A_BLOCK)
        for place, group in groupby(fresh, key=lambda at: at[0]):
            drawn = {at: self._draw(at[1], fresh[at], quota) for at in group}
            places = np.hstack([pixels.coordinates() for _, pixels in drawn.values()])
            raster = self._collection.held(place)
            normalisation = describer.normalisation_for(raster)
            features = describer.at(raster, places[0], places[1], normalisation)
            self._pixels[place] = scaled_sample(raster, normalisation)
            for at, (cells, (window, offset, label)) in drawn.items():
                own, features = np.split(features, [len(offset)])
                has_data = np.isfinite(own[:, 0])
                pixels = LabelledPixels(window, offset[has_data], label[has_data])
                rows[at] = BlockRows(fresh[at], cells, pixels, own[has_data])
        self._rows = rows
        return describer, set(fresh)

    def _draw(self, corner: Corner, block: LabelBlock, quota: int) -> tuple[Cells, LabelledPixels]:
        """Where a block's labels lie, and at most ``quota`` pixels of each class."""
        (pixels,) = pixels_of(block.labels, block_window(corner))
        some = balanced_choice(pixels.label, self._rng, most=quota * len(block.counts))
        drawn = LabelledPixels(pixels.window, pixels.offset[some], pixels.label[some])
        return Cells.of([pixels], _MOST_CELLS_IN_A_BLOCK, Turn()), drawn

    def _fitted_describer(self, planes: ClassPlanes) -> Describer:
        rasters = [self._collection.raster(place) for place in planes]
        step = -(-len(rasters) // _MOST_SAMPLED_IMAGES)
        widest = max(rasters, key=lambda raster: raster.channel_count)
        looked_at = dict.fromkeys([*rasters[::step], rasters[-1], widest])
        scaling = learn_scaling([sample_pixels(raster) for raster in looked_at])
        bank = bank_named("default", scaling.channels, levels=_LEVELS)
        return Describer(bank.with_min_grid(1) if len(scaling.channels) > 1 else bank, scaling)


def table_of(parts: Collection[BlockRows]) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
    """The features, shape (row, feature), and the labels of some blocks' rows."""
    labels = np.concatenate([part.pixels.label for part in parts])
    return np.concatenate([part.features for part in parts]), labels


def new_network() -> "Diabolo":
    """An unfitted network for the live model, whose later fits start from its last weights."""
    from imgfeat.extractors.diabolo import Diabolo  # torch is slow to import

    return Diabolo(
        8,
        (48,),
        cross_entropy=1,
        steps=_COLD_STEPS,
        input_noise=0.7,
        weight_decay=0.5,
        warm_start=True,
    )


def balanced_choice(
    labels: NDArray[np.uint8],
    rng: np.random.Generator,
    *,
    first: int = 0,
    most: int = _ROWS_PER_FIT,
) -> NDArray[np.intp]:
    """At most an equal share of rows for each class; the ``first`` rows go before the others."""
    order = np.concatenate([rng.permutation(first), first + rng.permutation(len(labels) - first)])
    numbers, ordered = np.unique(labels), labels[order]
    return np.concatenate([order[ordered == number][: most // len(numbers)] for number in numbers])


def _classes_in(planes: ClassPlanes) -> set[int]:
    return {number for labels in planes.values() for number in labels.counts}
