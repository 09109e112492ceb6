"""Elementwise primitives, with XLA's answers where NumPy has none."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from ml_dtypes import bfloat16, finfo

from ....base.dtypes import BOOL, FLOAT64
from ....graph.ir import Value
from ....graph.types import is_float
from ... import formulas
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call

op = OpTable()

_ALIKE = (
    "abs add sub neg sign floor ceil exp exp2 expm1 log log1p sqrt square sin cos tan sinh cosh "
    "tanh erf erfc lgamma real imag conj complex"
)
_RENAMED = {
    **{name: name for name in _ALIKE.split()},
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "add_any": "add",
    "max": "maximum",
    "min": "minimum",
    "logistic": "sigmoid",
    "is_finite": "isfinite",
    "shift_left": "left_shift",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
_LOGICAL = {  # For flags, and for integers.
    "and": ("and", "bitwise_and"),
    "or": ("or", "bitwise_or"),
    "xor": ("not_equal", "bitwise_xor"),
    "not": ("not", "invert"),
}


def _plain(name: str, c: Call, *operands: Value) -> Value:
    if name == "conj":  # It also takes a real operand.
        operands = (c.cast(operands[0], c.dtype),)
    return c(name, *operands)


def _logical(names: tuple[str, str], c: Call, *operands: Value) -> Value:
    return c(names[c.dtype != BOOL], *operands)


for _primitive, _name in _RENAMED.items():
    op(_primitive)(partial(_plain, _name))
for _primitive, _names in _LOGICAL.items():
    op(_primitive)(partial(_logical, _names))

op("mul")(lambda c, x, y: c("mul", c.cast(x, c.dtype), c.cast(y, c.dtype)))
op("pow")(lambda c, x, y: c("pow", x, c.cast(y, x.dtype)))
op("rem")(lambda c, x, y: formulas.divided(c, "fmod", x, y, x))
op("rsqrt")(lambda c, x: c("reciprocal", c("sqrt", x)))
op("clamp")(lambda c, low, x, high: c.clamp(x, low, high))
op("bitcast_convert_type")(lambda c, x: c("bitcast", x, dtype=c.dtype))
op("lt_to")(lambda c, x, y: _sorts_before(c, x, y))
op("le_to")(lambda c, x, y: c("not", _sorts_before(c, y, x)))
op("eq_to")(lambda c, x, y: c("not", c("or", _sorts_before(c, x, y), _sorts_before(c, y, x))))
op("shift_right_logical")(lambda c, x, y: _shifted_right(c, x, y, "u"))
op("shift_right_arithmetic")(lambda c, x, y: _shifted_right(c, x, y, "i"))


def _sorts_before(c: Call, x: Value, y: Value) -> Value:
    """NaN is the largest."""
    return c("or", c("less", x, y), c("and", c("equal", x, x), c("not_equal", y, y)))


def _shifted_right(c: Call, x: Value, y: Value, kind: str) -> Value:
    dtype = np.dtype(f"{kind}{x.dtype.itemsize}")
    return c.cast(c("right_shift", c.cast(x, dtype), c.cast(y, dtype)), x.dtype)


@op("div")
def _div(c: Call, x: Value, y: Value) -> Value:
    if x.dtype.kind not in "iu":
        return c("div", x, y)
    return formulas.divided(c, "trunc_div", x, y, c("invert", c.like(x, 0)))


@op("integer_pow")
def _integer_power(c: Call, x: Value) -> Value:
    exponent = c.fixed(c["y"])
    result, square = c.full_like(x, 1) if exponent == 0 else None, x
    for bit in reversed(f"{abs(exponent):b}"):
        if bit == "1":
            result = square if result is None else c("mul", result, square)
        square = c("mul", square, square)
    assert result is not None
    return c("reciprocal", result) if exponent < 0 else result


@op("cbrt")
def _cube_root(c: Call, x: Value) -> Value:
    wide = c.cast(x, FLOAT64)
    return c.cast(c("copysign", c("pow", c("abs", wide), 1 / 3), wide), x.dtype)


@op("round")
def _round(c: Call, x: Value) -> Value:
    if c["rounding_method"].name == "TO_NEAREST_EVEN":
        return c("rint", x)
    whole = c("trunc", x)
    is_far = c("greater_equal", c("abs", c("sub", x, whole)), 0.5)
    return c("where", is_far, c("add", whole, c("sign", x)), whole)


@op("select_n")
def _select(c: Call, which: Value, *cases: Value) -> Value:
    result = cases[0]
    for position, case in enumerate(cases[1:], 1):
        chosen = which if which.dtype == BOOL else c("greater_equal", which, position)
        result = c("where", c.spread(chosen, range(c.rank(which)), c.rank(case)), case, result)
    return result


@op("convert_element_type")
def _convert(c: Call, x: Value) -> Value:
    """A float that an integer cannot hold saturates, and NaN becomes 0."""
    dtype = c.dtype
    if dtype.kind not in "iu" or not (is_float(x.dtype) or x.dtype.kind == "c"):
        return c.cast(x, dtype)
    x, limits = c.full_precision(c("real", x) if x.dtype.kind == "c" else x), np.iinfo(dtype)
    is_high = c("greater_equal", x, float(limits.max))
    inside = c("where", c("or", is_high, c("isnan", x)), 0, c("maximum", x, float(limits.min)))
    return c("where", is_high, limits.max, c.cast(inside, dtype))


@op("reduce_precision")
def _reduce_precision(c: Call, x: Value) -> Value:
    for dtype in map(np.dtype, (np.float16, bfloat16, np.float32, np.float64)):
        if (finfo(dtype).nexp, finfo(dtype).nmant) == (c["exponent_bits"], c["mantissa_bits"]):
            return c.cast(c.cast(x, dtype), x.dtype)
    raise Unsupported("a precision that no dtype has")


@op("nextafter")
def _next_after(c: Call, x: Value, y: Value) -> Value:
    """Floats of one sign are in the order of their bits."""
    bits = c("bitcast", x, dtype=np.dtype(f"i{x.dtype.itemsize}"))
    grows = c("equal", c("less", x, y), c("greater", x, 0))
    moved = c("bitcast", c("where", grows, c("add", bits, 1), c("sub", bits, 1)), dtype=x.dtype)
    least = c("copysign", c("bitcast", c.like(bits, 1), dtype=x.dtype), y)
    result = c("where", c("equal", x, y), y, c("where", c("equal", x, 0), least, moved))
    return c("where", c("or", c("isnan", x), c("isnan", y)), math.nan, result)


@op("erf_inv")
def _inverse_erf(c: Call, x: Value) -> Value:
    """Winitzki's estimate has three digits, and each step of Halley's method triples them."""
    size = c("abs", c.cast(x, FLOAT64))
    rest, shape = c("sub", 1, size), 0.147
    log = c("add", c("log1p", size), c("log1p", c("neg", size)))
    middle = c("add", c("mul", log, 0.5), 2 / (math.pi * shape))
    root = c("sqrt", c("sub", c("square", middle), c("div", log, shape)))
    y: Any = c("sqrt", c("maximum", c("sub", root, middle), 0))
    for _ in range(3 if x.dtype == FLOAT64 else 2):
        near, far = c("sub", c("erf", y), size), c("sub", rest, c("erfc", y))
        slope = c("mul", c("exp", c("neg", c("square", y))), 2 / math.sqrt(math.pi))
        error = c("where", c("less", size, 0.5), near, far)
        y = c("sub", y, c("div", error, c("add", slope, c("mul", y, error))))
    return c("copysign", c.cast(c("where", c("equal", rest, 0), math.inf, y), x.dtype), x)
