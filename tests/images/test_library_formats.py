"""Formats that an extra or a plug-in reads. The files are written by those formats' libraries."""

import pickle
import sys
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import imagecodecs
import numpy as np
import pytest
import tifffile
from image_reading import noise, read, whole
from numpy.testing import assert_allclose, assert_array_equal

from imgfeat.errors import ImgfeatError
from imgfeat.images import (
    ImageArray,
    ImageReader,
    ReadOptions,
    find_images,
    image_files,
    open_image,
)
from imgfeat.images.readers import registry
from imgfeat.windows import Window

VOLUME = noise(3, 8, 9, dtype=np.int16) * 100


def volume_of(image):
    planes = (pickle.loads(pickle.dumps(plane)) for plane in image.planes)
    return np.array([whole(plane).values[..., 0] for plane in planes])


def check_volume(folder, expected=VOLUME, options=ReadOptions()):  # noqa: B008
    (path,) = find_images(folder, options=options)
    image = open_image(path, options)
    assert image.stack == {"Z": 3}
    assert image.geometry.voxel_size_um == pytest.approx((2000, 500, 250))
    assert_allclose(volume_of(image), expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.hdr"])
@pytest.mark.parametrize("slope", [1, 0.5])
def test_nifti(tmp_path, name, slope):
    nibabel = pytest.importorskip("nibabel")
    image = nibabel.Nifti1Image(VOLUME.T, np.diag([0.25, 0.5, 2, 1]))
    image.header.set_xyzt_units("mm")
    image = nibabel.Nifti1Pair.from_image(image) if name == "a.hdr" else image
    image.header.set_slope_inter(slope, 0)
    nibabel.save(image, tmp_path / name)
    check_volume(tmp_path, VOLUME * slope)


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr"])
def test_nrrd(tmp_path, name):
    nrrd = pytest.importorskip("nrrd")
    header = {"space dimension": 3, "space directions": np.diag([-0.25, 0.5, 2])}
    nrrd.write(str(tmp_path / name), VOLUME, header | {"space units": ["mm"] * 3}, index_order="C")
    check_volume(tmp_path)
    assert sorted(image_files(tmp_path / name)) == sorted(tmp_path.iterdir())


def test_nrrd_of_colours(tmp_path):
    nrrd = pytest.importorskip("nrrd")
    header = {"kinds": ["vector", "domain", "domain"]}
    nrrd.write(str(tmp_path / "a.nrrd"), noise(8, 9, 3), header, index_order="C")
    assert_array_equal(read(tmp_path / "a.nrrd").values, noise(8, 9, 3))


@pytest.mark.parametrize("name", ["a.mrc", "a.rec"])
def test_mrc(tmp_path, name):
    with pytest.importorskip("mrcfile").new(tmp_path / name, VOLUME) as file:
        file.voxel_size = 2.5e6, 5e6, 2e7
    (tmp_path / "site.map").write_text("no image")
    check_volume(tmp_path)


def write_dicom(path, values, preamble=None, **tags):
    pydicom = pytest.importorskip("pydicom")
    file = pydicom.Dataset()
    file.SOPClassUID, file.preamble = pydicom.uid.CTImageStorage, preamble
    file.set_pixel_data(values, "MONOCHROME2", 16)
    file.update({"PixelSpacing": [0.5, 0.25], **tags})
    file.save_as(path, enforce_file_format=True)


def test_dicom_slices_are_rescaled_and_sorted_by_position(tmp_path):
    tags = {"RescaleSlope": 2, "RescaleIntercept": -1024}
    tags["ImageOrientationPatient"] = [1, 0, 0, 0, 1, 0]
    for name, z in ("1.2.840.7", 2), ("IM0A", 0), ("IM09.dcm", 1):
        write_dicom(tmp_path / name, VOLUME[z], ImagePositionPatient=[5, 5, 2 * z - 9], **tags)
    assert len(find_images(tmp_path)) == 3
    check_volume(tmp_path, VOLUME * 2.0 - 1024, ReadOptions(stack=True))
    write_dicom(tmp_path / "1.2.840.9", VOLUME[0], ImagePositionPatient=[5, 5, 1], **tags)
    with pytest.raises(ImgfeatError, match=r"lacks slices \(between 1.2.840.7 and 1.2.840.9\)"):
        check_volume(tmp_path, options=ReadOptions(stack=True))


def test_two_dicom_series_in_a_folder_are_two_volumes(tmp_path):
    for number, (series, z) in enumerate(np.ndindex(2, 3)):
        place = {"ImagePositionPatient": [0, 0, z], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
        uid = f"1.2.{series}"
        write_dicom(tmp_path / f"IM{number}", VOLUME[z] + series, SeriesInstanceUID=uid, **place)
    options = ReadOptions(stack=True)
    volumes = [volume_of(open_image(p, options)) for p in find_images(tmp_path, options=options)]
    assert_array_equal(volumes, [VOLUME, VOLUME + 1])


@pytest.mark.parametrize("coding", ["JPEGLSLossless", "JPEGLosslessSV1"])
def test_signed_dicom_in_lossless_jpeg(tmp_path, coding):
    pydicom = pytest.importorskip("pydicom")
    values = noise(20, 30, dtype=np.int16) * 8 - 1000
    write_dicom(tmp_path / "a.dcm", values, BitsStored=12)
    file, stored = pydicom.dcmread(tmp_path / "a.dcm"), values.view(np.uint16) & 0xFFF
    lossless = partial(imagecodecs.jpeg8_encode, lossless=True, bitspersample=12)
    encode = imagecodecs.jpegls_encode if coding == "JPEGLSLossless" else lossless
    file.PixelData = pydicom.encaps.encapsulate([bytes(encode(stored))])
    file.file_meta.TransferSyntaxUID = getattr(pydicom.uid, coding)
    file.save_as(tmp_path / "a.dcm")
    assert_array_equal(read(tmp_path / "a.dcm").values[..., 0], values, strict=True)


def test_dicom_frames_behind_a_tiff_preamble(tmp_path):
    write_dicom(tmp_path / "a.dcm", VOLUME, b"II*\0".ljust(128, b"\0"), SpacingBetweenSlices=2)
    check_volume(tmp_path)
    write_dicom(tmp_path / "film.dcm", VOLUME, FrameTime=40)
    assert open_image(tmp_path / "film.dcm").stack == {"T": 3}


@pytest.mark.parametrize(("name", "interleave"), [("a.img", "bsq"), ("a", "bip"), ("a.dat", "bil")])
def test_envi(tmp_path, name, interleave):
    rasterio = pytest.importorskip("rasterio")
    bands = VOLUME.copy()
    bands[:, 0, 0] = -9999
    bands[0, 0, 1] = int.from_bytes(b"BM", "little")
    place = {"crs": "EPSG:32631", "transform": rasterio.Affine(2, 0, 5e5, 0, -2, 5e6)}
    profile = {"dtype": "int16", "nodata": -9999, "interleave": interleave, **place}
    with rasterio.open(tmp_path / name, "w", "ENVI", 9, 8, 3, **profile) as file:
        file.write(bands)
        file.descriptions = "blue", "edge", "nir"
    assert find_images(tmp_path) == [tmp_path / name]
    image = open_image(tmp_path / name)
    plane = image.planes[0]
    assert (image.georeference.epsg, plane.pixel_size_um) == (32631, 2e6)
    assert plane.channel_names == ("blue", "edge", "nir")
    assert_array_equal(whole(plane).values, np.moveaxis(bands, 0, 2))
    assert np.flatnonzero(~whole(plane).valid).tolist() == [0]
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-20])
    with pytest.raises(ImgfeatError, match="cut short"):
        open_image(tmp_path / name)


