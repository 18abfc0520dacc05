"""Print the lowest version that pyproject.toml allows of each dependency, as pip constraints."""

import re
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
del extras["benchmarks"]  # the peers' libraries, which no test needs
for requirement in chain(project["dependencies"], *extras.values()):
    if floor := re.match(r"([\w.-]+)(?:\[.*\])?>=([\w.]+)", requirement):
        print(f"{floor[1]}=={floor[2]}")
