import json
import re
import shutil

import numpy as np
import pytest
import tifffile
from index_cases import SHAPE, centred_in, held, save, store_of, striped
from textured import NAMES, linear_model, save_scenes, scene, table

import imgfeat
from imgfeat.cli import run
from imgfeat.errors import ImgfeatError
from imgfeat.index import store
from imgfeat.index.boxes import STEP, layout_of
from imgfeat.index.searching import search
from imgfeat.pipelines.indexing import Index, Region

PLANTED = {"a <i>&é.png": (16, 64, 48, 48), "sub/b@2x.PNG": (100, 10, 48, 48)}
EXAMPLE, BOX = striped(50, (56, 40, 48, 48)), (62, 47, 35, 33)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = save_scenes(tmp_path_factory.mktemp("images"), [f"{n}.png" for n in range(9)], SHAPE)
    for seed, (name, box) in enumerate(PLANTED.items(), 20):
        save(folder / name, striped(seed, box))
    return folder


@pytest.fixture(scope="module")
def index(images, tmp_path_factory):
    made = Index(tmp_path_factory.mktemp("index") / "d b#%41?é")
    made.add(images, model=linear_model())
    return made


def assert_planted_come_first(hits, images):
    found = {hit.path.relative_to(images).as_posix(): hit.box for hit in hits[:2]}
    assert found.keys() == PLANTED.keys()
    assert all(centred_in(found[name], box) for name, box in PLANTED.items())


def test_a_kind_that_the_model_was_never_taught_is_found(index, images):
    hits = index.query(EXAMPLE, box=BOX, top=5)
    assert_planted_come_first(hits, images)
    assert len({hit.path for hit in hits}) == 5
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


@pytest.mark.parametrize("bank", [None, "thesis"])
def test_a_folder_alone_is_enough(images, tmp_path, bank):
    index = Index(tmp_path / "db")
    index.add(images, bank=bank)
    assert_planted_come_first(index.query(EXAMPLE, box=BOX), images)
    with pytest.raises(ImgfeatError, match="knows no classes"):
        index.query(where="moss > 0.1")


@pytest.mark.parametrize("box", [(32, 64, 32, 32), (96, 0, 64, 64), None])
def test_an_indexed_region_finds_itself(index, images, box):
    best = index.query(images / "3.png", box=box)[0]
    assert (best.path, best.box) == (images / "3.png", box or (0, 0, *SHAPE[::-1]))
    assert best.score == pytest.approx(1, abs=1e-4)


def test_hits_are_those_of_a_plain_scan(index, images):
    stored = held(index)
    vector = next(row[4:] for row in stored["2.png",] if tuple(row[:4]) == (64, 32, 32, 32))
    best = sorted(((rows[:, 4:] @ vector).max(), name) for (name,), rows in stored.items())[::-1]
    hits = index.query(images / "2.png", box=(64, 32, 32, 32), top=99)
    assert [hit.path.name for hit in hits] == [name for _, name in best]
    assert [hit.score for hit in hits] == pytest.approx([score for score, _ in best], abs=1e-4)


def test_a_mask_in_any_form_equals_its_box(index, tmp_path):
    x, y, width, height = BOX
    mask = np.zeros(SHAPE, np.uint8)
    mask[y : y + height, x : x + width] = 1
    black_paint = np.dstack([mask * 0] * 3 + [mask * 255])
    opaque_red = np.dstack([mask * 255, mask * 0, mask * 0, mask * 0 + 255])
    files = [save(tmp_path / f"{n}.png", m) for n, m in enumerate([mask, black_paint, opaque_red])]
    expected = index.query(EXAMPLE, box=BOX)
    for each in mask > 0, *files:
        hits = index.query(EXAMPLE, mask=each)
        assert [hit.box for hit in hits] == [hit.box for hit in expected]
        assert hits[0].score == pytest.approx(expected[0].score, abs=1e-4)


