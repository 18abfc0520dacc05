"""Labels as other programs lay them out, with the class lists that they keep beside them."""

import json
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import rasterio
from label_files import (
    SHAPE,
    band_names,
    bands,
    collection,
    counts,
    document,
    feature,
    labelme,
    named,
    picture,
    read,
    ring,
)
from PIL import Image, ImageOps
from rasterio.warp import reproject
from roifile import ROI_TYPE, ImagejRoi, roiwrite

from imgfeat.annotations import labelled_arrays, load_labelled
from imgfeat.annotations.classes_file import classes_beside, read_classes
from imgfeat.errors import ImgfeatError
from imgfeat.images import write_label_png
from imgfeat.legend import LabelClass, Legend
from imgfeat.windows import Window

BLACK, WHITE, RED, BLUE = (0, 0, 0), (255, 255, 255), (200, 0, 0), (0, 0, 200)


@pytest.mark.parametrize(
    ("name", "text", "mask"),
    [
        ("_classes.csv", "Pixel Value, Class\n0, soil\n1, leaf\n2, lesion", (0, 1, 2)),
        ("labels.txt", "0 soil\n1 leaf\n2 lesion", (0, 1, 2)),
        ("id2label.json", '{"0": "soil", "2": "lesion", "1": "leaf"}', (0, 1, 2)),
        ("dataset.json", '{"labels": {"soil": 0, "leaf": 1, "lesion": 2}, "a": []}', (0, 1, 2)),
        ("class_dict.csv", "name,r,g,b\nleaf,200,0,0\nlesion,0,0,200\nsoil,0,0,0", None),
        (
            "classes.csv",
            "Mine\nB;g;R;note;Class\n0;0;200.0;;leaf\n200;0;0;x;lesion\n0;0;0;;soil",
            None,
        ),
        ("classes.csv", "id,name,r,g,b\n2,lesion,0,0,200\n0,soil,9,9,9\n1,leaf,200,0,0", (0, 1, 2)),
        ("label_colors.txt", "0 0 0\tsoil\n200 0 0\tleaf\n0 0 200\tlesion", None),
    ],
)
def test_a_list_among_the_masks_names_them(tmp_path, name, text, mask):
    picture(tmp_path / "train/a.jpg")
    picture(tmp_path / "train/a_mask.png", bands(*mask or (BLACK, RED, BLUE)))
    (tmp_path / "train" / name).write_text(text)
    (tmp_path / "train/README.txt").write_text("Exported on 1 2 2024 10 30\n")
    labelled = load_labelled(tmp_path, tmp_path)
    assert (band_names(labelled), labelled.failures) == (["soil", "leaf", "lesion"], ())


def test_a_bad_row_of_a_table_is_not_taken_for_its_heading(tmp_path):
    (tmp_path / "list.csv").write_text("value,class\nn/a,soil\n1,leaf\n2,lesion")
    with pytest.raises(ImgfeatError, match="line 2: 'n/a'"):
        read_classes(tmp_path / "list.csv")


def test_each_list_counts_for_the_masks_that_it_lies_with(tmp_path):
    for part, text in ("one", "moss\nbark"), ("two", "0,rock\n1,Bark\n2,moss"):
        picture(tmp_path / f"images/{part}/a.png")
        picture(tmp_path / f"labels/{part}/a.png", bands(0, 1, 2))
        (tmp_path / f"labels/{part}/classes.txt").write_text(text)
    (tmp_path / "classes.txt").write_text("far\naway")
    labelled = load_labelled(tmp_path / "images", tmp_path / "labels")
    assert band_names(labelled, 0) == ["", "moss", "Bark"]
    assert band_names(labelled, 1) == ["rock", "Bark", "moss"]


def test_maps_keep_their_class_names_whatever_those_are(tmp_path):
    names = ["10 nm", 'a "b", c', "x::y", "name", "r:1,2,3", "value"]
    legend = Legend(tuple(LabelClass(2 * n + 1, name, (9, n, 0)) for n, name in enumerate(names)))
    write_label_png(tmp_path / "out/labels/a.png", bands(0, *legend.numbers), legend)
    Path.write_bytes(*classes_beside(tmp_path / "out/labels", legend))
    (tmp_path / "out/classes.txt").write_text("of other\nlabels")
    assert load_labelled(picture(tmp_path / "a.png"), tmp_path / "out/labels").legend == legend


