"""Ops that act on each element, broadcasting their operands. Operands share one dtype."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ...base.dtypes import BOOL, INT64
from ...base.errors import DTypeError
from ...base.shape import broadcast
from ..emitter import Emitter
from ..expression import dtype_source
from ..ir import Node, Op, Value
from ..types import STRING, TensorType
from . import sizes
from .rules import broadcast_axes, common_dtype, without_cast

_elementwise = partial(Op, elementwise=True, axes=broadcast_axes)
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
            if name in ("maximum", "minimum") and size.is_size and _is_all(other, 0):
                return size if name == "maximum" else other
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


def _op(name: str, source: str, result: Callable[[np.dtype], np.dtype] = np.dtype) -> Op:
    def infer(*operands: Value) -> TensorType:
        shape = broadcast(*[operand.type.shape for operand in operands])
        return TensorType(result(common_dtype(*operands)), shape)

    return _elementwise(
        name, "x y" if "{y}" in source else "x", infer, source, partial(_simplify, name)
    )


def _numpy(names: str, result: Callable[[np.dtype], np.dtype] = np.dtype) -> Iterator[Op]:
    for name in names.split():
        arguments = "{x}, {y}" if getattr(getattr(np, name), "nin", 1) == 2 else "{x}"
        yield _op(name, f"np.{name}({arguments})", result)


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


_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "div": "/"}  # `div` is not for integers.
_TESTS = {"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">"}
_TESTS |= {"greater_equal": ">=", "and": "&", "or": "|"}

OPS = [
    *_numpy("exp exp2 expm1 log log2 log10 log1p sqrt square reciprocal hypot"),
    *_numpy("sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh"),
    *_numpy("minimum maximum copysign sign floor ceil trunc rint fmod conj"),
    *_numpy("bitwise_and bitwise_or bitwise_xor invert left_shift right_shift"),
    *_numpy("abs real imag angle", _real_part),
    *_numpy("isnan isinf isfinite", _bool),
    *(_op(name, f"rt.{name}({{x}})") for name in ("sigmoid", "softplus", "erf", "erfc", "lgamma")),
    # `mod` takes the divisor's sign, and `fmod` the dividend's.
    *(_op(name, f"rt.{name}({{x}}, {{y}})") for name in ("floor_div", "trunc_div", "mod")),
    *(_op(name, f"{{x}} {sign} {{y}}") for name, sign in _ARITHMETIC.items()),
    *(_op(name, f"{{x}} {sign} {{y}}", _bool) for name, sign in _TESTS.items()),
    _op("neg", "-{x}"),
    _op("not", "np.logical_not({x})", _bool),
    _op("pow", "np.power({x}, {y})"),
    _op("complex", "rt.make_complex({x}, {y})", lambda dtype: np.result_type(dtype, 1j)),
    _elementwise(
        "where", "condition x y", _where_type, "np.where({condition}, {x}, {y})", _simplify_where
    ),
    _elementwise("cast", "x", _cast_type, _cast_source, _simplify_cast),
]
