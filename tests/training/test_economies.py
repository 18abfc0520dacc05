"""Work that training leaves out, and that the result does not miss."""

import numpy as np
from stroked import save_task

import imgfeat
from imgfeat.images.readers.stored import WholePixels
from imgfeat.layers import Prototypes, apply_layers
from imgfeat.pipelines.training.fitting import _with_short_prototypes

QUICKLY = {"quick": True, "workers": 1}


def test_a_class_that_one_band_of_many_shows_is_learned():
    rng = np.random.default_rng(0)
    truth = np.uint8(1 + (np.indices((32, 32)) // 8).sum(axis=0) % 2)
    pixels = rng.normal(size=(32, 32, 50)).astype(np.float32)
    pixels[..., 6] += 8 * truth
    model = imgfeat.train(pixels, truth * (np.arange(32) % 4 < 2), **QUICKLY)
    names = model.describer.names
    assert "channel7.mean@1" in names
    assert "channel7.mean@2" not in names
    assert np.mean(model.segment(pixels) == truth) > 0.85


def test_a_png_is_decoded_only_a_few_times(tmp_path, monkeypatch):
    decoded, decode = [], WholePixels._decode_once
    monkeypatch.setattr(
        WholePixels, "_decode_once", lambda self: decoded.append(self.path) or decode(self)
    )
    images, labels = save_task(tmp_path, range(2))
    imgfeat.train(images, labels, bank="thesis", **QUICKLY)
    assert 1 <= decoded.count(images / "0.png") <= 5


def test_nodes_in_a_subspace_are_searched_in_it_with_the_same_result():
    rng = np.random.default_rng(0)
    nodes = rng.normal(size=(60, 12)) @ rng.normal(size=(12, 80)) + 5
    whole, rows = Prototypes(nodes, np.arange(60.0)[:, None]), 3 * rng.normal(size=(200, 80)) + 5
    short = _with_short_prototypes((whole,))
    assert short[-1].inputs < 20
    nearest = np.linalg.norm(rows[:, None] - nodes, axis=2).argmin(axis=1)
    assert (apply_layers(short, rows)[:, 0] == nearest).all()
