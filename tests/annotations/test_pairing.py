import shutil

import pytest
from label_files import band_names, bands, document, labelme, picture

from imgfeat.annotations import load_labelled
from imgfeat.errors import ImgfeatError

TWO_BOXES = ("a", "rectangle", [[0, 0], [9, 9]]), ("b", "rectangle", [[20, 0], [29, 9]])


def _names(labelled):
    return [example.name for example in labelled.examples]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("a.jpg", "a.png"),
        ("a.JPG", "A_Mask.PNG"),
        ("a.ome.tif", "a_labels.tif"),
        ("a.b.jpg", "a.b-seg.png"),
        ("a.jpg", "a.jpg.png"),
        ("image_07.png", "mask_07.png"),
        ("caf\u00e9 1.jpg", "cafe\u0301 1 mask.png"),
        ("day 1/a.png", "day 1/a_gt.png"),
        ("case/image.png", "case/labels.png"),
        ("roi_1.tif", "roi_1_mask.tif"),
        ("a.tif", "a_Simple Segmentation.png"),
        ("a.tif", "a (mask).png"),
        ("a.tif", "Mask of a.tif"),
        ("a.tif", "a_ground_truth.png"),
        ("a.ome.tif", "a.ome_label_mask.tif"),
        ("a_sat.jpg", "a_mask.png"),
        ("a.tif", "a.png"),
    ],
)
@pytest.mark.parametrize("labels", ["labels", "images", "images/masks"])
def test_files_pair_as_people_name_them(tmp_path, image, mask, labels):
    picture(tmp_path / "images" / image)
    other = picture(tmp_path / "images/other.png")
    picture(tmp_path / labels / mask, bands(1, 2))
    labelled = load_labelled(tmp_path / "images", tmp_path / labels)
    assert (_names(labelled), labelled.unlabelled, labelled.failures) == ([image], (other,), ())


@pytest.mark.parametrize(
    ("images", "labels"),
    [("images", "labels"), ("JPEGImages", "SegmentationClass"), (".", "masks")],
)
def test_one_folder_that_holds_both(tmp_path, images, labels):
    picture(tmp_path / images / "a.png")
    picture(tmp_path / labels / "a.png", bands(1, 2))
    assert _names(load_labelled(tmp_path, tmp_path)) == ["a.png"]


def test_two_links_to_one_file_are_two_images(tmp_path):
    (tmp_path / "images").mkdir()
    for name in "a.png", "b.png":
        (tmp_path / "images" / name).symlink_to(picture(tmp_path / "original.png"))
        picture(tmp_path / "labels" / name, bands(1, 2))
    assert _names(load_labelled(tmp_path / "images", tmp_path / "labels")) == ["a.png", "b.png"]


def test_equal_names_in_subfolders_stay_apart(tmp_path):
    for day, values in ("1", (1, 2)), ("2", (2, 1)):
        picture(tmp_path / f"images/{day}/a.png")
        picture(tmp_path / f"labels/{day}/a.png", bands(*values))
    picture(tmp_path / "images/2/b.png")
    picture(tmp_path / "labels/1/b.png", bands(1, 2))
    labelled = load_labelled(tmp_path / "images", tmp_path / "labels")
    assert _names(labelled) == ["1/a.png", "2/a.png"]
    assert band_names(labelled, 1) == ["class 2", "class 1"]
    assert [failure.name for failure in labelled.failures] == ["1/b.png"]


def test_folders_of_images_and_of_masks_pair_with_their_neighbours(tmp_path):
    for part, values in ("train", (1, 2)), ("val", (2, 1)):
        picture(tmp_path / part / "images/a.png")
        picture(tmp_path / part / "masks/a.png", bands(*values))
    picture(tmp_path / "val/images/b.png")
    picture(tmp_path / "train/masks/b.png", bands(1, 2))
    labelled = load_labelled(tmp_path, tmp_path)
    assert _names(labelled) == ["train/images/a.png", "val/images/a.png"]
    assert band_names(labelled, 1) == ["class 2", "class 1"]
    assert [failure.name for failure in labelled.failures] == ["train/masks/b.png"]


