"""What named points say about a model's maps: as text, as JSON and as a page."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.pipelines.checking.estimators import ErrorMatrix
from imgfeat.pipelines.checking.points import OTHER, SKIP, PointsFile, read_points
from imgfeat.reports.html import check_page_name, write_page
from imgfeat.reports.text import count_noun, text_table
from imgfeat.version import __version__

_MANY_SKIPPED = 0.05


@dataclass(frozen=True, eq=False)
class PointScores:
    """Made by `score_points`.

    Attributes
    ----------
    file
        The points.
    names
        The model's classes, and last "other" if a point was named so.
    matrix
        The named points by predicted and true class.
    """

    file: PointsFile
    names: tuple[str, ...]
    matrix: ErrorMatrix

    @cached_property
    def counts(self) -> dict[str, int]:
        """Points that were drawn, named, skipped, and left empty or deleted."""
        drawn, named = sum(s.points for s in self.file.design.strata), int(self.matrix.counts.sum())
        skipped = sum(bool(point.answer) for point in self.file.points) - named
        unnamed = drawn - named - skipped
        return {"drawn": drawn, "named": named, "skipped": skipped, "unnamed": unnamed}

    @cached_property
    def classes(self) -> list[dict[str, Any]]:
        """Each class's figures, in percent; None where the points say nothing."""
        matrix = self.matrix
        mapped = np.append(matrix.pixels / matrix.pixels.sum(), 0)
        precisions = np.vstack([matrix.precisions(), np.full(3, np.nan)])
        shares, recalls = matrix.shares(), matrix.recalls()
        errors, more = matrix.share_errors(), matrix.points_to_halve()
        return [
            {
                "name": name,
                "mapped_share": round(100 * float(mapped[at]), 4),
                **_in_percent("share", shares[at]),
                "share_standard_error": round(100 * float(errors[at]), 4),
                **_in_percent("precision", precisions[at]),
                **_in_percent("recall", recalls[at]),
                "points": int(matrix.counts[:, at].sum()),
                "more_points_to_halve": int(more[at]),
            }
            for at, name in enumerate(self.names)
        ]

    @cached_property
    def accuracy(self) -> dict[str, Any]:
        return _in_percent("accuracy", self.matrix.accuracy())

    def notes(self) -> list[str]:
        counts, strata = self.counts, self.file.design.strata
        notes = [f"{counts['named']} of {counts['drawn']} points are named."]
        if left_out := counts["skipped"] + counts["unnamed"]:
            notes[0] += f" {counts['skipped']} skipped and {counts['unnamed']} empty are left out."
        if left_out > _MANY_SKIPPED * counts["drawn"]:
            notes.append("If those are the hard ones, the figures flatter the maps. Name them too.")
        named = self.matrix.counts.sum(axis=1)
        if bare := [s.label.name for s, n in zip(strata, named, strict=True) if s.pixels and not n]:
            notes.append(f"No point is named where the maps say {', '.join(bare)}.")
        widest = max(self.classes, key=lambda entry: np.ptp(entry["share_interval"]))
        more = widest["more_points_to_halve"]
        return [
            *notes,
            f"About {more:,} more points would halve the widest interval ({widest['name']}): "
            f"run `imgfeat check sample` again with --points {counts['drawn'] + more}.",
        ]

    def rows(self) -> list[list[str]]:
        """The table of the terminal and the page, its header first."""
        keys = "share", "precision", "recall"
        return [["class", "mapped %", "corrected share %", "precision %", "recall %"]] + [
            [entry["name"], _figure(entry["mapped_share"]), *(_spell(entry, key) for key in keys)]
            for entry in self.classes
        ]

    def summary(self) -> str:
        return f"Accuracy: {_spell(self.accuracy, 'accuracy', '%')}. In brackets are 95% intervals."

    def text(self) -> str:
        return "\n".join([text_table(self.rows()), self.summary(), *self.notes()])

    def methods(self) -> str:
        """A paragraph for a paper."""
        design, counts = self.file.design, self.counts
        strata = ", ".join(f"{s.label.name} {s.points}" for s in design.strata if s.points)
        shares = ", ".join(f"{c['name']} {_spell(c, 'share', '%')}" for c in self.classes)
        left_out = counts["drawn"] - counts["named"]
        return (
            f"We assessed the segmentation of {count_noun(design.images, 'image')}"
            f"{', within a mask,' * design.is_masked} with imgfeat {__version__}, on a random "
            f"sample of {counts['drawn']} pixels stratified by predicted class ({strata}). "
            "Reference classes were assigned without sight of the prediction, and were not used in "
            f"training{f'; {left_out} pixels without one were left out' * bool(left_out)}. Area "
            "shares and accuracies are the stratified estimates of Olofsson et al. (2014, Remote "
            "Sensing of Environment 148, 42-57), with 95% confidence intervals from inverting a "
            "power-divergence test (Cressie and Read 1984, Journal of the Royal Statistical "
            "Society B 46, 440-464). Overall accuracy was "
            f"{_spell(self.accuracy, 'accuracy', '%')}. The shares of the area were: {shares}."
        )

    def as_json(self) -> dict[str, Any]:
        """What ``--json`` prints; figures are in percent."""
        return {
            "classes": self.classes,
            **self.accuracy,
            "points": self.counts,
            "mapped_pixels": self.matrix.pixels.tolist(),
            "error_matrix": self.matrix.counts.tolist(),
            "notes": self.notes(),
            "methods": self.methods(),
        }


