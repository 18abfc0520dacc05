import json
import pickle
import zipfile

import h5py
import numpy as np
import pytest
import rasterio
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from label_files import (
    SHAPE,
    blank,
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
from PIL import Image, ImageDraw
from pycocotools import mask as coco_mask
from rasterio.warp import transform
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi, roiwrite
from skimage.measure import points_in_poly

from imgfeat.annotations import documents, load_labelled, shapes
from imgfeat.annotations.drawing import Mark
from imgfeat.annotations.shapes import Area, Bitmap, Dots, Oval, Stroke, drawing_of
from imgfeat.errors import ImgfeatError
from imgfeat.images import ReadOptions
from imgfeat.windows import tiles


@pytest.fixture
def image(tmp_path):
    return picture(tmp_path / "a.png")


@pytest.fixture
def stack(tmp_path):
    planes = np.zeros((2, 5, *SHAPE), np.uint8)
    tifffile.imwrite(tmp_path / "s.tif", planes, imagej=True, metadata={"axes": "TZYX"})
    return tmp_path / "s.tif"


def _tiled(source, side):
    whole = np.zeros(source.shape, np.uint8)
    for window in tiles(source.shape, side):
        whole[window.slices] = source.read(window)
    return whole


@given(st.integers(0, 10**6), st.integers(3, 12))
def test_an_area_holds_the_pixels_whose_centres_are_inside(seed, corners):
    points = np.random.default_rng(seed).uniform(-8, 40, (corners, 2))
    centres = np.indices(SHAPE)[::-1].reshape(2, -1).T + 0.5
    canvas = drawing_of("", SHAPE, [(Mark("a"), Area((points,)))]).canvas
    assert np.array_equal(_tiled(canvas, 99), points_in_poly(centres, points).reshape(SHAPE))


@given(st.integers(0, 10**6), st.integers(3, 20))
def test_no_shape_depends_on_the_window(seed, side):
    rng = np.random.default_rng(seed)
    points = rng.integers(-16, 80, (4, 6, 2)) / 2
    for shape in (
        Area((points[0], points[1])),
        Stroke(points[2], rng.integers(1, 6)),
        Dots(points[3]),
        Oval(*points[0, :2].ravel()),
        Bitmap.of(rng.random((13, 19)) < 0.5, -3, 5),
    ):
        canvas = drawing_of("", SHAPE, [(Mark("a"), shape)]).canvas
        assert np.array_equal(_tiled(canvas, side), _tiled(canvas, 99))


def test_labelme_shapes_are_those_that_pillow_draws_whatever_the_window(tmp_path):
    shape, polygon, line = (60, 2100), [(2010, 3), (2090, 20), (2040, 50)], [(5, 5), (2070, 50)]
    content = labelme(
        ("b", "polygon", polygon),
        ("a", "line", line),
        ("B ", "rectangle", [[30.7, 40], [10, 20]]),
        ("c", "circle", [[100, 30], [112, 35]]),
        ("c", "point", [[200, 40]]),
        ("__ignore__", "rectangle", [[95, 25], [105, 35]]),
        shape=shape,
    )
    image = blank(tmp_path / "a.png", shape)
    labelled = load_labelled(image, document(tmp_path / "a.json", content), background="rest")
    expected = Image.new("L", shape[::-1], 4)
    pen = ImageDraw.Draw(expected)
    pen.polygon(polygon, 2, 2)
    pen.line(line, 1, 10)
    pen.rectangle([10, 20, 30, 40], 2)
    pen.ellipse([87, 17, 113, 43], 3)
    pen.ellipse([195, 35, 205, 45], 3)
    pen.rectangle([95, 25, 105, 35], 0)
    assert np.array_equal(read(labelled), expected)
    assert np.array_equal(
        _tiled(pickle.loads(pickle.dumps(labelled.examples[0].labels)), 57), expected
    )


def test_names_decide_classes_and_the_order_of_drawing_does_not(tmp_path):
    left, right = [[0, 0], [9, 9]], [[20, 0], [29, 9]]
    for stem, first, second in ("a", "Sky", "tree"), ("b", "tree", "sky"):
        picture(tmp_path / f"{stem}.jpg")
        content = labelme((first, "rectangle", left), (second, "rectangle", right))
        document(tmp_path / f"{stem}.json", content)
    labelled = load_labelled(tmp_path, tmp_path)
    assert labelled.legend.names == ("Sky", "tree")
    assert (read(labelled, 0)[0, 0], read(labelled, 1)[0, 0]) == (1, 2)
    (tmp_path / "classes.txt").write_text("tree\nwater\nsky\n")
    assert read(load_labelled(tmp_path, tmp_path))[0, 0] == 3


def test_shapes_drawn_at_another_size_are_refused(image):
    content = labelme(("a", "point", [[1, 1]]), shape=(48, 64))
    with pytest.raises(ImgfeatError, match="64x48 pixels, but"):
        load_labelled(image, document(image.with_suffix(".json"), content))


@pytest.mark.filterwarnings("ignore:__array__ implementation")
@pytest.mark.parametrize("seed", range(5))
def test_coco_equals_pycocotools(tmp_path, seed):
    rng = np.random.default_rng(seed)
    speckle = np.asfortranarray(rng.random(SHAPE) < 0.1 + seed / 5, np.uint8)
    polygon = rng.uniform(-3, 35, 10).tolist()
    runs = coco_mask.encode(speckle) | {"counts": coco_mask.encode(speckle)["counts"].decode()}
    outlines = [runs, [polygon], {"counts": [24, 30, 24 * 32 - 54], "size": SHAPE}]
    content = {
        "images": [
            {"id": n, "file_name": f"val/{n}.png", "height": 24, "width": 32} for n in range(4)
        ],
        "annotations": [
            {"image_id": n, "category_id": 5 + n % 2, "segmentation": outline}
            for n, outline in enumerate([*outlines, runs])
        ],
        "categories": [{"id": n, "name": f"kind {9 - n}", "color": "#fff"} for n in (5, 6, 7)],
    }
    for n in range(3):
        picture(tmp_path / f"images/{n}.png")
    labelled = load_labelled(tmp_path / "images", document(tmp_path / "coco.json", content))
    filled = coco_mask.decode(coco_mask.frPyObjects([polygon], *SHAPE))[..., 0]
    assert np.array_equal(_tiled(labelled.examples[0].labels, 7), speckle * 5)
    assert np.array_equal(read(labelled, 1), filled * 6)
    assert np.flatnonzero(read(labelled, 2).T).tolist() == list(range(24, 54))
    assert ["val/3.png" in failure.message for failure in labelled.failures] == [True]


def test_a_coco_box_among_outlines_is_not_taught_as_background(image):
    outlined = {"segmentation": [[0, 0, 8, 0, 8, 8, 0, 8]], "bbox": [0, 0, 8, 8]}
    boxed = {"segmentation": [], "bbox": [4, 4, 6, 5]}
    content = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "annotations": [{"image_id": 1, "category_id": 1} | one for one in (outlined, boxed)],
        "categories": [{"id": 1, "name": "cell"}],
    }
    path = document(image.with_name("coco.json"), content)
    expected = np.full(SHAPE, "medium", object)
    expected[4:9, 4:10], expected[:8, :8] = "", "cell"
    for instances in None, "cell":
        labelled = load_labelled(image, path, background="medium", instances=instances)
        assert np.array_equal(named(labelled), expected)
    del content["annotations"][0]
    with pytest.raises(ImgfeatError, match="boxes but no outlines"):
        load_labelled(image, document(path, content), background="medium")


