"""Each image of a file or store that holds several is found, and read with its own facts."""

import pickle

import numpy as np
import pytest
import tifffile
import zarr
from image_reading import noise, read, whole
from numpy.testing import assert_array_equal

from imgfeat.errors import ImgfeatError
from imgfeat.images import find_images, image_files, name_images, open_image, open_raster

OME = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{}">{}</OME>'


def ome_image(size_um, *files):
    pages = "".join(
        f'<Channel ID="Channel:{at}" Name="dye {at}"/><TiffData FirstC="{at}" IFD="0" '
        f'PlaneCount="1"><UUID FileName="{name}">urn:uuid:{name}</UUID></TiffData>'
        for at, name in enumerate(files)
    )
    return (
        '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint8" SizeX="9" '
        f'SizeY="8" SizeC="{len(files)}" SizeZ="1" SizeT="1" PhysicalSizeX="{size_um}">{pages}'
        "</Pixels></Image>"
    )


@pytest.mark.parametrize("second", [(8, 9), (30, 20)])
def test_each_ome_series_has_its_own_pixels_size_and_names(tmp_path, second):
    path, values = tmp_path / "scan.ome.tif", [noise(2, 8, 9), noise(2, *second, seed=1)]
    with tifffile.TiffWriter(path) as writer:
        for planes, size, names in zip(values, (0.5, 0.125), ("ab", "cd"), strict=True):
            stated = {"axes": "CYX", "PhysicalSizeX": size, "Channel": {"Name": list(names)}}
            writer.write(planes, metadata=stated)
    found = name_images(path)
    assert list(found.values()) == ["scan#1.ome.tif", "scan#2.ome.tif"]
    assert find_images(tmp_path) == list(found)
    raster = pickle.loads(pickle.dumps(open_raster(tmp_path / "scan#2.ome.tif")))
    assert (raster.pixel_size_um, raster.channel_names) == (0.125, ("c", "d"))
    assert_array_equal(whole(raster).values, np.moveaxis(values[1], 0, 2))
    assert image_files(tmp_path / "scan#2.ome.tif") == [path]
    for wrong in path, tmp_path / "scan#3.ome.tif":
        with pytest.raises(ImgfeatError, match=r"holds 2 images.*scan#1\.ome\.tif to scan#2"):
            open_image(wrong)


def test_alike_positions_still_open_whole_as_a_stack(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        for seed in range(3):
            writer.write(noise(8, 9, seed=seed))
    assert len(find_images(tmp_path)) == 3
    assert open_image(tmp_path / "a.ome.tif").stack == {"I": 3}


def test_plain_pages_of_two_sizes_are_two_images_but_a_preview_is_none(tmp_path):
    for name, second in ("both.tif", (280, 500)), ("previewed.tif", (75, 100)):
        with tifffile.TiffWriter(tmp_path / name) as writer:
            writer.write(noise(300, 400), metadata=None)
            writer.write(noise(*second), metadata=None)
    assert list(name_images(tmp_path).values()) == ["both#1.tif", "both#2.tif", "previewed.tif"]
    assert_array_equal(read(tmp_path / "both#2.tif").values, noise(280, 500, 1))
    assert open_image(tmp_path / "previewed.tif").shape == (300, 400)


def test_a_real_file_named_like_a_series_is_itself(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise(8, 9))
    tifffile.imwrite(tmp_path / "a#2.tif", noise(5, 6))
    assert open_image(tmp_path / "a#2.tif").shape == (5, 6)
    with pytest.raises(ImgfeatError, match="holds 1 image"):
        open_image(tmp_path / "a#3.tif")


def test_positions_in_files_of_their_own_keep_their_names(tmp_path):
    images = ome_image(0.5, "p0.ome.tif") + ome_image(2, "p1.ome.tif")
    for at, name in enumerate(["p0.ome.tif", "p1.ome.tif"]):
        xml = OME.format(name, images)
        tifffile.imwrite(tmp_path / name, noise(8, 9, seed=at), description=xml, metadata=None)
    assert [path.name for path in find_images(tmp_path)] == ["p0.ome.tif", "p1.ome.tif"]
    assert open_raster(tmp_path / "p1.ome.tif").pixel_size_um == 2
    assert_array_equal(read(tmp_path / "p1.ome.tif").values, noise(8, 9, 1, seed=1))


@pytest.mark.parametrize("ending", [".ome.tif", ".tif"])
def test_a_companion_file_makes_images_of_its_tiffs(tmp_path, ending):
    names = [f"{well}{channel}{ending}" for well in "ab" for channel in "12"]
    images = ome_image(0.3, *names[:2]) + ome_image(0.6, *names[2:])
    (tmp_path / "s.companion.ome").write_text(OME.format("s", images))
    pointer = '<BinaryOnly MetadataFile="s.companion.ome" UUID="urn:uuid:s"/>'
    for seed, name in enumerate(names):
        xml = OME.format(name, pointer) if "ome" in ending else None
        tifffile.imwrite(tmp_path / name, noise(8, 9, seed=seed), description=xml, metadata=None)
    found = find_images(tmp_path)
    assert [path.name for path in found] == ["s#1.companion.ome", "s#2.companion.ome"]
    for path in found[1], *[tmp_path / names[3]] * ("ome" in ending):
        raster = open_raster(path)
        assert (raster.pixel_size_um, raster.channel_names) == (0.6, ("dye 0", "dye 1"))
        expected = np.dstack([noise(8, 9, seed=seed) for seed in (2, 3)])
        assert_array_equal(whole(raster).values, expected)


def add_image(group, key, seed):
    pyramid = {"axes": ["y", "x"], "datasets": [{"path": "0"}]}
    image = group.create_group(key, attributes={"ome": {"multiscales": [pyramid]}})
    image.create_array("0", data=noise(8, 9, seed=seed))


def test_every_field_of_a_plate_is_an_image(tmp_path):
    wells = {"wells": [{"path": "A/1"}, {"path": "B/2"}]}
    plate = zarr.create_group(tmp_path / "p.zarr", attributes={"ome": {"plate": wells}})
    for row, key in enumerate(["A/1", "B/2"]):
        fields = {"well": {"images": [{"path": "0"}, {"path": "1"}]}}
        well = plate.create_group(key, attributes={"ome": fields})
        for field in range(2):
            add_image(well, str(field), 2 * row + field)
    found = name_images(tmp_path / "p.zarr")
    assert list(found.values()) == [f"p.zarr/{key}" for key in ("A/1/0", "A/1/1", "B/2/0", "B/2/1")]
    assert found == name_images(tmp_path)
    for seed, path in enumerate(found):
        assert_array_equal(read(path).values, noise(8, 9, 1, seed=seed))
    with pytest.raises(ImgfeatError, match="holds 4 images"):
        open_image(tmp_path / "p.zarr")


@pytest.mark.parametrize("count", [1, 11])
def test_every_series_of_bioformats2raw_is_an_image(tmp_path, count):
    store = zarr.create_group(tmp_path / "s.zarr", attributes={"bioformats2raw.layout": 3})
    for number in range(count):
        add_image(store, str(number), number)
    found = find_images(tmp_path)
    assert len(found) == count
    assert_array_equal(read(found[-1]).values, noise(8, 9, 1, seed=count - 1))


def test_a_plate_cannot_name_images_outside_itself(tmp_path):
    zarr.create_group(tmp_path / "p.zarr", attributes={"well": {"images": [{"path": "../b"}]}})
    assert find_images(tmp_path) == [tmp_path / "p.zarr"]
    with pytest.raises(ImgfeatError, match="outside itself"):
        open_image(tmp_path / "p.zarr")
