"""Which images a model takes, and what it makes of them."""

from dataclasses import replace

import dask.array
import numpy as np
import pytest
import tifffile
from dask.callbacks import Callback
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from plain_maths import described, describer_of, mottled, random_model
from textured import linear_model, scene

from imgfeat.describing import TILE_SIDE, Describer
from imgfeat.errors import ImgfeatError
from imgfeat.images import as_raster, open_raster
from imgfeat.windows import Window

VERBS = "segment", "probabilities", "uncertainty", "embed"


def stained(path, pixels, names):
    metadata = {"axes": "CYX", "Channel": {"Name": names}}
    planes = np.moveaxis(pixels, 2, 0)
    tifffile.imwrite(path, planes, ome=True, photometric="minisblack", metadata=metadata)
    return path


def calibrated(path, pixels, size_um):
    resolution = 1 / size_um, 1 / size_um
    tifffile.imwrite(path, pixels, imagej=True, resolution=resolution, metadata={"unit": "um"})
    return path


def normalising(describer):
    return replace(describer, scaling=replace(describer.scaling, per_image=True))


def test_channels_are_matched_by_name_and_other_names_are_refused(tmp_path):
    pixels, path = mottled((30, 40), 4), tmp_path / "a.tif"
    raster = open_raster(stained(path, pixels[..., :3], ["DAPI", "GFP", "RFP"]))
    model = random_model(Describer.fitted([raster], "thesis"))
    assert "GFP.mean@1" in model.describer.names
    expected = model.probabilities(path)
    shuffled = stained(tmp_path / "b.tif", pixels[..., [2, 3, 0, 1]], ["rfp", "Cy5", "DAPI", "GFP"])
    assert_array_equal(model.probabilities(shuffled), expected)
    assert_array_equal(model.probabilities(pixels[..., :3]), expected)
    with pytest.raises(ImgfeatError, match=r"c\.tif has channels .*cy5.* needs DAPI, GFP, RFP"):
        model.segment(stained(tmp_path / "c.tif", pixels[..., :3], ["DAPI", "GFP", "Cy5"]))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("per_image", [False, True])
def test_grey_and_equal_rgb_give_one_result(channels, per_image):
    describer, grey = describer_of(channels), mottled((30, 41), seed=1)
    model = random_model(normalising(describer) if per_image else describer)
    assert_array_equal(model.probabilities(grey), model.probabilities(np.dstack([grey] * 3)))


def test_grey_saved_as_rgb_is_learned_as_grey():
    grey = mottled((30, 30))
    as_rgb, as_grey = (Describer.fitted([as_raster(p)]) for p in (np.dstack([grey] * 3), grey))
    assert as_rgb == as_grey


@pytest.mark.parametrize(
    ("channels", "image", "message"),
    [
        (1, mottled((9, 9), 3), "is in colour"),
        (1, mottled((9, 9), 2), "has 2 channels, but this model needs 1"),
        (3, mottled((9, 9), 5), "has 5 channels, but this model needs 3"),
        (4, mottled((9, 9)), "has 1 channel, but this model needs 4"),
        (1, mottled((9, 9)).astype("u2"), r"is 16-bit, but .* are 8-bit"),
        (3, mottled((9, 9), 3) / 255, r"is float, but .* are 8-bit"),
    ],
)
def test_other_channels_or_depths_get_one_clear_line(channels, image, message):
    with pytest.raises(ImgfeatError, match=message) as caught:
        random_model(describer_of(channels, "thesis")).segment(image)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("shape", [(0, 5, 3), (5,), (2, 2, 2, 2, 3)])
def test_an_array_that_is_no_image_is_refused(shape):
    with pytest.raises(ImgfeatError):
        linear_model().segment(np.zeros(shape, np.uint8))


def test_a_path_an_array_and_channels_first_give_one_result(tmp_path):
    model, (pixels, truth) = linear_model(), scene()
    Image.fromarray(pixels).save(tmp_path / "a.png")
    labels = model.segment(pixels)
    assert labels.dtype == np.uint8
    assert np.mean(labels == truth) > 0.9
    assert_array_equal(model.segment(str(tmp_path / "a.png")), labels)
    assert_array_equal(model.segment(np.moveaxis(pixels, 2, 0), channel_axis=0), labels)


