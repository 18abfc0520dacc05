"""Dense layers with back-propagation, on NumPy or, for an accelerator, on torch.

These networks are so small that a framework's bookkeeping costs as much as their arithmetic.
All weights live in one vector, so an optimiser's step is a few array operations. Signals are
(unit, row) with a last unit that is always one, so the products take care of the biases.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.layers import Activation, Affine, Table

Array = Any  # a NumPy array or a torch tensor


class Device:
    """Where arrays live. ``xp`` is NumPy for ``cpu``, and torch for any other of its devices."""

    def __init__(self, name: str = "cpu") -> None:
        self.name = name
        self.xp: Any = np
        if name != "cpu":
            import torch

            self.xp = torch
            try:
                self.zeros(1)
            except (AssertionError, RuntimeError) as error:  # a build without CUDA asserts
                cause = str(error).splitlines()[0]
                raise ImgfeatError(f"Device {name!r} is not usable ({cause}). Use cpu.") from error

    def put(self, array: NDArray[Any]) -> Array:
        if array.dtype.kind == "f":
            array = array.astype(np.float32, copy=False)
        return self.xp.asarray(array, device=self.name)

    def get(self, array: Array) -> Table:
        return np.asarray(self.xp.asarray(array, device="cpu")).astype(np.float64)

    def zeros(self, *shape: int) -> Array:
        return self.xp.zeros(shape, dtype=self.xp.float32, device=self.name)


class Stack:
    """Consecutive layers. ``backward`` fills their gradients and uses up the last ``forward``."""

    def __init__(self, device: Device, *, by_row: bool) -> None:
        self.device = device
        self.by_row = by_row  # the output lies in memory as targets do, and has no constant unit
        self.weights: list[Array] = []  # (output, input + 1)
        self.gradients: list[Array] = []
        self.activations: list[Activation] = []
        self._signals: list[Array] = []
        self._buffers: dict[int, tuple[list[Array], list[Array]]] = {}

    def forward(self, inputs: Array) -> Array:
        xp = self.device.xp
        self._signals = [inputs, *self._buffers_for(inputs.shape[1])[0]]
        for number, weights in enumerate(self.weights):
            sums = self._signals[number + 1][: len(weights)]
            xp.matmul(weights, self._signals[number], out=sums)
            _activate(xp, self.activations[number], sums)
        return self._signals[-1]

    def backward(self, slopes: Array, *, to_inputs: bool = True) -> Array:
        """From the loss's slopes at the outputs to those at the inputs."""
        xp = self.device.xp
        earlier = self._buffers_for(slopes.shape[1])[1]
        for number in reversed(range(len(self.weights))):
            _chain(self.activations[number], self._signals[number + 1][: len(slopes)], slopes)
            xp.matmul(slopes, self._signals[number].T, out=self.gradients[number])
            if number or to_inputs:
                slopes = xp.matmul(self.weights[number][:, :-1].T, slopes, out=earlier[number])
        return slopes

    def layers(self) -> list[Affine]:
        arrays = zip(map(self.device.get, self.weights), self.activations, strict=True)
        return [Affine(both[:, :-1].copy(), both[:, -1].copy(), kind) for both, kind in arrays]

    def _buffers_for(self, rows: int) -> tuple[list[Array], list[Array]]:
        if rows not in self._buffers:
            zeros = self.device.zeros
            signals = [zeros(len(weights) + 1, rows) + 1 for weights in self.weights]
            if self.by_row:
                signals[-1] = zeros(rows, len(self.weights[-1])).T
            slopes = [zeros(weights.shape[1] - 1, rows) for weights in self.weights]
            self._buffers[rows] = signals, slopes
        return self._buffers[rows]


class Network:
    """An encoder that feeds a decoder and a classifying head; either may have no layers."""

    def __init__(
        self,
        device: Device,
        encoder: Sequence[Affine],
        decoder: Sequence[Affine] = (),
        head: Sequence[Affine] = (),
    ) -> None:
        self.device = device
        self.encoder, self.head = Stack(device, by_row=False), Stack(device, by_row=False)
        self.decoder = Stack(device, by_row=True)
        size = sum(layer.outputs * (layer.inputs + 1) for layer in (*encoder, *decoder, *head))
        self.weights, self.gradient = device.zeros(size), device.zeros(size)
        at = 0
        for stack, layers in (self.encoder, encoder), (self.decoder, decoder), (self.head, head):
            for layer in layers:
                values = np.column_stack([layer.weights, layer.bias])
                part = slice(at, at := at + values.size)
                self.weights[part] = device.put(values.ravel())
                stack.weights.append(self.weights[part].reshape(values.shape))
                stack.gradients.append(self.gradient[part].reshape(values.shape))
                stack.activations.append(layer.activation)


def network_inputs(rows: Table, centre: Table, scale: Table) -> NDArray[np.float32]:
    """(row, feature + 1): the scaled rows and a column of ones."""
    inputs = np.empty((len(rows), rows.shape[1] + 1), np.float32)
    np.subtract(rows, centre.astype(rows.dtype), out=inputs[:, :-1])
    inputs[:, -1] = 1
    inputs /= np.append(scale, 1).astype(np.float32)
    return inputs


def _activate(xp: Any, activation: Activation, sums: Array) -> None:
    if activation == "relu":
        xp.clip(sums, 0, None, out=sums)
    elif activation == "tanh":
        xp.tanh(sums, out=sums)
    elif activation == "logistic":
        sums *= 0.5
        xp.tanh(sums, out=sums)
        sums += 1
        sums *= 0.5


def _chain(activation: Activation, outputs: Array, slopes: Array) -> None:
    """Multiply ``slopes`` by the activation's derivative, with ``outputs`` as scratch space."""
    if activation == "relu":
        slopes *= outputs > 0
    elif activation != "identity":
        if activation == "logistic":  # o(1 - o), where tanh has 1 - o²
            slopes *= outputs
        else:
            outputs *= outputs
        outputs *= slopes
        slopes -= outputs
