import numpy as np
import pytest
import tifffile
import zarr
from image_reading import noise, whole
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from imgfeat.errors import ImgfeatError
from imgfeat.images import Display, as_raster, open_raster, overlay, resampled, thumbnail
from imgfeat.legend import LabelClass, Legend
from imgfeat.windows import Window, tiles

SCALES = [0.07, 0.25, 0.5, 0.73, 1.6]


@pytest.mark.parametrize("scale", SCALES)
def test_resampling_equals_pillows_antialiased_filter(scale):
    values = noise(90, 1100, dtype=np.float32)
    raster = resampled(as_raster(values), scale)
    expected = Image.fromarray(values).resize(raster.shape[::-1], Image.Resampling.BILINEAR)
    assert raster.shape == (round(90 * scale), round(1100 * scale))
    assert_allclose(whole(raster).values[..., 0], expected, atol=1e-3)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_resampling_does_not_depend_on_the_windows(scale, dtype):
    values = np.ma.masked_array(noise(90, 120, 3, dtype=dtype))
    values[20:45, 30:60] = np.ma.masked
    raster = resampled(as_raster(values), scale)
    expected = whole(raster)
    for window in tiles(raster.shape, 13):
        part = raster.read(window)
        assert_array_equal(part.values, expected.values[window.slices], strict=True)
        assert np.all((True if part.valid is None else part.valid) == expected.valid[window.slices])


def test_holes_do_not_spoil_their_resampled_neighbours():
    values = np.full((40, 40), 7, np.float32)
    values[10:20, 10:30] = np.nan
    small, valid = whole(resampled(as_raster(values), 0.5))
    assert_array_equal(valid, ~np.isnan(values[::2, ::2]))
    assert_allclose(small[valid], 7, rtol=1e-6)


@pytest.mark.parametrize("scale", [0, -1, np.nan, np.inf, 1e6])
def test_senseless_scales_are_refused(scale):
    with pytest.raises(ImgfeatError, match="cannot be scaled"):
        resampled(as_raster(noise(9, 9)), scale)


def test_a_thumbnail_of_a_window_equals_pillows():
    rgb = noise(90, 140, 3)
    expected = Image.fromarray(rgb[5:85, 10:130]).resize((30, 20), Image.Resampling.BILINEAR)
    assert_allclose(thumbnail(as_raster(rgb), 30, Window(5, 10, 85, 130)), expected, atol=1)


@pytest.mark.parametrize("count", [1, 2, 3, 9])
@pytest.mark.parametrize("side", [30, 500])
def test_dim_images_are_stretched_and_holes_are_black(count, side):
    values = np.tile(np.linspace(300, 400, 60)[:, None], (40, 1, count))
    values[:10] = np.nan
    shown = thumbnail(as_raster(values), side)
    assert shown.shape == ((20, 30, 3) if side == 30 else (40, 60, 3))
    assert shown[0].max() == shown[-1, 0].max() == 0
    assert shown[-1, -1].min() == 255


def test_one_display_gives_every_tile_the_same_contrast():
    raster = as_raster(np.arange(1600, dtype=np.uint16).reshape(40, 40))
    show = Display.of(raster)
    for window in tiles(raster.shape, 16):
        assert_array_equal(show(raster.read(window)), thumbnail(raster, 40)[window.slices])


def test_overlay_tints_only_labelled_pixels():
    legend = Legend((LabelClass(2, "moss", (200, 0, 100)),))
    shown = overlay(np.full((1, 2, 3), 100, np.uint8), np.array([[0, 2]], np.uint8), legend)
    assert shown.tolist() == [[[100, 100, 100], [145, 55, 100]]]


@pytest.mark.parametrize("suffix", ["tif", "zarr"])
def test_a_thumbnail_comes_from_the_coarsest_level_that_is_large_enough(tmp_path, suffix):
    levels = [np.full((side, 2 * side), side, np.uint8) for side in (128, 64, 32, 16)]
    path = tmp_path / f"pyramid.{suffix}"
    if suffix == "tif":
        with tifffile.TiffWriter(path, ome=True) as writer:
            writer.write(levels[0], subifds=3, tile=(16, 16))
            for level in levels[1:]:
                writer.write(level, subfiletype=1, tile=(16, 16))
    else:
        pyramid = {"axes": ["y", "x"], "datasets": [{"path": str(n)} for n in range(4)]}
        group = zarr.create_group(path, attributes={"multiscales": [pyramid]})
        for number, level in enumerate(levels):
            group.create_array(str(number), data=level)
    for side, level in (50, 32), (64, 32), (200, 128):
        expected = np.full((side // 2, side, 3), level, np.uint8)
        assert_array_equal(thumbnail(open_raster(path), side), expected, strict=True)


def test_a_huge_image_without_a_pyramid_is_only_sampled():
    class Ramp:
        shape, dtype, pixels_read = (2**18, 2**19), np.dtype(np.uint16), 0

        def __getitem__(self, box):
            rows, cols = np.mgrid[box]
            self.pixels_read += rows.size
            return (cols // 8).astype(self.dtype)

    ramp = Ramp()
    shown = thumbnail(as_raster(ramp), 64)
    assert_allclose(shown[..., 0], np.tile(np.linspace(0, 255, 64), (32, 1)), atol=5)
    assert_allclose(Display.of(as_raster(ramp)).ranges, [(0, 65535)], atol=200)
    assert ramp.pixels_read < 2**23


@pytest.mark.parametrize(("name", "background"), [("rest", 1), ("Background", None)])
def test_overlay_leaves_the_background_class_untinted(name, background):
    classes = LabelClass(1, name, (0, 0, 255)), LabelClass(2, "moss", (200, 0, 100))
    grey, labels = np.full((1, 2, 3), 100, np.uint8), np.array([[1, 2]], np.uint8)
    shown = overlay(grey, labels, Legend(classes, background))
    assert shown.tolist() == [[[100, 100, 100], [145, 55, 100]]]
