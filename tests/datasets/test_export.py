"""Each export is read back by imgfeat, and by a reader that shares no code with it."""

import json

import cv2
import numpy as np
import pytest
import tifffile
import torch
import yaml
from dataset_scenes import add_scenes, dataset_of, manifest_of, sets_of
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Polygon
from PIL import Image
from pycocotools.coco import COCO
from scipy import ndimage
from textured import table

import imgfeat
from imgfeat.annotations import load_labelled
from imgfeat.cli import run
from imgfeat.errors import ImgfeatError
from imgfeat.pipelines.dataset import open_dataset
from imgfeat.pipelines.dataset.export_shapes import outline
from imgfeat.windows import Window

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")

SETS = {"train": "learn", "val": "validation", "test": "test"}
SHAPE = 70, 90
WHOLE = Window.whole(SHAPE)


def pixels(path):
    return np.asarray(Image.open(path))


def cells(seed):
    """Touching objects, one with a hole that holds another, and one in two pieces."""
    numbers = np.zeros(SHAPE, np.uint16)
    for number, centre in enumerate(
        np.random.default_rng(seed).integers(0, SHAPE[::-1], (9, 2)), 20
    ):
        cv2.circle(numbers, centre.tolist(), 6, number, -1)
    cv2.circle(numbers, (30, 30), 11 + 3 * seed, 300, 5)
    numbers[28:33, 28:33], numbers[50:, 55:70], numbers[45:60, 70:] = 2, 5, 7
    numbers[:6, 60:70] = numbers[12:20, 75:85] = 9
    return numbers


@pytest.fixture(scope="module", params=["classes", "objects"])
def dataset(request, tmp_path_factory):
    root = tmp_path_factory.mktemp(request.param)
    for kind in ("images", "labels"):
        (root / kind).mkdir()
    for seed in range(5):
        noise = np.random.default_rng(seed).integers(0, 90, (*SHAPE, 3), np.uint8)
        Image.fromarray(noise + np.uint8(120) * (cells(seed) > 0)[..., None]).save(
            root / f"images/{seed}.png"
        )
        classes = np.digitize(cells(seed), [1, 6, 8]).astype(np.uint8) % 3 + 1
        labels = cells(seed) if request.param == "objects" else classes
        Image.fromarray(labels).save(root / f"labels/{seed}.png")
    (root / "names.txt").write_text('soil\nmoss: "green"\nécorce\n', encoding="utf-8")
    own = {"instances": "cell"} if request.param == "objects" else {"classes": root / "names.txt"}
    return open_dataset(dataset_of(root, samples=1, **own).folder)


def examples_of(dataset, set_name):
    held = sets_of(dataset.folder)
    return [e for e in dataset.labelled.examples if held[e.name] == [SETS[set_name]]]


def names_of(labelled, example):
    names = np.full(256, "", object)
    names[list(labelled.legend.numbers)] = labelled.legend.names
    return names[example.labels.read(WHOLE)]


def same_objects(one, other):
    pairs = np.unique(np.c_[one.ravel(), other.ravel()], axis=0)
    return len(pairs) == len(np.unique(one)) == len(np.unique(other))


@pytest.mark.parametrize(
    ("format", "labels"), [("coco", "{}.json"), ("yolo", "{}/labels"), ("masks", "{}/masks")]
)
def test_imgfeat_reads_an_export_back_to_the_same_pixels(dataset, tmp_path, format, labels):
    assert (
        run(["dataset", "export", str(dataset.folder), "--format", format, "-o", str(tmp_path)])
        == 0
    )
    for name in SETS:
        paths = tmp_path / name / "images", tmp_path / labels.format(name)
        found = load_labelled(*paths, instances="cell" if dataset.manifest.instances else ())
        assert not found.failures
        for now, then in zip(found.examples, examples_of(dataset, name), strict=True):
            assert now.path.read_bytes() == then.path.read_bytes()
            assert (names_of(found, now) == names_of(dataset.labelled, then)).all()
            if then.objects:
                assert same_objects(now.objects.read(WHOLE), cells(int(then.path.stem)))


def test_pycocotools_reads_every_pixel_hole_and_object(dataset, tmp_path):
    imgfeat.export_dataset(dataset.folder, tmp_path, format="coco")
    for name in SETS:
        coco = COCO(tmp_path / f"{name}.json")
        for image, example in zip(coco.imgs.values(), examples_of(dataset, name), strict=True):
            found, numbers = np.full(SHAPE, "background", object), np.zeros(SHAPE, int)
            for annotation in coco.imgToAnns[image["id"]]:
                mask = coco.annToMask(annotation)
                assert annotation["bbox"] == list(cv2.boundingRect(np.ascontiguousarray(mask)))
                assert annotation["area"] == mask.sum()
                found[mask > 0] = coco.cats[annotation["category_id"]]["name"]
                numbers += mask * np.int64(annotation.get("object", 0))
            assert image["file_name"] == example.name
            assert (found == names_of(dataset.labelled, example)).all()
            assert (numbers == cells(int(example.path.stem)) * bool(example.objects)).all()


