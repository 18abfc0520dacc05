"""The common kinds of PNG through libdeflate, in half the time that libpng takes."""

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.simd.compiling import kernel

_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)


def decode_rows(packed: bytes, rows: int, cols: int, pixel_bytes: int) -> NDArray[np.uint8] | None:
    """The bytes of each row of an image that is not interlaced; None if anything is irregular."""
    length = cols * pixel_bytes
    # The rows replace the filtered lines, which lie two rows ahead of them.
    memory = np.zeros(2 * length + rows * (length + 1), np.uint8)
    lines, out = memory[2 * length :], memory[: (rows + 1) * length].reshape(-1, length)
    try:
        found = imagecodecs.deflate_decode(packed, out=lines.data)
    except imagecodecs.DeflateError:
        return None
    if len(found) < len(lines) or lines[:: length + 1].max() > _PAETH:
        return None
    _unfilter(lines.reshape(rows, -1), pixel_bytes, out)
    return out[1:]


@kernel
def _unfilter(lines: NDArray[np.uint8], step: int, out: NDArray[np.uint8]) -> None:
    """Each line starts with its filter. ``out`` starts with a row of zeros, above the first."""
    length, stride = np.uint64(out.shape[1]), np.uint64(step)
    for row in range(len(lines)):
        kind, line, above, here = lines[row, 0], lines[row, 1:], out[row], out[row + 1]
        if kind in (_NONE, _UP):
            for at in range(length):
                here[at] = line[at] + above[at] * (kind == _UP)
            continue
        for first in range(stride):
            left = corner = 0
            for at in range(first, length, stride):
                up = int(np.int64(above[at]))
                if kind == _SUB:
                    guess = left
                elif kind == _AVERAGE:
                    guess = (left + up) >> 1
                else:
                    # Paeth's nearest of three, rearranged so that no branch hangs on noise.
                    low, high, mark = min(left, up), max(left, up), 3 * corner - up - left
                    guess = high if mark <= low else low if high <= mark else corner
                here[at] = left = (line[at] + guess) & 255
                corner = up
