import hashlib
import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
import tifffile
from dataset_scenes import add_scenes, contents, dataset_of, manifest_of, sets_of
from PIL import Image
from scipy import ndimage

from imgfeat.cli import run
from imgfeat.describing import Describer
from imgfeat.errors import ImgfeatError
from imgfeat.images import open_image, open_raster
from imgfeat.pipelines.dataset import build_dataset, entries, is_dataset, open_dataset
from imgfeat.pipelines.scheduling import Execution
from imgfeat.pipelines.splitting import counting, grouping
from imgfeat.windows import Window


def sample_from(folder, per_class=10**6, seed=0):
    with Execution(1) as execution:
        return open_dataset(folder).sample(per_class=per_class, seed=seed, execution=execution)


def mask(path):
    return np.asarray(Image.open(path))


@pytest.mark.parametrize(("count", "unit"), [(2, "strokes"), (6, "images")])
def test_the_folder_opens_without_imgfeat(tmp_path, count, unit):
    add_scenes(tmp_path, range(count))
    folder = dataset_of(tmp_path, samples=20).folder
    manifest, table = manifest_of(folder), pq.read_table(folder / "samples").to_pandas()
    assert (manifest["version"], manifest["unit"]) == (2, unit)
    assert list(table)[:6] == ["image", "row", "column", "label", "class", "split"]
    assert list(table)[6:] == manifest["features"]
    assert set(table.split) == {"learn", "validation", "test"}
    assert table.groupby(["image", "class", "split"]).size().max() == 20
    describer = Describer.from_json(json.dumps(manifest["describer"]))
    for entry in manifest["images"]:
        image = folder / entry["image"]["path"]
        labels, split = (
            mask(folder / entry["labels"]["path"]),
            mask(folder / entry["split"]["path"]),
        )
        assert entry["image"]["sha256"] == hashlib.sha256(image.read_bytes()).hexdigest()
        assert (labels == mask(tmp_path / "labels" / entry["name"])).all()
        assert ((labels > 0) == (split > 0)).all()
        rows = table[table.image == entry["name"]]
        at = rows.row.to_numpy(), rows.column.to_numpy()
        assert (labels[at] == rows.label).all()
        assert (np.array(["", "learn", "validation", "test"])[split[at]] == rows.split).all()
        expected = describer.at(open_raster(image), *at)
        assert rows[manifest["features"]].to_numpy() == pytest.approx(expected, abs=1e-3)
        for role, name in enumerate(["learn", "validation", "test", "buffer"], 1):
            assert sum(entry["pixels"].get(name, {}).values()) == (split == role).sum()


def test_training_draws_from_the_stored_split_whatever_its_seed(tmp_path):
    add_scenes(tmp_path, range(2))
    folder = dataset_of(tmp_path).folder
    for seed in (0, 1):
        points = sample_from(folder, 30, seed).points
        assert np.bincount(points.role).tolist()[1:4] == [60] * 3
        for example in range(2):
            own = points[points.example == example]
            assert (mask(folder / f"splits/{example}.png.png")[own.row, own.col] == own.role).all()


@pytest.mark.parametrize("count", [2, 6])
def test_added_images_leave_the_earlier_ones_untouched(tmp_path, count):
    add_scenes(tmp_path, range(count))
    folder = dataset_of(tmp_path, seed=5).folder
    files = [path for path in folder.glob("*/*") if path.name != "classes.txt"]
    before = [(path.stat().st_mtime_ns, path.read_bytes()) for path in files]
    add_scenes(tmp_path, range(10, 19))
    built = dataset_of(tmp_path)
    assert (built.reused, len(built.manifest.images)) == (count, count + 9)
    assert [(path.stat().st_mtime_ns, path.read_bytes()) for path in files] == before
    points = sample_from(folder).points
    assert np.mean(points.role[points.role < 4] == 1) == pytest.approx(0.6, abs=0.12)


