"""The settings that training chooses for itself, and those that the user gives."""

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

    @property
    def is_default(self) -> bool:
        return self.extractor == "diabolo" and self.classifier is None


@dataclass(frozen=True)
class Recipe:
    """The defaults stand unless validation shows a clear gain."""

    levels: int = 5
    upright: bool = False  # no mirrored or turned copies
    row: bool = False
    per_image: bool = False
    noise: float = STROKE_NOISE  # blending and weight decay grow with it
    width: int = 48
    self_training: bool = False
    grid: int = 1
    smoothing: Smoothing = Smoothing((1, 2, 4), 16.0)  # noqa: RUF009 (it is frozen)
    centre_noise: float = 1.0  # as a share of the noise, on the finest mean of each plane
    prior: float = 0.75  # the power to which class shares are raised

    def describer(self, full: Describer) -> Describer:
        """The part of the full bank that this recipe uses."""
        bank = full.bank.keeping(
            lambda entry: self.row if entry.filter == "row" else entry.level < self.levels
        )
        scaling = replace(full.scaling, per_image=self.per_image)
        return replace(full, bank=bank.with_min_grid(self.grid), scaling=scaling)
