"""Plain layers applied to 32 pixels at a time."""

from dataclasses import dataclass
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.bank import Bank
from imgfeat.filters.simd.compiling import subroutine
from imgfeat.filters.simd.lanes import (
    HAS_WIDE_REGISTERS,
    LANES,
    Accumulator,
    Floats,
    Int,
    Lanes,
    floats_at,
    vector_code,
)
from imgfeat.layers import Activation, Affine, Layers, Table, fold_layers, output_width

# Outputs summed at once: enough to keep two multiply-add units busy, and to fit the registers.
GROUP = 6 if HAS_WIDE_REGISTERS else 2
_ACTIVATIONS = get_args(Activation)
IDENTITY, RELU = _ACTIVATIONS.index("identity"), _ACTIVATIONS.index("relu")
_SOFTMAX = len(_ACTIVATIONS)
_NEAREST = _SOFTMAX + 1

# The columns of a table of stages. WEIGHTS and BIAS are places in `Network.numbers`;
# for prototypes they hold the points and their values.
INPUTS, OUTPUTS, WEIGHTS, BIAS, KIND, POINTS, NEIGHBOURS = range(7)


@dataclass(frozen=True, eq=False)
class PackedNetwork:
    """Layers packed for the kernels.

    The first layer is linear in the features, so it is split by grid: each part is applied where
    its features are computed, and only the sums are interpolated.
    """

    bank: Bank
    first: NDArray[np.int64]  # a stage for each grid
    later: NDArray[np.int64]
    numbers: NDArray[np.float32]
    outputs: int
    widest: int


