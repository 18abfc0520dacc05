"""Whether a few strokes on a model's mistakes mend their like in other images."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

import imgfeat
from benchmarks.accuracy import MASK_TASKS, SEEDS, over_seeds, scores
from benchmarks.measuring import Workspace
from imgfeat.model import Model

_STROKES_PER_IMAGE, _STROKE_PIXELS = 3, 100


def run(workspace: Workspace) -> dict[str, float]:
    figures = {}
    for name in MASK_TASKS:
        before, after = [], []
        for seed in SEEDS:
            folder, model = (
                workspace.scratch / f"{name}{seed}",
                workspace.model(name, "--seed", seed),
            )
            correct(imgfeat.load(model), workspace.task(name) / "train", folder)
            before.append(scores(workspace, name, seed=seed))
            after.append(scores(workspace, name, str(folder), seed=seed))
        figures |= over_seeds(f"{name}_before", before) | over_seeds(f"{name}_after", after)
    return figures


def correct(model: Model, train: Path, out: Path) -> None:
    """Write the strokes again, with the truth dabbed on the middles of the largest mistakes."""
    out.mkdir(parents=True)
    for path in sorted((train / "images").iterdir()):
        name = f"{path.stem}.png"
        picture, truth = (
            Image.open(train / "labels" / name),
            np.asarray(Image.open(train / "masks" / name)),
        )
        labels, wrong = np.array(picture), (model.segment(path) != truth) & (truth > 0)
        regions, depth = ndimage.label(wrong)[0], ndimage.distance_transform_edt(wrong)
        for number in np.argsort(np.bincount(regions.ravel())[1:])[-_STROKES_PER_IMAGE:] + 1:
            places = np.flatnonzero(regions == number)
            deepest = places[np.argsort(depth.ravel()[places])[-_STROKE_PIXELS:]]
            labels.ravel()[deepest] = truth.ravel()[deepest]
        picture.frombytes(labels.tobytes())
        picture.save(out / name)
