"""A set of images, each known by an id that says nothing of its path."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import numpy as np

from imgfeat.errors import ImgfeatError
from imgfeat.images import ImageFile, ReadOptions, in_memory, open_image
from imgfeat.images.geometry import plane_position
from imgfeat.images.raster import Raster
from imgfeat.images.source_file import SourceFile

_FILES_KEPT_OPEN = 256
_PLANES_HELD = 4


class PlaneId(NamedTuple):
    """One plane of one image."""

    image: str  # its id
    plane: int = 0


def short_hash(text: str | Path) -> str:
    """An id for a name or a path, which the page can use without learning of it."""
    return blake2b(os.fsencode(text), digest_size=8).hexdigest()


class ImageCollection:
    """The images under ``root``. Ids last as long as names do."""

    def __init__(self, root: Path, options: ReadOptions) -> None:
        self.root, self.options = root, options
        self.paths: Mapping[str, Path] = {}
        self.names: Mapping[str, str] = {}
        self.stamps: Mapping[str, str] = {}
        self.number = 0  # rises whenever images come, go or change
        self._ids: Mapping[Path, str] = {}
        self._contents: dict[tuple[str, str], str] = {}  # by image and stamp
        self.file = lru_cache(_FILES_KEPT_OPEN)(self._open)
        self.held = lru_cache(_PLANES_HELD)(self._hold)

    def update(self, names: Mapping[Path, str], stamps: Mapping[Path, str]) -> None:
        """Take the relative name and the stamp of each image that is there now."""
        paths = {short_hash(name): path for path, name in names.items()}
        if (now := {image: stamps[path] for image, path in paths.items()}) == self.stamps:
            return
        self.paths, self.names = paths, {image: names[path] for image, path in paths.items()}
        self._ids = {path.resolve(): image for image, path in paths.items()}
        if not self.stamps.items() <= now.items():
            self.file.cache_clear()
            self.held.cache_clear()
        self.stamps, self.number = now, self.number + 1

    def id_of(self, path: Path | str) -> str | None:
        return self._ids.get(Path(path).resolve())

    def content(self, image: str) -> str:
        """Starts with the size, as a stamp does, and is the same for a copy. It is read once."""
        if (key := (image, self.stamps[image])) not in self._contents:
            file = SourceFile(image, self.paths[image], self.options, "")
            self._contents[key] = file.read_content()
        return self._contents[key]

    def find(self, path: Path, position: Mapping[str, int]) -> PlaneId | None:
        """The plane of a file at a position by stack axis, if the file is one of these."""
        with suppress(ImgfeatError):  # it may have gone just now
            return self.plane_at(self.id_of(path) or "", position)
        return None

    def plane_at(self, image: str, position: Mapping[str, int]) -> PlaneId:
        stack = self.file(image).stack
        indices = [position.get(axis, 0) for axis in stack]
        return PlaneId(image, int(np.ravel_multi_index(indices, (*stack.values(),), "clip")))

    def planes_beside(self, place: PlaneId) -> set[PlaneId]:
        """The planes just above and below one, if it is part of a volume."""
        position = self.position(place)
        moved = (position | {"Z": position.get("Z", 0) + step} for step in (-1, 1))
        return {self.plane_at(place.image, at) for at in moved} - {place}

    def position(self, place: PlaneId) -> dict[str, int]:
        self.raster(place)
        return plane_position(self.file(place.image).stack, place.plane)

    def raster(self, place: PlaneId) -> Raster:
        """A plane that keeps no pixels; `held` gives one that is read again and again."""
        file = self.file(place.image)
        if not 0 <= place.plane < len(file.planes):
            raise ImgfeatError(f"{file.path} has no plane {place.plane + 1}. Choose another.")
        return file.planes[place.plane]

    def _open(self, image: str) -> ImageFile:
        if image not in self.paths:
            raise ImgfeatError(f"That image is not in {self.root}. Choose one from the list.")
        return open_image(self.paths[image], self.options)

    def _hold(self, place: PlaneId) -> Raster:
        return in_memory(self.raster(place))