def test_an_image_keeps_its_set_when_relabelled_renamed_copied_or_brought_back(tmp_path):
    add_scenes(tmp_path, range(10))
    before = sets_of(dataset_of(tmp_path).folder)
    first, second = (name for name, sets in before.items() if sets == ["test"])
    Image.fromarray(mask(tmp_path / "labels" / first)[::-1]).save(tmp_path / "labels" / first)
    for kind in ("images", "labels"):
        shutil.copy(tmp_path / kind / first, tmp_path / kind / "copy.png")
        (tmp_path / kind / second).rename(tmp_path / f"away-{kind}.png")
    assert second in dataset_of(tmp_path).notes[-1]
    assert len(list((tmp_path / "set/samples").iterdir())) == 10
    add_scenes(tmp_path, range(20, 24))
    dataset_of(tmp_path)
    for kind in ("images", "labels"):
        (tmp_path / f"away-{kind}.png").rename(tmp_path / kind / "back.png")
    after = sets_of(dataset_of(tmp_path).folder)
    assert after["copy.png"] == after["back.png"] == ["test"]
    assert all(after[name] == sets for name, sets in before.items() if name != second)
    assert (mask(tmp_path / f"set/labels/{first}.png") == mask(tmp_path / "labels" / first)).all()


def test_new_class_names_and_sample_counts_rewrite_the_files_but_not_the_split(tmp_path):
    add_scenes(tmp_path, range(2))
    folder = dataset_of(tmp_path).folder
    before = contents(folder / "splits")
    (tmp_path / "names.txt").write_text("moss\nrock\n")
    assert dataset_of(tmp_path, classes=tmp_path / "names.txt", samples=3).reused == 0
    table = pq.read_table(folder / "samples").to_pandas()
    assert set(table["class"]) == {"moss", "rock"}
    assert table.groupby(["image", "class", "split"]).size().max() == 3
    assert contents(folder / "splits") == before


def test_the_split_changes_only_on_request(tmp_path):
    add_scenes(tmp_path, range(10))
    before = sets_of(dataset_of(tmp_path).folder)
    with pytest.raises(ImgfeatError, match="--seed 0, and its split is fixed"):
        dataset_of(tmp_path, seed=1)
    add_scenes(tmp_path / "other", range(30, 36))
    with pytest.raises(ImgfeatError, match="10 images that these inputs lack"):
        build_dataset(tmp_path / "other/images", tmp_path / "other/labels", tmp_path / "set")
    assert sets_of(tmp_path / "set") == before
    assert sets_of(dataset_of(tmp_path, seed=1, fresh=True).folder) != before


def test_the_worker_count_and_a_cluster_change_no_byte(tmp_path):
    distributed = pytest.importorskip("distributed")
    add_scenes(tmp_path, range(3))
    expected = contents(dataset_of(tmp_path, workers=1).folder)
    assert contents(dataset_of(tmp_path, workers=3, fresh=True).folder) == expected
    with distributed.LocalCluster(
        n_workers=1, host="127.0.0.1", protocol="tcp", dashboard_address="127.0.0.1:0"
    ) as cluster:
        built = dataset_of(tmp_path, scheduler=cluster.scheduler_address, fresh=True)
    assert contents(built.folder) == expected


def test_a_dataset_moves_with_its_images_or_alone_with_copies(tmp_path):
    add_scenes(tmp_path / "here", range(2))
    dataset_of(tmp_path / "here")
    (tmp_path / "here").rename(tmp_path / "there")
    expected = sample_from(tmp_path / "there/set").points
    (tmp_path / "there/set").rename(tmp_path / "alone")
    with pytest.raises(ImgfeatError, match=r"0\.png.* is missing.*together"):
        open_dataset(tmp_path / "alone")
    (tmp_path / "alone").rename(tmp_path / "there/set")
    dataset_of(tmp_path / "there", copy=True)
    assert dataset_of(tmp_path / "there").reused == 2
    (tmp_path / "there/set").rename(tmp_path / "alone")
    shutil.rmtree(tmp_path / "there")
    assert (sample_from(tmp_path / "alone").points.role == expected.role).all()


@pytest.mark.parametrize("name", ["images/1.png", "set/splits/1.png.png", "set/labels/1.png.png"])
def test_a_changed_file_is_named_and_a_new_build_mends_it(tmp_path, name):
    add_scenes(tmp_path, range(6))
    before = sets_of(dataset_of(tmp_path).folder)
    Image.open(tmp_path / name).rotate(180).save(tmp_path / name)
    with pytest.raises(ImgfeatError, match=f"{name.removeprefix('set/')}.* has changed"):
        open_dataset(tmp_path / "set")
    assert dataset_of(tmp_path).reused >= 5
    assert len(open_dataset(tmp_path / "set").labelled.examples) == 6
    assert sets_of(tmp_path / "set") == before


