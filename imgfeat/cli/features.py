"""imgfeat features"""

from functools import partial
from pathlib import Path

import imgfeat
from imgfeat.cli import options
from imgfeat.cli.terminal import exit_status, run_job
from imgfeat.options import ReadOptions, RunOptions


def features(
    images: options.Images,
    /,
    *,
    output: options.Output,
    bank: str | None = None,
    model: Path | None = None,
    maps: options.MapOptions = options.MapOptions(),
    reading: options.Reading = ReadOptions(),
    running: options.Running = RunOptions(),
) -> int:
    """Write each pixel's filter responses, or a model's embedding.

    Parameters
    ----------
    bank
        The filters: default, thesis or dino.
    model
        Write this model's embedding instead.
    """
    job = partial(imgfeat.write_features, images, output, bank=bank, model=model)
    outcome = run_job("Describing", job, maps, reading, running)
    status = exit_status(outcome.failures, any_done=outcome.done > 0)
    if outcome.done:
        print(f"{outcome}. Features: {output / 'features'}")
    return status