def test_a_models_background_leaves_zero_unlabelled_where_masks_draw_it():
    legend = Legend((LabelClass(1, "medium", RED), LabelClass(2, "cell", BLUE)), background=1)
    strokes = labelled_arrays(np.zeros(SHAPE), bands(0, 1, 2), names=legend.names, legend=legend)
    assert band_names(strokes) == ["", "medium", "cell"]


@pytest.mark.parametrize("palette", [None, [BLACK, RED, BLUE]])
def test_full_masks_from_zero_do_not_shift_the_names(tmp_path, palette):
    mask = np.zeros(SHAPE, np.uint8)
    mask[2:8, 2:8], mask[12:18, 20:26] = 1, 2
    image, path = picture(tmp_path / "a.png", 70 * mask), tmp_path / "labels/a.png"
    picture(path, mask, palette=palette)
    legend = Legend(tuple(LabelClass(n, name, RED) for n, name in enumerate("abc", 1)))
    with pytest.raises(ImgfeatError, match="may count from 0"):
        load_labelled(image, path, legend=legend)
    (tmp_path / "classes.txt").write_text("a\nb\nc")
    for model in None, legend:
        with pytest.raises(ImgfeatError, match="'0 a'"):
            load_labelled(image, path, legend=model)
    picture(path, np.where(np.indices(SHAPE)[0] == 23, np.uint8(255), mask))
    with pytest.raises(ImgfeatError, match="'0 a'"):
        load_labelled(image, path)
    picture(path, mask, palette=palette)
    assert counts(load_labelled(image, path, background="none")) == {"a": 36, "b": 36}
    # The same labels within regions are strokes, whose last class is yet to be drawn.
    assert counts(load_labelled(picture(tmp_path / "b.png"), path)) == {"a": 36, "b": 36}
    (tmp_path / "classes.txt").write_text("0 a\n1 b\n2 c")
    assert counts(load_labelled(image, path)) == {"a": 696, "b": 36, "c": 36}


def test_outlines_of_whole_things_without_a_background_get_a_note():
    mask = bands(0, 1, 0, 2)
    assert "--background" in labelled_arrays(70 * mask, mask).notes[0]
    assert labelled_arrays(70 * bands(1, 1, 1, 1), mask).notes == ()
    assert labelled_arrays(70 * mask, mask, background="none").notes == ()


def test_a_palette_that_paints_zero_is_questioned_unless_it_is_clear(tmp_path):
    image, palette = picture(tmp_path / "a.png"), [WHITE, RED, BLUE]
    mask = picture(tmp_path / "m.png", bands(0, 1, 2), palette=palette)
    with pytest.raises(ImgfeatError, match=r"#ffffff.*--background"):
        load_labelled(image, mask)
    assert band_names(load_labelled(image, mask, background="glass"))[0] == "glass"
    picture(mask, bands(0, 1, 2), palette=palette, transparency=0)
    assert band_names(load_labelled(image, mask))[0] == ""


def _coco(*names, drawn=()):
    return {
        "images": [{"id": name, "file_name": name} for name in ("b.png", "absent.png")],
        "annotations": [
            {"image_id": "b.png", "category_id": n, "segmentation": [[0, 0, 9, 0, 9, 9, 0, 9]]}
            for n in drawn
        ],
        "categories": [{"id": n, "name": name} for n, name in enumerate(names)],
    }


@pytest.mark.parametrize("name", ["b.png", "b.json", "b.geojson", "b.txt", "b.zip", "coco.json"])
def test_all_formats_agree_on_an_image_with_nothing_drawn(tmp_path, name):
    images, labels = tmp_path / "images", tmp_path / "labels"
    picture(images / "a.png"), picture(images / "b.png")
    shapes = [(kind, "rectangle", [[x, 0], [x + 5, 5]]) for x, kind in ((0, "p"), (9, "q"))]
    document(labels / "a.json", labelme(*shapes))
    {
        "b.png": lambda path: picture(path, bands(0)),
        "b.json": lambda path: document(path, labelme()),
        "b.geojson": lambda path: document(path, collection()),
        "b.txt": lambda path: path.touch(),
        "b.zip": lambda path: zipfile.ZipFile(path, "w").close(),
        "coco.json": lambda path: document(path, _coco("p", "q")),
    }[name](labels / name)
    assert counts(load_labelled(images, labels, background="rest"), 1) == {"rest": 24 * 32}
    sparse = load_labelled(images, labels)
    assert (sparse.unlabelled, sparse.failures) == ((images / "b.png",), ())


