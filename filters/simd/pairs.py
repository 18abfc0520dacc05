"""Two 16-bit integers in each lane, which processors multiply twice as fast as one float.

The lanes are still typed as floats, so they are loaded, stored and shuffled like any others.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from imgfeat.filters.simd.lanes import Lanes, shuffle

LARGEST = 2**15 - 1


def _integers(lanes: Lanes, bits: int) -> Any:
    return lanes.code.bitcast(
        lanes.value, ir.VectorType(ir.IntType(bits), lanes.width * 32 // bits)
    )


def _as_lanes(like: Lanes, value: Any) -> Lanes:
    return Lanes(like.code, like.code.bitcast(value, like.value.type))


def to_pairs(first: Lanes, second: Lanes) -> Lanes:
    """Round floats to 16 bits; those out of range become the nearest that is not."""
    # Adding 1.5 * 2**23 rounds, and leaves the integer in the float's low bits.
    low, high = (
        _integers(each.maximum(-LARGEST).minimum(LARGEST) + 1.5 * 2**23, 16)
        for each in (first, second)
    )
    places = [2 * (lane + half) for lane in range(first.width) for half in (0, first.width)]
    return _as_lanes(first, shuffle(first.code, low, high, places))


def add_pairs(first: Lanes, second: Lanes) -> Lanes:
    """Sums that stop at the ends of the range."""
    code, halves = first.code, [_integers(each, 16) for each in (first, second)]
    kind, name = halves[0].type, f"llvm.sadd.sat.v{2 * first.width}i16"
    add = cgutils.get_or_insert_function(code.module, ir.FunctionType(kind, [kind, kind]), name)
    return _as_lanes(first, code.call(add, halves))


def add_products(total: Lanes, first: Lanes, second: Lanes) -> Lanes:
    """Add both products of two pairs to a 32-bit integer. LLVM knows it as one instruction."""
    code, widened = total.code, ir.VectorType(ir.IntType(32), 2 * total.width)
    products = code.mul(*(code.sext(_integers(each, 16), widened) for each in (first, second)))
    even, odd = (
        shuffle(code, products, products, range(half, widened.count, 2)) for half in (0, 1)
    )
    return _as_lanes(total, code.add(_integers(total, 32), code.add(even, odd)))


def to_floats(total: Lanes) -> Lanes:
    """The values of sums from `add_products`."""
    return Lanes(total.code, total.code.sitofp(_integers(total, 32), total.value.type))
