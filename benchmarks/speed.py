"""Files to label files, and training, beside the peers on all cores.

Ours are whole commands. The peers' start-up is not charged to them.
"""

import math
import shutil
from pathlib import Path

from benchmarks.measuring import STROKE_TASKS, Workspace, command, linked

_SECONDS = 10
# Guesses of Mpx/s, which only size the folders.
_MODES = {"default": ((), 30), "no_spatial": (("--no-spatial",), 60)}
_LEAN = 5


def run(workspace: Workspace) -> dict[str, float]:
    figures = {}
    for task in STROKE_TASKS:
        found = segmenting(workspace, task) | training(workspace, task)
        figures |= {f"{task}_{name}": value for name, value in found.items()}
    return figures


def segmenting(workspace: Workspace, task: str, seconds: float = _SECONDS) -> dict[str, float]:
    folder, _ = _folder(workspace, task, seconds * _LEAN / 2)
    lean = workspace.tool("peers.py", "speed", "lean", workspace.task(task), folder)["mpx_per_s"]
    figures, out = {"lean_mpx_per_s": lean}, workspace.scratch / "out"
    for name, (options, guess) in _MODES.items():
        model = workspace.model(task, *options)
        command("segment", model, workspace.test_images(task)[0], "-o", out)  # compiles kernels
        shutil.rmtree(out)
        folder, megapixels = _folder(workspace, task, seconds * guess)
        rate = megapixels / command("segment", model, folder, "-o", out).seconds
        shutil.rmtree(out)
        figures |= {f"{name}_mpx_per_s": rate, f"{name}_times_lean": rate / lean}
    return figures


def training(workspace: Workspace, task: str) -> dict[str, float]:
    call = "train", *workspace.training(task), "-o", workspace.scratch / "model.imgfeat"
    return {
        "train_s": command(*call).seconds,
        "train_no_spatial_s": command(*call, "--no-spatial").seconds,
        "train_quick_s": command(*call, "--quick").seconds,
        "unet_train_s": workspace.tool("peers.py", "accuracy", "unet", workspace.task(task))[
            "train_s"
        ],
    }


def _folder(workspace: Workspace, task: str, megapixels: float) -> tuple[Path, float]:
    """The test images over and over, an even number of them so that no core waits."""
    images, folder = workspace.test_images(task), workspace.scratch / "images"
    shutil.rmtree(folder, ignore_errors=True)
    each = linked(images, len(images), folder) / len(images)
    shutil.rmtree(folder)
    return folder, linked(images, 2 * math.ceil(megapixels / each / 2), folder)