def test_czi_scenes_channels_and_tiles(tmp_path):
    czi = pytest.importorskip("pylibCZIrw.czi")
    values = noise(2, 2, 2, 8, 1200, dtype=np.uint16)
    with czi.create_czi(str(tmp_path / "a.czi"), compression_options="zstd1:") as file:
        for scene, z, c in np.ndindex(2, 2, 2):
            for left in 0, 600:
                tile = np.ascontiguousarray(values[scene, z, c, :, left : left + 600, None])
                file.write(tile, (left - 7, 50 * scene), {"Z": z, "C": c}, scene=scene)
        file.write_metadata("a", {0: "DAPI", 1: "GFP"}, 5e-7, 5e-7, 2e-6)
    image = open_image(find_images(tmp_path)[1])
    assert image.geometry.voxel_size_um == pytest.approx((2, 0.5, 0.5))
    assert image.planes[1].channel_names == ("DAPI", "GFP")
    found = image.planes[1].read(Window(2, 500, 8, 1100)).values
    assert_array_equal(found, np.moveaxis(values[1, 1, :, 2:, 500:1100], 0, 2))


def test_czi_colours_are_red_green_blue(tmp_path):
    czi = pytest.importorskip("pylibCZIrw.czi")
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        file.write(np.ascontiguousarray(noise(8, 9, 3)[..., ::-1]))
    assert_array_equal(read(tmp_path / "a.czi").values, noise(8, 9, 3))


