"""Turns the graph of a whole clip into that of a stream, which takes the clip in pieces.

Every value with a time axis has an `Extent`: how many of its steps are determined after so many
steps of input, and how many it has if the input ends there. An op's rule says which steps of its
operands give its new ones. Steps that an earlier call computed come from a history, whose length
is the furthest that the rule ever reaches back. An op with no rule for time is refused.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction

from ...base.dtypes import BOOL, INT64
from ...base.errors import ModelError
from ...base.streams import Stream
from ...base.symbols import Symbol
from ...graph.builder import Builder
from ...graph.ir import Graph, Value
from ...graph.ops.rules import with_dim
from ...graph.types import TensorType
from ..prune import live_parts, prune
from .call import Call, along
from .counts import STEPS, from_nothing, maximum
from .idioms import without_idioms
from .rules import RULES
from .values import UNMERGED, Extent, Settled, Streamed, Timed
from .walk import OutOfPace, Unstreamable, Walk, short_lengths

__all__ = ["Unstreamable", "stream_graph"]


def stream_graph(
    graph: Graph, axes: Mapping[str, int], *, fold: bool = True, is_decoding: bool = False
) -> Graph:
    """`axes` has the time axis of each input that arrives in pieces. See `Call.is_decoding`."""
    _check(graph, axes)
    graph, rates = without_idioms(graph, fold=fold), dict.fromkeys(axes, Fraction(1))
    for _ in range(len(axes) ** 2):
        common = math.lcm(*(rate.denominator for rate in rates.values()))
        steps = [int(rate * common) for rate in rates.values()]
        units = {name: count // math.gcd(*steps) for name, count in zip(rates, steps)}
        try:
            return _streamed(graph, dict(axes), units, fold, is_decoding)
        except OutOfPace as found:
            rates.update({name: rates[name] * found.factor for name in found.inputs})
    raise Unstreamable(
        f"the inputs {list(axes)} cannot keep one pace: the model joins them at several"
    )


def _check(graph: Graph, axes: Mapping[str, int]) -> None:
    if graph.state:
        raise Unstreamable(
            f"the model keeps state between calls already, in {next(iter(graph.state))!r}, so it "
            "has no whole clip to match. Call it on each piece as it is, without stream=."
        )
    for name, value in zip(graph.inputs, graph.body.parameters):
        if value.is_array or value.shape is None:
            raise ModelError(
                f"a stream's inputs must be tensors of known rank, but {name!r} is {value.type}. "
                "Give its shape with inputs=, or leave it out."
            )
        if name in axes and not isinstance(value.shape[axes[name]], Symbol):
            raise ModelError(
                f"axis {axes[name]} of {name!r} must be free to be streamed, but the model fixes "
                f"it at {value.shape[axes[name]]}. Export the model with that axis dynamic."
            )


def _streamed(
    graph: Graph, axes: dict[str, int], units: dict[str, int], fold: bool, is_decoding: bool
) -> Graph:
    b = Builder(graph.name, fold=fold)
    inputs = {name: b.input(name, x.type) for name, x in zip(graph.inputs, graph.body.parameters)}
    call = _open(b, inputs, axes, units)
    call.is_decoding, opened = is_decoding, len(call.next_state)

    def walked(call: Call, pieces: dict[str, Value]) -> tuple[Walk, list[Streamed]]:
        w = Walk(graph, call, RULES, frozenset(axes.items()))
        given = (
            call.kept(x, axes[name], Extent(*[STEPS * units[name]] * 2), frozenset([name]))
            if name in axes
            else x
            for name, x in pieces.items()
        )
        results = w.block(graph.body, *given)
        return w, [_output(w, *each) for each in zip(graph.outputs, graph.body.results, results)]

    w, results = walked(call, inputs)
    values = [_value(call, x) for x in results]
    if lagging := [k for k, x in enumerate(results) if isinstance(x, Settled) and x.lags]:
        # Their values for the input so far are those that a flush would give.
        def rehearse() -> list[Value]:
            left = dict(list(call.next_state.items())[opened:])
            empty = {name: along(b, inputs[name], axis, slice(0)) for name, axis in axes.items()}
            again = call.rehearsal(left)
            found = walked(again, inputs | empty)[1]
            return [_value(again, found[k]) for k in lagging]

        so_far = b.branch(call.is_flush, lambda: [values[k] for k in lagging], rehearse)
        values = [dict(zip(lagging, so_far)).get(k, x) for k, x in enumerate(values)]
    b.cells.update(call.next_state)
    result = _without_dead_state(b.finish(dict(zip(graph.outputs, values))), opened)
    delays = [_delay(*x.axes.values()) for x in results if isinstance(x, Timed)]
    stream = Stream(
        inputs=axes,
        outputs={
            name: min(x.axes) if isinstance(x, Timed) else None
            for name, x in zip(graph.outputs, results)
        },
        delay=max(delays, default=0) * next(iter(units.values())),
        units=units,
        histories={name: axis for name, axis in call.histories.items() if name in result.state},
        special_lengths=tuple(short_lengths(w.doubts)),
        cycle=max((x.start for x in call.counts), default=0)
        + math.lcm(*(x.period for x in call.counts)),
    )
    return replace(graph, body=result.body, inputs=result.inputs, state=result.state, stream=stream)


def _open(
    b: Builder, inputs: dict[str, Value], axes: dict[str, int], units: dict[str, int]
) -> Call:
    """Add what every stream has: the flag, the last inputs, the counter, and checks of a piece."""
    flag = "is_flush"
    while flag in inputs:
        flag += "_"
    lead = min(units, key=units.__getitem__)
    added = b("floor_div", b.dim(inputs[lead], axes[lead]), units[lead])
    call = Call(b, added, added, b.input(flag, TensorType(BOOL, ())))
    last = {}
    for name, x in inputs.items():
        dims = with_dim(x.shape or (), axes[name], 0) if name in axes else x.shape
        key, last[name] = call.variable(f"last_{name}", TensorType(x.dtype, dims))
        none = name in axes and call.with_length(
            along(b, x, axes[name], slice(0)), axes[name], b.constant(0)
        )
        call.next_state[key] = none or x
    key, call.before = call.variable("steps", TensorType(INT64, ()))
    call.next_state[key] = call.now
    proportions = ", ".join(f"{unit} of {name!r}" for name, unit in units.items())
    for name, axis in axes.items():
        x = inputs[name]
        with b.at(name):
            fits = b("equal", b.dim(x, axis), b("mul", added, units[name]))
            call.require(fits, f"a stream's pieces must keep pace, in steps of {proportions}")
            free = [k for k, dim in enumerate(x.shape or ()) if not isinstance(dim, int)]
            for k in sorted({*free} - {axis}):
                earlier = b.dim(last[name], k)
                is_first = b("and", b("equal", earlier, 0), b("equal", call.before, 0))
                call.require(
                    b("or", is_first, b("equal", earlier, b.dim(x, k))),
                    f"axis {k} of {name!r} must be as long as in the stream's earlier pieces; "
                    "call flush or reset to begin another stream",
                )
    return call


def _output(w: Walk, name: str, old: Value, x: Streamed) -> Streamed:
    if isinstance(x, Timed) and (len(x.axes) > 1 or x.merged != UNMERGED or old.is_array):
        problem = "has two time axes" if len(x.axes) > 1 else "has time merged with a batch"
        raise Unstreamable(
            f"the model cannot run as a stream, because its output {name!r} "
            f"{'is an array of steps' if old.is_array else problem}. Give each output one time "
            "axis or none, or choose other outputs."
        )
    return x


def _value(call: Call, x: Streamed) -> Value:
    if isinstance(x, Timed):
        return call.read(x, x.spans)
    return x.value if isinstance(x, Settled) else x


def _delay(extent: Extent) -> int:
    """Return the most input steps by which an output lags behind its input, or behind what the
    whole-clip model gives for the same input."""
    ready, total = extent.span.ready, extent.total
    if not ready.gain:
        return ready.start if ready.final == total.final else 0
    behind = (STEPS - ready * (1 / ready.slope)).most
    needed = ready.run_below().of(maximum(from_nothing(total), 0))
    return math.ceil(max(behind, (needed - STEPS).most, 0))


def _without_dead_state(graph: Graph, kept: int) -> Graph:
    """Drop the variables that only their own next values need, after the first `kept`."""
    body, outputs = graph.body, len(graph.outputs)
    variables = dict(zip(body.parameters[len(graph.inputs) :], body.results[outputs:]))
    needed = set(list(variables)[:kept])
    while True:
        results = [*body.results[:outputs], *(x for own, x in variables.items() if own in needed)]
        live = live_parts(replace(body, results=results))
        if needed.issuperset(found := live.intersection(variables)):
            break
        needed.update(own for own in variables if own in found)
    state = {name: x for (name, x), own in zip(graph.state.items(), variables) if own in needed}
    parameters = [x for x in body.parameters if x in needed or x not in variables]
    body = replace(body, parameters=parameters, results=results)
    return prune(replace(graph, body=body, state=state))
