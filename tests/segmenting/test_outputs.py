import json
import subprocess
import sys
from datetime import date

import numpy as np
import pytest
import rasterio.features
import tifffile
from PIL import Image
from skimage import measure
from textured import NAMES, NUMBERS, contents, linear_model, save_scenes, scene, stored, table

from imgfeat import ImgfeatError
from imgfeat.cli import run
from imgfeat.images import open_image
from imgfeat.objects import blocks
from imgfeat.pipelines.segmenting import segment, statistics, tiling
from imgfeat.pipelines.segmenting.job import SegmentJob

EVERYTHING = {"overlay": True, "probabilities": True, "uncertainty": True, "objects": True}


def shares(row):
    return [float(value) for column, value in row.items() if column.endswith(" share")]


def shares_of(labels):
    return pytest.approx([np.mean(labels[labels > 0] == number) for number in NUMBERS], abs=1e-6)


def save_calibrated(path, pixels, size_um, axes="YXS"):
    metadata = {"axes": axes, "PhysicalSizeX": size_um, "PhysicalSizeY": size_um}
    tifffile.imwrite(path, pixels, ome=True, metadata=metadata)


def test_every_output_agrees_with_the_model_in_memory(tmp_path):
    model, (pixels, truth) = linear_model(), scene()
    outcome = segment(model, save_scenes(tmp_path / "in", ["é x/A.PNG"]), tmp_path, **EVERYTHING)
    labels = np.asarray(Image.open(tmp_path / "labels/é x/A.png"))
    assert (outcome.written, outcome.failures) == (1, ())
    assert np.array_equal(labels, model.segment(pixels))
    assert np.mean(labels == truth) > 0.9
    chances = tifffile.imread(tmp_path / "probabilities/é x/A.ome.tif")
    assert np.moveaxis(chances, 0, 2) == pytest.approx(model.probabilities(pixels))
    assert open_image(tmp_path / "probabilities/é x/A.ome.tif").planes[0].channel_names == NAMES
    doubts = tifffile.imread(tmp_path / "uncertainty/é x/A.ome.tif")
    assert Image.open(tmp_path / "overlays/é x/A.png").size == (96, 72)
    (row,) = table(tmp_path / "summary.csv")
    assert (row["image"], row["labels"]) == ("é x/A.PNG", "labels/é x/A.png")
    assert shares(row) == shares_of(labels)
    assert float(row["uncertainty"]) == pytest.approx(doubts.mean(), abs=1e-4)
    assert len(table(tmp_path / "objects/é x/A.csv")) == measure.label(labels, connectivity=1).max()


@pytest.mark.parametrize("options", [{}, {"min_area": 30}, {"scale": 0.4}, {"scale": 1.5}])
def test_tiles_workers_and_spilling_to_disk_change_nothing(tmp_path, monkeypatch, options):
    images = save_scenes(tmp_path / "in", ["a.png", "b.png"], (150, 130))
    segment(linear_model(), images, tmp_path / "whole", workers=1, **EVERYTHING, **options)
    segment(linear_model(), images, tmp_path / "tiled", tile=48, workers=3, **EVERYTHING, **options)
    monkeypatch.setattr(SegmentJob, "most_pixels_in_a_task", 0)
    monkeypatch.setattr(blocks, "HELD_BYTES", 0)
    segment(linear_model(), images, tmp_path / "large", tile=67, **EVERYTHING, **options)
    expected = contents(tmp_path / "whole")
    for out in (tmp_path / "tiled", tmp_path / "large"):
        assert (found := contents(out)).keys() == expected.keys()
        for name in expected:
            if name.endswith(".ome.tif"):
                difference = tifffile.imread(out / name) - tifffile.imread(
                    tmp_path / "whole" / name
                )
                assert abs(difference).max() < 1e-4
            elif "/" in name:
                assert found[name] == expected[name], name
        assert stored(out / "labels/a.png").shape == (150, 130)
        assert shares(table(out / "summary.csv")[0]) == shares_of(stored(out / "labels/a.png"))


