"""Where a model's maps are, and the figures in them."""

import csv
from collections.abc import Iterable
from functools import lru_cache
from os.path import lexists
from pathlib import Path
from typing import NamedTuple

from imgfeat.errors import ImgfeatError
from imgfeat.files.fingerprints import stamp
from imgfeat.model import Model
from imgfeat.pipelines.folders.journal import model_of
from imgfeat.pipelines.segmenting import REPORT, SUMMARY
from imgfeat.pipelines.studio_session.models import numbered_names
from imgfeat.reports.csv import safe_cell


class ImageFigures(NamedTuple):
    """For each class of the model, in its order; None where there is no figure."""

    shares: list[float | None]  # from 0 to 1
    counts: list[int | None]  # of objects


def maps_folder(out: Path, stem: str, model: Model) -> Path:
    """The folder that holds this model's maps, or else a free one; never another model's."""
    folders = (out / name for name in numbered_names(f"{stem}-maps"))
    return next(
        each for each in folders if not lexists(each) or model_of(each) == model.fingerprint
    )


def result_files(maps: Path) -> list[str]:
    """The names of the report and of the tables."""
    return [path.name for path in (*maps.glob(REPORT), *sorted(maps.glob("[!.]*.csv")))]


def read_figures(maps: Path, model: Model, images: Iterable[str]) -> dict[str, ImageFigures]:
    """The rows that the summary has for the images of these names."""
    rows = _read(maps / SUMMARY, stamp(maps / SUMMARY), model.legend.names)
    return {name: row for name in images if (row := rows.get(_as_written(name)))}


def _as_written(text: str) -> str:
    """Text as it stands in a cell of our CSV files."""
    return str(safe_cell(text)).encode(errors="backslashreplace").decode()


@lru_cache(1)
def _read(path: Path, _stamp: str, classes: tuple[str, ...]) -> dict[str, ImageFigures]:
    def cells(row: dict[str, str], word: str) -> list[str | None]:
        return [row.get(_as_written(f"{name} {word}")) for name in classes]

    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return {
                row["image"]: ImageFigures(
                    [float(cell) if cell else None for cell in cells(row, "share")],
                    [int(cell) if cell else None for cell in cells(row, "count")],
                )
                for row in csv.DictReader(file)
            }
    except (KeyError, ValueError, csv.Error):
        raise ImgfeatError(
            f"{path} has been saved again by another program. Rename it to keep it, and Segment "
            "all writes it afresh."
        ) from None
