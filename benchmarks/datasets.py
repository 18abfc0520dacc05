"""Time and memory of building a dataset as it grows, and the cost of splitting strokes."""

import os
import subprocess
import sys
import time
from pathlib import Path

from imgfeat.annotations import load_labelled
from imgfeat.pipelines.sampling import split_and_sample
from imgfeat.pipelines.scheduling import Execution


def run(data: Path, scratch: Path) -> dict[str, float]:
    dense = data / "tasks/scenes-dense/train"
    figures = {}
    _build(dense, 5, scratch, "warm-up")  # compiles the filters
    for count in (57, 572):
        seconds, megabytes = _build(dense, count, scratch, f"set-{count}")
        figures |= {f"build_{count}_images_s": seconds, f"build_{count}_images_peak_mb": megabytes}
    figures["build_time_ratio_572_to_57"] = seconds / figures["build_57_images_s"]
    _build(dense, 562, scratch, "grown")
    figures["add_10_images_to_562_s"] = _build(dense, 572, scratch, "grown")[0]
    for name in ("aerial", "nuclei16"):
        figures[f"split_and_sample_{name}_s"] = _split_seconds(data / "tasks" / name / "train")
    return figures


def _build(source: Path, count: int, scratch: Path, name: str) -> tuple[float, float]:
    """Seconds and peak megabytes of the whole command, on the first ``count`` images."""
    inputs = [scratch / f"{name}-{kind}" for kind in ("images", "labels")]
    for folder, kind in zip(inputs, ("images", "labels"), strict=True):
        folder.mkdir(parents=True, exist_ok=True)
        for path in sorted((source / kind).iterdir())[:count]:
            if not (folder / path.name).exists():
                (folder / path.name).symlink_to(path.resolve())
    # The default draws fewer samples from each of more images, which would flatter the ratio.
    options = ["-o", scratch / name, "--classes", source.parent / "classes.txt", "--samples", "50"]
    command = [sys.executable, "-m", "imgfeat", "dataset", "build", *inputs, *options]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def _split_seconds(folder: Path) -> float:
    labelled = load_labelled(folder / "images", folder / "labels")
    with Execution() as execution:
        start = time.perf_counter()
        split_and_sample(labelled, reach=64, per_class=3000, seed=0, execution=execution)
        return time.perf_counter() - start