def _qupath(kind, coordinates, name=None, **more):
    classified = {"classification": {"name": name, **more}} if name else {}
    return feature(kind, coordinates, objectType="annotation", **classified)


def test_qupath_holes_nesting_and_unclassified_shapes(image):
    content = collection(
        _qupath("Polygon", [ring(1, 1, 3, 3)], "Stroma", colorRGB=-3670016),
        _qupath("Polygon", [ring(0, 0, 10, 10), ring(4, 4, 7, 6)], "Tumor", color=[1, 2, 3]),
        _qupath("MultiPolygon", [[ring(12, 0, 14, 2)], [ring(12, 4, 14, 6)]], "Stroma"),
        _qupath("LineString", [[0, 20], [10, 20]], "Fibre"),
        _qupath("MultiPoint", [[20.9, 1.2], [22, 3]], "Cell"),
        _qupath("Polygon", [ring(20, 10, 30, 20)]),
        _qupath("Polygon", [ring(0, 0, 32, 24)], "Region*"),
    )
    labelled = load_labelled(image, document(image.with_suffix(".geojson"), content))
    assert counts(labelled) == {"Cell": 2, "Fibre": 10, "Stroma": 12, "Tumor": 100 - 6 - 4}
    assert named(labelled)[1, 20] == "Cell"
    assert [entry.colour for entry in labelled.legend.classes[2:]] == [(200, 0, 0), (1, 2, 3)]