def score_points(
    points: str | PathLike[str], *, html: str | PathLike[str] | None = None
) -> PointScores:
    """Estimate each class's true share, and how good the maps are, from named points.

    Parameters
    ----------
    points
        The file of `sample_points`, with classes filled in. The model and images are not needed.
    html
        A page to write, with the figures and a methods paragraph.

    Returns
    -------
    PointScores
        Shares, precisions, recalls and the accuracy, in percent, with 95% intervals.
    """
    check_page_name(html)
    file = read_points(Path(points))
    names, answers = file.legend.names, {point.answer for point in file.points}
    names += (OTHER,) * (OTHER in answers and OTHER not in names)
    counts = np.zeros((len(file.design.strata), len(names)), np.int64)
    for point in file.points:
        if point.answer in names:
            counts[point.predicted, names.index(point.answer)] += 1
    if not counts.any():
        raise ImgfeatError(
            f"No point of {points} is named yet. Run `imgfeat studio --points {points}`, or fill "
            f"its class column with {', '.join(names)}, {OTHER} or {SKIP}."
        )
    pixels = np.array([stratum.pixels for stratum in file.design.strata], np.int64)
    if (counts.sum(axis=1) > pixels).any():
        raise ImgfeatError(f"The design column of {points} does not fit its points. Restore it.")
    scores = PointScores(file, names, ErrorMatrix(counts, pixels))
    if html is not None:
        facts = {"Model": file.design.model, "Images": file.folder}
        write_page(Path(html), "check.html", facts=facts, scores=scores)
    return scores


def _in_percent(key: str, fractions: NDArray[np.float64]) -> dict[str, Any]:
    value, *interval = np.round(100 * fractions, 4).tolist()
    return (
        {key: value, f"{key}_interval": interval}
        if np.isfinite(value)
        else dict.fromkeys((key, f"{key}_interval"))
    )


def _figure(percent: float) -> str:
    return f"{percent:.2f}" if 0 < percent < 1 else f"{percent:.1f}"


def _spell(figures: dict[str, Any], key: str, unit: str = "") -> str:
    if figures[key] is None:
        return "-"
    low, high = map(_figure, figures[f"{key}_interval"])
    return f"{_figure(figures[key])}{unit} ({low} to {high})"
