"""Files as real tools wrote them give the readings documented beside them."""

import base64
import io
import json

import numpy as np
import pytest
import roifile
from label_files import blank, counts, named, read
from PIL import Image
from pycocotools import mask as coco_mask
from skimage.measure import label, points_in_poly

from imgfeat.annotations import load_labelled
from imgfeat.errors import ImgfeatError
from imgfeat.windows import Window


@pytest.fixture
def formats(data):
    return data / "formats"


@pytest.mark.parametrize(
    ("stem", "mask", "names"),
    [
        ("2011_000006", "2011_000006_class.png", "2011_000006_class_names.txt"),
        ("apc2016_obj3", "apc2016_obj3_label.png", "apc2016_obj3_label_names.txt"),
    ],
)
def test_labelme_shapes_equal_labelmes_own_export(formats, stem, mask, names):
    folder = formats / "labelme"
    image, classes = folder / f"{stem}.jpg", folder / "expected" / names
    drawn = load_labelled(image, folder / f"{stem}.json", classes=classes)
    exported = load_labelled(image, folder / "expected" / mask, classes=classes)
    expected = np.array(Image.open(folder / "expected" / mask), int)
    expected = np.select([expected == 0, expected == 255], [drawn.legend.background, 0], expected)
    assert np.array_equal(read(exported), expected)
    # Today's Pillow, which LabelMe draws with, differs from the export in a few pixels too.
    assert np.count_nonzero(read(drawn) != expected) < expected.size / 100_000


def test_labelme_primitives_of_every_kind(formats):
    path = formats / "labelme/primitives.json"
    labelled = load_labelled(path.with_suffix(".jpg"), path)
    found = counts(labelled)
    octagon = Image.open(
        io.BytesIO(base64.b64decode(json.loads(path.read_text())["shapes"][-1]["mask"]))
    )
    assert np.array_equal(named(labelled)[305:405, 417:517] == "octagon", np.array(octagon) > 0)
    assert found["rectangle"] == 101 * 101 + 152 * 103
    assert found["circle"] == pytest.approx(np.pi * (30**2 + 41**2), rel=0.03)
    assert found["line"] == pytest.approx(10 * np.hypot(28, 46), rel=0.15)
    assert found["line_strip"] == pytest.approx(10 * (100.5 + 142), rel=0.1)
    assert found["point"] == pytest.approx(np.pi * 5.5**2, rel=0.1)
    assert named(labelled)[360, 120] == "polygon"


@pytest.mark.parametrize("mask", ["2007_000129.png", "2007_000129_grey.png"])
def test_voc(formats, mask):
    labelled = load_labelled(formats / "voc/2007_000129.jpg", formats / "voc" / mask)
    assert counts(labelled) == {"background": 54389, "bicycle": 34183, "person": 61143}
    assert set(np.unique(read(labelled))) == {0, 2, 15, 21}
    assert labelled.legend.background == 21


def test_cvat_export_given_by_its_top_folder(formats):
    root = formats / "cvat-mask"
    labelled = load_labelled(root, root)
    tool = (np.array(Image.open(root / "SegmentationClass/SSI1.png")) == (250, 50, 83)).all(axis=2)
    assert np.array_equal(named(labelled), np.where(tool, "tool", "background"))
    assert labelled.legend.classes[0] == (1, "tool", (250, 50, 83))
    assert labelled.failures == labelled.unlabelled == ()


@pytest.mark.parametrize(
    ("image", "labels", "expected"),
    [
        ("blobs.tif", "annotations.tif", [737, 361]),
        ("blobs.tif", "annotations_3class.tif", [766, 444, 263]),
        ("maize_clsm.tif", ".", [2226, 1887]),
    ],
)
def test_napari(formats, image, labels, expected):
    folder = formats / "napari-labels"
    labelled = load_labelled(folder / image, folder / labels)
    assert counts(labelled) == {f"class {n}": count for n, count in enumerate(expected, 1)}


