"""Running one experiment by name, and writing its report."""

from collections.abc import Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

from imgfeat.errors import Failure, ImgfeatError
from imgfeat.extractors.base import require_at_least, require_choice
from imgfeat.pipelines.experiments import delft, digits, lena, lerner, shapes
from imgfeat.pipelines.experiments.harness import Effort, Experiment, MissingData, Part
from imgfeat.pipelines.experiments.photographs import PhotographsUnavailable
from imgfeat.pipelines.scheduling import Execution, Progress
from imgfeat.reports.comparison import ComparisonReport, Section, require_free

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
    """Run one of the papers' experiments, and write its report.

    Parameters
    ----------
    name, only
        A key of `EXPERIMENTS`, and which of its parts to run; by default all.
    output
        The folder for results.json, plots and a page.
    effort
        Repeats, steps and the seed.
    data
        A table that the experiment needs, or a folder above it; by default ``$IMGFEAT_DATA``.
    progress
        A function that is given (done, total).
    running
        ``workers`` (threads) or ``scheduler`` (the address of a Dask cluster).

    Returns
    -------
    ComparisonReport
        A section for each part. A part without its data is among the ``failures``.
    """
    require_choice("experiment", name, list(EXPERIMENTS))
    experiment = EXPERIMENTS[name]
    for key in only:
        require_choice(f"part of {name} called", key, list(experiment.parts))
    require_at_least(
        1, **{n: v for n in ("repeats", "steps") if (v := getattr(effort, n)) is not None}
    )
    if data is not None and not Path(data).exists():
        raise ImgfeatError(
            f"{data} does not exist. Give --data a table, or a folder that holds it."
        )
    require_free(Path(output))
    parts = [key for key in experiment.parts if key in only or not only]
    sections, failures = [], []
    with Execution(**running) as execution:
        for key in parts:
            part = Part(Section(key), effort, Path(data) if data else None, execution, progress)
            try:
                experiment.parts[key](part)
                sections.append(part.section)
            except (MissingData, PhotographsUnavailable) as error:
                failures.append(Failure(key, str(error)))
    if not sections:
        raise ImgfeatError(" ".join(dict.fromkeys(failure.message for failure in failures)))
    notes = [experiment.about, _READING]
    if effort.steps:
        notes.insert(0, f"A quick look only: no network took more than {effort.steps} steps.")
    settings = {"experiment": name, "parts": parts, **asdict(effort)}
    report = ComparisonReport(experiment.title, notes, sections, settings, failures)
    report.write(Path(output))
    return report
