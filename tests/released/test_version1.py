"""What release 0.1.0 stored still opens and means the same. Mend the code, never the fixtures."""

import csv
import json
import os
import shutil
import zlib
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from studio_driver import running_studio

import imgfeat
from imgfeat.cli import run

STORED = Path(__file__).parent / "v1"
NAMES = ("a", "b", "c", "d")


def read(path):
    return json.loads(Path(path).read_bytes())


EXPECTED = read(STORED / "expected/results.json")


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))
    for name, date in EXPECTED["dates"].items():  # git keeps none, and the journal holds them
        os.utime(name, ns=(date, date))


@pytest.fixture
def printed(capsys):
    def as_json(*arguments):
        capsys.readouterr()
        assert run([*arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return as_json


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image)


def table(path):
    def value(text):
        try:
            return float(text)
        except ValueError:
            return text

    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return [{key: value(text) for key, text in row.items()} for row in csv.DictReader(file)]


def assert_holds(found, stored, where=""):
    """A later release may add keys, and another processor may round the last digit otherwise."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert key in found, f"{where}/{key}"
            assert_holds(found[key], value, f"{where}/{key}")
    elif isinstance(stored, list):
        assert len(found) == len(stored), where
        for at, value in enumerate(stored):
            assert_holds(found[at], value, f"{where}/{at}")
    else:
        wanted = pytest.approx(stored, abs=1.5e-3) if isinstance(stored, float) else stored
        assert found == wanted, where


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_a_model_gives_the_same_labels_and_probabilities(name):
    model, stored = imgfeat.load(f"models/{name}.imgfeat"), EXPECTED["models"][name]
    assert list(model.legend.names) == stored["classes"]
    assert_array_equal(model.segment(stored["image"]), pixels(f"expected/{name}-labels.png"))
    chances = model.probabilities(stored["image"])[::8, ::4]
    assert_allclose(chances, np.load(f"expected/{name}-probabilities.npy"), atol=2e-3)


def test_the_scores_keep_their_keys_and_values(printed):
    assert_holds(printed("evaluate", "models/knn.imgfeat", "images", "truth"), read("scores.json"))


def test_a_dataset_opens_whole_and_trains():
    shutil.rmtree("truth")
    failures = []
    model = imgfeat.train("dataset", extractor="fisher", quick=True, on_failure=failures.append)
    assert not failures
    assert model.legend.names == ("moss", "bark", "stone")
    for name in NAMES:
        truth = pixels(STORED / f"truth/{name}.png")
        assert (model.segment(f"images/{name}.png") == truth).mean() > 0.9


def test_a_rebuilt_dataset_keeps_its_split_and_options():
    """It was built with a seed, a bank and a number of samples that are not the defaults."""
    imgfeat.build_dataset("images", "truth", "dataset")
    found, stored = read("dataset/manifest.json"), read(STORED / "dataset/manifest.json")
    for key in ("classes", "background", "settings", "unit", "features", "describer"):
        assert_holds(found[key], stored[key], key)
    for now, then in zip(found["images"], stored["images"], strict=True):
        assert (now["name"], now["pixels"]) == (then["name"], then["pixels"])
        for kind in ("labels", "split"):
            was = pixels(STORED / "dataset" / then[kind]["path"])
            assert_array_equal(pixels(Path("dataset", now[kind]["path"])), was)


def test_an_index_says_what_it_holds(printed):
    info = printed("index", "info", "index")
    assert_holds(info, EXPECTED["info"])
    assert [Path(source).resolve() for source in info["sources"]] == [Path("images").resolve()]


@pytest.mark.parametrize("query", EXPECTED["queries"], ids=lambda query: query["arguments"][-1])
def test_an_index_gives_the_same_hits(printed, query):
    hits = printed("index", "query", "index", *query["arguments"])
    for hit in hits:
        hit["path"] = Path(os.path.relpath(hit["path"])).as_posix()
    assert_holds(hits, query["hits"])


def test_an_index_takes_more_images_and_describes_them_as_it_did():
    shutil.copy("images/a.png", "images/twin.png")
    index = imgfeat.Index("index")
    changes = index.add("images")
    assert (changes.added, changes.unchanged, changes.failures) == (1, 4, ())
    hits = {hit.path.name: hit for hit in index.query("new.png", box=(2, 2, 16, 16))}
    assert len(hits) == 5
    assert json.loads(Path("index/index.json").read_text())["version"] == 2
    assert hits["twin.png"].box == hits["a.png"].box
    assert hits["twin.png"].score == pytest.approx(hits["a.png"].score, abs=2e-3)
    assert hits["twin.png"].shares == pytest.approx(hits["a.png"].shares)


def test_the_studio_reopens_its_labels_folder_as_its_own():
    opener = build_opener(ProxyHandler({}))
    with running_studio("images", "painted", "--port", 0) as (_, address):

        def get(route):
            with opener.open(f"{address}api/{route}", timeout=60) as answer:
                return answer.read()

        project, state = json.loads(get("project")), json.loads(get("state"))
        assert (state["notices"], len(project["images"])) == ([], len(NAMES))
        assert_holds(state["classes"], EXPECTED["painted"])
        assert state["originals"] is None  # else an edit would go to a copy
        for image, name in project["images"]:
            layer = get(f"layer?kind=labels&image={image}&level=0&row=0&col=0&rows=1&cols=1")
            assert zlib.decompress(layer) == pixels(f"expected/painted-{name}").tobytes(), name


def test_a_rerun_owns_the_output_folder_and_gives_the_same_maps_and_figures():
    Path("maps/summary.csv").write_text("to be written again")
    assert run(["segment", "models/knn.imgfeat", "images", "-o", "maps", "--objects"]) == 0
    stored = table(STORED / "maps/summary.csv")
    for row in stored:  # it now counts an image's look as a whole too
        del row["novelty"]
    assert_holds(table("maps/summary.csv"), stored)
    for name in NAMES:
        labels, objects = f"maps/labels/{name}.png", f"maps/objects/{name}"
        assert_array_equal(pixels(labels), pixels(STORED / labels))
        found, stored = (unnumbered_objects(path) for path in (objects, STORED / objects))
        assert_holds(found, stored)


def unnumbered_objects(stem):
    """Each row with its outline, by position, as the numbers have another order since 0.2.0."""
    features = {f["properties"].pop("object"): f for f in read(f"{stem}.geojson")["features"]}
    pairs = [[row, features[int(row.pop("object"))]] for row in table(f"{stem}.csv")]
    return sorted(pairs, key=lambda pair: pair[1]["geometry"]["coordinates"])


def test_the_journal_tells_its_outdated_files_from_one_that_was_edited():
    Path("maps/objects/a.csv").write_text("edited")
    assert run(["segment", "models/knn.imgfeat", "images", "-o", "maps", "--min-area", "9"]) == 0
    assert [path.name for path in Path("maps/objects").iterdir()] == ["a.csv"]


def test_without_its_journal_the_output_folder_is_refused():
    shutil.rmtree("maps/.imgfeat")
    assert run(["segment", "models/knn.imgfeat", "images", "-o", "maps", "--objects"]) == 2
