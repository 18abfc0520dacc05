import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from index_cases import assert_same, centred_in, held, save, stored_regions, striped
from textured import linear_model, save_scenes, scene

from imgfeat.cli import run
from imgfeat.engine.smoothing import Smoothing
from imgfeat.errors import ImgfeatError
from imgfeat.index import store
from imgfeat.pipelines.folders import runner
from imgfeat.pipelines.indexing import Changes, Index, describing, writing

NAMES = ["0.png", "1.png", "2.png", "deep/3.png", "deep/4.png"]
QUERY = scene(0)[0]


@pytest.fixture
def images(tmp_path):
    return save_scenes(tmp_path / "work/images", NAMES)


@pytest.fixture
def index(images):
    made = Index(images.parent / "db")
    assert made.add(images, model=linear_model()) == Changes(added=5)
    return made


def found(index):
    return sorted(hit.path.name for hit in index.query(QUERY, top=999))


def test_adding_again_skips_replaces_and_adds(index, images):
    before = held(index)
    assert index.add(images) == Changes(unchanged=5)
    shutil.copy(images / "2.png", images / "1.png")
    shutil.copy(images / "0.png", images / "new.png")
    assert index.add(images) == Changes(added=1, replaced=1, unchanged=4)
    assert_same(
        held(index), before | {("1.png",): before["2.png",], ("new.png",): before["0.png",]}
    )
    assert stored_regions(index) == index.info().regions
    assert index.add(images / "deep") == Changes(unchanged=2)
    assert index.info().sources == [str(images)]


def test_a_change_that_keeps_the_size_and_date_is_seen(tmp_path):
    index, path = Index(tmp_path / "db"), tmp_path / "a.bmp"
    for seed, changes in enumerate([Changes(added=1), Changes(replaced=1)]):
        os.utime(save(path, scene(seed)[0]), (1e9, 1e9))
        assert index.add(path, model=linear_model()) == changes


def test_a_change_to_a_file_that_is_read_with_an_image_is_seen(tmp_path):
    index, path = Index(tmp_path / "db"), save(tmp_path / "a.png", scene(0)[0])
    for metres, changes in (1, Changes(added=1)), (2, Changes(replaced=1)):
        path.with_suffix(".pgw").write_text(f"{metres}\n0\n0\n-{metres}\n0\n0\n")
        assert index.add(path, model=linear_model()) == changes
    path.with_suffix(".pgw").touch()
    assert index.add(path) == Changes(unchanged=1)


def test_an_unchanged_folder_loads_neither_the_tables_nor_the_model(index, images, tmp_path):
    linear_model().save(tmp_path / "m")
    call = ["index", "add", str(index.path), str(images), "--model", str(tmp_path / "m")]
    code = f"import sys, imgfeat.cli; imgfeat.cli.run({call})\n"
    code += "print({'lancedb', 'numba'} & {*sys.modules})"
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.splitlines() == ["0 added, 0 replaced, 5 unchanged, 0 removed, 0 failed", "set()"]


def test_sync_drops_what_is_gone_and_leaves_out_what_was_removed(index, images):
    (images / "0.png").unlink()
    assert index.remove(images / "deep") == Changes(removed=2)
    save_scenes(images, ["5.png"])
    assert index.sync() == Changes(added=1, unchanged=2, removed=1)
    assert found(index) == ["1.png", "2.png", "5.png"]
    assert index.add(images) == Changes(added=2, unchanged=3)
    assert "is not in" in index.remove(images / "0.png").failures[0].message


def test_many_paths_are_removed_at_once_and_stay_out(index, images):
    changes = index.remove(*(images / name for name in ("0.png", "deep/3.png", "deep", "no.png")))
    assert (changes.removed, [each.name for each in changes.failures]) == (3, [f"{images}/no.png"])
    assert index.sync() == Changes(unchanged=2)
    assert index.add(images / "deep") == Changes(added=2)


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_sync_keeps_a_folder_that_is_out_of_reach(index, images, leaves_mount_point):
    images.rename(images.with_name("unplugged"))
    if leaves_mount_point:
        images.mkdir()
    assert "is missing" in index.sync().failures[0].message
    with pytest.raises(ImgfeatError, match="is missing"):
        index.rebuild()
    assert len(found(index)) == 5
    assert index.remove(images) == Changes(removed=5)
    with pytest.raises(ImgfeatError, match="is empty"):
        index.query(QUERY)
    assert (index.info().images, stored_regions(index)) == (0, 0)


