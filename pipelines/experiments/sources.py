"""The public data that the experiments read, and where each piece is published."""

import os
from pathlib import Path

from imgfeat.pipelines.experiments.harness import MissingData
from imgfeat.tables import FeatureTable, read_table

_DELFT = "TU Delft's PRTools data sets (R.P.W. Duin)"
_UCI = "the UCI repository as Statlog (Landsat Satellite), and in R's mlbench as Satellite"

# By name: the number of columns, what they hold, and where the table is published.
_TABLES = {
    "nistdigs": (256, "16x16 NIST digits, row by row", f"{_DELFT} as nistdigs.mat or nist16.mat"),
    "chromosome-bands": (30, "banding profiles, classes 1 to 24", f"{_DELFT} as cbands.mat"),
    "chromosome-blobs": (8, "blob features, classes 1 to 24", f"{_DELFT} as chromo.mat"),
    "satellite": (36, "Landsat pixels, with classes such as red_soil", _UCI),
}


def table_named(name: str, data: Path | None) -> FeatureTable:
    """From ``data``, which is the file or a folder above it, or else from ``$IMGFEAT_DATA``."""
    (width, content, published), file = _TABLES[name], f"{name}.csv"
    is_given = data is not None and data.is_file()
    path = data if is_given else _locate(data, f"tables/{name}/{file}", f"{name}/{file}", file)
    if path is None:
        raise MissingData(
            f"{file} is needed: {width} columns of {content}, and a column "
            f"'label'. It is published in {published}. Give its path with --data, or save "
            f"it as $IMGFEAT_DATA/tables/{name}/{file}."
        )
    table = read_table(path)
    if table.rows.shape[1] != width:
        raise MissingData(
            f"{path} has {table.rows.shape[1]} features, so it is not {file}, which has {width}. "
            "Give --data a folder that holds that."
        )
    return table


def scenes_folder(data: Path | None) -> Path:
    """The folder of the Stanford Background scenes in ``data``; an error says where to get them."""
    classes = _locate(data, "tasks/scenes/classes.txt", "scenes/classes.txt", "classes.txt")
    if classes is None:
        raise MissingData(
            "The scenes are needed: classes.txt, and images and labels under train and test. They "
            "are published as the Stanford Background Dataset (Gould, Fulton and Koller 2009). "
            "Give their folder with --data, or save it as $IMGFEAT_DATA/tasks/scenes."
        )
    return classes.parent


def _locate(data: Path | None, *places: str) -> Path | None:
    roots = [Path(root) for root in (data, os.environ.get("IMGFEAT_DATA")) if root]
    return next((root / at for root in roots for at in places if (root / at).is_file()), None)
