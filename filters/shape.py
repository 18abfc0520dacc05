"""Signed shape features, which tell a ridge from a valley where energies cannot."""

import numpy as np

from imgfeat.filters.intensity import centre
from imgfeat.filters.lanes import Lanes
from imgfeat.filters.window import NOISE_FLOOR, Family, Rows, across, box_mean, down, variance

_BLUR = np.array([1, 4, 6, 4, 1]) / 16
_DIFFERENCES = ((0.0, 1.0, 0.0), (-0.5, 0.0, 0.5), (1.0, -2.0, 1.0))


def _shapes(rows: Rows) -> list[Lanes]:
    """Gradient size, Hessian eigenvalues and centre minus mean; then each over local contrast.

    Derivatives are central differences of the 5x5 binomial blur. Local contrast is
    ``sqrt(variance + (4 * NOISE_FLOOR)**2)`` over the window.
    """
    blurred = [
        across(down(rows, np.convolve(_BLUR, difference).tolist()), _BLUR.tolist(), start=1)
        for difference in _DIFFERENCES
    ]

    def derivative(along_y: int, along_x: int) -> Lanes:
        return across(blurred[along_y], _DIFFERENCES[along_x], start=0)

    x, y = derivative(0, 1), derivative(1, 0)
    xx, xy, yy = derivative(0, 2), derivative(1, 1), derivative(2, 0)
    bend, stretch = (xx + yy) * 0.5, (xx - yy) * 0.5
    spread = (stretch * stretch + xy * xy).sqrt()
    plain = [(x * x + y * y).sqrt(), bend + spread, bend - spread, centre(rows) - box_mean(rows)]
    per_contrast = x.like(1) / (variance(rows) + (4 * NOISE_FLOOR) ** 2).sqrt()
    return plain + [feature * per_contrast for feature in plain]


_PLAIN = ("gradient", "hessian_high", "hessian_low", "peak")
SHAPE = Family((*_PLAIN, *(f"relative_{name}" for name in _PLAIN)), _shapes)