def test_an_index_and_its_images_can_be_copied_together(index, images, tmp_path):
    copy = shutil.copytree(images.parent, tmp_path / "a/b", copy_function=shutil.copy)
    moved = Index(copy / "db")
    assert moved.query(QUERY)[0].path == copy / "images/0.png"
    assert moved.add(copy / "images") == moved.sync() == Changes(unchanged=5)
    assert_same(held(moved), held(index))


def test_an_index_can_be_moved_alone(index, images, tmp_path):
    moved = Index(shutil.move(index.path, tmp_path / "elsewhere"))
    assert moved.query(QUERY)[0].path == images / "0.png"
    assert moved.sync() == Changes(unchanged=5)


def test_an_index_deep_inside_its_images_lists_each_once(images):
    index = Index(images / "deep/db")
    index.add(images / "deep", model=linear_model())
    assert index.add(images) == Changes(added=3, unchanged=2)
    assert index.sync() == Changes(unchanged=5)
    assert index.remove(images) == Changes(removed=5)


def test_a_name_that_is_not_text_survives(index, images, capsys):
    shutil.copy(images / "0.png", odd := images / os.fsdecode(b"caf\xe9\n'.png"))
    index.add(images)
    assert odd in {hit.path for hit in index.query(QUERY, top=2)}
    assert run(["index", "query", str(index.path), str(odd), "--top", "2"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 2


def test_two_models_are_never_mixed_and_rebuilding_changes_over_at_once(index, images):
    other, before = linear_model(smoothing=Smoothing((4, 8))), index.info()
    with pytest.raises(ImgfeatError, match=r"another model.*rebuild"):
        index.add(images, model=other)
    with pytest.raises(ImgfeatError, match="bank default"):
        index.add(images, bank="thesis")

    def cancel(done, total):
        assert (index.info().model, len(found(index))) == (before.model, 5)
        if done == 3:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        index.rebuild(model=other, progress=cancel)
    assert index.rebuild(model=other) == Changes(added=5)
    assert (index.info().model, len(found(index))) == (other.fingerprint, 5)
    assert index.info().shares != before.shares
    assert len(list(index.path.glob("data-*"))) == 1
    assert index.rebuild(bank="thesis").added == 5
    assert (index.info().model, index.info().bank) == (other.fingerprint, "thesis")


def test_bad_files_are_reported_and_the_rest_are_done(images, tmp_path, capsys):
    (images / "text.png").write_text("no picture")
    (images / "cut.png").write_bytes((images / "0.png").read_bytes()[:900])
    save(images / "deep.png", np.full((40, 40), 300, np.uint16))
    call = ["index", "add", str(tmp_path / "db"), str(images)]
    for counts in "5 added", "5 unchanged":
        assert run(call) == 1
        out, err = capsys.readouterr()
        assert counts in out
        assert [name in err for name in ("text.png", "cut.png", "deep.png")] == [True] * 3
        assert "images of this index are 8-bit" in err
    (images / "1.png").write_text("spoilt")
    assert len(Index(tmp_path / "db").add(images).failures) == 4
    assert "1.png" not in found(Index(tmp_path / "db"))


def test_wrong_calls_leave_folders_as_they_were(images, tmp_path):
    (tmp_path / "none").mkdir()
    (tmp_path / "bad.png").touch()
    before = sorted(tmp_path.rglob("*"))
    for db, source, message in [
        (images, tmp_path, "holds other things"),
        (images / "0.png", images, "holds other things"),
        (tmp_path / "db", tmp_path / "missing", "does not exist"),
        (tmp_path / "db", tmp_path / "none", "holds no images"),
        (tmp_path / "db", tmp_path / "bad.png", "is empty"),
    ]:
        with pytest.raises(ImgfeatError, match=message):
            Index(db).add(source)
    for call in Index.info, Index.sync, found:
        with pytest.raises(ImgfeatError, match="holds no index"):
            call(Index(tmp_path / "db"))
    assert sorted(tmp_path.rglob("*")) == before


def test_a_newer_format_is_refused(index, images):
    path = index.path / "index.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 3}))
    for call in found, Index.info, Index.rebuild, lambda index: index.add(images):
        with pytest.raises(ImgfeatError, match=r"format 3.*Upgrade"):
            call(index)


@pytest.mark.parametrize("lost", ["descriptor.safetensors", "regions.lance/data/*", "planes.lance"])
def test_lost_files_are_named_and_rebuilding_mends_them(index, lost):
    for path in index.path.glob(f"data-*/{lost}"):
        path.rename(path.with_name("lost"))
    with pytest.raises(ImgfeatError, match="rebuild"):
        found(Index(index.path))
    index.rebuild()
    assert len(found(index)) == 5


_KILLED_RUN = """
import os, signal, sys
from imgfeat.index.store import Store
from imgfeat.pipelines.indexing import writing
from imgfeat.pipelines.indexing import Index

step, calls = getattr(Store, sys.argv[3]), []
def dying(*arguments):
    step(*arguments)
    calls.append(1)
    if len(calls) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
setattr(Store, sys.argv[3], dying)
writing.COMMIT_SECONDS = 0
Index(sys.argv[1]).add(sys.argv[2])
"""


@pytest.mark.parametrize("after", ["append", "commit"])
def test_a_killed_run_loses_and_doubles_nothing(index, images, after):
    for seed, name in enumerate([*NAMES[:4], "x.png", "y.png"], 10):
        save(images / name, scene(seed)[0])
    twin = Index(shutil.copytree(index.path, index.path.with_name("twin")))
    before = held(index)
    twin.add(images)
    process = subprocess.run([sys.executable, "-c", _KILLED_RUN, index.path, images, after])
    assert process.returncode == -signal.SIGKILL

    survivor, wanted = Index(index.path), held(twin)
    assert stored_regions(survivor) > survivor.info().regions
    assert found(survivor) == [f"{number}.png" for number in range(5)]
    assert survivor.query(images / "0.png")[0].score == pytest.approx(1, abs=1e-4)
    done = {key: rows for key, rows in held(survivor).items() if (rows != before[key]).any()}
    assert 0 < len(done) < 4
    assert_same(done, {key: wanted[key] for key in done})
    assert survivor.add(images) == Changes(2, 4 - len(done), 1 + len(done))
    assert_same(held(survivor), wanted)
    assert stored_regions(survivor) == survivor.info().regions


def test_a_second_writer_is_refused(index, images):
    def intrude(done, total):
        with pytest.raises(ImgfeatError, match="Another run is writing"):
            Index(index.path).remove(images)
        intrusions.append(done)

    intrusions = []
    index.add(save_scenes(images, ["new.png"]), progress=intrude)
    assert intrusions
    assert len(found(index)) == 6


def test_a_reader_sees_whole_states_while_a_writer_replaces_and_tidies(index, images, monkeypatch):
    monkeypatch.setattr(writing, "COMMIT_SECONDS", 0)
    monkeypatch.setattr(store, "_MOST_UNTIDY_VERSIONS", 0)
    seen, stop = [], threading.Event()

    def read():
        while not stop.is_set():
            try:
                seen.append(found(index))
            except Exception as error:
                seen.append(error)

    reader = threading.Thread(target=read)
    reader.start()
    try:
        for turn in range(1, 4):
            for seed, name in enumerate(NAMES):
                save(images / name, scene(10 * turn + seed)[0])
            assert Index(index.path).add(images).replaced == 5
        Index(index.path).rebuild()
    finally:
        stop.set()
        reader.join()
    assert seen
    assert seen == [[f"{number}.png" for number in range(5)]] * len(seen)


def test_a_large_file_is_read_by_window_and_gives_the_same_regions(tmp_path, monkeypatch):
    box = (2100, 100, 64, 64)
    pixels = striped(0, box, (200, 2400))
    tifffile.imwrite(path := tmp_path / "wide.tif", pixels, tile=(64, 64))
    whole, windowed = Index(tmp_path / "whole"), Index(tmp_path / "windowed")
    whole.add(path, model=linear_model())
    monkeypatch.setattr(writing, "_MOST_TASK_PIXELS", 1000)
    monkeypatch.setattr("imgfeat.images.planes._SMALL_BYTES", 0)
    monkeypatch.setattr(writing, "COMMIT_SECONDS", 0)
    windowed.add(path, model=linear_model())
    assert_same(held(windowed), held(whole))
    assert centred_in(windowed.query(striped(1, (8, 8, 48, 48)), box=(16, 16, 32, 32))[0].box, box)
    (hit,) = windowed.query(path)
    assert (hit.box, hit.score) == ((0, 0, 2400, 200), pytest.approx(1, abs=1e-4))
    assert hit.shares["moss"] == pytest.approx((linear_model().segment(pixels) == 1).mean())


def test_a_large_file_that_fails_part_way_leaves_nothing(index, images, monkeypatch):
    tifffile.imwrite(
        path := images / "0.tif", scene(0, (64, 4000))[0], tile=(64, 64), compression=8
    )
    path.write_bytes(path.read_bytes()[:-9000] + bytes(9000))
    monkeypatch.setattr(writing, "_MOST_TASK_PIXELS", 100_000)
    monkeypatch.setattr("imgfeat.images.planes._SMALL_BYTES", 0)
    monkeypatch.setattr(writing, "COMMIT_SECONDS", 0)
    changes = index.add(save_scenes(images, ["z.png"]))
    assert replace(changes, failures=len(changes.failures)) == Changes(1, 0, 5, 0, 1)
    assert len(held(index)) == 6
    assert stored_regions(index) == index.info().regions


def test_an_index_that_outgrows_its_first_image_learns_from_them_all(tmp_path):
    images = save_scenes(tmp_path / "in", [f"{number}.png" for number in range(9)], (40, 40))
    grown, at_once = Index(tmp_path / "grown"), Index(tmp_path / "at once")
    grown.add(images / "0.png", model=linear_model())
    assert grown.add(images) == Changes(added=8, unchanged=1)
    at_once.add(images, model=linear_model())
    assert_same(held(grown), held(at_once))
    assert len(list(grown.path.glob("data-*"))) == 1


def test_an_outgrown_index_whose_first_folder_is_unplugged_keeps_it_and_says_so(tmp_path):
    index, names = Index(tmp_path / "db"), [f"{number}.png" for number in range(9)]
    index.add(save_scenes(tmp_path / "first", ["a.png"]), model=linear_model())
    (tmp_path / "first").rename(tmp_path / "unplugged")
    assert "rebuild" in index.add(save_scenes(tmp_path / "in", names, (40, 40))).notes[0]
    assert "a.png" in found(index)


def test_a_cluster_that_loses_a_worker_gives_the_local_index(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    images = save_scenes(tmp_path / "in", [f"{number}.png" for number in range(40)], (40, 40))
    save(images / "wide.png", scene(0, (40, 1400))[0])
    (images / "broken.png").write_text("no picture")
    monkeypatch.setattr(runner, "_BATCH_FILES", 1)
    local, remote, killed = Index(tmp_path / "local"), Index(tmp_path / "remote"), []
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:

        def kill(done, total):
            if done >= 3 and not killed:
                killed.append(cluster.workers[0].pid)
                os.kill(killed[0], signal.SIGKILL)

        address = cluster.scheduler_address
        changes = remote.add(images, model=linear_model(), scheduler=address, progress=kill)
    assert killed
    assert changes == local.add(images, model=linear_model())
    assert_same(held(remote), held(local))


def test_a_rebuild_in_which_most_images_fail_changes_nothing(index, images):
    save(images / "grey.png", scene()[0][..., 0])
    with pytest.raises(ImgfeatError, match=r"Most images failed.*in colour"):
        index.rebuild(model=linear_model(grey=True))
    assert (index.info().model, len(found(index))) == (linear_model().fingerprint, 5)


def test_files_behind_a_link_go_by_the_path_that_hits_show(index, images, tmp_path):
    (images / "linked").symlink_to(save_scenes(tmp_path / "outside", ["far.png"]))
    index.add(images)
    assert index.add(images / "linked") == Changes(unchanged=1)
    assert index.remove(images / "linked/far.png") == Changes(removed=1)


@pytest.mark.parametrize("channels", ["9", "1,2"])
def test_a_mistyped_option_costs_nothing(index, images, channels):
    with pytest.raises(ImgfeatError, match="None of the 5 images"):
        index.add(images, channels=channels)
    assert index.sync() == Changes(unchanged=5)


@pytest.mark.parametrize("call", ["add", "sync"])
def test_a_moved_file_keeps_its_regions_and_a_copy_gets_its_own(index, images, monkeypatch, call):
    before, described, describe = held(index), [], describing.describe
    (images / "deep").rename(images / "day2")
    shutil.copy(images / "0.png", images / "copy.png")
    monkeypatch.setattr(
        describing, "describe", lambda *call: described.append(call[2].path.name) or describe(*call)
    )
    changes = index.add(images) if call == "add" else index.sync()
    assert (changes, described) == (Changes(added=3, unchanged=3, removed=2), ["copy.png"])
    assert_same(held(index), before | {("copy.png",): before["0.png",]})
    assert index.query(images / "day2/3.png")[0].path == images / "day2/3.png"
    assert index.sync() == Changes(unchanged=6)


def test_a_deleted_file_gives_its_place_among_the_hits_to_the_next(index, images):
    for query in {"image": QUERY}, {"where": "moss >= 0"}:
        best, *rest = index.query(**query, top=4)
        best.path.unlink()
        assert index.query(**query, top=3) == rest


def test_a_file_that_changes_while_it_is_described_fails(index, images, monkeypatch):
    def interfere(*call):
        yield from describe(*call)
        save(images / "new.png", scene(9)[0])

    describe = describing.describe
    with monkeypatch.context() as patched:
        patched.setattr(describing, "describe", interfere)
        (failure,) = index.add(save_scenes(images, ["new.png"])).failures
    assert "new.png changed while" in failure.message
    assert (len(found(index)), stored_regions(index)) == (5, index.info().regions)
    assert index.add(images) == Changes(added=1, unchanged=5)


def test_a_disk_without_hard_links_gets_the_same_index(index, images, monkeypatch):
    def refuse(source, target):
        if source.is_relative_to(unlinkable):
            raise PermissionError(errno.EPERM, "Operation not permitted")

    def read_only_at_home(folder):
        """Lance links by itself, so it is kept from writing anywhere but in its working copy."""
        if not folder.is_relative_to(plain.path):
            return connect(folder)
        return SimpleNamespace(open_table=lambda name: ReadOnly(connect(folder).open_table(name)))

    class ReadOnly:
        def __init__(self, table):
            self.table = table

        def __getattr__(self, name):
            assert name not in ("add", "delete", "merge_insert", "optimize", "create_index")
            return getattr(self.table, name)

    plain, connect = Index(index.path.with_name("plain")), store._connect
    monkeypatch.setattr(os, "link", refuse)
    unlinkable = plain.path.anchor
    with pytest.raises(ImgfeatError, match=r"hard links.*TMPDIR"):
        plain.add(images, model=linear_model())
    unlinkable = plain.path
    monkeypatch.setattr(store, "_connect", read_only_at_home)
    monkeypatch.setattr(store, "_MOST_UNTIDY_VERSIONS", 0)
    assert plain.add(images, model=linear_model()) == Changes(added=5)
    assert_same(held(plain), wanted := held(index))
    (images / "0.png").unlink()
    assert plain.sync() == Changes(unchanged=4, removed=1)
    assert_same(held(plain), {key: rows for key, rows in wanted.items() if key != ("0.png",)})
    assert stored_regions(plain) == plain.info().regions


def test_the_contact_sheet_names_its_index_and_tells_files_of_one_name_apart(index, images):
    shutil.copy(images / "0.png", images / "deep/0.png")
    index.sync()
    index.write_sheet(page := images.with_name("hits.html"), index.query(QUERY, top=2))
    for text in " 0.png<", " deep/0.png<", str(index.path), linear_model().fingerprint[:12]:
        assert text in page.read_text()
