"""Size and shape of regions, from their outlines."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.objects.outlines import Rings

# A row for each ring, or for several rings of one region taken together. Holes count negative.
# ``xx``, ``xy`` and ``yy`` are second moments about the centroid (``x``, ``y``).
Moments = NDArray[Any]
MOMENTS = np.dtype(
    [(name, np.int64) for name in ("region", "holes", "left", "top", "right", "bottom")]
    + [(name, np.float64) for name in ("area", "x", "y", "xx", "xy", "yy", "perimeter")]
)


def ring_moments(rings: Rings) -> Moments:
    """Integrate over each ring along its level edges, by Green's theorem."""
    moments = np.zeros(len(rings.starts), MOMENTS)
    moments["region"], moments["holes"] = rings.regions, ~rings.is_outer
    moments["left"] = np.minimum.reduceat(rings.cols, rings.starts)
    moments["right"] = np.maximum.reduceat(rings.cols, rings.starts)
    moments["top"] = rings.rows[rings.starts]
    moments["bottom"] = np.maximum.reduceat(rings.rows, rings.starts)
    # Measured from each ring's own corner, as fourth powers of image coordinates lose digits.
    corners = rings.ends - rings.starts
    x = (rings.cols - np.repeat(moments["left"], corners)).astype(np.float64)
    y = (rings.rows - np.repeat(moments["top"], corners)).astype(np.float64)[::2]

    def integral(x_power: int, y_power: int) -> Any:
        along = (x[::2] ** (x_power + 1) - x[1::2] ** (x_power + 1)) * y ** (y_power + 1)
        return np.add.reduceat(along, rings.starts // 2) / (x_power + 1) / (y_power + 1)

    area, sign = integral(0, 0), np.where(rings.is_outer, 1, -1)
    mean_x, mean_y = integral(1, 0) / area, integral(0, 1) / area
    moments["area"] = sign * area
    moments["x"], moments["y"] = moments["left"] + mean_x, moments["top"] + mean_y
    moments["xx"] = sign * (integral(2, 0) - area * mean_x**2)
    moments["xy"] = sign * (integral(1, 1) - area * mean_x * mean_y)
    moments["yy"] = sign * (integral(0, 2) - area * mean_y**2)
    moments["perimeter"] = _crofton_perimeters(rings)
    return moments


def _crofton_perimeters(rings: Rings) -> Any:
    """From crossings by lines in four directions; the pixel edges are 27% too long on a disc."""
    following = np.arange(1, len(rings.rows) + 1)
    following[rings.ends - 1] = rings.starts
    steps = abs(rings.rows[following] - rings.rows) + abs(rings.cols[following] - rings.cols)
    diagonal = 2 * steps - 1 - rings.pinched
    return np.add.reduceat(steps + diagonal / np.sqrt(2), rings.starts) * np.pi / 8


def merge_by_region(pieces: Moments) -> Moments:
    """One row for each region, in order of region."""
    pieces = pieces[np.argsort(pieces["region"], kind="stable")]
    _, starts, owner = np.unique(pieces["region"], return_index=True, return_inverse=True)
    whole = pieces[starts]
    for combine, names in (
        (np.add, ("holes", "area", "perimeter")),
        (np.minimum, ("left", "top")),
        (np.maximum, ("right", "bottom")),
    ):
        for name in names:
            whole[name] = combine.reduceat(pieces[name], starts)
    for axis in "xy":
        whole[axis] = np.add.reduceat(pieces["area"] * pieces[axis], starts) / whole["area"]
    offsets = {axis: pieces[axis] - whole[axis][owner] for axis in "xy"}
    for name in ("xx", "xy", "yy"):
        shifted = pieces[name] + pieces["area"] * offsets[name[0]] * offsets[name[1]]
        whole[name] = np.add.reduceat(shifted, starts)
    return whole


def ellipses(regions: Moments) -> tuple[Any, Any, Any]:
    """Long axis, short axis and direction of the ellipse with the pixel centres' second moments.

    The direction is in degrees anticlockwise from the x axis as the image is seen, 0 to 180.
    """
    within_a_pixel = 1 / 12
    xx, xy, yy = (regions[name] / regions["area"] for name in ("xx", "xy", "yy"))
    middle, spread = (xx + yy) / 2 - within_a_pixel, np.hypot((xx - yy) / 2, xy)
    direction = np.degrees(np.arctan2((-2 * xy).round(9) + 0.0, (xx - yy).round(9) + 0.0)) / 2 % 180
    return 4 * np.sqrt((middle + spread).clip(0)), 4 * np.sqrt((middle - spread).clip(0)), direction
