"""Files to label files, and training, beside the peers: all cores, warm, ten seconds or more.

The peers' start-up is not charged to them, so ours is timed in a warm process too. The whole
command on the same folder is given beside it.
"""

import math
import shutil
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path

from benchmarks.measuring import STROKE_TASKS, Workspace, command, linked, seconds_of
from imgfeat import cli
from imgfeat.pipelines.segmenting import segment

_LEAST_SECONDS = 10
# First guesses of Mpx/s, which only size the folders; one that turns out too small is redone.
_GUESSES = {"imgfeat": 80.0, "lean": 4.0, "ilastik": 0.35}


def run(workspace: Workspace) -> dict[str, float]:
    _warm_seconds(
        ["demo", "-o", str(workspace.scratch / "demo")]
    )  # imports, and compiles the kernels
    figures = {}
    for task in STROKE_TASKS:
        found = _task_figures(workspace, task)
        figures |= {f"{task}_{name}": value for name, value in found.items()}
    for name in [name for name in found if "train" in name]:
        figures[f"total_{name}"] = sum(figures[f"{task}_{name}"] for task in STROKE_TASKS)
    return figures


def _task_figures(workspace: Workspace, task: str) -> dict[str, float]:
    model, out = workspace.scratch / "model.imgfeat", workspace.scratch / "out"
    figures = {}
    for name, options in ("train_quick", ["--quick"]), ("train", []):
        call = ["train", *map(str, workspace.training(task)), "-o", str(model), *options]
        figures[f"{name}_command_s"] = command(*call).seconds
        figures[f"{name}_s"] = _warm_seconds(call)
    segment(model, workspace.task(task) / "test/images", out)
    for method, rate in _GUESSES.items():
        seconds = 0.0
        while seconds < _LEAST_SECONDS:
            folder, megapixels = _folder(workspace, task, 1.2 * _LEAST_SECONDS * rate)
            if method == "imgfeat":
                shutil.rmtree(out)
                rate = megapixels / seconds_of(partial(segment, model, folder, out))
            else:
                found = workspace.tool("peers.py", "speed", method, workspace.task(task), folder)
                rate, figures[f"{method}_train_s"] = found["mpx_per_s"], found["train_s"]
            seconds = megapixels / rate
        figures[f"{method}_mpx_per_s"] = rate
        if method == "imgfeat":
            shutil.rmtree(out)
            whole = command("segment", model, folder, "-o", out)
            figures["whole_command_mpx_per_s"] = megapixels / whole.seconds
        else:
            figures[f"times_{method}"] = figures["imgfeat_mpx_per_s"] / rate
    return figures


def _warm_seconds(call: list[str]) -> float:
    with redirect_stdout(StringIO()):
        return seconds_of(partial(cli.run, call))


def _folder(workspace: Workspace, task: str, megapixels: float) -> tuple[Path, float]:
    """The test images over and over, an even number of them so that no core waits."""
    images, folder = workspace.test_images(task), workspace.scratch / "images"
    shutil.rmtree(folder, ignore_errors=True)
    each = linked(images, len(images), folder) / len(images)
    shutil.rmtree(folder)
    return folder, linked(images, 2 * math.ceil(megapixels / each / 2), folder)
