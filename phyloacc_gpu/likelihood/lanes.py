"""Sixteen numbers as one LLVM vector, for Numba.

Numba's own vectoriser gives up on short loops over site patterns. LLVM maps these generic vectors to whatever the
processor has: AVX-512, AVX2 or NEON. Offsets count elements from the start of a contiguous array, unchecked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from phyloacc_gpu.common.jit import inlined
from phyloacc_gpu.model.locus import PATTERN_MULTIPLE

WIDTH = PATTERN_MULTIPLE
Lanes = Any
Lowering = tuple[Any, Callable[..., Any]]

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_BYTES = ir.VectorType(ir.IntType(8), WIDTH)
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127


class LanesType(types.Type):
    def __init__(self, bits: int) -> None:
        self.bits = bits
        super().__init__(name=f"Lanes{bits}")


@register_model(LanesType)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: LanesType) -> None:
        super().__init__(manager, lanes_type, _FLOATS if lanes_type.bits == 32 else _DOUBLES)


_SINGLE, _DOUBLE = LanesType(32), LanesType(64)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())


def _broadcast(builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, WIDTH)(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, _INTEGERS(None))


def _integers(value: int) -> Any:
    return _INTEGERS([value] * WIDTH)


def _as_vector(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    if isinstance(value_type, LanesType):
        return value
    return _broadcast(builder, context.cast(builder, value, value_type, types.float32))


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Lowering:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, _FLOATS), typ=_FLOATS, align=4)

    return _SINGLE(array, types.intp), lower


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Lowering:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, _FLOATS), align=4)

    return types.void(array, types.intp, _SINGLE), lower


@intrinsic
def load_bit(_: Any, array: Any, offset: Any, mask: Any) -> Lowering:
    """1 where a byte of the array has a bit of `mask`, and 0 elsewhere."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        packed = builder.load(_address(context, builder, signature, arguments, _BYTES), typ=_BYTES, align=1)
        bits = builder.and_(builder.zext(packed, _INTEGERS), _broadcast(builder, arguments[2]))
        return builder.select(builder.icmp_unsigned("!=", bits, _integers(0)), _FLOATS([1.0] * WIDTH), _FLOATS(None))

    return _SINGLE(array, types.intp, types.int32), lower


@intrinsic
def splat(_: Any, value: Any) -> Lowering:
    return _SINGLE(types.float32), lambda _context, builder, _signature, arguments: _broadcast(builder, arguments[0])


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Lowering:
    def lower(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return _SINGLE(_SINGLE, _SINGLE), lower


@intrinsic
def split_exponent(_: Any, positive: Any) -> Lowering:
    """The floor e of log2, and 2 to the power of -e."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        biased = builder.lshr(builder.bitcast(arguments[0], _INTEGERS), _integers(_MANTISSA_BITS))
        exponent = builder.sitofp(builder.sub(biased, _integers(_EXPONENT_BIAS)), _FLOATS)
        inverse = builder.shl(builder.sub(_integers(2 * _EXPONENT_BIAS), biased), _integers(_MANTISSA_BITS))
        return context.make_tuple(builder, signature.return_type, [exponent, builder.bitcast(inverse, _FLOATS)])

    return types.UniTuple(_SINGLE, 2)(_SINGLE), lower


@intrinsic
def _whole_power_of_two(_: Any, exponent: Any) -> Lowering:
    """The exponent rounded towards zero, and 2 to that power."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = builder.fptosi(arguments[0], _INTEGERS)
        power = builder.shl(builder.add(whole, _integers(_EXPONENT_BIAS)), _integers(_MANTISSA_BITS))
        results = [builder.sitofp(whole, _FLOATS), builder.bitcast(power, _FLOATS)]
        return context.make_tuple(builder, signature.return_type, results)

    return types.UniTuple(_SINGLE, 2)(_SINGLE), lower


@intrinsic
def to_double(_: Any, lanes: Any) -> Lowering:
    return _DOUBLE(_SINGLE), lambda _context, builder, _signature, arguments: builder.fpext(arguments[0], _DOUBLES)


@intrinsic
def total(_: Any, lanes: Any) -> Lowering:
    def lower(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vector = arguments[0]
        for half in (8, 4, 2, 1):
            swapped = builder.shuffle_vector(vector, vector, _INTEGERS([lane ^ half for lane in range(WIDTH)]))
            vector = builder.fadd(vector, swapped)
        return builder.extract_element(vector, cgutils.int32_t(0))

    return types.float64(_DOUBLE), lower


def _define_operator(python_operator: Callable[..., Any], instruction: str) -> None:
    """A plain number beside single-precision lanes is broadcast. Products and sums may fuse."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Lowering:
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = [_as_vector(context, builder, *pair) for pair in zip(arguments, signature.args, strict=True)]
            return getattr(builder, instruction)(*operands, flags=["contract"])

        return (left if isinstance(left, LanesType) else right)(left, right), lower

    @overload(python_operator, jit_options={"forceinline": True})
    def _(left, right):  # type: ignore[no-untyped-def]  # Numba wants it to match the lambda, annotations too
        if isinstance(left, LanesType) or isinstance(right, LanesType):
            return lambda left, right: apply(left, right)
        return None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")

LN2 = math.log(2)
_EXPM1_SERIES = tuple(np.float32(1 / math.factorial(power)) for power in range(7, 0, -1))
_ATANH_SERIES = tuple(np.float32(2 / power) for power in (9, 7, 5, 3, 1))


@inlined
def expm1(x: Lanes) -> Lanes:
    """exp(x) - 1 for x <= 0, to full relative precision near 0."""
    x = maximum(x, splat(-80.0))
    twos, power = _whole_power_of_two(x * (1 / LN2) - 0.5)
    rest = x - twos * LN2
    series = splat(0.0)
    for coefficient in _EXPM1_SERIES:
        series = (series + coefficient) * rest
    return power * series + (power - 1.0)


@inlined
def split_log(x: Lanes) -> tuple[Lanes, Lanes]:
    """A whole number e and a small y, with log(x) = e log(2) + y."""
    exponent, inverse = split_exponent(x * math.sqrt(2))
    mantissa = x * inverse
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = splat(0.0)
    for coefficient in _ATANH_SERIES:
        series = series * (ratio * ratio) + coefficient
    return exponent, series * ratio
