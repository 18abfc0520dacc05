import csv
import json

import numpy as np
import pandas as pd
import pytest
from dataset_scenes import add_scenes, dataset_of
from PIL import Image
from sklearn.datasets import load_iris
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from imgfeat.cli import run
from imgfeat.errors import ImgfeatError
from imgfeat.pipelines import comparing
from imgfeat.pipelines.comparing import Plan, compare
from imgfeat.pipelines.comparing.trials import hold_out, split_units
from imgfeat.pipelines.dataset import build_dataset
from imgfeat.tables import Columns

QUICK = Plan(["pca"], [1], ["1-nn"], repeats=3)


def iris():
    rows, labels = load_iris(return_X_y=True)
    return pd.DataFrame(rows, columns=list("abcd")).assign(label=np.array(list("xyz"))[labels])


@pytest.fixture
def saved(tmp_path):
    def saved(frame, **options):
        frame.to_csv(tmp_path / "t.csv", index=False, **options)
        return tmp_path / "t.csv"

    return saved


@pytest.fixture
def splits(monkeypatch):
    """The splits on which all columns were tried."""
    seen, trial = [], comparing.trials.trial

    def watched(extractor, split, *rest):
        seen.extend([split] * (extractor is None))
        return trial(extractor, split, *rest)

    monkeypatch.setattr(comparing.trials, "trial", watched)
    return seen


def cells(report):
    return report.sections[0].grids[0].cells


def noise(count, copies, spread):
    """Random labels, which only a leak can predict."""
    rng = np.random.default_rng(0)
    rows = np.tile(rng.normal(size=(count, 4)), (copies, 1))
    frame = pd.DataFrame(rows + rng.normal(0, spread, rows.shape), columns=list("abcd"))
    return frame.assign(label=np.tile(np.arange(count) % 2, copies))


def test_the_command_prints_a_table_and_writes_plots(saved, tmp_path, capsys):
    frame = iris().replace({"x": "<b>$x^$", "y": "_y"})
    options = "--extractors pca,fisher,nlfld --dimensions 1,2 --classifiers all --repeats 1"
    assert run(["compare", str(saved(frame)), "-o", str(tmp_path / "out"), *options.split()]) == 0
    results = json.loads((tmp_path / "out/results.json").read_text())
    table = results["sections"]["comparison"]["tables"]["test error %"]
    assert len(table) == 7
    assert table["nlfld, 1"]["mahalanobis"]["mean"] < 12
    assert f"{table['pca, 2']['knn']['mean']:.1f}" in capsys.readouterr().out
    with (tmp_path / "out/results.csv").open() as file:
        assert len(list(csv.DictReader(file))) == 7 * 5
    for plot in results["sections"]["comparison"]["plots"]:
        assert np.asarray(Image.open(tmp_path / "out" / plot)).std() > 0
    assert (tmp_path / "out/index.html").read_text().count("<img") == 2


def test_the_error_is_scikit_learns_on_a_stored_split(saved):
    frame = noise(90, 1, 0).assign(split=["train", "test", "validation"] * 30)
    frame.loc[:20, "label"] = 0
    learn, test = (frame[frame.split == name] for name in ("train", "test"))
    peer = make_pipeline(StandardScaler(), KNeighborsClassifier(1))
    predicted = peer.fit(learn[list("abcd")], learn.label).predict(test[list("abcd")])
    ours = cells(compare(saved(frame), plan=QUICK))["all columns, 4"]["1-nn"]
    assert ours.mean == pytest.approx(100 - 100 * balanced_accuracy_score(test.label, predicted))


def test_the_result_ignores_row_order_spelling_and_workers(saved):
    first = cells(compare(saved(iris()), plan=QUICK, workers=1))
    shuffled = saved(iris().sample(frac=1, random_state=0), sep=";", decimal=",")
    assert cells(compare(shuffled, plan=QUICK, workers=3)) == first
    assert first["pca, 1"]["1-nn"].deviation > 0


def test_repeated_rows_never_cross_a_split(saved):
    assert cells(compare(saved(noise(100, 4, 0)), plan=QUICK))["all columns, 4"]["1-nn"].mean > 35
    stored = noise(100, 2, 0)[:160].drop(range(60, 100))
    stored = pd.concat([stored, noise(100, 1, 0)[60:]]).assign(
        split=["train"] * 60 + ["test"] * 100
    )
    report = compare(saved(stored), plan=QUICK)
    assert "Left out 60 test row(s) that repeat a learn row." in report.notes
    assert "40 test rows" in report.sections[0].text


