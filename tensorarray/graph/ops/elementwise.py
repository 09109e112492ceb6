"""Ops that act on each element, broadcasting their operands. Operands share one dtype."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...base.errors import DTypeError
from ...base.shape import broadcast
from ..emitter import Emitter
from ..expression import dtype_source
from ..ir import Node, Op, Value
from ..types import BOOL, INT64, STRING, TensorType
from . import complexes, scalars, sizes
from .rules import Loops, Tensor, common_dtype, without_cast
from .scalars import Form, instruction, library, of_floats, rounding, routine

_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1, "floor_div": 1, "and": True, "or": False}
_SYMMETRIC = {"add", "mul", "and", "or"}
_ON_EQUAL_SIZES = {
    "equal": True,
    "less_equal": True,
    "greater_equal": True,
    "not_equal": False,
    "less": False,
    "greater": False,
}


def _is_neutral(name: str, value: Value) -> bool:
    """Whether the op gives its other operand back, bit for bit."""
    if not value.made_by("constant") or not _is_all(value, _NEUTRAL[name]):
        return False
    if value.dtype.kind in "iub":
        return True
    if name == "floor_div" or value.dtype.kind == "c":  # 1 * (inf + 0j) has a NaN in it.
        return False
    # Adding 0.0 turns -0.0 into 0.0; adding -0.0 changes nothing.
    return name in ("mul", "div") or bool(np.signbit(np.asarray(value.constant))) == (name == "add")


def _is_all(value: Value, number: Any) -> bool:
    constant = value.constant
    return constant is not None and constant.ndim == 0 and bool(constant == number)


def _simplify(name: str, b: Emitter, *operands: Value) -> Value | None:
    if len(operands) == 2:
        x, y = operands
        if name in _NEUTRAL and _is_neutral(name, y):
            return x
        if name in _SYMMETRIC and _is_neutral(name, x):
            return y
        if x.symbol and x.symbol == y.symbol and (x is y or (x.is_size and y.is_size)):
            if name in _ON_EQUAL_SIZES:
                return b.constant(_ON_EQUAL_SIZES[name])
            if name in ("minimum", "maximum"):
                return x
        for size, other in ((x, y), (y, x)):
            if name == "maximum" and size.is_size and _is_all(other, 0):
                return size
            if name == "minimum" and size.is_size and size.symbol and other.rank == 0:
                wider = other.made_by("maximum")
                if wider and any(v.is_size and v.symbol == size.symbol for v in wider.inputs):
                    return size
        if name == "less" and x.is_size and _is_all(y, 0):
            return b.constant(False)
        # Exporters test each size for -1, which would hide that it is a size.
        if name == "equal" and (x.is_size or (x.symbol and x.dtype == INT64)) and _is_all(y, -1):
            return b.constant(False)
    return sizes.item_by_item(b, name, operands)


def _op(
    name: str,
    source: str,
    form: Form,
    result: Callable[[np.dtype], np.dtype] = lambda dtype: dtype,
    refusal: tuple[Form, str] | None = None,
) -> Op:
    """`form` is for real elements. `refusal` tests the last operand's integers, and says why."""

    def infer(*operands: Value) -> TensorType:
        shape = broadcast(*[operand.type.shape for operand in operands])
        return TensorType(result(common_dtype(*operands)), shape)

    def loops(n: Loops, *operands: Tensor) -> Tensor:
        dtype = operands[0].dtype
        if refusal and dtype.kind in "iu":
            n.check_all(n.map(partial(refusal[0], n), operands[-1]), "model", refusal[1])
        own = complexes.FORMS.get(name, form) if dtype.kind == "c" else form
        items = n.map(lambda *items: n.as_data(own(n, *items)), *map(n.widened, operands))
        return n.astype(items, result(dtype))

    operands = "x y" if "{y}" in source else "x"
    return Op(
        name, operands, infer, source, partial(_simplify, name), elementwise=True, loops=loops
    )


def _numpy(name: str, form: Form, *options: Any) -> Op:
    arguments = "{x}, {y}" if getattr(getattr(np, name), "nin", 1) == 2 else "{x}"
    return _op(name, f"np.{name}({arguments})", form, *options)


def _bool(_dtype: np.dtype) -> np.dtype:
    return BOOL


def _real_part(dtype: np.dtype) -> np.dtype:
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def _where_type(condition: Value, x: Value, y: Value) -> TensorType:
    if condition.dtype != BOOL:
        raise DTypeError(f"a condition must be bool, but it is {condition.type}")
    return TensorType(common_dtype(x, y), broadcast(condition.shape, x.shape, y.shape))


def _simplify_where(b: Emitter, condition: Value, x: Value, y: Value) -> Value | None:
    if condition.made_by("constant") and condition.rank == x.rank == y.rank == 0:
        return x if condition.constant else y
    return sizes.item_by_item(b, "where", (condition, x, y))


def _cast_type(x: Value, *, dtype: np.dtype) -> TensorType:
    common_dtype(x)
    return TensorType(np.dtype(dtype), x.shape)


def _simplify_cast(b: Emitter, x: Value, *, dtype: np.dtype) -> Value | None:
    if x.dtype == dtype:
        return x
    if without_cast(x) is not x:
        return b("cast", without_cast(x), dtype=dtype)
    return sizes.item_by_item(b, "cast", (x,), dtype=dtype) if np.dtype(dtype).kind == "i" else None


