"""Elementwise arithmetic. The same ops serve tensors and plain numbers."""

from __future__ import annotations

import math
from functools import partial, reduce
from typing import Any

from ....base.dtypes import BOOL, FLOAT32, INT64, is_half
from ....base.errors import DTypeError
from ....graph.ir import Value
from ... import formulas
from ...imperative.values import List, known, number
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call
from ..dtypes import is_floating, result_type
from . import lists
from .arguments import in_full_precision

op = OpTable()
_INEXACT = """exp expm1 log log1p sqrt tanh sin cos tan sinh cosh sigmoid erf erfc lgamma reciprocal
    asin:arcsin acos:arccos atan:arctan asinh:arcsinh acosh:arccosh atanh:arctanh arcsin arccos
    arctan log2 log10 exp2 special_expit:sigmoid special_erf:erf"""
_EXACT = "neg negative:neg abs absolute:abs prim::abs:abs isnan isinf isfinite"
_PAIRS = """eq:equal ne:not_equal lt:less le:less_equal gt:greater ge:greater_equal greater less
    greater_equal less_equal not_equal fmod __lshift__:left_shift __rshift__:right_shift"""
_ON_BOOLS = {"add": "or", "mul": "and", "maximum": "or", "minimum": "and"}


def name_pairs(text: str) -> list[tuple[str, str]]:
    """Read words of the form `name:primitive`, or `name` where the two are the same."""
    return [(word.rpartition(":")[0] or word, word.rpartition(":")[2]) for word in text.split()]


def tensor_or_number(value: Value, *operands: Any) -> Any:
    """Return a result as a number if all its operands are numbers."""
    return value if any(isinstance(x, Value) for x in operands) else number(value)


def _unary(primitive: str, floats: bool, c: Call, x: Any, /) -> Any:
    return tensor_or_number(c(primitive, *c.alike(x, floats=floats)), x)


def binary(primitive: str, c: Call, x: Any, y: Any, /) -> Any:
    if primitive in ("equal", "not_equal") and (x is None or y is None):
        return (x is y) == (primitive == "equal")
    first, second = c.alike(x, y)
    if primitive in ("equal", "not_equal") and first is second and first.dtype.kind in "ib":
        if not isinstance(x, Value) and not isinstance(y, Value):
            return primitive == "equal"
    if first.dtype == BOOL:
        if primitive == "sub":
            raise DTypeError("bools cannot be subtracted; use ^ or ~")
        primitive = _ON_BOOLS.get(primitive, primitive)
    return tensor_or_number(c(primitive, first, second), x, y)


for _name, _op in name_pairs(_INEXACT):
    op(_name)(partial(_unary, _op, True))
for _name, _op in name_pairs(_EXACT):
    op(_name)(partial(_unary, _op, False))
for _name, _op in name_pairs(f"{_PAIRS} maximum minimum prim::max:maximum prim::min:minimum"):
    op(_name)(partial(binary, _op))
maximum, minimum = partial(binary, "maximum"), partial(binary, "minimum")


def _scaling(primitive: str, c: Call, x: Any, y: Any, *, floats: bool = False) -> Any:
    """Multiply or divide. PyTorch does not round a lone second operand to 16 bits first."""
    first, second = c.alike(x, y, floats=floats)
    dtype = first.dtype
    if is_half(dtype) and (not isinstance(y, Value) or (y.rank == 0 and y.dtype != dtype)):
        first, second = c.full_precision(first), c.value(y, FLOAT32)
    if primitive == "trunc_div" and is_floating(dtype):
        result = c("trunc", c("div", first, second))
    else:
        result = c("and" if dtype == BOOL and primitive == "mul" else primitive, first, second)
    return tensor_or_number(c.cast(result, dtype), x, y)


@op("mul multiply")
def mul(c: Call, x: Any, y: Any, /) -> Any:
    if isinstance(c.given[1], List):
        return lists.repeat(c, c.given[1], x)
    return _scaling("mul", c, x, y)


