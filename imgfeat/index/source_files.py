"""The files that an index is to hold, and what a run did to them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from imgfeat.errors import Failure
from imgfeat.images import IMAGE_SUFFIXES, ReadOptions, find_images
from imgfeat.images.source_file import SourceFile, image_exists, image_stamp
from imgfeat.index.manifest import IndexManifest, holders


@dataclass(frozen=True)
class Changes:
    """Numbers of files."""

    added: int = 0
    replaced: int = 0
    unchanged: int = 0
    removed: int = 0
    failures: tuple[Failure, ...] = ()
    notes: tuple[str, ...] = ()


def list_files(manifest: IndexManifest, source: str, index: Path) -> list[SourceFile]:
    """The images of an added folder or file as they are now, named as the index stores them."""
    root = manifest.locate(source)
    start, files = len(os.fspath(root).rstrip(os.sep)), []
    own = manifest.options_for(source) or ReadOptions()
    for path in find_images(root, options=own, exclude=index):
        text = os.fspath(path)
        name = source + text[start:].replace(os.sep, "/")
        # A way up and down again has a shorter spelling, and a series is named beside its file.
        if source.endswith("../..") or not path.is_relative_to(root):
            name = Path(os.path.relpath(text, manifest.home)).as_posix()
        options = manifest.options_for(name)
        if options and (options.join, options.stack) == (own.join, own.stack):
            files.append(SourceFile(name, path, options, image_stamp(path, options)))
    return files


def list_collection(
    manifest: IndexManifest, index: Path
) -> tuple[list[SourceFile], dict[str, Failure]]:
    """The files of every source, and the sources that are out of reach."""
    files: dict[str, SourceFile] = {}
    missing = {}
    for source in manifest.roots:
        path = manifest.locate(source)
        if _is_out_of_reach(manifest, source):
            message = (
                f"{path} is missing or empty, so its images stay in the index as they were. "
                "Put it back, or take it out with `imgfeat index remove`."
            )
            missing[source] = Failure(str(path), message)
        elif _exists(manifest, source):
            files |= {file.name: file for file in list_files(manifest, source, index)}
    return list(files.values()), missing


def _exists(manifest: IndexManifest, name: str) -> bool:
    """Whether a stored name still leads to an image."""
    return image_exists(manifest.locate(name), manifest.options_for(name) or ReadOptions())


def _is_out_of_reach(manifest: IndexManifest, source: str) -> bool:
    """Whether an added folder is missing as a whole, so that it may only be unplugged."""
    path = manifest.locate(source)
    if path.is_dir():  # a drive's mount point stays behind, empty
        with os.scandir(path) as entries:
            return not any(entries)
    was_file = source.lower().endswith(IMAGE_SUFFIXES) and path.parent.exists()
    return not (was_file or _exists(manifest, source))


def is_gone(manifest: IndexManifest, name: str) -> bool:
    """Whether an indexed file has been moved or deleted."""
    sources = filter(manifest.sources.get, holders(name))
    return not _exists(manifest, name) and not any(
        _is_out_of_reach(manifest, source) for source in sources
    )


def digest(files: Sequence[SourceFile]) -> str:
    """Equal while no file is added, removed, changed or read in another way."""
    return sha256(os.fsencode("\0".join(f"{f.name}\0{f.origin}" for f in files))).hexdigest()
