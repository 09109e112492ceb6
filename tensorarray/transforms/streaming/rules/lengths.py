"""Ops that measure a length, check it, or make something that long."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ....base.dtypes import INT64
from ....base.shape import product
from ....base.symbols import Symbol
from ....graph.ir import Value
from ....graph.ops.rules import with_dim
from .. import numbers
from ..counts import STEPS, Count, as_count, maximum
from ..values import ALWAYS, Extent, Merged, Settled, Spans, Streamed, Timed
from ..walk import WHOLE_LENGTH, Rules, Walk, paced_by
from .pointwise import any_op, bounds_of

rule = Rules()


def existing(length: Count) -> Extent:
    """Return the extent of a value whose steps are known as soon as they are sure to exist."""
    return Extent(length.least_ahead(), length)


def other_dim(w: Walk, x: Timed, old: Value, axis: int) -> Value:
    """Return the length of an axis that is not time."""
    dim = (old.shape or ())[axis]
    if isinstance(dim, int) or (isinstance(dim, Symbol) and w.is_unstreamed(dim)):
        return w.b.dim_value(dim)
    return w.b.dim(w.call.read(x, x.spans), axis)


@rule("dim")
def _dim(w: Walk, x: Timed | Settled, *, axis: int) -> Streamed:
    old = w.node.inputs[0]
    axis %= old.rank or 1
    if isinstance(x, Settled):
        if x.length and x.length[0] == axis:
            return w.measured(x.length[1], x.inputs)
        dim = w.b.dim(x.value, axis)
        return dim if dim.as_dim is not None or x.length else w.settled(dim, [x])
    if axis not in x.axes:
        return other_dim(w, x, old, axis)
    rows, total = x.merged.rows, x.axes[axis].total
    if isinstance(rows, int):
        return w.measured(total * rows, x.inputs)
    length = w.measured(total, x.inputs)
    return replace(
        w.settled(w.b("mul", length.value, w.b.dim_value(rows)), [length]), rows=(total, rows)
    )


@rule("size")
def _size(w: Walk, array: Timed | Settled) -> Streamed:
    if isinstance(array, Settled):
        return w.replayed()[0]
    if 0 not in array.axes:
        return w.b.dim(w.call.read(array, array.spans), 0)
    return w.measured(array.axes[0].total, array.inputs)


@rule("assert")
def _assert(w: Walk, condition: Timed | Settled, *, message: str) -> tuple[()]:
    call = w.call
    if isinstance(condition, Timed):
        call.require(call.read(condition, condition.spans), message)
    elif condition.count is None:
        call.require_in_flush(condition.value, message)
    else:  # An input that has grown too long is refused at once.
        fails = (ALWAYS - condition.count) * as_count(0).is_below(STEPS)
        call.require(w.b("equal", call.at_end(fails.least_ahead(), fails), 0), message)
    return ()


@rule("range")
def _range(w: Walk, start: Streamed, stop: Streamed, step: Streamed) -> Timed:
    first, stride = (numbers.of_constant(w.plain(x)) for x in (start, step))
    if first is None or stride is None or stride.least <= 0:
        w.refuse("it must count upwards from a fixed number, by a fixed step")
    dtype, ratio = w.node.output.dtype, numbers.quotient(w.count(stop) - first, stride)
    values = STEPS * stride + first

    def fetch(spans: Spans) -> Value:
        return w.b("cast", w.call.of_steps(values, spans[0]), dtype=dtype)

    axes = {0: existing(maximum(ratio.ceil(), 0))}
    return Timed(axes, fetch, paced_by([stop]), is_free=True, low=values, high=values)


def generated(w: Walk, dims: Sequence[Streamed], make: Callable[[list[Value]], Value]) -> Timed:
    """Return a value that `make` gives for any shape, with time wherever a dim is a length."""
    found = {
        k: (isinstance(x, Settled) and x.rows) or (w.count(x), 1)
        for k, x in enumerate(dims)
        if not isinstance(x, Value)
    }
    rows = product(size for _, size in found.values())
    if any(x.gain < 0 or x.unit != 1 for x, _ in found.values()) or (len(found) > 1 and rows != 1):
        w.refuse(WHOLE_LENGTH)

    def fetch(spans: Spans) -> Value:
        lengths = {k: w.b("mul", w.call.length(spans[k]), w.b.dim_value(rows)) for k in found}
        return make([lengths.get(k) or w.plain(x) for k, x in enumerate(dims)])

    for length, _ in found.values():
        w.demand(length.is_below(0), "its length would be negative")
    axes, is_pure = {k: existing(maximum(x, 0)) for k, (x, _) in found.items()}, w.node.op.pure
    return Timed(axes, fetch, paced_by(dims), is_pure, is_uniform=is_pure, merged=Merged(rows, 1))


@rule("fill", "random", "random_integers")
def spread(w: Walk, *operands: Streamed, **attributes: Any) -> Any:
    """For `broadcast_to`, the operand has no time axis."""
    node, (place,) = w.node, w.node.op.shape_operands
    if isinstance(operands[place], Value):
        return any_op(w, *operands, **attributes)
    rest = [x for k, x in enumerate(operands) if k != place]
    values = [x.value if isinstance(x, Settled) else w.plain(x) for x in rest]

    def make(dims: list[Value]) -> Value:
        return w.b(node.op.name, *values[:place], dims, *values[place:], **attributes)

    result = generated(w, w.items(place), make)
    result.axes = {k: Extent(w.gated(x.ready, rest), x.total) for k, x in result.axes.items()}
    if node.op.pure:
        result.bounds = lambda region: bounds_of(rest[0], node.inputs[1 - place], region)
    return w.finished(result)


def table(w: Walk, x: Value, lengths: dict[int, Settled]) -> Timed:
    """Return a fixed value, such as a table of positions, that is cut to the input's length."""
    call, b, axes = w.call, w.b, {}
    for axis, length in lengths.items():
        axes[axis] = existing(maximum(w.count(length), 0))
        size = b.dim(x, axis)
        said = f"its table has only {size.as_dim or 'so many'} steps" if not size.symbol else ""
        message = f"the stream is too long for {w.blame(said or 'its operand is too short')}"
        call.require(b("less_equal", call.at_end(*axes[axis]), size), message)

    def fetch(spans: Spans) -> Value:
        key = (slice(None),) * (x.rank or 0)
        for axis, span in spans.items():
            bounds = call.at_start(span.first), call.at_end(span.ready, span.total)
            key = with_dim(key, axis, slice(*(b("cast", k, dtype=INT64) for k in bounds)))
        return b.index(x, *key)

    return Timed(axes, fetch, paced_by(lengths.values()), is_free=True)