@pytest.mark.filterwarnings("ignore:__array__ implementation")
def test_coco_polygons_equal_pycocotools(formats):
    folder = formats / "coco/polygons"
    labelled = load_labelled(folder, folder / "annotations.json")
    content = json.loads((folder / "annotations.json").read_text())
    assert len(labelled.examples) == 3
    for image in content["images"]:
        objects = [found for found in content["annotations"] if found["image_id"] == image["id"]]
        size = image["height"], image["width"]
        runs = [coco_mask.merge(coco_mask.frPyObjects(o["segmentation"], *size)) for o in objects]
        masks = coco_mask.decode(runs)
        expected = masks @ np.array([found["category_id"] for found in objects])
        expected[~masks.any(axis=2)] = labelled.legend.background
        labels = read(labelled, [e.name for e in labelled.examples].index(image["file_name"]))
        alone = masks.sum(axis=2) <= 1
        assert np.array_equal(labels[alone], expected[alone])


@pytest.mark.parametrize("name", ["panoptic_coco_detection_format.json", "panoptic_examples.json"])
def test_coco_run_lengths_and_segments_equal_the_panoptic_pictures(formats, name):
    folder = formats / "coco/rle"
    labelled = load_labelled(folder / "input_images", folder / name)
    pictures = json.loads((folder / "panoptic_examples.json").read_text())["annotations"]
    for position, entry in enumerate(pictures):
        colours = np.array(Image.open(folder / "panoptic_examples" / entry["file_name"]))
        ids = colours @ (1, 256, 65536)
        expected = sum((ids == s["id"]) * s["category_id"] for s in entry["segments_info"])
        assert np.array_equal(read(labelled, position), expected)


def test_coco_plain_run_lengths_go_down_the_columns(formats):
    labelled = load_labelled(formats / "coco/tiny", formats / "coco/tiny")
    assert np.array_equal(read(labelled) > 0, np.tile(np.arange(5) < 2, (10, 1)))
    assert counts(labelled) == {"a": 2, "b": 18}


def _area(ring):
    x, y = np.array(ring, float).T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


def test_qupath_classes_colours_and_areas(formats, tmp_path):
    path = formats / "qupath/TD_01_verysmall_mIF.geojson"
    labelled = load_labelled(blank(tmp_path / "slide.png", (1000, 1000)), path)
    expected = {"class_1": 0, "class_2": 0}
    for found in json.loads(path.read_text())["features"]:
        if kind := found["properties"].get("classification"):
            expected[kind["name"]] += _area(found["geometry"]["coordinates"][0])
    assert counts(labelled) == pytest.approx(expected, rel=0.005)
    assert [entry.colour for entry in labelled.legend.classes] == [(3, 128, 17), (255, 0, 255)]


def test_qupath_outlines_are_refused_on_a_thumbnail(formats):
    folder = formats / "qupath"
    with pytest.raises(ImgfeatError, match=r"600x600.*full resolution"):
        load_labelled(folder / "TD_01_thumbnail.jpg", folder / "TD_01_verysmall_mIF.geojson")


@pytest.mark.parametrize("name", ["MultiPolygon", "objects", "annotated_regions_Qupath"])
def test_qupath_outlines_on_a_whole_slide(formats, tmp_path, name):
    import zarr

    zarr.create_array(tmp_path / "slide.zarr", shape=(10**5, 10**5), dtype="u1", chunks=(512, 512))
    path = formats / f"qupath/{name}.geojson"
    labelled = load_labelled(tmp_path / "slide.zarr", path, background="none")
    features = [
        f for f in json.loads(path.read_text())["features"] if "Poly" in f["geometry"]["type"]
    ]
    classified = [f for f in features if "classification" in f["properties"]] or features
    names = [f["properties"].get("classification", f["properties"])["name"] for f in classified]
    assert set(labelled.legend.names) == set(names)
    pieces = [
        (title, piece[0])
        for title, shape in zip(names, (f["geometry"] for f in classified), strict=True)
        for piece in (shape["coordinates"] if "Multi" in shape["type"] else [shape["coordinates"]])
    ]
    for _, outline in pieces:
        x, y = np.mean(outline, axis=0).astype(int)
        here = [title for title, ring in pieces if points_in_poly([(x + 0.5, y + 0.5)], ring)[0]]
        number = labelled.examples[0].labels.read(Window(y, x, y + 1, x + 1)).item()
        assert ("", *labelled.legend.names)[number] in (here or [""])


