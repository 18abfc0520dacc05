import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from imgfeat.errors import ImgfeatError
from imgfeat.regions import Role
from imgfeat.tables import Columns, csv_parquet, read_table

ROWS = np.array(
    [
        [1204.5, 0.125, -1.5],
        [980.25, 1.25, 2.0],
        [15300.75, 0.5, -0.75],
        [1100.5, 2.375, 0.5],
        [720.0, 0.62, 1.125],
        [2250.5, 0.71, -3.5],
        [1310.25, 0.33, 0.25],
        [640.5, 0.48, -2.0],
    ]
)
LABELS = [0, 0, 1, 1, 0, 1, 0, 1]
FRAME = pd.DataFrame(ROWS, columns=["area", "mean grey", "shift"]).assign(
    kind=np.array(["lichen", "moss"])[LABELS]
)
CLEAN = FRAME.to_csv(index=False)
GERMAN = FRAME.to_csv(index=False, sep=";", decimal=",")
HEADER, *LINES = CLEAN.splitlines(keepends=True)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "t.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_table(tmp_path / "t.csv", Columns(**options))

    return read


SAME = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons": FRAME.to_csv(index=False, sep=";"),
    "decimal commas": GERMAN,
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t", decimal=","),
    "spaces": FRAME.to_csv(index=False, sep=" "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "thousands": GERMAN.replace("1204,5", "1.204,5").replace("15300", "15\xa0300"),
    "unicode minus": CLEAN.replace("-", "\u2212"),
    "percentages": CLEAN.replace(",0.125,", ",12.5%,"),
    "titles": "sep=;\nSurvey 2024, plot 7, north;;;\nThreshold;0,5;;\n;;;\n" + GERMAN,
    "units row": HEADER + "px,a.u.,mm,\n" + "".join(LINES),
    "empty rows": HEADER + "\n,,,\n".join(LINES) + "\n\n",
    "empty columns": "".join(f",{line.strip()},\n" for line in [HEADER, *LINES]),
    "remarks": CLEAN.replace("\n720", "\n# checked, twice\n720") + "Measured in May\n",
    "totals": CLEAN + "23507.25,6.39,-3.875,Total\n",
    "joined files": HEADER + "".join(LINES[:3]) + HEADER + "".join(LINES[3:]),
    "no header": "".join(LINES),
    "numbers as names": "400,410,420,class\n" + "".join(LINES),
    "pandas index": FRAME.set_axis([3, 9, 11, 20, 21, 40, 41, 77]).to_csv(),
    "R row names": FRAME.to_csv(index_label=False),
    "row numbers": FRAME.assign(object=range(11, 19)).to_csv(index=False),
    "identifiers": FRAME.assign(
        cell_id=[5, 9, 2, 77, 8, 1, 30, 4], date=45365, file=[f"{n}.tif" for n in range(8)]
    ).to_csv(index=False),
    "capitals": CLEAN.replace("lichen", "LICHEN", 1).replace("moss", "Moss", 1),
    "full stop": CLEAN.replace("lichen", "lichen.", 1),
    "wide and unseen letters": CLEAN.replace("lichen", "\uff4cichen\u200b", 1),
    "class as a number too": FRAME.assign(code=LABELS).to_csv(index=False),
}


@pytest.mark.parametrize("name", SAME)
def test_a_table_as_people_save_it_reads_the_same(read, name):
    table = read(SAME[name])
    assert_allclose(table.rows, ROWS)
    assert_array_equal(table.labels, LABELS)
    assert table.class_names == ("lichen", "moss")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of numbers"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("980.25", ""), "line 3, column 'area' has no finite number"),
        (CLEAN.replace("980.25", "1e200"), "line 3, column 'area': '1e200' is not a usable"),
        (CLEAN.replace("980.25", "98O.25"), "line 3, column 'area': '98O.25' is not a usable"),
        (FRAME.assign(area=FRAME.area.map("{} mm".format)).to_csv(), "'1204.5 mm' is not a usable"),
        (CLEAN.replace(".", ","), "line 2 has 7 cells.*decimal comma"),
        (CLEAN.replace("2.0,lichen", '2.0,"lichen'), "line 3.*quote"),
        ("a;b;class\n1.234;1;x\n2.500;2;y\n", "line 2, column 'a': '1.234'.*--decimal"),
        ('a,b,class\n"1,234",1,x\n"2,500",2,y\n', "'1,234'.*--decimal"),
        (FRAME.assign(site=list("abababab")).to_csv(), "--label with one of 'kind', 'site'"),
        (FRAME.assign(kind=LABELS).to_csv(), "which column holds the classes"),
        (FRAME.assign(label=["AA", "Aa"] * 4).to_csv(), "'AA' and 'Aa'.*--exact-labels"),
        (FRAME.assign(label=[-1, 0, 1, 1] * 2).to_csv(), "--unlabelled=-1.*--exact-labels"),
        ("id,class\n1,a\n2,b\n", "no column of measurements"),
        (FRAME.assign(split=["train", "test", "tset", "test"] * 2).to_csv(), "line 4.*no set"),
    ],
)
def test_what_cannot_be_read_names_its_cause(read, text, message):
    with pytest.raises(ImgfeatError, match=message):
        read(text)


