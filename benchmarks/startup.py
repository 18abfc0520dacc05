"""What a command costs before it does any work, beside importing NumPy and torch."""

import os
from itertools import count
from statistics import median
from unittest.mock import patch

from benchmarks.measuring import Workspace, command, python

_REPEATS = 9


def run(workspace: Workspace) -> dict[str, float]:
    model, image = workspace.model("scenes"), workspace.test_images("scenes")[0]
    outs = (workspace.scratch / str(number) for number in count())
    calls = {
        "import_numpy_s": lambda: python("-c", "import numpy"),
        "help_s": lambda: command("--help"),
        "import_torch_s": lambda: python("-c", "import torch"),
        "segment_one_image_s": lambda: command("segment", model, image, "-o", next(outs)),
    }
    rounds = [[call().seconds for call in calls.values()] for _ in range(_REPEATS + 1)]
    figures = dict(zip(calls, map(median, zip(*rounds[1:], strict=True)), strict=True))
    with patch.dict(os.environ, NUMBA_CACHE_DIR=str(workspace.scratch / "empty")):
        first = calls["segment_one_image_s"]().seconds
    return figures | {"compilation_s": first - figures["segment_one_image_s"]}