def encloses(corners, shape):
    """By matplotlib, at points beside the pixels' centres, where no seam passes."""
    points = np.indices(shape).reshape(2, -1).T + np.array([0.5 + np.pi / 1000, 0.499])
    return Polygon(corners).contains_points(points).reshape(shape)


def test_yolo_polygons_enclose_the_same_pixels(dataset, tmp_path):
    imgfeat.export_dataset(dataset.folder, tmp_path, format="yolo")
    settings = yaml.safe_load((tmp_path / "data.yaml").read_text(encoding="utf-8"))
    for name in SETS:
        for example in examples_of(dataset, name):
            assert (tmp_path / settings[name] / example.name).is_file()
            found = np.full(SHAPE, "background", object)
            for line in (
                (tmp_path / f"{name}/labels/{example.path.stem}.txt").read_text().splitlines()
            ):
                number, *places = line.split()
                corners = np.array(places, float).reshape(-1, 2)[:, ::-1] * SHAPE
                found[encloses(corners, SHAPE)] = settings["names"][int(number)]
            assert (found == names_of(dataset.labelled, example)).all()


@given(st.integers(0, 10**6), st.floats(0.1, 0.95))
def test_any_shape_is_one_polygon(seed, density):
    mask = np.random.default_rng(seed).random((13, 17)) < density
    mask[6, 8] = True
    assert (encloses(outline(mask), mask.shape) == mask).all()
    numbers, _ = ndimage.label(mask, np.ones((3, 3)))
    piece = numbers == numbers[6, 8]
    painted = cv2.fillPoly(np.zeros((14, 18), np.uint8), [outline(piece)[:, ::-1].astype("i4")], 1)
    grown = ndimage.binary_dilation(np.pad(piece, (0, 1)), np.ones((3, 3)))
    assert (piece <= painted[:-1, :-1]).all()
    assert (painted <= grown).all()


@pytest.fixture(scope="module")
def cut(tmp_path_factory):
    """One 16-bit image, cut into all sets, with an unlabelled corner."""
    root = tmp_path_factory.mktemp("cut")
    add_scenes(root, ["a"], shape=(200, 230), dense=True)
    labels = pixels(root / "labels/a.png") * (np.indices((200, 230)).sum(axis=0) > 40)
    Image.fromarray(labels).save(root / "labels/a.png")
    Image.fromarray(pixels(root / "images/a.png") * np.uint16(250)).save(root / "images/a.png")
    folder = dataset_of(root, samples=1).folder
    return folder, pixels(root / "images/a.png"), labels, pixels(folder / "splits/a.png.png")


def test_unlabelled_buffer_and_other_sets_pixels_are_ignored_in_masks(cut, tmp_path):
    folder, image, labels, roles = cut
    imgfeat.export_dataset(folder, tmp_path, format="masks")
    assert set(roles.ravel()) == {0, 1, 2, 3, 4}
    for role, name in enumerate(SETS, 1):
        assert (pixels(tmp_path / name / "images/a.png") == image).all()
        assert (
            pixels(tmp_path / name / "masks/a.png") == np.where(roles == role, labels - 1, 255)
        ).all()
        found = load_labelled(tmp_path / name / "images", tmp_path / name / "masks")
        back = found.examples[0].labels.read(Window.whole(roles.shape))
        by_name = {name: back == number for number, name, _ in found.legend.classes}
        assert by_name.keys() == {"class 1", "class 2"}
        assert all(
            (by_name[f"class {n}"] == ((labels == n) & (roles == role))).all() for n in (1, 2)
        )


