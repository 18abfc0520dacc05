"""A function of windows applied to a whole image, given as a path or an array."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from imgfeat.describing import TILE_SIDE
from imgfeat.images import ImageFile, ReadOptions, as_image, as_raster
from imgfeat.images.raster import Raster
from imgfeat.model.prepared import PreparedImage
from imgfeat.windows import Window, tiles

Prepared = TypeVar("Prepared", bound=PreparedImage, covariant=True)


class Preparer(Protocol[Prepared]):
    def prepare(self, raster: Raster) -> Prepared: ...

    def read_options(self, given: ReadOptions) -> ReadOptions: ...


@dataclass(frozen=True)
class WholeImageMap(Generic[Prepared]):
    model: Preparer[Prepared]
    function: Callable[[Prepared, Window], Any]  # gives (*depth, row, col)
    no_data: Any  # a NumPy scalar of the result's type
    depth: tuple[int, ...] = ()

    def __call__(self, image: Any, channel_axis: int, workers: int | None) -> Any:
        """Shape (*stack, row, col, *depth); lazy for a Dask array."""
        if isinstance(image, str | os.PathLike | ImageFile):
            file = as_image(image, self.model.read_options(ReadOptions()))
            planes = [self._compute(plane, workers) for plane in file.planes]
            return np.stack(planes).reshape(*file.stack.values(), *planes[0].shape)
        raster = as_raster(image, channel_axis=channel_axis)
        if hasattr(image, "__dask_graph__"):
            return self._lazy(raster)
        return self._compute(raster, workers)

    def _window(self, image: Any, window: Window) -> NDArray[Any]:
        result: NDArray[Any] = self.function(image, window)
        return np.moveaxis(result, 0, -1) if self.depth else result

    def _compute(self, raster: Raster, workers: int | None) -> NDArray[Any]:
        image, windows = self.model.prepare(raster), list(tiles(raster.shape, TILE_SIDE))
        if len(windows) == 1:
            return self._window(image, windows[0])
        import dask.threaded

        result = np.empty((*raster.shape, *self.depth), self.no_data.dtype)

        def fill(index: int) -> None:
            result[windows[index].slices] = self._window(image, windows[index])

        graph = {("tile", index): (fill, index) for index in range(len(windows))}
        dask.threaded.get(graph, list(graph), num_workers=workers)
        return result

    def _lazy(self, raster: Raster) -> Any:
        import dask.array
        from dask.delayed import delayed

        def block(image: Any, block_info: Any = None) -> NDArray[Any]:
            (top, bottom), (left, right), *_ = block_info[None]["array-location"]
            return self._window(image, Window(top, left, bottom, right))

        shape = (*raster.shape, *self.depth)
        return dask.array.map_blocks(
            block,
            delayed(lambda: self.model.prepare(raster))(),
            name=f"imgfeat-{os.urandom(16).hex()}",
            chunks=dask.array.core.normalize_chunks((TILE_SIDE, TILE_SIDE, *self.depth), shape),
            meta=np.empty((0,) * len(shape), self.no_data.dtype),
        )
