"""The one small file that says what an index folder holds."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from imgfeat.errors import ImgfeatError
from imgfeat.files.atomic import replacing
from imgfeat.files.paths import relative_path
from imgfeat.images import ReadOptions
from imgfeat.images.readers.series import whole_file_name
from imgfeat.options import AS_STATED

FORMAT_VERSION = 2
MANIFEST = "index.json"
GENERATION = re.compile(r"data-[0-9a-f]{12}")
_MOST_BYTES = 2**27
_MOST_DEPTH = 16  # of an index below a folder that it covers


@dataclass(frozen=True)
class IndexManifest:
    """Stored paths are relative to ``home``, the index's own place, so both can move together."""

    home: str
    generation: str = ""  # the folder of the descriptor and its vectors; a rebuild starts another
    model: str = ""  # its fingerprint, if there is one
    bank: str = ""
    descriptor: str = ""  # its checksum
    revision: str = ""  # changes with the tables, so that readers know when to look again
    # What was added, the latest last; None marks what was removed from inside another source.
    sources: dict[str, ReadOptions | None] = field(default_factory=dict)
    settled: dict[str, str] = field(default_factory=dict)  # digests of wholly indexed sources
    version: int = field(default=FORMAT_VERSION, compare=False)  # as it was read

    def stored_path(self, path: Path) -> str:
        """How the index spells a path: links are resolved, except those inside a source."""
        if self.options_for(as_given := relative_path(path, self.home)):
            return as_given
        return relative_path(
            path.resolve() if path.is_dir() else path.parent.resolve() / path.name, self.home
        )

    def locate(self, stored: str) -> Path:
        return Path(os.path.normpath(Path(self.home, stored)))

    def options_for(self, stored: str) -> ReadOptions | None:
        """Those of the innermost source that holds a path; None if it is no part of any."""
        for folder in holders(stored):
            if folder in self.sources:
                return self.sources[folder]
        return None

    @property
    def latest_options(self) -> ReadOptions:
        return next(filter(None, reversed(self.sources.values())), AS_STATED)

    @property
    def roots(self) -> list[str]:
        return [name for name, options in self.sources.items() if options]

    def with_source(self, source: str, given: ReadOptions) -> "IndexManifest":
        """Options that are not given stay as they were, for the source and for all in it."""
        is_given = given != AS_STATED
        inherited = self.options_for(source.rpartition("/")[0]) if source.strip("./") else None
        options = given if is_given else self.options_for(source) or inherited or given
        sources = {
            name: own
            for name, own in self.sources.items()
            if not holds(source, name) or (own not in (None, options) and not is_given)
        }
        return replace(self, sources=sources | ({} if options == inherited else {source: options}))

    def without_sources(self, removed: set[str]) -> "IndexManifest":
        """Those that lie inside a source that stays are marked, so that a sync leaves them out."""
        kept = {
            name: own for name, own in self.sources.items() if removed.isdisjoint(holders(name))
        }
        rest = replace(self, sources=kept)
        outermost = sorted(
            name for name in removed if removed.intersection(holders(name)) == {name}
        )
        return replace(self, sources=kept | dict.fromkeys(filter(rest.options_for, outermost)))

    def save(self, folder: Path) -> None:
        fields: dict[str, Any] = asdict(self) | {"revision": os.urandom(8).hex()}
        with replacing(folder / MANIFEST) as draft, draft.open("w", encoding="utf-8") as file:
            json.dump(fields | {"version": FORMAT_VERSION}, file, indent=1)
            file.flush()
            os.fsync(file.fileno())


def holds(folder: str, stored: str) -> bool:
    """Whether one stored path is, or lies under, another.

    >>> holds("../..", "../a.png"), holds("..", "../../a.png"), holds("../a", "../ab.png")
    (True, False, False)
    """
    return folder in holders(stored)


def holders(stored: str) -> Iterator[str]:
    """A path and the folders above it; those above the index are spelt "..", "../.." and so on."""
    if "#" in stored:
        yield from (stored, whole_file_name(stored))
    while stored and not stored.endswith("/..") and stored != "..":
        yield stored
        stored = stored.rpartition("/")[0]
    if stored:
        yield from (stored + "/.." * further for further in range(_MOST_DEPTH))


def read_manifest(folder: Path) -> IndexManifest:
    """Read and check an index's manifest, wherever the index has been moved."""
    path = folder / MANIFEST
    if not path.is_file():
        raise ImgfeatError(f"{folder} holds no index. Make one with `imgfeat index add`.")
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError("it is too large")
        fields = json.loads(path.read_text(encoding="utf-8-sig"))
        if (version := fields["version"]) <= FORMAT_VERSION:
            return _relocate(_manifest(fields), str(folder.resolve()))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ImgfeatError(
            f"{path} is damaged or is not an imgfeat index ({type(error).__name__}: {error}). "
            "Restore it, or index the images into a new folder."
        ) from error
    raise ImgfeatError(
        f"{folder} has index format {version}, and this imgfeat reads up to {FORMAT_VERSION}. "
        "Upgrade imgfeat."
    )


def _manifest(fields: Any) -> IndexManifest:
    names = "home", "generation", "model", "bank", "descriptor", "revision"
    sources = {
        name: None if own is None else ReadOptions(**own) for name, own in fields["sources"].items()
    }
    manifest = IndexManifest(**{name: fields[name] for name in names}, sources=sources)
    choices = [own.channels for own in sources.values() if own and own.channels is not None]
    texts = *(fields[name] for name in names), *sources, *choices, *fields["settled"].values()
    if any(b"\0" in os.fsencode(text) for text in texts):
        raise ValueError("a name holds a null")
    if not GENERATION.fullmatch(manifest.generation):
        raise ValueError("it names no folder of data")
    return replace(manifest, settled=fields["settled"], version=fields["version"])


def _relocate(manifest: IndexManifest, place: str) -> IndexManifest:
    """An index that has moved without its images goes on counting from where it was."""
    if place == manifest.home:
        return manifest

    def sources_found(candidate: IndexManifest) -> int:
        # A parent folder is there wherever the index is put, so it proves nothing.
        telling = [name for name in candidate.roots if name.strip("./")]
        return sum(os.path.exists(candidate.locate(name)) for name in telling)  # noqa: PTH110

    moved = replace(manifest, home=place)
    return manifest if sources_found(manifest) > sources_found(moved) else moved
