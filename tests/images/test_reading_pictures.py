import os
import pickle
from pathlib import Path

import cv2
import dask.array
import imagecodecs
import numpy as np
import pytest
from image_reading import noise, read, whole
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

from imgfeat.errors import ImgfeatError
from imgfeat.images import as_raster, find_images, in_memory, open_image, open_mask, open_raster
from imgfeat.images.readers import png_filters
from imgfeat.windows import Window, tiles

LOSSLESS = {"png": {}, "tif": {}, "bmp": {}, "webp": {"lossless": True}}


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_images_and_masks_are_upright_in_every_window(tmp_path, suffix, orientation):
    path, exif = tmp_path / f"turned.{suffix}", Image.Exif()
    exif[274] = orientation
    Image.fromarray(noise(11, 17, 3)).save(path, exif=exif, compression="tiff_lzw")
    with path.open("rb") as file:
        expected = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    raster, mask = open_raster(path), open_mask(path)
    assert_array_equal(whole(raster).values, expected)
    assert mask.shape == raster.shape
    for window in tiles(raster.shape, 7):
        assert_array_equal(raster.read(window).values, expected[window.slices])
        assert_array_equal(mask.read(window), expected[window.slices])


@pytest.mark.parametrize("suffix", LOSSLESS)
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_opaque_alpha_is_dropped(tmp_path, suffix, mode):
    rgb, path = noise(9, 8, 3), tmp_path / f"picture.{suffix}"
    Image.fromarray(rgb).convert(mode).save(path, **LOSSLESS[suffix])
    values, valid = read(path)
    assert_array_equal(values, rgb)
    assert valid is None


def test_python_may_give_channels_as_numbers(tmp_path):
    rgb, path = noise(9, 8, 3), tmp_path / "picture.png"
    Image.fromarray(rgb).convert("RGBA").save(path)
    assert_array_equal(read(path, channels=2).values, rgb[..., [1]])
    assert_array_equal(read(path, channels=[3, 1]).values, rgb[..., [2, 0]])
    with pytest.raises(ImgfeatError, match="no channel '0'"):
        read(path, channels=0)


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
def test_transparent_pixels_hold_no_data(tmp_path, suffix):
    rgba, path = noise(9, 8, 4), tmp_path / f"picture.{suffix}"
    rgba[..., 3] = 255
    rgba[2:4, :, 3], rgba[4, :, 3] = 0, 90
    Image.fromarray(rgba).save(path, **LOSSLESS[suffix])
    assert_array_equal(read(path).valid, rgba[..., 3] > 0)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_png_keeps_its_depth(tmp_path, count, dtype):
    values = np.random.default_rng(1).integers(0, np.iinfo(dtype).max, (137, 41, count), dtype)
    (tmp_path / "deep.png").write_bytes(imagecodecs.png_encode(values))
    assert_array_equal(read(tmp_path / "deep.png").values, values, strict=True)


@pytest.mark.parametrize("suffix", ["png", "bmp", "gif", "tif"])
def test_palette_is_colour_in_an_image_and_numbers_in_a_mask(tmp_path, suffix):
    indices, colours, path = noise(9, 8) % 4, noise(4, 3), tmp_path / f"mask.{suffix}"
    image = Image.fromarray(indices)
    image.putpalette(colours.tobytes())
    image.save(path)
    assert_array_equal(read(path).values, colours[indices])
    assert_array_equal(whole(open_mask(path)), indices)
    assert_array_equal(open_mask(path).palette[:4], colours)


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif"])
def test_one_bit_is_white_in_an_image_and_one_in_a_mask(tmp_path, suffix):
    bits, path = noise(9, 13) > 100, tmp_path / f"mask.{suffix}"
    Image.fromarray(bits).save(path)
    assert_array_equal(read(path).values[..., 0], bits * np.uint8(255), strict=True)
    assert_array_equal(whole(open_mask(path)), bits.astype(np.uint8), strict=True)


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_cmyk_becomes_rgb(tmp_path, suffix):
    Image.new("CMYK", (16, 16), (0, 255, 128, 51)).save(tmp_path / f"print.{suffix}")
    assert np.abs(read(tmp_path / f"print.{suffix}").values - np.array([204, 0, 102])).max() <= 2


def test_content_decides_the_format(tmp_path):
    Image.fromarray(noise(5, 6)).save(tmp_path / "misnamed.jpg", "PNG")
    assert_array_equal(read(tmp_path / "misnamed.jpg").values[..., 0], noise(5, 6))


