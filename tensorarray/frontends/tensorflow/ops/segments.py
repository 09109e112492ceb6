"""Reductions over labelled rows."""

from __future__ import annotations

from functools import partial

import ml_dtypes
import numpy as np

from ....base.dtypes import FLOAT64
from ....graph.ir import Value
from ....graph.types import is_float
from ...table import OpTable
from ..call import Call
from .indexing import scatter

op = OpTable()


def _neutral(kind: str, dtype: np.dtype) -> float:
    if kind in ("add", "mul"):
        return kind == "mul"
    limits = np.iinfo(dtype) if dtype.kind in "iu" else ml_dtypes.finfo(dtype)
    return limits.min if kind == "max" else limits.max


def unsorted(
    kind: str, c: Call, x: Value, labels: Value, count: Value, initial: float | None = None
) -> Value:
    """Rows with a negative label go to an extra first segment, which is dropped."""
    count, rest = c.cast(c.scalar(count)), c.dims(x)[c.rank(labels) :]
    initial = _neutral(kind, x.dtype) if initial is None else initial
    start = c("fill", [c("add", count, 1), *rest], c.like(x, initial))
    places = c("maximum", c("add", c.cast(labels), 1), 0)
    result = c.b.index(scatter(c, start, c.expand(places, -1), x, kind), slice(1, None))
    return c("ensure_shape", result, [count, *rest])


def _sorted(kind: str, c: Call, x: Value, labels: Value, count: Value | None = None) -> Value:
    labels = c.ranked(labels, 1)
    count = count or c("add", c("maximum", c.reduce("max", labels, 0), -1), 1)
    # Unlike the unsorted ops, these do not start from the finite limits.
    initial = {"min": np.inf, "max": -np.inf}.get(kind) if is_float(x.dtype) else None
    result = unsorted("add" if kind in ("mean", "root") else kind, c, x, labels, count, initial)
    if kind in ("add", "mul"):
        return result
    sizes = unsorted("add", c, c.full_like(c.cast(labels), 1), labels, count)
    sizes = c.expand(sizes, *[1] * (c.rank(x) - 1))
    if kind in ("min", "max"):
        return c("where", c("greater", sizes, 0), result, 0)
    divisor = c.cast(c("maximum", sizes, 1), x.dtype)
    divide = "trunc_div" if x.dtype.kind in "iu" else "div"
    return c(divide, result, c("sqrt", divisor) if kind == "root" else divisor)


def _sparse(kind: str, c: Call, x: Value, rows: Value, *labelling: Value) -> Value:
    """TensorFlow's kernel does not add one row at a time, so its long sums do not drift."""
    picked = c.cast(c("take", x, rows, axis=0), FLOAT64 if is_float(x.dtype) else x.dtype)
    return c.cast(_sorted(kind, c, picked, *labelling), x.dtype)


for _name, _kind in {"Sum": "add", "Prod": "mul", "Min": "min", "Max": "max"}.items():
    op(f"UnsortedSegment{_name}")(partial(unsorted, _kind))
    op(f"Segment{_name}")(partial(_sorted, _kind))
op("SegmentMean")(partial(_sorted, "mean"))
for _name, _kind in {"Sum": "add", "Mean": "mean", "SqrtN": "root"}.items():
    op(f"SparseSegment{_name} SparseSegment{_name}WithNumSegments")(partial(_sparse, _kind))


@op("Bincount DenseBincount")
def _count(c: Call, x: Value, size: Value, weights: Value) -> Value:
    x, size = c.cast(x), c.cast(c.scalar(size))
    c("assert", c("greater_equal", x, 0), message=f"{c.b.origin!r} cannot count negative numbers")
    shape, bins = [size], x
    if c.node.op == "DenseBincount" and c.rank(x) > 1:  # Each row has bins of its own.
        shape = [c.b.dim(c.ranked(x, 2), 0), size]
        bins = c("add", x, c.expand(c("mul", c.arange(shape[0]), size), 1))
    x = c("reshape", c("where", c("less", x, size), bins, -1), [-1])
    if c.node.get("binary_output"):
        marks = unsorted("max", c, c("fill", c.dims(x), c.like(weights, 1)), x, c.product(shape), 0)
        return c("reshape", marks, shape)
    weights = c("reshape", weights, [-1])
    (weights,) = c.b.branch(
        c("equal", c.b.dim(weights, 0), 0),
        lambda: [c("fill", c.dims(x), c.like(weights, 1))],
        lambda: [weights],
    )
    return c("reshape", unsorted("add", c, weights, x, c.product(shape)), shape)
