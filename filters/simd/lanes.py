"""Vector arithmetic for numba kernels: one `Lanes` value is 32 neighbouring pixels.

A function under `vector_code` runs once, while numba compiles its caller, and each operation on
its arguments becomes one LLVM instruction. So ordinary Python loops and lists describe the
arithmetic and cost nothing at run time, and LLVM fits the 32 lanes to the processor's registers.
Nothing here checks bounds: every buffer needs `LANES` floats of slack after its end.
"""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, cast

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic

LANES = 32
# With AVX-512 the registers hold sixteen `Lanes` at once; with AVX2 or NEON, four.
HAS_WIDE_REGISTERS = "+avx512f" in (config.CPU_FEATURES or codegen.get_host_cpu_features())
_FLOAT, _INT32, _INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_FLOATS, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT32, LANES)
_FUSED = ("contract",)  # allows fused multiply-add, and no other liberty
_ONE_BITS = 127 << 23


@dataclass(frozen=True)
class _Symbol:
    code: Any  # the llvmlite builder
    value: Any


class Int(_Symbol):
    """A whole number known only at run time."""

    def _other(self, other: "Int | int") -> Any:
        return other.value if isinstance(other, Int) else _INT64(other)

    def __add__(self, other: "Int | int") -> "Int":
        return Int(self.code, self.code.add(self.value, self._other(other)))

    def __mul__(self, other: "Int | int") -> "Int":
        return Int(self.code, self.code.mul(self.value, self._other(other)))

    def __rshift__(self, other: "Int | int") -> "Int":
        return Int(self.code, self.code.ashr(self.value, self._other(other)))

    def steps(self, step: int = 1) -> Iterator["Int"]:
        """A run-time loop over ``range(0, self, step)``."""
        with cgutils.for_range_slice(self.code, _INT64(0), self.value, _INT64(step)) as (index, _):
            yield Int(self.code, index)

    def spread(self) -> "Lanes":
        """This number in every lane."""
        return _in_every_lane(self.code, self.code.sitofp(self.value, _FLOAT))

    def _when(self, relation: str, other: "Int | int") -> AbstractContextManager[None]:
        holds = self.code.icmp_signed(relation, self.value, self._other(other))
        return cast(AbstractContextManager[None], self.code.if_then(holds))

    def equals(self, other: "Int | int") -> AbstractContextManager[None]:
        """A run-time ``if``, for use in ``with``."""
        return self._when("==", other)

    def differs(self, other: "Int | int") -> AbstractContextManager[None]:
        return self._when("!=", other)


class Lanes(_Symbol):
    """32 float32 values, unless fewer were loaded."""

    @property
    def width(self) -> int:
        return int(self.value.type.count)

    def like(self, other: "Operand") -> "Lanes":
        if isinstance(other, Lanes):
            return other
        constants = other if isinstance(other, Sequence) else [other] * self.width
        return Lanes(self.code, self.value.type([_FLOAT(float(each)) for each in constants]))

    def _binary(self, operation: str, other: "Operand") -> "Lanes":
        emit = getattr(self.code, operation)
        return Lanes(self.code, emit(self.value, self.like(other).value, flags=_FUSED))

    def __add__(self, other: "Operand") -> "Lanes":
        return self._binary("fadd", other)

    def __sub__(self, other: "Operand") -> "Lanes":
        return self._binary("fsub", other)

    def __mul__(self, other: "Operand") -> "Lanes":
        return self._binary("fmul", other)

    def __truediv__(self, other: "Operand") -> "Lanes":
        return self._binary("fdiv", other)

    def _call(self, name: str) -> "Lanes":
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        function = cgutils.get_or_insert_function(self.code.module, kind, f"{name}.v{LANES}f32")
        return Lanes(self.code, self.code.call(function, [self.value]))

    def __abs__(self) -> "Lanes":
        return self._call("llvm.fabs")

    def sqrt(self) -> "Lanes":
        return self._call("llvm.sqrt")

    def log(self) -> "Lanes":
        """Of positive values, within 1 in 10**5."""
        octaves = self.octaves()
        part = octaves - octaves._call("llvm.floor")
        bulge = part._polynomial((0.02512557, -0.09425583, 0.18057648, -0.27516645, 0.44250168))
        return (octaves + (part - part * part) * bulge) * math.log(2)

    def _polynomial(self, highest_first: Sequence[float]) -> "Lanes":
        value = self.like(highest_first[0])
        for coefficient in highest_first[1:]:
            value = value * self + coefficient
        return value

    def if_above(self, other: "Operand", yes: "Operand", no: "Operand") -> "Lanes":
        above = self.code.fcmp_ordered(">", self.value, self.like(other).value)
        return Lanes(self.code, self.code.select(above, self.like(yes).value, self.like(no).value))

    def maximum(self, other: "Operand") -> "Lanes":
        return self.if_above(other, self, other)

    def minimum(self, other: "Operand") -> "Lanes":
        return self.like(other).if_above(self, self, other)

    def octaves(self) -> "Lanes":
        """log2 of positive values, exact at powers of two and linear between them.

        That is how a float's bits read as an integer, so it costs three instructions.
        """
        bits = self.code.sub(self.code.bitcast(self.value, _INTS), _INTS([_ONE_BITS] * LANES))
        return Lanes(self.code, self.code.sitofp(bits, _FLOATS)) * 2.0**-23

    def exp(self) -> "Lanes":
        """e to the power of values in [-60, 60], to which they are clipped; within 4 in 10**6."""
        power = self.maximum(-60).minimum(60) * math.log2(math.e)
        whole = power._call("llvm.rint")
        taylor = [math.log(2) ** order / math.factorial(order) for order in range(5, -1, -1)]
        series = (power - whole)._polynomial(taylor)
        shift = self.code.shl(self.code.fptosi(whole.value, _INTS), _INTS([23] * LANES))
        bits = self.code.add(self.code.bitcast(series.value, _INTS), shift)
        return Lanes(self.code, self.code.bitcast(bits, _FLOATS))

    def pick(self, lanes: Iterable[int], following: "Lanes | None" = None) -> "Lanes":
        """The given lanes; numbers past the last continue into ``following``."""
        return Lanes(self.code, shuffle(self.code, self.value, (following or self).value, lanes))

    def ahead(self, pixels: int) -> "Lanes":
        """Lane i holds lane i + ``pixels``; the last lanes are left meaningless."""
        return self.pick(range(pixels, pixels + LANES)) if pixels else self