@pytest.mark.parametrize(
    ("name", "start", "module", "extra"),
    [
        ("a.czi", b"ZISRAWFILE", "pylibCZIrw.czi", "microscopy"),
        ("a.nd2", b"\xda\xce\xbe\x0a", "nd2", "microscopy"),
        ("a.lif", b"p\0\0\0....*", "liffile", "microscopy"),
        ("IM0001", bytes(128) + b"DICM", "pydicom", "volumes"),
        ("a.nii.gz", b"\x1f\x8b", "nibabel", "volumes"),
        ("a.nrrd", b"NRRD0004", "nrrd", "volumes"),
        ("a.mrc", bytes(208) + b"MAP ", "mrcfile", "volumes"),
        ("a.hdr", b"ENVI\n", "rasterio", "geo"),
    ],
)
def test_a_file_fails_by_name_without_its_extra_or_cut_short(
    tmp_path, monkeypatch, name, start, module, extra
):
    (tmp_path / name).write_bytes(start)
    with pytest.raises(ImgfeatError, match=name):
        open_image(tmp_path / name)
    monkeypatch.setitem(sys.modules, module, None)
    assert find_images(tmp_path) == [tmp_path / name]
    with pytest.raises(ImgfeatError, match=rf"{name} needs .*imgfeat\[{extra}\]"):
        open_image(tmp_path / name)


def test_bare_pixels_whose_header_is_empty_are_named(tmp_path):
    (tmp_path / "a.img").write_bytes(bytes(64))
    (tmp_path / "a.hdr").touch()
    assert find_images(tmp_path) == [tmp_path / "a.img"]
    with pytest.raises(ImgfeatError, match=r"a\.img is in no format"):
        open_image(tmp_path / "a.img")


def test_a_file_that_cannot_be_read_gives_way_to_its_export(tmp_path):
    (tmp_path / "a.czi").write_bytes(b"ZISRAWFILE")
    tifffile.imwrite(tmp_path / "a.tif", noise(8, 9))
    assert find_images(tmp_path) == [tmp_path / "a.tif"]


def test_an_entry_point_adds_a_reader(tmp_path, monkeypatch, request):
    @contextmanager
    def read_npz(path):
        with np.load(path) as arrays:
            yield [ImageArray(array, "ZYX", {"X": 2.0}) for array in arrays.values()]

    entry = SimpleNamespace(load=lambda: ImageReader("NumPy", ".npz", None, read_npz, True))
    monkeypatch.setattr("importlib.metadata.entry_points", lambda group: [entry])
    registry.readers.cache_clear()
    request.addfinalizer(registry.readers.cache_clear)
    np.savez(tmp_path / "a.npz", VOLUME, VOLUME + 1)
    image = open_image(find_images(tmp_path)[1])
    assert image.geometry.pixel_size_um == 2
    assert_array_equal(volume_of(image), VOLUME + 1)
