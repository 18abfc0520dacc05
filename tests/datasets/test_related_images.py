"""Near copies, frames, planes and named groups never lie on two sides of a split."""

from functools import cache

import cv2
import numpy as np
import pytest
import tifffile
from dataset_scenes import add_scenes, dataset_of, manifest_of, sets_of
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from skimage import data

from imgfeat.annotations import labelled_arrays, load_labelled
from imgfeat.cli import run
from imgfeat.errors import ImgfeatError
from imgfeat.pipelines.scheduling import Execution
from imgfeat.pipelines.splitting.sampling import split_and_sample
from imgfeat.regions import SETS, Role


def texture(seed, shape=(150, 180)):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5)
    return (128 + 40 * noise / noise.std()).clip(0, 255).astype(np.uint8)


def halves(shape):
    return (1 + np.indices(shape[:2]).sum(axis=0) // 4 % 2).astype(np.uint8)


def split(labelled, reach=4, **options):
    with Execution(1) as execution:
        return split_and_sample(
            labelled, reach=reach, per_class=10**7, seed=0, execution=execution, **options
        )


def split_arrays(images):
    return split(labelled_arrays(images, [halves(image.shape) for image in images]))


def roles_by_example(sample):
    points = sample.points
    return [set(points.role[points.example == n].tolist()) for n in np.unique(points.example)]


def jpeg(image, quality):
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 0)


def next_frame(image):
    noise = np.random.default_rng(1).normal(0, 8, image.shape)
    return (0.9 * ndimage.shift(image, (2.5, -4), mode="mirror") + noise).astype(np.float32)


@cache
def photographs():
    return [data.camera()[::2, ::2], data.brick()[:300, :200], data.coins(), texture(0), texture(1)]


@pytest.mark.parametrize(
    "alter",
    [
        lambda image: image[31:121, 47:150],
        lambda image: image[:64, -64:],
        lambda image: jpeg(image, 30),
        lambda image: jpeg(np.rot90(image[::-1])[9:140, 13:].copy(), 70),
        lambda image: image.astype(np.uint16) * 200,
        next_frame,
        lambda image: cv2.resize(image, None, fx=0.6, fy=0.6, interpolation=cv2.INTER_AREA),
        lambda image: cv2.resize(image.T[::-1], None, fx=2.5, fy=2.5),
    ],
    ids=[
        "crop",
        "corner",
        "jpeg",
        "turned crop as jpeg",
        "16 bits",
        "next frame",
        "smaller",
        "larger",
    ],
)
def test_a_near_copy_joins_its_original_and_nothing_else(alter):
    sample = split_arrays([*photographs(), *map(alter, photographs())])
    groups, roles = [sample.groups[n] for n in range(10)], roles_by_example(sample)
    assert (groups[:5], roles[:5], len(set(groups))) == (groups[5:], roles[5:], 5)
    assert sample.description.endswith("in 5 groups.")


