"""A model that reads depth, through every interface."""

import csv
from dataclasses import replace
from types import SimpleNamespace

import dask.array
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose
from PIL import Image
from scipy import ndimage

import imgfeat
from imgfeat.cli import run
from imgfeat.errors import ImgfeatError
from imgfeat.model import neighbours, whole_image

SIZE = {"axes": "ZYX", "PhysicalSizeZ": 2.0, "PhysicalSizeY": 1.0, "PhysicalSizeX": 1.0}
LABELLED = [3, 8, 13, 18]


def rods_and_flakes(seed):
    """In any one plane the two halves look alike; only on the left does the pattern go on in z."""
    rng = np.random.default_rng(seed)
    volume = rng.integers(0, 2, (22, 16, 24), np.uint8)
    volume[..., :12] = volume[0, :, :12]
    truth = np.broadcast_to(np.repeat(np.uint8([1, 2]), 36), (22, 48, 72))
    volume = volume.repeat(3, 1).repeat(3, 2) * 100 + rng.integers(0, 50, truth.shape, np.uint8)
    return volume, truth


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder, (volume, truth) = tmp_path_factory.mktemp("volumes"), rods_and_flakes(0)
    strokes = np.zeros_like(truth)
    strokes[LABELLED] = truth[LABELLED]
    other, other_truth = (np.ascontiguousarray(each[..., ::-1]) for each in rods_and_flakes(1))
    files = {"images": volume, "labels": strokes, "new": other, "truth": other_truth}
    for name, array in files.items():
        (folder / name).mkdir()
        tifffile.imwrite(folder / name / "v.tif", array, ome=True, metadata=dict(SIZE))
    path = folder / "model.imgfeat"
    training = [str(folder / "images"), str(folder / "labels"), "--quick", "--workers", "1"]
    assert run(["train", *training, "-o", str(path)]) == 0
    model = imgfeat.load(path)
    return SimpleNamespace(
        folder=folder,
        training=training,
        path=path,
        model=model,
        volume=other,
        truth=other_truth,
        labels=model.segment(folder / "new/v.tif"),
    )


def test_depth_tells_apart_what_no_single_plane_can(case, tmp_path):
    assert (case.labels == case.truth).mean() > 0.9
    assert run(["train", *case.training, "-o", str(tmp_path / "flat"), "--planes"]) == 0
    flat = imgfeat.load(tmp_path / "flat")
    by_plane = flat.segment(case.volume, pixel_size=(2, 1, 1))
    assert (by_plane == case.truth).mean() < 0.7
    assert np.array_equal(by_plane[5], flat.segment(case.volume[5]))


def test_the_spatial_stage_reads_depth_too(case):
    volume, truth = rods_and_flakes(0)
    strokes = truth * np.isin(np.arange(22), LABELLED)[:, None, None]
    more = rods_and_flakes(2)[0]
    model = imgfeat.train(volume, strokes, unlabelled=more, quick=True, spatial=True, workers=1)
    assert model.spatial.inputs == 7
    assert (model.segment(case.volume) == case.truth).mean() > 0.9


@pytest.mark.parametrize("options", [{}, {"tile": 20, "workers": 3}])
def test_blocks_and_threads_do_not_change_the_map(case, tmp_path, options):
    imgfeat.segment(case.model, case.folder / "new", tmp_path, probabilities=True, **options)
    assert np.array_equal(tifffile.imread(tmp_path / "labels/v.tif"), case.labels)
    whole = np.moveaxis(case.model.probabilities(case.folder / "new/v.tif"), -1, 1)
    assert np.array_equal(tifffile.imread(tmp_path / "probabilities/v.ome.tif"), whole)


@pytest.mark.parametrize(("step", "weight", "room"), [(2, 0.45, 2**30), (5, 0.45 / 4, 0)])
def test_probabilities_are_averaged_with_the_next_planes_that_have_data(
    case, step, weight, room, monkeypatch
):
    monkeypatch.setattr(neighbours, "_MOST_CACHED_BYTES", room)
    volume, size = np.ma.array(case.volume[:7], mask=False), (step, 1, 1)
    volume[3, 10:20] = np.ma.masked
    own = replace(case.model, neighbour_weight=0).probabilities(volume, pixel_size=size)
    summed = ndimage.convolve1d(own, [weight, 1, weight], axis=0, mode="mirror")
    expected = summed / summed.sum(axis=-1, keepdims=True) * ~volume.mask[..., None]
    assert_allclose(case.model.probabilities(volume, pixel_size=size), expected, atol=1e-5)


