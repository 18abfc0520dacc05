"""What a file states of its values, size and place is used; how it was displayed is not."""

import numpy as np
import pytest
import tifffile
import zarr
from image_reading import noise, read
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from imgfeat.errors import ImgfeatError
from imgfeat.images import open_image, open_mask, open_raster, write_instance_tiles
from imgfeat.images.readers import georeferencing
from imgfeat.windows import Window

GREYS = np.repeat(np.arange(256, dtype=np.uint8)[:, None], 3, axis=1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.fixture
def rasterio():
    return pytest.importorskip("rasterio")


def write_output(target, image):
    tile = Window.whole(image.shape), np.ones(image.shape, np.uint32)
    write_instance_tiles(target, [tile], image.geometry)


def write_map(rasterio, path, crs, y=5e6, bands=None, **profile):
    bands = noise(1, 8, 9) if bands is None else bands
    place = {"crs": crs, "transform": rasterio.Affine(2, 0, 5e5, 0, -2, y), "dtype": bands.dtype}
    file = rasterio.open(path, "w", width=9, height=8, count=len(bands), **place, **profile)
    file.write(bands)
    return file


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_imagejs_inverted_lookup_table_leaves_the_values(path, dtype):
    values, note = noise(8, 9, dtype=dtype), "ImageJ=1.54f\n"
    tifffile.imwrite(path, values, photometric="miniswhite", description=note, metadata=None)
    assert_array_equal(read(path).values[..., 0], values)


def test_imagejs_lookup_table_may_mark_its_ends_but_a_photographs_palette_stays(path):
    marked = GREYS // (1, 2, 255)
    marked[[0, -1]] = (0, 0, 255), (255, 0, 0)
    for palette, expected in (marked, noise(8, 9, 1)), (noise(256, 3), noise(256, 3)[noise(8, 9)]):
        tifffile.imwrite(path, noise(8, 9), imagej=True, colormap=palette.T.astype(np.uint16) * 256)
        assert_array_equal(read(path).values, expected)


@pytest.mark.parametrize("suffix", ["tif", "png", "bmp"])
def test_a_grey_palette_with_annotation_colours_is_grey(tmp_path, suffix):
    palette, picture = GREYS.copy(), Image.fromarray(GREYS[:, 0].reshape(16, 16))
    palette[9:99:9] = noise(10, 3)
    picture.putpalette(palette.tobytes())
    picture.save(tmp_path / f"a.{suffix}")
    assert_array_equal(read(tmp_path / f"a.{suffix}").values.ravel(), np.arange(256))


@pytest.mark.parametrize("unit", ["\\u00C5", "\\u212B", "angstroms", "Angstrom"])
def test_angstroms(path, unit):
    tifffile.imwrite(path, noise(8, 9), imagej=True, resolution=(4, 4), metadata={"unit": unit})
    assert open_raster(path).pixel_size_um == pytest.approx(0.25e-4)


@pytest.mark.parametrize(
    "lines",
    [
        "AP_IMAGE_PIXEL_SIZE\r\nImage Pixel Size = 250.0 nm\r\nAP_PIXEL_SIZE\r\nPixel Size = 9 nm",
        "AP_WIDTH\r\nWidth = 512.0 \xb5m",
        "AP_PIXEL_SIZE\r\nPixel Size = 500.0 nm",
    ],
)
def test_zeiss_pixel_size(path, lines):
    tag = 34118, "s", 0, f"0\r\n0\r\n0\r\n{lines}\r\n".encode("cp1252"), True
    tifffile.imwrite(path, noise(8, 2048), extratags=[tag], metadata=None)
    assert open_raster(path).pixel_size_um == pytest.approx(0.25)


@pytest.mark.parametrize("bar", ["ResolutionY=6", "[PrivateFei]\r\nDatabarHeight=2"])
def test_fei_pixel_size_and_data_bar(path, bar):
    notes = (
        f"[Scan]\r\nPixelWidth=5e-009\r\nPixelHeight=5e-009\r\n[Image]\r\nResolutionX=9\r\n{bar}"
    )
    tifffile.imwrite(path, noise(8, 9), extratags=[(34682, "s", 0, notes, True)], metadata=None)
    assert open_raster(path).pixel_size_um == pytest.approx(0.005)
    assert read(path).valid.all(axis=1).tolist() == [True] * 6 + [False] * 2
    tifffile.imwrite(path, noise(16, 18), extratags=[(34682, "s", 0, notes, True)], metadata=None)
    assert (open_raster(path).pixel_size_um, read(path).valid) == (None, None)


def test_qptiff_channel_names(tmp_path):
    root = "PerkinElmer-QPI-ImageDescription"
    with tifffile.TiffWriter(tmp_path / "a.qptiff") as writer:
        for name, shape in ("DAPI", (80, 90)), ("Opal 570", (80, 90)), ("", (70, 80, 3)):
            note = f"<{root}><Name>{name}</Name></{root}>"
            writer.write(noise(*shape), description=note, software="PerkinElmer-QPI", metadata=None)
    assert open_raster(tmp_path / "a.qptiff").channel_names == ("DAPI", "Opal 570")


@pytest.mark.parametrize("unit", ["nanometer", None])
def test_outputs_keep_an_ome_zarrs_translation(tmp_path, unit):
    changes = [{"type": "scale", "scale": [2, 4]}, {"type": "translation", "translation": [1, 3]}]
    pyramid = {
        "axes": [{"name": a, "type": "space"} | ({"unit": unit} if unit else {}) for a in "yx"],
        "datasets": [{"path": "0", "coordinateTransformations": changes}],
    }
    group = zarr.create_group(tmp_path / "a.zarr", attributes={"multiscales": [pyramid]})
    group.create_array("0", data=noise(8, 9))
    for name in "out.zarr", "out.tif":
        write_output(tmp_path / name, open_image(tmp_path / "a.zarr"))
    assert zarr.open(tmp_path / "out.zarr").attrs["ome"]["multiscales"] == [pyramid]
    if unit:
        assert 'PositionX="0.003"' in tifffile.tiffcomment(tmp_path / "out.tif")


@pytest.mark.parametrize("profile", [{}, {"profile": "GeoTIFF"}], ids=["inside", "aux.xml"])
def test_scale_and_offset_give_measured_values(rasterio, path, profile):
    bands = noise(2, 8, 9, dtype=np.uint16)
    bands[:, 0, 0] = 0
    with write_map(rasterio, path, "EPSG:32631", bands=bands, nodata=0, **profile) as file:
        file.scales, file.offsets = (1e-4, 2), (-0.1, 5)
    assert path.with_suffix(".tif.aux.xml").exists() == bool(profile)
    values, valid = read(path, channels="2,1")
    assert_allclose(values, np.dstack([bands[1] * 2 + 5, bands[0] * 1e-4 - 0.1]), rtol=1e-6)
    assert np.flatnonzero(~valid).tolist() == [0]
    assert open_mask(path).dtype == np.uint16


@pytest.mark.parametrize(
    ("crs", "y", "with_gdal", "without"),
    [
        ("EPSG:32631", 5e6, 2, 2),
        ("EPSG:28992", 4e5, 2, 2),
        ("EPSG:3395", 8362699, 1.0025, None),  # Mercator, at 60 degrees north
        ("+proj=merc +datum=WGS84 +lon_0=3", 8362699, 1.0025, None),
    ],
)
def test_pixel_size_is_that_on_the_ground_or_none(
    rasterio, path, monkeypatch, crs, y, with_gdal, without
):
    write_map(rasterio, path, crs, y).close()
    assert open_raster(path).pixel_size_um / 1e6 == pytest.approx(with_gdal, rel=1e-3)
    monkeypatch.setattr(georeferencing, "_has_gdal", lambda: False)
    assert open_raster(path).pixel_size_um == (without and without * 1e6)


@pytest.mark.parametrize("crs", ["EPSG:4547", "EPSG:7844", "+proj=laea +lat_0=5 +lon_0=7"])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_outputs_get_the_crs_of_a_sidecar(rasterio, tmp_path, crs, name):
    write_map(rasterio, tmp_path / name, crs, 50).close()
    write_output(tmp_path / "out.zarr", open_image(tmp_path / name))
    write_output(tmp_path / "out.tif", open_image(tmp_path / "out.zarr"))
    with rasterio.open(tmp_path / "out.tif") as output, rasterio.open(tmp_path / name) as source:
        assert (output.crs, output.transform) == (source.crs, source.transform)


def test_a_sidecar_overrules_the_files_crs(rasterio, path, monkeypatch):
    write_map(rasterio, path, "EPSG:32631").close()
    sidecar = f"<PAMDataset><SRS>{rasterio.CRS.from_epsg(2263).to_wkt()}</SRS></PAMDataset>"
    path.with_suffix(".tif.aux.xml").write_text(sidecar)
    assert open_image(path).georeference.epsg == 2263
    monkeypatch.setattr(georeferencing, "_has_gdal", lambda: False)
    assert (open_image(path).georeference.epsg, open_raster(path).pixel_size_um) == (None, None)
    path.with_suffix(".tif.aux.xml").write_text("<PAMDataset><Scale>2</Scale></PAMDataset>")
    with pytest.raises(ImgfeatError, match=r"imgfeat\[geo\]"):
        open_image(path)


def test_a_mask_beside_the_file_marks_no_data(rasterio, path):
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False),
        write_map(rasterio, path, "EPSG:32631") as file,
    ):
        file.write_mask(noise(8, 9) > 99)
    assert path.with_suffix(".tif.msk").exists()
    assert_array_equal(read(path).valid, noise(8, 9) > 99)
