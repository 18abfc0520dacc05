"""Pseudo-labels: what two models that err in different ways agree on."""

from dataclasses import dataclass

import numpy as np

from imgfeat.legend import Labels
from imgfeat.model import Model
from imgfeat.pipelines.training.image_windows import TrainingWindow

_LEAST_LEAD = 0.3


@dataclass(frozen=True, eq=False)
class Teacher:
    """Context offers shortcuts, which a ``local`` model that sees none cannot take."""

    model: Model
    local: Model | None = None

    def pseudo_labels(self, region: TrainingWindow) -> Labels:
        """The model's labels; with a local one, 0 where it is unsure or is contradicted."""
        found = region.predict(self.model, uncertainty=True)
        if self.local is None:
            return found.labels
        local = region.predict(self.local, uncertainty=True)
        assert found.uncertainty is not None
        assert local.uncertainty is not None
        kept = (local.labels == found.labels) | (local.uncertainty > 1 - _LEAST_LEAD)
        return np.asarray(found.labels * (kept & (found.uncertainty < 1 - _LEAST_LEAD)))
