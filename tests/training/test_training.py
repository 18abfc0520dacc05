"""What `train` learns, and that one seed gives one model."""

import random
from dataclasses import replace
from itertools import cycle

import cv2
import distributed
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from plain_maths import described
from scipy import ndimage
from scipy.special import softmax
from stroked import accuracy, save_task, stroked
from textured import NUMBERS, scene
from threadpoolctl import threadpool_info

import imgfeat
from imgfeat.engine.smoothing import Smoothing
from imgfeat.extractors import CLASSIFIERS, EXTRACTORS
from imgfeat.filters import register_filter, sources
from imgfeat.images import as_raster
from imgfeat.layers import apply_layers
from imgfeat.windows import tiles


def quickly(image, labels, **options):
    return imgfeat.train(image, labels, **{"quick": True, "bank": "thesis"} | options)


def reloaded(model, folder):
    model.save(folder / "model.imgfeat")
    return imgfeat.load(folder / "model.imgfeat")


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return save_task(tmp_path_factory.mktemp("task"), range(2))


@pytest.fixture(scope="module")
def model(task):
    return imgfeat.train(*task, quick=True, workers=1)


def test_a_few_strokes_segment_a_new_image(model):
    assert model.legend.numbers == NUMBERS
    assert accuracy(model) > 0.85
    for topic in ("pyramid levels", "smoothing", "Held-out score"):
        assert topic in model.training["report"]


def test_workers_and_the_files_places_and_order_change_no_byte(model, tmp_path):
    again = imgfeat.train(*save_task(tmp_path, [1, 0]), quick=True, workers=3)
    assert again.fingerprint == model.fingerprint == reloaded(model, tmp_path).fingerprint


def test_a_cluster_gives_the_same_bytes(model, task):
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address=None,
    ) as cluster:
        remote = imgfeat.train(*task, quick=True, scheduler=cluster.scheduler_address)
    assert remote.fingerprint == model.fingerprint


def test_another_seed_gives_another_model_and_global_settings_are_left_alone(model, task):
    def settings():
        pools = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
        legacy = np.random.get_state()  # noqa: NPY002
        seeds = random.getstate(), legacy[1].tobytes(), legacy[2], torch.get_rng_state().tolist()
        return pools, seeds, torch.get_num_threads(), cv2.getNumThreads(), torch.is_grad_enabled()

    threads, steps = torch.get_num_threads(), []
    torch.set_num_threads(3)
    try:
        before = settings()
        other = imgfeat.train(*task, quick=True, seed=1, progress=lambda *step: steps.append(step))
        assert settings() == before
    finally:
        torch.set_num_threads(threads)
    assert not np.array_equal(other.encoder[0].weights, model.encoder[0].weights)
    assert sorted(steps) == [(done + 1, len(steps)) for done in range(len(steps))]


@pytest.mark.parametrize(("extractor", "classifier"), list(zip(EXTRACTORS, cycle(CLASSIFIERS))))
def test_every_method_is_saved_and_runs_on_the_tile_path(extractor, classifier, tmp_path):
    trained = quickly(*stroked(1), extractor=extractor, classifier=classifier, dimensions=3)
    saved, pixels = reloaded(trained, tmp_path), scene(99)[0]
    assert saved.training["method"].items() >= {("extractor", extractor), ("dimensions", 3)}
    assert accuracy(saved) > 0.55
    table = described(trained.describer, pixels).reshape(72 * 96, -1).astype(float)
    embedding = apply_layers(trained.encoder, table)
    expected = softmax(apply_layers(trained.classifier, embedding), axis=1)
    chances = replace(saved, smoothing=Smoothing()).probabilities(pixels).reshape(-1, 3)
    # A pixel midway between two prototypes may go to either.
    assert np.isclose(saved.embed(pixels).reshape(-1, 3), embedding, 1e-3, 1e-3).mean() > 0.999
    assert np.isclose(chances, expected, atol=5e-3).mean() > 0.99


@pytest.mark.parametrize(
    "convert",
    [
        lambda pixels: pixels[..., 1].astype("u2") * 4 + 30_000,
        lambda pixels: np.dstack([pixels, pixels[..., :1] * 0, pixels[..., :1]]).astype("i2") - 99,
        lambda pixels: pixels[..., :2] * 1e-6,
        lambda pixels: pixels.astype("f2"),
    ],
    ids=["grey 16-bit", "five signed channels, one dead", "two float64 channels", "half floats"],
)
def test_any_channels_and_depth_are_learned(convert):
    pixels, labels = stroked(1)
    assert accuracy(quickly(convert(pixels), labels), convert) > 0.7


def test_labels_on_no_data_are_ignored():
    pixels, labels = stroked(1, (80, 90))
    pixels = pixels.astype(np.float32)
    pixels[:, :20], labels[:, :20] = np.nan, 1
    trained = quickly(pixels, labels)
    assert_array_equal(trained.segment(pixels) == 0, np.isnan(pixels[..., 0]))
    assert accuracy(trained, np.float32) > 0.8


def test_a_users_filter_is_trained_with_saved_and_tiled(tmp_path, monkeypatch):
    def median(planes):
        return ndimage.median_filter(planes[1:2], (1, 1, 13), mode="mirror")

    median.names, median.halo = ("median",), 6
    monkeypatch.setattr(sources, "_registered", {})
    register_filter("median", median)
    saved = reloaded(quickly(*stroked(1), bank="default+median"), tmp_path)
    assert saved.encoder[0].weights[:, saved.describer.names.index("median@1")].any()
    assert accuracy(saved) > 0.8
    pixels = scene(5, (40, 700))[0]
    raster, whole = as_raster(pixels), saved.probabilities(pixels)
    for window in tiles(raster.shape, 97):
        part = saved.predict(raster, window, saved.normalisation_for(raster), probabilities=True)
        assert_allclose(np.moveaxis(part.probabilities, 0, 2), whole[window.slices], atol=1e-6)


def test_the_full_recipe_with_unlabelled_images(tmp_path):
    images, labels = zip(*(stroked(seed, (40, 40)) for seed in range(2)), strict=True)
    trained = imgfeat.train(list(images), list(labels), unlabelled=[scene(9)[0]], bank="thesis")
    assert accuracy(reloaded(trained, tmp_path)) > 0.8


@pytest.mark.parametrize(("dtype", "wild"), [("u2", 65_535), ("f4", -3.4e38)])
def test_a_wild_pixel_does_not_set_the_scale(dtype, wild):
    def dim(pixels):
        return (pixels[..., 1] // 8 + 100).astype(dtype)

    pixels, labels = stroked(1)
    pixels = dim(pixels)
    clean = quickly(pixels, labels, smoothing=3)
    pixels[0, 0] = wild
    model = quickly(pixels, labels, smoothing=3)
    assert_allclose(model.describer.scaling.deviations, clean.describer.scaling.deviations, 0.05)
    assert accuracy(model, dim) > max(accuracy(clean, dim) - 0.03, 0.75)


def test_a_grey_image_with_a_thin_coloured_mark_is_learned():
    pixels, labels = stroked(1, (260, 260))
    marked = np.dstack([pixels[..., 1]] * 3)
    marked[101, 101:140] = 255, 255, 0
    assert np.mean(quickly(marked, labels).segment(marked) == scene(1, (260, 260))[1]) > 0.8