def test_windows_of_a_png_decode_it_once_and_pickle_without_it(tmp_path, monkeypatch):
    cv2.imwrite(tmp_path / "large.png", noise(300, 300))
    calls, decode = [], png_filters.decode_rows
    monkeypatch.setattr(
        png_filters, "decode_rows", lambda *given: calls.append(1) or decode(*given)
    )
    raster = open_raster(tmp_path / "large.png")
    for window in tiles(raster.shape, 64):
        raster.read(window)
    assert len(calls) == 1
    assert len(pickle.dumps(raster)) < 2000


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_raster_survives_a_change_of_folder(tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(noise(5, 6)).save(f"near.{suffix}")
    sent = pickle.dumps(as_raster(f"near.{suffix}"))
    monkeypatch.chdir(tmp_path.parent)
    assert_array_equal(whole(pickle.loads(sent)).values[..., 0], noise(5, 6))


def test_in_memory_needs_the_file_no_more(tmp_path):
    cv2.imwrite(tmp_path / "gone.png", noise(20, 30))
    held = in_memory(open_raster(tmp_path / "gone.png"))
    (tmp_path / "gone.png").unlink()
    assert_array_equal(held.read(Window(2, 3, 9, 8)).values[..., 0], noise(20, 30)[2:9, 3:8])


@pytest.mark.parametrize("wrap", [np.asarray, dask.array.from_array, lambda a: a.astype(">u2")])
@pytest.mark.parametrize("channel_axis", [0, 1, -1])
def test_arrays_become_native_channels_last(wrap, channel_axis):
    values = noise(6, 7, 4, dtype=np.uint16)
    raster = as_raster(wrap(np.moveaxis(values, 2, channel_axis)), channel_axis=channel_axis)
    assert_array_equal(raster.read(Window(1, 2, 5, 6)).values, values[1:5, 2:6], strict=True)


def test_nan_infinity_and_masked_pixels_hold_no_data():
    values = np.ma.masked_equal([[1, np.nan, np.inf, 7]], 7)
    assert whole(as_raster(values)).valid.tolist() == [[True, False, False, False]]


@pytest.mark.parametrize(
    "array", [np.zeros(5), np.zeros((0, 4)), np.zeros((2, 2, 300)), np.zeros((2, 2), complex)]
)
def test_arrays_that_are_no_image_are_refused(array):
    with pytest.raises(ImgfeatError, match="array of shape"):
        as_raster(array)


def test_finding_keeps_images_and_skips_the_rest(tmp_path):
    kept = ["A B.JPG", "b/Übung 砂.TIFF", "b/c.png", "s.zarr/zarr.json", "d.HEIC"]
    skipped = [".h.png", "._A B.JPG", ".git/x.png", "__MACOSX/x.png", "c.tif.aux.xml", "Thumbs.db"]
    skipped += ["b/c.czi", "index/index.json", "index/data-0123456789ab/x.png"]
    for name in [*kept, *skipped, "out/labels/c.png", "s.zarr/0.png"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b/loop").symlink_to(tmp_path)
    expected = sorted(tmp_path / name.removesuffix("/zarr.json") for name in kept)
    assert find_images(tmp_path, exclude=tmp_path / "b/../out") == expected
    assert find_images(tmp_path / "s.zarr") == [tmp_path / "s.zarr"]
    with pytest.raises(ImgfeatError, match="does not exist"):
        find_images(tmp_path / "nowhere")


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_the_frames_of_an_animation_are_a_stack_in_time(tmp_path, suffix):
    first, *rest = (Image.new("RGB", (9, 8), (level, 0, 0)) for level in (10, 120, 250))
    first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=rest, lossless=True)
    image = open_image(tmp_path / f"a.{suffix}")
    assert image.stack == {"T": 3}
    assert [whole(plane).values[0, 0].tolist() for plane in image.planes] == [
        [level, 0, 0] for level in (10, 120, 250)
    ]


def test_subfolders_are_searched_where_files_have_no_numbers(tmp_path, monkeypatch):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/b/up").symlink_to(tmp_path)
    Image.new("L", (2, 2)).save(tmp_path / "a/b/c.png")
    stat = Path.stat

    def unnumbered(path, **options):
        mode, _, *rest = stat(path, **options)
        return os.stat_result((mode, 0, *rest))

    monkeypatch.setattr(Path, "stat", unnumbered)
    assert find_images(tmp_path) == [tmp_path / "a/b/c.png"]
