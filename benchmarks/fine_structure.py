"""Made-up micrographs of thin and small things, where peers' sharp borders are hard to beat."""

from pathlib import Path
from statistics import mean
from typing import Any

import cv2
import numpy as np
from PIL import Image
from scipy.ndimage import distance_transform_edt, gaussian_filter
from skimage.data import gravel

from benchmarks.accuracy import SEEDS, scores
from benchmarks.measuring import Workspace

_SIDE, _IMAGES = 384, 4
_STROKES_PER_CLASS, _STROKE_PX = 6, 35
_NOISE = {"clean": 8, "noisy": 25}
_PEERS = "catboost", "ilastik"


def run(workspace: Workspace) -> dict[str, float]:
    figures = {}
    for draw in _spots, _cracks, _phases:
        for condition, noise in _NOISE.items():
            name = f"{draw.__name__[1:]}_{condition}"
            _write_task(task := workspace.scratch / name, draw, noise)
            runs = [scores(workspace, str(task), seed=seed, classes=None) for seed in SEEDS]
            figures[f"{name}_miou"] = mean(each["test_miou"] for each in runs)
            peers = [workspace.tool("peers.py", "accuracy", peer, task)["test"] for peer in _PEERS]
            figures[f"{name}_best_peer_miou"] = max(each["smoothed"]["miou"] for each in peers)
    return figures


def _write_task(folder: Path, draw: Any, noise: float) -> None:
    rng = np.random.default_rng(2)
    for part in "train", "test":
        for number in range(_IMAGES):
            pixels, truth = draw(rng)
            pixels = pixels * rng.uniform(0.95, 1.05) + rng.normal(0, noise, pixels.shape)
            labels = _strokes(truth, rng) if part == "train" else truth
            for kind, values in ("images", pixels.clip(0, 255)), ("labels", labels):
                (folder / part / kind).mkdir(parents=True, exist_ok=True)
                Image.fromarray(np.uint8(values)).save(folder / part / kind / f"{number}.png")


def _clouds(rng: Any, sigma: float) -> Any:
    values = gaussian_filter(rng.normal(size=(_SIDE, _SIDE)), sigma)
    return values / values.std()


def _spots(rng: Any) -> Any:
    spots = np.zeros((_SIDE, _SIDE), np.uint8)
    for centre in rng.integers(_SIDE, size=(150, 2)).tolist():
        cv2.circle(spots, centre, int(rng.integers(2, 5)), 1, cv2.FILLED)
    glow = gaussian_filter(spots * 1.0, 1) * (55 + 10 * _clouds(rng, 10))
    return 60 + 15 * _clouds(rng, 30) + glow, spots + 1


def _cracks(rng: Any) -> Any:
    cracks = np.zeros((_SIDE, _SIDE), np.uint8)
    for start in rng.uniform(0, _SIDE, (5, 2)):
        angles = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.25, 80).cumsum()
        path = start + 4 * np.c_[np.cos(angles), np.sin(angles)].cumsum(axis=0)
        cv2.polylines(cracks, [path.astype(np.int32)], False, 1, int(rng.integers(2, 4)))
    ground = np.roll(gravel(), rng.integers(512, size=2), (0, 1))[:_SIDE, :_SIDE] * 0.4 + 90
    return ground * (1 - 0.55 * gaussian_filter(cracks * 1.0, 0.7)), cracks + 1


def _phases(rng: Any) -> Any:
    truth = np.where(_clouds(rng, 2.5) > 1.4, 3, 1 + (_clouds(rng, 5) > 0))
    return gaussian_filter(np.array([0, 110, 160, 30.0])[truth], 0.6), truth


def _strokes(truth: Any, rng: Any) -> Any:
    """Three pixels wide, wandering inside each class as a careful hand would."""
    labels = np.zeros(truth.shape, np.uint8)
    for number in np.unique(truth):
        depth = distance_transform_edt(np.pad(truth == number, 1))[1:-1, 1:-1]
        drawn = np.zeros(truth.shape, np.uint8)
        for place in rng.choice(np.argwhere(depth >= 2), _STROKES_PER_CLASS):
            angle = rng.uniform(0, 2 * np.pi)
            for _ in range(_STROKE_PX):
                cv2.circle(drawn, np.int32(place[::-1]).tolist(), 1, 1, cv2.FILLED)
                for turn in rng.normal(0, 0.2), 0.5, -0.5, 1, -1:
                    ahead = place + np.array([np.sin(angle + turn), np.cos(angle + turn)])
                    if depth[*np.int32(ahead)] > 1:
                        place, angle = ahead, angle + turn
                        break
        labels[(drawn > 0) & (truth == number)] = number
    return labels
