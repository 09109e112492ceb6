"""Turns `i = 0; while i < n: ...; i += 1` into a loop with a trip count."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from ..ir import FOREVER, Block, Graph, Node, Value
from ..rewrite import Rewriter
from ..types import INT64


def count_loops(graph: Graph, *, fold: bool) -> Graph:
    return _Counters(graph, fold=fold).run()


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


def _counters(body: Block) -> list[int]:
    """Return the positions of the carried integers that gain 1 at each step."""
    found = []
    for position, (value, result) in enumerate(zip(body.parameters[1:], body.results[1:])):
        step = result.made_by("add")
        if step and result.shape == () and result.dtype.name in ("int32", "int64"):
            others = [operand.as_dim for operand in step.inputs if operand is not value]
            found += [position] if others == [1] else []
    return found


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
            if bound is None or not self._is_checked(bound[0], first_terms):
                later_terms.append(term)
                continue
            first_terms = [other for other in first_terms if other is not bound[0]]
            trips = bound[1] if trips.as_dim == FOREVER else b("minimum", trips, bound[1])

        def count(position: int, steps: Value) -> Value:
            start = initial[position]
            return b("add", b("cast", steps, dtype=start.dtype), start)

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
        counters: list[int],
        inside: set[Value],
        initial: list[Value],
    ) -> tuple[Value, Value] | None:
        """For `counter < limit`, return that test before the first step, and the trip count."""
        test = term.made_by("less", "less_equal", "greater", "greater_equal")
        if not test or term.shape != ():
            return None
        order = 1 if test.op.name.startswith("less") else -1
        counter, limit = test.inputs[::order]
        starts = [initial[i] for i in counters if body.results[i + 1] is counter]
        if limit in inside or not starts:
            return None
        b, start, limit = self.b, starts[0], self.new[limit]
        trips = b("sub", b("cast", limit, dtype=INT64), b("cast", start, dtype=INT64))
        if test.op.name.endswith("equal"):
            trips = b("add", b("minimum", trips, FOREVER - 1), 1)
        return b(test.op.name, *(start, limit)[::order]), trips
