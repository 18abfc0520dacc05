"""The spatial stage: a small U-shaped convolutional network, mixed with the diabolo's scores."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from imgfeat.engine.argmax import interpolate
from imgfeat.engine.convolution import (
    OUTPUTS,
    PLANES,
    PackedConvolution,
    add_enlarged,
    convolve,
    convolve_row,
    pack_convolution,
)
from imgfeat.engine.fused_rows import upsample_row
from imgfeat.engine.packed_network import softmax
from imgfeat.engine.scoring import ClassScores, PixelScorer
from imgfeat.engine.smoothing import Smoothing
from imgfeat.engine.tile import Tile
from imgfeat.errors import ImgfeatError
from imgfeat.filters.pyramid import MOST_SKIPPED_LEVELS
from imgfeat.filters.simd.buffers import (
    ADDRESS,
    CACHE_LINE,
    COLS,
    PITCH,
    PLANE_PITCH,
    ROWS,
    PlaneStack,
    address_of,
    buffer,
    pitch_for,
)
from imgfeat.filters.simd.compiling import kernel
from imgfeat.filters.simd.lanes import LANES, Floats, Int, floats_at, vector_code
from imgfeat.layers import Convolution
from imgfeat.windows import Window

_MOST_LEVELS, _MOST_PLANES = 6, 512
_ALIGNMENT = 1 << MOST_SKIPPED_LEVELS  # rows start on a sample of any grid that the diabolo has
_STRETCH = 4 * LANES  # pixels that pass through the head together, within the fastest cache
_LEAST_PROBABILITY = 1e-4  # of the diabolo's, so that it can never overrule the network outright


@dataclass(frozen=True, eq=False)
class SpatialStage:
    """The network as plain arrays. Level n has a sample at every ``2**n``-th pixel of the image.

    Attributes
    ----------
    down
        A 5x5 layer from the image's first planes to level 1; then for each further level a 3x3
        layer that halves, and a 3x3 layer that does not.
    up
        For each level on the way back to level 1, a linear 1x1 layer whose result is added to the
        level's own planes, and a 3x3 layer.
    head
        A linear 1x1 layer on level 1, interpolated and added to a 3x3 layer on the image's planes;
        then two 1x1 layers. They give each class's score, and may give an object's interior last.
    diabolo_weight
        Of the diabolo's log-probabilities, which are added to the scores.
    smoothing
        Of the mixture, at every pixel.
    """

    down: tuple[Convolution, ...]
    up: tuple[Convolution, ...]
    head: tuple[Convolution, ...]
    diabolo_weight: float
    smoothing: Smoothing = field(default_factory=Smoothing)

    def __post_init__(self) -> None:
        layers, steps = (*self.down, *self.up, *self.head), len(self.up) // 2
        sides = [5, *[3, 3] * steps, *[1, 3] * steps, 1, 3, 1, 1]
        fits = (
            (len(self.down), len(self.head)) == (2 * steps + 1, 4)
            and steps < _MOST_LEVELS
            and all(layer.is_sound and layer.outputs <= _MOST_PLANES for layer in layers)
            and [layer.side for layer in layers] == sides
            and 0 <= self.diabolo_weight <= 10
        )
        if fits:
            inputs = [self.inputs, *(layer.outputs for layer in layers[:-1])]
            inputs[-3] = self.inputs
            added = [layer.outputs for layer in (*self.up[::2], self.head[0])]
            targets = [layer.outputs for layer in (*self.down[-3::-2], self.head[1])]
            fits = [layer.inputs for layer in layers] == inputs and added == targets
        if not fits:
            raise ImgfeatError("The layers of the spatial stage do not fit each other.")

    @property
    def inputs(self) -> int:
        return self.down[0].inputs

    @property
    def outputs(self) -> int:
        return self.head[-1].outputs

    @property
    def step(self) -> int:
        """Pixels between the samples of the coarsest level."""
        return 2 << len(self.up) // 2

    @property
    def reach(self) -> int:
        """In pixels: three steps on the way down, and two on the way up."""
        return 5 * self.step


class _PackedStage(NamedTuple):
    fields: NDArray[np.int64]  # a row for each layer; the last four are the head
    sizes: tuple[tuple[int, int], ...]  # the level and planes of each layer before the head
    layers: list[PackedConvolution]  # the memory that the fields point into


@dataclass(frozen=True, eq=False)
class SpatialScorer:
    pixels: PixelScorer
    stage: SpatialStage

    @property
    def spread(self) -> int:
        beyond_bank = self.stage.reach + self.stage.step - self.pixels.bank.reach
        return self.stage.smoothing.reach + 2 * _ALIGNMENT + max(self.pixels.spread, beyond_bank)

    def scores(self, tile: Tile, window: Window) -> ClassScores:
        stage = self.stage
        top, left, bottom, right = tile.with_margin(window, stage.smoothing.reach)
        wanted = Window(top, left // _ALIGNMENT * _ALIGNMENT, bottom, right)
        top, left, bottom, right = tile.with_margin(wanted, stage.reach)
        seen = Window(
            top // stage.step * stage.step, left // stage.step * stage.step, bottom, right
        )
        fields, sizes, _ = self._layers
        context = _run_levels(fields[:-4], sizes, tile.planes_at(0, seen.relative_to(tile.window)))

        diabolo = self.pixels.scores(tile, wanted)
        region, classes = wanted.relative_to(tile.window), len(diabolo.stack.planes)
        on_grid = region.relative_to(Window(*(side << diabolo.grid for side in diabolo.region)))
        out = PlaneStack.in_buffer("mixture", stage.outputs, *wanted.shape)
        widest, gap = int(fields[-4:, PLANES].max()), pitch_for(int(context[COLS]) + LANES)
        spare, _ = buffer("head", 2 * widest * (_STRETCH + gap))
        weight = np.array([stage.diabolo_weight], np.float32)
        _decide_rows(
            fields[-4:],
            np.array([tile.planes_at(0, region), context, diabolo.stack.layout, out.layout]),
            np.array([[spare + n * widest * _STRETCH, 0, _STRETCH] for n in range(3)]),
            (*wanted.relative_to(seen)[:2], *on_grid[:2], diabolo.grid, classes),
            (widest, gap, address_of(weight)),
        )
        interior = None
        if stage.outputs > classes:
            interior = out.planes[classes][window.relative_to(wanted).slices].clip(0, 1)
        mixture = PlaneStack(out.layout, out.planes[:classes])
        if stage.smoothing.gaps:
            mixture = self.pixels.smooth(
                stage.smoothing, mixture, tile, 0, region, "smoothed_mixture"
            )
        return ClassScores(mixture, 0, region, interior)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the packed layers, whose addresses hold in this process alone."""
        return SpatialScorer, (self.pixels, self.stage)

    @cached_property
    def _layers(self) -> _PackedStage:
        """The head stays in floats, as it reads the image's values and is not normalised."""
        down, up, (context, *head) = self.stage.down, self.stage.up, self.stage.head
        strides = [2, *[2, 1] * (len(down) // 2), *[1] * len(up)]
        layers = [
            pack_convolution(
                each, stride=stride, relu=each.side > 1, reads_pairs=n > 0, writes_pairs=True
            )
            for n, (each, stride) in enumerate(zip((*down, *up), strides, strict=True))
        ]
        layers.append(pack_convolution(context, relu=False, reads_pairs=True, writes_pairs=False))
        layers += [
            pack_convolution(each, relu=n == 1, reads_pairs=False, writes_pairs=False)
            for n, each in enumerate(head)
        ]
        fields = np.array([layer.fields for layer in layers])
        levels = [(n + 3) // 2 for n in range(len(down))]
        levels += levels[-2::-1]
        return _PackedStage(
            fields, tuple(zip(levels, fields[:-4, PLANES].tolist(), strict=True)), layers
        )


def _run_levels(
    fields: NDArray[np.int64], sizes: tuple[tuple[int, int], ...], planes: NDArray[np.int64]
) -> NDArray[np.int64]:
    """The layout of what the U gives the head, on level 1."""
    layouts, floats = _layouts(sizes, int(planes[ROWS]), int(planes[COLS]))
    stacks = layouts.copy()
    stacks[:, ADDRESS] += buffer("levels", floats)[0]
    _convolve_levels(fields, planes, stacks)
    return cast(NDArray[np.int64], stacks[-1])


@lru_cache(maxsize=256)
def _layouts(
    sizes: tuple[tuple[int, int], ...], rows: int, cols: int
) -> tuple[NDArray[np.int64], int]:
    """A stack for each layer's outputs, with room for a border of one sample all round."""
    stacks, floats = [], 0
    for level, planes in sizes:
        height, width = -(-rows >> level), -(-cols >> level)
        pitch = pitch_for(CACHE_LINE + -(-width // LANES) * LANES + 1)
        plane_pitch = pitch_for(pitch * (height + 2))
        stacks.append((floats + pitch + CACHE_LINE, pitch, plane_pitch, height, width))
        floats += planes * plane_pitch
    return np.array(stacks, np.int64), floats


@kernel
def _convolve_levels(
    fields: NDArray[np.int64], planes: NDArray[np.int64], stacks: NDArray[np.int64]
) -> None:
    last_down, source = len(fields) // 2, planes
    for layer in range(len(fields)):
        convolve(fields[layer], source, stacks[layer])
        source = stacks[layer]
        if layer > last_down and (layer - last_down) % 2:
            source = stacks[2 * last_down - layer - 1]
            add_enlarged(stacks[layer], fields[layer, PLANES], source)


@vector_code
def _add_interpolated(upper: Floats, lower: Floats, cols: Int, out: Floats) -> None:
    """Add the row midway between two of half the resolution, and rectify."""
    for col in cols.steps(LANES):
        context = upsample_row(upper + (col >> 1), lower + (col >> 1))
        (out + col).store(((out + col).load() + context).maximum(0))


@vector_code
def _mix(
    scores: Floats,
    gap: Int,
    count: Int,
    outputs: Int,
    upper: Floats,
    lower: Floats,
    plane_pitch: Int,
    lower_eighths: Int,
    grid: Int,
    weight: Floats,
    cols: Int,
    out: Floats,
    out_gap: Int,
) -> None:
    for col in cols.steps(LANES):
        for level in range(MOST_SKIPPED_LEVELS + 1):
            with grid.equals(level):
                for index in count.steps():
                    offset, at = index * plane_pitch + (col >> level), scores + index * gap + col
                    share = interpolate(upper + offset, lower + offset, lower_eighths, level)
                    at.store(at.load() + (share + _LEAST_PROBABILITY).log() * weight.spread())
        with outputs.differs(count):
            (out + count * out_gap + col).store((scores + count * gap + col).load())
        softmax(scores + col, gap, count, out + col, out_gap)


@kernel
def _decide_rows(
    layers: NDArray[np.int64],
    stacks: NDArray[np.int64],
    spare: NDArray[np.int64],
    place: tuple[int, int, int, int, int, int],
    memory: tuple[int, int, int],
) -> None:
    """``spare`` lays out two stretches of the head's planes, and then two rows of its context."""
    planes, context, diabolo, out = stacks[0], stacks[1], stacks[2], stacks[3]
    top, left, diabolo_top, diabolo_left, grid, classes = place
    widest, gap, weight = memory
    first, second, held = spare[0, ADDRESS], spare[1, ADDRESS], spare[2, ADDRESS]
    next_row, zero, stretch = top // 2, top * 0, spare[0, PLANE_PITCH]
    for row in range(out[ROWS]):
        while next_row <= (top + row + 1) // 2:
            # A last pixel may lie beyond the last sample, in either direction.
            start, last = held + next_row % 2 * widest * gap, context[COLS] - 1
            where = min(next_row, context[ROWS] - 1), zero, last + 1
            convolve_row(layers[0], context, where, start, gap)
            for at in range(last, widest * gap, gap):
                floats_at(start)[at + 1] = floats_at(start)[at]
            next_row += 1
        above = held + (top + row) // 2 % 2 * widest * gap
        below = held + (top + row + 1) // 2 % 2 * widest * gap
        beyond = (diabolo_top + row) % (1 << grid)
        for col in range(0, out[COLS], _STRETCH):
            cols = min(_STRETCH, out[COLS] - col)
            convolve_row(layers[1], planes, (row, col, cols), first, stretch)
            for plane in range(layers[1, OUTPUTS]):
                at = plane * gap + (left + col) // 2
                _add_interpolated(above + at, below + at, cols, first + plane * stretch)
            convolve_row(layers[2], spare[0], (zero, zero, cols), second, stretch)
            convolve_row(layers[3], spare[1], (zero, zero, cols), first, stretch)
            upper = diabolo[ADDRESS] + ((diabolo_top + row) >> grid) * diabolo[PITCH]
            upper += (diabolo_left + col) >> grid
            _mix(
                first, stretch, classes, layers[3, OUTPUTS],
                upper, upper + (diabolo[PITCH] if beyond else 0), diabolo[PLANE_PITCH],
                beyond << (MOST_SKIPPED_LEVELS - grid), grid, weight, cols,
                out[ADDRESS] + row * out[PITCH] + col, out[PLANE_PITCH],
            )  # fmt: skip
