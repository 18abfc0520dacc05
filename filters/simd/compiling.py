"""Numba kernels whose machine code is kept on disk between runs."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast
from zlib import crc32

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from platformdirs import user_cache_dir

Arguments = ParamSpec("Arguments")
KernelResult = TypeVar("KernelResult")


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Loads machine code without first importing the whole compiler, which takes far longer."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # all that loaded code needs of it
        context.refresh = lambda: None
        try:
            return super().load_overload(signature, context)
        finally:
            del context.refresh


@cache
def _filters_checksum() -> int:
    return _checksum(Path(__file__).parents[1])


@cache
def _checksum(folder: Path) -> int:
    return crc32(b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py"))))


def kernel(function: Callable[Arguments, KernelResult]) -> Callable[Arguments, KernelResult]:
    """Compile on first call, without the GIL.

    Numba notices edits to a kernel's own file only, so the cache folder is named after every
    source that the kernel can call: its own folder and this one. It lies in the user's cache
    (or ``NUMBA_CACHE_DIR``), because the install folder may be read-only.
    """
    sources = _checksum(Path(function.__code__.co_filename).parent)
    chosen = numba.config.CACHE_DIR
    root = chosen or user_cache_dir("imgfeat", appauthor=False)
    numba.config.CACHE_DIR = f"{root}{os.sep}{_filters_checksum():08x}{sources:08x}"
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    try:
        compiled._cache = _QuickCache(function)
    except RuntimeError:  # nowhere to write: compile in each process instead
        pass
    finally:
        numba.config.CACHE_DIR = chosen
    return cast(Callable[Arguments, KernelResult], compiled)


def subroutine(function: Callable[Arguments, KernelResult]) -> Callable[Arguments, KernelResult]:
    """A part of a kernel; it cannot be called from Python, which makes it quicker to compile."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(
        Callable[Arguments, KernelResult], numba.njit(error_model="numpy", **options)(function)
    )
