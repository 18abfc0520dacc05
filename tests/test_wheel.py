"""The other tests run on the checkout. These run on what a user installs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from textured import contents, linear_model, save_scenes, table

ROOT = Path(__file__).parents[1]
MAPPED_FOLDERS = ("filters", "pipelines", "sample_images")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy, as setuptools would reuse whatever an earlier build left in the checkout."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("imgfeat", *MAPPED_FOLDERS):
        shutil.copytree(
            ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", ".*")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def installed(source, tmp_path_factory):
    wheels, target = tmp_path_factory.mktemp("wheels"), tmp_path_factory.mktemp("installed")

    def pip(*arguments):
        offline = "--quiet", "--no-deps", "--no-index", "--no-build-isolation"
        subprocess.run([sys.executable, "-m", "pip", *arguments, *offline], check=True)

    pip("wheel", source, "--wheel-dir", wheels)
    pip("install", *wheels.iterdir(), "--target", target, "--no-compile")
    return target


def test_the_wheel_holds_every_source_file_under_one_name(source, installed):
    expected = set(contents(source / "imgfeat"))
    expected |= {
        f"{folder}/{name}" for folder in MAPPED_FOLDERS for name in contents(source / folder)
    }
    assert set(contents(installed / "imgfeat")) == expected
    assert {path.name.partition("-")[0] for path in installed.iterdir()} == {"bin", "imgfeat"}


def test_a_job_runs_from_elsewhere_and_writes_nothing_into_the_installation(installed, tmp_path):
    save_scenes(tmp_path / "in", ["a.png"])
    linear_model().save(tmp_path / "model")
    (tmp_path / "filters.py").write_text("raise SystemExit('the file of a user was imported')")
    before = contents(installed)
    settings = {
        "PYTHONPATH": os.pathsep.join([str(tmp_path), str(installed)]),
        "PYTHONDONTWRITEBYTECODE": "1",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }

    def python(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | settings, text=True)

    assert python("-c", "import imgfeat; print(imgfeat.__file__)").startswith(str(installed))
    python(installed / "bin/imgfeat", "segment", "model", "in", "-o", "out", "--objects")
    assert "a.png" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert table(tmp_path / "out/objects/a.csv")
    assert contents(installed) == before
