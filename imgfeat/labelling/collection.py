"""A fixed set of images, each known by an id that says nothing of its path."""

import os
from collections.abc import Mapping
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import numpy as np

from imgfeat.errors import ImgfeatError
from imgfeat.images import ImageFile, ReadOptions, in_memory, open_image
from imgfeat.images.raster import Raster

_FILES_KEPT_OPEN = 256
_PLANES_HELD = 4


class PlaneId(NamedTuple):
    """One plane of one image."""

    image: str  # its id
    plane: int = 0


def short_hash(text: str | Path) -> str:
    return blake2b(os.fsencode(text), digest_size=8).hexdigest()


class ImageCollection:
    """The images under ``root``, given with their relative names. Ids last as long as names do."""

    def __init__(self, root: Path, names: Mapping[Path, str], options: ReadOptions) -> None:
        self.root, self.options = root, options
        self.paths = {short_hash(name): path for path, name in names.items()}
        self.names = {image: names[path] for image, path in self.paths.items()}
        self._ids = {path.resolve(): image for image, path in self.paths.items()}
        self.file = lru_cache(_FILES_KEPT_OPEN)(self._open)
        self.held = lru_cache(_PLANES_HELD)(self._hold)

    def id_of(self, path: Path | str) -> str | None:
        return self._ids.get(Path(path).resolve())

    def find(self, path: Path, position: Mapping[str, int]) -> PlaneId | None:
        """The plane of a file at a position by stack axis, if the file is one of these."""
        if (image := self.id_of(path)) is None:
            return None
        stack = self.file(image).stack
        indices = [position.get(axis, 0) for axis in stack]
        return PlaneId(image, int(np.ravel_multi_index(indices, (*stack.values(),), "clip")))

    def position(self, place: PlaneId) -> dict[str, int]:
        self.raster(place)
        stack = self.file(place.image).stack
        indices = np.unravel_index(place.plane, (*stack.values(),))
        return dict(zip(stack, map(int, indices), strict=True))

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
