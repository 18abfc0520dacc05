import shlex
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from studio_driver import LAPTOP, Painter, browser, find_browser, running_studio
from studio_scenes import agreement, write_images

pytestmark = pytest.mark.skipif(not find_browser(), reason="needs Chromium or Chrome on the PATH")

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def context():
    with browser() as chromium:
        yield chromium.new_context(viewport=LAPTOP)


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

        page.dblclick(".class:nth-child(1) .name")  # picks the class, then edits its name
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

        page.click("#train")
        painter.wait_for("prediction", "full-1")
        page.click("#save")
        page.keyboard.type("pores\n")
        page.wait_for_selector("#commands :text('pores.imgfeat')")
        command = shlex.split(page.inner_text("#commands code:nth-child(2)"))
        subprocess.run([sys.executable, "-m", *command], cwd=tmp_path, check=True)
        from_command = np.asarray(Image.open(tmp_path / command[-1] / "labels/a.png"))
        assert np.array_equal(painter.layer("prediction"), from_command)
    assert (process.returncode, painter.errors) == (0, [])
    assert all(url.startswith(address) for url in requested)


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
        first.page.wait_for_selector("#alarm:has-text('1 stroke is not saved')")
    port = address.split("/")[2].split(":")[1]
    with running_studio("photos", "--port", port, cwd=tmp_path) as (_, address):
        Painter(context, address).wait_for("labels", 1)
        assert saved_labels(tmp_path)[100, [20, 60, 100]].tolist() == [1, 1, 1]
    assert first.errors == second.errors == []
