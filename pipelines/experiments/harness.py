"""What the experiments share: how hard to work, the thesis's networks, and their scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from dask.delayed import Delayed
from sklearn.base import clone

from imgfeat.errors import ImgfeatError
from imgfeat.extractors import THESIS_TRAINING, Diabolo, Extractor
from imgfeat.pipelines.comparing.table_splits import (
    Key,
    TableSplit,
    TrialResult,
    run_repeats,
    trial,
)
from imgfeat.pipelines.scheduling import Execution, Progress, task
from imgfeat.reports.comparison import Measurement, Section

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
class Harness:
    effort: Effort
    data: Path | None
    execution: Execution
    progress: Progress | None = None

    def pick(self, usual: Choice, full: Choice) -> Choice:
        return full if self.effort.full else usual

    def seeds(self, usual: int, full: int) -> list[int]:
        """One for each repeat. More repeats begin with the same ones."""
        count = self.effort.repeats or self.pick(usual, full)
        return [
            int(seed) for seed in np.random.SeedSequence(self.effort.seed).generate_state(count)
        ]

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

    def run(self, tasks: Mapping[Key, Sequence[Delayed]]) -> dict[Key, list[TrialResult]]:
        return run_repeats(tasks, self.execution, self.progress)


class Experiment(NamedTuple):
    title: str
    about: str
    parts: Mapping[str, Callable[[Harness], Section]]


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


def errors(
    outcomes: Sequence[TrialResult], published: object = "", by: str = "1-nn"
) -> Measurement:
    return Measurement.of((outcome.error(by) for outcome in outcomes), published)


def tabulate(
    results: Mapping[tuple[Any, Any], Sequence[TrialResult]],
) -> dict[str, dict[str, Measurement]]:
    """Errors by row and column, from results whose keys are such pairs."""
    cells: dict[str, dict[str, Measurement]] = {}
    for (row, column), outcomes in results.items():
        cells.setdefault(str(row), {})[str(column)] = errors(outcomes)
    return cells
