"""Series, joined channels and stacked slices go through every command as any image does."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from textured import linear_model, scene

import imgfeat
from imgfeat.annotations import load_labelled
from imgfeat.cli import run
from imgfeat.images import ReadOptions, open_image, open_mask
from imgfeat.index.manifest import read_manifest
from imgfeat.windows import Window

SCENES = [scene(seed) for seed in range(3)]


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def as_series(images, labels):
    images.mkdir()
    with tifffile.TiffWriter(images / "scan.ome.tif") as writer:
        for number, (pixels, truth) in enumerate(SCENES, 1):
            writer.write(pixels)
            save(labels / f"scan#{number}.png", truth)
    return images / "scan.ome.tif", {}, [f"scan#{number}.ome.tif" for number in (1, 2, 3)]


def as_channels(images, labels):
    for name, label, (pixels, truth) in zip("abc", ("a", "b_w1", "c_w3_mask"), SCENES, strict=True):
        save(labels / f"{label}.png", truth)
        for channel in range(3):
            save(images / f"{name}_w{channel + 1}.tif", pixels[..., channel])
    return images, {"join": "_w{channel}"}, ["a.tif", "b.tif", "c.tif"]


def as_slices(images, labels):
    for number, (pixels, truth) in enumerate(SCENES, 9):
        save(images / f"s{number}.png", pixels)
        save(labels / f"s{number}.png", truth)
    return images, {"stack": True, "pixel_size": (3, 1, 1)}, ["images"]


@pytest.fixture(params=[as_series, as_channels, as_slices])
def layout(request, tmp_path):
    return request.param(tmp_path / "images", tmp_path / "labels")


def test_segment_gives_the_maps_of_the_pixels_and_does_them_once(layout, tmp_path):
    (images, options, names), model, out = layout, linear_model(), tmp_path / "out"
    assert imgfeat.segment(model, images, out, objects=True, **options).written == len(names)
    rows = list(csv.DictReader((out / "summary.csv").read_text("utf-8-sig").splitlines()))
    assert [row["image"] for row in rows] == names
    maps = [
        plane
        for path in sorted((out / "labels").glob("*.[pt]*"))
        if path.suffix != ".txt"
        for plane in open_mask(path).planes
    ]
    for found, (pixels, _) in zip(maps, SCENES, strict=True):
        assert (found.read(Window.whole(found.shape)) == model.segment(pixels)).all()
    assert imgfeat.segment(model, images, out, objects=True, **options).written == 0


def test_labels_meet_their_own_pixels(layout, tmp_path):
    images, options, _ = layout
    labelled = load_labelled(images, tmp_path / "labels", options=ReadOptions(**options))
    assert not labelled.failures
    for example, (pixels, truth) in zip(labelled.examples, SCENES, strict=True):
        assert (example.raster.read(Window.whole(truth.shape)).values == pixels).all()
        assert (example.labels.read(Window.whole(truth.shape)) == truth).all()


@pytest.mark.parametrize(
    "name", ["labels/s10_mask.png", "images/s10_mask.png", "labels/images/s10.png"]
)
def test_one_slice_may_be_labelled_alone(tmp_path, name):
    images, options, _ = as_slices(tmp_path / "images", tmp_path / "unused")
    save(tmp_path / name, SCENES[1][1])
    labels = tmp_path / Path(name).parts[0]
    (example,) = load_labelled(images, labels, options=ReadOptions(**options)).examples
    assert (example.path, example.plane) == (images, 1)


def test_a_label_file_never_goes_to_every_series(tmp_path):
    images, *_ = as_series(tmp_path / "images", tmp_path / "labels")
    save(tmp_path / "mine.png", SCENES[0][1])
    with pytest.raises(imgfeat.ImgfeatError, match="no image of its name"):
        load_labelled(images, tmp_path / "mine.png")


def test_an_index_remembers_how_its_images_are_read(layout, tmp_path):
    (images, options, names), index = layout, imgfeat.Index(tmp_path / "index")
    assert index.add(images, model=linear_model(), **options).added == len(names)
    assert index.sync().unchanged == len(names)
    example = images if options.get("stack") else tmp_path / "images" / names[1]
    (hit,) = index.query(example, plane={"Z": 1} if "stack" in options else None, top=1)
    assert Path(hit.path) == example
    assert index.remove(images).removed == len(names)


def test_an_index_of_version_2_keeps_its_options():
    manifest = read_manifest(Path(__file__).parents[1] / "released/v2/index_options")
    assert manifest.latest_options == ReadOptions(
        join="_w{channel}", stack=True, pixel_size="2,1,1"
    )


@pytest.mark.parametrize("copy", [False, True])
def test_a_dataset_opens_with_its_images_and_notices_a_change(layout, tmp_path, copy):
    from imgfeat.pipelines.dataset import open_dataset

    images, options, _ = layout
    dataset = tmp_path / "dataset"
    for _ in range(2):
        imgfeat.build_dataset(images, tmp_path / "labels", dataset, samples=4, copy=copy, **options)
    if copy:
        shutil.rmtree(tmp_path / "images")
    for example, (pixels, _) in zip(open_dataset(dataset).labelled.examples, SCENES, strict=True):
        assert (example.raster.read(Window.whole(pixels.shape)).values == pixels).all()
    last = max(filter(Path.is_file, ((dataset if copy else tmp_path) / "images").rglob("*")))
    last.write_bytes(last.read_bytes() + b" ")
    with pytest.raises(imgfeat.ImgfeatError, match="has changed"):
        open_dataset(dataset)


def test_info_says_what_was_understood_of_images(layout, capsys):
    images, options, names = layout
    arguments = ["info", str(images), *ReadOptions(**options).arguments()]
    assert run([*arguments, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["images"]
    assert [Path(one["path"]).name for one in found] == names
    assert {(one["width"], one["height"], one["channels"]) for one in found} == {(96, 72, 3)}
    assert run(arguments) == 0
    assert ("Z 3 µm" in capsys.readouterr().out) == ("stack" in options)


def test_info_describes_a_model_and_names_what_it_cannot_read(tmp_path, capsys):
    linear_model(pixel_size_um=0.25).save(tmp_path / "m")
    assert run(["info", str(tmp_path / "m")]) == 0
    printed = capsys.readouterr().out
    assert all(
        fact in printed for fact in ("1 moss, 2 =bark", "red, green, blue; 8-bit", "0.25 µm")
    )
    (tmp_path / "bad.png").write_text("no picture")
    assert run(["info", str(tmp_path / "bad.png")]) == 2
    save(tmp_path / "good.png", SCENES[0][0])
    assert run(["info", str(tmp_path)]) == 1
    assert "bad.png" in capsys.readouterr().err


def test_a_model_takes_an_opened_image(tmp_path):
    images, options, _ = as_channels(tmp_path / "images", tmp_path / "labels")
    joined, model = open_image(images / "b.tif", ReadOptions(**options)), linear_model()
    assert np.array_equal(model.segment(joined), model.segment(SCENES[1][0]))
