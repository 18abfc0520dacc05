"""What the benchmarks share: the tasks, their models, the peers, and timed commands."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import psutil

STROKE_TASKS = "scenes", "aerial", "alloy", "membranes", "nuclei16"
_PEER_COMMANDS = {"peers.py": (), "object_peers.py": ("objects",), "score.py": ("score",)}


class Cost(NamedTuple):
    seconds: float
    peak_mb: float
    first_output_seconds: float


@dataclass(frozen=True)
class Workspace:
    """Where a benchmark finds the data and writes its own files."""

    data: Path
    scratch: Path  # one benchmark's own; its parent lasts for the whole run

    def task(self, name: str) -> Path:
        return self.data / "tasks" / name

    def test_images(self, name: str) -> list[Path]:
        return sorted((self.task(name) / "test/images").iterdir())

    def training(self, name: str) -> list[Any]:
        """The arguments of `imgfeat train`, which have one form for every task."""
        task = self.task(name)
        arguments = [task / "train/images", task / "train/labels"]
        unlabelled = ["--unlabelled", task / "unlabelled"] * (task / "unlabelled").exists()
        return [*arguments, "--classes", task / "classes.txt", *unlabelled]

    def model(self, name: str, *options: Any) -> Path:
        """Trained once in a run."""
        path = self.scratch.parent / "models" / name / f"model{''.join(map(str, options))}"
        if not path.exists():
            command("train", *self.training(name), "-o", path, *options)
        return path

    def tool(self, script: str, *arguments: Any) -> Any:
        """What peers.py, object_peers.py or score.py prints, or else benchmarks.peers for it."""
        if uses_outside_peers():
            return json.loads(self.peer_python(script, *arguments))
        return run_peers(*_PEER_COMMANDS[script], *arguments)

    def peer_python(self, *arguments: Any) -> str:
        call = [os.environ["IMGFEAT_PEER_PYTHON"], "-B", *map(str, arguments)]
        return subprocess.check_output(call, cwd=self.data.parent / "tools", text=True)


def uses_outside_peers() -> bool:
    """Whether the peers and scores come from the independent scripts beside the data."""
    return bool(os.environ.get("IMGFEAT_PEER_PYTHON"))


def run_peers(*arguments: Any) -> Any:
    """What a command of benchmarks.peers prints. A process of its own keeps its threads apart."""
    call = [sys.executable, "-m", "benchmarks.peers", *map(str, arguments)]
    return json.loads(subprocess.check_output(call, cwd=Path(__file__).parents[1]))


def command(*arguments: Any, watch: Path | None = None) -> Cost:
    """The cost of a whole imgfeat command, and when its first file appears in ``watch``."""
    return python("-m", "imgfeat", *arguments, watch=watch)


def python(*arguments: Any, watch: Path | None = None) -> Cost:
    """Memory is sampled, as a child's own high-water mark starts at its parent's."""
    call = [sys.executable, *map(str, arguments)]
    start, peak, first = time.perf_counter(), 0, None
    with psutil.Popen(call, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            if watch and first is None and any(watch.glob("[!.]*")):
                first = time.perf_counter() - start
            time.sleep(min(0.002 + (time.perf_counter() - start) / 200, 0.05))
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, call)
    seconds = time.perf_counter() - start
    return Cost(seconds, peak / 1e6, first or seconds)


def seconds_of(function: Callable[[], Any], repeats: int = 1) -> float:
    """The median."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return median(times)


def linked(files: Sequence[Path], count: int, folder: Path) -> float:
    """Fill a folder with links to the files, over and over; gives its megapixels."""
    from imgfeat.images import open_image

    folder.mkdir(parents=True)
    shapes = {path: open_image(path).shape for path in files}
    chosen = list(islice(cycle(files), count))
    for number, path in enumerate(chosen):
        (folder / f"{number:05}{path.suffix}").symlink_to(path)
    return sum(shapes[path][0] * shapes[path][1] for path in chosen) / 1e6
