import json
import pickle
from dataclasses import replace
from functools import cache
from pathlib import Path
from zlib import crc32

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image
from plain_maths import describer_of, mottled, random_model

import imgfeat
from imgfeat import limits
from imgfeat.engine.smoothing import Smoothing
from imgfeat.errors import ImgfeatError
from imgfeat.layers import Prototypes
from imgfeat.model.file import FORMAT_VERSION, to_bytes

REFERENCE = Path(__file__).parent / "format1"
PIXELS = mottled((20, 35), 3)


@cache
def full_model():
    """With a value in every field, and both kinds of layer."""
    model = random_model(describer_of(3, "thesis", 1), 3, Smoothing((1, 2), 3.0, 1.5))
    random = np.random.default_rng(0)
    return replace(
        model,
        legend=replace(model.legend, background=2),
        classifier=(Prototypes(random.normal(size=(9, 5)), random.normal(size=(9, 3)), 2),),
        pixel_size_um=0.25,
        training={"report": "Flechte, 地衣"},
    )


def parts():
    stored = to_bytes(full_model())
    table = json.loads(stored[8 : 8 + int.from_bytes(stored[:8], "little")])
    header = json.loads(table["__metadata__"]["imgfeat"])
    del header["checksum"]
    return header, safetensors.numpy.load(stored)


def with_right_checksum(header, arrays):
    content = [json.dumps(header).encode(), *(arrays[name].tobytes() for name in sorted(arrays))]
    header = header | {"checksum": crc32(b"".join(content))}
    return safetensors.numpy.save(arrays, {"imgfeat": json.dumps(header)})


def places(value):
    children = value.items() if isinstance(value, dict) else []
    for key, child in enumerate(value[:2]) if isinstance(value, list) else children:
        yield value, key
        yield from places(child)


def works_or_is_refused(path, content):
    """Gives whether it works."""
    path.write_bytes(content)
    try:
        model = imgfeat.load(path)
        labels, chances = model.segment(PIXELS), model.probabilities(PIXELS)
    except ImgfeatError as error:
        problem = str(error)
    else:
        assert set(np.unique(labels)) <= set(model.legend.numbers)
        assert np.allclose(chances.sum(axis=2), 1, atol=1e-3)
        return True
    assert "\n" not in problem
    return False


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.imgfeat"


def test_a_model_comes_back_the_same(tmp_path):
    model = full_model()
    model.save(tmp_path / "first")
    for copy in (imgfeat.load(str(tmp_path / "first")), pickle.loads(pickle.dumps(model))):
        for field in ("legend", "describer", "smoothing", "pixel_size_um", "training"):
            assert getattr(copy, field) == getattr(model, field)
        assert_array_equal(copy.probabilities(PIXELS), model.probabilities(PIXELS))
        copy.save(tmp_path / "second")
        assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()
        assert copy.fingerprint == model.fingerprint
    assert replace(model, smoothing=Smoothing()).fingerprint != model.fingerprint


def test_a_format_1_model_still_gives_its_results():
    """Stored models depend on every formula: if this fails, the format needs a new version."""
    model = imgfeat.load(REFERENCE / "model.imgfeat")
    assert model.legend.names == ("moss", "bark", "stone")
    assert_array_equal(model.segment(REFERENCE / "image.png"), Image.open(REFERENCE / "labels.png"))
    expected = np.asarray(Image.open(REFERENCE / "probabilities.png"))
    assert abs(255 * model.probabilities(REFERENCE / "image.png") - expected).max() < 0.6


def test_a_newer_format_is_refused(path):
    header, arrays = parts()
    assert works_or_is_refused(path, with_right_checksum(header, arrays))
    path.write_bytes(with_right_checksum({"version": FORMAT_VERSION + 1}, arrays))
    with pytest.raises(ImgfeatError, match=rf"format {FORMAT_VERSION + 1}.*Upgrade"):
        imgfeat.load(path)


def test_what_is_no_model_is_named(tmp_path, monkeypatch):
    (tmp_path / "empty").touch()
    (tmp_path / "pickled").write_bytes(pickle.dumps(full_model()))
    (tmp_path / "foreign").write_bytes(safetensors.numpy.save({"weights": np.ones(3)}))
    (tmp_path / "folder").mkdir()
    full_model().save(tmp_path / "oversized")
    for name in ("empty", "pickled", "foreign", "folder", "absent", "oversized"):
        if name == "oversized":
            monkeypatch.setattr(limits, "MOST_MODEL_BYTES", 100)
        with pytest.raises(ImgfeatError, match=f"{name} is "):
            imgfeat.load(tmp_path / name)


def test_saving_replaces_only_a_model(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ImgfeatError, match="is not a model"):
        full_model().save(tmp_path / "notes.txt")
    assert (tmp_path / "notes.txt").read_text() == "mine"
    full_model().save(tmp_path / "model")
    replace(full_model(), pixel_size_um=2.0).save(tmp_path / "model")
    assert imgfeat.load(tmp_path / "model").pixel_size_um == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "notes.txt"]


@settings(max_examples=150)
@example(share=0.5, length=0, new=b"")
@given(share=st.floats(0, 1), length=st.sampled_from([0, 1, 8, 10**6]), new=st.binary(max_size=8))
def test_damaged_bytes_are_refused_or_change_nothing(path, share, length, new):
    whole = to_bytes(full_model())
    start = int(share**2 * len(whole))  # mostly in the header
    damaged = whole[:start] + new + whole[start + length :]
    works = works_or_is_refused(path, damaged)
    assert works or damaged != whole
    if works:
        assert imgfeat.load(path).fingerprint == full_model().fingerprint


@pytest.mark.parametrize(
    "value",
    [None, True, 0, -1, 3, 7, 2**70, 0.5, 1e-300, 1e300, np.nan, "", "a\nb", [], [[]], {}, ...],
    ids=repr,
)
def test_any_field_with_a_repaired_checksum_works_or_is_refused(path, value):
    working = set()
    for index in range(len(list(places(parts()[0])))):
        header, arrays = parts()
        holder, key = list(places(header))[index]
        if value is ...:
            del holder[key]
        else:
            holder[key] = value
        if works_or_is_refused(path, with_right_checksum(header, arrays)):
            working.add(key)
    assert "report" in working  # which is only text
    assert not working & {"legend", "describer", "encoder", "filters", "activation"}


@settings(max_examples=150)
@given(
    name=st.sampled_from(
        ["means", "deviations", "classifier.0.points", "classifier.0.values"]
        + [f"encoder.{layer}.{part}" for layer in (0, 1) for part in ("weights", "bias")]
    ),
    shape=st.none() | st.lists(st.sampled_from([0, 1, 3, 5, 9, 13, 37]), max_size=3),
    dtype=st.sampled_from(["f2", "f4", "f8", "i8", "?"]),
    value=st.sampled_from([0, 1, -6e4, 1e300, np.nan]),
)
@example(name="encoder.0.bias", shape=None, dtype="f4", value=1)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_any_array_with_a_repaired_checksum_works_or_is_refused(path, name, shape, dtype, value):
    header, arrays = parts()
    wanted = arrays[name].shape
    arrays[name] = np.full(wanted if shape is None else shape, value).astype(dtype)
    works = works_or_is_refused(path, with_right_checksum(header, arrays))
    if arrays[name].shape != wanted or dtype in ("i8", "?") or np.isnan(value):
        assert not works
    elif value == 1:
        assert works
