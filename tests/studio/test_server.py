import json
import shlex
from contextlib import contextmanager
from io import BytesIO
from threading import Event

import numpy as np
import pytest
import tifffile
from PIL import Image
from starlette.testclient import TestClient
from studio_scenes import at, write_images

import imgfeat
from imgfeat import cli
from imgfeat.labelling.labels_folder import LabelsFolder
from imgfeat.pipelines.studio_session.session import StudioSession
from imgfeat.studio.routes import application
from imgfeat.studio.server import Server

A = at("a.png")._asdict()


class Client(TestClient):
    def __init__(self, session):
        super().__init__(application(session, "secret"), "http://127.0.0.1:8377/secret/api/")
        self.session = session

    def ask(self, name, /, **body):
        return self.post(name, json=body)

    def paint(self, label, x, place=A):
        key = f"{label} {x} {self.session.editor.revision.number}"
        return self.ask("paint", **place, key=key, label=label, width=5, points=[[x, 20], [x, 180]])

    def state_when(self, holds):
        state = self.get("state").json()
        for _ in range(100):
            if holds(state):
                return state
            state = self.get("state", params={"after": state["count"]}).json()
        pytest.fail(f"The state stayed {state}")

    def settled(self):
        return self.state_when(lambda state: state["live"]["revision"] == state["revision"])

    def finished(self):
        return self.state_when(lambda s: s["job"]["state"] not in ("running", "cancelling"))

    def layer(self, kind, place=A, **span):
        span = {"level": 0, "row": 0, "col": 0, "rows": 1, "cols": 1} | span
        answer = self.get("layer", params={"kind": kind, **place, **span})
        return np.frombuffer(answer.content, np.uint8).reshape(-1, int(answer.headers["x-width"]))


@contextmanager
def serving(images):
    with StudioSession(LabelsFolder(images)) as session:
        yield Client(session)


@pytest.fixture
def client(tmp_path):
    with serving(write_images(tmp_path / "my photos")) as client:
        yield client


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    with serving(write_images(tmp_path_factory.mktemp("studio") / "photos")) as client:
        yield client


