"""Saved models, their maps, and the command lines that the page shows."""

import os
from pathlib import Path
from threading import Event

import numpy as np
import pytest
import tifffile
from PIL import Image
from studio_client import A, serving
from studio_scenes import TRUTH, at, halves, write_discs, write_images

import imgfeat
from imgfeat import cli
from imgfeat.annotations import load_labelled
from imgfeat.options import ReadOptions
from imgfeat.pipelines import training
from imgfeat.pipelines.studio_session import session as session_module


@pytest.fixture
def photos(tmp_path):
    return write_images(tmp_path / "my photos", ["a.png", "day 2/a.png"])


@pytest.fixture
def quick_training(monkeypatch):
    train = training.train
    monkeypatch.setattr(
        training, "train", lambda *given, **more: train(*given, **more | {"quick": True})
    )


def contents(folder):
    kinds = ".imgfeat", ".png", ".csv"
    return {p: p.read_bytes() for p in folder.rglob("*") if p.suffix in kinds and p.is_file()}


def run_job(client, name, **body):
    assert client.ask(name, **body).status_code == 200
    state = client.finished()
    assert state["job"]["state"] == "done", state["job"]
    return state


def map_in(command):
    return np.asarray(Image.open(Path(command[command.index("-o") + 1], "labels/a.png")))


@pytest.mark.usefixtures("quick_training")
def test_the_lines_make_what_is_on_screen_and_replace_nothing(photos):
    with serving(photos) as client:
        client.two_classes()
        run_job(client, "train"), run_job(client, "segment", model="full")
        before = contents(client.session.out)
        client.paint(2, 120)
        assert client.get("state").json()["full"]["current"] is False
        assert np.array_equal(
            map_in(client.run_commands("full")), client.layer("prediction", model="full")
        )
        assert run_job(client, "train")["full"]["name"] == "model-2"
        assert np.array_equal(
            map_in(client.run_commands("full")), client.layer("prediction", model="full")
        )
        models = ["model-3", "model-2", "model"]
        assert [name for _, name in client.get("state").json()["models"]] == models
    assert before.items() <= contents(client.session.out).items()


@pytest.mark.usefixtures("quick_training")
def test_the_lines_work_before_the_first_edit_of_existing_labels(photos, tmp_path):
    (tmp_path / "masks").mkdir()
    Image.fromarray(TRUTH.astype(np.uint8)).save(tmp_path / "masks/a.png")
    with serving(photos, tmp_path / "masks") as client:
        assert (map_in(client.run_commands("live")) == TRUTH).mean() > 0.9
        assert not client.session.folder.path.exists()


def test_maps_have_the_present_names_and_never_another_model_s_folder(photos):
    with serving(photos) as client:
        out = client.session.out
        client.two_classes(), client.ask("save", model="live", name="pores")
        run_job(client, "segment", model="full")
        first = contents(out / "pores-maps")
        client.paint(1, 90), client.ask("change-class", number=1, name="=pore")
        state = run_job(client, "segment", model="full")
        assert state["maps"]["folder"] == "pores-2-maps"
        assert client.get("figures").json()["classes"] == ["=pore", "Class 2"]
        (out / "pores.imgfeat").unlink()
        client.settled(), client.ask("save", model="live", name="pores")
        assert run_job(client, "segment", model="live")["maps"]["folder"] == "pores-maps-2"
        assert contents(out / "pores-maps") == first


def test_a_class_that_takes_a_removed_one_s_name_keeps_its_own_figures(photos):
    with serving(photos) as client:
        client.two_classes(), client.ask("save", model="live")
        share = (client.layer("prediction") == 1).mean()
        client.ask("remove-class", number=2), client.ask("change-class", number=1, name="Class 2")
        run_job(client, "segment", model="full")
        found = client.get("figures", params=A).json()
    assert found["classes"] == ["Class 2", "Class 2-2"]
    assert found["rows"][0]["shares"] == pytest.approx([share, 1 - share])


def test_an_image_whose_name_is_not_unicode_has_its_figures(tmp_path):
    name = os.fsdecode(b"=caf\xe9.png")
    with serving(write_images(tmp_path / "photos", ["a.png", name])) as client:
        client.two_classes(), run_job(client, "segment", model="live")
        assert [row["name"] for row in client.get("figures").json()["rows"]] == [name, "a.png"]


def test_results_show_at_once_though_the_page_looked_while_their_folder_was_empty(
    photos, monkeypatch
):
    def look_first(model, images, out, **options):
        out.mkdir()
        client.session._maps_folder.cache_clear()  # as the watcher does
        client.session.maps_of(client.session.models.opened)
        return imgfeat.segment(model, images, out, **options)

    monkeypatch.setattr(session_module, "segment", look_first)
    monkeypatch.setattr(session_module, "_SECONDS_BETWEEN_LOOKS", 600)
    with serving(photos) as client:
        client.two_classes()
        assert run_job(client, "segment", model="live")["maps"]["folder"] == "live-copy-maps"


