"""Reductions, losses, running totals and sorting."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ....base.dtypes import BOOL, FLOAT64
from ....graph.ir import Value
from ... import formulas
from ...distinct import distinct
from ...table import OpTable
from ..call import Call

op = OpTable()

# Each is a reduction between two optional elementwise ops.
_RECIPES = {
    "ReduceSum": (None, "sum", None),
    "ReduceProd": (None, "prod", None),
    "ReduceMean": (None, "mean", None),
    "ReduceMax": (None, "max", None),
    "ReduceMin": (None, "min", None),
    "ReduceL1": ("abs", "sum", None),
    "ReduceL2": ("square", "sum", "sqrt"),
    "ReduceSumSquare": ("square", "sum", None),
    "ReduceLogSum": (None, "sum", "log"),
}


def _reducer(c: Call, axes: Value | None) -> Callable[[str, Value, bool], Value]:
    axes, skip = c.operand(axes, "axes"), c["noop_with_empty_axes"]
    if axes is None or axes.shape == (0,) or axes.constant is not None:
        known = (axes and c.integers(axes)) or (() if skip else None)
        return lambda kind, x, keep: c(kind, x, axes=known, keepdims=keep)

    def at_run_time(kind: str, x: Value, keep: bool) -> Value:
        count = c.b.dim(c.ranked(axes, 1), 0)
        (result,) = c.b.branch(
            c.b.constant(True) if skip else c("greater", count, 0),
            lambda: [c("reduce", x, axes, kind=kind, keepdims=keep)],
            lambda: [c(kind, x, axes=None, keepdims=keep)],
        )
        length = count.as_dim
        if not keep and x.rank is not None and isinstance(length, int):
            return c.ranked(result, x.rank - length)
        return result

    return at_run_time


@op(" ".join(_RECIPES))
def _reduce(c: Call, x: Value, axes: Value | None = None) -> Value:
    before, kind, after = _RECIPES[c.node.op]
    if x.dtype == BOOL:
        kind = "any" if kind == "max" else "all"
    y = c.cast(x, FLOAT64) if after and x.dtype.kind in "iu" else c.full_precision(x)
    y = _reducer(c, axes)(kind, c(before, y) if before else y, bool(c["keepdims"]))
    return c.cast(c(after, y) if after else y, x.dtype)


@op("ReduceLogSumExp")
def _log_sum_exp(c: Call, x: Value, axes: Value | None = None) -> Value:
    y = c.cast(x, FLOAT64) if x.dtype.kind in "iu" else c.full_precision(x)
    return c.cast(formulas.log_sum_exp(c, y, _reducer(c, axes), bool(c["keepdims"])), x.dtype)


@op("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def _loss(c: Call, x: Value, labels: Value, weights: Value | None = None) -> list[Value]:
    """In 16 bits, the two sums whose quotient is the mean loss would overflow."""
    wide = c.full_precision(x), labels, weights and c.full_precision(weights)
    return [c.cast(y, x.dtype) for y in c.by_definition(*wide[: len(c.node.inputs)])]


@op("ArgMax ArgMin")
def _position(c: Call, x: Value) -> Value:
    axis, name = c["axis"], c.node.op.lower()
    if c["select_last_index"]:
        from_end = c(name, c.pick(x, axis, slice(None, None, -1)), axis=axis)
        found = c("sub", c("sub", c.b.dim(x, axis), 1), from_end)
    else:
        found = c(name, x, axis=axis)
    return c("expand_dims", found, axis=axis) if c["keepdims"] else found


@op("CumSum CumProd")
def _running(c: Call, x: Value, axis: Value) -> Value:
    flags = {name: bool(c[name]) for name in ("exclusive", "reverse")}
    return c.cast(c(c.node.op.lower(), c.full_precision(x), axis=c.integer(axis), **flags), x.dtype)


@op("TopK", ignores="sorted")
def _top_k(c: Call, x: Value, k: Value | None = None) -> tuple[Value, Value]:
    count = c.scalar(c.operand(k, "k"))
    return c("top_k", x, count, axis=c["axis"], largest=bool(c.get("largest", 1)))


@op("Unique")
def _unique(c: Call, x: Value) -> list[Any]:
    x = c("reshape", x, [-1]) if c["axis"] is None else x
    return list(distinct(c, x, c["axis"] or 0, in_order=bool(c["sorted"])))
