import errno
import tempfile
from pathlib import Path

import numba
import pytest

from imgfeat.filters.simd.compiling import kernel


def triple(number):
    return 3 * number


def run_afresh():
    """As a new process would; says whether the machine code came from the disk."""
    compiled = kernel(triple)
    assert (compiled(2), compiled(0.5)) == (6, 1.5)
    return not compiled._cache_misses


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))  # numba reads it again as it compiles
    return tmp_path


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    "damage",
    [
        lambda stored: b"",
        lambda stored: stored[: len(stored) // 2],
        lambda stored: stored[:300] + bytes(512) + stored[812:],
    ],
    ids=["empty", "cut", "zeroed"],
)
def test_a_damaged_cache_is_compiled_again_and_mended(folder, damage):
    assert not run_afresh()
    for path in files(folder):
        path.write_bytes(damage(path.read_bytes()))
    assert [run_afresh(), run_afresh()] == [False, True]


def test_a_complete_cache_that_cannot_be_written_is_used(monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    run_afresh()
    for owner, name in (Path, "mkdir"), (Path, "write_bytes"), (tempfile, "TemporaryFile"):
        monkeypatch.setattr(owner, name, refuse)
    assert run_afresh()


def test_a_full_disk_costs_only_the_compiling(folder, monkeypatch):
    def fill_disk(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_disk)
    assert [run_afresh(), run_afresh(), files(folder)] == [False, False, []]
