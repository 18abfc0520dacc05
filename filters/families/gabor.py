"""Gabor energy at two frequencies and four orientations."""

import numpy as np

from imgfeat.filters.families.window import RADIUS, Family, WindowRows, across, down, log_energy
from imgfeat.filters.simd.row import PixelRow

CYCLES_PER_PIXEL = (0.125, 0.35)
DEGREES = (0, 45, 90, 135)
SIGMA = 2.0


def _wave(cycles_per_pixel: float) -> tuple[list[float], list[float]]:
    offsets = np.arange(-RADIUS, RADIUS + 1)
    envelope = np.exp(-0.5 * (offsets / SIGMA) ** 2)
    wave = envelope / envelope.sum() * np.exp(2j * np.pi * cycles_per_pixel * offsets)
    return wave.real.tolist(), wave.imag.tolist()


def _energies(rows: WindowRows) -> list[PixelRow]:
    """``|sum(g * (exp(2 pi i f (x cos t + y sin t)) - c) * pixels)|**2``, with y pointing down.

    g is a Gaussian of unit sum cut to the window, and c makes a flat image give zero.
    """
    envelope, _ = _wave(0)
    blurred_down = down(rows, envelope)
    blurred = across(blurred_down, envelope)
    responses = []
    for frequency in CYCLES_PER_PIXEL:
        cos, sin = _wave(frequency)
        flat = blurred * sum(cos)
        at_0 = across(blurred_down, cos) - flat, across(blurred_down, sin)
        at_90 = across(down(rows, cos), envelope) - flat, across(down(rows, sin), envelope)

        # The two diagonals are sums and differences of the same four products.
        cos, sin = _wave(frequency * 0.5**0.5)
        even, odd = down(rows, cos), down(rows, sin)
        cos_cos = across(even, cos) - blurred * sum(cos) ** 2
        sin_sin, cos_sin, sin_cos = across(odd, sin), across(even, sin), across(odd, cos)
        at_45 = cos_cos - sin_sin, cos_sin + sin_cos
        at_135 = cos_cos + sin_sin, cos_sin - sin_cos
        responses += [at_0, at_45, at_90, at_135]
    return [log_energy(real * real + imaginary * imaginary) for real, imaginary in responses]


GABOR = Family(
    tuple(f"gabor({frequency},{angle})" for frequency in CYCLES_PER_PIXEL for angle in DEGREES),
    _energies,
    smooth=True,
)
