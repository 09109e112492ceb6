"""Slices and shifts along time."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any

from ....base.dtypes import BOOL, INT64
from ....base.limits import MAX_DIM
from ....graph.builder import Builder
from ....graph.ir import Axes, Node, Value
from ....graph.ops.indexing import WHOLE, Key, resolved, set_index
from ....graph.ops.rules import with_dim
from .. import ranges
from ..call import along
from ..counts import MAX_TABLE, Count, as_count, choose, differ, from_nothing, maximum, minimum
from ..values import NEVER, UNMERGED, Settled, Streamed, Timed
from ..views import last_steps, one_step, sliced
from ..walk import Rules, Walk
from .lengths import table
from .pointwise import Lined, any_op, step_by_step, stepwise

rule = Rules()
FROM_THE_END = "it reads the end of the whole input"


def parts_by_axis(key: Key | list[Any]) -> dict[int, int]:
    """Return where each axis of the operand is in a key."""
    return dict(enumerate(k for k, part in enumerate(key) if part is not None))


def _place(w: Walk, bound: Streamed | int | None, length: Count, default: Count) -> Count:
    """Return a slice's bound as Python finds it."""
    if bound is None:
        return default
    at = w.count(bound)
    return choose(at.is_below(0), maximum(at + length, 0), minimum(length, at))


def _without_far_bounds(w: Walk, part: slice, total: Count) -> slice:
    """Exporters spell an open end as a huge number. A stream that does reach it fails there."""
    start, stop = (x.as_dim if isinstance(x, Value) else x for x in (part.start, part.stop))
    is_far = (
        isinstance(start, int) and -start > MAX_TABLE,
        isinstance(stop, int) and stop > MAX_TABLE,
    )
    for bound in itertools.compress((start, stop), is_far):
        if isinstance(bound, int) and abs(bound) < MAX_DIM:
            holds = w.b("less_equal", w.call.at_end(total), abs(bound))
            w.call.require(holds, w.blame(f"the stream has passed its bound of {bound:,} steps"))
    return slice(None if is_far[0] else part.start, None if is_far[1] else part.stop, part.step)


def _cut(w: Walk, x: Timed, axis: int, part: slice) -> Timed | Settled:
    total = x.axes[axis].total
    part = _without_far_bounds(w, part, total)
    step = 1 if part.step is None else w.count(part.step).constant
    if not step or step < 0:
        w.refuse("it runs backwards over time")
    start, stop = _place(w, part.start, total, as_count(0)), _place(w, part.stop, total, total)
    if start.gain and start.slope == total.slope:
        return _tail(w, x, total - start, total - stop, step)
    first = start.final
    if first is None or minimum(start, stop) != minimum(stop, first):
        first = w.fixed(start, "where it starts depends on the whole input's length")
    return sliced(w, x, axis, first, stop, step)


def _tail(w: Walk, x: Timed, start: Count, stop: Count, step: int) -> Settled:
    """The bounds count from the end."""
    (axis, _), most, call = w.time_of(x), max(int(start.most), 1), w.call
    steps, length = last_steps(w, x, most), (maximum(start - stop, 0) + (step - 1)) // step
    is_missing = from_nothing(differ(length, 1))
    if (most, length.final) == (1, 1) and (is_missing == NEVER or not _is_only_joined(w)):
        w.demand(is_missing, "it needs 1 step(s)")  # Other ops may need a fixed length of 1.
        return w.settled(steps, [x], FROM_THE_END)
    first, last = (call.at_end(as_count(most) - end) for end in (start, stop))
    found = w.settled(along(w.b, steps, axis, slice(first, last, step)), [x], FROM_THE_END)
    return replace(found, length=(axis, length))


def _is_only_joined(w: Walk) -> bool:
    part, body = w.node.output, w.graph.body
    readers = {node.op.name for node in body.walk() if part in node.uses()}
    return readers == {"concat"} and part not in body.results


def picked(w: Walk, x: Timed, index: Streamed | int) -> Settled:
    """Return one step, on an axis of length 1."""
    (axis, extent), at = w.time_of(x), w.count(index)
    if at.final is not None and at.final >= 0:
        return one_step(w, x, w.fixed(at, ""))
    back = at * -1 if at.final is not None else extent.total - at
    steps = w.fixed(back, "the step that it reads depends on the whole input's length")
    if steps < 1:
        w.refuse("it reads past the end of the input")
    w.demand(extent.total.is_below(steps), f"it needs {steps} step(s)")
    return w.settled(along(w.b, last_steps(w, x, steps), axis, slice(1)), [x], FROM_THE_END)


def _as_table(w: Walk, x: Value, parts: list[Any]) -> Timed | None:
    """A fixed value that is sliced up to a length has time along that axis."""
    places = parts_by_axis(parts)
    stops = {
        axis: part.stop
        for axis, k in places.items()
        if isinstance(part := parts[k], slice) and isinstance(part.stop, Settled)
    }
    if not stops or any(
        w.count(stop).gain < 0 or w.count(stop).least < 0 for stop in stops.values()
    ):
        return None
    result = table(w, x, stops)
    if len(stops) == 2 and x.constant is not None:
        result.bounds = ranges.of_table(x.constant, (min(stops), max(stops)))
    else:
        result.bounds = lambda _: ranges.of_constant(x.constant)
    return result


