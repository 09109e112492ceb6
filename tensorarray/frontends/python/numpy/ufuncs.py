"""Functions of each element. NumPy itself is asked for the dtypes that they work in."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ....base.dtypes import BOOL, INT64
from ....graph.ir import Value
from ... import formulas
from ..stand_ins import Scalar, known, present, value_of
from ..trace import Trace, current
from .array import as_array, as_value, result, shared
from .table import call, function

_SAME = """exp exp2 expm1 log log2 log10 log1p sqrt square hypot sin cos tan arcsin arccos arctan
    arctan2 sinh cosh tanh arcsinh arccosh arctanh minimum maximum copysign sign floor ceil trunc
    rint fmod bitwise_and bitwise_or bitwise_xor invert left_shift right_shift isnan isinf isfinite
    equal not_equal less less_equal greater greater_equal add""".split()
_RENAMED = {
    **{"subtract": "sub", "multiply": "mul", "divide": "div", "negative": "neg"},
    **{"absolute": "abs", "fabs": "abs", "conjugate": "conj", "float_power": "pow"},
}
_ON_FLAGS = {
    **dict.fromkeys(("add", "maximum", "fmax", "bitwise_or", "logical_or"), "or"),
    **dict.fromkeys(("multiply", "minimum", "fmin", "bitwise_and", "logical_and"), "and"),
    **dict.fromkeys(("bitwise_xor", "logical_xor"), "not_equal"),
    **dict.fromkeys(("invert", "logical_not"), "not"),
}
_KEEP_INTEGERS = ("floor", "ceil", "trunc", "conjugate")
_TESTS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


def _power(t: Trace, x: Value, y: Value) -> Value:
    exponent = y.constant.item() if y.constant is not None and y.rank == 0 else None
    if exponent == 2 or (exponent == 0.5 and x.dtype.kind == "f"):
        return t("square" if exponent == 2 else "sqrt", x)
    return t("pow", x, y)


def _past_nan(op: str, t: Trace, x: Value, y: Value) -> Value:
    if x.dtype.kind != "f":
        return t(op, x, y)
    return t("where", t("isnan", x), y, t("where", t("isnan", y), x, t(op, x, y)))


_COMPOSED: dict[str, Callable[..., Value]] = {
    "floor_divide": lambda t, x, y: formulas.divided(t, "floor_div", x, y, 0),
    "remainder": lambda t, x, y: formulas.divided(t, "mod", x, y, 0),
    "fmod": lambda t, x, y: formulas.divided(t, "fmod", x, y, 0),
    "power": _power,
    "logaddexp": formulas.log_add_exp,
    "fmax": partial(_past_nan, "maximum"),
    "fmin": partial(_past_nan, "minimum"),
    "positive": lambda _, x: x,
    "reciprocal": lambda t, x: t("reciprocal", x),
    "cbrt": lambda t, x: t("copysign", t("pow", t("abs", x), 1 / 3), x),
    "signbit": lambda t, x: t("less", t("copysign", t.like(x, 1), x), 0),
    "heaviside": lambda t, x, y: t("where", t("equal", x, 0), y, t("maximum", t("sign", x), 0)),
    "matmul": lambda t, x, y: t("matmul", x, y),
    **{name: lambda t, x: t("mul", x, math.pi / 180) for name in ("deg2rad", "radians")},
    **{name: lambda t, x: t("mul", x, 180 / math.pi) for name in ("rad2deg", "degrees")},
}


def _kind(item: Any) -> Any:
    """Return a dtype, or the type of a Python number, which yields to an array's dtype."""
    kind = item.kinds[0] if isinstance(item, Scalar) else type(item)
    return kind if kind in (int, float, complex) else item.dtype if hasattr(item, "dtype") else BOOL


def operands(*items: Any) -> list[Any]:
    used = map(present, items)
    return [
        x if isinstance(x, Scalar | int | float | complex | np.generic) else as_array(x)
        for x in used
    ]


def promoted(*items: Any) -> list[Value]:
    given = operands(*items)
    dtype = np.result_type(*(x() if isinstance(x, type) else x for x in map(_kind, given)))
    return [as_value(x, dtype) for x in given]


