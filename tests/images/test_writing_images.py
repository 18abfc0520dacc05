import os
import tracemalloc

import numpy as np
import pytest
import tifffile
import zarr
from image_reading import noise, whole
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from imgfeat import images
from imgfeat.images import Geometry, open_image, open_mask
from imgfeat.images.writers import tiff as tiff_writer
from imgfeat.images.writers import zarr as zarr_writer
from imgfeat.legend import LabelClass, Legend
from imgfeat.windows import Window, tiles

LEGEND = Legend((LabelClass(1, "rock", (200, 10, 0)), LabelClass(3, "moss", (0, 99, 7))))
NAMES = ("a <b> & 'c' \"d\"", "Flechte ü 砂")
SHAPE = (300, 530)
LABELS = noise(*SHAPE) % 4

pytestmark = pytest.mark.filterwarnings("ignore:Dataset has no geotransform")


def cut(planes, side=200):
    return ((tile, plane[tile.slices]) for plane in planes for tile in tiles(plane.shape, side))


def write_channels(path, planes, geometry):
    channels_first = ((tile, np.moveaxis(values, 2, 0)) for tile, values in cut(planes))
    images.write_channel_tiles(path, channels_first, geometry, NAMES)


@pytest.mark.parametrize("side", [77, 256, 1000, None])
def test_labels_open_in_pillow_with_numbers_and_colours(tmp_path, side):
    if side:
        images.write_label_tiles(tmp_path / "l", cut([LABELS], side), Geometry(SHAPE), LEGEND)
    else:
        images.write_label_png(tmp_path / "l", LABELS, LEGEND)
    with Image.open(tmp_path / "l") as image:
        assert_array_equal(image, LABELS)
        assert_array_equal(image.convert("RGB"), LEGEND.palette[LABELS])


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 3), (1, 1, 4)])
def test_png_opens_in_pillow(tmp_path, shape):
    images.write_png(tmp_path / "p.png", noise(*shape)[:, ::-1])
    assert_array_equal(Image.open(tmp_path / "p.png"), noise(*shape)[:, ::-1])


@pytest.mark.parametrize("suffix", ["tif", "zarr"])
@pytest.mark.parametrize("stack", [{}, {"T": 2}, {"T": 2, "Z": 3}])
@pytest.mark.parametrize("kind", ["labels", "instances", "rgb", "channels"])
def test_outputs_keep_values_axes_and_spacing(tmp_path, suffix, stack, kind):
    path, shape = tmp_path / f"out.{suffix}", (40, 530)
    spacing = {"X": 0.25, "Y": 0.5, **dict.fromkeys(stack, 2.0)}
    geometry = Geometry(shape, stack, spacing)
    if kind == "labels":
        planes = noise(geometry.plane_count, *shape) % 4
        images.write_label_tiles(path, cut(planes), geometry, LEGEND)
    elif kind == "instances":
        planes = noise(geometry.plane_count, *shape, dtype=np.uint32) * 1000
        images.write_instance_tiles(path, cut(planes), geometry)
    elif kind == "rgb":
        planes = (
            noise(geometry.plane_count, 1, 1, 3) // 2 + np.indices((*shape, 3), np.uint16)[1] // 5
        )
        planes = planes.astype(np.uint8)
        images.write_rgb_tiles(path, cut(planes), geometry)
    else:
        planes = noise(geometry.plane_count, *shape, 2, dtype=np.float32)
        write_channels(path, planes, geometry)
        assert open_image(path).planes[0].channel_names == NAMES
    assert open_image(path).geometry == geometry
    found = np.array([whole(plane) for plane in open_mask(path).planes])
    assert found.dtype == planes.dtype
    assert_array_equal(found, planes)
    if suffix == "tif":
        stored = np.moveaxis(found, 3, 1) if kind == "channels" else found
        with tifffile.TiffFile(path) as tiff:
            assert tiff.series[0].axes.startswith("".join(stack))
            assert_array_equal(tiff.asarray().reshape(stored.shape), stored)


@pytest.mark.parametrize("suffix", ["tif", "zarr"])
@pytest.mark.parametrize("stack", [{"I": 2}, {"Z": 2, "T": 3}, {"I": 2, "T": 2, "Z": 2}])
def test_unusual_stacks_keep_every_plane(tmp_path, suffix, stack):
    geometry = Geometry((8, 9), stack, {"X": 1.0, "Y": 1.0})
    planes = noise(geometry.plane_count, 8, 9)
    images.write_label_tiles(tmp_path / f"l.{suffix}", cut(planes), geometry, LEGEND)
    found = [whole(plane) for plane in open_mask(tmp_path / f"l.{suffix}").planes]
    assert sorted(map(bytes, found)) == sorted(map(bytes, planes))