def test_a_labels_folder_among_the_images_is_trained_on_and_never_segmented(photos):
    with serving(photos, photos / "labels") as client:
        client.two_classes()
        assert "maps of 2 images" in run_job(client, "segment", model="live")["job"]["message"]
    for labels in photos / "labels", photos:
        assert [each.name for each in load_labelled(photos, labels).examples] == ["a.png"]


def test_results_are_served_for_each_image_and_only_from_the_maps_folder(photos):
    with serving(photos) as client:
        client.two_classes()
        assert client.ask("segment", model="live").status_code == 200  # a double click
        assert {"report.html", "summary.csv"} <= set(
            run_job(client, "segment", model="live")["maps"]["files"]
        )
        other = at("day 2/a.png")._asdict()
        (row,) = client.get("figures", params=other).json()["rows"]
        assert row["name"] == "day 2/a.png"
        assert row["shares"][0] == pytest.approx((client.layer("prediction", other) == 1).mean())
        report = client.get("../maps/report.html")
        assert "default-src 'none'" in report.headers["content-security-policy"]
        assert client.get("../maps/labels/day 2/a.png").status_code == 200
        assert client.get("../maps/..%2Flive-copy.imgfeat").status_code == 404
        summary = client.session.out / "live-copy-maps/summary.csv"
        summary.write_text(summary.read_text().replace(",", ";"))
        assert "another program" in client.get("figures").json()["error"]


@pytest.mark.usefixtures("quick_training")
def test_the_live_model_and_one_trained_on_reviewed_objects_both_count(tmp_path):
    def counts(which):
        assert "objects.csv" in run_job(client, "segment", model=which)["maps"]["files"]
        return client.get("figures", params=A).json()["rows"][0]["counts"]

    with serving(write_discs(tmp_path / "photos")) as client:
        client.paint_discs()
        assert counts("live") == [None, 6]
        client.correct("accept", box=[0, 0, 300, 200]), client.correct("review")
        run_job(client, "train")
        assert counts("full") == [None, 6]


@pytest.mark.usefixtures("quick_training")
def test_each_plane_and_cut_shows_the_full_model_s_map_of_the_whole_volume(tmp_path):
    volume = np.stack([np.roll(halves(z), 8 * z, axis=1)[:40] for z in range(6)])
    tifffile.imwrite(path := tmp_path / "v.ome.tif", volume, metadata={"axes": "ZYX"})
    planes = [at(path.name, z)._asdict() | {"model": "full"} for z in range(6)]
    with serving(path) as client:
        client.two_classes(at(path.name, 2)._asdict()), run_job(client, "train")
        model = imgfeat.load(client.session.models.opened.path)
        assert model.needs_volume
        whole = model.segment(path)
        assert set(np.unique(whole)) == {1, 2}
        assert np.array_equal([client.layer("prediction", plane) for plane in planes], whole)
        line = {"kind": "prediction", "x": 0, "y": 9, "width": 300, "height": 1, "depth": 6}
        assert client.get("cut", params=planes[0] | line).content == whole[:, 9].tobytes()
        line |= {"x": 165, "y": 0, "width": 1, "height": 40, "depth": 4}
        assert client.get("cut", params=planes[2] | line).content == whole[2:, :, 165].tobytes()


def test_label_next_gives_the_page_the_plane_that_it_judged(tmp_path):
    photos = write_images(tmp_path / "photos", ["a.png"])
    volume = np.stack([halves(z) for z in range(5)])
    volume[2] = np.random.default_rng(0).normal(105, 12, TRUTH.shape)  # like neither class
    tifffile.imwrite(photos / "v.ome.tif", volume, metadata={"axes": "ZYX"})
    with serving(photos) as client:
        client.two_classes()
        state = client.state_when(lambda now: now["feedback"]["revision"] == now["revision"])
        ((image, plane, uncertainty),) = state["feedback"]["suggestions"]
        assert (image, plane) == at("v.ome.tif", 2)
        shown = [client.layer("uncertainty", {"image": image, "plane": z}) for z in range(5)]
        agrees = [abs(each.mean() / 255 - uncertainty) < 0.005 for each in shown]
        assert agrees == [z == plane for z in range(5)]


