"""A function of windows applied to a whole image, given as a path or an array."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from imgfeat.describing import TILE_SIDE
from imgfeat.images import ImageFile, ReadOptions, as_image, as_raster
from imgfeat.images.raster import Raster
from imgfeat.model.prepared import PreparedImage
from imgfeat.options import parse_pixel_size
from imgfeat.windows import Window, tiles

_MOST_COLOURS, _BLOCK_PLANES = 4, 32

Prepared = TypeVar("Prepared", bound=PreparedImage, covariant=True)


class Preparer(Protocol[Prepared]):
    @property
    def needs_volume(self) -> bool: ...

    def prepare(self, raster: Raster) -> Prepared: ...

    def read_options(self, given: ReadOptions) -> ReadOptions: ...


@dataclass(frozen=True)
class WholeImageMap(Generic[Prepared]):
    model: Preparer[Prepared]
    function: Callable[[Prepared, Window], Any]  # gives (*depth, row, col)
    no_data: Any  # a NumPy scalar of the result's type
    depth: tuple[int, ...] = ()

    def __call__(self, image: Any, channel_axis: int, workers: int | None, **reading: Any) -> Any:
        """Shape (*stack, row, col, *depth); lazy for a Dask array."""
        options, stack = ReadOptions(**reading), {}
        if isinstance(image, str | os.PathLike | ImageFile):
            file = as_image(image, self.model.read_options(options))
            planes, stack = file.planes, file.stack
        elif reading or (self.model.needs_volume and is_volume_array(image, channel_axis)):
            file = array_image(image, options, channel_axis, self.model.needs_volume)
            planes, stack = file.planes, file.stack
        else:
            planes = [as_raster(image, channel_axis=channel_axis)]
        is_lazy = hasattr(image, "__dask_graph__")
        result = self._lazy(planes) if is_lazy else self._compute(planes, workers)
        return result.reshape(*stack.values(), *result.shape[1:]) if stack else result[0]

    def _window(self, image: Any, window: Window) -> NDArray[Any]:
        result: NDArray[Any] = self.function(image, window)
        return np.moveaxis(result, 0, -1) if self.depth else result

    def _compute(self, planes: Sequence[Raster], workers: int | None) -> NDArray[Any]:
        """Planes are done in order, so that they share the neighbours that they read."""
        windows = list(tiles(planes[0].shape, TILE_SIDE, min_edge=TILE_SIDE // 3))
        if len(windows) == len(planes) == 1:
            return self._window(self.model.prepare(planes[0]), windows[0])[None]
        from dask.system import CPU_COUNT

        result = np.empty((len(planes), *planes[0].shape, *self.depth), self.no_data.dtype)

        def fill(plane: int, image: Any, window: Window) -> None:
            image = image or self.model.prepare(planes[plane])
            result[plane, *window.slices] = self._window(image, window)

        with ThreadPoolExecutor(workers or CPU_COUNT) as pool:
            if len(windows) == 1:
                list(pool.map(lambda plane: fill(plane, None, windows[0]), range(len(planes))))
            else:
                for plane, raster in enumerate(planes):
                    list(pool.map(partial(fill, plane, self.model.prepare(raster)), windows))
        return result

    def _lazy(self, planes: Sequence[Raster]) -> Any:
        import dask.array
        from dask.delayed import delayed

        def block(only: Any, block_info: Any = None) -> NDArray[Any]:
            (front, back), (top, bottom), (left, right), *_ = block_info[None]["array-location"]
            images = [only] if only else map(self.model.prepare, planes[front:back])
            return np.stack([self._window(at, Window(top, left, bottom, right)) for at in images])

        shape = (len(planes), *planes[0].shape, *self.depth)
        chunks = (_BLOCK_PLANES, TILE_SIDE, TILE_SIDE, *self.depth)
        return dask.array.map_blocks(
            block,
            delayed(lambda: self.model.prepare(planes[0]))() if len(planes) == 1 else None,
            name=f"imgfeat-{os.urandom(16).hex()}",
            chunks=dask.array.core.normalize_chunks(chunks, shape),
            meta=np.empty((0,) * len(shape), self.no_data.dtype),
        )


def is_volume_array(array: Any, channel_axis: int) -> bool:
    """A short axis of three is more likely the colours of a picture than a side of a volume."""
    shape = getattr(array, "shape", ())
    return len(shape) == 4 or (len(shape) == 3 and shape[channel_axis % 3] > _MOST_COLOURS)


def array_image(array: Any, options: ReadOptions, channel_axis: int, prefer_z: bool) -> ImageFile:
    """Unless its axes are named, it is a volume if it has a voxel size, or with ``prefer_z``."""
    if not options.axes:
        has_depth = len(parse_pixel_size(options.pixel_size or "1")) == 3
        axes = list(
            "ZYX" if has_depth or (prefer_z and is_volume_array(array, channel_axis)) else "YX"
        )
        if len(array.shape) > len(axes):
            axes.insert(channel_axis % (len(axes) + 1), "C")
        options = replace(options, axes="".join(axes))
    return as_image(array, options)
