"""Convolutions of stacks of planes, many pixels and several output planes at a time.

A stack holds floats, or *pairs*: two planes in one, in 16-bit fixed point. Pairs take half the time
and memory, and suit the outputs of normalised layers, whose range is known.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.simd.buffers import ADDRESS, COLS, PITCH, PLANE_PITCH, ROWS, address_of
from imgfeat.filters.simd.compiling import subroutine
from imgfeat.filters.simd.lanes import (
    HAS_WIDE_REGISTERS,
    LANES,
    Accumulator,
    Floats,
    Int,
    floats_at,
    vector_code,
)
from imgfeat.filters.simd.pairs import LARGEST, add_pairs, add_products, to_floats, to_pairs
from imgfeat.layers import Convolution

# Pixels and outputs summed at once: as many as fill half of the registers. It changes no result.
_WIDTH, _GROUP = (LANES, 8) if HAS_WIDE_REGISTERS else (16, 4)
_ONE = 256  # in a pair, whose values therefore end at 128
_MOST_WEIGHT_SUM = 2**16 - 1  # of one output's integer weights, so that 32 bits never overflow


class _Kind(NamedTuple):
    side: int
    stride: int
    reads_pairs: bool
    writes_pairs: bool


_KINDS = (
    _Kind(5, 2, False, True),
    _Kind(3, 2, True, True),
    _Kind(3, 1, True, True),
    _Kind(1, 1, True, True),
    _Kind(1, 1, True, False),
    _Kind(3, 1, False, False),
    _Kind(1, 1, False, False),
)

# The fields of `PackedConvolution.fields`. A pair counts as one of the inputs or of the planes.
_KIND, _SIDE, _STRIDE, _INPUTS, OUTPUTS, PLANES, _NUMBERS = range(7)


class PackedConvolution(NamedTuple):
    """``numbers`` holds the least output, then for each group its biases, gains and weights."""

    fields: NDArray[np.int64]
    numbers: NDArray[np.float32]


def pack_convolution(
    layer: Convolution, *, stride: int = 1, relu: bool, reads_pairs: bool, writes_pairs: bool
) -> PackedConvolution:
    """Lay out a layer's weights for the kernel, in groups of outputs."""
    unit, outputs = _ONE if writes_pairs else 1, layer.outputs
    if reads_pairs:
        weights, steps = _in_pairs(layer.weights)
        gains = steps * unit / _ONE
    else:
        weights, gains = (layer.weights * unit).astype(np.float32), np.ones(outputs)
    starts = np.array([layer.bias * unit, gains], np.float32).T
    rows = np.pad(np.c_[starts, weights.reshape(outputs, -1)], ((0, -outputs % _GROUP), (0, 0)))
    groups = rows.reshape(-1, _GROUP, rows.shape[1]).transpose(0, 2, 1)
    numbers = np.append(np.float32(0 if relu else -np.inf), groups)
    kind = _KINDS.index(_Kind(layer.side, stride, reads_pairs, writes_pairs))
    sizes = weights.shape[1], outputs, len(rows) >> writes_pairs
    fields = np.array([kind, layer.side, stride, *sizes, address_of(numbers)], np.int64)
    return PackedConvolution(fields, numbers)


def _in_pairs(weights: NDArray[np.floating]) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """Whole numbers of shape (output, pair of inputs, row, col), and each output's step."""
    sizes = np.abs(weights).reshape(len(weights), -1).astype(np.float64)
    room = _MOST_WEIGHT_SUM - sizes.shape[1] / 2  # rounding may add a half to each
    steps = np.maximum(sizes.sum(axis=1) / room, sizes.max(axis=1) / LARGEST) + 1e-30
    whole = np.rint(weights / steps[:, None, None, None]).astype(np.int16)
    whole = np.pad(whole, ((0, 0), (0, weights.shape[1] % 2), (0, 0), (0, 0)))
    return np.stack([whole[:, ::2], whole[:, 1::2]], axis=-1).view(np.float32)[..., 0], steps


