"""A function of windows applied to a whole image, given as a path or an array."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.describing import TILE_SIDE
from imgfeat.images import as_raster, open_image
from imgfeat.images.normalisation import ImageNormalisation
from imgfeat.images.raster import Raster
from imgfeat.model.prepared import Rescaled, working_scale
from imgfeat.windows import Window, tiles


@dataclass(frozen=True)
class Mapper:
    function: Callable[
        [Raster, Window, ImageNormalisation], NDArray[Any]
    ]  # gives (*depth, row, col)
    normalisation: Callable[[Raster], ImageNormalisation]
    depth: tuple[int, ...]
    no_data: Any  # a NumPy scalar of the result's type
    pixel_size_um: float | None

    def __call__(self, image: Any, channel_axis: int, workers: int | None) -> Any:
        """Shape (*stack, row, col, *depth); lazy for a Dask array."""
        if isinstance(image, str | os.PathLike):
            file = open_image(Path(image))
            planes = [self._compute(plane, workers) for plane in file.planes]
            return np.stack(planes).reshape(*file.stack.values(), *planes[0].shape)
        raster = as_raster(image, channel_axis=channel_axis)
        if hasattr(image, "__dask_graph__"):
            return self._lazy(raster)
        return self._compute(raster, workers)

    def _window(
        self, image: Rescaled, window: Window, normalisation: ImageNormalisation
    ) -> NDArray[Any]:
        result = self.function(image.working, image.working_window(window), normalisation)
        result = image.restore(result, window, no_data=self.no_data)
        return np.moveaxis(result, 0, -1) if self.depth else result

    def _compute(self, raster: Raster, workers: int | None) -> NDArray[Any]:
        image = Rescaled.of(raster, working_scale(raster, self.pixel_size_um))
        normalisation, windows = (
            self.normalisation(image.working),
            list(tiles(raster.shape, TILE_SIDE)),
        )
        if len(windows) == 1:
            return self._window(image, windows[0], normalisation)
        import dask.threaded

        result = np.empty((*raster.shape, *self.depth), self.no_data.dtype)

        def fill(index: int) -> None:
            result[windows[index].slices] = self._window(image, windows[index], normalisation)

        graph = {("tile", index): (fill, index) for index in range(len(windows))}
        dask.threaded.get(graph, list(graph), num_workers=workers)
        return result

    def _lazy(self, raster: Raster) -> Any:
        import dask.array
        from dask.delayed import delayed

        def block(normalisation: ImageNormalisation, block_info: Any = None) -> NDArray[Any]:
            (top, bottom), (left, right), *_ = block_info[None]["array-location"]
            return self._window(
                Rescaled(raster, raster), Window(top, left, bottom, right), normalisation
            )

        shape = (*raster.shape, *self.depth)
        return dask.array.map_blocks(
            block,
            delayed(lambda: self.normalisation(raster))(),
            name=f"imgfeat-{os.urandom(16).hex()}",
            chunks=dask.array.core.normalize_chunks((TILE_SIDE, TILE_SIDE, *self.depth), shape),
            meta=np.empty((0,) * len(shape), self.no_data.dtype),
        )