def test_a_background_that_a_format_states_is_a_class(tmp_path):
    image = picture(tmp_path / "b.png")
    coco = document(tmp_path / "coco.json", _coco("Background", "cell", drawn=[1]))
    assert counts(load_labelled(image, coco)) == {"cell": 81, "background": 687}
    shapes = [
        (name, "rectangle", [[0, 0], [n, n]]) for name, n in (("cell", 8), ("_background_", 2))
    ]
    path = document(tmp_path / "b.json", labelme(*shapes))
    assert counts(load_labelled(image, path)) == {"cell": 72, "background": 696}


YOLO = "0 0 0 0.25 0 0.25 0.5 0 0.5\r\n\r\n1 0.5 0.5 1 0.5 1 1 0.5 1 0.93\r\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.yaml", "nc: 2\nnames: ['weed', no]"),
        ("field-seg.yaml", "names:\n  1: no\n  0: weed"),
        ("labels/train/classes.txt", "weed\nno"),
        ("obj.names", "weed\nno"),
    ],
)
def test_yolo_polygons_count_their_classes_from_zero(tmp_path, name, text):
    picture(tmp_path / "images/train/a.jpg")
    (tmp_path / "labels/train").mkdir(parents=True)
    (tmp_path / "labels/train/a.txt").write_text(YOLO)
    (tmp_path / name).write_text(text)
    expected = np.full(SHAPE, "background", object)
    expected[:12, :8], expected[12:, 16:] = "weed", "no"
    labelled = load_labelled(tmp_path, tmp_path)
    assert np.array_equal(named(labelled), expected)
    assert (labelled.legend.names, labelled.failures) == (("weed", "no", "background"), ())


@pytest.mark.parametrize(
    "names", [["1- crack", "2- rust"], ["1 euro", "2 cents"], ["class", "x::y"], ["a:", "# b"]]
)
def test_the_items_of_a_yaml_list_are_names_whatever_they_look_like(tmp_path, names):
    (tmp_path / "a.txt").write_text(YOLO)
    (tmp_path / "data.yaml").write_text(f"names: {names}")
    found = named(load_labelled(picture(tmp_path / "a.jpg"), tmp_path / "a.txt"))
    assert [found[0, 0], found[-1, -1]] == names


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 0.5 0.5 0.2 0.2", "box on line 4"),
        ("0 0,1 0,1 0,4 0,1 0,4 0,4", "decimal points"),
        ("0 10 10 20 10 20 20", "from 0 to 1"),
        ("7 0.1 0.1 0.4 0.1 0.4 0.4", "'class 7', which"),
    ],
)
def test_yolo_lines_that_cannot_be_used_are_named(tmp_path, line, cause):
    (tmp_path / "a.txt").write_text(YOLO + line)
    (tmp_path / "data.yaml").write_text("names: [weed, crop]")
    with pytest.raises(ImgfeatError, match=cause):
        load_labelled(picture(tmp_path / "a.jpg"), tmp_path / "a.txt")


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_black_and_white_survives_jpeg(tmp_path, mode):
    rows, cols = np.indices(SHAPE)
    mask = (np.hypot(rows - 11, cols - 12) < 8) | (cols == 27)
    Image.fromarray(mask).convert(mode).save(tmp_path / "a_mask.jpg", quality=70)
    picture(tmp_path / "a.jpg")
    assert np.array_equal(named(load_labelled(tmp_path, tmp_path)) == "object", mask)
    for others in bands(0, 128, 255), bands(0, 1, 2), bands(BLACK, RED, WHITE):
        picture(tmp_path / "a_mask.jpg", others)
        with pytest.raises(ImgfeatError, match="as PNG"):
            load_labelled(tmp_path, tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        "{kind}/{day}/{image}.png",
        "{day}/{kind}_masks/{image}_mask.png",
        "{kind}/{day}/{image}_XY.tif",
        "{day}/{image}_seg-{kind}.png",
        "{day}/{image}/{kind}.png",
    ],
)
def test_a_binary_mask_for_each_class(tmp_path, name):
    masks = {"cell": bands(0, 255, 255, 255), "nucleus": bands(0, 0, 1, 0)}
    for day, kinds in ("d1", masks), ("d2", ["nucleus"]):
        picture(tmp_path / f"images/{day}/im_1.png")
        for kind in kinds:
            picture(
                tmp_path / "labels" / name.format(kind=kind, day=day, image="im_1"), masks[kind]
            )
    labelled = load_labelled(tmp_path / "images", tmp_path / "labels")
    assert band_names(labelled, 0) == ["background", "cell", "nucleus", "cell"]
    assert band_names(labelled, 1) == ["background", "nucleus", "background"]
    assert labelled.failures == ()


