"""Arithmetic, comparisons, logic and casts, element by element."""

from __future__ import annotations

from functools import partial, reduce

import numpy as np

from ....base.dtypes import FLOAT32, FLOAT64
from ....graph.ir import Value
from ....graph.types import STRING
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call, never_negative
from ..protos import decode_dtype

op = OpTable()


def _namesakes(names: str) -> dict[str, str]:
    return {name: name.lower() for name in names.split()}


_UNARY = {
    **_namesakes("Abs Neg Sign Not IsNaN Ceil Floor Reciprocal"),
    **_namesakes("Exp Expm1 Log Log1p Sqrt Sin Cos Tan Sinh Cosh"),
    **{f"A{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "Round": "rint",
    "BitwiseNot": "invert",
}
_BINARY = {
    **_namesakes("Add Sub Mul And Or Equal Less Greater"),
    "LessOrEqual": "less_equal",
    "GreaterOrEqual": "greater_equal",
    "Xor": "not_equal",
    "BitwiseAnd": "bitwise_and",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
}


def _aligned(c: Call, x: Value, y: Value) -> Value:
    """Before opset 7, `axis` says where among the axes of `x` those of `y` begin."""
    if not c["broadcast"] or c["axis"] is None:
        return y
    return c.b.index(y, ..., *[None] * (c.rank(x) - c.axis(x, c["axis"]) - c.rank(y)))


def _is_integer(x: Value) -> bool:
    return x.dtype.kind in "iu"


op(" ".join(_UNARY))(lambda c, x: c(_UNARY[c.node.op], x))
op(" ".join(_BINARY))(lambda c, x, y: c(_BINARY[c.node.op], x, _aligned(c, x, y)))
op("Max")(lambda c, *xs: reduce(partial(c, "maximum"), xs))
op("Min")(lambda c, *xs: reduce(partial(c, "minimum"), xs))
op("Div")(lambda c, x, y: c("trunc_div" if _is_integer(x) else "div", x, _aligned(c, x, y)))
op("Mod")(lambda c, x, y: c("fmod" if c["fmod"] else "mod", x, y))
op("Erf")(lambda c, x: c.cast(c("erf", c.cast(x, FLOAT64) if _is_integer(x) else x), x.dtype))
op("BitCast")(lambda c, x: c("bitcast", x, dtype=decode_dtype(c["to"])))


def _is_from_a_spectrum(x: Value) -> bool:
    while node := x.made_by("index", "take", "transpose", "reshape", "stack", "cast"):
        x = node.inputs[-1 if node.op.name == "stack" else 0]
    return bool((node := x.made_by("imag")) and node.inputs[0].made_by("fft"))


@op("Where")
def _where(c: Call, condition: Value, x: Value, y: Value) -> Value:
    """PyTorch exports a phase as `where(imag > 0, atan + pi, atan - pi)` where real < 0.

    That is -pi at an `imag` of exactly 0, as the first bin of a real signal has, though the model
    was trained on +pi. onnxruntime has rounding noise there, and so mostly gives +pi too.
    """
    test, turned = condition.made_by("greater"), x.made_by("add")
    angle = turned and turned.inputs[0].made_by("arctan")
    ratio = angle and angle.inputs[0].made_by("div")
    if test and ratio and ratio.inputs[0] is test.inputs[0] and _is_from_a_spectrum(test.inputs[0]):
        condition = c("greater_equal", *test.inputs)
    return c("where", condition, x, y)


@op("Sum Mean")
def _total(c: Call, *terms: Value) -> Value:
    total = reduce(partial(c, "add"), map(c.full_precision, terms))
    return c.cast(c("div", total, len(terms)) if c.node.op == "Mean" else total, terms[0].dtype)


@op("BitShift")
def _shift(c: Call, x: Value, y: Value) -> Value:
    return c(c.choice("direction", {"LEFT": "left_shift", "RIGHT": "right_shift"}), x, y)


def _fits(y: Value, dtype: np.dtype) -> bool:
    """Whether a cast to `dtype` is sure to leave `y` as it is."""
    if y.constant is None:
        return y.dtype == dtype
    with np.errstate(all="ignore"):
        return np.array_equal(y.constant.astype(dtype).astype(y.dtype), y.constant)


@op("Pow")
def _power(c: Call, x: Value, y: Value) -> Value:
    y = _aligned(c, x, y)
    if (node := y.made_by("weight")) and y.rank == 0 and node.attributes["contents"] == 2:
        c.b.fix(y)  # Exporters spell a square so, and a general power is many times as slow.
    if y.rank == 0 and y.constant is not None and y.constant == 2:
        return c("square", x)
    if _is_integer(x) and _is_integer(y):
        if never_negative(y):
            return c("pow", x, c.cast(y, x.dtype))
        # A negative power is a fraction, which rounds to 0, unless the base is 1 or -1.
        is_fraction = c("and", c("less", y, 0), c("not_equal", c("abs", x), 1))
        return c("where", is_fraction, 0, c("pow", x, c.cast(c("abs", y), x.dtype)))
    dtype = x.dtype if not _is_integer(x) and _fits(y, x.dtype) else FLOAT64
    return c.cast(c("pow", c.cast(x, dtype), c.cast(y, dtype)), x.dtype)


@op("Clip")
def _clip(c: Call, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    for name, bound in (
        ("maximum", c.operand(low, "min", FLOAT32)),
        ("minimum", c.operand(high, "max", FLOAT32)),
    ):
        x = c(name, x, c.cast(c.scalar(bound), x.dtype)) if bound else x
    return x


@op("IsInf")
def _is_infinite(c: Call, x: Value) -> Value:
    result = c("isinf", x)
    for name, other_side in (("detect_positive", "less"), ("detect_negative", "greater")):
        result = result if c[name] else c("and", result, c(other_side, x, 0))
    return result


@op("Cast CastLike", ignores="saturate round_mode")  # They concern only 8-bit floats.
def _cast(c: Call, x: Value, like: Value | None = None) -> Value:
    dtype = like.dtype if like else decode_dtype(c["to"])
    if (dtype == STRING) == (x.dtype == STRING):
        return c.cast(x, dtype)
    if x.dtype == STRING and dtype.kind in "iuf":
        function = "float" if dtype.kind == "f" else "integer"
        return c("map_strings", x, function=function, dtype=dtype)
    if _is_integer(x):
        return c("map_strings", x, function="decimal", dtype=STRING)
    raise Unsupported(
        f"a cast between strings and {(dtype if x.dtype == STRING else x.dtype).name}"
    )


@op("StringConcat")
def _join_strings(c: Call, x: Value, y: Value) -> Value:
    return c("map_strings", c.like(x, b""), x, y, function="join", dtype=STRING)


@op("Shrink")
def _shrink(c: Call, x: Value) -> Value:
    wide = c.cast(x, FLOAT64) if _is_integer(x) else c.full_precision(x)
    upper = c("where", c("greater", wide, c["lambd"]), c("sub", wide, c["bias"]), 0)
    return c.cast(
        c("where", c("less", wide, -c["lambd"]), c("add", wide, c["bias"]), upper), x.dtype
    )
