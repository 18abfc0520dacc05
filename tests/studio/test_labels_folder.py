import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from studio_scenes import SHAPE, TRUTH, at, halves, line, with_strokes, write_images

import imgfeat.sample_images
from imgfeat.annotations import load_labelled
from imgfeat.annotations.shapes import Oval
from imgfeat.errors import ImgfeatError
from imgfeat.labelling.corrections import Corrector
from imgfeat.labelling.label_store import SaveError
from imgfeat.labelling.labels_folder import LabelsFolder
from imgfeat.windows import Window


@pytest.fixture
def photos(tmp_path):
    return write_images(tmp_path / "photos")


def painted(images, name="a.png", labels=None):
    with closing(LabelsFolder(images, labels)) as folder:
        folder.save(painting := with_strokes(folder.painting, at(name), (1, 30), (2, 250)))
    return folder, painting


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_read_back(folder, painting):
    """By training, and by the next studio."""
    root = folder.collection.root
    read = load_labelled(root, folder.path)
    assert read.failures == ()
    assert (read.legend.numbers, read.legend.names) == (
        painting.legend.numbers,
        painting.legend.names,
    )
    assert len(read.examples) == len(painting.planes)
    for example in read.examples:
        labels = painting.planes[folder.collection.id_of(example.path), example.plane]
        whole = Window.whole(labels.shape)
        assert np.array_equal(example.labels.read(whole), labels.read(whole))
    with closing(LabelsFolder(root, folder.path)) as again:
        assert (again.painting, again.failures) == (painting, [])
    return read


def test_looking_writes_nothing(photos):
    before = contents(photos.parent)
    LabelsFolder(photos).close()
    assert contents(photos.parent) == before


def test_each_image_gets_a_mask_that_training_pairs_with_it_alone(tmp_path):
    names = "a.png", "a.jpg", "b.png", "B.tif", "day 2/b.png", "Zoë_mask.png", "c.ome.tif"
    with closing(LabelsFolder(write_images(tmp_path / "photos", names))) as folder:
        painting = folder.painting
        for shift, name in enumerate(names):
            painting = with_strokes(painting, at(name), (1, 30 + shift), (2, 250))
        folder.save(painting)
    assert_read_back(folder, painting)
    assert folder.path == tmp_path / "photos-labels"
    assert Image.open(folder.path / "day 2/b.png").mode == "P"


def test_names_colours_and_gaps_reach_training(photos):
    with closing(LabelsFolder(photos)) as folder:
        painting = folder.painting.with_new_class()
        folder.save(painting := with_strokes(painting, at("a.png"), (1, 30), (2, 90), (3, 250)))
        folder.save(painting := with_strokes(painting, at("b.png"), (2, 90)))
        painting = painting.with_changed_class(1, "background", (255, 255, 255))
        folder.save(painting := painting.with_changed_class(3, "<b>µ, =1</b>", (1, 2, 3)))
        folder.save(painting := painting.without_class(2))
    assert assert_read_back(folder, painting).legend == painting.legend
    assert not (folder.path / "b.png").exists()


@pytest.mark.parametrize("shape", [(3, *SHAPE), (2, 2, *SHAPE), (4200, 4100)])
def test_stacks_and_huge_images_get_tiled_masks(tmp_path, shape):
    axes = "TZYX"[-len(shape) :]
    image = tmp_path / "cells.ome.tif"
    tifffile.imwrite(image, np.zeros(shape, np.uint8), compression="zlib", metadata={"axes": axes})
    with closing(LabelsFolder(image)) as folder:
        place = at(image.name, 2 if len(shape) > 2 else 0)
        painting = with_strokes(folder.painting, place, (1, 30), (2, 256), shape=shape[-2:])
        painting = Corrector(painting, place, shape[-2:]).outline(Oval(100, 50, 140, 90), 2)
        folder.save(painting)
    assert_read_back(folder, painting)
    (example,) = load_labelled(image, folder.path, instances="Class 2").examples
    assert example.objects.read(Window(70, 90, 71, 130))[0, [0, -1]].tolist() == [0, 1]
    assert (folder.path / image.name).stat().st_size < 200_000


def test_labels_of_another_format_are_edited_in_a_copy(tmp_path):
    sample = Path(imgfeat.sample_images.__file__).parent / "palace"
    shutil.copytree(sample, tmp_path / "palace")
    before = contents(tmp_path)
    original = load_labelled(sample / "images", sample / "labels")
    with closing(LabelsFolder(tmp_path / "palace")) as folder:
        (place, labels), whole = *folder.painting.planes.items(), Window(0, 0, 427, 640)
        assert np.array_equal(labels.read(whole), original.examples[0].labels.read(whole))
        folder.save(painting := folder.painting.with_shape(place, labels.shape, line((5, 5)), 2))
    assert folder.path == tmp_path / "palace/labels-studio"
    assert before.items() < contents(tmp_path).items()
    assert assert_read_back(folder, painting).legend.classes == original.legend.classes
    with closing(LabelsFolder(tmp_path / "palace/images", tmp_path / "palace/labels")) as again:
        assert again.painting == painting


@pytest.mark.parametrize("mask", ["a_mask.png", "a.png"])
def test_masks_beside_the_images_are_labels_and_not_images(tmp_path, mask):
    photos = write_images(tmp_path / "photos", ["a.jpg", "b.png"])
    Image.fromarray(np.uint8(TRUTH == 2) * 255).save(photos / mask)
    before = contents(photos)
    folder, painting = painted(photos, "b.png", labels=photos)
    assert list(folder.collection.names.values()) == ["a.jpg", "b.png"]
    assert sum(painting.planes[at("a.jpg")].counts.values()) == TRUTH.size
    assert_read_back(folder, painting)
    assert contents(photos) == before


def test_a_folder_in_the_way_of_the_copy_is_left_alone(photos):
    for name in "masks", "masks-studio":
        write_images(photos.with_name(name))
    with pytest.raises(ImgfeatError, match="in the way"):
        LabelsFolder(photos, photos.with_name("masks"))


@pytest.mark.parametrize("when", ["before opening", "while open"])
def test_a_mask_that_another_program_wrote_is_not_replaced(photos, when):
    mask = painted(photos)[0].path / "a.png"
    foreign = Image.fromarray(np.dstack([halves()] * 3))
    if when == "before opening":
        foreign.save(mask)
    with closing(LabelsFolder(photos)) as folder:
        assert len(folder.failures) == (when == "before opening")
        foreign.save(mask)
        with pytest.raises(SaveError, match="left alone"):
            folder.save(with_strokes(folder.painting, at("a.png"), (1, 99)))
    assert Image.open(mask).mode == "RGB"


def test_two_studios_do_not_share_a_folder(photos):
    with closing(LabelsFolder(photos)) as early:
        _, painting = painted(photos)
        with closing(LabelsFolder(photos)), pytest.raises(SaveError, match="Another studio"):
            LabelsFolder(photos)
        with pytest.raises(SaveError, match="left alone"):
            early.save(with_strokes(early.painting, at("a.png"), (2, 99)))
    assert_read_back(early, painting)


@pytest.mark.parametrize(
    ("marker", "message"),
    [
        ({"version": 3}, "newer"),
        ([], "damaged"),
        ({"version": 1, "colours": {"1": "f"}}, "damaged"),
    ],
)
def test_an_unusable_marker_is_explained(photos, marker, message):
    (painted(photos)[0].path / ".studio.json").write_text(json.dumps(marker))
    with pytest.raises(ImgfeatError, match=message):
        LabelsFolder(photos)
