"""Writes statements: variables, loops, branches, checks and buffers."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..deploy.machine_code import FIRST_FAULT, Target
from ..graph.types import INT64
from . import expressions as e
from .statements import (
    LONG_WORK,
    SHARED_WORK,
    Allocate,
    Assign,
    Check,
    If,
    Nest,
    Poll,
    Statement,
    Store,
    While,
)
from .tensors import Tensor, packed
from .terms import (
    Buffer,
    Scalar,
    Size,
    Term,
    Variable,
    as_term,
    is_count,
    is_small,
    monomials,
    plain,
)

_MOST_ELEMENTS = 2.0**60
_MOST_TERMS_IN_A_STRIDE = 8


class NeverPasses(Exception):
    """A check is sure to fail, so the rest of its block is never run."""


@dataclass(eq=False)
class Scope:
    statements: list[Statement]
    known: dict[Term, Any] = field(default_factory=dict)  # What is named or checked so far.
    before: list[Statement] | None = None  # For a loop's body: what runs once, ahead of it.


class Writer:
    # For ops' loop forms, which import nothing from here.
    apply = staticmethod(e.apply)
    routine = staticmethod(e.routine)
    library = staticmethod(e.library)
    where = staticmethod(e.where)
    guarded = staticmethod(e.guarded)
    equal = staticmethod(e.equal)
    not_ = staticmethod(e.not_)
    cast = staticmethod(e.cast)
    bitcast = staticmethod(e.bitcast)
    as_data = staticmethod(e.as_data)
    pair = staticmethod(e.pair)
    parts = staticmethod(e.parts)
    divide = staticmethod(e.divide)
    every = staticmethod(e.every)
    is_count = staticmethod(is_count)

    def __init__(self, target: Target) -> None:
        self.target = target
        self.scopes = [Scope([])]
        self.depth = 0  # Of the graph's loops.
        self.in_nest = False
        self._is_long = False  # Whether the open nest may take long.
        self.origin = ""
        self.faults: dict[tuple[str, str], int] = {}  # Each status, by its kind and template.

    def emit(self, statement: Statement) -> None:
        self.scopes[-1].statements.append(statement)

    @contextmanager
    def inside(self, scope: Scope | list[Statement]) -> Iterator[None]:
        self.scopes.append(scope if isinstance(scope, Scope) else Scope(scope))
        try:
            yield
        finally:
            self.scopes.pop()

    def _recalled(self, term: Term) -> Any:
        return next((s.known[term] for s in reversed(self.scopes) if term in s.known), None)

    def _remember(self, term: Term, outcome: Any) -> None:
        if all(isinstance(leaf, Variable) and not leaf.changes for leaf in term.free):
            self.scopes[-1].known[term] = outcome

    def minimum(self, x: Scalar, y: Scalar) -> Scalar:
        return e.apply("minimum", x, y)

    def maximum(self, x: Scalar, y: Scalar) -> Scalar:
        return e.apply("maximum", x, y)

    def let(self, x: Scalar, *, is_size: bool = False) -> Scalar:
        """Compute `x` here, once. `is_size` promises that it is not negative."""
        x = plain(x)
        if not isinstance(x, Term) or x.op == "const":
            return x
        if x.dtype.kind == "c":
            return e.pair(*map(self.let, e.parts(x)))
        atoms = x.args if x.op == "poly" and len(x.data) < 5 else (x,)
        if all(isinstance(atom, Variable) and not atom.changes for atom in atoms):
            if not (self.in_nest and x.op == "poly"):
                return x
        return self._in_variable(x, is_size)

    def _in_variable(self, x: Term, is_size: bool) -> Term:
        if found := self._recalled(x):
            return found
        variable = Variable(x.dtype, self.depth, is_size=is_size, lanes=x.lanes)
        self.emit(Assign(variable, x))
        self._remember(x, variable)
        return variable

    def size(self, x: Size) -> Size:
        return self.let(x, is_size=True)

    def named(self, dims: Sequence[Size]) -> tuple[Size, ...]:
        """Return dims as polynomials of variables, which is what shows a tensor to be a view."""
        dims = [self.size(d) if isinstance(d, Term) and d.cost else plain(d) for d in dims]
        if math.prod(len(monomials(dim)) or 1 for dim in dims) > _MOST_TERMS_IN_A_STRIDE:
            dims = [self._in_variable(d, True) if len(monomials(d)) > 1 else d for d in dims]
        return tuple(dims)

    def variable(self, initial: Scalar, lanes: Term | None = None) -> Any:
        """Return a variable for `set`. Reading it gives what it holds where the reader runs."""
        initial = as_term(initial)
        if initial.dtype.kind == "c":
            return e.pair(*(self.variable(part, lanes) for part in e.parts(initial)))
        variable = Variable(initial.dtype, self.depth, changes=True, lanes=lanes or initial.lanes)
        self.emit(Assign(variable, initial))
        return variable

    def set(self, variable: Any, value: Scalar) -> None:
        value = as_term(value, variable.dtype)
        assert value.dtype == variable.dtype
        if value.dtype.kind != "c":
            return self.emit(Assign(variable, value))
        for part, new in zip(e.parts(variable), e.parts(self.let(value))):
            self.set(part, new)
        return None

    def store(self, place: Term, value: Scalar) -> None:
        """Write to the element that `place` reads, as in `store(out[i, j], x)`."""
        value = as_term(value, place.dtype)
        assert place.op == "load" and value.dtype == place.dtype
        if value.dtype.kind != "c":
            return self.emit(Store(place, value))
        for part, new in zip(e.parts(place), e.parts(self.let(value))):
            self.store(part, new)
        return None

    @contextmanager
    def while_(self, condition: Scalar) -> Iterator[None]:
        self.emit(loop := While(as_term(condition)))
        with self.inside(loop.body):
            yield

    @contextmanager
    def range(self, stop: Size, start: Size = 0, step: int = 1) -> Iterator[Size]:
        """Count up from `start`, which is not negative."""
        if isinstance(start, int) and isinstance(stop, int) and start < stop <= start + step:
            yield start
            return
        counter, stop = Variable(INT64, self.depth, is_size=True), self.let(stop)
        self.emit(Assign(counter, as_term(start)))
        with self.while_(e.apply("less", counter, stop)):
            yield counter
            self.emit(Assign(counter, e.apply("add", counter, step)))

    @contextmanager
    def when(self, condition: Scalar) -> Iterator[None]:
        self.emit(branch := If(as_term(condition)))
        with self._until_failure(branch.then):
            yield

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """The other side of the `when` that has just ended."""
        branch = self.scopes[-1].statements[-1]
        assert isinstance(branch, If)
        with self._until_failure(branch.otherwise):
            yield

    @contextmanager
    def _until_failure(self, statements: list[Statement]) -> Iterator[None]:
        with self.inside(statements), suppress(NeverPasses):
            yield

    @contextmanager
    def nest(self, work: Size, tasks: Size = 1, backwards: Scalar = False) -> Iterator[Size]:
        """Open loops over elements, and yield a task's number. Tasks must not depend on another."""
        if self.in_nest:
            with self.range(tasks) as task:
                yield task
            return
        self.emit(nest := Nest(as_term(work), origin=self.origin))
        first: Size = 0
        stop = tasks
        if not isinstance(tasks, int) or (tasks > 1 and self.may_share(work)):
            nest.tasks = as_term(tasks)
            first = nest.first = Variable(INT64, is_size=True)
            stop = nest.stop = Variable(INT64, is_size=True)
        self.in_nest, self._is_long = True, not isinstance(work, int) or work >= LONG_WORK
        try:
            with self.inside(nest.body), self.range(stop, first) as task:
                yield self.size(e.where(backwards, first + stop - 1 - task, task))
        finally:
            self.in_nest = False

    def poll(self, cycles: Size) -> None:
        """Let the host stop a nest that has one long task. It polls between its tasks anyway."""
        if self._is_long:
            self.emit(Poll(as_term(cycles)))

    def may_share(self, work: Size) -> bool:
        return not self.in_nest and (not isinstance(work, int) or work >= SHARED_WORK)

    def check(self, condition: Scalar, kind: str, template: str, *details: Any) -> None:
        """End the call with an error unless `condition` holds.

        `kind` is shape, range or model. Each detail is text, a number or a sequence of dims.
        """
        condition = plain(condition)
        if condition is True or (condition and self._recalled(condition) is True):
            return
        numbers: list[Term] = []

        def shown(detail: Any) -> str:
            if isinstance(detail, tuple | list):
                return f"[{', '.join(map(shown, detail))}]"
            if not isinstance(detail, Term):
                return str(detail).replace("{", "{{").replace("}", "}}")
            numbers.append(as_term(e.cast(detail, INT64)))
            return "{}"

        text = template.format(*map(shown, details)) + shown(f"\n  at node {self.origin!r}")
        status = self.faults.setdefault((kind, text), FIRST_FAULT + len(self.faults))
        self.emit(Check(as_term(condition), status, tuple(numbers)))
        if condition is not False:
            self._remember(condition, True)
        elif not self.in_nest:
            raise NeverPasses

    def check_dims(self, got: Sequence[Size], wanted: Sequence[Size]) -> None:
        fits = len(got) == len(wanted) and e.every(map(e.equal, got, wanted))
        self.check(fits, "shape", "expected the shape {}, but the value has {}", wanted, got)

    def checked_sizes(self, dims: Sequence[Size]) -> list[Size]:
        """Return dims that came from data, once they are sure to make a shape."""
        dims = [self.let(dim) for dim in dims]
        self.check(e.every(d >= 0 for d in dims), "shape", "{} has a negative dim", dims)
        if not all(map(is_small, dims)):
            count = e.cast(1.0, float)
            for dim in dims:
                count = count * e.cast(self.maximum(dim, 1), float)
            self.check(count < _MOST_ELEMENTS, "memory", "no memory can hold the shape {}", dims)
        return dims

    def new(self, dtype: Any, dims: Sequence[Size], order: Sequence[int] | None = None) -> Tensor:
        """Return a tensor in memory of its own, which is not cleared."""
        assert not self.in_nest
        dims = self.named(dims)
        buffer = Buffer("prepared" if self.depth < 0 else "scratch", None, self.depth)
        self.emit(Allocate(buffer, tuple(map(as_term, (np.dtype(dtype).itemsize, *dims)))))
        return packed(buffer, np.dtype(dtype), dims, order)
