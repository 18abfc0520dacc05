import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FILTERS, LIBRARY, PIPELINES, FRONTS = range(4)


def layer(module):
    part = [*module.split("."), "__init__"][1]
    fronts = dict.fromkeys(["cli", "studio", "__init__", "__main__"], FRONTS)
    return (fronts | {"filters": FILTERS, "pipelines": PIPELINES}).get(part, LIBRARY)


def upward_imports(module, source):
    imported = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            imported += [f"{node.module}.{alias.name}" for alias in node.names]
    ours = [name for name in imported if name.split(".")[0] == "imgfeat"]
    return [name for name in ours if layer(name) > layer(module)]


@pytest.mark.parametrize("folder", ["filters", "imgfeat", "pipelines"])
def test_imports_run_from_fronts_to_filters(folder):
    paths = list((ROOT / folder).rglob("*.py"))
    assert paths
    for path in paths:
        parts = path.relative_to(ROOT).with_suffix("").parts
        module = ".".join(parts if folder == "imgfeat" else ("imgfeat", *parts))
        assert upward_imports(module, path.read_text(encoding="utf-8")) == [], path


@pytest.mark.parametrize(
    ("module", "source"),
    [
        ("imgfeat.filters.families.dct", "from imgfeat.model import Model"),
        ("imgfeat.model", "def f():\n    from imgfeat import pipelines"),
        ("imgfeat.pipelines.training", "import imgfeat.cli.train"),
    ],
)
def test_a_planted_violation_is_seen(module, source):
    assert upward_imports(module, source)
