"""Training the spatial stage."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from plain_maths import describer_of, mottled, planes_of, random_model
from scipy.ndimage import gaussian_filter
from scipy.special import softmax
from skimage.draw import disk
from stroked import stroked

import imgfeat
from imgfeat.engine.spatial import SpatialStage
from imgfeat.extractors.neural.devices import Device
from imgfeat.pipelines.training.crops import interior_of
from imgfeat.spatial import patches
from imgfeat.spatial.fitting import _head_pixels
from imgfeat.spatial.network import UNet
from imgfeat.spatial.patches import LabelledCrop, Patches, PatchSampler


def test_the_exported_layers_give_what_the_trained_network_gives():
    model, pixels, network = (
        random_model(describer_of(3, "thesis")),
        mottled((64, 64), 3),
        UNet(3, 3),
    )
    random = np.random.default_rng(0)
    weights = network.initial_weights(random)
    weights = torch.tensor(weights + random.normal(0, 0.05, len(weights)), dtype=torch.float32)
    planes = np.moveaxis(planes_of(pixels, model.describer.scaling)[:3], 0, 2)
    planes = np.pad(planes, ((2, 2), (2, 2), (0, 0)), "reflect")[None].astype(np.float32)
    # Many copies, so that the batch's variances and their unbiased estimates agree.
    batch, statistics = torch.tensor(planes).expand(64, -1, -1, -1), network.new_statistics(weights)
    context = network.context(network.split(weights), batch, statistics, 1.0)
    at = _head_pixels(Patches(planes, None, None, None), np.arange(64 * 64), Device())
    expected = softmax(network.head(network.split(weights), context, at).numpy(), axis=1)
    stage = SpatialStage(*network.export(weights, statistics), diabolo_weight=0)
    found = replace(model, spatial=stage).probabilities(pixels).reshape(-1, 3)
    assert expected.std(axis=0).min() > 0.003
    assert_allclose(found, expected, atol=3e-3)


@pytest.mark.parametrize("depth", [1, 3, 6])
def test_a_patchs_labels_lie_on_their_pixels(depth):
    labels = 1 + (gaussian_filter(np.random.default_rng(0).normal(size=(300, 90)), 4) > 0)
    planes = np.repeat(labels[..., None] * 20.0 - 30, depth, axis=2).astype(np.float32)
    sampler = PatchSampler(
        [LabelledCrop(planes, labels.astype(np.uint8))], np.ones(depth), upright=False
    )
    patches = sampler.draw(40, np.random.default_rng(1), is_late=False)
    agree = (patches.planes[:, 2:-2, 2:-2] > 0) == (patches.labels == 2)[..., None]
    assert agree.mean() > 0.99


def rings_and_cups(seed):
    """Alike in brightness: only the shape around a pixel tells a closed hole from an open one."""
    random, pixels, truth = (
        np.random.default_rng(seed),
        np.zeros((160, 160)),
        np.ones((160, 160), "u1"),
    )
    for centre in np.indices((5, 5)).reshape(2, -1).T * 32 + random.integers(13, 19, (25, 2)):
        pixels[disk(centre, 11)], pixels[disk(centre, 7)] = 1, 0
        if random.random() < 0.5:
            angle = random.uniform(0, 2 * np.pi)
            pixels[disk(centre + 9 * np.array([np.cos(angle), np.sin(angle)]), 4)] = 0
        else:
            truth[disk(centre, 7)] = 2
    return np.uint8(80 + 90 * pixels + random.normal(0, 8, pixels.shape)), truth


def test_it_learns_shapes_and_gives_true_areas():
    (pixels, truth), (new, wanted) = rings_and_cups(0), rings_and_cups(1)
    model = imgfeat.train(pixels, truth)
    found = model.segment(new) == 2
    assert (found & (wanted == 2)).sum() / (found | (wanted == 2)).sum() > 0.9
    assert found.sum() == pytest.approx((wanted == 2).sum(), rel=0.05)
    assert "spatial stage       weight 0." in model.training["report"]


def test_threads_change_no_byte_and_many_channels_are_projected():
    pixels, labels = stroked(1)
    pixels = np.dstack([pixels] * 4) + np.random.default_rng(0).integers(0, 9, (56, 64, 12))
    one, three = (
        imgfeat.train(pixels, labels, quick=True, spatial=True, workers=n) for n in (1, 3)
    )
    assert one.spatial.inputs == 13
    assert one.fingerprint == three.fingerprint


def test_the_controls_reach_the_model():
    pixels, labels = stroked(1)
    plain = imgfeat.train(pixels, labels, quick=True, smoothing=0, normalise=True)
    assert (plain.spatial, plain.smoothing.gaps, plain.describer.scaling.per_image) == (
        None,
        (),
        True,
    )
    smooth = imgfeat.train(pixels, labels, quick=True, spatial=True, smoothing=9)
    assert smooth.spatial.smoothing.sigma(0) == pytest.approx(9, rel=0.1)
    assert smooth.smoothing.sigma(smooth.describer.bank.finest_grid) == pytest.approx(9, rel=0.15)
    with pytest.raises(imgfeat.ImgfeatError, match="--smoothing a sigma from 0 to 64"):
        imgfeat.train(pixels, labels, smoothing=-1)


def test_each_objects_interior_runs_from_its_rim_to_its_core():
    objects = np.zeros((9, 20), np.int32)
    objects[1:8, 1:8], objects[3:6, 8:11] = 70_000, 4
    interior = interior_of(objects)
    assert interior[4, :12].tolist() == [0, 36, 109, 181, 254, 181, 109, 36, 85, 254, 85, 0]


def cells_and_debris(seed):
    """Debris is as bright as a cell, but speckled."""
    random, pixels, kinds = np.random.default_rng(seed), np.zeros((128, 128)), np.zeros((128, 128))
    for number, centre in enumerate(np.indices((4, 4)).reshape(2, -1).T * 32 + 16):
        at = disk(centre + random.integers(-3, 4, 2), 9)
        kinds[at] = 1 + (number % 3 == 1)
        pixels[at] = 1 + (kinds[at] == 2) * random.normal(0, 0.25, len(at[0]))
    return np.uint8(60 + 100 * pixels + random.normal(0, 4, pixels.shape)), kinds


def test_one_stroke_on_a_mistake_mends_its_like_elsewhere():
    (pixels, kinds), (new, wanted) = cells_and_debris(0), cells_and_debris(1)
    strokes = np.zeros(kinds.shape, np.uint8)
    strokes[15::32], strokes[30::32] = 2 * (kinds[15::32] == 1), 1
    before = imgfeat.train(pixels, strokes).segment(new)
    strokes[14:17, 32:64] = kinds[14:17, 32:64] == 2
    after = imgfeat.train(pixels, strokes).segment(new)
    assert np.mean(before[wanted == 2] == 2) > 0.7
    assert np.mean(after[wanted == 2] == 2) < 0.15
    assert np.mean(after[wanted == 1] == 2) > 0.85


def test_patches_of_many_planes_are_those_of_each_plane_alone():
    random = np.random.default_rng(0)
    planes = cv2.GaussianBlur(random.random((150, 200, 6), np.float32), (5, 5), 0)
    for _ in range(200):
        angle, zoom = random.uniform(0, 7), np.exp(random.uniform(-0.8, 0.8))
        turn = zoom * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        matrix = np.c_[turn, random.integers(-21, (221, 171)) - turn.sum(axis=1) * 34]
        alone = patches._warp(planes[..., 4:].copy(), 0, matrix, 68)
        assert_allclose(patches._warp(planes, 4, matrix, 68), alone, atol=0.01)
