"""A model's map of the part of an image that is in view, at the size that it is shown."""

from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.labelling.collection import ImageCollection, PlaneId
from imgfeat.labelling.viewing import TILE_SIDE
from imgfeat.model import Model, ModelInput
from imgfeat.pipelines.scheduling import Execution, task
from imgfeat.windows import Window, tiles

Product = Literal["prediction", "uncertainty"]

MOST_PREDICTED_PIXELS = 2**26
_TILES_KEPT = 2 * MOST_PREDICTED_PIXELS // TILE_SIDE**2


class Overlays:
    """Predicts tile by tile on an open execution, and remembers the latest tiles."""

    def __init__(self, collection: ImageCollection, execution: Execution) -> None:
        self._collection, self._execution = collection, execution
        self.model_input = lru_cache(2)(self._prepare)
        self._tile = lru_cache(_TILES_KEPT)(self._predict)

    def read(
        self, model: Model, place: PlaneId, product: Product, window: Window, step: int
    ) -> NDArray[np.uint8]:
        """Labels, or uncertainty from 0 to 255, at every ``step``-th pixel of a window.

        The window's corner is a tile's, and the step divides the side of a tile.
        """
        if window.shape[0] * window.shape[1] > MOST_PREDICTED_PIXELS:
            raise ImgfeatError("Zoom in to see the prediction.")
        self.model_input(model, place)
        parts = list(tiles(window.shape, TILE_SIDE))
        tasks = (task(self._tile, model, place, product, p.shift(*window[:2])) for p in parts)
        shown = np.empty([-(-side // step) for side in window.shape], np.uint8)
        for part, values in zip(parts, self._execution.stream(tasks), strict=True):
            shown[Window(*(-(-side // step) for side in part)).slices] = values[::step, ::step]
        return shown

    def _prepare(self, model: Model, place: PlaneId) -> ModelInput:
        return model.prepare(self._collection.held(place))

    def _predict(
        self, model: Model, place: PlaneId, product: Product, window: Window
    ) -> NDArray[np.uint8]:
        found = self.model_input(model, place).predict(window, uncertainty=product == "uncertainty")
        if found.uncertainty is None:
            return found.labels
        return np.rint(255 * found.uncertainty).astype(np.uint8)
