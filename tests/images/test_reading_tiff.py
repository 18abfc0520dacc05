import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
import zarr
from image_reading import noise, read, whole
from numpy.testing import assert_allclose, assert_array_equal

from imgfeat.errors import ImgfeatError
from imgfeat.images import ReadOptions, find_images, in_memory, open_image, open_raster
from imgfeat.images.readers.tiff_pixels import TiffArray
from imgfeat.windows import Window, tiles

LAYOUTS = [
    {},
    {"rowsperstrip": 7, "byteorder": ">"},
    {"rowsperstrip": 7, "compression": "lzw", "predictor": True},
    {"tile": (16, 32), "compression": "lzw", "byteorder": ">"},
    {"tile": (16, 32)},
    {"tile": (32, 16), "compression": "zlib", "bigtiff": True, "byteorder": ">"},
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "image.tif"


@pytest.fixture
def decoded(monkeypatch):
    """The numbers of the tiles or strips that get decoded."""
    numbers, decode = [], TiffArray._decode_segment

    def counted(self, file, page, index):
        numbers.append(index)
        return decode(self, file, page, index)

    monkeypatch.setattr(TiffArray, "_decode_segment", counted)
    return numbers


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("planar", ["contig", "separate"])
def test_windows_read_from_threads_equal_the_array(path, layout, planar):
    values = noise(70, 90, 3, dtype=np.uint16) * 200
    stored = values if planar == "contig" else np.moveaxis(values, 2, 0)
    tifffile.imwrite(path, stored, photometric="rgb", planarconfig=planar, **layout)
    raster = pickle.loads(pickle.dumps(open_raster(path)))
    windows = [tile.with_margin(5, raster.shape) for tile in tiles(raster.shape, 23)]
    with ThreadPoolExecutor(4) as pool:
        for window, patch in zip(windows, pool.map(raster.read, windows), strict=True):
            assert_array_equal(patch.values, values[window.slices], strict=True)
    assert_array_equal(read(path, channels="3,1").values, values[..., [2, 0]])


def test_only_the_tiles_under_a_window_are_decoded(path, decoded):
    tifffile.imwrite(path, noise(128, 128), tile=(16, 16), compression="zlib")
    open_raster(path).read(Window(20, 30, 30, 40))
    assert decoded == [9, 10]


@pytest.mark.parametrize("layout", [{"rowsperstrip": 4}, {"rowsperstrip": 200}, {"tile": (16, 16)}])
def test_a_sweep_with_halos_decodes_each_block_once(path, decoded, layout):
    tifffile.imwrite(path, noise(200, 200), compression="zlib", **layout)
    raster = open_raster(path)
    for tile in tiles(raster.shape, 32):
        raster.read(tile.with_margin(6, raster.shape))
    assert sorted(decoded) == list(range(max(decoded) + 1))


def test_chosen_channels_alone_are_decoded_and_only_once(path, decoded):
    tifffile.imwrite(path, noise(8, 64, 200), rowsperstrip=4, compression="zlib")
    raster = open_raster(path, ReadOptions("CYX", "1,2,3,4,5"))
    for tile in tiles(raster.shape, 32):
        raster.read(tile)
    assert len(decoded) == 5 * 16


def test_a_window_of_one_huge_strip_takes_little_memory(path):
    tifffile.memmap(path, shape=(20_000, 20_000), dtype=np.uint8)[9000, 9001] = 7
    tracemalloc.start()
    values = in_memory(open_raster(path)).read(Window(9000, 9000, 9256, 9256)).values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert values[0, 1] == values.sum() == 7
    assert peak < 2**22


@pytest.mark.parametrize(("axes", "order"), [("cyx", (2, 0, 1)), ("YXC", (0, 1, 2))])
@pytest.mark.parametrize("count", [3, 5, 30])
def test_unstated_axes_can_be_given(path, axes, order, count):
    values = noise(40, 50, count)
    tifffile.imwrite(path, values.transpose(order), photometric="minisblack")
    assert_array_equal(read(path, axes=axes).values, values)


def test_unstated_pages_are_a_stack_and_never_guessed_to_be_channels(path):
    tifffile.imwrite(path, noise(30, 40, 50))
    assert open_image(path).stack == {"I": 30}
    assert open_image(path, ReadOptions(axes="TYX")).stack == {"T": 30}
    with pytest.raises(ImgfeatError, match=r"stack \(I=30\).*--axes"):
        open_raster(path)
    with pytest.raises(ImgfeatError, match="has 3 axes"):
        open_image(path, ReadOptions(axes="TZYX"))


def test_unstated_channels_last_are_not_taken_for_a_thin_stack(path):
    tifffile.imwrite(path, noise(40, 50, 6))
    with pytest.raises(ImgfeatError, match="--axes YXC"):
        open_image(path)


def test_imagej_slices_can_be_channels_but_stated_axes_stand(path):
    tifffile.imwrite(path, noise(5, 8, 9), imagej=True, metadata={"axes": "ZYX"})
    assert open_raster(path, ReadOptions(axes="CYX")).channel_count == 5
    tifffile.imwrite(path, noise(5, 8, 9), ome=True, metadata={"axes": "TYX"})
    assert open_image(path, ReadOptions(axes="CYX")).stack == {"T": 5}


@pytest.mark.parametrize("options", [{"imagej": True, "truncate": True}, {"ome": True}])
def test_planes_of_a_hyperstack_come_in_c_order(path, options):
    values = noise(2, 3, 2, 8, 9)
    tifffile.imwrite(path, values, metadata={"axes": "TZCYX"}, **options)
    image = open_image(path)
    assert image.stack == {"T": 2, "Z": 3}
    assert image.planes[4].name.endswith("(T=2, Z=2)")
    assert_array_equal(whole(image.planes[4]).values, np.moveaxis(values[1, 1], 0, 2))


def test_pages_appended_one_by_one_are_all_read(path):
    for seed in range(3):
        tifffile.imwrite(path, noise(8, 9, seed=seed), append=True)
    assert_array_equal(whole(open_image(path).planes[2]).values[..., 0], noise(8, 9, seed=2))


def test_pyramid_levels_are_not_planes(path):
    with tifffile.TiffWriter(path, ome=True) as writer:
        writer.write(noise(64, 64, 3), subifds=1, tile=(16, 16))
        writer.write(noise(32, 32, 3), subfiletype=1, tile=(16, 16))
    assert_array_equal(read(path).values, noise(64, 64, 3))


@pytest.mark.parametrize(
    ("kind", "metadata"),
    [("ome", {"Channel": {"Name": ["DAPI", "GFP"]}}), ("imagej", {"Labels": ["DAPI", "GFP"]})],
)
def test_channels_are_chosen_by_name_or_number(path, kind, metadata):
    values = noise(2, 8, 9)
    tifffile.imwrite(path, values, metadata={"axes": "CYX", **metadata}, **{kind: True})
    raster = open_raster(path, ReadOptions(channels="gfp, 1"))
    assert raster.channel_names == ("GFP", "DAPI")
    assert_array_equal(whole(raster).values, np.moveaxis(values[::-1], 0, 2))
    for choice in "Cy5", "0", "3", "1,":
        with pytest.raises(ImgfeatError, match="any of DAPI, GFP"):
            read(path, channels=choice)


def test_tiles_of_one_flight_have_the_same_channels_whatever_their_values(path):
    land, glare = noise(20, 20, 4), noise(20, 20, 4)
    land[:5, :, 3], glare[..., 3] = 0, 255
    for values in glare, land:
        tifffile.imwrite(path, values)
        assert_array_equal(read(path, channels="1,2,3,4").values, values)
        assert_array_equal(read(path, channels="1,2,3").values, values[..., :3])
        assert read(path, channels="1,2,3").valid is None
        tifffile.imwrite(path.with_name("planar.tif"), np.moveaxis(values, 2, 0), photometric="rgb")
        assert_array_equal(read(path.with_name("planar.tif")).values, values)
    with pytest.raises(ImgfeatError, match=r"looks like a measurement.*--channels 1,2,3,4"):
        read(path)
    assert_array_equal(read(path, channels="all").values, land)


def test_a_description_left_from_before_a_crop_is_ignored(path):
    tifffile.imwrite(path, noise(8, 9), description='{"shape": [80, 90]}', metadata=None)
    assert_array_equal(read(path).values, noise(8, 9, 1))


def test_a_faulty_private_tag_is_ignored(path):
    tifffile.imwrite(path, noise(8, 9), extratags=[(65000, 2, 0, "an instrument's notes")])
    with tifffile.TiffFile(path) as tiff:
        value_offset = tiff.pages[0].tags[65000].offset + 8
    with path.open("r+b") as file:
        file.seek(value_offset)
        file.write(b"\xff" * 4)
    assert_array_equal(read(path).values, noise(8, 9, 1))


def test_min_is_white_is_inverted(path):
    tifffile.imwrite(path, noise(8, 9), photometric="miniswhite")
    assert_array_equal(read(path).values[..., 0], 255 - noise(8, 9))


def test_an_imagej_colour_ramp_does_not_colour_the_intensities(path):
    green = np.outer([0, 256, 0], np.arange(256)).astype(np.uint16)
    tifffile.imwrite(path, noise(8, 9), imagej=True, colormap=green)
    assert_array_equal(read(path).values, noise(8, 9, 1))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}}, 0.25),
        ({"ome": True, "metadata": {"PhysicalSizeX": 5, "PhysicalSizeXUnit": "nm"}}, 0.005),
        ({"imagej": True, "resolution": (4, 1), "metadata": {"unit": "\\u00B5m"}}, 0.5),
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": "pixel"}}, None),
        ({"imagej": True, "resolution": (72, 72), "metadata": {"unit": "inch"}}, None),
        ({"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}, 0.5),
        ({"resolution": (118.11, 118.11), "resolutionunit": "centimeter"}, None),
        *[({"resolution": (dpi, dpi), "resolutionunit": "inch"}, None) for dpi in (72, 96, 300)],
        ({}, None),
    ],
)
def test_pixel_size_is_measured_not_a_print_setting(path, options, expected):
    tifffile.imwrite(path, noise(8, 9), **options)
    assert open_raster(path).pixel_size_um == pytest.approx(expected)


