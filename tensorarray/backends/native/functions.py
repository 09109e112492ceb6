"""Statements as the bodies of LLVM functions: those that steer, and those that loop over elements.

LLVM's time grows faster than a function's size, so each nest is a function, equal nests are one,
and a long run of statements is cut into parts. The parts share their variables through the frame.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeAlias

from ...base.dtypes import INT32, INT64
from ...kernels.frames import Frame, Slot
from ...loops import statements as s
from ...loops.buffers import UNDO_LOG, Borrowed, Constant, FramePart, Parameter, Prepared, Weight
from ...loops.expressions import Buffer, Leaf, Size, Term, Variable, as_term, plain
from ...loops.indices import split_off, substitute
from ...loops.memory import Plan
from ...loops.routines import ROUTINES
from ...loops.templates import bound_variables
from ...loops.vectors import lanes
from ...targets import Target
from ...targets.systems import BARE_METAL
from .bounds import Bounds
from .instructions import BYTE, Instructions, stored_dtype, type_of, width_of
from .units import Attributes, Units, pointer_from_word

_PART = 48  # Statements in one function. Past about this, LLVM takes longer for each.
_FEW_PARTS = 3  # A loop with more parts than this spends little of its time in steering.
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


class Module(Protocol):
    nests: Nests
    plan: Plan
    clock: str
    is_urgent: bool  # Whether calls are so short that all their steering is worth optimising.
    offsets: dict[str, int]  # Of the frame's parts.
    outer: set[Buffer]  # In a region: the buffers that were made ahead of it.

    def offset_of(self, variable: Term) -> int: ...
    def clock_of(self, origin: str) -> int | None: ...
    def constant_number(self, buffer: Constant | Weight) -> int: ...


class _Function(Instructions):
    def __init__(self, nests: Nests) -> None:
        super().__init__(nests.units.declarations, nests.routine, nests.target)

    @abstractmethod
    def home(self, variable: Term) -> str:
        """Return the address at which a variable is kept."""

    def status(self, number: int) -> str:
        return str(number)

    def variable(self, term: Term) -> str:
        return self.emit(f"load {type_of(term.dtype, width_of(term))}, ptr {self.home(term)}")

    def in_frame(self, offset: int, frame: str = "%frame") -> str:
        return self.emit(f"getelementptr nuw i8, ptr {frame}, i64 {offset}")

    def field(self, name: str) -> str:
        return self.in_frame(8 * Frame.offsets[name])

    def block(self, statements: Sequence[s.Statement]) -> None:
        for statement in statements:
            self.values = {}
            getattr(self, f"on_{type(statement).__name__.lower()}")(statement)
        self.values = {}

    def split(self, flag: str) -> str:
        """Go on in a block that runs if `flag` holds, and return the label of the other way."""
        then, otherwise = self.name("b"), self.name("b")
        self.lines.append(f"br i1 {flag}, label %{then}, label %{otherwise}")
        self.start(then)
        return otherwise

    def go_on(self, target: str, label: str) -> None:
        self.lines.append(f"br label %{target}")
        self.start(label)

    def _succeed(self, status: str) -> None:
        passed = self.split(self.emit(f"icmp ne i64 {status}, 0"))
        self.lines.append(f"ret i64 {status}")
        self.start(passed)

    def on_poll(self, statement: s.Poll) -> None:
        if self.target.has_threads:
            cycles = self.typed(statement.cycles)
            self._succeed(self.emit(f"call i64 @spend(ptr %frame, {cycles})"))

    def on_assign(self, statement: s.Assign) -> None:
        variable, width = statement.variable, width_of(statement.variable)
        item = self.typed(statement.value, width)
        if variable in self.low_homes:
            low = f"{type_of(INT32, width)} {self.low_half(statement.value, width)}"
            self.lines.append(f"store {low}, ptr {self.low_homes[variable]}")
        self.lines.append(f"store {item}, ptr {self.home(variable)}")

    def on_store(self, statement: s.Store) -> None:
        self.store(statement.place, statement.value)

    def on_prefetch(self, statement: s.Prefetch) -> None:
        place = self._at(statement.place.dtype, *self.base(statement.place))
        self.call("void", "@llvm.prefetch.p0", f"ptr {place}", "i32 0", "i32 2", "i32 1")

    def on_while(self, statement: s.While) -> None:
        self.go_on(test := self.name("b"), test)
        end = self.split(self.value(statement.condition))
        self.block(statement.body)
        self.go_on(test, end)

    def on_if(self, statement: s.If) -> None:
        if statement.condition.op == "const":
            return self.block(statement.then if statement.condition.data else statement.otherwise)
        otherwise, end = self.split(self.value(statement.condition)), self.name("b")
        self.block(statement.then)
        self.go_on(end, otherwise)
        self.block(statement.otherwise)
        return self.go_on(end, end)

    def on_check(self, statement: s.Check) -> None:
        passed = self.split(self.emit(f"xor i1 {self.value(statement.condition)}, true"))
        for position, number in enumerate(statement.numbers):
            place = self.in_frame(8 * (Frame.offsets["numbers"] + position))
            self.lines.append(f"store {self.typed(number)}, ptr {place}")
        self.lines.append(f"ret i64 {self.status(statement.status)}")
        self.start(passed)


def _owner(buffer: Buffer) -> Buffer | int:
    return buffer.owner if isinstance(buffer, Parameter) else buffer


class _Elements(_Function):
    """A nest. All that it takes from outside becomes a parameter, so that equal nests are equal."""

    def __init__(self, nests: Nests, nest: s.Nest) -> None:
        super().__init__(nests)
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


def _may_be_long(nest: s.Nest) -> bool:
    return nest.work.op != "const" or nest.work.number >= s.LONG_WORK


def _weight(statement: s.Statement) -> int:
    """Return how many statements this puts into the function that it is in."""
    inner = [] if isinstance(statement, s.Nest | s.Region) else s.blocks_of(statement)
    return 1 + sum(min(sum(map(_weight, block)), _PART) for block in inner)


def _has_loop(statements: list[s.Statement]) -> bool:
    """Whether they have a loop outside their nests."""
    inner = (block for x in statements if not isinstance(x, s.Nest) for block in s.blocks_of(x))
    return any(isinstance(x, s.While) for x in statements) or any(map(_has_loop, inner))


class Steering(_Function):
    """A function of the frame, which gives a status. `quick` parts are compiled crudely."""

    def __init__(
        self,
        module: Module,
        statements: Sequence[s.Statement],
        hot: bool = False,
        quick: bool = False,
    ) -> None:
        super().__init__(module.nests)
        self.module = module
        self._loops: list[s.While] = []
        self._is_hot, self._is_quick, self._job_words = hot, quick, 0
        self.block(statements)
        if self._job_words:
            self.lines.insert(0, f"%job = alloca [{self._job_words} x i64], align 64")
        self.lines.append("ret i64 0")

    def block(self, statements: Sequence[s.Statement]) -> None:
        if len(statements) == 1 or sum(map(_weight, statements)) <= _PART:
            return super().block(statements)
        parts, room = list[list[s.Statement]](), 0
        quick = self._is_quick and not self._loops
        for statement in statements:
            # A loop has its whole part optimised, so it gets one to itself.
            weight = _PART if quick and _has_loop([statement]) else _weight(statement)
            if (room := room - weight) < 0:
                parts.append([])
                room = _PART - weight
            parts[-1].append(statement)
        for part in parts:
            # Optimising the steering of a long stretch would cost far more than it saves.
            hot = (self._is_hot or bool(self._loops)) and len(parts) <= _FEW_PARTS
            kind = Attributes.QUICK if quick else Attributes.COLD
            loops = _has_loop(part) if quick else any(isinstance(x, s.While) for x in s.walk(part))
            kind = Attributes.OPTIMISED if hot or loops or self.module.is_urgent else kind
            kind = Attributes.SMALL if self.target.system == BARE_METAL else kind
            lines = Steering(self.module, part, hot, quick).lines
            function = self.module.nests.units.define("part", ["ptr %frame"], lines, kind)
            self._succeed(self.emit(f"call i64 {function}(ptr %frame)"))
        return None

    def home(self, variable: Term) -> str:
        return self.in_frame(self.module.offset_of(variable))

    def _has_slot(self, buffer: Buffer) -> bool:
        return buffer is UNDO_LOG or buffer in self.module.plan.slots

    def _slot(self, buffer: Buffer) -> int:
        if buffer is UNDO_LOG:
            return 8 * Frame.offsets["undo"]
        return self.module.offsets["slots"] + 8 * Slot.words * self.module.plan.slots[buffer]

    def _pointer(self, buffer: Buffer) -> str:
        plan, offsets = self.module.plan, self.module.offsets
        frame = "%frame"
        if buffer in self.module.outer:
            frame = self.emit(f"load ptr, ptr {self.field('parent')}")
        if isinstance(buffer, FramePart):
            return self.in_frame(offsets[buffer.name], frame)
        if isinstance(buffer, Borrowed):
            return self.emit(f"inttoptr {self.typed(buffer.address)} to ptr")
        if isinstance(buffer, Constant | Weight):
            table = self.emit(f"load ptr, ptr {self.field('constants')}")
            number = self.module.constant_number(buffer)
            return self.emit(f"load ptr, ptr {self.in_frame(8 * number, table)}")
        if isinstance(buffer, Prepared):
            start = self.emit(f"load ptr, ptr {self.field('prepared')}")
            return self.emit(f"getelementptr i8, ptr {start}, i64 {plan.offsets[buffer]}")
        if self._has_slot(buffer):
            return self.emit(f"load ptr, ptr {self.in_frame(self._slot(buffer), frame)}")
        return self.in_frame(offsets["arena"] + plan.offsets[buffer], frame)

    def base(self, term: Term) -> tuple[str, Size]:
        return self._pointer(term.buffer), term.args[0]

    def _passed(self, argument: Argument, bound: dict[Leaf, Term]) -> str:
        if isinstance(argument, Term):
            return self.typed(
                bound.get(argument, argument) if isinstance(argument, Variable) else argument
            )
        buffer, offset = argument
        if bound:
            offset = (
                substitute(offset, bound_variables(bound)) if isinstance(offset, Term) else offset
            )
            buffer, offset = bound[buffer].buffer, bound[buffer].args[0] + offset
        return f"ptr {self._at(BYTE, self._pointer(buffer), plain(offset))}"

    def on_region(self, region: s.Region) -> None:
        inner = list(s.walk(region.body))
        made = {x.buffer for x in inner if isinstance(x, s.Allocate)}
        made.update(b for x in inner if isinstance(x, s.Swap) for b in (x.first, x.second))
        self.module.outer = {b for x in inner for b in s.buffers_of(x)} - made
        lines = Steering(self.module, region.body, True).lines
        self.module.outer = set()
        for name, variable in (("first", region.first), ("stop", region.stop)):
            place = f"getelementptr i8, ptr %frame, i64 {self.module.offset_of(variable)}"
            lines.insert(0, f"%{name}.at = {place}\nstore i64 %{name}, ptr %{name}.at")
        lines.insert(0, pointer_from_word("%frame"))
        body = self.module.nests.units.define(
            "region", ["i64 %frame.word", "i64 %first", "i64 %stop"], lines, Attributes.OPTIMISED
        )
        if not self.target.has_threads:
            tasks = f"{self.word('%frame')}, i64 0, {self.typed(region.tasks)}"
            return self._succeed(self.emit(f"call i64 {body}({tasks})"))
        words = [
            *map(self.word, ("%frame", body)),
            *map(self.typed, (region.tasks, region.threads)),
        ]
        return self._succeed(self.call("i64", "@tensorarray_run_region", *words))

    def on_nest(self, nest: s.Nest) -> None:
        if (offset := self.module.clock_of(nest.origin)) is None:
            return self._run(nest)
        start = self.call("i64", self.module.clock)
        self._run(nest)
        ticks = self.emit(f"sub i64 {self.call('i64', self.module.clock)}, {start}")
        self.emit(f"atomicrmw add ptr {self.in_frame(offset)}, i64 {ticks} monotonic")
        return None

    def _run(self, nest: s.Nest) -> None:
        function, taken, may_fail, _ = self.module.nests.function_of(nest)
        arguments = [self._passed(argument, nest.bound or {}) for argument in taken]
        if nest.tasks is not None:
            self._share(function, nest, arguments)
        elif may_fail:
            self._succeed(
                self.emit(f"call i64 {function}({', '.join(['ptr %frame', *arguments])})")
            )
        else:
            self.emit(f"call i64 {function}({', '.join(arguments)})")
        if nest.tasks is None and _may_be_long(nest):
            self.on_poll(s.Poll(nest.work))

    def _share(self, function: str, nest: s.Nest, arguments: list[str]) -> None:
        words = {JOB["tasks"]: self.typed(nest.tasks or 1), **dict(enumerate(arguments, len(JOB)))}
        for position, word in words.items():
            self.do(f"store {word}, ptr {self._at(INT64, '%job', position)}")
        self._job_words = max(self._job_words, len(arguments) + len(JOB))
        given = f"ptr %frame, ptr {function}, ptr %job, {self.typed(nest.work)}"
        if _may_be_long(nest):
            runner = "@run_job" if self.module.is_urgent else "@share_in_rounds"
            self._succeed(self.emit(f"call i64 {runner}({given})"))
        else:
            self.do(f"call void @share({given}, i64 0)")

    def on_allocate(self, statement: s.Allocate) -> None:
        if not self._has_slot(statement.buffer):
            return
        fixed, inline = 1, "_inline" * self.module.is_urgent
        for factor in statement.factors:
            fixed *= factor.number if factor.op == "const" else 1
        total = str(fixed if fixed < 2**63 else -1)
        for factor in statement.factors:
            if factor.op != "const":
                total = self.emit(f"call i64 @times{inline}(i64 {total}, {self.typed(factor)})")
        slot, keeps = self._slot(statement.buffer), int(statement.keeps)
        words = f"ptr %frame, i64 {slot}, i64 {total}, i64 {keeps}"
        self._succeed(self.emit(f"call i64 @reserve{inline}({words})"))

    def on_swap(self, statement: s.Swap) -> None:
        places = [self.in_frame(self._slot(x)) for x in (statement.first, statement.second)]
        self.lines.append(f"call void @swap(ptr {places[0]}, ptr {places[1]})")

    def on_call(self, statement: s.Call) -> None:
        words = list(map(self.typed, statement.words))
        if statement.kernel == "host":
            host = self.emit(f"load ptr, ptr {self.field('host')}")
            words.insert(0, self.word("%frame"))
            self._succeed(self.emit(f"call i64 {host}({', '.join(words)})"))
        elif statement.kernel:
            self._succeed(self.call("i64", f"@tensorarray_{statement.kernel}", *words))

    def on_while(self, statement: s.While) -> None:
        self._loops.append(statement)
        super().on_while(statement)
        self._loops.pop()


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