def _with_alpha(primitive: str, c: Call, x: Any, y: Any, alpha: Any) -> Any:
    if alpha == 1:
        return binary(primitive, c, x, y)
    dtype = result_type(x, y)
    first, second, factor = (c.full_precision(c.value(v, dtype)) for v in (x, y, alpha))
    return c.cast(binary(primitive, c, first, binary("mul", c, second, factor)), dtype)


@op("add")
def add(c: Call, x: Any, y: Any, /, alpha: Any = 1) -> Any:
    return _with_alpha("add", c, x, y, alpha)


@op("sym_sum")
def sum_of_sizes(c: Call, /, *terms: Any) -> Any:
    return reduce(partial(add, c), terms[0] if isinstance(terms[0], list) else terms)


@op("sub subtract")
def sub(c: Call, x: Any, y: Any, /, alpha: Any = 1) -> Any:
    return _with_alpha("sub", c, x, y, alpha)


@op("rsub")
def rsub(c: Call, x: Any, y: Any, /, alpha: Any = 1) -> Any:
    return sub(c, y, x, alpha)


@op("div divide true_divide")
def div(c: Call, x: Any, y: Any, /, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return _scaling("div", c, x, y, floats=True)
    if rounding_mode not in ("floor", "trunc"):
        raise Unsupported(f"rounding_mode={rounding_mode!r}")
    return _scaling(f"{rounding_mode}_div", c, x, y)


def _is_python(c: Call) -> bool:
    """Whether the node stands for a plain module's code, and not for TorchScript's."""
    return bool(c.node.attributes.get("is_python"))


def _are_plain_floats(x: Any, y: Any) -> bool:
    return not any(isinstance(v, Value) for v in (x, y)) and is_floating(result_type(x, y))


@op("floordiv floor_divide")
def floor_divide(c: Call, x: Any, y: Any, /) -> Any:
    if _are_plain_floats(x, y) and not _is_python(c):  # In TorchScript 1.0 // 0.1 is 10, not 9.
        return number(c("floor", c("div", *c.alike(x, y))))
    return _scaling("floor_div", c, x, y)


@op("remainder")
def remainder(c: Call, x: Any, y: Any, /) -> Any:
    if _are_plain_floats(x, y):  # TorchScript's own formula, which rounds unlike Python's.
        x, y = c.alike(x, y)
        return number(c("fmod", c("add", y, c("fmod", x, y)), y))
    return binary("mod", c, x, y)


@op("pow")
def power(c: Call, x: Any, y: Any, /) -> Any:
    floats = c.node.outputs[0].type.kind() == "FloatType"
    if _is_python(c) and not any(isinstance(v, Value) for v in (x, y)):
        fits = isinstance(y, int) and y >= 0
        if fits and isinstance(x, int):
            fits = y * math.log2(abs(x) or 1) < 63
        floats = floats and not fits  # In Python an int to such a power is an int.
    base, exponent = c.alike(x, y, floats=floats)
    if isinstance(y, int | float) and y in (2, 0.5):
        result = c("square" if y == 2 else "sqrt", base)
    elif isinstance(y, float) and y == -0.5:
        result = rsqrt(c, base)
    elif base.dtype == BOOL:
        result = c("or", base, c("not", exponent))
    elif base.dtype.kind == "i" and (exponent.constant is None or (exponent.constant < 0).any()):
        # To a negative power, 1 and -1 give what they do to its parity, and all others give 0.
        is_negative = c("less", exponent, 0)
        result = c("pow", base, c("where", is_negative, c("bitwise_and", exponent, 1), exponent))
        result = c("where", c("and", is_negative, c("not_equal", c("abs", base), 1)), 0, result)
    else:
        result = c("pow", base, exponent)
    return tensor_or_number(result, x, y)


@op("square")
def square(c: Call, x: Value, /) -> Value:
    return c("square", c.alike(x, 2)[0])


@op("sign sgn")
def sign(c: Call, x: Value, /) -> Value:
    if is_floating(x.dtype):
        return c("where", c("isnan", x), 0, c("sign", x))
    return x if x.dtype == BOOL else c("sign", x)


@op("angle")
def angle(c: Call, x: Value, /) -> Value:
    (x,) = c.alike(x, floats=True)
    return c("angle", c("add", x, 0) if is_floating(x.dtype) else x)  # -0.0 counts as positive.


@op("atan2 arctan2")
def atan2(c: Call, x: Any, y: Any, /) -> Any:
    return tensor_or_number(c("arctan2", *c.alike(x, y, floats=True)), x, y)


@op("hypot")
def hypot(c: Call, x: Value, y: Value, /) -> Value:
    return c("hypot", *c.alike(x, y, floats=True))


@op("rsqrt")
@in_full_precision
def rsqrt(c: Call, x: Value, /) -> Value:
    return c("div", 1, c("sqrt", *c.alike(x, floats=True)))


@op("logaddexp")
@in_full_precision
def logaddexp(c: Call, x: Value, y: Value, /) -> Value:
    return formulas.log_add_exp(c, *c.alike(x, y, floats=True))


def _rounded(primitive: str, c: Call, x: Any, /, decimals: Any = 0) -> Any:
    value = c.value(x)
    if is_floating(value.dtype) and known(decimals):
        scale = 10.0 ** abs(decimals)
        there, back = ("mul", "div") if decimals > 0 else ("div", "mul")
        scaled = c(primitive, c(there, c.full_precision(value), scale))
        value = c.cast(c(back, scaled, scale), value.dtype)
    elif is_floating(value.dtype):
        value = c(primitive, value)
    gives_int = c.node.outputs[0].type.kind() == "IntType"
    gives_int |= _is_python(c) and len(c.given) == 1 and not isinstance(x, Value)
    return tensor_or_number(c.cast(value, INT64) if gives_int else value, x)


for _name, _op in name_pairs("floor ceil trunc fix:trunc round:rint"):
    op(_name)(partial(_rounded, _op))


@op("frac")
def frac(c: Call, x: Value, /) -> Value:
    return c("sub", x, c("trunc", x))


@op("clamp clip clamp_min clamp_max")
def clamp(c: Call, x: Value, /, min: Any = None, max: Any = None) -> Value:
    x = c.value(x, result_type(x, *(bound for bound in (min, max) if bound is not None)))
    x = x if min is None else maximum(c, x, min)
    return x if max is None else minimum(c, x, max)


@op("lerp")
@in_full_precision
def lerp(c: Call, start: Value, end: Value, weight: Any, /) -> Value:
    """Measure from the nearer end, so that both ends are exact."""
    start, end, weight = c.alike(start, end, weight)
    is_early = c("less", c("abs", weight), 0.5)
    share = c("where", is_early, weight, c("sub", weight, 1))
    return c("add", c("where", is_early, start, end), c("mul", share, c("sub", end, start)))


@op("addcmul addcdiv")
@in_full_precision
def add_scaled(c: Call, x: Value, y: Value, z: Value, /, value: Any = 1) -> Value:
    x, y, z = c.alike(x, y, z)
    scaled = c("mul", y, c.value(value, x.dtype))
    return c(
        "add", x, c("mul", scaled, z) if "mul" in c.node.kind else c("div", c.inexact(scaled), z)
    )


@op("nan_to_num")
def nan_to_num(
    c: Call, x: Value, /, nan: Any = None, posinf: Any = None, neginf: Any = None
) -> Value:
    return formulas.finite(c, x, *(v if v is None else c.value(v) for v in (nan, posinf, neginf)))


@op("complex")
def make_complex(c: Call, real: Value, imaginary: Value, /) -> Value:
    return c("complex", real, imaginary)


@op("polar")
def from_polar(c: Call, length: Value, angle: Value, /) -> Value:
    return c("complex", *(c("mul", length, c(part, angle)) for part in ("cos", "sin")))
