"""Local energy of four subbands of the undecimated Haar transform."""

from imgfeat.filters.families.window import (
    Family,
    WindowRows,
    across,
    log_energy,
    mean_square,
    weighted_sum,
)
from imgfeat.filters.simd.row import PixelRow


def _energies(rows: WindowRows) -> list[PixelRow]:
    """Mean square of the coefficients whose support lies in the window.

    The subbands are the diagonal detail of level 1 and the three details of level 2.
    """
    import pywt  # needed only while compiling

    haar = pywt.Wavelet("haar")
    # Taps of one and minus one save products; their scale is put back in the energy.
    low, high = ([tap / taps[0] for tap in taps] for taps in (haar.dec_lo, haar.dec_hi))
    gain = haar.dec_lo[0] ** 4

    def band(
        source: WindowRows, vertical: list[float], horizontal: list[float], gap: int
    ) -> list[PixelRow]:
        filtered = [across(row, horizontal, start=0, gap=gap) for row in source]
        return [weighted_sum(filtered[top::gap], vertical) for top in range(len(source) - gap)]

    approximation = band(rows, low, low, 1)
    details = [band(approximation, *taps, 2) for taps in ((high, low), (low, high), (high, high))]
    finest = log_energy(mean_square(band(rows, high, high, 1)), gain)
    return [finest, *(log_energy(mean_square(detail), gain**2) for detail in details)]


WAVELET = Family(
    ("wavelet(d1)", "wavelet(h2)", "wavelet(v2)", "wavelet(d2)"), _energies, smooth=True
)