@pytest.mark.parametrize("path", ["/", "/api/state", "/main.js", "/wrong/api/state", "/sécret/"])
def test_nothing_is_served_without_the_token(idle, path):
    assert idle.get(f"http://127.0.0.1:8377{path}").status_code == 403


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),  # a tunnel
        ({"Host": "studio.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "http://127.0.0.1:9000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin_are_checked(idle, headers, status):
    assert idle.post("undo", json={}, headers=headers).status_code == status


def test_it_listens_on_loopback_and_names_a_taken_port(idle):
    server = Server(idle.session, 0)
    assert server.address.startswith(f"http://127.0.0.1:{server.port}/")
    with pytest.raises(imgfeat.ImgfeatError, match="--port"):
        Server(idle.session, server.port)
    server.should_exit = True


def test_images_are_served_by_id_alone(idle):
    assert idle.get("thumbnail", params=A).headers["content-type"] == "image/png"
    for name in "a.png", str(idle.session.collection.root / "a.png"):
        assert idle.get("thumbnail", params={"image": name}).status_code == 400


@pytest.mark.parametrize(
    "fault",
    [{"label": 9}, {"plane": 1}, {"points": []}, {"width": None}, {"points": [[1e300, 0]]}],
)
def test_a_bad_stroke_is_refused_for_good(idle, fault):
    stroke = {**A, "key": "k", "label": 1, "width": 3, "points": [[5, 5]]} | fault
    answer = idle.ask("paint", **stroke)
    assert (answer.status_code, list(answer.json())) == (400, ["error"])
    assert not idle.session.folder.path.exists()


def test_a_failed_save_is_reported_and_succeeds_later(client):
    client.session.folder.path.write_text("in the way")
    failed = client.paint(1, 40)
    assert failed.status_code == 503
    assert "my photos-labels cannot be written" in failed.json()["error"]
    assert not client.layer("labels").any()
    client.session.folder.path.unlink()
    assert client.paint(1, 40).status_code == 200
    assert client.layer("labels")[100, 40] == 1


def test_tiles_show_the_chosen_channels_and_contrast_at_every_level(tmp_path):
    pixels = np.random.default_rng(0).integers(30_000, 30_255, (5, 1100, 600), np.uint16)
    tifffile.imwrite(tmp_path / "cells.tif", pixels, imagej=True, metadata={"axes": "CYX"})
    asked = at("cells.tif")._asdict() | {"shown": json.dumps([[3, 30_000, 30_255]])}
    expected = pixels[3] - 30_000.0
    with serving(tmp_path / "cells.tif") as client:
        channels = client.get("image", params=asked).json()["channels"]
        assert [round(each["black"], -1) for each in channels] == [30_000] * 5
        for (level, row, col), part in {
            (0, 2, 1): expected[1024:, 512:],
            (2, 0, 0): expected.reshape(275, 4, 150, 4).mean(axis=(1, 3)),
        }.items():
            tile = client.get("tile", params=asked | {"level": level, "row": row, "col": col})
            assert np.abs(np.asarray(Image.open(BytesIO(tile.content)))[..., 0] - part).max() < 0.6


def test_a_file_s_own_pyramid_serves_coarse_tiles_and_thumbnails(tmp_path):
    with tifffile.TiffWriter(tmp_path / "slide.tif", ome=True) as writer:
        writer.write(np.full((2101, 1301), 10, np.uint8), subifds=1, tile=(256, 256))
        halves = np.repeat(np.array([100, 200], np.uint8), [256, 269])
        writer.write(np.tile(halves[:, None], 325), subfiletype=1, tile=(256, 256))
    asked = at("slide.tif")._asdict() | {"shown": "[[0, 0, 255]]", "col": 0}
    with serving(tmp_path / "slide.tif") as client:

        def grey(name, **more):
            return np.asarray(Image.open(BytesIO(client.get(name, params=asked | more).content)))

        assert grey("tile", level=1, row=1)[[0, -1], 0, 0].tolist() == [10, 10]
        assert grey("tile", level=2, row=0)[[250, 260], 0, 0].tolist() == [100, 200]
        assert grey("tile", level=2, row=1).shape == (14, 326, 3)
        assert grey("tile", level=3, row=0)[[125, 130], 0, 0].tolist() == [100, 200]
        assert grey("thumbnail")[[0, -1], 0, 0].tolist() == [100, 200]


def test_thumbnails_show_the_channels_that_an_image_opens_with(tmp_path):
    pixels = np.zeros((5, 40, 60), np.uint16)
    pixels[1, :20], pixels[4, 20:] = 900, 900
    tifffile.imwrite(tmp_path / "cells.tif", pixels, imagej=True, metadata={"axes": "CYX"})
    with serving(tmp_path / "cells.tif") as client:
        picture = client.get("thumbnail", params=at("cells.tif")._asdict()).content
    assert np.asarray(Image.open(BytesIO(picture)))[[0, -1], 0].tolist() == [[0, 255, 0], [0, 0, 0]]


def test_the_overlay_is_the_model_s_own_map_at_any_zoom(tmp_path):
    rng = np.random.default_rng(0)
    pixels = (rng.random((700, 1100)) * np.where(np.arange(1100) % 300 < 150, 40, 250)).astype("u1")
    Image.fromarray(pixels).save(tmp_path / "a.png")
    with serving(tmp_path / "a.png") as client:
        client.paint(1, 40), client.paint(2, 260), client.settled()
        model = client.session.model("live")
        whole = model.segment(pixels)
        assert np.array_equal(client.layer("prediction", row=1, col=1, cols=2), whole[512:, 512:])
        assert np.array_equal(client.layer("prediction", level=2), whole[::4, ::4])
        doubt = client.layer("uncertainty") / 255
        assert np.abs(doubt - model.uncertainty(pixels)[:512, :512]).max() < 0.01


def test_saving_never_replaces_another_model(client):
    client.paint(1, 40), client.paint(2, 260), client.settled()
    client.ask("change-class", number=1, name="pores")
    first = client.ask("save", model="live", name="model").json()
    assert imgfeat.load(first).legend.names == ("pores", "Class 2")
    kept = imgfeat.load(first).fingerprint
    client.paint(1, 90), client.settled()
    for name in "model", "model.imgfeat", "../model", "":
        assert client.ask("save", model="live", name=name).status_code == 400
    client.ask("segment", model="live")
    assert client.finished()["job"]["state"] == "done"
    assert (client.session.out / "model-2-maps/labels/b.png").exists()
    assert imgfeat.load(first).fingerprint == kept


def test_a_job_shows_progress_stands_alone_and_can_be_cancelled(idle):
    resume = Event()

    def work(progress):
        progress(1, 3)
        resume.wait()
        progress(2, 3)
        return "finished", ()

    idle.session.jobs.start("train", work)
    assert idle.state_when(lambda state: state["job"]["done"])["job"]["total"] == 3
    assert "Another job" in idle.ask("search", **A, x=1, y=1, width=9, height=9).json()["error"]
    idle.ask("cancel")
    resume.set()
    assert idle.finished()["job"]["state"] == "cancelled"


def test_search_builds_the_index_and_agrees_with_its_command(client, capsys):
    box = {"x": 200, "y": 60, "width": 48, "height": 48}
    assert client.ask("search", **A, **box).json() is None
    assert client.finished()["job"]["state"] == "done"
    found = client.ask("search", **A, **box).json()
    best = found["hits"][0]
    assert best["box"][0] >= 140
    place = dict(zip(box, best["box"], strict=True), image=best["image"])
    assert client.get("crop", params=place).headers["content-type"] == "image/png"
    assert cli.run([*shlex.split(found["command"])[1:], "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert [hit["box"] for hit in printed] == [hit["box"] for hit in found["hits"]]
