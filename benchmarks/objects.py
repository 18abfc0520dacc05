"""Objects: their F1 and count error, their speed beside the watershed peer, and their memory."""

from itertools import cycle
from pathlib import Path
from statistics import mean

import numpy as np
import tifffile
from PIL import Image

from benchmarks.measuring import (
    Workspace,
    command,
    linked,
    run_peers,
    seconds_of,
    uses_outside_peers,
)
from imgfeat.objects.blocks import Scratch
from imgfeat.objects.components import find_basins

_RUNS = (
    ("objects/nuclei", "--separate"),
    ("objects/nuclei", "--instances"),
    ("objects/fibres", "--instances"),
    ("volumes/embryos", "--instances"),
)
_SEEDS, _FILES, _SIDE, _DEPTH, _TIFF_TILE = 3, 480, 32768, 1024, 256
# The peer's own functions from file to file, in a process for each core. Neither its training nor
# its start is timed, and it measures nothing.
_PEER = """
import os, sys, time
from multiprocessing import get_context
from pathlib import Path
import cv2, object_peers, peers, tifffile
task, images, out = map(Path, sys.argv[1:])
model = peers.train("catboost", task)
def split(path):
    cv2.setNumThreads(1)
    image = peers.read(path)
    chances = model.predict_proba(peers.ilastik_features(image), thread_count=1)
    numbers = object_peers.by_distance(chances.astype("f4").reshape(*image.shape[:2], -1), 0.5, 5)
    tifffile.imwrite(out / f"{path.stem}.tif", object_peers.large(numbers, 10).astype("u2"))
files = sorted(images.iterdir())
with get_context("fork").Pool(os.cpu_count()) as pool:
    pool.map(split, files[: 2 * os.cpu_count()], 1)
    began = time.perf_counter()
    pool.map(split, files, 4)
    print(time.perf_counter() - began)
"""


def run(workspace: Workspace) -> dict[str, float]:
    return accuracy(workspace) | speed(workspace) | memory(workspace) | watershed_speed()


def _model(workspace: Workspace, name: str, option: str, seed: int = 0) -> Path:
    task, path = (
        workspace.data / name,
        workspace.scratch / f"{Path(name).name}{option}-{seed}.imgfeat",
    )
    if not path.exists():
        classes = task / "classes.txt"
        labels = ["objects"] if option == "--instances" else ["labels", "--classes", classes]
        inputs = [task / "train/images", task / "train" / labels[0], *labels[1:]]
        inputs += ["--unlabelled", task / "unlabelled"] * (task / "unlabelled").exists()
        command(
            "train", *inputs, "-o", path, option, classes.read_text().split()[1], "--seed", seed
        )
    return path


def accuracy(workspace: Workspace) -> dict[str, float]:
    figures = {}
    for name, option in _RUNS:
        scores, test = [], workspace.data / name / "test"
        for seed in range(_SEEDS):
            model = _model(workspace, name, option, seed)
            command(
                "segment", model, test / "images", "-o", out := model.with_suffix(""), "--objects"
            )
            scores.append(workspace.tool("score.py", out / "instances", test / "objects"))
        for score in scores[0]:
            figures[f"{Path(name).name}_{option[2:]}_{score}"] = mean(
                each[score] for each in scores
            )
    return figures


def speed(workspace: Workspace) -> dict[str, float]:
    task, scratch = workspace.data / "objects/nuclei", workspace.scratch
    files, model = sorted((task / "test/images").iterdir()), _model(workspace, *_RUNS[0])
    megapixels = linked(files, _FILES, folder := scratch / "files")
    command("segment", model, files[0], "-o", scratch / "warm-up", "--objects")
    ours = command("segment", model, folder, "-o", scratch / "ours", "--objects").seconds
    if uses_outside_peers():
        (scratch / "theirs").mkdir()
        theirs = float(workspace.peer_python("-c", _PEER, task, folder, scratch / "theirs"))
    else:
        theirs = run_peers("object-seconds", task, folder)
    return {
        "mpx_per_s": megapixels / ours,
        "watershed_peer_mpx_per_s": megapixels / theirs,
        "times_as_fast": theirs / ours,
    }


def memory(workspace: Workspace) -> dict[str, float]:
    """On mosaics of the test images, which are as crowded as they are."""
    corner = np.s_[:_TIFF_TILE, :_TIFF_TILE]
    files = sorted((workspace.data / "objects/nuclei/test/images").iterdir())
    layout = {"dtype": np.uint8, "compression": "zlib", "bigtiff": True}
    tiles = cycle([np.asarray(Image.open(path))[corner] for path in files])
    image, volume = workspace.scratch / "image.tif", workspace.scratch / "volume.ome.tif"
    tifffile.imwrite(image, tiles, shape=(_SIDE, _SIDE), tile=(_TIFF_TILE,) * 2, **layout)
    embryo = tifffile.imread(min((workspace.data / "volumes/embryos/test/images").iterdir()))
    repeats = [_DEPTH // side + 1 for side in embryo.shape[1:]]
    planes = (np.tile(embryo[z % len(embryo)], repeats)[:_DEPTH, :_DEPTH] for z in range(_DEPTH))
    spacing = {"PhysicalSizeX": 0.8, "PhysicalSizeY": 0.8, "PhysicalSizeZ": 1.75}
    layout |= {"dtype": embryo.dtype, "metadata": {"axes": "ZYX", **spacing}}
    tifffile.imwrite(volume, planes, shape=(_DEPTH,) * 3, **layout)
    figures = {}
    for kind, path, recipe in ("gigapixel", image, _RUNS[0]), ("gigavoxel", volume, _RUNS[-1]):
        out = workspace.scratch / kind
        cost = command("segment", _model(workspace, *recipe), path, "-o", out, "--objects")
        with (out / "objects.csv").open() as rows:
            figures[f"{kind}_objects"] = sum(1 for _ in rows) - 1.0
        figures |= {f"{kind}_s": cost.seconds, f"{kind}_peak_mb": cost.peak_mb}
    return figures


def watershed_speed() -> dict[str, float]:
    """Our basins beside scikit-image's, which is even given its seeds."""
    from scipy import ndimage
    from skimage.morphology import local_maxima
    from skimage.segmentation import watershed

    relief = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(2048, 2048)), 6)
    heights = (relief.clip(0) / relief.max() * 65535).astype(np.uint16)
    inside, seeds = heights > 0, ndimage.label(local_maxima(heights, connectivity=1))[0]

    def ours() -> None:
        find_basins(lambda box: (inside[None][box], heights[None][box]), (1, 2048, 2048), Scratch())

    theirs = seconds_of(lambda: watershed(~heights, seeds, mask=inside), 3)
    return {"basins_times_as_fast_as_scikit_image": theirs / seconds_of(ours, 3)}
