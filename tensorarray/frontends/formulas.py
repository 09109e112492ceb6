"""Functions of a few ops that several frameworks have alike."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import ml_dtypes

from ..graph.ir import Value
from ..graph.types import is_float
from .call import Call


def divided(c: Call, op: str, x: Value, y: Value, by_zero: Any) -> Value:
    """Apply a division or a remainder, which for an integer over 0 gives `by_zero`."""
    if x.dtype.kind not in "iu" or (y.constant is not None and y.constant.all()):
        return c(op, x, y)
    is_zero = c("equal", y, 0)
    return c("where", is_zero, by_zero, c(op, x, c("where", is_zero, 1, y)))


def log_add_exp(c: Call, x: Value, y: Value) -> Value:
    gap = c("where", c("equal", x, y), 0, c("abs", c("sub", x, y)))  # Infinities may be equal.
    return c("add", c("maximum", x, y), c("log1p", c("exp", c("neg", gap))))


def log_sum_exp(
    c: Call, x: Value, reduce: Callable[[str, Value, bool], Value], keepdims: bool
) -> Value:
    """`reduce(kind, x, keepdims)` works along the axes that are meant."""

    def shift(keeps: bool) -> Value:
        largest = reduce("max", x, keeps)
        return c("where", c("isfinite", largest), largest, 0)

    total = reduce("sum", c("exp", c("sub", x, shift(True))), keepdims)
    return c("add", c("log", total), shift(keepdims))


def finite(c: Call, x: Value, nan: Value | None, high: Value | None, low: Value | None) -> Value:
    """Replace NaN and the infinities, by default with 0 and the dtype's limits."""
    if x.dtype.kind == "c":
        return c("complex", *(finite(c, c(part, x), nan, high, low) for part in ("real", "imag")))
    if not is_float(x.dtype):
        return x
    limit, result = float(ml_dtypes.finfo(x.dtype).max), x
    for found, given, default in (
        (c("isnan", x), nan, 0),
        (c("equal", x, math.inf), high, limit),
        (c("equal", x, -math.inf), low, -limit),
    ):
        result = c("where", found, c.cast(given or default, x.dtype), result)
    return result


def rolled(c: Call, x: Value, shift: Value, axis: int) -> Value:
    length = c.b.dim(x, axis)
    cut = c("mod", c("neg", shift), c("maximum", length, 1))
    if shift.as_dim is None:  # The data would decide the parts' sizes.
        return c("take", x, c("add", c.arange(length), c("sub", cut, length)), axis=axis, wrap=True)
    parts = (c.pick(x, axis, part) for part in (slice(cut, None), slice(cut)))
    return c("ensure_shape", c("concat", *parts, axis=axis), c("shape", x))
