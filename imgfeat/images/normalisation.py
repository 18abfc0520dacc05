"""Which channels a model reads, and how their values are brought to a common scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from imgfeat import limits
from imgfeat.errors import ImgfeatError
from imgfeat.filters.colour import GREY, RGB
from imgfeat.images.raster import Patch, Raster
from imgfeat.windows import Window

_SAMPLE_PIXELS = 96**2
_SAMPLE_WINDOW = 256
_SAMPLE_WINDOWS_A_SIDE = 6
FARTHEST = 1e6  # in deviations; keeps sums of squares finite
ANY_DEPTH = "of any bit depth"
_FLOAT32_RANGE = 1e37
_LEAST_FARTHEST, _USUAL_REACH, _RARE_SHARE = 20, 3, 0.001
_OUTLYING_SHARE, _ROOM_BEYOND_BULK = 0.01, 3
# An image with less contrast than this, relative to the training images, may simply be empty:
# stretching it would invent objects. The correction fades out between the two ratios.
_EMPTY_CONTRAST, _FAINT_CONTRAST = 0.3, 0.5


class ImageNormalisation(NamedTuple):
    """How one image is read: ``(values[..., channels] - offsets) * gains``."""

    channels: tuple[int, ...]
    offsets: NDArray[np.float64]
    gains: NDArray[np.float64]

    def with_gain(self, gain: float) -> Self:
        """As if the image's values had been multiplied by ``gain``."""
        return self._replace(offsets=self.offsets / gain, gains=self.gains * gain)


class PixelSample(NamedTuple):
    """An even sample of one image's pixels, and what the image says of its channels."""

    name: str
    pixels: NDArray[np.float64]  # (pixel, channel)
    depth: str
    channel_names: tuple[str, ...] | None
    is_grey: bool


def depth_of(dtype: np.dtype[Any]) -> str:
    """A pixel type as models name it: "8-bit", "16-bit" and so on, or "float"."""
    return "float" if dtype.kind == "f" else f"{8 * dtype.itemsize}-bit"


def sample_windows(shape: tuple[int, int], *, few: bool = False) -> list[Window]:
    """A small image whole, or windows spread over a large one."""

    def spans(length: int) -> list[tuple[int, int]]:
        if length <= _SAMPLE_WINDOW * _SAMPLE_WINDOWS_A_SIDE:
            return [(0, length)]
        starts = np.linspace(0, length - _SAMPLE_WINDOW, _SAMPLE_WINDOWS_A_SIDE).astype(int)
        starts = starts[[1, 2, 4]] if few else starts
        return [(start, start + _SAMPLE_WINDOW) for start in starts.tolist()]

    rows, cols = map(spans, shape)
    return [Window(top, left, bottom, right) for top, bottom in rows for left, right in cols]


def sample_pixels(
    raster: Raster, count: int = _SAMPLE_PIXELS, windows: Sequence[Window] = ()
) -> PixelSample:
    """About ``count`` pixels. The sample depends on the image alone, never on how it is tiled."""
    windows = windows or sample_windows(raster.shape)
    area = sum(window.shape[0] * window.shape[1] for window in windows)
    step = int((area / count) ** 0.5) | 1  # odd, so as not to lock on to JPEG blocks
    samples, is_grey = [], True
    for window in windows:
        values, valid = raster.read(window)
        is_grey = is_grey and _is_grey(values, valid)
        pixels = values[::step, ::step].reshape(-1, raster.channel_count)
        samples.append(pixels if valid is None else pixels[valid[::step, ::step].ravel()])
    pixels = np.concatenate(samples).astype(np.float64)
    return PixelSample(raster.name, pixels, depth_of(raster.dtype), raster.channel_names, is_grey)


