"""The dino bank, with a small random transformer in place of the weights that are downloaded."""

from collections import OrderedDict

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from stroked import accuracy, stroked
from textured import scene
from transformers import Dinov2Config, Dinov2Model

import imgfeat
from imgfeat.engine import dino
from imgfeat.engine.dino import DINO_WEIGHTS
from imgfeat.errors import ImgfeatError
from imgfeat.images import as_raster
from imgfeat.windows import tiles


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr(dino, "_recent", OrderedDict())
    dino._network.cache_clear()


@pytest.fixture
def small_transformer(monkeypatch):
    config = Dinov2Config(
        hidden_size=384, num_hidden_layers=1, num_attention_heads=2, patch_size=14
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = Dinov2Model(config).eval()
    monkeypatch.setattr(dino, "_network", lambda device: network)


def test_a_model_names_its_weights_and_gives_one_result_for_any_tiles(small_transformer, tmp_path):
    imgfeat.train(*stroked(1, (110, 130)), bank="dino", quick=True).save(tmp_path / "model")
    assert DINO_WEIGHTS["sha256"].encode() in (tmp_path / "model").read_bytes()
    model, pixels = imgfeat.load(tmp_path / "model"), scene(5, (90, 800))[0]
    columns = [name.startswith("dino") for name in model.describer.names]
    assert model.encoder[0].weights[:, columns].any(axis=0).sum() == 384
    assert accuracy(model) > 0.7
    raster, whole = as_raster(pixels), model.probabilities(pixels)
    for window in tiles(raster.shape, 77):
        part = model.predict(raster, window, model.normalisation_for(raster), probabilities=True)
        assert_allclose(np.moveaxis(part.probabilities, 0, 2), whole[window.slices], atol=1e-4)


@pytest.mark.parametrize(("weights", "message"), [(None, "could not be had"), (b"1", "sha256")])
def test_missing_or_other_weights_are_refused(weights, message, tmp_path, monkeypatch):
    if weights:
        (tmp_path / "model.safetensors").write_bytes(weights)
    monkeypatch.setenv("IMGFEAT_DINO", str(tmp_path))
    with pytest.raises(ImgfeatError, match=f"{message}.*IMGFEAT_DINO"):
        # With two workers, a task could outlive the test and download the real weights.
        imgfeat.train(*stroked(1), bank="dino", quick=True, workers=1)
