"""Ops that change a value's shape."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from ....base.shape import Dim, Dims, product, quotient, same_dim
from ....graph.builder import Builder
from ....graph.ir import Axes, Node, Value
from ....graph.ops.rules import with_dim
from ..counts import STEPS, differ
from ..values import UNMERGED, Extent, Merged, Settled, Span, Spans, Streamed, Timed
from ..views import concatenated, is_zero, one_step, padded
from ..walk import Rules, Walk
from .lengths import existing, other_dim, spread
from .pointwise import Lined, any_op, labels_of, lined_up, step_by_step, stepwise

rule = Rules()


def moved(w: Walk, x: Timed, rank: int, source: int, target: int) -> Timed:
    """Return `x` with one axis moved."""
    order = [k for k in range(rank) if k != source % rank]
    order.insert(target % rank, source % rank)
    lined = lined_up(w, [x], [[k] for k in order])
    return stepwise(w, lined, lambda _, v: w.b("transpose", v, axes=tuple(order)), is_view=True)


def _check_length(w: Walk, x: Timed, axis: int, length: Streamed) -> None:
    """Require that a time axis be as long as a shape operand says."""
    if isinstance(length, Value):
        if length.as_dim != -1:
            w.refuse(f"it needs time to have the fixed length {length.as_dim or ''}".rstrip())
    elif x.merged == UNMERGED and isinstance(length, Settled) and length.count:
        w.joined((x.axes[axis], x.inputs), (existing(length.count), length.inputs))


@rule("ensure_shape")
def _ensure_shape(w: Walk, x: Streamed, shape: Streamed) -> Any:
    if not isinstance(x, Timed):
        return any_op(w, x, shape)
    if w.node.inputs[1].rank == 0:
        return x
    items = w.items(1)
    for axis in x.axes:
        _check_length(w, x, axis, items[axis])
    dims = [-1 if k in x.axes else w.plain(item) for k, item in enumerate(items)]
    lined = lined_up(w, [x], labels_of(w.node))
    return stepwise(w, lined, lambda _, v: w.b("ensure_shape", v, dims), is_view=True)


def _broadcast_axes(node: Node, axis: int) -> Axes:
    own = axis - (node.output.rank or 0) + (node.inputs[0].rank or 0)
    return [own if own >= 0 else None]


def _if_one_step(w: Walk, x: Streamed) -> Streamed:
    """The first step alone, as `x[:, :1]` is, may be repeated along time."""
    is_one = isinstance(x, Timed) and [own.total.most for own in x.axes.values()] == [1]
    return one_step(w, x, 0) if is_one and isinstance(x, Timed) and not x.is_free else x


def _replayed_on(w: Walk, x: Settled, *rest: Streamed) -> Settled:
    return replace(w.settled(w.emit(x.value, *map(w.plain, rest)), [x]), count=x.count)


@rule("broadcast_to")
def _broadcast_to(w: Walk, x: Streamed, shape: Streamed) -> Any:
    if isinstance(x, Timed):
        items, added = w.items(1), (w.node.output.rank or 0) - (w.node.inputs[0].rank or 0)
        pairs = [(items[k + added], own.total) for k, own in x.axes.items()]
        if all(not isinstance(item, Settled) or item.count != total for item, total in pairs):
            x = _if_one_step(w, x)
    if not isinstance(x, Timed):
        is_fixed = isinstance(x, Settled) and isinstance(shape, Value)
        return (
            _replayed_on(w, x, shape)
            if is_fixed and isinstance(x, Settled)
            else spread(w, x, shape)
        )
    lined = lined_up(w, [x], labels_of(w.node, _broadcast_axes))
    for axis, own in lined.places[0].items():
        _check_length(w, x, own, items[axis])
    more = {k: v for k, v in enumerate(items) if k not in lined.axes and not isinstance(v, Value)}
    lined.axes.update({axis: existing(w.count(length)) for axis, length in more.items()})

    def make(spans: Spans, steps: Value) -> Value:
        dims = [w.call.length(spans[k]) if k in more else item for k, item in enumerate(items)]
        for axis, own in lined.places[0].items():
            dims[axis] = w.b.dim(steps, own)
        return w.b("broadcast_to", steps, dims)

    result = stepwise(w, lined, make, is_view=True)
    if more:
        result.low = result.high = None
    return result


@rule("tile")
def _tile(w: Walk, x: Streamed, repeats: Streamed) -> Any:
    items = w.items(1)
    if not isinstance(repeats, Value):  # Keras and TensorFlow broadcast in this way.
        return w.instead(_tiled_by_length)
    is_kept = [isinstance(item, Value) and item.as_dim == 1 for item in items]
    if isinstance(x, Timed) and not all(is_kept[axis] for axis in x.axes):
        x = _if_one_step(w, x)
    if isinstance(x, Settled):
        return _replayed_on(w, x, repeats)
    return step_by_step(w, x, repeats, axis_rule=lambda _, k: [k] if is_kept[k] else None)


def _tiled_by_length(b: Builder, x: Value, repeats: Value) -> Value:
    counts, dims = b.scalars(repeats) or [], [b.dim(x, k) for k in range(x.rank or 0)]
    apart = b.index(x, *[None, slice(None)] * len(dims))
    whole = b("broadcast_to", apart, [item for pair in zip(counts, dims) for item in pair])
    return b("reshape", whole, [b("mul", *pair) for pair in zip(counts, dims)])


@rule("repeat")
def _repeat(w: Walk, x: Streamed, counts: Streamed) -> Any:
    if not isinstance(x, Timed) or 0 not in x.axes:
        return step_by_step(w, x, counts, axis_rule=lambda _, axis: [axis] if axis else None)
    if not isinstance(counts, Value) or counts.constant is None or counts.constant.size != 1:
        w.refuse("it must repeat each step the same fixed number of times")
    times = int(counts.constant.item())

    def build(b: Builder, steps: Value, _counts: Value) -> Value:
        first, *rest = (b.dim(steps, k) for k in range(steps.rank or 0))
        copies = b("broadcast_to", b.index(steps, slice(None), None), [first, times, *rest])
        return b("reshape", copies, [b("mul", first, times), *rest])

    return w.instead(build)


@rule("concat")
def _concat(w: Walk, *parts: Streamed, axis: int) -> Any:
    axis %= w.node.output.rank or 1
    timed = [k for k, x in enumerate(parts) if isinstance(x, Timed) and axis in x.axes]
    if not timed:
        return any_op(w, *parts, axis=axis)
    x, sides = parts[timed[0]], (parts[: timed[0]], parts[timed[0] + 1 :])
    if isinstance(x, Timed) and all(is_zero(part) for side in sides for part in side):
        before, after = (
            sum(w.count(w.b.dim(w.plain(part), axis)).at(0) for part in side) for side in sides
        )
        return padded(w, x, before, after, w.b.constant(0, w.node.output.dtype))
    return concatenated(w, parts, axis)


@rule("reshape")
def _reshape(w: Walk, x: Streamed, shape: Streamed) -> Any:
    if not isinstance(x, Timed):
        return any_op(w, x, shape)
    old, items, b = w.node.inputs[0], w.items(1), w.b
    is_open = [isinstance(item, Value) and item.as_dim == -1 for item in items]
    places = [k for k, item in enumerate(items) if not isinstance(item, Value)]
    if len(places) < len(x.axes):
        places = sorted(places + [k for k, flag in enumerate(is_open) if flag])
    if len(places) != len(x.axes):
        w.refuse("it cuts time into parts whose number is fixed, or whose length is not")
    sizes = [
        b.constant(1) if k in x.axes else other_dim(w, x, old, k) for k in range(old.rank or 0)
    ]
    dims = [b.constant(1) if k in places else w.plain(item) for k, item in enumerate(items)]
    if len(places) > 1:
        return _reshaped_scores(w, x, sizes, dims, places)
    return _reshaped(w, x, sizes, dims, places[0], items[places[0]])


def _count(w: Walk, dims: Sequence[Value]) -> Value:
    total = w.b.constant(1)
    for dim in dims:
        total = w.b("mul", total, w.b("cast", dim, dtype=total.dtype))
    return total


def _known(dims: Sequence[Value]) -> Dim:
    return product(dim.as_dim for dim in dims)


def _filled_in(w: Walk, dims: list[Value], elements: Value) -> list[Value]:
    """Work out a dim of -1, which an empty piece could not."""
    given = _count(w, [dim for dim in dims if dim.as_dim != -1])
    known = quotient(elements.as_dim, given.as_dim)
    rest = w.b("floor_div", elements, w.b("maximum", given, 1))
    rest = rest if known is None else w.b.dim_value(known)
    return [rest if dim.as_dim == -1 else dim for dim in dims]


def _reshaped(
    w: Walk, x: Timed, sizes: list[Value], dims: list[Value], place: int, length: Streamed
) -> Timed:
    """`sizes` and `dims` are the old and the new shape, with 1 for time."""
    ((axis, extent),), b = x.axes.items(), w.b
    count = length.count if isinstance(length, Settled) else None
    rate = count.slope / extent.total.slope if count and extent.total.slope else None
    sizes[axis : axis + 1] = map(b.dim_value, x.merged)
    if any(dim.as_dim == -1 for dim in dims):
        ratio = rate or Fraction(1)
        elements = _count(w, [*sizes, b.constant(ratio.denominator)])
        dims = _filled_in(w, dims, b("floor_div", elements, ratio.numerator))
    outer, inner = _known(sizes[: axis + 1]), _known(sizes[axis + 1 :])
    new_outer, new_inner = _known(dims[:place]), _known(dims[place + 1 :])
    runs = quotient(outer, new_outer)
    if outer is None or new_outer is None:  # Then time must turn out to be merged with nothing.
        runs, is_same = 1, b("equal", _count(w, sizes[: axis + 1]), _count(w, dims[:place]))
        w.call.require(is_same, w.blame("a stream cannot merge time with axes of unknown length"))
    if runs is None:
        w.refuse("it spreads time over several axes, so later steps would come first")
    merged, finer, coarser = Merged(runs, 1), quotient(inner, new_inner), quotient(new_inner, inner)
    if isinstance(inner, int) and isinstance(new_inner, int) and inner and new_inner:
        rate = Fraction(inner, new_inner)
    elif isinstance(coarser, int) and coarser:
        rate = Fraction(1, coarser)
    elif isinstance(finer, int):
        rate = Fraction(finer)
    elif finer is not None:
        rate, merged = Fraction(1), Merged(runs, finer)
    if not rate:
        w.refuse("the number of elements in each of its steps is not known")
    taken, given = rate.denominator, rate.numerator

    def make(spans: Spans, steps: Value) -> Value:
        found = b.dim(steps, axis)
        if (merged, rate) != (x.merged, 1):
            found = b("mul", w.call.length(spans[place]), b.dim_value(merged.rows))
        return b("reshape", steps, with_dim(tuple(dims), place, found))

    if rate == 1:
        lined = Lined([x], [{place: axis}], {place: extent})
        return replace(stepwise(w, lined, make, is_view=True), merged=merged)
    w.demand(
        differ(extent.total // taken * taken, extent.total),
        f"its length must be a multiple of {taken}",
    )

    def fetch(spans: Spans) -> Value:
        return make(spans, w.call.read(x, Span(*(end // given * taken for end in spans[place]))))

    made = Extent(*(end // taken * given for end in extent))
    result = w.call.computed(Timed({place: made}, fetch, x.inputs, merged=merged))
    if x.low and x.high and taken == 1 and not x.is_clamped:  # Frames of positions, end to end.
        result.low, result.high = (side.of(STEPS // given) for side in (x.low, x.high))
    return result


def _reshaped_scores(
    w: Walk, x: Timed, sizes: list[Value], dims: list[Value], places: list[int]
) -> Timed:
    """With two time axes, only the axes around them may be merged or split."""
    own = sorted(x.axes)
    dims = _filled_in(w, dims, _count(w, sizes))

    def between(shape: Sequence[Value], axes: list[int]) -> Dims:
        return tuple(_known(shape[a:b]) for a, b in zip([0, *axes], [*axes, len(shape)]))

    if not all(map(same_dim, between(sizes, own), between(dims, places))):
        w.refuse("it merges one of two time axes with another axis")
    lined = Lined([x], [dict(zip(places, own))], {k: x.axes[axis] for k, axis in zip(places, own)})

    def make(_spans: Spans, steps: Value) -> Value:
        lengths = {k: w.b.dim(steps, axis) for k, axis in zip(places, own)}
        return w.b("reshape", steps, [lengths.get(k, dim) for k, dim in enumerate(dims)])

    return stepwise(w, lined, make, is_view=True)
