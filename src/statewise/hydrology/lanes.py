"""A number type for numba that holds many float32 values and works on all of them at once.

Arithmetic, comparisons, `max`, `min`, `abs`, `where`, and `math`'s `sqrt`, `exp`, `log` and `tanh` accept it, so
one function serves both a float and the lanes. The type is a plain LLVM vector, which LLVM splits into whatever
registers the processor has.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, overload, register_jitable, register_model, type_callable

from statewise.compute import Function

WIDTH = 64
Real: TypeAlias = Any
"""A float, or `WIDTH` of them side by side."""

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_FUSE = ("contract",)


class _Lanes(types.Type):
    pass


class _Mask(types.Type):
    pass


_lanes, _mask = _Lanes("Lanes"), _Mask("Mask")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))
register_model(_Mask)(lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(ir.IntType(1), WIDTH)))

_STEP_OPTIONS = {"error_model": "numpy", "forceinline": True, "_nrt": False}


def step(function: Function) -> Function:
    """Let kernels call a function, inlined, on floats or lanes. It stays a plain function for Python."""
    return register_jitable(**_STEP_OPTIONS)(function)


def where(condition: Any, chosen: Real, otherwise: Real) -> Real:
    """`chosen if condition else otherwise`, in a form that lanes can follow."""
    return chosen if condition else otherwise


def _spread(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """The value as lanes, copied into each if it is one number."""
    if kind == _lanes:
        return value
    single = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), single, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _define(function: Callable[..., Any], result: Any, emit: Callable[..., Any]) -> None:
    """Teach numba a function of two operands, of which at least one is lanes."""

    def typer(left: Any, right: Any) -> Any:
        numeric = all(isinstance(kind, _Lanes | types.Float | types.Integer) for kind in (left, right))
        return result if numeric and _lanes in (left, right) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_spread(context, builder, *pair) for pair in zip(signature.args, values, strict=True)))

    type_callable(function)(lambda context: typer)
    for operands in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
        lower_builtin(function, *operands)(lower)


def _define_unary(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda context: lambda value: _lanes if value == _lanes else None)
    lower_builtin(function, _Lanes)(lambda context, builder, signature, values: emit(builder, values[0]))


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, left, right: getattr(builder, name)(left, right, flags=_FUSE)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.fcmp_ordered(sign, left, right)


def _extreme(sign: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.select(builder.fcmp_ordered(sign, left, right), left, right)


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32"), [value])

    return emit


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _lanes, _arithmetic(_instruction))
    _define(getattr(operator, f"i{_name}"), _lanes, _arithmetic(_instruction))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _define(getattr(operator, _name), _mask, _comparison(_sign))
_define(max, _lanes, _extreme(">"))
_define(min, _lanes, _extreme("<"))
_define_unary(operator.neg, lambda builder, value: builder.fneg(value))
_define_unary(abs, _llvm("fabs"))
_define_unary(math.sqrt, _llvm("sqrt"))


@type_callable(where)
def _type_where(context: Any) -> Callable[..., Any]:
    return lambda condition, chosen, otherwise: (
        _lanes if _lanes in (chosen, otherwise) or condition == _mask else types.float64
    )


@lower_builtin(where, types.Any, types.Any, types.Any)
def _lower_where(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pairs = zip(signature.args[1:], values[1:], strict=True)
    if signature.return_type == _lanes:
        return builder.select(values[0], *(_spread(context, builder, kind, value) for kind, value in pairs))
    return builder.select(values[0], *(context.cast(builder, value, kind, types.float64) for kind, value in pairs))


def _row(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The address of a row. Rows are `WIDTH` float32 values or one float64, so their stride is a constant."""
    memory = signature.args[0]
    start = context.make_array(memory)(context, builder, values[0]).data
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(start, _FLOATS.as_pointer()) if memory.dtype == types.float32 else start, [row])


@intrinsic
def load(typing: Any, memory: Any, row: Any) -> Any:
    """A row of contiguous memory: lanes from float32 with `WIDTH` columns, a float from float64 with one."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_row(context, builder, signature, values), align=4)

    return (_lanes if memory.dtype == types.float32 else types.float64)(memory, row), emit


@intrinsic
def store(typing: Any, memory: Any, row: Any, value: Any) -> Any:
    """Write a row that `load` reads."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if memory.dtype == types.float32:
            written = _spread(context, builder, value, values[2])
        else:
            written = context.cast(builder, values[2], value, types.float64)
        builder.store(written, _row(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return types.none(memory, row, value), emit


@intrinsic(prefer_literal=True)
def load_rows(typing: Any, memory: Any, row: Any, count: Any) -> Any:
    """A tuple of consecutive rows. `count` must be a constant."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = _row(context, builder, signature, values)
        rows = [builder.load(builder.gep(first, [ir.IntType(32)(i)]), align=4) for i in range(count.literal_value)]
        return context.make_tuple(builder, signature.return_type, rows)

    kind = _lanes if memory.dtype == types.float32 else types.float64
    return types.UniTuple(kind, count.literal_value)(memory, row, count), emit


def _integers(value: int) -> Any:
    return _INTEGERS([value] * WIDTH)


@intrinsic
def _times_power_of_two(typing: Any, value: Any, rounded: Any) -> Any:
    """Add to the exponent the whole number that `rounded` holds in the low bits of its mantissa."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits, power = (builder.bitcast(each, _INTEGERS) for each in values)
        return builder.bitcast(builder.add(bits, builder.shl(power, _integers(23))), _FLOATS)

    return _lanes(value, rounded), emit


@intrinsic
def _split(typing: Any, value: Any) -> Any:
    """A positive number as (m, e) with value = m 2^e. m lies within a factor of root two of 1."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], _INTEGERS)
        root_half = 0x3F3504F3
        power = builder.ashr(builder.sub(bits, _integers(root_half)), _integers(23))
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(power, _integers(23))), _FLOATS)
        return context.make_tuple(builder, signature.return_type, [mantissa, builder.sitofp(power, _FLOATS)])

    return types.UniTuple(value, 2)(value), emit


def _on_lanes(function: Callable[..., Any]) -> Callable[[Function], None]:
    """Use the decorated approximation when `function` is called on lanes."""

    def register(approximation: Function) -> None:
        choose = lambda x: approximation if x == _lanes else None  # noqa: E731
        overload(function, jit_options=_STEP_OPTIONS, strict=False)(choose)

    return register


@_on_lanes(math.exp)
def _exp(x: Real) -> Real:
    # Adding 1.5 * 2^23 rounds to a whole number on any processor. The limits keep clear of slow subnormals.
    power = min(max(x * 1.4426950408889634, -100.0), 126.0)
    rounded = power + 12582912.0
    r = power - (rounded - 12582912.0)
    series = 1 + r * (0.693146856 + r * (0.24022238 + r * (0.0555089295 + r * (0.00967169794 + r * 0.00132186725))))
    return _times_power_of_two(series, rounded)


@_on_lanes(math.log)
def _log(x: Real) -> Real:
    mantissa, power = _split(x)
    s = (mantissa - 1) / (mantissa + 1)
    square = s * s
    return power * 0.6931471805599453 + s * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


@_on_lanes(math.tanh)
def _tanh(x: Real) -> Real:
    # Lambert's continued fraction keeps its relative accuracy near zero, where a day's rain over a store lies.
    bounded = min(max(x, -6.1), 6.1)
    s = bounded * bounded
    above = 34459425 + s * (4729725 + s * (135135 + s * (990 + s)))
    below = 34459425 + s * (16216200 + s * (945945 + s * (13860 + s * 45)))
    return bounded * above / below
