"""Where an image's pixels lie: its size, stack axes, spacing and place on the map."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

MapTransform = tuple[float, float, float, float, float, float]
TiffTag = tuple[int, int, int, Any]  # code, type, count, value

_MICROMETRES = {
    1e-6: "pm picometer",
    1e-4: "å angstrom ångström angstroem",
    1e-3: "nm nanometer nanometre",
    1.0: "um µm μm micron microns micrometer micrometre",
    1e3: "mm millimeter millimetre",
    1e4: "cm centimeter centimetre",
    1e6: "m meter metre",
    1e9: "km kilometer kilometre",
}
_SECONDS = {1e-3: "ms msec millisecond", 1.0: "s sec second", 60: "min minute", 3600: "h hr hour"}


def spacing_from(steps: dict[str, tuple[Any, Any]]) -> dict[str, float]:
    """Micrometres or seconds by axis, from (step, unit); what is not a measure is left out.

    >>> spacing_from({"X": ("2", "mm"), "Z": (1, "pixel"), "T": (2, "min")})
    {'X': 2000.0, 'T': 120.0}
    """
    spacing = {}
    for axis, (step, unit) in steps.items():
        units = (_SECONDS if axis == "T" else _MICROMETRES).items()
        # ImageJ escapes all but ASCII, and people type plurals.
        name = re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), str(unit))
        name = re.sub(r"(?<=...)s$", "", name.strip().lower())
        size = next((size for size, names in units if name in names.split()), None)
        if size and step is not None and 0 < float(step) < math.inf:
            spacing[axis] = float(step) * size
    return spacing


def plane_position(stack: Mapping[str, int], plane: int) -> dict[str, int]:
    """Where a plane lies along each axis of a stack, from 0.

    >>> plane_position({"T": 2, "Z": 3}, 4), plane_position({}, 0)
    ({'T': 1, 'Z': 1}, {})
    """
    return dict(zip(stack, map(int, np.unravel_index(plane, tuple(stack.values()))), strict=True))


def is_invertible(transform: MapTransform) -> bool:
    """Whether every place on the map leads back to one pixel."""
    a, b, _, d, e, _ = transform
    return math.isfinite(sum(transform)) and a * e != b * d


@dataclass(frozen=True)
class Georeference:
    """The place of an image on a map.

    Parameters
    ----------
    transform
        (a, b, c, d, e, f) in rasterio's order: map x = a col + b row + c and
        map y = d col + e row + f, where (0, 0) is the outer corner of the top left pixel.
    epsg
        The code of the coordinate reference system, if it has one.
    metres_per_unit
        On the ground; None for degrees or an unknown unit.
    crs_tags
        The GeoTIFF keys, which define a CRS that has no code too.
    wkt
        Spells out a CRS that has no code.
    """

    transform: MapTransform
    epsg: int | None = None
    metres_per_unit: float | None = None
    crs_tags: tuple[TiffTag, ...] = ()
    wkt: str | None = None

    @property
    def crs(self) -> str | None:
        return f"EPSG:{self.epsg}" if self.epsg else None

    @property
    def spacing(self) -> dict[str, float]:
        """A pixel's sides on the ground in micrometres, if the map's unit is a length."""
        a, b, _, d, e, _ = self.transform
        metres = self.metres_per_unit or 0
        steps = {"X": math.hypot(a, d), "Y": math.hypot(b, e)}
        return spacing_from({axis: (step * metres, "m") for axis, step in steps.items()})

    def to_map(self, points: ArrayLike) -> NDArray[np.float64]:
        """Map (x, y) of pixel (x, y), which is (col, row); both have shape (..., 2)."""
        matrix = np.reshape(self.transform, (2, 3))
        return np.asarray(np.asarray(points) @ matrix[:, :2].T + matrix[:, 2], np.float64)

    def to_pixels(self, points: ArrayLike) -> NDArray[np.float64]:
        """Pixel (x, y), which is (col, row), of map (x, y); both have shape (..., 2)."""
        from_corner = np.asarray(points, np.float64) - self.transform[2::3]
        inverse = np.linalg.inv(np.reshape(self.transform, (2, 3))[:, :2])
        return np.asarray(from_corner @ inverse.T, np.float64)


class AxisPlacement(NamedTuple):
    """Pixel n lies at ``translation + n * scale``, in the unit that the file names, if any."""

    scale: float
    translation: float
    unit: str | None


@dataclass(frozen=True)
class Geometry:
    """What an output takes over from its input.

    Parameters
    ----------
    shape
        The rows and columns of a plane.
    stack
        Sizes by axis: T, Z, or I where the file does not say; empty for one plane.
    spacing
        Steps by axis, as far as they are known: X, Y and Z in micrometres, T in seconds.
    georeference
        The place on a map.
    placement
        By axis, where an OME-Zarr image lies on its stage, if `spacing` does not say it all.
    """

    shape: tuple[int, int]
    stack: dict[str, int] = field(default_factory=dict)
    spacing: dict[str, float] = field(default_factory=dict)
    georeference: Georeference | None = None
    placement: dict[str, AxisPlacement] = field(default_factory=dict)

    @property
    def plane_count(self) -> int:
        return math.prod(self.stack.values())

    @property
    def pixel_size_um(self) -> float | None:
        """The side of a square with the area of one pixel."""
        if "X" not in self.spacing:
            return None
        width, height = self.spacing["X"], self.spacing.get("Y", self.spacing["X"])
        return width if width == height else math.sqrt(width * height)

    @property
    def voxel_size_um(self) -> tuple[float, float, float] | None:
        """The steps along z, y and x, if this is a volume and they are all known."""
        if "Z" not in self.stack or not {"Z", "X"} <= self.spacing.keys():
            return None
        return self.spacing["Z"], self.spacing.get("Y", self.spacing["X"]), self.spacing["X"]

    @property
    def plane_step_px(self) -> float | None:
        """The distance between a volume's planes in pixels, if both sizes are known."""
        step, side = self.spacing.get("Z"), self.pixel_size_um
        return step / side if step and side else None

    @property
    def volumes(self) -> list[range]:
        """For each volume, the numbers of its planes in order of depth; none without a Z axis.

        >>> [list(planes) for planes in Geometry((8, 8), {"Z": 3, "T": 2}).volumes]
        [[0, 2, 4], [1, 3, 5]]
        """
        if "Z" not in self.stack:
            return []
        return list(dict.fromkeys(map(self.volume_of, range(self.plane_count))))

    def volume_of(self, plane: int) -> range:
        """The one of the `volumes` that holds a plane."""
        step = math.prod(list(self.stack.values())[list(self.stack).index("Z") + 1 :])
        first = plane - plane // step % self.stack["Z"] * step
        return range(first, first + step * (self.stack["Z"] - 1) + 1, step)
