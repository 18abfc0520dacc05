"""Whatever a label file holds, the outcome is labels in the legend's numbers or our own error."""

import copy
import json

import h5py
import numpy as np
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from label_files import SHAPE, bands, collection, feature, labelme, picture, read, ring
from roifile import ImagejRoi, roiwrite

from imgfeat.annotations import labelled_arrays, load_labelled
from imgfeat.errors import ImgfeatError

DOCUMENTS = {
    "labelme": labelme(
        *((kind[0], kind, [[1, 2], [20, 9], [5, 20]]) for kind in ("polygon", "circle", "line")),
        ("p", "point", [[3, 3]]),
        ("r", "rectangle", [[3, 3], [8, 8]]),
        imagePath="a.tif",
    ),
    "coco": {
        "images": [{"id": 1, "file_name": "a.tif", "height": 24, "width": 32}],
        "categories": [{"id": 1, "name": "a", "color": [1, 2, 3]}, {"id": 2, "name": "b"}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "segmentation": [[1, 1, 20, 2, 9, 20]]},
            {
                "image_id": 1,
                "category_id": 2,
                "segmentation": {"counts": [8, 760], "size": [24, 32]},
            },
            {"image_id": 1, "category_id": 2, "segmentation": {"counts": "8hg0", "size": [24, 32]}},
        ],
    },
    "qupath": collection(
        feature(
            "Polygon",
            [ring(0, 0, 9, 9)],
            objectType="cell",
            classification={"name": "a", "color": [1, 2, 3]},
        ),
        feature("LineString", [[1, 1], [9, 20]], classification={"names": ["a", "b"]}),
    ),
    "map": collection(
        feature("MultiPolygon", [[ring(3.0001, 0.0001, 3.0002, 0.0002)]], label=1),
        feature("Point", [3.0001, 0.0001], label=2),
        crs={"properties": {"name": "EPSG:4326"}},
    ),
}
ANY_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=6)
    | st.sampled_from([-1, 0, 300, 10**6, 9e8, "mask", "Point", "MultiPoint", "EPSG:1", "\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=5,
)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    path = tmp_path_factory.mktemp("any") / "a.tif"
    grid = rasterio.Affine(1, 0, 500_000, 0, -1, 24)
    with rasterio.open(path, "w", "GTiff", 32, 24, 1, "EPSG:32631", grid, "uint8") as file:
        file.write(np.ones((1, *SHAPE), np.uint8))
    return path


def _loads(load, *arguments, **options):
    try:
        labelled = load(*arguments, **options)
    except ImgfeatError as error:
        message = str(error)
    else:
        assert set(np.unique(read(labelled))) <= {0, *labelled.legend.numbers}
        assert all(name and name.encode() for name in labelled.legend.names)
        return True
    assert "\n" not in message
    return False


def _places(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from _places(node[key])


@pytest.mark.parametrize("kind", DOCUMENTS)
@settings(max_examples=15)
@given(place=st.integers(0, 999), value=ANY_JSON)
def test_json_with_a_key_of_another_program_gives_the_same_labels(image, kind, place, value):
    path, content = image.with_suffix(".json"), copy.deepcopy(DOCUMENTS[kind])
    path.write_text(json.dumps(content))
    plain = read(load_labelled(image, path))
    records = [content, *(node[key] for node, key in _places(content))]
    records = [record for record in records if isinstance(record, dict)]
    records[place % len(records)]["x-other"] = value
    path.write_text(json.dumps(content))
    assert plain.any()
    assert np.array_equal(read(load_labelled(image, path)), plain)


@pytest.mark.parametrize("kind", DOCUMENTS)
@settings(max_examples=120)
@given(place=st.integers(0, 999), value=ANY_JSON, delete=st.booleans())
def test_json_with_any_part_changed(image, kind, place, value, delete):
    path, content = image.with_suffix(".json"), copy.deepcopy(DOCUMENTS[kind])
    places = list(_places(content))
    parent, key = places[place % len(places)]
    parent[key] = value
    if delete and place % 2:
        del parent[key]
    path.write_text(json.dumps(content))
    _loads(load_labelled, image, path)


@pytest.fixture(scope="module")
def binary_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("binary")
    rois = [ImagejRoi.frompoints([[1.5, 1], [20, 2], [n, 20]], name=f"c{n}") for n in (3, 9)]
    roiwrite(folder / "a.zip", rois)
    roiwrite(folder / "a.roi", rois[0])
    picture(folder / "a.png", bands(0, 1, 2), palette=[(0, 0, 0), (9, 0, 0), (0, 9, 0)])
    picture(folder / "a.bmp", bands(0, 1, 2))
    with h5py.File(folder / "a.ilp", "w") as project:
        raw = project.create_group("Input Data/infos/lane0000/Raw Data")
        raw["axistags"] = np.bytes_(json.dumps({"axes": [{"key": axis} for axis in "yx"]}))
        raw["filePath"] = np.bytes_("a.tif")
        project["PixelClassification/LabelNames"] = np.array([b"a", b"b"])
        project["PixelClassification/LabelColors"] = [(1, 2, 3), (4, 5, 6)]
        project["PixelClassification/LabelSets/labels000/b"] = bands(1, 2)
        project["PixelClassification/LabelSets/labels000/b"].attrs["blockSlice"] = np.bytes_(
            "[0:24,0:32]"
        )
    return {path.suffix: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("suffix", [".roi", ".zip", ".png", ".bmp", ".ilp"])
def test_binary_files_with_any_bytes_changed(image, binary_files, suffix):
    path, rng = image.with_name("labels" + suffix), np.random.default_rng(0)
    path.write_bytes(binary_files[suffix])
    assert _loads(load_labelled, image, path, background="rest")
    outcomes = set()
    for attempt in range(100):
        content = np.frombuffer(binary_files[suffix], np.uint8).copy()
        content[rng.integers(len(content), size=3)] = rng.integers(256, size=3)
        path.write_bytes(content[: len(content) if attempt % 5 else rng.integers(len(content))])
        outcomes.add(_loads(load_labelled, image, path, background="rest"))
    # Some damage must be noticed, and only the formats with checksums may notice all.
    assert False in outcomes
    assert True in outcomes or suffix in (".png", ".zip")


LINES = st.sampled_from(
    ["a", "", "_background_", "__ignore__", "#", "b:0,0,0::", "void:1,1,1", "c:2,2,2"]
)


@settings(max_examples=120)
@given(
    lines=st.lists(LINES | st.text(max_size=5), max_size=4),
    values=st.lists(st.sampled_from([0, 1, 2, 128, 255]), min_size=1, max_size=3),
    background=st.none() | st.sampled_from(["a", "none", " ", "rest"]),
)
def test_any_list_of_classes(image, lines, values, background):
    listed = image.with_name("list.txt")
    listed.write_bytes("\n".join(lines).encode())
    mask = picture(image.with_name("mask.png"), bands(*values))
    loads = _loads(
        load_labelled, image, mask, classes=listed if lines else None, background=background
    )
    if not any(values):
        assert not loads
    elif not lines and {1, 2} <= set(values) <= {0, 1, 2}:
        assert loads


@settings(max_examples=30)
@given(st.lists(st.text("abcé水", min_size=1, max_size=5), min_size=2, max_size=4, unique=True))
def test_a_plain_list_names_the_values_in_order(image, names):
    listed = image.with_name("list.txt")
    listed.write_bytes("\n".join(names).encode())
    values = bands(*range(1, len(names) + 1))
    labelled = load_labelled(image, picture(image.with_name("mask.png"), values), classes=listed)
    assert labelled.legend.names == tuple(names)
    assert np.array_equal(read(labelled), values)


@settings(max_examples=30)
@given(arrays.integer_dtypes() | arrays.unsigned_integer_dtypes() | arrays.floating_dtypes())
def test_class_numbers_of_any_type_are_read(dtype):
    labels = np.arange(12).reshape(3, 4) % 3
    assert np.array_equal(read(labelled_arrays(np.zeros((3, 4)), labels.astype(dtype))), labels)


@settings(max_examples=120)
@given(arrays.arrays(arrays.scalar_dtypes(), (3, 4)))
def test_any_array(labels):
    loads = _loads(labelled_arrays, np.zeros((3, 4)), labels)
    assert not loads or labels.dtype.kind in "biuf"
