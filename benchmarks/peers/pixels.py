"""The peers that label pixels, and their accuracy."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy import ndimage

from benchmarks.peers.features import dino_features, ilastik_features, skimage_features
from benchmarks.peers.files import pair_files, read_examples, read_image, read_numbers
from benchmarks.peers.scoring import class_scores, confusion_matrix

Example = tuple[np.ndarray, np.ndarray]  # an image and its labels, 0 where there is none
Probabilities = Callable[[np.ndarray], np.ndarray]  # of an image's classes, on a last axis

_TRAINING_PIXELS = 300_000
_SMOOTHING_SIGMAS = 0, 1, 2, 4, 8, 16, 32, 64
_MOST_SIGMA_3D = 4


def _random_forest() -> Any:
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(n_estimators=100, random_state=0, n_jobs=-1)


def _catboost() -> Any:
    """With Convpaint's default settings."""
    from catboost import CatBoostClassifier

    settings = {"iterations": 100, "learning_rate": 0.1, "depth": 5}
    return CatBoostClassifier(**settings, allow_writing_files=False, verbose=False)


def _logistic_regression() -> Any:
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(max_iter=200, C=0.01)


@dataclass(frozen=True)
class Peer:
    features: Callable[[np.ndarray], np.ndarray]
    new_classifier: Callable[[], Any]
    images_at_once: int = os.cpu_count() or 1

    def fit(self, examples: list[Example]) -> Any:
        """The classifier, trained on an equal number of each image's labelled pixels at most."""

        def sample(example: Example) -> Example:
            image, labels = example
            shuffled = np.random.default_rng(0).permutation(np.flatnonzero(labels))
            chosen = shuffled[: _TRAINING_PIXELS // len(examples)]
            return self.features(image)[chosen], labels.flat[chosen]

        with ThreadPoolExecutor(self.images_at_once) as threads:
            samples = list(threads.map(sample, examples))
        return self.new_classifier().fit(*map(np.concatenate, zip(*samples, strict=True)))

    def fit_task(self, task: Path) -> Any:
        """As `fit`, with the files decoded side by side, since this is timed."""

        def read(files: tuple[Path, Path]) -> Example:
            return read_image(files[0]), read_numbers(files[1])

        with ThreadPoolExecutor(os.cpu_count()) as threads:
            files = pair_files(task / "train/images", task / "train/labels")
            return self.fit(list(threads.map(read, files)))

    def probabilities(self, classifier: Any, image: np.ndarray, **options: Any) -> np.ndarray:
        rows = classifier.predict_proba(self.features(image), **options)
        return rows.astype(np.float32).reshape(*image.shape[:-1], -1)

    def labels(self, classifier: Any, rows: np.ndarray, threads: int) -> np.ndarray:
        """By the classifier's quickest way."""
        if self.new_classifier is not _catboost:
            classifier.n_jobs = threads
            return classifier.predict(rows)
        # CatBoost's own classes and probabilities both take longer than its raw scores.
        raw = classifier.predict(rows, "RawFormulaVal", thread_count=threads)
        return classifier.classes_[raw.argmax(axis=1) if raw.ndim == 2 else (raw > 0).view("u1")]


PEERS = {
    "skimage": Peer(skimage_features, _random_forest),
    "ilastik": Peer(ilastik_features, _random_forest),
    "catboost": Peer(ilastik_features, _catboost),
    "lean": Peer(partial(ilastik_features, sigmas=(1.0, 3.5, 10.0)), _catboost),
    "dino": Peer(dino_features, _logistic_regression, images_at_once=1),  # torch has threads
}


def train_peer(name: str, examples: list[Example]) -> tuple[np.ndarray, Probabilities]:
    """The class numbers, and their probabilities, by one of `PEERS` or by ``unet``."""
    if name == "unet":
        from benchmarks.peers.unet import train_unet

        return train_unet(examples)
    classifier = PEERS[name].fit(examples)
    return classifier.classes_, partial(PEERS[name].probabilities, classifier)


def smooth(probabilities: np.ndarray, sigma: float) -> np.ndarray:
    is_volume = probabilities.ndim == 4
    if sigma == 0 or (is_volume and sigma > _MOST_SIGMA_3D):
        return probabilities
    if is_volume:
        return ndimage.gaussian_filter(probabilities, (sigma, sigma, sigma, 0))
    return cv2.GaussianBlur(probabilities, ksize=(0, 0), sigmaX=sigma)


def accuracy(name: str, task: Path, labels: str = "labels") -> dict[str, Any]:
    """Each test set's scores: raw, and with the smoothing that gives it the best mean IoU."""
    start = time.perf_counter()
    classes, probabilities = train_peer(name, read_examples(task / "train", labels))
    figures: dict[str, Any] = {"train_s": round(time.perf_counter() - start, 1)}
    for test in sorted(task.glob("test*")):
        counts = 0
        for image, truth in read_examples(test, "labels"):
            found = probabilities(image)
            maps = (classes[smooth(found, sigma).argmax(axis=-1)] for sigma in _SMOOTHING_SIGMAS)
            counts += np.array([confusion_matrix(each, truth) for each in maps])
        scores = [class_scores(each) for each in counts]
        best = np.argmax([each["miou"] for each in scores])
        smoothed = {**scores[best], "sigma": _SMOOTHING_SIGMAS[best]}
        figures[test.name] = {"raw": scores[0], "smoothed": smoothed}
    return figures
