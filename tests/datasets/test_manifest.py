import copy
import json
import shutil
from contextlib import suppress

import pytest
from dataset_scenes import add_scenes, dataset_of, manifest_of, sets_of
from hypothesis import given, settings
from hypothesis import strategies as st

from imgfeat.errors import ImgfeatError
from imgfeat.pipelines.dataset import build_dataset, open_dataset
from imgfeat.pipelines.scheduling import Execution

ODD_TEXT = ["", ".", "..", "/", "a\0b", "\ud800", "x" * 5000, "test", "images", "manifest.json"]
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.sampled_from([-1, 0, 1, 2, 3, 255, 256, 2**38, 2**70])
    | st.floats()
    | st.sampled_from(ODD_TEXT)
    | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("manifest")
    add_scenes(root, range(2))
    folder = dataset_of(root, bank="thesis", samples=1).folder
    return folder, manifest_of(folder)


def used(folder, content):
    (folder / "manifest.json").write_bytes(content)
    with Execution(1) as execution:
        return open_dataset(folder).sample(per_class=10**6, seed=0, execution=execution)


def places(value, path=()):
    if isinstance(value, dict | list) and path[:1] not in [("features",), ("describer",)]:
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def changed(manifest, path, value):
    parent = manifest = copy.deepcopy(manifest)
    for key in path[:-1]:
        parent = parent[key]
    if value is ...:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return json.dumps(manifest).encode()


@settings(max_examples=400)
@given(st.data())
def test_any_changed_field_gives_a_result_or_our_error(built, data):
    folder, manifest = built
    path, value = data.draw(st.sampled_from(list(places(manifest)))), data.draw(JSON | st.just(...))
    with suppress(ImgfeatError):
        assert len(used(folder, changed(manifest, path, value)).points)


@given(st.integers(0, 10**6), st.integers(0, 50), st.binary(max_size=6))
def test_any_damaged_bytes_give_a_result_or_our_error(built, start, length, insert):
    folder, manifest = built
    content = json.dumps(manifest).encode()
    start %= len(content)
    with suppress(ImgfeatError):
        assert len(used(folder, content[:start] + insert + content[start + length :]).points)


@pytest.mark.parametrize("text", ODD_TEXT, ids=lambda text: ascii(text[:9]))
@pytest.mark.parametrize("file", ["image", "split"])
def test_a_path_that_leads_nowhere_is_our_error(built, file, text):
    with pytest.raises(ImgfeatError):
        used(built[0], changed(built[1], ("images", 0, file, "path"), text))


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (("version",), 3, "format version 3.*Upgrade"),
        (("images", 0, "labels", "path"), "../labels/0.png", "outside the dataset"),
        (("images", 0, "pixels", "learn"), {"9": 5}, "not listed"),
        (("images", 0, "pixels", "learn"), {"1": 2**38}, "not as they were counted"),
        (("images", 0, "shape"), [2**20, 2**18], "not as .* describes it"),
    ],
)
def test_faults_are_named(built, path, value, message):
    with pytest.raises(ImgfeatError, match=message):
        used(built[0], changed(built[1], path, value))


def test_a_manifest_saved_again_by_an_editor_reads_the_same(built):
    folder, manifest = built
    resaved = json.dumps(manifest, indent="\t", sort_keys=True).replace("\n", "\r\n")
    plain = used(folder, json.dumps(manifest).encode()).points
    assert (used(folder, resaved.encode("utf-8-sig")).points.role == plain.role).all()


def test_a_damaged_dataset_is_replaced_only_with_fresh(tmp_path):
    add_scenes(tmp_path, range(2))
    manifest = dataset_of(tmp_path).folder / "manifest.json"
    manifest.write_bytes(manifest.read_bytes()[:200])
    (tmp_path / "images/1.png").rename(tmp_path / "images/2.png")
    (tmp_path / "labels/1.png").rename(tmp_path / "labels/2.png")
    with pytest.raises(ImgfeatError, match="--fresh"):
        dataset_of(tmp_path)
    assert list(sets_of(dataset_of(tmp_path, fresh=True).folder)) == ["0.png", "2.png"]
    assert len(list((tmp_path / "set/samples").iterdir())) == 2


@given(st.data())
def test_building_on_any_changed_manifest_gives_a_dataset_or_our_error(built, data):
    folder, manifest = built
    path, value = data.draw(st.sampled_from(list(places(manifest)))), data.draw(JSON | st.just(...))
    again = shutil.copytree(folder, folder.with_name("again"))
    (again / "manifest.json").write_bytes(changed(manifest, path, value))
    with suppress(ImgfeatError):
        rebuilt = build_dataset(folder.parent / "images", folder.parent / "labels", again)
        assert len(rebuilt.manifest.images) + len(rebuilt.failures) == 2
    shutil.rmtree(again)
