"""The peers' speed on all cores. They are timed warm, and their start-up is not counted."""

import os
import time
from collections.abc import Callable
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
import tifffile

from benchmarks.peers.files import read_image, read_numbers
from benchmarks.peers.objects import drop_small, split_by_distance
from benchmarks.peers.pixels import PEERS, Peer

# glibc then keeps what is freed, which spares each image the page faults of its feature stack.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(8 * 10**9)}
_worker: dict[str, Callable[[Path, str], int]] = {}


def label_speed(name: str, task: Path, images: Path | None = None) -> dict[str, float]:
    """Seconds of training, and megapixels a second from image files to PNG maps."""
    peer, start = PEERS[name], time.perf_counter()
    classifier = peer.fit_task(task)
    train_s = time.perf_counter() - start
    write = partial(_write_labels, peer, classifier)
    pixels, seconds = _time_folder(write, images or task / "test/images", peer.images_at_once)
    return {"train_s": round(train_s, 2), "mpx_per_s": round(pixels / 1e6 / seconds, 3)}


def object_seconds(task: Path, images: Path) -> float:
    """The ``watershed`` peer, from image files to TIFFs of object numbers. It measures nothing."""
    peer = PEERS["catboost"]
    write = partial(_write_objects, peer, peer.fit_task(task))
    return _time_folder(write, images, peer.images_at_once)[1]


def stroke_seconds(image_file: Path, labels_file: Path) -> float:
    """The ``lean`` peer's answer to a stroke: features, training and a map, without files."""
    peer, image, labels = PEERS["lean"], read_image(image_file), read_numbers(labels_file).ravel()
    painted, seconds = np.flatnonzero(labels), []
    for _ in range(4):
        start = time.perf_counter()
        rows = peer.features(image)
        peer.labels(peer.new_classifier().fit(rows[painted], labels[painted]), rows, threads=-1)
        seconds.append(time.perf_counter() - start)
    return median(seconds[1:])


def _write_labels(peer: Peer, classifier: Any, path: Path, stem: str) -> int:
    image = read_image(path)
    labels = peer.labels(classifier, peer.features(image), threads=1)
    cv2.imwrite(f"{stem}.png", labels.reshape(image.shape[:2]).astype(np.uint8))
    return len(labels)


def _write_objects(peer: Peer, classifier: Any, path: Path, stem: str) -> int:
    probabilities = peer.probabilities(classifier, read_image(path), thread_count=1)
    numbers = drop_small(split_by_distance(probabilities, threshold=0.5, spacing_px=5), 10)
    tifffile.imwrite(f"{stem}.tif", numbers.astype(np.uint16))
    return numbers.size


def _time_folder(
    write: Callable[[Path, str], int], images: Path, processes: int
) -> tuple[int, float]:
    """Pixels and seconds."""
    os.environ.update(_KEEP_FREED_MEMORY)
    context = get_context("spawn")
    with TemporaryDirectory() as out, context.Pool(processes, _start_worker, [write]) as pool:
        files = sorted(images.iterdir())
        jobs = [(path, f"{out}/{number}") for number, path in enumerate(files)]
        pool.starmap(_run_job, [jobs[0]] * (2 * processes), chunksize=1)
        start = time.perf_counter()
        pixels = sum(pool.starmap(_run_job, jobs, chunksize=1))
        return pixels, time.perf_counter() - start


def _start_worker(write: Callable[[Path, str], int]) -> None:
    """The classifier goes to each process once, and not with each file."""
    cv2.setNumThreads(1)
    _worker["write"] = write


def _run_job(path: Path, stem: str) -> int:
    return _worker["write"](path, stem)