@pytest.mark.parametrize("name", ["EduROIs.zip", "RoiSet.zip"])
def test_imagej_set_outlines_four_spheroids(formats, name):
    image, rois = formats / "imagej-roi/EdU.tif", formats / "imagej-roi" / name
    with pytest.raises(ImgfeatError, match="--background"):
        load_labelled(image, rois)
    inside = named(load_labelled(image, rois, background="medium")) == "object"
    assert inside.sum() == sum(_area(roi.coordinates()) for roi in roifile.roiread(rois))
    assert label(inside).max() == 4


def test_every_imagej_shape_fills_its_stated_bounds(formats, tmp_path):
    image = blank(tmp_path / "image.png", (200, 300))
    paths = sorted((formats / "imagej-roi/single").glob("*.roi"))
    assert len(paths) == 23
    found = {}
    for path in paths:
        roi = roifile.roiread(path)
        found[path.stem] = read(load_labelled(image, path, background="none")) > 0
        rows, cols = np.nonzero(found[path.stem])
        bounds = np.clip([roi.left, roi.top, roi.right, roi.bottom], 0, None)
        ours = cols.min(), rows.min(), cols.max() + 1, rows.max() + 1
        assert np.abs(bounds - ours).max() <= 1 + ("left" in path.stem or "top" in path.stem), path
    assert found["rectangle"].sum() == 43 * 36
    assert found["oval"].sum() == pytest.approx(np.pi * 17 * 18.5, rel=0.01)
    assert np.argwhere(found["point"]).tolist() == [[77, 68]]
    for name in ("composite-rect-in-rect", "composite-oval-in-rect", "composite-brush-donut"):
        assert label(~found[name], connectivity=1).max() == 2, name
    assert label(found["composite-two-ovals"]).max() == 2


@pytest.mark.parametrize(
    ("project", "expected"),
    [
        ("PixelClass.ilp", {"Label 1": 79, "Label 2": 78}),
        ("PixelClass3Channel.ilp", {"Label 1": 295, "Label 2": 450, "Label 3": 734}),
    ],
)
def test_ilastik_projects_find_their_images(formats, project, expected):
    assert counts(load_labelled(formats / "ilastik", formats / "ilastik" / project)) == expected


def test_older_ilastik_project_with_its_image_in_hdf5(formats):
    folder = formats / "ilastik"
    labelled = load_labelled(folder, folder / "pixel_class_2d_cells_apoptotic.ilp")
    assert labelled.examples[0].raster.shape == (1024, 1344)
    assert counts(labelled) == {"foreground": 209, "background": 217}
    assert read(labelled)[176:195, 1226:1237].any()


@pytest.mark.parametrize(
    "task", ["scenes", "scenes-dense", "aerial", "alloy", "membranes", "nuclei16", "textures/000"]
)
@pytest.mark.parametrize("part", ["train", "test"])
def test_tasks_load_without_questions(data, task, part):
    folder = data / "tasks" / task / part
    labelled = load_labelled(folder / "images", folder / "labels")
    masks = sorted((folder / "labels").iterdir())
    assert labelled.failures == ()
    assert len(labelled.examples) == len(masks)
    assert list(labelled.legend.names) == (folder.parent / "classes.txt").read_text().split()
    assert np.array_equal(read(labelled), Image.open(masks[0]))
