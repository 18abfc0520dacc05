"""What a model remembers of its training images, to tell when another is unlike them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from imgfeat.images.normalisation import Scaling
from imgfeat.layers import Table
from imgfeat.model.intensities import levels_of
from imgfeat.model.novelty import look_of

_MOST_IMAGES = 512


@dataclass(frozen=True, eq=False)
class ImageSummaries:
    """A few numbers for each training image."""

    levels: Table  # (image, 3, channel), from `levels_of`
    looks: Table  # (image, 3, plane), from `look_of`

    @classmethod
    def of(cls, samples: Sequence[Table], scaling: Scaling) -> Self | None:
        """From each image's scaled pixels, (channel, pixel); None if no image holds data."""
        ordered = sorted((each for each in samples if each.size), key=lambda each: each.mean())
        places = np.linspace(0, len(ordered) - 1, min(len(ordered), _MOST_IMAGES))
        if not (kept := [ordered[round(place)] for place in places]):
            return None
        return cls(*(np.array([f(each, scaling) for each in kept]) for f in (levels_of, look_of)))

    def with_gain(self, gain: float) -> Self:
        return replace(self, levels=self.levels / gain)

    def fits(self, scaling: Scaling) -> bool:
        blank = np.zeros((len(scaling.channels), 1))
        shapes = levels_of(blank, scaling).shape, look_of(blank, scaling).shape
        found = self.levels.shape[1:], self.looks.shape[1:]
        return found == shapes and len(self.levels) == len(self.looks) > 0
