"""Labels for volumes that are folders of slices or arrays, and images inside label files."""

import json

import dask.array as da
import h5py
import numpy as np
import pytest
from label_files import SHAPE, band_names, bands, document, labelme, picture, read

from imgfeat.annotations import labelled_arrays, load_labelled
from imgfeat.errors import ImgfeatError
from imgfeat.images import ReadOptions
from imgfeat.windows import Window

STACK = ReadOptions(stack=True)


def first_pixels(labelled):
    return [example.raster.read(Window(0, 0, 1, 1)).values.flat[0] for example in labelled.examples]


def slices(folder, name="s{}.tif", count=11):
    for number in range(1, count + 1):
        picture(folder / name.format(number), np.full(SHAPE, number, np.uint8))
    return folder


@pytest.mark.parametrize("labels", ["labels", "scan"])
def test_label_files_for_only_some_slices(tmp_path, labels):
    images = slices(tmp_path / "scan")
    picture(tmp_path / labels / "s2_mask.png", bands(1, 2))
    picture(tmp_path / labels / "s10_mask.png", bands(2, 1))
    document(tmp_path / labels / "s5.json", labelme(("b", "rectangle", [[0, 0], [9, 9]])))
    (tmp_path / "classes.txt").write_text("a\nb")
    labelled = load_labelled(images, tmp_path / labels, options=STACK)
    assert [example.plane for example in labelled.examples] == [1, 4, 9]
    assert first_pixels(labelled) == [2, 5, 10]
    assert [band_names(labelled, n) for n in range(3)] == [["a", "b"], ["b", ""], ["b", "a"]]
    assert (labelled.failures, labelled.unlabelled) == ((), ())


def test_slices_of_several_volumes_and_channels_stay_apart(tmp_path):
    for volume in "one", "two":
        for channel in "12":
            slices(tmp_path / "images" / volume, f"s{{}}_w{channel}.tif", 3)
    picture(tmp_path / "labels/one/s3.png", bands(1, 2))
    picture(tmp_path / "labels/two/s1_w2.png", bands(1, 2))
    picture(tmp_path / "labels/two/s9.png", bands(1, 2))
    options = ReadOptions(stack=True, join="_w{channel}")
    labelled = load_labelled(tmp_path / "images", tmp_path / "labels", options=options)
    assert [example.name for example in labelled.examples] == ["one#Z2", "two#Z0"]
    assert [failure.name for failure in labelled.failures] == ["two/s9.png"]


def test_labels_named_after_one_channel_label_the_joined_image(tmp_path):
    slices(tmp_path / "images", "a_w{}.tif", 2)
    picture(tmp_path / "labels/a_w1_mask.png", bands(1, 2))
    options = ReadOptions(join="_w{channel}")
    (example,) = load_labelled(tmp_path / "images", tmp_path / "labels", options=options).examples
    assert (example.name, example.raster.channel_count) == ("a.tif", 2)


@pytest.mark.parametrize("second", [(0, 1, 0, 2), (0, 2, 0, 1)])
def test_objects_run_through_slices_however_those_are_numbered(tmp_path, second):
    images = slices(tmp_path / "scan", count=3)
    picture(tmp_path / "labels/s1.png", bands(0, 1, 0, 2))
    picture(tmp_path / "labels/s2.png", bands(*second))
    options = {"instances": "cell", "background": "rest", "options": STACK}
    examples = load_labelled(images, tmp_path / "labels", **options).examples
    above, below = (example.objects.read(Window.whole(SHAPE)) for example in examples)
    assert np.array_equal(above, bands(0, 1, 0, 2))
    assert np.array_equal(above, below)


@pytest.mark.parametrize("channel_axis", [None, -1, 0])
def test_a_label_array_of_three_axes_makes_a_volume(channel_axis):
    image = np.arange(5.0)[:, None, None] + np.zeros(SHAPE)
    labels = np.zeros(image.shape, np.uint8)
    labels[1], labels[3] = bands(1, 2), bands(2, 0)
    if channel_axis is not None:
        image = np.stack([image, image], channel_axis)
    options = {"channel_axis": channel_axis or 0, "options": ReadOptions(pixel_size="2,0.5,0.5")}
    labelled = labelled_arrays(da.from_array(image, 4), da.from_array(labels, 4), **options)
    assert [example.name for example in labelled.examples] == ["image 0#Z1", "image 0#Z3"]
    assert first_pixels(labelled) == [1, 3]
    assert np.array_equal(read(labelled, 1), labels[3])
    assert labelled.examples[0].raster.pixel_size_um == 0.5
    with pytest.raises(ImgfeatError, match="as many planes"):
        labelled_arrays(image, labels[:4], **options)


def test_axes_say_that_an_array_is_a_time_series():
    labels = np.stack([bands(0), bands(1, 2)])
    labelled = labelled_arrays(labels * 9, labels, options=ReadOptions(axes="TYX"))
    assert [example.name for example in labelled.examples] == ["image 0#T1"]


@pytest.mark.parametrize("keys", [["only"], ["z", "a"]])
@pytest.mark.parametrize("given", ["the project", "its folder"])
def test_an_ilastik_project_that_holds_its_images(tmp_path, keys, given):
    path, tags = tmp_path / "p.ilp", json.dumps({"axes": [{"key": axis} for axis in "yxc"]})
    with h5py.File(path, "w") as project:
        project["PixelClassification/LabelNames"] = [b"wall", b"lumen"]
        project["PixelClassification/LabelColors"] = [(1, 2, 3), (4, 5, 6)]
        for lane, key in enumerate(keys):
            inner = f"Input Data/local_data/{key}"
            project[inner] = np.full((*SHAPE, 1), lane + 1, np.uint8)
            project[inner].attrs["axistags"] = tags
            info = project.create_group(f"Input Data/infos/lane000{lane}/Raw Data")
            info.update(axistags=tags, datasetId=key, filePath=inner, nickname=f"gone{lane}")
            block = f"PixelClassification/LabelSets/labels00{lane}/block0000"
            project[block] = bands(lane + 1, 2 - lane)[..., None]
            project[block].attrs["blockSlice"] = "[0:24,0:32,0:1]"
    source = path if given == "the project" else tmp_path
    labelled = load_labelled(source, source)
    assert (len(labelled.examples), labelled.failures) == (len(keys), ())
    assert [read(labelled, n)[0, 0] for n in range(len(keys))] == first_pixels(labelled)
