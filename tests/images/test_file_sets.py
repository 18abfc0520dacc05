"""--join, --stack and --pixel-size."""

import pickle

import numpy as np
import pytest
import tifffile
from image_reading import noise, whole
from numpy.testing import assert_array_equal
from PIL import Image

from imgfeat.errors import ImgfeatError
from imgfeat.images import ReadOptions, as_image, image_files, name_images, open_image
from imgfeat.images.source_file import image_stamp

JOIN, STACK = ReadOptions(join="_w{channel}"), ReadOptions(stack=True)


def write(folder, *names):
    """Each file is filled with its place in the list, from 1."""
    folder.mkdir(exist_ok=True)
    for level, name in enumerate(names, 1):
        Image.new("L", (9, 8), level).save(folder / name)


def levels(root, options):
    """By image: for each plane, which file each channel came from."""
    return {
        name: [whole(plane).values[0, 0].tolist() for plane in open_image(path, options).planes]
        for path, name in name_images(root, options=options).items()
    }


@pytest.mark.parametrize(
    ("pattern", "files", "name", "channels"),
    [
        ("_w{channel}", "my_well_w2.tif|my_well_w10.tif", "my_well.tif", "w2 w10"),
        ("_w{channel}", "a_W1_s3.TIF|a_W2_s3.TIF", "a_s3.TIF", "W1 W2"),
        ("_w{channel}*", "A01_w12F3A-77.tif|A01_w2B9-01.tif", "A01.tif", "w1 w2"),
        ("_{channel}", "a_1_DAPI.png|a_1_GFP.png", "a_1.png", "DAPI GFP"),
        ("-ch{channel}sk*", "r1c2-ch1sk1fk1.tiff|r1c2-ch2sk1fk1.tiff", "r1c2.tiff", "ch1 ch2"),
        ("C{channel}-", "C1-cells.tif|C2-cells.tif", "cells.tif", "C1 C2"),
        ("{channel}_", "blue_a_1.png|red_a_1.png", "a_1.png", "blue red"),
    ],
)
def test_a_pattern_joins_channels(tmp_path, pattern, files, name, channels):
    write(tmp_path, *files.split("|"))
    options = ReadOptions(join=pattern)
    assert levels(tmp_path, options) == {name: [[1, 2]]}
    assert levels(tmp_path / files.split("|")[1], options) == {name: [[1, 2]]}
    assert open_image(tmp_path / name, options).planes[0].channel_names == tuple(channels.split())


def test_joined_channels_keep_their_stack_spacing_and_values(tmp_path):
    stated = {"imagej": True, "resolution": (4, 4), "metadata": {"axes": "ZYX", "unit": "um"}}
    first, second = noise(3, 8, 9), noise(3, 8, 9, dtype=np.uint16) * 200
    tifffile.imwrite(tmp_path / "a_w1.tif", first, **stated)
    tifffile.imwrite(tmp_path / "a_w2.tif", second, **stated)
    image = open_image(tmp_path / "a.tif", ReadOptions(join="_w{channel}", channels="w2,1"))
    plane = pickle.loads(pickle.dumps(image.planes[2]))
    assert (image.stack, plane.pixel_size_um) == ({"Z": 3}, 0.25)
    assert_array_equal(whole(plane).values, np.dstack([second[2], first[2]]), strict=True)


def test_a_missing_channel_fails_that_image_alone(tmp_path):
    write(tmp_path, "a_w1.tif", "a_w2.tif", "b_w2.tif", "overview.png", "a.tif")
    found = name_images(tmp_path, options=JOIN)
    assert list(found.values()) == ["a.tif", "a_joined.tif", "b.tif", "overview.png"]
    assert [open_image(path, JOIN).planes[0].channel_count for path in list(found)[:2]] == [1, 2]
    with pytest.raises(ImgfeatError, match=r"b\.tif has no file for channel w1"):
        open_image(tmp_path / "b.tif", JOIN)


def test_a_pattern_that_cannot_work_is_refused(tmp_path):
    write(tmp_path, "a_c1.tif", "a_c2.tif")
    with pytest.raises(ImgfeatError, match="matches no file"):
        name_images(tmp_path, options=JOIN)
    with pytest.raises(ImgfeatError, match="where the channel is named"):
        ReadOptions(join="_w")
    Image.new("L", (5, 5)).save(tmp_path / "a_c3.tif")
    with pytest.raises(ImgfeatError, match=r"a_c3\.tif has 5 x 5 pixels"):
        levels(tmp_path, ReadOptions(join="_c{channel}"))


@pytest.mark.parametrize(
    "names",
    [
        "s8.png s9.png s10.png",
        "0.tif 5.tif 10.tif",
        "day3_z001_ch00.tif day3_z002_ch00.tif day3_z003_ch00.tif",
        "at_0.5.tif at_1.0.tif at_1.5.tif",
        "115958_s1.tif 120003_s2.tif 120009_s3.tif",
    ],
)
def test_numbered_slices_are_one_volume_in_natural_order(tmp_path, names, monkeypatch):
    write(tmp_path / "core", *names.split())
    monkeypatch.chdir(tmp_path / "core")
    for root in tmp_path, tmp_path / "core", ".":
        assert levels(root, STACK) == {"core": [[1], [2], [3]]}
    image = open_image(tmp_path / "core", STACK)
    assert (image.stack, image.volumes) == ({"Z": 3}, [range(3)])
    assert [files[0].name for files in image.plane_files] == names.split()


