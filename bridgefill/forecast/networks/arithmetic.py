"""What the GRU's steps are made of: small matrix products, and a sigmoid that vectorises.

A library's product spends about as long getting ready as one step takes to multiply. LLVM maps the
vectors that are spelled out here to whatever registers the processor has.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from bridgefill.compiled import kernel, repeated

Singles = NDArray[np.float32]
LANES = 16
ONE = np.float32(1)
# Sums that are formed side by side: enough that no multiplier waits for its last result.
_ROWS = 8
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
# Beyond this, exp leaves the normal float32 numbers.
_LARGEST_POWER = np.float32(80)
_LOG_2, _LOG2_E = np.float32(math.log(2)), np.float32(math.log2(math.e))
_TAYLOR = tuple(np.float32(1 / math.factorial(k)) for k in range(6, -1, -1))


@intrinsic
def _tile(_: Any, a: Any, b: Any, out: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The block of `out[matrix]` that begins at a row and a column."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        a, b, out = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args, args[:3])
        )
        matrix, row, column = args[3:]

        def at(array: Any, i: Any, j: Any, kind: Any) -> Any:
            shape, strides = (
                cgutils.unpack_tuple(builder, x) for x in (array.shape, array.strides)
            )
            cell = cgutils.get_item_pointer2(
                context, builder, array.data, shape, strides, "A", [matrix, i, j]
            )
            return builder.bitcast(cell, kind.as_pointer())

        height, depth = builder.extract_value(out.shape, 1), builder.extract_value(a.shape, 2)
        # A block that overhangs the matrix repeats its last row.
        last = builder.sub(height, row.type(1))
        wanted = (builder.add(row, row.type(k)) for k in range(_ROWS))
        rows = [builder.select(builder.icmp_signed("<", i, last), i, last) for i in wanted]
        sums = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in rows]
        with cgutils.for_range(builder, depth) as loop:
            right = builder.load(at(b, loop.index, column, _VECTOR), align=4)
            for i, total in zip(rows, sums):
                left = repeated(builder, builder.load(at(a, i, loop.index, ir.FloatType())), LANES)
                term = builder.fmul(left, right, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for i, total in zip(rows, sums):
            builder.store(builder.load(total), at(out, i, column, _VECTOR), align=4)

    return types.void(a, b, out, *[types.intp] * 3), build


@kernel
def multiply(a: Singles, b: Singles, out: Singles) -> None:
    """out[m] = a[m] @ b[m]. A row of `b` or `out` is contiguous, and a multiple of LANES long."""
    for matrix in range(len(out)):
        for column in range(0, out.shape[2], LANES):
            for row in range(0, out.shape[1], _ROWS):
                _tile(a, b, out, matrix, row, column)


@kernel
def _exp(x: np.float32) -> np.float32:
    """2^n exp(x - n ln 2), the latter by its series. The C library's would not vectorise."""
    x = np.minimum(np.maximum(x, -_LARGEST_POWER), _LARGEST_POWER)
    n = np.rint(x * _LOG2_E)
    rest, series = x - n * _LOG_2, _TAYLOR[0]
    for coefficient in _TAYLOR[1:]:
        series = series * rest + coefficient
    return series * np.int32((np.int32(n) + 127) << 23).view(np.float32)


@kernel
def sigmoid(x: np.float32) -> np.float32:
    return ONE / (ONE + _exp(-x))
