"""Images unlike the training images: other scales, channels and pixel sizes; and favouring."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from scipy import ndimage

import imgfeat
from imgfeat.cli import run
from imgfeat.errors import ImgfeatError
from imgfeat.images import as_raster
from imgfeat.model.channel_choice import ChannelChoice

QUICKLY = {"quick": True, "bank": "thesis", "workers": 1}
OTHER_SCALE = "another intensity scale"


def well(seed, cells=0.15, signal=2000, background=200):
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=(96, 96)), 4)
    inside = field > np.quantile(field, 1 - cells)
    pixels = background + signal * ndimage.gaussian_filter(1.0 * inside, 1)
    return np.uint16(pixels + rng.normal(0, 8, field.shape)), np.uint8(inside + 1)


def command(*arguments):
    return run([*map(str, arguments), "--workers", "1"])


def save(path, pixels, names=None, size_um=None):
    path.parent.mkdir(exist_ok=True, parents=True)
    metadata = {"axes": "CYX"[-pixels.ndim :]} | ({"Channel": {"Name": names}} if names else {})
    metadata |= {"PhysicalSizeX": size_um, "PhysicalSizeY": size_um} if size_um else {}
    tifffile.imwrite(path, pixels, ome=True, photometric="minisblack", metadata=metadata)
    return path


def stains(seed):
    return np.stack([well(seed + 50)[0], well(seed)[0], well(seed + 60)[0]])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """On the second of three stains."""
    folder = tmp_path_factory.mktemp("wells")
    for seed in range(2):
        save(folder / f"images/{seed}.tif", stains(seed), ["DAPI", "GFP", "RFP"], 1.0)
        save(folder / f"labels/{seed}.tif", well(seed)[1])
    (folder / "classes.txt").write_text("ground\ncell\n")
    model = imgfeat.train(folder / "images", folder / "labels", channels="2", **QUICKLY)
    model.save(folder / "model.imgfeat")
    return folder / "model.imgfeat"


@pytest.fixture(params=["with summaries", "as in 0.1.0"])
def model(trained, request):
    loaded = imgfeat.load(trained)
    return loaded if request.param == "with summaries" else replace(loaded, summaries=None)


@pytest.mark.parametrize("factor", [1 / 16, 16])
def test_another_scale_is_refused_until_its_gain_is_given(model, factor):
    pixels, truth = well(7)
    scaled = np.uint16(pixels * float(factor))
    with pytest.raises(ImgfeatError, match=OTHER_SCALE):
        model.segment(scaled)
    assert np.mean(model.with_gain(1 / factor).segment(scaled) == truth) > 0.95
    assert np.mean(model.with_gain(1).segment(scaled) == truth) < 0.9
    with pytest.raises(ImgfeatError, match=OTHER_SCALE):
        model.with_gain(1 / factor).segment(pixels)


def test_a_gain_admits_another_bit_depth(model):
    pixels, truth = well(7)
    assert np.mean(model.with_gain(4096).segment(np.float32(pixels / 4096)) == truth) > 0.95


@pytest.mark.parametrize(
    "pixels",
    [
        well(3, cells=0)[0],
        np.zeros((50, 50), np.uint16),
        np.uint16(np.random.default_rng(0).poisson(5, (96, 96))),
        well(3, signal=50)[0],
        well(3)[0] // 4,
        well(3, signal=6000, cells=0.3)[0],
    ],
    ids=["blank", "black", "dark frame", "dim", "darker", "bright cells"],
)
def test_blank_and_darker_images_pass(model, pixels):
    assert model.segment(pixels).shape == pixels.shape


def test_a_dark_plane_passes_among_usual_ones(model, tmp_path):
    def stack(*planes):
        tifffile.imwrite(
            tmp_path / "a.tif", np.stack(planes), imagej=True, metadata={"axes": "ZYX"}
        )
        return model.segment(tmp_path / "a.tif")

    usual = well(4)[0]
    assert stack(usual // 16, usual, usual, usual // 20).shape == (4, 96, 96)
    with pytest.raises(ImgfeatError, match=OTHER_SCALE):
        stack(usual // 16, usual * 0, usual // 16)


def test_faint_contrast_on_a_bright_ground_survives_another_exposure():
    pixels, truth = well(1, signal=400, background=30_000)
    model = imgfeat.train(np.float32(pixels), truth, **QUICKLY)
    assert np.mean(model.segment(np.float32(pixels * 0.6)) == truth) > 0.95
    assert model.prepare(as_raster(np.float32(pixels * 0.6))).novelty < 1
    for other in (pixels / 16, pixels - 29_900, np.full(pixels.shape, 65_535)):
        with pytest.raises(ImgfeatError, match=OTHER_SCALE):
            model.segment(np.float32(other))


@pytest.mark.parametrize("name", ["segment", "evaluate", "check", "features", "index"])
def test_every_command_names_the_image_and_takes_a_gain(trained, tmp_path, capsys, name):
    images, labels, out = tmp_path / "images", tmp_path / "labels", tmp_path / "out"
    for seed, factor in ((5, 1), (6, 16)):
        save(images / f"well{seed}.tif", stains(seed) * factor)
        save(labels / f"well{seed}.tif", well(seed)[1])
    arguments = {
        "segment": ["segment", trained, images, "-o", out],
        "evaluate": ["evaluate", trained, images, labels],
        "check": ["check", "sample", trained, images, "-o", tmp_path / "points.csv"],
        "features": ["features", images, "--model", trained, "-o", out],
        "index": ["index", "add", out, images, "--model", trained],
    }[name]
    assert command(*arguments) == 1
    (line,) = (line for line in capsys.readouterr().err.splitlines() if OTHER_SCALE in line)
    assert "well6.tif" in line
    if name == "index":
        arguments = ["index", "rebuild", out, "--model", trained]
    assert command(*arguments, "--gain", "1") == 0


def test_novelty_ranks_inverted_and_dim_images_above_ordinary_ones(model, tmp_path):
    pixels = well(8)[0]
    odd = {"inverted": 2500 - pixels, "dim": well(8, signal=300)[0]}
    for name, image in (odd | {f"usual{n}": well(n)[0] for n in (0, 1, 8, 9)}).items():
        save(tmp_path / f"images/{name}.tif", image)
    imgfeat.segment(model, tmp_path / "images", tmp_path / "out", workers=1)
    with (tmp_path / "out/summary.csv").open(encoding="utf-8-sig") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: -float(row["novelty"]))
    assert {row["image"] for row in rows[:2]} == {"inverted.tif", "dim.tif"}


def test_the_channels_of_training_are_picked_again(trained, tmp_path, capsys):
    model, planes = imgfeat.load(trained), stains(7)
    expected = model.segment(planes[1])
    assert np.mean(expected == well(7)[1]) > 0.95
    assert_array_equal(model.segment(planes, channel_axis=0), expected)
    assert_array_equal(model.segment(save(tmp_path / "a.tif", planes)), expected)
    reordered = save(tmp_path / "b.tif", planes[[1, 0]], ["gfp", "DAPI"])
    assert_array_equal(model.segment(reordered), expected)
    with pytest.raises(ImgfeatError, match="learned from GFP"):
        model.segment(save(tmp_path / "c.tif", planes, ["DAPI", "Cy5", "RFP"]))
    with pytest.raises(ImgfeatError, match="has 2 channels"):
        model.segment(planes[:2], channel_axis=0)
    assert (
        command("segment", trained, tmp_path / "a.tif", "-o", tmp_path / "o", "--channels", 1) == 0
    )
    assert "learned from --channels GFP" in capsys.readouterr().err
    assert run(["info", str(trained), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["chosen_channels"] == "GFP"


def test_files_that_open_only_with_a_choice_get_the_models_in_an_index_too(trained, tmp_path):
    model = replace(imgfeat.load(trained), channels=ChannelChoice((300,), count=0))
    spectrum = np.zeros((300, 96, 96), np.uint16)
    spectrum[-1] = stains(7)[1]
    tifffile.imwrite(tmp_path / "a.tif", spectrum, imagej=True, metadata={"axes": "CYX"})
    assert imgfeat.Index(tmp_path / "index").add(tmp_path / "a.tif", model=model).added == 1


def test_resampling_is_said_once_and_needs_asking_beyond_a_factor_of_four(
    trained, tmp_path, capsys
):
    for name, size_um in (("a", 0.5), ("b", 0.5), ("c", 0.2)):
        save(tmp_path / f"images/{name}.tif", well(3)[0], size_um=size_um)
    arguments = "segment", trained, tmp_path / "images", "-o", tmp_path / "out"
    assert command(*arguments) == 1
    said, refused = capsys.readouterr().err.splitlines()
    assert "resampled by 0.5" in said
    assert "c.tif" in refused
    assert "--scale 0.2" in refused
    assert command(*arguments, "--scale", "0.2") == 0


def test_a_favoured_class_gains_pixels_and_the_reports_say_so(trained, tmp_path, capsys):
    image, labels = save(tmp_path / "a.tif", well(3)[0]), save(tmp_path / "l/a.tif", well(3)[1])
    areas = []
    for favour in ("cell=0.05", "cell=1", "Cell", "cell=20"):
        assert command("segment", trained, image, "-o", tmp_path / "out", "--favour", favour) == 0
        with (tmp_path / "out/summary.csv").open(encoding="utf-8-sig") as file:
            areas.append(float(next(csv.DictReader(file))["cell share"]))
    assert areas == sorted(set(areas))
    assert "cell, by a factor of 20" in (tmp_path / "out/report.html").read_text()
    plain, favoured = (
        imgfeat.evaluate(trained, image, labels, favour=f) for f in (None, {"cell": 20})
    )
    assert favoured.scores.classes[1].precision < plain.scores.classes[1].precision
    assert "Favoured: cell" in favoured.text()
    for wrong in ("moss", "cell=much", "cell=0", "cell=nan"):
        assert command("segment", trained, image, "-o", tmp_path / "out", "--favour", wrong) == 2
