"""Volumes: accuracy with depth and by plane, speed beside the fastest 2-D peer, and memory.

The F1 of the embryos' objects is in the benchmark of objects.
"""

import shutil
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from benchmarks.measuring import Workspace, command
from imgfeat.filters.depth import mirror
from imgfeat.images import open_image

_SEEDS, _THINNING = 3, 5
_SIDE, _PEER_PLANES = 1024, 128


def run(workspace: Workspace) -> dict[str, float]:
    return accuracy(workspace) | speed(workspace)


def _model(workspace: Workspace, task: Path, *options: Any) -> Path:
    path = workspace.scratch / f"{task.name}{''.join(map(str, options))}.imgfeat"
    if not path.exists():
        inputs = task / "train/images", task / "train/labels", "--classes", task / "classes.txt"
        command("train", *inputs, "-o", path, *options)
    return path


def accuracy(workspace: Workspace, seeds: int = _SEEDS) -> dict[str, float]:
    cubes, embryos = (workspace.data / "volumes" / name for name in ("mitochondria", "embryos"))
    thick = thick_sections(cubes, workspace.scratch / "thick_sections")
    runs: dict[str, tuple[Path, Path, list[str]]] = {"cubes_model_on_thick": (cubes, thick, [])}
    for task in cubes, embryos, thick:
        runs |= {task.name: (task, task, []), f"{task.name}_by_plane": (task, task, ["--planes"])}
    figures = {}
    for name, (learned, tested, options) in runs.items():
        scores, test = [], tested / "test"
        for seed in range(seeds):
            model = _model(workspace, learned, *options, "--seed", seed)
            command(
                "segment", model, test / "images", "-o", out := workspace.scratch / f"{name}{seed}"
            )
            scores.append(workspace.tool("score.py", out / "labels", test / "labels")["miou"])
        figures[f"{name}_miou"] = mean(scores)
    return figures


def thick_sections(task: Path, folder: Path) -> Path:
    """The task with every fifth plane; training keeps each such series that has labels."""
    for labels in task.glob("*/labels/*"):
        part, drawn = labels.parts[-3], tifffile.imread(labels)
        image = task / part / "images" / labels.name
        starts = np.unique(np.flatnonzero(drawn.any(axis=(1, 2))) % _THINNING)
        for start in starts if part == "train" else starts[:1]:
            for kind, voxels in ("images", tifffile.imread(image)), ("labels", drawn):
                path = folder / part / kind / f"{labels.stem}{start}.tif"
                path.parent.mkdir(parents=True, exist_ok=True)
                metadata = _metadata(image, _THINNING)
                tifffile.imwrite(path, voxels[start::_THINNING], ome=True, metadata=metadata)
    shutil.copy(task / "classes.txt", folder)
    return folder


def _metadata(like: Path, thinning: int = 1) -> dict[str, Any]:
    spacing = open_image(like).geometry.spacing
    spacing = spacing | {"Z": spacing["Z"] * thinning}
    return {"axes": "ZYX"} | {f"PhysicalSize{axis}": spacing[axis] for axis in "ZYX"}


def speed(workspace: Workspace, side: int = _SIDE) -> dict[str, float]:
    """On the test volume, mirrored out to a cube. The peer gets its planes as PNG files."""
    task, scratch = workspace.data / "volumes/mitochondria", workspace.scratch
    model, small = _model(workspace, task, "--seed", 0), task / "test/images/test.tif"
    command("segment", model, small, "-o", scratch / "warm-up")
    voxels = tifffile.imread(small)
    rows, cols = ([mirror(at, length) for at in range(side)] for length in voxels.shape[1:])
    planes, figures, costs = voxels[:, rows][:, :, cols], {}, []
    for depth in -(-side // 10), side:
        tifffile.imwrite(
            path := scratch / f"{depth}.ome.tif",
            (planes[mirror(z, len(planes))] for z in range(depth)),
            shape=(depth, side, side),
            dtype=voxels.dtype,
            bigtiff=True,
            metadata=_metadata(small),
        )
        costs.append(cost := command("segment", model, path, "-o", scratch / f"out{depth}"))
        figures |= {f"{depth}_planes_s": cost.seconds, f"{depth}_planes_peak_mb": cost.peak_mb}
        path.unlink()
    flat = _planes_as_task(task, planes, scratch / "flat")
    theirs = workspace.tool("peers.py", "speed", "lean", flat)["mpx_per_s"]
    return figures | {
        "time_ratio_for_ten_times_the_depth": costs[1].seconds / costs[0].seconds,
        "mvoxels_per_s": side**3 / 1e6 / cost.seconds,
        "lean_mpx_per_s": theirs,
        "times_as_fast": side**3 / 1e6 / cost.seconds / theirs,
    }


def _planes_as_task(task: Path, planes: Any, folder: Path) -> Path:
    images, labels = (
        tifffile.imread(task / "train" / kind / "train.tif") for kind in ("images", "labels")
    )
    drawn = labels.any(axis=(1, 2))
    parts = {"train/images": images[drawn], "train/labels": labels[drawn]}
    parts["test/images"] = planes.take(range(_PEER_PLANES), axis=0, mode="wrap")
    for name, part in parts.items():
        (folder / name).mkdir(parents=True)
        for number, plane in enumerate(part):
            Image.fromarray(plane).save(folder / name / f"{number:03}.png", compress_level=1)
    shutil.copy(task / "classes.txt", folder)
    return folder
