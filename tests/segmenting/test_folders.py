import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from textured import contents, linear_model, save_scenes, scene, stored, table

from imgfeat import ImgfeatError
from imgfeat.engine.smoothing import Smoothing
from imgfeat.files.own_folders import claims_in
from imgfeat.images import open_mask
from imgfeat.pipelines.folders import runner
from imgfeat.pipelines.folders.journal import Journal
from imgfeat.pipelines.folders.naming import output_stems, with_ending
from imgfeat.pipelines.segmenting import segment
from imgfeat.pipelines.segmenting.job import SegmentJob

JOURNAL = ".imgfeat/segment.jsonl"


@pytest.fixture
def images(tmp_path):
    return save_scenes(tmp_path / "in", ["a.png", "b.png", "deep/c.jpg"])


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


_parts = st.lists(
    st.sampled_from(["a", "A", "é", "e\u0301", ".png", ".PNG", ".ome", "~2"]), max_size=3
)
_names = st.builds(
    lambda folder, name, ending: folder + "a" + "".join(name) + ending,
    st.sampled_from(["", "", "a.png/", "A.PNG/", "a.png.png/"]),
    _parts,
    st.sampled_from([".png", ".PNG", ".tif"]),
)


@given(st.sets(_names, max_size=40).map(sorted))
def test_no_two_outputs_share_a_name_on_any_file_system(names):
    for ending in (".png", ".tif", ".ome.tif"):
        paths = [
            normalize("NFD", with_ending(stem, ending).lower()) for stem in output_stems(names)
        ]
        assert len(set(paths)) == len(names)
        assert not set(paths) & {path.rpartition("/")[0] for path in paths}


def test_running_again_skips_what_is_current_and_gives_the_same_files(images, out):
    segment(linear_model(), images, out, objects=True)
    before, time = contents(out), (out / "labels/a.png").stat().st_mtime_ns
    outcome = segment(linear_model(), images, out, tile=500, workers=1)
    assert (outcome.written, outcome.skipped) == (0, 3)
    assert (out / "labels/a.png").stat().st_mtime_ns == time
    (out / "labels/b.png").write_bytes(b"")
    (out / "objects/deep/c.csv").unlink()
    assert segment(linear_model(), images, out, objects=True).written == 2
    assert contents(out) == before


def test_a_changed_input_model_or_option_is_done_again(images, out, tmp_path):
    model = linear_model()
    segment(model, images, out)
    Image.fromarray(scene(9)[0]).save(images / "a.png")
    assert segment(model, images, out).written == 1
    assert np.array_equal(stored(out / "labels/a.png"), model.segment(scene(9)[0]))
    Image.new("L", (96, 72), 1).save(mask := tmp_path / "mask.png")
    options = {}
    for change in (
        {"overlay": True},
        {"min_area": 5},
        {"scale": 0.5},
        {"channels": "3,2,1"},
        {"mask": mask},
    ):
        options |= change
        assert segment(model, images, out, **options).written == 3
    Image.new("1", (96, 72), 0).save(mask)
    assert segment(model, images, out, **options).written == 3
    assert segment(linear_model(smoothing=Smoothing()), images, out, **options).written == 3


def test_a_world_file_that_comes_changes_or_goes_has_its_image_done_again(images, out):
    segment(linear_model(), images, out)
    for east in (500, 9000):
        (images / "a.pgw").write_text(f"2 0 0 -2 {east + 1} 0")
        assert segment(linear_model(), images, out).written == 1
        assert open_mask(out / "labels/a.tif").georeference.transform[2] == east
    (images / "a.pgw").unlink()
    assert segment(linear_model(), images, out).written == 1
    assert [path.name for path in (out / "labels").glob("a.*")] == ["a.png"]


def test_an_input_swapped_for_one_of_the_same_size_and_date_is_done_again(tmp_path, out):
    images = save_scenes(tmp_path / "in", ["a.bmp", "b.bmp"])
    for path in images.iterdir():
        os.utime(path, (1e9, 1e9))
    segment(linear_model(), images, out)
    (images / "b.bmp").replace(images / "a.bmp")
    assert segment(linear_model(), images, out).written == 1


def test_outputs_that_no_longer_match_the_labels_are_removed(images, out):
    segment(linear_model(), images, out, overlay=True)
    (out / "overlays/b.png").write_bytes(b"the user has drawn on this")
    segment(linear_model(), images, out, min_area=9)
    assert [name for name in contents(out) if name.startswith("overlays")] == ["overlays/b.png"]
    save_scenes(images, ["a.jpg"])
    segment(linear_model(), images, out, min_area=9)
    names = sorted(path.name for path in (out / "labels").glob("*.png"))
    assert names == ["a.jpg.png", "a.png.png", "b.png"]


@pytest.mark.parametrize("inside", ["in/results", "in"])
def test_outputs_inside_the_input_folder_are_not_read(images, tmp_path, inside):
    segment(linear_model(), images, images / "earlier", overlay=True)
    for _ in range(2):
        outcome = segment(linear_model(), images, tmp_path / inside, overlay=True)
        assert (outcome.done, outcome.failures) == (3, ())


