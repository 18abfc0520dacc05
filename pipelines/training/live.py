"""Retraining after every stroke: from the last weights, on features that are computed once."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.describing import Describer
from imgfeat.engine.smoothing import Smoothing
from imgfeat.errors import ImgfeatError
from imgfeat.filters.bank import bank_named
from imgfeat.images.normalisation import learn_scaling, sample_pixels
from imgfeat.labelling.collection import ImageCollection, PlaneId
from imgfeat.labelling.painting import BLOCK_SIDE, Corner, LabelBlock, Painting
from imgfeat.legend import Legend
from imgfeat.model import Model
from imgfeat.model.novelty import FeatureStatistics

if TYPE_CHECKING:
    from imgfeat.extractors.diabolo import Diabolo

_LEVELS = 4
_COLD_STEPS, _WARM_STEPS = 200, 60
_ROWS_PER_FIT = 4000
_MOST_NEW_ROWS = 20_000  # over the blocks that one edit changes, or that were there at the start
_ROWS_PER_CLASS_IN_A_BLOCK = 200
_MOST_GLANCES = 8
# A warm start keeps the scaling of its first rows, which a few strokes estimate badly.
_GROWTH_BEFORE_A_COLD_START = 2
_SMOOTHING = Smoothing((1, 2), 1.0)

Spot = tuple[PlaneId, Corner]


class BlockRows(NamedTuple):
    """Some of the labelled pixels of one block."""

    block: LabelBlock
    positions: NDArray[np.intp]  # in the flattened block
    labels: NDArray[np.uint8]
    features: NDArray[np.float32]


@dataclass(frozen=True)
class LiveModel:
    """A quick model, and the rows that it could learn from."""

    model: Model
    rows: Mapping[Spot, BlockRows]


class LiveTrainer:
    """Follows one painting through its edits. It is for one thread at a time."""

    def __init__(self, collection: ImageCollection) -> None:
        self._collection = collection
        self._describer: Describer | None = None
        self._rows: dict[Spot, BlockRows] = {}
        self._network: Diabolo | None = None
        self._rows_at_cold_start = 0
        self._rng = np.random.default_rng(0)

    def retrain(self, painting: Painting) -> LiveModel | None:
        """A model of the painting; None until two classes are painted on pixels that hold data."""
        if len(painting.counts) < 2:
            self._network = None
            return None
        try:
            describer, fresh = self._describe(painting)
        except ImgfeatError:  # perhaps a new image has more channels than the first ones
            self._describer, self._rows, self._network = None, {}, None
            describer, fresh = self._describe(painting)
        newest_first = sorted(self._rows, key=lambda spot: spot not in fresh)
        labels = np.concatenate([self._rows[spot].labels for spot in newest_first])
        if len(np.unique(labels)) < 2:
            return None
        features = np.concatenate([self._rows[spot].features for spot in newest_first])
        newest = sum(len(self._rows[spot].labels) for spot in fresh)
        chosen = balanced_choice(labels, self._rng, first=newest)
        network = self._fit(features[chosen], labels[chosen], len(labels))
        model = Model(
            _learnt(painting.legend, network.classes_),
            describer,
            network.layers(),
            network.head_layers(),
            _SMOOTHING,
            FeatureStatistics.of(features[chosen]),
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

    def _describe(self, painting: Painting) -> tuple[Describer, set[Spot]]:
        """Bring the rows up to date with the painting; give the blocks that had to be done."""
        describer = self._describer = self._describer or self._fitted_describer(painting)
        rows, missing = {}, defaultdict(list)
        for place, corner, block in painting.blocks():
            known = self._rows.get((place, corner))
            if known and known.block == block:
                rows[place, corner] = known
            else:
                missing[place].append((corner, block))
        parts = sum(len(block.counts) for blocks in missing.values() for _, block in blocks)
        quota = min(max(_MOST_NEW_ROWS // max(parts, 1), 1), _ROWS_PER_CLASS_IN_A_BLOCK)
        fresh: dict[Spot, BlockRows] = {}
        for place, blocks in missing.items():
            fresh |= self._rows_of(describer, place, blocks, quota)
        self._rows = rows | fresh
        return describer, set(fresh)

    def _rows_of(
        self,
        describer: Describer,
        place: PlaneId,
        blocks: list[tuple[Corner, LabelBlock]],
        quota: int,
    ) -> dict[Spot, BlockRows]:
        drawn = []
        for _, block in blocks:
            flat = block.labels.ravel()
            each = [self._rng.permutation(np.flatnonzero(flat == n))[:quota] for n in block.counts]
            positions = np.concatenate(each)
            drawn.append((positions, flat[positions]))
        sizes = [len(positions) for positions, _ in drawn]
        corners = np.repeat([corner for corner, _ in blocks], sizes, axis=0)
        down, across = np.divmod(np.concatenate([positions for positions, _ in drawn]), BLOCK_SIDE)
        raster = self._collection.held(place)
        features = describer.at(raster, corners[:, 0] + down, corners[:, 1] + across)
        parts = np.split(features, np.cumsum(sizes)[:-1])
        rows = {}
        for (corner, block), (positions, labels), part in zip(blocks, drawn, parts, strict=True):
            has_data = np.isfinite(part[:, 0])
            rows[place, corner] = BlockRows(
                block, positions[has_data], labels[has_data], part[has_data]
            )
        return rows

    def _fitted_describer(self, painting: Painting) -> Describer:
        rasters = [self._collection.raster(place) for place in painting.sheets]
        step = -(-len(rasters) // _MOST_GLANCES)
        widest = max(rasters, key=lambda raster: raster.channel_count)
        looked_at = dict.fromkeys([*rasters[::step], rasters[-1], widest])
        scaling = learn_scaling([sample_pixels(raster) for raster in looked_at])
        bank = bank_named("default", scaling.channels, levels=_LEVELS)
        return Describer(bank.with_min_grid(1) if len(scaling.channels) > 1 else bank, scaling)


def new_network() -> "Diabolo":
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


def with_legend(model: Model, legend: Legend) -> Model:
    """The model with the names and colours that its classes have in ``legend``."""
    now = {entry.number: entry for entry in legend.classes}
    classes = tuple(now.get(entry.number, entry) for entry in model.legend.classes)
    if classes == model.legend.classes:
        return model
    return replace(model, legend=replace(model.legend, classes=classes))


def _learnt(legend: Legend, numbers: NDArray[np.int64]) -> Legend:
    return Legend(tuple(entry for entry in legend.classes if entry.number in numbers))