def test_min_area_leaves_no_speck_and_no_hole(tmp_path):
    images = save_scenes(tmp_path / "in", ["a.png"])
    for out, min_area in (("raw", 0), ("clean", 150)):
        segment(linear_model(), images, tmp_path / out, min_area=min_area, objects=True, tile=32)
        areas = [int(row["area_px"]) for row in table(tmp_path / out / "objects/a.csv")]
        assert (min(areas) >= 150) == bool(min_area)
        assert sum(areas) == 72 * 96


@pytest.mark.parametrize("kind", ["picture", "white-first palette", "shapes", "folder"])
def test_masked_pixels_are_zero_and_not_counted(tmp_path, kind):
    images, kept = save_scenes(tmp_path / "in", ["a.png"]), np.zeros((72, 96), bool)
    kept[10:30, 20:70] = True
    mask = images / "mask.png"
    picture = Image.fromarray(kept)
    if kind == "white-first palette":
        picture = Image.fromarray(~kept * np.uint8(1))
        picture.putpalette([255, 255, 255, 0, 0, 0])
    if kind == "shapes":
        ring = [[20, 10], [70, 10], [70, 30], [20, 30], [20, 10]]
        feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}}
        feature["properties"] = {"plot": "A1"}
        (mask := tmp_path / "plot.geojson").write_text(json.dumps(feature))
    elif kind == "folder":
        (mask := images / "masks").mkdir()
        picture.save(mask / "a.tif")
    else:
        picture.save(mask)
    segment(linear_model(), images, tmp_path / "out", mask=mask, tile=32, uncertainty=True)
    labels = stored(tmp_path / "out/labels/a.png")
    assert np.array_equal(labels, linear_model().segment(scene()[0]) * kept)
    (row,) = table(tmp_path / "out/summary.csv")
    assert (int(row["pixels"]), shares(row)) == (1000, shares_of(labels))
    doubts = tifffile.imread(tmp_path / "out/uncertainty/a.ome.tif")
    assert float(row["uncertainty"]) == pytest.approx(doubts[kept].mean(), abs=1e-4)


def test_masks_pair_with_their_images_as_labels_do(tmp_path):
    images = save_scenes(tmp_path / "in", ["01.png", "a/02.png", "b/02.png", "03.png", "04.png"])
    (tmp_path / "masks/a").mkdir(parents=True)
    for rows, name in (8, "01_mask.gif"), (16, "a/Mask-02.jpg"), (24, "02_mask.png"):
        kept = np.indices((72, 96))[0] < rows
        Image.fromarray(kept).convert("L").save(tmp_path / "masks" / name)
    (tmp_path / "masks/04.geojson").write_text('{"type": "FeatureCollection", "features": []}')
    outcome = segment(linear_model(), images, tmp_path / "out", mask=tmp_path / "masks")
    assert sorted(failure.name for failure in outcome.failures) == ["03.png", "04.png", "b/02.png"]
    assert [int(row["pixels"]) for row in table(tmp_path / "out/summary.csv")] == [8 * 96, 16 * 96]


def test_a_missing_or_misfit_mask_fails_that_image_alone(tmp_path):
    images = save_scenes(tmp_path / "in", ["a.png", "b.png", "c.png"])
    (masks := tmp_path / "masks").mkdir()
    Image.new("L", (96, 72), 0).save(masks / "a.png")
    Image.new("L", (10, 10), 255).save(masks / "b.png")
    misfit, missing = segment(linear_model(), images, tmp_path / "out", mask=masks).failures
    assert "10x10" in misfit.message
    assert "no mask" in missing.message
    (row,) = table(tmp_path / "out/summary.csv")
    assert (row["pixels"], row["moss share"]) == ("0", "")


@pytest.mark.parametrize("scale", [None, 0.5])
def test_pixels_without_data_are_zero_and_not_counted(tmp_path, scale):
    pixels = np.dstack([scene()[0], np.full((72, 96), 255, np.uint8)])
    pixels[:20, :, 3] = pixels[41, 41, 3] = 0
    Image.fromarray(pixels).save(tmp_path / "a.png")
    segment(linear_model(), tmp_path / "a.png", tmp_path / "out", scale=scale)
    labels = stored(tmp_path / "out/labels/a.png")
    assert np.array_equal(labels > 0, pixels[..., 3] > 0)
    assert shares(table(tmp_path / "out/summary.csv")[0]) == shares_of(labels)


