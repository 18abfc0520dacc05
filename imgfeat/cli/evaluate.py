"""imgfeat evaluate"""

from functools import partial
from json import dumps
from pathlib import Path

import imgfeat
from imgfeat.cli import options
from imgfeat.cli.terminal import exit_status, run_job, say
from imgfeat.options import ReadOptions, RunOptions


def evaluate(
    model: options.ModelFile,
    images: options.Images,
    labels: options.LabelsArgument,
    /,
    *,
    json: options.Json = False,
    html: Path | None = None,
    instances: options.Repeated = (),
    favour: options.Favour = (),
    labelling: options.LabelOptions = options.LabelOptions(),
    inference: options.InferenceOptions = options.InferenceOptions(),
    reading: options.Reading = ReadOptions(),
    running: options.Running = RunOptions(),
) -> int:
    """Score a model against labelled images, which it should not have been trained on.

    Parameters
    ----------
    html
        Write a page with the scores and the worst images to this .html file.
    instances
        The labels outline each object of this class; score those too. It can be repeated.
    """
    job = partial(
        imgfeat.evaluate, model, images, labels, html=html, instances=instances, favour=favour
    )
    result = run_job("Scoring", job, labelling, inference, reading, running)
    print(dumps(result.as_json(), indent=1) if json else result.text())
    for note in filter(None, [*result.label_notes, result.warning]) if json else ():
        say(note)
    if html is not None:
        say(f"Wrote {html}")
    return exit_status(result.failures)
