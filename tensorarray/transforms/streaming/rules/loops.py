"""Loops: over time, or over something else, such as layers or frequencies."""

from __future__ import annotations

from collections.abc import Sequence

from ....graph.ir import Value
from ..call import NeedsState
from ..values import Extent, Settled, Streamed, Timed
from ..views import merged_as
from ..walk import Rules, Unstreamable, Walk, paced_by
from .scanning import OverTime

rule = Rules()
MOST_UNROLLED = 1024


def _is_true(flag: Streamed) -> bool:
    return isinstance(flag, Value) and flag.constant is not None and bool(flag.constant)


@rule("loop")
def _loop(w: Walk, trips: Streamed, proceed: Streamed, *initial: Streamed) -> Sequence[Streamed]:
    (body,) = w.node.blocks
    is_counted = _is_true(proceed) and _is_true(body.results[0])
    if isinstance(trips, Settled) and trips.count and is_counted:
        return OverTime(w, trips, initial).results()
    if not any(isinstance(w.found.get(x), Timed) for x in w.node.uses()):
        return w.replayed()
    if isinstance(trips, Value) and is_counted:
        with w.attempt(NeedsState, Unstreamable):
            return _on_pieces(w, trips, initial)
    count = trips.as_dim if isinstance(trips, Value) and is_counted else None
    if not isinstance(count, int) or count > MOST_UNROLLED:
        w.refuse(
            "a loop must take one step for each step of time, or a fixed number up to "
            f"{MOST_UNROLLED:,}, and may not stop early"
        )
    for step in range(count):  # Each step, such as a layer of a stack, needs histories of its own.
        initial = tuple(w.block(body, w.b.constant(step), *initial)[1:])
    return initial


def _on_pieces(w: Walk, trips: Value, initial: Sequence[Streamed]) -> list[Streamed]:
    """Keep a loop that treats each step of time apart, such as an LSTM over frequencies."""
    call, node, (body,) = w.call, w.node, w.node.blocks
    inside = {*body.parameters, *(x for inner in body.walk() for x in inner.outputs)}
    outer = {x: w.found[x] for x in node.uses() if x not in inside and w.is_streamed(x)}
    timed = {old: x for old, x in outer.items() if isinstance(x, Timed)}
    like = min(timed.values(), key=lambda x: x.is_uniform)
    timed = {old: merged_as(w, x, like) for old, x in timed.items()}
    if any(len(x.axes) > 1 or x.merged != like.merged for x in timed.values()):
        raise NeedsState
    extent = w.joined(*((next(iter(x.axes.values())), x.inputs) for x in timed.values()))
    early = [x for x in outer.values() if isinstance(x, Settled) and x.known.final]
    span, inputs = Extent(w.gated(extent.ready, early), extent.total).span, paced_by(timed.values())

    def as_piece(value: Value, x: Streamed) -> Streamed:
        if not isinstance(x, Timed):
            return value
        axes = dict.fromkeys(x.axes, Extent(span.ready, span.total))
        return call.computed(Timed(axes, lambda _: value, inputs, merged=like.merged))

    def as_value(x: Streamed, start: Streamed) -> Value:
        if isinstance(x, Timed) and isinstance(start, Timed):
            if x.spans == dict.fromkeys(start.axes, span) and x.merged == like.merged:
                return call.read(x, span)
        elif isinstance(x, Value) and isinstance(start, Value):
            return x
        raise NeedsState

    pieces = {old: as_piece(call.read(x, span), x) for old, x in timed.items()}
    starts = [pieces.get(old, x) for old, x in zip(node.inputs[2:], initial)]

    def step(index: Value, *carried: Value) -> list[Value | bool]:
        results = w.block(body, index, *map(as_piece, carried, starts))[1:]
        return [True, *map(as_value, results, starts)]

    was_stateless, call.is_stateless = call.is_stateless, True
    w.found.update(pieces)
    try:
        final = w.b.loop(step, list(map(as_value, starts, starts)), trips=trips)
    finally:
        call.is_stateless = was_stateless
        w.found.update(outer)
    return list(map(as_piece, final, starts))
