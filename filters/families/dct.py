"""Local energy of the nine 3x3 cosine basis masks."""

from imgfeat.filters.families.window import (
    SIDE,
    Family,
    WindowRows,
    across,
    log_energy,
    mean_and_variance,
    mean_square,
    weighted_sum,
)
from imgfeat.filters.simd.row import PixelRow

_BASIS = (1, 1, 1), (1, 0, -1), (1, -2, 1)  # unscaled, which saves products
_BLOCK_GAP = 2


def _energies(rows: WindowRows) -> list[PixelRow]:
    """Mean square of each orthonormal DCT-II coefficient over 16 blocks of 3x3, two pixels apart.

    The constant mask gives its variance instead, as its mean is already an intensity feature.
    """
    energies: list[PixelRow] = []
    for horizontal in _BASIS:
        filtered = [across(row, horizontal, start=0) for row in rows]
        for vertical in _BASIS:
            blocks = [
                weighted_sum(filtered[top:], vertical) for top in range(0, SIDE - 2, _BLOCK_GAP)
            ]
            energy = (
                mean_square(blocks, _BLOCK_GAP)
                if energies
                else mean_and_variance(blocks, _BLOCK_GAP)[1]
            )
            gain = 1 / sum((x * y) ** 2 for x in horizontal for y in vertical)
            energies.append(log_energy(energy, gain))
    return energies


DCT = Family(tuple(f"dct(y{v},x{u})" for u in range(3) for v in range(3)), _energies, smooth=True)
