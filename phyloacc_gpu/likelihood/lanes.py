"""Sixteen numbers as one LLVM vector, for Numba.

Numba's own vectoriser gives up on short loops over site patterns. LLVM maps these generic vectors to whatever the
processor has: AVX-512, AVX2 or NEON. Offsets count elements from the start of a contiguous array, unchecked.
"""

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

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


def _as_vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    return [_as_vector(context, builder, *pair) for pair in zip(arguments, signature.args, strict=True)]


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Lowering:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, _FLOATS), typ=_FLOATS, align=4)

    return _SINGLE(array, types.intp), lower


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Lowering:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, arguments[2].type), align=4)

    return types.void(array, types.intp, lanes), lower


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
def load_bytes(_: Any, array: Any, offset: Any) -> Lowering:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        packed = builder.load(_address(context, builder, signature, arguments, _BYTES), typ=_BYTES, align=1)
        return builder.uitofp(packed, _FLOATS)

    return _SINGLE(array, types.intp), lower


@intrinsic
def nibbles(_: Any, low: Any, high: Any) -> Lowering:
    """The sixteen groups of four bits in two words of 32, from the lowest up."""

    def lower(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        halves = _INTEGERS([lane if lane < WIDTH // 2 else WIDTH + lane for lane in range(WIDTH)])
        words = builder.shuffle_vector(*(_broadcast(builder, word) for word in arguments), halves)
        shifted = builder.lshr(words, _INTEGERS([4 * lane % 32 for lane in range(WIDTH)]))
        return builder.sitofp(builder.and_(shifted, _integers(15)), _FLOATS)

    return _SINGLE(types.uint32, types.uint32), lower


@intrinsic
def are_all_same(_: Any, array: Any, offset: Any) -> Lowering:
    """Whether sixteen bytes are."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        packed = builder.load(_address(context, builder, signature, arguments, _BYTES), typ=_BYTES, align=1)
        differs = builder.icmp_unsigned("!=", packed, builder.shuffle_vector(packed, packed, _INTEGERS(None)))
        return builder.icmp_unsigned("==", builder.bitcast(differs, ir.IntType(WIDTH)), ir.IntType(WIDTH)(0))

    return types.boolean(array, types.intp), lower


@intrinsic
def element(_: Any, lanes: Any, lane: Any) -> Lowering:
    """One lane. If no other is used, LLVM does not compute the others."""

    def lower(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return types.float32(_SINGLE, types.intp), lower


@intrinsic
def store_bytes(_: Any, array: Any, offset: Any, lanes: Any) -> Lowering:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        packed = builder.trunc(builder.fptosi(arguments[2], _INTEGERS), _BYTES)
        builder.store(packed, _address(context, builder, signature, arguments, _BYTES), align=1)

    return types.void(array, types.intp, _SINGLE), lower


@intrinsic
def store_halves(_: Any, array: Any, offset: Any, low: Any, high: Any) -> Lowering:
    """Words of 32 bits, from two whole numbers of 16."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        low, high = (builder.fptosi(half, _INTEGERS) for half in arguments[2:])
        words = builder.or_(low, builder.shl(high, _integers(16)))
        builder.store(words, _address(context, builder, signature, arguments, _INTEGERS), align=4)

    return types.void(array, types.intp, _SINGLE, _SINGLE), lower


@intrinsic
def gather(_: Any, array: Any, offset: Any, places: Any) -> Lowering:
    """Each lane takes the element that lies its own whole number of `places` after the offset."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = _address(context, builder, signature, arguments, ir.FloatType())
        places, vector = builder.fptosi(arguments[2], _INTEGERS), _FLOATS(None)
        for lane in map(cgutils.int32_t, range(WIDTH)):
            element = builder.load(builder.gep(start, [builder.extract_element(places, lane)]))
            vector = builder.insert_element(vector, element, lane)
        return vector

    return _SINGLE(array, types.intp, _SINGLE), lower


@intrinsic
def where_less(_: Any, left: Any, right: Any, if_less: Any, otherwise: Any) -> Lowering:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right, *choices = _as_vectors(context, builder, signature, arguments)
        return builder.select(builder.fcmp_ordered("<", left, right), *choices)

    return _SINGLE(left, right, if_less, otherwise), lower


def _extreme(comparison: str) -> Any:
    @intrinsic
    def choose(_: Any, left: Any, right: Any) -> Lowering:
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = _as_vectors(context, builder, signature, arguments)
            return builder.select(builder.fcmp_ordered(comparison, *operands), *operands)

        return _SINGLE(left, right), lower

    return choose


maximum, minimum = _extreme(">"), _extreme("<")


@intrinsic
def square_root(_: Any, lanes: Any) -> Lowering:
    def lower(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f32"), arguments)

    return _SINGLE(_SINGLE), lower


@intrinsic
def uniform(_: Any, key: Any, serial: Any) -> Lowering:
    """The `serial`-th sixteen numbers of a 32-bit key's stream, strictly between 0 and 1 (MurmurHash3's finaliser)."""

    def lower(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        key, serial = (_broadcast(builder, argument) for argument in arguments)
        bits = builder.add(builder.mul(serial, _integers(WIDTH)), _INTEGERS(list(range(WIDTH))))
        bits = builder.add(builder.mul(bits, _integers(0x9E3779B9)), key)
        for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
            bits = builder.mul(builder.xor(bits, builder.lshr(bits, _integers(shift))), _integers(multiplier))
        odd = builder.or_(builder.lshr(bits, _integers(8)), _integers(1))
        return builder.fmul(builder.sitofp(odd, _FLOATS), _FLOATS([2.0**-24] * WIDTH))

    return _SINGLE(types.uint32, types.uint32), lower


@intrinsic
def polynomial(_: Any, x: Any, coefficients: Any) -> Lowering:
    """From a tuple with the highest power first. Estrin's scheme joins terms in pairs, so few wait for each other."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        typed = zip(cgutils.unpack_tuple(builder, arguments[1]), coefficients, strict=True)
        terms, power = [_as_vector(context, builder, *term) for term in typed][::-1], arguments[0]
        while len(terms) > 1:
            terms = [
                builder.fadd(builder.fmul(*high, power, flags=["contract"]), low, flags=["contract"]) if high else low
                for low, *high in itertools.batched(terms, 2)
            ]
            power = builder.fmul(power, power)
        return terms[0]

    return _SINGLE(_SINGLE, coefficients), lower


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
def _split_about_one(_: Any, positive: Any) -> Lowering:
    """The whole number e nearest to log2, and the number divided by 2 to the power of e."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits, lowest = builder.bitcast(arguments[0], _INTEGERS), int(np.float32(math.sqrt(0.5)).view(np.int32))
        exponent = builder.ashr(builder.sub(bits, _integers(lowest)), _integers(_MANTISSA_BITS))
        mantissa = builder.sub(bits, builder.shl(exponent, _integers(_MANTISSA_BITS)))
        results = [builder.sitofp(exponent, _FLOATS), builder.bitcast(mantissa, _FLOATS)]
        return context.make_tuple(builder, signature.return_type, results)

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

    return (types.float32 if lanes == _SINGLE else types.float64)(lanes), lower


def _define_operator(python_operator: Callable[..., Any], instruction: str) -> None:
    """A plain number beside single-precision lanes is broadcast. Products and sums may fuse."""

    @type_callable(python_operator)
    def _(_context: Any) -> Callable[..., Any]:
        return lambda left, right: next((side for side in (left, right) if isinstance(side, LanesType)), None)

    @lower_builtin(python_operator, LanesType, LanesType)
    @lower_builtin(python_operator, LanesType, types.Number)
    @lower_builtin(python_operator, types.Number, LanesType)
    def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*_as_vectors(context, builder, signature, arguments), flags=["contract"])


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")

LN2 = math.log(2)
_EXPM1_SERIES = tuple(np.float32(1 / math.factorial(power)) for power in range(7, 0, -1))
_ATANH_SERIES = tuple(np.float32(2 / power) for power in (9, 7, 5, 3, 1))


_NODES = (1 + np.cos(np.pi * (np.arange(64) + 0.5) / 64)) / 2
_LOG1P_FIT = tuple(np.polyfit(_NODES, np.log1p(_NODES) / _NODES, 6).astype(np.float32))
"""log(1 + x) / x from 0 to 1, within 2e-6."""


def aligned(*shape: int) -> NDArray[np.float32]:
    """Zeros. Vectors that straddle two cache lines take twice as long to load."""
    size = math.prod(shape)
    padded = np.zeros(size + WIDTH, np.float32)
    start = -padded.ctypes.data % (4 * WIDTH) // 4
    return padded[start : start + size].reshape(shape)


@inlined
def _split_exp(x: Lanes) -> tuple[Lanes, Lanes]:
    """A power of two p and a small y, with exp(x) = p (1 + y), for x <= 0."""
    x = maximum(x, -60.0)  # a product of such values with a probability is still a normal number
    twos, power = _whole_power_of_two(x * (1 / LN2) - 0.5)
    rest = x - twos * LN2
    return power, polynomial(rest, _EXPM1_SERIES) * rest


@inlined
def expm1(x: Lanes) -> Lanes:
    """exp(x) - 1 for x <= 0, to full relative precision near 0."""
    power, rest = _split_exp(x)
    return power * rest + (power - 1.0)


@inlined
def exp(x: Lanes) -> Lanes:
    """For x <= 0."""
    power, rest = _split_exp(x)
    return power * rest + power


@inlined
def split_log(x: Lanes) -> tuple[Lanes, Lanes]:
    """A whole number e and a small y, with log(x) = e log(2) + y."""
    exponent, mantissa = _split_about_one(x)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return exponent, polynomial(ratio * ratio, _ATANH_SERIES) * ratio


@inlined
def log(x: Lanes) -> Lanes:
    exponent, rest = split_log(x)
    return exponent * LN2 + rest


@inlined
def log1p(x: Lanes) -> Lanes:
    """log(1 + x), to full relative precision near 0."""
    ratio = x / (x + 2.0)
    return where_less(x * x, 0.08, polynomial(ratio * ratio, _ATANH_SERIES) * ratio, log(x + 1.0))


@inlined
def log_add(x: Lanes, y: Lanes) -> Lanes:
    """log(exp(x) + exp(y))."""
    larger = maximum(x, y)
    ratio = exp(minimum(x, y) - larger)
    return polynomial(ratio, _LOG1P_FIT) * ratio + larger


@inlined
def logistic(x: Lanes) -> Lanes:
    """1 / (1 + exp(-x))."""
    odds = exp(minimum(x, 0.0 - x))
    return where_less(x, 0.0, odds, 1.0) / (1.0 + odds)