@dataclass(frozen=True)
class Scaling:
    """Learned from the training images, whose values it gives mean 0 and deviation 1.

    With ``per_image``, each image is first moved to the training images' typical mean and contrast.
    """

    channels: tuple[str, ...]
    named: bool  # the files named their channels, so other files' names must match
    depth: str
    means: tuple[float, ...]
    deviations: tuple[float, ...]
    typical_contrast: float  # within one image, in deviations
    per_image: bool = False
    farthest: float = FARTHEST  # scaled values are clipped here, which tames hot pixels

    @classmethod
    def from_fields(cls, stored: dict[str, Any]) -> Self:
        lists: Any = {key: tuple(map(float, stored[key])) for key in ("means", "deviations")}
        lists["channels"] = tuple(stored["channels"])
        self = cls(**stored | lists)
        spreads = (*self.deviations, self.typical_contrast)
        if not (
            1 <= len(self.channels) <= limits.MOST_CHANNELS
            and len(self.channels) == len(self.means) == len(self.deviations)
            and all(isinstance(name, str) for name in self.channels)
            and self.depth in ("8-bit", "16-bit", "32-bit", "64-bit", "float", ANY_DEPTH)
            and 1 <= self.farthest <= FARTHEST
            and all(abs(mean) < _FLOAT32_RANGE for mean in self.means)
            and all(1 / _FLOAT32_RANGE < spread < _FLOAT32_RANGE for spread in spreads)
        ):
            raise ValueError("bad scaling")
        return self

    @property
    def is_rgb(self) -> bool:
        return self.channels == RGB

    @property
    def usual_reach(self) -> float:
        """About how far the training images' values go from their mean, in deviations."""
        is_measured = _LEAST_FARTHEST < self.farthest < FARTHEST
        return self.farthest / _ROOM_BEYOND_BULK if is_measured else _USUAL_REACH

    def with_gain(self, gain: float) -> Self:
        """For images whose values, times ``gain``, are on the training images' scale."""
        return replace(
            self,
            depth=ANY_DEPTH,
            means=tuple(mean / gain for mean in self.means),
            deviations=tuple(deviation / gain for deviation in self.deviations),
        )

    def normalisation_for(self, raster: Raster) -> ImageNormalisation:
        chosen = self._choose(raster.name, raster.channel_count, raster.channel_names)
        self._check_depth(raster.name, depth_of(raster.dtype))
        normalisation = ImageNormalisation(
            chosen, np.array(self.means), 1 / np.array(self.deviations)
        )
        return (
            self.equalise(normalisation, sample_pixels(raster)) if self.per_image else normalisation
        )

    def equalise(
        self, normalisation: ImageNormalisation, pixel_sample: PixelSample
    ) -> ImageNormalisation:
        """``normalisation`` corrected for one image's own mean and contrast."""
        if not len(pixel_sample.pixels):
            return normalisation
        intensity = (
            _clip_outliers(pixel_sample.pixels[:, normalisation.channels]) - normalisation.offsets
        ) @ normalisation.gains
        intensity /= len(normalisation.channels)
        ratio = max(float(intensity.std()) / self.typical_contrast, 1e-9)
        trust = float(np.interp(ratio, (_EMPTY_CONTRAST, _FAINT_CONTRAST), (0, 1)))
        offsets = normalisation.offsets + trust * intensity.mean() / normalisation.gains
        return normalisation._replace(offsets=offsets, gains=normalisation.gains / ratio**trust)

    def select(self, name: str, patch: Patch, normalisation: ImageNormalisation) -> NDArray[Any]:
        """The model's channels of a patch, in the model's order."""
        values = patch.values
        if normalisation.channels == tuple(range(values.shape[2])):
            return values
        if self.channels == GREY and not _is_grey(values, patch.valid):
            raise ImgfeatError(
                f"{name} is in colour, but this model learned from grey images. "
                "Pick one channel with --channels, or train on colour images."
            )
        return np.take(values, normalisation.channels, axis=2)

    def _choose(self, name: str, count: int, names: tuple[str, ...] | None) -> tuple[int, ...]:
        if (self.is_rgb and count == 1) or (self.channels == GREY and count in (1, 3)):
            return (0,) * len(self.channels)
        names = _comparable(names)
        wanted = _comparable(self.channels)
        if names and wanted and set(wanted) <= set(names):
            return tuple(names.index(channel) for channel in wanted)
        if count != len(self.channels):
            raise ImgfeatError(
                f"{name} has {count} channel{'s' * (count > 1)}, but this model needs "
                f"{len(self.channels)} ({', '.join(self.channels)}). "
                "Select some with --channels, or train on images like this one."
            )
        if names and self.named:
            raise ImgfeatError(
                f"{name} has channels {', '.join(names)}, but this model needs "
                f"{', '.join(self.channels)}. Rename them in the file, or train on such images."
            )
        return tuple(range(count))

    def _check_depth(self, name: str, depth: str) -> None:
        if self.depth not in (depth, ANY_DEPTH):
            raise ImgfeatError(
                f"{name} is {depth}, but this model's training images are {self.depth}. "
                f"Give --gain the factor that brings it to their scale, or train on {depth} images."
            )


