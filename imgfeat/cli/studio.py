"""imgfeat studio"""

from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

import imgfeat
from imgfeat.cli import options
from imgfeat.cli.terminal import exit_status, say
from imgfeat.errors import ImgfeatError
from imgfeat.options import ReadOptions

if TYPE_CHECKING:
    from imgfeat.studio.server import Server


def studio(
    images: Path | None = None,
    /,
    labels: Path | None = None,
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    model: Path | None = None,
    gain: options.Gain = None,
    index: Path | None = None,
    points: Path | None = None,
    instances: options.Repeated = (),
    labelling: options.LabelOptions = options.LabelOptions(),
    reading: options.Reading = ReadOptions(),
    port: Annotated[int | None, Parameter(validator=validators.Number(gte=0, lt=2**16))] = None,
) -> int:
    """Paint and correct labels, watch the result and search, in a browser.

    Parameters
    ----------
    images
        An image, or a folder that is searched recursively.
    labels
        Labels to open, or a new folder for them; by default one beside IMAGES.
        Labels that the studio did not make are copied, never changed.
    output
        Where models and maps go; by default beside IMAGES.
    model
        A model to show; by default the one that was used last.
    index
        An index to search, or to build.
    points
        In place of IMAGES: a file from imgfeat check sample, to name its points.
    instances
        A class whose objects are outlined one by one in LABELS; they can then be edited.
    port
        The port on 127.0.0.1; by default 8377, or a free one if that is taken.
    """
    if gain is not None and not model:
        raise ImgfeatError("--gain brings images to a saved model's scale. Give --model with it.")
    if points and not any((images, labels, output, model, index)):
        return _name_points(points, port)
    if points or not images:
        raise ImgfeatError("Give either IMAGES to label, or --points alone to name check points.")
    from imgfeat.labelling.labels_folder import LabelsFolder
    from imgfeat.pipelines.studio_session.session import StudioSession
    from imgfeat.studio.routes import application
    from imgfeat.studio.server import Server
    from imgfeat.studio.state import notices

    first = imgfeat.load(model).read_options(reading) if model else reading
    folder = LabelsFolder(images, labels, **vars(labelling), instances=instances, options=first)
    with (
        closing(folder),
        StudioSession(
            folder, out=output, index=index, model=model, gain=gain, reading=reading
        ) as session,
    ):
        status = exit_status(folder.failures)  # the last model's channels may have mended some
        server = Server(partial(application, session), port, session.changes.close)
        say(f"Labels are saved in {folder.path}. Models and maps go in {session.out}.")
        if folder.is_copy_due:
            say(f"The first edit copies {folder.originals} there; the originals stay as they are.")
        elif folder.originals:
            say(f"To start again from {folder.originals}, move {folder.path} elsewhere.")
        for notice in notices(folder):
            say(notice)
        _serve(server)
    return status


def _name_points(path: Path, port: int | None) -> int:
    from imgfeat.pipelines.studio_session.naming_points import PointsSession
    from imgfeat.studio.points_routes import points_application
    from imgfeat.studio.server import Server

    server = Server(partial(points_application, PointsSession(path)), port)
    say(f"Each answer is saved in {path}.")
    _serve(server)
    return 0


def _serve(server: "Server") -> None:
    say(f"From another machine, first run: ssh -L {server.port}:127.0.0.1:{server.port} HOST")
    say("Open this address in a browser. Ctrl-C stops the studio.")
    with suppress(KeyboardInterrupt):
        print(server.address, flush=True)
        server.serve_until_stopped()