@pytest.mark.parametrize("anchor", ["Area", "Point"])
@pytest.mark.parametrize(("epsg", "size_um"), [(32633, 5e5), (2263, 152400.3), (4326, None)])
def test_georeference_and_masks_agree_with_gdal(path, anchor, epsg, size_um):
    rasterio = pytest.importorskip("rasterio")
    transform = rasterio.Affine(0.3, 0.4, 10, 0.4, -0.3, 50)
    held = noise(20, 30) > 99
    profile = {"crs": f"EPSG:{epsg}", "transform": transform, "GEOTIFF_VERSION": "1.1"}
    with rasterio.open(path, "w", "GTiff", 30, 20, 2, dtype="uint8", **profile) as out:
        out.update_tags(AREA_OR_POINT=anchor)
        out.write(noise(2, 20, 30))
        out.write_mask(held)
        out.descriptions = "red & edge", "NIR"
    image = open_image(path)
    assert image.georeference.epsg == epsg
    assert_allclose(image.georeference.to_map([3, 4]), (12.5, 50))
    assert_allclose(image.georeference.to_pixels([(12.5, 50)]), [[3, 4]])
    assert image.planes[0].pixel_size_um == pytest.approx(size_um)
    assert image.planes[0].channel_names == ("red & edge", "NIR")
    assert_array_equal(whole(image.planes[0]).valid, held)


