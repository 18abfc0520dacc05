"""Half-open boxes of pixels."""

from collections.abc import Iterator
from typing import NamedTuple, Self


class Window(NamedTuple):
    """Rows ``top`` up to ``bottom`` and columns ``left`` up to ``right``."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> Self:
        return cls(0, 0, shape[0], shape[1])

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

    def relative_to(self, outer: "Window") -> "Window":
        top, left = outer.top, outer.left
        return Window(self.top - top, self.left - left, self.bottom - top, self.right - left)


def tiles(shape: tuple[int, ...], side: int) -> Iterator[Window]:
    """Cover an image with square windows, row by row.

    >>> [tile.shape for tile in tiles((3, 5), 4)]
    [(3, 4), (3, 1)]
    """
    for top in range(0, shape[0], side):
        for left in range(0, shape[1], side):
            yield Window(top, left, min(top + side, shape[0]), min(left + side, shape[1]))
