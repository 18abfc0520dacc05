"""Ways in which labels were lost, or given to the wrong class or image."""

import json
import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from studio_client import A, serving
from studio_scenes import SHAPE, TRUTH, at, halves, write_images

from imgfeat.annotations import load_labelled
from imgfeat.images.source_file import SourceFile
from imgfeat.labelling.labels_folder import LabelsFolder
from imgfeat.windows import Window

B = at("b.png")._asdict()
RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture
def photos(tmp_path):
    return write_images(tmp_path / "photos")


def as_trained(images, labels=None):
    """What training reads: for each image, the name of the class at each pixel of row 100."""
    found = load_labelled(images, labels or images.with_name("photos-labels"))
    assert found.failures == ()
    names = dict(zip(found.legend.numbers, found.legend.names, strict=True))
    rows = {each.name: each.labels.read(Window.whole(SHAPE))[100] for each in found.examples}
    return {
        name: {x: names[row[x]] for x in range(0, 300, 20) if row[x]} for name, row in rows.items()
    }


@pytest.mark.parametrize("restarts", [False, True])
def test_a_late_stroke_never_replaces_newer_work(photos, restarts):
    with serving(photos) as client:
        client.paint(1, 100, made=time.time() - 60)
        made = time.time() - 30
        client.paint(2, 40)
        if not restarts:
            assert client.paint(1, 40, made=made).status_code == 409
            assert client.paint(2, 100, made=made).status_code == 200  # over older work
    with serving(photos) as client:
        assert client.paint(1, 40, made=made).status_code == 409
        assert client.paint(0, 40, made=made).status_code == 409
        assert client.paint(1, 200, made=made).status_code == 200
        assert client.layer("labels")[100, [40, 200]].tolist() == [2, 1]


@pytest.mark.parametrize("away", ["photos/b.png", "photos-labels/b.png"])
def test_a_removed_class_leaves_no_pixels_to_a_new_one(photos, tmp_path, away):
    with serving(photos) as client:
        client.ask("add-class")
        client.paint(1, 40), client.paint(3, 100, B), client.paint(2, 260, B)
    (tmp_path / away).rename(tmp_path / "away")
    with serving(photos) as client:
        client.ask("remove-class", number=3)
    (tmp_path / "away").rename(tmp_path / away)
    with serving(photos) as client:
        client.ask("add-class")
        assert [each["number"] for each in client.get("state").json()["classes"]] == [1, 2, 4]
        assert client.layer("labels", B)[100, [100, 260]].tolist() == [0, 2]
    assert as_trained(photos)["b.png"] == {260: "Class 2"}


def test_a_class_that_the_first_edit_removes_keeps_its_number_too(photos, tmp_path):
    (tmp_path / "masks").mkdir()
    Image.fromarray(TRUTH.astype(np.uint8)).save(tmp_path / "masks/a.png")
    with serving(photos, tmp_path / "masks") as client:
        client.ask("remove-class", number=2), client.ask("add-class")
    Image.fromarray(TRUTH.astype(np.uint8)).save(tmp_path / "masks/b.png")
    with serving(photos, tmp_path / "masks") as client:
        assert [each["number"] for each in client.get("state").json()["classes"]] == [1, 3]
        assert np.array_equal(client.layer("labels", B), TRUTH == 1)


def test_a_folder_that_was_moved_is_written_again_whole(photos, tmp_path):
    with serving(photos) as client:
        client.paint(1, 40), client.paint(2, 260, B)
        client.ask("change-class", number=1, name="moss")
        client.session.folder.path.rename(tmp_path / "elsewhere")
        client.paint(1, 80)
        assert "written again" in client.get("state").json()["notices"][0]
    assert as_trained(photos) == {"a.png": {40: "moss", 80: "moss"}, "b.png": {260: "Class 2"}}
    assert as_trained(photos, tmp_path / "elsewhere")["a.png"] == {40: "moss"}


@pytest.mark.parametrize("restarts", [False, True])
def test_labels_stay_with_an_image_that_gets_a_namesake_or_is_moved(photos, restarts):
    def change_files():
        Image.fromarray(halves(9)).save(photos / "a.jpg")
        (photos / "day 2").mkdir()
        (photos / "b.png").rename(photos / "day 2/c.png")

    with serving(photos) as client:
        client.paint(1, 40), client.paint(2, 260, B)
        if not restarts:
            change_files()
            client.session.refresh()
            assert client.layer("labels", at("day 2/c.png")._asdict())[100, 260] == 2
            assert set(as_trained(photos)) == {"a.png", "day 2/c.png"}
    if restarts:
        change_files()
    with serving(photos) as client:
        assert client.get("state").json()["notices"] == []
        client.paint(2, 200, at("a.jpg")._asdict())
    assert as_trained(photos) == {
        "a.jpg": {200: "Class 2"},
        "a.png": {40: "Class 1"},
        "day 2/c.png": {260: "Class 2"},
    }


