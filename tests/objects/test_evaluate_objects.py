import json

import numpy as np
import pytest
import tifffile
from object_scenes import balls, threshold_model

from imgfeat import evaluate
from imgfeat.cli import run

CENTRES = [(0, 15, 15), (0, 15, 32), (0, 45, 20), (0, 40, 60)]


def save(folder, name, numbers, axes="YX"):
    for kind, pixels in ("images", (numbers > 0) * 200 + 20), ("objects", numbers):
        (folder / kind).mkdir(exist_ok=True)
        layout = {"photometric": "minisblack", "metadata": {"axes": axes}}
        tifffile.imwrite(folder / kind / name, pixels.astype(np.uint8), **layout)


def test_the_command_scores_objects_and_names_merges(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path, "a.tif", balls((1, 70, 90), CENTRES, 10)[0])
    save(tmp_path, "b.tif", balls((1, 70, 90), CENTRES[2:], 10)[0])
    threshold_model(separation=None).save("model")
    call = "evaluate model images objects --instances cell --json --html page.html"
    assert run(call.split()) == 0
    found = json.loads(capsys.readouterr().out)["objects"]
    assert [found[key] for key in ("true", "predicted", "splits", "merges")] == [6, 5, 0, 1]
    assert (found["f1_75"], found["count_error"]) == pytest.approx((800 / 11, 12.5))
    assert [(each["name"], each["merges"]) for each in found["images"]] == [
        ("a.tif", 1),
        ("b.tif", 0),
    ]
    assert "merges 1" in (tmp_path / "page.html").read_text()


def test_a_model_that_counts_finds_the_outlines_by_itself_and_does_without_them():
    numbers = balls((1, 70, 90), CENTRES, 10)[0]
    image = np.uint8((numbers > 0) * 200 + 20)
    assert evaluate(threshold_model(), image, numbers).object_scores[:3] == (1, 1, 0)
    assert evaluate(threshold_model(), image, np.uint8(numbers > 0) + 1).object_scores is None


def test_a_volumes_objects_are_counted_once(tmp_path):
    save(tmp_path, "a.ome.tif", balls((26, 40, 60), [(13, 20, 15), (13, 20, 32)], 10), "ZYX")
    result = evaluate(
        threshold_model(), tmp_path / "images", tmp_path / "objects", instances="cell"
    )
    assert result.objects == {"a.ome.tif": (2, 2, 2, 2, 0, 0)}


def test_so_are_those_of_a_volume_in_an_array():
    numbers = balls((26, 40, 60), [(13, 20, 15), (13, 20, 32)], 10)
    result = evaluate(
        threshold_model(), np.uint8((numbers > 0) * 200 + 20), numbers, instances="cell"
    )
    assert result.objects == {"image 0": (2, 2, 2, 2, 0, 0)}