def whole_groups(outputs: int) -> int:
    """A number of outputs, rounded up to whole groups."""
    return -(-outputs // GROUP) * GROUP


def pack(bank: Bank, layers: Layers, *, softmax: bool = False) -> PackedNetwork:
    """Check layers against a bank's features, and lay out their weights for the kernels."""
    output_width(layers, len(bank.names))
    layers = fold_layers(layers)
    head = layers[0] if layers else None
    if isinstance(head, Affine):
        layers = layers[1:]
    else:
        head = Affine(np.eye(len(bank.names)), np.zeros(len(bank.names)))
    numbers: list[Table] = []

    def place(values: Table) -> int:
        numbers.append(values.ravel())
        return sum(map(len, numbers[:-1]))

    def affine(weights: Table, bias: Table, activation: Activation) -> list[int]:
        outputs, inputs = weights.shape
        padding = whole_groups(outputs) - outputs
        groups = np.pad(weights, ((0, padding), (0, 0))).reshape(
            -(-outputs // GROUP), GROUP, inputs
        )
        places = place(groups.transpose(0, 2, 1)), place(np.pad(bias, (0, padding)))
        return [inputs, outputs, *places, _ACTIVATIONS.index(activation), 0, 0]

    first = [
        affine(head.weights[:, bank.feature_grids == grid], head.bias, head.activation)
        for grid in range(bank.coarsest_grid + 1)
    ]
    later, widths = [], [head.outputs]
    for layer in layers:
        if isinstance(layer, Affine):
            later.append(affine(layer.weights, layer.bias, layer.activation))
        else:
            places = place(layer.points), place(layer.values)
            search = [_NEAREST, len(layer.points), layer.neighbours]
            later.append([layer.inputs, layer.outputs, *places, *search])
            widths.append(2 * layer.neighbours + 2)
        widths.append(layer.outputs)
    outputs = widths[-1]
    if softmax:
        later.append([outputs, outputs, 0, 0, _SOFTMAX, 0, 0])
    return PackedNetwork(
        bank,
        np.array(first, np.int64),
        np.array(later, np.int64).reshape(-1, NEIGHBOURS + 1),
        np.concatenate(numbers).astype(np.float32),
        outputs,
        whole_groups(max(widths)),
    )


def weighted_sums(
    starts: list[Lanes], source: Floats, gap: Int, inputs: Int, weights: Floats
) -> list[Lanes]:
    """Add to each of a group's ``starts`` its weighted inputs, which lie ``gap`` floats apart."""
    sums = [Accumulator(start) for start in starts]
    for index in inputs.steps():
        values = (source + gap * index).load()
        for output, running in enumerate(sums):
            running.now += values * (weights + index * GROUP + output).spread()
    return [running.now for running in sums]


def store_group(sums: list[Lanes], kind: Int, out: Floats, gap: Int) -> None:
    """Store sums, rectified here if need be; other activations are left to `activate`."""
    with kind.equals(RELU):
        for output, value in enumerate(sums):
            (out + gap * output).store(value.maximum(0))
    with kind.differs(RELU):
        for output, value in enumerate(sums):
            (out + gap * output).store(value)


@vector_code
def _affine(
    source: Floats, inputs: Int, weights: Floats, bias: Floats, kind: Int, outputs: Int, out: Floats
) -> None:
    gap = inputs * 0 + LANES
    for first in outputs.steps(GROUP):
        starts = [(bias + first + output).spread() for output in range(GROUP)]
        sums = weighted_sums(starts, source, gap, inputs, weights + first * inputs)
        store_group(sums, kind, out + first * LANES, gap)


def _logistic(value: Lanes) -> Lanes:
    return value.like(1) / ((value * -1).exp() + 1)


@vector_code
def _activate(kind: Int, values: Floats, count: Int) -> None:
    curves = {
        "tanh": lambda value: _logistic(value * 2) * 2 - 1,
        "logistic": _logistic,
        "square": lambda value: value * value,
        "log": Lanes.log,
    }
    for name, curve in curves.items():
        with kind.equals(_ACTIVATIONS.index(name)):
            for index in count.steps():
                at = values + index * LANES
                at.store(curve(at.load()))


def softmax(scores: Floats, gap: Int, count: Int, out: Floats, out_gap: Int) -> None:
    """Write the probabilities of ``count`` scores; those of one pixel lie a gap apart."""
    highest = Accumulator(scores.load())
    for index in count.steps():
        highest.now = highest.now.maximum((scores + index * gap).load())
    whole = Accumulator(highest.now.like(0))
    for index in count.steps():
        odds = ((scores + index * gap).load() - highest.now).exp()
        (out + index * out_gap).store(odds)
        whole.now += odds
    share = whole.now.like(1) / whole.now
    for index in count.steps():
        (out + index * out_gap).store((out + index * out_gap).load() * share)


_softmax = vector_code(softmax)


@vector_code
def _nearest(
    source: Floats, inputs: Int, points: Floats, count: Int, neighbours: Int, ranks: Floats
) -> None:
    """Fill ``ranks`` with pairs of distance and point number, nearest first."""
    zero = source.load().like(0)
    for rank in neighbours.steps():
        (ranks + rank * (2 * LANES)).store(zero + np.inf)
        (ranks + rank * (2 * LANES) + LANES).store(zero)
    counted = Accumulator(zero)
    for point in count.steps():
        distance, number = Accumulator(zero), Accumulator(counted.now)
        for index in inputs.steps():
            gap = (source + index * LANES).load() - (points + point * inputs + index).spread()
            distance.now += gap * gap
        for rank in neighbours.steps():
            at = ranks + rank * (2 * LANES)
            held, held_number, offered = at.load(), (at + LANES).load(), distance.now
            at.store(held.minimum(offered))
            (at + LANES).store(held.if_above(offered, number.now, held_number))
            distance.now = held.maximum(offered)
            number.now = held.if_above(offered, held_number, number.now)
        counted.now += 1


@subroutine
def _mean_values(ranks: int, neighbours: int, values: int, outputs: int, out: int) -> None:
    means = floats_at(out)
    for at in range(outputs * LANES):
        means[at] = 0
    for rank in range(neighbours):
        for lane in range(LANES):
            chosen = floats_at(
                values + int(floats_at(ranks)[(2 * rank + 1) * LANES + lane]) * outputs
            )
            for output in range(outputs):
                means[output * LANES + lane] += chosen[output] / np.float32(neighbours)


@subroutine
def later_layers(
    first_kind: int, width: int, later: NDArray[np.int64], numbers: int, block: int, widest: int
) -> int:
    """Carry the first layer's sums at ``block`` through the rest; gives the outputs' address.

    ``block`` has room for three times ``widest`` values.
    """
    source, out, ranks = block, block + widest * LANES, block + 2 * widest * LANES
    kind = first_kind
    for stage in range(len(later) + 1):
        _activate(kind, source, width)
        if stage == len(later):
            break
        kind, inputs, width = later[stage, KIND], width, later[stage, OUTPUTS]
        weights, bias = numbers + later[stage, WEIGHTS], numbers + later[stage, BIAS]
        if kind == _SOFTMAX:
            _softmax(source, LANES, width, out, LANES)
        elif kind == _NEAREST:
            neighbours = later[stage, NEIGHBOURS]
            _nearest(source, inputs, weights, later[stage, POINTS], neighbours, ranks)
            _mean_values(ranks, neighbours, bias, width, out)
        else:
            _affine(source, inputs, weights, bias, kind, width, out)
        source, out = out, source
    return source
