"""Signed shape features, which tell a ridge from a valley where energies cannot."""

import numpy as np

from imgfeat.filters.families.intensity import centre
from imgfeat.filters.families.window import (
    NOISE_FLOOR,
    Family,
    WindowRows,
    across,
    down,
    mean_and_variance,
)
from imgfeat.filters.simd.row import PixelRow

_BLUR = np.array([1, 4, 6, 4, 1]) / 16
_DIFFERENCES = ((0.0, 1.0, 0.0), (-0.5, 0.0, 0.5), (1.0, -2.0, 1.0))


def _shapes(rows: WindowRows) -> list[PixelRow]:
    """Gradient size, Hessian eigenvalues and centre minus mean; then each over local contrast.

    Derivatives are central differences of the 5x5 binomial blur. Local contrast is
    ``sqrt(variance + (4 * NOISE_FLOOR)**2)`` over the window.
    """
    blurred = [
        across(down(rows, np.convolve(_BLUR, difference).tolist()), _BLUR.tolist(), start=1)
        for difference in _DIFFERENCES
    ]

    def derivative(along_y: int, along_x: int) -> PixelRow:
        return across(blurred[along_y], _DIFFERENCES[along_x], start=0)

    x, y = derivative(0, 1), derivative(1, 0)
    xx, xy, yy = derivative(0, 2), derivative(1, 1), derivative(2, 0)
    bend, stretch = (xx + yy) * 0.5, (xx - yy) * 0.5
    spread = (stretch * stretch + xy * xy).sqrt()
    mean, variance = mean_and_variance(rows)
    plain = [(x * x + y * y).sqrt(), bend + spread, bend - spread, centre(rows) - mean]
    per_contrast = 1 / (variance + (4 * NOISE_FLOOR) ** 2).sqrt()
    return plain + [feature * per_contrast for feature in plain]


_PLAIN = ("gradient", "hessian_high", "hessian_low", "peak")
SHAPE = Family((*_PLAIN, *(f"relative_{name}" for name in _PLAIN)), _shapes)
