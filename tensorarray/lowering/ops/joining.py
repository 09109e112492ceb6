"""Ops that join tensors, or cut one into several."""

from __future__ import annotations

from itertools import accumulate

from ...graph.ops.rules import with_dim
from ...loops.builder import Builder
from ...loops.expressions import Size
from ...loops.indices import estimate
from ...loops.nests import assign
from ...loops.tensors import Tensor
from ...loops.views import checked_axis, expand_dims, integer, sliced, vector
from ..context import Context
from ..form import Forms
from ..ownership import can_grow, lengthened

form = Forms()


@form("stack")
def _stack(n: Context, *values: Tensor, axis: int) -> Tensor:
    if all(x.rank == 0 for x in values):
        return vector(n, [x.term for x in values], values[0].dtype)
    return _concat(n, *(expand_dims(n, x, axis) for x in values), axis=axis)


@form("concat")
def _concat(n: Context, *values: Tensor, axis: int) -> Tensor:
    first, axis = values[0], checked_axis(n, values[0].rank, axis)
    for x in values[1:]:
        n.check_dims(x.dims, with_dim(first.dims, axis, *x.dims[axis : axis + 1]))
    length = n.size(sum(x.dims[axis] for x in values))
    start: Size = 0
    if len(values) == 1:
        return first
    if can_grow(n, first, axis):
        result, *parts = lengthened(n, first, axis, with_dim(first.dims, axis, length), *values[1:])
        start = first.dims[axis]
    else:
        order = max(values, key=lambda x: (x.term.cost > 0, estimate(x.count))).order
        result, parts = n.new(first.dtype, with_dim(first.dims, axis, length), order), list(values)
    for x in parts:
        assign(n, sliced(n, result, axis, start, x.dims[axis]), x)
        start = n.size(start + x.dims[axis])
    return result


@form("split")
def _split(n: Builder, x: Tensor, *lengths: Tensor, axis: int) -> tuple[Tensor, ...]:
    axis, sizes = (
        checked_axis(n, x.rank, axis),
        n.checked_sizes([integer(n, each) for each in lengths]),
    )
    n.check_dims(x.dims, with_dim(x.dims, axis, sum(sizes)))
    starts = accumulate(sizes, initial=0)
    return tuple(sliced(n, x, axis, at, size) for at, size in zip(starts, sizes))
