"""Reductions, running totals and sorting."""

from __future__ import annotations

import math
from functools import partial

import ml_dtypes
import numpy as np

from ....base.dtypes import FLOAT64, INT32
from ....graph.ir import Value
from ....graph.ops.sizes import is_whole_range
from ....graph.types import is_float
from ...distinct import distinct
from ...matrices import conjugate
from ...table import OpTable
from ..call import Call

op = OpTable()


def _reduce(kind: str, c: Call, x: Value, axes: Value) -> Value:
    if axes.constant is not None:
        return c(kind, x, axes=c.integers(axes), keepdims=c["keep_dims"])
    if is_whole_range(axes, c.b.dim(c("shape", x), 0)):
        return c(kind, x, axes=None, keepdims=c["keep_dims"])
    return c("reduce", x, axes, kind=kind, keepdims=c["keep_dims"])


for _name in ("Sum", "Prod", "Max", "Min", "All", "Any"):
    op(_name)(partial(_reduce, _name.lower()))


@op("Mean")
def _mean(c: Call, x: Value, axes: Value) -> Value:
    if x.dtype != np.uint64:
        return _reduce("mean", c, x, axes)
    total, count = (_reduce("sum", c, terms, axes) for terms in (x, c.full_like(x, 1)))
    return c("floor_div", total, c("maximum", count, 1))  # The graph's mean has a signed total.


@op("EuclideanNorm")
def _norm(c: Call, x: Value, axes: Value) -> Value:
    if is_float(x.dtype) and axes.constant is not None:
        return c("lp_norm", x, p=2, axes=c.integers(axes), keepdims=c["keep_dims"])
    wide = c.full_precision(x)
    total = _reduce("sum", c, c("mul", wide, conjugate(c, wide)), axes)
    return c.cast(c("sqrt", c.cast(total, FLOAT64) if x.dtype.kind in "iu" else total), x.dtype)


@op("L2Loss")
def _half_sum_of_squares(c: Call, x: Value) -> Value:
    total = c("sum", c("square", c.full_precision(x)), axes=None, keepdims=False)
    return c.cast(c("div", total, 2), x.dtype)


@op("ArgMax ArgMin")
def _position(c: Call, x: Value, axis: Value) -> Value:
    if is_float(x.dtype):  # TensorFlow starts from the worst finite value, which NaN never beats.
        limits = ml_dtypes.finfo(x.dtype)
        beats, worst = ("greater", limits.min) if c.node.op == "ArgMax" else ("less", limits.max)
        x = c("where", c(beats, x, worst), x, worst)
    return c.cast(c(c.node.op.lower(), x, axis=c.integer(axis)), c["output_type"])


@op("Cumsum Cumprod")
def _running(c: Call, x: Value, axis: Value) -> Value:
    options = {"exclusive": c["exclusive"], "reverse": c["reverse"]}
    return c(c.node.op.lower(), x, axis=c.integer(axis), **options)


def require_no_nan(c: Call, x: Value) -> None:
    """Where TensorFlow sorts NaN to depends on its place, and on how many items are wanted."""
    if is_float(x.dtype):
        message = f"{c.b.origin!r} cannot put NaN in order, and TensorFlow's order is arbitrary"
        c("assert", c("equal", x, x), message=f"{message}; replace NaN before this op")


@op("TopK TopKV2")
def _top_k(c: Call, x: Value, k: Value | None = None) -> list[Value]:
    require_no_nan(c, x)
    values, positions = c("top_k", x, c["k"] if k is None else c.scalar(k), axis=-1, largest=True)
    return [values, c.cast(positions, c.node.get("index_type", INT32))]


@op("InTopK InTopKV2")
def _in_top_k(c: Call, scores: Value, targets: Value, k: Value | None = None) -> Value:
    scores = c.ranked(scores, 2)
    targets = c.cast(c.ranked(targets, 1))
    safe = c.clamp(targets, 0, c("sub", c.b.dim(scores, 1), 1))
    own = c("take_along", scores, c.expand(safe, 1), axis=1, wrap=False)
    better = c.reduce("sum", c.cast(c("greater", scores, own)), 1)
    is_valid = c("and", c("equal", safe, targets), c.reduce("all", c("isfinite", scores), 1))
    return c("and", is_valid, c("less", better, c["k"] if k is None else c.cast(k)))


@op("Unique UniqueWithCounts")
def _unique(c: Call, x: Value) -> list[Value]:
    values, places, counts = c("unique", x)
    return [values, c.cast(places, c["out_idx"]), c.cast(counts, c["out_idx"])]


@op("LowerBound UpperBound")
def _search(c: Call, rows: Value, values: Value) -> Value:
    side = "left" if c.node.op == "LowerBound" else "right"
    if side == "left" and is_float(values.dtype):  # Nothing is below NaN, so it goes first.
        values = c.at_least(values, -math.inf)
    return c.cast(c("search_sorted", rows, values, side=side), c["out_type"])


@op("InvertPermutation")
def _invert_permutation(c: Call, x: Value) -> Value:
    return c.cast(c("top_k", x, c.b.dim(x, 0), axis=0, largest=False)[1], x.dtype)


@op("ListDiff")
def _list_difference(c: Call, x: Value, y: Value) -> list[Value]:
    absent = c.reduce("all", c("not_equal", c.expand(c.ranked(x, 1), 1), y), 1)
    if absent.constant is None:
        places = c.b.index(c("argwhere", absent), slice(None), 0)
    else:
        places = c.b.constant(absent.constant.nonzero()[0])
    return [c("take", x, places, axis=0), c.cast(places, c["out_idx"])]


@op("NthElement")
def _nth(c: Call, x: Value, n: Value) -> Value:
    require_no_nan(c, x)
    return c.b.index(c("top_k", x, c("add", n, 1), axis=-1, largest=c["reverse"])[0], ..., -1)


@op("UniqueV2 UniqueWithCountsV2")
def _unique_slices(c: Call, x: Value, axis: Value) -> list[Value]:
    if c.rank(x) == 1:
        return _unique(c, x)
    found = distinct(c, x, c.integer(axis), in_order=False)
    return [found.values, *(c.cast(part, c["out_idx"]) for part in (found.places, found.counts))]
