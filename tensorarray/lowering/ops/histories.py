"""Ops on a stream's histories."""

from __future__ import annotations

from ...graph.ops.rules import with_dim
from ...loops import expressions as e
from ...loops.nests import assign
from ...loops.tensors import Tensor
from ...loops.views import checked_axis, sliced
from ..context import Context
from ..form import Forms
from ..histories import recall_in_place
from ..ownership import can_grow, lengthened

form = Forms()


@form("recall")
def _recall(n: Context, past: Tensor, piece: Tensor, *, axis: int) -> Tensor:
    """One that a loop carries grows there. One that the graph uses in another way is copied."""
    axis = checked_axis(n, piece.rank, axis)
    kept, added = past.dims[axis], piece.dims[axis]
    dims = with_dim(piece.dims, axis, kept)
    is_blank = e.equal(past.count, 0)
    fits = is_blank | e.every(map(e.equal, past.dims, dims))
    n.check(fits, "shape", "a history of shape {} cannot go on with {}", past.dims, piece.dims)
    if n.node in n.histories:
        return recall_in_place(n, past, piece, axis)
    joined = with_dim(piece.dims, axis, n.size(kept + added))
    if can_grow(n, past, axis):
        steps, piece = lengthened(n, past, axis, joined, piece)
        with n.when(is_blank):
            assign(n, sliced(n, steps, axis, 0, kept), n.full(dims, e.constant(0, piece.dtype)))
    else:
        steps = n.new(piece.dtype, joined, piece.order)
        known = n.tensor(dims, lambda *i: e.guarded(e.not_(is_blank), past[i], 0))
        assign(n, sliced(n, steps, axis, 0, kept), known)
    assign(n, sliced(n, steps, axis, kept, added), piece)
    return steps


@form("remember")
def _remember(n: Context, steps: Tensor, *, axis: int, maxlen: int) -> Tensor:
    axis = checked_axis(n, steps.rank, axis)
    length = steps.dims[axis]
    n.check(length >= maxlen, "shape", "a history needs {} steps, but has {}", maxlen, length)
    return sliced(n, steps, axis, length - maxlen, maxlen)
