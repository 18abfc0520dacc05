"""Each channel's values in each object, or in a ring around it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.simd.compiling import kernel
from imgfeat.images.planes import in_memory
from imgfeat.images.raster import Raster
from imgfeat.objects.blocks import Integers, Volume, corner
from imgfeat.objects.measurements import Doubles, ObjectBand, Sums
from imgfeat.windows import Window, tiles

# For each channel, after the count of pixels. Sums are taken from the object's first value.
_ORIGIN, _LINEAR, _SQUARE, _LEAST, _MOST = range(1, 6)
_PER_CHANNEL = 5
_TILE_SIDE = 1024


class IntensitySums:
    """Over the pixels of each object that hold data. ``planes`` are the image's, in order."""

    def __init__(self, planes: Sequence[Raster]) -> None:
        self._planes, self._held = planes, (-1, planes[0])
        count = planes[0].channel_count
        self.names = planes[0].channel_names or [f"channel{n + 1}" for n in range(count)]
        self.width = 1 + _PER_CHANNEL * count

    def add(self, band: ObjectBand, sums: Sums) -> None:
        first, top, _ = corner(band.box).tolist()
        for plane, numbers in enumerate(self._numbers(band), first):
            for tile in tiles(numbers.shape, _TILE_SIDE):
                if numbers[tile.slices].any():
                    values, valid = self._read(plane, tile.shift(top, 0))
                    owners = numbers[tile.slices] * (True if valid is None else valid)
                    _add_values(np.ascontiguousarray(owners), values, band.rows, sums)

    def _numbers(self, band: ObjectBand) -> Iterator[NDArray[np.uint32]]:
        return iter(band.numbers[band.inner])

    def _read(self, plane: int, window: Window) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
        if self._held[0] != plane:
            self._held = plane, in_memory(self._planes[plane])
        values, valid = self._held[1].read(window)
        # Two types hold all others, and spare a compilation for each.
        return np.array(values, np.promote_types(values.dtype, np.float32), order="C"), valid

    def counts(self, sums: Sums) -> Integers:
        return sums[:, 0].astype(np.int64)

    def statistics(self, sums: Sums) -> Iterator[tuple[str, str, Doubles]]:
        """A channel's name, a statistic's name and its values; NaN where there was no pixel."""
        count = np.where(sums[:, 0] > 0, sums[:, 0], np.nan)
        for channel, name in enumerate(self.names):
            origin, linear, square, least, most = sums[:, 1 + _PER_CHANNEL * channel :].T[:5]
            yield name, "mean", origin + linear / count
            yield name, "sum", origin * count + linear
            yield name, "std", np.sqrt((square / count - (linear / count) ** 2).clip(0))
            yield name, "min", least + 0 * count
            yield name, "max", most + 0 * count


class RingSums(IntensitySums):
    """Over the pixels up to ``reach`` outside each object, in its own planes.

    A pixel goes to the nearest object of each class, unless it lies in one or has no label.
    """

    def __init__(self, planes: Sequence[Raster], labels: Volume, kinds: Integers, reach: int):
        super().__init__(planes)
        self._labels, self._kinds, self._reach = labels, kinds.astype(np.uint8), reach

    def add(self, band: ObjectBand, sums: Sums) -> None:
        kinds = self._kinds[band.numbers]
        for kind in np.unique(kinds[kinds > 0]):
            super().add(band._replace(numbers=band.numbers * (kinds == kind)), sums)

    def _numbers(self, band: ObjectBand) -> Iterator[NDArray[np.uint32]]:
        from skimage.segmentation import expand_labels

        for numbers, labels in zip(
            band.numbers[band.inner[0]], self._labels[band.box], strict=True
        ):
            rings = np.zeros(labels.shape, np.uint32)
            for tile in tiles(labels.shape, _TILE_SIDE):
                inner = tile.shift(band.inner[1].start, 0)
                outer = inner.with_margin(self._reach, numbers.shape)
                if (near := numbers[outer.slices]).any():
                    grown = expand_labels(near, self._reach) - near
                    rings[tile.slices] = grown[inner.relative_to(outer).slices]
            yield rings * (labels > 0)


@kernel
def _add_values(
    numbers: NDArray[np.uint32], values: NDArray[Any], rows: NDArray[np.int32], sums: Sums
) -> None:
    for y in range(numbers.shape[0]):
        for x in range(numbers.shape[1]):
            if numbers[y, x] == 0:
                continue
            row = rows[numbers[y, x]]
            for channel in range(values.shape[2]):
                at, value = _PER_CHANNEL * channel, values[y, x, channel]
                if sums[row, 0] == 0:
                    sums[row, at + _ORIGIN] = sums[row, at + _LEAST] = sums[row, at + _MOST] = value
                offset = value - sums[row, at + _ORIGIN]
                sums[row, at + _LINEAR] += offset
                sums[row, at + _SQUARE] += offset * offset
                sums[row, at + _LEAST] = min(sums[row, at + _LEAST], value)
                sums[row, at + _MOST] = max(sums[row, at + _MOST], value)
            sums[row, 0] += 1
