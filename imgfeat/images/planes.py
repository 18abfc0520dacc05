"""Stored samples as the channels of an upright picture."""

import math
from copy import copy
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat import limits
from imgfeat.errors import ImgfeatError
from imgfeat.images.geometry import Geometry
from imgfeat.images.raster import HeldRaster, Patch, Raster
from imgfeat.images.readers.decode_errors import decoding
from imgfeat.images.readers.stored import StoredImage
from imgfeat.windows import Window

_SMALL_BYTES = 2**26
_LEAST_RAMP_STEPS = 192


class PlaneRaster:
    """The chosen channels of one plane of a file or an array. It keeps no decoded pixels."""

    def __init__(self, stored: StoredImage, choice: str | None) -> None:
        self.unsettled, stored = stored, _settle_alpha(stored, choice)
        self.stored, self.choice, self.plane = stored, choice, 0
        self.name, self.shape = stored.plane_name(0), stored.upright.shape
        self.pixel_size_um = stored.geometry.pixel_size_um
        self._colours = _colour_table(stored)
        self._own = tuple(at for at in range(stored.sample_count) if at != stored.alpha)
        count = 3 if stored.model == "cmyk" else len(self._own)
        if self._colours is not None:
            count = self._colours.shape[1]
        names = _real_names(stored)
        is_some = choice and (choice != "all" or "all" in (names or ()))
        self.chosen = _choose(stored.name, str(choice), count, names) if is_some else range(count)
        if len(self.chosen) > limits.MOST_CHANNELS:
            raise ImgfeatError(
                f"{stored.name} has {len(self.chosen):,} channels; the limit is "
                f"{limits.MOST_CHANNELS}. Select some with --channels, or correct --axes."
            )
        self._is_all = tuple(self.chosen) == tuple(range(count))
        self.channel_count = len(self.chosen)
        self.channel_names = tuple(names[at] for at in self.chosen) if names else None
        self.dtype = stored.native_dtype if self._colours is None else np.dtype(np.uint8)
        self._calibration = None
        if len(stored.calibration) == stored.sample_count and len(self._own) == count:
            pairs = [stored.calibration[self._own[at]] for at in self.chosen]
            if set(stored.calibration) != {(1, 0)}:
                self._calibration = np.array(pairs).T
                self.dtype = np.promote_types(
                    np.float32, self.dtype if self.dtype.kind == "f" else "f4"
                )

    @property
    def is_calibrated(self) -> bool:
        return self._calibration is not None

    def at(self, plane: int) -> "PlaneRaster":
        other = copy(self)
        other.plane, other.name = plane, self.stored.plane_name(plane)
        return other

    def read(self, window: Window) -> Patch:
        stored, plane = self.stored, self.plane
        # Whether a pixel holds data can depend on channels that were not chosen.
        needs_all = stored.model != "plain" or any(
            mark is not None for mark in (stored.alpha, stored.no_data, stored.clear_colour)
        )
        picked = None if needs_all or self._is_all else tuple(self.chosen)
        samples = stored.read(plane, window, picked)
        values = samples if stored.alpha is None else samples.take(self._own, axis=2)
        masks = self._masks(samples, values)
        if stored.coverage:
            covered = stored.read(plane, window, source=stored.coverage)
            masks.append(np.asarray(covered.all(axis=2)))
        if stored.data_rows is not None and window.bottom > stored.data_rows:
            is_above = np.arange(window.top, window.bottom) < stored.data_rows
            masks.append(np.broadcast_to(is_above[:, None], window.shape))
        values = self._apply_photometric(values)
        if needs_all and not self._is_all:
            values = values.take(self.chosen, axis=2)
        if self._calibration is not None:
            values = (values * self._calibration[0] + self._calibration[1]).astype(self.dtype)
        if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
            masks.append(finite.all(axis=2))
        masks = [mask for mask in masks if not mask.all()]
        valid = np.ascontiguousarray(np.logical_and.reduce(masks)) if masks else None
        # Numba would compile its kernels again for a read-only array.
        return Patch(np.require(values, self.dtype, ("C", "W", "E")), valid)

    def _masks(self, samples: NDArray[Any], values: NDArray[Any]) -> list[NDArray[np.bool_]]:
        stored, masks = self.stored, []
        if stored.alpha is not None:
            masks.append(samples[..., stored.alpha] > 0)
        if stored.palette is not None and stored.palette.shape[1] == 4:
            masks.append((stored.palette[:, 3] > 0).take(samples[..., 0], mode="clip"))
        if stored.clear_colour is not None:
            masks.append((values != stored.clear_colour).any(axis=2))
        if stored.no_data is not None:
            # Black or white in one band is a real colour; -9999 in one band is a hole.
            join = np.logical_or if stored.no_data in (0, 255) else np.logical_and
            differs = values != values.dtype.type(stored.no_data)
            masks.append(reduce(join, np.moveaxis(differs, 2, 0)))
        return masks

    def _apply_photometric(self, values: NDArray[Any]) -> NDArray[Any]:
        stored = self.stored
        if self._colours is not None:
            return self._colours.take(values[..., 0], axis=0, mode="clip")
        if values.dtype.kind == "b":
            return np.where(values, np.uint8(255), np.uint8(0))
        if stored.model == "min-is-white":
            values = _invert(values, stored.bits)
        if stored.model == "cmyk":
            light = _invert(values, stored.bits).astype(np.float32)
            white = _invert(np.zeros(1, values.dtype), stored.bits)
            return np.asarray(np.rint(light[..., :3] * (light[..., 3:4] / white)), values.dtype)
        if stored.bits and stored.bits < 8:
            levels = np.rint(np.linspace(0, 255, 2**stored.bits)).astype(np.uint8)
            return levels.take(values, mode="clip")
        return values