@pytest.mark.parametrize("fresh", [False, True])
def test_nothing_of_the_users_is_overwritten(tmp_path, fresh):
    add_scenes(tmp_path, range(2))
    (tmp_path / "images/manifest.json").write_text('{"format": "mine"}')
    before = contents(tmp_path)
    for target in ("images", "images/0.png", "."):
        with pytest.raises(ImgfeatError, match="not a dataset, so it is left alone"):
            build_dataset(tmp_path / "images", tmp_path / "labels", tmp_path / target, fresh=fresh)
    assert contents(tmp_path) == before
    (dataset_of(tmp_path).folder / "splits/notes.txt").write_text("mine")
    dataset_of(tmp_path, fresh=fresh)
    assert (tmp_path / "set/splits/notes.txt").read_text() == "mine"


KILLED_BUILD = """
import os, pathlib, signal, sys
from imgfeat.pipelines.dataset import build_dataset
def kill(*_): os.kill(os.getpid(), signal.SIGKILL)
rename = pathlib.Path.rename
if sys.argv[1] == "swapping":
    pathlib.Path.rename = lambda path, to: kill() if path.name == "draft" else rename(path, to)
def progress(done, total):
    if sys.argv[1] == "writing" and done == total - 1: kill()
build_dataset("images", "labels", "set", progress=progress)
"""


@pytest.mark.parametrize("moment", ["writing", "swapping"])
def test_a_killed_build_leaves_the_old_dataset_or_none_and_the_next_carries_on(tmp_path, moment):
    add_scenes(tmp_path, range(5))
    before = contents(dataset_of(tmp_path).folder)
    add_scenes(tmp_path, range(5, 8))
    killed = subprocess.run([sys.executable, "-c", KILLED_BUILD, moment], cwd=tmp_path)
    assert killed.returncode == -signal.SIGKILL
    assert contents(tmp_path / "set") == (before if moment == "writing" else {})
    assert dataset_of(tmp_path).reused == 5
    assert sorted(path.name for path in tmp_path.iterdir()) == ["images", "labels", "set"]


def test_a_second_build_is_kept_out_and_a_cancelled_one_leaves_nothing(tmp_path):
    add_scenes(tmp_path, range(2))
    with pytest.raises(ImgfeatError, match="being built already"):
        dataset_of(tmp_path, progress=lambda done, total: dataset_of(tmp_path))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["images", "labels"]


def test_a_dataset_inside_its_inputs_is_not_read_as_one_of_them(tmp_path):
    add_scenes(tmp_path, range(2))
    for _ in range(2):
        built = build_dataset(tmp_path / "images", tmp_path / "labels", tmp_path / "labels/set")
    assert (built.reused, built.failures) == (2, ())


def test_the_thesis_split_holds_out_few_regions_and_parts_their_windows(tmp_path):
    add_scenes(tmp_path, [0], shape=(200, 240), dense=True)
    folder = dataset_of(tmp_path, split="thesis").folder
    split = mask(folder / "splits/0.png.png")
    learn, validation, test = (np.mean(split == role) for role in (1, 2, 3))
    assert learn > 0.7
    assert 0.1 > validation > test > 0
    assert ndimage.distance_transform_cdt(split != 1, "chessboard")[split == 3].min() == 9


def test_large_labels_are_read_and_stored_by_window(tmp_path, monkeypatch):
    add_scenes(tmp_path, [0], shape=(200, 240), dense=True)
    monkeypatch.setattr(counting, "_READ_SIDE", 64)
    monkeypatch.setattr(entries, "_MOST_PNG_PIXELS", 64**2)
    monkeypatch.setattr(entries, "_WRITTEN_SIDE", 48)
    folder = dataset_of(tmp_path).folder
    split, points = tifffile.imread(folder / "splits/0.png.tif"), sample_from(folder).points
    assert (tifffile.imread(folder / "labels/0.png.tif") == mask(tmp_path / "labels/0.png")).all()
    assert len(points) == split.size
    assert (split[points.row, points.col] == points.role).all()
    assert set(points.role) == {1, 2, 3, 4}