def test_another_pixel_size_is_resampled_to_the_models(tmp_path):
    pixels, truth = (array.repeat(3, 0).repeat(3, 1) for array in scene())
    (images := tmp_path / "in").mkdir()
    for name, size_um in (("absurd", 900), ("fine", 0.5), ("same", 1.52)):
        save_calibrated(images / f"{name}.ome.tif", pixels, size_um)
    outcome = segment(linear_model(pixel_size_um=1.5), images, tmp_path / "out", objects=True)
    assert "--scale 1" in outcome.failures[0].message
    fine, same = table(tmp_path / "out/summary.csv")
    assert (fine["scale"], same["scale"]) == ("0.3333", "1.0")
    assert (float(fine["area"]), fine["unit"]) == (truth.size / 4, "um")
    labels = stored(tmp_path / "out" / fine["labels"])
    assert np.array_equal(labels, labels[::3, ::3].repeat(3, 0).repeat(3, 1))
    assert np.mean(labels == truth) > 0.9
    for row in table(tmp_path / "out/objects/fine.ome.csv"):
        assert float(row["area_um2"]) == int(row["area_px"]) / 4


def test_a_geotiff_gives_outputs_in_the_same_place(tmp_path):
    place = {"crs": "EPSG:32631", "transform": rasterio.Affine(0.5, 0, 6e5, 0, -0.5, 57e5)}
    size = {"width": 96, "height": 72, "count": 3, "dtype": "uint8"}
    with rasterio.open(tmp_path / "a.tif", "w", **size, **place) as file:
        file.write(np.moveaxis(scene()[0], 2, 0))
    segment(linear_model(), tmp_path / "a.tif", tmp_path / "out", **EVERYTHING)
    for product in ("labels", "overlays", "probabilities", "uncertainty"):
        with rasterio.open(tmp_path / "out" / product / "a.tif") as file:
            assert (file.crs, file.transform) == (place["crs"], place["transform"])
    features = json.loads((tmp_path / "out/objects/a.geojson").read_text())["features"]
    shapes = [(f["geometry"], NUMBERS[NAMES.index(f["properties"]["class"])]) for f in features]
    drawn = rasterio.features.rasterize(shapes, (72, 96), transform=place["transform"])
    assert np.array_equal(drawn, stored(tmp_path / "out/labels/a.tif"))
    assert sum(f["properties"]["area_m2"] for f in features) == 72 * 96 / 4


@pytest.mark.parametrize("options", [{}, {"tile": 40}, {"zarr": True}])
@pytest.mark.parametrize("min_area", [0, 2])
def test_a_stack_is_done_plane_by_plane(tmp_path, options, min_area):
    model, planes = linear_model(grey=True), [scene(seed)[0][..., 1] for seed in range(4)]
    save_calibrated(tmp_path / "a.tif", np.reshape(planes, (2, 2, 72, 96)), 2, "TZYX")
    out = tmp_path / "out"
    segment(model, tmp_path / "a.tif", out, min_area=min_area, planes=True, **EVERYTHING, **options)
    labels = stored(out / table(out / "summary.csv")[0]["labels"])
    assert labels.shape == (2, 2, 72, 96)
    objects = table(out / "objects/a.csv")
    for plane, row in zip(planes, table(out / "planes.csv"), strict=True):
        found = labels[int(row["T"]), int(row["Z"])]
        assert np.mean(found == model.segment(plane)) > 0.99
        assert shares(row) == shares_of(found)
        here = [each for each in objects if (each["T"], each["Z"]) == (row["T"], row["Z"])]
        assert len(here) == measure.label(found, connectivity=1).max()


def test_large_images_become_tiff_and_large_zarr_stays_zarr(tmp_path, monkeypatch):
    images = save_scenes(tmp_path / "in", ["a.png"])
    segment(linear_model(), images, tmp_path / "first", overlay=True, zarr=True)
    (tmp_path / "first/overlays/a.zarr").rename(images / "b.zarr")
    monkeypatch.setattr(tiling, "MOST_WHOLE_PIXELS", 1000)
    segment(linear_model(), images, tmp_path / "out", tile=32)
    assert sorted(path.name for path in (tmp_path / "out/labels").iterdir()) == ["a.tif", "b.zarr"]
    for name, source in (("a.tif", "a.png"), ("b.zarr", "b.zarr")):
        expected = linear_model().segment(images / source)
        assert np.array_equal(stored(tmp_path / "out/labels" / name), expected)


