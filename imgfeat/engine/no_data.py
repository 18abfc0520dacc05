"""Filling no-data pixels, so that filters see a hole as they see the border of an image."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.simd.compiling import kernel

# A filled pixel is up to one reach from the data, and its mirror image up to two more.
REACHES_READ = 3


def fill_holes(
    values: NDArray[Any], valid: NDArray[np.bool_], reach: int, far: NDArray[Any]
) -> NDArray[Any]:
    """Mirror the data into holes, along rows and then columns; beyond ``reach``, use ``far``."""
    result = np.where(valid[..., None], values, far.astype(values.dtype))
    result, known = np.ascontiguousarray(result), np.array(valid, order="C")
    pixels = result.reshape(valid.size, -1).view(np.uint8)
    rows, cols = valid.shape
    _mirror(pixels, known.ravel(), rows, cols, cols, 1, reach)
    _mirror(pixels, known.ravel(), cols, 1, rows, cols, reach)
    return result


@kernel
def _mirror(
    pixels: NDArray[np.uint8],
    known: NDArray[np.bool_],
    lines: int,
    line_step: int,
    length: int,
    step: int,
    reach: int,
) -> None:
    for start in range(0, lines * line_step, line_step):
        before, end = -1, start + length * step
        for after in range(length + 1):
            if after < length and not known[start + after * step]:
                continue
            for hole in range(before + 1, after):
                early = before >= 0 and (after == length or hole - before <= after - hole)
                edge = before if early else after
                if edge == length or abs(edge - hole) > reach:
                    continue
                source = start + (2 * edge - hole) * step
                if not (start <= source < end and known[source]):
                    source = start + edge * step
                for byte in range(pixels.shape[1]):
                    pixels[start + hole * step, byte] = pixels[source, byte]
            before = after
        # Only now, so that no filled pixel is mirrored again.
        since, previous = reach + 1, -1
        for at in range(length):
            if known[start + at * step]:
                for hole in range(max(previous + 1, at - reach), at):
                    known[start + hole * step] = True
                since, previous = 0, at
            else:
                since += 1
                known[start + at * step] = since <= reach