def test_planes_of_a_stack_and_pixels_without_data(tmp_path):
    add_scenes(tmp_path, [0], dense=True)
    labels = np.stack([mask(tmp_path / "labels/0.png")] * 2)
    stack = np.random.default_rng(0).random(labels.shape, np.float32)
    stack[:, :30] = np.nan
    for name, planes in ("stack.tif", stack), ("mask.tif", labels):
        tifffile.imwrite(tmp_path / name, planes, imagej=True, metadata={"axes": "ZYX"})
    folder = build_dataset(tmp_path / "stack.tif", tmp_path / "mask.tif", tmp_path / "set").folder
    table = pq.read_table(folder / "samples").to_pandas()
    assert set(table.image) == {"stack.tif#Z0", "stack.tif#Z1"}
    assert table.row.min() == 30
    assert not table.isna().any().any()
    second = open_dataset(folder).labelled.examples[1]
    assert second.raster.read(Window(40, 7, 41, 8)).values.item() == stack[1, 40, 7]


def test_the_command_names_a_bad_image_and_keeps_names_as_text(tmp_path, capsys):
    add_scenes(tmp_path, ["_0", "<b>é 1", "cut"])
    (tmp_path / "images/cut.png").write_bytes((tmp_path / "images/cut.png").read_bytes()[:900])
    (tmp_path / "names.txt").write_text("<script>\nrock\n")
    images, labels, folder, names = (
        str(tmp_path / name) for name in ("images", "labels", "set", "names.txt")
    )
    assert run(["dataset", "build", images, labels, "-o", folder, "--classes", names]) == 1
    out, err = capsys.readouterr()
    assert out.splitlines()[1].split()[:2] == ["<script>", "2"]
    assert "strokes were held out" in out
    assert "cut.png" in err
    page = (tmp_path / "set/index.html").read_text()
    assert "&lt;script&gt;" in page
    assert "&lt;b&gt;é 1.png" in page
    assert "<script>" not in page
    assert set(pq.read_table(f"{folder}/samples")["image"].to_pylist()) == {"_0.png", "<b>é 1.png"}
    assert is_dataset(tmp_path / "set")
    assert not is_dataset(tmp_path / "images")
    assert run(["dataset", "build", images, labels, "-o", folder, "--bank", "nope"]) == 2


def test_the_planes_of_a_stack_stay_together_once_there_are_enough_files(tmp_path):
    add_scenes(tmp_path / "plane", [0])
    strokes, rng = mask(tmp_path / "plane/labels/0.png"), np.random.default_rng(0)
    for kind in ("images", "labels"):
        (tmp_path / kind).mkdir()

    def save(kind, number, planes):
        path = tmp_path / kind / f"{number}.tif"
        tifffile.imwrite(path, np.array(planes), imagej=True, metadata={"axes": "TYX"})

    for number in range(6):
        save("images", number, rng.integers(0, 256, (5, *strokes.shape), np.uint8))
    for files, labelled in (5, 3), (6, 5):
        for number in range(files):
            save("labels", number, [strokes * (plane < labelled) for plane in range(5)])
        sets = sets_of(dataset_of(tmp_path, samples=1).folder)
        assert len(sets) == files * labelled
        assert len({(name.partition("#")[0], *held) for name, held in sets.items()}) == files
        assert {held for (held,) in sets.values()} == {"learn", "validation", "test"}


def test_a_project_moves_with_its_link_to_the_images(tmp_path):
    add_scenes(tmp_path / "store", range(2))
    (tmp_path / "project").mkdir()
    for kind in ("images", "labels"):
        (tmp_path / "project" / kind).symlink_to(tmp_path / "store" / kind)
    dataset_of(tmp_path / "project")
    (tmp_path / "project").rename(tmp_path / "store/deeper")
    assert len(open_dataset(tmp_path / "store/deeper/set").labelled.examples) == 2


