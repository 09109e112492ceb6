"""Writes statements: variables, loops, branches, checks and buffers."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ..base.dtypes import INT64
from ..kernels.frames import FIRST_FAULT
from ..targets import Target
from . import expressions as e
from . import statements as s
from .buffers import Prepared, Scratch
from .expressions import Leaf, Operand, Scalar, Size, Term, Variable, as_term, expanded, plain
from .tensors import Tensor, own_index, packed

FaultKind: TypeAlias = Literal["shape", "range", "memory", "model"]
Detail: TypeAlias = str | Scalar | Sequence["Detail"]  # Text, a number, or dims.

_MOST_ELEMENTS = 2.0**60  # Their bytes still fit an int64.
_MOST_MONOMIALS_IN_A_STRIDE = 8  # Longer strides are slow to compile, and prove nothing more.
_MOST_MONOMIALS_UNNAMED = 4  # A shorter sum of variables is worked out again at each use.


class NeverPasses(Exception):
    """A check is sure to fail, so the rest of its block is never run."""


@dataclass(eq=False)
class Scope:
    statements: list[s.Statement]
    before: list[s.Statement] | None = None  # For a loop's body: what runs once, ahead of it.
    named: dict[Term, Variable] = field(default_factory=dict)
    checked: set[Term] = field(default_factory=set)


def _is_steady(term: Term) -> bool:
    return all(isinstance(leaf, Variable) and not leaf.changes for leaf in term.free)


class Builder:
    """What every loop form writes through. By custom it is called `n`, for the nests it makes."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.scopes = [Scope([])]
        self.preparation: list[s.Statement] = []  # Runs once, as the model is opened.
        self.faults: dict[tuple[str, str], int] = {}  # Each status, by its kind and template.
        self.origin = ""  # The name of the source model's node.
        self.depth = 0  # How many of the model's own loops are open,
        self.step: Size = 0  # and the counter of the innermost.
        self.stored_early: dict[Hashable, Tensor] = {}
        self.templates: dict[Hashable, list[s.Statement]] = {}
        self.parameters: dict[Hashable, Leaf] = {}  # Of the templates.
        self.on_nest: Callable[[s.Nest], object] = lambda _: None  # Takes each finished one.
        self.in_nest = self.in_region = False
        self._is_long = False  # Whether the open nest may take long.

    def emit(self, statement: s.Statement) -> None:
        self.scopes[-1].statements.append(statement)

    @contextmanager
    def inside(self, scope: Scope | list[s.Statement]) -> Iterator[None]:
        self.scopes.append(scope if isinstance(scope, Scope) else Scope(scope))
        try:
            yield
        finally:
            self.scopes.pop()

    @contextmanager
    def ahead(self, statements: list[s.Statement], depth: int) -> Iterator[None]:
        """Write to statements that run elsewhere, where nothing that is known here holds."""
        here = self.scopes, self.depth
        self.scopes, self.depth = [Scope(statements)], depth
        try:
            yield
        finally:
            self.scopes, self.depth = here

    def let(self, x: Scalar, *, is_size: bool = False) -> Scalar:
        """Compute `x` here, once. `is_size` promises that it is not negative."""
        x = plain(x)
        if not isinstance(x, Term) or x.op == "const":
            return x
        if x.dtype.kind == "c":
            return e.pair(*map(self.let, e.parts(x)))
        atoms = x.args if x.op == "poly" and len(x.monomials) <= _MOST_MONOMIALS_UNNAMED else (x,)
        if all(isinstance(atom, Variable) and not atom.changes for atom in atoms):
            if not (self.in_nest and x.op == "poly"):
                return x
        return self._in_variable(x, is_size)

    def _in_variable(self, x: Term, is_size: bool) -> Term:
        for scope in reversed(self.scopes):
            if x in scope.named:
                return scope.named[x]
        variable = Variable(x.dtype, self.depth, is_size=is_size, lanes=x.lanes)
        self.emit(s.Assign(variable, x))
        if _is_steady(x):
            self.scopes[-1].named[x] = variable
        return variable

    def size(self, x: Size) -> Size:
        return self.let(x, is_size=True)

    def named(self, dims: Sequence[Size]) -> tuple[Size, ...]:
        """Return dims as polynomials of variables, which is what shows a tensor to be a view."""
        dims = [self.size(d) if isinstance(d, Term) and d.cost else plain(d) for d in dims]
        if math.prod(len(expanded(dim)) or 1 for dim in dims) > _MOST_MONOMIALS_IN_A_STRIDE:
            dims = [
                self._in_variable(as_term(d), True) if len(expanded(d)) > 1 else d for d in dims
            ]
        return tuple(dims)

    def variable(self, initial: Scalar, lanes: Term | None = None) -> Term:
        """Return a variable for `set`. Reading it gives what it holds where the reader runs."""
        initial = as_term(initial)
        if initial.dtype.kind == "c":
            return e.pair(*(self.variable(part, lanes) for part in e.parts(initial)))
        variable = Variable(initial.dtype, self.depth, changes=True, lanes=lanes or initial.lanes)
        self.emit(s.Assign(variable, initial))
        return variable

    def set(self, variable: Term, value: Operand) -> None:
        value = as_term(value, variable.dtype)
        assert value.dtype == variable.dtype
        if isinstance(variable, Variable):
            return self.emit(s.Assign(variable, value))
        for part, new in zip(e.parts(variable), e.parts(self.let(value))):
            self.set(part, new)
        return None

    def store(self, place: Term, value: Operand) -> None:
        """Write to the element that `place` reads, as in `store(out[i, j], x)`."""
        value = as_term(value, place.dtype)
        assert place.op == "load" and value.dtype == place.dtype
        if value.dtype.kind != "c":
            return self.emit(s.Store(place, value))
        for part, new in zip(e.parts(place), e.parts(self.let(value))):
            self.store(part, new)
        return None

    @contextmanager
    def while_(self, condition: Scalar) -> Iterator[None]:
        self.emit(loop := s.While(as_term(condition)))
        with self.inside(loop.body):
            yield

    @contextmanager
    def range(self, stop: Size, start: Size = 0, step: int = 1) -> Iterator[Size]:
        """Count up from `start`, which is not negative."""
        if isinstance(start, int) and isinstance(stop, int) and start < stop <= start + step:
            yield start
            return
        counter, stop = Variable(INT64, self.depth, is_size=True), self.let(stop)
        self.emit(s.Assign(counter, as_term(start)))
        with self.while_(counter < stop):
            yield counter
            self.emit(s.Assign(counter, as_term(counter + step)))

    @contextmanager
    def grid(self, lengths: Sequence[Size]) -> Iterator[list[Size]]:
        """Nested loops, in order."""
        with ExitStack() as stack:
            yield [stack.enter_context(self.range(length)) for length in lengths]

    @contextmanager
    def when(self, condition: Scalar) -> Iterator[None]:
        self.emit(branch := s.If(as_term(condition)))
        with self._until_failure(branch.then):
            yield

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """The other side of the `when` that has just ended."""
        branch = self.scopes[-1].statements[-1]
        assert isinstance(branch, s.If)
        with self._until_failure(branch.otherwise):
            yield

    @contextmanager
    def _until_failure(self, statements: list[s.Statement]) -> Iterator[None]:
        with self.inside(statements), suppress(NeverPasses):
            yield

    @contextmanager
    def nest(self, work: Size, tasks: Size = 1, backwards: Scalar = False) -> Iterator[Size]:
        """Open loops over elements, and yield a task's number. Tasks must not depend on another.

        `work` is the rough cost in cycles.
        """
        if self.in_nest:
            with self.range(tasks) as task:
                yield task
            return
        self.emit(nest := s.Nest(as_term(work), origin=self.origin))
        first: Size = 0
        stop = tasks
        is_shared = not isinstance(tasks, int) or (tasks > 1 and self.may_share(work))
        if is_shared and self.target.has_threads:
            nest.tasks = as_term(tasks)
            first = nest.first = Variable(INT64, is_size=True)
            stop = nest.stop = Variable(INT64, is_size=True)
        self.in_nest, self._is_long = True, not isinstance(work, int) or work >= s.LONG_WORK
        try:
            with self.inside(nest.body), self.range(stop, first) as task:
                yield self.size(e.where(backwards, first + stop - 1 - task, task))
        finally:
            self.in_nest = False
        self.on_nest(nest)

    @contextmanager
    def region(self, tasks: Size, threads: Size) -> Iterator[tuple[Size, Size]]:
        """Open any statements for threads to share, and yield the range of one thread's tasks."""
        self.depth += 1  # So that no thread takes an outer buffer for its own.
        first, stop = (Variable(INT64, self.depth, is_size=True) for _ in range(2))
        self.emit(region := s.Region(as_term(tasks), as_term(threads), first, stop))
        self.in_region = True
        try:
            with self._until_failure(region.body):
                yield first, stop
        finally:
            self.depth, self.in_region = self.depth - 1, False
        if any(isinstance(x, s.Call) for x in s.walk(region.body)):  # The host knows one frame.
            region.threads = as_term(1)

    @contextmanager
    def tasks_apart(self, tasks: Size, is_long: Scalar = True) -> Iterator[Size]:
        """Yield a task's number. Regions do not nest, so inside one this is a plain loop."""
        threads = e.where(is_long, tasks, 1)
        span = nullcontext((0, tasks)) if self.in_region else self.region(tasks, threads)
        with span as (first, stop), self.range(stop, first) as number:
            yield number

    def poll(self, cycles: Size) -> None:
        """Let the host stop a nest that has one long task. It polls between its tasks anyway."""
        if self._is_long:
            self.emit(s.Poll(as_term(cycles)))

    def may_share(self, work: Size) -> bool:
        is_long = not isinstance(work, int) or work >= s.SHARED_WORK
        return is_long and not self.in_nest and self.target.has_threads

    def check(self, condition: Scalar, kind: FaultKind, template: str, *details: Detail) -> None:
        """End the call with an error unless `condition` holds."""
        condition = plain(condition)
        if condition is True or any(condition in scope.checked for scope in self.scopes):
            return
        numbers: list[Term] = []

        def shown(detail: Detail) -> str:
            if isinstance(detail, str | int):
                return str(detail).replace("{", "{{").replace("}", "}}")
            if not isinstance(detail, Term):
                return f"[{', '.join(map(shown, detail))}]"
            numbers.append(as_term(e.cast(detail, INT64)))
            return "{}"

        text = template.format(*map(shown, details)) + shown(f"\n  at node {self.origin!r}")
        status = self.faults.setdefault((kind, text), FIRST_FAULT + len(self.faults))
        self.emit(s.Check(as_term(condition), status, tuple(numbers)))
        if isinstance(condition, Term) and _is_steady(condition):
            self.scopes[-1].checked.add(condition)
        elif condition is False and not self.in_nest:
            raise NeverPasses

    def check_dims(self, got: Sequence[Size], wanted: Sequence[Size]) -> None:
        fits = len(got) == len(wanted) and e.every(map(e.equal, got, wanted))
        self.check(fits, "shape", "expected the shape {}, but the value has {}", wanted, got)

    def checked_sizes(self, dims: Sequence[Size]) -> list[Size]:
        """Return dims that came from data, once they are sure to make a shape."""
        dims = [self.let(dim) for dim in dims]
        self.check(e.every(d >= 0 for d in dims), "shape", "{} has a negative dim", dims)
        if not all(map(e.is_small, dims)):
            count = e.cast(1.0, float)
            for dim in dims:
                count = count * e.cast(e.maximum(dim, 1), float)
            self.check(count < _MOST_ELEMENTS, "memory", "no memory can hold the shape {}", dims)
        return dims

    def new(
        self, dtype: DTypeLike, dims: Sequence[Size], order: Sequence[int] | None = None
    ) -> Tensor:
        """Return a tensor in memory of its own, which is not cleared."""
        assert not self.in_nest
        dims = self.named(dims)
        buffer = Prepared() if self.depth < 0 else Scratch(depth=self.depth)
        self.emit(s.Allocate(buffer, tuple(map(as_term, (np.dtype(dtype).itemsize, *dims)))))
        return packed(buffer, np.dtype(dtype), dims, order)

    def tensor(self, dims: Sequence[Size], element: Callable[..., Scalar]) -> Tensor:
        """Return the tensor whose element at an index is `element(*index)`."""
        dims = self.named(dims)
        return Tensor(dims, as_term(element(*own_index(dims))))

    def full(self, dims: Sequence[Size], number: Operand, dtype: np.dtype | None = None) -> Tensor:
        return Tensor(self.named(dims), as_term(number, dtype))
