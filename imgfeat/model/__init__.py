"""A trained model: everything that turns an image into a map."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.describing import Describer
from imgfeat.engine.argmax import decide
from imgfeat.engine.packed_network import PackedNetwork, pack
from imgfeat.engine.smoothing import Smoothing
from imgfeat.engine.tile import Tile
from imgfeat.filters.simd.buffers import PlaneStack
from imgfeat.images.normalisation import ImageNormalisation
from imgfeat.images.raster import Raster
from imgfeat.layers import Layers
from imgfeat.legend import Labels, Legend
from imgfeat.model.novelty import FeatureStatistics
from imgfeat.windows import Window


class Prediction(NamedTuple):
    """A model's reading of one window; everything is 0 where there is no data."""

    labels: Labels
    counts: NDArray[np.int64]  # pixels by label, shape (256,)
    probabilities: NDArray[np.float32] | None  # (class, row, col), in the legend's order
    uncertainty: NDArray[np.float32] | None  # 1 minus the best class's lead over the second
    doubt: float  # uncertainty, summed over the pixels
    novelty: float  # summed likewise; its mean is about 1 on the training images


@dataclass(frozen=True, eq=False)
class Model:
    """Made by `imgfeat.train` or `imgfeat.load`; any number of threads can use one."""

    legend: Legend
    describer: Describer
    encoder: Layers  # features to embedding
    classifier: Layers  # embedding to each class's log-probability, up to a constant
    smoothing: Smoothing
    typical: FeatureStatistics
    pixel_size_um: float | None = None
    training: Mapping[str, Any] = field(default_factory=dict)  # what was chosen, and the scores

    def segment(self, image: Any, *, channel_axis: int = -1, workers: int | None = None) -> Any:
        """Label numbers as uint8, shape (row, col), for a path or a NumPy or Dask array.

        A Dask array gives a lazy Dask array. A file that holds a stack keeps its leading axes.
        """

        def labels(raster: Raster, window: Window, normalisation: ImageNormalisation) -> Labels:
            return self.predict(raster, window, normalisation).labels

        return self._map(labels, (), np.uint8(0), image, channel_axis, workers)

    def probabilities(
        self, image: Any, *, channel_axis: int = -1, workers: int | None = None
    ) -> Any:
        """Float32 of shape (row, col, class), in the order of ``legend.classes``."""

        def chances(raster: Raster, window: Window, normalisation: ImageNormalisation) -> Any:
            return self.predict(raster, window, normalisation, probabilities=True).probabilities

        count = len(self.legend.classes)
        return self._map(chances, (count,), np.float32(0), image, channel_axis, workers)

    def uncertainty(self, image: Any, *, channel_axis: int = -1, workers: int | None = None) -> Any:
        """Float32 of shape (row, col): 0 where one class is certain, 1 where two are level."""

        def doubts(raster: Raster, window: Window, normalisation: ImageNormalisation) -> Any:
            return self.predict(raster, window, normalisation, uncertainty=True).uncertainty

        return self._map(doubts, (), np.float32(0), image, channel_axis, workers)

    def embed(self, image: Any, *, channel_axis: int = -1, workers: int | None = None) -> Any:
        """The extractor's features as float32, shape (row, col, feature); NaN at no data."""

        def embedding(
            raster: Raster, window: Window, normalisation: ImageNormalisation
        ) -> NDArray[np.float32]:
            return self.describer.run(raster, window, normalisation, layers=self.encoder)

        count = self.encoder[-1].outputs
        return self._map(embedding, (count,), np.float32(np.nan), image, channel_axis, workers)

    def save(self, path: Path | str) -> None:
        from imgfeat.model.file import save

        save(self, Path(path))

    @cached_property
    def fingerprint(self) -> str:
        """Equal for models that are saved as the same bytes."""
        from imgfeat.model.file import to_bytes

        return sha256(to_bytes(self)).hexdigest()

    def normalisation_for(self, raster: Raster) -> ImageNormalisation:
        return self.describer.normalisation_for(raster)

    def predict(
        self,
        raster: Raster,
        window: Window,
        normalisation: ImageNormalisation,
        *,
        probabilities: bool = False,
        uncertainty: bool = False,
    ) -> Prediction:
        """Read a window with the surroundings it needs; the result is the same in any tiling."""
        tile, region, scores = self._scores(raster, window, normalisation)
        grid = self.describer.bank.finest_grid
        guide_planes = 3 if self.describer.scaling.is_rgb else tile.pyramid.plane_count
        scores = self.smoothing(scores, tile.guide(grid, region), guide_planes)
        inside = window.relative_to(tile.window)
        valid = None if tile.valid is None else tile.valid[inside.slices]
        labels, by_class, doubt, chances, doubts = decide(
            scores,
            grid,
            inside.relative_to(Window(*(side << grid for side in region))),
            self._numbers,
            probabilities=probabilities,
            uncertainty=uncertainty or valid is not None,
        )
        counts = np.zeros(256, np.int64)
        if valid is None:
            counts[list(self.legend.numbers)] = by_class
        else:
            for result in (labels, chances, doubts):
                np.copyto(result, 0, where=~valid)
            counts[:], doubt = np.bincount(labels.ravel(), minlength=256), float(doubts.sum())
        return Prediction(
            labels,
            counts,
            chances if probabilities else None,
            doubts if uncertainty else None,
            doubt,
            self.typical.novelty(tile, window, raster.shape),
        )

    def _scores(
        self, raster: Raster, window: Window, normalisation: ImageNormalisation
    ) -> tuple[Tile, Window, PlaneStack]:
        """Unsmoothed probabilities on the finest grid around a window, in the thread's buffers."""
        grid = self.describer.bank.finest_grid
        spread = (self.smoothing.reach + bool(grid)) << grid
        wanted = window.with_margin(spread, raster.shape)
        tile = self.describer.tile(raster, wanted, normalisation, spread=spread)
        region = tile.covering(wanted, grid)
        return tile, region, tile.run(self._network, grid, region)

    @cached_property
    def _network(self) -> PackedNetwork:
        return pack(self.describer.bank, self.encoder + self.classifier, softmax=True)

    @cached_property
    def _numbers(self) -> NDArray[np.float32]:
        return np.array(self.legend.numbers, np.float32)

    def _map(
        self,
        function: Callable[[Raster, Window, ImageNormalisation], NDArray[Any]],
        depth: tuple[int, ...],
        no_data: np.generic,
        image: Any,
        channel_axis: int,
        workers: int | None,
    ) -> Any:
        from imgfeat.model.whole_image import Mapper

        mapper = Mapper(function, self.normalisation_for, depth, no_data, self.pixel_size_um)
        return mapper(image, channel_axis, workers)