def test_qupath_planes(stack):
    shape = _qupath("Polygon", [ring(0, 0, 4, 4)], "a")
    shape["geometry"]["plane"] = {"c": -1, "z": 3, "t": 1}
    path = document(stack.with_suffix(".geojson"), [shape, _qupath("Point", [1, 1], "b")])
    assert [e.name for e in load_labelled(stack, path).examples] == ["s.tif#T0Z0", "s.tif#T1Z3"]
    with pytest.raises(ImgfeatError, match="lacks"):
        load_labelled(picture(stack.with_name("flat.png")), path)


UTM = "EPSG:32631"
CUSTOM = "+proj=tmerc +lat_0=0 +lon_0=3.1 +k=0.9996 +x_0=500000 +ellps=WGS84 +units=m"


def _ortho(path, crs=UTM, east=590_000):
    grid = rasterio.Affine(0.5, 0.1, east, 0.1, -0.5, 5_760_000)
    path.parent.mkdir(exist_ok=True)
    with rasterio.open(path, "w", "GTiff", *SHAPE[::-1], 1, crs, grid, "uint8") as file:
        file.write(np.ones((1, *SHAPE), np.uint8))
    return grid


def _plot(grid, crs, target, box, **properties):
    on_map = np.array(ring(*box)) @ np.reshape(grid[:6], (2, 3))[:, :2].T + (grid.c, grid.f)
    points = np.column_stack(transform(crs, target, *on_map.T))
    return feature("Polygon", [points.tolist()], **properties)


@pytest.mark.parametrize(
    ("crs", "target", "stated"),
    [
        (UTM, UTM, None),
        (UTM, UTM, "urn:ogc:def:crs:EPSG::32631"),
        (UTM, "EPSG:4326", None),
        (UTM, "EPSG:4326", "urn:ogc:def:crs:OGC:1.3:CRS84"),
        (UTM, "EPSG:3857", "EPSG:3857"),
        (CUSTOM, "EPSG:4326", None),
        (CUSTOM, CUSTOM, None),
    ],
)
def test_map_coordinates_land_on_their_pixels(tmp_path, crs, target, stated):
    grid = _ortho(tmp_path / "ortho.tif", crs)
    content = collection(
        _plot(grid, crs, target, (2, 3, 12, 8), Class="heath", fid=1),
        _plot(grid, crs, target, (20, 10, 60, 20), Class="sand", fid=2),
        **({"crs": {"type": "name", "properties": {"name": stated}}} if stated else {}),
    )
    path = document(tmp_path / "plots.geojson", content)
    expected = np.zeros(SHAPE, np.uint8)
    expected[3:8, 2:12], expected[10:20, 20:] = 1, 2
    assert np.array_equal(read(load_labelled(tmp_path / "ortho.tif", path)), expected)
    with pytest.raises(ImgfeatError, match=r"not georeferenced|Use the image"):
        load_labelled(picture(tmp_path / "plain.png"), path)
    _ortho(tmp_path / "far.tif", crs, east=600_000)
    with pytest.raises(ImgfeatError, match=r"far\.tif"):
        load_labelled(tmp_path / "far.tif", path)


def test_a_layer_for_each_class_labels_every_tile_under_it(tmp_path):
    grid = _ortho(tmp_path / "tiles/west.tif")
    _ortho(tmp_path / "tiles/east.tif", east=590_016)
    _ortho(tmp_path / "tiles/far.tif", east=600_000)
    for name, box in ("water", (0, 0, 50, 9)), ("reed", (0, 10, 5, 15)):
        layer = collection(_plot(grid, UTM, "EPSG:4326", box, id=None))
        document(tmp_path / f"layers/{name}.geojson", layer)
    labelled = load_labelled(tmp_path / "tiles", tmp_path / "layers")
    assert list(counts(labelled, 0)) == ["water"]
    assert counts(labelled, 1) == {"reed": 25, "water": 288}
    assert [path.name for path in labelled.unlabelled] == ["far.tif"]


