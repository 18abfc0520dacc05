"""What the experiments share: effort, the thesis's networks, scores, and verdicts on claims.

Verdicts are computed from the measurements, and never written in.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from dask.delayed import Delayed
from scipy import stats
from sklearn.base import clone

from imgfeat.errors import ImgfeatError
from imgfeat.extractors import THESIS_TRAINING, Diabolo, Extractor
from imgfeat.pipelines.comparing.trials import TableSplit, TrialResult, errors, run_repeats, trial
from imgfeat.pipelines.scheduling import Execution, Progress, task
from imgfeat.reports import plots
from imgfeat.reports.comparison import Claim, Grid, GridCells, Measurement, Plot, Section, Verdict

ERROR = "1-NN error %"
Choice = TypeVar("Choice")
THESIS = "E. van der Werf, Non-linear target based feature extraction by diabolo networks (1999)"


class MissingData(ImgfeatError):
    """A part of an experiment needs a file that is not there."""


@dataclass(frozen=True)
class Effort:
    full: bool = False  # the papers' numbers of repeats and steps, and finer curves
    repeats: int | None = None  # in place of each part's own number
    steps: int | None = None  # at most, for any network
    seed: int = 0


@dataclass(frozen=True)
class Part:
    """One part of an experiment: how it runs, and the section of the report that it fills."""

    section: Section
    effort: Effort
    data: Path | None
    execution: Execution
    progress: Progress | None = None

    def pick(self, usual: Choice, full: Choice) -> Choice:
        return full if self.effort.full else usual

    def seeds(self, usual: int, full: int) -> list[int]:
        """One for each repeat. More repeats begin with the same ones."""
        count = self.effort.repeats or self.pick(usual, full)
        return list(map(int, np.random.SeedSequence(self.effort.seed).generate_state(count)))

    def steps(self, wanted: int) -> int:
        return min(wanted, self.effort.steps or wanted)

    def diabolo(
        self, dimensions: int, encoder: Sequence[int], decoder: Sequence[int], **options: Any
    ) -> Diabolo:
        """A network that is started and trained as in the thesis; by default its NLFLD."""
        options = {**THESIS_TRAINING, "targets": "J1", **options}
        if options["targets"] == "inputs":
            options.setdefault("start", "pca")
        options["steps"] = self.steps(options["steps"])
        return Diabolo(dimensions, encoder, decoder, **options)

    def run(self, tasks: Mapping[Choice, Sequence[Delayed]]) -> dict[Choice, list[TrialResult]]:
        return run_repeats(tasks, self.execution, self.progress)

    def describe(self, title: str, text: str) -> None:
        self.section.title, self.section.text = title, text

    def table(self, title: str, corner: str, cells: GridCells) -> None:
        self.section.grids.append(Grid(title, corner, cells))

    def column(self, title: str, corner: str, cells: Mapping[str, Measurement]) -> None:
        self.table(title, corner, {name: {"ours": cell} for name, cell in cells.items()})

    def plot(self, caption: str, png: bytes, ending: str = "") -> None:
        """Its file is named after the part, with ``ending``."""
        self.section.plots.append(Plot(self.section.key + ending, caption, png))

    def curves(self, caption: str, panels: Mapping[str, GridCells], x: str) -> None:
        self.plot(caption, plots.curves(panels, x=x, y=ERROR, log_x=x != "features"))

    def claim(self, statement: str, is_true: bool, evidence: str) -> None:
        verdict: Verdict = "reproduced" if is_true else "not reproduced"
        self.section.claims.append(Claim(statement, verdict, evidence))

    def claim_lower(self, statement: str, first: Measurement, second: Measurement) -> None:
        self.section.claims.append(Claim(statement, *paired_verdict(first, second)))

    def claim_near(self, statement: str, measured: Measurement, low: float, high: float) -> None:
        """Claim that the mean lies from ``low`` to ``high``."""
        evidence = f"{measured}, where {max(low, 0):.3g} to {high:.3g} counts as agreeing."
        self.claim(statement, low <= measured.mean <= high, evidence)

    def claim_alike(self, statement: str, cells: Iterable[Measurement], within: float) -> None:
        low, *_, high = sorted(cell.mean for cell in cells)
        evidence = f"From {low:.1f} to {high:.1f}; {within:g} points apart counts as alike."
        self.claim(statement, high - low <= within, evidence)


def paired_verdict(first: Measurement, second: Measurement) -> tuple[Verdict, str]:
    """Whether ``first`` is below ``second``, by their difference in each repeat; and why."""
    gain, count = second - first, len(first.values)
    verdict: Verdict = "within the spread"
    evidence = f"{first.mean:.1f} against {second.mean:.1f}"
    if gain.deviation is None:
        return verdict, f"{evidence}; one repeat cannot tell."
    margin = stats.t.ppf(0.975, count - 1) * gain.deviation / np.sqrt(count)
    if abs(gain.mean) > margin:
        verdict = "reproduced" if gain.mean > 0 else "not reproduced"
    return verdict, f"{evidence}; the gain is {gain.mean - margin:.1f} to {gain.mean + margin:.1f}."


class Experiment(NamedTuple):
    title: str
    about: str
    parts: Mapping[str, Callable[[Part], None]]


def with_seed(extractor: Extractor, seed: int) -> Extractor:
    """A fresh copy for one repeat."""
    copy: Extractor = clone(extractor)
    if "random_state" in copy.get_params():
        copy.set_params(random_state=seed)
    return copy


def repeat_trials(extractor: Extractor | None, splits: Mapping[int, TableSplit]) -> list[Delayed]:
    """A nearest-neighbour trial on each split, by its seed."""
    return [
        task(trial, extractor and with_seed(extractor, seed), split)
        for seed, split in splits.items()
    ]


def tabulate(results: Mapping[tuple[Any, Any], Sequence[TrialResult]]) -> GridCells:
    """Errors by row and column, from results whose keys are such pairs."""
    cells: dict[str, dict[str, Measurement]] = {}
    for (row, column), outcomes in results.items():
        cells.setdefault(str(row), {})[str(column)] = errors(outcomes)
    return cells
