"""Population counts and sums of logarithms, written so that LLVM vectorises them."""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.common.jit import compiled, entry_point, inlined

SMALLEST_PROBABILITY = 1e-300
_MANTISSA_BITS = 52
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))


class Gradient(NamedTuple):
    """Slopes per edge, laid out as in `Network`, and for one theta that all edges share."""

    loglik: float
    lengths: Doubles
    gammas: Doubles
    theta: float


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


@intrinsic
def add_product(_: Any, total: Any, left: Any, right: Any) -> Any:
    """total + left * right, which may be fused, and in a loop may be summed in any order."""

    def lower(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        product = builder.fmul(arguments[1], arguments[2], flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract", "reassoc", "nsz"])

    return types.float64(types.float64, types.float64, types.float64), lower


@intrinsic
def _split_exponent(_: Any, positive: Any) -> Any:
    """A whole e, and m within a factor sqrt(2) of 1, whose m * 2**e is the number."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole, double = ir.IntType(64), ir.DoubleType()
        bits = builder.bitcast(arguments[0], whole)
        exponent = builder.ashr(builder.sub(bits, whole(_SQRT_HALF_BITS)), whole(_MANTISSA_BITS))
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, whole(_MANTISSA_BITS))), double)
        narrow = builder.trunc(exponent, ir.IntType(32))  # AVX2 cannot convert 64-bit integers
        return context.make_tuple(builder, signature.return_type, [builder.sitofp(narrow, double), mantissa])

    return types.UniTuple(types.float64, 2)(types.float64), lower


@compiled
def dot(left: Doubles, right: Doubles) -> float:
    total = 0.0
    for index in range(len(left)):
        total = add_product(total, left[index], right[index])
    return total


@inlined
def add_scaled(total: Doubles, factor: float, vector: Doubles) -> None:
    """Adds to as many of the first elements of `total` as the vector has."""
    for index in range(len(vector)):
        total[index] += factor * vector[index]


@inlined
def _log(x: float) -> float:
    exponent, mantissa = _split_exponent(x)
    ratio = (mantissa - 1) / (mantissa + 1)
    square, series = ratio * ratio, 0.0
    for coefficient in _ATANH_SERIES:
        series = add_product(coefficient, series, square)
    return add_product(exponent * math.log(2), series, ratio)


@entry_point
def weighted_logs(counts: Doubles, probabilities: Doubles) -> float:
    """The sum of count x log(probability). Each probability is replaced by the sum's slope in it."""
    total = 0.0
    for cell in range(len(counts)):
        probability = probabilities[cell] if probabilities[cell] > SMALLEST_PROBABILITY else SMALLEST_PROBABILITY
        total = add_product(total, counts[cell], _log(probability))
        probabilities[cell] = counts[cell] / probability
    return total