def test_a_tile_between_the_shapes_of_some_layers_is_not_theirs(tmp_path, monkeypatch):
    grid = _ortho(tmp_path / "tiles/a.tif")
    for name, east in ("bare", 590_050), ("masked", 590_075), ("z", 590_100):
        _ortho(tmp_path / f"tiles/{name}.tif", east=east)
    moved = rasterio.Affine.translation(100, 0) @ grid
    for name, box in ("water", (0, 0, 4, 4)), ("reed", (9, 9, 14, 14)):
        plots = (_plot(place, UTM, "EPSG:4326", box) for place in (grid, moved))
        document(tmp_path / f"layers/{name}.geojson", collection(*plots))
    own = labelme(("sand", "rectangle", [[0, 0], [2, 2]]))
    document(tmp_path / "layers/masked.json", own)
    calls = []
    monkeypatch.setattr("rasterio.warp.transform", lambda *a: calls.append(a) or transform(*a))
    labelled = load_labelled(tmp_path / "tiles", tmp_path / "layers")
    plots = {"reed": 25, "water": 16}
    assert [counts(labelled, n) for n in range(3)] == [plots, {"sand": 9}, plots]
    assert [path.name for path in labelled.unlabelled] == ["bare.tif"]
    assert len(calls) == 2  # each layer is projected once, however many tiles there are


def test_layers_named_after_their_image_and_a_class_stay_apart(tmp_path):
    grid = _ortho(tmp_path / "ortho.tif")
    for name, box in ("ortho_water", (0, 0, 4, 4)), ("reed-Ortho", (9, 9, 14, 14)):
        document(tmp_path / f"{name}.geojson", collection(_plot(grid, UTM, UTM, box)))
    assert counts(load_labelled(tmp_path, tmp_path)) == {"reed": 25, "water": 16}


def test_a_georeferenced_mask_must_lie_on_its_image(tmp_path):
    for name, east in ("image", 590_000), ("same", 590_000), ("shifted", 590_005):
        _ortho(tmp_path / f"{name}.tif", east=east)
    assert read(load_labelled(tmp_path / "image.tif", tmp_path / "same.tif")).all()
    with pytest.raises(ImgfeatError, match="elsewhere on the map"):
        load_labelled(tmp_path / "image.tif", tmp_path / "shifted.tif")


def test_an_unknown_class_attribute_is_asked_for(image):
    content = collection(feature("Polygon", [ring(0, 0, 5, 5)], habitat="heath"))
    with pytest.raises(ImgfeatError, match=r"'class'.*'habitat'"):
        load_labelled(image, document(image.with_suffix(".geojson"), content))


@pytest.mark.parametrize("column_type", [int, float, str])
def test_a_column_of_class_numbers_keeps_them_and_takes_names_from_a_list(image, column_type):
    areas = (feature("Polygon", [ring(4 * n, 0, 5 * n, 5)], cover=column_type(n)) for n in (1, 3))
    layer = document(image.with_suffix(".geojson"), collection(*areas))
    assert load_labelled(image, layer).legend.numbers == (1, 3)
    image.with_name("classes.txt").write_text("heath\nbog\nreed")
    assert counts(load_labelled(image, layer)) == {"heath": 5, "reed": 15}


def _box(name, left, top, right, bottom, kind=ROI_TYPE.RECT, **more):
    return ImagejRoi(
        roitype=kind, name=name, left=left, top=top, right=right, bottom=bottom, **more
    )


def test_imagej_classes_come_from_names_then_groups(image):
    triangle = ImagejRoi.frompoints([[20.5, 0.25], [30.5, 0.25], [20.5, 10.25]], name="0005-0025")
    rois = [
        _box("pore", 0, 0, 4, 4),
        _box("pore-1", 5, 0, 9, 2),
        _box("0016-0006", 0, 10, 12, 22, ROI_TYPE.OVAL, group=3),
        ImagejRoi(roitype=ROI_TYPE.LINE, name="crack", x1=15, y1=20, x2=24, y2=20, stroke_width=1),
        triangle,
    ]
    roiwrite(image.with_name("RoiSet.zip"), rois)
    found = counts(load_labelled(image.parent, image.parent))
    assert found == {"pore": 24, "group 3": 112, "crack": 10, "object": 55}


