import json
import mimetypes
import shlex
from contextlib import closing
from functools import partial
from io import BytesIO
from threading import Event

import numpy as np
import pytest
import tifffile
from PIL import Image
from studio_client import A, Client, serving
from studio_scenes import SHAPE, at, halves, with_strokes, write_images

import imgfeat
from imgfeat import cli
from imgfeat.labelling.labels_folder import LabelsFolder
from imgfeat.options import ReadOptions
from imgfeat.studio.routes import application
from imgfeat.studio.server import Server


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
    server = Server(partial(application, idle.session), 0)
    assert server.address.startswith(f"http://127.0.0.1:{server.port}/")
    with pytest.raises(imgfeat.ImgfeatError, match="--port"):
        Server(partial(application, idle.session), server.port)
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


def test_a_stack_s_contrast_suits_all_planes_and_channels_keep_their_colours(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 100, (9, 3, 40, 60), np.uint16)
    pixels[4:] *= 50
    tifffile.imwrite(tmp_path / "cells.tif", pixels, imagej=True, metadata={"axes": "ZCYX"})
    cells = {"image": at("cells.tif").image}
    with serving(tmp_path / "cells.tif") as client:
        assert client.get("image", params=cells).json()["channels"][0]["highest"] == 4950
        assert client.get("image", params=cells | {"plane": 1}).json()["channels"][0]["white"] < 100
        asked = cells | {"level": 0, "row": 0, "col": 0, "shown": "[[1, 0, 99], [2, 0, 99]]"}
        tile = np.asarray(Image.open(BytesIO(client.get("tile", params=asked).content)))
    assert np.abs(tile - np.moveaxis(pixels[0], 0, 2) / 99 * [0, 255, 255]).max() <= 0.51


def test_cuts_are_the_volume_s_own_rows_and_columns(tmp_path):
    volume = np.stack([halves(seed) for seed in range(12)]).reshape(2, 6, *SHAPE)
    tifffile.imwrite(tmp_path / "v.ome.tif", volume, metadata={"axes": "TZYX"})
    second = at("v.ome.tif", 7)._asdict()
    with serving(tmp_path / "v.ome.tif") as client:
        client.two_classes(second | {"plane": 8})
        xz = second | {"x": 0, "y": 50, "width": 300, "height": 1, "depth": 4}
        yz = second | {"x": 40, "y": 10, "width": 1, "height": 100, "depth": 4}

        def cut(kind, line):
            answer = client.get("cut", params=line | {"kind": kind})
            if kind == "picture":
                return np.asarray(Image.open(BytesIO(answer.content)))[..., 0]
            return np.frombuffer(answer.content, np.uint8).reshape(4, -1)

        assert np.array_equal(cut("picture", xz), volume[1, 1:5, 50])
        assert np.array_equal(cut("picture", yz), volume[1, 1:5, 10:110, 40])
        assert cut("labels", yz)[:, 50].tolist() == [0, 1, 0, 0]
        planes = [client.layer("prediction", second | {"plane": 7 + z}) for z in range(4)]
        assert np.array_equal(cut("prediction", xz), np.array(planes)[:, 50])
        assert client.get("cut", params=xz | {"kind": "labels", "depth": 6}).status_code == 400


def test_a_folder_of_slices_is_painted_as_one_volume(tmp_path):
    slices = write_images(tmp_path / "scans/core", [f"s{n}.png" for n in (1, 2, 3)]).parent
    with closing(LabelsFolder(slices, options=ReadOptions(stack=True))) as folder:
        ((image, name),) = folder.collection.names.items()
        folder.save(painting := with_strokes(folder.painting, at(name, 2), (1, 40), (2, 260)))
    with serving(slices, options=ReadOptions(stack=True)) as client:
        assert client.session.painting == painting
        assert client.get("image", params={"image": image}).json()["stack"] == {"Z": 3}
        assert client.get("state").json()["commands"]["live"]["lines"][0].endswith("--stack")


def test_scripts_are_served_as_scripts_whatever_the_system_calls_them(idle):
    mimetypes.add_type("text/plain", ".js")
    answer = Client(idle.session).get("../main.js")
    assert answer.headers["content-type"].startswith("text/javascript")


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
    assert (client.session.out / "live-copy-maps/labels/b.png").exists()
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


def test_the_gallery_and_the_index_follow_images_that_come_move_and_go(client):
    root, box = client.session.collection.root, {"x": 200, "y": 60, "width": 48, "height": 48}

    def hits():
        assert client.ask("search", **A, **box).json() is None
        assert "up to date" in client.finished()["job"]["message"]
        return {hit["name"] for hit in client.ask("search", **A, **box).json()["hits"]}

    assert "b.png" in hits()
    before = client.get("state").json()["images"]
    (root / "b.png").rename(root / "moved.png")
    Image.fromarray(halves(5)).save(root / "new.png")
    state = client.state_when(lambda state: state["images"] > before)  # nobody asks it to look
    assert "up to date" not in state["job"]["message"]
    names = [name for _, name in client.get("project").json()["images"]]
    assert names == ["a.png", "moved.png", "new.png"]
    assert hits() - {"a.png"} == {"moved.png", "new.png"}


def test_label_files_among_the_images_are_pointed_out(tmp_path):
    shapes = [{"label": "moss", "points": [[1, 1], [9, 1], [9, 9]], "shape_type": "polygon"}]
    shapes.append(shapes[0] | {"label": "rock", "points": [[21, 1], [29, 1], [29, 9]]})
    photos = write_images(tmp_path / "photos")
    (photos / "a.json").write_text(json.dumps({"shapes": shapes, "imagePath": "a.png"}))
    with serving(photos) as client:
        (notice,) = client.get("state").json()["notices"]
    assert notice.endswith(f"imgfeat studio {photos} {photos}")
    with serving(photos, photos) as client:
        assert client.get("state").json()["classes"][0]["name"] == "moss"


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
