"""The dataset of format 2 and the points file still open. Mend the code, never the fixtures."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from dataset_scenes import manifest_of, sets_of

import imgfeat
from imgfeat.pipelines.dataset import open_dataset
from imgfeat.pipelines.splitting.notes import describe_split
from imgfeat.windows import Window

STORED = Path(__file__).parent


def test_version_2_keeps_its_groups_and_objects():
    dataset = open_dataset(STORED / "v2/dataset")
    assert dataset.split.groups == {f"p{n}_{v}.png": f"p{n}_a.png" for n in "123" for v in "ab"}
    assert describe_split(dataset.split).startswith(
        "Whole images were held out: 2 of 6 for the test"
    )
    assert [
        c.name for c in dataset.labelled.legend.classes if c.number in dataset.labelled.instances
    ] == ["cell"]
    for example in dataset.labelled.examples:
        numbers = example.objects.read(Window.whole((24, 32)))
        assert dict(zip(*np.unique(numbers, return_counts=True), strict=True)) == {
            0: 608,
            1: 80,
            700: 80,
        }


def test_version_1_exports_as_it_is_and_becomes_version_2_in_the_same_sets(tmp_path):
    old = shutil.copytree(STORED / "v1", tmp_path / "v1")
    exported = imgfeat.export_dataset(old / "dataset", tmp_path / "out", format="coco")
    assert exported.files == {"train": 2, "val": 1, "test": 1}
    built = imgfeat.build_dataset(old / "images", old / "truth", old / "dataset")
    assert manifest_of(built.folder)["version"] == 2
    assert sets_of(built.folder) == sets_of(STORED / "v1/dataset")
    assert built.description.startswith("Whole images were held out: 1 of 4")
    assert imgfeat.build_dataset(old / "images", old / "truth", old / "dataset").reused == 4


def test_frames_that_version_1_parted_keep_their_sets_and_are_told_of(tmp_path):
    for kind, values in (
        ("images", np.random.default_rng(0).integers(0, 99, (3, 2, 20, 20))),
        ("labels", np.arange(2400).reshape(3, 2, 20, 20) % 2 + 1),
    ):
        (tmp_path / kind).mkdir()
        for number, frames in enumerate(values.astype(np.uint8)):
            tifffile.imwrite(
                tmp_path / kind / f"{number}.tif", frames, imagej=True, metadata={"axes": "TYX"}
            )
    paths = [tmp_path / name for name in ("images", "labels", "set")]
    manifest = manifest_of(imgfeat.build_dataset(*paths, samples=1).folder) | {"version": 1}
    for entry in manifest["images"]:
        del entry["group"]
    first, _, other = manifest["images"][:3]
    first["pixels"], other["pixels"] = other["pixels"], first["pixels"]
    (paths[2] / "manifest.json").write_text(json.dumps(manifest))
    assert "--fresh" in describe_split(open_dataset(paths[2]).split)
    assert "--fresh" in imgfeat.build_dataset(*paths).description
    assert "share a set" in imgfeat.build_dataset(*paths, fresh=True).description


def test_a_points_file_gives_the_same_figures():
    found = imgfeat.score_points(STORED / "v2/points.csv").as_json()
    assert found["points"] == {"drawn": 30, "named": 29, "skipped": 1, "unnamed": 0}
    assert found["error_matrix"] == [[10, 0, 0], [0, 9, 0], [0, 0, 10]]
    assert found["mapped_pixels"] == [3048, 3486, 1146]
    assert [entry["share"] for entry in found["classes"]] == pytest.approx(
        [39.6875, 45.3906, 14.9219], abs=1e-3
    )
