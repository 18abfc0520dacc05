"""First weights: the five steps from a linear mapping (thesis 3.3.1), or random ones."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from imgfeat.layers import Activation, Affine, Table

LayerSizes = Sequence[tuple[int, Activation]]  # of each layer before the output

_RELU_LIFT = 3.0  # standard deviations that keep a lone rectifier on its slope


def linear_start(
    mapping: Affine, reconstruction: Affine, shape: LayerSizes, *, spread: float
) -> list[Affine]:
    """Steps 2 to 4: a deep network that equals ``reconstruction(mapping(x))`` in its linear range.

    ``mapping`` gives codes of unit variance. Each layer holds copies of them with standard
    deviation ``spread``, and the next layer averages the copies back.
    """
    layers, reading = [], mapping
    for units, activation in shape:
        writing, next_reading = _copies(mapping.outputs, units, activation, spread)
        layers.append(_join_layers(reading, writing))
        reading = next_reading
    return [*layers, _join_layers(reading, reconstruction)]


def with_noise(layers: Sequence[Affine], share: float, rng: np.random.Generator) -> list[Affine]:
    """Step 5: normal noise of ``share`` times each layer's mean absolute weight."""
    noisy = []
    for layer in layers:
        size = share * np.abs(layer.weights).mean()
        weights, bias = rng.normal(layer.weights, size), rng.normal(layer.bias, size)
        noisy.append(Affine(weights, bias, layer.activation))
    return noisy


def random_start(
    inputs: int, shape: LayerSizes, outputs: int, rng: np.random.Generator
) -> list[Affine]:
    """Uniform weights and biases within one over the root of a layer's inputs."""
    layers = []
    chain: LayerSizes = [(inputs, "identity"), *shape, (outputs, "identity")]
    for (before, _), (units, activation) in pairwise(chain):
        values = rng.uniform(-1, 1, (units, before + 1)) / np.sqrt(before)
        layers.append(Affine(values[:, :-1], values[:, -1], activation))
    return layers


def nguyen_widrow_start(
    rows: Table, shape: LayerSizes, outputs: int, rng: np.random.Generator
) -> list[Affine]:
    """The rule of MATLAB's ``newff`` for tanh units, which is the thesis's random start.

    The sloping parts of a layer's units, from -2 to 2, are spread over the range of its inputs.
    Linear layers get uniform weights and biases between -1 and 1.
    """
    low, high = rows.min(axis=0), rows.max(axis=0)
    middle, reach = (high + low) / 2, np.where(high > low, (high - low) / 2, 1)
    layers = []
    chain: LayerSizes = [*shape, (outputs, "identity")]
    for units, activation in chain:
        weights, bias = rng.uniform(-1, 1, (units, len(middle))), rng.uniform(-1, 1, units)
        if activation != "identity":
            length = 2 * 0.7 * units ** (1 / len(middle))
            weights *= length / np.linalg.norm(weights, axis=1, keepdims=True) / reach
            bias = length * np.linspace(-1, 1, units) * np.sign(weights[:, 0]) - weights @ middle
        layers.append(Affine(weights, bias, activation))
        middle, reach = np.zeros(units), np.ones(units)
    return layers


def _copies(codes: int, units: int, activation: Activation, spread: float) -> tuple[Affine, Affine]:
    """A layer that holds copies of the codes, and the linear layer that reads them back."""
    unit = np.arange(units)
    holds = np.equal.outer(unit % codes, np.arange(codes)).astype(np.float64)
    writing = holds * (1 if activation == "identity" else spread)
    bias, at_rest, slope = np.zeros(units), np.zeros(units), 1.0
    if activation == "logistic":
        at_rest, slope = np.full(units, 0.5), 0.25
    if activation == "relu":  # z = relu(z) - relu(-z), so copies alternate in sign
        writing[unit // codes % 2 == 1] *= -1
        bias = at_rest = _RELU_LIFT * spread * (holds @ (holds.sum(axis=0) == 1))
    same_sign = np.where(writing > 0, (writing > 0).sum(axis=0), (writing < 0).sum(axis=0))
    reading = np.divide(1, slope * writing * same_sign, where=holds > 0, out=np.zeros_like(holds)).T
    return Affine(writing, bias, activation), Affine(reading, -reading @ at_rest)


def _join_layers(first: Affine, second: Affine) -> Affine:
    bias = second.weights @ first.bias + second.bias
    return Affine(second.weights @ first.weights, bias, second.activation)
