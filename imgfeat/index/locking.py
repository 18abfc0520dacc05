"""Taking an index's folder for one writer, and checking that a new one is free."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from imgfeat.errors import ImgfeatError
from imgfeat.files.locks import take_lock
from imgfeat.index.manifest import GENERATION, MANIFEST, IndexManifest, read_manifest

_LOCK = ".writer.lock"


@contextmanager
def lock_for_writing(folder: Path, *, may_create: bool = False) -> Iterator[IndexManifest]:
    """Give the manifest as it is once no other run can change it; a new index's is empty."""
    existed, manifest = folder.exists(), folder / MANIFEST
    if may_create and not manifest.exists():
        _check_is_free(folder)
    else:
        read_manifest(folder)
    busy = f"Another run is writing to {folder}. Wait for it to end, and try again."
    with take_lock(folder / _LOCK, ImgfeatError(busy)):
        try:
            yield (
                read_manifest(folder) if manifest.exists() else IndexManifest(str(folder.resolve()))
            )
        finally:
            if not existed and not manifest.exists():
                with suppress(OSError):  # a first call that failed leaves nothing behind
                    (folder / _LOCK).unlink()
                    folder.rmdir()


def _check_is_free(folder: Path) -> None:
    names = [path.name for path in folder.iterdir()] if folder.is_dir() else []
    is_own = (n.startswith(".") or n == MANIFEST or GENERATION.fullmatch(n) for n in names)
    if folder.is_file() or not all(is_own):
        raise ImgfeatError(
            f"{folder} holds other things and no index. Name a new folder for the index "
            "first, and the images second."
        )
