"""An array with time stands as the tensor that stacks it: its slots are steps, or its elements
have a time axis."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ....base.dtypes import INT64
from ....graph.ir import Axes, Value
from ....graph.ops.indexing import set_index
from ..values import Extent, Spans, Streamed, Timed
from ..walk import Rules, Walk
from .indexing import picked
from .layout import moved
from .lengths import generated
from .pointwise import any_op, lined_up, stepwise

rule = Rules()


@rule("new_array")
def _new_array(w: Walk, size: Streamed, *shape: Streamed, **attributes: Any) -> Any:
    if not (isinstance(size, Value) and shape):
        return any_op(w, size, *shape, **attributes)
    dims, zero = [size, *w.items(1)], w.b.constant(0, attributes["dtype"])
    if any(isinstance(dim, Value) and dim.as_dim == -1 for dim in dims):
        return w.b("new_array", size, [-1] * (len(dims) - 1), **attributes)
    return generated(w, dims, lambda known: w.b("fill", known, zero))


@rule("read")
def _read(w: Walk, array: Streamed, index: Streamed, *shape: Streamed) -> Any:
    if not isinstance(array, Timed):
        return any_op(w, array, index, *shape)
    if 0 in array.axes:
        step = picked(w, array, index)
        return replace(step, value=w.b.index(step.value, 0))
    lined, slot = lined_up(w, [array], [[k + 1] for k in range(max(array.axes))]), w.plain(index)
    return stepwise(w, lined, lambda _, slots: w.b("take", slots, slot, axis=0))


@rule("write", "append")
def _write(w: Walk, array: Streamed, *operands: Streamed, **attributes: Any) -> Any:
    *index, value = operands
    if not isinstance(value, Timed) or (isinstance(array, Timed) and 0 in array.axes):
        return any_op(w, array, *operands, **attributes)
    b, slots = w.b, list(map(w.plain, index))
    created = array.made_by("new_array") if isinstance(array, Value) else None
    if not (created or isinstance(array, Timed)):
        w.refuse("it mixes elements that have time with some that do not")
    given = [value] if created else [value, array]
    labels: list[Axes | None] = [None]
    labels += [[k] if created else [k, k + 1] for k in range(max(value.axes) + 1)]

    def make(_spans: Spans, item: Value, *before: Value) -> Value:
        dims = [b.dim(item, k) for k in range(item.rank or 0)]
        zero = b.constant(0, item.dtype)
        stacked = b("fill", [created.inputs[0], *dims], zero) if created else before[0]
        if not slots:
            joined: Value = b("concat", stacked, b.index(item, None), axis=0)
            return joined
        if attributes.get("grow"):
            more = b(
                "maximum",
                b("sub", b("add", b("cast", slots[0], dtype=INT64), 1), b.dim(stacked, 0)),
                0,
            )
            none = [0] * len(dims)
            stacked = b("pad", stacked, [0, *none], [more, *none], zero, mode="constant")
        return set_index(b, stacked, slots, item)

    return stepwise(w, lined_up(w, given, labels), make)


@rule("unstack")
def _unstack(w: Walk, x: Streamed, *shape: Streamed, axis: int, **attributes: Any) -> Any:
    if not isinstance(x, Timed):
        return any_op(w, x, *shape, axis=axis, **attributes)
    return moved(w, x, w.node.inputs[0].rank or 1, axis, 0)


@rule("copy_array")
def _copy_array(w: Walk, array: Streamed, shape: Streamed) -> Any:
    return array if isinstance(array, Timed) else any_op(w, array, shape)


@rule("stack_array")
def _stack_array(w: Walk, array: Streamed, *shape: Streamed, axis: int) -> Any:
    if not isinstance(array, Timed):
        return any_op(w, array, *shape, axis=axis)
    return moved(w, array, w.node.output.rank or 1, 0, axis)


@rule("concat_array")
def _concat_array(w: Walk, array: Streamed, *shape: Streamed, axis: int) -> Any:
    if not isinstance(array, Timed):
        return any_op(w, array, *shape, axis=axis)
    b, rank = w.b, w.node.output.rank or 1
    if 0 in array.axes:
        return end_to_end(w, array, axis % rank)
    if b.dim(w.call.read(array, array.spans), 0).as_dim != 1:
        w.refuse("it joins parts that each have a time axis")
    lined = lined_up(w, [array], [[k + 1] for k in range(rank)])
    return stepwise(w, lined, lambda _, slots: b.index(slots, 0))


def end_to_end(w: Walk, array: Timed, axis: int) -> Timed:
    """Return an array's elements joined along an axis."""
    b, span = w.b, array.axes[0].span
    stacked = w.call.read(array, span)
    _, *dims = (b.dim(stacked, k) for k in range(stacked.rank or 0))
    if not isinstance(each := dims[axis].as_dim, int):
        w.refuse("the parts that it joins have no fixed length")
    order = (*range(1, axis + 1), 0, *range(axis + 1, len(dims) + 1))
    dims[axis] = b("mul", b.dim(stacked, 0), each)
    piece = b("reshape", b("transpose", stacked, axes=order), dims)
    return w.call.kept(piece, axis, Extent(span.ready * each, span.total * each), array.inputs)