def test_folders_that_are_no_classes_stay_as_they_are(tmp_path):
    for image, folder in ("a", "train"), ("b", "val"):
        picture(tmp_path / f"images/{image}.png")
        picture(tmp_path / f"sets/{folder}/{image}.png", bands(0, 255))
        picture(tmp_path / f"people/{image}nna/a.png", bands(0, 255))
    assert load_labelled(tmp_path / "images", tmp_path / "sets").legend.names[0] == "object"
    with pytest.raises(ImgfeatError, match="nearly the same pixels"):
        load_labelled(tmp_path / "images", tmp_path / "people")


def test_class_folders_that_share_no_image_need_a_list(tmp_path):
    for image, folder in ("a", "crack"), ("b", "rust"):
        picture(tmp_path / f"images/{image}.png")
        picture(tmp_path / f"labels/{folder}/{image}.png", bands(0, 255))
    with pytest.raises(ImgfeatError, match="crack and rust"):
        load_labelled(tmp_path / "images", tmp_path / "labels")
    for listed, last in ("crack\nrust", "rust"), ("damage", "damage"):
        (tmp_path / "classes.txt").write_text(listed)
        labelled = load_labelled(tmp_path / "images", tmp_path / "labels")
        assert band_names(labelled, 1) == ["background", last]


def test_pictures_beside_an_images_own_mask_are_no_classes(tmp_path):
    picture(tmp_path / "images/a.png")
    for name in "a", "a_overlay", "a_preview":
        picture(tmp_path / f"labels/{name}.png", bands(1, 2))
    labelled = load_labelled(tmp_path / "images", tmp_path / "labels")
    assert (len(labelled.examples), len(labelled.failures)) == (1, 2)


def _geotiff(path, values, left=0, top=0, size=1, crs="EPSG:32618"):
    path.parent.mkdir(exist_ok=True)
    grid = rasterio.Affine(size, 0, 500_000 + left, 0, -size, 4_500_000 - top)
    with rasterio.open(path, "w", "GTiff", *values.shape[::-1], 1, crs, grid, "uint8") as file:
        file.write(values.astype(np.uint8)[None])
    return path


@pytest.mark.parametrize("saved", ["whole", "coarser", "as sheets"])
def test_one_label_raster_covers_many_chips(tmp_path, saved):
    coarse = np.random.default_rng(0).integers(1, 3, (10, 20))
    cover = coarse.repeat(4, 0).repeat(4, 1)
    places = {"a": (3, 30), "b": (30, 60), "far": (500, 0)}
    for name, (top, left) in places.items():
        _geotiff(tmp_path / f"chips/{name}.tif", np.ones(SHAPE), left, top)
    if saved == "as sheets":
        for left in 0, 40:
            _geotiff(tmp_path / f"map/{left}.tif", cover[:, left : left + 40], left)
    else:
        values, size = (cover, 1) if saved == "whole" else (coarse, 4)
        _geotiff(tmp_path / "map/cover.tif", values, size=size)
    labelled = load_labelled(tmp_path / "chips", tmp_path / "map", background="rest")
    assert [path.name for path in labelled.unlabelled] == ["far.tif"]
    for position, (top, left) in enumerate(list(places.values())[:2]):
        expected = np.pad(cover, (0, 40))[top : top + 24, left : left + 32]
        assert np.array_equal(read(labelled, position), expected)


