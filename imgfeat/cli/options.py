"""Options that mean the same in every command that takes them."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

_POSITIVE = validators.Number(gte=1)

ModelFile = Annotated[Path, Parameter(help="A model file from imgfeat train.")]
Images = Annotated[Path, Parameter(help="An image, or a folder that is searched recursively.")]
LabelsArgument = Annotated[
    Path, Parameter(help="Their labels: a file or a folder, in any known format.")
]
OutputOption = Annotated[Path, Parameter(name=["--output", "-o"], help="Where to write.")]
Workers = Annotated[
    int | None, Parameter(validator=_POSITIVE, help="Threads to use; by default, every core.")
]
Scheduler = Annotated[
    str | None, Parameter(help="Address of a dask.distributed scheduler to run on.")
]
Seed = Annotated[
    int, Parameter(validator=validators.Number(gte=0, lt=2**32), help="One seed, one result.")
]
ClassesOption = Annotated[
    Path | None, Parameter(help="A text file whose line n names label n, or a labelmap.txt.")
]
Background = Annotated[
    str | None, Parameter(help="Make zero or undrawn pixels a class of this name; none: do not.")
]
Axes = Annotated[
    str | None, Parameter(help="Axis order, such as CYX or ZYX, of files that do not state one.")
]
ChannelsOption = Annotated[
    str | None, Parameter(help="Channels to use, by name or by number from 1: 1,3 or DAPI,GFP.")
]
Scale = Annotated[
    float | None,
    Parameter(help="Work at this fraction of the size. By default, match the model's pixel size."),
]
TileOption = Annotated[
    int | None, Parameter(help="Side of a task's tile in pixels; results are the same.")
]
Zarr = Annotated[bool, Parameter(negative="", help="Write OME-Zarr, not PNG or TIFF.")]
DeviceOption = Annotated[
    str, Parameter(help="Where training and the dino bank run: cpu, cuda, cuda:1 or mps.")
]
Json = Annotated[bool, Parameter(negative="", help="Print JSON.")]
Flag = Annotated[bool, Parameter(negative="")]
