"""Turns `i = 0; while i < n: ...; i += 1` into a loop with a trip count."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from ..base.dtypes import INT64
from ..graph.builder import Builder
from ..graph.ir import FOREVER, Block, Graph, Node, Value
from .prune import prune
from .rewrite import Rewriter


def count_loops(graph: Graph, *, fold: bool) -> Graph:
    """This also infers the size of an array that gains an element at each step."""
    bodies = (node.blocks[0] for node in graph.body.walk() if node.op.name == "loop")
    return graph if all(map(_is_settled, bodies)) else prune(_Counters(graph, fold=fold).run())


def _is_settled(body: Block) -> bool:
    has_arrays = any(value.is_array for value in body.results)
    return body.results[0].constant is not None and not has_arrays and not _counters(body)


def _terms(condition: Value) -> list[Value]:
    """Return the conditions that `condition` joins with `and`."""
    terms, pending = [], [condition]
    while pending:
        term = pending.pop()
        if node := term.made_by("and"):
            pending += reversed(node.inputs)
        else:
            terms.append(term)
    return terms


def _counters(body: Block) -> dict[int, int]:
    """Return the carried integers that gain 1 or -1 at each step: that gain, by position."""
    found = {}
    for position, (value, result) in enumerate(zip(body.parameters[1:], body.results[1:])):
        step = result.made_by("add", "sub")
        if step and result.shape == () and result.dtype.name in ("int32", "int64"):
            others = [operand.as_dim for operand in step.inputs if operand is not value]
            if others in ([1], [-1]) and (step.op.name == "add" or step.inputs[0] is value):
                found[position] = 1 if (others == [1]) == (step.op.name == "add") else -1
    return found


def _is_count(x: Value) -> bool:
    return x.is_size or (isinstance(x.as_dim, int) and x.as_dim >= 0)


def _gap(b: Builder, low: Value, high: Value) -> Value:
    """Return `high - low` as an int64, which does not wrap round if they are far apart."""
    is_narrow = low.dtype != INT64
    low, high = (b("cast", x, dtype=INT64) for x in (low, high))
    gap = b("sub", high, low)
    if is_narrow or low.as_dim == 0 or (_is_count(low) and _is_count(high)):
        return gap
    return b(
        "where", b("less", high, low), b.constant(-1), b("where", b("less", gap, 0), FOREVER, gap)
    )


def _unless_extreme(b: Builder, limit: Value, gain: int, trips: Value) -> Value:
    """A counter never passes the end of its dtype, but wraps round, so that is no limit."""
    if limit.is_size and (gain < 0 or limit.dtype == INT64):
        return trips
    ends = np.iinfo(limit.dtype)
    return b("where", b("equal", limit, ends.max if gain > 0 else ends.min), FOREVER, trips)


class _Counters(Rewriter):
    def node(self, node: Node) -> Sequence[Value]:
        if node.op.name != "loop":
            return super().node(node)
        b, (body,) = self.b, node.blocks
        trips, proceed, *initial = self.mapped(node.inputs)
        counters = _counters(body)
        inside = {*body.parameters, *(value for inner in body.walk() for value in inner.outputs)}
        first_terms, later_terms = _terms(proceed), []
        for term in _terms(body.results[0]):
            bound = self._bound(term, body, counters, inside, initial)
            if bound is None or not self._is_checked(bound[0], _terms(proceed)):
                later_terms.append(term)
                continue
            first_terms = [other for other in first_terms if other is not bound[0]]
            trips = (
                bound[1]
                if trips.as_dim == FOREVER or trips is bound[1]
                else b("minimum", trips, bound[1])
            )

        def count(position: int, steps: Value) -> Value:
            start = initial[position]
            steps = b("cast", steps, dtype=start.dtype)
            return b("add" if counters[position] > 0 else "sub", start, steps)

        def new_body(index: Value, *carried: Value) -> list[Value]:
            values = [count(i, index) if i in counters else v for i, v in enumerate(carried)]
            _, *results = self.block(body, index, *values)
            return [self._all(self.mapped(later_terms)), *results]

        results = b.loop(new_body, initial, trips=trips, proceed=self._all(first_terms))
        if all(term.constant is not None and term.constant for term in first_terms + later_terms):
            for position in counters:
                results[position] = count(position, b("maximum", trips, 0))
        return results

    def _all(self, terms: list[Value]) -> Value:
        return reduce(partial(self.b, "and"), terms) if terms else self.b.constant(True)

    @staticmethod
    def _is_checked(test: Value, first_terms: list[Value]) -> bool:
        """Whether the loop cannot start with `test` false, so that a trip count says the same."""
        return test in first_terms or (test.constant is not None and bool(test.constant))

    def _bound(
        self,
        term: Value,
        body: Block,
        counters: dict[int, int],
        inside: set[Value],
        initial: list[Value],
    ) -> tuple[Value, Value] | None:
        """If a counter nears a limit, return the test before the first step and the trips."""
        test = term.made_by("less", "less_equal", "greater", "greater_equal")
        if not test or term.shape != ():
            return None
        b, order = self.b, 1 if test.op.name.startswith("less") else -1
        for position, gain in counters.items():
            counter, limit = test.inputs[:: order * gain]
            if counter is body.results[position + 1] and limit not in inside:
                low, high = (initial[position], self.new[limit])[::gain]
                trips = _gap(b, low, high)
                if test.op.name.endswith("equal"):
                    trips = b("add", b("minimum", trips, FOREVER - 1), 1)
                    trips = _unless_extreme(b, self.new[limit], gain, trips)
                return b(test.op.name, *(low, high)[::order]), trips
        return None
