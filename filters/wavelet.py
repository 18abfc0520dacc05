"""Local energy of four subbands of the undecimated Haar transform."""

from collections.abc import Sequence

import numpy as np

from imgfeat.filters.lanes import Lanes
from imgfeat.filters.window import SIDE, Family, Rows, across, compressed, mean_square, weighted


def _subband(rows: Rows, vertical: Sequence[float], horizontal: Sequence[float]) -> Lanes:
    filtered = [across(row, horizontal, start=0) for row in rows]
    places = range(SIDE - len(vertical) + 1)
    return compressed(mean_square([weighted(filtered[top:], vertical) for top in places]))


def _energies(rows: Rows) -> list[Lanes]:
    """Mean square of the coefficients whose support lies in the window.

    The subbands are the diagonal detail of level 1 and the three details of level 2.
    """
    import pywt  # needed only while compiling

    haar = pywt.Wavelet("haar")
    low, high = (np.kron(taps, haar.dec_lo).tolist() for taps in (haar.dec_lo, haar.dec_hi))
    pairs = [(haar.dec_hi, haar.dec_hi), (high, low), (low, high), (high, high)]
    return [_subband(rows, vertical, horizontal) for vertical, horizontal in pairs]


WAVELET = Family(
    ("wavelet(d1)", "wavelet(h2)", "wavelet(v2)", "wavelet(d2)"), _energies, smooth=True
)
