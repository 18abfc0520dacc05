"""Half-open boxes of pixels."""

from collections.abc import Iterator
from itertools import pairwise, product
from numbers import Integral
from typing import NamedTuple, Self

from imgfeat.errors import ImgfeatError


class Window(NamedTuple):
    """Rows ``top`` up to ``bottom`` and columns ``left`` up to ``right``."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> Self:
        return cls(0, 0, shape[0], shape[1])

    @classmethod
    def middle(cls, shape: tuple[int, ...], side: int) -> "Window":
        """The square in the middle of an image, cut to it; an odd side is rounded down."""
        row, col = shape[0] // 2, shape[1] // 2
        return cls(row, col, row, col).with_margin(side // 2, shape)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def with_margin(self, margin: int, within: tuple[int, ...]) -> "Window":
        """This window with a margin on every side, cut to an image of shape ``within``."""
        return Window(
            max(self.top - margin, 0),
            max(self.left - margin, 0),
            min(self.bottom + margin, within[0]),
            min(self.right + margin, within[1]),
        )

    def shift(self, rows: int, cols: int) -> "Window":
        return Window(self.top + rows, self.left + cols, self.bottom + rows, self.right + cols)

    def relative_to(self, outer: "Window") -> "Window":
        return self.shift(-outer.top, -outer.left)

    def intersection(self, other: "Window") -> "Window | None":
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Window(top, left, bottom, right) if top < bottom and left < right else None

    def require_inside(self, shape: tuple[int, ...], name: str) -> None:
        """Raise `ImgfeatError` unless this holds pixels, all within the image called ``name``."""
        top, left, bottom, right = self
        is_whole = isinstance(top + left + bottom + right, int | Integral)
        if not (is_whole and 0 <= top < bottom <= shape[0] and 0 <= left < right <= shape[1]):
            raise ImgfeatError(f"{self} is not within {name}, of shape {shape}. Give one that is.")


def tiles(shape: tuple[int, ...], side: int, *, min_edge: int = 0) -> Iterator[Window]:
    """Cover an image with square windows, row by row.

    Parameters
    ----------
    shape
        The image's rows and columns.
    side
        In pixels.
    min_edge
        A last tile of no more pixels than this, down or across, joins its neighbour.

    >>> [tile.shape for tile in tiles((3, 5), 4)]
    [(3, 4), (3, 1)]
    >>> [tile.shape for tile in tiles((11, 25), 10, min_edge=3)]
    [(11, 10), (11, 10), (11, 5)]
    """
    edges = ([*range(0, max(length - min_edge, length > 0), side), length] for length in shape[:2])
    for (top, bottom), (left, right) in product(*map(pairwise, edges)):
        yield Window(top, left, bottom, right)
