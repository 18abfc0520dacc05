"""The spatial stage: a small U-shaped convolutional network, mixed with the diabolo's scores."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.engine.argmax import interpolate
from imgfeat.engine.convolution import (
    OUTPUTS,
    PackedConvolution,
    add_enlarged,
    add_interpolated,
    bordered_stack,
    convolve,
    convolve_row,
    pack_convolution,
)
from imgfeat.engine.packed_network import softmax
from imgfeat.engine.scoring import ClassScores, PixelScorer
from imgfeat.engine.smoothing import Smoothing
from imgfeat.engine.tile import Tile
from imgfeat.errors import ImgfeatError
from imgfeat.filters.pyramid import MOST_SKIPPED_LEVELS
from imgfeat.filters.simd.buffers import (
    ADDRESS,
    COLS,
    PITCH,
    PLANE_PITCH,
    ROWS,
    PlaneStack,
    address_of,
)
from imgfeat.filters.simd.compiling import kernel
from imgfeat.filters.simd.lanes import LANES, Floats, Int, vector_code
from imgfeat.layers import Convolution
from imgfeat.windows import Window

_MOST_LEVELS, _MOST_PLANES = 6, 512
_ALIGNMENT = 1 << MOST_SKIPPED_LEVELS  # rows start on a sample of any grid that the diabolo has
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
        context = self._context(tile.planes_at(0, seen.relative_to(tile.window)))

        diabolo = self.pixels.scores(tile, wanted)
        region, classes = wanted.relative_to(tile.window), len(diabolo.stack.planes)
        on_grid = region.relative_to(Window(*(side << diabolo.grid for side in diabolo.region)))
        widest = max(layer.outputs for layer in stage.head)
        rows = [bordered_stack(f"head{n}", widest, 1, wanted.shape[1]) for n in (0, 1)]
        out = PlaneStack.in_buffer("mixture", stage.outputs, *wanted.shape)
        weight = np.array([stage.diabolo_weight], np.float32)
        _decide_rows(
            np.array([layer.fields for layer in self._layers[-3:]]),
            np.array([tile.planes_at(0, region), context, diabolo.stack.layout, out.layout]),
            np.array([row.layout for row in rows]),
            (
                *wanted.relative_to(seen)[:2],
                *on_grid[:2],
                diabolo.grid,
                classes,
                address_of(weight),
            ),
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

    def _context(self, planes: NDArray[np.int64]) -> NDArray[np.int64]:
        """What the U gives the head, on level 1."""
        layers = iter(self._layers)
        levels = [convolve(next(layers), planes, "level0")]
        for level in range(1, len(self.stage.up) // 2 + 1):
            halved = convolve(next(layers), levels[-1].layout, "between")
            levels.append(convolve(next(layers), halved.layout, f"level{level}"))
        merged = levels.pop()
        for own in reversed(levels):
            projected = convolve(next(layers), merged.layout, "between")
            add_enlarged(projected.layout, len(own.planes), own.layout)
            merged = convolve(next(layers), own.layout, "merged")
        layout, bordered = convolve(next(layers), merged.layout, "between")
        # A last pixel may lie beyond the last sample.
        bordered[:, -1] = bordered[:, -2]
        bordered[:, :, -1] = bordered[:, :, -2]
        return layout

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the packed layers, whose addresses hold in this process alone."""
        return SpatialScorer, (self.pixels, self.stage)

    @cached_property
    def _layers(self) -> list[PackedConvolution]:
        down, up, head = self.stage.down, self.stage.up, self.stage.head
        return [
            *(pack_convolution(each, stride=1 + (n % 2 or not n)) for n, each in enumerate(down)),
            *(pack_convolution(each, relu=each.side > 1) for each in up),
            *(pack_convolution(each, relu=n == 2) for n, each in enumerate(head)),
        ]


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
    rows: NDArray[np.int64],
    place: tuple[int, int, int, int, int, int, int],
) -> None:
    planes, context, diabolo, out = stacks[0], stacks[1], stacks[2], stacks[3]
    top, left, diabolo_top, diabolo_left, grid, classes, weight = place
    first, second, gap, cols = rows[0, ADDRESS], rows[1, ADDRESS], rows[0, PLANE_PITCH], out[COLS]
    for row in range(out[ROWS]):
        convolve_row(layers[0], planes, row, cols, first, gap)
        for plane in range(layers[0, OUTPUTS]):
            start = context[ADDRESS] + plane * context[PLANE_PITCH] + left // 2
            upper, lower = (top + row) // 2 * context[PITCH], (top + row + 1) // 2 * context[PITCH]
            add_interpolated(start + upper, start + lower, cols, first + plane * gap)
        convolve_row(layers[1], rows[0], row * 0, cols, second, gap)
        convolve_row(layers[2], rows[1], row * 0, cols, first, gap)
        beyond = (diabolo_top + row) % (1 << grid)
        upper = diabolo[ADDRESS] + ((diabolo_top + row) >> grid) * diabolo[PITCH]
        upper += diabolo_left >> grid
        lower = upper + (diabolo[PITCH] if beyond else 0)
        _mix(
            first, gap, classes, layers[2, OUTPUTS], upper, lower, diabolo[PLANE_PITCH],
            beyond << (MOST_SKIPPED_LEVELS - grid), grid, weight, cols,
            out[ADDRESS] + row * out[PITCH], out[PLANE_PITCH],
        )  # fmt: skip
