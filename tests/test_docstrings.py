import doctest
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
WITH_EXAMPLES = [
    ".".join(("imgfeat", *path.relative_to(ROOT).with_suffix("").parts[folder == "imgfeat" :]))
    for folder in ("filters", "imgfeat", "pipelines")
    for path in sorted((ROOT / folder).rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_give_what_they_show(name):
    failed, attempted = doctest.testmod(import_module(name.removesuffix(".__init__")))
    assert (failed, attempted > 0) == (0, True)