def test_volumes_that_share_a_folder_stay_apart_and_join_their_channels(tmp_path):
    names = [f"a_z{z}_t{t}_w{w}.tif" for t in (1, 2) for z in (1, 2) for w in (1, 2)]
    write(tmp_path, *names, "scale bar.png")
    assert levels(tmp_path, ReadOptions(join="_w{channel}", stack=True)) == {
        "a_t1.tif": [[1, 2], [3, 4]],
        "a_t2.tif": [[5, 6], [7, 8]],
        "scale bar.png": [[9]],
    }


def test_time_is_never_depth(tmp_path):
    write(tmp_path, "f1.png", "f2.png")
    image = open_image(tmp_path, ReadOptions("TYX", stack=True, pixel_size="2"))
    assert (image.stack, image.volumes, image.geometry.voxel_size_um) == ({"T": 2}, [], None)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("s1.png s2.png s4.png", r"lacks slice 3 \(between s2.png and s4.png\)"),
        ("s1.png s2.png s9.png s11.png", "lacks slices 3 to 8 .*, slice 10 "),
        ("s1.png s01.png s2.png", "s01.png and s1.png for one slice"),
    ],
)
def test_a_gap_in_the_numbers_is_named(tmp_path, names, message):
    write(tmp_path, *names.split())
    with pytest.raises(ImgfeatError, match=message):
        levels(tmp_path, STACK)


def test_an_unlike_slice_is_named(tmp_path):
    write(tmp_path, "s1.png", "s2.png")
    Image.new("I;16", (9, 8)).save(tmp_path / "s3.png")
    with pytest.raises(ImgfeatError, match=r"s3\.png has .*uint16, but s1\.png"):
        levels(tmp_path, STACK)


def test_transparent_pixels_of_a_slice_hold_no_data(tmp_path):
    for number in 1, 2:
        Image.fromarray(np.uint8([[[7, 255], [7, 255 * (2 - number)]]])).save(
            tmp_path / f"{number}.png"
        )
    first, second = map(whole, open_image(tmp_path, STACK).planes)
    assert (first.valid, second.valid.tolist()) == (None, [[True, False]])


def test_a_volume_changes_with_any_slice_and_with_nothing_else(tmp_path):
    write(tmp_path, "s1.png", "s2.png")
    before = image_stamp(tmp_path, STACK)
    (tmp_path / "notes.txt").touch()
    assert image_stamp(tmp_path, STACK) == before
    assert image_files(tmp_path, STACK) == [tmp_path / "s1.png", tmp_path / "s2.png"]
    Image.fromarray(noise(8, 9)).save(tmp_path / "s2.png")
    assert image_stamp(tmp_path, STACK) != before


@pytest.mark.parametrize(
    ("stated", "given", "expected"),
    [
        ({}, "2", (2, 2, 2)),
        ({}, (3, 1, 0.5), (3, 1, 0.5)),
        ({"PhysicalSizeZ": 7, "PhysicalSizeX": 9}, 0.5, (7, 0.5, 0.5)),
        ({"PhysicalSizeZ": 7, "PhysicalSizeX": 9}, "40, 4, 4 nm", (0.04, 0.004, 0.004)),
    ],
)
def test_pixel_size_sets_or_overrides_the_voxel_size(tmp_path, stated, given, expected):
    tifffile.imwrite(tmp_path / "a.ome.tif", noise(2, 8, 9), metadata={"axes": "ZYX", **stated})
    image = open_image(tmp_path / "a.ome.tif", ReadOptions(pixel_size=given))
    assert image.geometry.voxel_size_um == pytest.approx(expected)
    assert image.planes[1].pixel_size_um == pytest.approx((expected[1] * expected[2]) ** 0.5)


@pytest.mark.parametrize("given", ["", "0", "-1", "1,5", "4x4x40", "nan", "1e999", "2 miles", 0])
def test_a_pixel_size_that_is_unclear_is_refused(given):
    with pytest.raises(ImgfeatError, match="--pixel-size"):
        ReadOptions(pixel_size=given)


def test_an_array_is_a_volume_with_its_axes_and_spacing():
    values = noise(2, 3, 8, 9)
    image = as_image(values, ReadOptions("TZYX", pixel_size=(2, 1, 1)))
    assert (image.volumes, image.geometry.voxel_size_um) == ([range(3), range(3, 6)], (2, 1, 1))
    assert_array_equal(whole(image.planes[4]).values[..., 0], values[1, 1])
    with pytest.raises(ImgfeatError, match="--axes ZYX"):
        as_image(values[0], ReadOptions(pixel_size=(2, 1, 1)))
