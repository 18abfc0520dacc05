import csv
import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import stats
from textured import NAMES, NUMBERS, linear_model, save_scenes, scene, table

import imgfeat
from imgfeat.cli import run
from imgfeat.errors import ImgfeatError
from imgfeat.pipelines.checking import sampling
from imgfeat.pipelines.checking.points import name_point, read_points

FILES = ["a.png", "-deep/b.png", "é c.png"]
TRUTH = {name: scene(seed)[1] for seed, name in enumerate(FILES)}


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_scenes(tmp_path / "images", FILES)
    linear_model().save("model")


def draw(**options):
    return imgfeat.sample_points("model", "images", "points.csv", **options).file


def save(rows, path="points.csv", encoding="utf-8", **dialect):
    with open(path, "w", encoding=encoding, newline="") as file:  # noqa: PTH123
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)


def answer(file):
    """The rows, named by the truth."""
    rows = table(file.path)
    for row, point in zip(rows, file.points, strict=True):
        row["class"] = NAMES[NUMBERS.index(TRUTH[point.image][int(row["y"]), int(row["x"])])]
    return rows


def test_from_model_to_figures_and_page(tmp_path, capsys):
    assert run(["check", "sample", "model", "images", "-o", "points.csv", "--points", "200"]) == 0
    assert "studio --points points.csv" in capsys.readouterr().err
    assert {row["class"] for row in table(tmp_path / "points.csv")} == {""}
    assert run(["check", "score", "points.csv"]) == 2
    file = read_points(tmp_path / "points.csv")
    maps = {name: linear_model().segment(f"images/{name}") for name in FILES}
    assert [NUMBERS[p.predicted] for p in file.points] == [
        maps[p.image][p.y, p.x] for p in file.points
    ]
    mapped = [int((np.array(list(maps.values())) == number).sum()) for number in NUMBERS]
    assert [stratum.pixels for stratum in file.design.strata] == mapped
    save(answer(file))
    shutil.rmtree("images")
    assert run(["check", "score", "points.csv", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["points"] == {"drawn": 200, "named": 200, "skipped": 0, "unnamed": 0}
    for entry, name, number in zip(found["classes"], NAMES, NUMBERS, strict=True):
        low, high = entry["share_interval"]
        assert entry["name"] == name
        assert low < 100 * np.mean(np.array(list(TRUTH.values())) == number) < high < low + 15
    page = (tmp_path / "points.csv.html").read_text(encoding="utf-8")
    assert "Olofsson" in page
    assert "&lt;b&gt;stone" in page
    assert "<b>stone" not in page


def test_every_pixel_of_a_stratum_is_equally_likely_whatever_the_tiles(monkeypatch, tmp_path):
    monkeypatch.setattr(sampling, "_TILE_SIDE", 50)
    Image.fromarray(scene(9, (30, 40))[0]).save("images/small.png")
    file = draw(points=4000, workers=1)
    assert len({point[1:5] for point in file.points}) == 4000
    sizes, drawn = [], []
    for name in [*FILES, "small.png"]:
        is_moss = linear_model().segment(f"images/{name}") == NUMBERS[0]
        is_drawn = np.zeros_like(is_moss)
        for point in (p for p in file.points if (p.image, p.predicted) == (name, 0)):
            is_drawn[point.y, point.x] = True
        sizes += [half.sum() for half in np.hsplit(is_moss, 2)]
        drawn += [half.sum() for half in np.hsplit(is_drawn, 2)]
    sizes, drawn = np.array(sizes)[np.nonzero(sizes)], np.array(drawn)[np.nonzero(sizes)]
    assert stats.chisquare(drawn, sizes / sizes.sum() * drawn.sum()).pvalue > 0.01
    before = (tmp_path / "points.csv").read_bytes()
    draw(points=4000, workers=3)
    assert (tmp_path / "points.csv").read_bytes() == before
    assert draw(points=4000, seed=1).points != file.points


def test_points_lie_inside_the_mask_and_in_every_plane_of_a_volume(tmp_path):
    volume = np.array([scene(seed)[0] for seed in range(4)])
    tifffile.imwrite("volume.tif", volume, imagej=True, metadata={"axes": "ZYXS"})
    Image.fromarray(np.indices((72, 96))[1] < 30).save("mask.png")
    file = imgfeat.sample_points("model", "volume.tif", "out/points.csv", mask="mask.png").file
    rows, maps = table(file.path), linear_model().segment("volume.tif")
    assert sum(stratum.pixels for stratum in file.design.strata) == 4 * 72 * 30
    assert (max(point.x for point in file.points), file.folder) == (29, tmp_path.resolve())
    assert {row["z"] for row in rows} == set("0123")
    found = [maps[int(row["z"]), int(row["y"]), int(row["x"])] for row in rows]
    assert found == [NUMBERS[point.predicted] for point in file.points]


def test_an_image_is_not_opened_again_for_each_of_its_points(monkeypatch):
    opened = Mock(wraps=sampling.open_image)
    monkeypatch.setattr(sampling, "open_image", opened)
    draw(points=200)
    assert opened.call_count == 2 * len(FILES)


def test_a_spreadsheet_changes_no_figure():
    rows = answer(draw(points=60))
    save(rows)
    expected = imgfeat.score_points("points.csv").as_json()
    typed = [
        {"remark": "dark, 5 um", **row, "x": row["x"] + ".0", "class": f" {row['class'].upper()} "}
        for row in sorted(rows, key=lambda row: row["image"])
    ]
    typed[0]["class"] = NUMBERS[NAMES.index(min(rows, key=lambda row: row["image"])["class"])]
    for delimiter in ";\t,":
        save(
            [dict(reversed(row.items())) for row in typed],
            "x.csv",
            "utf-8-sig",
            delimiter=delimiter,
        )
        assert imgfeat.score_points("x.csv").as_json() == expected


def test_skipped_empty_and_deleted_points_are_counted_and_other_is_a_class():
    rows = answer(draw(points=60))
    for row, typed in zip(rows, ["skip", "?", "", "NA", "Other"], strict=False):
        row["class"] = typed
    save(rows[:-1])
    scores = imgfeat.score_points("points.csv")
    assert scores.counts == {"drawn": 60, "named": 55, "skipped": 2, "unnamed": 3}
    assert "2 skipped and 3 empty are left out" in scores.text()
    assert [entry["name"] for entry in scores.classes] == [*NAMES, "other"]
    assert sum(entry["share"] for entry in scores.classes) == pytest.approx(100, abs=1e-3)


@pytest.mark.parametrize(
    ("column", "typed", "message"),
    [
        ("class", "mos", "line 3: there is no class 'mos'"),
        ("x", "1000", "line 3: the point, x, y or key is not what was drawn"),
        ("y", "top", "line 3: the point, x, y or key"),
        ("design", "dx", "differ in their design"),
    ],
)
def test_a_slip_is_named(column, typed, message):
    rows = answer(draw(points=20))
    rows[1][column] = typed
    save(rows)
    with pytest.raises(ImgfeatError, match=message):
        imgfeat.score_points("points.csv")


def test_answers_are_never_lost_and_more_points_join_them(tmp_path):
    save([row | {"remark": "seen"} for row in table(draw(points=20).path)])
    first = name_point(tmp_path / "points.csv", 3, "=bark")
    assert [point.answer for point in first.points[1:4]] == ["", "=bark", ""]
    with pytest.raises(ImgfeatError, match="holds named points"):
        draw(points=20, seed=1)
    more = draw(points=50)
    assert (more.points[:20], len(more.points)) == (first.points, 50)
    assert [row["remark"] for row in table(more.path)] == ["seen"] * 20 + [""] * 30
    (tmp_path / "mine.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ImgfeatError, match="left alone"):
        imgfeat.sample_points("model", "images", "mine.csv")


def test_an_unreadable_image_is_named_and_the_rest_are_sampled(tmp_path, capsys):
    (tmp_path / "images/cut.png").write_bytes((tmp_path / "images/a.png").read_bytes()[:500])
    assert run(["check", "sample", "model", "images", "-o", "points.csv"]) == 1
    assert "cut.png" in capsys.readouterr().err
    assert read_points(tmp_path / "points.csv").design.images == 3


def test_naming_a_point_keeps_the_users_numbers_as_numbers_and_formulas_as_text():
    draw(points=20)
    save([row | {"depth": "-2.5", "remark": "-2+3"} for row in table(Path("points.csv"))])
    name_point(Path("points.csv"), 1, NAMES[0])
    assert {(row["depth"], row["remark"]) for row in table(Path("points.csv"))} == {
        ("-2.5", "'-2+3")
    }
