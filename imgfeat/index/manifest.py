"""The one small file that says what an index folder holds."""

import json
import os
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from imgfeat.errors import ImgfeatError
from imgfeat.files import replacing
from imgfeat.images import ReadOptions

FORMAT_VERSION = 1
MANIFEST = "index.json"
GENERATION = re.compile(r"data-[0-9a-f]{12}")
_MOST_BYTES = 2**27


@dataclass(frozen=True)
class Manifest:
    """Stored paths are relative to ``home``, the index's own place, so both can move together."""

    generation: str  # the folder of the model and its vectors; a rebuild starts another
    home: str
    sources: dict[str, ReadOptions]  # what was added, the latest last

    def stored(self, path: Path) -> str:
        """How the index spells a path."""
        path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
        try:
            return Path(os.path.relpath(path, self.home)).as_posix()
        except ValueError:  # another Windows drive
            return path.as_posix()

    def located(self, stored: str) -> Path:
        return Path(os.path.normpath(Path(self.home, stored)))

    def options_for(self, stored: str | None) -> ReadOptions:
        """Those of the latest source that holds a path, or else of the latest source."""
        holding = [source for source in self.sources if stored and holds(source, stored)]
        return self.sources[(holding or [*self.sources])[-1]] if self.sources else ReadOptions()

    def with_source(self, source: str, options: ReadOptions) -> "Manifest":
        return replace(self, sources=self.without(source).sources | {source: options})

    def without(self, folder: str) -> "Manifest":
        kept = {name: options for name, options in self.sources.items() if not holds(folder, name)}
        return replace(self, sources=kept)

    def save(self, folder: Path) -> None:
        text = json.dumps({"version": FORMAT_VERSION, **asdict(self)}, indent=1)
        with replacing(folder / MANIFEST) as draft, draft.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())


def holds(folder: str, stored: str) -> bool:
    """Whether one stored path is, or lies under, another.

    >>> holds("..", "../a.png"), holds("..", "../../a.png"), holds("../a", "../ab.png")
    (True, False, False)
    """
    return folder == stored or (
        stored.startswith(folder + "/") and not stored.startswith("../", len(folder) + 1)
    )


def new_generation() -> str:
    return f"data-{os.urandom(6).hex()}"


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise ImgfeatError(f"{folder} holds no index. Make one with `imgfeat index add`.")
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError("it is too large")
        fields = json.loads(path.read_text(encoding="utf-8-sig"))
        is_newer = fields["version"] > FORMAT_VERSION
        if not is_newer:
            return _placed(_manifest(fields), str(folder.resolve()))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ImgfeatError(
            f"{path} is damaged or is not an imgfeat index ({error!r}). "
            "Restore it, or index the images into a new folder."
        ) from error
    raise ImgfeatError(
        f"{folder} has index format {fields['version']}, and this imgfeat reads up to "
        f"{FORMAT_VERSION}. Upgrade imgfeat."
    )


def _manifest(fields: Any) -> Manifest:
    sources = {name: ReadOptions(**options) for name, options in fields["sources"].items()}
    texts = [fields["home"], *sources, *(options.channels or "" for options in sources.values())]
    if not GENERATION.fullmatch(fields["generation"]):
        raise ValueError("bad generation")
    if not all(isinstance(text, str) and b"\0" not in os.fsencode(text) for text in texts):
        raise ValueError("bad paths")
    return Manifest(fields["generation"], fields["home"], sources)


def _placed(manifest: Manifest, place: str) -> Manifest:
    """An index that has moved without its images goes on counting from where it was."""
    moved = replace(manifest, home=place)
    if moved == manifest:
        return manifest

    def found(candidate: Manifest) -> int:
        # A parent folder is there wherever the index is put, so it proves nothing.
        telling = [name for name in candidate.sources if name.strip("./")]
        return sum(os.path.exists(candidate.located(name)) for name in telling)  # noqa: PTH110

    return manifest if found(manifest) > found(moved) else moved
