"""Seeing an array of any number of axes as planes of (row, col, sample)."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.images.geometry import AxisPlacement, Geometry, Georeference
from imgfeat.images.readers.stored import Samples, StoredImage
from imgfeat.windows import Window

UNSTATED = "I"
_SAMPLE_AXES = "CS"  # channels, and the colour samples of each
_WIDEST_CHANNEL_AXIS = 32


def axes_named(name: object, shape: tuple[int, ...], names: Iterable[str | None]) -> str:
    """The letters for the names that a file gives its axes."""
    letters = (str(axis).upper() for axis in names)
    axes = "".join(letter if letter in set("TZCSYX") else UNSTATED for letter in letters)
    if len(axes) != len(shape) or not axes.count("Y") == axes.count("X") == 1:
        raise ImgfeatError(f"{name} has shape {shape} and axes {axes}. An image needs y and x.")
    return axes


def unnamed_axes(shape: tuple[int, ...]) -> str:
    """What a bare array is taken for: a short last axis holds colours."""
    return ("YXS" if len(shape) > 2 and shape[-1] <= 4 else "YX").rjust(len(shape), UNSTATED)


def settle_axes(name: str, shape: tuple[int, ...], assumed: str, given: str | None) -> str:
    """The axes of a file that does not state them: the user's, if they fit."""
    if given and len(given) == len(shape):
        return given
    if given and assumed.endswith("S") and len(given) == len(shape) - 1 and "S" not in given:
        return given + "S" if UNSTATED in assumed else assumed
    if UNSTATED not in assumed:
        return assumed
    if given:
        raise ImgfeatError(
            f"{name} has {len(shape)} axes, of sizes {shape}, but --axes {given} names "
            f"{len(given)}. Give one letter for each."
        )
    if (
        assumed.endswith("X")
        and shape[-1] <= _WIDEST_CHANNEL_AXIS
        and shape[-1] < min(shape[-3:-1])
    ):
        raise ImgfeatError(
            f"{name} has axes of sizes {shape} and does not say which holds the channels. "
            f"Name them, as in --axes {'TZYXC'[-len(shape) :]}."
        )
    return assumed


@dataclass(frozen=True, eq=False)
class ArrayPixels:
    """``array`` is anything that takes a tuple of slices; ``axes`` has a letter for each."""

    array: Any
    axes: str

    @property
    def shape(self) -> tuple[int, int]:
        rows, cols = (int(self.array.shape[self.axes.index(axis)]) for axis in "YX")
        return rows, cols

    @property
    def sample_count(self) -> int:
        return math.prod(self.array.shape[at] for at in self._sample_axes)

    @property
    def stack(self) -> dict[str, int]:
        """Axes of one letter, which only unstated ones can share, count as one."""
        stack: dict[str, int] = {}
        for at in self._stack_axes:
            if self.array.shape[at] != 1:
                stack[self.axes[at]] = stack.get(self.axes[at], 1) * self.array.shape[at]
        return stack

    @property
    def _sample_axes(self) -> list[int]:
        return [at for at, axis in enumerate(self.axes) if axis in _SAMPLE_AXES]

    @property
    def _stack_axes(self) -> list[int]:
        return [at for at, axis in enumerate(self.axes) if axis not in _SAMPLE_AXES + "YX"]

    def as_image(
        self,
        name: object,
        spacing: dict[str, float] | None = None,
        georeference: Georeference | None = None,
        placement: dict[str, AxisPlacement] | None = None,
        **stated: Any,
    ) -> StoredImage:
        """``stated`` are further fields of the `StoredImage`."""
        geometry = Geometry(self.shape, self.stack, spacing or {}, georeference, placement or {})
        dtype, count = self.array.dtype, self.sample_count
        return StoredImage(str(name), self, geometry, dtype, count, by_window=True, **stated)

    def read(self, plane: int, window: Window, samples: Samples) -> NDArray[Any]:
        key = [slice(0, size) for size in self.array.shape]
        key[self.axes.index("Y")], key[self.axes.index("X")] = window.slices
        for at in reversed(self._stack_axes):
            plane, place = divmod(plane, self.array.shape[at])
            key[at] = slice(place, place + 1)
        if samples is None:
            return self._read_in_order(key)
        first, *others = self._sample_axes or [len(key) - 1]
        if others or first == len(key) - 1:
            return self._read_in_order(key).take(samples, axis=2)
        # These channels are stored apart, so those that are not wanted need not be decoded.
        keys = ([*key[:first], slice(at, at + 1), *key[first + 1 :]] for at in samples)
        return np.concatenate([self._read_in_order(one) for one in keys], axis=2)

    def _read_in_order(self, key: list[slice]) -> NDArray[Any]:
        order = [*self._stack_axes, self.axes.index("Y"), self.axes.index("X"), *self._sample_axes]
        block = np.asarray(self.array[tuple(key)]).transpose(order)
        rows, cols, *samples = block.shape[len(self._stack_axes) :]
        return block.reshape(rows, cols, math.prod(samples))