def test_a_group_stays_on_one_side(saved):
    frame = noise(100, 4, 0.01)
    assert cells(compare(saved(frame), plan=QUICK))["all columns, 4"]["1-nn"].mean < 10
    path = saved(frame.assign(slide=np.tile(np.arange(100), 4)))
    grouped = compare(path, plan=QUICK, columns=Columns(group="slide"))
    assert cells(grouped)["all columns, 4"]["1-nn"].mean > 35


def test_unlabelled_rows_reach_the_extractor_unless_they_repeat_a_test_row(saved, splits):
    frame = noise(60, 2, 0)
    compare(saved(frame.assign(label=frame.label.where(frame.index < 60))), plan=QUICK)
    for split in splits:
        assert sorted(map(tuple, split.extra[0])) == sorted(map(tuple, split.learn))
    assert len(splits) == 3


def test_a_dataset_keeps_its_split(tmp_path, splits):
    rng, marks = np.random.default_rng(0), np.repeat(np.array([[2] * 12 + [5] * 12], "u1"), 24, 0)
    for folder in "images", "labels":
        (tmp_path / folder).mkdir()
    for n in range(8):
        pixels = (marks * 30 + rng.integers(0, 60, marks.shape)).astype("u1")
        Image.fromarray(pixels).save(tmp_path / f"images/{n}.png")
        Image.fromarray(marks).save(tmp_path / f"labels/{n}.png")
    folder = tmp_path / "set"
    build_dataset(tmp_path / "images", tmp_path / "labels", folder, bank="thesis", samples=30)
    compare(folder, plan=Plan(["fisher"], [1], ["1-nn"], repeats=2, standardise=False))
    samples = pd.read_parquet(folder / "samples")
    assert len(splits) == 2
    for split in splits:
        for name, rows in ("learn", split.learn), ("test", split.test):
            stored = samples[samples.split == name].iloc[:, 6:].to_numpy(float)
            assert set(map(tuple, rows)) == set(map(tuple, stored))
    with pytest.raises(ImgfeatError, match="not from an earlier report"):
        compare(folder, folder, QUICK)


def test_a_dataset_may_name_many_classes_that_it_never_labels(tmp_path):
    add_scenes(tmp_path, range(5))
    (tmp_path / "names.txt").write_text("moss\nrock\nbark\nsand\nsnow\n")
    built = dataset_of(tmp_path, classes=tmp_path / "names.txt", bank="thesis", samples=10)
    report = compare(built.folder, plan=QUICK)
    assert report.settings["classes"] == ("moss", "rock")
    assert "Left out class 'bark', 'sand', 'snow'" in report.notes[0]


def test_a_fit_that_fails_leaves_the_rest(saved, capsys):
    flat = saved(iris().assign(c=1, d=1))
    assert run(["compare", str(flat), "--extractors", "pca,ica", "--dimensions", "3"]) == 1
    out, err = capsys.readouterr()
    assert "pca, 3" in out
    assert "ica with 3 feature(s)" in err


def test_a_class_of_one_row_is_left_out_and_named_as_text(saved, tmp_path):
    frame = iris()
    frame.loc[0, "label"] = "<script>"
    report = compare(saved(frame), tmp_path / "out", QUICK)
    assert report.settings["classes"] == ("x", "y", "z")
    assert "Left out class &#39;&lt;script&gt;" in (tmp_path / "out/index.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--extractors tsne", "no extractor 'tsne'"),
        ("--dimensions 9", "from 1 to 4"),
        ("--dimensions two", "whole numbers"),
        ("--repeats 0", "at least 1"),
        ("--test-share 30", "between 0 and 1"),
        ("--label e", "no column 'e'"),
        ("--group label", "which column holds the classes"),
        ("--label label --group label", "cannot be on both sides"),
    ],
)
def test_a_wrong_call_says_why(saved, capsys, options, message):
    assert run(["compare", str(saved(iris())), *options.split()]) == 2
    assert message in capsys.readouterr().err


def test_held_out_takes_its_share_of_each_class():
    labels, rng = np.repeat([0, 1, 2], [200, 40, 2]), np.random.default_rng(0)
    for _ in range(20):
        held = hold_out(labels, np.arange(len(labels)), 0.25, rng)
        assert np.bincount(labels[held]).tolist() == [50, 10, 1]


def test_equal_rows_join_their_groups():
    units = split_units(np.array([[0.0], [1], [-0.0], [2], [3]]), np.array([0, 0, 1, 1, 2]))
    assert len(set(units[:4])) == 1
    assert units[4] != units[0]
