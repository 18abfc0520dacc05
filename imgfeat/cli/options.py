"""Options that mean the same in every command that takes them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter, validators

from imgfeat.options import ReadOptions, RunOptions

# Each field of a dataclass is an option, and is passed to the job as the keyword of its name.
flat = Parameter(name="*", negative="")
Reading = Annotated[ReadOptions, flat, Parameter(group=Group("Reading images", sort_key=1))]
Running = Annotated[RunOptions, flat, Parameter(group=Group("Running", sort_key=2))]

ModelFile = Annotated[Path, Parameter(help="A model file from imgfeat train.")]
Images = Annotated[Path, Parameter(help="An image, or a folder that is searched recursively.")]
LabelsArgument = Annotated[Path, Parameter(help="Their labels: a file or folder, in any format.")]
Output = Annotated[Path, Parameter(name=["--output", "-o"], help="Where to write.")]
Seed = Annotated[
    int, Parameter(validator=validators.Number(gte=0, lt=2**32), help="One seed, one result.")
]
Count = Annotated[int, Parameter(validator=validators.Number(gte=1))]
Repeated = Annotated[tuple[str, ...], Parameter(negative="", show_default=False)]
DeviceOption = Annotated[
    str, Parameter(help="Where training and the dino bank run: cpu, cuda, cuda:1 or mps.")
]
Gain = Annotated[
    float | None,
    Parameter(help="Multiply the images' values by this for the model; 1 takes any as they are."),
]
Favour = Annotated[
    Repeated,
    Parameter(help="Give CLASS more of the doubtful pixels: twice the odds, or CLASS=FACTOR."),
]
Json = Annotated[bool, Parameter(negative="", help="Print JSON.")]
Flag = Annotated[bool, Parameter(negative="")]


@flat
@dataclass(frozen=True)
class LabelOptions:
    """How labels are read.

    Parameters
    ----------
    classes
        A text file whose line n names label n, or a labelmap.txt.
    background
        Make zero or undrawn pixels a class of this name; none: do not.
    """

    classes: Path | None = None
    background: str | None = None


@flat
@dataclass(frozen=True)
class InferenceOptions:
    """How a model is applied.

    Parameters
    ----------
    scale
        Work at this fraction of the size. By default, match the model's pixel size.
    """

    scale: float | None = None
    gain: Gain = None
    device: DeviceOption = "cpu"


@flat
@dataclass(frozen=True)
class MapOptions(InferenceOptions):
    """How maps of whole images are made.

    Parameters
    ----------
    zarr
        Write OME-Zarr, not PNG or TIFF.
    tile
        Side of a task's tile in pixels; results are the same.
    overwrite
        Replace the outputs of other images of the same name, and outputs that have been edited.
    """

    zarr: bool = False
    tile: int | None = None
    overwrite: bool = False