def test_a_restart_shows_the_last_model_and_finishes_its_maps(photos, monkeypatch):
    started = Event()

    def endless(*_, progress, **__):
        while True:
            started.set(), progress(0, 1), Event().wait(0.01)

    with monkeypatch.context() as patch, serving(photos) as client:
        patch.setattr(session_module, "segment", endless)
        client.two_classes(), client.ask("save", model="live", name="first")
        shown = client.layer("prediction")
        client.paint(2, 120), client.settled(), client.ask("save", model="live", name="second")
        listed = {name: key for key, name in client.get("state").json()["models"]}
        client.ask("open-model", id=listed["first"]), client.ask("segment", model="full")
        assert started.wait(60)
    with serving(photos) as client:
        assert client.finished()["maps"]["folder"] == "first-maps"
        assert np.array_equal(client.layer("prediction", model="full"), shown)
    with serving(photos) as client:
        assert client.get("state").json()["job"] is None


def test_a_model_from_elsewhere_is_accepted_by_class_name(photos, tmp_path):
    with serving(photos) as client:
        (
            client.ask("change-class", number=1, name="smooth"),
            client.ask("change-class", number=2, name="rough"),
        )
        client.two_classes()
        model = Path(client.ask("save", model="live").json())
    with serving(write_images(tmp_path / "new"), model=model) as client:
        assert [each["name"] for each in client.get("state").json()["classes"]] == [
            "smooth",
            "rough",
        ]
    (tmp_path / "masks").mkdir()
    (tmp_path / "masks/classes.txt").write_text("rough\nsmooth\n")
    with serving(tmp_path / "new", tmp_path / "masks", model=model) as client:
        seen = f"full-{client.get('state').json()['full']['version']}"
        client.correct("accept", seen=seen, box=[0, 0, 300, 200])
        assert np.array_equal(client.layer("labels"), 3 - client.layer("prediction", model="full"))
    with (
        pytest.raises(imgfeat.ImgfeatError, match=r"a\.png"),
        serving(photos, model=photos / "a.png"),
    ):
        pass


def test_a_gain_serves_the_given_model_and_its_copies_alone(photos, tmp_path, capsys):
    with serving(photos) as client:
        client.two_classes()
        model, wanted = Path(client.ask("save", model="live").json()), client.layer("prediction")
    (deep := tmp_path / "deep").mkdir()
    Image.fromarray(halves().astype(np.uint16) * 16).save(deep / "a.png")
    with serving(deep, model=model) as client:
        asked = A | {"kind": "prediction", "model": "full", "level": 0, "row": 0, "col": 0}
        assert (
            "--gain" in client.get("layer", params=asked | {"rows": 1, "cols": 1}).json()["error"]
        )
    with serving(deep, model=model, gain=1 / 16) as client:
        assert np.array_equal(client.layer("prediction", model="full"), wanted)
        state = run_job(client, "segment", model="full")
        assert (state["job"]["failed"], state["maps"]["folder"]) == (0, "live-copy-maps")
        assert np.array_equal(map_in(line := client.run_commands("full")), wanted)
        assert line[-2:] == ["--gain", "0.0625"]
        assert "1 already current" in "".join(capsys.readouterr())
        client.ask("save", model="full", name="copy")
        assert np.array_equal(map_in(line := client.run_commands("full")), wanted)
        assert "--gain" not in line
        client.two_classes(), client.ask("save", model="live")
        assert client.session.model("full").gain is None
    assert cli.run(["studio", str(deep), "--gain", "2"]) == 2
    assert "Give --model" in capsys.readouterr().err


@pytest.mark.parametrize("count", [5, 257])  # the second opens only with a choice
def test_a_model_that_is_opened_reads_the_channels_that_it_learned_from(tmp_path, count):
    bands = np.zeros((count, 40, 300), np.uint8)
    bands[0], bands[1] = halves()[:40], np.roll(halves()[:40], 30, axis=1)
    tifffile.imwrite(path := tmp_path / "a.ome.tif", bands, metadata={"axes": "CYX"})
    place, maps = at(path.name)._asdict(), {}
    for channel in "12":
        with serving(path, options=ReadOptions(channels=channel)) as client:
            client.two_classes(place), client.ask("save", model="live", name=channel)
            maps[channel] = client.layer("prediction", place)
    assert not np.array_equal(*maps.values())
    with serving(path) as client:
        state = client.get("state").json()
        assert (state["notices"], len(state["labelled"])) == ([], 1)
        assert np.array_equal(client.layer("prediction", place, model="full"), maps["2"])
        for key, name in state["models"][::-1]:
            assert client.ask("open-model", id=key).status_code == 200
            assert np.array_equal(client.layer("prediction", place, model="full"), maps[name])
            assert run_job(client, "segment", model="full")["job"]["failed"] == 0
            (written,) = (client.session.out / f"{name}-maps/labels").iterdir()
            assert np.array_equal(Image.open(written), maps[name])
