"""The spatial stage's kernels against torch, in buffers that show any stray read or write."""

import pickle
from dataclasses import replace

import numpy as np
import plain_maths
import pytest
import torch
from fenced import fenced_buffers  # noqa: F401
from numpy.testing import assert_allclose, assert_array_equal
from plain_maths import describer_of, mottled, random_model, random_stage
from scipy.special import softmax
from torch.nn import functional as F

import imgfeat
from imgfeat.engine.smoothing import Smoothing
from imgfeat.errors import ImgfeatError
from imgfeat.images import as_raster
from imgfeat.layers import Convolution
from imgfeat.windows import Window, tiles


def spatial_model(channels=1, bank="default", grid=1, interior=False, **fields):
    model = random_model(describer_of(channels, bank, grid), smoothing=Smoothing((1, 2), 4.0))
    stage = random_stage(1 if channels == 1 else channels + (channels != 3), 3 + interior)
    return replace(model, spatial=replace(stage, **fields))


def torch_outputs(stage, planes):
    def layer(each, x, stride=1, zeros=True):
        weights, bias = torch.tensor(each.weights), torch.tensor(each.bias)
        x = F.conv2d(x, weights, bias, stride, each.side // 2 * zeros)
        return x if each in stage.head else x.clip(-128, 128)

    def mirrored(margin):
        margins = (0, 0), (margin, margin), (margin, margin)
        return torch.tensor(np.pad(planes[: stage.inputs], margins, "reflect"))[None]

    levels = [layer(stage.down[0], mirrored(2), 2, zeros=False).relu()]
    for halving, following in zip(stage.down[1::2], stage.down[2::2], strict=True):
        levels.append(layer(following, layer(halving, levels[-1], 2).relu()).relu())
    x = levels.pop()
    for projection, merging in zip(stage.up[::2], stage.up[1::2], strict=True):
        own = levels.pop()
        enlarged = F.interpolate(layer(projection, x), scale_factor=2)
        x = layer(
            merging, (own + enlarged[..., : own.shape[2], : own.shape[3]]).clip(-128, 128)
        ).relu()
    x = F.pad(layer(stage.head[0], x), (0, 1, 0, 1), "replicate")
    x = F.interpolate(x, [2 * side - 1 for side in x.shape[2:]], None, "bilinear", True)
    x = x[..., : planes.shape[1], : planes.shape[2]] + layer(
        stage.head[1], mirrored(1), zeros=False
    )
    return layer(stage.head[3], layer(stage.head[2], x.relu()).relu())[0].permute(1, 2, 0).numpy()


@pytest.mark.parametrize(
    ("shape", "channels", "bank", "grid"),
    [
        ((70, 101), 1, "default", 1),
        ((64, 96), 3, "default", 2),
        ((33, 40), 2, "thesis", 0),
        ((1, 1), 1, "default", 3),
        ((3, 200), 3, "default", 3),
    ],
)
def test_the_mixture_and_the_interior_match_torch(shape, channels, bank, grid):
    model, pixels = spatial_model(channels, bank, grid, interior=True), mottled(shape, channels, 4)
    planes = np.array(plain_maths.planes_of(pixels, model.describer.scaling), float)
    outputs = torch_outputs(model.spatial, planes)
    diabolo = np.log(replace(model, spatial=None).probabilities(pixels) + 1e-4)
    expected = softmax(outputs[..., :3] + model.spatial.diabolo_weight * diabolo, axis=2)
    errors = np.abs(model.probabilities(pixels) - expected)  # from rounding to 16 bits
    assert errors.max() < 0.015
    assert errors.mean() < 0.001
    found = model.prepare(as_raster(pixels)).predict(Window.whole(shape))
    assert_allclose(found.interior, outputs[..., 3].clip(0, 1), atol=0.03)


@pytest.mark.parametrize("is_one_sign", [False, True])
def test_values_past_the_range_of_the_levels_stop_at_its_end(is_one_sign):
    model, pixels = spatial_model(diabolo_weight=0), mottled((50, 70))

    def scale(layer, factor):
        weights = np.abs(layer.weights) if is_one_sign else layer.weights
        return replace(layer, weights=weights * factor)

    down, (context, *head) = model.spatial.down, model.spatial.head
    down = scale(down[0], 500), *(scale(each, 1) for each in down[1:])
    stage = replace(model.spatial, down=down, head=(scale(context, 0.01), *head))
    planes = np.array(plain_maths.planes_of(pixels, model.describer.scaling), float)
    expected = softmax(torch_outputs(stage, planes), axis=2)
    assert_allclose(replace(model, spatial=stage).probabilities(pixels), expected, atol=1e-3)


@pytest.mark.parametrize("bank", ["default", "thesis"])
@pytest.mark.parametrize("has_holes", [False, True])
def test_no_bit_depends_on_the_tiles(bank, has_holes):
    model = spatial_model(1, bank, 2 * (bank == "default"), True, smoothing=Smoothing((1, 3), 2.0))
    pixels = mottled((300, 420)).astype(np.float32)
    scaling = replace(model.describer.scaling, depth="float")
    model = replace(model, describer=replace(model.describer, scaling=scaling))
    if has_holes:
        pixels[100:170, 150:290] = np.nan
    image = model.prepare(as_raster(pixels))
    whole = image.predict(Window(0, 0, 300, 420), probabilities=True)
    assert len(np.unique(whole.labels)) > 1 + has_holes
    for window in [*tiles((300, 420), 131), Window(143, 207, 144, 208), Window(96, 111, 112, 289)]:
        part = image.predict(window, probabilities=True)
        assert_array_equal(part.probabilities, whole.probabilities[:, *window.slices])
        assert_array_equal(part.interior, whole.interior[window.slices])


def test_it_comes_back_from_a_file_and_from_a_worker(tmp_path):
    model, pixels = spatial_model(3, smoothing=Smoothing((1,), 1.0)), mottled((40, 50), 3)
    expected = model.probabilities(pixels)
    model.save(tmp_path / "model")
    sent, model = pickle.dumps(model), None
    for copy in imgfeat.load(tmp_path / "model"), pickle.loads(sent):
        assert_array_equal(copy.probabilities(pixels), expected)


def test_any_layer_of_another_size_is_refused():
    model = spatial_model()
    model.segment(mottled((9, 9)))
    for part in "down", "up", "head":
        layers = getattr(model.spatial, part)
        changed = [layers[1:]]
        for index, layer in enumerate(layers):
            for more in (2, 0, 0, 0), (0, 1, 0, 0), (0, 0, 2, 2), (0, 0, 0, 2):
                shape = np.add(layer.weights.shape, more)
                other = Convolution(np.ones(shape), np.ones(shape[0]))
                changed.append((*layers[:index], other, *layers[index + 1 :]))
        for others in changed:
            with pytest.raises(ImgfeatError, match="spatial stage"):
                replace(model, spatial=replace(model.spatial, **{part: others}))


@pytest.mark.parametrize("has_stage", [False, True])
def test_favouring_a_class_multiplies_its_odds(has_stage):
    model, pixels = spatial_model(1, "thesis", 0), mottled((30, 30))
    if not has_stage:
        model = replace(model, spatial=None, smoothing=Smoothing(power=1.5))
    odds = model.probabilities(pixels) * [1, 3, 1]
    favoured = model.favour({"Class 4": 3}).probabilities(pixels)
    assert_allclose(favoured, odds / odds.sum(axis=2, keepdims=True), atol=1e-4)
    with pytest.raises(ImgfeatError, match="No class is named 'moss'"):
        model.favour({"moss": 2})
