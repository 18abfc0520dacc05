"""imgfeat studio"""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from imgfeat.cli import options
from imgfeat.cli.terminal import exit_status, say
from imgfeat.options import ReadOptions


def studio(
    images: options.Images,
    /,
    labels: Path | None = None,
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    index: Path | None = None,
    labelling: options.LabelOptions = options.LabelOptions(),
    reading: options.Reading = ReadOptions(),
    port: Annotated[int | None, Parameter(validator=validators.Number(gte=0, lt=2**16))] = None,
) -> int:
    """Paint labels, watch the result and search, in a browser.

    Parameters
    ----------
    labels
        Labels to open, or a new folder for them; by default one beside IMAGES.
        Labels that the studio did not make are copied, never changed.
    output
        Where models and maps go; by default beside IMAGES.
    index
        An index to search, or to build.
    port
        The port on 127.0.0.1; by default 8377, or a free one if that is taken.
    """
    from imgfeat.labelling.labels_folder import LabelsFolder
    from imgfeat.pipelines.studio_session.session import StudioSession
    from imgfeat.studio.server import Server

    folder = LabelsFolder(images, labels, **vars(labelling), options=reading)
    status = exit_status(folder.failures)
    with StudioSession(folder, out=output, index=index) as session, suppress(KeyboardInterrupt):
        server = Server(session, port)
        say(f"Labels are saved in {folder.path}. Models and maps go in {session.out}.")
        if folder.is_copy_due:
            say(f"The first edit copies {folder.originals} there; the originals stay as they are.")
        elif folder.originals:
            say(f"To start again from {folder.originals}, move {folder.path} elsewhere.")
        say(f"From another machine, first run: ssh -L {server.port}:127.0.0.1:{server.port} HOST")
        say("Open this address in a browser. Ctrl-C stops the studio.")
        print(server.address, flush=True)
        server.serve_until_stopped()
    return status