def _settle_alpha(stored: StoredImage, choice: str | None) -> StoredImage:
    """A sample that is tagged as alpha is a channel if it is asked for as one."""
    if stored.alpha is None:
        return stored
    words = [word.strip() for word in (choice or "").split(",")]
    if str(stored.sample_count) in words or (choice and stored.is_alpha_doubtful):
        return replace(stored, alpha=None)
    if stored.is_alpha_doubtful:
        numbers = [str(number + 1) for number in range(stored.sample_count)]
        raise ImgfeatError(
            f"{stored.name} tags a band as transparency, but it looks like a measurement, such as "
            f"infrared or a stain. Give --channels {','.join(numbers)} to use it, or "
            f"--channels {','.join(numbers[:-1])} to leave it out."
        )
    return stored


def _invert(values: NDArray[Any], bits: int | None) -> NDArray[Any]:
    if values.dtype.kind == "u" and bits:
        return np.asarray(2**bits - 1 - values)
    return -values if values.dtype.kind == "f" else ~values


def _colour_table(stored: StoredImage) -> NDArray[np.uint8] | None:
    if stored.model != "palette" or stored.palette is None:
        return None
    colours = stored.palette[:, :3]
    greys = np.flatnonzero((colours == colours[:, :1]).all(axis=1))
    levels = colours[greys, 0]
    steps = np.diff(levels.astype(int))
    # Electron microscopes keep a few entries of a grey ramp for the colours of annotations.
    is_ramp = max(np.sum(steps > 0), np.sum(steps < 0)) >= _LEAST_RAMP_STEPS
    if len(greys) < len(colours) and not is_ramp:
        return np.ascontiguousarray(colours)
    filled = np.interp(np.arange(len(colours)), greys, levels)
    return np.asarray(np.rint(filled), np.uint8).reshape(-1, 1)


def _real_names(stored: StoredImage) -> tuple[str, ...] | None:
    """Names that tell every channel apart."""
    listed = stored.channel_names or ()
    names = tuple(name.strip() for at, name in enumerate(listed) if at != stored.alpha)
    count = stored.sample_count - (stored.alpha is not None)
    is_usable = all(names) and len(names) == len(set(names)) == count
    return names if is_usable and stored.model in ("plain", "min-is-white") else None


def _choose(name: str, choice: str, count: int, names: tuple[str, ...] | None) -> tuple[int, ...]:
    folded = [known.casefold() for known in names or ()]
    chosen = []
    for word in map(str.strip, choice.split(",")):
        if names and word in names and not (word.isdecimal() and 1 <= int(word) <= count):
            chosen.append(names.index(word))
        elif word.isdecimal() and 1 <= int(word) <= count:
            chosen.append(int(word) - 1)
        elif folded.count(word.casefold()) == 1:
            chosen.append(folded.index(word.casefold()))
        else:
            known = f", or any of {', '.join(names)}" if names else "; the file names none"
            raise ImgfeatError(
                f"{name} has no channel {word!r}. Give --channels numbers from 1 to {count}{known}."
            )
    if len(set(chosen)) < len(chosen):
        raise ImgfeatError(f"--channels {choice} names a channel of {name} twice. Give each once.")
    return tuple(chosen)


def origin_of(raster: Raster) -> PlaneRaster | None:
    """The plane of a file or an array that a raster is, or holds the pixels of."""
    plane = raster.source if isinstance(raster, HeldRaster) else raster
    return plane if isinstance(plane, PlaneRaster) else None


def overview(raster: Raster, longest_side: int) -> Raster:
    """The coarsest level of the file's pyramid that is still this large, or else the raster."""
    if not isinstance(raster, PlaneRaster):
        return raster
    stored, count = raster.stored, raster.stored.sample_count
    for open_level in reversed(stored.overviews):
        with decoding(stored.name):
            level = open_level()
        is_alike = level.stack == stored.geometry.stack and level.sample_count == count
        if is_alike and max(level.shape) >= longest_side:
            geometry = Geometry(level.shape, level.stack)
            coarse = replace(stored, pixels=level, geometry=geometry, coverage=None, data_rows=None)
            return PlaneRaster(coarse, raster.choice).at(raster.plane)
    return raster


def in_memory(raster: Raster) -> Raster:
    """Decode once and hold the pixels, unless the image is large and can be read by window.

    Parameters
    ----------
    raster
        An image that is to be read many times.

    Returns
    -------
    Raster
        The same image.
    """
    byte_count = math.prod(raster.shape) * raster.channel_count * raster.dtype.itemsize
    is_whole = isinstance(raster, PlaneRaster) and not raster.stored.by_window
    should_hold = (byte_count <= _SMALL_BYTES or is_whole) and not isinstance(raster, HeldRaster)
    return HeldRaster(raster) if should_hold else raster