def test_a_stack_keeps_its_axes(tmp_path):
    model, planes = linear_model(grey=True), np.moveaxis(mottled((20, 30), 6), 2, 0)
    stack = planes.reshape(2, 3, 20, 30)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "TZYX"})
    found = model.probabilities(tmp_path / "a.tif")
    assert found.shape == (2, 3, 20, 30, 3)
    assert_array_equal(found[1, 1], model.probabilities(planes[4]))


def test_per_image_normalisation_undoes_exposure():
    pixels = mottled((60, 60)).astype(np.float32)
    fixed = Describer.fitted([as_raster(pixels)], "thesis")
    expected, exposed = described(fixed, pixels), pixels * 0.7 + 50
    assert_allclose(described(normalising(fixed), exposed), expected, atol=2e-3)
    assert abs(described(fixed, exposed) - expected).max() > 0.4


def test_per_image_normalisation_ignores_a_hot_pixel():
    pixels = mottled((60, 60)).astype(np.uint16)
    describer = normalising(Describer.fitted([as_raster(pixels)], "thesis"))
    expected = described(describer, pixels)[10:]
    pixels[0, 0] = 65_535
    assert_allclose(described(describer, pixels)[10:], expected, rtol=0.1, atol=0.2)


@pytest.mark.parametrize("cells", [0, 1, 4])
@pytest.mark.parametrize("noise", [0, 30])
def test_per_image_normalisation_invents_nothing_in_an_empty_image(cells, noise):
    def field(cells):
        glow = np.zeros((8, 8))
        glow.flat[: 3 * cells : 3] = 2000
        glow = np.kron(glow, np.ones((12, 12)))
        return (200 + glow + np.random.default_rng(0).normal(0, noise, glow.shape)).astype("u2")

    describer = normalising(Describer.fitted([as_raster(field(20))], "thesis"))
    background, cell = np.percentile(described(describer, field(20))[..., 0], [10, 90])
    empty_part = described(describer, field(cells))[30:, :, 0]
    assert empty_part.max() < background + 0.25 * (cell - background)


@pytest.mark.parametrize("verb", VERBS)
def test_dask_in_gives_lazy_dask_out_and_workers_change_nothing(verb):
    method, pixels = getattr(linear_model(), verb), scene(1, (24, TILE_SIDE + 77))[0]
    started = []
    with Callback(start=started.append):
        lazy = method(dask.array.from_array(pixels, chunks=(10, 300, 2)))
    assert isinstance(lazy, dask.array.Array)
    assert not started
    expected = method(pixels, workers=1)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert_array_equal(lazy.compute(), expected)
    assert_array_equal(method(pixels, workers=3), expected)


def test_a_corner_of_a_huge_dask_array_is_computed_alone():
    huge = dask.array.full((60_000, 60_000), 90, dtype=np.uint8, chunks=2000)
    model = linear_model(grey=True)
    expected = model.segment(np.full((5, 5), 90, np.uint8))
    assert_array_equal(model.segment(huge)[-5:, -5:].compute(), expected)


def test_another_pixel_size_is_resampled_to_the_models(tmp_path):
    model, pixels = random_model(describer_of(1, "thesis")), mottled((50, 60))
    model = replace(model, pixel_size_um=1.0)
    halved = np.rint(Image.fromarray(np.float32(pixels)).resize((30, 25), Image.BILINEAR))
    expected = np.kron(model.segment(np.uint8(halved)), np.ones((2, 2), np.uint8))
    assert np.mean(model.segment(pixels) == expected) < 0.8
    assert np.mean(model.segment(calibrated(tmp_path / "a.tif", pixels, 0.5)) == expected) > 0.98
    nearly = calibrated(tmp_path / "b.tif", pixels, 1.02)
    assert_array_equal(model.segment(nearly), model.segment(pixels))
    assert model.embed(calibrated(tmp_path / "c.tif", pixels, 2.5)).shape == (50, 60, 5)
    with pytest.raises(ImgfeatError, match="too far from this model's"):
        model.segment(calibrated(tmp_path / "d.tif", pixels, 350))


def test_novelty_is_about_one_on_familiar_images_and_more_on_strange_ones():
    def novelty(pixels):
        model, raster = linear_model(), as_raster(pixels)
        found = model.predict(raster, Window.whole(raster.shape), model.normalisation_for(raster))
        return found.novelty / found.labels.size

    assert 0.5 < novelty(scene(7, (256, 320))[0]) < 2
    assert novelty(mottled((256, 320), 3)) > 4
