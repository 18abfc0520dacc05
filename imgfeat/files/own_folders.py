"""Recognising the folders that imgfeat has written, whose pictures are nobody's input."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Final

from imgfeat.limits import MOST_ANNOTATION_BYTES

DATASET_MANIFEST = "manifest.json"
DATASET_FORMAT: Final = "imgfeat-dataset"
JOURNALS = ".imgfeat"
STUDIO_MARKER = ".studio.json"
_CLAIM = re.compile(r"[a-z]+(\.[a-z]+)?")


def is_zarr(folder: Path) -> bool:
    """Whether a folder is a Zarr group or array, of format 2 or 3."""
    return any((folder / marker).is_file() for marker in ("zarr.json", ".zgroup", ".zarray"))


def is_dataset(path: Path) -> bool:
    """Whether a folder claims to be a dataset; it may still be damaged."""
    manifest = Path(path, DATASET_MANIFEST)
    return (
        manifest.is_file()
        and manifest.stat().st_size <= MOST_ANNOTATION_BYTES
        and f'"{DATASET_FORMAT}"'.encode() in manifest.read_bytes()
    )


def is_index(folder: Path) -> bool:
    """Whether a folder holds a search index; it may still be damaged."""
    return (folder / "index.json").is_file() and any(folder.glob("data-" + "[0-9a-f]" * 12))


def is_studio_folder(folder: Path) -> bool:
    """Whether the studio saves its labels in this very folder."""
    return (folder / STUDIO_MARKER).is_file()


def journal_headers(folder: Path, kind: str = "*") -> list[dict[str, Any]]:
    """One for each run of ``segment`` or ``features`` that has begun in a folder."""
    headers = []
    for path in (folder / JOURNALS).glob(f"{kind}.jsonl"):
        with path.open("rb") as file:
            for line in (line for line in file if line.startswith(b"{")):
                with suppress(ValueError, RecursionError):  # cut by a kill
                    headers.append(json.loads(line))
    return headers


def claims_in(folder: Path, kind: str = "*") -> set[str]:
    """The names in a folder that those runs have written to."""
    claims: set[str] = set()
    for header in journal_headers(folder, kind):
        with suppress(LookupError, TypeError):
            claims.update(filter(_CLAIM.fullmatch, header["claims"]))
    return claims
