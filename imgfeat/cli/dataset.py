"""imgfeat dataset"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from imgfeat.cli import options
from imgfeat.cli.terminal import exit_status, run_job, say
from imgfeat.options import ReadOptions, RunOptions

dataset = App(name="dataset", help="Build a labelled region dataset with honest splits.")


@options.flat
@dataclass(frozen=True)
class _BuildOptions:
    """A dataset's settings; those not given stay as they were.

    Parameters
    ----------
    instances
        A class whose objects the labels tell apart; their numbers are kept. May be repeated.
    split
        What to hold out. By default whole images if there are enough, and else strokes.
    group
        Keep images together by subfolder (folder), or by a regular expression for their names.
    bank
        The filter bank that describes the samples: default, thesis or dino.
    samples
        Parquet rows per image, class and set.
    copy
        Keep copies of the images in the dataset, in place of their paths.
    fresh
        Forget the split and the options of an existing dataset.
    """

    instances: options.Repeated = ()
    split: Literal["auto", "images", "strokes", "thesis"] | None = None
    group: str | None = None
    seed: options.Seed | None = None
    bank: str | None = None
    samples: options.Count | None = None
    copy: Annotated[bool | None, Parameter(negative="--no-copy")] = None
    fresh: bool = False


@dataset.command
def build(
    images: options.Images,
    labels: options.LabelsArgument,
    /,
    *,
    output: options.Output,
    labelling: options.LabelOptions = options.LabelOptions(),
    own: _BuildOptions = _BuildOptions(),
    reading: options.Reading = ReadOptions(),
    running: options.Running = RunOptions(),
) -> int:
    """Split labelled images into learn, validation and test sets, and write them as a folder.

    Run it again after adding images: the earlier ones keep their sets.
    """
    from imgfeat.pipelines.dataset import build_dataset
    from imgfeat.pipelines.dataset.page import PAGE, counts_table

    job = partial(build_dataset, images, labels, output)
    built = run_job("Building", job, labelling, own, reading, running)
    print(counts_table(built.manifest), built.description, *built.notes, sep="\n")
    unchanged = f", {built.reused} unchanged" if built.reused else ""
    say(f"Images in {output}: {len(built.manifest.images)}{unchanged}. See {output / PAGE}")
    return exit_status(built.failures)


@dataset.command
def export(
    dataset: Annotated[Path, Parameter(help="A folder from imgfeat dataset build.")],
    /,
    *,
    output: options.Output,
    format: Literal["coco", "yolo", "masks", "patches"],
    size: options.Count | None = None,
    running: options.Running = RunOptions(),
) -> int:
    """Write a dataset for other tools to train on, with its own split and class names.

    Parameters
    ----------
    format
        Only masks and patches can hold partly labelled images.
    size
        The side of a patch, in pixels; by default 256.
    """
    from imgfeat.pipelines.dataset.exporting import export_dataset

    job = partial(export_dataset, dataset, output, format=format, size=size)
    exported = run_job("Exporting", job, running)
    files = ", ".join(f"{count} for {name}" for name, count in exported.files.items())
    kind = "Patches" if format == "patches" else "Images"
    print(f"{kind} in {output}: {files}.", *exported.notes, sep="\n")
    return exit_status(exported.failures)
