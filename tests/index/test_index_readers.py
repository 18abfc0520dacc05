"""Any manifest, condition or example gives a result or our own error."""

import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from textured import linear_model, save_scenes, scene

from imgfeat.errors import ImgfeatError
from imgfeat.index.manifest import read_manifest
from imgfeat.index.query import Region, parse_box, parse_region
from imgfeat.index.where import parse_condition
from imgfeat.pipelines.indexing import Index

CLASSES = ["water", "bare soil", "rock and sand", "Sky", "a > b"]
SHARES = np.array([[0.5, 0.1, 0.1, 0.3, 0], [0.2, 0.4, 0.3, 0.1, 0], [0, 0, 0, 0.1, 0.9]])

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["axes", "channels", "../images", "", "/"]), inner)
    ),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manifest")
    Index(folder / "db").add(save_scenes(folder / "images", ["a.png"]), model=linear_model())
    return folder / "db/index.json", (folder / "db/index.json").read_bytes()


@settings(max_examples=120)
@given(st.data(), values)
def test_any_field_of_a_manifest_gives_hits_or_our_error(written, draws, value):
    path, original = written
    fields = json.loads(original)
    holder = draws.draw(st.sampled_from([fields, fields["sources"], *fields["sources"].values()]))
    holder[draws.draw(st.sampled_from(sorted(holder)))] = value
    path.write_text(json.dumps(fields))
    with suppress(ImgfeatError):
        assert Index(path.parent).query(scene()[0])[0].path.name == "a.png"


@given(st.integers(0, 400), st.integers(0, 400), st.binary(max_size=6))
def test_any_bytes_in_a_manifest_give_a_manifest_or_our_error(written, start, length, inserted):
    path, original = written
    path.write_bytes(original[:start] + inserted + original[start + length :])
    with suppress(ImgfeatError):
        assert read_manifest(path.parent).generation.startswith("data-")


def test_a_manifest_cannot_point_outside_its_folder(written):
    path, original = written
    path.write_text(json.dumps(json.loads(original) | {"generation": "../images"}))
    with pytest.raises(ImgfeatError, match="damaged"):
        read_manifest(path.parent)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("water > 0.2", [0]),
        (" water>=.2 ", [0, 1]),
        ("WATER ≥ 20 %", [0, 1]),
        ("bare  soil > 5% AND sky < 0.2", [1]),
        ("rock and sand > 0.2 or water = 0", [1, 2]),
        ("water > 0.4 or water < 0.3 and 'a > b' > 0.5", [0, 2]),
        ('"bare soil" <= 1e-1', [0, 2]),
    ],
)
def test_conditions_read_as_people_type_them(text, rows):
    assert np.flatnonzero(parse_condition(text, CLASSES).holds(SHARES)).tolist() == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("water > 20", "as 0.2 or as 20%"),
        ("water > 0,2", "cannot be read"),
        ("water > 0.2 and", "cannot be read"),
        ("", "cannot be read"),
        ("lava > 0.2", "no class 'lava'. Choose from water"),
        ("water > 0 or 1 = 1", "no class '1'"),
    ],
)
def test_a_wrong_condition_names_its_fault(text, message):
    with pytest.raises(ImgfeatError, match=message):
        parse_condition(text, CLASSES)


@given(
    st.lists(st.sampled_from([*CLASSES, *"<>='\"%@,. 09", "and", "or", "Z=", "nan"])).map("".join)
)
def test_any_typed_text_gives_a_result_or_our_error(text):
    with suppress(ImgfeatError):
        assert parse_condition(text, CLASSES).holds(SHARES).shape == (3,)
    with suppress(ImgfeatError):
        assert len(parse_box(text)) == 4
    with suppress(ImgfeatError):
        assert parse_region(text, Region("a.png")).image


def test_an_example_can_name_a_box_a_mask_and_a_plane(tmp_path):
    image, mask = tmp_path / "a@2x.tif", tmp_path / "m@1.png"
    image.touch()
    mask.touch()
    region = parse_region(f"{image}@1,2,3,4@{mask}@z=3", None)
    assert vars(region) == {"image": image, "box": (1, 2, 3, 4), "mask": mask, "plane": {"Z": 3}}
