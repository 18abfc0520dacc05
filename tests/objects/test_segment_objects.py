"""`segment --objects`, from files to tables."""

import json

import numpy as np
import pytest
import tifffile
from object_scenes import balls, threshold_model
from PIL import ExifTags, Image
from rasterio.features import rasterize
from skimage import measure
from textured import contents, stored, table

from imgfeat import ImgfeatError, segment
from imgfeat.annotations import load_labelled
from imgfeat.cli import run
from imgfeat.objects import blocks
from imgfeat.windows import Window

CENTRES = [(0, 15, 15), (0, 15, 32), (0, 45, 20), (0, 40, 60), (0, 54, 69)]


def cells(count=5):
    return np.uint8(balls((1, 70, 90), CENTRES[:count], 10)[0] > 0) * np.uint8(200) + np.uint8(20)


def save(path, pixels, axes="YX", **metadata):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, pixels, photometric="minisblack", metadata={"axes": axes, **metadata})
    return path


def test_a_run_has_one_table_whose_rows_are_the_numbered_objects(tmp_path):
    images, out = tmp_path / "in", tmp_path / "out"
    marker = np.random.default_rng(0).normal(-50, 9, (70, 90)).astype(np.float32)
    size = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    both = np.array([cells(), marker], np.float32)
    save(images / "=well/a.ome.tif", both, "CYX", Channel={"Name": ["DAPI", "GFP"]}, **size)
    save(images / "b.tif", np.float32(cells(3)))
    save(images / "empty.tif", np.float32(cells() * 0 + 20))
    segment(threshold_model(np.float32), images, out, objects=True, ring=3, channels="1")
    rows = table(out / "objects.csv")
    assert [(row["image"], row["folder"]) for row in rows] == [
        *[("'=well/a.ome.tif", "'=well")] * 5,
        *[("b.tif", "")] * 3,
    ]
    regions = measure.regionprops(stored(out / "instances/=well/a.ome.tif"), marker)
    for row, region in zip(rows, regions, strict=False):
        assert (int(row["object"]), row["class"]) == (region.label, "cell")
        assert float(row["area_um2"]) == region.area / 4
        assert float(row["GFP_mean"]) == pytest.approx(region.intensity_mean, rel=1e-5)
        assert float(row["DAPI_ring_mean"]) < 60 < 180 < float(row["DAPI_mean"])
    assert (rows[-1]["GFP_mean"], float(rows[-1]["channel1_max"])) == ("", 220)
    first, *others = table(out / "summary.csv")
    assert (first["cell count"], first["size_unit"]) == ("5", "um2")
    assert float(first["cell median size"]) == np.median([region.area for region in regions]) / 4
    assert [(row["cell count"], row["size_unit"]) for row in others] == [("3", "px"), ("0", "px")]
    assert "background count" not in first
    assert (out / "report.html").read_text().count("<svg") == 2


@pytest.mark.parametrize("options", [{}, {"scale": 0.5, "min_area": 9}])
def test_separated_objects_ignore_tiles_workers_and_blocks(
    tmp_path, monkeypatch, cut_small, options
):
    image = save(tmp_path / "a.tif", np.tile(cells(), (2, 2)))
    options = {"objects": True, "overlay": True, "ring": 2, **options}
    segment(threshold_model(), image, tmp_path / "whole", workers=1, **options)
    segment(threshold_model(), image, tmp_path / "tiled", workers=3, tile=37, **options)
    monkeypatch.setattr(blocks, "HELD_BYTES", 0)
    cut_small(30)
    segment(threshold_model(), image, tmp_path / "cut", workers=2, **options)
    whole, tiled, cut = (contents(tmp_path / name) for name in ("whole", "tiled", "cut"))
    assert whole.keys() == tiled.keys() == cut.keys()
    for name in "instances/a.tif", "overlays/a.png":
        assert whole[name] == tiled[name] == cut[name]
    assert whole["objects.csv"] == tiled["objects.csv"]
    assert sorted(whole["objects.csv"].splitlines()) == sorted(cut["objects.csv"].splitlines())
    overlay = np.asarray(Image.open(tmp_path / "cut/overlays/a.png"))
    assert (overlay[15, 21:27] == (255, 235, 0)).all(axis=1).sum() == 1  # between the first two


