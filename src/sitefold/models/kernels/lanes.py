"""Eight float64 values that kernels handle as one, in the processor's vector registers.

Numba vectorises only long loops without calls. The likelihoods need the opposite: exp and log, on the four
rows of a patient or the sixteen nodes of a cluster. LLVM maps these lanes onto whatever width the processor
has.

Nothing here checks bounds. A load or store covers `WIDTH` values, so arrays come from `padded`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from sitefold.kernel_cache import cached
from sitefold.models.kernels.memory import WIDTH

types: Any = numba.types  # Its stubs leave out pointers.

# Types that exist only inside kernels.
Lanes = Any
Pointer = Any

_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_INDEX = ir.IntType(32)
# Without Numba's runtime these kernels allocate nothing, and threads do not contend for reference counts.
_OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def lane_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, for code that uses lanes. Sums keep their order, which `exp` relies on."""
    return cast(Function, cached(numba.njit(function, nogil=True, **_OPTIONS)))


def lane_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of a `lane_kernel`, not callable from Python."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType("Lanes")
_pointer = types.CPointer(types.float64)
register_model(_LanesType)(lambda manager, type_: models.PrimitiveModel(manager, type_, _FLOATS))


def _instruction(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a function of an IR builder and IR values callable from kernels. Numbers spread over the lanes."""

    def define(build: Callable[..., Any]) -> Callable[..., Any]:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = zip(cgutils.unpack_tuple(builder, values[0]), signature.args[0], arguments, strict=True)
            value = build(builder, *(_convert(context, builder, *each) for each in given))
            return context.get_dummy_value() if value is None else value

        def resolve(typing_context: Any, *given: Any) -> Any:
            return result(types.StarArgTuple.from_types(given)), generate

        return cast(Callable[..., Any], intrinsic(resolve))

    return define


def _convert(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    if isinstance(given, types.Array):
        return context.make_array(given)(context, builder, value).data
    if wanted == _lanes and given != _lanes:
        number = context.cast(builder, value, given, types.float64)
        first = builder.insert_element(_FLOATS(ir.Undefined), number, _INDEX(0))
        return _shuffle(builder, first, [0] * WIDTH)
    return context.cast(builder, value, given, wanted)


def _shuffle(builder: Any, value: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.VectorType(_INDEX, len(order))(order))


def _overload(name: str, function: Any) -> None:
    def resolve(left: Any, right: Any) -> Any:
        return _lanes if _lanes in (left, right) else None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = zip(values, signature.args, strict=True)
        return getattr(builder, name)(*(_convert(context, builder, *each, _lanes) for each in given))

    type_callable(function)(lambda context: resolve)
    for pair in [(_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)]:
        lower_builtin(function, *pair)(generate)


for _name, _operator in [("fadd", "add"), ("fsub", "sub"), ("fmul", "mul"), ("fdiv", "truediv")]:
    _overload(_name, getattr(operator, _operator))
    _overload(_name, getattr(operator, "i" + _operator))


@_instruction(_pointer, _pointer)
def pointer(builder: Any, array: Any) -> Any:
    return array


@_instruction(_pointer, _pointer, types.intp)
def column(builder: Any, addresses: Any, index: Any) -> Any:
    """The start of a column, from an array of addresses."""
    return builder.inttoptr(builder.load(builder.gep(addresses, [index])), ir.DoubleType().as_pointer())


@_instruction(_lanes, _pointer, types.intp)
def load(builder: Any, values: Any, index: Any) -> Any:
    """values[index : index + WIDTH], of floats or booleans."""
    vector = ir.VectorType(values.type.pointee, WIDTH)
    loaded = builder.load(builder.bitcast(builder.gep(values, [index]), vector.as_pointer()), align=1)
    return loaded if vector == _FLOATS else builder.uitofp(loaded, _FLOATS)


@_instruction(types.none, _pointer, types.intp, _lanes)
def store(builder: Any, values: Any, index: Any, lanes: Any) -> None:
    builder.store(lanes, builder.bitcast(builder.gep(values, [index]), _FLOATS.as_pointer()), align=1)


@_instruction(_lanes, _lanes)
def filled(builder: Any, value: Any) -> Any:
    return value


@_instruction(_lanes, _lanes)
def counting(builder: Any, first: Any) -> Any:
    """first, first + 1, ..."""
    return builder.fadd(first, _FLOATS([float(lane) for lane in range(WIDTH)]))


@_instruction(_lanes, _lanes, _lanes)
def below(builder: Any, left: Any, right: Any) -> Any:
    """1 where left < right, else 0."""
    return builder.select(builder.fcmp_ordered("<", left, right), _FLOATS(1.0), _FLOATS(0.0))


@_instruction(_lanes, _lanes, _lanes)
def larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), right, left)


@_instruction(_lanes, _lanes, _lanes)
def clip(builder: Any, value: Any, bound: Any) -> Any:
    """The value, held between -bound and bound."""
    value = builder.select(builder.fcmp_ordered(">", value, bound), bound, value)
    return builder.select(builder.fcmp_ordered("<", value, builder.fneg(bound)), builder.fneg(bound), value)


@_instruction(types.float64, _lanes)
def total(builder: Any, value: Any) -> Any:
    while (half := value.type.count // 2) > 0:
        low, high = list(range(half)), list(range(half, 2 * half))
        value = builder.fadd(_shuffle(builder, value, low), _shuffle(builder, value, high))
    return builder.extract_element(value, _INDEX(0))


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """Estrin's scheme: its chain of dependent steps is a third as long as Horner's."""
    terms = [_FLOATS(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        odd_one = terms[len(terms) // 2 * 2 :]
        terms = [builder.fadd(low, builder.fmul(high, x)) for low, high in pairs] + odd_one
        x = builder.fmul(x, x)
    return terms[0]


@_instruction(_lanes, _lanes)
def exp(builder: Any, x: Any) -> Any:
    """exp(x) for |x| < 700, as 2^k exp(r) with |r| <= log(2) / 2."""
    rounder = _FLOATS(1.5 * 2.0**52)  # Adding it leaves the nearest integer in the low bits.
    shifted = builder.fadd(builder.fmul(x, _FLOATS(1 / math.log(2))), rounder)
    whole = builder.fsub(shifted, rounder)
    for piece in (0.6931471803691238, 1.9082149292705877e-10):  # log(2), split so that the product is exact
        x = builder.fsub(x, builder.fmul(whole, _FLOATS(piece)))
    power = builder.shl(builder.add(builder.bitcast(shifted, _BITS), _BITS(1023)), _BITS(52))
    series = _polynomial(builder, x, [1 / math.factorial(order) for order in range(13)])
    return builder.fmul(series, builder.bitcast(power, _FLOATS))


@_instruction(_lanes, _lanes)
def log(builder: Any, x: Any) -> Any:
    """log(x) for normal x > 0, as k log(2) + 2 atanh((m - 1) / (m + 1)) with m near 1."""
    bits = builder.bitcast(x, _BITS)
    whole = builder.ashr(builder.sub(bits, builder.bitcast(_FLOATS(math.sqrt(0.5)), _BITS)), _BITS(52))
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(whole, _BITS(52))), _FLOATS)
    ratio = builder.fdiv(builder.fsub(mantissa, _FLOATS(1.0)), builder.fadd(mantissa, _FLOATS(1.0)))
    series = _polynomial(builder, builder.fmul(ratio, ratio), [2 / (2 * order + 1) for order in range(10)])
    doublings = builder.fmul(builder.sitofp(whole, _FLOATS), _FLOATS(math.log(2)))
    return builder.fadd(doublings, builder.fmul(ratio, series))
