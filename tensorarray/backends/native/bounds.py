"""The bounds of a nest's int64s. A 32-bit target computes those that fit in one register."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ...base.dtypes import INT64
from ...loops.expressions import Term, Variable, as_term
from ...loops.memory import Plan, fixed_bytes
from ...loops.statements import Allocate, Assign, Statement, While, walk


class Span(NamedTuple):
    low: int
    high: int


_ANY = Span(-(2**63), 2**63 - 1)


def _product(x: Span, y: Span) -> Span:
    corners = [a * b for a in x for b in y]
    return Span(min(corners), max(corners))


class Bounds:
    """`statements` are all those of a nest, in order. Nothing is known of what it takes."""

    def __init__(self, statements: Sequence[Statement] = ()) -> None:
        self._spans: dict[Term, Span] = {}
        assignments = Counter(x.variable for x in statements if isinstance(x, Assign))
        starts: dict[Term, Term] = {}
        for x in statements:
            if isinstance(x, Assign) and not x.variable.changes:
                starts.setdefault(x.variable, x.value)
                if assignments[x.variable] == 1:
                    self._learn(x.variable, self.span(x.value))
            elif isinstance(x, While) and x.condition.op == "less" and x.body:
                (counter, stop), last = x.condition.args, x.body[-1]
                if isinstance(last, Assign) and last.variable is counter and counter in starts:
                    start, step = self.span(starts[counter]), as_term(last.value - counter)
                    if assignments[last.variable] == 2 and step.op == "const" and step.number > 0:
                        high = max(start.high, self.span(stop).high + step.number - 1)
                        self._learn(last.variable, Span(start.low, high))

    def _learn(self, variable: Variable, span: Span) -> None:
        self._spans[variable] = Span(max(span.low, 0), span.high) if variable.is_size else span

    def fits(self, *terms: Term) -> bool:
        """Whether each is an int64 that an int32 can hold."""
        return all(x.low >= -(2**31) and x.high < 2**31 for x in map(self.span, terms))

    def span(self, x: Term) -> Span:
        if x not in self._spans:
            span = self._worked_out(x) if x.dtype == INT64 else _ANY
            self._spans[x] = span if _ANY.low <= span.low and span.high <= _ANY.high else _ANY
        return self._spans[x]

    def _worked_out(self, x: Term) -> Span:
        if isinstance(x, Variable):
            return Span(0, _ANY.high) if x.is_size else _ANY
        if x.op == "const":
            return Span(x.number, x.number)
        if x.op == "lanes":
            return Span(0, x.number - 1)
        if x.op == "poly":
            total = Span(0, 0)
            for atoms, factor in x.monomials:
                part = Span(factor, factor)
                for atom in atoms:
                    part = _product(part, self.span(atom))
                total = Span(total.low + part.low, total.high + part.high)
            return total
        if x.op not in ("minimum", "maximum", "where", "quotient", "remainder"):
            return _ANY
        first, second = map(self.span, x.args[-2:])
        if x.op in ("minimum", "maximum"):
            return Span(*map(min if x.op == "minimum" else max, first, second))
        if x.op == "where":
            return Span(min(first.low, second.low), max(first.high, second.high))
        if second.low < 1:
            return _ANY
        if x.op == "quotient":
            return Span(min(first.low, 0), max(first.high, 0) // second.low)
        return Span(1 - second.high if first.low < 0 else 0, second.high - 1)


def most_slot_bytes(
    body: list[Statement], plan: Plan, *, only_fixed: bool
) -> tuple[int | None, ...]:
    """Return the largest size that each slot is known to be given, or None if it may be larger.

    With `only_fixed`, the sizes that vary are left for the caller to find.
    """
    statements = list(walk(body))
    bounds, sizes = Bounds(statements), defaultdict[int, list[int]](list)
    for x in statements:
        if isinstance(x, Allocate) and x.buffer in plan.slots:
            most = (
                fixed_bytes(x) or 0
                if only_fixed
                else math.prod(bounds.span(k).high for k in x.factors)
            )
            sizes[plan.slots[x.buffer]].append(most)
    largest = (max(sizes[slot], default=0) for slot in range(plan.slot_count))
    return tuple(size if size < 2**31 else None for size in largest)
