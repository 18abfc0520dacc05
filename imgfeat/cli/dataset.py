"""imgfeat dataset"""

from typing import Annotated, Literal

from cyclopts import App, Parameter, validators

from imgfeat.cli import options
from imgfeat.cli.terminal import exit_status, progress_bar, say

dataset = App(name="dataset", help="Build a labelled region dataset with honest splits.")


@dataset.command
def build(
    images: options.Images,
    labels: options.LabelsArgument,
    /,
    *,
    output: options.OutputOption,
    classes: options.ClassesOption = None,
    background: options.Background = None,
    split: Literal["auto", "images", "strokes", "thesis"] | None = None,
    seed: options.Seed | None = None,
    bank: str | None = None,
    samples: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    copy: bool | None = None,
    fresh: options.Flag = False,
    axes: options.Axes = None,
    channels: options.ChannelsOption = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> int:
    """Split labelled images into learn, validation and test sets, and write them as a folder.

    Run it again after adding images: the earlier ones keep their sets.

    Parameters
    ----------
    split
        What to hold out. By default whole images if there are enough, and else strokes.
    bank
        The filter bank that describes the samples: default, thesis or dino.
    samples
        Parquet rows per image, class and set.
    copy
        Keep copies of the images in the dataset, in place of their paths.
    fresh
        Forget the split and the options of an existing dataset.
    """
    from imgfeat.pipelines.dataset import build_dataset
    from imgfeat.pipelines.dataset.page import PAGE, counts_table

    with progress_bar("Building") as progress:
        built = build_dataset(
            images,
            labels,
            output,
            classes=classes,
            background=background,
            split=split,
            seed=seed,
            bank=bank,
            samples=samples,
            copy=copy,
            fresh=fresh,
            axes=axes,
            channels=channels,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
    print(counts_table(built.manifest), built.description, *built.notes, sep="\n")
    unchanged = f", {built.reused} unchanged" if built.reused else ""
    say(f"Images in {output}: {len(built.manifest.images)}{unchanged}. See {output / PAGE}")
    return exit_status(built.failures)
