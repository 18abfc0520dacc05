"""The public data that the experiments read, and where each piece is published."""

import os
from pathlib import Path
from typing import NamedTuple

from imgfeat.errors import ImgfeatError
from imgfeat.pipelines.experiments.harness import MissingData
from imgfeat.tables import FeatureTable, read_table

_DELFT = "TU Delft's PRTools data sets (R.P.W. Duin)"


class _TableSource(NamedTuple):
    columns: int
    content: str
    published: str


_TABLES = {
    "nistdigs": _TableSource(
        256, "16x16 NIST digits, row by row", f"{_DELFT} as nistdigs.mat or nist16.mat"
    ),
    "chromosome-bands": _TableSource(
        30, "banding profiles, classes 1 to 24", f"{_DELFT} as cbands.mat"
    ),
    "chromosome-blobs": _TableSource(
        8, "blob features, classes 1 to 24", f"{_DELFT} as chromo.mat"
    ),
    "satellite": _TableSource(
        36,
        "Landsat pixels, with classes such as red_soil",
        "the UCI repository as Statlog (Landsat Satellite), and in R's mlbench as Satellite",
    ),
}


def table_named(name: str, data: Path | None) -> FeatureTable:
    """From ``data``, which is the file or a folder above it, or else from ``$IMGFEAT_DATA``."""
    source, file = _TABLES[name], f"{name}.csv"
    if data is not None and data.is_file():
        table = read_table(data)
        if table.rows.shape[1] != source.columns:
            raise MissingData(
                f"{data} has {table.rows.shape[1]} features, so it is not {file}, which has "
                f"{source.columns}. Give --data a folder that holds that."
            )
        return table
    path = _found(data, f"tables/{name}/{file}", f"{name}/{file}", file)
    if path is None:
        raise MissingData(
            f"{file} is needed: {source.columns} columns of {source.content}, and a column "
            f"'label'. It is published in {source.published}. Give its path with --data, or save "
            f"it as $IMGFEAT_DATA/tables/{name}/{file}."
        )
    table = read_table(path)
    if table.rows.shape[1] != source.columns:
        raise ImgfeatError(f"{path} has {table.rows.shape[1]} features. Give all {source.columns}.")
    return table


def scenes_folder(data: Path | None) -> Path:
    classes = _found(data, "tasks/scenes/classes.txt", "scenes/classes.txt", "classes.txt")
    if classes is None:
        raise MissingData(
            "The scenes are needed: classes.txt, and images and labels under train and test. They "
            "are published as the Stanford Background Dataset (Gould, Fulton and Koller 2009). "
            "Give their folder with --data, or save it as $IMGFEAT_DATA/tasks/scenes."
        )
    return classes.parent


def _found(data: Path | None, *places: str) -> Path | None:
    roots = [Path(root) for root in (data, os.environ.get("IMGFEAT_DATA")) if root]
    return next((root / at for root in roots for at in places if (root / at).is_file()), None)
