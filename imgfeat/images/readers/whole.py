"""Formats that can only be decoded whole."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.images.readers.block_cache import Version, shelf_for
from imgfeat.images.readers.stored import Samples
from imgfeat.windows import Window


@dataclass(frozen=True)
class WholePixels:
    path: Path
    shape: tuple[int, int, int]
    decode: Callable[[bytes], NDArray[Any]]

    def read(self, plane: int, window: Window, samples: Samples) -> NDArray[Any]:
        if window.shape == self.shape[:2]:
            values = self._decode_once()
        else:
            values = shelf_for(Version.of(self.path), 0).fetch(0, self._decode_once)[window.slices]
        return values if samples is None else values.take(samples, axis=2)

    def _decode_once(self) -> NDArray[Any]:
        values = np.atleast_3d(self.decode(self.path.read_bytes()))
        if values.shape != self.shape:
            raise ImgfeatError(f"{self.path} changed while it was being read. Run again.")
        return values
