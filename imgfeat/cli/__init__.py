"""The command line: it translates arguments and prints outcomes, and computes nothing."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from io import TextIOWrapper

from cyclopts import App, CycloptsError

from imgfeat.errors import ImgfeatError
from imgfeat.notices import saying_to
from imgfeat.version import __version__

# Each command's module is imported only when it is called, which keeps start-up short.
_COMMANDS = {
    "train": "Learn a model from images with a few labelled regions.",
    "segment": "Turn images into label maps with a model.",
    "evaluate": "Score a model against labelled images.",
    "check": "Measure how right a model's maps are, from random points.",
    "features": "Write each pixel's filter responses, or a model's embedding.",
    "dataset": "Build a labelled region dataset with honest splits.",
    "index": "Index an image collection and search it by region.",
    "studio": "Paint labels, watch the result and search, in a browser.",
    "info": "Show what was understood of a model or an image.",
    "compare": "Compare extractors and classifiers on a feature table.",
    "reproduce": "Repeat the experiments of the two 1999 papers.",
    "demo": "Train on the bundled sample images and segment them.",
}
_OBJECTS_BETWEEN_COLLECTIONS = 20_000  # the usual 700 slows the large imports


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command; 0 is all done, 1 some inputs failed, 2 a wrong call or nothing done."""
    app = App(
        name="imgfeat",
        help="Segment image folders, build region datasets and search collections.",
        version=__version__,
        help_format="plaintext",
        result_action="return_value",
    )
    for position, (name, summary) in enumerate(_COMMANDS.items()):
        app.command(f"imgfeat.cli.{name}:{name}", name=name, help=summary, sort_key=position)
    try:
        with saying_to(sys.stderr):
            return int(app(arguments, exit_on_error=False, print_error=False) or 0)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (CycloptsError, ImgfeatError, OSError) as error:
        print(f"imgfeat: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def main() -> None:
    """Run the command that the process was started with, and exit with its status."""
    if isinstance(sys.stdout, TextIOWrapper):  # a name that cannot be encoded must not end a run
        sys.stdout.reconfigure(errors="backslashreplace")
    # Among Gaussian directions it never settles, and any rotation is as good as another.
    warnings.filterwarnings("ignore", "FastICA did not converge")
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = run()
    gc.freeze()  # spares a last walk over all that the libraries hold
    sys.exit(status)