def _cast_source(node: Node, x: str) -> str:
    (operand,), result = node.inputs, node.output
    target = dtype_source(result.dtype)
    if operand.dtype.kind == "c" and result.dtype.kind not in "cb":
        x = f"np.real({x})"
    if operand.rank:
        return f"{x}.astype({target})"
    is_counter = without_cast(result) is operand or operand.is_size
    if operand.rank == 0 and is_counter and result.dtype != STRING and result.dtype.itemsize > 2:
        return f"{target}({x})"
    return f"rt.cast({x}, {target})"


_IN_LIBM = (
    "exp2 log2 log10 sin cos tan arcsin arccos arctan sinh cosh arcsinh arccosh arctanh arctan2"
)
_DIVISOR = (lambda n, y: n.not_(n.equal(y, 0)), "integer division by zero")
_EXPONENT = (lambda n, y: y >= 0, "Integers to negative integer powers are not allowed")

OPS = [
    *(_numpy(name, library(name.replace("arc", "a"))) for name in _IN_LIBM.split()),
    *(_numpy(name, routine(name)) for name in ("exp", "expm1", "log", "log1p", "tanh", "hypot")),
    *(_numpy(name, instruction(name)) for name in ("sqrt", "minimum", "maximum", "copysign")),
    *(_numpy(name, rounding(name)) for name in ("floor", "ceil", "trunc", "rint")),
    *(_numpy(f"bitwise_{name}", instruction(name)) for name in ("and", "or", "xor")),
    *(_numpy(f"{side}_shift", scalars.shift(f"shift_{side}")) for side in ("left", "right")),
    _numpy("square", lambda n, x: x * x),
    _numpy("reciprocal", scalars.reciprocal),
    _numpy("sign", scalars.sign),
    _numpy("fmod", scalars.fmod),
    _numpy("invert", lambda n, x: x ^ n.cast(-1, x.dtype)),
    _numpy("conj", lambda n, x: x),
    _numpy("abs", instruction("abs"), _real_part),
    _numpy("real", lambda n, x: x, _real_part),
    _numpy("imag", lambda n, x: n.cast(0, x.dtype), _real_part),
    _numpy("angle", lambda n, x: n.library("atan2", 0, n.cast(x, float)), _real_part),
    _numpy("isnan", of_floats(lambda n, x: n.not_(n.equal(x, x)), False), _bool),
    _numpy("isinf", of_floats(lambda n, x: n.equal(abs(x), math.inf), False), _bool),
    _numpy("isfinite", of_floats(lambda n, x: abs(x) < math.inf, True), _bool),
    _op("sigmoid", "rt.sigmoid({x})", routine("sigmoid")),
    _op("softplus", "rt.softplus({x})", routine("softplus")),
    _op("erf", "rt.erf({x})", scalars.erf),
    _op("erfc", "rt.erfc({x})", library("erfc")),
    _op("lgamma", "rt.lgamma({x})", library("lgamma")),
    _op("neg", "-{x}", instruction("neg")),
    _op("add", "{x} + {y}", instruction("add")),
    _op("sub", "{x} - {y}", instruction("sub")),
    _op("mul", "{x} * {y}", instruction("mul")),
    _op("div", "{x} / {y}", instruction("div")),  # For floats and complex numbers.
    _op("floor_div", "rt.floor_div({x}, {y})", scalars.floor_div, refusal=_DIVISOR),
    _op("trunc_div", "rt.trunc_div({x}, {y})", scalars.trunc_div, refusal=_DIVISOR),
    # Takes the divisor's sign; `fmod` takes the dividend's.
    _op("mod", "rt.mod({x}, {y})", scalars.mod, refusal=_DIVISOR),
    _op("pow", "np.power({x}, {y})", scalars.power, refusal=_EXPONENT),
    _op(
        "complex",
        "rt.make_complex({x}, {y})",
        lambda n, x, y: n.pair(x, y),
        lambda dtype: np.result_type(dtype, 1j),
    ),
    _op("equal", "{x} == {y}", instruction("equal"), _bool),
    _op("not_equal", "{x} != {y}", instruction("not_equal"), _bool),
    _op("less", "{x} < {y}", instruction("less"), _bool),
    _op("less_equal", "{x} <= {y}", instruction("less_equal"), _bool),
    _op("greater", "{x} > {y}", lambda n, x, y: x > y, _bool),
    _op("greater_equal", "{x} >= {y}", lambda n, x, y: x >= y, _bool),
    _op("and", "{x} & {y}", instruction("and"), _bool),
    _op("or", "{x} | {y}", instruction("or"), _bool),
    _op("not", "np.logical_not({x})", lambda n, x: n.equal(x, 0), _bool),
    Op(
        "where",
        "condition x y",
        _where_type,
        "np.where({condition}, {x}, {y})",
        _simplify_where,
        elementwise=True,
        loops=lambda n, *operands: n.map(n.where, *operands),
    ),
    Op(
        "cast",
        "x",
        _cast_type,
        _cast_source,
        _simplify_cast,
        elementwise=True,
        loops=lambda n, x, dtype: n.with_items(x, n.astype(n.elements(x), dtype)),
        any_rank=True,
    ),
]