def test_finding_moved_images_of_one_size_reads_each_file_once(tmp_path, monkeypatch):
    names, reads, read = [f"{n}.bmp" for n in range(6)], [], SourceFile.read_content
    with serving(photos := write_images(tmp_path / "photos", names)) as client:
        for name in names[3:]:
            client.paint(1, 40, at(name)._asdict())
    photos.rename(tmp_path / "moving"), photos.mkdir(), (tmp_path / "moving").rename(photos / "day")
    monkeypatch.setattr(SourceFile, "read_content", lambda file: reads.append(file) or read(file))
    LabelsFolder(photos).close()
    assert set(as_trained(photos)) == {f"day/{name}" for name in names[3:]}
    assert len(reads) == len(names)


def test_the_labels_of_an_image_that_is_away_are_kept_and_stop_nothing(photos, tmp_path):
    with serving(photos) as client:
        client.two_classes(), client.paint(1, 80, B)
        (photos / "b.png").rename(tmp_path / "away")
        client.session.refresh()
        client.paint(1, 60)
        state = client.settled()
        assert state["live"]["ready"]
        assert "b.png has no image" in state["notices"][0]
        (tmp_path / "away").rename(photos / "b.png")
        client.session.refresh()
        assert client.layer("labels", B)[100, 80] == 1


def test_an_image_that_is_replaced_is_shown_afresh(photos):
    tile = A | {"level": 0, "row": 0, "col": 0}
    with serving(photos) as client:
        before = client.get("tile", params=tile).content
        Image.fromarray(255 - halves()).save(photos / "a.png")
        assert list(client.get("project").json()["versions"]) == [A["image"]]
        assert client.get("tile", params=tile).content != before


def test_a_label_file_that_failed_at_first_comes_in_once_it_is_mended(photos, tmp_path):
    def write(name, label, x):
        box = {"label": label, "points": [[x - 5, 0], [x + 5, 200]], "shape_type": "rectangle"}
        corner = box | {"label": "rock", "points": [[0, 0], [5, 5]]}
        (originals / f"{name}.json").write_text(
            json.dumps({"shapes": [box, corner], "imagePath": f"{name}.png"})
        )

    (originals := tmp_path / "drawn").mkdir()
    write("a", "moss", 40)
    (originals / "b.json").write_text("{")
    with serving(photos, originals) as client:
        assert "b.json" in client.get("state").json()["notices"][0]
        client.ask("change-class", number=1, name="lichen")
        client.paint(0, 40, width=50, points=[[40, 0], [40, 200]]), client.paint(1, 80, B)
    write("b", "moss", 260)
    with serving(photos, originals) as client:
        assert client.get("state").json()["notices"] == []
    assert as_trained(photos, tmp_path / "drawn-studio") == {
        "a.png": {},
        "b.png": {80: "lichen", 260: "lichen"},
    }


def test_a_file_name_that_is_not_unicode_keeps_its_labels(tmp_path):
    name = os.fsdecode(b"caf\xe9.png")
    photos = write_images(tmp_path / "photos", [name])
    with serving(photos) as client:
        assert client.paint(1, 40, at(name)._asdict()).status_code == 200
    with serving(photos) as client:
        assert client.layer("labels", at(name)._asdict())[100, 40] == 1


def test_a_folder_of_version_1_is_untouched_until_an_edit_and_then_loses_nothing(tmp_path):
    images, labels = (
        shutil.copytree(RELEASED / "v1" / n, tmp_path / n) for n in ("images", "painted")
    )
    before = {path.name: path.read_bytes() for path in labels.iterdir()}
    with serving(images, labels) as client:
        classes = client.get("state").json()["classes"]
        assert {path.name: path.read_bytes() for path in labels.iterdir()} == before
        client.ask("add-class")
    with serving(images, labels) as client:
        *kept, added = client.get("state").json()["classes"]
    assert (kept, added["number"]) == (classes, classes[-1]["number"] + 1)  # not the gap's number
    marker = json.loads((labels / ".studio.json").read_text())
    assert (marker["version"], marker["masks"]["c.png"]["image"]) == (2, "c.png")
    assert all((labels / name).read_bytes() == before[name] for name in ("a.png", "c.png"))
