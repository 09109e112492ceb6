"""Ops that measure tensors, and ranges."""

from __future__ import annotations

import numpy as np

from ...base.dtypes import INT64
from ...loops import expressions as e
from ...loops.builder import Builder
from ...loops.indices import as_data, same
from ...loops.tensors import Tensor, astype
from ...loops.views import checked_axis, integer, mapped, positions, vector
from ..context import Context
from ..form import Forms
from ..items import AnyTensor, elements, ranked, shape_of

form = Forms()
form("shape", any_rank=True)(shape_of)


@form("dim", any_rank=True)
def _dim(n: Builder, x: AnyTensor, *, axis: int) -> Tensor:
    if isinstance(x, Tensor):
        return n.full([], x.dims[checked_axis(n, x.rank, axis)])
    rank = x.shape.count
    at = axis if axis >= 0 else rank + axis
    n.check(e.below(at, rank), "shape", "axis {} is out of range for {} dimensions", axis, rank)
    return n.full([], n.size(x.shape[at]))


@form("dims", any_rank=True)
def _dims(n: Context, *dims: AnyTensor) -> Tensor:
    """As a shape, a product of sizes stands for itself: one that wrapped round would be no size."""
    sizes = [n.size_of(value.symbol) for value in n.node.inputs]
    return vector(n, [integer(n, elements(x)) if k is None else k for x, k in zip(dims, sizes)])


@form("range", real_only=True)
def _range(n: Builder, start: Tensor, stop: Tensor, step: Tensor) -> Tensor:
    dtype = start.dtype
    if dtype.kind in "iu":
        first, last, stride = (integer(n, each) for each in (start, stop, step))
    else:
        first, last, stride = (ranked(n, x, 0).term for x in (start, stop, step))
    n.check(e.not_(e.equal(stride, 0)), "model", "a range's step cannot be 0")
    if dtype.kind not in "iu":
        count = e.apply("ceil", e.cast((last - first) / stride, float))
        n.check(abs(count) < 2.0**60, "shape", "a range's length is not finite")
        count = e.maximum(e.cast(count, INT64), 0)
    elif same(stride, 1) and e.is_count(first) and e.is_count(last):
        count = e.maximum(last - first, 0)
    else:  # The gap may be past int64.
        low, high = e.where(stride < 0, last, first), e.where(stride < 0, first, last)
        whole = e.divide(*(e.cast(x, np.uint64) for x in (high - low - 1, abs(stride))))[0]
        count = e.where(low < high, e.cast(whole, INT64) + 1, 0)
    (count,) = n.checked_sizes([count])
    places = astype(positions(n, [count], 0), INT64 if dtype.kind in "iu" else dtype)
    return mapped(n, lambda k: as_data(e.cast(first + k * stride, dtype)), places)
