"""Local energy of the nine 3x3 cosine basis masks."""

from imgfeat.filters.lanes import Lanes
from imgfeat.filters.window import (
    SIDE,
    Family,
    Rows,
    across,
    compressed,
    mean_square,
    variance,
    weighted,
)

_BASIS = (
    (3**-0.5, 3**-0.5, 3**-0.5),
    (2**-0.5, 0.0, -(2**-0.5)),
    (6**-0.5, -2 * 6**-0.5, 6**-0.5),
)


def _energies(rows: Rows) -> list[Lanes]:
    """Mean square of each orthonormal DCT-II coefficient over the window's 49 blocks of 3x3.

    The constant mask gives its variance instead, as its mean is already an intensity feature.
    """
    energies: list[Lanes] = []
    for horizontal in _BASIS:
        filtered = [across(row, horizontal, start=0) for row in rows]
        for vertical in _BASIS:
            blocks = [weighted(filtered[top:], vertical) for top in range(SIDE - 2)]
            energies.append(compressed(mean_square(blocks) if energies else variance(blocks)))
    return energies


DCT = Family(tuple(f"dct(y{v},x{u})" for u in range(3) for v in range(3)), _energies, smooth=True)
