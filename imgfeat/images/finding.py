"""Finding the images in a folder."""

import os
from pathlib import Path

from imgfeat.errors import ImgfeatError

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".bmp", ".gif"),
    *(".tif", ".tiff", ".btf", ".tf2", ".tf8", ".svs"),
)
_ZARR_MARKERS = {"zarr.json", ".zgroup", ".zarray"}
_SIDECAR_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}


def is_zarr(folder: Path) -> bool:
    return any((folder / marker).is_file() for marker in _ZARR_MARKERS)


def find_images(root: Path, *, exclude: Path | None = None) -> list[Path]:
    """Every image under ``root``, sorted; a file or a Zarr store gives itself.

    Hidden and sidecar files are left out, as is the folder ``exclude``. Links are followed,
    except those that lead back to a folder above them.
    """
    root = Path(root)
    if not root.exists():
        raise ImgfeatError(f"{root} does not exist. Check the path.")
    if not root.is_dir() or is_zarr(root):
        return [root]
    barred = {_identity(exclude)} if exclude is not None and exclude.is_dir() else set()
    found: list[Path] = []
    try:
        _search(root, barred | {_identity(root)}, found)
    except OSError as error:
        raise ImgfeatError(
            f"{error.filename} cannot be listed: {error.strerror}. Check its permissions."
        ) from error
    return found


def _identity(folder: Path) -> tuple[int, int]:
    status = folder.stat()
    return status.st_dev, status.st_ino


def _search(folder: Path, barred: set[tuple[int, int]], found: list[Path]) -> None:
    with os.scandir(folder) as listing:
        entries = sorted((entry.name, entry.is_dir()) for entry in listing)
    for name, is_folder in entries:
        if name.startswith(".") or name in _SIDECAR_FOLDERS:
            continue
        if not is_folder:
            if name.lower().endswith(IMAGE_SUFFIXES):
                found.append(folder / name)
        elif (identity := _identity(inner := folder / name)) not in barred:
            if is_zarr(inner):
                found.append(inner)
            else:
                _search(inner, barred | {identity}, found)
