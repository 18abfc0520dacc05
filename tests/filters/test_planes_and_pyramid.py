from dataclasses import replace

import cv2
import numpy as np
import plain_maths
import pytest
import tifffile
from numpy.testing import assert_allclose
from plain_maths import described, describer_of, mottled

from imgfeat.describing import Describer
from imgfeat.errors import ImgfeatError
from imgfeat.filters.bank import Bank, BankEntry
from imgfeat.images import as_raster, open_raster


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 7])
@pytest.mark.parametrize("shape", [(1, 1), (1, 35), (34, 1), (2, 3), (19, 50)])
def test_the_default_bank_matches_the_reference(channels, shape):
    describer = describer_of(channels)
    pixels = mottled((50, 50), channels, seed=2)[: shape[0], : shape[1]]
    expected = plain_maths.features(describer, pixels)
    assert_allclose(described(describer, pixels), expected, atol=0.02)


@pytest.mark.parametrize("level", [1, 2, 3])
def test_the_pyramid_is_opencvs(level):
    grey, pixels = describer_of(), mottled((65, 97))
    describer = replace(grey, bank=Bank(("grey",), (BankEntry("statistics", 0, level, level),)))
    plane = (pixels - grey.scaling.means[0]) / grey.scaling.deviations[0]
    for _ in range(level):
        plane = cv2.pyrDown(plane)
    found = described(describer, pixels, stride=2**level)
    assert_allclose(found[..., 0], cv2.GaussianBlur(plane, (3, 3), 0), atol=1e-5)
    assert_allclose(found[..., 1], cv2.blur(plane, (9, 9)), atol=1e-5)


@pytest.mark.parametrize(
    ("colour", "planes"),
    [
        ((90, 0, 0), (30, 90, 45, 90)),
        ((0, 90, 0), (30, -90, 45, 90)),
        ((0, 0, 90), (30, 0, -90, 90)),
        ((60, 60, 60), (60, 0, 0, 0)),
    ],
)
def test_colour_planes_of_plain_colours(colour, planes):
    describer = describer_of(3, "thesis")
    unscaled = replace(describer.scaling, means=(0.0,) * 3, deviations=(1.0,) * 3, farthest=255)
    found = described(replace(describer, scaling=unscaled), np.full((5, 5, 3), colour, np.uint8))
    names = [f"{plane}.mean@1" for plane in ("intensity", "red_green", "yellow_blue", "chroma")]
    assert_allclose(found[2, 2, [describer.names.index(name) for name in names]], planes, atol=1e-3)


@pytest.mark.parametrize("channels", [1, 3, 5])
@pytest.mark.parametrize(
    ("dtype", "gain", "offset"),
    [
        ("u2", 257, 0),
        (">u2", 4, 300),
        ("i1", 1, -128),
        ("i2", 100, -20_000),
        ("u4", 1, 4e9),
        ("i8", 1000, -1e12),
        ("f2", 1, 0),
        ("f4", 1e-9, 0),
        ("f8", 1e-3, 1e7),
    ],
)
def test_the_same_picture_in_any_type_and_units_has_the_same_features(
    channels, dtype, gain, offset
):
    pixels = mottled((20, 37), channels)
    converted = (pixels.astype(float) * gain + offset).astype(dtype)
    found, expected = (
        described(Describer.fitted([as_raster(each)], "thesis"), each)
        for each in (converted, pixels)
    )
    assert_allclose(found, expected, atol=2e-3)


def test_scaling_gives_the_training_images_mean_0_and_deviation_1():
    images = [mottled((30, 30), 2, seed) // np.uint8([1, 8]) for seed in range(3)]
    scaling = Describer.fitted([as_raster(image) for image in images]).scaling
    assert_allclose(scaling.means, np.mean(images, axis=(0, 1, 2)))
    assert_allclose(scaling.deviations, np.std(images, axis=(0, 1, 2)))


def test_flat_training_images_and_wild_values_give_finite_features():
    pixels = np.zeros((20, 20, 2), np.float32)
    describer = Describer.fitted([as_raster(pixels)])
    pixels[5, 5], pixels[9, 9] = np.finfo("f4").max, np.finfo("f4").min
    assert np.isfinite(described(describer, pixels)).all()


def test_a_channel_called_intensity_keeps_features_of_its_own(tmp_path):
    metadata = {"axes": "CYX", "Channel": {"Name": ["height", "intensity"]}}
    planes = np.moveaxis(mottled((20, 20), 2), 2, 0)
    tifffile.imwrite(tmp_path / "lidar.ome.tif", planes, metadata=metadata)
    names = Describer.fitted([open_raster(tmp_path / "lidar.ome.tif")]).names
    assert len(set(names)) == len(names)


@pytest.mark.parametrize("bank", ["best", "", "default+", "thesis+absent"])
def test_an_unknown_bank_is_refused(bank):
    with pytest.raises(ImgfeatError, match=r"there is no (bank|filter) named"):
        describer_of(1, bank)


def test_a_describer_comes_back_from_json():
    describer = describer_of(4, grid=1)
    assert Describer.from_json(describer.to_json()) == describer
    with pytest.raises(ImgfeatError):
        Describer.from_json('{"filters": []}')
