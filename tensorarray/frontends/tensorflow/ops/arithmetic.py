"""Elementwise arithmetic, comparisons and casts."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

import numpy as np

from ....base.dtypes import BOOL, FLOAT32, FLOAT64, INT32
from ....base.errors import ShapeError
from ....base.shape import broadcast
from ....graph.ir import Value
from ....graph.types import STRING
from ...matrices import conjugate
from ...table import OpTable
from ...unsupported import Unsupported
from ..call import Call

op = OpTable()

# Ops that are one of the graph's under another name.
_RENAMED = """Abs:abs ComplexAbs:abs Acos:arccos Acosh:arccosh Angle:angle Asin:arcsin Asinh:arcsinh
    Atan:arctan Atan2:arctan2 Atanh:arctanh BitwiseAnd:bitwise_and BitwiseOr:bitwise_or
    BitwiseXor:bitwise_xor Ceil:ceil Complex:complex Conj:conj Cos:cos Cosh:cosh Erf:erf Erfc:erfc
    Exp:exp Expm1:expm1 Floor:floor Greater:greater
    GreaterEqual:greater_equal Imag:imag Inv:reciprocal Invert:invert IsFinite:isfinite IsInf:isinf
    IsNan:isnan Less:less LessEqual:less_equal Lgamma:lgamma Log:log Log1p:log1p LogicalAnd:and
    LogicalNot:not LogicalOr:or Maximum:maximum Minimum:minimum Mod:fmod Mul:mul Neg:neg Pow:pow
    Real:real Reciprocal:reciprocal Rint:rint SelectV2:where Sigmoid:sigmoid Sign:sign Sin:sin
    Sinh:sinh Softplus:softplus Sqrt:sqrt Square:square Sub:sub Tan:tan Tanh:tanh
    TruncateMod:fmod"""


def _renamed(name: str, c: Call, *operands: Value) -> Value:
    return c(name, *operands)


for _pair in _RENAMED.split():
    op(_pair.partition(":")[0])(partial(_renamed, _pair.partition(":")[2]))

op("Round")(lambda c, x: x if x.dtype.kind in "iu" else c("rint", x))
op("Rsqrt")(lambda c, x: c("div", 1, c("sqrt", x)))
op("ApproximateEqual")(lambda c, x, y: c("less", c("abs", c("sub", x, y)), c["tolerance"]))
op("DivNoNan")(lambda c, x, y: unless_zero(c, y, c("div", x, y)))
op("MulNoNan")(lambda c, x, y: unless_zero(c, y, c("mul", x, y)))
op("Xdivy")(lambda c, x, y: unless_zero(c, x, c("div", x, y)))
op("Xlogy")(lambda c, x, y: unless_zero(c, x, c("mul", x, c("log", y))))
op("Xlog1py")(lambda c, x, y: unless_zero(c, x, c("mul", x, c("log1p", y))))
op("Bitcast")(lambda c, x: c("bitcast", x, dtype=c["type"]))


def unless_zero(c: Call, x: Value, result: Value) -> Value:
    """Return `result`, but 0 wherever `x` is 0, even if the result is NaN there."""
    return c("where", c("equal", x, 0), 0, result)


@op("Add AddV2")
def _add(c: Call, x: Value, y: Value) -> Value:
    if x.dtype == STRING and not x.is_array:
        return c("map_strings", c.like(x, ""), x, y, function="join", dtype=STRING)
    return c("add_arrays" if x.is_array else "add", x, y)


op("AddN AccumulateNV2")(lambda c, values: reduce(partial(_add, c), values))


@op("Div RealDiv")
def _divide(c: Call, x: Value, y: Value) -> Value:
    return c("trunc_div" if x.dtype.kind in "iu" else "div", x, y)


@op("TruncateDiv")
def _truncate_divide(c: Call, x: Value, y: Value) -> Value:
    return _divide(c, x, y) if x.dtype.kind in "iu" else c("trunc", c("div", x, y))


@op("FloorDiv")
def _floor_divide(c: Call, x: Value, y: Value) -> Value:
    """TensorFlow floors the rounded quotient, so 1 // 0.1 is 10, where NumPy gives 9."""
    return c("floor_div", x, y) if x.dtype.kind in "iu" else c("floor", c("div", x, y))


@op("FloorMod")
def _floor_modulo(c: Call, x: Value, y: Value) -> Value:
    """A float remainder of zero has the sign of `x`, where NumPy gives it that of `y`."""
    if x.dtype.kind in "iu":
        return c("mod", x, y)
    rest = c("fmod", x, y)
    signs_differ = c("not_equal", c("less", rest, 0), c("less", y, 0))
    return c("where", c("and", c("not_equal", rest, 0), signs_differ), c("add", rest, y), rest)


