"""The settings that the user gives, and the diabolo's recipes, from fine to broad."""

from dataclasses import dataclass, replace

from imgfeat.describing import Describer
from imgfeat.engine.smoothing import Smoothing

STROKE_NOISE = 0.7


@dataclass(frozen=True)
class Method:
    """What the user asked for."""

    extractor: str = "diabolo"
    classifier: str | None = None  # None for the diabolo's own head, or Mahalanobis
    dimensions: int | None = None
    quick: bool = False
    seed: int = 0
    device: str = "cpu"
    spatial: bool = True
    smoothing: float | None = None  # sigma in pixels; None to choose it
    normalise: bool = False
    planes: bool = False  # keep the planes of volumes apart

    @property
    def is_default(self) -> bool:
        return self.extractor == "diabolo" and self.classifier is None


@dataclass(frozen=True)
class Recipe:
    """What the diabolo sees, and how its scores are smoothed."""

    levels: int = 5
    grid: int = 1
    width: int = 48
    upright: bool = False  # no mirrored or turned copies
    row: bool = False
    gaps: tuple[int, ...] = (1,)
    edge: float = 16.0
    noise: float = STROKE_NOISE  # blending and weight decay grow with it
    centre_noise: float = 1.0  # as a share of the noise, on the finest mean of each plane
    prior: float = 0.75  # the power to which class shares are raised, until the areas are matched

    @property
    def smoothing(self) -> Smoothing:
        return Smoothing(self.gaps, self.edge)

    @property
    def is_broad(self) -> bool:
        return self.upright

    @property
    def is_local(self) -> bool:
        return self.levels == 1

    def smoothings(self, sigma: float | None) -> list["Recipe"]:
        """With each smoothing that is worth trying, or with the one that the user gave."""
        if sigma is not None:
            return [self.with_sigma(sigma)]
        # Each further gap doubles sigma, as does each coarser grid.
        octaves = (5, 6) if self.is_broad else (1, 2, 3) if self.is_local else (2, 3, 4)
        return [replace(self, gaps=tuple(2**n for n in range(o - self.grid))) for o in octaves]

    def with_sigma(self, sigma: float) -> "Recipe":
        return replace(self, gaps=Smoothing.of_sigma(sigma, self.grid, self.edge).gaps)

    def for_effort(self, effort: float) -> "Recipe":
        """More labels are harder to memorise, so they need less noise and fill a larger network."""
        growth = min((effort - 1) / 3, 1)
        return replace(
            self,
            noise=round(self.noise / effort**0.6, 2),
            levels=self.levels + round(growth * (5 - self.levels)) * self.is_broad,
            width=self.width + 6 * round(growth * self.width / 6) * (self.grid > 1),
        )

    def describer(self, full: Describer) -> Describer:
        """The part of the full bank that this recipe uses."""
        bank = full.bank.keeping(
            lambda entry: self.row if entry.filter == "row" else entry.level < self.levels
        )
        return replace(full, bank=bank.with_min_grid(self.grid))


# One 9x9 window offers no shortcut and little to memorise, so it needs little noise.
LOCAL = Recipe(levels=1, grid=0, width=30, noise=0.2, centre_noise=0.3)
FINE = Recipe()
# Smoothing supplies the context of broad regions, so they get fewer levels, with which strokes are
# harder to memorise, and a wider network. They may differ only in the direction of their texture.
BROAD = Recipe(levels=3, grid=2, width=96, upright=True, edge=8.0, prior=0.4)
