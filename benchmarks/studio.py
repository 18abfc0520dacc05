"""From letting go of a stroke in Chromium to the refreshed overlay, beside the `lean` peer.

The images are 1024 pixels a side and shown whole, at full resolution. The peer gets the labels
that the studio saved, computes its features once, and trains and predicts warm, on every core.
"""

import runpy
import time
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

from benchmarks.measuring import Workspace, run_peers, uses_outside_peers

DRIVER = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "studio_driver.py"))
SIDE, STROKES, STROKE_PX, PAUSE_S = 1024, 15, 120, 1.5
WINDOW = {"width": 1440, "height": 900}

STOPWATCH = """() => {
    const canvas = document.getElementById("view");
    let released;
    window.seconds = [];
    addEventListener("pointerup", (event) => (released = event.timeStamp), true);
    new MutationObserver(([{ oldValue }]) => {
        if (released && oldValue !== canvas.dataset.prediction) {
            seconds.push((performance.now() - released) / 1000);
        }
    }).observe(canvas, { attributeFilter: ["data-prediction"], attributeOldValue: true });
}"""

PEER = """
import sys, time, numpy as np, peers
from pathlib import Path
from PIL import Image
image, labels = peers.read(Path(sys.argv[1])), np.asarray(Image.open(sys.argv[2])).ravel()
features, classifier = peers.PEERS["lean"]
for _ in range(4):
    began = time.perf_counter()
    rows = features(image)
    model = classifier().fit(rows[labels > 0], labels[labels > 0])
    model.predict(rows, prediction_type="RawFormulaVal").argmax(-1)
    print(time.perf_counter() - began)
"""


def megapixel(task: Path, kind: str) -> np.ndarray:
    """A task's largest training image or labels, cropped; four together if they are small."""
    arrays = [np.asarray(Image.open(path)) for path in sorted((task / "train" / kind).iterdir())]
    largest = max(arrays, key=lambda array: min(array.shape[:2]))
    if min(largest.shape[:2]) >= SIDE:
        return largest[:SIDE, :SIDE]
    return np.vstack([np.hstack(arrays[:2]), np.hstack(arrays[2:4])])


def studio_seconds(folder: Path, labels: np.ndarray) -> float:
    """Each stroke starts on a labelled pixel, in its class."""
    starts = np.random.default_rng(0).permutation(np.argwhere(labels))[:STROKES].tolist()
    arguments = folder / "images", folder / "labels", "--port", 0
    with DRIVER["running_studio"](*arguments) as (_, address), DRIVER["browser"]() as browser:
        painter = DRIVER["Painter"](browser.new_context(viewport=WINDOW), address)
        painter.wait_for("prediction", "live-0")
        assert painter.layer("prediction").shape == labels.shape
        painter.page.evaluate(STOPWATCH)
        for revision, (row, col) in enumerate(starts, 1):
            time.sleep(PAUSE_S)
            end = col + (STROKE_PX if col < SIDE / 2 else -STROKE_PX), row
            painter.stroke(labels[row, col], (col, row), end, steps=20)
            painter.wait_for("prediction", f"live-{revision}")
        seconds = painter.page.evaluate("seconds")
    assert len(seconds) == STROKES
    return median(seconds)


def peer_seconds(workspace: Workspace, folder: Path) -> float:
    files = folder / "images" / "image.png", folder / "labels-studio" / "image.png"
    if not uses_outside_peers():
        return run_peers("stroke-seconds", *files)
    return median(map(float, workspace.peer_python("-c", PEER, *files).split()[1:]))


def run(workspace: Workspace) -> dict[str, float]:
    figures = {}
    for name, task in ("grey", workspace.task("alloy")), ("colour", workspace.task("aerial")):
        folder = workspace.scratch / name
        for kind in "images", "labels":
            (folder / kind).mkdir(parents=True)
            Image.fromarray(megapixel(task, kind)).save(folder / kind / "image.png")
        (folder / "classes.txt").write_bytes((task / "classes.txt").read_bytes())
        ours = studio_seconds(folder, megapixel(task, "labels"))
        figures[f"{name}_stroke_to_overlay_s"] = ours
        figures[f"{name}_lean_peer_s"] = peer = peer_seconds(workspace, folder)
        figures[f"{name}_share_of_peer"] = ours / peer
    return figures
