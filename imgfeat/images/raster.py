"""One plane of an image, wherever its pixels are kept."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from imgfeat.windows import Window


class Patch(NamedTuple):
    """The pixels of a window."""

    values: NDArray[Any]  # (row, col, channel), in the image's own type; never written to
    valid: NDArray[np.bool_] | None = None  # (row, col); None when every pixel holds data


class Raster(Protocol):
    """An upright two-dimensional image that is read by window, from any thread.

    It pickles without its pixels when it is backed by a file, so workers can be sent one.
    """

    @property
    def name(self) -> str:
        """What error messages call it."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    @property
    def channel_count(self) -> int:
        """Channels, not counting alpha."""

    @property
    def channel_names(self) -> tuple[str, ...] | None:
        """The names that the file gives its channels, if it does."""

    @property
    def pixel_size_um(self) -> float | None: ...

    def read(self, window: Window) -> Patch:
        """NaN, no-data and transparent pixels are not valid, and their values mean nothing."""
