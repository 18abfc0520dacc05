"""imgfeat reproduce"""

from functools import partial
from pathlib import Path
from typing import Literal

from imgfeat.cli import options
from imgfeat.cli.terminal import exit_status, run_job, say
from imgfeat.options import RunOptions


def reproduce(
    name: Literal["shapes", "digits", "lena", "delft", "lerner"],
    /,
    *,
    output: options.Output,
    data: Path | None = None,
    full: options.Flag = False,
    only: str = "",
    repeats: int | None = None,
    steps: int | None = None,
    seed: options.Seed = 0,
    running: options.Running = RunOptions(),
) -> int:
    """Write results.json, plots and a page with the published figures beside ours.

    Parameters
    ----------
    name
        The experiment. Each takes a few minutes.
    data
        A table that the experiment needs, or a folder that holds its tables or scenes. By default
        IMGFEAT_DATA, which is also where photographs are looked for before they are downloaded.
    full
        The papers' numbers of repeats and steps, and finer curves. This can take hours.
    only
        Some parts of the experiment, such as table1,best. A wrong name lists them.
    repeats
        Another number of repeats.
    steps
        At most so many training steps for any network, for a quick look.
    """
    from imgfeat.pipelines.experiments.harness import Effort
    from imgfeat.pipelines.experiments.running import reproduce
    from imgfeat.reports.comparison import PAGE

    effort, parts = Effort(full, repeats, steps, seed), only.replace(",", " ").split()
    job = partial(reproduce, name, output, effort, only=parts, data=data)
    report = run_job("Fitting", job, running)
    print(report.text())
    say(f"See {output / PAGE}")
    return exit_status(report.failures)