def test_a_label_raster_in_degrees_is_projected_onto_a_chip(tmp_path):
    chip = _geotiff(tmp_path / "chip.tif", np.ones(SHAPE), size=10)
    cover = np.random.default_rng(0).integers(1, 3, (20, 30)).astype(np.uint8)
    grid = rasterio.Affine(2e-4, 0, -75.001, 0, -2e-4, 40.652)
    with rasterio.open(
        tmp_path / "map.tif", "w", "GTiff", 30, 20, 1, "EPSG:4326", grid, "uint8"
    ) as file:
        file.write(cover[None])
    expected = np.zeros(SHAPE, np.uint8)
    with rasterio.open(chip) as target:
        places = {"src_transform": grid, "dst_transform": target.transform}
        reproject(cover, expected, src_crs="EPSG:4326", dst_crs=target.crs, **places)
    assert expected.all()
    assert np.mean(read(load_labelled(chip, tmp_path / "map.tif")) != expected) < 0.01


@pytest.mark.parametrize("orientation", [2, 3, 6])
@pytest.mark.parametrize("drawn_on", ["the stored pixels", "what a viewer shows"])
def test_outlines_that_could_lie_either_way_go_where_they_fit(tmp_path, orientation, drawn_on):
    stored = np.zeros((64, 64), np.uint8)
    stored[4:24, 8:40] = 255
    exif = Image.Exif()
    exif[274] = orientation
    noise = np.random.default_rng(0).integers(0, 20, stored.shape, np.uint8)
    image = picture(tmp_path / "a.jpg", stored // 3 + noise, exif=exif)
    shown = np.array(ImageOps.exif_transpose(Image.open(image))) > 50
    mask = picture(tmp_path / "m.png", stored if "stored" in drawn_on else shown)
    assert np.array_equal(named(load_labelled(image, mask)) == "object", shown)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("program", ["imagej", "qupath"])
def test_shapes_on_a_turned_photograph_lie_on_its_stored_pixels(tmp_path, orientation, program):
    stored = np.zeros(SHAPE, np.uint8)
    stored[:8, 24:] = 200
    exif = Image.Exif()
    exif[274] = orientation
    image = picture(tmp_path / "a.jpg", stored, exif=exif, quality=100)
    if program == "imagej":
        path = tmp_path / "a.roi"
        roiwrite(path, ImagejRoi(roitype=ROI_TYPE.RECT, left=24, top=0, right=32, bottom=8))
    else:
        kind = {"name": "object", "color": [255, 0, 0, 128]}
        shape = feature("Polygon", [ring(24, 0, 32, 8)], objectType="cell", classification=kind)
        path = document(tmp_path / "a.geojson", collection(shape))
    (example,) = load_labelled(image, path, instances="object", background="rest").examples
    whole = Window.whole(example.raster.shape)
    is_bright = example.raster.read(whole).values[..., 0] > 100
    assert np.array_equal(example.labels.read(whole) == 1, is_bright)
    assert np.array_equal(example.objects.read(whole) > 0, is_bright)


def ilastik_project(path, axes, shape, block, place, **facts):
    with h5py.File(path, "w") as project:
        raw = project.create_group("Input Data/infos/lane0000/Raw Data")
        raw["axistags"] = json.dumps({"axes": [{"key": axis} for axis in axes]})
        raw["filePath"], raw["shape"] = "a.png", shape
        project.update(facts)
        project["PixelClassification/LabelNames"] = [b"wall", b"lumen"]
        project["PixelClassification/LabelColors"] = [(1, 2, 3), (4, 5, 6)]
        stored = project.create_dataset("PixelClassification/LabelSets/labels000/b0", data=block)
        stored.attrs["blockSlice"] = place
    return path


@pytest.mark.parametrize(("axes", "shape"), [("yxc", (24, 32, 3)), ("tzyxc", (1, 1, 24, 32, 3))])
def test_ilastik_1_3_saved_its_object_workflows_strokes_in_a_fixed_order(tmp_path, axes, shape):
    labels = bands(0, 1, 2)[:5]
    facts = {"workflowName": "Object Classification (from pixel classification)"}
    block, place = labels.T[None, :, :, None, None], "[0:1,0:32,4:9,0:1,0:1]"
    path = tmp_path / "p.ilp"
    ilastik_project(path, axes, shape, block, place, ilastikVersion="1.3.3post1", **facts)
    labelled = load_labelled(picture(tmp_path / "a.png"), path)
    assert np.array_equal(read(labelled), np.pad(labels, [(4, 15), (0, 0)]))
