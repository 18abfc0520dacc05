"""From pixels to the vectors of regions."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from imgfeat import model_file
from imgfeat.describing import Describer
from imgfeat.layers import Affine
from imgfeat.model import Model
from imgfeat.windows import Window

STEP = 8


@dataclass(frozen=True, eq=False)
class Descriptor:
    describer: Describer
    projection: Affine
    model: Model | None

    @property
    def dimensions(self):
        return self.projection.outputs

    @classmethod
    def fitted(cls, rasters, model, bank):
        describer = model.describer if model else Describer.fitted(rasters, bank or "default")
        describer = replace(describer, bank=describer.bank.thinned(3))
        middles = [Window.whole(r.shape) for r in rasters]
        rows = np.concatenate(
            [
                describer.run(r, w, stride=32).reshape(len(describer.names), -1).T
                for r, w in zip(rasters, middles)
            ]
        )
        rows = rows[np.isfinite(rows[:, 0])]
        mean, scale = rows.mean(0), rows.std(0) + 1e-3
        values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(((rows - mean) / scale).T)))
        weights = (vectors[:, -32:] / (values[-32:].clip(0) + 1) ** 0.25).T / scale
        return cls(describer, Affine(weights, -weights @ mean), model)

    def save(self, folder: Path):
        if self.model:
            self.model.save(folder / "model.imgfeat")
        arrays = {"w": np.ascontiguousarray(self.projection.weights), "b": self.projection.bias}
        save_file(arrays, folder / "descriptor", {"describer": self.describer.to_json()})

    @classmethod
    def load(cls, folder: Path):
        path = folder / "model.imgfeat"
        with safe_open(folder / "descriptor", "numpy") as stored:
            describer = Describer.from_json(stored.metadata()["describer"])
            layer = Affine(stored.get_tensor("w"), stored.get_tensor("b"))
        return cls(describer, layer, model_file.load(path) if path.exists() else None)

    def vector(self, raster, window):
        mean = np.nanmean(
            self.describer.run(raster, window, layers=(self.projection,), stride=STEP), (1, 2)
        )
        return mean / np.linalg.norm(mean)

    def regions(self, raster):
        samples = self.describer.run(
            raster, Window.whole(raster.shape), layers=(self.projection,), stride=STEP
        )
        samples = np.nan_to_num(samples)
        boxes, vectors = [], []
        for side in 32, 64, 128:
            for y in range(0, max(raster.shape[0] - side, 0) + 1, max(32, side // 2)):
                for x in range(0, max(raster.shape[1] - side, 0) + 1, max(32, side // 2)):
                    boxes.append((x, y, min(side, raster.shape[1]), min(side, raster.shape[0])))
                    vectors.append(
                        samples[:, y // 8 : (y + side) // 8, x // 8 : (x + side) // 8].mean((1, 2))
                    )
        vectors = np.array(vectors, np.float32)
        return np.array(boxes, np.int32), vectors / (
            np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
        )
