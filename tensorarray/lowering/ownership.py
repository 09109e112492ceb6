"""Knows which of a graph's values are still needed, and so which memory may be changed in place."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..graph.ir import Value
from ..loops.buffers import Scratch
from ..loops.expressions import Buffer, Size, as_term
from ..loops.indices import same
from ..loops.nests import copy
from ..loops.statements import Allocate
from ..loops.tensors import Tensor, packed
from .context import Context
from .items import buffers_in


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


def is_own_state(n: Context, x: Tensor, order: Sequence[int]) -> bool:
    """Whether `x` fills a variable of the state that this step of this loop may change."""
    is_state = not n.is_hoisting and x.is_packed(order) and x.buffer in n.state
    return is_state and x.buffer.depth == n.depth and same(x.count, n.state[x.buffer][0].count)


def vacate(n: Context, needed: Sequence[Value]) -> bool:
    """Copy out the values that still need some memory, which is usually a row or two."""
    if not all(v in n.open[-1].made and isinstance(n.items[v], Tensor) for v in needed):
        return False
    for value in needed:
        n.bind(value, copy(n, n.tensor_of(value)))
    return True


def writable(
    n: Context, x: Tensor, *others: Tensor, order: Sequence[int] | None = None
) -> tuple[Tensor, ...]:
    """Return `x` in memory that may be changed, and `others` in memory apart from that.

    With an `order` it is a buffer of its own. Without, it may be part of a larger tensor or of the
    state, so `log_overwrite` must come before each change.
    """
    n.settle()
    whole, overwritten = _viewed(n, x)
    is_own = own_buffer(n, whole, order or whole.order) or (
        order is None and is_own_state(n, whole, whole.order)
    )
    if not is_own or not vacate(n, [v for v in needing(n, x.buffer) if v not in overwritten]):
        return copy(n, x, order), *others
    return x, *(copy(n, y) if x.buffer in buffers_in(y) else y for y in others)


def _viewed(n: Context, x: Tensor) -> tuple[Tensor, list[Value]]:
    """Return the tensor that the updated `x` will be put back in, or else `x` itself.

    Also return the values on the way there that are needed only for that.
    """
    *outer, progress = n.open
    node, whole, overwritten = n.node, x, []
    while x.is_view and (position := progress.write_backs.get(node)) is not None:
        node = progress.block.nodes[position]
        value, item = node.inputs[0], n.items[node.inputs[0]]
        if not isinstance(item, Tensor) or not item.is_view or item.buffer is not x.buffer:
            break
        later = [k for k in progress.reads[value] if k > progress.position]
        if later == [position] and not any(block.is_read_later(value) for block in outer):
            overwritten.append(value)
        whole = item
    return whole, overwritten


def can_grow(n: Context, x: Tensor, axis: int) -> bool:
    """Whether a loop carries `x` with this axis slowest, so that it lengthens in place."""
    buffer = own_buffer(n, x, slowest_first(x.order, axis))
    return bool(buffer and buffer.moves)


def lengthened(
    n: Context, x: Tensor, axis: int, dims: Sequence[Size], *others: Tensor
) -> tuple[Tensor, ...]:
    """As `writable`, with room for `dims`, which are longer along an axis. Room doubles."""
    order = slowest_first(x.order, axis)
    x, *rest = writable(n, x, *others, order=order)
    buffer = x.buffer
    assert isinstance(buffer, Scratch)
    buffer.moves = True
    n.emit(Allocate(buffer, tuple(map(as_term, (x.dtype.itemsize, *dims))), keeps=True))
    return packed(buffer, x.dtype, dims, order), *rest


def slowest_first(order: Sequence[int], axis: int) -> tuple[int, ...]:
    return (axis, *(other for other in order if other != axis))