def _weighted_sums(
    kind: _Kind, corner: Floats, pitch: Int, plane_pitch: Int, inputs: Int, group: Floats
) -> list[Accumulator]:
    side, biases = kind.side, [(group + output).spread(_WIDTH) for output in range(_GROUP)]
    sums = [Accumulator(bias.like(0) if kind.reads_pairs else bias) for bias in biases]
    for plane in inputs.steps():
        for row in (inputs * 0 + side).steps():
            start = corner + plane * plane_pitch + row * pitch
            weights = group + ((plane * side + row) * side + 2) * _GROUP
            for tap in range(side):
                values = (start + tap).load(kind.stride * _WIDTH)
                values = values.pick(range(0, values.width, kind.stride))
                for output, total in enumerate(sums):
                    weight = (weights + tap * _GROUP + output).spread(_WIDTH)
                    if kind.reads_pairs:
                        total.now = add_products(total.now, values, weight)
                    else:
                        total.now += values * weight
    for output, total in enumerate(sums if kind.reads_pairs else ()):
        gain, bias = ((group + first + output).spread(_WIDTH) for first in (_GROUP, 0))
        total.now = to_floats(total.now) * gain + bias
    return sums


@vector_code
def _convolve_row(
    number: Int,
    corner: Floats,
    pitch: Int,
    plane_pitch: Int,
    inputs: Int,
    outputs: Int,
    numbers: Floats,
    cols: Int,
    out: Floats,
    out_pitch: Int,
) -> None:
    for kind in _KINDS:
        with number.equals(_KINDS.index(kind)):
            for col in cols.steps(_WIDTH):
                for first in outputs.steps(_GROUP):
                    group = numbers + 1 + first * (inputs * kind.side**2 + 2)
                    start = corner + col * kind.stride
                    sums = _weighted_sums(kind, start, pitch, plane_pitch, inputs, group)
                    planes = [total.now.maximum(numbers.spread(_WIDTH)) for total in sums]
                    if kind.writes_pairs:
                        planes = list(map(to_pairs, planes[::2], planes[1::2]))
                    for index, plane in enumerate(planes):
                        (out + ((first >> int(kind.writes_pairs)) + index) * out_pitch + col).store(
                            plane
                        )


@subroutine
def convolve_row(
    fields: NDArray[np.int64],
    source: NDArray[np.int64],
    place: tuple[int, int, int],
    out: int,
    gap: int,
) -> None:
    """Write the outputs of ``place`` = (row, first col, cols) at ``out``, ``gap`` floats apart."""
    (row, col, cols), half, pitch = place, fields[_SIDE] // 2, source[PITCH]
    corner = source[ADDRESS] + (row * pitch + col) * fields[_STRIDE] - half * (pitch + 1)
    _convolve_row(
        fields[_KIND], corner, pitch, source[PLANE_PITCH], fields[_INPUTS], fields[OUTPUTS],
        fields[_NUMBERS], cols, out, gap,
    )  # fmt: skip


@subroutine
def convolve(fields: NDArray[np.int64], source: NDArray[np.int64], out: NDArray[np.int64]) -> None:
    """Write a stack and a border of zeros around it. ``source`` needs a border too."""
    rows, cols, pitch = out[ROWS], out[COLS], out[PITCH]
    for row in range(-1, rows + 1):
        start, is_inside = out[ADDRESS] + row * pitch, 0 <= row < rows
        if is_inside:
            convolve_row(fields, source, (row, row * 0, cols), start, out[PLANE_PITCH])
        for plane in range(fields[PLANES]):
            line = floats_at(start + plane * out[PLANE_PITCH] - 1)
            for col in range(0, cols + 2, cols + 1 if is_inside else 1):
                line[col] = 0


@vector_code
def _add_repeated(coarse: Floats, cols: Int, out: Floats) -> None:
    for col in cols.steps(LANES):
        repeated = (coarse + (col >> 1)).load().pick(lane // 2 for lane in range(LANES))
        (out + col).store(add_pairs((out + col).load(), repeated))


@subroutine
def add_enlarged(coarse: NDArray[np.int64], count: int, fine: NDArray[np.int64]) -> None:
    """Add each sample of ``count`` planes of pairs to the 2x2 samples that it stands for."""
    for plane in range(count):
        for row in range(fine[ROWS]):
            start = fine[ADDRESS] + plane * fine[PLANE_PITCH] + row * fine[PITCH]
            source = coarse[ADDRESS] + plane * coarse[PLANE_PITCH] + row // 2 * coarse[PITCH]
            _add_repeated(source, fine[COLS], start)
            floats_at(start)[fine[COLS]] = 0