def test_the_decimal_mark_comes_from_other_cells_or_the_option(read):
    unsure = "a;b;class\n1.234;1;x\n2.500;2;y\n1.234;2;y\n"
    assert read(unsure, decimal="point").rows[0, 0] == 1.234
    assert read(unsure, decimal="comma").rows[0, 0] == 1234
    assert read(unsure.replace(";1;", ";1,5;")).rows[0, 0] == 1234
    assert read(unsure.replace(";1;", ";1.5;")).rows[0, 0] == 1.234
    assert read(unsure.replace(";", ",")).rows[0, 0] == 1.234


def test_wide_rows_of_integers_before_a_word_are_read(read):
    """Such lines once sent the pattern for numbers into endless backtracking."""
    rows = np.random.default_rng(0).integers(100, 999, (6, 60))
    text = pd.DataFrame(rows).assign(label=list("ababab")).to_csv(index=False)
    assert_array_equal(read(text).rows, rows)


def test_options_choose_columns_and_rows(read):
    frame = FRAME.assign(slide=list("aabbccdd"), split=["train", "test"] * 4)
    frame.loc[0, "kind"], frame.loc[1, "kind"], frame.loc[2, "area"] = "", "unsure", np.nan
    table = read(
        frame.to_csv(index=False),
        label="KIND",
        features=["area,3"],
        group="slide",
        unlabelled="unsure",
        skip_incomplete=True,
    )
    assert_array_equal(table.rows, np.delete(ROWS, 2, axis=0)[:, [0, 2]])
    assert table.labels.tolist() == [-1, -1, 1, 0, 1, 0, 1]
    assert table.groups.tolist() == [0, 0, 1, 2, 2, 3, 3]
    assert table.roles[:2].tolist() == [Role.LEARN, Role.TEST]
    assert "line 4" in table.notes[-1]
    assert read(CLEAN, ignore=["area"]).feature_names == ("mean grey", "shift")


@pytest.mark.parametrize(
    ("cells", "options", "wanted"),
    [
        ("10 2 2.0 -1", {}, [1, 0, 0, -1]),
        ("10 2 2.0 -1", {"exact_labels": True}, [2, 1, 1, 0]),
        ("1 0 0 -1", {"unlabelled": "-1"}, [1, 0, 0, -1]),
        ("Na K NA Ca", {}, [2, 1, -1, 0]),
        ("Na K NA Ca", {"unlabelled": "Na"}, [-1, 1, -1, 0]),
        ("1 -1 1 -1", {}, [1, 0, 1, 0]),
        ("-1 -2 0 1", {}, [0, 1, 2, 3]),
        ("AA Aa aa Aa", {"exact_labels": True}, [0, 1, 2, 1]),
    ],
)
def test_labels_are_numbered_in_order_and_minus_one_is_none(read, cells, options, wanted):
    table = read(FRAME.assign(label=cells.split() * 2).to_csv(), **options)
    assert table.labels[:4].tolist() == wanted


def test_groups_that_look_alike_stay_together(read):
    slides = ["Slide 1", "slide 1", "slide 2", "SLIDE 2."] * 2
    table = read(FRAME.assign(slide=slides).to_csv(), group="slide")
    assert table.groups[:4].tolist() == [0, 0, 1, 1]


def test_parquet_reads_as_csv_does(tmp_path):
    path = tmp_path / "t.parquet"
    extras = {"seen": pd.Timestamp("2024-03-14"), "blank": np.nan, "raw": b"\xff"}
    FRAME.astype({"kind": "category"}).assign(**extras).set_axis(ROWS[:, 0]).to_parquet(path)
    assert_array_equal(read_table(path).rows, ROWS)
    pd.DataFrame({"embedding": list(ROWS), "label": LABELS}).to_parquet(path)
    assert_array_equal(read_table(path).rows, ROWS)
    assert_array_equal(read_table(path).labels, LABELS)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ImgfeatError, match="not a whole Parquet file"):
        read_table(path)


def test_long_tables_are_read_in_blocks_up_to_the_limit(read, monkeypatch):
    monkeypatch.setattr(csv_parquet, "_BLOCK_CELLS", 800)
    text = HEADER + "".join(LINES) * 100 + "1,2,3,Total\n"
    assert_array_equal(read(text).rows, np.tile(ROWS, (100, 1)))
    monkeypatch.setattr(csv_parquet, "MOST_TABLE_CELLS", 1000)
    with pytest.raises(ImgfeatError, match="beyond the limit"):
        read(text)


def test_a_column_of_slides_groups_the_rows_unasked_if_every_class_can_be_split(read):
    text = FRAME.assign(Slide_ID=[7, 7, 7, 3, 3, 3, 9, 9]).to_csv(index=False)
    table = read(text)
    assert table.groups.tolist() == [1, 1, 1, 0, 0, 0, 2, 2]
    assert_allclose(table.rows, ROWS)
    assert "Slide_ID stay on one side" in table.notes[-1]
    assert read(text, ignore=["Slide_ID"]).groups is None
    assert read(FRAME.assign(slide=[7, 7, 3, 3, 7, 9, 7, 9]).to_csv(index=False)).groups is None