@pytest.mark.parametrize("given_as", ["folder", "file", "link", "mask", "whole"])
def test_an_earlier_output_given_as_input_is_not_overwritten(images, out, tmp_path, given_as):
    segment(linear_model(), images, out, overlay=True)
    (links := tmp_path / "links").mkdir()
    (links / "a.png").symlink_to(out / "overlays/a.png")
    source = {"folder": out / "overlays", "file": out / "labels/a.png", "link": links, "whole": out}
    mask = out / "labels/a.png" if given_as == "mask" else None
    before = contents(out)
    with pytest.raises(ImgfeatError, match=r"is an input|holds no images"):
        segment(linear_model(), source.get(given_as, images), out, mask=mask)
    assert contents(out) == before


@pytest.mark.parametrize("name", ["labels/a.png", "summary.csv", "report.html"])
def test_a_users_own_files_are_not_overwritten(images, out, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("a week of work")
    with pytest.raises(ImgfeatError, match="was not written by imgfeat"):
        segment(linear_model(), images, out)
    assert contents(out) == {name: b"a week of work"}


def test_two_runs_cannot_share_a_folder(images, out):
    with Journal(out, "segment"), pytest.raises(ImgfeatError, match="Another run"):
        segment(linear_model(), images, out)


def test_batches_that_run_long_hand_their_files_back(tmp_path, out, monkeypatch):
    images = save_scenes(tmp_path / "in", [f"{number}.png" for number in range(60)], (8, 8))
    monkeypatch.setattr(runner, "_BATCH_SECONDS", 0)
    seen = []
    assert segment(linear_model(), images, out, progress=lambda *at: seen.append(at)).written == 60
    assert (seen[0], seen[-1], seen) == ((0, 60), (60, 60), sorted(seen))
    assert len(table(out / "summary.csv")) == 60


@pytest.mark.parametrize("reason", [KeyboardInterrupt, ImgfeatError])
def test_cancelling_within_a_large_image_leaves_no_file(images, out, monkeypatch, reason):
    def cancel(done, total):
        if done == 3:
            raise reason

    monkeypatch.setattr(SegmentJob, "most_pixels_in_a_task", 0)
    with pytest.raises(reason):
        segment(linear_model(), images / "a.png", out, tile=16, uncertainty=True, progress=cancel)
    assert contents(out) == {}


@pytest.mark.parametrize("tile", [None, 32])
def test_a_full_disk_stops_the_run_and_leaves_no_partial_file(images, out, monkeypatch, tile):
    def fill_disk(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(Path, "write_bytes", fill_disk)
        with pytest.raises(OSError, match="is full"):
            segment(linear_model(), images, out, tile=tile)
    assert contents(out) == {}
    assert segment(linear_model(), images, out).written == 3


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_run_that_is_killed_carries_on_to_the_same_result(tmp_path, out, ending):
    images = save_scenes(tmp_path / "in", [f"{number}.png" for number in range(80)], (20, 20))
    linear_model().save(model := tmp_path / "model")
    script = (
        "import imgfeat, signal, sys; signal.signal(2, signal.default_int_handler);"
        "imgfeat.segment(*sys.argv[1:], workers=2,"
        f"progress=lambda done, total: done > 10 and signal.raise_signal({ending:d}))"
    )
    killed = subprocess.run([sys.executable, "-c", script, model, images, out], capture_output=True)
    assert killed.returncode == -ending
    (out / "labels/.0123456789abcdef.draft").write_text("half")
    with (out / JOURNAL).open("a") as journal:
        journal.write('["79.png", "7')
    assert 10 < segment(model, images, out).skipped < 80
    assert segment(model, images, out).skipped == 80
    segment(model, images, tmp_path / "unbroken")
    assert contents(out) == contents(tmp_path / "unbroken")


def test_the_journal_does_not_grow_without_end(images, out):
    for min_area in range(8):
        segment(linear_model(), images, out, min_area=min_area)
    assert len((out / JOURNAL).read_bytes().splitlines()) <= 8


def test_a_newer_journal_is_refused(images, out):
    (out / JOURNAL).parent.mkdir(parents=True)
    (out / JOURNAL).write_text('{"version": 3}\n')
    with pytest.raises(ImgfeatError, match="newer imgfeat"):
        segment(linear_model(), images, out)


_json = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.just("claims"), inner),
)


@given(st.lists(st.binary() | _json.map(lambda value: json.dumps(value).encode())))
def test_damage_to_the_journal_costs_only_the_damaged_lines(tmp_path_factory, lines):
    out = tmp_path_factory.mktemp("out")
    (out / JOURNAL).parent.mkdir()
    whole = [b'{"claims": ["labels"]}', b'["a.png", "a", "origin", {}, null]']
    (out / JOURNAL).write_bytes(b"\n".join(lines + whole + lines))
    with Journal(out, "segment") as journal:
        assert journal.find("a.png").stem == "a"
    assert "labels" in claims_in(out)
