import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats

from imgfeat.annotations import labelled_arrays
from imgfeat.cli import run
from imgfeat.pipelines.experiments import delft, digits, lena, photographs, shapes
from imgfeat.pipelines.experiments.digit_data import Digits, digit_sets, normalise_digits
from imgfeat.pipelines.experiments.harness import Effort, paired_verdict
from imgfeat.pipelines.experiments.running import EXPERIMENTS, reproduce
from imgfeat.regions import Role
from imgfeat.reports.comparison import Measurement

TINY = Effort(repeats=1, steps=2)


@pytest.fixture(autouse=True)
def no_data(request, monkeypatch):
    """Nothing is downloaded, and only tests that ask for the public data see it."""

    def unavailable(source, path):
        raise photographs.PhotographsUnavailable(f"{path.name} is not here.")

    monkeypatch.setattr(photographs, "_download", unavailable)
    if "data" not in request.fixturenames:
        monkeypatch.delenv("IMGFEAT_DATA", raising=False)


def made_up_digits():
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(10), 12)
    blots = ndimage.gaussian_filter(rng.normal(size=(10, 16, 16)), (0, 2, 2)).reshape(10, -1)
    return blots[labels] + rng.normal(0, 0.05, (120, 256)), labels


@pytest.fixture
def digit_file(tmp_path):
    images, labels = made_up_digits()
    pd.DataFrame(images).assign(label=labels).to_csv(tmp_path / "mine.csv", index=False)
    return tmp_path / "mine.csv"


def stripes(count, classes, side):
    rng = np.random.default_rng(0)
    marks = np.repeat(np.arange(classes, dtype="u1").repeat(side)[None] + 1, 2 * side, axis=0)
    colours = rng.integers(0, 200, (classes + 1, 3))[marks]
    images = [(colours + rng.integers(0, 40, colours.shape)).astype("u1") for _ in range(count)]
    return labelled_arrays(images, [marks] * count)


def written(folder):
    """results.json, having checked that the page and the plots go with it."""
    results = json.loads((folder / "results.json").read_text())
    page = (folder / "index.html").read_text(encoding="utf-8")
    plots = [plot for section in results["sections"].values() for plot in section["plots"]]
    assert page.count("<img") == len(plots)
    assert all((folder / plot).read_bytes().startswith(b"\x89PNG") for plot in plots)
    assert all(f'id="{key}"' in page for key in results["sections"])
    claims = [claim for section in results["sections"].values() for claim in section["claims"]]
    assert page.count('<a href="#') == sum(c["verdict"] == "not reproduced" for c in claims)
    return results


def test_all_nine_shapes_are_drawn(tmp_path):
    reproduce("shapes", tmp_path, TINY)
    assert [len(each["plots"]) for each in written(tmp_path)["sections"].values()] == [1] * 9


def test_nlfld_parts_the_bananas_where_fld_cannot(tmp_path, capsys):
    options = ["--only", "bananas", "--repeats", "1", "--steps", "1500"]
    assert run(["reproduce", "shapes", "-o", str(tmp_path), *options]) == 0
    table = written(tmp_path)["sections"]["bananas"]["tables"]["1-NN error %"]
    assert table["NLFLD 2-8-1-2"]["ours"]["mean"] < 5 < 15 < table["FLD"]["ours"]["mean"]
    assert table["FLD"]["ours"]["published"] == "30"
    assert "published" in capsys.readouterr().out


def test_highleyman_classes_have_their_means_and_variances():
    points = shapes.PROBLEMS["highleyman"].draw(20_000, np.random.default_rng(0))
    assert_allclose(points.mean(axis=1), [[1, 1], [2, 0]], atol=0.05)
    assert_allclose(points.var(axis=1), [[1, 0.25], [0.01, 4]], rtol=0.05)


def test_every_part_of_digits_runs_on_a_given_file(digit_file, tmp_path):
    reproduce("digits", tmp_path / "out", TINY, data=digit_file)
    results = written(tmp_path / "out")
    assert list(results["sections"]) == list(EXPERIMENTS["digits"].parts)
    best = results["sections"]["best"]["tables"]["1-NN error %"]["best recipe, 5 features"]
    assert results["best_5d_error_percent"] == best["ours"]["mean"]
    assert "no network took more than 2 steps" in results["notes"][0]


def test_the_best_recipe_is_chosen_without_the_test_rows(digit_file, tmp_path, monkeypatch):
    def with_other_test_rows(*arguments):
        sets = digit_sets(*arguments)
        for seed, each in sets.items():
            sets[seed] = replace(each, images=replace(each.images, test=each.images.test[::-1]))
        return sets

    first = reproduce("digits", tmp_path / "a", TINY, only=["best"], data=digit_file).sections[0]
    monkeypatch.setattr(digits, "digit_sets", with_other_test_rows)
    second = reproduce("digits", tmp_path / "b", TINY, only=["best"], data=digit_file).sections[0]
    assert first.grids[1] == second.grids[1]
    assert first.figures["best_5d_error_percent"] < 30 < second.figures["best_5d_error_percent"]


