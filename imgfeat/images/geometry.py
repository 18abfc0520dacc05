"""Where an image's pixels lie: its size, stack axes, spacing and place on the map."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

MapTransform = tuple[float, float, float, float, float, float]
TiffTag = tuple[int, int, int, Any]  # code, type, count, value

_MICROMETRES = {
    1e-6: "pm picometer",
    1e-4: "å angstrom",
    1e-3: "nm nanometer nanometre",
    1.0: "um µm μm \\u00b5m micron microns micrometer micrometre",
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
        size = next((size for size, names in units if str(unit).lower() in names.split()), None)
        if size and step is not None and 0 < float(step) < math.inf:
            spacing[axis] = float(step) * size
    return spacing


def is_invertible(transform: MapTransform) -> bool:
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
    """

    transform: MapTransform
    epsg: int | None = None
    metres_per_unit: float | None = None
    crs_tags: tuple[TiffTag, ...] = ()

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
    """

    shape: tuple[int, int]
    stack: dict[str, int] = field(default_factory=dict)
    spacing: dict[str, float] = field(default_factory=dict)
    georeference: Georeference | None = None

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