@pytest.mark.parametrize("crs", ["EPSG:32633", "EPSG:4326", "+proj=laea +lat_0=5 +lon_0=7"])
@pytest.mark.parametrize("shear", [0, 0.1])
def test_gdal_places_outputs_where_the_input_lies(tmp_path, crs, shear):
    rasterio = pytest.importorskip("rasterio")
    transform = rasterio.Affine(0.5, shear, 10, shear, -0.5, 50)
    profile = {"crs": crs, "transform": transform, "dtype": "uint8"}
    with rasterio.open(tmp_path / "in.tif", "w", "GTiff", *SHAPE[::-1], 1, **profile) as out:
        out.update_tags(AREA_OR_POINT="Point")
    geometry = open_image(tmp_path / "in.tif").geometry
    bands = noise(*SHAPE, 2, dtype=np.float32)
    images.write_label_tiles(tmp_path / "labels.tif", cut([LABELS]), geometry, LEGEND)
    write_channels(tmp_path / "bands.tif", [bands], geometry)
    with (
        rasterio.open(tmp_path / "in.tif") as source,
        rasterio.open(tmp_path / "labels.tif") as labels,
        rasterio.open(tmp_path / "bands.tif") as channels,
    ):
        for output in labels, channels:
            assert output.crs == source.crs
            assert_allclose(output.transform[:6], transform[:6])
        assert (labels.nodata, labels.colormap(1)[3]) == (0, (0, 99, 7, 255))
        assert_array_equal(labels.read(1), LABELS)
        assert channels.descriptions == open_image(channels.name).planes[0].channel_names == NAMES
        assert_array_equal(np.moveaxis(channels.read(), 0, 2), bands)
    images.write_label_tiles(tmp_path / "labels.zarr", cut([LABELS]), geometry, LEGEND)
    place = open_image(tmp_path / "labels.zarr").georeference
    assert place.transform == pytest.approx(geometry.georeference.transform)
    assert place.epsg == geometry.georeference.epsg


@pytest.mark.parametrize("epsg", [4326, 32633])
def test_a_code_alone_gives_a_crs(tmp_path, epsg):
    rasterio = pytest.importorskip("rasterio")
    geometry = Geometry(SHAPE, georeference=images.Georeference((0.01, 0, 5, 0, -0.01, 50), epsg))
    images.write_label_tiles(tmp_path / "l.tif", cut([LABELS]), geometry, LEGEND)
    with rasterio.open(tmp_path / "l.tif") as labels:
        assert labels.crs.to_epsg() == epsg


def test_bigtiff_is_used_only_when_needed(tmp_path, monkeypatch):
    for is_big in False, True:
        images.write_label_tiles(tmp_path / "l.tif", cut([LABELS]), Geometry(SHAPE), LEGEND)
        with tifffile.TiffFile(tmp_path / "l.tif") as tiff:
            assert tiff.is_bigtiff == is_big
            assert_array_equal(tiff.asarray(), LABELS)
        monkeypatch.setattr(tiff_writer, "_LARGEST_CLASSIC_BYTES", 1000)


def test_a_large_image_is_never_held(tmp_path):
    shape, tile = (8000, 8000), np.ones((1000, 1000), np.uint8)
    stream = ((window, tile) for window in tiles(shape, 1000))
    tracemalloc.start()
    images.write_label_tiles(tmp_path / "l.tif", stream, Geometry(shape), LEGEND)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6  # a row of tiles
    assert open_mask(tmp_path / "l.tif").read(Window(6900, 6900, 8000, 8000)).all()


@pytest.mark.parametrize("suffix", ["tif", "zarr"])
def test_an_unfinished_write_leaves_the_old_output_and_nothing_else(tmp_path, suffix):
    path, geometry = tmp_path / f"l.{suffix}", Geometry(SHAPE)
    for labels in LABELS[::-1], LABELS:
        images.write_label_tiles(path, cut([labels]), geometry, LEGEND)
    with pytest.raises(ValueError, match="ended before"):
        images.write_label_tiles(path, list(cut([LABELS * 0]))[:-1], geometry, LEGEND)
    assert list(tmp_path.iterdir()) == [path]
    assert_array_equal(whole(open_mask(path)), LABELS)