@pytest.mark.parametrize("axes", ["TZYX", "ZTYX"])
def test_a_volumes_objects_keep_their_numbers_through_its_planes(tmp_path, axes):
    frames = [balls((15, 40, 60), [(14, 20, 15), (14, 20, 32)][:n], 10, 2) > 0 for n in (2, 1)]
    pixels = np.uint8(frames).swapaxes(0, axes.index("T")) * np.uint8(200) + np.uint8(20)
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 1}
    image, out = save(tmp_path / "a.ome.tif", pixels, axes, **sizes), tmp_path / "out"
    segment(threshold_model(), image, out, objects=True)
    rows, (summary,) = table(out / "objects.csv"), table(out / "summary.csv")
    assert [(row["object"], row["T"]) for row in rows] == [("1", "0"), ("2", "0"), ("3", "1")]
    numbers = stored(out / "instances/a.ome.tif")
    assert [int(row["volume_px"]) for row in rows] == np.bincount(numbers.ravel())[1:].tolist()
    assert float(rows[2]["volume_um3"]) == pytest.approx(4 / 3 * np.pi * 5**3, rel=0.08)
    assert float(rows[2]["sphericity"]) > 0.95
    assert float(summary["volume"]) == 15 * 20 * 30
    assert float(summary["cell volume"]) == pytest.approx(float(summary["cell share"]) * 9000)
    assert (summary["background connects"], summary["cell connects"]) == ("xyz", "none")
    segment(threshold_model(), image, out, objects=True, planes=True)
    assert {row["Z"] for row in table(out / "objects.csv")} >= set("456789")


def test_outlines_of_unnamed_pages_come_back_to_their_own_planes(tmp_path):
    image = tmp_path / "a.tif"
    pages = np.array([cells(1), cells(3), cells(4), cells(5), cells(2)])
    tifffile.imwrite(image, pages, photometric="minisblack", metadata=None)
    segment(threshold_model(), image, tmp_path / "out", objects=True)
    outlines = tmp_path / "out/objects/a.geojson"
    planes = [each["geometry"]["plane"] for each in json.loads(outlines.read_text())["features"]]
    assert np.bincount([plane["t"] for plane in planes]).tolist() == [1, 3, 4, 5, 2]
    examples = load_labelled(image, outlines, background="rest").examples
    drawn = [example.labels.read(Window(0, 0, 70, 90)) for example in examples]
    numbers = stored(tmp_path / "out/instances/a.tif")
    assert np.array_equal(np.array(drawn) == drawn[0][15, 15], numbers > 0)


def test_counts_outlive_a_run_for_other_outputs_and_go_with_their_labels(tmp_path):
    image, out = save(tmp_path / "a.tif", cells()), tmp_path / "out"
    for options in {"objects": True}, {"uncertainty": True}, {"objects": True}:
        segment(threshold_model(), image, out, **options)
        assert table(out / "summary.csv")[0]["cell count"] == "5"
        assert len(table(out / "objects.csv")) == 5
    segment(threshold_model(), image, out, min_area=9)
    assert not (out / "objects.csv").exists()


def test_the_command_measures_thin_things(tmp_path):
    pixels = np.full((70, 90), 20, np.uint8)
    pixels[30:36, 10:80] = 220
    threshold_model(separation=None).save(model := tmp_path / "model")
    call = [model, save(tmp_path / "a.tif", pixels), "-o", tmp_path / "out", "--skeleton"]
    assert run(["segment", *map(str, call)]) == 0
    assert float(table(tmp_path / "out/summary.csv")[0]["cell length"]) == pytest.approx(70, abs=3)


@pytest.mark.parametrize("ring", [-1, 10**6])
def test_a_ring_of_no_sensible_width_is_refused(tmp_path, ring):
    with pytest.raises(ImgfeatError, match="--ring"):
        segment(threshold_model(), tmp_path, tmp_path / "out", ring=ring)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_outlines_lie_on_a_photographs_stored_pixels_as_qupath_shows_them(tmp_path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(cells()).save(tmp_path / "a.jpg", exif=exif, quality=98)
    segment(threshold_model(), tmp_path / "a.jpg", tmp_path / "out", objects=True)
    features = json.loads((tmp_path / "out/objects/a.geojson").read_text())["features"]
    drawn = rasterize([feature["geometry"] for feature in features], (70, 90))
    assert np.mean((drawn > 0) == (cells() > 99)) > 0.98
