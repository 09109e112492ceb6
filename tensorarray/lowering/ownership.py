"""Knows which of a graph's values are still needed, and so which memory may be changed in place."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..graph.ir import Value
from ..graph.ops.rules import with_dim
from ..loops.buffers import Scratch
from ..loops.expressions import Buffer, Size, as_term
from ..loops.nests import copy
from ..loops.statements import Allocate
from ..loops.tensors import Tensor, packed
from .context import Context
from .items import buffers_in

# IMPORTS


def needing(n: Context, buffer: Buffer, also: Collection[Value] = ()) -> list[Value]:
    """Return the values that read a buffer and that a later node needs."""
    return [
        value
        for value in n.readers[buffer]
        if value in also or any(progress.is_read_later(value) for progress in n.open)
        if buffer in buffers_in(n.items[value])
    ]


def own_buffer(n: Context, x: Tensor, order: Sequence[int]) -> Scratch | None:
    """Return the buffer that `x` fills, if this step of this loop made it."""
    if n.is_hoisting or not x.is_packed(order):
        return None
    return x.buffer if isinstance(x.buffer, Scratch) and x.buffer.depth == n.depth else None


def writable(
    n: Context, x: Tensor, *others: Tensor, order: Sequence[int] | None = None
) -> tuple[Tensor, ...]:
    """Return `x` in memory that may be changed, and `others` in memory apart from that.

    What else still needs that memory is copied out, which is usually a row or two.
    """
    order = order or x.order
    buffer = own_buffer(n, x, order)
    needed = needing(n, buffer) if buffer else []
    can_move = (v in n.open[-1].made and isinstance(n.items[v], Tensor) for v in needed)
    if not buffer or not all(can_move):
        return copy(n, x, order), *others
    for value in needed:
        n.bind(value, copy(n, n.tensor_of(value)))
    return x, *(copy(n, y) if buffer in buffers_in(y) else y for y in others)


def can_grow(n: Context, x: Tensor, axis: int) -> bool:
    """Whether a loop carries `x` with this axis slowest, so that it lengthens in place."""
    buffer = own_buffer(n, x, slowest_first(x.order, axis))
    return bool(buffer and buffer.moves)


def lengthened(
    n: Context, x: Tensor, axis: int, length: Size, *others: Tensor
) -> tuple[Tensor, ...]:
    """As `writable`, with room for `length` along an axis. Room is doubled as it runs out."""
    order = slowest_first(x.order, axis)
    x, *rest = writable(n, x, *others, order=order)
    buffer, dims = x.buffer, with_dim(x.dims, axis, length)
    assert isinstance(buffer, Scratch)
    buffer.moves = True
    n.emit(Allocate(buffer, tuple(map(as_term, (x.dtype.itemsize, *dims))), keeps=True))
    return packed(buffer, x.dtype, dims, order), *rest


def slowest_first(order: Sequence[int], axis: int) -> tuple[int, ...]:
    return (axis, *(other for other in order if other != axis))