def test_a_cutting_and_a_tiny_box_are_queries(index, images):
    hits = index.query(EXAMPLE[40:88, 56:104], top=2)
    assert {hit.path for hit in hits} == {images / name for name in PLANTED}
    assert_planted_come_first(index.query(EXAMPLE, box=(81, 65, 1, 1)), images)


def test_counter_examples_turn_a_mixed_query_to_what_is_left(index, images):
    mixed, plain = (0, 8, 104, 112), [Region(EXAMPLE, (0, 0, 40, 128)), scene(51, SHAPE)[0]]

    def lead(hits):
        planted = [hit.score for hit in hits if not hit.path.stem.isdigit()]
        return min(planted) - max(hit.score for hit in hits if hit.path.stem.isdigit())

    turned = index.query(EXAMPLE, box=mixed, unlike=plain)
    assert_planted_come_first(turned, images)
    assert lead(turned) > lead(index.query(EXAMPLE, box=mixed)) + 0.1


def test_hits_serve_as_examples(index, images):
    assert_planted_come_first(index.query(like=index.query(EXAMPLE, box=BOX, top=2)), images)


def test_several_hits_in_an_image_lie_apart(index):
    hits = index.query(EXAMPLE, box=(0, 0, 32, 32), top=99, per_image=3)
    assert len(hits) == 33
    for path in {hit.path for hit in hits}:
        boxes = [hit.box for hit in hits if hit.path == path]
        assert len(boxes) == len(set(boxes)) == 3


def test_shares_are_those_of_segment_and_can_be_asked_for(index, images, tmp_path):
    imgfeat.segment(linear_model(), images, tmp_path)
    rows = {images / row["image"]: row for row in table(tmp_path / "summary.csv")}
    moss = {path: float(row["moss share"]) for path, row in rows.items()}
    hits = index.query(where="moss >= 0")
    assert {hit.path: hit.shares["moss"] for hit in hits} == pytest.approx(moss, abs=1e-5)
    assert [hit.path for hit in hits] == sorted(moss, key=moss.get, reverse=True)
    for rank in 1, 7:
        least = np.mean(sorted(moss.values())[rank : rank + 2])
        hits = index.query(EXAMPLE, box=BOX, where=f"moss > {least}")
        assert {hit.path for hit in hits} == {path for path in moss if moss[path] > least}
    assert index.query(EXAMPLE, where="moss > 99%") == []


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"box": (150, 0, 32, 32)}, "reaches outside .* 160 wide and 128 high"),
        ({"box": (-1, 0, 32, 32)}, "reaches outside"),
        ({"box": (5, 5, 0, 9)}, "is empty"),
        ({"box": (5, 5, 9)}, "not a box"),
        ({"mask": np.zeros(SHAPE)}, "marks no pixel"),
        ({"mask": np.ones((9, 9))}, "own size"),
        ({"top": 0}, "1 or more"),
        ({"where": "moss > 0.1; DROP TABLE regions"}, "cannot be read"),
        ({"image": None}, "nothing to look for"),
        ({"image": EXAMPLE.astype(np.uint16)}, "16-bit"),
        ({"image": np.ma.masked_all((*SHAPE, 3), np.uint8)}, "no data"),
    ],
)
def test_a_wrong_query_says_what_is_wrong(index, query, message):
    with pytest.raises(ImgfeatError, match=message):
        index.query(**{"image": EXAMPLE} | query)


