"""imgfeat check"""

import shlex
from functools import partial
from json import dumps
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from imgfeat.cli import options
from imgfeat.cli.terminal import exit_status, run_job, say
from imgfeat.options import ReadOptions, RunOptions

check = App(name="check", help="Measure how right a model's maps are, from random points.")


@check.command
def sample(
    model: options.ModelFile,
    images: options.Images,
    /,
    *,
    output: options.Output,
    points: options.Count = 300,
    seed: options.Seed = 0,
    mask: Path | None = None,
    favour: options.Favour = (),
    inference: options.InferenceOptions = options.InferenceOptions(),
    reading: options.Reading = ReadOptions(),
    running: options.Running = RunOptions(),
) -> int:
    """Draw random points from a model's maps into a CSV file, for you to name.

    Parameters
    ----------
    points
        How many. Run it again with more, and the points that you have named stay.
    mask
        Draw only inside this mask, or inside each image's mask in this folder.
    """
    from imgfeat.pipelines.checking.sampling import sample_points

    job = partial(
        sample_points, model, images, output, points=points, seed=seed, mask=mask, favour=favour
    )
    file, failures = run_job("Drawing", job, inference, reading, running)
    waiting = sum(not point.answer for point in file.points)
    say(
        f"Wrote {len(file.points)} points to {output}, of which {waiting} are to be named.\n"
        f"Name them with: imgfeat studio --points {shlex.quote(str(output))}\n"
        f"or fill the class column with {', '.join(file.legend.names)}, other or skip.\n"
        f"Then run: imgfeat check score {shlex.quote(str(output))}"
    )
    return exit_status(failures)


@check.command
def score(
    points: Annotated[Path, Parameter(help="The file from imgfeat check sample, named.")],
    /,
    *,
    json: options.Json = False,
    html: Path | None = None,
) -> int:
    """Give each class's corrected share, precision and recall, with 95% intervals.

    Parameters
    ----------
    html
        Where to write the page with the methods paragraph. By default, POINTS.csv.html.
    """
    from imgfeat.pipelines.checking.scoring import score_points

    html = html or points.with_name(points.name + ".html")
    scores = score_points(points, html=html)
    print(dumps(scores.as_json(), indent=1) if json else scores.text())
    say(f"Wrote {html}")
    return 0