@pytest.mark.parametrize(
    ("channels", "dtype"), [(1, "u2"), (2, "u1"), (3, "u1"), (3, "f8"), (4, "u1"), (5, "f4")]
)
def test_arrays_are_kept_in_the_dataset_exactly(tmp_path, channels, dtype):
    labels = np.repeat(np.array([[1, 2]], np.uint8), 40, axis=1).repeat(530, axis=0)
    image = np.random.default_rng(0).uniform(0, 255, (channels, *labels.shape)).astype(dtype)
    options = {"classes": ["a", "b"], "channel_axis": 0, "bank": "thesis", "samples": 1}
    build_dataset(image, labels, tmp_path / "set", **options)
    assert build_dataset(image, labels, tmp_path / "set", **options).reused == 1
    with pytest.raises(ImgfeatError, match="--fresh"):
        build_dataset(image[:, ::-1], labels, tmp_path / "set", **options)
    labelled = open_dataset(tmp_path / "set").labelled
    values, valid = labelled.examples[0].raster.read(Window.whole(labels.shape))
    assert (labelled.legend.names, values.dtype, valid) == (("a", "b"), image.dtype, None)
    assert (values == np.moveaxis(image, 0, 2)).all()
    assert [path.name for path in tmp_path.iterdir()] == ["set"]


def test_copies_bring_their_world_files(tmp_path):
    add_scenes(tmp_path, "a")
    for east in (100, 7000):
        (tmp_path / "images/a.pgw").write_text(f"2 0 0 -2 {east + 1} 199")
        built = dataset_of(tmp_path, copy=True, bank="thesis")
        place = open_image(built.folder / "images/a.png").georeference
        assert place.transform == (2, 0, east, 0, -2, 200)


def test_a_turned_copy_that_is_added_later_joins_its_original(tmp_path):
    add_scenes(tmp_path, range(6))
    dataset_of(tmp_path)
    for path in list(tmp_path.glob("*s/*.png")):
        Image.fromarray(np.rot90(mask(path))).save(path.with_stem(f"turned {path.stem}"))
    sets = sets_of(dataset_of(tmp_path).folder)
    assert all(sets[f"turned {number}.png"] == sets[f"{number}.png"] for number in range(6))


@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize("options", [{"join": "_w{channel}"}, {"stack": True}])
def test_an_image_of_several_files_is_checked_and_copied_whole(tmp_path, options, copy):
    add_scenes(tmp_path, ["a_w1", "a_w2"])
    labels = [mask(tmp_path / "labels/a_w1.png")] * (2 if "stack" in options else 1)
    tifffile.imwrite(tmp_path / "mask.tif", np.squeeze(labels), photometric="minisblack")
    paths = tmp_path / "images", tmp_path / "mask.tif", tmp_path / "set"
    build_dataset(*paths, copy=copy, samples=1, **options)
    assert build_dataset(*paths).reused == len(labels)
    if copy:
        shutil.rmtree(tmp_path / "images")
    examples = open_dataset(tmp_path / "set").labelled.examples
    assert [example.raster.channel_count for example in examples] == [2 // len(labels)] * len(
        labels
    )
    (second,) = tmp_path.glob("**/images/a_w2.png")
    Image.open(second).rotate(180).save(second)
    with pytest.raises(ImgfeatError, match="has changed"):
        open_dataset(tmp_path / "set")


@pytest.mark.parametrize("channels", [(), (2,), (3,)])
def test_a_volume_given_as_an_array_stays_one_volume(tmp_path, channels):
    volume = np.random.default_rng(0).integers(0, 999, (40, 50, 60, *channels), np.uint16)
    labels = np.zeros(volume.shape[:3], np.uint8)
    labels[[3, 4, 5, 30, 31, 32]] = np.indices((50, 60)).sum(axis=0) // 4 % 2 + 1
    built = build_dataset(volume, labels, tmp_path / "set", samples=1, pixel_size=(2, 1, 1))
    examples = open_dataset(built.folder).labelled.examples
    assert [grouping.place_in_volume(example) for example in examples] == [
        (z, 2) for z in (3, 4, 5, 30, 31, 32)
    ]
    assert (examples[3].raster.read(Window(0, 0, 50, 60)).values.squeeze() == volume[30]).all()
    assert len({entry.split.sha256 for entry in built.manifest.images}) == 1
