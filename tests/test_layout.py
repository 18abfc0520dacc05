"""The shape of the source: no import cycle, few loose modules, one definition of each type name."""

import ast
import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = {
    ".".join(("imgfeat", *path.relative_to(ROOT).with_suffix("").parts[folder == "imgfeat" :]))
    .removesuffix(".__init__"): path.read_text(encoding="utf-8")
    for folder in ("filters", "imgfeat", "pipelines")
    for path in sorted((ROOT / folder).rglob("*.py"))
}  # fmt: skip


def imports(source, modules):
    """Those inside functions and those for type checking too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                yield name if name in modules else node.module


def import_cycle(sources):
    graph = {name: set(imports(source, sources)) for name, source in sources.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return None


def type_names(source):
    """Classes and aliases, without a leading underscore."""
    for node in ast.parse(source).body:
        if isinstance(node, ast.ClassDef):
            yield node.name.lstrip("_")
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if re.fullmatch(r"_?[A-Z]+[a-z]\w*", name := ast.unparse(target)):
                yield name.lstrip("_")


def repeated_type_names(sources):
    homes = defaultdict(list)
    for module, source in sources.items():
        for name in type_names(source):
            homes[name].append(module)
    return {name: modules for name, modules in homes.items() if len(modules) > 1}


def test_no_modules_import_each_other():
    assert import_cycle(SOURCES) is None


def test_few_modules_lie_loose():
    assert 0 < len(list((ROOT / "imgfeat").glob("*.py"))) <= 14


def test_no_type_name_is_defined_twice():
    assert repeated_type_names(SOURCES) == {}


@pytest.mark.parametrize(
    "back",
    ["import p.a", "def f():\n    from p import a", "if TYPE_CHECKING:\n    from p.a import A"],
)
def test_a_planted_cycle_is_seen(back):
    sources = {"p": "", "p.a": "from p.b import B", "p.b": "from p import c"}
    assert import_cycle(sources | {"p.c": ""}) is None
    assert set(import_cycle(sources | {"p.c": back})) == {"p.a", "p.b", "p.c"}


def test_a_planted_type_name_is_seen():
    sources = {"a": "class Mask: ...\nLIMIT = 1", "b": "_Mask = list[int]\nLIMIT = 2"}
    assert repeated_type_names(sources) == {"Mask": ["a", "b"]}
