"""Objects that are outlined one by one, in every format that can tell them apart."""

import pickle

import numpy as np
import pytest
import tifffile
from label_files import collection, document, feature, labelme, named, picture, read, ring
from roifile import ROI_TYPE, ImagejRoi, roiwrite
from scipy import ndimage

from imgfeat.annotations import labelled_arrays, load_labelled
from imgfeat.errors import ImgfeatError
from imgfeat.windows import Window, tiles

SIDE = 96
BOXES = [(x, y, x + 10, y + 10) for y in range(6, 90, 22) for x in range(6, 90, 22)]
SHAPE_FORMATS = ["imagej", "qupath", "labelme", "coco", "yolo"]


def numbered(boxes, numbers=None):
    mask = np.zeros((SIDE, SIDE), np.uint16)
    for number, (left, top, right, bottom) in zip(numbers or range(1, 99), boxes, strict=False):
        mask[top:bottom, left:right] = number
    return mask


def photo(mask):
    noise = np.random.default_rng(0).normal(0, 6, mask.shape)
    return (40 + 120 * (mask > 0) + noise).astype(np.uint8)


def objects(labelled, position=0):
    source = labelled.examples[position].objects
    return source.read(Window.whole(source.shape))


def same_objects(found, expected):
    pairs = np.unique([found.ravel(), expected.ravel()], axis=1)
    is_one_to_one = pairs.shape[1] == len(np.unique(found)) == len(np.unique(expected))
    return is_one_to_one and np.array_equal(found > 0, expected > 0)


def write_shapes(folder, kind, boxes, names, shown=BOXES):
    """An image of the ``shown`` boxes, and a label file for ``boxes``; gives the two folders."""
    picture(folder / "images/a.png", photo(numbered(shown)))
    labels = folder / "labels"
    labels.mkdir()
    kinds, pairs = sorted(set(names)), list(zip(names, boxes, strict=True))
    if kind == "imagej":
        rois = [
            ImagejRoi(roitype=ROI_TYPE.RECT, name=name, left=a, top=b, right=c, bottom=d)
            for name, (a, b, c, d) in pairs
        ]
        roiwrite(labels / "a.zip", rois, name=[f"{n}.roi" for n in range(len(rois))])
    elif kind == "qupath":
        features = [
            feature("Polygon", [ring(*box)], objectType="annotation", classification={"name": name})
            for name, box in pairs
        ]
        document(labels / "a.geojson", collection(*features))
    elif kind == "labelme":
        shapes = [(name, "rectangle", [[a, b], [c - 1, d - 1]]) for name, (a, b, c, d) in pairs]
        document(labels / "a.json", labelme(*shapes, shape=(SIDE, SIDE)))
    elif kind == "coco":
        found = [
            {"image_id": 1, "category_id": kinds.index(name) + 1, "segmentation": [outline]}
            for name, box in pairs
            for outline in [np.ravel(ring(*box)).tolist()]
        ]
        content = {"images": [{"id": 1, "file_name": "a.png"}], "annotations": found}
        content["categories"] = [{"id": n, "name": name} for n, name in enumerate(kinds, 1)]
        document(labels / "all.json", content)
    else:
        rows = [[kinds.index(name), *np.ravel(ring(*box)) / SIDE] for name, box in pairs]
        (labels / "a.txt").write_text("\n".join(" ".join(map(str, row)) for row in rows))
        (folder / "data.yaml").write_text(f"names: {kinds}")
    return folder / "images", labels


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.float32])
def test_a_numbered_mask_gives_objects_of_one_class_on_background(dtype):
    mask = numbered(BOXES, range(7, 9999, 300))
    labelled = labelled_arrays(photo(mask), mask.astype(dtype), instances="nucleus")
    assert np.array_equal(objects(labelled), mask)
    assert objects(labelled).dtype == np.int32
    assert np.array_equal(named(labelled), np.where(mask, "nucleus", "background"))
    assert (labelled.instances, labelled.legend.background) == ((1,), 2)
    assert (labelled.examples[0].partly_outlined, labelled.notes) == (False, ())


def test_more_objects_than_classes_and_numbers_beyond_32_bits():
    mask = np.arange(400, dtype=np.uint64).reshape(20, 20).repeat(4, 0).repeat(4, 1) << 33
    assert same_objects(objects(labelled_arrays(np.zeros((80, 80)), mask, instances="a")), mask)


