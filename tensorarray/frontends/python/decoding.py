"""A stream's graph as the network of a search. It is copied in at each call, as a `Model` is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...base.errors import ModelError
from ...base.symbols import Axis, Symbol
from ...graph.builder import Builder
from ...graph.ir import Graph, Node, Value
from ...graph.ops.indexing import WHOLE, set_index
from ..imperative.values import Tensor
from .inlining import Copier
from .numpy.array import Array, as_value
from .stand_ins import StandIn
from .trace import current


class _Parts:
    """Splits a graph into what each piece needs, and what the other inputs settle once."""

    def __init__(self, graph: Graph) -> None:
        assert graph.stream
        self.graph, self.histories = graph, graph.stream.histories
        count, parameters = len(graph.given_inputs), graph.body.parameters
        self.sources = parameters[: count - len(graph.stream.inputs)]
        self.pieces, self.flag = parameters[len(self.sources) : count], parameters[count]
        # The first variables of a stream are its last inputs, which only a flush needs.
        self.last_inputs = parameters[count + 1 : 2 * count + 1]
        self.variables = dict(zip([*graph.state][count:], parameters[2 * count + 1 :]))
        self.once: list[Node] = []
        self.each_time: list[Node] = []
        varying = set(parameters) - set(self.sources)
        for node in graph.body.nodes:
            if varying.isdisjoint(node.uses()) and all(x.op.pure for x in node.walk()):
                self.once.append(node)
            else:
                self.each_time.append(node)
                varying.update(node.outputs)

    def copied(self, nodes: Sequence[Node], known: dict[Value, Value]) -> dict[Value, Value]:
        copier = Copier(self.graph, current().b.origin, "")
        copier.new.update(known)
        for node in nodes:
            copier.bind(node, copier.node(node))
        return copier.new

    def settled(self, sources: Sequence[Value]) -> dict[Value, Value]:
        return self.copied(self.once, dict(zip(self.sources, sources, strict=True)))

    def batch_axis(self, name: str) -> int | None:
        """Return the axis of a variable that holds the rows, each perhaps in several places."""
        dims = self.variables[name].shape or ()
        free = [k for k, dim in enumerate(dims) if dim is None and k != self.histories.get(name)]
        if len(free) > 1:
            raise ModelError(
                f"the rows of its cache {name!r} cannot be told apart, so num_beams and "
                "num_return_sequences must be 1"
            )
        return free[0] if free else None


class Stepper(StandIn):
    """Implements `generation.decoder.Network`."""

    def __init__(self, parts: _Parts, settled: dict[Value, Value], state: list[Tensor]) -> None:
        self._parts, self._settled, self._state = parts, settled, state
        self._rows: Value | None = None  # Of the first piece.

    @staticmethod
    def of(graph: Graph, *sources: Any) -> Stepper:
        """Run an encoder, and all else that does not depend on the pieces."""
        t, parts = current(), _Parts(graph)
        if t.b.weights is not None:
            t.b.weights.update(graph.weights or {})
        given = [t.cast(as_value(x), own.dtype) for x, own in zip(sources, parts.sources)]
        state = [Tensor(t.b.constant(graph.state[x], name=x), x) for x in parts.variables]
        return Stepper(parts, parts.settled(given), state)

    def __call__(self, *pieces: Any) -> Array:
        t, parts = current(), self._parts
        given = list(map(as_value, pieces))
        self._rows = self._rows or t.b.dim(given[0], 0)
        known = self._settled | dict(zip(parts.pieces, given, strict=True))
        known.update(zip(parts.last_inputs, [known[x] for x in (*parts.sources, *parts.pieces)]))
        known.update(zip(parts.variables.values(), map(t.flow.read, self._state)))
        known[parts.flag] = t.b.constant(False)
        new, results = parts.copied(parts.each_time, known), parts.graph.body.results
        for place, result in zip(self._state, results[-len(self._state) :]):
            t.flow.store(place, new[result], "a call")
        return Array(Tensor(new[results[0]]))

    def repeated(self, count: int) -> Stepper:
        """What is settled is repeated too, and computed anew only if its rows are not known."""
        t, parts, rows = current(), self._parts, self._rows
        assert rows
        settled = parts.settled([_repeated(t.b, self._settled[x], 0, count) for x in parts.sources])
        batch = Symbol.of(Axis(parts.graph.inputs[0], 0))
        for old, value in self._settled.items():
            if not old.is_array and old.dtype.kind == "f" and (old.shape or ()).count(batch) == 1:
                settled[old] = _repeated(t.b, value, (old.shape or ()).index(batch), count)
        state = []
        for name, place in zip(parts.variables, self._state):
            x = t.flow.read(place)
            if (axis := parts.batch_axis(name)) is not None:
                parents = t("floor_div", t.arange(t("mul", rows, count)), count)
                x = _rows_of(t.b, x, axis, rows, parents)
            state.append(Tensor(x, name))
        return Stepper(parts, settled, state)

    def reorder(self, parents: Any, steps: Any) -> None:
        t, parts, parents = current(), self._parts, as_value(parents)
        rows = t.b.dim(parents, 0)
        for (name, variable), place in zip(parts.variables.items(), self._state):
            if (axis := parts.batch_axis(name)) is None:
                continue
            x, time = t.flow.read(place), parts.histories.get(name)
            if time is None or (variable.shape or ())[time] is not None:
                t.flow.store(place, _rows_of(t.b, x, axis, rows, parents), "reorder")
                continue
            first = t("maximum", t("sub", t.b.dim(x, time), as_value(steps)), 0)
            key = [slice(first, None) if k == time else WHOLE for k in range(x.rank or 0)]
            moved = _rows_of(t.b, t.b.index(x, *key), axis, rows, parents)
            t.flow.store(place, set_index(t.b, x, key, moved), "reorder")


def _repeated(b: Builder, x: Value, axis: int, count: int) -> Value:
    dims = [b.dim(x, k) for k in range(x.rank or 0)]
    before, rows, after = dims[:axis], dims[axis], dims[axis + 1 :]
    wide = b("broadcast_to", b("expand_dims", x, axis=axis + 1), [*before, rows, count, *after])
    result: Value = b("reshape", wide, [*before, b("mul", rows, count), *after])
    return result


def _rows_of(b: Builder, x: Value, axis: int, rows: Value, parents: Value) -> Value:
    """An axis that merges the rows with the heads has a run of places for each row."""
    length = b.dim(x, axis)
    if length is not rows:
        run = b("floor_div", length, rows)
        places = b("add", b("mul", b.index(parents, WHOLE, None), run), b("range", 0, run, 1))
        parents = b("reshape", places, [b("mul", b.dim(parents, 0), run)])
    result: Value = b("take", x, parents, axis=axis)
    return result