@pytest.mark.parametrize(("no_data", "valid"), [(0, [False, True]), (-9999, [False, False])])
def test_no_data_in_one_band_is_a_hole_unless_it_is_a_colour(path, no_data, valid):
    values = np.array([[[no_data] * 3, [no_data, 5, 5], [5, 5, 5]]], np.int16)
    tifffile.imwrite(path, values, photometric="rgb", extratags=[(42113, 2, 0, str(no_data))])
    assert read(path).valid.tolist() == [[*valid, True]]


def test_a_bare_zarr_array_takes_given_axes(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=noise(5, 40, 600), chunks=(2, 16, 100))
    raster = open_raster(tmp_path / "a.zarr", ReadOptions("CYX"))
    expected = np.moveaxis(noise(5, 40, 600), 0, 2)[10:30, 5:445]
    assert_array_equal(raster.read(Window(10, 5, 30, 445)).values, expected)


def test_an_ome_set_is_read_across_its_files_and_needs_them_all(tmp_path):
    parts = "".join(
        f'<TiffData FirstC="{at}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="c{at}.ome.tif">urn:uuid:{at}</UUID></TiffData>'
        for at in range(2)
    )
    for at in range(2):
        xml = (
            f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{at}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint8" '
            f'SizeX="9" SizeY="8" SizeC="2" SizeZ="1" SizeT="1">{parts}</Pixels></Image></OME>'
        )
        plane = noise(8, 9, 2)[..., at]
        tifffile.imwrite(tmp_path / f"c{at}.ome.tif", plane, description=xml, metadata=None)
    assert_array_equal(read(tmp_path / "c1.ome.tif").values, noise(8, 9, 2))
    for name in "d.ome.tif", "e.ome.tif":
        tifffile.imwrite(tmp_path / name, plane)
    (tmp_path / "f.ome.tif").write_text("damaged")
    assert [path.name[:2] for path in find_images(tmp_path)] == ["c0", "d.", "e.", "f."]
    (tmp_path / "c1.ome.tif").unlink()
    (tmp_path / "c0.ome.tif").touch()  # so that it is parsed again
    with pytest.raises(ImgfeatError, match="missing"):
        read(tmp_path / "c0.ome.tif")


def test_gdals_colours_name_bands_that_are_in_another_order(path):
    rasterio = pytest.importorskip("rasterio")
    place = {"transform": rasterio.Affine(1, 0, 5, 0, -1, 5), "photometric": "minisblack"}
    with rasterio.open(path, "w", "GTiff", 9, 8, 3, dtype="uint8", **place) as file:
        file.write(noise(3, 8, 9))
        file.colorinterp = [rasterio.enums.ColorInterp[name] for name in ("blue", "green", "red")]
    assert open_image(path).planes[0].channel_names == ("Blue", "Green", "Red")


def test_imagej_slices_with_a_frame_interval_and_no_depth_are_time(path):
    tifffile.imwrite(path, noise(5, 8, 9), imagej=True, metadata={"axes": "ZYX", "finterval": 2})
    assert open_image(path).stack == {"T": 5}
    assert open_image(path, ReadOptions("ZYX")).stack == {"Z": 5}
