"""From pixels to the vectors of regions.

A vector has up to three parts, each of a fixed length: how the region looks, which classes a model
sees in it, and how high in the picture it lies. The first keeps what the classes do not need.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.describing import Describer
from imgfeat.errors import ImgfeatError
from imgfeat.images import resampled
from imgfeat.images.normalisation import depth_of
from imgfeat.images.raster import Raster
from imgfeat.index.boxes import STEP, GridSamples
from imgfeat.layers import Affine, Table, apply_layers
from imgfeat.model import Model
from imgfeat.model.prepared import PreparedImage, working_scale
from imgfeat.windows import Window

Vectors = NDArray[np.float32]  # (region, dimension), each of length 1

# Set beside the looks before they are normalised, so that a region near the collection's mean
# does not get the direction of its noise.
_ORDINARY = 0.5
_CLASS_WEIGHT = 1.2
_HEIGHT_RADIANS = 2.5  # from the top of a picture to its bottom


@dataclass(frozen=True, eq=False)
class Descriptor:
    describer: Describer
    projection: Affine  # features to looks; being linear, it can come before the means
    squeeze: tuple[Affine, ...]  # applied to the mean looks of a region
    height_weight: float
    model: Model | None
    sample_size: int  # the number of planes that it was fitted on

    @property
    def class_count(self) -> int:
        return len(self.model.legend.classes) if self.model else 0

    @property
    def dimensions(self) -> int:
        looks = (self.projection, *self.squeeze)[-1].outputs
        return looks + 1 + self.class_count + 2 * bool(self.height_weight)

    def prepare(self, raster: Raster) -> PreparedImage:
        try:
            return prepare(raster, self.describer, self.model)
        except ImgfeatError:
            scaling = self.describer.scaling
            found = _kind(depth_of(raster.dtype), raster.channel_count)
            if self.model or found == (usual := _kind(scaling.depth, len(scaling.channels))):
                raise
            raise ImgfeatError(
                f"{raster.name} is {found}, but the images of this index are {usual}. "
                "Convert it, or give such images an index of their own."
            ) from None

    def working_shape(self, raster: Raster) -> tuple[int, int]:
        """The shape of a plane once it is prepared."""
        return resampled(raster, _scale(raster, self.model)).shape

    def samples(
        self, plane: PreparedImage, window: Window
    ) -> tuple[GridSamples, NDArray[np.int64]]:
        """Looks, class probabilities, height and 1 at each sample, all 0 where there is no data.

        The window's corner lies on a sample. Its pixels are also counted by class.
        """
        raster, normalisation, count = plane.working, plane.normalisation, self.projection.outputs
        rows, cols = (np.arange(span.start, span.stop, STEP) for span in window.slices)
        samples = np.empty((count + self.class_count + 2, len(rows), len(cols)), np.float32)
        counts = np.zeros(self.class_count, np.int64)
        if self.model:
            prediction = self.model.predict(raster, window, normalisation, probabilities=True)
            assert prediction.probabilities is not None
            samples[count:-2] = prediction.probabilities[:, ::STEP, ::STEP]
            counts = prediction.counts[list(self.model.legend.numbers)]
        layers = (self.projection,)
        samples[:count] = self.describer.run(
            raster, window, normalisation, layers=layers, stride=STEP
        )
        samples[-2] = ((rows + STEP / 2) / raster.shape[0])[:, None]
        samples[-1] = 1
        if (missing := np.isnan(samples[0])).any():
            samples[:, missing] = 0
        return samples, counts

    def vectors(self, sums: Table) -> Vectors:
        """Of regions, from sums or means of their `samples`, shape (region, value)."""
        means, count = sums[:, :-1] / sums[:, -1:], self.projection.outputs
        parts = [unit_looks(apply_layers(self.squeeze, means[:, :count]))]
        if self.model:
            parts.append(_CLASS_WEIGHT * unit(means[:, count:-1]))
        if self.height_weight:
            angles = (means[:, -1:] - 0.5) * _HEIGHT_RADIANS
            parts += [self.height_weight * np.sin(angles), self.height_weight * np.cos(angles)]
        return unit(np.concatenate(parts, axis=1, dtype=np.float32))

    def at_any_height(self, vectors: Vectors) -> Vectors:
        """Query vectors that favour no height; they are shorter than 1."""
        vectors = vectors.copy()
        if self.height_weight:
            vectors[:, -2:] = 0
        return vectors


def prepare(raster: Raster, describer: Describer, model: Model | None) -> PreparedImage:
    """A model checks the image; the index's describer shares its scaling."""
    if model:
        return replace(model.prepare(raster), describer=describer)
    return PreparedImage.of(describer, raster)


def _kind(depth: str, channels: int) -> str:
    return f"{depth} with {channels} channel{'s' * (channels > 1)}"


def _scale(raster: Raster, model: Model | None) -> float:
    return working_scale(raster, model.pixel_size_um if model else None)


def unit(rows: Table) -> NDArray[Any]:
    """Each row of a table, divided by its length."""
    lengths: Table = np.sqrt(np.einsum("rv,rv->r", rows, rows))
    return rows / lengths[:, None]


def unit_looks(looks: Table) -> NDArray[Any]:
    """Unit vectors with one constant entry more, so that a look near the mean keeps a direction."""
    return unit(np.concatenate([looks, np.full_like(looks[:, :1], _ORDINARY)], axis=1))