def _apply(name: str, *items: Any, dtype: Any = None) -> Any:
    t, ufunc, given = current(), getattr(np, name), operands(*items[: getattr(np, name).nin])
    if items[ufunc.nin :]:
        return call(name, *given, out=items[-1], dtype=dtype)
    kinds = list(map(_kind, given))
    if name in _TESTS and all(np.dtype(x).kind in "iub" and x != np.uint64 for x in kinds):
        kinds = [INT64 if x is int else x for x in kinds]  # It may lie outside the array's range.
    signature = (*[None] * ufunc.nin, None if dtype is None else np.dtype(dtype))
    *wanted, _ = ufunc.resolve_dtypes((*kinds, None), signature=signature)
    values = [as_value(x, BOOL if "logical" in name else own) for x, own in zip(given, wanted)]
    first = values[0]
    if first.dtype == BOOL and name in _ON_FLAGS:
        return result(t(_ON_FLAGS[name], *values))
    if first.dtype.kind in "iub" and name in (*_KEEP_INTEGERS, "isnan", "isinf", "isfinite"):
        flags = t("fill", t.dims(first), t.b.constant(name == "isfinite"))
        return result(first if name in _KEEP_INTEGERS else flags)
    if name in _TESTS and values[0].dtype != values[1].dtype:  # int64 with uint64.
        values = [t.cast(x, np.dtype(float)) for x in values]
    compute = _COMPOSED.get(name) or (lambda t, *x: t(_RENAMED.get(name, name), *x))
    return result(compute(t, *values))


def _outer(name: str, a: Any, b: Any) -> Any:
    b = as_array(b)
    return call(name, as_array(a)[(..., *[None] * b.ndim)], b)


for _name in {*_SAME, *_RENAMED, *_ON_FLAGS, *_COMPOSED}:
    function(_name)(partial(_apply, _name))
    if getattr(np, _name).nin == 2 and _name != "matmul":
        function(f"{_name}.outer")(partial(_outer, _name))
function("conj")(partial(_apply, "conjugate"))
function("divmod")(lambda x, y: (call("floor_divide", x, y), call("remainder", x, y)))


@function("where")
def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is None:
        return call("nonzero", condition)
    return result(current()("where", as_value(condition, BOOL), *promoted(x, y)))


@function("clip")
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for name, bounds in (("maximum", (a_min, min)), ("minimum", (a_max, max))):
        for bound in bounds:
            a = a if bound is None else call(name, a, bound)
    return a


@function("round around")
def round_(a: Any, decimals: int = 0) -> Any:
    a, scale = as_array(a), 10.0 ** abs(known(decimals))
    if a.dtype.kind in "iu" and decimals >= 0:
        return a.copy()
    rounded = call("rint", a * scale) / scale if decimals >= 0 else call("rint", a / scale) * scale
    return rounded.astype(a.dtype)


def _part(op: str, x: Any) -> Any:
    t, value = current(), as_value(x)
    if value.dtype.kind == "c":
        return result(t(op, value)) if op == "angle" else shared(t(op, value), as_array(x))
    if op == "angle":
        return call("arctan2", 0, x)
    return x if op == "real" else result(t.full_like(value, 0))


for _name in ("real", "imag", "angle"):
    function(_name)(partial(_part, _name))


@function("nan_to_num")
def nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    numbers = (None if number is None else value_of(number) for number in (nan, posinf, neginf))
    y = result(formulas.finite(current(), as_value(x), *numbers))
    if not copy:
        as_array(x)[...] = y
    return y if copy else x


@function("isclose")
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    a, b = as_array(a), operands(b)[0] * 1.0  # A difference of integers might wrap round.
    return (abs(a - b) <= atol + rtol * abs(b)) & call("isfinite", b) | (a == b)


@function("allclose")
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return call("all", isclose(a, b, rtol, atol)).item()


@function("sinc")
def sinc(x: Any) -> Any:
    y = np.pi * where(as_array(x) == 0, 1e-20, x)
    return call("sin", y) / y


@function("select")
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return default
