"""The spatial stage's network in torch, with all its weights in one vector."""

import math
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from imgfeat.layers import Convolution

WIDTHS = 16, 32, 32, 32  # planes on levels 1 to 4
MARGIN = 2  # that the first layer needs around a patch
_HEAD_WIDTH = 16
_EPSILON = 1e-5

StageLayers = tuple[tuple[Convolution, ...], tuple[Convolution, ...], tuple[Convolution, ...]]
BatchStatistics = dict[int, tuple[Tensor, Tensor]]  # each normalised layer's means and variances


class _LayerShape(NamedTuple):
    outputs: int
    side: int
    inputs: int
    is_normalised: bool = False

    @property
    def matrix(self) -> tuple[int, int]:
        return self.outputs, self.side**2 * self.inputs


class HeadPixels(NamedTuple):
    """The pixels of a batch at which the head is computed."""

    corners: Tensor  # (4, pixel): the level-1 samples around each, counted through the batch
    windows: Tensor  # (pixel, 3 * 3 * plane)


class UNet:
    """The layers of `SpatialStage`, in its order.

    The vector starts with the hidden layers' matrices, in runs of one shape; see `matrices`.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        down = [_LayerShape(WIDTHS[0], 5, inputs, True)]
        up: list[_LayerShape] = []
        for fine, coarse in pairwise(WIDTHS):
            down += [_LayerShape(coarse, 3, fine, True), _LayerShape(coarse, 3, coarse, True)]
            up = [_LayerShape(fine, 1, coarse), _LayerShape(fine, 3, fine, True), *up]
        width = _HEAD_WIDTH
        head = (width, 1, WIDTHS[0]), (width, 3, inputs), (width, 1, width), (outputs, 1, width)
        self._shapes = [*down, *up, *(_LayerShape(*each) for each in head)]
        self._down = len(down)
        hidden = sorted(range(len(self._shapes) - 1), key=lambda n: self._shapes[n].matrix)
        self._order = [*hidden, len(hidden)]
        runs = groupby(self._shapes[number].matrix for number in hidden)
        self.matrices = [(len(list(run)), *matrix) for matrix, run in runs]

    def initial_weights(self, rng: np.random.Generator) -> NDArray[np.float32]:
        shapes = [self._shapes[number] for number in self._order]
        parts = [rng.uniform(-1, 1, each.matrix).ravel() / each.matrix[1] ** 0.5 for each in shapes]
        parts += [np.zeros(each.outputs) for each in self._shapes]
        parts += [np.ones(each.outputs) for each in self._shapes if each.is_normalised]
        return np.concatenate(parts, dtype=np.float32)

    def split(self, weights: Tensor) -> list[Tensor]:
        """Views of the vector, in its order: matrices, then biases, then gains."""
        shapes = [self._shapes[number] for number in self._order]
        sizes = [math.prod(each.matrix) for each in shapes]
        sizes += [each.outputs for each in self._shapes]
        sizes += [each.outputs for each in self._shapes if each.is_normalised]
        return list(weights.split(sizes))

    def new_statistics(self, like: Tensor) -> BatchStatistics:
        shapes = {n: each.outputs for n, each in enumerate(self._shapes) if each.is_normalised}
        return {n: (like.new_zeros(size), like.new_ones(size)) for n, size in shapes.items()}

    def context(
        self,
        parts: list[Tensor],
        patches: Tensor,
        kept: BatchStatistics | None = None,
        rate: float = 0,
    ) -> Tensor:
        """(sample, plane) on level 1, of patches (patch, row, col, plane) that have a `MARGIN`.

        The batch's own statistics normalise it, and move the ``kept`` ones by ``rate``. With a
        rate of 0 those normalise it instead.
        """

        def layer(number: int, x: Tensor, stride: int = 1) -> Tensor:
            weights, bias, gain = self._layer(parts, number)
            padding = self._shapes[number].side // 2 if number else 0
            if gain is None:
                return functional.conv2d(x, weights, bias)
            x = functional.conv2d(x, weights, None, stride, padding)
            mean, variance = kept[number] if kept else (None, None)
            return functional.batch_norm(
                x, mean, variance, gain, bias, not kept or rate > 0, rate, _EPSILON
            ).relu_()

        levels = [layer(0, patches.permute(0, 3, 1, 2), 2)]
        for number in range(1, self._down, 2):
            levels.append(layer(number + 1, layer(number, levels[-1], 2)))
        x = levels.pop()
        for number in range(self._down, len(self._shapes) - 4, 2):
            enlarged = functional.interpolate(layer(number, x), scale_factor=2.0)
            x = layer(number + 1, enlarged + levels.pop())
        return x.permute(0, 2, 3, 1).flatten(0, 2)

    def head(self, parts: list[Tensor], context: Tensor, pixels: HeadPixels) -> Tensor:
        """(pixel, output). Few pixels have labels, so it is computed for those alone."""

        def layer(number: int, x: Tensor) -> Tensor:
            weights, bias, _ = self._layer(parts, len(self._shapes) + number)
            return functional.linear(x, weights.permute(0, 2, 3, 1).flatten(1), bias)

        around = context.index_select(0, pixels.corners.ravel()).view(4, -1, context.shape[1])
        x = (layer(-4, around.mean(0)) + layer(-3, pixels.windows)).relu_()
        return layer(-1, layer(-2, x).relu_())

    def export(self, weights: Tensor, statistics: BatchStatistics) -> StageLayers:
        """Plain arrays, with the normalisation folded in."""
        parts, layers = self.split(weights), []
        for number in range(len(self._shapes)):
            kernel, bias, gain = self._layer(parts, number)
            if gain is not None:
                mean, variance = statistics[number]
                gain = gain * (variance + _EPSILON).rsqrt()
                kernel, bias = kernel * gain.view(-1, 1, 1, 1), bias - mean * gain
            layers.append(Convolution(kernel.cpu().numpy().copy(), bias.cpu().numpy().copy()))
        return tuple(layers[: self._down]), tuple(layers[self._down : -4]), tuple(layers[-4:])

    def _layer(self, parts: list[Tensor], number: int) -> tuple[Tensor, Tensor, Tensor | None]:
        shape, count = self._shapes[number], len(self._shapes)
        weights = parts[self._order.index(number)].view(shape.outputs, shape.side, shape.side, -1)
        gain = None
        if shape.is_normalised:
            gain = parts[2 * count + sum(each.is_normalised for each in self._shapes[:number])]
        return weights.permute(0, 3, 1, 2), parts[count + number], gain
