"""Ops that pick and place elements at indices that are data."""

from __future__ import annotations

from ...base.dtypes import BOOL, INT64
from ...graph.ir import Node
from ...graph.ops.rules import with_dim
from ...loops import expressions as e
from ...loops.builder import Builder
from ...loops.expressions import Scalar, Size
from ...loops.folds import fold
from ...loops.indices import same
from ...loops.nests import assign, cheap, copy, work_of
from ...loops.tensors import Tensor, astype
from ...loops.views import broadcast, broadcast_dims, checked_axis, integer, mapped, pick
from ..context import Context
from ..form import Forms
from ..items import ranked
from ..ownership import writable
from ..state import log_overwrite
from .indexing import OUTSIDE, checked_index

form = Forms()
_NONE_WRONG = -(2**63)
_COMBINERS = {"add": "add", "sub": "sub", "mul": "mul", "min": "minimum", "max": "maximum"}


def checked_indices(n: Builder, indices: Tensor, length: Size, wrap: bool) -> Tensor:
    """Return int64 indices that are sure to lie on an axis."""
    known = indices.known
    if same(indices.count, 1):
        return n.full(indices.dims, checked_index(n, integer(n, indices), length, wrap))
    indices = astype(cheap(n, indices), INT64)
    if known is not None:
        for extreme in (known.min(), known.max()) if known.size else ():
            checked_index(n, int(extreme), length, wrap)
        wrap = wrap and bool((known < 0).any())
    else:

        def wrong(at: Size) -> Scalar:
            fits = e.below(at + length, 2 * length) if wrap else e.below(at, length)
            return e.where(fits, _NONE_WRONG, e.maximum(at, _NONE_WRONG + 1))

        worst = n.let(fold(n, "maximum", mapped(n, wrong, indices), range(indices.rank))[()])
        n.check(e.equal(worst, _NONE_WRONG), "range", OUTSIDE, worst, length)
    return (
        copy(n, mapped(n, lambda at: e.where(at < 0, at + length, at), indices))
        if wrap
        else indices
    )


@form("take")
def _take(n: Builder, x: Tensor, indices: Tensor, *, axis: int, wrap: bool = False) -> Tensor:
    axis = checked_axis(n, x.rank, axis)
    at, stop = checked_indices(n, indices, x.dims[axis], wrap), axis + indices.rank
    dims = with_dim(x.dims, axis, *at.dims)
    return n.tensor(dims, lambda *i: x[(*i[:axis], at[i[axis:stop]], *i[stop:])])


@form("take_along")
def _take_along(n: Builder, x: Tensor, indices: Tensor, *, axis: int, wrap: bool) -> Tensor:
    axis = checked_axis(n, x.rank, axis)
    at = checked_indices(n, ranked(n, indices, x.rank), x.dims[axis], wrap)
    dims = broadcast_dims(n, with_dim(x.dims, axis, 1), at.dims)
    x, at = broadcast(n, x, with_dim(dims, axis, x.dims[axis])), broadcast(n, at, dims)
    return n.tensor(dims, lambda *i: x[with_dim(i, axis, at[i])])


def _has_known_depth(node: Node) -> bool:
    shape = node.inputs[1].shape
    return shape is not None and (not shape or isinstance(shape[-1], int))


def _coordinates(n: Builder, x: Tensor, indices: Tensor, skipped: int, wrap: bool) -> list[Tensor]:
    depth = indices.dims[-1] if indices.rank else x.rank + 1
    assert isinstance(depth, int)
    fits = skipped + depth <= x.rank and e.every(map(e.equal, x.dims[:skipped], indices.dims))
    n.check(fits, "shape", "indices of shape {} do not fit the shape {}", indices.dims, x.dims)
    indices = cheap(n, indices)
    columns = (pick(n, indices, indices.rank - 1, k) for k in range(depth))
    return [checked_indices(n, at, dim, wrap) for at, dim in zip(columns, x.dims[skipped:])]


@form("gather_nd", knows_ranks=_has_known_depth)
def _gather_nd(n: Builder, x: Tensor, indices: Tensor, *, batch_dims: int, wrap: bool) -> Tensor:
    columns, stop = _coordinates(n, x, indices, batch_dims, wrap), indices.rank - 1
    dims = (*indices.dims[:-1], *x.dims[batch_dims + len(columns) :])
    return n.tensor(
        dims, lambda *i: x[(*i[:batch_dims], *(at[i[:stop]] for at in columns), *i[stop:])]
    )


@form("scatter_nd", knows_ranks=_has_known_depth)
def _scatter_nd(
    n: Context, x: Tensor, indices: Tensor, updates: Tensor, *, combine: str, wrap: bool
) -> Tensor:
    x, indices, updates = writable(n, x, indices, astype(updates, x.dtype))
    columns = _coordinates(n, x, indices, 0, wrap)
    outer, inner = indices.dims[:-1], x.dims[len(columns) :]
    updates = broadcast(n, updates, (*outer, *inner))
    depth = len(outer)
    log_overwrite(
        n, n.tensor(updates.dims, lambda *i: x[(*(at[i[:depth]] for at in columns), *i[depth:])])
    )
    with n.nest(work_of(n, updates.count, updates.term)), n.grid(outer) as place:
        start = [n.let(at[place]) for at in columns]
        old = n.tensor(inner, lambda *i: x[(*start, *i)])
        new = n.tensor(inner, lambda *i: updates[(*place, *i)])
        assign(
            n,
            old,
            new
            if combine == "set"
            else mapped(n, lambda a, b: e.apply(_COMBINERS[combine], a, b), old, new),
        )
    return x


@form("argwhere")
def argwhere(n: Builder, x: Tensor) -> Tensor:
    flags = cheap(n, astype(x, BOOL))
    result = n.new(INT64, [n.size(fold(n, "add", astype(flags, INT64), range(x.rank))[()]), x.rank])
    with n.nest(2 * x.count):
        row = n.variable(0)
        with n.grid(x.dims) as index, n.when(flags[index]):
            for axis, at in enumerate(index):
                n.store(result[row, axis], at)
            n.set(row, row + 1)
    return result