@pytest.mark.parametrize("saved", ["with a no-data value", "on white"])
def test_the_value_that_is_no_object_is_known_among_hundreds(tmp_path, saved):
    mask = np.arange(400, dtype=np.uint16).reshape(20, 20).repeat(4, 0).repeat(4, 1)
    if saved == "on white":
        colours = np.dstack([mask % 256, mask // 256, mask * 0 + 9]).astype(np.uint8)
        colours[mask == 0] = 255
        path = picture(tmp_path / "m.png", colours)
    else:
        path, no_data = tmp_path / "m.tif", (42113, 2, 0, "65535")
        tifffile.imwrite(path, np.where(mask, mask, 65535), extratags=[no_data])
    labelled = load_labelled(picture(tmp_path / "a.png", photo(mask)), path, instances="a")
    assert same_objects(objects(labelled), mask)


@pytest.mark.parametrize(
    ("listed", "names"),
    [
        (["background", "nucleus"], ("background", "nucleus")),
        (["other", "Nucleus"], ("other", "Nucleus")),
        (["rock", "tree", "sky"], ("nucleus", "background")),
    ],
)
def test_a_list_numbers_the_objects_class_and_names_their_background(listed, names):
    mask = numbered(BOXES)
    labelled = labelled_arrays(photo(mask), mask, names=listed, instances="nucleus")
    assert labelled.legend.names == names
    assert np.array_equal(read(labelled) == labelled.legend.background, mask == 0)


def test_255_round_objects_is_ignored():
    mask = numbered(BOXES).astype(np.uint8)
    border = ndimage.binary_dilation(mask) & (mask == 0)
    labelled = labelled_arrays(photo(mask), mask + 255 * border, instances="a")
    assert np.array_equal(read(labelled) == 0, border)
    assert np.array_equal(objects(labelled), mask)


@pytest.mark.parametrize("kind", SHAPE_FORMATS)
def test_touching_shapes_stay_apart_and_keep_their_classes(tmp_path, kind):
    boxes = [(4, 4, 14, 14), (14, 4, 24, 14), (24, 4, 34, 14), (50, 50, 70, 70)]
    paths = write_shapes(tmp_path, kind, boxes, ["weed", "weed", "crop", "stone"], boxes)
    labelled = load_labelled(*paths, instances=["weed", "Crop"], background="soil")
    assert same_objects(objects(labelled), numbered(boxes[:3]))
    expected = np.array(["soil", "weed", "weed", "crop", "stone"])[numbered(boxes)]
    assert np.array_equal(named(labelled), expected)
    assert not labelled.examples[0].partly_outlined
    with pytest.raises(ImgfeatError, match="none of the classes"):
        load_labelled(*paths, instances="tree")


@pytest.mark.parametrize("kind", [*SHAPE_FORMATS, "mask"])
def test_a_few_outlines_among_many_objects_label_only_their_rims(tmp_path, kind):
    few = BOXES[4:7]
    paths = write_shapes(tmp_path, kind.replace("mask", "qupath"), few, ["cell"] * 3)
    if kind == "mask":
        paths = paths[0], picture(tmp_path / "masks/a.png", numbered(few))
    labelled = load_labelled(*paths, instances="cell")
    distance = ndimage.distance_transform_edt(numbered(few) == 0)
    expected = np.select([distance == 0, distance < 3.25], ["cell", "background"], "")
    assert np.array_equal(named(labelled), expected)
    assert labelled.examples[0].partly_outlined
    assert "--background NAME" in labelled.notes[0]
    assert labelled.examples[0].name not in labelled.notes[0]  # a model keeps the note
    labels = pickle.loads(pickle.dumps(labelled.examples[0])).labels
    assert all(np.array_equal(labels.read(w), read(labelled)[w.slices]) for w in tiles((96, 96), 7))
    assert read(load_labelled(*paths, instances="cell", background="medium")).all()


@pytest.mark.parametrize("kind", SHAPE_FORMATS)
def test_outlines_of_every_object_leave_background(tmp_path, kind):
    paths = write_shapes(tmp_path, kind, BOXES, ["cell"] * 16)
    labelled = load_labelled(*paths, instances="cell")
    assert np.array_equal(named(labelled), np.where(numbered(BOXES), "cell", "background"))
    assert not read(load_labelled(*paths, instances="cell", background="none")).all()


def test_strokes_beside_outlines_give_classes_but_no_objects(tmp_path):
    shapes = [
        ("cell", "rectangle", [[6, 6], [15, 15]]),
        ("cell", "point", [[33, 33]]),
        ("medium", "line", [[5, 90], [90, 90]]),
    ]
    image = picture(tmp_path / "a.png", photo(numbered(BOXES)))
    path = document(tmp_path / "a.json", labelme(*shapes, shape=(SIDE, SIDE)))
    labelled = load_labelled(image, path, instances="cell")
    assert np.array_equal(objects(labelled) > 0, numbered(BOXES[:1]) > 0)
    assert list(named(labelled)[[33, 4, 90, 60], [33, 10, 50, 60]]) == ["cell", *["medium"] * 2, ""]


def test_qupaths_frames_round_unclassified_cells_are_no_objects(tmp_path):
    cells = [feature("Polygon", [ring(*box)], objectType="cell") for box in BOXES]
    frame = feature("Polygon", [ring(0, 0, 95, 95)], objectType="annotation")
    region = feature("Polygon", [ring(0, 0, 96, 96)], classification={"name": "Region*"})
    path = document(tmp_path / "a.geojson", collection(frame, region, *cells))
    image = picture(tmp_path / "a.png", photo(numbered(BOXES)))
    assert same_objects(objects(load_labelled(image, path, instances="cell")), numbered(BOXES))


def test_parts_of_one_object_share_a_number_and_a_crowd_has_none(tmp_path):
    paths = write_shapes(tmp_path, "coco", BOXES[:1], ["cell"])
    parts = [np.ravel(ring(*box)).tolist() for box in BOXES[:3]]
    found = [
        {"image_id": 1, "category_id": 1, "segmentation": parts[:2]},
        {"image_id": 1, "category_id": 1, "segmentation": parts[2:], "iscrowd": 1},
    ]
    content = {"images": [{"id": 1, "file_name": "a.png"}], "annotations": found}
    document(paths[1] / "all.json", content | {"categories": [{"id": 1, "name": "cell"}]})
    labelled = load_labelled(*paths, instances="cell")
    assert same_objects(objects(labelled), numbered(BOXES[:2], [1, 1]))
    assert np.array_equal(named(labelled) == "cell", numbered(BOXES[:3]) > 0)


@pytest.mark.parametrize("kind", ["imagej", "qupath", "labelme", "coco"])
def test_a_name_for_each_object_is_no_class(tmp_path, kind):
    paths = write_shapes(tmp_path, kind, BOXES, [f"Cell_{n}" for n in range(16)])
    with pytest.raises(ImgfeatError, match="--instances"):
        load_labelled(*paths, background="medium")
    labelled = load_labelled(*paths, instances="cell")
    assert labelled.legend.names == ("cell", "background")
    assert same_objects(objects(labelled), numbered(BOXES))


@pytest.mark.parametrize("count", [4, 10, 16])
@pytest.mark.parametrize("saved", ["in order", "with gaps", "in colours", "with a palette"])
def test_a_value_for_each_object_is_no_class(tmp_path, count, saved):
    mask = numbered(BOXES[:count], range(3, 250, 13) if saved == "with gaps" else None)
    colours = np.random.default_rng(0).integers(40, 255, (256, 3), np.uint8)
    colours[0] = 0
    stored = colours[mask] if saved == "in colours" else mask.astype(np.uint8)
    image = picture(tmp_path / "a.png", photo(mask))
    path = picture(tmp_path / "m.png", stored, palette=colours if "palette" in saved else None)
    with pytest.raises(ImgfeatError, match="--instances"):
        load_labelled(image, path, background="medium")
    assert same_objects(objects(load_labelled(image, path, instances="cell")), mask)


def test_a_damaged_image_does_not_stop_the_look_at_its_labels(tmp_path):
    image = picture(tmp_path / "a.png", photo(numbered(BOXES)))
    content = image.read_bytes()
    image.write_bytes(content[:200] + bytes(500) + content[700:])
    mask = picture(tmp_path / "m.png", numbered(BOXES[:3]))
    (example,) = load_labelled(image, mask).examples
    with pytest.raises(ImgfeatError, match="damaged"):
        example.raster.read(Window(0, 0, SIDE, SIDE))


def test_one_patch_for_each_class_is_not_taken_for_objects():
    patches = numbered(BOXES[:5])
    different = (40 * patches + photo(0 * patches)).astype(np.uint8)
    assert len(labelled_arrays(different, patches).legend.classes) == 5
    assert len(labelled_arrays(photo(0 * patches), patches).legend.classes) == 5
    listed = labelled_arrays(photo(patches), numbered(BOXES), names=list("abcdefghijklmnop"))
    assert len(listed.legend.classes) == 16


def test_class_masks_are_not_taken_for_objects_when_objects_are_asked_for():
    mask = numbered(BOXES)
    with pytest.raises(ImgfeatError, match="--separate"):
        labelled_arrays(photo(mask), mask > 0, instances="cell")
    legend = labelled_arrays(photo(mask), mask, instances="cell").legend
    options = {"instances": "cell", "detect_instances": True, "legend": legend}
    of_classes = labelled_arrays(photo(mask), np.where(mask, 1, 2), **options)
    of_objects = labelled_arrays(photo(mask), mask, **options)
    assert of_classes.examples[0].objects is None
    assert np.array_equal(objects(of_objects), mask)
    assert np.array_equal(read(of_classes), read(of_objects))


@pytest.mark.parametrize(
    ("classes", "numbers"),
    [("labels/a.png", "labels/.instances/a.png.tif"), ("labels/a.png", "instances/a.tif")],
)
def test_class_masks_take_their_objects_from_a_file_beside_them(tmp_path, classes, numbers):
    mask = numbered(BOXES[:2])
    painted = np.sign(numbered(BOXES[:3])).astype(np.uint8)
    painted[90] = 2
    picture(tmp_path / "images/a.png", photo(numbered(BOXES)))
    picture(tmp_path / classes, painted)
    picture(tmp_path / numbers, mask)
    (tmp_path / "labels/classes.txt").write_text("cell\nbackground")
    if ".instances" in numbers:
        document(tmp_path / "labels/.studio.json", {"version": 2})
    labelled = load_labelled(tmp_path / "images", tmp_path / "labels", instances="cell")
    assert np.array_equal(objects(labelled), mask)
    assert np.array_equal(read(labelled)[painted > 0], painted[painted > 0])
    assert labelled.examples[0].partly_outlined
    assert read(labelled)[60, 60] == 0


def _volume(path, planes):
    tifffile.imwrite(path, np.array(planes), ome=True, metadata={"axes": "ZYX"})
    return path


def test_the_blank_ends_of_a_volume_are_background_unless_they_hold_objects(tmp_path):
    mask, blank = numbered(BOXES), numbered([])
    labels = _volume(tmp_path / "m.tif", [blank, mask, mask, mask, blank])
    image = _volume(tmp_path / "a.tif", list(map(photo, [blank, mask, mask, mask, blank])))
    labelled = load_labelled(image, labels, instances="cell")
    assert [np.array_equal(objects(labelled, n), mask) for n in range(5)] == [0, 1, 1, 1, 0]
    assert set(named(labelled, 0).ravel()) == {"background"}
    crowded = _volume(tmp_path / "b.tif", [photo(mask)] * 5)
    assert [e.plane for e in load_labelled(crowded, labels, instances="cell").examples] == [1, 2, 3]


def test_shapes_that_continue_in_depth_are_one_object(tmp_path):
    image = _volume(tmp_path / "a.tif", [photo(numbered(BOXES))] * 4)
    places = [(1, BOXES[0]), (2, BOXES[1]), (2, (7, 7, 17, 17)), (4, BOXES[0])]
    rois = [
        ImagejRoi(roitype=ROI_TYPE.RECT, left=a, top=b, right=c, bottom=d, z_position=z)
        for z, (a, b, c, d) in places
    ]
    roiwrite(tmp_path / "a.zip", rois, name=[f"{n}.roi" for n in range(4)])
    labelled = load_labelled(image, tmp_path / "a.zip", instances="cell")
    first, second, last = (objects(labelled, n) for n in range(3))
    assert first[10, 10] == second[10, 10]
    assert len({0, first[10, 10], second[10, 30], last[10, 10]}) == 4
