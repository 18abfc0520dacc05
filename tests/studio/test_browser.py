import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image
from studio_client import serving
from studio_driver import LAPTOP, Painter, browser, find_browser, running_studio
from studio_scenes import TRUTH, agreement, write_images

from imgfeat import cli
from imgfeat.pipelines.checking.points import OTHER, SKIP, read_points

pytestmark = pytest.mark.skipif(not find_browser(), reason="needs Chromium or Chrome on the PATH")

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def chromium():
    with browser() as chromium:
        yield chromium


@pytest.fixture
def context(chromium):
    with chromium.new_context(viewport=LAPTOP) as context:
        yield context


def saved_labels(tmp_path):
    return np.asarray(Image.open(tmp_path / "photos-labels/a.png"))


def test_a_whole_job(context, tmp_path):
    write_images(tmp_path / "photos", ["a.png", f"b{MARKUP}.png"])
    requested = []
    context.on("request", lambda request: requested.append(request.url))
    with running_studio("photos", "--port", 0, cwd=tmp_path) as (process, address):
        painter = Painter(context, address)
        page = painter.page
        painter.stroke(1, (30, 20), (50, 100), (30, 180))
        painter.stroke(2, (270, 20), (250, 100), (270, 180))
        painter.wait_for("prediction", "live-2")
        assert agreement(painter.layer("prediction")) > 0.95
        red, green, blue = painter.colour_at((90, 100))
        assert red < green < blue  # the first class's sky blue, over a grey image

        page.keyboard.press("p")
        for corner in painter.on_screen([(60, 40), (120, 40), (120, 90)]):
            page.mouse.click(*corner)
        page.keyboard.press("Enter")
        painter.wait_for("labels", 3)
        assert saved_labels(tmp_path)[50, 110] == 2
        page.keyboard.press("Control+z")
        painter.wait_for("labels", 4)
        assert saved_labels(tmp_path)[50, 110] == 0

        page.click(".class:nth-child(1) .name")  # of another class; no key is a shortcut now
        page.keyboard.type(f"{MARKUP}\n")
        painter.wait_for("labels", 5)
        page.reload()
        painter.wait_for("labels", 5)
        assert np.array_equal(painter.layer("labels"), saved_labels(tmp_path))
        assert painter.layer("labels")[100, [50, 250]].tolist() == [1, 2]
        assert page.input_value(".class:nth-child(1) .name") == MARKUP
        assert page.inner_text("#gallery .card:nth-child(2)") == f"b{MARKUP}.png"

        page.keyboard.press("s")
        painter.drag((190, 60), (238, 108))
        page.click("#hits .card:has-text('onerror')")
        page.wait_for_selector("#gallery .card:nth-child(2)[aria-pressed=true]")
        page.keyboard.press("ArrowLeft")
        page.wait_for_selector("#gallery .card:nth-child(1)[aria-pressed=true]")

        page.click("#save")
        page.keyboard.type("pores")
        with page.expect_download() as download:
            page.click("#download")
        assert download.value.suggested_filename == "pores.imgfeat"
        page.click("#save")
        page.keyboard.type("pores\n")
        page.wait_for_selector("#commands :text('pores.imgfeat')")
        page.dblclick("#segment")
        page.wait_for_selector("#own-figures :text('Class 2')")
        with page.expect_popup() as report:
            page.click("#links :text('report.html')")
        assert report.value.evaluate("getComputedStyle(document.body).maxWidth") != "none"
        assert page.is_hidden("#toast")
        shutil.rmtree(tmp_path / "photos-results/pores-maps")
        page.reload()
        painter.wait_for_saved_model()
        command = shlex.split(page.inner_text("#commands code"))
        subprocess.run([sys.executable, "-m", *command], cwd=tmp_path, check=True)
        from_command = np.asarray(Image.open(tmp_path / command[-1] / "labels/a.png"))
        assert np.array_equal(painter.layer("prediction"), from_command)
        painter.stroke(1, (100, 60), (100, 120))  # which does not swap the model behind one's back
        page.wait_for_selector("#hint:has-text('does not follow your strokes')")
        assert page.inner_text("#segment") == "Segment all with “pores”"
    assert (process.returncode, painter.errors) == (0, [])
    assert all(url.startswith((address, "data:")) for url in requested)