def test_a_cluster_gives_the_same_map(case, tmp_path):
    here = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    local = pytest.importorskip("distributed").LocalCluster
    with local(n_workers=2, threads_per_worker=1, processes=False, **here) as cluster:
        address = cluster.scheduler_address
        imgfeat.segment(case.model, case.folder / "new", tmp_path, tile=40, scheduler=address)
    assert np.array_equal(tifffile.imread(tmp_path / "labels/v.tif"), case.labels)


def test_arrays_of_any_kind_give_the_map_of_the_file(case, monkeypatch):
    monkeypatch.setattr(whole_image, "TILE_SIDE", 40)
    monkeypatch.setattr(whole_image, "_BLOCK_PLANES", 5)
    segment, volume = case.model.segment, case.volume
    lazy = segment(dask.array.from_array(volume, (7, 20, 30)), pixel_size=(2, 1, 1))
    assert lazy.chunksize == (5, 40, 40)
    for found in (
        lazy.compute(),
        segment(volume),
        segment(volume[::-1])[::-1],
        segment(volume[None], channel_axis=0),
        segment(zarr.array(volume, chunks=(8, 16, 16)), pixel_size="2,1,1"),
        segment(np.stack([volume * 0, volume]), axes="TZYX")[1],
    ):
        assert np.array_equal(found, case.labels)


def test_a_volume_in_thinner_planes_gives_the_same_map(case):
    thin = case.model.segment(case.volume.repeat(3, axis=0), pixel_size=(2 / 3, 1, 1))[1::3]
    assert (thin == case.labels)[6:-6].mean() > 0.98


def test_a_folder_of_slices_is_a_volume_only_with_stack(case, tmp_path):
    (slices := tmp_path / "scan").mkdir()
    for number, plane in enumerate(case.volume):
        Image.fromarray(plane).save(slices / f"s{number}.png")
    outcome = imgfeat.segment(case.model, slices, tmp_path / "apart")
    assert len(outcome.failures) == 22
    assert all(word in outcome.failures[0].message for word in ("--stack", "--planes"))
    imgfeat.segment(case.model, slices, tmp_path / "out", stack=True)
    assert np.array_equal(tifffile.imread(*(tmp_path / "out/labels").iterdir()), case.labels)


def test_single_images_and_frames_are_refused(case, tmp_path):
    rgb = np.dstack([case.volume[0]] * 3)
    for image, reading in (case.volume[0], {}), (rgb, {}), (case.volume, {"axes": "TYX"}):
        with pytest.raises(ImgfeatError, match="not part of a volume"):
            case.model.segment(image, **reading)
    with pytest.raises(ImgfeatError, match="train with --planes"):
        imgfeat.segment(case.model, case.folder / "new", tmp_path, planes=True)


def test_the_other_commands_see_the_same_map(case, tmp_path, capsys):
    model, new = str(case.path), str(case.folder / "new")
    scores = imgfeat.evaluate(case.model, new, case.folder / "truth").scores
    assert scores.accuracy == pytest.approx((case.labels == case.truth).mean())
    assert run(["features", new, "--model", model, "-o", str(tmp_path / "f")]) == 0
    embedded = tifffile.imread(tmp_path / "f/features/v.ome.tif")
    assert np.array_equal(np.moveaxis(embedded, 1, -1), case.model.embed(case.volume))
    assert run(["index", "add", str(tmp_path / "index"), new, "--model", model]) == 0
    assert run(["check", "sample", model, new, "-o", str(tmp_path / "points.csv")]) == 0
    with (tmp_path / "points.csv").open(encoding="utf-8-sig") as file:
        assert len({row["z"] for row in csv.DictReader(file)}) > 11
    capsys.readouterr()
    assert run(["info", model]) == 0
    assert "reach 11 px along z" in capsys.readouterr().out


def test_a_dataset_of_volumes_trains_a_model_with_depth(case, tmp_path):
    imgfeat.build_dataset(*case.training[:2], tmp_path / "set", samples=2)
    model = imgfeat.train(tmp_path / "set", quick=True, workers=1)
    assert model.describer.bank.slabs == case.model.describer.bank.slabs
