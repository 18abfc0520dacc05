"""Dense layers with back-propagation, on torch tensors.

These networks are so small that autograd's bookkeeping costs as much as their arithmetic.
All weights live in one vector, so an optimiser's step is a few array operations. Signals are
(unit, row) with a last unit that is always one, so the products take care of the biases.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from imgfeat.extractors.neural.devices import Device
from imgfeat.layers import Activation, Affine, Table


class LayerStack:
    """Consecutive layers. ``backward`` fills their gradients and uses up the last ``forward``."""

    def __init__(self, device: Device, *, by_row: bool) -> None:
        self.device = device
        self.by_row = by_row  # the output lies in memory as targets do, and has no constant unit
        self.weights: list[Tensor] = []  # (output, input + 1)
        self.gradients: list[Tensor] = []
        self.activations: list[Activation] = []
        self._signals: list[Tensor] = []
        self._buffers: dict[int, tuple[list[Tensor], list[Tensor]]] = {}

    def forward(self, inputs: Tensor) -> Tensor:
        self._signals = [inputs, *self._buffers_for(inputs.shape[1])[0]]
        for number, weights in enumerate(self.weights):
            sums = self._signals[number + 1][: len(weights)]
            torch.mm(weights, self._signals[number], out=sums)
            _activate(self.activations[number], sums)
        return self._signals[-1]

    def backward(self, slopes: Tensor, *, to_inputs: bool = True) -> Tensor:
        """From the loss's slopes at the outputs to those at the inputs."""
        earlier = self._buffers_for(slopes.shape[1])[1]
        for number in reversed(range(len(self.weights))):
            _chain(self.activations[number], self._signals[number + 1][: len(slopes)], slopes)
            torch.mm(slopes, self._signals[number].T, out=self.gradients[number])
            if number or to_inputs:
                slopes = torch.mm(self.weights[number][:, :-1].T, slopes, out=earlier[number])
        return slopes

    def layers(self) -> list[Affine]:
        arrays = zip(map(self.device.get, self.weights), self.activations, strict=True)
        return [Affine(both[:, :-1].copy(), both[:, -1].copy(), kind) for both, kind in arrays]

    def _buffers_for(self, rows: int) -> tuple[list[Tensor], list[Tensor]]:
        if rows not in self._buffers:
            zeros = self.device.zeros
            signals = [zeros(len(weights) + 1, rows) + 1 for weights in self.weights]
            if self.by_row:
                signals[-1] = zeros(rows, len(self.weights[-1])).T
            slopes = [zeros(weights.shape[1] - 1, rows) for weights in self.weights]
            self._buffers[rows] = signals, slopes
        return self._buffers[rows]


class DiaboloNetwork:
    """An encoder that feeds a decoder and a classifying head; either may have no layers."""

    def __init__(
        self,
        device: Device,
        encoder: Sequence[Affine],
        decoder: Sequence[Affine] = (),
        head: Sequence[Affine] = (),
    ) -> None:
        self.device = device
        self.encoder, self.head = LayerStack(device, by_row=False), LayerStack(device, by_row=False)
        self.decoder = LayerStack(device, by_row=True)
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


def _activate(activation: Activation, sums: Tensor) -> None:
    if activation == "relu":
        sums.relu_()
    elif activation == "tanh":  # torch's own is seven times slower on some processors
        sums.mul_(2).sigmoid_().mul_(2).sub_(1)
    elif activation == "logistic":
        sums.sigmoid_()


def _chain(activation: Activation, outputs: Tensor, slopes: Tensor) -> None:
    """Multiply ``slopes`` by the activation's derivative, with ``outputs`` as scratch space."""
    if activation == "relu":
        slopes *= outputs.sign_()
    elif activation == "tanh":
        slopes.addcmul_(slopes, outputs.square_(), value=-1)
    elif activation == "logistic":
        slopes *= outputs.addcmul_(outputs, outputs, value=-1)
