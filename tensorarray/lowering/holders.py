"""A holder is the variables and buffers in which a value passes through a loop or a branch."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from ..base.dtypes import INT64
from ..graph.ir import Value
from ..graph.ops.indexing import UPDATES
from ..graph.types import ArrayType
from ..loops.buffers import Scratch
from ..loops.expressions import Buffer, Size, Variable
from ..loops.nests import assign, copy
from ..loops.statements import Assign, Statement, Swap
from ..loops.tensors import Tensor, in_layout, packed
from .context import Context
from .host import pass_objects
from .items import (
    Array,
    Item,
    Opaque,
    Rankless,
    buffers_in,
    is_opaque,
    ranked,
    rankless,
    tensors_in,
)
from .ownership import is_own_state, needing, own_buffer, slowest_first, vacate
from .state import log_overwrite
from .store import changed, kernel


def holder_for(n: Context, value: Value, slowest: int | None = None) -> Item:
    type_ = value.type
    if is_opaque(type_.dtype):
        return Opaque(next(n.objects))
    if isinstance(type_, ArrayType):
        return Array(next(n.handles), type_.dtype)
    if type_.shape == () and type_.dtype.kind != "c":
        return Tensor((), Variable(type_.dtype, n.depth))
    if type_.shape is None:
        return Rankless(_buffered(n, type_.dtype, [None], (0,)), _buffered(n, INT64, [None], (0,)))
    axes = range(len(type_.shape))
    order = tuple(axes) if slowest is None else slowest_first(axes, slowest)
    return _buffered(n, type_.dtype, n.sizes_of(value), order)


def state_holder(
    n: Context, value: Value, holders: Sequence[Item], kept: Collection[Value] = ()
) -> Tensor | None:
    """Return the variable of the state that a loop or a branch updates to make `value`, if any.

    It is then its own holder, and is changed in place. `holders` are those chosen so far.
    """
    start = _updated_from(value) if n.state else None
    x = n.items.get(start) if start and start.type == value.type else None
    if not isinstance(x, Tensor) or not is_own_state(n, x, range(x.rank)):
        return None
    is_free = not any(x.buffer in buffers_in(holder) for holder in holders)
    return x if is_free and vacate(n, needing(n, x.buffer, kept)) else None


def _updated_from(result: Value) -> Value | None:
    """Return the value from outside a loop or a branch of which its result is an update."""
    node = result.node
    assert node
    position, inside = node.outputs.index(result), set(node.walk())

    def origin(value: Value) -> Value:
        while (maker := value.node) and maker in inside:
            if maker.op.name in (*UPDATES, "transpose", "reshape", "ensure_shape"):
                value = maker.inputs[0]
            elif maker.blocks and (start := _updated_from(value)):
                value = start
            else:
                break
        return value

    if node.op.name == "if":
        first, second = (origin(side.results[position]) for side in node.blocks)
        return first if first is second else None
    (body,) = node.blocks
    is_update = origin(body.results[position + 1]) is body.parameters[position + 1]
    return node.inputs[position + 2] if is_update else None


def _buffered(
    n: Context, dtype: np.dtype, dims: Sequence[Size | None], order: tuple[int, ...]
) -> Tensor:
    sizes = [Variable(INT64, n.depth, is_size=True) if dim is None else dim for dim in dims]
    n.carried_dims.update(size for size, dim in zip(sizes, dims) if dim is None)
    return in_layout(packed(Scratch(moves=True, depth=n.depth), dtype, sizes, order), order)


def set_depth(n: Context, holders: Sequence[Item], depth: int) -> None:
    """While its body is lowered, what a loop carries belongs to that body."""
    n.depth = depth
    for x in (part for holder in holders for part in tensors_in(holder)):
        own = x.term if isinstance(x.term, Variable) else x.buffer
        own.depth = depth
        for dim in x.dims:
            if isinstance(dim, Variable) and dim in n.carried_dims:
                dim.depth = depth


def hand_over(
    n: Context, holders: Sequence[Item], items: Sequence[Item], kept: Collection[Value] = ()
) -> None:
    """Give each holder its item, all at once. Memory that no one else needs is traded."""
    tensors: list[tuple[Tensor, Tensor]] = []
    arrays, objects = [], []
    for holder, item in zip(holders, items, strict=True):
        if holder is item:
            continue
        if isinstance(holder, Opaque) or isinstance(item, Opaque):
            objects.append((holder, item))
        elif isinstance(holder, Array) or isinstance(item, Array):
            is_held = any(item is other for other in holders)
            arrays.append((holder, changed(n, "copy", holder.dtype, item) if is_held else item))
        elif isinstance(holder, Rankless):
            tensors += zip(tensors_in(holder), tensors_in(rankless(n, item)))
        else:
            tensors.append((holder, ranked(n, item, holder.rank)))
    taken = {buffer for holder in holders for buffer in buffers_in(holder)}
    last = [step for pair in tensors for step in _moves(n, *pair, taken, kept)]
    for step in last:
        n.emit(step)
    for pair in arrays:
        kernel(n, "copy", *pair)
    if objects:
        pass_objects(n, *zip(*objects))


def _moves(
    n: Context, holder: Tensor, item: Tensor, taken: set[Buffer], kept: Collection[Value]
) -> list[Statement]:
    """Do all that reads the item, and return the statements that change the holder."""
    if isinstance(holder.term, Variable):
        return [Assign(holder.term, n.variable(item.term))]
    pairs = list(zip(holder.dims, item.dims))
    n.check_dims(item.dims, [new if old in n.carried_dims else old for old, new in pairs])
    steps: list[Statement] = [
        Assign(old, n.variable(new))
        for old, new in pairs
        if isinstance(old, Variable) and old in n.carried_dims and old is not new
    ]
    if item.is_packed(holder.order) and item.buffer is holder.buffer:
        return steps
    if holder.buffer in n.state:
        item = copy(n, item)
        with n.inside(steps):
            log_overwrite(n, holder)
            assign(n, holder, item)
        return steps
    if (
        not (buffer := own_buffer(n, item, holder.order))
        or buffer in taken
        or needing(n, buffer, kept)
    ):
        item = copy(n, item, holder.order)
    assert isinstance(item.buffer, Scratch)
    item.buffer.moves = True
    taken.add(item.buffer)
    return [*steps, Swap(holder.buffer, item.buffer)]
