"""The formulas of docs/filters.md in float64, by other libraries and with none of our kernels."""

from itertools import pairwise, product

import numpy as np
import pywt
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage, special
from skimage.feature import hessian_matrix_eigvals
from skimage.filters import gabor_kernel

from imgfeat.describing import Describer
from imgfeat.engine.smoothing import Smoothing
from imgfeat.engine.spatial import SpatialStage
from imgfeat.images import as_raster
from imgfeat.layers import Affine, Convolution, apply_layers
from imgfeat.legend import LabelClass, Legend, default_colour
from imgfeat.model import Model
from imgfeat.model.novelty import FeatureStatistics
from imgfeat.windows import Window

NOISE_FLOOR = 0.01
BINOMIAL = np.array([1, 4, 6, 4, 1]) / 16
WINDOW = (-2, -1)


def compressed(energy):
    mantissa, exponent = np.frexp(1 + energy / NOISE_FLOOR**2)
    return (exponent + 2 * mantissa - 2) / 2


def statistics(windows):
    mean = windows.mean(WINDOW)
    return {
        "centre": (windows[..., 3:6, 3:6] * np.outer([1, 2, 1], [1, 2, 1]) / 16).sum(WINDOW),
        "mean": mean,
        "contrast": compressed(windows.var(WINDOW)),
        "skew": (windows.max(WINDOW) + windows.min(WINDOW)) / 2 - mean,
    }


def dct(windows):
    blocks = sliding_window_view(windows, (3, 3), WINDOW)[..., ::2, ::2, :, :]
    blocks = fft.dctn(blocks, axes=WINDOW, norm="ortho")
    energies = (blocks**2).mean((-4, -3))
    energies[..., 0, 0] = blocks[..., 0, 0].var(WINDOW)
    return {f"dct(y{v},x{u})": compressed(energies[..., v, u]) for v, u in np.ndindex(3, 3)}


def gabor(windows):
    def cut(frequency, angle):
        kernel = gabor_kernel(frequency, np.radians(angle), sigma_x=2, sigma_y=2)
        middle = len(kernel) // 2
        kernel = kernel[middle - 4 : middle + 5, middle - 4 : middle + 5]
        kernel = kernel / abs(kernel).sum()
        return kernel - abs(kernel) * kernel.sum()

    return {
        f"gabor({frequency},{angle})": compressed(
            abs(np.tensordot(windows, cut(frequency, angle))) ** 2
        )
        for frequency, angle in product((0.125, 0.35), (0, 45, 90, 135))
    }


def wavelet(windows):
    def energies(level):
        blocks = sliding_window_view(windows, (2**level, 2**level), WINDOW)
        details = pywt.wavedec2(blocks, "haar", level=level)[1]
        return [compressed((band[..., 0, 0] ** 2).mean(WINDOW)) for band in details]

    bands = energies(1)[2], *energies(2)
    return {f"wavelet({n})": band for n, band in zip(("d1", "h2", "v2", "d2"), bands, strict=True)}


def shape(windows):
    soft = ndimage.correlate1d(ndimage.correlate1d(windows, BINOMIAL, -1), BINOMIAL, -2)
    by_row, by_col = np.gradient(soft, axis=WINDOW)
    middle = ..., 4, 4
    hessian = [
        np.diff(soft, 2, axis=-2)[..., 3, 4],
        np.gradient(by_row, axis=-1)[middle],
        np.diff(soft, 2, axis=-1)[..., 4, 3],
    ]
    high, low = hessian_matrix_eigvals(hessian)
    local = statistics(windows)
    plain = {
        "gradient": np.hypot(by_row[middle], by_col[middle]),
        "hessian_high": high,
        "hessian_low": low,
        "peak": local["centre"] - local["mean"],
    }
    contrast = np.hypot(windows.std(WINDOW), 4 * NOISE_FLOOR)
    return plain | {f"relative_{name}": value / contrast for name, value in plain.items()}


FAMILIES = {family.__name__: family for family in (statistics, dct, gabor, wavelet, shape)}


def planes_of(pixels, scaling):
    scaled = (np.atleast_3d(pixels).astype(float) - scaling.means) / scaling.deviations
    channels = list(np.moveaxis(scaled, 2, 0))
    if scaling.is_rgb:
        red, green, blue = channels
        return [scaled.mean(2), red - green, (red + green) / 2 - blue, np.ptp(scaled, axis=2)]
    return channels if len(channels) == 1 else [scaled.mean(2), *channels]


def sample_counts(shape, grid):
    return [int(np.ceil((length - 1) / 2**grid)) + 1 for length in shape]


def reduced(plane, level):
    for _ in range(level):
        rows, cols = sample_counts(plane.shape, 1)
        soft = ndimage.correlate(np.pad(plane, 4, "reflect"), np.outer(BINOMIAL, BINOMIAL))
        plane = soft[4::2, 4::2][:rows, :cols]
    return plane


def interpolated(samples, spacing, shape):
    places = np.indices(shape) / spacing
    return ndimage.map_coordinates(samples, places, order=1, mode="nearest")


