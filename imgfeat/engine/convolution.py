"""Convolutions of stacks of planes, 32 pixels and several output planes at a time."""

from typing import NamedTuple

import numpy as np
from llvmlite.binding import get_host_cpu_features
from numpy.typing import NDArray

from imgfeat.engine.fused_rows import upsample_row
from imgfeat.filters.simd.buffers import (
    ADDRESS,
    CACHE_LINE,
    COLS,
    PITCH,
    PLANE_PITCH,
    ROWS,
    PlaneStack,
    address_of,
)
from imgfeat.filters.simd.compiling import kernel, subroutine
from imgfeat.filters.simd.lanes import LANES, Accumulator, Floats, Int, floats_at, vector_code
from imgfeat.layers import Convolution

# Outputs summed at once: as many as fill half of the vector registers. It changes no result.
_GROUP = 8 if get_host_cpu_features().get("avx512f") else 2
KINDS = (1, 1), (3, 1), (3, 2), (5, 2)  # the sides and strides that are compiled

# The fields of `PackedConvolution.fields`.
_KIND, _SIDE, _STRIDE, _INPUTS, OUTPUTS, _NUMBERS = range(6)


class PackedConvolution(NamedTuple):
    """``numbers`` holds the least output, then for each group its biases and its weights."""

    fields: NDArray[np.int64]
    numbers: NDArray[np.float32]


def pack_convolution(
    layer: Convolution, *, stride: int = 1, relu: bool = True
) -> PackedConvolution:
    """Lay out a layer's weights for the kernel, in groups of outputs."""
    outputs, inputs, side, _ = layer.weights.shape
    rows = np.column_stack([layer.bias, layer.weights.reshape(outputs, -1)])
    groups = np.pad(rows, ((0, -outputs % _GROUP), (0, 0))).reshape(-1, _GROUP, rows.shape[1])
    numbers = np.append(0 if relu else -np.inf, groups.transpose(0, 2, 1)).astype(np.float32)
    kind = KINDS.index((side, stride))
    return PackedConvolution(
        np.array([kind, side, stride, inputs, outputs, address_of(numbers)], np.int64), numbers
    )


def bordered_stack(purpose: str, count: int, rows: int, cols: int) -> PlaneStack:
    """Room for whole groups of planes, each with a border of one sample all round."""
    outer = PlaneStack.in_buffer(purpose, count + -count % _GROUP, rows + 2, cols + CACHE_LINE + 1)
    layout = outer.layout.copy()
    layout[ADDRESS] += layout[PITCH] + CACHE_LINE
    layout[ROWS], layout[COLS] = rows, cols
    return PlaneStack(layout, outer.planes[:count, :, CACHE_LINE - 1 :])


def convolve(layer: PackedConvolution, source: NDArray[np.int64], purpose: str) -> PlaneStack:
    """The result's ``planes`` include its border, which is zero. ``source`` needs a border too."""
    rows, cols = (-(-int(source[axis]) // int(layer.fields[_STRIDE])) for axis in (ROWS, COLS))
    out = bordered_stack(purpose, int(layer.fields[OUTPUTS]), rows, cols)
    _convolve(layer.fields, source, out.layout)
    return out


@vector_code
def _convolve_row(
    kind: Int,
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
    for number, (side, stride) in enumerate(KINDS):
        with kind.equals(number):
            for col in cols.steps(LANES):
                for first in outputs.steps(_GROUP):
                    bias = numbers + 1 + first * (inputs * side**2 + 1)
                    sums = [Accumulator((bias + output).spread()) for output in range(_GROUP)]
                    for plane in inputs.steps():
                        for row in (inputs * 0 + side).steps():
                            start = corner + plane * plane_pitch + row * pitch + col * stride
                            weights = bias + ((plane * side + row) * side + 1) * _GROUP
                            for tap in range(side):
                                values = (start + tap).load()
                                if stride > 1:
                                    following = (start + tap + LANES).load()
                                    values = values.pick(range(0, 2 * LANES, 2), following)
                                for output, total in enumerate(sums):
                                    total.now += values * (weights + tap * _GROUP + output).spread()
                    for output, total in enumerate(sums):
                        at = out + (first + output) * out_pitch + col
                        at.store(total.now.maximum(numbers.spread()))


@subroutine
def convolve_row(
    fields: NDArray[np.int64], source: NDArray[np.int64], row: int, cols: int, out: int, gap: int
) -> None:
    """Write one row of the outputs at the address ``out``, with their planes ``gap`` apart."""
    half, pitch = fields[_SIDE] // 2, source[PITCH]
    corner = source[ADDRESS] + (row * fields[_STRIDE] - half) * pitch - half
    _convolve_row(
        fields[_KIND], corner, pitch, source[PLANE_PITCH], fields[_INPUTS], fields[OUTPUTS],
        fields[_NUMBERS], cols, out, gap,
    )  # fmt: skip


@kernel
def _convolve(fields: NDArray[np.int64], source: NDArray[np.int64], out: NDArray[np.int64]) -> None:
    rows, cols, pitch = out[ROWS], out[COLS], out[PITCH]
    for row in range(-1, rows + 1):
        start, is_inside = out[ADDRESS] + row * pitch, 0 <= row < rows
        if is_inside:
            convolve_row(fields, source, row, cols, start, out[PLANE_PITCH])
        for plane in range(fields[OUTPUTS]):
            line = floats_at(start + plane * out[PLANE_PITCH] - 1)
            for col in range(0, cols + 2, cols + 1 if is_inside else 1):
                line[col] = 0


@vector_code
def _add_repeated(coarse: Floats, cols: Int, out: Floats) -> None:
    for col in cols.steps(LANES):
        repeated = (coarse + (col >> 1)).load().pick(lane // 2 for lane in range(LANES))
        (out + col).store((out + col).load() + repeated)


@kernel
def add_enlarged(coarse: NDArray[np.int64], count: int, fine: NDArray[np.int64]) -> None:
    """Add each sample of ``count`` planes to the 2x2 samples that it stands for."""
    for plane in range(count):
        for row in range(fine[ROWS]):
            start = fine[ADDRESS] + plane * fine[PLANE_PITCH] + row * fine[PITCH]
            source = coarse[ADDRESS] + plane * coarse[PLANE_PITCH] + row // 2 * coarse[PITCH]
            _add_repeated(source, fine[COLS], start)
            floats_at(start)[fine[COLS]] = 0


@vector_code
def add_interpolated(upper: Floats, lower: Floats, cols: Int, out: Floats) -> None:
    """Add the row midway between two of half the resolution, and rectify."""
    for col in cols.steps(LANES):
        context = upsample_row(upper + (col >> 1), lower + (col >> 1))
        (out + col).store(((out + col).load() + context).maximum(0))