def test_a_shared_rim_and_caption_make_no_copies():
    images = [texture(seed) // 8 for seed in range(6)]
    for image in images:
        cv2.circle(image, (90, 75), 75, 255, 3)
        cv2.putText(image, "20 kV 5 um", (5, 145), 0, 0.7, 255, 2)
    assert len(set(split_arrays(images).groups.values())) == 6


def test_a_straight_edge_makes_no_copies():
    edge = 80 * (np.indices((100, 100))[1] > 50)
    images = [edge + np.random.default_rng(seed).normal(0, 4, edge.shape) for seed in range(20)]
    assert len(set(split_arrays(images).groups.values())) == 20


def test_many_like_frames_are_one_group():
    rng = np.random.default_rng(0)
    bursts = [texture(0, (80, 80)) + rng.normal(0, 60, (80, 80)) for _ in range(2)]
    frames = [burst + rng.normal(0, 2, (80, 80)) for burst in bursts for _ in range(12)]
    assert len(set(split_arrays(frames).groups.values())) == 1


def test_an_image_and_its_crop_alone_are_cut_along_the_same_lines():
    sample = split_arrays([texture(0), texture(0)[20:130, 50:][::-1].T])
    maps = np.zeros((2, 180, 180), np.uint8)
    maps[sample.points.example, sample.points.row, sample.points.col] = sample.points.role
    assert set(SETS) <= set(maps[0].ravel())
    assert (maps[1, :130, :110] == maps[0, 20:130, 50:][::-1].T).all()


def test_a_resized_copy_alone_is_cut_along_the_same_lines():
    points = split_arrays([texture(0).repeat(2, 0).repeat(2, 1)[::-1], texture(0)]).points
    maps = np.zeros((2, 300, 360), np.uint8)
    maps[points.example, points.row, points.col] = points.role
    large, small = maps[0, ::-2, ::2], maps[1, :150, :180]
    for role in SETS:
        assert set(small[ndimage.maximum_filter(large == role, 13)]) & set(SETS) == {role}


def save_stacks(root, files, axes, labelled, **metadata):
    """Unrelated pixels, so that only the file tells that its planes belong together."""
    planes = max(labelled) + 1
    for kind in ("images", "labels"):
        (root / kind).mkdir(exist_ok=True)
    for file in range(files):
        image = np.random.default_rng(file).integers(0, 256, (planes, 60, 70), np.uint8)
        labels = halves((60, 70)) * np.isin(range(planes), labelled)[:, None, None]
        for kind, values in ("images", image), ("labels", labels):
            path = root / kind / f"{file}.ome.tif"
            tifffile.imwrite(
                path, values, photometric="minisblack", metadata={"axes": axes, **metadata}
            )
    return load_labelled(root / "images", root / "labels")


@pytest.mark.parametrize(("files", "axes"), [(2, "TYX"), (4, "TYX"), (3, "ZYX")])
def test_a_files_frames_stay_on_one_side_however_few_the_files(tmp_path, files, axes):
    roles = roles_by_example(split(save_stacks(tmp_path, files, axes, range(4))))
    assert roles == [roles[plane // 4 * 4] for plane in range(4 * files)]
    assert {Role.LEARN, Role.TEST} <= {role for (role,) in roles}
    sets = sets_of(dataset_of(tmp_path, samples=1).folder)
    assert len({(name.partition("#")[0], *held) for name, held in sets.items()}) == files


@pytest.mark.parametrize(
    ("axes", "labelled", "z_step", "unit"),
    [
        ("TYX", range(0, 120, 20), 1, "regions"),
        ("ZYX", range(6), 1, "regions"),
        ("ZYX", range(0, 72, 12), 1, "regions"),
        ("ZYX", range(0, 72, 12), 5, "images"),
        ("ZYX", [0, 1, 2, 30, 31, 60, 90, 91, 120], 1, "images"),
    ],
)
def test_in_one_file_the_sets_are_apart_in_the_plane_or_along_z(
    tmp_path, axes, labelled, z_step, unit
):
    sizes = {"PhysicalSizeX": 1, "PhysicalSizeY": 1, "PhysicalSizeZ": z_step}
    examples = save_stacks(tmp_path, 1, axes, labelled, **sizes)
    sample = split(examples, reach=16)
    points, depths = sample.points, np.array([example.plane for example in examples.examples])
    roles = np.zeros((max(labelled) + 1, 60, 70), np.uint8)
    roles[depths[points.example], points.row, points.col] = points.role
    along = 2 * 16 // z_step + 1 if axes == "ZYX" else 2 * len(roles)
    assert (sample.unit, set(SETS) <= set(points.role)) == (unit, True)
    for role in SETS:
        near = ndimage.maximum_filter(roles == role, (along, 17, 17))
        assert set(roles[near]) & set(SETS) == {role}


def test_whole_images_are_called_so_when_their_masks_are_single_strokes():
    sample = split_arrays([texture(seed) for seed in range(4)])
    assert [len(roles) for roles in roles_by_example(sample)] == [1] * 4
    assert sample.description.startswith("Whole images were held out: 1 of 4 for the test")


@pytest.mark.parametrize("group", ["folder", r"p\d+", r"^(.*)/"])
def test_what_shares_a_group_shares_a_set_now_and_later(tmp_path, group):
    def add(patients, visits):
        for patient in patients:
            for kind in ("images", "labels"):
                (tmp_path / kind / f"p{patient}").mkdir(parents=True, exist_ok=True)
            add_scenes(tmp_path, [f"p{patient}/{visit}" for visit in visits])

    add(range(3), "ab")
    paths = [str(tmp_path / name) for name in ("images", "labels", "set")]
    assert run(["dataset", "build", *paths[:2], "-o", paths[2], "--group", group]) == 0
    add(range(4), "c")
    sets = sets_of(dataset_of(tmp_path).folder)
    assert len({(name[:2], *held) for name, held in sets.items()}) == 4
    assert {held for (held,) in sets.values()} == {"learn", "validation", "test"}
    assert len({entry["group"] for entry in manifest_of(tmp_path / "set")["images"]}) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "folder"}, "all images lie in one"),
        ({"group": "a"}, "does not match b.png"),
        ({"group": "png"}, "leaves one group"),
        ({"group": "*_"}, "no regular expression"),
        ({"group": "^.", "split": "strokes"}, "cuts through"),
    ],
)
def test_a_group_that_cannot_do_its_job_is_refused(tmp_path, options, message):
    add_scenes(tmp_path, "ab")
    with pytest.raises(ImgfeatError, match=message):
        dataset_of(tmp_path, **options)


def test_crops_that_are_added_later_join_their_originals(tmp_path):
    add_scenes(tmp_path, range(6))
    before = sets_of(dataset_of(tmp_path).folder)
    for path in list(tmp_path.glob("*s/*.png")):
        Image.open(path).crop((7, 0, 90, 99)).save(path.with_name(f"crop {path.name}"))
    after = sets_of(dataset_of(tmp_path).folder)
    assert after == before | {f"crop {name}": held for name, held in before.items()}


def test_a_dataset_that_outgrows_strokes_takes_new_images_whole(tmp_path):
    add_scenes(tmp_path, range(2))
    before = sets_of(dataset_of(tmp_path).folder)
    add_scenes(tmp_path, range(10, 20))
    built = dataset_of(tmp_path)
    after = sets_of(built.folder)
    assert all(after[name] == before[name] for name in before)
    assert [len(after[f"{number}.png"]) for number in range(10, 20)] == [1] * 10
    assert "whole images" in built.description


@given(st.integers(0, 10**6))
def test_any_pictures_are_split_whole(seed):
    """Tiny, thin, flat, regular or without data, and cut from one another."""
    rng = np.random.default_rng(seed)
    source = [texture(0), np.zeros((99, 99)), halves((99, 99)), np.full((99, 99), np.nan)][seed % 4]
    source = np.where(rng.random(source.shape) < seed % 3 * 0.05, np.nan, source)
    sides = rng.choice([1, 2, 19, 20, 43, 70], (rng.integers(2, 7), 2)) + np.array([0, 5])
    images = [np.rot90(source[rng.integers(20) :][:rows, :cols], rows) for rows, cols in sides]
    assert len(split_arrays(images).points) == sum(image.size for image in images)