def features(describer, pixels, grid=0):
    """Shape (row, col, feature), every ``2**grid`` pixels."""
    planes, size, found = planes_of(pixels, describer.scaling), pixels.shape[:2], []
    for entry in describer.bank.entries:
        padded = np.pad(reduced(planes[entry.plane], entry.level), (4, 12), "reflect")
        step, (rows, cols) = 2 ** (entry.grid - entry.level), sample_counts(size, entry.grid)
        windows = sliding_window_view(padded, (9, 9))[::step, ::step][:rows, :cols]
        by_name = FAMILIES[entry.filter](windows)
        spacing, counts = 2 ** (entry.grid - grid), sample_counts(size, grid)
        found += [interpolated(by_name[name], spacing, counts) for name in entry.names]
    return np.stack(found, axis=2)


def smoothed(chances, guide, smoothing):
    """Both are (row, col, plane). Past the border, a sample is its own neighbour."""
    for gap, axis in product(smoothing.gaps, (0, 1)):
        places, total, weights = np.arange(chances.shape[axis]), chances, 1
        for moved in (places - gap, places + gap):
            moved = np.where(np.isin(moved, places), moved, places)
            distance = ((guide.take(moved, axis) - guide) ** 2).sum(2, keepdims=True)
            weight = 0.5 / (1 + smoothing.edge * distance)
            total, weights = total + weight * chances.take(moved, axis), weights + weight
        chances = total / weights
    chances = chances**smoothing.power
    return chances / chances.sum(2, keepdims=True)


def probabilities(model, pixels):
    grid, scaling = model.describer.bank.finest_grid, model.describer.scaling
    table = features(model.describer, pixels, grid)
    scores = apply_layers(model.encoder + model.classifier, table.reshape(-1, table.shape[2]))
    chances = special.softmax(scores, axis=1).reshape(*table.shape[:2], -1)
    planes = planes_of(pixels, scaling)[: 3 if scaling.is_rgb else None]
    guide = np.dstack([reduced(plane, grid) for plane in planes])
    chances = np.moveaxis(smoothed(chances, guide, model.smoothing), 2, 0)
    return np.dstack([interpolated(plane, 2**grid, pixels.shape[:2]) for plane in chances])


def mottled(shape, channels=1, seed=0):
    """An 8-bit image with detail at every scale."""
    noise = np.random.default_rng(seed).normal(size=(3, *shape, channels))
    scales = zip(noise, (0, 2, 8), strict=True)
    mixed = sum(ndimage.gaussian_filter(n, (s, s, 0), mode="wrap") * (1 + 3 * s) for n, s in scales)
    pixels = (128 + 20 * mixed).clip(0, 255).astype(np.uint8)
    return pixels[..., 0] if channels == 1 else pixels


def describer_of(channels=1, bank="default", grid=0):
    fitted = Describer.fitted([as_raster(mottled((48, 48), channels))], bank)
    return Describer(fitted.bank.with_min_grid(grid), fitted.scaling)


def described(describer, pixels, window=None, **options):
    """Our own features, as (row, col, feature)."""
    raster = as_raster(pixels)
    found = describer.run(raster, window or Window.whole(raster.shape), **options)
    return np.moveaxis(found, 0, 2)


def random_layer(inputs, outputs, activation="identity", seed=0):
    random = np.random.default_rng([seed, inputs, outputs])
    weights = random.normal(0, inputs**-0.5, (outputs, inputs))
    return Affine(weights, random.normal(0, 0.1, outputs), activation)


def random_stage(planes, outputs, widths=(5, 9, 16, 7)):
    random = np.random.default_rng(0)

    def layer(inputs, count, side):
        weights = random.normal(0, 1.2 / side / inputs**0.5, (count, inputs, side, side))
        return Convolution(weights, random.normal(0, 0.1, count))

    down, up = [layer(planes, widths[0], 5)], []
    for fine, coarse in pairwise(widths):
        down += [layer(fine, coarse, 3), layer(coarse, coarse, 3)]
        up = [layer(coarse, fine, 1), layer(fine, fine, 3), *up]
    head = layer(widths[0], 6, 1), layer(planes, 6, 3), layer(6, 11, 1), layer(11, outputs, 1)
    return SpatialStage(tuple(down), tuple(up), head, 0.4)


def random_model(describer, classes=3, smoothing=None, width=13):
    """Untrained, but with every class likely somewhere in a `mottled` image."""
    sample = described(describer, mottled((48, 48), len(describer.scaling.channels)))
    typical = FeatureStatistics.of(sample.reshape(-1, len(describer.names)).astype(float))
    weights = random_layer(len(describer.names), width).weights / (typical.deviations + 0.2)
    encoder = Affine(weights, -weights @ typical.means, "tanh"), random_layer(width, 5)
    last = random_layer(5, classes)
    numbers = range(255 - classes, 255) if classes > 100 else range(2, 2 * classes + 1, 2)
    legend = Legend(tuple(LabelClass(n, f"class {n}", default_colour(n)) for n in numbers))
    classifier = (Affine(4 * last.weights, last.bias),)
    return Model(legend, describer, encoder, classifier, smoothing or Smoothing(), typical)
