"""From an image's channels to the planes that filters read.

Plane 0 is intensity, the mean of the scaled channels. RGB adds R - G, (R + G) / 2 - B and
chroma (highest minus lowest); any other image of several channels adds the channels themselves.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.filters.simd.compiling import kernel
from imgfeat.filters.simd.lanes import LANES, Floats, Int, floats_at, vector_code

GREY = ("grey",)
RGB = ("red", "green", "blue")


def plane_names(channels: Sequence[str]) -> tuple[str, ...]:
    """The planes that the pyramid makes of an image's channels."""
    if len(channels) == 1:
        return ("intensity",)
    if tuple(channels) == RGB:
        return ("intensity", "red_green", "yellow_blue", "chroma")
    return ("intensity", *(f"channel {name}" if name == "intensity" else name for name in channels))


@vector_code
def _opponents(triples: Floats, cols: Int, out: Floats, plane_pitch: Int) -> None:
    for col in cols.steps(LANES):
        first, second, third = ((triples + col * 3 + part * LANES).load() for part in range(3))
        channels = []
        for channel in range(3):
            places = range(channel, 3 * LANES, 3)
            early = first.pick([place % (2 * LANES) for place in places], second)
            merge = [lane if at < 2 * LANES else at - LANES for lane, at in enumerate(places)]
            channels.append(early.pick(merge, third))
        red, green, blue = channels
        chroma = red.maximum(green).maximum(blue) - red.minimum(green).minimum(blue)
        planes = (red + green + blue) * (1 / 3), red - green, (red + green) * 0.5 - blue, chroma
        for index, plane in enumerate(planes):
            (out + plane_pitch * index + col).store(plane)


@kernel
def fill_planes(
    values: NDArray[Any],
    offsets: NDArray[np.float32],
    gains: NDArray[np.float32],
    farthest: np.float32,
    is_rgb: bool,
    stack: NDArray[np.int64],
    spare: int,
) -> None:
    """Write the planes of ``(values - offsets) * gains``, clipped to ``farthest`` either way.

    RGB shares one offset and gain.
    ``values`` is (row, col * channel), and ``spare`` the address of room for one such row.
    """
    address, pitch, plane_pitch, rows, cols = stack[0], stack[1], stack[2], stack[3], stack[4]
    channels = len(offsets)
    for row in range(rows):
        start = address + row * pitch
        if is_rgb or channels == 1:
            scaled, offset, gain = floats_at(spare if is_rgb else start), offsets[0], gains[0]
            for at in range(values.shape[1]):
                value = (np.float32(values[row, at]) - offset) * gain
                scaled[at] = min(max(value, -farthest), farthest)
            if is_rgb:
                _opponents(spare, cols, start, plane_pitch)
            continue
        intensity = floats_at(start)
        for col in range(cols):
            intensity[col] = 0
        for channel in range(channels):
            plane = floats_at(start + (channel + 1) * plane_pitch)
            offset, gain, share = offsets[channel], gains[channel], np.float32(1 / channels)
            for col in range(cols):
                value = (np.float32(values[row, col * channels + channel]) - offset) * gain
                plane[col] = min(max(value, -farthest), farthest)
                intensity[col] += plane[col] * share
