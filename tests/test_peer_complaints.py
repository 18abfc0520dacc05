"""Faults that users have reported in other pixel classifiers; none may be true of imgfeat."""

import json
import os
import shutil
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from itertools import repeat

import numpy as np
import pytest
import safetensors
import tifffile
from PIL import Image
from textured import NUMBERS, contents, linear_model, save_scenes, scene, stored, table

import imgfeat
from imgfeat.cli import run
from imgfeat.images import as_raster, open_image, planes
from imgfeat.pipelines.folders import runner
from imgfeat.windows import Window

CHANNELS = ["DAPI", "GFP", "RFP"]


def fluorescent(seed):
    """16-bit channels whose values fill a sliver of their range, and their labels."""
    pixels, labels = scene(seed)
    return 33000 + 8 * np.moveaxis(pixels, 2, 0).astype(np.uint16), labels


def save_channels(path, planes, names=CHANNELS):
    metadata = {"axes": "CYX", "Channel": {"Name": names}}
    tifffile.imwrite(path, planes, ome=True, photometric="minisblack", metadata=metadata)
    return path


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A model file from the command line; its training images are gone."""
    folder = tmp_path_factory.mktemp("trained")
    images, labels, model = folder / "images", folder / "labels", folder / "model.imgfeat"
    images.mkdir()
    labels.mkdir()
    for seed in range(1, 6):
        planes, truth = fluorescent(seed)
        save_channels(images / f"{seed}.tif", planes)
        Image.fromarray(truth).save(labels / f"{seed}.png")
    assert run(["train", str(images), str(labels), "-o", str(model), "--quick"]) == 0
    shutil.rmtree(images)
    return model


def labels_of(model, image, out, **options):
    assert imgfeat.segment(model, image, out, **options).failures == ()
    return stored(out / table(out / "summary.csv")[0]["labels"])


def test_tiles_give_the_result_of_the_whole_image(tmp_path):
    image = save_scenes(tmp_path, ["a.png"], (200, 330)) / "a.png"
    whole = labels_of(linear_model(), image, tmp_path / "whole")
    assert np.array_equal(labels_of(linear_model(), image, tmp_path / "tiled", tile=37), whole)


def test_intensities_are_not_scaled_tile_by_tile(tmp_path):
    describer = linear_model().describer
    per_image = replace(describer, scaling=replace(describer.scaling, per_image=True))
    model = linear_model(describer=per_image)
    shaded = scene(0, (60, 300))[0] * np.linspace(0.3, 1, 300)[:, None]
    Image.fromarray(shaded.astype(np.uint8)).save(image := tmp_path / "a.png")
    whole = labels_of(model, image, tmp_path / "whole")
    assert np.array_equal(labels_of(model, image, tmp_path / "tiled", tile=50), whole)


def test_a_plane_gives_one_result_alone_and_in_a_stack(tmp_path):
    planes = np.array([scene(seed)[0][..., 1] for seed in range(5)])
    tifffile.imwrite(tmp_path / "stack.tif", planes, imagej=True, metadata={"axes": "ZYX"})
    tifffile.imwrite(tmp_path / "alone.tif", planes[2])
    model = linear_model(grey=True)
    stack = labels_of(model, tmp_path / "stack.tif", tmp_path / "stack", workers=4)
    assert np.array_equal(stack[2], labels_of(model, tmp_path / "alone.tif", tmp_path / "alone"))


def test_training_pixels_are_described_in_their_real_surroundings():
    raster, describer = as_raster(scene(0, (300, 300))[0]), linear_model().describer
    rows, cols = np.array([150, 151, 160]), np.array([140, 147, 141])
    whole = describer.run(raster, Window.whole(raster.shape))
    assert np.allclose(describer.at(raster, rows, cols), whole[:, rows, cols].T, atol=1e-3)


def test_a_bit_depth_that_does_not_fit_is_named(tmp_path, trained):
    image = save_channels(tmp_path / "a.tif", np.moveaxis(scene()[0], 2, 0))
    (failure,) = imgfeat.segment(trained, image, tmp_path / "out").failures
    assert "8-bit" in failure.message
    assert "16-bit" in failure.message


def test_the_model_alone_holds_its_intensity_scale_and_needs_no_training_image(tmp_path, trained):
    planes, truth = fluorescent(0)
    labels = labels_of(trained, save_channels(tmp_path / "a.tif", planes), tmp_path / "out")
    assert np.mean(labels == truth) > 0.85


def test_channels_in_another_order_are_matched_by_name(tmp_path, trained):
    planes, _ = fluorescent(0)
    usual = save_channels(tmp_path / "usual.tif", planes)
    turned = save_channels(tmp_path / "turned.tif", planes[::-1], CHANNELS[::-1])
    expected = labels_of(trained, usual, tmp_path / "usual")
    assert np.array_equal(labels_of(trained, turned, tmp_path / "turned"), expected)


def test_pages_can_be_declared_to_be_channels_in_a_batch(tmp_path):
    pixels, pages = scene()[0], np.zeros((30, 72, 96), np.uint8)
    pages[[4, 9, 29]] = np.moveaxis(pixels, 2, 0)
    tifffile.imwrite(image := tmp_path / "a.tif", pages, metadata=None)
    labels = labels_of(linear_model(), image, tmp_path / "out", axes="CYX", channels="5,10,30")
    assert np.array_equal(labels, linear_model().segment(pixels))


@pytest.mark.parametrize("zarr", [False, True])
def test_time_stays_time_and_pixel_size_reaches_every_output(tmp_path, zarr):
    frames = np.array([scene(seed)[0][..., 1] for seed in range(5)])
    metadata = {"axes": "TYX", "unit": "um", "finterval": 30}
    tifffile.imwrite(tmp_path / "a.tif", frames, imagej=True, resolution=(4, 4), metadata=metadata)
    options = {"overlay": True, "probabilities": True, "uncertainty": True, "zarr": zarr}
    imgfeat.segment(linear_model(grey=True), tmp_path / "a.tif", tmp_path / "out", **options)
    outputs = [open_image(path).geometry for path in tmp_path.glob("out/*/a.*")]
    kept = ({"T": 5}, {"X": 0.25, "Y": 0.25, "T": 30})
    assert [(output.stack, output.spacing) for output in outputs] == [kept] * 4


def test_a_label_map_does_not_look_black(tmp_path):
    imgfeat.segment(linear_model(), save_scenes(tmp_path / "in", ["a.png"]), tmp_path / "out")
    shown = Image.open(tmp_path / "out/labels/a.png").convert("RGB").getcolors()
    assert {colour for _, colour in shown} == {c.colour for c in linear_model().legend.classes}


def test_a_headless_command_gives_the_class_numbers_that_python_does(tmp_path, trained):
    image = save_channels(tmp_path / "a.tif", fluorescent(0)[0])
    command = [sys.executable, "-m", "imgfeat", "segment", trained, image, "-o", tmp_path / "out"]
    headless = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    subprocess.run(command, env=headless, stdin=subprocess.DEVNULL, check=True)
    labels = stored(tmp_path / "out/labels/a.png")
    assert tuple(np.unique(labels)) == NUMBERS
    assert np.array_equal(labels, imgfeat.load(trained).segment(image))


def test_the_map_of_a_rotated_photograph_is_upright(tmp_path):
    pixels, truth = scene()
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(pixels)).save(image := tmp_path / "a.jpg", exif=exif, quality=95)
    assert np.mean(labels_of(linear_model(), image, tmp_path / "out") == truth) > 0.85


def test_a_model_file_is_arrays_and_json(trained):
    with safetensors.safe_open(trained, "numpy") as file:
        (header,) = file.metadata().values()
        assert {file.get_tensor(name).dtype.kind for name in file.keys()} <= set("fiu")  # noqa: SIM118
    assert json.loads(header)["version"] == 2


def test_memory_does_not_grow_with_the_image(tmp_path, monkeypatch):
    monkeypatch.setattr(planes, "_SMALL_BYTES", 0)
    model, peaks = linear_model(grey=True), []
    for rows in (2**9, 2**12, 2**15):  # the first pays for imports
        layout = {"shape": (rows, 256), "dtype": np.uint8, "tile": (256, 256), "ome": True}
        tiles = repeat(scene(0, (256, 256))[0][..., 1], rows // 256)
        sizes = {"PhysicalSizeX": 1, "PhysicalSizeY": 1}
        tifffile.imwrite(image := tmp_path / f"{rows}.tif", tiles, metadata=sizes, **layout)
        tracemalloc.start()
        imgfeat.segment(model, image, tmp_path / str(rows), tile=256, workers=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < rows * 256 / 4


def test_a_bad_file_spoils_neither_the_batch_nor_the_next_run(tmp_path):
    images = save_scenes(tmp_path / "in", ["a.png", "b.png", "c.png"])
    imgfeat.segment(linear_model(), images, tmp_path / "clean")
    whole = (images / "b.png").read_bytes()
    (images / "b.png").write_bytes(whole[:500])
    outcome = imgfeat.segment(linear_model(), images, tmp_path / "out")
    assert (outcome.written, [failure.name for failure in outcome.failures]) == (2, ["b.png"])
    (images / "b.png").write_bytes(whole)
    assert imgfeat.segment(linear_model(), images, tmp_path / "out").written == 1
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")


def test_inputs_of_one_name_get_outputs_of_their_own(tmp_path):
    images = save_scenes(tmp_path / "in", ["a.jpg", "a.png", "a.jpg.png", "day 2/a.png"])
    imgfeat.segment(linear_model(), images, tmp_path / "out")
    rows = table(tmp_path / "out/summary.csv")
    assert len(rows) == 4
    for row in rows:
        expected = linear_model().segment(images / row["image"])
        assert np.array_equal(stored(tmp_path / "out" / row["labels"]), expected)


def test_writing_beside_the_inputs_leaves_them_as_they_were(tmp_path):
    before = contents(save_scenes(tmp_path, ["a.png"]))
    imgfeat.segment(linear_model(), tmp_path, tmp_path, overlay=True)
    assert before.items() < contents(tmp_path).items()


def test_outputs_appear_before_most_files_have_been_opened(tmp_path, monkeypatch):
    images = save_scenes(tmp_path / "in", [f"{number}.png" for number in range(400)], (4, 4))
    opened = set()
    monkeypatch.setattr(runner, "open_image", lambda *call: opened.add(call) or open_image(*call))

    def stop_at_first(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        imgfeat.segment(linear_model(), images, tmp_path / "out", workers=1, progress=stop_at_first)
    assert 0 < len(list((tmp_path / "out/labels").iterdir())) <= len(opened) < 200


def test_a_model_is_trained_from_arrays():
    images, labels = zip(*(scene(seed) for seed in range(1, 5)), strict=True)
    model = imgfeat.train(list(images), list(labels), quick=True)
    assert np.mean(model.segment(scene()[0]) == scene()[1]) > 0.85


def test_images_that_were_not_trained_on_get_a_confusion_matrix(tmp_path, trained, capsys):
    planes, truth = fluorescent(0)
    image = save_channels(tmp_path / "a.tif", planes)
    Image.fromarray(truth).save(labels := tmp_path / "a.png")
    capsys.readouterr()
    assert run(["evaluate", str(trained), str(image), str(labels), "--json"]) == 0
    matrix = np.array(json.loads(capsys.readouterr().out)["confusion"]["pixels"])
    assert matrix.sum() == truth.size
    assert matrix.trace() == np.sum(imgfeat.load(trained).segment(image) == truth)


def test_an_open_index_finds_images_that_were_added_later(tmp_path):
    images, later = save_scenes(tmp_path / "in", ["a.png", "b.png"]), scene(7)[0]
    index = imgfeat.Index(tmp_path / "index")
    index.add(images)
    assert {hit.path.name for hit in index.query(later)} == {"a.png", "b.png"}
    Image.fromarray(later).save(images / "c.png")
    index.add(images)
    assert sorted(hit.path.name for hit in index.query(later)) == ["a.png", "b.png", "c.png"]
