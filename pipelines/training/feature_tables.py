"""Tables of features: labelled pixels, their distorted copies, and unlabelled pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from imgfeat.describing import Describer
from imgfeat.engine.tile import TilePixels, read_around
from imgfeat.images import as_raster, in_memory
from imgfeat.images.augmentation import BrightnessVariation, distort
from imgfeat.images.normalisation import ImageNormalisation
from imgfeat.images.raster import Raster
from imgfeat.images.slabs import WithSlabs
from imgfeat.pipelines.splitting.sampling import Points
from imgfeat.pipelines.training.image_windows import NO_FOLD, TrainingWindow, decode_windows
from imgfeat.pipelines.training.teaching import Teacher
from imgfeat.regions import Role

ORIGINAL, UPRIGHT, TURNED = range(3)


@dataclass(frozen=True, eq=False)
class FeatureRows:
    features: NDArray[np.float32]
    labels: NDArray[np.uint8]  # 0 where unlabelled
    roles: NDArray[np.uint8]  # unlabelled rows near the test labels count as TEST
    kinds: NDArray[np.uint8]  # ORIGINAL, UPRIGHT or TURNED
    folds: NDArray[np.int8]  # of their images

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: Any) -> Self:
        return type(self)(*(getattr(self, column.name)[chosen] for column in fields(self)))


class FeatureTables(NamedTuple):
    labelled: FeatureRows
    pool: FeatureRows

    def holding_out(self, fold: int) -> "FeatureTables":
        """With one fold's images as the validation set, and the other folds' to learn from."""
        if fold == NO_FOLD:
            return self
        rows = self.labelled
        moves = np.isin(rows.roles, (Role.LEARN, Role.VALIDATION)) & (rows.folds != NO_FOLD)
        roles = np.where(rows.folds == fold, Role.VALIDATION, Role.LEARN)
        roles = np.where(moves, roles, rows.roles).astype(np.uint8)
        return self._replace(labelled=replace(rows, roles=roles))


def importance(points: Points) -> NDArray[np.float32]:
    """Between counting pixels and counting images, so that a small labelled region is heard."""
    return np.sqrt(points.weight)


def concatenate_rows(*parts: FeatureRows) -> FeatureRows:
    """The rows of several tables as one."""
    return FeatureRows(
        *(np.concatenate([getattr(p, c.name) for p in parts]) for c in fields(FeatureRows))
    )


@dataclass(frozen=True, eq=False)
class RowSampler:
    """How many rows to make of each region."""

    describer: Describer
    variation: BrightnessVariation
    kinds: Sequence[int]  # of the distorted copies, which take turns
    copies: float  # on average
    seed: tuple[int, ...]

    def labelled_rows(
        self, region: TrainingWindow, number: int, rates: NDArray[np.float64]
    ) -> FeatureRows:
        """``rates`` gives, by label, the rows wanted for each unit of `importance`."""
        points, rng = region.points, np.random.default_rng((*self.seed, number))
        assert points is not None
        chances = rates[points.label] * importance(points) / (1 + self.copies)
        table = points.row, points.col, points.label, points.role
        return self._rows(region, in_memory(region.source.raster), table, chances, rng)

    def unlabelled_rows(
        self, region: TrainingWindow, number: int, rate: float, gap: int
    ) -> FeatureRows:
        rng = np.random.default_rng((*self.seed, number))
        count = int(np.ceil(region.area * rate))
        rows, cols = (rng.integers(span.start, span.stop, count) for span in region.window.slices)
        table = rows, cols, np.zeros(count, np.uint8), _roles(region, rows, cols, gap)
        return self._rows(region, in_memory(region.source.raster), table, np.ones(count), rng)

    def taught_rows(
        self, region: TrainingWindow, number: int, teacher: Teacher, rates: NDArray[np.float64]
    ) -> FeatureRows:
        """Pixels with a teacher's labels; ``rates`` gives, by label, the rows for each pixel."""
        rng, (region,) = np.random.default_rng((*self.seed, number)), decode_windows([region])
        labels = teacher.pseudo_labels(region).ravel()
        # Drawn at the rarest class's rate and then thinned, so that few pixels are looked at.
        most = min(float(rates.max()), 1.0)
        places = rng.integers(len(labels), size=int(np.ceil(len(labels) * most)))
        places = places[rng.random(len(places)) * most < rates[labels[places]]]
        rows, cols = np.divmod(places, region.window.shape[1])
        rows, cols = rows + region.window.top, cols + region.window.left
        table = rows, cols, labels[places], np.full(len(rows), Role.LEARN, np.uint8)
        chances = region.agrees(rows, cols, labels[places]) / (1 + self.copies)
        return self._rows(region, region.source.raster, table, chances, rng)

    def _rows(
        self,
        region: TrainingWindow,
        raster: Raster,
        table: tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]],
        chances: NDArray[np.float64],
        rng: np.random.Generator,
    ) -> FeatureRows:
        bank, scaling = self.describer.bank, self.describer.scaling
        normalisation = region.source.normalisation
        rows, cols, labels, roles = table
        copies = int(self.copies + rng.random())
        kinds = [ORIGINAL, *np.resize(rng.permutation(self.kinds), copies).tolist()]
        reading = read_around(bank, scaling, raster, region.window, normalisation)
        inner_rows, inner_cols = rows - reading.window.top, cols - reading.window.left
        if reading.valid is not None:
            chances = chances * reading.valid[inner_rows, inner_cols]
        picks = [np.flatnonzero(rng.random(len(chances)) < chances) for _ in kinds]
        every = np.concatenate(picks)
        features = np.empty((len(every), len(bank.names)), np.float32)

        # A copy keeps its original's row and pretrained features, which close the bank's list.
        local = replace(self.describer, bank=bank.keeping(lambda e: e.halo is not None))
        width = len(local.names)
        if width < len(bank.names):
            supplied = replace(self.describer, bank=bank.keeping(lambda e: e.halo is None))
            features[:, width:] = supplied.at(raster, rows[every], cols[every], normalisation)
        end = 0
        for kind, pick in zip(kinds, picks, strict=True):
            at, gains = (inner_rows[pick], inner_cols[pick]), normalisation.gains
            copy = self._copy(reading, at, gains, kind if len(pick) else ORIGINAL, rng)
            features[end : (end := end + len(pick)), :width] = local.at(*copy)
        kind_of = np.repeat(np.array(kinds, np.uint8), [len(pick) for pick in picks])
        folds = np.full(len(every), region.source.fold, np.int8)
        return FeatureRows(features, labels[every], roles[every], kind_of, folds)

    def _copy(
        self,
        reading: TilePixels,
        at: tuple[NDArray[Any], NDArray[Any]],
        gains: NDArray[np.float64],
        kind: int,
        rng: np.random.Generator,
    ) -> tuple[Raster, NDArray[Any], NDArray[Any], ImageNormalisation]:
        """A copy of the pixels, the rows and columns that ``at`` moves to, and how to read it."""
        values, slabs, count = reading.values, reading.slabs, len(gains)
        if kind != ORIGINAL:
            values = values if slabs is None else np.dstack([values, slabs])
            deviations = np.r_[1 / gains, np.ones(values.shape[2] - count)]
            copy = distort(
                values, *at, deviations, self.variation, upright=kind == UPRIGHT, rng=rng
            )
            values, at, gains = copy.values[..., :count], (copy.rows, copy.cols), gains * copy.gain
            slabs = None if slabs is None else copy.values[..., count:] * copy.gain
        plane = as_raster(values) if slabs is None else WithSlabs(as_raster(values), slabs)
        return plane, *at, ImageNormalisation(tuple(range(count)), reading.offsets, gains)


def _roles(
    region: TrainingWindow, rows: NDArray[np.int64], cols: NDArray[np.int64], gap: int
) -> NDArray[np.uint8]:
    clear = region.clear_of_test(rows, cols, gap)
    return np.where(clear, Role.LEARN, Role.TEST).astype(np.uint8)
