"""python -m benchmarks [NAME ...]: run benchmarks, and keep their figures as JSON."""

import argparse
import json
import os
import platform
import shutil
import sys
from importlib import import_module, metadata
from pathlib import Path
from tempfile import TemporaryDirectory

NAMES = (
    *("speed", "engine", "startup", "accuracy", "peer_accuracy", "fine_structure", "pretrained"),
    *("ablation", "corners", "large_inputs", "datasets", "search", "studio", "objects", "checking"),
    *("near_copies", "volumes", "corrections"),
)
_LIBRARIES = "imgfeat", "numba", "numpy", "torch", "dask", "lancedb"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("-o", "--output", type=Path, default=Path("build/benchmarks"))
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"there is no benchmark named {min(unknown)}")
    if "IMGFEAT_DATA" not in os.environ:
        parser.error("set IMGFEAT_DATA, as docs/results.md explains")
    # These would hold BLAS to an older processor's code, for us and the peers alike.
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(name, None)
    from benchmarks.measuring import Workspace

    arguments.output.mkdir(parents=True, exist_ok=True)
    machine = {"cores": os.cpu_count(), "platform": platform.platform()}
    versions = {name: metadata.version(name) for name in _LIBRARIES}
    with TemporaryDirectory() as scratch:
        for name in arguments.names or NAMES:
            print(f"Running {name}", file=sys.stderr)
            workspace = Workspace(Path(os.environ["IMGFEAT_DATA"]).resolve(), Path(scratch, name))
            workspace.scratch.mkdir()
            figures = import_module(f"benchmarks.{name}").run(workspace)
            shutil.rmtree(workspace.scratch)
            record = {"machine": machine, "versions": versions, "figures": figures}
            (arguments.output / f"{name}.json").write_text(json.dumps(record, indent=1))
            for figure, value in figures.items():
                print(f"{name:<16}{figure:<56}{value:>10.4g}", flush=True)


if __name__ == "__main__":
    main()