def test_patches_neither_cross_a_split_nor_overlap(cut, tmp_path):
    folder, *arrays = cut
    image, labels, roles = (np.pad(array, (0, 32)) for array in arrays)
    exported = imgfeat.export_dataset(folder, tmp_path, format="patches", size=32)
    assert min(exported.files.values()) >= 3
    covered = np.zeros(roles.shape, int)
    for row in table(tmp_path / "sources.csv"):
        at = np.s_[int(row["top"]) :, int(row["left"]) :]
        own, role = roles[at][:32, :32], list(SETS).index(row["file"].split("/")[0]) + 1
        covered[at][:32, :32] += 1
        assert set(own.ravel()) - {0, 4} == {role}
        assert (pixels(tmp_path / row["file"]) == image[at][:32, :32]).all()
        mask = pixels(tmp_path / row["file"].replace("images", "masks"))
        assert (mask == np.where(own == role, labels[at][:32, :32] - 1, 255)).all()
    assert covered.max() == 1
    assert f"{1 - covered[np.isin(roles, [1, 2, 3])].mean():.0%} of the" in exported.notes[0]


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_partly_labelled_images_are_refused_by_name(cut, tmp_path, format, capsys):
    with pytest.raises(ImgfeatError, match=r"a\.png has 861 unlabelled pixels"):
        imgfeat.export_dataset(cut[0], tmp_path / "out", format=format)
    assert not list(tmp_path.iterdir())
    add_scenes(tmp_path, range(5), dense=True)
    add_scenes(tmp_path, ["strokes"])
    paths = str(dataset_of(tmp_path, samples=1).folder), str(tmp_path / "out")
    assert run(["dataset", "export", paths[0], "--format", format, "-o", paths[1]]) == 1
    assert "strokes.png has" in capsys.readouterr().err
    assert len(list(tmp_path.glob("out/*/images/*"))) == 5
    with pytest.raises(ImgfeatError, match="left alone"):
        imgfeat.export_dataset(*paths, format="masks")


def test_any_image_keeps_its_values_its_way_up_and_a_name_of_its_own(tmp_path):
    add_scenes(tmp_path, ["a_b"], dense=True)
    labels, rng = pixels(tmp_path / "labels/a_b.png"), np.random.default_rng(0)
    for kind in ("images", "labels"):
        (tmp_path / kind / "a").mkdir()
    tifffile.imwrite(tmp_path / "images/a/B.tif", rng.integers(0, 256, labels.shape, np.uint8))
    exif = Image.Exif()
    exif[274] = 3  # upside down
    Image.fromarray(rng.integers(0, 256, labels.shape, np.uint8)).save(
        tmp_path / "images/c.jpg", exif=exif
    )
    for name in "a/B", "c":
        Image.fromarray(labels).save(tmp_path / f"labels/{name}.png")
    folder = dataset_of(tmp_path, samples=1, split="images").folder
    imgfeat.export_dataset(folder, tmp_path / "out", format="masks")
    rows = {
        row["image"]: tmp_path / "out" / row["file"] for row in table(tmp_path / "out/sources.csv")
    }
    assert len({path.stem.lower() for path in rows.values()}) == 3
    for example in open_dataset(folder).labelled.examples:
        values = example.raster.read(Window.whole(labels.shape)).values[..., 0]
        assert (pixels(rows[example.name]) == values).all()


@pytest.mark.filterwarnings("ignore:This (process|DataLoader)")
@pytest.mark.parametrize("source", ["dataset", "masks"])
def test_torch_gets_the_sets_pixels_from_several_workers(cut, tmp_path, source):
    folder, image, labels, roles = cut
    if source == "masks":
        folder = imgfeat.export_dataset(folder, tmp_path, format=source).folder
    ((found, mask),) = imgfeat.TorchDataset(folder, "test")
    assert (found.dtype, mask.dtype) == (torch.float32, torch.int64)
    assert found.numpy() == pytest.approx(image[None] / 65535)
    assert (mask.numpy() == np.where(roles == 3, labels - 1, 255)).all()
    patches = imgfeat.TorchDataset(folder, "train", patch=32)
    batches = list(torch.utils.data.DataLoader(patches, batch_size=4, num_workers=2))
    for loaded, direct in zip(zip(*batches, strict=True), zip(*patches, strict=True), strict=True):
        assert torch.equal(torch.cat(loaded), torch.stack(direct))


def test_a_dataset_keeps_object_numbers_and_notices_when_they_change(tmp_path):
    add_scenes(tmp_path, "a", shape=SHAPE)
    for numbers in cells(0), np.where(cells(0) == 7, np.uint16(5), cells(0)):
        Image.fromarray(numbers).save(tmp_path / "labels/a.png")
        paths = [str(tmp_path / name) for name in ("images", "labels", "set")]
        assert run(["dataset", "build", *paths[:2], "-o", paths[2], "--instances", "cell"]) == 0
        (entry,) = manifest_of(tmp_path / "set")["images"]
        assert (tifffile.imread(tmp_path / "set" / entry["objects"]["path"]) == numbers).all()
    assert dataset_of(tmp_path).reused == 1
    labelled = open_dataset(tmp_path / "set").labelled
    assert [c.name for c in labelled.legend.classes if c.number in labelled.instances] == ["cell"]
    assert (labelled.examples[0].objects.read(WHOLE) == numbers).all()
    assert json.loads((tmp_path / "set/manifest.json").read_text())["version"] == 2