@op("ClipByValue")
def _clip(c: Call, x: Value, low: Value, high: Value) -> Value:
    """A limit that is NaN clips nothing, and of two crossed limits the lower one wins."""
    if x.dtype.kind == "c":
        parts = (_clip(c, *(c(part, z) for z in (x, low, high))) for part in ("real", "imag"))
        return c("complex", *parts)
    x = c("where", c("greater", x, high), high, x)
    return c("where", c("less", x, low), low, x)


@op("SquaredDifference")
def _squared_difference(c: Call, x: Value, y: Value) -> Value:
    difference = c("sub", x, y)
    return c("mul", conjugate(c, difference), difference)


@op("LeftShift RightShift")
def _shift(c: Call, x: Value, bits: Value) -> Value:
    bits = c.clamp(bits, 0, 8 * x.dtype.itemsize - 1)
    return c("left_shift" if c.node.op == "LeftShift" else "right_shift", x, bits)


@op("Equal NotEqual")
def _equal(c: Call, x: Value, y: Value) -> Value:
    name = "equal" if c.node.op == "Equal" else "not_equal"
    if c["incompatible_shape_error"]:
        return c(name, x, y)
    try:
        broadcast(x.shape, y.shape)
    except ShapeError:
        return c.b.constant(name == "not_equal")
    result = c(name, x, y)
    c.context.lenient.add(result)
    return result


@op("Select")
def _select(c: Call, condition: Value, x: Value, y: Value) -> Value:
    """A vector condition picks whole rows, which is not how broadcasting aligns it."""
    rank = y.rank if x.rank is None else x.rank
    if condition.rank in (1, None) and rank != 1 and (rank is None or condition.rank is None):
        ones = c("fill", [c("sub", _rank(c, x), _rank(c, condition))], c.b.constant(1))
        condition = c("reshape", condition, c("concat", c("shape", condition), ones, axis=0))
    elif condition.rank == 1 and rank:
        condition = c.b.index(condition, slice(None), *[None] * (rank - 1))
    result = c("where", condition, x, y)
    return result if rank is None else c.ranked(result, rank)


def _rank(c: Call, x: Value) -> Value:
    return c.b.dim(c("shape", x), 0)


@op("Cast")
def _cast(c: Call, x: Value) -> Value:
    target: np.dtype = c["DstT"]
    if x.dtype != target and STRING in (x.dtype, target):
        raise Unsupported("a cast of strings")
    if c["Truncate"] and target.kind not in "iub" and target.itemsize < x.dtype.itemsize:
        raise Unsupported("Truncate=True")
    if x.dtype.kind == "c" and target == BOOL:
        x = c("real", x)
    return x if x.dtype == target else c.cast(x, target)


@op("Bucketize")
def _bucketize(c: Call, x: Value) -> Value:
    dtype = FLOAT64 if x.dtype == FLOAT64 else FLOAT32  # Integers too are compared as float32.
    boundaries = c.b.constant(c["boundaries"], dtype)
    return c.cast(c("search_sorted", boundaries, c.cast(x, dtype), side="right"), INT32)


@op("BroadcastArgs")
def _broadcast_shapes(c: Call, first: Value, second: Value) -> Value:
    shapes = c.items(first), c.items(second)
    rank = max(map(len, shapes))
    columns = zip(*([c.like(first, 1)] * (rank - len(dims)) + dims for dims in shapes))
    dims = []
    for x, y in columns:
        x_is_one = c("equal", x, 1)
        fits = c("or", c("or", x_is_one, c("equal", y, 1)), c("equal", x, y))
        c("assert", fits, message=f"the shapes at {c.b.origin!r} do not broadcast")
        dims.append(x if y.as_dim == 1 or x is y else c("where", x_is_one, y, x))
    return c.cast(c.vector(*dims), first.dtype)


@op("BroadcastGradientArgs")
def _broadcast_axes(c: Call, first: Value, second: Value) -> list[Value]:
    return [
        c.cast(_summed_axes(c, own, other), first.dtype)
        for own, other in ((first, second), (second, first))
    ]


def _summed_axes(c: Call, own: Value, other: Value) -> Value:
    """Return the axes that broadcasting stretched, as a constant where the shapes settle it."""
    mine, theirs = c.b.scalars(own), c.b.scalars(other)
    if mine is not None and theirs is not None:
        rank = max(len(mine), len(theirs))
        dims: Any = [[1] * (rank - len(v)) + [x.as_dim for x in v] for v in (mine, theirs)]
        if dims[0] == dims[1] and None not in dims[0] and len(mine) == len(theirs):
            return c.vector()
        if all(isinstance(x, int) or y == 1 or (x and x == y) for x, y in zip(*dims)):
            return c.vector(*(axis for axis, dim in enumerate(dims[0]) if dim == 1))
    return c("broadcast_axes", own, other)