def test_the_command_line_prints_text_json_and_a_sheet(index, images, tmp_path, capsys):
    example = save(tmp_path / "q@1.png", EXAMPLE)
    call = ["index", "query", str(index.path), str(example), "--box", "62,47,35,33", "--top", "3"]
    assert run([*call, "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)
    hits = index.query(EXAMPLE, box=BOX, top=3)
    assert [(e["path"], tuple(e["box"]), e["score"]) for e in listed] == [
        (str(hit.path), hit.box, hit.score) for hit in hits
    ]
    more = ["--like", f"{images}/sub/b@2x.PNG@100,10,48,48", "--unlike", "0,0,40,40"]
    assert run([*call, *more, "--where", f"'{NAMES[2]}' < 1", "--html", f"{tmp_path}/x.html"]) == 0
    assert len(re.findall(r"^\d\.\d{3}\t\d+,\d+,\d+,\d+\t/", capsys.readouterr().out, re.M)) == 3
    page = (tmp_path / "x.html").read_text(encoding="utf-8")
    assert page.count("<img") == page.count('class="box') == 6
    assert "a &lt;i&gt;&amp;é.png" in page
    assert "<i>" not in page
    assert NAMES[2] not in page
    assert run([*call[:4], "--box", "-3,0,5,5"]) == 2
    assert "reaches outside" in capsys.readouterr().err
    assert run(["index", "info", str(index.path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["images"] == 11


def test_stacks_are_searched_plane_by_plane(tmp_path):
    planes = [scene(seed, SHAPE)[0][..., 1] for seed in range(6)]
    planes[5] = striped(5, (96, 64, 48, 48))[..., 1]
    stack = np.reshape(planes, (2, 3, *SHAPE))
    tifffile.imwrite(tmp_path / "s.tif", stack, imagej=True, metadata={"axes": "TZYX"})
    index = Index(tmp_path / "db")
    index.add(tmp_path, model=linear_model(grey=True))
    (hit,) = index.query(EXAMPLE[..., 1], box=BOX)
    assert hit.plane == {"T": 1, "Z": 2}
    assert centred_in(hit.box, (96, 64, 48, 48))
    assert index.query(tmp_path / "s.tif", plane={"T": 1, "Z": 0})[0].plane == {"T": 1, "Z": 0}
    assert len(index.query(where="moss >= 0", per_image=9)) == 6
    for plane in None, {"T": 1}, {"T": 2, "Z": 0}:
        with pytest.raises(ImgfeatError, match=r"--plane T=0\.\.1,Z=0\.\.2"):
            index.query(tmp_path / "s.tif", plane=plane)


def test_axes_and_channels_are_remembered(tmp_path):
    for seed in range(3):
        pixels = np.dstack([striped(seed, (32 * seed, 32, 48, 48)), scene(9, SHAPE)[0][..., :2]])
        tifffile.imwrite(tmp_path / f"{seed}.tif", np.moveaxis(pixels, 2, 0), metadata=None)
    index = Index(tmp_path / "db")
    index.add(tmp_path, axes="CYX", channels="1,2")
    assert (index.add(tmp_path).unchanged, index.sync().unchanged) == (3, 3)
    assert index.query(tmp_path / "1.tif", box=(32, 32, 32, 32))[0].score == pytest.approx(1, 1e-4)
    assert index.add(tmp_path, axes="CYX", channels="2,3").replaced == 3


def test_no_region_lies_mostly_where_there_is_no_data(tmp_path):
    alpha = np.zeros(SHAPE, np.uint8)
    save(tmp_path / "clear.png", np.dstack([EXAMPLE, alpha]))
    alpha[:, :64] = 255
    save(tmp_path / "part.png", np.dstack([EXAMPLE, alpha]))
    index = Index(tmp_path / "db")
    assert index.add(tmp_path, model=linear_model()).added == 2
    rows = held(index)["part.png",]
    assert np.isfinite(rows).all()
    assert all(x + width / 2 <= 64 or width == SHAPE[1] for x, _, width, _ in rows[:, :4])
    (hit,) = index.query(where="moss < 1")
    labels = linear_model().segment(tmp_path / "part.png")
    assert hit.shares["moss"] == pytest.approx((labels[:, :64] == 1).mean())


def test_boxes_are_in_the_files_pixels_when_the_model_resamples(tmp_path):
    fine = EXAMPLE.repeat(2, 0).repeat(2, 1)
    tifffile.imwrite(tmp_path / "fine.tif", fine, resolution=(2e4, 2e4), resolutionunit=3)
    index = Index(tmp_path / "db")
    index.add(tmp_path, model=linear_model(pixel_size_um=1.0))
    (hit,) = index.query(tmp_path / "fine.tif", box=(128, 64, 64, 64))
    assert (hit.box, hit.score) == ((128, 64, 64, 64), pytest.approx(1, abs=1e-3))


@pytest.mark.parametrize("size", [(1, 1), (7, 300), (40, 40)])
def test_one_tiny_or_flat_picture_makes_an_index(tmp_path, size):
    flat = save(tmp_path / "flat.png", np.full(size, 7, np.uint8))
    index = Index(tmp_path / "db")
    index.add(flat)
    assert index.query(flat)[0].score == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("upright", [True, False])
def test_height_counts_only_where_pictures_have_a_top_and_a_bottom(tmp_path, upright):
    for seed in range(16):
        pixels = scene(seed, SHAPE)[0]
        pixels[: 30 + seed] = 170, 200, 250
        save(tmp_path / f"{seed}.png", pixels if upright else np.rot90(pixels, seed).copy())
    index = Index(tmp_path / "db")
    index.add(tmp_path, model=linear_model())
    assert index.info().uses_height == upright
    moved = np.roll(np.pad(scene(3, SHAPE)[0], ((0, 256), (0, 0), (0, 0)), "wrap"), 128, 0)
    near, far = (index.query(moved, box=(64, y, 32, 32), anywhere=True)[0] for y in (64, 192))
    assert (near.path, near.box) == (far.path, far.box)


@pytest.mark.parametrize("shape", [(1, 1), (33, 70), (213, 320), (64, 64)])
def test_region_means_are_those_of_the_pixels_in_their_boxes(shape):
    samples = np.random.default_rng(0).random((2, *(-(-n // STEP) for n in shape)), np.float32)
    pixels = samples.repeat(STEP, 1).repeat(STEP, 2)[:, : shape[0], : shape[1]]
    layout = layout_of(shape)
    expected = [pixels[:, y : y + h, x : x + w].mean(axis=(1, 2)) for x, y, w, h in layout.boxes]
    np.testing.assert_allclose(layout.means(samples), expected, rtol=1e-4)
    assert len(np.unique(layout.boxes, axis=0)) == len(layout.boxes)
    assert (layout.boxes[:, :2] + layout.boxes[:, 2:]).max(axis=0).tolist() == [*shape[::-1]]


def test_a_large_index_turns_approximate_and_back(images, tmp_path, monkeypatch):
    folder = shutil.copytree(images, tmp_path / "images")
    index = Index(tmp_path / "db")
    index.add(folder, model=linear_model())
    exact = index.query(EXAMPLE, box=BOX)
    assert index.info().search == "exact"
    monkeypatch.setattr(store, "MOST_EXACT_REGIONS", 100)
    index.sync()
    assert index.info().search == "approximate"
    assert [hit.box for hit in index.query(EXAMPLE, box=BOX)] == [hit.box for hit in exact]
    late = save(folder / "late.png", EXAMPLE)
    (folder / "sub/b@2x.PNG").unlink()
    index.sync()
    names = [hit.path.name for hit in index.query(EXAMPLE, box=(64, 32, 32, 32), top=99)]
    assert (names[0], len(names), "b@2x.PNG" in names) == (late.name, 11, False)
    index.remove(*folder.glob("?.png"))
    assert index.info().search == "exact"


def test_one_image_full_of_matches_hides_no_other(tmp_path):
    save(tmp_path / "big.png", striped(0, (0, 0, 480, 480), (480, 480)))
    save_scenes(tmp_path, ["a.png", "b.png"])
    index = Index(tmp_path / "db")
    index.add(tmp_path, model=linear_model())
    snapshot = store_of(index).snapshot()
    weights = held(index)["big.png",][40, 4:].astype(np.float32)
    assert sorted(match.position for match in search(snapshot, weights, top=3)) == [0, 1, 2]