Operand = Lanes | float | Sequence[float]


class Floats(_Symbol):
    """The address of float32 values. Kernels hold one as an integer, counted in floats."""

    def __add__(self, offset: Int | int) -> "Floats":
        steps = offset.value if isinstance(offset, Int) else _INT64(offset)
        return Floats(self.code, self.code.gep(self.value, [steps]))

    def _as(self, kind: Any) -> Any:
        return self.code.bitcast(self.value, kind.as_pointer())

    def load(self, width: int = LANES) -> Lanes:
        return Lanes(self.code, self.code.load(self._as(ir.VectorType(_FLOAT, width)), align=4))

    def store(self, lanes: Lanes) -> None:
        self.code.store(lanes.value, self._as(lanes.value.type), align=4)

    def spread(self, width: int = LANES) -> Lanes:
        """The one value at this address, in every lane."""
        return _in_every_lane(self.code, self.code.load(self.value), width)


def shuffle(code: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    """The given elements of two LLVM vectors of any type, counted through both."""
    places = list(lanes)
    return code.shuffle_vector(first, second, ir.VectorType(_INT32, len(places))(places))


def _in_every_lane(code: Any, scalar: Any, width: int = LANES) -> Lanes:
    return Lanes(code, code.insert_element(_FLOATS(None), scalar, _INT32(0))).pick([0] * width)


class Accumulator:
    """A value that is carried through a run-time loop."""

    def __init__(self, start: Lanes) -> None:
        self._code = start.code
        self._slot = cgutils.alloca_once(start.code, start.value.type)
        self.now = start

    @property
    def now(self) -> Lanes:
        return Lanes(self._code, self._code.load(self._slot))

    @now.setter
    def now(self, lanes: Lanes) -> None:
        self._code.store(lanes.value, self._slot)


def vector_code(function: Callable[..., None]) -> Callable[..., None]:
    """Make a function of `Floats` and `Int` arguments callable from kernels, with integers."""
    kinds = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]

    def generate(context: Any, code: Any, signature: Any, packed: Any) -> Any:
        def symbol(kind: type, value: Any) -> _Symbol:
            if kind is Int:
                return Int(code, value)
            return Floats(code, code.inttoptr(code.shl(value, _INT64(2)), _FLOAT.as_pointer()))

        function(*map(symbol, kinds, cgutils.unpack_tuple(code, packed[0])))
        return context.get_dummy_value()

    def type_call(context: Any, *arguments: Any) -> Any:
        if len(arguments) != len(kinds):
            return None
        return types.void(types.StarArgTuple.from_types([types.int64] * len(kinds))), generate

    return cast(Callable[..., None], intrinsic(type_call))


@intrinsic  # type: ignore[untyped-decorator]
def floats_at(context: Any, address: Any) -> Any:
    """For kernels: an address counted in floats, as a pointer that can be indexed."""

    def generate(context: Any, code: Any, signature: Any, values: Any) -> Any:
        return code.inttoptr(code.shl(values[0], _INT64(2)), _FLOAT.as_pointer())

    return types.CPointer(types.float32)(types.int64), generate
