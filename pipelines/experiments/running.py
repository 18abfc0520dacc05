"""Running one experiment by name, and writing its report."""

from collections.abc import Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

from imgfeat.errors import Failure, ImgfeatError
from imgfeat.extractors.base import require_at_least, require_choice
from imgfeat.pipelines.experiments import delft, digits, lena, lerner, shapes
from imgfeat.pipelines.experiments.harness import Effort, Experiment, Harness, MissingData
from imgfeat.pipelines.scheduling import Execution, Progress
from imgfeat.reports.comparison import ComparisonReport, require_free

EXPERIMENTS: dict[str, Experiment] = {
    "shapes": shapes.EXPERIMENT,
    "digits": digits.EXPERIMENT,
    "lena": lena.EXPERIMENT,
    "delft": delft.EXPERIMENT,
    "lerner": lerner.EXPERIMENT,
}

_READING = (
    "Errors are on test rows, with classes weighted equally; ± is the standard deviation over "
    "repeats. A claim that one error is lower is reproduced if the 95% interval of the paired "
    "difference says so, not reproduced if it says the opposite, and otherwise within the spread. "
    "Repeats share their data, so these intervals are on the narrow side."
)
_USUAL = Effort()


def reproduce(
    name: str,
    output: str | PathLike[str],
    effort: Effort = _USUAL,
    *,
    only: Sequence[str] = (),
    data: str | PathLike[str] | None = None,
    progress: Progress | None = None,
    **running: Any,
) -> ComparisonReport:
    """Run an experiment, or ``only`` some parts. A part without its data becomes a failure."""
    require_choice("experiment", name, list(EXPERIMENTS))
    experiment = EXPERIMENTS[name]
    for part in only:
        require_choice(f"part of {name} called", part, list(experiment.parts))
    require_at_least(
        1, **{n: v for n in ("repeats", "steps") if (v := getattr(effort, n)) is not None}
    )
    if data is not None and not Path(data).exists():
        raise ImgfeatError(
            f"{data} does not exist. Give --data a table, or a folder that holds it."
        )
    require_free(Path(output))
    parts = [part for part in experiment.parts if part in only or not only]
    sections, failures = [], []
    with Execution(**running) as execution:
        bench = Harness(effort, None if data is None else Path(data), execution, progress)
        for part in parts:
            try:
                sections.append(experiment.parts[part](bench))
            except MissingData as error:
                failures.append(Failure(part, str(error)))
    if not sections:
        raise ImgfeatError(" ".join(dict.fromkeys(failure.message for failure in failures)))
    notes = [experiment.about, _READING]
    if effort.steps:
        notes.insert(0, f"A quick look only: no network took more than {effort.steps} steps.")
    settings = {"experiment": name, "parts": parts, **asdict(effort)}
    report = ComparisonReport(experiment.title, notes, sections, settings, failures)
    report.write(Path(output))
    return report
