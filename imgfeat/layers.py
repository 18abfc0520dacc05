"""Fitted extractors and classifiers as plain arrays: all that a model file and the engine know."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError

Table = NDArray[np.floating[Any]]  # (sample, feature)
Activation = Literal["identity", "relu", "tanh", "logistic", "square", "log"]

ACTIVATIONS: dict[Activation, Callable[[Table], Table]] = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "logistic": lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),
    "square": np.square,
    "log": np.log,
}


@dataclass(frozen=True, eq=False)
class Affine:
    """``activation(weights @ x + bias)``."""

    weights: Table  # (output, input)
    bias: Table  # (output,)
    activation: Activation = "identity"

    @property
    def is_sound(self) -> bool:
        fits = self.weights.ndim == 2 and self.bias.shape == self.weights.shape[:1]
        return fits and self.activation in ACTIVATIONS

    @property
    def inputs(self) -> int:
        return int(self.weights.shape[1])

    @property
    def outputs(self) -> int:
        return int(self.weights.shape[0])

    def __call__(self, rows: Table) -> Table:
        return ACTIVATIONS[self.activation](rows @ self.weights.T + self.bias)


@dataclass(frozen=True, eq=False)
class Prototypes:
    """The mean of the ``values`` of the points nearest to ``x``."""

    points: Table  # (prototype, input)
    values: Table  # (prototype, output)
    neighbours: int = 1

    @property
    def is_sound(self) -> bool:
        fits = self.points.ndim == self.values.ndim == 2 and len(self.points) == len(self.values)
        return fits and type(self.neighbours) is int and 1 <= self.neighbours <= len(self.points)

    @property
    def inputs(self) -> int:
        return int(self.points.shape[1])

    @property
    def outputs(self) -> int:
        return int(self.values.shape[1])

    def __call__(self, rows: Table) -> Table:
        from sklearn.neighbors import KDTree  # slow to import, and the engine has its own search

        nearest = KDTree(self.points).query(rows, self.neighbours, return_distance=False)
        means: Table = self.values[nearest].mean(axis=1)
        return means


@dataclass(frozen=True, eq=False)
class Convolution:
    """A square of weights that slides over planes, as in ``torch.nn.functional.conv2d``."""

    weights: NDArray[np.floating[Any]]  # (output, input, row, col)
    bias: NDArray[np.floating[Any]]  # (output,)

    @property
    def is_sound(self) -> bool:
        shape = self.weights.shape
        return (
            len(shape) == 4
            and shape[2] == shape[3]
            and 0 not in shape
            and self.bias.shape == shape[:1]
        )

    @property
    def outputs(self) -> int:
        return int(self.weights.shape[0])

    @property
    def inputs(self) -> int:
        return int(self.weights.shape[1])

    @property
    def side(self) -> int:
        return int(self.weights.shape[2])


Layer = Affine | Prototypes
Layers = tuple[Layer, ...]


def output_width(layers: Sequence[Layer], inputs: int) -> int:
    """How many values come out; raises `ImgfeatError` unless each layer fits the one before."""
    for number, layer in enumerate(layers, 1):
        if not (layer.is_sound and layer.inputs == inputs and layer.outputs):
            raise ImgfeatError(f"Layer {number} does not fit the {inputs} values that reach it.")
        inputs = layer.outputs
    return inputs


def apply_layers(layers: Sequence[Layer], rows: Table) -> Table:
    """Take rows of shape (sample, feature) through the layers in turn."""
    for layer in layers:
        rows = layer(rows)
    return rows


def fold_layers(layers: Sequence[Layer]) -> Layers:
    """The same mapping, with a linear layer merged into the next where that is less work."""
    merged: list[Layer] = []
    for layer in layers:
        last = merged[-1] if merged else None
        if (
            isinstance(last, Affine)
            and isinstance(layer, Affine)
            and last.activation == "identity"
            and last.inputs * layer.outputs <= last.weights.size + layer.weights.size
        ):
            bias = layer.weights @ last.bias + layer.bias
            merged[-1] = Affine(layer.weights @ last.weights, bias, layer.activation)
        else:
            merged.append(layer)
    return tuple(merged)
