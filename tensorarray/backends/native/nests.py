"""A loop nest as an LLVM function of its own. Equal nests are one function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from ...base.dtypes import INT32, INT64
from ...loops import statements as s
from ...loops.buffers import Parameter
from ...loops.expressions import Buffer, Size, Term, Variable, as_term
from ...loops.indices import split_off
from ...loops.routines import ROUTINES
from ...loops.vectors import lanes
from ...targets import Target
from .bounds import Bounds
from .functions import Function
from .instructions import Instructions, stored_dtype, type_of, width_of
from .units import Attributes, Units, pointer_from_word

# A job is these words, and then its nest's arguments.
JOB = {name: word for word, name in enumerate(("tasks", "skipped", "frame", "status"))}
_BOUNDS = f"""%tasks = load i64, ptr %job
%skipped.at = getelementptr i64, ptr %job, i64 {JOB["skipped"]}
%skipped = load i64, ptr %skipped.at
%whole = icmp eq i64 %parts, 1
br i1 %whole, label %bounded, label %cut
cut:
%low = mul i64 %tasks, %part
%high = add i64 %low, %tasks
%from = udiv i64 %low, %parts
%to = udiv i64 %high, %parts
br label %bounded
bounded:
%own.first = phi i64 [0, %start], [%from, %cut]
%own.stop = phi i64 [%tasks, %start], [%to, %cut]
%first = add i64 %own.first, %skipped
%stop = add i64 %own.stop, %skipped"""
Argument: TypeAlias = Term | tuple[Buffer, Size]  # A scalar, or a place in a buffer, in bytes.


class NestFunction(NamedTuple):
    name: str
    arguments: list[Argument]
    may_fail: bool
    body: list[s.Statement]  # Kept, so that no other body gets its id.


class Nests:
    """The functions that need no memory plan, and so can compile while the lowering goes on."""

    def __init__(self, units: Units, target: Target) -> None:
        self.units, self.target = units, target
        self._functions: dict[int, NestFunction] = {}  # By the id of a body.

    def function_of(self, nest: s.Nest) -> NestFunction:
        if found := self._functions.get(id(nest.body)):
            return found
        body = _Elements(self, nest)
        parameters, lines = ["ptr %frame"] * body.may_fail + body.parameters(), body.lines
        if nest.tasks is not None:  # A task of the pool, which finds its arguments in a job.
            assert not body.may_fail
            loads = [
                f"%p{k} = getelementptr i64, ptr %job, i64 {k + len(JOB)}\n"
                f"%a{k} = load {parameter.split()[0]}, ptr %p{k}"
                for k, parameter in enumerate(parameters)
            ]
            parameters = ["i64 %job.word", "i64 %part", "i64 %parts"]
            lines = [pointer_from_word("%job"), _BOUNDS, *loads, *lines]
        kind = Attributes.VNNI if body.uses_vnni else Attributes.OPTIMISED
        name = self.units.define("nest", parameters, body.allocations + lines, kind)
        function = NestFunction(name, list(body.arguments), body.may_fail, nest.body)
        return self._functions.setdefault(id(nest.body), function)

    def routine(self, term: Term) -> str:
        width = width_of(term)
        name = f"@routine.{term.data}.{term.args[0].dtype.name}.{width}"
        if name not in self.units.declarations:
            operands = [Variable(x.dtype, lanes=lanes(width) if width else None) for x in term.args]
            body = _Routine(self, operands, as_term(ROUTINES[str(term.data)](*operands)), width)
            # A lone element is seldom on the hot path, and a call compiles faster.
            kind = Attributes.INLINED if width else Attributes.OPTIMISED
            self.units.add(type_of(term.dtype, width), name, body.parameters, body.lines, kind)
        return name


def _owner(buffer: Buffer) -> Buffer | int:
    return buffer.owner if isinstance(buffer, Parameter) else buffer


class _Elements(Function):
    """A nest. All that it takes from outside becomes a parameter, so that equal nests are equal."""

    def __init__(self, nests: Nests, nest: s.Nest) -> None:
        super().__init__(nests.units.declarations, nests.routine, nests.target)
        inner = list(s.walk(nest.body))
        self._is_shared = nest.tasks is not None
        failures = s.Check if self._is_shared else s.Check | s.Poll
        self.may_fail = any(isinstance(x, failures) for x in inner)
        self._written = {_owner(x.place.buffer) for x in inner if isinstance(x, s.Store)}
        own = dict.fromkeys(x.variable for x in inner if isinstance(x, s.Assign))
        self._homes: dict[Term, str] = {
            variable: self.emit(f"alloca {type_of(variable.dtype, width_of(variable))}")
            for variable in own
        }
        if self.is_narrow:  # LLVM drops whichever of a variable's two homes is never read.
            self.bounds = Bounds(inner)
            self.low_homes = {
                variable: self.emit(f"alloca {type_of(INT32, width_of(variable))}")
                for variable in own
                if variable.dtype == INT64
            }
        self.allocations = list(self.lines)  # They must lead the function.
        self.lines.clear()
        self.lines.append("br label %body")
        self.start("body")
        self._bounds: dict[Term | None, str] = {nest.first: "%first", nest.stop: "%stop"}
        self.arguments: dict[Argument, str] = {}
        self._origins: dict[tuple[Buffer, Size, int], int] = {}
        self.block(nest.body)
        self.lines.append("ret i64 0")

    def on_poll(self, statement: s.Poll) -> None:
        if not self._is_shared:
            return super().on_poll(statement)
        words = f"ptr %job, i64 %part, {self.typed(statement.cycles)}"
        return self._succeed(self.emit(f"call i64 @spend_in_part({words})"))

    def _argument(self, key: Argument) -> str:
        return self.arguments.setdefault(key, f"%a{len(self.arguments)}")

    def parameters(self) -> list[str]:
        buffers = [_owner(key[0]) for key in self.arguments if isinstance(key, tuple)]

        def kind(key: Argument) -> str:
            if not isinstance(key, tuple):
                return type_of(key.dtype)
            is_alone = buffers.count(_owner(key[0])) == 1 or _owner(key[0]) not in self._written
            return "ptr noalias" if is_alone else "ptr"

        return [f"{kind(key)} {name}" for key, name in self.arguments.items()]

    def status(self, number: int) -> str:
        return self._argument(as_term(number))

    def home(self, variable: Term) -> str:
        return self._homes[variable]

    def variable(self, term: Term) -> str:
        if term in self._homes:
            return super().variable(term)
        return self._bounds.get(term) or self._argument(term)

    def base(self, term: Term) -> tuple[str, Size]:
        """What the nest does not change goes into the pointer, the first constant too."""
        outer, moving, first = split_off(term.args[0], self._is_outer)
        itemsize = stored_dtype(term.dtype).itemsize
        origin = self._origins.setdefault((term.buffer, outer, itemsize), first)
        return self._argument((term.buffer, (outer + origin) * itemsize)), moving - origin

    def _is_outer(self, atom: Term) -> bool:
        return isinstance(atom, Variable) and atom not in self._homes and atom not in self._bounds


class _Routine(Instructions):
    """A function of its operands alone."""

    def __init__(self, nests: Nests, operands: Sequence[Term], result: Term, width: int) -> None:
        super().__init__(nests.units.declarations, nests.routine, nests.target)
        self._names = {operand: f"%a{position}" for position, operand in enumerate(operands)}
        self.parameters = [f"{type_of(x.dtype, width)} {name}" for x, name in self._names.items()]
        self.lines.append(f"ret {self.typed(result, width)}")

    def variable(self, term: Term) -> str:
        return self._names[term]

    def base(self, term: Term) -> tuple[str, Size]:
        raise AssertionError("a routine reads no memory")