@rule("index")
def _index(w: Walk, x: Streamed, *bounds: Streamed, key: Key) -> Any:
    parts = resolved(key, (x, *bounds))
    places, source = parts_by_axis(parts), x
    if isinstance(x, Timed) and (both := _with_earlier_slices(w)):
        return w.instead(lambda b, *_: b.index(*both))
    if isinstance(x, Value) and any(isinstance(part, slice) and _moves(part) for part in parts):
        source = _as_table(w, x, parts) or w.refuse("it slices by the whole input's length")
    if not isinstance(source, Timed):
        return any_op(w, x, *bounds, key=key)
    found: Timed | Settled = source
    for axis in source.axes:
        part = parts[places[axis]]
        if part == WHOLE:
            continue
        if not isinstance(found, Timed) or found.merged != UNMERGED:
            w.refuse("it slices along time in a way that has no streaming form")
        found = _cut(w, found, axis, part) if isinstance(part, slice) else picked(w, found, part)
        parts[places[axis]] = WHOLE if isinstance(part, slice) else 0
    rest = [_plain_part(w, part) for part in parts]
    kept = [k for k, part in enumerate(rest) if part is None or isinstance(part, slice)]
    if isinstance(found, Settled):
        length = found.length and (kept.index(places[found.length[0]]), found.length[1])
        return replace(found, value=w.b.index(found.value, *rest), length=length)
    if all(part == WHOLE for part in rest):
        return found
    axes = {kept.index(places[axis]): axis for axis in found.axes}
    lined = Lined([found], [axes], {k: found.axes[axis] for k, axis in axes.items()})
    is_all = all(part is None or part == WHOLE for part in rest)  # Else a history keeps the part.
    return stepwise(w, lined, lambda _, steps: w.b.index(steps, *rest), is_view=is_all)


def _with_earlier_slices(w: Walk) -> list[Any] | None:
    """Return the table and the key of `table[:n][:, :n]` as one indexing."""
    node, earlier = w.node, w.node.inputs[0].made_by("index")
    if not earlier or w.is_streamed(earlier.inputs[0]):
        return None
    keys = [resolved(each.attributes["key"], each.inputs) for each in (earlier, node)]
    if not all(isinstance(part, slice) for key in keys for part in key):
        return None
    if not all(WHOLE in pair for pair in zip(*keys)):
        return None
    return [
        earlier.inputs[0],
        *(second if first == WHOLE else first for first, second in zip(*keys)),
    ]


def _moves(part: slice) -> bool:
    return any(isinstance(x, Settled) for x in (part.start, part.stop, part.step))


def _plain_part(w: Walk, part: Any) -> Any:
    if isinstance(part, slice):
        return slice(*(_plain_part(w, x) for x in (part.start, part.stop, part.step)))
    return w.plain(part) if isinstance(part, Timed | Settled) else part


@rule("set_index")
def _set_index(w: Walk, x: Streamed, value: Streamed, *bounds: Streamed, key: Key) -> Any:
    if not isinstance(x, Timed):
        return any_op(w, x, value, *bounds, key=key)
    places = parts_by_axis(key)
    if all(key[places[axis]] == WHOLE for axis in x.axes):
        return step_by_step(w, x, value, *bounds, axis_rule=_written_axes)
    axis, _ = w.time_of(x)
    return w.instead(lambda b, *operands: _written_along(w, b, axis, key, *operands))


def _written_axes(node: Node, axis: int) -> Axes | None:
    key, value = node.attributes["key"], node.inputs[1]
    place = parts_by_axis(key)[axis]
    if key[place] != WHOLE:
        return None
    own = (value.rank or 0) - sum(x is None or isinstance(x, slice) for x in key[place:])
    return [axis, own if own >= 0 and (value.shape or ())[own] != 1 else None]


def _written_along(
    w: Walk, b: Builder, axis: int, key: Key, x: Value, value: Value, *bounds: Value
) -> Value:
    """Write some steps by padding them to the whole length, and choosing at each step."""
    parts, place = resolved(key, (x, *bounds)), parts_by_axis(key)[axis]
    part, length = parts[place], b.dim(x, axis)
    stride = (part.step or 1) if isinstance(part, slice) else 1
    if not isinstance(stride, int) or stride < 0:
        w.refuse("it writes along time backwards, or with a stride that is not fixed")
    last = part.stop if isinstance(part, slice) else part
    is_head = isinstance(last, int) and last >= 0
    written = b.index(x, *parts)
    value = b("broadcast_to", b("cast", value, dtype=x.dtype), b("shape", written))
    own = sum(item is None or isinstance(item, slice) for item in parts[:place])
    if not isinstance(part, slice):
        value = b("expand_dims", value, axis=own)
    first = (part.start if isinstance(part, slice) else part) or 0
    first = b("cast", first, dtype=INT64)
    first = b("where", b("less", first, 0), b("add", first, length), first)
    zeros, count = (0,) * (value.rank or 0), b.dim(value, own)
    after = b("maximum", b("sub", b("sub", length, first), b("mul", count, stride)), 0)

    def widened(steps: Value) -> Value:
        zero, dims = b.constant(0, steps.dtype), tuple(b.dim(steps, k) for k in range(len(zeros)))
        if stride > 1:
            gaps = (0, *zeros), with_dim((0, *zeros), own + 1, stride - 1)
            steps = b("pad", b("expand_dims", steps, axis=own + 1), *gaps, zero, mode="constant")
            steps = b("reshape", steps, with_dim(dims, own, b("mul", count, stride)))
        sides = (with_dim(zeros, own, side) for side in (first, 0 if is_head else after))
        whole = b("pad", steps, *sides, zero, mode="constant")
        if is_head:  # Padding would wait for the end of the input.
            whole = b("concat", whole, b("fill", with_dim(dims, own, after), zero), axis=own)
        return along(b, whole, own, slice(length))

    is_written = widened(b("fill", with_dim((1,) * len(zeros), own, count), b.constant(1, BOOL)))
    parts[place] = WHOLE
    return set_index(b, x, parts, b("where", is_written, widened(value), b.index(x, *parts)))