def test_no_stroke_is_lost_to_a_second_tab_a_failed_save_or_a_kill(context, tmp_path):
    write_images(tmp_path / "photos")
    with running_studio("photos", "--port", 0, cwd=tmp_path) as (process, address):
        first, second = Painter(context, address), Painter(context, address)
        (tmp_path / "photos-labels").write_text("in the way")
        first.stroke(1, (20, 20), (20, 180))
        first.page.wait_for_selector("#alarm:has-text('cannot be written')")
        (tmp_path / "photos-labels").unlink()
        first.page.wait_for_selector("#saving[data-state=saved]")
        second.stroke(1, (60, 20), (60, 180))
        first.wait_for("labels", 2)
        process.kill()
        process.wait()
        assert saved_labels(tmp_path)[100, [20, 60, 100]].tolist() == [1, 1, 0]
        first.stroke(1, (100, 20), (100, 180))
        first.stroke(1, (140, 20), (140, 180))
        first.page.wait_for_selector("#alarm:has-text('2 strokes are not saved')")
        first.page.keyboard.press("Control+z")
        first.page.wait_for_selector("#alarm:has-text('1 stroke is not saved')")
        first.page.keyboard.press("Control+Shift+z")
        first.page.wait_for_selector("#alarm:has-text('2 strokes are not saved')")
    port = address.split("/")[2].split(":")[1]
    with running_studio("photos", "--port", port, cwd=tmp_path) as (_, address):
        third = Painter(context, address)
        third.wait_for("labels", 2)
        assert saved_labels(tmp_path)[100, [20, 60, 100, 140]].tolist() == [1, 1, 1, 1]

        first.stroke(1, (180, 20), (180, 180))  # this tab has the old address
        third.stroke(2, (180, 20), (180, 180))
        third.wait_for("labels", 3)
        third.page.reload()
        third.page.wait_for_selector("#conflict:has-text('1 unsent stroke in a.png')")
        assert saved_labels(tmp_path)[100, 180] == 2
        third.page.click("#apply-conflicts")
        third.wait_for("labels", 4)
        assert saved_labels(tmp_path)[100, 180] == 1
    assert first.errors == second.errors == third.errors == []


def test_correcting_through_a_dropped_connection(context, tmp_path):
    photos = write_images(tmp_path / "photos", ["a.png", "t10.png", "t2.png"])
    with running_studio("photos", "--port", 0, cwd=tmp_path) as (_, address):
        painter = Painter(context, address)
        page = painter.page
        assert page.locator("#gallery .card").all_inner_texts() == ["a.png", "t2.png", "t10.png"]
        page.keyboard.press("c")
        page.click("#opacity")
        page.keyboard.down(" ")
        painter.drag((200, 20), (210, 30))
        page.keyboard.up(" ")
        page.fill("#channels [type=number] >> nth=1", "200")
        page.click("#contrast-button")
        painter.stroke(1, (30, 20), (50, 180))
        painter.wait_for("labels", 1)  # the drag with Space has painted nothing

        context.set_offline(True)
        painter.stroke(2, (270, 20), (250, 180))
        page.keyboard.press("ArrowRight")
        page.wait_for_selector("#alarm:has-text('1 stroke is not saved')")
        context.set_offline(False)
        page.wait_for_selector("#gallery .card:nth-child(2)[aria-pressed=true]")
        painter.wait_for("prediction", "live-2")
        page.keyboard.press("Shift+A")
        page.wait_for_selector("#gallery .card:nth-child(2)[data-stage=accepted]")
        painter.wait_for("labels", 3)
        assert np.array_equal(painter.layer("labels"), painter.layer("prediction"))
        page.keyboard.press("v")
        page.wait_for_function("() => document.getElementById('hint').hidden")
        assert len(set(painter.colour_at((60, 100)))) == 1  # the grey image shows through
        assert painter.colour_at((60, 100))[0] > 60

        page.keyboard.press("n")
        painter.drag((200, 50), (260, 50), (260, 90), (200, 90))
        page.keyboard.press("x")
        painter.drag((230, 40), (230, 100))
        painter.wait_for("labels", 5)
        page.keyboard.press("r")
        page.wait_for_selector("#review[data-stage=reviewed]")
        objects = tifffile.imread(tmp_path / "photos-labels/.instances/t2.png.tif").squeeze()
        assert objects[70, [190, 210, 250]].tolist() == [0, 1, 2]

        write_images(photos, ["t3.png"])
        page.select_option("#stage-filter", "unlabelled")
        page.wait_for_selector("#gallery .card:has-text('t3.png') img[src]")
        assert page.locator("#gallery .card").all_inner_texts() == ["t3.png", "t10.png"]
        page.reload()
        page.wait_for_selector("#outlines[aria-pressed=true]")
        assert page.input_value("#channels [type=number] >> nth=1") == "200"
    assert painter.errors == []


def test_check_points_are_named_with_one_key_each_over_two_sittings(context, tmp_path):
    with serving(write_images(tmp_path / "photos")) as client:
        client.two_classes()
        model = client.ask("save", model="live").json()
    path = tmp_path / "points.csv"
    arguments = model, tmp_path / "photos", "-o", path, "--points", 20
    assert cli.run(["check", "sample", *map(str, arguments)]) == 0
    points = read_points(path).points
    keys = ["s", "0", *(str(TRUTH[point.y, point.x]) for point in points[2:5])]
    with running_studio("--points", path, "--port", 0) as (_, address):
        for sitting in range(2), range(2, 5):
            painter = Painter(context, address, ready="point")
            for at in sitting:
                painter.wait_for("point", points[at].number)
                painter.page.keyboard.press(keys[at])
            painter.wait_for("point", points[at + 1].number)
            assert painter.errors == []
        told = context.request.get(f"{address}api/project").json()["points"][0]
    assert set(told) == {"number", "image", "name", "plane", "x", "y", "answer"}
    answers = [SKIP, OTHER, *(f"Class {key}" for key in keys[2:]), ""]
    assert [point.answer for point in read_points(path).points[:6]] == answers