def test_components_and_copies_come_from_the_learn_rows():
    split = Digits.of(*made_up_digits(), 0.25, seed=0).split(copies=2)
    assert_allclose(split.learn.mean(axis=0), 0, atol=1e-9)
    assert (split.learn.shape, split.test.shape) == ((90, 32), (30, 32))
    assert_array_equal(split.extra[1], np.tile(split.learn_labels, 2))


def test_an_image_is_clipped_and_then_standardised():
    clipped = np.clip(np.arange(101.0), 10, 90)
    assert_allclose(normalise_digits(np.arange(101.0)[None])[0], stats.zscore(clipped))


def test_lena_gives_both_tables_and_the_maps(tmp_path, monkeypatch):
    monkeypatch.setattr(photographs, "lena", lambda: stripes(1, 5, 50))
    reproduce("lena", tmp_path, TINY)
    for section in written(tmp_path)["sections"].values():
        second, third = section["tables"].values()
        assert second["FLD, 3d"]["mahalanobis"]["mean"] < 5
        assert second["NLFLD, 2d"]["1-nn"]["published"] == "19"
        by_class = [cell["mean"] for cell in third["PCA, 2d"].values()]
        assert np.mean(by_class) == pytest.approx(second["PCA, 2d"]["mahalanobis"]["mean"])


@pytest.mark.parametrize(("erosions", "gap"), [(2, 5), (4, 9)])
def test_erosion_leaves_every_class_in_every_set(erosions, gap):
    labels = np.repeat(np.array([[1] * 35 + [2] * 45], "u1"), 100, axis=0)
    roles = lena.split_regions(labels, erosions, seed=0)
    assert all({1, 2, 3} <= set(roles[labels == number].tolist()) for number in (1, 2))
    assert ndimage.distance_transform_cdt(roles != Role.LEARN)[roles == Role.TEST].min() >= gap


def test_delft_without_the_scenes_does_the_rest(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(photographs, "delft", lambda: stripes(4, 3, 16))
    assert run(["reproduce", "delft", "-o", str(tmp_path), "--repeats", "2", "--steps", "2"]) == 1
    assert "Stanford Background" in capsys.readouterr().err
    (table,) = written(tmp_path)["sections"]["photographs"]["tables"].values()
    assert list(table) == ["0 unlabelled", "200 unlabelled", "1000 unlabelled"]


def test_no_pixel_of_a_test_image_is_learnt_from():
    images, classes = np.repeat(np.arange(4), 30), np.tile([-1, 0, 1], 40)
    is_test = images == 3
    pixels = delft.PixelTable(np.column_stack([is_test, np.arange(120.0)]), classes, images)
    bare, helped = (delft.sample_split(pixels, is_test, 5, count, seed=0) for count in (0, 20))
    assert (len(helped.learn), len(helped.extra[0]), len(helped.test)) == (10, 20, 20)
    assert not np.vstack([helped.learn, helped.extra[0]])[:, 0].any()
    assert helped.test[:, 0].all()
    assert_array_equal(bare.learn, helped.learn)


def test_lerner_does_iris_and_says_where_the_other_tables_are(tmp_path, capsys):
    assert run(["reproduce", "lerner", "-o", str(tmp_path), "--repeats", "1", "--steps", "80"]) == 1
    err = capsys.readouterr().err
    assert all(word in err for word in ("satellite.csv", "UCI", "cbands.mat", "chromo.mat"))
    (table,) = written(tmp_path)["sections"]["iris"]["tables"].values()
    assert table["MLP"]["2"]["mean"] < 25


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("digits", "nistdigs.csv is needed"),
        ("digits --data nowhere.csv", "does not exist"),
        ("digits --only table9", "Choose from table1, best"),
        ("shapes --repeats 0", "at least 1"),
    ],
)
def test_nothing_to_do_says_why(tmp_path, capsys, call, message):
    assert run(["reproduce", *call.split(), "-o", str(tmp_path / "out")]) == 2
    assert capsys.readouterr().err.count(message) == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("shift", [-1.0, -0.3, 0.3, 0.45, 1.0])
def test_a_verdict_follows_the_paired_t_test(shift):
    first = np.array([10, 14, 8, 12, 9.0])
    second = first + shift + [0.4, -0.4, 0.3, -0.3, 0]
    wanted = "reproduced" if shift > 0 else "not reproduced"
    if stats.ttest_rel(first, second).pvalue > 0.05:
        wanted = "within the spread"
    assert paired_verdict(Measurement.of(first), Measurement.of(second))[0] == wanted


def test_five_features_halve_the_published_error(data, tmp_path):
    report = reproduce("digits", tmp_path, Effort(repeats=2), only=["best"], data=data)
    assert report.sections[0].figures["best_5d_error_percent"] <= 3.95


def test_the_public_tables_and_scenes_are_found(data, tmp_path):
    for name in "lerner", "delft":
        report = reproduce(name, tmp_path / name, TINY)
        assert [section.key for section in report.sections] == list(EXPERIMENTS[name].parts)
