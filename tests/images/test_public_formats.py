"""Files from other programs, against their documented readings and other readers."""

import json

import numpy as np
import pytest
import tifffile
from image_reading import read, whole
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from imgfeat.images import find_images, open_image, open_mask


@pytest.fixture
def formats(data):
    return data / "formats"


def test_every_image_reads_as_it_describes_itself_in_silence(formats, capfd):
    paths = find_images(formats)
    assert len(paths) > 140
    for path in paths:
        raster = open_image(path).planes[-1]
        values = whole(raster).values
        assert values.shape == (*raster.shape, raster.channel_count), path
        assert values.dtype == raster.dtype, path
        assert values.dtype.isnative, path
        assert values.flags.c_contiguous, path
    assert capfd.readouterr() == ("", "")


def test_png_suite_gives_its_published_values(formats):
    references = sorted((formats / "png/expected").glob("*.json"))
    assert len(references) == 15
    for reference in references:
        rgba = np.reshape(json.loads(reference.read_text()), (32, 32, 4))
        for name in reference.stem, reference.stem.replace("basn", "basi"):
            values, valid = read(formats / "png" / f"{name}.png")
            assert_array_equal(np.broadcast_to(values, (32, 32, 3)), rgba[..., :3], name)
            assert np.all((True if valid is None else valid) == (rgba[..., 3] > 0)), name


def test_transparent_png_pixels_hold_no_data(formats):
    import imagecodecs

    for path in sorted((formats / "png").glob("t[bm]*.png")):
        expected = imagecodecs.png_decode(path.read_bytes())
        assert_array_equal(read(path).valid, expected[..., -1] > 0, path.name)


@pytest.mark.parametrize("folder", ["bmp", "jpeg", "jpeg-exif", "webp"])
def test_pictures_look_as_pillow_shows_them(formats, folder):
    for path in find_images(formats / folder):
        expected = np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))
        difference = whole(open_image(path).planes[0]).values.astype(np.int16) - expected
        assert np.abs(difference).max() <= 1, path


@pytest.mark.parametrize(
    "name",
    [
        "capitol",
        "g4_orientation_1",
        "g4_orientation_6",
        "hopper4",
        "hopper4I",
        "hopper_bigtiff",
        "hopper_g4",
        "shapes_lzw_palette",
        "tiff_strip_cmyk_jpeg",
        "tiff_tiled_ycbcr_jpeg_2x2_sampling",
    ],
)
def test_tiffs_look_as_pillow_shows_them(formats, name):
    path = formats / "tiff" / f"{name}.tif"
    expected = np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))
    assert np.abs(read(path).values.astype(int) - expected).max() <= 1


@pytest.mark.parametrize(
    ("name", "gain", "tolerance"),
    [
        *[(name, 1, 0) for name in ("deflate", "lzw", "zstd", "multi_size", "lzw_planar")],
        *[(name, 1, 0) for name in ("lzw_tiled", "lzw_tiled_planar")],
        ("jpg", 1, 1),
        ("lzw_predictor3", 255, 1e-3),
        ("lzw_12bps", 255 / 4095, 0.1),
    ],
)
def test_tiff_variants_hold_one_picture(formats, name, gain, tolerance):
    expected = tifffile.imread(formats / "tiff/shapes_uncompressed.tif")
    values = read(formats / f"tiff/shapes_{name}.tif").values
    assert_allclose(values * float(gain), expected, atol=tolerance)


@pytest.mark.parametrize(
    ("name", "stack", "channel_axis"),
    [
        ("imagej-hyperstack/5d.tif", {"T": 5, "Z": 5}, 2),
        ("imagej-hyperstack/3d_c.tif", {"Z": 5}, 1),
        ("ome-tiff/multi-channel-z-series.ome.tif", {"Z": 5}, 0),
        ("ome-tiff/multi-channel.ome.tif", {}, 0),
        ("tiff/shapes_hyper.tif", {}, 2),
        ("tiff/shapes_tiled_multi.tif", {"I": 3}, 3),
        ("tiff/tiff_tiled_planar_16bit_RGB.tiff", {}, 0),
    ],
)
def test_axes_come_from_metadata(formats, name, stack, channel_axis):
    image = open_image(formats / name)
    expected = np.moveaxis(tifffile.imread(formats / name), channel_axis, -1)
    assert image.stack == stack
    planes = [whole(plane).values for plane in image.planes]
    assert_array_equal(planes, expected.reshape(-1, *expected.shape[-3:]))


@pytest.mark.parametrize("version", [4, 5])
def test_ome_zarr_is_read_at_full_resolution(formats, version):
    import zarr

    store = formats / f"ome-zarr/3d_dataset_v{version}.ome.zarr"
    assert_array_equal(read(store).values, np.moveaxis(zarr.open(store / "0", mode="r")[:], 0, 2))


def test_geotiffs_agree_with_gdal(formats):
    rasterio = pytest.importorskip("rasterio")
    for path in find_images(formats / "geotiff"):
        image = open_image(path)
        values, valid = whole(image.planes[0])
        with rasterio.open(path) as expected:
            held = expected.dataset_mask() > 0
            assert np.all((True if valid is None else valid) == held), path
            if path.name != "cogeo.tif":  # JPEG decoders differ
                bands = np.moveaxis(expected.read(), 0, 2)[..., : values.shape[2]]
                assert_array_equal(values[held], bands[held])
            if not expected.transform.is_identity:
                assert_allclose(image.georeference.transform, expected.transform[:6])


def test_palette_mask_gives_its_indices(formats):
    mask = open_mask(formats / "voc/2007_000129.png")
    assert_array_equal(whole(mask), whole(open_mask(formats / "voc/2007_000129_grey.png")))
    assert tuple(mask.palette[255]) == (224, 224, 192)