def learn_scaling(
    pixel_samples: Sequence[PixelSample], held_out: Sequence[PixelSample] = ()
) -> Scaling:
    """The widest image sets the channels; grey ones among RGB are read as equal RGB."""
    coloured = [
        pixel_sample for pixel_sample in (*pixel_samples, *held_out) if not pixel_sample.is_grey
    ]
    widest = max(coloured or pixel_samples, key=lambda pixel_sample: pixel_sample.pixels.shape[1])
    count = widest.pixels.shape[1] if coloured else 1
    named = count > 1 and _comparable(widest.channel_names) not in (None, RGB)
    channels = {1: GREY, 3: RGB}.get(count) or tuple(f"channel{n + 1}" for n in range(count))
    if named and widest.channel_names:
        channels = widest.channel_names
    scaling = Scaling(channels, named, widest.depth, (), (), 1.0)

    samples, extremes = [], []
    for pixel_sample in pixel_samples:
        scaling._check_depth(pixel_sample.name, pixel_sample.depth)
        chosen = scaling._choose(
            pixel_sample.name, pixel_sample.pixels.shape[1], pixel_sample.channel_names
        )
        if len(pixel_sample.pixels):
            samples.append(_clip_outliers(pixel_sample.pixels[:, chosen]))
            extremes.append(_ends(pixel_sample.pixels[:, chosen], _RARE_SHARE))
    if not samples:
        raise ImgfeatError(f"{widest.name} holds no data: every pixel is NaN or transparent.")
    pixels = np.concatenate(samples)
    # RGB shares one scale, so that grey stays grey.
    axis = None if scaling.is_rgb else 0
    means = np.broadcast_to(pixels.mean(axis), count)
    deviations = np.broadcast_to(pixels.std(axis), count)
    deviations = np.where(deviations > 0, deviations, 1.0)
    contrast = np.median([(sample / deviations).mean(axis=1).std() for sample in samples])
    farthest = _ROOM_BEYOND_BULK * np.abs((np.concatenate(extremes) - means) / deviations).max()
    return replace(
        scaling,
        farthest=float(np.clip(farthest, _LEAST_FARTHEST, FARTHEST)),
        means=tuple(means.tolist()),
        deviations=tuple(deviations.tolist()),
        typical_contrast=float(contrast) or 1.0,
    )


def _ends(pixels: NDArray[np.float64], share: float) -> NDArray[np.float64]:
    """Each channel's lowest and highest value, leaving out a share of the pixels at either end."""
    return np.quantile(pixels, (share, 1 - share), axis=0, method="nearest")


def _clip_outliers(pixels: NDArray[np.float64]) -> NDArray[np.float64]:
    """Clipped well outside the bulk, so that hot pixels or a scale bar cannot set the scale."""
    low, high = _ends(pixels, _OUTLYING_SHARE)
    room = np.where(high > low, _ROOM_BEYOND_BULK * (high - low), np.inf)
    return np.asarray(pixels.clip(low - room, high + room))


def _comparable(names: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """Names that can tell channels apart, without letter case."""
    folded = tuple(name.strip().casefold() for name in names or ())
    return folded if folded and len(set(folded)) == len(folded) else None


def _is_grey(values: NDArray[Any], valid: NDArray[np.bool_] | None) -> bool:
    if values.shape[2] != 3:
        return bool(values.shape[2] == 1)
    if len(values) > 1 and not _is_grey(values[:1], None if valid is None else valid[:1]):
        return False  # most colour images show it at once
    differs = (values[..., 0] != values[..., 1]) | (values[..., 0] != values[..., 2])
    return not (differs if valid is None else differs & valid).any()