def test_the_report_ranks_odd_images_first_and_keeps_names_as_text(tmp_path):
    images = save_scenes(tmp_path / "in", [f"{number:02}.png" for number in range(20)])
    Image.new("RGB", (96, 72), (255, 0, 255)).save(images / "=odd&amp;#.png")
    (images / "broken&lt;.png").write_text("no picture")
    segment(linear_model(), images, tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    novel = page.split("least like the training images")[1].split("<figure>")[1]
    assert "=odd&amp;amp;#.png" in novel
    assert 'href="labels/%3Dodd%26amp%3B%23.png"' in novel
    assert "broken&amp;lt;.png" in page
    assert "<b>" not in page
    assert page.count("<img") == 20
    last = table(tmp_path / "out/summary.csv")[-1]
    assert (last["image"], "'=bark share" in last) == ("'=odd&amp;#.png", True)


def test_a_picture_gathered_from_tiles_is_that_of_the_whole(tmp_path, monkeypatch):
    pixels = np.dstack([scene(0, (60, 1400))[0], np.full((60, 1400), 255, np.uint8)])
    pixels[:, :200, 3] = 0
    Image.fromarray(pixels).save(tmp_path / "a.png")
    monkeypatch.setattr(statistics, "_MOST_PIXELS_READ_TWICE", 0)
    for tile in (333, 2000):
        segment(linear_model(), tmp_path / "a.png", tmp_path / str(tile), tile=tile)
    tiled, whole = ((tmp_path / name / "report.html").read_text() for name in ("333", "2000"))
    assert "<img" in tiled
    assert tiled == whole


def test_exit_statuses_and_one_line_for_each_bad_input(tmp_path, capsys):
    linear_model().save(model := tmp_path / "model.imgfeat")
    images = save_scenes(tmp_path / "in", ["good.jpg"])

    def status(*arguments, source=images):
        return run(["segment", str(model), str(source), "-o", str(tmp_path / "out"), *arguments])

    assert status() == 0
    (images / "cut.jpg").write_bytes((images / "good.jpg").read_bytes()[:900])
    tifffile.imwrite(images / "deep.tif", scene()[0].astype(np.uint16))
    (images / "empty.png").touch()
    capsys.readouterr()
    assert status() == 1
    printed = capsys.readouterr()
    assert "1 already current, 3 failed" in printed.out
    for line, name in zip(printed.err.splitlines(), ("cut", "deep", "empty"), strict=True):
        assert str(images / name) in line
    assert status(source=images / "cut.jpg") == status(source=tmp_path / "absent") == 2
    for wrong in ("--tile=0", "--scale=0", "--scale=nan", "--min-area=-1", "--mask=absent.png"):
        assert status(wrong) == 2


def test_a_folder_without_images_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(ImgfeatError, match="holds no images"):
        segment(linear_model(), tmp_path, tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_segment_imports_no_slow_library(tmp_path):
    linear_model().save(tmp_path / "model")
    save_scenes(tmp_path, ["a.jpg"])
    script = "import sys, imgfeat.cli; imgfeat.cli.run(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "segment", "model", "a.jpg", "-o", "out"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert (tmp_path / "out/labels/a.png").exists()
    slow = {"torch", "sklearn", "pandas", "matplotlib", "skimage", "zarr", "distributed"}
    assert not slow & set(printed.stdout.split())


def test_the_report_says_what_was_done_when_and_gives_each_images_figures(tmp_path):
    images = save_scenes(tmp_path / "in", ["day1/a.png", "day2/a.png"])
    linear_model().save(tmp_path / "moss.imgfeat")
    days = [date.today()]
    segment(tmp_path / "moss.imgfeat", images, tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert f"moss.imgfeat, {linear_model().fingerprint[:12]}" in page
    assert str(images) in page
    assert any(str(day) in page for day in [*days, date.today()])
    for name in "day1/a.png", "day2/a.png":
        share = np.mean(linear_model().segment(images / name) == 1)
        assert f"{name}</a></td><td>{share:.1%}</td>" in page