def test_imagej_splines_and_round_corners(tmp_path):
    angles = np.arange(6) * np.pi / 3
    hexagon = ImagejRoi.frompoints(50 + 40 * np.column_stack([np.cos(angles), np.sin(angles)]))
    hexagon.roitype, hexagon.name = ROI_TYPE.POLYGON, "disc"
    hexagon.options |= ROI_OPTIONS.SPLINE_FIT
    roiwrite(tmp_path / "a.zip", [hexagon, _box("box", 100, 0, 160, 40, rounded_rect_arc_size=30)])
    found = counts(load_labelled(blank(tmp_path / "a.png", (100, 160)), tmp_path / "a.zip"))
    expected = {"disc": np.pi * 40**2, "box": 60 * 40 - (4 - np.pi) * 15**2}
    assert found == pytest.approx(expected, rel=0.01)


def test_imagej_positions_choose_planes(stack):
    rois = [_box("a", 0, 0, 4, 4, z_position=2, t_position=2), _box("b", 0, 0, 4, 4, position=3)]
    roiwrite(stack.with_suffix(".zip"), rois)
    labelled = load_labelled(stack, stack.with_suffix(".zip"))
    assert [example.name for example in labelled.examples] == ["s.tif#T0Z2", "s.tif#T1Z1"]


@pytest.mark.parametrize(
    ("options", "position"),
    [({"join": "C{channel}-"}, 3), ({}, 5), ({}, 6), ({"channels": "2"}, 6)],
)
def test_imagej_positions_count_the_pages_of_the_file(tmp_path, options, position):
    volume = np.zeros((6, 2, *SHAPE), np.uint16)
    files = {"C1-s": volume[:, :1], "C2-s": volume[:, 1:]} if "join" in options else {"s": volume}
    for stem, pages in files.items():
        tifffile.imwrite(tmp_path / f"{stem}.tif", pages, imagej=True, metadata={"axes": "ZCYX"})
    roiwrite(tmp_path / "s.zip", [_box(name, 0, 0, 4, 4, position=position) for name in "ab"])
    labelled = load_labelled(tmp_path, tmp_path, options=ReadOptions(**options))
    assert [example.name for example in labelled.examples] == ["s.tif#Z2"]


def test_an_imagej_archive_may_be_named_after_a_class(image):
    rois = [_box("pore", 0, 0, 4, 4), _box("pore-1", 5, 0, 9, 2), _box("grain", 0, 9, 3, 12)]
    roiwrite(image.with_name("pore.zip"), rois)
    assert counts(load_labelled(image, image.with_name("pore.zip"))) == {"grain": 9, "pore": 24}


def test_ilastik_blocks_in_a_stack(stack):
    block = np.zeros((1, 2, 6, 4, 1), np.uint8)  # its x comes before its y
    block[0, 1, :, 0], block[0, 1, 0, 3] = 1, 2
    with h5py.File(stack.with_name("project.ilp"), "w") as project:
        raw = project.create_group("Input Data/infos/lane0000/Raw Data")
        raw["axistags"] = json.dumps({"axes": [{"key": axis} for axis in "tzxyc"]})
        raw["filePath"], raw["shape"] = "C:\\gone\\s.tif", (2, 5, 32, 24, 1)
        project["PixelClassification/LabelNames"] = [b"wall", b"lumen"]
        project["PixelClassification/LabelColors"] = [(1, 2, 3), (4, 5, 6)]
        stored = project.create_dataset("PixelClassification/LabelSets/labels000/b0", data=block)
        stored.attrs["blockSlice"] = "[1:2,2:4,10:16,5:9,0:1]"
    labelled = load_labelled(stack.parent, stack.with_name("project.ilp"))
    assert [example.name for example in labelled.examples] == ["s.tif#T1Z3"]
    assert labelled.legend.classes == ((1, "wall", (1, 2, 3)), (2, "lumen", (4, 5, 6)))
    assert np.array_equal(read(labelled)[5:9, 10:16], block[0, 1, ..., 0].T)


def test_limits_on_size_vertices_and_classes(image, monkeypatch):
    path = document(
        image.with_suffix(".json"), labelme(*((f"c{n}", "point", [[1, 1]]) for n in range(300)))
    )
    with pytest.raises(ImgfeatError, match="more than 254 classes"):
        load_labelled(image, path)
    monkeypatch.setattr(shapes, "MOST_VERTICES", 299)
    with pytest.raises(ImgfeatError, match="more than 299 vertices"):
        load_labelled(image, path)
    monkeypatch.setattr(documents, "MOST_ANNOTATION_BYTES", 10_000)
    with zipfile.ZipFile(image.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.roi", bytes(20_000))
    for large in path, image.with_suffix(".zip"):
        with pytest.raises(ImgfeatError, match="MiB of annotations"):
            load_labelled(image, large)