def test_labels_in_a_format_that_is_not_read_are_named_unless_exported(tmp_path):
    for name in "ab":
        picture(tmp_path / f"{name}.tif")
        (tmp_path / f"{name}_seg.npy").touch()
    picture(tmp_path / "a_masks.png", bands(1, 2))
    assert [failure.name for failure in load_labelled(tmp_path, tmp_path).failures] == ["b_seg.npy"]


def test_files_that_cannot_be_used_are_named_and_the_rest_load(tmp_path):
    images, labels = tmp_path / "images", tmp_path / "labels"
    for name in ("good.png", "small.png", "cut.png", "twin.png", "twin.jpg", "twice.png"):
        picture(images / name)
    (images / "broken.png").write_bytes(b"")
    for name in ("good", "orphan", "twin", "twice", "twice_mask", "broken"):
        picture(labels / f"{name}.png", bands(1, 2))
    picture(labels / "small.png", bands(1, 2)[:5])
    (labels / "cut.json").write_text('{"shapes": [')
    (labels / "._good.png").write_bytes(b"resource fork")
    labelled = load_labelled(images, labels)
    assert _names(labelled) == ["good.png"]
    assert images / "broken.png" not in labelled.unlabelled
    causes = {
        "broken.png": "is empty",
        "cut.json": "not valid JSON",
        "orphan.png": "has no image",
        "small.png": "32x5",
        "twice.png": "labels in both",
        "twin.png": "fits both",
    }
    assert sorted(failure.name for failure in labelled.failures) == list(causes)
    assert all(causes[failure.name] in failure.message for failure in labelled.failures)


def test_labelme_finds_a_renamed_file_by_its_stated_image_and_ignores_copies(tmp_path):
    image = picture(tmp_path / "images/a.jpg")
    document(tmp_path / "labels/first try.json", labelme(*TWO_BOXES, imagePath="..\\old\\a.jpg"))
    picture(tmp_path / "images/b.jpg")
    document(tmp_path / "labels/b.json", labelme(*TWO_BOXES, imagePath="a.jpg"))
    shutil.copy(image, tmp_path / "labels")
    labelled = load_labelled(tmp_path / "images", tmp_path / "labels")
    assert (_names(labelled), labelled.failures) == (["a.jpg", "b.jpg"], ())


def test_other_json_beside_the_images_is_no_failure(tmp_path):
    picture(tmp_path / "a.jpg")
    document(tmp_path / "a.json", labelme(*TWO_BOXES))
    document(tmp_path / "camera.json", {"exposure": 3})
    assert load_labelled(tmp_path, tmp_path).failures == ()
    with pytest.raises(ImgfeatError, match="no known label format"):
        load_labelled(tmp_path, tmp_path / "camera.json")


def test_two_files_pair_whatever_their_names(tmp_path):
    labelled = load_labelled(picture(tmp_path / "x.png"), picture(tmp_path / "y.png", bands(1, 2)))
    assert _names(labelled) == ["x.png"]


def test_missing_paths_are_named(tmp_path):
    image = picture(tmp_path / "x.png")
    with pytest.raises(ImgfeatError, match="nowhere does not exist"):
        load_labelled(image, tmp_path / "nowhere")
    with pytest.raises(ImgfeatError, match=r"list\.txt cannot be read"):
        load_labelled(image, tmp_path, classes=tmp_path / "list.txt")


def test_a_list_of_names_in_place_of_a_classes_file_is_refused(tmp_path):
    image, mask = picture(tmp_path / "x.png"), picture(tmp_path / "y.png", bands(1, 2))
    with pytest.raises(ImgfeatError, match="classes is a file"):
        load_labelled(image, mask, classes=["a", "b"])
