"""Image rows for filters to do arithmetic on, computed only at the columns that get used.

When features are wanted at every second or fourth pixel, a row is dealt out into that many phases,
and each lane serves one window. An operation is written down only once a response asks for one of
its phases, so a filter is written as if for every pixel, and costs only what the grid needs.
"""

import operator
from collections.abc import Callable
from functools import cache

from imgfeat.filters.simd.lanes import LANES, Floats, Lanes, Operand


class PixelRow:
    def __init__(self, phases: int, phase: Callable[[int], Lanes]) -> None:
        self._phases, self._phase = phases, cache(phase)
        self.at = cache(self._at)

    @classmethod
    def read(cls, start: Floats, phases: int) -> "PixelRow":
        """``phases * LANES`` pixels; ``phases`` is a power of two."""

        @cache
        def dealt(phase: int, of: int, part: int) -> Lanes:
            if of == 1:
                return (start + part * LANES).load()
            half = of // 2
            left, right = (dealt(phase % half, half, 2 * part + side) for side in (0, 1))
            return left.pick(range(phase // half, 2 * LANES, 2), right)

        return cls(phases, lambda phase: dealt(phase, phases, 0))

    def _at(self, column: int) -> Lanes:
        """Lane i holds pixel ``i * phases + column``."""
        return self._phase(column % self._phases).ahead(column // self._phases)

    def ahead(self, columns: int) -> "PixelRow":
        return PixelRow(self._phases, lambda phase: self.at(phase + columns)) if columns else self

    def _with(
        self, operation: Callable[[Lanes, Operand], Lanes], other: "PixelRow | float"
    ) -> "PixelRow":
        return PixelRow(
            self._phases,
            lambda phase: operation(
                self.at(phase), other.at(phase) if isinstance(other, PixelRow) else other
            ),
        )

    def __add__(self, other: "PixelRow | float") -> "PixelRow":
        return self._with(operator.add, other)

    def __sub__(self, other: "PixelRow | float") -> "PixelRow":
        return self._with(operator.sub, other)

    def __mul__(self, other: "PixelRow | float") -> "PixelRow":
        return self._with(operator.mul, other)

    def __rtruediv__(self, other: float) -> "PixelRow":
        return self._with(lambda lanes, number: lanes.like(number) / lanes, other)

    def maximum(self, other: "PixelRow | float") -> "PixelRow":
        return self._with(Lanes.maximum, other)

    def minimum(self, other: "PixelRow | float") -> "PixelRow":
        return self._with(Lanes.minimum, other)

    def sqrt(self) -> "PixelRow":
        return PixelRow(self._phases, lambda phase: self.at(phase).sqrt())

    def octaves(self) -> "PixelRow":
        return PixelRow(self._phases, lambda phase: self.at(phase).octaves())
