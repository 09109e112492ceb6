"""Values that are other values' steps, moved, padded, cut or joined along time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from ...base.shape import quotient
from ...graph.ir import Value
from ...graph.ops.rules import with_dim
from .call import along, named
from .counts import STEPS, Count, Term, as_count, differ, from_nothing, maximum, minimum
from .values import ALWAYS, NEVER, Extent, Settled, Span, Spans, Streamed, Timed
from .walk import Walk, paced_by


def is_zero(x: Streamed) -> bool:
    if not isinstance(x, Value):
        return False
    filled = x.made_by("fill")
    contents = (filled.inputs[1] if filled else x).constant
    return contents is not None and not contents.dtype.hasobject and not any(contents.tobytes())


def merged_as(w: Walk, x: Timed, like: Timed) -> Timed:
    """Let a value whose steps are all equal, such as zeros, have another's layout of rows."""
    if not x.is_uniform or len(x.axes) > 1 or x.merged == like.merged:
        return x
    ((axis, extent),), times = x.axes.items(), quotient(like.merged.rows, x.merged.rows)
    if not isinstance(times, int) or not times:
        return x

    def fetch(spans: Spans) -> Value:
        return w.call.read(x, Span(*(end * times for end in spans[axis])))

    axes = {axis: Extent(*(end // times for end in extent))}
    return replace(x, axes=axes, fetch=fetch, merged=like.merged)


def padded(w: Walk, x: Timed, before: int, after: Term, fill: Value) -> Timed:
    """Zeros in front cost nothing, since a history starts as zeros."""
    call, b, (axis, extent), after = w.call, w.b, w.time_of(x), as_count(after)
    if not before and after == NEVER:
        return x
    source = call.blank_before(x) if before else x
    ready = source.axes[axis].ready

    def fetch(spans: Spans) -> Value:
        wanted = spans[axis].shifted(-before)
        inside = wanted._replace(total=minimum(wanted.total, extent.total))
        steps = call.read(source, inside)
        zeros = (0,) * (steps.rank or 0)
        if before and wanted.first.least < 0 and not is_zero(fill):
            is_before = b("less", call.positions(inside), 0)
            trailing = [None] * (len(zeros) - axis - 1)
            steps = b("where", b.index(is_before, slice(None), *trailing), fill, steps)
        if inside != wanted:
            missing = b("maximum", b("sub", call.length(wanted), b.dim(steps, axis)), 0)
            missing = named(b("where", call.is_flush, missing, 0), "missing")
            steps = b("pad", steps, zeros, with_dim(zeros, axis, missing), fill, mode="constant")
        return steps

    return Timed(
        {axis: Extent(ready + before, extent.total + after + before)},
        fetch,
        x.inputs,
        is_blank_before=source.is_blank_before and is_zero(fill),
        base=x if is_zero(fill) and not before else None,
    )


def sliced(w: Walk, x: Timed, axis: int, start: int, stop: Count, step: int = 1) -> Timed:
    """`stop` lies within the value's length."""
    extent = x.axes[axis]
    if (start, stop, step) == (0, extent.total, 1):
        return x
    if not stop.gain and extent.total.gain and len(x.axes) == 1 and not x.is_free:
        most = minimum(extent.total, int(stop.most))
        if stop != most:  # Its first steps are kept, so that no history of the whole is needed.
            head = replace(w.call.computed(sliced(w, x, axis, 0, most)), base=x.base or x)
            return sliced(w, head, axis, start, stop, step)

    def count(end: Count) -> Count:
        return (maximum(end - start, 0) + (step - 1)) // step

    def fetch(spans: Spans) -> Value:
        first, ready, total = (place * step + start for place in spans[axis])
        wanted = Span(first, minimum(ready, extent.ready), minimum(total, stop))
        steps = w.call.read(x, spans | {axis: wanted})
        return steps if step == 1 else along(w.b, steps, axis, slice(None, None, step))

    def moved(values: Count | None) -> Count | None:
        return values and values.of(STEPS * step + start)

    total, is_cut = count(stop), (start, step) == (0, 1)
    return replace(
        x,
        axes=x.axes | {axis: Extent(minimum(count(extent.ready), total.least_ahead()), total)},
        fetch=fetch,
        is_blank_before=x.is_blank_before and not start,
        low=moved(x.low),
        high=moved(x.high),
        bounds=x.bounds if is_cut else None,
        base=(x.base or x) if is_cut else None,
    )


def resized(w: Walk, x: Timed, length: Count, zero: Value) -> Timed:
    axis, extent = w.time_of(x)
    return sliced(w, padded(w, x, 0, maximum(length - extent.total, 0), zero), axis, 0, length)


def last_steps(w: Walk, x: Timed, count: int) -> Value:
    """Return the newest steps, after zeros if there are not yet so many."""
    x = w.call.blank_before(x)
    axis, (ready, total) = w.time_of(x)
    steps = along(w.b, w.call.read(x, Span(ready - count, ready, total)), axis, slice(-count, None))
    return w.call.with_length(steps, axis, w.b.constant(count))


def one_step(w: Walk, x: Timed, position: int, is_read: Count = ALWAYS) -> Settled:
    """Return the step at a position from the front, on an axis of length 1.

    A clip that lacks the step is refused, at the lengths where it `is_read`.
    """
    axis, extent = w.time_of(x)
    w.demand(extent.total.is_below(position + 1) * is_read, f"it needs {position + 1} step(s)")
    alone = sliced(w, x, axis, position, minimum(extent.total, position + 1))
    known = as_count(position).is_below(extent.span.ready)
    step = w.settled(last_steps(w, w.call.computed(alone), 1), [alone], "it is the last step")
    return replace(step, known=known)


def gathered(w: Walk, x: Timed, low: Count, high: Count) -> tuple[Count, Callable[[Count], Span]]:
    """Plan reads of `x`, the p-th of which reaches from `low` to `high` at p.

    Return how many of them can be made, and what they need of `x` after some have been.
    """
    _, extent = w.time_of(x)
    if low.gain < 0 or high.gain <= 0:
        w.refuse("it does not read its operand forward over time")
    lowest = maximum(low.least_ahead(), 0)
    return high.run_below().of(extent.ready), lambda done: Span(lowest.of(done), *extent)


def concatenated(w: Walk, parts: Sequence[Streamed], axis: int) -> Timed:
    """A part's steps are given once those before it are complete."""
    call, b, is_due, pieces = w.call, w.b, ALWAYS, []
    ready = total = NEVER
    for part in parts:
        extent = _extent_of(w, part, axis)
        due = from_nothing(extent.ready * is_due)
        span = Span(due, due, extent.total)
        if isinstance(part, Timed):
            pieces.append(call.read(part, span))
        else:
            bounds = slice(call.at_start(due), call.at_end(due, extent.total))
            pieces.append(along(b, part if isinstance(part, Value) else part.value, axis, bounds))
        ready, total = ready + due, total + extent.total
        length = extent.total.final
        is_due = NEVER if length is None else ALWAYS - differ(due, length)
    return call.kept(b("concat", *pieces, axis=axis), axis, Extent(ready, total), paced_by(parts))


def _extent_of(w: Walk, part: Streamed, axis: int) -> Extent:
    if isinstance(part, Timed):
        own, extent = w.time_of(part)
        if own != axis:
            w.refuse("it joins time with another axis")
        return extent
    if isinstance(part, Value):
        length = w.count(w.b.dim(part, axis))
        return Extent(length, length)
    if part.length and part.length[0] == axis:
        return Extent(NEVER, part.length[1])
    length = from_nothing(w.count(w.b.dim(part.value, axis)))
    return Extent(length * part.known, length)
