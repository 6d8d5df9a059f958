"""Eight samples at a time: the two vector operations that sifting spends its time in.

Numba vectorises neither a loop of a few samples between two extrema nor a comparison packed into
bits, so both are spelled out. LLVM maps them to whatever registers the processor has.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from bridgefill.compiled import repeated

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


@intrinsic
def store_cubic(_: Any, out: Any, at: Any, t: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """out[at + i] = a + b u + c u^2 + d u^3 with u = t + i, for eight i."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start, *coefficients = (repeated(builder, scalar, LANES) for scalar in args[2:])
        u = builder.fadd(start, _VECTOR([float(lane) for lane in range(LANES)]))
        value = coefficients.pop()
        for coefficient in reversed(coefficients):
            product = builder.fmul(value, u, flags=["contract"])
            value = builder.fadd(product, coefficient, flags=["contract"])
        builder.store(value, _pointer(context, builder, signature.args[0], *args[:2]), align=8)

    return types.void(out, types.int64, *[types.float64] * 5), build


@intrinsic
def slope_bits(_: Any, signal: Any, at: Any) -> Any:
    """Two bytes: bit i says that signal[at + i + 1] is above, and is equal to, signal[at + i]."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        here, following = (
            builder.load(_pointer(context, builder, signature.args[0], args[0], index), align=8)
            for index in (args[1], builder.add(args[1], args[1].type(1)))
        )
        masks = [
            builder.bitcast(builder.fcmp_ordered(test, following, here), ir.IntType(LANES))
            for test in (">", "==")
        ]
        widened = [builder.zext(mask, ir.IntType(64)) for mask in masks]
        return context.make_tuple(builder, signature.return_type, widened)

    return types.UniTuple(types.int64, 2)(signal, types.int64), build


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Position of the lowest set bit."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), build
