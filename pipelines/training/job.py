"""The training job, from its inputs to a finished model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from imgfeat.annotations import LabelledImages, labelled_arrays, load_labelled
from imgfeat.describing import Describer
from imgfeat.engine.smoothing import Smoothing
from imgfeat.extractors.diabolo import Diabolo
from imgfeat.images import in_memory
from imgfeat.model import Model
from imgfeat.novelty import Typical
from imgfeat.pipelines.sampling import split_and_sample
from imgfeat.pipelines.scheduling import Execution, Progress, task


def train(
    images: Any,
    labels: Any = None,
    *,
    classes: Any = None,
    background: str | None = None,
    unlabelled: Any = None,
    bank: str = "default",
    quick: bool = False,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Model:
    """``images`` may also be `LabelledImages`."""
    if isinstance(images, LabelledImages):
        labelled = images
    elif isinstance(images, str | Path):
        labelled = load_labelled(Path(images), Path(labels), classes=classes, background=background)
    else:
        labelled = labelled_arrays(images, labels, names=classes, background=background)
    rasters = [in_memory(example.raster) for example in labelled.examples]
    describer = Describer.fitted(rasters, bank)
    if bank != "thesis" and describer.scaling.is_rgb:
        describer = replace(describer, bank=describer.bank.thinned(2))
    with Execution(workers, scheduler) as execution:
        points = split_and_sample(
            labelled, reach=4, per_class=3000, seed=seed, execution=execution
        ).points
        parts = [points[points.example == index] for index in range(len(rasters))]
        tasks = (task(describer.at, r, p.row, p.col) for r, p in zip(rasters, parts, strict=True))
        rows = np.concatenate(execution.compute(*tasks))
    known = np.isfinite(rows[:, 0])
    diabolo = Diabolo(8, (48,), cross_entropy=1, steps=600, input_noise=0.7, random_state=seed)
    diabolo.fit(rows[known], points.label[known].astype(int))
    kept = tuple(entry for entry in labelled.legend.classes if entry.number in diabolo.classes_)
    return Model(
        replace(labelled.legend, classes=kept),
        describer,
        diabolo.layers(),
        diabolo.head_layers(),
        Smoothing((1, 2), 1.0),
        Typical.of(rows[known]),
    )
