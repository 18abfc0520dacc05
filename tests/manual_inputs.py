"""The files that the manual's Python blocks take for granted, made only for the pages that ask."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from dataset_scenes import add_scenes
from PIL import Image
from textured import linear_model, save_scenes, scene

import imgfeat
from imgfeat.legend import Legend


def provide_inputs(code, monkeypatch):
    """Fill the working folder for this code, and give the code back with paths that lead there."""
    code = code.replace('"/project/', '"')
    if "lichen.imgfeat" in code:
        classes = (c._replace(name=c.name.strip("=")) for c in linear_model().legend.classes)
        linear_model(legend=Legend(tuple(classes))).save("lichen.imgfeat")
        save_scenes(Path("photos"), ["a.png", "b.png", "c.png"])
    if "example.jpg" in code:
        pixels, labels = scene(shape=(128, 200))
        Image.fromarray(pixels).save("example.jpg")
        Image.fromarray(pixels).save("moss.jpg")
        Image.fromarray(labels == 1).save("moss.png")
    if "DATASET" in code or "EXPORT" in code:
        add_scenes(Path("scenes"), range(5), shape=(64, 64), dense=True)
        imgfeat.build_dataset("scenes/images", "scenes/labels", "DATASET", samples=2)
        imgfeat.export_dataset("DATASET", "EXPORT", format="masks")
    if "cells.csv" in code:
        values = np.random.default_rng(0).normal(size=(48, 3))
        rows = [
            f"{'abcd'[n % 4]},s{n // 8},{x + n % 4},{y},{z}" for n, (x, y, z) in enumerate(values)
        ]
        Path("cells.csv").write_text("\n".join(["class,slide,area,length,width", *rows]))
    if "SLURMCluster" in code:
        stand_in = SimpleNamespace(SLURMCluster=local_cluster)
        monkeypatch.setitem(sys.modules, "dask_jobqueue", stand_in)
    if "Plan(" in code:
        from imgfeat.extractors import named

        monkeypatch.setitem(named._DIABOLOS["nlfld"], "steps", 20)
    return code


def local_cluster(**_):
    class OneWorker(pytest.importorskip("distributed").LocalCluster):
        def scale(self, n=1, jobs=None):
            return super().scale(n)

    here = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    return OneWorker(n_workers=1, processes=False, **here)
