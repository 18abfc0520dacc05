"""Small labelled folders, and looking into the datasets that are built from them."""

import json
import zlib

import numpy as np
from PIL import Image

from imgfeat.pipelines.dataset import build_dataset


def add_scenes(root, names, *, shape=(120, 100), dense=False):
    """Dark on the left and bright on the right, with four strokes on each side."""
    truth = np.broadcast_to(1 + (np.arange(shape[1]) >= shape[1] // 2), shape).astype(np.uint8)
    rows, cols = np.indices(shape)
    strokes = (rows % 30 < 3) & (abs(cols % (shape[1] // 2) - shape[1] // 4) < 10)
    for name in names:
        rng = np.random.default_rng(zlib.crc32(str(name).encode()))
        image = (80 * truth + rng.integers(0, 60, shape)).astype(np.uint8)
        for kind, pixels in ("images", image), ("labels", truth if dense else truth * strokes):
            (root / kind).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(root / kind / f"{name}.png")


def dataset_of(root, **options):
    return build_dataset(root / "images", root / "labels", root / "set", **options)


def manifest_of(folder):
    return json.loads((folder / "manifest.json").read_text(encoding="utf-8"))


def sets_of(folder):
    return {entry["name"]: list(entry["pixels"]) for entry in manifest_of(folder)["images"]}


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