def test_pillow_and_gdal_show_an_overlay_in_its_colours(tmp_path):
    rasterio = pytest.importorskip("rasterio")
    rgb = LEGEND.palette[LABELS[:19, :34].repeat(16, 0).repeat(16, 1)[: SHAPE[0], : SHAPE[1]]]
    images.write_rgb_tiles(tmp_path / "o.tif", cut([rgb]), Geometry(SHAPE))
    with Image.open(tmp_path / "o.tif") as image, rasterio.open(tmp_path / "o.tif") as file:
        assert_array_equal(image.convert("RGB"), rgb)
        assert_array_equal(np.moveaxis(file.read(), 0, 2), rgb)


def test_a_small_image_gives_a_small_file(tmp_path):
    planes = noise(50, 16, 20, 2, dtype=np.float32)
    write_channels(tmp_path / "small.tif", planes, Geometry((16, 20), {"Z": 50}))
    assert_array_equal(tifffile.imread(tmp_path / "small.tif"), np.moveaxis(planes, 3, 1))
    assert (tmp_path / "small.tif").stat().st_size < 2 * planes.nbytes


@pytest.mark.parametrize("is_wide", [False, True])
def test_only_what_is_too_large_for_strips_is_tiled(tmp_path, monkeypatch, is_wide):
    if is_wide:
        monkeypatch.setattr(tiff_writer, "_WIDEST_STRIP_BYTES", 100)
        monkeypatch.setattr(tiff_writer, "_BAND_BYTES", 100)
    rgb, bands = noise(*SHAPE, 3), noise(*SHAPE, 2, dtype=np.float32)
    images.write_rgb_tiles(tmp_path / "rgb.tif", cut([rgb]), Geometry(SHAPE))
    write_channels(tmp_path / "bands.tif", [bands], Geometry(SHAPE))
    with tifffile.TiffFile(tmp_path / "rgb.tif") as tiff:
        assert tiff.pages[0].is_tiled == is_wide
        assert_array_equal(tiff.asarray(), rgb)
    assert_array_equal(tifffile.imread(tmp_path / "bands.tif"), np.moveaxis(bands, 2, 0))


def test_zarr_needs_no_hard_links(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    images.write_label_tiles(tmp_path / "l.zarr", cut([LABELS]), Geometry(SHAPE), LEGEND)
    assert_array_equal(whole(open_mask(tmp_path / "l.zarr")), LABELS)


def levels_of(path):
    group = zarr.open_group(path, mode="r")
    datasets = group.attrs["ome"]["multiscales"][0]["datasets"]
    return [(group[one["path"]][:], one["coordinateTransformations"]) for one in datasets]


def test_a_large_zarr_gets_a_pyramid_of_true_labels_and_of_means(tmp_path):
    shape = (41, 2100)
    labels, bands = noise(*shape) % 4, noise(*shape, 2, dtype=np.float32)
    geometry = Geometry(shape, spacing={"X": 0.5, "Y": 0.5})
    images.write_label_tiles(tmp_path / "l.zarr", cut([labels]), geometry, LEGEND)
    write_channels(tmp_path / "b.zarr", [bands], geometry)
    _, _, (coarse, changes) = levels_of(tmp_path / "l.zarr")
    assert_array_equal(coarse, labels[::4, ::4])
    assert changes == [{"type": "scale", "scale": [2, 2]}]
    _, _, (coarse, changes) = levels_of(tmp_path / "b.zarr")
    assert_allclose(coarse[1, :10], bands[:40, :, 1].reshape(10, 4, 525, 4).mean(axis=(1, 3)))
    assert changes[1]["translation"] == [0, 0.75, 0.75]


@pytest.mark.parametrize(("depth_um", "steps"), [(1, (4, 4, 4)), (2, (2, 4, 4)), (9, (1, 4, 4))])
def test_a_pyramid_halves_depth_once_voxels_are_cubes(tmp_path, monkeypatch, depth_um, steps):
    monkeypatch.setattr(zarr_writer, "_COARSEST_SIDE", 4)
    volume, spacing = noise(5, 16, 15) % 4, {"Z": depth_um, "Y": 1, "X": 1}
    geometry = Geometry((16, 15), {"Z": 5}, spacing)
    images.write_label_tiles(tmp_path / "l.zarr", cut(volume), geometry, LEGEND)
    expected = volume[tuple(slice(None, None, step) for step in steps)]
    assert_array_equal(levels_of(tmp_path / "l.zarr")[-1][0], expected)
