"""The peers' test scores, each with the Gaussian smoothing that suits that test set best."""

from collections import defaultdict
from statistics import mean

from benchmarks.accuracy import MASK_TASKS, mosaics
from benchmarks.measuring import STROKE_TASKS, Workspace

_PEERS = "lean", "catboost", "dino", "ilastik", "skimage", "unet"


def run(workspace: Workspace) -> dict[str, float]:
    found = defaultdict(list)
    for peer in _PEERS:
        runs = [(task, "labels") for task in (*STROKE_TASKS, *mosaics(workspace), *MASK_TASKS)]
        for task, kind in (*runs, ("scenes-dense", "labels"), *((t, "masks") for t in MASK_TASKS)):
            result = workspace.tool("peers.py", "accuracy", peer, workspace.task(task), kind)
            for folder in sorted(workspace.task(task).glob("test*")):
                for score in "miou", "accuracy":
                    name = f"{peer}_{task.partition('/')[0]}_{kind}_{folder.name}_{score}"
                    found[name].append(result[folder.name]["smoothed"][score])
    return {name: mean(scores) for name, scores in found.items()}
