"""Test scores of default training by score.py, over three seeds, beside the held-out scores."""

import shutil
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
from PIL import Image

import imgfeat
from benchmarks.measuring import STROKE_TASKS, Workspace
from imgfeat.model import Model
from imgfeat.pipelines.segmenting import segment

SEEDS = 0, 1, 2
MASK_TASKS = "axons", "blood", "cracks", "sandstone", "steel"  # these have strokes too
_MODES = {"": {}, "_no_spatial": {"spatial": False}, "_quick": {"quick": True}}
_CONFIDENCE_BINS = 10


def run(workspace: Workspace) -> dict[str, float]:
    figures = over_seeds(
        "scenes-dense", [scores(workspace, "scenes-dense", seed=seed) for seed in SEEDS]
    )
    for task in MASK_TASKS:
        runs = [scores(workspace, task, "masks", seed=seed) for seed in SEEDS]
        figures |= over_seeds(f"{task}_masks", runs)
    for suffix, options in _MODES.items():
        for task in (*STROKE_TASKS, *MASK_TASKS):
            runs = [scores(workspace, task, seed=seed, **options) for seed in SEEDS]
            figures |= over_seeds(task + suffix, runs)
        by_seed = [
            _means([scores(workspace, task, seed=seed, **options) for task in mosaics(workspace)])
            for seed in SEEDS
        ]
        figures |= over_seeds(f"textures{suffix}", by_seed)
    return figures


def mosaics(workspace: Workspace) -> list[str]:
    return sorted(f"textures/{path.name}" for path in workspace.task("textures").glob("[0-9]*"))


def over_seeds(name: str, runs: list[dict[str, float]]) -> dict[str, float]:
    figures = {f"{name}_{key}": value for key, value in _means(runs).items()}
    mious = [each["test_miou"] for each in runs]
    return figures | {f"{name}_test_miou_range": max(mious) - min(mious)}


def scores(
    workspace: Workspace, name: str, labels: str = "labels", **options: Any
) -> dict[str, float]:
    task = workspace.task(name)
    unlabelled = task / "unlabelled" if (task / "unlabelled").exists() else None
    options = {"classes": task / "classes.txt", "unlabelled": unlabelled} | options
    model = imgfeat.train(task / "train/images", task / "train" / labels, **options)
    figures = {"calibration_error": _calibration_error(model, task / "test")}
    if held_out := model.training["held_out"]:
        figures["held_out_miou"] = 100 * held_out["miou"]
    for folder in sorted(task.glob("test*")):
        out = segment(model, folder / "images", workspace.scratch / "out").out
        found = workspace.tool("score.py", out / "labels", folder / "labels")
        figures |= {f"{folder.name}_{key}": value for key, value in found.items()}
        shutil.rmtree(out)
    return figures


def _means(runs: list[dict[str, float]]) -> dict[str, float]:
    keys = dict.fromkeys(key for each in runs for key in each)
    return {key: mean(each[key] for each in runs if key in each) for key in keys}


def _calibration_error(model: Model, folder: Path) -> float:
    """The gap between confidence and accuracy in points, averaged over bins of confidence."""
    gaps, pixels = np.zeros(_CONFIDENCE_BINS + 1), 0
    for path in sorted((folder / "images").iterdir()):
        truth = np.asarray(Image.open(folder / "labels" / f"{path.stem}.png"))[::4, ::4]
        chances = model.probabilities(path)[::4, ::4][truth > 0]
        right = np.array(model.legend.numbers)[chances.argmax(axis=1)] == truth[truth > 0]
        sureness = chances.max(axis=1)
        gaps += np.bincount((sureness * _CONFIDENCE_BINS).astype(int), sureness - right, len(gaps))
        pixels += len(right)
    return float(100 * np.abs(gaps).sum() / pixels)
