"""A run never costs the user a result, and never repeats work that still holds."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from textured import contents, linear_model, save_scenes, scene, stored, table

from imgfeat import ImgfeatError, segment, write_features
from imgfeat.cli import run
from imgfeat.pipelines.folders import runner
from imgfeat.pipelines.folders.journal import Journal, model_of
from imgfeat.pipelines.folders.ownership import OutputFolder
from imgfeat.pipelines.segmenting.job import SegmentJob

SHAPE = 24, 32


def save(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(scene(seed, SHAPE)[0]).save(path)
    return path.parent


@pytest.fixture
def images(tmp_path):
    return save_scenes(tmp_path / "work/day1", ["a.png", "b.png", "deep/c.bmp"], SHAPE)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "work/maps"


def correct(path):
    with Image.open(path) as picture:
        picture.paste(5, (0, 0, 9, 9))
        picture.paste(1, (9, 0, 18, 9))
        picture.save(path)
    return path.read_bytes()


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "A.png"])
def test_another_image_does_not_replace_the_maps_of_one_of_its_name(images, out, name):
    segment(linear_model(), images, out, objects=True)
    before, day2 = contents(out), save(images.with_name("day2") / name, 7)
    with pytest.raises(ImgfeatError, match=rf"day1/a.png, and .*day2/{name}.*--overwrite"):
        segment(linear_model(), day2, out)
    assert contents(out) == before
    assert segment(linear_model(), images, out, objects=True).skipped == 3

    assert segment(linear_model(), day2, out, overwrite=True).written == 1
    labels = stored(out / f"labels/{Path(name).stem}.png")
    assert np.array_equal(labels, linear_model().segment(day2 / name))
    assert not (out / "objects/a.csv").exists()
    assert (out / "objects/b.csv").read_bytes() == before["objects/b.csv"]


def test_maps_are_kept_though_the_other_image_would_get_another_stem(images, out):
    segment(linear_model(), images, out)
    save(images.with_name("day2") / "a.bmp", 8)
    with pytest.raises(ImgfeatError, match="another image"):
        segment(linear_model(), save(images.with_name("day2") / "a.png", 7), out)


def test_a_link_that_now_leads_to_another_folder_is_another_folder(images, out):
    (latest := images.with_name("latest")).symlink_to(images)
    segment(linear_model(), latest, out)
    save(images / "a.png", 9)
    assert segment(linear_model(), images, out).written == 1
    latest.unlink()
    latest.symlink_to(save(images.with_name("day2") / "a.png", 7))
    with pytest.raises(ImgfeatError, match="another image"):
        segment(linear_model(), latest, out)


def test_other_names_and_deleted_maps_stand_in_nobodys_way(images, out):
    segment(linear_model(), images, out)
    (out / "labels/a.png").unlink()
    save(images.with_name("day2") / "new.png", 8)
    assert segment(linear_model(), save(images.with_name("day2") / "a.png", 7), out).written == 2
    assert (out / "labels/b.png").exists()


def test_features_of_another_image_are_not_replaced(images, out):
    day2 = save(images.with_name("day2") / "a.png", 7)
    linear_model().save(model := out.with_name("model"))
    write_features(images, out, model=model)
    before, call = contents(out), ["features", str(day2), "-o", str(out), "--model", str(model)]
    assert (run(call), contents(out)) == (2, before)
    assert run([*call, "--overwrite"]) == 0
    assert contents(out)["features/a.ome.tif"] != before["features/a.ome.tif"]


@pytest.mark.parametrize("options", [[], ["--min-area", "9"]])
def test_a_corrected_map_is_kept_and_named_and_the_rest_are_done(images, out, capsys, options):
    linear_model().save(model := out.with_name("model"))
    call = ["segment", str(model), str(images), "-o", str(out)]
    run(call)
    corrected = correct(out / "labels/a.png")
    save(images / "new.png", 7)
    assert run([*call, *options]) == 1
    assert "labels/a.png is not as imgfeat wrote it" in capsys.readouterr().err
    assert (out / "labels/a.png").read_bytes() == corrected
    assert [row["image"] for row in table(out / "summary.csv")] == [
        "b.png",
        "deep/c.bmp",
        "new.png",
    ]
    assert run([*call, "--overwrite"]) == 0
    assert np.array_equal(stored(out / "labels/a.png"), linear_model().segment(images / "a.png"))


def test_a_class_list_follows_the_model_until_it_is_edited(images, out):
    model, listed = linear_model(), out / "labels.classes.txt"
    classes = tuple(each._replace(name=f"new {each.number}") for each in model.legend.classes)
    renamed = replace(model, legend=replace(model.legend, classes=classes))
    segment(model, images, out)
    first = listed.read_text()
    assert not segment(renamed, images, out).failures
    listed.write_text(edited := listed.read_text().replace("new", "my"))
    assert "my" in edited
    for each in renamed, model:
        outcome = segment(each, images, out)
        (failure,) = outcome.failures
        assert "labels.classes.txt is not as imgfeat wrote it" in failure.message
        assert (outcome.done, listed.read_text()) == (3, edited)
    assert not segment(model, images, out, overwrite=True).failures
    assert listed.read_text() == first


def test_a_map_that_is_corrected_or_put_there_during_the_run_is_kept(images, out):
    segment(linear_model(), images, out)
    save(images / "new.png", 7)
    kept = {}

    def edit(done, total):
        if not kept:
            kept["labels/a.png"] = kept["labels/new.png"] = correct(out / "labels/a.png")
            shutil.copy(out / "labels/a.png", out / "labels/new.png")

    outcome = segment(linear_model(), images, out, min_area=9, progress=edit)
    assert [failure.name for failure in outcome.failures] == ["a.png", "new.png"]
    assert kept.items() < contents(out).items()


@pytest.mark.parametrize("step", [(Journal, "add"), (OutputFolder, "publish")])
def test_a_run_that_dies_while_replacing_a_map_does_not_take_it_for_corrected(
    images, out, monkeypatch, step
):
    def die(*_):
        raise KeyboardInterrupt

    segment(linear_model(), images, out, overlay=True)
    with monkeypatch.context() as patched:
        patched.setattr(*step, die)
        with pytest.raises(KeyboardInterrupt):
            segment(linear_model(), images, out, overlay=True, scale=0.5)
    assert model_of(out) == linear_model().fingerprint
    outcome = segment(linear_model(), images, out, overlay=True, min_area=9)
    assert (outcome.written, outcome.failures) == (3, ())


def test_maps_stay_if_a_worker_wrote_to_a_disk_of_its_own(images, out, monkeypatch):
    def elsewhere(job, *arguments):
        return work(replace(job, out=out.with_name("private")), *arguments)

    segment(linear_model(), images, out)
    before, work = contents(out), SegmentJob.run
    monkeypatch.setattr(SegmentJob, "run", elsewhere)
    outcome = segment(linear_model(), images, out, min_area=9)
    assert ["every worker shares" in each.message for each in outcome.failures] == [True] * 3
    assert contents(out)["labels/a.png"] == before["labels/a.png"]


def test_maps_whose_records_a_power_cut_lost_are_known_by_their_content(images, out):
    segment(linear_model(), images, out)
    journal = out / ".imgfeat/segment.jsonl"
    journal.write_text(journal.read_text().splitlines()[0])
    assert segment(linear_model(), images, out).written == 3


@pytest.mark.parametrize("zarr", [False, True])
@pytest.mark.parametrize("how", ["moved", "copied without dates", "images alone", "maps alone"])
def test_moving_redoes_nothing(images, out, tmp_path, how, zarr):
    Image.new("L", SHAPE[::-1], 1).save(out.with_name("mask.png"))
    options = {"uncertainty": True, "zarr": zarr, "mask": out.with_name("mask.png")}
    segment(linear_model(), images, out, **options)
    there, summary = tmp_path / "there", contents(out)["summary.csv"]
    if how == "images alone":
        images = images.rename(there)
    elif how == "maps alone":
        out = out.rename(there)
    else:
        if how == "moved":
            out.parent.rename(there)
        else:
            shutil.copytree(out.parent, there, copy_function=shutil.copyfile)
        images, out, options["mask"] = there / "day1", there / "maps", there / "mask.png"
    outcome = segment(linear_model(), images, out, **options)
    assert (outcome.written, outcome.skipped) == (0, 3)
    assert contents(out)["summary.csv"] == summary
    save(images / "a.png", 9)
    assert segment(linear_model(), images, out, **options).written == 1


@pytest.mark.parametrize("most_pixels", [0, 10**6])
@pytest.mark.parametrize("what", ["image", "mask", "dates"])
def test_an_input_that_changes_while_it_is_read_fails(images, out, monkeypatch, what, most_pixels):
    image, mask, work = images / "deep/c.bmp", out.with_name("mask.png"), SegmentJob.run
    Image.new("L", SHAPE[::-1], 1).save(mask)
    segment(linear_model(), image, out)
    before = contents(out)["labels/c.png"]

    def interfere(*arguments):
        for done, part in enumerate(work(*arguments)):
            yield part
            if done == 0:
                dates = image.stat().st_atime_ns, image.stat().st_mtime_ns
                if what == "image":
                    save(image, 9)
                if what == "mask":
                    Image.new("L", SHAPE[::-1], 0).save(other := mask.with_name("other.png"))
                    other.replace(mask)
                os.utime(image, ns=dates)

    monkeypatch.setattr(SegmentJob, "run", interfere)
    monkeypatch.setattr(SegmentJob, "most_pixels_in_a_task", most_pixels)
    outcome = segment(linear_model(), image, out, tile=16, mask=mask, workers=1)
    messages = [failure.message for failure in outcome.failures]
    assert ["changed while" in message for message in messages] == [True] * (what != "dates")
    maps = {name: data for name, data in contents(out).items() if name.endswith("c.png")}
    assert maps == {"labels/c.png": before}


def test_a_drive_that_numbers_no_files_is_no_reason_to_refuse(images, out, monkeypatch):
    def unnumbered(*arguments, **options):
        status = stat(*arguments, **options)
        named = {key: getattr(status, key) for key in dir(status) if key.endswith("_ns")}
        return os.stat_result((status.st_mode, 0, *status[2:]), named)

    stat = os.stat
    segment(linear_model(), images / "a.png", out)
    monkeypatch.setattr(os, "stat", unnumbered)
    assert segment(linear_model(), images / "a.png", out).skipped == 1
    with pytest.raises(ImgfeatError, match="is an input"):
        segment(linear_model(), out / "labels/a.png", out)


@pytest.mark.parametrize("processes_fail", [False, True])
def test_many_small_files_go_to_processes_and_give_the_same_maps(
    tmp_path, monkeypatch, processes_fail
):
    images = save_scenes(tmp_path / "in", [f"{number}.png" for number in range(12)], (8, 8))
    (images / "broken.png").write_text("no picture")
    segment(linear_model(), images, tmp_path / "threads")
    opened, open_image = [], runner.open_image
    monkeypatch.setattr(runner, "open_image", lambda *at: opened.append(at[0]) or open_image(*at))
    monkeypatch.setattr(runner, "_TRIAL_FILES", 4)
    monkeypatch.setattr(runner, "_LEAST_TRIALS", 1)
    monkeypatch.setattr(runner, "_PROCESS_START_SECONDS", -1e3)
    if processes_fail:
        monkeypatch.setattr(runner, "WorkerProcesses", lambda *_: 1 / 0)
    assert segment(linear_model(), images, tmp_path / "processes", workers=2).written == 12
    assert contents(tmp_path / "processes") == contents(tmp_path / "threads")
    assert len(opened) == (13 if processes_fail else 5)  # the trial, and the broken file again
