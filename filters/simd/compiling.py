"""Numba kernels whose machine code is kept on disk between runs."""

import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast
from zlib import crc32

import llvmlite
import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from platformdirs import user_cache_dir

Arguments = ParamSpec("Arguments")
KernelResult = TypeVar("KernelResult")


_DIGEST_BYTES = sha256().digest_size


class _KernelCache(NullCache):  # type: ignore[misc]
    """A file for each compiled form of a kernel, which starts with a digest of the rest.

    Numba's own cache runs damaged code, ignores a folder that it cannot write to, and fails on a
    full one. Here, whatever cannot be read or written is simply compiled.
    """

    def __init__(self, function: Any, folder: Path) -> None:
        self._function, self._folder = function, folder

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            stored = self._path(signature, context).read_bytes()
        except OSError:
            return None
        if sha256(code := stored[_DIGEST_BYTES:]).digest() != stored[:_DIGEST_BYTES]:
            return None
        # All that loaded code needs of the compiler, which would take far longer to import.
        rtsys.initialize(context)
        context.refresh = lambda: None
        try:
            return CompileResult._rebuild(context, *pickle.loads(code))
        finally:
            del context.refresh

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses that hold in this process alone
            return
        path, code = self._path(signature, result.target_context), dumps(result._reduce())
        draft = path.with_suffix(f".{os.urandom(4).hex()}")
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(sha256(code).digest() + code)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, signature: Any, context: Any) -> Path:
        function, machine = self._function, context.codegen().magic_tuple()
        captured = dumps([cell.cell_contents for cell in function.__closure__ or ()])
        place = function.__module__, function.__code__.co_firstlineno, captured
        versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
        key = sha256(repr((place, signature, machine, versions)).encode()).hexdigest()
        return self._folder / f"{function.__name__.strip('<>')}-{key[:24]}.nbc"


@cache
def _filters_checksum() -> int:
    return _checksum(Path(__file__).parents[1])


@cache
def _checksum(folder: Path) -> int:
    return crc32(b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py"))))


def kernel(function: Callable[Arguments, KernelResult]) -> Callable[Arguments, KernelResult]:
    """Compile on first call, without the GIL.

    The cache folder is named after every source that the kernel can call: its own folder and
    the filters. It lies in the user's cache (or ``NUMBA_CACHE_DIR``), because the install
    folder may be read-only.
    """
    sources = _checksum(Path(function.__code__.co_filename).parent)
    root = numba.config.CACHE_DIR or user_cache_dir("imgfeat", appauthor=False)
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    compiled._cache = _KernelCache(function, Path(root, f"{_filters_checksum():08x}{sources:08x}"))
    return cast(Callable[Arguments, KernelResult], compiled)


def subroutine(function: Callable[Arguments, KernelResult]) -> Callable[Arguments, KernelResult]:
    """A part of a kernel; it cannot be called from Python, which makes it quicker to compile."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(
        Callable[Arguments, KernelResult], numba.njit(error_model="numpy", **options)(function)
    )
