"""What every command and the top-level package share."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from textured import linear_model, save_scenes, scene

import imgfeat
from imgfeat import describing
from imgfeat.cli import run


def test_editors_see_the_names_that_are_loaded_on_first_use():
    imports = ast.walk(ast.parse(Path(imgfeat.__file__).read_text(encoding="utf-8")))
    seen = {node.asname for node in imports if isinstance(node, ast.alias) and node.asname}
    assert seen - {"__version__"} == {getattr(imgfeat, name).__name__ for name in dir(imgfeat)}


def test_a_name_that_the_terminal_cannot_encode_is_escaped(tmp_path):
    images = save_scenes(tmp_path / "in", ["a.png"])
    linear_model().save(model := tmp_path / "model")
    printed = subprocess.check_output(
        [sys.executable, "-m", "imgfeat", "segment", model, images, "-o", tmp_path / "苔"],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert rb"\u82d4" in printed


@pytest.mark.parametrize(
    "call",
    [
        "segment model in -o out",
        "evaluate model in/a.png truth.png",
        "features in -o out --model model",
        "features in -o out --bank thesis",
    ],
)
def test_the_device_reaches_the_filter_bank(tmp_path, monkeypatch, call):
    monkeypatch.chdir(tmp_path)
    save_scenes(Path("in"), ["a.png"])
    Image.fromarray(scene()[1]).save("truth.png")
    linear_model().save("model")
    devices, read_tile = set(), describing.read_tile

    def watched(*arguments, **options):
        devices.add(options["device"])
        return read_tile(*arguments, **options)

    monkeypatch.setattr(describing, "read_tile", watched)
    assert (run([*call.split(), "--device", "cuda:1"]), devices) == (0, {"cuda:1"})
