"""Fitting a descriptor to a sample of a collection."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.describing import Describer
from imgfeat.errors import ImgfeatError
from imgfeat.filters.bank import Bank, bank_named
from imgfeat.images.normalisation import Scaling
from imgfeat.index.boxes import SIDES, STEP
from imgfeat.index.descriptor import Descriptor, unit_looks
from imgfeat.layers import Affine, Table, apply_layers, fold_layers
from imgfeat.model import Model
from imgfeat.model.prepared import PreparedImage

_LEVELS = 4
_LEVEL_FADING = 0.6  # coarse levels tell more of a region's surroundings than of the region
_LOOKS, _PRETRAINED_LOOKS = 32, 64
_DIABOLO_WIDENING = 1.5  # its inputs, to its bottleneck
_PRETRAINED_WEIGHT = 3.0
_WHITENING = 0.25  # 1 would give every direction the same variance, and noise too much of it
_LEAST_DEVIATION = 0.02
# Where height explains this share of how regions look, the pictures have a top and a bottom.
_UPRIGHT_SHARE = 0.004
_HEIGHT_WEIGHT = 0.8
_FEWEST_UPRIGHT = 12


class RegionSample(NamedTuple):
    """Some of the smallest regions of one plane."""

    features: Table  # (region, feature)
    places: Table  # (region, 2): down and across, from 0 to 1


def describer_for(scaling: Scaling, bank: str) -> Describer:
    """The index has a bank of its own, as a model's holds only what its classes need."""
    try:
        named = bank_named(bank, scaling.channels, levels=_LEVELS)
    except LookupError as error:
        raise ImgfeatError(f"--bank {bank}: {error}.") from error
    return Describer(named.with_min_grid(STEP.bit_length() - 1), scaling)


def bank_name_for(model: Model | None) -> str:
    """The bank that an index takes unless it is given one."""
    return "dino" if model and model.describer.bank.is_pretrained else "default"


def sample_regions(
    describer: Describer, plane: PreparedImage, count: int, seed: int
) -> RegionSample:
    """The mean features of regions at random places, in a few blocks if the image is large."""
    raster, rng = plane.working, np.random.default_rng(seed)
    shape, side = np.array(raster.shape), SIDES[0]
    block = np.minimum(shape, SIDES[-1])
    blocks = int(min(np.ceil(shape.prod() / block.prod()), max(count // 64, 1)))
    corners = rng.integers(0, shape - block + 1, (blocks, 2)).repeat(-(-count // blocks), axis=0)
    corners = (corners + rng.integers(0, (block - side).clip(0) + 1, corners.shape)) // STEP * STEP
    offsets = np.indices((side // STEP,) * 2).reshape(2, -1).T * STEP
    points = np.minimum(corners[:, None] + offsets, shape - 1).reshape(-1, 2)
    features = describer.at(raster, points[:, 0], points[:, 1], plane.normalisation)
    features = features.reshape(len(corners), len(offsets), -1)
    known = ~np.isnan(features[..., :1])
    sums, kept = features.sum(axis=1, where=known), known.any(axis=(1, 2))
    return RegionSample(sums[kept] / known[kept].sum(axis=1), (corners[kept] + side / 2) / shape)


def fit_descriptor(
    describer: Describer, sample: Sequence[RegionSample], model: Model | None
) -> Descriptor:
    """With no model, a diabolo network learns the looks without labels."""
    features = np.concatenate([part.features for part in sample]).astype(np.float64)
    pretrained = _pretrained_columns(describer.bank)
    size = min(_PRETRAINED_LOOKS if pretrained.any() else _LOOKS, features.shape[1])
    levels = np.array([entry.level for entry in describer.bank.entries])[describer.bank.owners]
    weights = np.where(pretrained, _PRETRAINED_WEIGHT, _LEVEL_FADING**levels)
    weights /= features.std(axis=0).clip(_LEAST_DEVIATION)
    squeeze: tuple[Affine, ...] = ()
    if model:
        projection = _principal(features, weights, size, _WHITENING)
    else:
        projection = _principal(features, weights, int(size * _DIABOLO_WIDENING), 0)
        squeeze = _diabolo(projection(features), size)
    looks = unit_looks(apply_layers((projection, *squeeze), features))
    is_photograph = describer.scaling.is_rgb and len(sample) >= _FEWEST_UPRIGHT
    height_weight = _height_weight(looks, sample) if is_photograph else 0.0
    return Descriptor(describer, projection, squeeze, height_weight, model, len(sample))


def _pretrained_columns(bank: Bank) -> NDArray[np.bool_]:
    return np.array([bool(entry.weights) for entry in bank.entries])[bank.owners]


def _principal(rows: Table, weights: Table, count: int, whitening: float) -> Affine:
    """The leading components of weighted columns, scaled to a mean squared length of 1."""
    centre = rows.mean(axis=0)
    centred = (rows - centre) * weights
    variances, directions = np.linalg.eigh(centred.T @ centred / len(rows))
    variances = variances[::-1][:count].clip(0) + 1e-3 * variances.mean() + 1e-6
    gains = variances ** (-whitening / 2)
    gains /= np.sqrt((variances * gains**2).sum())
    matrix = directions[:, ::-1][:, :count].T * gains[:, None] * weights
    return Affine(matrix.astype(np.float32), (-matrix @ centre).astype(np.float32))


def _diabolo(rows: Table, size: int) -> tuple[Affine, ...]:
    from imgfeat.extractors import Diabolo

    # A little noise gives the network every direction to learn, even from one flat picture.
    rng = np.random.default_rng(0)
    rows = np.resize(rows, (max(len(rows), 1024), rows.shape[1]))
    rows = rows + rng.normal(0, 0.02, rows.shape)
    network = Diabolo(size, standardise=False, start="pca", steps=400, input_noise=0.6).fit(rows)
    # A bottleneck has no natural scale, so its features get that of the rows that they stand for.
    codes = np.column_stack([network.transform(rows), np.ones(len(rows))])
    back = np.linalg.lstsq(codes, rows, rcond=1e-4)[0]
    metric = _principal(codes @ back, np.ones(rows.shape[1]), size, _WHITENING)
    layers = fold_layers((*network.layers(), Affine(back[:-1].T, back[-1]), metric))
    return tuple(
        Affine(layer.weights.astype(np.float32), layer.bias.astype(np.float32), layer.activation)
        for layer in layers
        if isinstance(layer, Affine)
    )


def _height_weight(looks: Table, sample: Sequence[RegionSample]) -> float:
    """Height counts only if looks change with it alike in different pictures.

    Changes from left to right show how much of that is chance, or a camera that never moves.
    """
    slopes = []
    ends = np.cumsum([len(part.places) for part in sample])[:-1]
    for own, part in zip(np.split(looks, ends), sample, strict=True):
        slopes.append((part.places - part.places.mean(axis=0)).T @ own / len(own))
    pairs = np.einsum("pal,qal->apq", slopes, slopes)[:, *np.triu_indices(len(sample), 1)]
    spread = np.mean([part.places.var(axis=0) for part in sample], axis=0) * looks.var(axis=0).sum()
    down, across = pairs / (spread[:, None] + 1e-9)  # shares of the variance, by pair of pictures
    surely = down.mean() - 2 * down.std() / np.sqrt(len(down)) - max(across.mean(), 0)
    return float(np.interp(surely, (0, _UPRIGHT_SHARE), (0, _HEIGHT_WEIGHT)))
